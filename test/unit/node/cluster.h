/* Nodes of a cluster whose store is a bucket in memory. One exists at a time. */
#ifndef TEST_UNIT_NODE_CLUSTER_H
#define TEST_UNIT_NODE_CLUSTER_H

#include "managed.h"
#include "support/bucket.h"

/* Longer than any wait for a failure to be noticed and made up for. */
#define SETTLE_MS 20000

typedef struct test_cluster {
    rig *r;
    bucket store;
    client clients[MOST_SITES];
    bool is_cut[MOST_SITES][MOST_SITES]; /* Silently, from one site to another. */
} test_cluster;

extern test_cluster cluster;

/* That many running nodes, with ids from 1 and topic "t" of that many partitions (or 0). */
site *cluster_open(size_t node_count, int32_t partitions);
void cluster_close(void);
void cluster_pass(int64_t ms);

/* Returns the fault that stopped it, having let a moment pass. */
int member_start(site *s);
int member_status(const site *s);
void member_stop(site *s); /* In order. */
void member_kill(site *s); /* With a power cut. Its port then refuses. */
void member_wipe(site *s);
client *member_client(const site *s);
void cut_link(const site *a, const site *b, bool is_cut);
void cut_off(const site *s, bool is_cut);

/* The one node that takes itself for the controller, or NULL if there is not exactly one. */
site *cluster_controller(void);
/* Partition 0 of "t" is meant, and the running site that leads it, or NULL. */
site *cluster_leader(void);
repl_meta_partition placement_of(const site *s, const char *topic, int32_t partition);
size_t store_requests(void);
/* The connection is made for the call. */
int produce_at(site *s, int records);

#endif
