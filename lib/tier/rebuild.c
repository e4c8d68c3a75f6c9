/* A follower takes its epochs and producer state from a remote segment. Both are downloaded and
 * checked before anything local changes, and the log's reset then installs them in one step.
 *
 * The local records that the reset drops are kept unless the tier has the same, undamaged: a leader
 * that was put back from a copy may have written others under the same epoch. */
#include <inttypes.h>

#include "log/kept.h"
#include "log/producer_snapshot.h"
#include "tier/state.h"

typedef struct repl__rebuild {
    int32_t epoch;
    int64_t offset;
    bool relisted, has_epochs, ready;
    struct repl__comparison *comparison;
    repl__remote_segment *compared; /* With the log, from checked_end to comparison_end. */
    int64_t checked_end, comparison_end;
    int64_t unmatched_end; /* The tier has a good copy of the log from here to checked_end. */
    repl__wait wait;
    repl__hold hold;
    repl__remote_segment *segment;
    repl__epochs epochs;
    repl__buffer snapshot;
    repl_error unusable; /* Why the last segment could not be used. */
} rebuild;

void repl__rebuild_stop(repl_tier_log *remote)
{
    rebuild *work = remote->rebuild;
    if (!work)
        return;
    remote->rebuild = NULL;
    for (size_t i = 0; i < remote->catalog.count; i++)
        remote->catalog.segments[i]->rejected = false;
    repl__comparison_stop(&work->comparison);
    repl__segment_hold(remote->catalog.mem, &work->compared, NULL);
    repl__wait_cancel(&work->wait);
    repl__hold_release(&work->hold);
    repl__segment_hold(remote->catalog.mem, &work->segment, NULL);
    repl__epochs_release(&work->epochs, remote->catalog.mem);
    repl__buffer_release(&work->snapshot);
    repl__free(remote->catalog.mem, work);
}

void repl__tier_rebuild_reject(repl_tier_log *remote)
{
    rebuild *work = remote->rebuild;
    if (!work || !work->segment)
        return;
    work->segment->rejected = true;
    work->has_epochs = work->ready = false;
    repl__hold_release(&work->hold);
    repl__segment_hold(remote->catalog.mem, &work->segment, NULL);
}

/* If only a segment that straddles a divergence holds the offset, the one after it will do. The
 * newest writer's is the likeliest to be of the leader's lineage. */
static repl__remote_segment *choose(const repl__catalog *catalog, const rebuild *work)
{
    repl__remote_segment *holder = NULL;
    repl__remote_segment *successor = NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *segment = catalog->segments[i];
        const repl__facts *facts = &segment->facts;
        if (segment->rejected || !repl__segment_readable(catalog, segment))
            continue;
        int32_t epoch =
            work->epoch >= 0 ? work->epoch : repl__epochs_at(&segment->epochs, work->offset);
        repl__remote_segment **best = NULL;
        if (repl__segment_holds(segment, epoch, work->offset))
            best = &holder;
        else if (work->relisted && facts->start == work->offset + 1)
            best = &successor;
        if (best && (!*best || facts->writer_epoch > (*best)->facts.writer_epoch))
            *best = segment;
    }
    return holder ? holder : successor;
}

static int take_epochs(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    const repl__facts *facts = &work->segment->facts;
    repl__cursor text;
    int rc = repl__segment_index(remote, work->segment, REPL_TIER_INDEX_EPOCHS, REPL__LANE_CATALOG,
                                 &work->hold, &text, err);
    if (!rc)
        rc = repl__epochs_parse(&work->epochs, remote->catalog.mem,
                                (repl__span){(const char *)text.at, repl__cursor_left(&text)}, err);
    if (rc)
        return rc;
    repl__epochs_cut_end(&work->epochs, facts->end);
    if (repl__epochs_newest(&work->epochs) != facts->last_epoch)
        return repl__fail(err, REPL_ECORRUPT, "its epochs do not end in the segment's last");
    work->has_epochs = true;
    return 0;
}

/* A missing snapshot is damage: it must not pass for "no producers". */
static int take_snapshot(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    repl__cursor bytes;
    int rc = repl__segment_index(remote, work->segment, REPL_TIER_INDEX_PRODUCERS,
                                 REPL__LANE_CATALOG, &work->hold, &bytes, err);
    if (rc)
        return rc;
    repl__producers producers = repl__producers_on(remote->catalog.mem, remote->engine->hash_seed);
    rc = repl__producer_snapshot_parse(&producers, bytes.at, repl__cursor_left(&bytes), err);
    repl__producers_release(&producers);
    if (rc)
        return rc;
    repl__buffer_clear(&work->snapshot);
    repl__put(&work->snapshot, bytes.at, repl__cursor_left(&bytes));
    repl__hold_release(&work->hold);
    work->ready = !work->snapshot.failed;
    return work->ready ? 0 : repl__fail_memory(err);
}

static int find_segment(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    for (;;) {
        if (remote->loaded && !repl__linked(&work->wait.link) && !work->wait.answered)
            repl__segment_hold(remote->catalog.mem, &work->segment, choose(&remote->catalog, work));
        if (work->segment)
            return 0;
        if (work->relisted)
            return repl__fail_at(err, REPL_ENOTFOUND, NULL, -1, work->offset,
                                 "the tier has no usable segment of %s-%" PRId32 "%s%s",
                                 remote->place.name.topic, remote->place.name.partition,
                                 work->unusable.code ? ": " : "", work->unusable.message);
        int rc = repl__list(remote, REPL__LIST_ALL, &work->wait, err);
        if (rc)
            return rc;
        work->relisted = true;
    }
}

static bool may_be_good_copy(const repl__catalog *catalog, const repl__remote_segment *segment)
{
    return !segment->differs && !segment->damaged &&
           repl__catalog_get(catalog, &segment->facts.id) == segment &&
           repl__segment_readable(catalog, segment);
}

/* The first stretch of the log, from this offset on, that the tier seems to hold. If there is none,
 * it is empty and lies at the log's end. */
static repl__stretch next_shared(const repl_tier_log *remote, int64_t offset)
{
    int64_t end = repl__log_offsets_of(remote->log)->end;
    repl__stretch next = {NULL, end, end};
    for (size_t i = 0; i < remote->catalog.count; i++) {
        repl__stretch shared = repl__overlap(remote, remote->catalog.segments[i]);
        shared.start = REPL__MAX(shared.start, offset);
        if (shared.start < REPL__MIN(shared.end, next.start) &&
            may_be_good_copy(&remote->catalog, shared.segment))
            next = shared;
    }
    return next;
}

static int start_comparison(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    repl__stretch shared = next_shared(remote, work->checked_end);
    if (shared.start > work->checked_end)
        work->checked_end = work->unmatched_end = shared.start;
    if (!shared.segment)
        return 0;
    repl__segment_info local;
    int rc = repl__log_segment(remote->log, repl__log_segment_at(remote->log, shared.start), &local,
                               err);
    if (rc)
        return rc;
    work->comparison_end = shared.end = REPL__MIN(shared.end, local.next_offset);
    repl__segment_hold(remote->catalog.mem, &work->compared, shared.segment);
    return repl__comparison_start(&work->comparison, remote, shared, &local, remote->wake, err);
}

/* A segment that fails is marked, so the same offsets are tried again in another. */
static int run_comparison(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__comparison_run(&work->comparison, &cause);
    if (rc == REPL_ECORRUPT) /* The local segment is. */
        work->checked_end = work->unmatched_end = work->comparison_end;
    else if (rc)
        return rc == REPL_EAGAIN ? rc : repl__error_copy(err, &cause);
    else if (may_be_good_copy(&remote->catalog, work->compared))
        work->checked_end = work->comparison_end;
    return 0;
}

static int compare_log(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    int rc = 0;
    while (!rc) {
        work->checked_end = REPL__MAX(work->checked_end, offsets->local_start);
        if (work->comparison)
            rc = run_comparison(remote, work, err);
        else if (work->checked_end < offsets->end)
            rc = start_comparison(remote, work, err);
        else
            break;
    }
    return rc;
}

static bool must_keep(const repl_tier_log *remote, int64_t leader_start_offset)
{
    return remote->rebuild->unmatched_end >
           REPL__MAX(repl__log_offsets_of(remote->log)->local_start, leader_start_offset);
}

static int prepare(repl_tier_log *remote, rebuild *work, repl_error *err)
{
    while (!work->ready) {
        int rc = work->segment ? 0 : find_segment(remote, work, err);
        if (rc)
            return rc;
        repl_error cause = REPL__ERROR_INIT;
        rc = work->has_epochs ? take_snapshot(remote, work, &cause)
                              : take_epochs(remote, work, &cause);
        if (rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND) {
            work->unusable = cause;
            repl__hold_forget(&work->hold);
            repl__tier_rebuild_reject(remote);
        } else if (rc) {
            return rc == REPL_EAGAIN ? rc : repl__error_copy(err, &cause);
        }
    }
    return compare_log(remote, work, err);
}

int repl__tier_rebuild_prepare(repl_tier_log *remote, int32_t leader_epoch, int64_t offset,
                               repl__tier_plan *plan, repl_error *err)
{
    if (!repl__tier_enabled(remote))
        return repl__fail(err, REPL_ENOTFOUND,
                          "the leader has moved offset %" PRId64
                          " to its tier, but remote.storage.enable is not set here",
                          offset);
    if (remote->rebuild &&
        (remote->rebuild->epoch != leader_epoch || remote->rebuild->offset != offset))
        repl__rebuild_stop(remote);
    if (!remote->rebuild) {
        remote->rebuild = repl__alloc(remote->catalog.mem, sizeof *remote->rebuild);
        if (!remote->rebuild)
            return repl__fail_memory(err);
        *remote->rebuild = (rebuild){.epoch = leader_epoch,
                                     .offset = offset,
                                     .wait = {.waiter = remote->wake},
                                     .hold = repl__hold_on(&remote->tier->cache, remote->wake),
                                     .snapshot = repl__buffer_on(remote->catalog.mem),
                                     .unusable = REPL__ERROR_INIT};
    }
    rebuild *work = remote->rebuild;
    int rc = prepare(remote, work, err);
    if (!rc)
        *plan = (repl__tier_plan){work->segment->facts.end, work->segment->facts.last_epoch};
    else if (rc != REPL_EAGAIN)
        repl__rebuild_stop(remote);
    return rc;
}

int repl__tier_rebuild_apply(repl_tier_log *remote, int64_t leader_start_offset, repl_error *err)
{
    rebuild *work = remote->rebuild;
    if (!work || !work->ready || !remote->log)
        return repl__fail(err, REPL_EMISUSE, "no rebuild from the tier has been prepared");
    int64_t offset = work->segment->facts.end;
    int64_t start = REPL__MAX(REPL__MIN(leader_start_offset, offset), 0);
    repl__buffer epochs = repl__buffer_on(remote->catalog.mem);
    repl__epochs_cut_front(&work->epochs, start);
    repl__epochs_format(&work->epochs, &epochs);
    repl__log_reset_plan plan = {.offset = offset,
                                 .start_offset = start,
                                 .epochs = epochs.data,
                                 .epochs_length = epochs.length,
                                 .snapshot = work->snapshot.data,
                                 .snapshot_length = work->snapshot.length,
                                 .keeps = must_keep(remote, leader_start_offset)};
    int rc = epochs.failed ? repl__fail_memory(err) : repl__log_reset(remote->log, &plan, err);
    repl__buffer_release(&epochs);
    if (!rc && plan.keeps)
        repl__say(remote->engine, REPL_LEVEL_WARNING,
                  "%s-%" PRId32 ": the tier lacks a good copy of some records, so all "
                  "are kept in " REPL__CUT_PREFIX "* in the partition's directory",
                  remote->place.name.topic, remote->place.name.partition);
    if (rc != REPL_EAGAIN)
        repl__rebuild_stop(remote);
    return rc;
}
