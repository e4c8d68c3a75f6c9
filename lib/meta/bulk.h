/* A short cut for what snapshots mostly consist of: Partition records that extend their topic in
 * order, with short lists, no reassignment and no tagged field. They go straight from their bytes
 * to the packed form, and enter the topic a group at a time. Anything else, and anything malformed,
 * is left to the general decoder and replay. */
#ifndef REPL_META_BULK_H
#define REPL_META_BULK_H

#include "meta/topics.h"

#define REPL__BULK_LIST_ITEMS 16
#define REPL__BULK_PARTITION_BYTES                                                                 \
    (sizeof(repl__meta_partition) + sizeof(int32_t) * 3 * REPL__BULK_LIST_ITEMS)

typedef struct repl__known_directory {
    repl_uuid id;
    int32_t number_plus_1; /* 0 in a free place. */
} repl__known_directory;

typedef struct repl__bulk {
    repl__topics *topics;
    const repl_allocator *mem;
    bool out_of_memory;
    void **holder; /* On the topic that is being extended, or NULL. */
    repl_uuid topic_id;
    uint32_t least_id; /* Of the next partition. */
    repl__partition_run run;
    int32_t room[REPL__GROUP_SLOTS * REPL__BULK_PARTITION_BYTES / sizeof(int32_t)];
    repl__known_directory directories[2048];
} repl__bulk;

/* The bulk must be zeroed, and nothing else may share the topics while it is in use. */
void repl__bulk_init(repl__bulk *bulk, repl__topics *topics, const repl_allocator *mem);
/* Takes a metadata record's bytes. After false, flush and go the general way. */
bool repl__bulk_take(repl__bulk *bulk, const uint8_t *data, size_t length);
/* Must come before any other use of the topics. 0 or REPL_ENOMEM. */
int repl__bulk_flush(repl__bulk *bulk);

#endif
