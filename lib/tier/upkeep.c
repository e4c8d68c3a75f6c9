/* Joins a log to the tier: its role, its mode, and the survey, which lists the tier and makes sure
 * that it belongs with the log before anything is copied or deleted. */
#include <inttypes.h>

#include "log/names.h"
#include "tier/salvage.h"
#include "tier/state.h"

/* A listing of new markers misses those of a deposed leader, so now and then all are listed. */
#define FRUITLESS_LISTINGS 8

int32_t repl__writer_epoch(const repl_tier_log *remote)
{
    if (remote->leader_epoch >= 0)
        return remote->leader_epoch;
    return REPL__MAX(repl__epochs_newest(repl__log_epochs(remote->log)), 0);
}

int64_t repl__segment_time(const repl__segment_info *info)
{
    return info->max_timestamp >= 0 ? info->max_timestamp : info->modified_ms;
}

bool repl__log_is_compacted(const repl_log *log)
{
    return repl__log_setting(log, REPL__CLEANUP_POLICY) & REPL__POLICY_COMPACT;
}

bool repl__tier_enabled(const repl_tier_log *remote)
{
    const repl_log *log = remote->log;
    if (!log || repl__log_is_compacted(log) || repl__uuid_is_zero(repl__log_topic_id(log)))
        return false;
    return repl__log_setting(log, REPL__REMOTE_STORAGE_ENABLE) ||
           (remote->bare && !repl__log_setting(log, REPL__REMOTE_DELETE_ON_DISABLE));
}

/* Remote data outlasts a setting that merely stops asking for it. */
static repl__tier_mode wanted_mode(const repl_tier_log *remote)
{
    const repl_log *log = remote->log;
    if (repl__tier_enabled(remote))
        return repl__log_setting(log, REPL__REMOTE_COPY_DISABLE) ? REPL__TIER_NO_COPY
                                                                 : REPL__TIER_ON;
    if (!log || repl__uuid_is_zero(repl__log_topic_id(log)))
        return REPL__TIER_OFF;
    bool deletes = repl__log_setting(log, REPL__REMOTE_DELETE_ON_DISABLE) &&
                   !repl__log_setting(log, REPL__REMOTE_STORAGE_ENABLE);
    if (repl__log_is_tiered(log))
        return deletes ? REPL__TIER_DRAINING : REPL__TIER_NO_COPY;
    /* A follower drops its mark at once, and may then be the one to finish the deleting. */
    return deletes && remote->leading && !remote->drained ? REPL__TIER_DRAINING : REPL__TIER_OFF;
}

void repl__survey_soon(repl_tier_log *remote, repl__listing_kind kind)
{
    remote->survey_listing = REPL__MAX(remote->survey_listing, kind);
    repl__retry_task_wake(&remote->survey);
}

static void stop_writing(repl_tier_log *remote)
{
    repl__copy_stop(remote);
    repl__release_stop(remote);
    repl__expiry_stop(remote);
    repl__tail_forget(remote);
    repl__cleanup_soon(&remote->tier->tails);
    repl__comparison_stop(&remote->proof);
    repl__wait_cancel(&remote->survey_wait);
    repl__wait_cancel(&remote->owner_wait);
    repl__retry_task_stop(&remote->survey);
    remote->survey_listing = REPL__LIST_NOTHING;
    remote->surveyed = false;
}

static void stop_reading(repl_tier_log *remote)
{
    repl__readings_drop(remote);
    repl__wait_cancel(&remote->offsets_wait);
    repl__wait_cancel(&remote->seam_wait);
    repl__readers_wake(remote);
}

static void start_role(repl_tier_log *remote)
{
    stop_writing(remote);
    if (remote->mode != REPL__TIER_OFF)
        repl__survey_soon(remote, remote->leading ? REPL__LIST_ALL : REPL__LIST_NOTHING);
    repl__tail_changed(remote);
}

static void change_mode(repl_tier_log *remote, repl__tier_mode mode)
{
    remote->mode = mode;
    start_role(remote);
    if (mode == REPL__TIER_OFF) {
        stop_reading(remote);
        repl__rebuild_stop(remote);
        repl__resume_stop(remote);
        repl__listing_stop(remote);
        repl__timer_stop(remote->engine, &remote->interval);
        return;
    }
    if (mode != REPL__TIER_DRAINING)
        repl__log_set_tiered(remote->log, true);
    remote->deletion_limit = 0;
    repl__log_set_deletion_limit(remote->log, 0);
    repl__timer_start(remote->engine, &remote->interval,
                      repl__setting(remote->engine, REPL__REMOTE_TASK_INTERVAL_MS));
}

static void follow_settings(repl_tier_log *remote)
{
    repl_log *log = remote->log;
    if (!remote->log_loaded && repl_log_status(log, NULL))
        return;
    remote->log_loaded = true;
    if (remote->bare && repl__uuid_is_zero(repl__log_topic_id(log))) {
        repl_uuid id;
        repl__random_uuid(remote->engine, &id);
        repl__log_set_topic_id(log, &id);
    }
    remote->place.name.topic_id = *repl__log_topic_id(log);
    repl__tier_mode mode = wanted_mode(remote);
    if (mode == REPL__TIER_DRAINING && !remote->leading) {
        repl__log_raise_start(log, repl__log_offsets_of(log)->local_start);
        repl__log_set_tiered(log, false);
        mode = REPL__TIER_OFF;
    }
    if (mode != remote->mode)
        change_mode(remote, mode);
}

static void run_configure(repl__task *task)
{
    repl_tier_log *remote = REPL__OWNER(task, repl_tier_log, configure);
    if (!remote->log)
        return;
    follow_settings(remote);
    if (remote->mode != REPL__TIER_OFF)
        repl__survey_soon(remote, REPL__LIST_NOTHING);
    if (remote->syncing)
        repl__task_post(remote->engine, remote->wake);
}

void repl__tier_reconfigure(repl_tier_log *remote)
{
    repl__task_post(remote->engine, &remote->configure);
}

static void change_role(repl_tier_log *remote, bool leading, int32_t leader_epoch)
{
    remote->leading = leading;
    remote->leader_epoch = leader_epoch;
    remote->drained = false;
    stop_reading(remote);
    repl__rebuild_stop(remote);
    repl__resume_stop(remote);
    start_role(remote);
    repl__tier_reconfigure(remote);
}

void repl__tier_lead(repl_tier_log *remote, int32_t leader_epoch)
{
    if (!remote->leading || remote->leader_epoch != leader_epoch)
        change_role(remote, true, leader_epoch);
}

void repl__tier_follow(repl_tier_log *remote)
{
    change_role(remote, false, -1);
}

/* Kafka's buckets have no floors, so there the first segment gives the start, as it does in Kafka.
 * Elsewhere a hole is never a reason to raise it: the bucket may just be the wrong one. */
static int adopt_start(repl_tier_log *remote, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    repl__lineage lineage = repl__lineage_of(remote);
    int64_t start = repl__catalog_floor(catalog, &lineage);
    if (remote->place.layout != REPL_TIER_LAYOUT_LIBREPL && catalog->route_count && !remote->damage)
        start = REPL__MAX(start, REPL__MIN(catalog->route[0].start, lineage.local_start));
    int64_t reach = repl__route_reach(catalog, start);
    if (reach < lineage.local_start && remote->mode != REPL__TIER_DRAINING)
        return repl__fail_hole(remote, reach, err);
    repl__log_raise_start(remote->log, start);
    return 0;
}

/* With no owner in sight, the tier may be an empty stand-in for the right one. */
static int check_owner_present(repl_tier_log *remote, repl_error *err)
{
    repl_tier *tier = remote->tier;
    if (repl__access_is_claimed(tier) || repl__access_read_only(tier) ||
        !repl__access_was_used(tier)) {
        repl__wait_cancel(&remote->owner_wait);
        return 0;
    }
    return repl__access_write(tier, &remote->owner_wait, err);
}

static int survey_as_leader(repl_tier_log *remote, repl_error *err)
{
    bool drains = remote->mode == REPL__TIER_DRAINING;
    int rc = drains ? 0 : repl__history_prove(remote, err);
    if (!rc && !drains && !(rc = repl_log_status(remote->log, err)))
        rc = repl__history_adopt(remote, err);
    if (rc || (rc = repl__route(remote, err)) || (rc = adopt_start(remote, err)))
        return rc;
    return check_owner_present(remote, err);
}

static int list_as_wished(repl_tier_log *remote, repl_error *err)
{
    /* A wish for a listing that comes while one runs is met by the next. */
    while (remote->survey_listing || remote->survey_wait.answered ||
           repl__linked(&remote->survey_wait.link)) {
        if (!remote->survey_wait.answered && !repl__linked(&remote->survey_wait.link)) {
            remote->running_listing = remote->survey_listing;
            remote->survey_listing = REPL__LIST_NOTHING;
        }
        int rc = repl__list(remote, remote->running_listing, &remote->survey_wait, err);
        if (rc && rc != REPL_EAGAIN)
            remote->survey_listing = REPL__MAX(remote->survey_listing, remote->running_listing);
        if (rc)
            return rc;
    }
    return 0;
}

static int run_survey(repl__retry_task *retry, repl_error *err)
{
    repl_tier_log *remote = REPL__OWNER(retry, repl_tier_log, survey);
    if (remote->mode == REPL__TIER_OFF ||
        (!*remote->tier->owner && !repl__access_read_only(remote->tier)))
        return 0;
    int rc = list_as_wished(remote, err);
    if (rc || (rc = repl_log_status(remote->log, err)))
        return rc;
    if (repl__access_is_claimed(remote->tier))
        repl__log_note_tier_seen(remote->log);
    if (!remote->loaded)
        return 0;
    /* The log has grown, so segments that reached past its end may fit now. */
    repl__catalog_changed(&remote->catalog);
    rc = remote->leading ? survey_as_leader(remote, err) : 0;
    remote->surveyed = remote->leading && !rc;
    if (rc && rc != REPL_EAGAIN)
        remote->survey_listing = REPL__LIST_ALL;
    if (rc || (rc = repl__route(remote, err)))
        return rc;
    remote->deletion_limit = REPL__MIN(remote->deletion_limit, remote->catalog.covered);
    repl__log_set_deletion_limit(remote->log, remote->deletion_limit);
    repl__retry_task_wake(&remote->copy);
    repl__retry_task_wake(&remote->release);
    repl__retry_task_wake(&remote->expiry);
    repl__tail_changed(remote);
    if (remote->catalog.count || remote->durable_start)
        repl__cleanup_soon(&remote->tier->tails);
    return 0;
}

static void interval_passed(repl__timer *timer)
{
    repl_tier_log *remote = REPL__OWNER(timer, repl_tier_log, interval);
    repl__timer_start(remote->engine, timer,
                      repl__setting(remote->engine, REPL__REMOTE_TASK_INTERVAL_MS));
    repl__tier_reconfigure(remote);
    repl__age_damage(remote);
    bool others_copy = !remote->leading || repl__access_read_only(remote->tier);
    if (others_copy && !repl__retry_task_active(&remote->survey) && repl__release_waits(remote))
        repl__survey_soon(remote, ++remote->fruitless_listings % FRUITLESS_LISTINGS
                                      ? REPL__LIST_NEW
                                      : REPL__LIST_ALL);
}

static void chore_ended(repl_tier_log *remote, const repl__retry_task *retry, const char *activity,
                        bool fault_changed)
{
    repl_error fault = REPL__ERROR_INIT;
    remote->tier->tails.errors += retry == &remote->copy && retry->failures;
    const repl_tier_partition *name = &remote->place.name;
    if (fault_changed && repl__retry_task_fault(retry, &fault))
        repl__say(remote->engine, REPL_LEVEL_WARNING, "%s-%" PRId32 ": %s is stalled: %s",
                  name->topic, name->partition, activity, fault.message);
    else if (fault_changed)
        repl__say(remote->engine, REPL_LEVEL_INFO, "%s-%" PRId32 ": %s goes on", name->topic,
                  name->partition, activity);
    if (fault_changed && remote->bare)
        repl__event_raise(remote->engine, &remote->fault, REPL_EVENT_TIER_LOG_FAULT, remote);
    if (remote->syncing)
        repl__task_post(remote->engine, remote->wake);
}

static void survey_ended(repl__retry_task *retry, bool fault_changed)
{
    chore_ended(REPL__OWNER(retry, repl_tier_log, survey), retry, "tiering", fault_changed);
}

static void copy_ended(repl__retry_task *retry, bool fault_changed)
{
    chore_ended(REPL__OWNER(retry, repl_tier_log, copy), retry, "copying to the tier",
                fault_changed);
}

static void release_ended(repl__retry_task *retry, bool fault_changed)
{
    chore_ended(REPL__OWNER(retry, repl_tier_log, release), retry, "local retention",
                fault_changed);
}

static void expiry_ended(repl__retry_task *retry, bool fault_changed)
{
    chore_ended(REPL__OWNER(retry, repl_tier_log, expiry), retry, "remote retention",
                fault_changed);
}

static void leave_log(repl_tier_log *remote)
{
    repl__log_unwatch(&remote->watcher);
    repl__task_cancel(&remote->configure);
    change_mode(remote, REPL__TIER_OFF);
    if (remote->log)
        repl__log_set_remote(remote->log, NULL);
    remote->log = NULL;
}

static void log_became_ready(repl_tier_log *remote)
{
    if (!remote->log_loaded)
        repl__tier_reconfigure(remote);
    if (remote->bare)
        repl__task_post(remote->engine, remote->wake);
    repl__retry_task *tasks[] = {&remote->survey, &remote->copy, &remote->release, &remote->expiry};
    for (size_t i = 0; i < REPL__COUNT(tasks); i++)
        if (tasks[i]->waiting)
            repl__retry_task_wake(tasks[i]);
    repl__readings_resume(remote);
}

static void note_progress(repl_tier_log *remote, uint32_t changes)
{
    if (changes & REPL__LOG_AT_LIMIT && !remote->release.waiting)
        repl__retry_task_wake(&remote->release);
    /* A successor would not repeat a DeleteRecords, so its floor is stored without delay. */
    int64_t durable_start = repl__log_offsets_of(remote->log)->durable_start;
    bool start_moved = changes & REPL__LOG_DURABLE && durable_start != remote->durable_start;
    if (start_moved)
        remote->durable_start = durable_start;
    bool first_records = changes & remote->watcher.mask & REPL__LOG_END;
    if (first_records)
        remote->watcher.mask &= ~(uint32_t)REPL__LOG_END;
    if (remote->leading && (start_moved || first_records))
        repl__survey_soon(remote, REPL__LIST_NOTHING);
    repl__tail_changed(remote);
}

/* Nothing here calls into the log. */
static void log_changed(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    (void)log;
    repl_tier_log *remote = REPL__OWNER(watcher, repl_tier_log, watcher);
    if (changes & REPL__LOG_CLOSING) {
        leave_log(remote);
        return;
    }
    if (changes & (REPL__LOG_TRUNCATED | REPL__LOG_START))
        repl__catalog_changed(&remote->catalog);
    if (changes & REPL__LOG_TRUNCATED) {
        remote->deletion_limit = 0;
        repl__history_forget(remote);
        stop_reading(remote);
        start_role(remote);
    }
    if (remote->mode != REPL__TIER_OFF)
        note_progress(remote, changes);
    if (changes & (REPL__LOG_READY | REPL__LOG_OFFLINE))
        log_became_ready(remote);
    if (changes & (REPL__LOG_ROLLED | REPL__LOG_STABLE) && remote->surveyed &&
        !remote->copy.waiting)
        repl__retry_task_wake(&remote->copy);
}

/* A directory that is not named as Kafka names them counts as partition 0. */
static int name_after(repl_tier_partition *name, const char *path, repl_error *err)
{
    repl__partition_name parsed;
    if (!repl__partition_name_parse(repl__path_name(path), &parsed))
        parsed = (repl__partition_name){.topic = repl__span_of(repl__path_name(path))};
    if (!repl__topic_name_valid(parsed.topic))
        return repl__fail(err, REPL_EINVAL,
                          "cannot tier %s: the directory's name is not 1 to 249 letters, digits, "
                          "dots, hyphens and underscores",
                          path);
    memcpy(name->topic, parsed.topic.data, parsed.topic.length);
    name->partition = parsed.partition;
    return 0;
}

int repl__tier_log_create(repl_tier *tier, repl__task *wake, repl_tier_log **out, repl_error *err)
{
    const repl_allocator *mem = repl__tier_memory(tier);
    repl_tier_log *remote = repl__calloc(mem, 1, sizeof *remote);
    if (!remote)
        return repl__fail_memory(err);
    remote->tier = tier;
    remote->engine = tier->engine;
    remote->place.name.size = sizeof remote->place.name;
    remote->wake = wake ? wake : &remote->notify;
    remote->configure.run = run_configure;
    remote->interval.fire = interval_passed;
    remote->leader_epoch = -1;
    remote->release_base = remote->tail.uploaded = -1;
    repl__listing_init(remote);
    repl__retry_task_init(&remote->survey, tier->engine, run_survey, survey_ended);
    repl__retry_task_init(&remote->copy, tier->engine, repl__copy_run, copy_ended);
    repl__retry_task_init(&remote->release, tier->engine, repl__release_run, release_ended);
    repl__retry_task_init(&remote->expiry, tier->engine, repl__expiry_run, expiry_ended);
    remote->survey_wait.waiter = remote->owner_wait.waiter = &remote->survey.task;
    remote->copy_wait.waiter = &remote->copy.task;
    remote->offsets_wait.waiter = remote->public_wait.waiter = remote->wake;
    repl__log_reads_init(remote);
    remote->index_hold = repl__hold_on(&tier->cache, remote->wake);
    remote->lent = remote->replayed.snapshot = repl__buffer_on(mem);
    repl__list_init(&remote->readings);
    repl__list_append(&tier->logs, &remote->link);
    *out = remote;
    return 0;
}

void repl__tier_log_free(repl_tier_log *remote)
{
    repl_tier *tier = remote->tier;
    remote->wake = &remote->notify;
    leave_log(remote);
    repl__task_cancel(&remote->notify);
    repl__task_cancel(&remote->wake_readers);
    repl__event_cancel(&remote->ready);
    repl__event_cancel(&remote->fault);
    repl__wait_cancel(&remote->public_wait);
    repl__hold_release(&remote->index_hold);
    repl__buffer_release(&remote->lent);
    repl__salvage_stop(remote);
    repl__unlink(&remote->link);
    repl__free(repl__tier_memory(tier), remote);
    repl__tier_close_if_unused(tier);
}

int repl__tier_log_new(repl_tier *tier, repl_log *log, repl__task *wake, repl_tier_log **out,
                       repl_error *err)
{
    repl_tier_partition name = {.size = sizeof name};
    int rc = name_after(&name, repl__log_path(log), err);
    if (rc || (rc = repl__tier_log_create(tier, wake, out, err)))
        return rc;
    repl_tier_log *remote = *out;
    remote->place.name = name;
    remote->log = log;
    remote->has_log = true;
    remote->watcher.mask = REPL__LOG_START | REPL__LOG_TRUNCATED | REPL__LOG_READY |
                           REPL__LOG_OFFLINE | REPL__LOG_ROLLED | REPL__LOG_CLOSING |
                           REPL__LOG_AT_LIMIT | REPL__LOG_DURABLE;
    remote->watcher.changed = log_changed;
    repl__log_watch(log, &remote->watcher);
    repl__log_set_remote(log, &remote->seam);
    repl__tier_reconfigure(remote);
    return 0;
}

int repl__tier_offsets(repl_tier_log *remote, int64_t *last_tiered, int64_t *first_pending,
                       repl_error *err)
{
    *last_tiered = *first_pending = -1;
    if (!remote->log_loaded || wanted_mode(remote) == REPL__TIER_OFF)
        return 0;
    int rc = remote->leading && !remote->surveyed
                 ? repl__list(remote, REPL__LIST_ALL, &remote->offsets_wait, err)
                 : 0;
    if (rc || (rc = repl__tier_load(remote, &remote->offsets_wait, err)))
        return rc;
    *first_pending = remote->catalog.covered;
    if (*first_pending > repl__lineage_of(remote).start)
        *last_tiered = *first_pending - 1;
    return 0;
}
