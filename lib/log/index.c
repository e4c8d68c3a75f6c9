#include "log/index.h"

/* A search reads single entries until the rest fit in this. */
#define SEARCH_BLOCK_BYTES 4096

size_t repl__index_entry_bytes(repl__index_kind kind)
{
    if (kind == REPL__OFFSET_INDEX)
        return REPL__OFFSET_ENTRY_BYTES;
    return kind == REPL__TIME_INDEX ? REPL__TIME_ENTRY_BYTES : REPL__ABORT_ENTRY_BYTES;
}

repl__segment_part repl__index_part(repl__index_kind kind)
{
    if (kind == REPL__OFFSET_INDEX)
        return REPL__PART_INDEX;
    return kind == REPL__TIME_INDEX ? REPL__PART_TIME_INDEX : REPL__PART_TXN_INDEX;
}

bool repl__abort_decode(const uint8_t *entry, repl__abort *aborted)
{
    *aborted = (repl__abort){repl__load_i64(entry + 2), repl__load_i64(entry + 10),
                             repl__load_i64(entry + 18), repl__load_i64(entry + 26)};
    return repl__load_i16(entry) == 0;
}

repl__indexer repl__indexer_on(const repl_allocator *mem, int64_t base_offset,
                               uint32_t interval_bytes)
{
    repl__indexer indexer = {base_offset, interval_bytes, REPL__INDEX_STATE_INIT, {{0}}};
    for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
        indexer.pending[kind] = repl__buffer_on(mem);
    return indexer;
}

void repl__indexer_restart(repl__indexer *indexer, int64_t base_offset)
{
    indexer->base_offset = base_offset;
    indexer->state = REPL__INDEX_STATE_INIT;
    for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
        repl__buffer_clear(&indexer->pending[kind]);
}

void repl__indexer_release(repl__indexer *indexer)
{
    for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
        repl__buffer_release(&indexer->pending[kind]);
}

bool repl__indexer_failed(const repl__indexer *indexer)
{
    return indexer->pending[REPL__OFFSET_INDEX].failed ||
           indexer->pending[REPL__TIME_INDEX].failed || indexer->pending[REPL__ABORT_INDEX].failed;
}

void repl__indexer_finish(repl__indexer *indexer)
{
    repl__index_state *state = &indexer->state;
    if (state->max_timestamp <= state->indexed_timestamp)
        return;
    uint8_t *entry =
        repl__buffer_extend(&indexer->pending[REPL__TIME_INDEX], REPL__TIME_ENTRY_BYTES);
    if (!entry)
        return;
    repl__store_i64(entry, state->max_timestamp);
    repl__store_i32(entry + 8, (int32_t)(state->max_timestamp_offset - indexer->base_offset));
    state->indexed_timestamp = state->max_timestamp;
}

void repl__indexer_add_entry(repl__indexer *indexer, int64_t last_offset, uint32_t position)
{
    uint8_t *entry =
        repl__buffer_extend(&indexer->pending[REPL__OFFSET_INDEX], REPL__OFFSET_ENTRY_BYTES);
    if (!entry)
        return;
    repl__store_i32(entry, (int32_t)(last_offset - indexer->base_offset));
    repl__store_u32(entry + 4, position);
    indexer->state.indexed_position = position;
    repl__indexer_finish(indexer);
}

void repl__indexer_add_abort(repl__indexer *indexer, const repl__abort *aborted)
{
    repl__buffer *out = &indexer->pending[REPL__ABORT_INDEX];
    repl__put_i16(out, 0);
    repl__put_i64(out, aborted->producer_id);
    repl__put_i64(out, aborted->first_offset);
    repl__put_i64(out, aborted->marker_offset);
    repl__put_i64(out, aborted->stable_offset);
}

void repl__index_init(repl__index *index, const repl__env *env, const char *dir,
                      int64_t base_offset, repl__index_kind kind)
{
    index->env = env;
    index->dir = dir;
    index->base_offset = base_offset;
    index->kind = kind;
    index->stored = 0;
    index->pending = NULL;
    index->fd = (repl__fd){0};
    index->path[0] = '\0';
}

void repl__index_close(repl__index *index)
{
    repl__fd_close(&index->fd);
}

static int open_file(repl__index *index, repl_error *err)
{
    if (index->fd.env)
        return 0;
    int rc = repl__segment_path(index->path, index->dir, index->base_offset,
                                repl__index_part(index->kind), REPL__STAGE_LIVE, err);
    if (!rc)
        rc = repl__fd_open(&index->fd, index->env, index->path, 0, err);
    if (rc == REPL_ENOTFOUND)
        return repl__fail_at(err, REPL_ECORRUPT, index->path, -1, -1, "the index is missing");
    return rc;
}

int repl__index_measure(repl__index *index, repl_error *err)
{
    uint64_t length = 0;
    int rc = open_file(index, err);
    if (!rc)
        rc = repl__fd_length(&index->fd, &length, err);
    if (rc)
        return rc;
    size_t entry_bytes = repl__index_entry_bytes(index->kind);
    if (length % entry_bytes || length > INT32_MAX)
        return repl__fail_at(err, REPL_ECORRUPT, index->path, -1, -1,
                             "its length is no whole number of entries");
    index->stored = (uint32_t)(length / entry_bytes);
    return 0;
}

uint32_t repl__index_count(const repl__index *index)
{
    size_t pending_bytes = index->pending ? index->pending->length : 0;
    return index->stored + (uint32_t)(pending_bytes / repl__index_entry_bytes(index->kind));
}

int repl__index_read(repl__index *index, uint32_t first, uint32_t count, uint8_t *entries,
                     repl_error *err)
{
    size_t entry_bytes = repl__index_entry_bytes(index->kind);
    uint32_t in_file = first < index->stored ? REPL__MIN(count, index->stored - first) : 0;
    if (count > in_file)
        memcpy(entries + in_file * entry_bytes,
               index->pending->data + (first + in_file - index->stored) * entry_bytes,
               (count - in_file) * entry_bytes);
    if (!in_file)
        return 0;
    int rc = open_file(index, err);
    return rc ? rc
              : repl__fd_read(&index->fd, (uint64_t)first * entry_bytes, entries,
                              in_file * entry_bytes, err);
}

static int64_t key_of(const uint8_t *entry, repl__index_key key)
{
    switch (key) {
    case REPL__KEY_OFFSET:
        return repl__load_i32(entry);
    case REPL__KEY_POSITION:
        return repl__load_i32(entry + 4);
    case REPL__KEY_TIME:
        return repl__load_i64(entry);
    default:
        return repl__load_i64(entry + 18);
    }
}

int repl__index_rank(repl__index *index, repl__index_key key, int64_t target, uint32_t *rank,
                     repl_error *err)
{
    uint8_t block[SEARCH_BLOCK_BYTES];
    size_t entry_bytes = repl__index_entry_bytes(index->kind);
    uint32_t low = 0;
    uint32_t high = repl__index_count(index);
    /* Readers near the end are answered from memory. */
    if (high > index->stored && key_of(index->pending->data, key) <= target)
        low = index->stored;
    while ((high - low) * entry_bytes > sizeof block) {
        uint32_t middle = low + (high - low) / 2;
        int rc = repl__index_read(index, middle, 1, block, err);
        if (rc)
            return rc;
        if (key_of(block, key) <= target)
            low = middle + 1;
        else
            high = middle;
    }
    int rc = repl__index_read(index, low, high - low, block, err);
    for (const uint8_t *entry = block; !rc && low < high && key_of(entry, key) <= target; low++)
        entry += entry_bytes;
    *rank = low;
    return rc;
}
