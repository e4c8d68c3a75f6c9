/* Copies closed segments, oldest first and one at a time for each partition.
 *
 * An intent goes before the data, so that a failed upload can be found. The commit goes after it,
 * and alone makes the segment exist. Once a commit has been sent it may land at any time, so it is
 * repeated until it does and its data is never taken back.
 *
 * The owner is read before the first put and again before the commit, since a store can be emptied
 * or unmounted at any time. */
#include <inttypes.h>

#include "base/crc.h"
#include "tier/local_scan.h"
#include "tier/manifest.h"
#include "tier/state.h"

/* A store that damages a segment this often will do so again. */
#define MOST_DAMAGED_COPIES 2

typedef enum upload_step {
    CLAIM,
    CHECK_BATCHES,
    READ_FILES,
    PUT_INTENT,
    PUT_LOG,
    PUT_INDEXES,
    PUT_MANIFEST,
    CONFIRM_CLAIM,
    PUT_COMMIT,
    CHECK_COMMIT,
    REMOVE_INTENT,
    DONE
} upload_step;

typedef struct repl__upload {
    upload_step step;
    repl__segment_info local;
    repl__wait claim_wait;
    repl__local_scan *check;
    repl__side_files *files;
    repl__remote_segment *segment;
    repl__buffer indexes, commit;
    repl__tier_call call;
} upload;

static void copy_quota_passed(repl__timer *timer)
{
    repl_tier *tier = REPL__OWNER(timer, repl_tier, copy_quota_timer);
    repl__waits_answer(tier->engine, &tier->upload_waits);
}

void repl__uploads_init(repl_tier *tier)
{
    repl__list_init(&tier->upload_waits);
    tier->copy_quota_timer.fire = copy_quota_passed;
}

static void end_upload(repl_tier_log *remote)
{
    upload *up = remote->upload;
    if (!up)
        return;
    remote->upload = NULL;
    if (up->segment) {
        up->segment->uploading = false;
        up->segment->unsent = up->step < PUT_COMMIT;
    }
    repl__wait_cancel(&up->claim_wait);
    repl__local_scan_stop(&up->check);
    repl__side_files_stop(&up->files);
    repl__call_reset(&up->call);
    repl__segment_hold(remote->catalog.mem, &up->segment, NULL);
    repl__buffer_release(&up->indexes);
    repl__buffer_release(&up->commit);
    repl__free(remote->catalog.mem, up);
    remote->tier->uploads--;
    repl__waits_answer(remote->engine, &remote->tier->upload_waits);
}

void repl__copy_stop(repl_tier_log *remote)
{
    end_upload(remote);
    repl__wait_cancel(&remote->copy_wait);
    repl__buffer_release(&remote->replayed.snapshot);
    repl__retry_task_stop(&remote->copy);
}

static int64_t lag_setting(const repl_log *log, repl__setting_id lag, repl__setting_id local,
                           repl__setting_id total)
{
    int64_t value = repl__log_setting(log, lag);
    if (value < 0)
        value = repl__log_setting(log, local);
    return value == -2 ? repl__log_setting(log, total) : value;
}

/* REPL_EEND while the segment is both too young and too near the log's end. */
static int check_lag(repl_tier_log *remote, size_t index, const repl__segment_info *info,
                     repl_error *err)
{
    repl_log *log = remote->log;
    int64_t lag_ms =
        lag_setting(log, REPL__REMOTE_COPY_LAG_MS, REPL__LOCAL_RETENTION_MS, REPL__RETENTION_MS);
    int64_t lag_bytes = lag_setting(log, REPL__REMOTE_COPY_LAG_BYTES, REPL__LOCAL_RETENTION_BYTES,
                                    REPL__RETENTION_BYTES);
    int64_t age_ms = repl__wall_ms(remote->engine) - repl__segment_time(info);
    if (lag_ms == 0 || lag_bytes == 0 || age_ms < 0 || (lag_ms > 0 && age_ms >= lag_ms))
        return 0;
    uint64_t newer_bytes = 0;
    while (lag_bytes > 0 && ++index < repl__log_segment_count(log)) {
        repl__segment_info newer;
        int rc = repl__log_segment(log, index, &newer, err);
        if (rc)
            return rc;
        newer_bytes += newer.length_bytes;
        if (newer_bytes >= (uint64_t)lag_bytes)
            return 0;
    }
    return REPL_EEND;
}

/* The segment that holds the first offset not in the tier, or REPL_EEND if it is not due. */
static int find_candidate(repl_tier_log *remote, repl__segment_info *info, repl_error *err)
{
    repl_log *log = remote->log;
    int rc = repl__route(remote, err);
    if (rc)
        return rc;
    remote->watcher.mask &= ~(uint32_t)REPL__LOG_STABLE;
    int64_t offset = REPL__MAX(remote->catalog.covered, repl__log_offsets_of(log)->local_start);
    size_t index = repl__log_segment_at(log, offset);
    if (index + 1 >= repl__log_segment_count(log))
        return REPL_EEND;
    rc = repl__log_segment(log, index, info, err);
    if (rc || !info->sealed)
        return rc ? rc : REPL_EEND;
    if (info->next_offset > repl__log_offsets_of(log)->stable) {
        remote->watcher.mask |= REPL__LOG_STABLE;
        return REPL_EEND;
    }
    return check_lag(remote, index, info, err);
}

/* Uploads are counted, beside their requests, because each holds a descriptor and its indexes. */
static bool may_start(repl_tier *tier)
{
    repl_engine *engine = tier->engine;
    int64_t wait_ms = repl__rate_wait_ms(&tier->copy_rate, repl__now_ms(engine),
                                         repl__setting(engine, REPL__REMOTE_COPY_QUOTA));
    if (wait_ms)
        repl__timer_start(engine, &tier->copy_quota_timer, wait_ms);
    return !wait_ms && tier->uploads < (size_t)repl__setting(engine, REPL__REMOTE_COPIERS);
}

/* REPL_EEND if the survey or expiry has to go first, and will wake this. */
static int check_tier_takes(repl_tier_log *remote, const repl__segment_info *info, repl_error *err)
{
    if (repl__unproven_batch(remote).segment) {
        repl__survey_soon(remote, REPL__LIST_NOTHING);
        return REPL_EEND;
    }
    int rc = repl__history_fault(remote, err);
    if (rc)
        return rc;
    const repl__facts *floor = repl__floor_ahead(remote);
    if (floor && remote->sweep)
        return REPL_EEND;
    if (floor)
        return repl__fail(err, REPL_EEXIST,
                          "a leader with epoch %" PRId32 " expired the tier below offset %" PRId64
                          ", and the log has records there that may be other ones",
                          floor->writer_epoch, floor->start);
    size_t damaged = 0;
    for (size_t i = 0; i < remote->catalog.count; i++)
        damaged += remote->catalog.segments[i]->damaged &&
                   remote->catalog.segments[i]->facts.start == info->base_offset;
    if (damaged < MOST_DAMAGED_COPIES)
        return 0;
    return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, info->base_offset,
                         "%zu copies of its segment were damaged in the tier", damaged);
}

static int start_upload(repl_tier_log *remote, repl_error *err)
{
    repl_tier *tier = remote->tier;
    repl__segment_info info;
    int rc = find_candidate(remote, &info, err);
    if (rc || (rc = check_tier_takes(remote, &info, err)))
        return rc;
    if (!may_start(tier)) {
        repl__list_append(&tier->upload_waits, &remote->copy_wait.link);
        return REPL_EAGAIN;
    }
    const repl_allocator *mem = remote->catalog.mem;
    remote->upload = repl__alloc(mem, sizeof *remote->upload);
    if (!remote->upload)
        return repl__fail_memory(err);
    *remote->upload =
        (upload){.local = info,
                 .claim_wait = {.waiter = &remote->copy.task},
                 .indexes = repl__buffer_on(mem),
                 .commit = repl__buffer_on(mem),
                 .call = repl__call_on(&tier->scheduler, REPL__LANE_WRITE, &remote->copy.task)};
    tier->uploads++;
    repl__rate_add(&tier->copy_rate, repl__now_ms(tier->engine), info.length_bytes);
    return 0;
}

static int enter_segment(repl_tier_log *remote, const repl__epochs *epochs, bool has_aborts)
{
    upload *up = remote->upload;
    const repl__segment_info *local = &up->local;
    repl__facts facts = {.start = local->base_offset,
                         .end = local->next_offset,
                         .max_timestamp = REPL__MAX(repl__segment_time(local), -1),
                         .length_bytes = (uint32_t)local->length_bytes,
                         .writer_epoch = repl__writer_epoch(remote),
                         .first_epoch = repl__epochs_at(epochs, local->base_offset),
                         .last_epoch = repl__epochs_newest(epochs),
                         .has_aborts = has_aborts};
    /* A host with a fixed seed draws the same ids after a restart. */
    do
        repl__random_uuid(remote->engine, &facts.id);
    while (repl__catalog_get(&remote->catalog, &facts.id));
    repl__segment_hold(remote->catalog.mem, &up->segment,
                       repl__catalog_enter(&remote->catalog, &facts));
    if (!up->segment)
        return REPL_ENOMEM;
    up->segment->uploading = true;
    int rc = repl__epochs_copy(&up->segment->epochs, remote->catalog.mem, epochs);
    repl__epochs_cut_front(&up->segment->epochs, facts.start);
    return rc;
}

static int join_indexes(repl_tier_log *remote, repl__buffer *parts)
{
    upload *up = remote->upload;
    repl__epochs epochs = {0};
    int rc = repl__epochs_copy(&epochs, remote->catalog.mem, repl__log_epochs(remote->log));
    repl__epochs_cut_end(&epochs, up->local.next_offset);
    repl__epochs_format(&epochs, &parts[REPL_TIER_INDEX_EPOCHS]);
    if (!rc)
        rc = enter_segment(remote, &epochs, parts[REPL_TIER_INDEX_ABORTS].length > 0);
    repl__epochs_release(&epochs, remote->catalog.mem);
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++) {
        repl__buffer *part = &parts[kind];
        if (!rc)
            up->segment->parts[kind] =
                (repl__index_range){(uint32_t)up->indexes.length, (uint32_t)part->length,
                                    repl__crc32c(0, part->data, part->length)};
        repl__put(&up->indexes, part->data, part->length);
        up->indexes.failed |= part->failed;
        repl__buffer_release(part);
    }
    return up->indexes.failed ? REPL_ENOMEM : rc;
}

/* REPL_EEND if the local segment has gone meanwhile. */
static int find_local(const repl_tier_log *remote, size_t *index, repl_error *err)
{
    const repl__segment_info *local = &remote->upload->local;
    repl__segment_info now;
    *index = repl__log_segment_at(remote->log, local->base_offset);
    int rc = repl__log_segment(remote->log, *index, &now, err);
    if (!rc && (now.base_offset != local->base_offset || now.next_offset != local->next_offset ||
                now.length_bytes != local->length_bytes))
        return REPL_EEND;
    return rc;
}

/* Whatever the prefix holds when it is right again, the catalog may no longer describe it. */
static int claim(repl_tier_log *remote, repl_error *err)
{
    int rc = repl__access_write(remote->tier, &remote->upload->claim_wait, err);
    if (rc && rc != REPL_EAGAIN)
        repl__survey_soon(remote, REPL__LIST_ALL);
    return rc;
}

static int check_batches(repl_tier_log *remote, repl_error *err)
{
    upload *up = remote->upload;
    int rc = repl__local_check(&up->check, remote->engine, remote->log, &up->local,
                               &remote->copy.task, err);
    size_t index = 0;
    if (rc && rc != REPL_EAGAIN && find_local(remote, &index, NULL) == REPL_EEND)
        return REPL_EEND;
    return rc;
}

static int read_files(repl_tier_log *remote, repl_error *err)
{
    upload *up = remote->upload;
    repl__buffer parts[REPL__TIER_INDEX_KINDS];
    int rc = repl__side_files_read(&up->files, remote->engine, repl__log_path(remote->log),
                                   &up->local, &remote->replayed, &remote->copy.task, parts, err);
    size_t index = 0;
    if (rc == REPL_ENOTFOUND && find_local(remote, &index, NULL) == REPL_EEND)
        return REPL_EEND;
    if (rc)
        return rc;
    return join_indexes(remote, parts) ? repl__fail_memory(err) : 0;
}

static repl__description description_of(const repl_tier_log *remote)
{
    return (repl__description){&remote->place.name, remote->upload->segment,
                               (int32_t)repl__log_setting(remote->log, REPL__NODE_ID),
                               repl__wall_ms(remote->engine)};
}

static int put_log(repl_tier_log *remote, const char *key, repl_error *err)
{
    upload *up = remote->upload;
    repl__file *file = NULL;
    if (!repl__call_busy(&up->call)) {
        size_t index = 0;
        int rc = find_local(remote, &index, err);
        if (rc || (rc = repl__log_segment_file(remote->log, index, &file, err)))
            return rc;
    }
    return repl__call_put_file(&up->call, key, file, up->local.length_bytes, err);
}

static int put_manifest(repl_tier_log *remote, const char *key, repl_error *err)
{
    upload *up = remote->upload;
    repl__buffer body = repl__buffer_on(remote->catalog.mem);
    if (!repl__call_busy(&up->call)) {
        repl__description description = description_of(remote);
        repl__manifest_format(&description, &body);
        repl__commit_format(&description, &up->commit);
        body.failed |= up->commit.failed;
    }
    return repl__call_put(&up->call, key, &body, 0, err);
}

static void note_commit(repl_tier_log *remote, bool aborted)
{
    repl__remote_segment *segment = remote->upload->segment;
    segment->seen[REPL__OBJECT_COMMIT] = remote->catalog.generation;
    segment->description_bytes = (uint32_t)remote->upload->commit.length;
    segment->aborted = aborted;
    segment->matched_end = segment->facts.end;
    segment->finished = segment->has_epochs = segment->has_parts = !aborted;
    repl__catalog_changed(&remote->catalog);
    repl__survey_soon(remote, REPL__LIST_NOTHING);
}

static int put_commit(repl_tier_log *remote, const char *key, repl_error *err)
{
    upload *up = remote->upload;
    repl__buffer body = repl__buffer_on(remote->catalog.mem);
    if (!repl__call_busy(&up->call))
        repl__put(&body, up->commit.data, up->commit.length);
    int rc = repl__call_put(&up->call, key, &body, REPL_TIER_PUT_IF_ABSENT, err);
    if (!rc) {
        note_commit(remote, false);
        up->step = CHECK_COMMIT;
    }
    return rc == REPL_EEXIST ? 0 : rc;
}

/* What was there is either an earlier attempt's commit, or a later leader's empty abort mark. */
static int check_commit(repl_tier_log *remote, const char *key, repl_error *err)
{
    repl__buffer start = repl__buffer_on(remote->catalog.mem);
    int rc = repl__call_get_some(&remote->upload->call, key, 0, 1, &start, err);
    bool aborted = start.length == 0;
    repl__buffer_release(&start);
    if (rc)
        return rc;
    note_commit(remote, aborted);
    if (aborted)
        return repl__fail(err, REPL_ECANCELED, "another leader has canceled the upload of \"%s\"",
                          key);
    return 0;
}

static int take_step(repl_tier_log *remote, repl_error *err)
{
    static const repl__object objects[] = {
        [PUT_INTENT] = REPL__OBJECT_INTENT,   [PUT_LOG] = REPL__OBJECT_LOG,
        [PUT_INDEXES] = REPL__OBJECT_INDEXES, [PUT_MANIFEST] = REPL__OBJECT_MANIFEST,
        [PUT_COMMIT] = REPL__OBJECT_COMMIT,   [CHECK_COMMIT] = REPL__OBJECT_COMMIT,
        [REMOVE_INTENT] = REPL__OBJECT_INTENT};
    upload *up = remote->upload;
    if (up->step == CLAIM || up->step == CONFIRM_CLAIM)
        return claim(remote, err);
    if (up->step == CHECK_BATCHES)
        return check_batches(remote, err);
    if (up->step == READ_FILES)
        return read_files(remote, err);
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &up->segment->facts, objects[up->step]);
    repl__buffer nothing = repl__buffer_on(remote->catalog.mem);
    uint64_t *intent_seen = &up->segment->seen[REPL__OBJECT_INTENT];
    int rc;
    switch (up->step) {
    case PUT_INTENT:
        *intent_seen = remote->catalog.generation;
        return repl__call_put(&up->call, key, &nothing, 0, err);
    case PUT_LOG:
        return put_log(remote, key, err);
    case PUT_INDEXES:
        return repl__call_put(&up->call, key, &up->indexes, 0, err);
    case PUT_MANIFEST:
        return put_manifest(remote, key, err);
    case PUT_COMMIT:
        return put_commit(remote, key, err);
    case CHECK_COMMIT:
        return check_commit(remote, key, err);
    default:
        /* The segment is safe either way, and expiry removes an intent that is left. */
        rc = repl__call_remove(&up->call, key, err);
        if (!rc)
            *intent_seen = 0;
        return rc == REPL_EAGAIN ? rc : 0;
    }
}

static int run_upload(repl_tier_log *remote, repl_error *err)
{
    upload *up = remote->upload;
    int rc = 0;
    while (up->step != DONE && !(rc = take_step(remote, err)))
        up->step++;
    bool commit_undecided =
        up->step == PUT_COMMIT ||
        (up->step == CHECK_COMMIT && !up->segment->aborted && rc != REPL_ENOTFOUND);
    if (rc == REPL_EAGAIN || commit_undecided)
        return rc;
    end_upload(remote);
    repl__retry_task_wake(&remote->expiry);
    return rc == REPL_EEND ? 0 : rc;
}

int repl__copy_run(repl__retry_task *retry, repl_error *err)
{
    repl_tier_log *remote = REPL__OWNER(retry, repl_tier_log, copy);
    for (;;) {
        int rc = remote->upload ? run_upload(remote, err) : 0;
        if (rc || !remote->leading || !remote->surveyed || remote->mode != REPL__TIER_ON ||
            repl__access_read_only(remote->tier))
            return rc;
        if ((rc = repl_log_status(remote->log, err)) || (rc = start_upload(remote, err)))
            return rc == REPL_EEND ? 0 : rc;
    }
}
