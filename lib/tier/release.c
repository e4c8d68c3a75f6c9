/* Lets the log delete a local segment. That happens only when retention asks for it, and the tier's
 * copy has just been read back and matches: a commit alone says that a copy was good once. */
#include <inttypes.h>

#include "tier/state.h"

/* How many task intervals pass before a segment that was found damaged is tried again. */
#define DAMAGE_INTERVALS 10

void repl__note_damage(repl_tier_log *remote, repl__remote_segment *segment,
                       const repl_error *cause)
{
    segment->damaged = true;
    remote->damage_intervals = DAMAGE_INTERVALS;
    repl__catalog_changed(&remote->catalog);
    if (remote->log)
        repl__say(remote->engine, REPL_LEVEL_ERROR,
                  "%s-%" PRId32 ": the tier's copy of offsets %" PRId64 " to %" PRId64
                  " is damaged: %s",
                  remote->place.name.topic, remote->place.name.partition, segment->facts.start,
                  segment->facts.end - 1, cause->message);
}

void repl__age_damage(repl_tier_log *remote)
{
    if (!remote->damage_intervals || --remote->damage_intervals)
        return;
    for (size_t i = 0; i < remote->catalog.count; i++)
        remote->catalog.segments[i]->damaged = false;
    repl__catalog_changed(&remote->catalog);
}

/* An append that needs room under repl.disk.max.bytes cannot wait for a download. */
static int64_t wanted_end(const repl_tier_log *remote)
{
    bool drops_oldest = repl__setting(remote->engine, REPL__DISK_MAX_BYTES) >= 0 &&
                        repl__setting(remote->engine, REPL__DISK_FULL_POLICY);
    return drops_oldest ? INT64_MAX : repl__log_expired_end(remote->log);
}

/* The oldest segment that is not released yet, or REPL_EEND if that one is to stay. */
static int next_due(repl_tier_log *remote, repl__segment_info *info, repl_error *err)
{
    repl_log *log = remote->log;
    int rc = repl_log_status(log, err);
    if (rc)
        return rc;
    int64_t offset = REPL__MAX(remote->deletion_limit, repl__log_offsets_of(log)->local_start);
    size_t index = repl__log_segment_at(log, offset);
    if (index + 1 >= repl__log_segment_count(log))
        return REPL_EEND;
    rc = repl__log_segment(log, index, info, err);
    return rc || info->next_offset <= wanted_end(remote) ? rc : REPL_EEND;
}

bool repl__release_waits(repl_tier_log *remote)
{
    repl__segment_info info;
    return next_due(remote, &info, NULL) == 0;
}

static int fail_damaged(const repl_tier_log *remote, const repl__remote_segment *segment,
                        repl_error *err)
{
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &segment->facts, REPL__OBJECT_LOG);
    return repl__fail(err, REPL_ECORRUPT,
                      "the local copy is kept, because the segment \"%s\" in the tier is damaged",
                      key);
}

/* Readers may later be given any remote segment that fits the log's epochs, so each is compared.
 * REPL_EEND when none is left. */
static int compare_next(repl_tier_log *remote, const repl__segment_info *local, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    const repl__remote_segment *damaged = NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *segment = catalog->segments[i];
        repl__stretch shared = repl__overlap(remote, segment);
        shared.start = REPL__MAX(shared.start, local->base_offset);
        shared.end = REPL__MIN(shared.end, local->next_offset);
        if (shared.start >= shared.end)
            continue;
        if (segment->differs)
            return repl__history_fault(remote, err);
        if (segment->damaged)
            damaged = segment;
        if (segment->damaged || segment->compared_in == remote->release_round ||
            catalog->covered < local->next_offset)
            continue;
        segment->compared_in = remote->release_round;
        return repl__comparison_start(&remote->release_comparison, remote, shared, local,
                                      &remote->release.task, err);
    }
    bool lacks_copy = damaged && catalog->covered < local->next_offset;
    return lacks_copy ? fail_damaged(remote, damaged, err) : REPL_EEND;
}

/* REPL_EEND when there is no more to do. */
static int take_step(repl_tier_log *remote, repl_error *err)
{
    if (remote->release_comparison)
        return repl__comparison_run(&remote->release_comparison, err);
    if (!remote->loaded || (remote->leading && !remote->surveyed) ||
        remote->mode == REPL__TIER_DRAINING)
        return REPL_EEND;
    repl__segment_info local;
    int rc = next_due(remote, &local, err);
    if (rc || (rc = repl__route(remote, err)))
        return rc;
    if (local.base_offset != remote->release_base) {
        remote->release_base = local.base_offset;
        remote->release_round++;
    }
    rc = compare_next(remote, &local, err);
    /* A leader copies a damaged segment again, and stops at another history. */
    if (rc && rc != REPL_EEND && remote->leading)
        repl__survey_soon(remote, REPL__LIST_NOTHING);
    if (rc != REPL_EEND || remote->catalog.covered < local.next_offset)
        return rc;
    remote->fruitless_listings = 0;
    remote->deletion_limit = local.next_offset;
    repl__log_set_deletion_limit(remote->log, remote->deletion_limit);
    return 0;
}

int repl__release_run(repl__retry_task *retry, repl_error *err)
{
    repl_tier_log *remote = REPL__OWNER(retry, repl_tier_log, release);
    int rc;
    while (!(rc = take_step(remote, err)))
        continue;
    if (rc != REPL_EAGAIN)
        remote->release_base = -1;
    return rc == REPL_EEND ? 0 : rc;
}

void repl__release_stop(repl_tier_log *remote)
{
    repl__comparison_stop(&remote->release_comparison);
    repl__retry_task_stop(&remote->release);
    remote->release_base = -1;
}
