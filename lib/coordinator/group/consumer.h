/* A consumer group (KIP-848). Each change of members, subscriptions or topics raises the group's
 * epoch. The coordinator then computes a target assignment, and every member moves to its share
 * on its own, one heartbeat at a time. A partition is granted only once nobody else holds it.
 *
 * An operation is a series of writes, each of which leaves a group that can go on from there. */
#ifndef REPL_COORDINATOR_GROUP_CONSUMER_H
#define REPL_COORDINATOR_GROUP_CONSUMER_H

#include "coordinator/group/group.h"

#define REPL__FIRST_GROUP_EPOCH 1
#define REPL__EPOCH_LEFT (-1)
#define REPL__EPOCH_AWAY (-2) /* A static member that means to come back. */

/* consumer.c: the state and its records. */

int repl__consumer_replay(repl__group *group, const repl__keyed_record *record, repl_error *err);
void repl__consumer_drop_partitions(repl__group_member *member);
bool repl__consumer_is_stable(const repl__group *group);
/* Whether a member other than this one holds the partition, or is giving it up. */
bool repl__consumer_other_holds(const repl__group_member *member, const repl__set_item *item);

/* What a member holds, as its record has it. */
typedef struct repl__holding {
    int32_t epoch, previous_epoch;
    repl__member_state state;
    repl__partition_set assigned, revoking;
} repl__holding;

void repl__consumer_put_holding(const repl__group *group, repl__arena *arena, repl__span member_id,
                                const repl__holding *holding);
void repl__consumer_put_target(const repl__group *group, repl__arena *arena, repl__span member_id,
                               repl__partition_set target);
void repl__consumer_put_epoch(const repl__group *group, int32_t epoch, int64_t metadata_hash);
void repl__consumer_put_member_tombstones(const repl__group_member *member);
int32_t repl__consumer_next_epoch(const repl__group *group);

bool repl__consumer_protocol_is_on(const repl__broker *broker);
repl__span repl__consumer_new_member_id(repl__request *request);

/* The group's own setting if it has one, and else the node's. */
int32_t repl__consumer_heartbeat_ms(const repl__group *group);
int32_t repl__consumer_assignment_ms(const repl__group *group);

/* For a group that was just replayed. */
void repl__consumer_start(repl__group *group);
void repl__consumer_renew_session(repl__group_member *member);
/* Removes the member after its rebalance timeout, unless its deadline is stopped. */
void repl__consumer_set_deadline(repl__group_member *member);
/* Removes the members marked is_leaving. The group may be a classic one afterwards. */
int16_t repl__consumer_remove_leavers(repl__group *group);
/* Writes what follows from changed subscriptions and topics. The epoch rises if any did change,
 * or with must_rise, unless it has risen since `epoch_before`. */
int16_t repl__consumer_refresh(repl__group *group, int32_t epoch_before, bool must_rise);

/* reconcile.c: one member's step. */

typedef struct repl__member_update {
    repl__request *request;
    repl__span member_id;
    const repl__member_value *info;   /* All of it, with its topics sorted. */
    repl__group_member *replaced;     /* A static member whose place it takes, or NULL. */
    const repl__partition_set *owned; /* NULL if the member did not say. */
    bool is_new_group;
    bool assigns_at_once;    /* The assignment interval does not apply. */
    bool has_new_assignment; /* A result. */
} repl__member_update;

/* Stores what the member says of itself, brings the target up to date, and moves the member one
 * step towards it. */
int16_t repl__consumer_update(repl__group *group, repl__member_update *update,
                              repl__group_member **member);
/* Whether the member's target has a partition that it lacks and another still holds. */
bool repl__consumer_must_wait(const repl__group_member *member);

#endif
