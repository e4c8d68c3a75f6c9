/* The topics and partitions of an image. Names lead to ids, so a change of a partition leaves the
 * name index alone. Partitions name their directories by number, which halves their size; the
 * table of those only grows, until an image is next built from a snapshot. */
#ifndef REPL_META_TOPICS_H
#define REPL_META_TOPICS_H

#include <librepl/meta_image.h>

#include "meta/map.h"
#include "meta/schema.h"
#include "meta/vector.h"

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
    repl__shared shared;
    int32_t leader, leader_epoch, partition_epoch;
    uint16_t counts[REPL__LIST_COUNT];
    int8_t recovery_state;
    bool has_directories; /* False if every replica's is MIGRATING, the id of zeros. */
    int32_t values[];     /* The lists in order, then each replica's directory number. */
} repl__meta_partition;

typedef struct repl__topic_name {
    repl__shared shared;
    uint32_t length;
    const char *text;
    repl_uuid id;
} repl__topic_name;

typedef struct repl__meta_topic {
    repl__shared shared;
    repl_uuid id;
    repl__topic_name *name;
    repl__vector partitions;
} repl__meta_topic;

typedef struct repl__topics {
    repl__map by_id, by_name, directory_numbers;
    repl__vector directories;
    size_t partition_count;
} repl__topics;

/* Spares a bulk load most lookups. Only for topics that nothing else shares. Start it zeroed. */
typedef struct repl__topics_cache {
    repl__meta_topic *last_topic;
    const struct repl__directory *directories[1024];
} repl__topics_cache;

void repl__topics_init(repl__topics *topics);
/* After copying by value, makes the copy a holder too. */
void repl__topics_share(const repl__topics *topics);
void repl__topics_release(repl__topics *topics, const repl_allocator *mem);

const repl__meta_topic *repl__topics_by_id(const repl__topics *topics, const repl_uuid *id);
const repl__meta_topic *repl__topics_by_name(const repl__topics *topics, repl__span name);

static inline repl__span repl__topic_name_of(const repl__meta_topic *topic)
{
    return (repl__span){topic->name->text, topic->name->length};
}

/* For TOPIC, REMOVE_TOPIC, PARTITION, PARTITION_CHANGE and CLEAR_ELR. cache may be NULL. */
int repl__topics_replay(repl__topics *topics, const repl_allocator *mem, repl__topics_cache *cache,
                        const repl_meta_record *record, repl_error *err);

/* Fills all but the topic id, partition id and directories. The lists are the partition's own. */
void repl__partition_to_record(const repl__meta_partition *partition, repl__partition_record *out);
void repl__partition_describe(const repl__meta_partition *partition, uint32_t index,
                              repl_meta_partition *out);
/* The broker's position among the replicas, or -1. partition may be NULL. */
int repl__partition_replica(const repl__meta_partition *partition, int32_t broker_id);
repl_uuid repl__partition_directory(const repl__topics *topics,
                                    const repl__meta_partition *partition, size_t replica);
bool repl__partitions_equal(const repl__topics *a_topics, const repl__meta_partition *a,
                            const repl__topics *b_topics, const repl__meta_partition *b);

#endif
