/* An observer's copy of the metadata log, in memory or on disk. A leader sends records that are not
 * committed yet and may take them back, so they wait here until the high watermark passes them.
 *
 * A function that gives REPL_EAGAIN has changed nothing, and the wake task is posted later. */
#ifndef REPL_QUORUM_METADATA_LOG_H
#define REPL_QUORUM_METADATA_LOG_H

#include "meta/internal.h"
#include "protocol/fetch.h"

#define REPL__METADATA_TOPIC "__cluster_metadata"
#define REPL__METADATA_TOPIC_ID ((repl_uuid){.bytes[15] = 1})

/* The bytes of a snapshot at some position. */
typedef struct repl__snapshot_piece {
    repl__fetch_snapshot_id id;
    int64_t position;
    repl__bytes bytes;
    const repl_meta_image *image; /* With the last piece: what the whole snapshot holds. */
} repl__snapshot_piece;

typedef struct repl__metadata_log repl__metadata_log;

typedef struct repl__metadata_log_ops {
    /* Goes on with its own work. The others may be called only after this gave 0. */
    int (*prepare)(repl__metadata_log *metadata_log, repl_error *err);
    /* The epoch of the last batch, or else of the snapshot before it, or 0. */
    int32_t (*last_epoch)(const repl__metadata_log *metadata_log);
    /* Where its largest epoch that is at most this one ends, and which that is. */
    repl__diverging_epoch (*find_epoch)(const repl__metadata_log *metadata_log, int32_t epoch);
    int (*truncate)(repl__metadata_log *metadata_log, int64_t offset, repl_error *err);
    /* Whole, checked batches that start at the end. */
    int (*append)(repl__metadata_log *metadata_log, repl__bytes batches, repl_error *err);
    /* Feeds the loader some of the batches below the offset; REPL_EEND if none is left. */
    int (*deliver)(repl__metadata_log *metadata_log, int64_t offset, repl_error *err);
    /* A piece at position 0 starts over. After the last, the copy and the loader restart there. */
    int (*save)(repl__metadata_log *metadata_log, const repl__snapshot_piece *piece,
                repl_error *err);
    /* Stops using the loader and the wake task. It frees itself from a task, then posts closed. */
    void (*close)(repl__metadata_log *metadata_log, repl__task *closed);
} repl__metadata_log_ops;

struct repl__metadata_log {
    const repl__metadata_log_ops *ops;
    repl_engine *engine;
    repl_meta_loader *loader;
    int64_t end_offset;
};

/* Both give NULL if memory ran out. */
repl__metadata_log *repl__metadata_log_in_memory(repl_engine *engine, repl_meta_loader *loader);
repl__metadata_log *repl__metadata_log_on_disk(repl_engine *engine, repl_meta_loader *loader,
                                               const char *folder, repl__task *wake);
/* What a copy on disk is made of, once prepare has given 0. */
struct repl_log *repl__metadata_log_files(const repl__metadata_log *metadata_log);
const repl_meta_generator *repl__metadata_log_generator(const repl__metadata_log *metadata_log);

static inline int64_t repl__loader_next_offset(const repl_meta_loader *loader)
{
    repl_meta_loader_state state = {.size = sizeof state};
    (void)repl_meta_loader_status(loader, &state, NULL);
    return state.next_offset;
}

static inline repl_meta_provenance repl__loader_provenance(const repl_meta_loader *loader)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    (void)repl_meta_image_provenance(repl_meta_loader_image(loader), &provenance);
    return provenance;
}

#endif
