#include "log/cleaner/round.h"

#include "log/cleaner/cleaner.h"
#include "log/scanner.h"

#define WINDOW_BYTES ((size_t)2 << 20) /* Holds any batch under the default max.message.bytes. */
#define WRITE_BYTES ((size_t)256 << 10)
#define SEGMENT_COST_BYTES 4096 /* Opening a file is work too, even an empty one. */

void repl__clean_round_init(repl__clean_round *round, const repl__env *env, const char *path)
{
    const repl_allocator *mem = &env->mem;
    *round = (repl__clean_round){.dir = {env, path}, .rules.mem = mem};
    round->rules.codecs = repl__codecs_on(mem);
    round->rules.verdicts = repl__buffer_on(mem);
    round->window = round->large_batch = repl__buffer_on(mem);
    round->abort_entries = round->unwritten = repl__buffer_on(mem);
}

void repl__clean_round_release(repl__clean_round *round)
{
    repl__fd_close(&round->output);
    repl__clean_rules_release(&round->rules);
    repl__indexer_release(&round->indexer);
    repl__buffer_release(&round->window);
    repl__buffer_release(&round->large_batch);
    repl__buffer_release(&round->abort_entries);
    repl__buffer_release(&round->unwritten);
    repl__free(&round->dir.env->mem, round->inputs);
}

static int cleaned_path(const repl__clean_round *round, repl__segment_part part, char *path,
                        repl_error *err)
{
    return repl__segment_path(path, round->dir.path, round->inputs[round->group_first].base_offset,
                              part, REPL__STAGE_CLEANED, err);
}

int repl__clean_round_discard(repl__clean_round *round, repl_error *err)
{
    repl__fd_close(&round->output);
    int rc = 0;
    for (int part = REPL__PART_LOG; part <= REPL__PART_TXN_INDEX && !rc; part++)
        rc = repl__part_remove(&round->dir, round->inputs[round->group_first].base_offset,
                               (repl__segment_part)part, REPL__STAGE_CLEANED, err);
    round->has_files = false;
    return rc;
}

/* Writing a group. */

static size_t find_group_end(const repl__clean_round *round)
{
    const repl__segment_info *first = &round->inputs[round->group_first];
    uint64_t bytes = first->length_bytes;
    size_t end = round->group_first + 1;
    for (; end < round->input_count; end++) {
        bytes += round->inputs[end].length_bytes;
        if (bytes > round->most_group_bytes ||
            round->inputs[end].next_offset - 1 - first->base_offset > INT32_MAX)
            break;
    }
    return end;
}

static int begin_group(repl__clean_round *round, repl_error *err)
{
    round->group_first = round->current;
    round->group_end = find_group_end(round);
    round->changed = round->group_end - round->group_first > 1;
    round->written_bytes = 0;
    repl__indexer_restart(&round->indexer, round->inputs[round->current].base_offset);
    round->has_files = true;
    int rc = cleaned_path(round, REPL__PART_LOG, round->output_path, err);
    return rc ? rc
              : repl__fd_open(&round->output, round->dir.env, round->output_path,
                              REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE, err);
}

static int write_unwritten(repl__clean_round *round, repl_error *err)
{
    uint64_t bytes = round->written_bytes + round->unwritten.length;
    for (int kind = 0; kind < REPL__INDEX_KINDS; kind++)
        bytes += round->indexer.pending[kind].length;
    if (bytes > round->room_bytes)
        return repl__fail(err, REPL_ENOSPC, "its output would exceed repl.disk.max.bytes");
    int rc = repl__fd_write(&round->output, round->written_bytes, round->unwritten.data,
                            round->unwritten.length, err);
    round->written_bytes += round->unwritten.length;
    repl__buffer_clear(&round->unwritten);
    return rc;
}

static int write_index(const repl__clean_round *round, repl__index_kind kind, repl_error *err)
{
    const repl__buffer *entries = &round->indexer.pending[kind];
    char path[REPL__PATH_BYTES];
    int rc = cleaned_path(round, repl__index_part(kind), path, err);
    if (rc)
        return rc;
    /* A round that failed may have left one. */
    if (kind == REPL__ABORT_INDEX && !entries->length)
        return repl__fs_remove(round->dir.env, path, err);
    return repl__fs_write_file(round->dir.env, path, entries->data, entries->length, err);
}

static int mark_compacted(const repl__clean_round *round, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, round->dir.path, err, REPL__COMPACTED_FILE);
    repl_file_info info = {.size = sizeof info};
    if (rc || !repl__fs_stat(round->dir.env, path, &info, NULL))
        return rc;
    return repl__fs_write_file(round->dir.env, path, "", 0, err);
}

void repl__clean_round_pass_group(repl__clean_round *round)
{
    round->has_files = false;
    round->phase = round->current < round->input_count ? REPL__CLEAN_COPYING : REPL__CLEAN_DONE;
}

static int end_group(repl__clean_round *round, repl_error *err)
{
    if (!round->changed) {
        repl__buffer_clear(&round->unwritten);
        repl__clean_round_pass_group(round);
        return repl__clean_round_discard(round, err);
    }
    repl__indexer_finish(&round->indexer);
    if (repl__indexer_failed(&round->indexer))
        return repl__fail_memory(err);
    int rc = write_unwritten(round, err);
    /* Retention goes by this time where records have none. */
    if (!rc)
        rc = repl__fs_set_modified(round->dir.env, round->output_path,
                                   round->inputs[round->group_end - 1].modified_ms, err);
    if (!rc)
        rc = repl__fd_sync(&round->output, err);
    repl__fd_close(&round->output);
    for (int kind = 0; kind < REPL__INDEX_KINDS && !rc; kind++)
        rc = write_index(round, (repl__index_kind)kind, err);
    if (!rc)
        rc = mark_compacted(round, err);
    /* A load tells an unfinished swap by the .cleaned names that remain, so all must be there. */
    if (!rc)
        rc = repl__fs_sync_dir(round->dir.env, round->dir.path, err);
    round->phase = REPL__CLEAN_INSTALLING;
    return rc;
}

static int read_abort_entries(repl__clean_round *round, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, round->dir.path, round->inputs[round->current].base_offset,
                                REPL__PART_TXN_INDEX, REPL__STAGE_LIVE, err);
    return rc ? rc
              : repl__fs_read_file(round->dir.env, path, INT32_MAX, &round->abort_entries, err);
}

static int keep_abort_entry(repl__clean_round *round, const uint8_t *marker, repl_error *err)
{
    const repl__buffer *entries = &round->abort_entries;
    if (!entries->length && round->inputs[round->current].has_aborts) {
        int rc = read_abort_entries(round, err);
        if (rc)
            return rc;
    }
    while (entries->length - round->abort_entries_passed >= REPL__ABORT_ENTRY_BYTES) {
        repl__abort entry;
        bool known = repl__abort_decode(entries->data + round->abort_entries_passed, &entry);
        round->abort_entries_passed += REPL__ABORT_ENTRY_BYTES;
        if (known && entry.marker_offset == repl__batch_last_offset(marker)) {
            repl__indexer_add_abort(&round->indexer, &entry);
            return 0;
        }
    }
    return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, repl__batch_base_offset(marker),
                         "the aborted-transaction index lacks this marker");
}

static int copy_batch(repl__clean_round *round, const uint8_t *batch, repl_error *err)
{
    repl__buffer *out = &round->unwritten;
    size_t start = out->length;
    repl__clean_result result;
    int rc = repl__clean_filter(&round->rules, batch, out, &result, err);
    if (!rc && result.keeps_abort)
        rc = keep_abort_entry(round, batch, err);
    if (rc)
        return rc;
    round->changed |= result.changed;
    if (round->written_bytes + out->length > INT32_MAX)
        return repl__fail(err, REPL_ELIMIT, "the compacted segment would exceed 2 GiB");
    if (out->length > start)
        repl__indexer_add(&round->indexer, out->data + start,
                          (uint32_t)(round->written_bytes + start));
    return 0;
}

/* Reading. */

static int read_large_batch(repl__clean_round *round, const repl__fd *fd, size_t size,
                            const uint8_t **batch, repl_error *err)
{
    repl__buffer_clear(&round->large_batch);
    uint8_t *whole = repl__buffer_extend(&round->large_batch, size);
    if (!whole)
        return repl__fail_memory(err);
    *batch = whole;
    int rc = repl__fd_read(fd, round->position, whole, size, err);
    size_t checked;
    if (!rc && repl__batch_check(whole, size, &checked) != REPL__BATCH_GOOD)
        return repl__fail_at(err, REPL_EIO, fd->path, (int64_t)round->position, -1,
                             "the file has changed while in use");
    return rc;
}

/* Offsets lie outside the CRC, and a wrong one would make the wrong record the newest. */
static int check_order(repl__clean_round *round, const uint8_t *batch, repl_error *err)
{
    const repl__segment_info *input = &round->inputs[round->current];
    if (repl__batch_last_offset(batch) >= input->next_offset ||
        repl__batch_last_offset(batch) < input->base_offset ||
        repl__batch_base_offset(batch) < round->next_offset)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, repl__batch_base_offset(batch),
                             "the batch's offset is out of order");
    round->next_offset = repl__batch_next_offset(batch);
    return 0;
}

static int take_batch(repl__clean_round *round, repl__scanner *scanner, repl_error *err)
{
    const uint8_t *batch;
    int rc = repl__scanner_check(scanner, &batch, err);
    if (!rc && repl__batch_size(batch) > round->window.capacity)
        rc = read_large_batch(round, scanner->fd, repl__batch_size(batch), &batch, err);
    if (rc)
        return rc;
    rc = check_order(round, batch, err);
    if (!rc)
        rc = round->phase == REPL__CLEAN_NOTING ? repl__clean_note(&round->rules, batch, err)
                                                : copy_batch(round, batch, err);
    if (rc) {
        repl__error_locate(err, scanner->fd->path, (int64_t)round->position, -1);
        return rc;
    }
    round->rules.work_bytes += scanner->position - round->position;
    round->position = scanner->position;
    return round->unwritten.length >= WRITE_BYTES ? write_unwritten(round, err) : 0;
}

static bool may_read_on(const repl__clean_round *round)
{
    return round->rules.work_bytes < REPL__CLEAN_STEP_BYTES &&
           !(round->phase == REPL__CLEAN_NOTING && round->rules.map_is_full);
}

static void go_to_input(repl__clean_round *round, size_t index)
{
    round->current = index;
    round->position = 0;
    round->abort_entries_passed = 0;
    repl__buffer_clear(&round->abort_entries);
}

static int read_input(repl__clean_round *round, repl_error *err)
{
    const repl__segment_info *input = &round->inputs[round->current];
    if (!repl__buffer_reserve(&round->window, (size_t)REPL__MIN(input->length_bytes, WINDOW_BYTES)))
        return repl__fail_memory(err);
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    int rc = repl__part_open(&round->dir, input->base_offset, REPL__PART_LOG, 0, &fd, path, err);
    repl__scanner scanner;
    repl__scanner_start(&scanner, &fd, round->position, input->length_bytes, round->window.data,
                        round->window.capacity);
    round->rules.work_bytes += SEGMENT_COST_BYTES;
    while (!rc && round->position < input->length_bytes && may_read_on(round))
        rc = take_batch(round, &scanner, err);
    repl__fd_close(&fd);
    if (!rc && round->position == input->length_bytes)
        go_to_input(round, round->current + 1);
    return rc;
}

static int step_noting(repl__clean_round *round, repl_error *err)
{
    int rc = 0;
    while (!rc && round->current < round->input_count && may_read_on(round))
        rc = read_input(round, err);
    if (rc || (round->current < round->input_count && !round->rules.map_is_full))
        return rc;
    repl__clean_end_noting(&round->rules);
    while (round->rules.map_is_full && round->input_count > 1 &&
           round->inputs[round->input_count - 1].base_offset >= round->rules.mapped_offset)
        round->input_count--;
    go_to_input(round, 0);
    round->next_offset = 0;
    round->phase = REPL__CLEAN_COPYING;
    return 0;
}

static int step_copying(repl__clean_round *round, repl_error *err)
{
    int rc = round->has_files ? 0 : begin_group(round, err);
    while (!rc && round->current < round->group_end && may_read_on(round))
        rc = read_input(round, err);
    return rc || round->current < round->group_end ? rc : end_group(round, err);
}

int repl__clean_round_step(repl__clean_round *round, repl_error *err)
{
    round->rules.work_bytes = 0;
    return round->phase == REPL__CLEAN_NOTING ? step_noting(round, err) : step_copying(round, err);
}
