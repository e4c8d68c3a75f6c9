#include "meta/retention.h"

#include <stdio.h>

#include "log/log.h"
#include "meta/reader.h"

static int remove_leftovers(const repl__env *env, const char *dir, const repl__listing *listing,
                            int64_t start_offset, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < listing->count; i++) {
        const char *name = listing->entries[i].name;
        repl__snapshot_id id;
        char path[REPL__PATH_BYTES];
        bool is_leftover = repl__ends_with(name, REPL__SNAPSHOT_SUFFIX ".part") ||
                           repl__ends_with(name, REPL__SNAPSHOT_SUFFIX ".deleted") ||
                           (repl__snapshot_name_parse(name, &id) && id.end_offset < start_offset);
        if (is_leftover && !(rc = repl__path(path, dir, err, "%s", name)))
            rc = repl__fs_remove(env, path, err);
    }
    return rc;
}

static int set_number(repl_log *log, const char *name, int64_t number, repl_error *err)
{
    char text[24];
    snprintf(text, sizeof text, "%lld", (long long)number);
    return repl_log_set(log, name, text, err);
}

/* Ordinary retention knows nothing of snapshots. */
static int configure_log(repl_engine *engine, repl_log *log, repl_error *err)
{
    int rc = repl_log_set(log, "cleanup.policy", "delete", err);
    if (rc || (rc = set_number(log, "retention.ms", -1, err)) ||
        (rc = set_number(log, "retention.bytes", -1, err)) ||
        (rc = set_number(log, "segment.ms", repl__setting(engine, REPL__METADATA_SEGMENT_MS), err)))
        return rc;
    return set_number(log, "segment.bytes", repl__setting(engine, REPL__METADATA_SEGMENT_BYTES),
                      err);
}

static bool is_behind(const repl_log_info *log, repl__snapshot_id snapshot)
{
    bool has_records = log->end_offset > log->start_offset;
    return snapshot.end_offset > log->end_offset ||
           (snapshot.end_offset && has_records && snapshot.epoch > log->leader_epoch);
}

int repl__retention_prepare(repl_engine *engine, const char *dir, repl_log *log,
                            repl__snapshot_id *newest, repl_error *err)
{
    repl_log_info info = {.size = sizeof info};
    int rc = log ? repl_log_status(log, err) : repl__fs_make_dirs(&engine->env, dir, err);
    if (rc || (log && ((rc = configure_log(engine, log, err)) ||
                       (rc = repl_log_describe(log, &info, err)))))
        return rc;
    repl__listing listing = {0};
    if ((rc = repl__fs_list(&engine->env, dir, &listing, err)))
        return rc;
    int64_t start_offset = info.start_offset;
    if (!log)
        repl__next_segment(&listing, 0, &start_offset);
    *newest = repl__snapshot_newest(&listing, INT64_MAX);
    if (newest->end_offset < start_offset)
        rc =
            repl__fail(err, REPL_ECORRUPT,
                       "the metadata log in %s starts at offset %lld, and no snapshot reaches that",
                       dir, (long long)start_offset);
    bool resets = log && is_behind(&info, *newest);
    if (!rc)
        rc = remove_leftovers(&engine->env, dir, &listing,
                              resets ? newest->end_offset : start_offset, err);
    repl__listing_release(&engine->env, &listing);
    return rc || !resets ? rc : repl_log_reset(log, newest->end_offset, err);
}

static int survey_file(const repl__env *env, const char *dir, repl__snapshot_id id,
                       repl__snapshot_survey *survey, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    repl__snapshot_file file = {.id = id};
    int rc = repl__snapshot_path(path, dir, id, err);
    if (rc || (rc = repl__fs_stat(env, path, &info, err)) ||
        (rc = repl__snapshot_timestamp(env, path, &file.timestamp_ms, err)))
        return rc;
    if (repl__grow(&env->mem, (void *)&survey->files, &survey->capacity, survey->count + 1,
                   sizeof file))
        return repl__fail_memory(err);
    file.length_bytes = info.length_bytes;
    survey->files[survey->count++] = file;
    return 0;
}

int repl__retention_survey(const repl__env *env, const char *dir, repl__snapshot_survey *survey,
                           repl_error *err)
{
    repl__listing listing = {0};
    int rc = repl__fs_list(env, dir, &listing, err);
    survey->count = 0;
    for (size_t i = 0; !rc && i < listing.count; i++) {
        repl__snapshot_id id;
        if (repl__snapshot_name_parse(listing.entries[i].name, &id))
            rc = survey_file(env, dir, id, survey, err);
    }
    repl__listing_release(env, &listing);
    return rc;
}

/* What the log would hold if it started at the offset; false if it cannot tell now. */
static bool add_log_bytes(repl_log *log, int64_t start_offset, uint64_t *bytes)
{
    size_t count = log ? repl__log_segment_count(log) : 0;
    for (size_t i = log ? repl__log_segment_at(log, start_offset) : 0; i < count; i++) {
        repl__segment_info segment;
        if (repl__log_segment(log, i, &segment, NULL))
            return false;
        *bytes += segment.length_bytes;
    }
    return true;
}

static bool is_past_limits(repl_engine *engine, repl_log *log, const repl__snapshot_survey *survey,
                           size_t oldest)
{
    const repl__snapshot_file *file = &survey->files[oldest];
    int64_t most_ms = repl__setting(engine, REPL__METADATA_RETENTION_MS);
    if (most_ms >= 0 && file->timestamp_ms < repl__wall_ms(engine) - most_ms)
        return true;
    int64_t most_bytes = repl__setting(engine, REPL__METADATA_RETENTION_BYTES);
    uint64_t bytes = 0;
    for (size_t i = oldest; i < survey->count; i++)
        bytes += survey->files[i].length_bytes;
    return most_bytes >= 0 && add_log_bytes(log, oldest ? file->id.end_offset : 0, &bytes) &&
           bytes > (uint64_t)most_bytes;
}

size_t repl__retention_apply(repl_engine *engine, repl_log *log,
                             const repl__snapshot_survey *survey)
{
    int64_t most_start = log ? repl__log_offsets_of(log)->watermark : INT64_MAX;
    size_t count = 0;
    while (count + 1 < survey->count && survey->files[count + 1].id.end_offset <= most_start &&
           is_past_limits(engine, log, survey, count))
        count++;
    if (count && log && repl_log_delete_before(log, survey->files[count].id.end_offset, NULL))
        return 0;
    return count;
}

int repl__retention_remove(const repl__env *env, const char *dir,
                           const repl__snapshot_survey *survey, size_t count, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        char path[REPL__PATH_BYTES];
        if (!(rc = repl__snapshot_path(path, dir, survey->files[i].id, err)))
            rc = repl__fs_remove(env, path, err);
    }
    return rc;
}
