/* Committed offsets, and those that wait for the end of a transaction. */
#ifndef REPL_COORDINATOR_GROUP_OFFSETS_H
#define REPL_COORDINATOR_GROUP_OFFSETS_H

#include "coordinator/group/group.h"

typedef struct repl__stored_offset {
    repl__offset_value value; /* It owns the metadata, which is NULL when empty. */
    int64_t record_offset;    /* Where its record lies in the log, or -1 if there is none. */
} repl__stored_offset;

/* A partition for which a group has an offset, a pending one, or both. */
typedef struct repl__offset_slot {
    repl__table_node node;
    int32_t index;
    repl__stored_offset committed;
    struct repl__pending_offset *pending; /* One for each producer, or NULL. */
} repl__offset_slot;

typedef struct repl__offset_topic {
    repl__named name;
    repl__group *group;
    repl__table slots; /* Never empty. */
} repl__offset_topic;

/* Both accept NULL, and give it for what is not there. */
repl__offset_topic *repl__offset_topic_find(const repl__group *group, repl__span name);
repl__offset_slot *repl__offset_slot_find(const repl__offset_topic *topic, int32_t index);
/* Whether the slot has an offset, committed or pending, of the topic with this id or of an unknown
 * one. */
bool repl__offset_slot_is_of(const repl__offset_slot *slot, const repl_uuid *topic_id);

int repl__offsets_replay(repl__groups *groups, const repl__replayed *replayed, repl_error *err);
void repl__offsets_replay_marker(repl__groups *groups, int64_t producer_id, bool commit);
void repl__offsets_free(repl__group *group);

/* A NULL value is a tombstone. */
void repl__offset_put(const repl__groups *groups, repl__span group_id, repl__span topic,
                      int32_t index, const repl__offset_value *value);

typedef bool repl__offset_test(void *user, const repl__offset_topic *topic,
                               const repl__offset_slot *slot);

/* Writes tombstones for the slots that pass the test, or with NULL for all, and so may free the
 * topic. Once the turn is spent it stops early, and sets *is_cut_short. */
int16_t repl__offsets_remove(repl__offset_topic *topic, repl__offset_test *test, void *user,
                             bool *is_cut_short);

/* The records between the group's offsets and the high watermarks of this node's logs. */
int64_t repl__offsets_lag(const repl__group *group);

#endif
