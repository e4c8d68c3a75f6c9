/* Gives a mirror's log what the tier has past its end, as after the loss of its disk. The log is
 * reset to the end of the tier's segments, which stay there, and the tail pieces are appended. Each
 * step leaves a log that the next try can go on from. */
#include <inttypes.h>

#include "record/batch.h"
#include "tier/state.h"

typedef struct repl__resumption {
    repl__wait load_wait, list_wait;
    repl__tier_call call;
    int64_t first_end; /* Of the log, when this began. */
    /* The piece that is being fetched, which lasts as long as the version does. */
    const repl__tail_piece *piece;
    uint64_t version;
    repl__buffer batches;
} resumption;

void repl__resume_stop(repl_tier_log *remote)
{
    resumption *work = remote->tail.resumption;
    if (!work)
        return;
    remote->tail.resumption = NULL;
    repl__wait_cancel(&work->load_wait);
    repl__wait_cancel(&work->list_wait);
    repl__call_reset(&work->call);
    repl__buffer_release(&work->batches);
    repl__free(repl__tier_memory(remote->tier), work);
}

static int take_segments(repl_tier_log *remote, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    int64_t start = INT64_MAX;
    int64_t end = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        if (repl__segment_readable(catalog, catalog->segments[i])) {
            start = REPL__MIN(start, catalog->segments[i]->facts.start);
            end = REPL__MAX(end, catalog->segments[i]->facts.end);
        }
    }
    if (end <= repl__log_offsets_of(remote->log)->end)
        return 0;
    const repl__facts *floor = repl__newest_floor(catalog);
    repl__tier_plan plan;
    int rc = repl__tier_rebuild_prepare(remote, -1, end - 1, &plan, err);
    if (rc || (rc = repl__tier_rebuild_apply(remote, floor ? floor->start : start, err)))
        return rc;
    return repl_log_status(remote->log, err);
}

/* The piece that the log can go on with, or else the first one after a hole. */
static const repl__tail_piece *next_piece(const repl_tier_log *remote)
{
    const repl__tail_series *series =
        repl__series_find(&remote->tier->tails.set, REPL__PIECE_BATCHES, &remote->place.name);
    const repl__tail_piece *next = NULL;
    if (!series)
        return NULL;
    int64_t end = repl__log_offsets_of(remote->log)->end;
    int32_t epoch = repl__epochs_newest(repl__log_epochs(remote->log));
    REPL__LIST_EACH (link, &series->pieces) {
        const repl__tail_piece *piece = REPL__OWNER(link, repl__tail_piece, link);
        if (piece->end > end && piece->epoch >= epoch && (!next || piece->start < next->start))
            next = piece;
    }
    return next;
}

static int append_piece(repl_tier_log *remote, const resumption *work, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    const repl__buffer *batches = &work->batches;
    size_t at = 0;
    size_t size = 0;
    while (repl__batch_frame(batches->data + at, batches->length - at, &size) == REPL__BATCH_GOOD &&
           repl__batch_next_offset(batches->data + at) <= offsets->end)
        at += size;
    int rc =
        repl__log_replicate(remote->log, batches->data + at, batches->length - at, INT32_MAX, err);
    if (!rc && offsets->end < work->piece->end)
        return repl__fail_at(err, REPL_ECORRUPT, work->piece->tail->key, work->piece->position, -1,
                             "a piece lacks the offsets that its index gives");
    return rc;
}

/* REPL_EEND if there is none that leaves no hole. The source may still have what the tier lacks. */
static int take_piece(repl_tier_log *remote, resumption *work, int64_t source_start,
                      repl_error *err)
{
    repl__tails *tails = &remote->tier->tails;
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    if (!work->piece || work->version != tails->version || work->piece->end <= offsets->end) {
        repl__call_reset(&work->call);
        repl__buffer_clear(&work->batches);
        work->version = tails->version;
        work->piece = next_piece(remote);
    }
    const repl__tail_piece *piece = work->piece;
    if (!piece)
        return REPL_EEND;
    bool is_first = offsets->start == offsets->end && piece->start <= piece->log_start;
    if (piece->start > offsets->end && !is_first && piece->start > source_start)
        return REPL_EEND;
    if (piece->start > offsets->end && offsets->start == offsets->end) {
        int rc = repl_log_reset(remote->log, piece->start, err);
        return rc ? rc : repl_log_status(remote->log, err);
    }
    int rc = work->batches.length ? 0 : repl__piece_get(&work->call, piece, &work->batches, err);
    if (rc == REPL_ECORRUPT) {
        repl__tail_condemn(&tails->set, piece->tail, err);
        work->piece = NULL;
        return 0;
    }
    if (rc == REPL_ENOTFOUND)
        repl__tails_doubt(tails);
    return rc ? rc : append_piece(remote, work, err);
}

static int resume(repl_tier_log *remote, resumption *work, int64_t source_start, repl_error *err)
{
    int rc = repl_log_status(remote->log, err);
    if (rc || (rc = repl__tails_await_load(remote, &work->load_wait, err)) ||
        (rc = repl__tier_load(remote, &work->list_wait, err)) || (rc = take_segments(remote, err)))
        return rc;
    while (!(rc = take_piece(remote, work, source_start, err)))
        continue;
    int64_t end = repl__log_offsets_of(remote->log)->end;
    if (rc == REPL_EEND && end > work->first_end)
        repl__say(remote->engine, REPL_LEVEL_INFO,
                  "%s-%" PRId32 ": resumed from the tier, at offset %" PRId64,
                  remote->place.name.topic, remote->place.name.partition, end);
    return rc == REPL_EEND ? 0 : rc;
}

int repl__tier_resume(repl_tier_log *remote, int64_t source_start, repl_error *err)
{
    if (repl__linked(&remote->configure.link)) {
        repl__task_post(remote->engine, remote->wake);
        return REPL_EAGAIN;
    }
    if (!repl__has_tail(remote))
        return 0;
    const repl_allocator *mem = repl__tier_memory(remote->tier);
    if (!remote->tail.resumption) {
        if (!(remote->tail.resumption = repl__alloc(mem, sizeof(resumption))))
            return repl__fail_memory(err);
        *remote->tail.resumption = (resumption){
            .load_wait = {.waiter = remote->wake},
            .list_wait = {.waiter = remote->wake},
            .call = repl__call_on(&remote->tier->scheduler, REPL__LANE_READ, remote->wake),
            .first_end = repl__log_offsets_of(remote->log)->end,
            .batches = repl__buffer_on(mem)};
    }
    int rc = resume(remote, remote->tail.resumption, source_start, err);
    if (rc != REPL_EAGAIN)
        repl__resume_stop(remote);
    return rc;
}
