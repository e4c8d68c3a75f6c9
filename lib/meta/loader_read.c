/* Feeding a loader from files, without writing any. One job is submitted again and again: it lists
 * the directory, builds the snapshot's image piece by piece, and then reads pieces of the log,
 * which its finish function replays. */
#include "meta/internal.h"
#include "meta/loader.h"
#include "meta/reader.h"

#define SNAPSHOT_STEP_BYTES ((uint64_t)8 << 20)

typedef struct reading {
    repl_job job;
    repl_meta_loader *loader; /* Only for the owner thread. */
    int64_t started_ms;
    int64_t next_offset; /* What the loader needs next. */
    int64_t last_offset;
    char path[REPL__PATH_BYTES];
    bool planned, may_skip_snapshots;
    repl__snapshot_id snapshot; /* The one chosen from a directory. */
    /* The end of the newest damaged snapshot, or 0, and what is wrong with it. */
    int64_t skipped_end;
    repl_error skipped;
    repl__listing listing;
    size_t next_entry; /* Of the listing. */
    char file_path[REPL__PATH_BYTES];
    repl__scanner file;
    const uint8_t *run; /* The batches last read from a segment. */
    size_t run_bytes;
    uint64_t run_position;
    bool in_last_segment;
    repl_meta_reader *reader; /* While the file is a snapshot. */
    repl_meta_image *image;   /* Its result, until the loader has it. */
} reading;

static int open_file(reading *work, const char *path, repl_error *err)
{
    return repl__scanner_open(&work->file, work->job.env, path, REPL__META_READ_BYTES, err);
}

static int open_snapshot(reading *work, const char *path, repl__snapshot_id id, repl_error *err)
{
    int rc = open_file(work, path, err);
    return rc ? rc : repl__meta_reader_new(&work->job.env->mem, id, &work->reader, err);
}

static int plan_for_file(reading *work, repl_error *err)
{
    repl__snapshot_id id;
    if (!repl__snapshot_name_parse(repl__path_name(work->path), &id) || !id.end_offset)
        return repl__fail(err, REPL_EINVAL, "%s is not named as a snapshot of a metadata log is",
                          work->path);
    if (id.end_offset - 1 > work->last_offset)
        return repl__fail(err, REPL_ERANGE, "%s holds the metadata as of offset %lld", work->path,
                          (long long)id.end_offset - 1);
    return open_snapshot(work, work->path, id, err);
}

/* A data directory stands for the metadata log in it. */
static int list_log(reading *work, repl_error *err)
{
    const repl__env *env = work->job.env;
    char inner[REPL__PATH_BYTES];
    int rc = repl__path(inner, work->path, err, REPL__METADATA_DIRECTORY);
    if (!rc && !(rc = repl__fs_list(env, inner, &work->listing, err)))
        memcpy(work->path, inner, strlen(inner) + 1);
    return rc == REPL_ENOTFOUND ? repl__fs_list(env, work->path, &work->listing, err) : rc;
}

static int choose_snapshot(reading *work, int64_t most_end_offset, repl_error *err)
{
    work->snapshot = repl__snapshot_newest(&work->listing, most_end_offset);
    if (work->snapshot.end_offset <= work->next_offset)
        return 0;
    int rc = repl__snapshot_path(work->file_path, work->path, work->snapshot, err);
    return rc ? rc : open_snapshot(work, work->file_path, work->snapshot, err);
}

static int plan(reading *work, repl_error *err)
{
    work->planned = true;
    repl_file_info info = {.size = sizeof info};
    int rc = repl__fs_stat(work->job.env, work->path, &info, err);
    if (!rc && info.kind != REPL_FILE_DIRECTORY)
        return plan_for_file(work, err);
    if (rc || (rc = list_log(work, err)))
        return rc;
    int64_t most_end_offset = work->last_offset + (work->last_offset < INT64_MAX);
    int64_t base_offset;
    rc = choose_snapshot(work, most_end_offset, err);
    if (!work->snapshot.end_offset &&
        repl__next_segment(&work->listing, 0, &base_offset) == work->listing.count)
        return repl__fail(err, REPL_ENOTFOUND, "%s holds no metadata log, and no snapshot of one",
                          work->path);
    return rc;
}

static int skip_snapshot(reading *work, repl_error *err)
{
    if (!work->skipped_end) {
        work->skipped_end = work->snapshot.end_offset;
        repl__error_copy(&work->skipped, err);
    }
    return choose_snapshot(work, work->snapshot.end_offset - 1, err);
}

static int read_snapshot(reading *work, repl_error *err)
{
    uint64_t stop_at = work->file.position + SNAPSHOT_STEP_BYTES;
    int rc = 0;
    while (!rc && !work->image && work->file.position < stop_at)
        rc = repl__meta_reader_step(work->reader, &work->file, &work->image, err);
    if (rc || work->image) {
        repl_meta_reader_free(work->reader);
        work->reader = NULL;
        repl__scanner_close(&work->file);
    }
    bool is_damaged = rc == REPL_ECORRUPT || rc == REPL_ELIMIT;
    return is_damaged && work->may_skip_snapshots && work->snapshot.end_offset
               ? skip_snapshot(work, err)
               : rc;
}

/* Passes over segments that end before the offset that is needed. REPL_EEND after the last. */
static int open_next_segment(reading *work, repl_error *err)
{
    const repl__listing *listing = &work->listing;
    int64_t base_offset = 0;
    size_t index = repl__next_segment(listing, work->next_entry, &base_offset);
    if (index == listing->count)
        return REPL_EEND;
    while ((work->next_entry = repl__next_segment(listing, index + 1, &base_offset)) <
               listing->count &&
           base_offset <= work->next_offset)
        index = work->next_entry;
    work->in_last_segment = work->next_entry == listing->count;
    int rc = repl__path(work->file_path, work->path, err, "%s", listing->entries[index].name);
    return rc ? rc : open_file(work, work->file_path, err);
}

/* A log that is being written, or was cut off, may end in part of a batch or in zeros. */
static void drop_torn_tail(reading *work)
{
    const uint8_t *data = work->run;
    size_t length = work->run_bytes;
    size_t at = 0;
    size_t size;
    repl__batch_state state;
    while ((state = repl__batch_frame(data + at, length - at, &size)) == REPL__BATCH_GOOD)
        at += size;
    size_t zeros_end = at;
    while (zeros_end < length && !data[zeros_end])
        zeros_end++;
    if (at < length && (state == REPL__BATCH_PARTIAL || zeros_end == length)) {
        work->run_bytes = at;
        work->file.end = work->file.position;
    }
}

static int read_log(reading *work, repl_error *err)
{
    int rc = 0;
    while (!rc) {
        if (!work->file.fd && (rc = open_next_segment(work, err)))
            return rc;
        work->run_position = work->file.position;
        rc = repl__scanner_next_run(&work->file, REPL__META_BATCH_MOST_BYTES, &work->run,
                                    &work->run_bytes, err);
        if (rc != REPL_EEND)
            break;
        repl__scanner_close(&work->file);
        rc = 0;
    }
    if (!rc && work->in_last_segment)
        drop_torn_tail(work);
    return rc;
}

static int run_step(repl_job *job)
{
    reading *work = REPL__OWNER(job, reading, job);
    int rc = work->planned ? 0 : plan(work, &job->error);
    if (rc)
        return rc;
    return work->reader ? read_snapshot(work, &job->error) : read_log(work, &job->error);
}

static int hand_over(reading *work, repl_error *err)
{
    int rc = 0;
    if (work->image) {
        rc = repl__loader_reset(work->loader, work->image, work->started_ms, err);
        repl_meta_image_release(work->image);
        work->image = NULL;
    } else if (work->run_bytes) {
        size_t failed_at = 0;
        rc = repl__loader_feed(work->loader, work->run, work->run_bytes, work->last_offset,
                               &failed_at, err);
        if (rc)
            repl__error_locate(err, work->file_path, (int64_t)(work->run_position + failed_at), -1);
    }
    work->next_offset = work->loader->pending.position.offset + 1;
    return rc;
}

/* Leaves the outcome in the loader, and frees the work. */
static void conclude(reading *work, int code)
{
    repl_meta_loader *loader = work->loader;
    const repl__env *env = work->job.env;
    /* An image from before the damaged snapshot would pass for the newest. */
    if (work->next_offset < work->skipped_end && code != REPL_ENOMEM)
        code = repl__error_copy(&work->job.error, &work->skipped);
    if (code == REPL_EEND && work->last_offset < INT64_MAX)
        code = repl__fail(&work->job.error, REPL_ERANGE,
                          "%s does not reach offset %lld: its last is %lld", work->path,
                          (long long)work->last_offset, (long long)work->next_offset - 1);
    if (code && code != REPL_EEND)
        repl__error_copy(&loader->read_result, &work->job.error);
    repl_meta_image_release(work->image);
    repl_meta_reader_free(work->reader);
    repl__scanner_close(&work->file);
    repl__listing_release(env, &work->listing);
    repl__free(&env->mem, work);
    loader->reading = false;
}

static void end_reading(reading *work, int code)
{
    repl_meta_loader *loader = work->loader;
    loader->skipped_snapshot = work->skipped_end && work->next_offset >= work->skipped_end;
    if (loader->skipped_snapshot)
        repl__say(loader->engine, REPL_LEVEL_WARNING,
                  "%s; the metadata was read without this snapshot", work->skipped.message);
    conclude(work, code);
    if (!loader->closing && loader->read_task)
        repl__task_post(loader->engine, loader->read_task);
    else if (!loader->closing)
        repl__event_raise(loader->engine, &loader->read_event, REPL_EVENT_META_READ, loader);
    repl__loader_let_go(loader);
}

static void finish_step(repl_job *job, int code)
{
    reading *work = REPL__OWNER(job, reading, job);
    repl_meta_loader *loader = work->loader;
    if (!code && !loader->closing)
        code = hand_over(work, &job->error);
    if (code || loader->closing || (!work->reader && work->next_offset > work->last_offset))
        end_reading(work, code);
    else
        repl__job_submit(loader->engine, job, run_step, finish_step);
}

static int start_reading(repl_meta_loader *loader, const char *path, int64_t last_offset,
                         reading **out, repl_error *err)
{
    int64_t next_offset = loader->pending.position.offset + 1;
    if (strlen(path) >= REPL__PATH_BYTES)
        return repl__fail(err, REPL_ELIMIT, "the path is too long");
    if (last_offset >= 0 && last_offset < next_offset - 1)
        return repl__fail(err, REPL_ERANGE, "the loader is past offset %lld",
                          (long long)last_offset);
    reading *work = repl__calloc(&loader->engine->env.mem, 1, sizeof *work);
    if (!work)
        return repl__fail_memory(err);
    memcpy(work->path, path, strlen(path) + 1);
    work->loader = loader;
    work->may_skip_snapshots = loader->options.flags & REPL_META_LOADER_SKIP_BAD_SNAPSHOTS;
    work->skipped = REPL__ERROR_INIT;
    work->started_ms = repl__now_ms(loader->engine);
    work->next_offset = next_offset;
    work->last_offset = last_offset < 0 ? INT64_MAX : last_offset;
    loader->reading = true;
    loader->read_result = REPL__ERROR_INIT;
    *out = work;
    return 0;
}

int repl__meta_loader_read_now(repl_meta_loader *loader, const char *path, repl_error *err)
{
    reading *work;
    int rc = start_reading(loader, path, -1, &work, err);
    if (rc)
        return rc;
    work->job.env = &loader->engine->env;
    work->job.error = REPL__ERROR_INIT;
    repl__loader_hold(loader);
    while (!rc && !(rc = run_step(&work->job)))
        rc = hand_over(work, &work->job.error);
    conclude(work, rc);
    rc = repl_meta_loader_status(loader, NULL, err);
    repl__loader_let_go(loader);
    return rc;
}

int repl_meta_loader_read(repl_meta_loader *loader, const char *path, int64_t last_offset,
                          repl_error *err)
{
    int rc = repl__loader_enter(loader, err);
    if (rc)
        return rc;
    reading *work;
    if (!(rc = repl__loader_check_idle(loader, err)) &&
        !(rc = start_reading(loader, path, last_offset, &work, err))) {
        repl__loader_hold(loader);
        repl__job_submit(loader->engine, &work->job, run_step, finish_step);
    }
    while (!rc && loader->reading && repl__settle(loader->engine))
        continue;
    if (!rc && !loader->reading)
        rc = repl_meta_loader_status(loader, NULL, err);
    return repl__loader_leave(loader, rc);
}
