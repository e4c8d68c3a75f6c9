/* Kafka's four files of offsets. Only files that would change are written, and the timers run only
 * after a log has changed. A partition that is offline or not loaded keeps the entries it had. */
#include "log/tiered.h"
#include "store/state.h"

#define WATERMARK_FILES (1U << REPL__WATERMARKS)
#define SLOW_FILES (REPL__ALL_OFFSET_FILES & ~WATERMARK_FILES)
/* New partitions are listed at once when they are this part of all, which keeps the cost of
 * creating thousands linear, and otherwise after the delay. */
#define UNLISTED_SHARE 8
#define LISTING_DELAY_MS 1000

static int64_t start_entry(const repl__store_entry *entry, const repl__log_offsets *offsets)
{
    if (repl__log_is_tiered(entry->log) || offsets->start > repl__log_first_base(entry->log))
        return offsets->start;
    /* An entry below the first segment is how Kafka knows where its own tier begins. */
    int64_t saved = entry->offsets[REPL__START_OFFSETS];
    return offsets->start == entry->loaded_start && saved <= offsets->start ? saved : -1;
}

static int64_t watermark_entry(const repl__store_entry *entry, const repl__log_offsets *offsets)
{
    /* A watermark that merely follows the end commits nothing that was only loaded. */
    if (!repl__log_watermark_is_controlled(entry->log) && offsets->end == entry->loaded_end)
        return REPL__MIN(entry->offsets[REPL__WATERMARKS], offsets->end);
    return offsets->watermark;
}

void repl__store_entry_refresh(repl__store_entry *entry, uint32_t files)
{
    if (!entry->log || !entry->loaded)
        return;
    /* Until a truncation or reset is done a crash may bring the old log back, so offsets only fall.
     * While the store closes, this is called only for logs that have closed in order. */
    bool settled = entry->store->stage == REPL__STORE_CLOSING || !repl_log_status(entry->log, NULL);
    const repl__log_offsets *offsets = repl__log_offsets_of(entry->log);
    const int64_t values[REPL__OFFSET_FILE_COUNT] = {
        [REPL__RECOVERY_POINTS] = offsets->flushed,
        [REPL__START_OFFSETS] = start_entry(entry, offsets),
        [REPL__WATERMARKS] = watermark_entry(entry, offsets),
        [REPL__DIRTY_OFFSETS] = repl__log_first_dirty_offset(entry->log)};
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        int64_t value = settled ? values[file] : REPL__MIN(values[file], entry->offsets[file]);
        if (files >> file & 1 && entry->offsets[file] != value) {
            entry->offsets[file] = value;
            entry->store->checkpoints.changed |= 1U << file;
        }
    }
}

static bool has_line(const repl__store_entry *entry, int file)
{
    return entry->offsets[file] >= 0 &&
           !(entry->future && repl__store_find(entry->store, entry->topic, entry->partition, NULL));
}

static void format_file(const repl_store *store, int file, repl__buffer *text)
{
    size_t count = 0;
    for (size_t i = 0; i < store->entry_count; i++)
        count += has_line(store->entries[i], file);
    repl__checkpoint_put_header(text, count);
    for (size_t i = 0; i < store->entry_count; i++) {
        const repl__store_entry *entry = store->entries[i];
        if (has_line(entry, file))
            repl__checkpoint_put_offset(
                text, &(repl__offset_entry){entry->topic, entry->partition, entry->offsets[file]});
    }
}

static int write_files(const repl__store_checkpoints *checkpoints, repl_job *job)
{
    int rc = 0;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT && !rc; file++) {
        const repl__buffer *text = &checkpoints->texts[file];
        if (text->failed)
            return repl__fail_memory(&job->error);
        if (text->length == 0)
            continue;
        char path[REPL__PATH_BYTES];
        rc = repl__path(path, checkpoints->path, &job->error, "%s",
                        repl__offset_file_name((repl__offset_file)file));
        if (!rc)
            rc = repl__fs_replace_file(job->env, path, text->data, text->length, &job->error);
    }
    return rc;
}

static int run_write(repl_job *job)
{
    repl__store_checkpoints *checkpoints = REPL__OWNER(job, repl__store_checkpoints, job);
    const repl__dir dir = {.env = job->env, .path = checkpoints->path};
    int rc = checkpoints->duty == REPL__WATERMARKS_SYNC
                 ? repl__watermark_file_sync(&dir, &job->error)
                 : 0;
    /* A folder with a recovery point must exist, and a new one's name may not be durable yet. */
    if (!rc && checkpoints->texts[REPL__RECOVERY_POINTS].length)
        rc = repl__dir_sync(&dir, &job->error);
    if (!rc)
        rc = write_files(checkpoints, job);
    if (!rc && checkpoints->duty == REPL__WATERMARKS_REMOVE)
        rc = repl__watermark_file_remove(&dir, &job->error);
    return rc;
}

static void finish_write(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, checkpoints.job);
    repl__store_checkpoints *checkpoints = &store->checkpoints;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++)
        repl__buffer_release(&checkpoints->texts[file]);
    if (code) {
        if (!checkpoints->code && store->stage != REPL__STORE_FLUSHING)
            repl__say(store->engine, REPL_LEVEL_WARNING, "a checkpoint is late: %s",
                      job->error.message);
        if (checkpoints->duty != REPL__WATERMARKS_NO_DUTY)
            repl__store_watermarks_duty_failed(store);
        checkpoints->changed |= checkpoints->writing;
        checkpoints->stale |= checkpoints->writing_stale;
        repl__store_checkpoints_schedule(store, REPL__LOG_DURABLE | REPL__LOG_WATERMARK);
    }
    if (checkpoints->writing_stale && store->opened)
        repl__store_notify(store);
    checkpoints->code = code;
    checkpoints->writing = 0;
    checkpoints->writing_stale = false;
    repl__store_resume_purges(store);
    repl__store_job_ended(store);
}

void repl__store_checkpoints_advance(repl_store *store)
{
    repl__store_checkpoints *checkpoints = &store->checkpoints;
    if (checkpoints->writing || !checkpoints->wanted || store->health.fault.code)
        return;
    uint32_t files = checkpoints->stale ? REPL__ALL_OFFSET_FILES : checkpoints->wanted;
    checkpoints->wanted = 0;
    if (files >> REPL__RECOVERY_POINTS & 1)
        checkpoints->unlisted = 0;
    for (size_t i = 0; i < store->entry_count; i++)
        repl__store_entry_refresh(store->entries[i], files);
    checkpoints->writing = checkpoints->changed & files;
    checkpoints->changed &= ~files;
    if (!checkpoints->writing)
        return;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        if (checkpoints->writing >> file & 1)
            format_file(store, file, &checkpoints->texts[file]);
    }
    checkpoints->duty = REPL__WATERMARKS_NO_DUTY;
    if (checkpoints->writing & WATERMARK_FILES) {
        repl__store_watermarks_write(store);
        checkpoints->duty = store->watermarks.duty;
        store->watermarks.duty = REPL__WATERMARKS_NO_DUTY;
    }
    checkpoints->writing_stale = checkpoints->stale;
    checkpoints->stale = false;
    repl__store_submit(store, &checkpoints->job, run_write, finish_write);
}

void repl__store_checkpoints_request(repl_store *store, uint32_t files)
{
    store->checkpoints.wanted |= files;
    repl__task_post(store->engine, &store->advance);
}

void repl__store_checkpoints_list(repl_store *store)
{
    repl__store_checkpoints *checkpoints = &store->checkpoints;
    if (++checkpoints->unlisted * UNLISTED_SHARE >= store->entry_count)
        repl__store_checkpoints_request(store, 1U << REPL__RECOVERY_POINTS);
    else if (checkpoints->unlisted == 1)
        repl__timer_start(store->engine, &checkpoints->offset_timer, LISTING_DELAY_MS);
}

static void arm(repl_store *store, repl__timer *timer, repl__setting_id interval)
{
    if (!timer->armed)
        repl__timer_start(store->engine, timer, repl__setting(store->engine, interval));
}

void repl__store_checkpoints_schedule(repl_store *store, uint32_t changes)
{
    if (store->stage != REPL__STORE_OPEN)
        return;
    if (changes & (REPL__LOG_WATERMARK | REPL__LOG_READY))
        arm(store, &store->checkpoints.watermark_timer, REPL__WATERMARK_CHECKPOINT_MS);
    if (changes & (REPL__LOG_DURABLE | REPL__LOG_START | REPL__LOG_READY))
        arm(store, &store->checkpoints.offset_timer, REPL__OFFSET_CHECKPOINT_MS);
    /* Offsets that are too high vouch for data that is gone. */
    if (changes & REPL__LOG_TRUNCATED)
        repl__store_checkpoints_request(store, REPL__ALL_OFFSET_FILES);
}

static void watermarks_due(repl__timer *timer)
{
    repl__store_checkpoints_request(REPL__OWNER(timer, repl_store, checkpoints.watermark_timer),
                                    WATERMARK_FILES);
}

static void offsets_due(repl__timer *timer)
{
    repl__store_checkpoints_request(REPL__OWNER(timer, repl_store, checkpoints.offset_timer),
                                    SLOW_FILES);
}

void repl__store_checkpoints_init(repl_store *store)
{
    repl__store_checkpoints *checkpoints = &store->checkpoints;
    checkpoints->path = store->path;
    checkpoints->watermark_timer.fire = watermarks_due;
    checkpoints->offset_timer.fire = offsets_due;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++)
        checkpoints->texts[file] = repl__buffer_on(repl__store_mem(store));
}

void repl__store_checkpoints_release(repl_store *store)
{
    repl__timer_stop(store->engine, &store->checkpoints.watermark_timer);
    repl__timer_stop(store->engine, &store->checkpoints.offset_timer);
}
