/* One operation while it runs. Each record is applied to the working state as it is written, so
 * every step sees those before it. A failure sticks: later records are dropped, and loops end. */
#ifndef REPL_CONTROLLER_DECISION_H
#define REPL_CONTROLLER_DECISION_H

#include "base/kafka_errors.h"
#include "controller/config_defs.h"
#include "controller/decider.h"
#include "controller/sessions.h"
#include "meta/writer.h"
#include "record/build.h"

#define REPL__ELR_FEATURE "eligible.leader.replicas.version"
#define REPL__NO_BROKER (-1)

typedef struct repl__decision {
    repl__decider *decider;
    const repl__controller_call *call;
    repl__meta_state state; /* What points into it lasts until the next record. */
    int64_t now_ms, wall_ms;
    int64_t next_offset;
    bool is_dry_run;    /* Drop the records at the end. */
    repl_error refusal; /* Where a step says why it returns REPL_EREJECTED. */
    int rc;
    repl_error failure;
    repl__arena scratch; /* Reset for each partition. */
    /* The one session that the operation changes. It takes effect only with the records. */
    repl__broker_session session;
    bool changes_session;
    repl__i32_array departing; /* Brokers that leave each ISR together with the one in hand. */
    /* The settings of the topic whose partitions were last changed. */
    struct repl__election_rules {
        repl_uuid topic_id;
        int64_t min_isr;
        bool allows_unclean;
    } rules;
    /* Private. */
    repl__topics walked;
    repl__build batch;
    repl__buffer value;
} repl__decision;

void repl__emit(repl__decision *decision, int kind, int version, const void *body);

/* Lets an atomic operation take back the records of one item. */
typedef struct repl__savepoint {
    repl__meta_state state;
    repl__build batch;
    size_t length;
    int64_t next_offset;
} repl__savepoint;

void repl__savepoint_begin(repl__decision *decision, repl__savepoint *point);
/* Goes back to the point unless rc is 0. Returns rc. */
int repl__savepoint_end(repl__decision *decision, repl__savepoint *point, int rc);

/* Zeroed items that last as long as the reply, or NULL. */
void *repl__decision_alloc(repl__decision *decision, size_t count, size_t item_bytes);
#define REPL__REPLY_ALLOC(decision, array, length)                                                 \
    ((array).items = repl__decision_alloc(decision, length, sizeof *(array).items),                \
     (array).count = (array).items ? (length) : 0, (array).items != NULL)
/* Copies for the reply. */
repl__span repl__decision_keep(repl__decision *decision, repl__span text);
repl__i32_array repl__decision_keep_list(repl__decision *decision, repl__i32_array list);
/* Zeroed items in the scratch arena, or NULL. */
void *repl__decision_scratch(repl__decision *decision, size_t count, size_t item_bytes);

#define repl__refuse(decision, code, ...) repl__reject(&(decision)->refusal, code, __VA_ARGS__)
/* Puts the result of a step into an item of the reply. */
void repl__decision_answer(repl__decision *decision, int rc, int16_t *error, repl__span *message);

/* Past that many items, a refusal of them all would be mostly copies of its message. */
static inline repl__span repl__message_for_item(repl__span message, size_t index)
{
    return index < REPL__MOST_BATCH_RECORDS ? message : (repl__span){0};
}

/* Refuses more items than one batch could hold the records of. */
int repl__check_item_count(repl__decision *decision, uint64_t count, const char *what);

typedef struct repl__item_key {
    repl__span name;
    int kind;
    size_t index; /* Private. */
} repl__item_key;

/* For each item, whether another has the same key. NULL after a failure. */
const bool *repl__find_repeats(repl__decision *decision, const void *request, size_t count,
                               repl__item_key (*key_of)(const void *request, size_t index));

/* Whether the caller may do that to the topic. One with an illegal name cannot exist, so the
 * operation goes on to say so. */
bool repl__may_on_topic(const repl__decision *decision, repl__acl_operation operation,
                        repl__span topic);
bool repl__may_on_cluster(const repl__decision *decision, repl__acl_operation operation);

/* Visits the partitions as they were at the start, in order of topic id. Walks do not nest. */
typedef struct repl__partition_walk {
    size_t topic_index;
    const repl__meta_topic *topic;
    const repl__meta_partition *packed;
    repl__partition_record partition; /* Without directories. */
} repl__partition_walk;

repl__partition_walk repl__partitions_from(repl__decision *decision, size_t topic_index);
bool repl__partitions_next(const repl__decision *decision, repl__partition_walk *walk);

static inline int32_t repl__decision_level(const repl__decision *decision)
{
    return decision->state.entries.metadata_version;
}

int16_t repl__decision_feature(const repl__decision *decision, repl__span name);

static inline bool repl__has_elr(const repl__decision *decision)
{
    return repl__decision_feature(decision, repl__span_of(REPL__ELR_FEATURE)) > 0 &&
           repl__decision_level(decision) >= REPL__LEVEL_ELR;
}

static inline int64_t repl__decider_setting(const repl__decider *decider, repl__setting_id id)
{
    return repl__node_setting(decider->engine, decider->settings, id);
}

static inline repl__config_scope repl__decision_scope(const repl__decision *decision)
{
    const repl__decider *decider = decision->decider;
    return (repl__config_scope){decider->engine, decider->settings, &decision->state.entries,
                                decider->node_id,
                                decider->policy.leads_alone || decider->policy.fails_over};
}

#endif
