/* Commits one entry to the log in a store. */
#ifndef REPL_QUORUM_CLUSTER_WRITER_H
#define REPL_QUORUM_CLUSTER_WRITER_H

#include "quorum/cluster/format.h"

typedef struct repl__cluster_writer {
    repl__cluster_entry entry; /* The one in hand. */
    /* Private. */
    repl__tier_call call;
    int step;
    int64_t offset, previous_offset;
    repl__buffer object;
    repl__cluster_listing listing;
} repl__cluster_writer;

void repl__cluster_writer_init(repl__cluster_writer *writer, repl_tier *store, repl__task *waiter);
/* Copies the batches. previous_offset is that of the entry before, or -1 if there is none. */
int repl__cluster_write_begin(repl__cluster_writer *writer, const char *cluster_id,
                              const repl__entry_author *author, repl__bytes batches,
                              int64_t previous_offset, repl_error *err);
/* A step, as in tier/transfer.h. 0 once the entry has committed, until the reset. REPL_EEXIST if
 * another node has continued the log. After any failure the entry may or may not be part of it. */
int repl__cluster_write(repl__cluster_writer *writer, repl_error *err);
void repl__cluster_writer_reset(repl__cluster_writer *writer);

static inline bool repl__cluster_is_writing(const repl__cluster_writer *writer)
{
    return writer->object.length > 0;
}

#endif
