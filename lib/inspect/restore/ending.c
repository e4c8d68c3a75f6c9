/* A restore ends each log with what the source never had there: abort markers, or part of a batch.
 * It first writes down where that begins, so that a later run can take it back and go on. */
#include <inttypes.h>

#include "inspect/restore/state.h"
#include "log/sealed_file.h"
#include "store/node_file.h"

#define ENDS_FILE "repl.restore"

static repl__dir dir_of(const repl_restore *work)
{
    return (repl__dir){&work->engine->env, work->options.directory};
}

static const repl__restored_end *find_end(const repl_restore *work, const char *topic,
                                          int32_t partition)
{
    for (size_t i = 0; i < work->ends.count; i++)
        if (work->ends.items[i].partition == partition &&
            repl__span_is(work->ends.items[i].topic, topic))
            return &work->ends.items[i];
    return NULL;
}

int repl__restore_mark_end(repl_restore *work, const char *topic, int32_t partition,
                           int64_t true_end, repl_error *err)
{
    if (find_end(work, topic, partition))
        return 0;
    repl__span name = repl__arena_keep(&work->arena, (repl__span){topic, strlen(topic) + 1});
    if (!name.data || repl__grow(work->mem, &work->ends.items, &work->end_capacity,
                                 work->ends.count + 1, sizeof *work->ends.items))
        return repl__fail_memory(err);
    name.length--;
    work->ends.items[work->ends.count++] = (repl__restored_end){name, partition, true_end, -1};
    return 0;
}

int repl__restore_save_ends(repl_restore *work, repl_error *err)
{
    const repl__dir dir = dir_of(work);
    repl__buffer out = repl__buffer_on(work->mem);
    repl__seal_begin(&out);
    for (size_t i = 0; i < work->ends.count; i++) {
        const repl__restored_end *end = &work->ends.items[i];
        repl__put(&out, end->topic.data, end->topic.length + 1);
        repl__put_i32(&out, end->partition);
        repl__put_i64(&out, end->true_end);
        repl__put_i64(&out, end->final_end);
    }
    repl__seal_end(&out);
    int rc = work->ends.count ? repl__dir_put(&dir, ENDS_FILE, &out, err)
                              : repl__dir_remove(&dir, ENDS_FILE, err);
    repl__buffer_release(&out);
    return rc ? rc : repl__dir_sync(&dir, err);
}

static int load_ends(repl_restore *work, repl_error *err)
{
    const repl__dir dir = dir_of(work);
    repl__buffer content = repl__buffer_on(work->mem);
    repl__cursor in;
    int rc = repl__dir_read_sealed(&dir, ENDS_FILE, &content, &in, err);
    while (!rc && repl__cursor_left(&in)) {
        const uint8_t *nul = memchr(in.at, 0, repl__cursor_left(&in));
        const uint8_t *topic = repl__take(&in, nul ? (size_t)(nul - in.at) + 1 : SIZE_MAX);
        int32_t partition = repl__take_i32(&in);
        int64_t true_end = repl__take_i64(&in);
        int64_t final_end = repl__take_i64(&in);
        if (in.failed)
            rc = repl__fail(err, REPL_ECORRUPT, "%s/" ENDS_FILE " is malformed", dir.path);
        else if (!(rc =
                       repl__restore_mark_end(work, (const char *)topic, partition, true_end, err)))
            work->ends.items[work->ends.count - 1].final_end = final_end;
    }
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

static bool is_restored_again(const repl_restore *work, const repl__restored_end *end)
{
    for (size_t i = 0; i < work->part_count; i++)
        if (work->parts[i].name.partition == end->partition &&
            repl__span_is(end->topic, work->parts[i].name.topic))
            return true;
    return repl__span_is(end->topic, REPL__OFFSETS_TOPIC);
}

/* NULL if the ending stays, or its log has gone. */
static repl_log *log_to_undo(const repl_restore *work, const repl__restored_end *end)
{
    repl_log *log = NULL;
    if (is_restored_again(work, end))
        (void)repl_store_get(work->store, end->topic.data, end->partition, &log, NULL);
    return log;
}

static int check_endings(repl_restore *work, repl_error *err)
{
    for (size_t i = 0; i < work->ends.count; i++) {
        repl__restored_end *end = &work->ends.items[i];
        const repl_log *log = log_to_undo(work, end);
        if (log && end->final_end >= 0 && end->final_end != repl__log_offsets_of(log)->end)
            return repl__fail(err, REPL_EEXIST,
                              "%s has been written to since it was restored; restore into a new "
                              "directory",
                              repl__log_path(log));
        if (log)
            end->final_end = -1;
    }
    return 0;
}

static int check_log(const repl_restore *work, const repl_tier_partition *name, repl_error *err)
{
    repl_log *log = NULL;
    if (repl_store_get(work->store, name->topic, name->partition, &log, NULL) ||
        repl_log_status(log, NULL))
        return 0;
    const repl_uuid *id = repl__log_topic_id(log);
    if (!repl__uuid_is_zero(id) && !repl__uuid_is_zero(&name->topic_id) &&
        !repl__uuid_equal(id, &name->topic_id))
        return repl__fail(err, REPL_EEXIST,
                          "%s has another topic id than the backup's; restore into a new directory",
                          repl__log_path(log));
    int64_t offset = 0;
    int rc = work->until_ms < INT64_MAX ? repl_log_find_time(log, work->until_ms + 1,
                                                             REPL_READ_APPENDED, &offset, NULL, err)
                                        : REPL_EEND;
    const repl__restored_end *end = find_end(work, name->topic, name->partition);
    if (!rc && (!end || offset < end->true_end))
        return repl__fail_at(err, REPL_EEXIST, repl__log_path(log), -1, offset,
                             "it is past that time already; restore into a new directory");
    return rc == REPL_EEND ? 0 : rc;
}

/* Before anything is written, since the offsets and other partitions would not fit what stays. */
static int check_logs(const repl_restore *work, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < work->part_count; i++)
        rc = check_log(work, &work->parts[i].name, err);
    return rc;
}

static int undo_endings(repl_restore *work, repl_error *err)
{
    int rc = work->ends.count ? repl__restore_save_ends(work, err) : 0;
    size_t count = 0;
    for (size_t i = 0; !rc && i < work->ends.count; i++) {
        const repl__restored_end *end = &work->ends.items[i];
        repl_log *log = log_to_undo(work, end);
        if (log && !(rc = repl_log_truncate(log, end->true_end, err)))
            rc = repl_log_sync(log, err);
        if (!is_restored_again(work, end))
            work->ends.items[count++] = *end;
    }
    if (rc || count == work->ends.count)
        return rc;
    work->ends.count = count;
    return repl__restore_save_ends(work, err);
}

static int open_log(repl_restore *work, repl__restored_part *part, repl_error *err)
{
    int rc = repl_store_add(work->store, part->name.topic, part->name.partition,
                            &part->name.topic_id, &part->log, err);
    if (rc || (rc = repl_log_status(part->log, err)))
        return rc;
    const repl__log_offsets *offsets = repl__log_offsets_of(part->log);
    part->next = offsets->end;
    part->has_start = offsets->start < offsets->end;
    part->info.start_offset = offsets->start;
    return 0;
}

/* The endings would make a mirror diverge from its source. */
static int check_directory(repl_restore *work, repl_error *err)
{
    const repl__dir dir = dir_of(work);
    const char *root = work->tier->directory.root;
    if (root && repl__path_same(dir.env, root, dir.path))
        return repl__fail(err, REPL_EINVAL, "%s is the tier; restore into another directory",
                          dir.path);
    repl_identity identity = {.size = sizeof identity};
    repl__node_file node_file;
    if (repl_identity_read(work->engine, dir.path, &identity, NULL) ||
        !(identity.flags & REPL_IDENTITY_FORMATTED))
        return 0;
    work->is_formatted = true;
    int rc = repl__node_file_read(dir.env, dir.path, &node_file, err);
    if (!rc && node_file.kind == REPL__NODE_FILE_MIRROR)
        return repl__fail(err, REPL_EEXIST,
                          "%s is a mirror's; restore into a new directory, with this one as "
                          "--mirror-dir",
                          dir.path);
    return rc;
}

int repl__restore_open_directory(repl_restore *work, repl_error *err)
{
    const repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    const repl__dir dir = dir_of(work);
    if (work->store || !dir.path)
        return 0;
    repl__buffer mark = repl__buffer_on(work->mem);
    repl__seal_begin(&mark);
    repl__seal_end(&mark);
    int rc = check_directory(work, err);
    if (!rc)
        rc = repl_store_open(work->engine, dir.path, &options, &work->store, err);
    if (!rc && !(rc = load_ends(work, err)) && !(rc = check_endings(work, err)) &&
        !(rc = check_logs(work, err)) &&
        !(rc = repl__dir_put(&dir, REPL__RESTORING_FILE, &mark, err)) &&
        !(rc = repl__dir_sync(&dir, err)))
        rc = undo_endings(work, err);
    repl__buffer_release(&mark);
    for (size_t i = 0; !rc && i < work->part_count; i++) {
        repl_error cause = REPL__ERROR_INIT;
        if (!open_log(work, &work->parts[i], &cause))
            continue;
        work->parts[i].has_ended = true;
        work->parts[i].log = NULL;
        rc = repl__part_fail(work, &work->parts[i], &cause, err);
    }
    return rc;
}

static void report_gaps(const repl_restore *work, const repl__restored_part *part)
{
    repl__noted_topic topic;
    if (part->skipped && !(repl__restore_topic(work, &part->name.topic_id, &topic) &&
                           repl__noted_compaction(&topic)))
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "%s-%" PRId32 ": %" PRId64
                  " offsets have no record: they were gone before they were copied",
                  part->name.topic, part->name.partition, part->skipped);
}

static int end_log(repl_restore *work, repl__restored_part *part, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(part->log);
    int rc = 0;
    if (part->last_records.length)
        rc = repl_log_replicate(part->log, part->last_records.data, part->last_records.length, err);
    part->info.end_offset = offsets->end;
    if (rc || (rc = repl__restore_abort_open(work, part, err)))
        return rc;
    int64_t floor = REPL__MIN(part->floor, part->info.end_offset);
    if (floor > offsets->start && (rc = repl_log_delete_before(part->log, floor, err)))
        return rc;
    repl_log_info info = {.size = sizeof info};
    if ((rc = repl_log_describe(part->log, &info, err)))
        return rc;
    part->info.start_offset = info.start_offset;
    part->info.length_bytes = info.length_bytes;
    return part->fault ? 0 : repl__restore_check_holes(part->log, err);
}

int repl__restore_end_logs(repl_restore *work, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < work->part_count; i++) {
        repl__restored_part *part = &work->parts[i];
        report_gaps(work, part);
        part->info.end_offset = part->next;
        part->info.start_offset =
            REPL__MIN(REPL__MAX(part->info.start_offset, part->floor), part->next);
        part->info.length_bytes = part->bytes_taken;
        if (part->log && !part->has_ended &&
            (part->last_records.length || repl__log_producers(part->log)->oldest_open))
            rc = repl__restore_mark_end(work, part->name.topic, part->name.partition,
                                        repl__log_offsets_of(part->log)->end, err);
    }
    if (!rc && work->ends.count)
        rc = repl__restore_save_ends(work, err);
    for (size_t i = 0; !rc && i < work->part_count; i++) {
        repl_error cause = REPL__ERROR_INIT;
        if (work->parts[i].log && !work->parts[i].has_ended &&
            end_log(work, &work->parts[i], &cause))
            rc = repl__part_fail(work, &work->parts[i], &cause, err);
    }
    return rc;
}

/* A partition that failed for another reason than damage in the tier leaves the restore unfinished.
 * One that was refused at once is as it was before. */
int repl__restore_close_directory(repl_restore *work, repl_error *err)
{
    const repl__dir dir = dir_of(work);
    if (!work->store)
        return 0;
    bool is_finished = true;
    for (size_t i = 0; i < work->part_count; i++) {
        const repl__restored_part *part = &work->parts[i];
        is_finished &= !part->has_ended || part->fault->code == REPL_EEXIST;
    }
    for (size_t i = 0; i < work->ends.count; i++) {
        repl__restored_end *end = &work->ends.items[i];
        repl_log *log = NULL;
        if (end->final_end < 0 &&
            !repl_store_get(work->store, end->topic.data, end->partition, &log, NULL))
            end->final_end = repl__log_offsets_of(log)->end;
    }
    int rc = repl__restore_write_cluster(work, err);
    if (rc || (rc = repl_store_stop(work->store, err)) ||
        (work->ends.count && (rc = repl__restore_save_ends(work, err))) || !is_finished ||
        (rc = repl__dir_remove(&dir, REPL__RESTORING_FILE, err)))
        return rc;
    return repl__dir_sync(&dir, err);
}
