/* What higher layers use of the session cache beyond librepl/fetch.h. */
#ifndef REPL_FETCH_CACHE_H
#define REPL_FETCH_CACHE_H

#include <librepl/fetch.h>

#include "base/engine.h"
#include "base/text.h"

/* One read, with what a source inside the library needs besides the public query and answer. */
typedef struct repl__fetch_read {
    repl_fetch_query query;
    bool known;        /* False for a partition that was never added; the answer then says so. */
    const char *topic; /* As the request gave it: the name, or NULL and the id. */
    const repl_uuid *topic_id;
    int32_t index;
    int16_t version;
    const char *rack;
    bool at_least_one; /* The first batch goes out even if it exceeds max_bytes. */
    bool was_pending;  /* The last read for this request answered REPL_FETCH_PENDING. */
    repl_fetch_answer answer;
    /* In place of answer.records: answer.records_length of this file, already cut to the limit. The
     * first stable_bytes will never change in place. */
    repl__file *file;
    uint64_t position, stable_bytes;
    bool cut; /* With file, or no records: the limit kept more from being given. */
} repl__fetch_read;

/* The offset in the answer at which this fetcher's reads stop. */
int64_t repl__fetch_read_bound(const repl__fetch_read *read);

typedef struct repl__fetch_source {
    void *user;
    void (*read)(void *user, repl__fetch_read *read);
    void (*stayed_current)(void *user, void *partition_user, int32_t replica_id, int64_t time_ms);
    /* Records have gone into a response. May be NULL. */
    void (*sent)(void *user, void *partition_user, int32_t replica_id, size_t bytes);
} repl__fetch_source;

int repl__fetch_cache_new(repl_engine *engine, const repl__fetch_source *source,
                          repl_fetch_cache **out, repl_error *err);
/* The user pointer of a partition, or NULL. */
void *repl__fetch_cache_find(const repl_fetch_cache *cache, repl__span topic, int32_t index);
/* The public call without its bracket. */
void repl__fetch_partition_changed(repl_fetch_partition *partition, uint32_t flags);
const char *repl__fetch_partition_topic(const repl_fetch_partition *partition);

/* Posts the task in place of raising REPL_EVENT_FETCH_ANSWERED. */
void repl__fetch_channel_notify(repl_fetch_channel *channel, repl__task *answered);
/* If a request waits, it is answered within most_ms. */
void repl__fetch_channel_shorten_wait(repl_fetch_channel *channel, int64_t most_ms);
/* Where the next response goes, and the REPL_FETCH_PEER flag. Not while a request waits. */
void repl__fetch_channel_rebind(repl_fetch_channel *channel, repl_output *output, uint32_t flags);
/* What a quota leaves the channel's next request. A follower has no quota, so its request clears
 * it. */
typedef struct repl__fetch_allowance {
    int32_t throttle_ms; /* Above 0, the response has this and no records. */
    int32_t most_bytes;  /* 0 for no quota. */
    size_t sent_bytes;   /* The response adds those of its records. */
} repl__fetch_allowance;

repl__fetch_allowance *repl__fetch_channel_allowance(repl_fetch_channel *channel);
/* repl_fetch_channel_serve for a frame whose four length bytes have been taken off. */
int repl__fetch_channel_serve(repl_fetch_channel *channel, const uint8_t *request, size_t length,
                              int32_t throttle_ms, repl_error *err);

#endif
