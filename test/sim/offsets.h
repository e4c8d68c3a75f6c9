/* What the group's members and the transactions have been told about the group's offsets. Each
 * commit that is sent has an offset of its own, so a fetch shows which one is in force. */
#ifndef TEST_SIM_OFFSETS_H
#define TEST_SIM_OFFSETS_H

#include "protocol/group_offsets.h"
#include "sim/caller.h"

#define NEVER INT64_MAX

typedef struct txn_outcome {
    bool may_commit;      /* Its producer has asked for that. */
    int64_t committed_ms; /* Since when it is known to have committed, or NEVER. */
} txn_outcome;

typedef struct offset_commit {
    repl__offset_commit_partition partition;
    repl__offset_commit_topic topic; /* For the request. */
    int64_t sent_ms, answered_ms;
    bool is_refused;
    txn_outcome *txn; /* NULL outside a transaction. */
} offset_commit;

void offsets_open(void);
void offsets_step(sim *s);
/* For a request that is being written. */
offset_commit *offsets_send(sim *s, int32_t partition, txn_outcome *txn);
int16_t offsets_read_answer(sim *s, offset_commit *commit, const void *response);
/* A deposed coordinator may answer a fetch with old offsets, as in Kafka. */
bool offsets_are_current_at(const node *n);
/* The offset must be in force at some time since since_ms, which is -1 for a deposed node. */
void offsets_check(sim *s, int32_t partition, int64_t offset, int64_t since_ms);

/* groups.c: gives a transaction the identity of some member, and one of its partitions. False if
 * that has none. */
bool groups_lend_member(sim *s, repl__txn_offset_commit_request *request, int32_t *partition);

#endif
