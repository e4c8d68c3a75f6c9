/* Searches through the index of aborted transactions. */
#include "log/state.h"

#define ABORTS_PER_READ 128

typedef struct abort_search {
    int64_t offset, next_offset;
    repl__log_abort_fn visit;
    void *context;
    bool complete; /* Every transaction that began below next_offset has been seen. */
} abort_search;

static int search_aborts(repl__index *index, abort_search *search, repl_error *err)
{
    uint8_t entries[ABORTS_PER_READ * REPL__ABORT_ENTRY_BYTES];
    uint32_t total = repl__index_count(index);
    uint32_t next = 0;
    int rc = repl__index_rank(index, REPL__KEY_MARKER, search->offset - 1, &next, err);
    for (; !rc && next < total && !search->complete; next += ABORTS_PER_READ) {
        uint32_t count = REPL__MIN(total - next, ABORTS_PER_READ);
        rc = repl__index_read(index, next, count, entries, err);
        for (size_t i = 0; !rc && i < count && !search->complete; i++) {
            repl__abort aborted;
            if (!repl__abort_decode(entries + i * REPL__ABORT_ENTRY_BYTES, &aborted))
                return repl__fail_at(err, REPL_ECORRUPT, index->path, -1, -1,
                                     "an entry has an unknown version");
            if (aborted.first_offset < search->next_offset)
                rc = search->visit(search->context, aborted.producer_id, aborted.first_offset);
            search->complete = aborted.stable_offset >= search->next_offset;
        }
    }
    return rc;
}

int repl__log_aborts(repl_log *log, int64_t offset, int64_t next_offset, repl__log_abort_fn visit,
                     void *context, repl_error *err)
{
    abort_search search = {offset, next_offset, visit, context, false};
    int rc = repl__log_usable(log, err);
    for (size_t i = repl__segments_at(&log->segments, offset);
         !rc && !search.complete && i < log->segments.count; i++) {
        const repl__segment *segment = &log->segments.items[i];
        const repl__indexer *indexer = repl__log_indexer(log, i);
        if (!indexer && !repl__segment_has(segment, REPL__PART_TXN_INDEX))
            continue;
        rc = repl__log_check_segment(log, i, err);
        if (rc)
            break;
        const repl__view view = {log->dir, segment, NULL, indexer};
        repl__index index;
        repl__view_index(&view, REPL__ABORT_INDEX, &index);
        rc = search_aborts(&index, &search, err);
        repl__index_close(&index);
    }
    return rc;
}
