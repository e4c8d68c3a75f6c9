/* The groups of one shard, and their members. A group has offsets, and is of one type at a time.
 *
 * Offsets and consumer groups change only by replaying their records. A classic group changes in
 * place, since most of a rebalance is never written. Functions that return an int16_t give 0 or a
 * wire error. */
#ifndef REPL_COORDINATOR_GROUP_GROUP_H
#define REPL_COORDINATOR_GROUP_GROUP_H

#include "coordinator/group/names.h"
#include "coordinator/group/partition_set.h"
#include "coordinator/runtime.h"

/* What the shards of a node share, which is mostly what the limits count. */
typedef struct repl__group_totals {
    repl_allocator mem; /* Counts bytes, and passes on to the host's. */
    const repl_allocator *host_mem;
    size_t bytes, groups, members, offsets;
    int64_t next_warning_ms;
    uint64_t topics_version; /* Rises when a topic comes, goes or grows. Never 0. */
    int64_t noted_offset;    /* Of the last image whose changes that has taken in. */
} repl__group_totals;

/* A shard's state. */
typedef struct repl__groups {
    repl__shard *shard;
    repl_engine *engine;
    repl__group_totals *totals;
    repl__name_space space; /* All of the state is allocated from its mem. */
    repl__table by_id;
    repl__link all;
    repl__table transactions; /* Those that have offsets pending here. */

    /* See sweep.h. */
    repl__timer expiry_timer;
    repl__task sweep;
    repl__link *sweep_next; /* In `all`. NULL between sweeps. */
    bool is_expiring;
    repl__table deleted_topics;
    repl__commit_wait removal; /* Of their offsets. */
    bool holds_up_deletions;
} repl__groups;

typedef enum repl__group_type {
    REPL__GROUP_CLASSIC, /* With no protocol type it is a simple group, which only has offsets. */
    REPL__GROUP_CONSUMER,
    REPL__GROUP_SHARE, /* Of these two, only the name is known. */
    REPL__GROUP_STREAMS
} repl__group_type;

typedef enum repl__classic_state {
    REPL__CLASSIC_EMPTY,
    REPL__CLASSIC_PREPARING,  /* It collects joins. */
    REPL__CLASSIC_COMPLETING, /* It waits for the leader's assignment. */
    REPL__CLASSIC_STABLE
} repl__classic_state;

typedef struct repl__classic_part {
    repl__classic_state state;
    int32_t generation;
    int64_t state_ms; /* When it took that state, by the wall clock. Not above 0 if unknown. */
    repl__span protocol_type, protocol;
    struct repl__group_member *leader;
    size_t joined_count, unsynced_count;
    repl__timer timer; /* Ends the wait for joins, or for syncs. */
    bool is_gathering; /* The first rebalance is in its initial delay. */
    bool has_newcomer; /* One came during the present round of that delay. */
    int64_t gather_left_ms;
} repl__classic_part;

typedef struct repl__consumer_part {
    int32_t epoch, target_epoch;
    int64_t metadata_hash, target_ms;
    uint64_t topics_version; /* The node's, when the hash was last checked. */
    bool has_topic_list;     /* A record that only needs its tombstone. */
    repl__table owners;      /* A tally of the partitions that members hold or are giving up. */
    repl__table resolved;    /* See regex.h. */
} repl__consumer_part;

typedef struct repl__group {
    repl__named id;
    repl__link link;
    repl__groups *home;
    repl__group_type type;
    bool is_changing_type; /* Its tombstone does not free it. */
    repl__table offset_topics;
    size_t offset_count;
    int64_t lag, lag_until_ms; /* The last figure, and how long a large node reports it. */
    repl__table members_by_id, instances;
    repl__link members;                 /* In the order of joining. Pending ones are not in it. */
    size_t member_count, classic_count; /* Of that list; those with the classic protocol. */
    /* Tallies of what members ask for. The topics include those that patterns match. */
    repl__table topics, regexes, assignors, protocols;
    repl__classic_part classic;
    repl__consumer_part consumer;
} repl__group;

/* As stored. */
typedef enum repl__member_state {
    REPL__MEMBER_STABLE,
    REPL__MEMBER_UNREVOKED, /* It must give partitions up before it goes on. */
    REPL__MEMBER_UNRELEASED /* It waits for partitions that others hold. */
} repl__member_state;

/* A JoinGroup or SyncGroup that waits. It goes with its connection, and the member stays. */
typedef struct repl__parked {
    repl__request_wait wait;
    repl__request *request;
    struct repl__parked **slot;
} repl__parked;

typedef struct repl__group_member {
    repl__named id;
    repl__link link;
    repl__group *group;
    const repl__member_value *info; /* Never NULL. Its topics are sorted. */
    repl__member_value *own_info;
    repl__timer session;
    /* In a classic group. */
    bool is_new; /* Its first join has not been answered. */
    bool has_joined, awaits_assignment, must_sync;
    repl__parked *join, *sync;
    repl__span assignment;
    /* In a consumer group. */
    int32_t epoch, previous_epoch;
    repl__member_state state;
    repl__partition_set target, assigned, revoking;
    repl__timer deadline; /* For giving partitions up, or a classic member's next join or sync. */
    bool is_leaving;
} repl__group_member;

#define REPL__MEMBER_AT(at) REPL__OWNER(at, repl__group_member, link)

/* Groups. */

repl__group *repl__group_find(const repl__groups *groups, repl__span id);
/* Finds it or adds a simple group. NULL without memory. */
repl__group *repl__group_enter(repl__groups *groups, repl__span id);
/* Drops its members and all else but its offsets. */
void repl__group_reset(repl__group *group, repl__group_type type);
/* What its tombstone does: it is freed, or if it still has offsets becomes a simple group. */
void repl__group_end(repl__group *group);
const char *repl__group_state_name(const repl__group *group);
/* Replaces a span that the state owns with a copy of text. Null frees it, and cannot fail. */
bool repl__group_own(const repl__group *group, repl__span *owned, repl__span text);
/* Memory for the work of one operation. Release it after that. */
repl__arena repl__groups_scratch(const repl__groups *groups);

/* Members. */

repl__group_member *repl__member_find(const repl__group *group, repl__span id);
repl__group_member *repl__member_with_instance(const repl__group *group, repl__span instance_id);
/* The member that a request names; UNKNOWN_MEMBER_ID or FENCED_INSTANCE_ID. */
int16_t repl__member_check(const repl__group *group, repl__span id, repl__span instance_id,
                           repl__group_member **member);
/* A pending member, which has an id but is not in the group yet. NULL without memory. */
repl__group_member *repl__member_add(repl__group *group, repl__span id);
void repl__member_admit(repl__group_member *member);
/* Copies it. Without memory it changes nothing. */
bool repl__member_set_info(repl__group_member *member, const repl__member_value *info);
/* Its parked requests get kafka_code. */
void repl__member_free(repl__group_member *member, int16_t kafka_code);

static inline bool repl__member_is_pending(const repl__group_member *member)
{
    return !repl__linked(&member->link);
}

/* NULL for a member that speaks the consumer protocol. */
static inline const repl__classic_support_value *
repl__member_classic(const repl__group_member *member)
{
    return member->info->classic.count ? member->info->classic.items : NULL;
}

/* Records. */

const repl__record_schema *repl__group_schema(repl__group_record_type type);
/* name is the member id or pattern, for the types that have one. A NULL value is a tombstone. */
void repl__group_put(const repl__groups *groups, repl__group_record_type type, repl__span group_id,
                     repl__span name, const void *value);
/* Writes what was put, unless the arena that it was built in has refused something. */
int16_t repl__groups_write(const repl__groups *groups, const repl__arena *arena);
/* Puts the tombstones of a classic or consumer group, in the order that Kafka's loader needs. */
void repl__group_put_tombstones(const repl__group *group);
/* Writes records that begin with those, and leaves the group in its place in memory. */
int16_t repl__group_write_new_type(repl__group *group, const repl__arena *arena);

/* Limits. They hold back requests, and never what a log holds. */

typedef struct repl__group_growth {
    size_t groups, members, offsets;
} repl__group_growth;

/* NULL if the node has room for that much more; else the name of the setting that it would pass. */
const char *repl__groups_limit(const repl__groups *groups, repl__group_growth growth);
/* Tells the host, at most once a minute, that this setting has refused a request. */
void repl__groups_warn(const repl__groups *groups, const char *setting);

#endif
