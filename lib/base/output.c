#include "base/output.h"

#include "base/engine.h"

/* Below this, one writev of a copy costs less than a sendfile between two writes. */
#define LEAST_RANGE_BYTES 16384
/* A drained output keeps this much for the next reply, and frees anything larger. */
#define KEPT_BYTES (2 << 20)

void repl__output_init(repl_output *output, repl_engine *engine)
{
    *output = (repl_output){.engine = engine, .bytes = repl__buffer_on(&engine->env.mem)};
}

static void drop_ranges_from(repl_output *output, size_t first)
{
    while (output->range_count > first) {
        repl__output_range *range = &output->ranges[--output->range_count];
        output->range_bytes -= range->length;
        repl__file_return(range->file);
    }
}

void repl__output_release(repl_output *output)
{
    if (!output->engine)
        return;
    drop_ranges_from(output, output->range_first);
    repl__buffer_release(&output->bytes);
    repl__free(&output->engine->env.mem, output->ranges);
    repl__output_init(output, output->engine);
}

int repl_output_new(repl_engine *engine, repl_output **out, repl_error *err)
{
    if (!engine || !out)
        return repl__fail(err, REPL_EINVAL, "engine or out is NULL");
    *out = repl__handle_new(engine, sizeof **out);
    if (!*out)
        return repl__fail_memory(err);
    repl__output_init(*out, engine);
    (*out)->is_hosts = true;
    return 0;
}

void repl_output_free(repl_output *output)
{
    if (!output || !output->is_hosts)
        return;
    repl__output_release(output);
    repl__handle_free(output->engine, output);
}

uint64_t repl_output_pending(const repl_output *output)
{
    return output ? output->bytes.length - output->bytes_sent + output->range_bytes : 0;
}

int repl__output_add_copy(repl_output *output, repl__file *file, uint64_t position, uint64_t length,
                          repl_error *err)
{
    uint8_t *copy = length > SIZE_MAX ? NULL : repl__buffer_extend(&output->bytes, (size_t)length);
    if (!copy)
        return repl__fail_memory(err);
    int rc = repl__file_pin(file, err);
    if (!rc) {
        rc = repl__fd_read(&file->fd, position, copy, (size_t)length, err);
        repl__file_unpin(file);
    }
    if (rc)
        output->bytes.length -= (size_t)length;
    return rc;
}

static int reserve_ranges(repl_output *output, size_t extra, repl_error *err)
{
    if (repl__grow(&output->engine->env.mem, &output->ranges, &output->range_capacity,
                   output->range_count + extra, sizeof *output->ranges))
        return repl__fail_memory(err);
    return 0;
}

int repl__output_add_range(repl_output *output, repl__file *file, uint64_t position,
                           uint64_t length, repl_error *err)
{
    if (length < LEAST_RANGE_BYTES)
        return repl__output_add_copy(output, file, position, length, err);
    int rc = reserve_ranges(output, 1, err);
    if (!rc)
        rc = repl__file_lend(file, err);
    if (rc)
        return rc == REPL_ELIMIT ? repl__output_add_copy(output, file, position, length, err) : rc;
    const repl_fs *fs = &output->engine->env.fs;
    if (!fs->descriptor || fs->descriptor(fs->user, file->fd.handle) < 0) {
        rc = repl__output_add_copy(output, file, position, length, err);
        repl__file_return(file);
        return rc;
    }
    output->ranges[output->range_count++] =
        (repl__output_range){output->bytes.length, file, position, length};
    output->range_bytes += length;
    return 0;
}

/* Moves what is pending to the front, once that costs no more than sending the rest did. */
static void compact(repl_output *output)
{
    size_t ranges_left = output->range_count - output->range_first;
    size_t bytes_left = output->bytes.length - output->bytes_sent;
    if (output->bytes_sent < bytes_left || output->range_first < ranges_left)
        return;
    for (size_t i = 0; i < ranges_left; i++) {
        output->ranges[i] = output->ranges[output->range_first + i];
        output->ranges[i].at -= output->bytes_sent;
    }
    output->range_first = 0;
    output->range_count = ranges_left;
    repl__buffer_drop(&output->bytes, output->bytes_sent);
    output->bytes_sent = 0;
    if (!bytes_left && output->bytes.capacity > KEPT_BYTES)
        repl__buffer_release(&output->bytes);
}

repl__output_mark repl__output_mark_end(const repl_output *output)
{
    return (repl__output_mark){output->bytes.length, output->range_count,
                               repl_output_pending(output)};
}

void repl__output_rollback(repl_output *output, repl__output_mark mark)
{
    drop_ranges_from(output, mark.range_count);
    output->bytes.length = mark.length;
    output->bytes.failed = false;
}

int repl_output_peek(repl_output *output, repl_slice *slices, size_t capacity, size_t *count,
                     repl_error *err)
{
    if (!output || !count || (!slices && capacity))
        return repl__fail(err, REPL_EINVAL, "output, slices or count is NULL");
    const repl_fs *fs = &output->engine->env.fs;
    size_t at = output->bytes_sent;
    size_t next = output->range_first;
    for (*count = 0; *count < capacity; ++*count) {
        const repl__output_range *range = next < output->range_count ? &output->ranges[next] : NULL;
        size_t end = range ? range->at : output->bytes.length;
        if (at < end) {
            slices[*count] = (repl_slice){.kind = REPL_SLICE_MEMORY,
                                          .fd = -1,
                                          .length = end - at,
                                          .data = output->bytes.data + at};
            at = end;
        } else if (range) {
            slices[*count] = (repl_slice){.kind = REPL_SLICE_FILE,
                                          .fd = fs->descriptor(fs->user, range->file->fd.handle),
                                          .position = range->position,
                                          .length = range->length};
            next++;
        } else {
            break;
        }
    }
    return 0;
}

/* Takes up to `most` bytes of the first slice, copying them unless copy is NULL. */
static int consume(repl_output *output, uint64_t most, uint8_t *copy, uint64_t *taken,
                   repl_error *err)
{
    repl__output_range *range =
        output->range_first < output->range_count ? &output->ranges[output->range_first] : NULL;
    size_t end = range ? range->at : output->bytes.length;
    if (!range || output->bytes_sent < end) {
        *taken = REPL__MIN(most, end - output->bytes_sent);
        if (copy)
            memcpy(copy, output->bytes.data + output->bytes_sent, (size_t)*taken);
        output->bytes_sent += (size_t)*taken;
        return 0;
    }
    uint64_t length = REPL__MIN(most, range->length);
    int rc = copy ? repl__fd_read(&range->file->fd, range->position, copy, (size_t)length, err) : 0;
    if (rc)
        return rc;
    *taken = length;
    range->position += length;
    range->length -= length;
    output->range_bytes -= length;
    if (!range->length) {
        repl__file_return(range->file);
        output->range_first++;
    }
    return 0;
}

static int drain(repl_output *output, uint64_t length, uint8_t *copy, uint64_t *done,
                 repl_error *err)
{
    repl_engine *engine = output->engine;
    int rc = 0;
    repl__enter_from_callback(engine);
    while (!rc && *done < length) {
        uint64_t taken = 0;
        rc = consume(output, length - *done, copy ? copy + *done : NULL, &taken, err);
        *done += taken;
    }
    compact(output);
    if (*done && output->on_advance)
        repl__task_post(engine, output->on_advance);
    return repl__leave(engine, rc);
}

int repl_output_advance(repl_output *output, uint64_t sent_bytes, repl_error *err)
{
    if (!output || sent_bytes > repl_output_pending(output))
        return repl__fail(err, REPL_EINVAL, "%llu bytes were sent, but only %llu are pending",
                          (unsigned long long)sent_bytes,
                          (unsigned long long)repl_output_pending(output));
    uint64_t done = 0;
    return drain(output, sent_bytes, NULL, &done, err);
}

int repl_output_copy(repl_output *output, void *data, size_t capacity, size_t *copied,
                     repl_error *err)
{
    if (!output || !data || !copied)
        return repl__fail(err, REPL_EINVAL, "output, data or copied is NULL");
    uint64_t done = 0;
    int rc = drain(output, REPL__MIN(capacity, repl_output_pending(output)), data, &done, err);
    *copied = (size_t)done;
    return rc;
}
