/* The setting of the leader's tests: node 1 leads t-0 in epoch 1, and the test fetches for 2, 3 and
 * a consumer. */
#ifndef TEST_UNIT_REPLICA_LEADER_H
#define TEST_UNIT_REPLICA_LEADER_H

#include "site.h"

#define LAG_MS 30000
#define ONE_RECORD ((batch_spec){.records = 1})
#define ACKS_ALL (-1)

extern site *leader;
extern asker *two, *three, *consumer;
extern const repl__log_offsets *offsets;

void leader_start(int host_jobs, const char *isr);
void leader_stop(void);
/* Fetches t-0 from the offset, lets any job run, and returns the summary. */
const char *fetch_from(asker *a, int64_t offset);

#endif
