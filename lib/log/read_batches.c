/* Copying whole batches to the host. */
#include "log/read_only/read_only.h"
#include "log/state.h"

static int fail_too_large(const repl_log *log, const repl__log_query *query, size_t length,
                          repl_error *err)
{
    return repl__fail_at(err, REPL_ELIMIT, log->dir.path, -1, query->offset,
                         "the batch needs %zu bytes, and the buffer has %zu", length,
                         query->most_bytes);
}

/* Moves the query's offset past what it copies. */
static int copy_batches(repl_log *log, repl__log_query *query, void *data, size_t *length,
                        repl_error *err)
{
    if (repl__log_is_remote(log, query->offset)) {
        repl__remote_batches batches;
        int rc = repl__log_read_remote(log, query, NULL, NULL, &batches, err);
        if (rc)
            return rc;
        *length = batches.length;
        if (batches.length > query->most_bytes)
            return fail_too_large(log, query, batches.length, err);
        query->offset = batches.next_offset;
        if (batches.length) {
            memcpy(data, batches.data, batches.length);
            return 0;
        }
    }
    repl__log_range range;
    int rc = repl__log_find_range(log, query, &range, err);
    if (rc)
        return rc;
    if (range.first_bytes) {
        *length = (size_t)range.first_bytes;
        return fail_too_large(log, query, *length, err);
    }
    if (!range.length)
        return repl__fail(err, REPL_EEND, "there is nothing more to read yet");
    if ((rc = repl__log_read_range(&range, data, err)))
        return rc;
    *length = (size_t)range.length;
    query->offset = range.next_offset;
    return 0;
}

int repl_log_read(repl_log *log, int64_t *offset, uint32_t isolation, void *data, size_t capacity,
                  size_t *length, repl_error *err)
{
    if (!offset || !length || (!data && capacity))
        return repl__fail(err, REPL_EINVAL, "the offset, the buffer or the length is NULL");
    *length = 0;
    int rc = repl__log_enter(log, err);
    if (rc)
        return rc;
    repl__read_call call = {.offset = *offset, .batches = data};
    do {
        repl__log_query query = {*offset, isolation, capacity, false, true};
        *length = 0;
        if ((rc = repl__log_begin_read(log, &call, err)))
            continue;
        rc = copy_batches(log, &query, data, length, err);
        call.next_offset = rc ? *offset : query.offset;
        call.length = *length;
    } while (repl__log_repeats_read(log, &call, &rc, err));
    if (!rc)
        *offset = call.next_offset;
    return repl__log_leave(log, rc, err);
}
