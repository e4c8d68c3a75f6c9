/* The topics and partitions of an image. Names lead to ids, so a change of a partition leaves the
 * name index alone. Partitions name their directories by number, which halves their size; the
 * table of those only grows, until an image is next built from a snapshot. */
#ifndef REPL_META_TOPICS_H
#define REPL_META_TOPICS_H

#include <librepl/meta_image.h>

#include "meta/map.h"
#include "meta/packed.h"
#include "meta/schema.h"

typedef struct repl__topics {
    repl__map by_id, by_name, directory_numbers;
    repl__vector directories;
    size_t partition_count;
    bool may_have_elr; /* Some partition has had eligible leader replicas. */
} repl__topics;

void repl__topics_init(repl__topics *topics);
/* After copying by value, makes the copy a holder too. */
void repl__topics_share(const repl__topics *topics);
void repl__topics_release(repl__topics *topics, const repl_allocator *mem);

const repl__meta_topic *repl__topics_by_id(const repl__topics *topics, const repl_uuid *id);
const repl__meta_topic *repl__topics_by_name(const repl__topics *topics, repl__span name);
/* Kafka's metrics do not tell a period from an underscore, so it allows no two names that differ
 * only in those. This writes name.length bytes, with underscores for periods. */
void repl__topic_name_unify(repl__span name, char *unified);
/* A topic whose unified name is that of this legal one, or NULL. */
const repl__meta_topic *repl__topics_twin(const repl__topics *topics, repl__span name);

/* For TOPIC, REMOVE_TOPIC, PARTITION, PARTITION_CHANGE and CLEAR_ELR. */
int repl__topics_replay(repl__topics *topics, const repl_allocator *mem,
                        const repl_meta_record *record, repl_error *err);

/* The hold on a topic, for repl__topic_put, until the next change; or REPL_ENOTFOUND. */
int repl__topics_edit(repl__topics *topics, const repl_allocator *mem, const repl_uuid *id,
                      void ***holder);
/* Enters the directory if it is new. REPL_ENOMEM, or its number. */
int32_t repl__topics_number_directory(repl__topics *topics, const repl_allocator *mem,
                                      const repl_uuid *id);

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
