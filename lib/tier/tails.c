/* A round takes each log as far as it was committed when the round began, and any new notes.
 *
 * How far a log is uploaded is never stored. It is worked out from the tier's segments and tail
 * objects, so after a crash or a failure nothing is taken for uploaded that is not there. */
#include <inttypes.h>

#include "record/batch.h"
#include "tier/cluster_notes.h"
#include "tier/state.h"

#define READ_BYTES ((size_t)1 << 20)
/* After a quiet time, the first round waits this long for more to come. */
#define GATHER_MS 1000
/* Between the rounds of a flush, which may be waiting for a sync. */
#define FLUSH_PAUSE_MS 20
/* Reading the owner for each upload would add a third to the requests. */
#define OWNER_TRUST_MS 60000

static repl_tier_log *remote_of(repl__link *link)
{
    return REPL__OWNER(link, repl_tier_log, tail.link);
}

static repl_engine *engine_of(const repl__tails *tails)
{
    return tails->tier->engine;
}

static bool is_enabled(const repl_tier *tier)
{
    bool by_default = tier->is_mirror && !repl__setting_was_set(tier->engine, REPL__TAIL_ENABLE);
    return (by_default || repl__setting(tier->engine, REPL__TAIL_ENABLE)) && *tier->owner &&
           !tier->tails.is_stopped && !repl__access_read_only(tier);
}

bool repl__has_tail(const repl_tier_log *remote)
{
    return remote->log && remote->leading && remote->mode == REPL__TIER_ON &&
           is_enabled(remote->tier);
}

static int64_t committed_end(const repl_tier_log *remote)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    return remote->bare ? REPL__MIN(offsets->watermark, offsets->durable) : offsets->watermark;
}

static int64_t known_end(const repl_tier_log *remote)
{
    if (remote->mode == REPL__TIER_OFF || !remote->surveyed)
        return -1;
    return REPL__MAX(remote->tail.uploaded, remote->catalog.covered);
}

static void schedule(repl__tails *tails)
{
    repl_engine *engine = engine_of(tails);
    int64_t interval_ms = repl__setting(engine, REPL__TAIL_INTERVAL_MS);
    if (tails->flushed)
        repl__timer_start(engine, &tails->timer, 0);
    else if (!tails->timer.armed && !tails->is_due)
        repl__timer_start(engine, &tails->timer,
                          REPL__MAX(tails->round_ms + interval_ms - repl__now_ms(engine),
                                    REPL__MIN(interval_ms, GATHER_MS)));
}

static void round_due(repl__timer *timer)
{
    repl__tails *tails = REPL__OWNER(timer, repl__tails, timer);
    tails->is_due = true;
    /* A store that is back is found within an interval, however long it was away. */
    repl__timer_stop(engine_of(tails), &tails->retry.pause);
    repl__retry_task_wake(&tails->retry);
}

static void want_tails(repl_tier_log *remote)
{
    repl__tails *tails = &remote->tier->tails;
    if (!tails->is_wanted && !remote->tier->is_mirror)
        tails->node_id = (int32_t)REPL__MAX(repl__log_setting(remote->log, REPL__NODE_ID), 0);
    tails->is_wanted = true;
}

void repl__tail_changed(repl_tier_log *remote)
{
    repl__log_tail *tail = &remote->tail;
    repl__tails *tails = &remote->tier->tails;
    if (repl__linked(&tail->link) || !repl__has_tail(remote))
        return;
    want_tails(remote);
    remote->watcher.mask |= REPL__LOG_WATERMARK;
    if (tail->uploaded >= committed_end(remote))
        return;
    if (!tail->is_stale)
        tail->stale_since_ms = repl__now_ms(remote->engine);
    tail->is_stale = true;
    repl__list_append(&tails->waiting, &tail->link);
    schedule(tails);
}

static void set_fault(repl_tier_log *remote, const repl_error *cause)
{
    const repl_allocator *mem = repl__tier_memory(remote->tier);
    const repl_tier_partition *name = &remote->place.name;
    if (cause && !remote->tail.fault)
        repl__say(remote->engine, REPL_LEVEL_WARNING, "%s-%" PRId32 ": its tail is stalled: %s",
                  name->topic, name->partition, cause->message);
    remote->tier->tails.errors += cause != NULL;
    repl__free(mem, remote->tail.fault);
    remote->tail.fault = cause ? repl__alloc(mem, sizeof *cause) : NULL;
    if (remote->tail.fault)
        *remote->tail.fault = *cause;
}

void repl__tail_forget(repl_tier_log *remote)
{
    repl__unlink(&remote->tail.link);
    remote->tail.uploaded = -1;
    remote->tail.drafted = 0;
    set_fault(remote, NULL);
}

static void drop_draft(repl__tails *tails)
{
    repl__call_reset(&tails->call);
    repl__draft_release(&tails->draft);
    repl__buffer_release(&tails->batches);
    for (size_t kind = 0; kind < REPL__PIECE_KINDS; kind++)
        tails->notes[kind].is_drafted = false;
}

void repl__tails_doubt(repl__tails *tails)
{
    repl__cleanup_stop(tails);
    drop_draft(tails);
    repl__tail_set_stop_loading(&tails->set);
    tails->is_loaded = tails->has_listed = tails->in_round = false;
    tails->owner_trusted_until_ms = INT64_MIN;
    tails->version++;
    REPL__LIST_EACH (link, &tails->tier->logs) {
        repl_tier_log *remote = REPL__OWNER(link, repl_tier_log, link);
        repl__tail_forget(remote);
        repl__tail_changed(remote);
    }
    schedule(tails);
}

int repl__tails_check_owner(repl__tails *tails, repl__wait *wait, repl_error *err)
{
    int64_t now_ms = repl__now_ms(engine_of(tails));
    /* A directory can be unmounted, and costs nothing to read. */
    if (now_ms < tails->owner_trusted_until_ms && !tails->tier->directory.root) {
        repl__wait_cancel(wait);
        return 0;
    }
    int rc = repl__access_write(tails->tier, wait, err);
    if (!rc)
        tails->owner_trusted_until_ms = now_ms + OWNER_TRUST_MS;
    return rc;
}

/* A note that the tier has lost, or holds in another form, is uploaded again. */
static int load_note(repl__tails *tails, repl__piece_kind kind, repl_error *err)
{
    repl__tail_note *note = &tails->notes[kind];
    for (;;) {
        repl__tail_piece *piece = repl__latest_note(&tails->set, kind, INT64_MAX);
        if (note->content.length || !piece) {
            note->is_new = note->content.length &&
                           (!piece || piece->length != note->content.length ||
                            repl__piece_check(piece, note->content.data, piece->length, NULL));
            return 0;
        }
        int rc = repl__piece_get(&tails->call, piece, &note->content, err);
        if (rc != REPL_ECORRUPT)
            return rc;
        repl__buffer_clear(&note->content);
        repl__tail_condemn(&tails->set, piece->tail, err);
    }
}

static int load(repl__tails *tails, repl_error *err)
{
    char prefix[REPL__TAIL_KEY_BYTES];
    repl__tail_prefix(prefix, tails->node_id);
    int rc = 0;
    if (!tails->has_listed) {
        bool has_begun = tails->set.has_listed || repl__call_busy(&tails->set.lister);
        if ((!has_begun && (rc = repl__tails_check_owner(tails, &tails->owner_wait, err))) ||
            (rc = repl__tail_set_load(&tails->set, prefix, err)))
            return rc;
        tails->has_listed = true;
        tails->notes_loaded = REPL__NOTE_CLUSTER;
    }
    for (; tails->notes_loaded < REPL__NOTE_LEDGER; tails->notes_loaded++)
        if ((rc = load_note(tails, tails->notes_loaded, err)))
            return rc;
    tails->is_loaded = true;
    repl__waits_answer(engine_of(tails), &tails->load_waits);
    repl__cleanup_soon(tails);
    return 0;
}

int repl__tails_await_load(repl_tier_log *remote, repl__wait *wait, repl_error *err)
{
    repl__tails *tails = &remote->tier->tails;
    want_tails(remote);
    repl__wait_cancel(wait);
    int rc = tails->is_loaded ? 0 : repl__retry_task_fault(&tails->retry, err);
    if (rc || tails->is_loaded)
        return rc;
    repl__list_append(&tails->load_waits, &wait->link);
    repl__retry_task_wake(&tails->retry);
    return REPL_EAGAIN;
}

/* Pieces count only where they are of the log's history, and leave no gap. */
static int find_uploaded(repl_tier_log *remote, repl_error *err)
{
    repl__tail_set *set = &remote->tier->tails.set;
    int rc = repl__route(remote, err);
    if (rc)
        return rc;
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    int64_t reach = REPL__MAX(remote->catalog.covered, offsets->local_start);
    repl__piece_list pieces = {0};
    if (remote->tail.uploaded < 0)
        rc = repl__series_pieces(
            set, repl__series_find(set, REPL__PIECE_BATCHES, &remote->place.name), &pieces, err);
    for (size_t i = 0; i < pieces.count && pieces.items[i]->start <= reach; i++) {
        const repl__tail_piece *piece = pieces.items[i];
        if (piece->end <= offsets->end &&
            repl__epochs_at(repl__log_epochs(remote->log), piece->end - 1) == piece->epoch)
            reach = REPL__MAX(reach, piece->end);
    }
    repl__piece_list_release(&pieces, repl__tier_memory(remote->tier));
    if (!rc)
        remote->tail.uploaded = REPL__MAX(remote->tail.uploaded, reach);
    return rc;
}

/* While a log catches up, whole segments would only go up twice. */
static bool is_left_to_copy(repl_tier_log *remote, int64_t offset)
{
    repl__segment_info info;
    size_t index = repl__log_segment_at(remote->log, offset);
    return repl__retry_task_active(&remote->copy) &&
           index + 1 < repl__log_segment_count(remote->log) &&
           !repl__log_segment(remote->log, index, &info, NULL) &&
           repl__log_segment_at(remote->log, remote->tail.round_end) > index + 1 &&
           info.length_bytes > REPL__TAIL_BYTES;
}

static int draft_batches(repl_tier_log *remote, int64_t *offset, repl_error *err)
{
    repl__tails *tails = &remote->tier->tails;
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    repl__tail_piece like = {
        .series = repl__series_enter(&tails->set, REPL__PIECE_BATCHES, &remote->place.name),
        .log_start = offsets->start,
        .floor = REPL__MIN(repl__log_tier_marks(remote->log)->decided_start, offsets->start),
        .time_ms = REPL__MAX(repl__wall_ms(remote->engine), 0)};
    if (!like.series)
        return repl__fail_memory(err);
    size_t size = 0;
    for (size_t at = 0; at < tails->batches.length; at += size) {
        const uint8_t *batch = tails->batches.data + at;
        repl__batch_state state = repl__batch_check(batch, tails->batches.length - at, &size);
        if (state != REPL__BATCH_GOOD)
            return repl__fail_at(err, REPL_ECORRUPT, repl__log_path(remote->log), -1, *offset, "%s",
                                 repl__batch_state_text(state));
        like.start = *offset;
        like.end = repl__batch_next_offset(batch);
        like.epoch = repl__batch_leader_epoch(batch);
        /* No CRC covers a batch's offset and epoch. */
        int32_t epoch = repl__epochs_at(repl__log_epochs(remote->log), like.end - 1);
        if (like.end <= like.start || like.end > offsets->end ||
            (like.epoch >= 0 && epoch >= 0 && epoch != like.epoch))
            return repl__fail_at(err, REPL_ECORRUPT, repl__log_path(remote->log), -1, *offset,
                                 "the batch's offset or epoch does not fit the log");
        int rc = repl__draft_add(&tails->draft, &like, batch, size, err);
        if (rc)
            return rc;
        *offset = remote->tail.drafted = like.end;
    }
    return 0;
}

/* Reads once. REPL_EEND when the log has no more for this round. */
static int draft_log(repl_tier_log *remote, repl_error *err)
{
    repl__tails *tails = &remote->tier->tails;
    repl__log_tail *tail = &remote->tail;
    if (!repl__has_tail(remote) || !remote->surveyed)
        return REPL_EEND;
    int rc = repl_log_status(remote->log, err);
    if (rc || (rc = find_uploaded(remote, err)))
        return rc;
    int64_t offset = REPL__MAX(tail->uploaded, tail->drafted);
    if (offset >= tail->round_end || is_left_to_copy(remote, offset))
        return REPL_EEND;
    const repl__log_query query = {.offset = offset,
                                   .isolation =
                                       remote->bare ? REPL_READ_DURABLE : REPL_READ_UNCOMMITTED,
                                   .most_bytes = READ_BYTES,
                                   .at_least_one = true};
    repl__log_range range;
    repl__buffer_clear(&tails->batches);
    if ((rc = repl__log_locate(remote->log, &query, &range, err)) || !range.length)
        return rc ? rc : REPL_EEND;
    repl__turn_spend(remote->engine, 10 + range.length / 1000);
    rc = repl__log_copy(remote->log, &range, &tails->batches, err);
    return rc ? rc : draft_batches(remote, &offset, err);
}

/* One log's fault holds up no other. It waits for the next round. */
static int draft_logs(repl__tails *tails, repl_error *err)
{
    while (!repl__list_empty(&tails->round) && tails->draft.body.length < REPL__TAIL_BYTES) {
        if (repl__turn_is_spent(engine_of(tails))) {
            repl__task_yield(engine_of(tails), &tails->retry.task);
            return REPL_EAGAIN;
        }
        repl_tier_log *remote = remote_of(tails->round.next);
        int rc = draft_log(remote, err);
        if (rc == REPL_ENOMEM)
            return rc;
        if (!rc)
            continue;
        set_fault(remote, rc == REPL_EEND || rc == REPL_EAGAIN ? NULL : err);
        repl__unlink(&remote->tail.link);
    }
    return 0;
}

static int draft_note(repl__tails *tails, repl__piece_kind kind, const repl__buffer *content,
                      repl_error *err)
{
    const repl__tail_piece *last = repl__latest_note(&tails->set, kind, INT64_MAX);
    /* The latest has the greatest time, even if the clock is set back. */
    repl__tail_piece like = {
        .series = repl__series_enter(&tails->set, kind, NULL),
        .time_ms = REPL__MAX(repl__wall_ms(engine_of(tails)), last ? last->time_ms + 1 : 0)};
    if (!like.series)
        return repl__fail_memory(err);
    return repl__draft_add(&tails->draft, &like, content->data, content->length, err);
}

static int draft_notes(repl__tails *tails, repl_error *err)
{
    for (size_t kind = REPL__NOTE_CLUSTER; kind < REPL__NOTE_LEDGER; kind++) {
        repl__tail_note *note = &tails->notes[kind];
        if (!note->is_new || note->is_drafted)
            continue;
        int rc = draft_note(tails, kind, &note->content, err);
        if (rc)
            return rc;
        note->is_drafted = true;
    }
    return 0;
}

static int64_t note_time(const repl__tails *tails, repl__piece_kind kind)
{
    const repl__tail_piece *note = repl__latest_note(&tails->set, kind, INT64_MAX);
    return note ? note->time_ms : -1;
}

/* It never causes an upload. Of the notes it names those in earlier objects, since the others share
 * its fate. Only a mirror keeps one: a later leader's log may rightly be shorter. */
static int draft_ledger(repl__tails *tails, repl_error *err)
{
    if (!tails->tier->is_mirror)
        return 0;
    const repl_allocator *mem = repl__tier_memory(tails->tier);
    repl__ledger ledger = {.cluster_ms = note_time(tails, REPL__NOTE_CLUSTER),
                           .offsets_ms = note_time(tails, REPL__NOTE_OFFSETS)};
    size_t capacity = 0;
    int rc = 0;
    REPL__LIST_EACH (link, &tails->tier->logs) {
        const repl_tier_log *remote = REPL__OWNER(link, repl_tier_log, link);
        int64_t end = REPL__MAX(known_end(remote), remote->tail.drafted);
        if (!repl__has_tail(remote) || end <= 0)
            continue;
        if (repl__grow(mem, &ledger.entries.items, &capacity, ledger.entries.count + 1,
                       sizeof *ledger.entries.items)) {
            rc = repl__fail_memory(err);
            break;
        }
        ledger.entries.items[ledger.entries.count++] =
            (repl__ledger_entry){remote->place.name.topic_id, remote->place.name.partition,
                                 REPL__MIN(repl__log_offsets_of(remote->log)->start, end), end};
    }
    repl__sort(ledger.entries.items, ledger.entries.count, sizeof *ledger.entries.items,
               repl__ledger_entry_order);
    repl__buffer content = repl__buffer_on(mem);
    if (!rc && !(rc = repl__ledger_encode(&ledger, &content, err)))
        rc = draft_note(tails, REPL__NOTE_LEDGER, &content, err);
    repl__buffer_release(&content);
    repl__free(mem, ledger.entries.items);
    return rc;
}

static void note_upload(repl__tails *tails)
{
    repl__tail_set_add(&tails->set, tails->draft.tail);
    tails->draft.tail = NULL;
    tails->uploads++;
    REPL__LIST_EACH (link, &tails->tier->logs) {
        repl__log_tail *tail = &REPL__OWNER(link, repl_tier_log, link)->tail;
        if (tail->drafted)
            tail->uploaded = REPL__MAX(tail->uploaded, tail->drafted);
        tail->drafted = 0;
    }
    for (size_t kind = 0; kind < REPL__PIECE_KINDS; kind++)
        tails->notes[kind].is_new &= !tails->notes[kind].is_drafted;
    drop_draft(tails);
    repl__cleanup_soon(tails);
}

static int upload(repl__tails *tails, repl_error *err)
{
    repl__tail_draft *draft = &tails->draft;
    int rc = 0;
    if (!draft->tail || !draft->tail->length) {
        if ((rc = draft_logs(tails, err)) || (rc = draft_notes(tails, err)) || !draft->tail ||
            (rc = draft_ledger(tails, err)) || (rc = repl__tail_set_reserve(&tails->set, err)) ||
            (rc = repl__draft_finish(draft, engine_of(tails), tails->node_id, err)))
            return rc;
    }
    if (!repl__call_busy(&tails->call))
        rc = repl__tails_check_owner(tails, &tails->owner_wait, err);
    if (!rc && !(rc = repl__call_put(&tails->call, draft->tail->key, &draft->body, 0, err)))
        note_upload(tails);
    return rc;
}

static void begin_round(repl__tails *tails)
{
    tails->is_due = false;
    tails->in_round = true;
    tails->round_ms = repl__now_ms(engine_of(tails));
    for (repl__link *link; (link = repl__list_pop(&tails->waiting));) {
        remote_of(link)->tail.round_end = committed_end(remote_of(link));
        repl__list_append(&tails->round, link);
    }
}

static void end_round(repl__tails *tails)
{
    tails->in_round = false;
    repl__buffer_release(&tails->batches);
    REPL__LIST_EACH (link, &tails->tier->logs) {
        repl_tier_log *remote = REPL__OWNER(link, repl_tier_log, link);
        repl__log_tail *tail = &remote->tail;
        if (!repl__has_tail(remote))
            continue;
        if (tail->uploaded >= committed_end(remote))
            tail->is_stale = false;
        else if (tail->uploaded >= tail->round_end)
            tail->stale_since_ms = REPL__MAX(tail->stale_since_ms, tails->round_ms);
        repl__tail_changed(remote);
    }
}

static int run(repl__retry_task *retry, repl_error *err)
{
    repl__tails *tails = REPL__OWNER(retry, repl__tails, retry);
    if (!is_enabled(tails->tier))
        return 0;
    int rc = tails->is_loaded ? 0 : load(tails, err);
    while (!rc && (tails->in_round || tails->is_due)) {
        if (!tails->in_round)
            begin_round(tails);
        rc = upload(tails, err);
        if (!rc && repl__list_empty(&tails->round))
            end_round(tails);
    }
    if (!rc || rc == REPL_EAGAIN)
        return rc;
    /* A put that failed may have landed, and a store that failed may come back as another. */
    tails->errors++;
    tails->is_due = false;
    repl__tails_doubt(tails);
    repl__timer_start(engine_of(tails), &tails->timer,
                      REPL__MIN(repl__setting(engine_of(tails), REPL__TAIL_INTERVAL_MS),
                                (int64_t)GATHER_MS * (retry->failures + 1)));
    return rc;
}

static void run_ended(repl__retry_task *retry, bool fault_changed)
{
    repl__tails *tails = REPL__OWNER(retry, repl__tails, retry);
    repl_error fault = REPL__ERROR_INIT;
    if (fault_changed && repl__retry_task_fault(retry, &fault))
        repl__say(engine_of(tails), REPL_LEVEL_WARNING, "uploading to the tier is stalled: %s",
                  fault.message);
    else if (fault_changed)
        repl__say(engine_of(tails), REPL_LEVEL_INFO, "uploading to the tier goes on");
    repl__waits_answer(engine_of(tails), &tails->load_waits);
    if (tails->flushed)
        repl__task_post(engine_of(tails), tails->flushed);
}

void repl__tails_init(repl_tier *tier)
{
    repl__tails *tails = &tier->tails;
    const repl_allocator *mem = repl__tier_memory(tier);
    tails->tier = tier;
    repl__retry_task_init(&tails->retry, tier->engine, run, run_ended);
    repl__tail_set_init(&tails->set, &tier->scheduler, &tails->retry.task);
    tails->timer.fire = round_due;
    tails->owner_wait.waiter = &tails->retry.task;
    /* In the lane of the segments, a tail would wait for gigabytes. */
    tails->call = repl__call_on(&tier->scheduler, REPL__LANE_TAIL, &tails->retry.task);
    tails->owner_trusted_until_ms = INT64_MIN;
    tails->round_ms = INT64_MIN / 2;
    tails->draft.body = tails->batches = repl__buffer_on(mem);
    for (size_t kind = 0; kind < REPL__PIECE_KINDS; kind++)
        tails->notes[kind].content = repl__buffer_on(mem);
    repl__list_init(&tails->load_waits);
    repl__list_init(&tails->waiting);
    repl__list_init(&tails->round);
    repl__cleanup_init(tails);
}

void repl__tails_stop(repl_tier *tier)
{
    repl__tails *tails = &tier->tails;
    tails->is_stopped = true;
    repl__tails_doubt(tails);
    repl__retry_task_stop(&tails->retry);
    repl__timer_stop(tier->engine, &tails->timer);
    repl__wait_cancel(&tails->owner_wait);
    repl__waits_answer(tier->engine, &tails->load_waits);
    repl__tail_set_release(&tails->set);
    for (size_t kind = 0; kind < REPL__PIECE_KINDS; kind++)
        repl__buffer_release(&tails->notes[kind].content);
}

bool repl__tier_takes_notes(const repl_tier *tier)
{
    return is_enabled(tier);
}

int repl__tier_note(repl_tier *tier, int kind, const repl__buffer **content)
{
    repl__tails *tails = &tier->tails;
    *content = &tails->notes[kind].content;
    tails->is_wanted = true;
    if (tails->is_loaded || (*content)->length)
        return 0;
    repl__retry_task_wake(&tails->retry);
    return REPL_EAGAIN;
}

void repl__tier_set_note(repl_tier *tier, int kind, repl__buffer *content)
{
    repl__tail_note *note = &tier->tails.notes[kind];
    if (content->length == note->content.length &&
        !memcmp(content->data, note->content.data, content->length))
        return;
    repl__buffer old = note->content;
    note->content = *content;
    *content = old;
    if (!note->is_new)
        note->new_since_ms = repl__now_ms(tier->engine);
    note->is_new = true;
    note->is_drafted = false;
    schedule(&tier->tails);
}

bool repl__tier_is_uploaded(const repl_tier_log *remote)
{
    if (!remote || !repl__has_tail(remote))
        return true;
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    /* All that a mirror has is committed, though its watermark waits for a sync. */
    int64_t end = remote->tier->is_mirror ? offsets->end : committed_end(remote);
    return REPL__MAX(remote->tail.uploaded, offsets->local_start) >= end;
}

int repl__tier_flush(repl_tier *tier, repl__task *waiter, repl_error *err)
{
    repl__tails *tails = &tier->tails;
    bool is_first = !tails->flushed;
    tails->flushed = NULL;
    if (!waiter || !is_enabled(tier))
        return 0;
    bool waits = false;
    int rc = 0;
    for (size_t kind = 0; kind < REPL__PIECE_KINDS; kind++)
        waits |= tails->notes[kind].is_new;
    REPL__LIST_EACH (link, &tier->logs) {
        const repl_tier_log *remote = REPL__OWNER(link, repl_tier_log, link);
        if (repl__tier_is_uploaded(remote))
            continue;
        const repl_error *fault = remote->survey.fault ? remote->survey.fault : remote->tail.fault;
        if (fault)
            rc = repl__error_copy(err, fault);
        waits |= !fault;
    }
    if (!waits || (!is_first && (rc = repl__retry_task_fault(&tails->retry, err))))
        return rc;
    int64_t now_ms = repl__now_ms(tier->engine);
    if (is_first || tier->uploads || tails->uploads != tails->flushed_uploads)
        tails->flush_deadline_ms = now_ms + repl__setting(tier->engine, REPL__TIER_TIMEOUT_MS);
    tails->flushed_uploads = tails->uploads;
    if (now_ms > tails->flush_deadline_ms)
        return repl__fail(err, REPL_ETIMEDOUT, "a log is not synced, or the store does not answer");
    tails->flushed = waiter;
    repl__timer_start(tier->engine, &tails->timer, is_first ? 0 : FLUSH_PAUSE_MS);
    return REPL_EAGAIN;
}

int64_t repl__tier_uploaded_offset(const repl_tier_log *remote)
{
    /* After a start or a failed upload, the tail objects must be listed first. */
    if (!remote || (repl__has_tail(remote) && remote->tail.uploaded < 0))
        return -1;
    return known_end(remote);
}

void repl__tier_get_freshness(const repl_tier *tier, repl__tier_freshness *freshness)
{
    const repl__tails *tails = &tier->tails;
    int64_t now_ms = repl__now_ms(tier->engine);
    int64_t oldest_ms = now_ms;
    for (size_t kind = 0; kind < REPL__PIECE_KINDS; kind++)
        if (tails->notes[kind].is_new)
            oldest_ms = REPL__MIN(oldest_ms, tails->notes[kind].new_since_ms);
    REPL__LIST_EACH (link, &tier->logs) {
        const repl_tier_log *remote = REPL__OWNER(link, repl_tier_log, link);
        if (remote->tail.is_stale && !repl__tier_is_uploaded(remote))
            oldest_ms = REPL__MIN(oldest_ms, remote->tail.stale_since_ms);
    }
    *freshness = (repl__tier_freshness){.age_ms = is_enabled(tier) ? now_ms - oldest_ms : -1,
                                        .uploads = tails->uploads,
                                        .errors = tails->errors,
                                        .objects = tails->set.count};
}
