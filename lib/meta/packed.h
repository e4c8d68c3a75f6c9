/* One topic in memory. Partitions are packed end to end in groups of sixteen, and the first group
 * lies in the topic's own allocation. Reaching or copying one thus costs a single cache miss past
 * the index, and loading them takes few allocations. */
#ifndef REPL_META_PACKED_H
#define REPL_META_PACKED_H

#include "base/text.h"
#include "meta/vector.h"

#define REPL__GROUP_SLOTS 16
#define REPL__PARTITION_LIMIT (1 << 24) /* Ids are below this. */
#define REPL__USUAL_GROUP_BYTES 1152    /* A full one with three replicas, for prefetching. */

typedef enum repl__replica_list {
    REPL__REPLICAS,
    REPL__ISR,
    REPL__REMOVING,
    REPL__ADDING,
    REPL__ELR,
    REPL__LAST_KNOWN_ELR,
    REPL__LIST_COUNT
} repl__replica_list;

typedef struct repl__meta_partition {
    uint32_t length_bytes; /* With the values. */
    int32_t leader, leader_epoch, partition_epoch;
    uint16_t counts[REPL__LIST_COUNT];
    uint8_t slot; /* In its group. */
    int8_t recovery_state;
    bool has_directories; /* False if every replica's is MIGRATING, the id of zeros. */
    int32_t values[];     /* The lists in order, then each replica's directory number. */
} repl__meta_partition;

/* Its partitions lie in order between two positions in the same allocation. */
typedef struct repl__partition_group {
    repl__shared shared;
    uint32_t end;
    uint16_t start;
    uint16_t slots; /* A bit for each that is present. */
} repl__partition_group;

typedef struct repl__meta_topic {
    repl__partition_group first_group;
    uint32_t partition_count;
    repl_uuid id;
    repl__vector later_groups;
    uint32_t partition_end; /* The highest id plus 1. */
    uint8_t name_length;
    char name[];
} repl__meta_topic;

/* The name must be a legal one. NULL if memory runs out. */
repl__meta_topic *repl__topic_new(const repl_allocator *mem, const repl_uuid *id, repl__span name);
void repl__topic_release(const repl_allocator *mem, void *topic);

static inline repl__span repl__topic_name_of(const repl__meta_topic *topic)
{
    return (repl__span){topic->name, topic->name_length};
}

const repl__meta_partition *repl__topic_partition(const repl__meta_topic *topic, uint32_t id);
/* The first partition at or after *id, which is moved to it; NULL if there is none. */
const repl__meta_partition *repl__topic_next_partition(const repl__meta_topic *topic, uint32_t *id);
/* Adds or replaces a copy of the partition, whose slot it sets. *holder is a hold on the topic,
 * which is traded for one on the changed topic. 0 or REPL_ENOMEM. */
int repl__topic_put(void **holder, const repl_allocator *mem, uint32_t id,
                    repl__meta_partition *partition);

/* Partitions of one group, end to end and in order, with their slots set. */
typedef struct repl__partition_run {
    uint32_t count, last_id;
    uint32_t length_bytes;
    uint16_t slots;
    const void *bytes;
} repl__partition_run;

/* As repl__topic_put, for partitions that all lie past the topic's end. */
int repl__topic_append(void **holder, const repl_allocator *mem, const repl__partition_run *run);

/* Visits, in order, each partition of the groups that the two topics do not share. Either topic
 * may be NULL, and so may one side of a visit. */
int repl__topic_diff(const repl__meta_topic *before, const repl__meta_topic *after,
                     repl__vector_diff_fn visit, void *context);

#endif
