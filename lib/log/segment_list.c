#include "log/segment_list.h"

#include <inttypes.h>

#include "base/memory.h"

#define INFERRED_MARK_PREFIX "repl.inferred."
#define START_MARK_PREFIX "repl.start."

void repl__segment_list_format(const repl__segments *segments, int64_t first_dirty_offset,
                               repl__buffer *out)
{
    repl__buffer_clear(out);
    if (segments->count < 2)
        return;
    repl__seal_begin(out);
    repl__put_i64(out, first_dirty_offset);
    for (size_t i = 0; i < segments->count; i++) {
        repl__put_i64(out, segments->items[i].base_offset);
        repl__put_i32(out, i + 1 < segments->count ? (int32_t)segments->items[i].size : 0);
    }
    repl__seal_end(out);
}

int repl__segment_list_put(const repl__dir *dir, const repl__buffer *content, repl_error *err)
{
    if (!content->length && !content->failed)
        return repl__dir_remove(dir, REPL__SEGMENT_LIST_FILE, err);
    return repl__dir_put(dir, REPL__SEGMENT_LIST_FILE, content, err);
}

static int parse_list(const repl_allocator *mem, repl__cursor *in, repl__segment_list *list,
                      repl_error *err)
{
    repl__segments *segments = &list->segments;
    list->first_dirty_offset = repl__take_i64(in);
    for (int64_t previous = -1; !in->failed && repl__cursor_left(in);) {
        repl__segment segment = {.base_offset = repl__take_i64(in)};
        segment.size = (uint32_t)repl__take_i32(in);
        if (segment.base_offset <= previous)
            return REPL_ECORRUPT;
        if (repl__grow(mem, &segments->items, &segments->capacity, segments->count + 1,
                       sizeof segment))
            return repl__fail_memory(err);
        segments->items[segments->count++] = segment;
        previous = segment.base_offset;
    }
    return in->failed ? REPL_ECORRUPT : 0;
}

int repl__segment_list_read(const repl__dir *dir, repl__segment_list *list, repl_error *err)
{
    repl__buffer content = repl__buffer_on(&dir->env->mem);
    repl__cursor in;
    *list = (repl__segment_list){.first_dirty_offset = -1};
    int rc = repl__dir_read_sealed(dir, REPL__SEGMENT_LIST_FILE, &content, &in, err);
    if (!rc)
        rc = parse_list(&dir->env->mem, &in, list, err);
    repl__buffer_release(&content);
    if (rc)
        list->segments.count = 0;
    return rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND ? 0 : rc;
}

static int64_t parse_mark(const char *prefix, const char *name)
{
    const size_t length = strlen(prefix);
    int64_t offset;
    if (strncmp(name, prefix, length) != 0 ||
        !repl__parse_i64(repl__span_of(name + length), &offset))
        return -1;
    return REPL__MAX(offset, -1);
}

static int put_mark(const repl__dir *dir, const char *prefix, int64_t offset, int64_t old_offset,
                    repl_error *err)
{
    char path[REPL__PATH_BYTES];
    char old_path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, "%s%" PRId64, prefix, offset);
    if (!rc)
        rc = repl__path(old_path, dir->path, err, "%s%" PRId64, prefix, old_offset);
    if (!rc && old_offset >= 0 && old_offset != offset)
        rc = repl__fs_rename(dir->env, old_path, path, err);
    if (rc == REPL_ENOTFOUND || (!rc && old_offset < 0))
        rc = repl__fs_write_file(dir->env, path, "", 0, err);
    return rc ? rc : repl__dir_sync(dir, err);
}

int64_t repl__start_mark_parse(const char *name)
{
    return parse_mark(START_MARK_PREFIX, name);
}

int repl__start_mark_put(const repl__dir *dir, int64_t offset, int64_t old_offset, repl_error *err)
{
    return put_mark(dir, START_MARK_PREFIX, offset, old_offset, err);
}

int64_t repl__inferred_mark_parse(const char *name)
{
    return parse_mark(INFERRED_MARK_PREFIX, name);
}

int repl__inferred_mark_put(const repl__dir *dir, int64_t offset, int64_t old_offset,
                            repl_error *err)
{
    return put_mark(dir, INFERRED_MARK_PREFIX, offset, old_offset, err);
}
