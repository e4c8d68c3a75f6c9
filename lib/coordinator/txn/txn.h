/* A transactional id, and the transaction that its producer has open:
 *
 *     Empty or Complete --add--> Ongoing --end, fence, timeout--> Prepare --markers--> Complete
 *
 * Each step is one record that holds the whole state. transitions.c decides the steps, machine.c
 * replays and times them, markers.c takes a transaction from Prepare to Complete, and requests.c
 * and listings.c serve clients.
 *
 * Under transaction version 1 an epoch spans many transactions. Under version 2 each end raises it,
 * so that a late message cannot touch the next transaction. Each request tells by its own version
 * which of the two its producer follows. */
#ifndef REPL_COORDINATOR_TXN_TXN_H
#define REPL_COORDINATOR_TXN_TXN_H

#include "coordinator/runtime.h"
#include "protocol/txn_coordinator.h"

#define REPL__TXN_BUMPS_EPOCHS 2 /* The transaction version from which each end does. */

typedef struct repl__txn {
    repl__table_node node;
    repl__link link; /* In the shard's open or idle list. */
    repl__shard *shard;
    /* Its topics are one allocation, in order of name and index, with no repeats. */
    repl__txn_value value;
    size_t topics_bytes;
    /* The epoch before the last rise, if its producer may not have heard of that; or -1. No record
     * holds it, so after a failover such a producer is fenced. */
    int16_t last_epoch;
    repl__timer timer;               /* Ongoing: the timeout. Prepare: the next try. */
    struct repl__txn_ending *ending; /* While its markers are under way. */
    repl__link waiters;              /* Tasks, which are posted when it changes or goes. */
    size_t id_length;
    char id[];
} repl__txn;

typedef struct repl__txn_shard {
    repl__shard *shard;
    repl__table by_id;
    repl__link open; /* Ongoing or in Prepare. */
    repl__link idle; /* The others, least recently written first. */
    repl__timer expiry;
} repl__txn_shard;

/* What spans a node's shards. */
typedef struct repl__txn_node {
    repl__broker *broker;
    uint64_t used_bytes;
    /* Markers have connections of their own, as requests that wait for them use the broker's. */
    repl__peers peers;
    repl__link destinations;
} repl__txn_node;

static inline repl__span repl__txn_id(const repl__txn *txn)
{
    return (repl__span){txn->id, txn->id_length};
}

static inline bool repl__txn_is_ending(const repl__txn *txn)
{
    return txn->value.state == REPL__TXN_PREPARE_COMMIT ||
           txn->value.state == REPL__TXN_PREPARE_ABORT;
}

/* machine.c */

repl__txn *repl__txn_find(const repl__shard *shard, repl__span id); /* Or NULL. */
/* Writes the id's next state. The result is a wire error. */
int16_t repl__txn_write(repl__shard *shard, repl__span id, const repl__txn_value *value);

/* partitions.c */

bool repl__txn_has_partition(const repl__txn_topics *sorted, repl__span topic, int32_t index);
/* The partitions of both, in order and with no repeats. False if the arena is full. */
bool repl__txn_topics_join(const repl__txn_topics *a, const repl__txn_topics *b, repl__arena *arena,
                           repl__txn_topics *joined);
/* A sorted copy in one allocation of *bytes, which is freed as copy->items; NULL if it is empty. */
int repl__txn_topics_copy(const repl__txn_topics *topics, const repl_allocator *mem,
                          repl__txn_topics *copy, size_t *bytes);

/* transitions.c. Each gives a wire error, of which two ask for another try: CONCURRENT_TRANSACTIONS
 * once the transaction is Complete, and COORDINATOR_LOAD_IN_PROGRESS once there are producer ids.
 */

/* Who asks. After a success, id and epoch are those to use next. */
typedef struct repl__txn_caller {
    repl__span transactional_id;
    int64_t id;
    int16_t epoch;
    int16_t transaction_version;
} repl__txn_caller;

int16_t repl__txn_init(repl__shard *shard, repl__txn_caller *caller, int32_t timeout_ms);
int16_t repl__txn_add(repl__shard *shard, const repl__txn_caller *caller,
                      const repl__txn_topics *topics);
/* With no error, *topics are the transaction's partitions, until the next write. */
int16_t repl__txn_verify(repl__shard *shard, const repl__txn_caller *caller,
                         const repl__txn_topics **topics);
int16_t repl__txn_end(repl__shard *shard, repl__txn_caller *caller, bool commit);
/* Aborts an Ongoing transaction, at an epoch that its producer does not have. */
int16_t repl__txn_fence(repl__txn *txn);
int16_t repl__txn_complete(repl__txn *txn);

/* markers.c */

/* Takes the next step for a transaction in Prepare. It sets the timer if that is to be repeated. */
void repl__txn_send_markers(repl__txn *txn);
void repl__txn_cancel_markers(repl__txn *txn);
void repl__txn_markers_open(repl__txn_node *node);
void repl__txn_markers_close(repl__txn_node *node);

/* requests.c and listings.c */

extern const repl__handler repl__txn_init_handler;
extern const repl__handler repl__txn_add_partitions_handler;
extern const repl__handler repl__txn_add_offsets_handler;
extern const repl__handler repl__txn_end_handler;
extern const repl__handler repl__txn_describe_handler;
extern const repl__handler repl__txn_list_handler;

#endif
