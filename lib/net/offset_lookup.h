/* Asking one server about offsets, with ListOffsets or OffsetForLeaderEpoch. One request carries
 * the questions of all the partitions that have one. */
#ifndef REPL_NET_OFFSET_LOOKUP_H
#define REPL_NET_OFFSET_LOOKUP_H

#include "net/client.h"
#include "protocol/epoch_end.h"
#include "protocol/list_offsets.h"

typedef struct repl__offset_lookup repl__offset_lookup;

/* Embed it in a partition's state, zeroed at first. */
typedef struct repl__offset_question {
    const char *topic;
    int32_t index;
    int32_t leader_epoch; /* The current one, or -1. */
    int64_t query;        /* A timestamp or REPL__QUERY_*; or the epoch whose end is wanted. */
    /* Private. */
    repl__link link;
    const repl__offset_lookup *sent_by;
} repl__offset_question;

typedef struct repl__offset_answer {
    /* NULL if the server answered. Else the request failed, or its response left this out. */
    const repl_error *failure;
    int16_t kafka_code;
    int64_t offset;
    int32_t leader_epoch;
} repl__offset_answer;

/* Fill in the public fields, and call repl__offset_lookup_init. It must not move afterwards. */
struct repl__offset_lookup {
    repl_engine *engine;
    void *owner;
    /* The partition's question, whether or not it has been asked, or NULL. */
    repl__offset_question *(*find)(void *owner, repl__span topic, int32_t index);
    /* Once for each question that is not withdrawn. It may ask and withdraw, but must not free the
     * lookup or the client. */
    void (*answered)(repl__offset_question *question, const repl__offset_answer *answer);
    int32_t replica_id; /* -1 for a consumer. */
    bool read_committed;
    /* Private. */
    repl__call call;
    repl__client *client;
    repl__link waiting, sent;
};

/* api is repl__list_offsets_api or repl__epoch_end_api. */
void repl__offset_lookup_init(repl__offset_lookup *lookup, const repl__api *api,
                              int16_t min_version);
/* Queues the question, in place of any that the partition had. */
void repl__offset_lookup_ask(repl__offset_lookup *lookup, repl__offset_question *asked);
/* Sends what is queued, now or after the request in flight. */
void repl__offset_lookup_send(repl__offset_lookup *lookup, repl__client *client);
/* An answer that is on its way is then ignored. Safe on a question that was never asked. */
void repl__offset_question_withdraw(repl__offset_question *asked);

#endif
