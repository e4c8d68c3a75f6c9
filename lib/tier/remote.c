/* The public calls on one partition's remote part. */
#include <inttypes.h>

#include "record/aborted.h"
#include "tier/state.h"

static void raise_ready(repl__task *task)
{
    repl_tier_log *remote = REPL__OWNER(task, repl_tier_log, notify);
    repl__event_raise(remote->engine, &remote->ready, REPL_EVENT_TIER_LOG_READY, remote);
}

static int enter_new(const repl_tier *tier, const void *subject, repl_tier_log **out,
                     repl_error *err)
{
    if (out)
        *out = NULL;
    if (!tier || !subject || !out)
        return repl__fail(err, REPL_EINVAL, "an argument is NULL");
    return repl__enter(tier->engine, err);
}

static int attach(repl_tier *tier, repl_log *log, repl_tier_log **out, repl_error *err)
{
    int rc = repl__log_permits(log, REPL__ACCESS_OWN, err);
    if (rc)
        return rc;
    if (!*tier->owner && !repl__access_read_only(tier))
        return repl__fail(err, REPL_EINVAL, "a tier that is written to needs an owner");
    if (repl__log_is_compacted(log))
        return repl__fail(err, REPL_EINVAL, "cannot tier %s: its cleanup.policy is compact",
                          repl__log_path(log));
    REPL__LIST_EACH (link, &tier->logs)
        if (REPL__OWNER(link, repl_tier_log, link)->log == log)
            return repl__fail(err, REPL_EEXIST, "%s is attached already", repl__log_path(log));
    rc = repl__tier_log_new(tier, log, NULL, out, err);
    if (rc)
        return rc;
    (*out)->notify.run = raise_ready;
    (*out)->bare = (*out)->leading = true;
    repl__purges_resume(tier);
    return 0;
}

int repl_tier_log_attach(repl_tier *tier, repl_log *log, repl_tier_log **out, repl_error *err)
{
    int rc = enter_new(tier, log, out, err);
    return rc ? rc : repl__leave(tier->engine, attach(tier, log, out, err));
}

int repl_tier_log_open(repl_tier *tier, const repl_tier_partition *partition, repl_tier_log **out,
                       repl_error *err)
{
    repl_tier_partition name;
    int rc = enter_new(tier, partition, out, err);
    if (rc)
        return rc;
    rc = repl__struct_in(&name, sizeof name, partition, sizeof name, "repl_tier_partition", err);
    if (!rc && !(rc = repl__partition_check(&name, err)) &&
        !(rc = repl__tier_log_create(tier, NULL, out, err))) {
        (*out)->notify.run = raise_ready;
        (*out)->place.name = name;
    }
    return repl__leave(tier->engine, rc);
}

void repl_tier_log_close(repl_tier_log *remote)
{
    repl_engine *engine = remote ? remote->engine : NULL;
    if (!engine || repl__enter(engine, NULL))
        return;
    repl__tier_log_free(remote);
    repl__leave(engine, 0);
}

/* The arguments of whichever call is being made. */
typedef struct arguments {
    size_t index;
    int64_t offset, timestamp;
    int32_t epoch;
    uint32_t flags;
    size_t max_bytes;
    const repl_uuid *id;
    void *info;
} arguments;

/* Repeats the attempt for as long as the engine has work that it may run itself. */
static int call(repl_tier_log *remote, int (*attempt)(repl_tier_log *, arguments *, repl_error *),
                arguments *args, repl_error *err)
{
    if (!remote)
        return repl__fail(err, REPL_EINVAL, "the tier's log is NULL");
    int rc = repl__enter(remote->engine, err);
    if (rc)
        return rc;
    while ((rc = attempt(remote, args, err)) == REPL_EAGAIN && repl__settle(remote->engine))
        continue;
    return repl__leave(remote->engine, rc);
}

static int load(repl_tier_log *remote, repl_error *err)
{
    return repl__tier_load(remote, &remote->public_wait, err);
}

int repl_tier_log_status(const repl_tier_log *remote, repl_error *err)
{
    if (!remote)
        return repl__fail(err, REPL_EINVAL, "the tier's log is NULL");
    int rc = repl__retry_task_fault(&remote->survey, err);
    if (rc || (rc = repl__retry_task_fault(&remote->copy, err)) ||
        (rc = repl__retry_task_fault(&remote->release, err)) ||
        (rc = repl__retry_task_fault(&remote->expiry, err)))
        return rc;
    if (remote->tail.fault)
        return repl__error_copy(err, remote->tail.fault);
    if (repl__has_tail(remote) && (rc = repl__retry_task_fault(&remote->tier->tails.retry, err)))
        return rc;
    return remote->damage ? repl__error_copy(err, remote->damage) : 0;
}

static int sync_log(repl_tier_log *remote, arguments *args, repl_error *err)
{
    (void)args;
    if (!remote->has_log)
        return repl__list(remote, REPL__LIST_ALL, &remote->public_wait, err);
    int rc = remote->log ? repl_log_status(remote->log, err) : load(remote, err);
    if (rc)
        return rc;
    repl__retry_task *tasks[] = {&remote->survey, &remote->copy, &remote->release, &remote->expiry};
    if (!remote->syncing) {
        remote->syncing = true;
        repl__tier_reconfigure(remote);
        for (size_t i = 0; i < REPL__COUNT(tasks); i++)
            repl__timer_stop(remote->engine, &tasks[i]->pause);
        remote->surveyed = false;
        repl__survey_soon(remote, REPL__LIST_ALL);
    }
    bool active = repl__linked(&remote->configure.link);
    for (size_t i = 0; i < REPL__COUNT(tasks); i++)
        active |= repl__retry_task_active(tasks[i]);
    if (active)
        return REPL_EAGAIN;
    remote->syncing = false;
    return repl_tier_log_status(remote, err);
}

int repl_tier_log_maintain(repl_tier_log *remote, repl_error *err)
{
    return call(remote, sync_log, NULL, err);
}

static int get_info(repl_tier_log *remote, arguments *args, repl_error *err)
{
    int rc = load(remote, err);
    if (rc)
        return rc;
    const repl__catalog *catalog = &remote->catalog;
    repl_tier_log_info info = {.size = sizeof info,
                               .layout = remote->place.layout,
                               .start_offset = repl__lineage_of(remote).start,
                               .end_offset = repl__tier_end(remote)};
    int64_t reach = repl__route_reach(catalog, info.start_offset);
    info.hole_offset = reach < info.end_offset ? reach : -1;
    info.segment_count = catalog->finished_count;
    for (size_t i = 0; i < catalog->finished_count; i++)
        info.length_bytes += catalog->segments[i]->facts.length_bytes;
    return repl__struct_out(args->info, &info, sizeof info, err);
}

int repl_tier_log_describe(repl_tier_log *remote, repl_tier_log_info *info, repl_error *err)
{
    return call(remote, get_info, &(arguments){.info = info}, err);
}

static int export_segment(const repl__remote_segment *segment, void *out, repl_error *err)
{
    const repl__facts *facts = &segment->facts;
    repl_tier_segment info = {.size = sizeof info,
                              .flags = (segment->in_use ? REPL_TIER_SEGMENT_IN_USE : 0U) |
                                       (facts->has_aborts ? REPL_TIER_SEGMENT_HAS_ABORTS : 0U),
                              .id = facts->id,
                              .start_offset = facts->start,
                              .end_offset = facts->end,
                              .max_timestamp = facts->max_timestamp,
                              .length_bytes = facts->length_bytes,
                              .first_epoch = facts->first_epoch,
                              .last_epoch = facts->last_epoch};
    return repl__struct_out(out, &info, sizeof info, err);
}

static int get_segment(repl_tier_log *remote, arguments *args, repl_error *err)
{
    int rc = load(remote, err);
    if (rc)
        return rc;
    if (args->index >= remote->catalog.finished_count)
        return REPL_EEND;
    return export_segment(remote->catalog.segments[args->index], args->info, err);
}

int repl_tier_log_segment_at(repl_tier_log *remote, size_t index, repl_tier_segment *segment,
                             repl_error *err)
{
    return call(remote, get_segment, &(arguments){.index = index, .info = segment}, err);
}

static int find_segment(repl_tier_log *remote, arguments *args, repl_error *err)
{
    int rc = load(remote, err);
    if (rc)
        return rc;
    const repl__catalog *catalog = &remote->catalog;
    const repl__stretch *stretch = repl__route_from(catalog, args->offset);
    if (stretch && repl__segment_holds(stretch->segment, args->epoch, args->offset))
        return export_segment(stretch->segment, args->info, err);
    for (size_t i = 0; i < catalog->finished_count; i++)
        if (repl__segment_holds(catalog->segments[i], args->epoch, args->offset) &&
            repl__segment_readable(catalog, catalog->segments[i]))
            return export_segment(catalog->segments[i], args->info, err);
    return repl__fail_at(err, REPL_ENOTFOUND, NULL, -1, args->offset,
                         "no segment in the tier has it in epoch %" PRId32, args->epoch);
}

int repl_tier_log_find_segment(repl_tier_log *remote, int32_t leader_epoch, int64_t offset,
                               repl_tier_segment *segment, repl_error *err)
{
    return call(remote, find_segment,
                &(arguments){.epoch = leader_epoch, .offset = offset, .info = segment}, err);
}

/* The bytes are copied, so that an idle handle holds no room in the cache. */
static int get_index(repl_tier_log *remote, arguments *args, repl_error *err)
{
    int rc = load(remote, err);
    if (rc)
        return rc;
    repl__remote_segment *segment = repl__catalog_get(&remote->catalog, args->id);
    if (!segment || !segment->finished || !segment->has_epochs)
        return repl__fail(err, REPL_ENOTFOUND, "the tier has no segment with that id");
    repl__cursor index;
    rc = repl__segment_index(remote, segment, args->flags, REPL__LANE_CATALOG, &remote->index_hold,
                             &index, err);
    if (rc)
        return rc;
    repl__buffer_clear(&remote->lent);
    repl__put(&remote->lent, index.at, repl__cursor_left(&index));
    repl__hold_release(&remote->index_hold);
    return remote->lent.failed ? repl__fail_memory(err) : 0;
}

static int lend(const repl_tier_log *remote, int rc, const uint8_t **data, size_t *length)
{
    *data = rc ? NULL : remote->lent.data;
    *length = rc ? 0 : remote->lent.length;
    return rc;
}

int repl_tier_log_get_index(repl_tier_log *remote, const repl_uuid *segment_id, uint32_t kind,
                            const uint8_t **data, size_t *length, repl_error *err)
{
    if (!segment_id || !data || !length || kind >= REPL__TIER_INDEX_KINDS)
        return repl__fail(err, REPL_EINVAL, "an argument is NULL, or the kind of index is unknown");
    int rc = call(remote, get_index, &(arguments){.id = segment_id, .flags = kind}, err);
    return lend(remote, rc, data, length);
}

static int drop_aborted(repl_tier_log *remote, const repl__tier_records *records, repl_error *err)
{
    repl__buffer *batches = &remote->lent;
    repl__aborted aborted = repl__aborted_on(batches->mem, remote->engine->hash_seed);
    int rc = 0;
    for (size_t i = 0; !rc && i < records->abort_count; i++)
        if (repl__aborted_add(&aborted, records->aborts[i].producer_id,
                              records->aborts[i].first_offset))
            rc = repl__fail_memory(err);
    size_t kept = 0;
    for (size_t at = 0, size = 0; !rc && at < batches->length; at += size) {
        bool is_aborted = false;
        size = repl__batch_size(batches->data + at);
        rc = repl__aborted_check(&aborted, batches->data + at, &is_aborted, err);
        if (!is_aborted) {
            memmove(batches->data + kept, batches->data + at, size);
            kept += size;
        }
    }
    batches->length = kept;
    repl__aborted_release(&aborted);
    return rc;
}

/* Leaves the batches in remote->lent. */
static int read_batches(repl_tier_log *remote, arguments *args, repl_error *err)
{
    int rc = load(remote, err);
    if (rc)
        return rc;
    repl__tier_query query = {.offset = args->offset,
                              .end_offset = INT64_MAX,
                              .max_bytes = args->max_bytes,
                              .at_least_one = true,
                              .committed = args->flags & REPL_TIER_COMMITTED};
    repl__tier_records records;
    if (query.offset >= repl__tier_end(remote))
        return REPL_EEND;
    rc = repl__read_into(remote, &query, &records, &remote->lent, err);
    if (rc)
        return rc;
    args->offset = records.next_offset;
    if (!records.length)
        return REPL_EEND;
    return records.abort_count ? drop_aborted(remote, &records, err) : 0;
}

int repl_tier_log_read(repl_tier_log *remote, int64_t *offset, uint32_t flags, size_t max_bytes,
                       const uint8_t **data, size_t *length, repl_error *err)
{
    if (!data || !length || !offset || flags & ~(uint32_t)REPL_TIER_COMMITTED)
        return repl__fail(err, REPL_EINVAL, "an argument is NULL, or a flag is unknown");
    arguments args = {.offset = *offset, .max_bytes = max_bytes, .flags = flags};
    int rc = call(remote, read_batches, &args, err);
    if (!rc || rc == REPL_EEND)
        *offset = args.offset;
    return lend(remote, rc, data, length);
}

static int find_time(repl_tier_log *remote, arguments *args, repl_error *err)
{
    int rc = load(remote, err);
    return rc ? rc
              : repl__read_time(remote, args->timestamp, repl__tier_end(remote), &args->offset,
                                &args->timestamp, err);
}

int repl_tier_log_find_time(repl_tier_log *remote, int64_t timestamp, int64_t *offset,
                            int64_t *found_timestamp, repl_error *err)
{
    if (!offset || timestamp < 0)
        return repl__fail(err, REPL_EINVAL, "offset is NULL, or the timestamp is negative");
    arguments args = {.timestamp = timestamp};
    int rc = call(remote, find_time, &args, err);
    *offset = rc ? -1 : args.offset;
    if (found_timestamp)
        *found_timestamp = rc ? -1 : args.timestamp;
    return rc;
}
