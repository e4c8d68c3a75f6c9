/* Three sites on one net. */
#ifndef TEST_UNIT_REPLICA_CLUSTER_H
#define TEST_UNIT_REPLICA_CLUSTER_H

#include "site.h"

/* Enough for a long poll and the longest back-off to pass. */
#define SETTLE_MS 3000

extern net *cluster;
extern site *sites[4]; /* By id, from 1. */

/* prepare (may be NULL) runs before each opening of a site. */
void cluster_start(int host_jobs, void (*prepare)(site *s));
void cluster_stop(void);
/* Kills the site and opens it again, with no roles. */
void cluster_crash(int32_t id);
void cluster_settle(void);
/* The first id leads, alone in its ISR, and the others follow it. */
void cluster_elect(int32_t index, int32_t epoch, const char *ids);
int64_t end_of(int32_t id, int32_t index);
void expect_message(int32_t id, const char *text);

#endif
