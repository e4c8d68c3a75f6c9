#include "log/abort_counts.h"

void repl__abort_counts_format(const repl__segments *segments, repl__buffer *out)
{
    repl__buffer_clear(out);
    for (size_t i = 0; i + 1 < segments->count; i++) {
        const repl__segment *segment = &segments->items[i];
        if (!segment->entries[REPL__ABORT_INDEX])
            continue;
        if (!out->length && !out->failed)
            repl__seal_begin(out);
        repl__put_i64(out, segment->base_offset);
        repl__put_i32(out, (int32_t)segment->entries[REPL__ABORT_INDEX]);
    }
    if (out->length)
        repl__seal_end(out);
}

int repl__abort_counts_put(const repl__dir *dir, const repl__buffer *content, repl_error *err)
{
    if (!content->length && !content->failed)
        return repl__dir_remove(dir, REPL__ABORT_COUNTS_FILE, err);
    return repl__dir_put(dir, REPL__ABORT_COUNTS_FILE, content, err);
}

bool repl__abort_counts_next(repl__cursor *in, int64_t *base_offset, uint32_t *count)
{
    *base_offset = repl__take_i64(in);
    *count = (uint32_t)repl__take_i32(in);
    return !in->failed;
}
