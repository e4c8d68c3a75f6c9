/* Named offsets. They are held as in their file: for each, a length byte, the name, the offset. */
#include <inttypes.h>

#include "log/read_only/read_only.h"
#include "log/state.h"

#define MOST_NAME_BYTES 255
#define MOST_CURSORS 1024

static size_t entry_bytes(const uint8_t *entry)
{
    return 1 + (size_t)entry[0] + 8;
}

/* The entry after this one, or with NULL the first; NULL at the end. */
static uint8_t *next_entry(const repl__buffer *cursors, const uint8_t *entry)
{
    size_t at = entry ? (size_t)(entry - cursors->data) + entry_bytes(entry) : 0;
    bool is_whole = at < cursors->length && entry_bytes(cursors->data + at) <= cursors->length - at;
    return is_whole ? cursors->data + at : NULL;
}

static uint8_t *offset_field(uint8_t *entry)
{
    return entry + 1 + entry[0];
}

static uint8_t *find(const repl_log *log, const char *name, size_t *passed)
{
    size_t length = strlen(name);
    uint8_t *entry = NULL;
    for (*passed = 0; (entry = next_entry(&log->read.cursors, entry)); ++*passed) {
        if (entry[0] == length && memcmp(entry + 1, name, length) == 0)
            break;
    }
    return entry;
}

void repl__cursors_lower(repl_log *log, int64_t offset)
{
    for (uint8_t *entry = NULL; (entry = next_entry(&log->read.cursors, entry));) {
        if (repl__load_i64(offset_field(entry)) > offset) {
            repl__store_i64(offset_field(entry), offset);
            log->sync.dirty |= REPL__DIRTY_CURSORS;
        }
    }
}

static int check_call(const repl_log *log, const char *name, repl_error *err)
{
    if (!name || !name[0] || strlen(name) > MOST_NAME_BYTES)
        return repl__fail(err, REPL_EINVAL, "a cursor's name has 1 to %d bytes", MOST_NAME_BYTES);
    return repl__log_usable(log, err);
}

static int set_cursor(repl_log *log, const char *name, int64_t offset, repl_error *err)
{
    int rc = check_call(log, name, err);
    if (rc)
        return rc;
    if (offset < 0 || offset > log->offsets.end)
        return repl__fail(err, REPL_ERANGE,
                          "offset %" PRId64 " is not between 0 and the end, %" PRId64, offset,
                          log->offsets.end);
    size_t count;
    uint8_t *entry = find(log, name, &count);
    if (entry && repl__load_i64(offset_field(entry)) == offset)
        return 0;
    if (!entry) {
        if (count >= MOST_CURSORS)
            return repl__fail(err, REPL_ELIMIT, "a log has at most %d cursors", MOST_CURSORS);
        size_t length = strlen(name);
        entry = repl__buffer_extend(&log->read.cursors, 1 + length + 8);
        log->read.cursors.failed = false;
        if (!entry)
            return repl__fail_memory(err);
        entry[0] = (uint8_t)length;
        memcpy(entry + 1, name, entry[0]);
    }
    repl__store_i64(offset_field(entry), offset);
    log->sync.dirty |= REPL__DIRTY_CURSORS;
    return 0;
}

int repl_log_set_cursor(repl_log *log, const char *name, int64_t offset, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_SYNC, err);
    return rc ? rc : repl__log_leave_synced(log, set_cursor(log, name, offset, err), err);
}

static int remove_cursor(repl_log *log, const char *name, repl_error *err)
{
    int rc = check_call(log, name, err);
    if (rc)
        return rc;
    size_t passed;
    uint8_t *entry = find(log, name, &passed);
    if (!entry)
        return 0;
    size_t bytes = entry_bytes(entry);
    log->read.cursors.length -= bytes;
    memmove(entry, entry + bytes,
            log->read.cursors.length - (size_t)(entry - log->read.cursors.data));
    log->sync.dirty |= REPL__DIRTY_CURSORS;
    return 0;
}

int repl_log_remove_cursor(repl_log *log, const char *name, repl_error *err)
{
    int rc = repl__log_enter_for(log, REPL__ACCESS_SYNC, err);
    return rc ? rc : repl__log_leave_synced(log, remove_cursor(log, name, err), err);
}

int repl_log_get_cursor(const repl_log *log, const char *name, int64_t *offset, repl_error *err)
{
    if (!log || !offset)
        return repl__fail(err, REPL_EINVAL, "the log or the offset is NULL");
    int rc = check_call(log, name, err);
    if (rc || (rc = repl__log_refresh(log, err)))
        return rc;
    size_t passed;
    uint8_t *entry = find(log, name, &passed);
    *offset = REPL__MAX(entry ? repl__load_i64(offset_field(entry)) : 0, log->offsets.start);
    return 0;
}

int repl_log_get_cursor_loss(const repl_log *log, const char *name, int64_t *lost_offsets,
                             repl_error *err)
{
    int64_t offset;
    if (!lost_offsets)
        return repl__fail(err, REPL_EINVAL, "the place for the result is NULL");
    int rc = repl_log_get_cursor(log, name, &offset, err);
    if (rc)
        return rc;
    size_t passed;
    uint8_t *entry = find(log, name, &passed);
    *lost_offsets = offset - (entry ? repl__load_i64(offset_field(entry)) : 0);
    return 0;
}
