/* Sets of partitions, as the consumer protocol assigns them: sorted by topic id and index. A
 * function whose arena refuses gives an empty result, so callers check the arena before they write.
 */
#ifndef REPL_COORDINATOR_GROUP_PARTITION_SET_H
#define REPL_COORDINATOR_GROUP_PARTITION_SET_H

#include "broker/metadata_cache.h"
#include "protocol/consumer_group.h"
#include "protocol/group_records.h"

typedef struct repl__set_item {
    repl_uuid topic_id;
    int32_t index;
    int32_t epoch; /* The member's when it was given the partition. It is no part of the order. */
} repl__set_item;

typedef REPL__ARRAY_OF(repl__set_item) repl__partition_set;

/* An empty set with room for that many items. Its items are NULL if the arena refuses. */
repl__partition_set repl__set_with_room(repl__arena *arena, size_t room);
void repl__set_add(repl__partition_set *set, repl__set_item item);
/* Makes a set of items that were added in any order. */
void repl__set_sort(repl__partition_set *set);

const repl__set_item *repl__set_find(repl__partition_set set, const repl__set_item *item);
size_t repl__set_shared(repl__partition_set a, repl__partition_set b); /* How many are in both. */
bool repl__set_equal(repl__partition_set a, repl__partition_set b);
/* The topic's id and the index, as a name for a tally. */
repl__span repl__set_item_name(const repl__set_item *item);

/* epoch is for partitions that have none in the record. */
repl__partition_set repl__set_of_record(repl__arena *arena, repl__member_partitions_array topics,
                                        int32_t epoch);
repl__partition_set repl__set_of_owned(repl__arena *arena, repl__owned_partitions_array topics);
/* Topics that do not exist are left out, in both directions. */
repl__partition_set repl__set_of_names(repl__arena *arena, const repl__broker *broker,
                                       const repl__consumer_partitions *topics, size_t count,
                                       int32_t epoch);
repl__consumer_assignment repl__set_to_names(repl__arena *arena, const repl__broker *broker,
                                             repl__partition_set set);
repl__member_partitions_array repl__set_to_record(repl__arena *arena, repl__partition_set set);

#endif
