/* A controller with no node around it, whose brokers are played by the test. Every request and
 * reply crosses the codec, and every batch is replayed by a loader, whose image must be the tip's.
 * Lists of brokers are text, such as "1,2,3". */
#ifndef TEST_SUPPORT_RIG_H
#define TEST_SUPPORT_RIG_H

#include <librepl/meta.h>
#include <stdio.h>

#include "base/kafka_errors.h"
#include "controller/decider.h"
#include "protocol/alter_configs.h"
#include "protocol/registration.h"
#include "support/test.h"
#include "support/world.h"

#define RIG_NODE_ID 1
#define RIG_CLUSTER_ID "EAAAAAAAAAAAAAAAAAAAAA"
#define RIG_MOST_BROKERS 12
#define RIG_NEWEST REPL_META_VERSION_HIGHEST

typedef struct rig_broker {
    int64_t epoch; /* Or -1. */
    int incarnation;
    int directory_count; /* 1 unless the test sets it. */
    const char *rack;
} rig_broker;

typedef struct rig {
    world *w;
    repl__decider decider;
    repl__log_tip tip;
    repl__buffer log;
    repl_meta_loader *loader;
    rig_broker brokers[RIG_MOST_BROKERS];
    repl__arena inputs, arena;
    /* For the next calls. */
    int version; /* The nearest that a request has; -1 for its highest. */
    const repl__request_context *caller;
    bool fails_allocations; /* Fail each one in turn first, and check that nothing changes. */
    uint64_t failed_allocations;
    FILE *wire; /* Or NULL. Gets "KEY VERSION request|response HEX" for each message. */
    /* Of the last call. */
    char records[256]; /* Such as "TOPIC PARTITION*3". */
    size_t batch_count;
    int record_versions[32]; /* The latest of each kind. */
    char text[256];
} rig;

/* Not yet active. */
rig *rig_new(uint64_t seed, repl__decider_policy policy);
void rig_bootstrap(rig *r, int metadata_version, bool has_elr);
/* Bootstrapped at that level with Kafka's policy, and with brokers 1 to count active. */
rig *rig_cluster(int metadata_version, bool has_elr, int broker_count);
void rig_free(rig *r);
/* Activates in the next epoch. */
void rig_fail_over(rig *r);

/* The reply lasts until the next call. */
int rig_try(rig *r, const repl__operation *operation, const void *request, void *reply);
#define rig_run(...) OK(rig_try(__VA_ARGS__))
/* Moves the clock, and runs each tick that comes due. The brokers of the list keep in touch. */
void rig_wait(rig *r, int64_t ms, const char *alive);

repl__i32_array rig_ids(rig *r, const char *ids); /* NULL gives null. */
repl_uuid rig_directory(int broker, int number);

/* These return Kafka's error. */

/* A new incarnation's request. */
repl__registration_request rig_registration(rig *r, int broker, bool stopped_cleanly);
int rig_register(rig *r, const repl__registration_request *request);
/* One that has seen the whole log. */
repl__heartbeat_request rig_heartbeat(const rig *r, int broker);
repl__heartbeat_response rig_beat(rig *r, repl__heartbeat_request request);
void rig_unfence(rig *r, int broker);
void rig_fence(rig *r, int broker);
/* Lets the session run out unnoticed, registers a new incarnation and unfences it. */
void rig_start(rig *r, int broker, bool stopped_cleanly);
int rig_unregister(rig *r, int broker);

/* The assignment is lists with spaces between, and the settings are NAME=VALUE with spaces. */
repl__creatable_topic rig_topic(rig *r, const char *name, const char *assignment,
                                const char *settings);
repl__created_topic rig_create_topic(rig *r, repl__creatable_topic topic);
int rig_create(rig *r, const char *name, const char *assignment, const char *settings);
int rig_place(rig *r, const char *name, int partition_count, int factor);
int rig_grow(rig *r, const char *name, int partition_count, const char *assignment);
int rig_delete(rig *r, const char *name);
int rig_alter(rig *r, int kind, const char *resource, int operation, const char *name,
              const char *value);
int rig_set(rig *r, const char *topic, const char *name, const char *value); /* NULL deletes. */
/* As its leader, with the present epochs. */
repl__alter_request_partition rig_proposal(rig *r, const char *topic, int index,
                                           repl__i32_array isr);
repl__alter_response_partition rig_propose(rig *r, int broker, const char *topic,
                                           repl__alter_request_partition proposal);
int rig_set_isr(rig *r, const char *topic, int index, const char *isr);
int rig_elect(rig *r, int type, const char *topic, int index);
int rig_reassign(rig *r, const char *topic, int index, repl__i32_array replicas);
int rig_house(rig *r, int broker, const char *topic, int index, repl_uuid directory);
int rig_update_feature(rig *r, const char *name, int level, int upgrade_type);
int64_t rig_allocate_ids(rig *r, int broker); /* The first, or minus the error. */

repl_uuid rig_topic_id(const rig *r, const char *name); /* Zero if there is none. */
repl_meta_partition rig_partition(const rig *r, const char *topic, int index);
repl_meta_broker rig_broker_state(const rig *r, int broker);
/* "1,2,3 isr 1,2 leader 1", and then any of "elr", "last", "adding", "removing", "recovering". */
const char *rig_state(rig *r, const char *topic, int index);

/* Check writes to a pipe for each assertion that passes, which is too slow for the inner loops. */
#define INSIST(condition) ((condition) ? (void)0 : ck_abort_msg("not so: %s", #condition))

#define EQ(got, expected) ck_assert_int_eq(got, expected)
#define STATE(r, topic, index, expected) ck_assert_str_eq(rig_state(r, topic, index), expected)
#define WROTE(r, expected) ck_assert_str_eq((r)->records, expected)

#endif
