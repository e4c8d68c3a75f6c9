/* Keeps the number of tail objects bounded, in three ways. An object goes once nothing needs any of
 * its pieces. Small ones are merged, so that a quiet partition holds on to none. And if there are
 * still too many, the logs in the oldest ones are rolled, so that segments take their place.
 *
 * An object is removed only after what replaces it has been committed, or put and read back. */
#include "base/crc.h"
#include "tier/state.h"

/* An object whose live pieces are at least this long is not merged. */
#define SMALL_BYTES (REPL__TAIL_BYTES / 4)
#define MERGE_SHARE 16 /* Of repl.tier.tail.max.objects, the small ones that are let gather. */
#define ORPHAN_CHECK_MS 600000
/* A store with Object Lock may refuse for years, and each try is paid for. */
#define REFUSAL_PAUSE_MS 600000
#define LEAST_NOTE_SPAN_MS 1024

enum {
    JUDGE,
    JUDGE_ORPHANS,
    CHECK_OWNER,
    REMOVE,
    CHOOSE_SOURCES,
    READ_SOURCES,
    PUT_MERGED,
    READ_MERGED,
    DONE
};

static const repl_allocator *memory_of(const repl__tails *tails)
{
    return repl__tier_memory(tails->tier);
}

static size_t live_bytes(const repl__tail *tail)
{
    size_t bytes = 0;
    for (size_t i = 0; i < tail->count; i++)
        bytes += tail->pieces[i].is_dead ? 0 : tail->pieces[i].length;
    return bytes;
}

static bool is_in_segments(const repl_tier_log *remote, int64_t start, int64_t end)
{
    while (start < end) {
        const repl__stretch *stretch = repl__route_from(&remote->catalog, start);
        if (!stretch || stretch->start > start || stretch->segment->damaged ||
            stretch->segment->differs)
            return false;
        start = stretch->end;
    }
    return true;
}

/* A piece of a history that lost an election stays until the start passes it, as a segment does. */
static int judge_batches(repl__tail_series *series, repl_tier_log *remote, repl_error *err)
{
    int rc = repl__route(remote, err);
    if (rc)
        return rc;
    repl__lineage lineage = repl__lineage_of(remote);
    const repl__facts *newest = repl__newest_floor(&remote->catalog);
    int64_t floor = newest ? newest->start : 0;
    if (remote->log)
        floor = REPL__MAX(floor, REPL__MIN(repl__log_tier_marks(remote->log)->decided_start,
                                           repl__log_offsets_of(remote->log)->durable_start));
    floor = REPL__MIN(floor, lineage.start);
    REPL__LIST_EACH (link, &series->pieces) {
        repl__tail_piece *piece = REPL__OWNER(link, repl__tail_piece, link);
        piece->is_dead = piece->end <= floor ||
                         (is_in_segments(remote, REPL__MAX(piece->start, floor), piece->end) &&
                          repl__epochs_at(lineage.epochs, piece->end - 1) == piece->epoch);
    }
    return 0;
}

/* Of the notes in one span of time, the last stays. Spans are powers of two, so they nest, and each
 * is between one and two parts in `fineness` of its age. Only the last ledger stays. */
static int judge_notes(repl__tails *tails, const repl__tail_series *series, repl_error *err)
{
    int64_t fineness = series->kind == REPL__NOTE_CLUSTER ? 256 : 16;
    int64_t now_ms = repl__wall_ms(tails->tier->engine);
    repl__piece_list notes = {0};
    int rc = repl__series_pieces(&tails->set, series, &notes, err);
    const repl__tail_piece *kept = NULL;
    for (size_t i = notes.count; !rc && i-- > 0;) {
        repl__tail_piece *note = notes.items[i];
        int64_t span_ms = LEAST_NOTE_SPAN_MS;
        while (span_ms < (now_ms - note->time_ms) / fineness)
            span_ms *= 2;
        note->is_dead |= kept && (series->kind == REPL__NOTE_LEDGER ||
                                  kept->time_ms / span_ms == note->time_ms / span_ms);
        kept = note->is_dead ? kept : note;
    }
    repl__piece_list_release(&notes, memory_of(tails));
    return rc;
}

static void find_leaders(repl__tails *tails)
{
    REPL__TABLE_EACH (node, &tails->set.series)
        REPL__OWNER(node, repl__tail_series, node)->leader = NULL;
    REPL__LIST_EACH (link, &tails->tier->logs) {
        repl_tier_log *remote = REPL__OWNER(link, repl_tier_log, link);
        repl__tail_series *series =
            repl__series_find(&tails->set, REPL__PIECE_BATCHES, &remote->place.name);
        if (series && remote->log && remote->leading && remote->surveyed)
            series->leader = remote;
    }
}

static int judge_series(repl__tails *tails, repl__tail_series *series, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    if (repl__list_empty(&series->pieces))
        return 0;
    if (series->is_deleted) {
        REPL__LIST_EACH (link, &series->pieces)
            REPL__OWNER(link, repl__tail_piece, link)->is_dead = true;
        return 0;
    }
    if (series->kind != REPL__PIECE_BATCHES)
        return judge_notes(tails, series, err);
    if (series->leader)
        return judge_batches(series, series->leader, err);
    /* Nobody else copies a mirror's partitions. */
    if (tails->tier->is_mirror)
        return 0;
    if (work->orphans_due)
        return repl__piece_list_add(&work->orphans, memory_of(tails),
                                    REPL__OWNER(series->pieces.next, repl__tail_piece, link), err);
    if (!work->orphan_timer.armed)
        repl__timer_start(tails->tier->engine, &work->orphan_timer, ORPHAN_CHECK_MS);
    return 0;
}

/* Returns whether a segment will replace any of it. */
static bool roll_logs_of(const repl__tail *tail, bool rolls)
{
    bool has_leader = false;
    for (size_t i = 0; !tail->is_damaged && i < tail->count; i++) {
        const repl__tail_piece *piece = &tail->pieces[i];
        repl_log *log = piece->series->leader ? piece->series->leader->log : NULL;
        if (!log || piece->is_dead || piece->end > repl__log_offsets_of(log)->end)
            continue;
        has_leader = true;
        if (!rolls)
            break;
        if (repl__log_segment_at(log, piece->end - 1) + 1 == repl__log_segment_count(log))
            (void)repl__log_roll(log, NULL);
    }
    return has_leader;
}

static int judge(repl__tails *tails, repl_error *err)
{
    find_leaders(tails);
    int rc = 0;
    REPL__TABLE_EACH (node, &tails->set.series)
        if (!rc)
            rc = judge_series(tails, REPL__OWNER(node, repl__tail_series, node), err);
    if (tails->cleanup.orphans.count)
        repl__timer_start(tails->tier->engine, &tails->cleanup.orphan_timer, ORPHAN_CHECK_MS);
    tails->cleanup.orphans_due = false;
    int64_t room = repl__setting(tails->tier->engine, REPL__TAIL_MAX_OBJECTS);
    for (size_t i = tails->set.count; !rc && i-- > 0;)
        room -= roll_logs_of(tails->set.tails[i], room <= 0);
    return rc;
}

static void close_orphan(repl__tail_cleanup *work)
{
    repl_tier_log *orphan = work->orphan;
    work->orphan = NULL;
    if (orphan)
        repl__tier_log_free(orphan);
}

/* Another node leads these partitions now, and only the tier's catalog tells what it has copied. */
static int judge_orphans(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    for (; work->orphans.count; work->orphans.count--) {
        repl__tail_series *series = work->orphans.items[work->orphans.count - 1]->series;
        int rc = work->orphan
                     ? 0
                     : repl__tier_log_create(tails->tier, &work->retry.task, &work->orphan, err);
        if (rc)
            return rc;
        work->orphan->place.name = series->name;
        if ((rc = repl__tier_load(work->orphan, &work->orphan->public_wait, err)) ||
            (rc = judge_batches(series, work->orphan, err)))
            return rc;
        close_orphan(work);
    }
    return 0;
}

static repl__tail *next_needless(const repl__tails *tails)
{
    for (size_t i = 0; i < tails->set.count; i++)
        if (tails->set.tails[i]->is_needless)
            return tails->set.tails[i];
    return NULL;
}

/* A store may refuse to remove them for years, so only their keys are kept. */
static void mark_needless(repl__tails *tails)
{
    for (size_t i = 0; i < tails->set.count; i++) {
        repl__tail *tail = tails->set.tails[i];
        if (tail->count && !tail->is_damaged && !live_bytes(tail)) {
            repl__tail_give_up(&tails->set, tail);
            tails->version++;
        }
    }
}

static int check_owner(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    mark_needless(tails);
    /* Merging would only add to what cannot be removed. */
    if (repl__now_ms(tails->tier->engine) < work->refused_until_ms)
        return REPL_EEND;
    return next_needless(tails) ? repl__tails_check_owner(tails, &work->owner_wait, err) : 0;
}

static int remove_needless(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    while (work->subject || (work->subject = next_needless(tails))) {
        int rc = repl__call_remove(&work->call, work->subject->key, err);
        if (rc == REPL_EIO)
            work->refused_until_ms = repl__now_ms(tails->tier->engine) + REFUSAL_PAUSE_MS;
        if (rc)
            return rc;
        repl__tail_free(&tails->set, work->subject);
        work->subject = NULL;
    }
    return 0;
}

static bool holds_deleted(const repl__tail *tail)
{
    for (size_t i = 0; i < tail->count; i++)
        if (tail->pieces[i].series->is_deleted)
            return true;
    return false;
}

static int choose_sources(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    size_t small_count = 0;
    size_t bytes = 0;
    bool is_urgent = false;
    for (size_t i = 0; i < tails->set.count; i++) {
        repl__tail *tail = tails->set.tails[i];
        size_t live = tail->is_damaged ? 0 : live_bytes(tail);
        bool must_go = live && holds_deleted(tail);
        if (!live || (live >= SMALL_BYTES && !must_go))
            continue;
        small_count++;
        is_urgent |= must_go;
        if (bytes >= 2 * SMALL_BYTES)
            continue;
        if (repl__grow(memory_of(tails), &work->sources, &work->source_capacity,
                       work->source_count + 1, sizeof *work->sources))
            return repl__fail_memory(err);
        work->sources[work->source_count++] =
            (struct repl__merge_source){tail, repl__buffer_on(memory_of(tails))};
        bytes += live;
    }
    size_t most = (size_t)repl__setting(tails->tier->engine, REPL__TAIL_MAX_OBJECTS) / MERGE_SHARE;
    return is_urgent || small_count > REPL__MAX(most, 2) ? 0 : REPL_EEND;
}

/* Keeps only the live pieces, end to end, since the rest may be most of the object. */
static int read_source(repl__tails *tails, struct repl__merge_source *source, repl_error *err)
{
    const repl__tail *tail = source->tail;
    repl__buffer whole = repl__buffer_on(memory_of(tails));
    int rc = repl__call_get(&tails->cleanup.call, tail->key, 0,
                            (size_t)(tail->length - tail->index_bytes), &whole, err);
    for (size_t i = 0; !rc && i < tail->count; i++) {
        const repl__tail_piece *piece = &tail->pieces[i];
        const uint8_t *data = whole.data + piece->position;
        if (!piece->is_dead && !(rc = repl__piece_check(piece, data, piece->length, err)))
            repl__put(&source->content, data, piece->length);
    }
    repl__buffer_release(&whole);
    if (rc == REPL_ECORRUPT)
        repl__tail_condemn(&tails->set, source->tail, err);
    return !rc && source->content.failed ? repl__fail_memory(err) : rc;
}

/* A live piece, with its bytes. It is sorted as the piece that it begins with. */
typedef struct held_piece {
    repl__tail_piece piece;
    const uint8_t *data;
} held_piece;

/* A crash between a merge and its removals leaves pieces twice. */
static bool repeats(const repl__tail_piece *last, const repl__tail_piece *piece)
{
    if (!last || last->series != piece->series)
        return false;
    if (piece->series->kind != REPL__PIECE_BATCHES)
        return last->time_ms == piece->time_ms && last->crc == piece->crc;
    return last->epoch == piece->epoch && last->start <= piece->start && last->end >= piece->end;
}

static int draft_merged(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    size_t count = 0;
    for (size_t i = 0; i < work->source_count; i++)
        count += work->sources[i].tail->count;
    held_piece *held = repl__calloc(memory_of(tails), count, sizeof *held);
    repl__piece_list order = {0};
    int rc = held ? 0 : repl__fail_memory(err);
    for (size_t i = 0; !rc && i < work->source_count; i++) {
        const repl__tail *tail = work->sources[i].tail;
        const uint8_t *data = work->sources[i].content.data;
        for (size_t k = 0; !rc && k < tail->count; k++) {
            if (tail->pieces[k].is_dead)
                continue;
            held[order.count] = (held_piece){tail->pieces[k], data};
            data += tail->pieces[k].length;
            rc = repl__piece_list_add(&order, memory_of(tails), &held[order.count].piece, err);
        }
    }
    repl__piece_list_sort(&order);
    for (size_t i = 0; !rc && i < order.count; i++) {
        const held_piece *next = REPL__OWNER(order.items[i], held_piece, piece);
        const repl__tail *merged = work->draft.tail;
        if (!repeats(merged ? &merged->pieces[merged->count - 1] : NULL, &next->piece))
            rc = repl__draft_add(&work->draft, &next->piece, next->data, next->piece.length, err);
    }
    repl__piece_list_release(&order, memory_of(tails));
    repl__free(memory_of(tails), held);
    if (rc || (rc = repl__draft_finish(&work->draft, tails->tier->engine, tails->node_id, err)))
        return rc;
    work->draft_crc = repl__crc32c(0, work->draft.body.data, work->draft.body.length);
    return 0;
}

static int read_sources(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    for (; work->sources_read < work->source_count; work->sources_read++) {
        int rc = read_source(tails, &work->sources[work->sources_read], err);
        if (rc)
            return rc;
    }
    return draft_merged(tails, err);
}

static int put_merged(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    int rc =
        repl__call_busy(&work->call) ? 0 : repl__tails_check_owner(tails, &work->owner_wait, err);
    return rc ? rc : repl__call_put(&work->call, work->draft.tail->key, &work->draft.body, 0, err);
}

static int read_merged(repl__tails *tails, repl_error *err)
{
    repl__tail_cleanup *work = &tails->cleanup;
    repl__tail *merged = work->draft.tail;
    repl__buffer *body = &work->draft.body;
    int rc = repl__call_get(&work->call, merged->key, 0, (size_t)merged->length, body, err);
    if (rc || (rc = repl__tail_set_reserve(&tails->set, err)))
        return rc;
    if (repl__crc32c(0, body->data, body->length) != work->draft_crc)
        return repl__fail_at(err, REPL_ECORRUPT, merged->key, -1, -1,
                             "it does not read back as it was written");
    repl__tail_set_add(&tails->set, merged);
    work->draft.tail = NULL;
    for (size_t i = 0; i < work->source_count; i++) {
        repl__tail *source = work->sources[i].tail;
        for (size_t k = 0; k < source->count; k++) {
            source->pieces[k].is_dead = true;
            repl__unlink(&source->pieces[k].link);
        }
    }
    return 0;
}

static void end_pass(repl__tails *tails)
{
    repl__tail_cleanup *work = &tails->cleanup;
    repl__call_reset(&work->call);
    repl__wait_cancel(&work->owner_wait);
    close_orphan(work);
    repl__piece_list_release(&work->orphans, memory_of(tails));
    for (size_t i = 0; i < work->source_count; i++)
        repl__buffer_release(&work->sources[i].content);
    repl__free(memory_of(tails), work->sources);
    work->sources = NULL;
    work->source_count = work->source_capacity = work->sources_read = 0;
    repl__draft_release(&work->draft);
    work->subject = NULL;
    work->step = JUDGE;
}

static int run(repl__retry_task *retry, repl_error *err)
{
    static int (*const steps[])(repl__tails *, repl_error *) = {[JUDGE] = judge,
                                                                [JUDGE_ORPHANS] = judge_orphans,
                                                                [CHECK_OWNER] = check_owner,
                                                                [REMOVE] = remove_needless,
                                                                [CHOOSE_SOURCES] = choose_sources,
                                                                [READ_SOURCES] = read_sources,
                                                                [PUT_MERGED] = put_merged,
                                                                [READ_MERGED] = read_merged};
    repl__tails *tails = REPL__OWNER(retry, repl__tails, cleanup.retry);
    repl__tail_cleanup *work = &tails->cleanup;
    int rc = tails->is_loaded ? 0 : REPL_EEND;
    while (!rc) {
        if (work->step == DONE)
            end_pass(tails);
        if (!(rc = steps[work->step](tails, err)))
            work->step++;
    }
    if (rc == REPL_EAGAIN)
        return rc;
    /* What was lost is uploaded again, and a merged object that may have landed is found. */
    bool doubts = rc != REPL_EEND && (work->step > READ_SOURCES || rc == REPL_ENOTFOUND ||
                                      rc == REPL_ECORRUPT || rc == REPL_ELOCKED);
    end_pass(tails);
    if (doubts)
        repl__tails_doubt(tails);
    return rc == REPL_EEND ? 0 : rc;
}

static void run_ended(repl__retry_task *retry, bool fault_changed)
{
    repl_error fault = REPL__ERROR_INIT;
    if (fault_changed && repl__retry_task_fault(retry, &fault))
        repl__say(retry->engine, REPL_LEVEL_WARNING, "old tail objects stay for now: %s",
                  fault.message);
}

static void pass_due(repl__timer *timer)
{
    repl__retry_task_wake(&REPL__OWNER(timer, repl__tail_cleanup, timer)->retry);
}

static void orphans_due(repl__timer *timer)
{
    repl__tail_cleanup *work = REPL__OWNER(timer, repl__tail_cleanup, orphan_timer);
    work->orphans_due = true;
    repl__retry_task_wake(&work->retry);
}

void repl__cleanup_init(repl__tails *tails)
{
    repl__tail_cleanup *work = &tails->cleanup;
    repl__retry_task_init(&work->retry, tails->tier->engine, run, run_ended);
    work->timer.fire = pass_due;
    work->orphan_timer.fire = orphans_due;
    work->owner_wait.waiter = &work->retry.task;
    work->call = repl__call_on(&tails->tier->scheduler, REPL__LANE_TAIL, &work->retry.task);
    work->refused_until_ms = INT64_MIN;
    work->draft.body = repl__buffer_on(memory_of(tails));
}

void repl__cleanup_soon(repl__tails *tails)
{
    repl_engine *engine = tails->tier->engine;
    if (tails->is_loaded && tails->set.count && !tails->cleanup.timer.armed)
        repl__timer_start(engine, &tails->cleanup.timer,
                          repl__setting(engine, REPL__TAIL_INTERVAL_MS) / 2);
}

void repl__cleanup_stop(repl__tails *tails)
{
    repl__tail_cleanup *work = &tails->cleanup;
    end_pass(tails);
    repl__timer_stop(tails->tier->engine, &work->timer);
    repl__timer_stop(tails->tier->engine, &work->orphan_timer);
    if (tails->is_stopped)
        repl__retry_task_stop(&work->retry);
}

void repl__tier_drop_tails(repl_tier *tier, const repl_uuid *topic_id)
{
    REPL__TABLE_EACH (node, &tier->tails.set.series) {
        repl__tail_series *series = REPL__OWNER(node, repl__tail_series, node);
        series->is_deleted |= series->kind == REPL__PIECE_BATCHES &&
                              repl__uuid_equal(&series->name.topic_id, topic_id);
    }
    repl__cleanup_soon(&tier->tails);
}
