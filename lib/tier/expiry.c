/* A leader's deletions. The order is: store a floor, raise the start, delete data, delete markers,
 * delete older floors. Each step can be repeated, by this leader or the next.
 *
 * Each leader lists the catalog after it has stored a floor. So of an old and a new leader, either
 * the old one sees the new one's floor and takes its own back, or the new one sees what expired. */
#include <inttypes.h>

#include "tier/retention.h"

#define STRAYS_INTERVAL_MS 3600000
#define STRAYS_MOST_BYTES 65536

typedef enum sweep_step {
    CLAIM,
    LOOK_FOR_SUCCESSOR,
    PUT_FLOOR,
    CONFIRM_FLOOR,
    DELETE_SEGMENTS,
    DELETE_FLOORS,
    LIST_DATA,
    CONFIRM_STRAYS,
    CONFIRM_STRAYS_AGAIN,
    DELETE_STRAYS,
    DONE
} sweep_step;

typedef struct repl__sweep {
    repl_tier_log *remote;
    sweep_step step;
    repl__wait wait;
    repl__tier_call call;
    repl__facts floor;
    bool floor_stored, floor_is_first, withdrawing;
    repl__remote_segment *victim;
    repl__verdict verdict;
    size_t objects_deleted;
    repl__buffer strays; /* Keys, each with its NUL. */
    size_t strays_done;
} sweep;

static void end_sweep(repl_tier_log *remote)
{
    sweep *work = remote->sweep;
    if (!work)
        return;
    remote->sweep = NULL;
    repl__wait_cancel(&work->wait);
    repl__call_reset(&work->call);
    repl__segment_hold(remote->catalog.mem, &work->victim, NULL);
    repl__buffer_release(&work->strays);
    repl__free(remote->catalog.mem, work);
}

void repl__expiry_stop(repl_tier_log *remote)
{
    end_sweep(remote);
    repl__purge_stop(&remote->drain);
    repl__retry_task_stop(&remote->expiry);
}

static int claim(sweep *work, repl_error *err)
{
    return repl__access_write(work->remote->tier, &work->wait, err);
}

static int check_no_successor(const repl_tier_log *remote, repl_error *err)
{
    if (remote->catalog.newest_writer <= repl__writer_epoch(remote))
        return 0;
    return repl__fail(err, REPL_ELOCKED,
                      "a leader with epoch %" PRId32 " has written to the tier, so this one, with "
                      "epoch %" PRId32 ", deletes nothing there",
                      remote->catalog.newest_writer, repl__writer_epoch(remote));
}

static int look_for_successor(sweep *work, repl_error *err)
{
    int rc = repl__list(work->remote, REPL__LIST_NEW, &work->wait, err);
    return rc ? rc : check_no_successor(work->remote, err);
}

/* held_back is set if retention calls for more than that. */
static int wanted_floor(repl_tier_log *remote, int64_t *floor, bool *held_back, repl_error *err)
{
    int64_t start = 0;
    int rc = repl__route(remote, err);
    if (rc || (rc = repl__retention_start(remote, &start, err)))
        return rc;
    bool expires = start > repl__log_offsets_of(remote->log)->start;
    *held_back =
        expires && (repl__check_not_behind(remote, NULL) || repl__unproven_batch(remote).segment);
    *floor = expires && !*held_back ? start : repl__decided_floor(remote);
    return 0;
}

static void raise_start(repl_tier_log *remote, int64_t floor)
{
    if (floor > repl__log_offsets_of(remote->log)->start)
        repl__log_decide_start(remote->log, floor);
}

static int put_floor(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    if (!repl__call_busy(&work->call)) {
        int64_t start = 0;
        bool held_back = false;
        int rc = wanted_floor(remote, &start, &held_back, err);
        if (rc)
            return rc;
        work->floor = repl__floor_at(remote, start);
        if (!repl__needs_floor(remote, start))
            return 0;
        work->floor_is_first = repl__needs_floor(remote, 0);
    }
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &work->floor, REPL__OBJECT_FLOOR);
    repl__buffer nothing = repl__buffer_on(remote->catalog.mem);
    int rc = repl__call_put(&work->call, key, &nothing, 0, err);
    work->floor_stored = !rc;
    return rc;
}

static int withdraw_floor(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &work->floor, REPL__OBJECT_FLOOR);
    work->withdrawing = true;
    repl__catalog_remove_floor(&remote->catalog, &work->floor);
    repl__catalog_changed(&remote->catalog);
    int rc = repl__call_remove(&work->call, key, err);
    return rc ? rc : check_no_successor(remote, err);
}

/* Only a full listing shows what an older leader has stored. */
static int confirm_floor(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    if (work->withdrawing)
        return withdraw_floor(work, err);
    if (work->floor_stored) {
        int rc = repl__list(remote, work->floor_is_first ? REPL__LIST_ALL : REPL__LIST_NEW,
                            &work->wait, err);
        if (rc)
            return rc;
        if (check_no_successor(remote, NULL))
            return withdraw_floor(work, err);
        if ((rc = repl__catalog_add_floor(&remote->catalog, &work->floor, err)))
            return rc;
        repl__survey_soon(remote, REPL__LIST_NOTHING);
    }
    raise_start(remote, work->floor.start);
    return 0;
}

static int abort_upload(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    repl__remote_segment *segment = work->victim;
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &segment->facts, REPL__OBJECT_COMMIT);
    repl__buffer nothing = repl__buffer_on(remote->catalog.mem);
    int rc = repl__call_put(&work->call, key, &nothing, REPL_TIER_PUT_IF_ABSENT, err);
    if (rc == REPL_EEXIST) {
        segment->contested = true;
        repl__survey_soon(remote, REPL__LIST_ALL);
        return 0;
    }
    if (!rc) {
        segment->aborted = true;
        segment->seen[REPL__OBJECT_COMMIT] = remote->catalog.generation;
    }
    return rc;
}

/* No floor covers a stray, so its commit goes first: no replica may trust it without its data. */
static const repl__object deletions[][6] = {
    [REPL__DELETE_ALL] = {REPL__OBJECT_MANIFEST, REPL__OBJECT_LOG, REPL__OBJECT_INDEXES,
                          REPL__OBJECT_COMMIT, REPL__OBJECT_INTENT, REPL__OBJECT_NONE},
    [REPL__DELETE_STRAY] = {REPL__OBJECT_COMMIT, REPL__OBJECT_MANIFEST, REPL__OBJECT_LOG,
                            REPL__OBJECT_INDEXES, REPL__OBJECT_INTENT, REPL__OBJECT_NONE},
    [REPL__DELETE_ORPHAN] = {REPL__OBJECT_MANIFEST, REPL__OBJECT_LOG, REPL__OBJECT_INDEXES,
                             REPL__OBJECT_INTENT, REPL__OBJECT_NONE},
    [REPL__DELETE_INTENT] = {REPL__OBJECT_INTENT, REPL__OBJECT_NONE},
};

static int delete_objects(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    repl__remote_segment *segment = work->victim;
    for (const repl__object *objects = deletions[work->verdict];
         objects[work->objects_deleted] != REPL__OBJECT_NONE; work->objects_deleted++) {
        repl__object object = objects[work->objects_deleted];
        if (object == REPL__OBJECT_INTENT && !segment->seen[object] && !segment->unsent &&
            !repl__call_busy(&work->call))
            continue;
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &remote->place, &segment->facts, object);
        int rc = repl__call_remove(&work->call, key, err);
        if (rc)
            return rc;
    }
    segment->seen[REPL__OBJECT_INTENT] = 0;
    segment->unsent = false;
    remote->strays_possible |= work->verdict != REPL__DELETE_INTENT;
    bool keeps_commit = work->verdict == REPL__DELETE_INTENT ||
                        (work->verdict == REPL__DELETE_ORPHAN && segment->aborted);
    if (!keeps_commit)
        repl__catalog_remove(&remote->catalog, segment);
    return 0;
}

static int delete_segments(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    for (;;) {
        if (!work->victim) {
            repl__segment_hold(remote->catalog.mem, &work->victim,
                               repl__next_victim(remote, &work->verdict));
            work->objects_deleted = 0;
        }
        if (!work->victim)
            return 0;
        int rc = work->verdict == REPL__ABORT_UPLOAD ? abort_upload(work, err)
                                                     : delete_objects(work, err);
        if (rc)
            return rc;
        repl__segment_hold(remote->catalog.mem, &work->victim, NULL);
    }
}

static int delete_floors(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    for (;;) {
        if (!repl__call_busy(&work->call)) {
            const repl__facts *floor = repl__needless_floor(remote);
            if (!floor)
                return 0;
            work->floor = *floor;
        }
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &remote->place, &work->floor, REPL__OBJECT_FLOOR);
        int rc = repl__call_remove(&work->call, key, err);
        if (rc)
            return rc;
        repl__catalog_remove_floor(&remote->catalog, &work->floor);
    }
}

/* A put that timed out can land after its upload was swept. Such data has no marker. */
static bool strays_due(const repl_tier_log *remote)
{
    return remote->strays_possible && repl__now_ms(remote->engine) >= remote->strays_due_ms;
}

static bool is_stray(const repl_tier_log *remote, const char *key)
{
    repl__facts facts;
    repl__place place;
    return repl__key_place(key, &place) && repl__data_key_parse(key, &facts) != REPL__OBJECT_NONE &&
           facts.start < repl__log_offsets_of(remote->log)->start &&
           !repl__catalog_get(&remote->catalog, &facts.id);
}

static int note_stray(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length;
    sweep *work = context;
    if (is_stray(work->remote, key))
        repl__put(&work->strays, key, strlen(key) + 1);
    if (work->strays.failed)
        return repl__fail_memory(err);
    return work->strays.length < STRAYS_MOST_BYTES ? 0 : REPL_EEND;
}

static int list_data(sweep *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    if (!strays_due(remote))
        return 0;
    char prefix[REPL__KEY_BYTES];
    repl__data_prefix(prefix, &remote->place);
    int rc = repl__call_list(&work->call, prefix, "", note_stray, work, err);
    if (!rc) {
        remote->strays_due_ms = repl__now_ms(remote->engine) + STRAYS_INTERVAL_MS;
        remote->strays_possible = work->strays.length > 0;
    }
    return rc;
}

/* A listing is no snapshot: one may miss both an upload's intent and the commit that replaces it.
 * Two in a row cannot. */
static int confirm_strays(sweep *work, repl_error *err)
{
    return work->strays.length ? repl__list(work->remote, REPL__LIST_ALL, &work->wait, err) : 0;
}

static int delete_strays(sweep *work, repl_error *err)
{
    while (work->strays_done < work->strays.length) {
        const char *key = (const char *)work->strays.data + work->strays_done;
        int rc = repl__call_busy(&work->call) || is_stray(work->remote, key)
                     ? repl__call_remove(&work->call, key, err)
                     : 0;
        if (rc)
            return rc;
        work->strays_done += strlen(key) + 1;
    }
    return 0;
}

/* Each leader does this once while the settings ask for it, which finishes what another began. */
static int drain(repl_tier_log *remote, repl_error *err)
{
    repl__log_decide_start(remote->log, repl__log_offsets_of(remote->log)->local_start);
    int rc = repl__access_read_only(remote->tier)
                 ? 0
                 : repl__purge_run(remote->tier, &remote->place, &remote->expiry.task,
                                   &remote->drain, err);
    if (rc)
        return rc;
    remote->drained = true;
    repl__log_set_tiered(remote->log, false);
    repl__tier_reconfigure(remote);
    return 0;
}

/* A mirror writes in the epoch of its newest batch. One that starts over has none at first, which
 * does not make it a deposed leader. */
static bool awaits_epoch(const repl_tier_log *remote)
{
    return remote->leader_epoch < 0 && !repl__log_epochs(remote->log)->count &&
           remote->catalog.newest_writer > repl__writer_epoch(remote);
}

/* Leaves remote->sweep NULL if the store need not be touched. */
static int plan(repl_tier_log *remote, repl_error *err)
{
    int64_t start = 0;
    repl__verdict verdict;
    bool held_back = false;
    int rc = wanted_floor(remote, &start, &held_back, err);
    if (rc)
        return rc;
    bool has_work = remote->mode == REPL__TIER_DRAINING
                        ? remote->catalog.count || remote->catalog.floor_count
                        : repl__needs_floor(remote, start) || repl__next_victim(remote, &verdict) ||
                              repl__needless_floor(remote) || strays_due(remote);
    if (!has_work || repl__access_read_only(remote->tier)) {
        raise_start(remote, start);
        return held_back ? repl__check_not_behind(remote, err) : 0;
    }
    remote->sweep = repl__alloc(remote->catalog.mem, sizeof *remote->sweep);
    if (!remote->sweep)
        return repl__fail_memory(err);
    repl__task *task = &remote->expiry.task;
    *remote->sweep =
        (sweep){.remote = remote,
                .wait = {.waiter = task},
                .call = repl__call_on(&remote->tier->scheduler, REPL__LANE_WRITE, task),
                .strays = repl__buffer_on(remote->catalog.mem)};
    return 0;
}

static int run_sweep(repl_tier_log *remote, repl_error *err)
{
    static int (*const steps[])(sweep *, repl_error *) = {
        [CLAIM] = claim,
        [LOOK_FOR_SUCCESSOR] = look_for_successor,
        [PUT_FLOOR] = put_floor,
        [CONFIRM_FLOOR] = confirm_floor,
        [DELETE_SEGMENTS] = delete_segments,
        [DELETE_FLOORS] = delete_floors,
        [LIST_DATA] = list_data,
        [CONFIRM_STRAYS] = confirm_strays,
        [CONFIRM_STRAYS_AGAIN] = confirm_strays,
        [DELETE_STRAYS] = delete_strays,
    };
    sweep *work = remote->sweep;
    sweep_step last = remote->mode == REPL__TIER_DRAINING ? PUT_FLOOR : DONE;
    int rc = 0;
    while (work->step < last && !(rc = steps[work->step](work, err)))
        work->step++;
    if (rc != REPL_EAGAIN)
        end_sweep(remote);
    return rc;
}

int repl__expiry_run(repl__retry_task *retry, repl_error *err)
{
    repl_tier_log *remote = REPL__OWNER(retry, repl_tier_log, expiry);
    if (remote->drain)
        return drain(remote, err);
    /* After a sweep it plans again, since copying may have gone on meanwhile. */
    for (;;) {
        int rc = 0;
        if (!remote->sweep) {
            if (!remote->leading || !remote->surveyed || awaits_epoch(remote))
                return 0;
            if ((rc = repl_log_status(remote->log, err)) || (rc = plan(remote, err)))
                return rc;
        }
        bool swept = remote->sweep != NULL;
        if (swept && (rc = run_sweep(remote, err)))
            return rc;
        if (remote->mode == REPL__TIER_DRAINING)
            return drain(remote, err);
        if (!swept)
            return 0;
    }
}
