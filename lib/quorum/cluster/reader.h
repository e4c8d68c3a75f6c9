/* Brings a copy of the metadata log up to the end of the log in a store, and checks on the way that
 * the store still has what the copy has. */
#ifndef REPL_QUORUM_CLUSTER_READER_H
#define REPL_QUORUM_CLUSTER_READER_H

#include "quorum/cluster/format.h"
#include "quorum/metadata_log.h"

/* The newest entry that is known to be part of the log. */
typedef struct repl__cluster_tip {
    int64_t offset; /* -1 if the log has no entry. */
    int64_t end_offset;
    int32_t epoch;
    repl__entry_author author;
} repl__cluster_tip;

typedef struct repl__cluster_reader {
    /* A store with no entry may end below the copy, as it does before its first node fills it. */
    bool accepts_bare_store;
    /* What the reads so far have found. Whoever writes an entry moves the tip too. */
    repl__cluster_tip tip;
    repl__snapshot_id floor;
    uint64_t entry_count, entry_bytes; /* Above the floor, roughly. */
    uint64_t step_count;               /* It rises while a read gets on. */
    /* Private. */
    const char *cluster_id;
    repl__tier_call call;
    int step;
    repl__cluster_listing listing;
    int64_t first_offset;      /* Of the entries in hand, */
    repl__cluster_tip fetched; /* and the last of them. */
    repl__buffer object, batches;
    bool has_more;
    repl_meta_reader *snapshot;
    uint64_t position;
    int64_t doubted_offset, doubted_floor;
} repl__cluster_reader;

/* The cluster id and the waiter must outlast it. */
void repl__cluster_reader_init(repl__cluster_reader *reader, repl_tier *store,
                               const char *cluster_id, repl__task *waiter);
/* A step, as in tier/transfer.h. Nobody else may change the copy until it ends. REPL_ECORRUPT if
 * the store is damaged, or has lost part of the log. It feeds the loader only snapshots. */
int repl__cluster_read(repl__cluster_reader *reader, repl__metadata_log *copy, repl_error *err);
/* Gives up on a read, and frees its memory. The next one starts afresh. */
void repl__cluster_reader_reset(repl__cluster_reader *reader);

#endif
