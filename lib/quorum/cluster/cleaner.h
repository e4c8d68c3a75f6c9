/* Replaces the entries of a store by a snapshot: the snapshot goes up, then its floor, and only
 * then is anything removed. Every step is safe for a controller that has been deposed meanwhile. */
#ifndef REPL_QUORUM_CLUSTER_CLEANER_H
#define REPL_QUORUM_CLUSTER_CLEANER_H

#include <librepl/meta.h>

#include "quorum/cluster/format.h"

typedef struct repl__cluster_cleaner {
    uint64_t snapshot_bytes; /* Of the last that it made. */
    bool has_job;            /* It must not be freed until then; the waiter is posted after it. */
    /* Private. */
    repl__tier_call call;
    int step;
    repl__snapshot_id id;
    repl_job job;
    repl_meta_writer *writer;
    repl__buffer snapshot;
    repl__cluster_listing listing;
    size_t next_object;
} repl__cluster_cleaner;

void repl__cluster_cleaner_init(repl__cluster_cleaner *cleaner, repl_tier *store,
                                repl__task *waiter);
bool repl__cluster_is_cleaning(const repl__cluster_cleaner *cleaner);
/* The image must end where an entry begins, or where the first is about to. */
int repl__cluster_clean_begin(repl__cluster_cleaner *cleaner, const repl_meta_image *image,
                              repl_error *err);
/* A step, as in tier/transfer.h. It gives 0 when there is nothing to do. */
int repl__cluster_clean(repl__cluster_cleaner *cleaner, repl_error *err);
void repl__cluster_cleaner_reset(repl__cluster_cleaner *cleaner);

#endif
