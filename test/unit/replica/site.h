/* One broker for tests: a replica set over logs of topic "t", with a small server in front. Roles
 * and verdicts come from the test. */
#ifndef TEST_UNIT_REPLICA_SITE_H
#define TEST_UNIT_REPLICA_SITE_H

#include <librepl/log.h>
#include <librepl/tier.h>

#include "base/kafka_errors.h"
#include "log/log.h"
#include "net/conn.h"
#include "protocol/fetch.h"
#include "replica/replica.h"
#include "support/asker.h"
#include "support/net.h"
#include "support/test.h"

#define SITE_PARTITIONS 3
#define SITE_PORT(id) (9000 + (id))
#define BATCH_BYTES 100

typedef struct site {
    world *w;
    int32_t id;
    uint32_t env_flags;
    repl__replicas *set;
    repl_tier *tier;
    repl_log *logs[SITE_PARTITIONS];
    repl__replica *replicas[SITE_PARTITIONS];
    int proposals, doubts, stops; /* Calls of the hooks. */
    bool reads_forbidden;
    /* If set, it receives each partition that a fetch lists. */
    repl__fetch_request_partition *last_listed;
    repl__conn_pool pool;
} site;

/* An operation, and whether it has ended. */
typedef struct pending {
    repl__replica_op op;
    bool done;
} pending;

/* Pass a looped test's _i as host_jobs. It has no replicas until site_open. */
site *site_new(int32_t id, int host_jobs);
void site_open(site *s);
void site_close(site *s);
/* Drops all that is in memory, and loses what was not synced. */
void site_crash(site *s);
void site_free(site *s);
void site_set(site *s, const char *name, const char *value);
void site_listen(site *s, net *n);
/* The server's half; see server.c. */
int site_accept(void *context, repl_conn **out);

/* Brackets calls of lib/replica. Leaving also runs the jobs. */
void site_enter(site *s);
void site_leave(site *s);

void site_describe_peer(site *s, repl__peer_info info);
/* Lists of replicas are digits, such as "123". */
int site_assign(site *s, int32_t index, repl__assignment assignment, const char *replicas,
                const char *isr);
/* Each partition epoch is the next one. */
void site_lead(site *s, int32_t index, int32_t epoch, const char *replicas, const char *isr);
void site_copy(site *s, int32_t index, repl__role role, int32_t leader_id, int32_t epoch);

/* The ISR, and the proposal in flight or "none". Valid until the next call. */
const char *site_isr(site *s, int32_t index);
const char *site_proposal(site *s, int32_t index);
/* Answers the proposal; with NONE, by committing it. */
void site_judge(site *s, int32_t index, int16_t kafka_code);

typedef struct batch_spec {
    int records;         /* One record makes BATCH_BYTES. */
    int64_t producer_id; /* 0 for none. */
    int32_t sequence;
    bool transactional;
    int64_t timestamp; /* 0 for now. */
} batch_spec;

/* Repeats it while the log is busy. Returns the wire error, which is REQUEST_TIMED_OUT while it
 * waits; p must then outlive the wait. */
int16_t site_produce(site *s, int32_t index, batch_spec spec, int16_t acks, pending *p);
/* That many batches of one record, with acks=1. */
void site_append(site *s, int32_t index, int batches);
int16_t site_end_transaction(site *s, int32_t index, int64_t producer_id, bool commit, pending *p);
int16_t site_delete_records(site *s, int32_t index, int64_t offset, pending *p);
int16_t site_list_offset(site *s, int32_t index, repl__offset_query query, pending *p);

const repl__log_offsets *site_offsets(const site *s, int32_t index);
repl__replica_counters site_counters(site *s);
/* Fails unless both logs end at the same offset, and hold the same bytes where both have any. */
void expect_same_log(site *a, site *b, int32_t index);

#endif
