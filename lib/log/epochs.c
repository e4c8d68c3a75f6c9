#include "log/epochs.h"

#include <inttypes.h>

#include "base/memory.h"
#include "log/checkpoint.h"

void repl__epochs_release(repl__epochs *epochs, const repl_allocator *mem)
{
    repl__free(mem, epochs->entries);
    *epochs = (repl__epochs){0};
}

int repl__epochs_copy(repl__epochs *copy, const repl_allocator *mem, const repl__epochs *source)
{
    if (source->count) {
        if (repl__grow(mem, &copy->entries, &copy->capacity, source->count, sizeof *copy->entries))
            return REPL_ENOMEM;
        memcpy(copy->entries, source->entries, source->count * sizeof *copy->entries);
    }
    copy->count = source->count;
    copy->changed = source->changed;
    return 0;
}

bool repl__epochs_equal(const repl__epochs *a, const repl__epochs *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        if (a->entries[i].epoch != b->entries[i].epoch ||
            a->entries[i].start_offset != b->entries[i].start_offset)
            return false;
    }
    return true;
}

int repl__epochs_reserve(repl__epochs *epochs, const repl_allocator *mem, size_t extra)
{
    return repl__grow(mem, &epochs->entries, &epochs->capacity, epochs->count + extra,
                      sizeof *epochs->entries);
}

static void keep_first(repl__epochs *epochs, size_t count)
{
    epochs->changed |= count != epochs->count;
    epochs->count = count;
}

static size_t count_starting_through(const repl__epochs *epochs, int64_t offset)
{
    size_t low = 0;
    size_t high = epochs->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (epochs->entries[middle].start_offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int repl__epochs_assign(repl__epochs *epochs, const repl_allocator *mem, int32_t epoch,
                        int64_t start_offset)
{
    if (epoch < 0 || start_offset < 0)
        return 0;
    if (epoch == repl__epochs_newest(epochs) &&
        start_offset >= epochs->entries[epochs->count - 1].start_offset)
        return 0;
    if (repl__epochs_reserve(epochs, mem, 1))
        return REPL_ENOMEM;
    repl__epochs_cut_end(epochs, start_offset);
    while (repl__epochs_newest(epochs) > epoch)
        epochs->count--;
    /* A leader that wrote nothing can follow its predecessor's epoch again, which began earlier. */
    if (repl__epochs_newest(epochs) < epoch)
        epochs->entries[epochs->count++] = (repl__epoch_entry){epoch, start_offset};
    epochs->changed = true;
    return 0;
}

void repl__epochs_cut_end(repl__epochs *epochs, int64_t offset)
{
    keep_first(epochs, offset > 0 ? count_starting_through(epochs, offset - 1) : 0);
}

void repl__epochs_cut_front(repl__epochs *epochs, int64_t offset)
{
    size_t started = count_starting_through(epochs, offset);
    if (started == 0 || epochs->entries[0].start_offset == offset)
        return;
    epochs->count -= started - 1;
    memmove(epochs->entries, epochs->entries + started - 1,
            epochs->count * sizeof *epochs->entries);
    epochs->entries[0].start_offset = offset;
    epochs->changed = true;
}

void repl__epochs_clear(repl__epochs *epochs)
{
    keep_first(epochs, 0);
}

int32_t repl__epochs_at(const repl__epochs *epochs, int64_t offset)
{
    size_t started = count_starting_through(epochs, offset);
    return started ? epochs->entries[started - 1].epoch : -1;
}

int64_t repl__epochs_end_offset(const repl__epochs *epochs, int32_t epoch, int64_t log_end,
                                int32_t *found_epoch)
{
    if (epoch < 0 || epoch > repl__epochs_newest(epochs)) {
        *found_epoch = -1;
        return -1;
    }
    size_t later = epochs->count;
    while (later > 0 && epochs->entries[later - 1].epoch > epoch)
        later--;
    *found_epoch = later ? epochs->entries[later - 1].epoch : epoch;
    return later < epochs->count ? epochs->entries[later].start_offset : log_end;
}

/* Entries go through assign, as in Kafka, because old brokers wrote some that do not rise. */
static int parse_entry(repl__epochs *epochs, const repl_allocator *mem,
                       repl__checkpoint_reader *reader, repl_error *err)
{
    repl__span fields[2];
    int rc = repl__checkpoint_next(reader, fields, 2, err);
    if (rc)
        return rc;
    int64_t epoch;
    int64_t offset;
    if (!repl__parse_i64(fields[0], &epoch) || epoch < 0 || epoch > INT32_MAX ||
        !repl__parse_i64(fields[1], &offset) || offset < 0)
        return repl__fail(err, REPL_ECORRUPT, "line %d: expected an epoch and an offset",
                          reader->line);
    return repl__epochs_assign(epochs, mem, (int32_t)epoch, offset) ? repl__fail_memory(err) : 0;
}

int repl__epochs_parse(repl__epochs *epochs, const repl_allocator *mem, repl__span text,
                       repl_error *err)
{
    epochs->count = 0;
    repl__checkpoint_reader reader;
    int rc = repl__checkpoint_start(&reader, text, err);
    while (!rc)
        rc = parse_entry(epochs, mem, &reader, err);
    epochs->changed = false;
    if (rc == REPL_EEND)
        return 0;
    epochs->count = 0;
    return rc;
}

void repl__epochs_format(const repl__epochs *epochs, repl__buffer *out)
{
    repl__checkpoint_put_header(out, epochs->count);
    for (size_t i = 0; i < epochs->count; i++)
        repl__put_format(out, "%" PRId32 " %" PRId64 "\n", epochs->entries[i].epoch,
                         epochs->entries[i].start_offset);
}
