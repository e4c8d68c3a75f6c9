/* A segment's three indexes: building their entries, and searching their files. No index is held in
 * memory or preallocated; a search reads the few entries that it needs. Safe on job threads. */
#ifndef REPL_LOG_INDEX_H
#define REPL_LOG_INDEX_H

#include "base/fs.h"
#include "log/names.h"
#include "log/producers.h"

typedef enum repl__index_kind {
    REPL__OFFSET_INDEX,
    REPL__TIME_INDEX,
    REPL__ABORT_INDEX,
    REPL__INDEX_KINDS
} repl__index_kind;

#define REPL__OFFSET_ENTRY_BYTES 8
#define REPL__TIME_ENTRY_BYTES 12
#define REPL__ABORT_ENTRY_BYTES 34

size_t repl__index_entry_bytes(repl__index_kind kind);
repl__segment_part repl__index_part(repl__index_kind kind);
/* False if the entry's version is unknown. */
bool repl__abort_decode(const uint8_t *entry, repl__abort *aborted);

/* What decides the next entries. */
typedef struct repl__index_state {
    int64_t max_timestamp;
    int64_t max_timestamp_offset;
    int64_t indexed_timestamp; /* Of the last time entry. */
    uint32_t indexed_position; /* Of the last offset entry. */
} repl__index_state;

#define REPL__INDEX_STATE_INIT ((repl__index_state){-1, -1, -1, 0})

/* Collects entries in their file format. The owner checks each buffer's failed flag, writes them
 * out and clears them. */
typedef struct repl__indexer {
    int64_t base_offset;
    uint32_t interval_bytes;
    repl__index_state state;
    repl__buffer pending[REPL__INDEX_KINDS];
} repl__indexer;

repl__indexer repl__indexer_on(const repl_allocator *mem, int64_t base_offset,
                               uint32_t interval_bytes);
/* Starts on another segment, keeping the memory. */
void repl__indexer_restart(repl__indexer *indexer, int64_t base_offset);
void repl__indexer_release(repl__indexer *indexer);
bool repl__indexer_failed(const repl__indexer *indexer);
void repl__indexer_add_entry(repl__indexer *indexer, int64_t last_offset, uint32_t position);
void repl__indexer_add_abort(repl__indexer *indexer, const repl__abort *aborted);
/* Adds the time entry that ends a closed segment's index, if it is missing. */
void repl__indexer_finish(repl__indexer *indexer);

/* Give it every batch, in order. */
static inline void repl__indexer_add(repl__indexer *indexer, const uint8_t *batch,
                                     uint32_t position)
{
    int64_t timestamp = repl__batch_max_timestamp(batch);
    if (timestamp > indexer->state.max_timestamp) {
        indexer->state.max_timestamp = timestamp;
        indexer->state.max_timestamp_offset = repl__batch_last_offset(batch);
    }
    if (position - indexer->state.indexed_position > indexer->interval_bytes)
        repl__indexer_add_entry(indexer, repl__batch_last_offset(batch), position);
}

/* One index, as the entries in its file followed by those that are not written yet. */
typedef struct repl__index {
    const repl__env *env;
    const char *dir;
    int64_t base_offset;
    repl__index_kind kind;
    uint32_t stored;
    const repl__buffer *pending; /* May be NULL. */
    /* Private: the file is opened on first need. */
    repl__fd fd;
    char path[REPL__PATH_BYTES];
} repl__index;

void repl__index_init(repl__index *index, const repl__env *env, const char *dir,
                      int64_t base_offset, repl__index_kind kind);
void repl__index_close(repl__index *index);
/* Sets stored from the file's length. REPL_ECORRUPT if it is missing or ends in a part entry. */
int repl__index_measure(repl__index *index, repl_error *err);
uint32_t repl__index_count(const repl__index *index);
int repl__index_read(repl__index *index, uint32_t first, uint32_t count, uint8_t *entries,
                     repl_error *err);

typedef enum repl__index_key {
    REPL__KEY_OFFSET,   /* Offset index; relative to the base. */
    REPL__KEY_POSITION, /* Offset index. */
    REPL__KEY_TIME,     /* Time index. */
    REPL__KEY_MARKER    /* Abort index. */
} repl__index_key;

/* Counts the entries whose key is at most target. */
int repl__index_rank(repl__index *index, repl__index_key key, int64_t target, uint32_t *rank,
                     repl_error *err);

#endif
