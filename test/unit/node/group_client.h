/* Members of group "g" on a standalone node, whose topic "t" has six partitions. A test has one
 * such node. Calls give the wire error, and a set of t's partitions is a mask. */
#ifndef TEST_UNIT_NODE_GROUP_CLIENT_H
#define TEST_UNIT_NODE_GROUP_CLIENT_H

#include "managed.h"
#include "protocol/consumer_group.h"
#include "protocol/group_admin.h"
#include "protocol/group_offsets.h"
#include "protocol/group_records.h"
#include "txn_producer.h"

#define OFFSETS_TOPIC "__consumer_offsets"
#define ALL_PARTITIONS 0x3fU
#define SESSION_MS 10000
#define REBALANCE_MS 30000
#define WAITING (-2) /* No answer has come. */
#define IS(call, expected) ck_assert_int_eq(call, expected)

typedef struct client {
    guest *g;
    const char *group, *instance, *topic, *regex, *assignor, *protocol;
    char id[128];
    int32_t epoch; /* Or the generation. */
    unsigned owned;
    int16_t join_version;
    bool is_hesitant;                 /* It stops once it has its member id. */
    repl__join_group_response joined; /* The latest answers. */
    repl__consumer_heartbeat_response beaten;
} client;

extern site *group_site;
extern guest *group_admin;

void groups_start_with_defaults(void);
/* With no delay before a first rebalance, so that a lone join is answered at once. */
void groups_start(void);
/* A setting that also holds after a failover. */
void groups_set(const char *name, const char *value);
/* Cuts the power and starts again. Clients keep their ids, and get new connections. */
void groups_fail_over(void);
void groups_finish(void);
void groups_wait(int64_t ms);
void groups_change_topic(uint32_t action, const char *topic, int32_t partitions);
repl_uuid groups_topic_id(const char *topic);
/* Puts a record in the log behind the coordinator's back, for its next load. */
void groups_plant(repl__group_record_type type, repl__group_key key, int16_t version,
                  const void *value);
/* The type of each record from this offset on, with a minus for a tombstone, as "-8 -7 -5 3". */
const char *groups_records_from(int64_t offset);
int64_t groups_log_end(void);
/* Its type and state, as "classic Stable", or "none". */
const char *group_state(const char *group);
int group_delete(const char *group);

/* id is for the consumer protocol; a classic member has "". */
client *client_new(const char *id);

/* The classic protocol. A join first fetches a member id if it must. */
int client_join(client *c);
int client_joined(client *c);
/* A leader gives each of these members the partitions in the same place of shares. */
int client_sync(client *c, client *const *members, const unsigned *shares, size_t count);
int client_synced(client *c);
int client_heartbeat(client *c);
int client_leave(client *c);
/* Takes one or two members through a rebalance. The first must be, or become, the leader. */
void clients_settle(client *a, client *b);

/* The consumer protocol. It sends every field, and at once takes on the assignment that comes. */
int client_beat(client *c);
int client_beat_with(client *c, int32_t epoch, unsigned owned);

/* Offsets in the client's topic. */
int client_commit(client *c, int32_t partition, int64_t offset);
/* The offset, or the wire error as a negative number less 1000. */
int64_t client_fetch(client *c, int32_t partition, bool require_stable);
#define FETCH_ERROR(code) (-1000 - (code))

#endif
