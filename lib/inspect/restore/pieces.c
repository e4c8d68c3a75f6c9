/* An object holds pieces of many partitions, and a partition's pieces must be appended in order. So
 * each partition's are chosen first, and then all are put in the order of their uploads, in which
 * neighbors mostly share an object and one download. */
#include "inspect/restore/state.h"

#define DOWNLOAD_BYTES (8U << 20)
/* Bytes that are not wanted cost less than another request, up to this many. */
#define SKIPPED_BYTES (256U << 10)

const repl__tail_series *repl__restore_series(const repl_restore *work,
                                              const repl__restored_part *part)
{
    return repl__series_find(&work->tails, REPL__PIECE_BATCHES, &part->name);
}

/* The history that won is that of the newest epoch. */
static int64_t end_in_history(const repl__piece_list *pieces, size_t index)
{
    const repl__tail_piece *piece = pieces->items[index];
    for (size_t i = index + 1; i < pieces->count && pieces->items[i]->start < piece->end; i++)
        if (pieces->items[i]->epoch > piece->epoch)
            return pieces->items[i]->start;
    return piece->end;
}

/* Whoever served the directory since an earlier run wrote under an epoch of its own. Such a log
 * must get neither the tier's records nor an abort for a transaction that its node is to decide. */
static int check_history(const repl_restore *work, const repl__restored_part *part,
                         const repl__piece_list *pieces, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(part->log);
    int32_t epoch = part->info.segment_count ? part->segments_epoch : -1;
    int64_t reach = REPL__MAX(part->tiered_end, offsets->start);
    bool differs = false;
    for (size_t i = 0; i < pieces->count; i++) {
        const repl__tail_piece *piece = pieces->items[i];
        int64_t last = REPL__MIN(end_in_history(pieces, i), offsets->end) - 1;
        if (piece->epoch < epoch)
            continue;
        epoch = piece->epoch;
        reach = REPL__MAX(reach, piece->end);
        differs |= last >= REPL__MAX(piece->start, offsets->start) &&
                   repl__epochs_at(repl__log_epochs(part->log), last) > epoch;
    }
    if (differs || (work->is_formatted && work->latest_bytes.length && offsets->end > reach))
        return repl__fail(err, REPL_EEXIST,
                          "%s has records that the backup lacks; restore into a new directory",
                          repl__log_path(part->log));
    return 0;
}

static int plan_part(repl_restore *work, repl__restored_part *part, const repl__piece_list *pieces,
                     repl_error *err)
{
    int64_t reach = part->next;
    int32_t epoch = part->info.segment_count ? part->segments_epoch : -1;
    int64_t time_ms = 0;
    for (size_t i = 0; i < pieces->count; i++)
        if (pieces->items[i]->time_ms <= work->until_ms)
            part->floor = REPL__MAX(part->floor, pieces->items[i]->floor);
    for (size_t i = 0; i < pieces->count; i++) {
        repl__tail_piece *piece = pieces->items[i];
        int64_t end = end_in_history(pieces, i);
        if (piece->epoch < epoch)
            continue;
        epoch = piece->epoch;
        if (end <= REPL__MAX(reach, part->floor) || end <= piece->start)
            continue;
        if (repl__grow(work->mem, &work->steps, &work->step_capacity, work->step_count + 1,
                       sizeof *work->steps))
            return repl__fail_memory(err);
        time_ms = REPL__MAX(time_ms, piece->time_ms);
        work->steps[work->step_count] =
            (repl__piece_step){piece, part, time_ms, end, work->step_count};
        work->step_count++;
        work->info.bytes_total += piece->length;
        reach = end;
    }
    return 0;
}

static int compare_steps(const void *first, const void *second)
{
    const repl__piece_step *a = first;
    const repl__piece_step *b = second;
    if (a->time_ms != b->time_ms)
        return a->time_ms < b->time_ms ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static int plan(repl_restore *work, repl_error *err)
{
    repl__piece_list pieces = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < work->part_count; i++) {
        repl__restored_part *part = &work->parts[i];
        repl_error cause = REPL__ERROR_INIT;
        if (!repl__part_wants_more(part) ||
            (rc =
                 repl__series_pieces(&work->tails, repl__restore_series(work, part), &pieces, err)))
            continue;
        rc = part->log && check_history(work, part, &pieces, &cause)
                 ? repl__part_fail(work, part, &cause, err)
                 : plan_part(work, part, &pieces, err);
    }
    repl__piece_list_release(&pieces, work->mem);
    repl__sort(work->steps, work->step_count, sizeof *work->steps, compare_steps);
    work->has_plan = true;
    return rc;
}

/* False if no step is left. */
static bool fill_lane(repl_restore *work, repl__piece_lane *lane)
{
    while (work->next_step < work->step_count &&
           !repl__part_wants_more(work->steps[work->next_step].part))
        work->next_step++;
    if (work->next_step == work->step_count)
        return false;
    const repl__tail_piece *first = work->steps[work->next_step].piece;
    uint64_t from = first->position;
    uint64_t to = from + first->length;
    uint64_t wanted = first->length;
    for (lane->first = work->next_step++; work->next_step < work->step_count; work->next_step++) {
        const repl__tail_piece *piece = work->steps[work->next_step].piece;
        uint64_t new_from = REPL__MIN(from, piece->position);
        uint64_t new_to = REPL__MAX(to, (uint64_t)piece->position + piece->length);
        wanted += piece->length;
        if (piece->tail != first->tail || new_to - new_from > DOWNLOAD_BYTES ||
            new_to - new_from > wanted + SKIPPED_BYTES)
            break;
        from = new_from;
        to = new_to;
    }
    lane->end = work->next_step;
    lane->position = (uint32_t)from;
    lane->length = (uint32_t)(to - from);
    return true;
}

static int get(repl_restore *work, repl__piece_lane *lane, repl__buffer *content, repl_error *err)
{
    return repl__call_get(&lane->call, work->steps[lane->first].piece->tail->key, lane->position,
                          lane->length, content, err);
}

/* Keeps every lane busy, and gives the bytes of the first. REPL_EEND if there are no more. */
static int download(repl_restore *work, repl__buffer *content, repl_error *err)
{
    int rc = repl__enter(work->engine, err);
    if (rc)
        return rc;
    while (!rc && work->lane_count < REPL__RESTORE_LANES) {
        repl__piece_lane *lane =
            &work->lanes[(work->first_lane + work->lane_count) % REPL__RESTORE_LANES];
        if (!fill_lane(work, lane))
            break;
        work->lane_count++;
        rc = get(work, lane, content, err);
        rc = rc == REPL_EAGAIN ? 0 : rc;
    }
    if (rc || !work->lane_count)
        return repl__leave(work->engine, rc ? rc : REPL_EEND);
    while ((rc = get(work, &work->lanes[work->first_lane], content, err)) == REPL_EAGAIN &&
           repl__settle(work->engine))
        continue;
    return repl__leave(work->engine, rc);
}

/* The next pass finds what else has its records, or reports the hole. */
static void give_up_piece(repl_restore *work, repl__tail_piece *piece, const repl_error *cause)
{
    repl__unlink(&piece->link);
    if (!work->tails.damage.code)
        work->tails.damage = *cause;
    else
        repl__say(work->engine, REPL_LEVEL_ERROR, "%s", cause->message);
    /* Each such pass has one piece less, so there is an end to them. */
    work->passes -= !work->must_repeat;
    work->must_repeat = true;
}

static int take_lane(repl_restore *work, const repl__piece_lane *lane, const repl__buffer *content,
                     repl_error *err)
{
    int rc = 0;
    for (size_t i = lane->first; !rc && !work->must_repeat && i < lane->end; i++) {
        const repl__piece_step *step = &work->steps[i];
        const repl__tail_piece *piece = step->piece;
        const uint8_t *data = content->data + (piece->position - lane->position);
        repl_error cause = REPL__ERROR_INIT;
        if (!repl__part_wants_more(step->part) || piece->start >= step->part->limit)
            continue;
        if (repl__piece_check(piece, data, piece->length, &cause)) {
            give_up_piece(work, step->piece, &cause);
        } else if (repl__part_skip_to(work, step->part, piece->start, piece->log_start, &cause) ||
                   repl__part_take(work, step->part, data, piece->length, step->end, &cause)) {
            step->part->has_ended = true;
            rc = repl__part_fail(work, step->part, &cause, err);
        }
    }
    return rc;
}

void repl__restore_stop_pieces(repl_restore *work)
{
    for (size_t i = 0; i < REPL__RESTORE_LANES; i++)
        repl__call_reset(&work->lanes[i].call);
    repl__free(work->mem, work->steps);
    work->steps = NULL;
    work->step_count = work->step_capacity = work->next_step = work->lane_count = 0;
    work->has_plan = false;
}

int repl__restore_pieces(repl_restore *work, repl_error *err)
{
    repl__buffer content = repl__buffer_on(work->mem);
    int rc = work->has_plan ? 0 : plan(work, err);
    while (!rc && !work->must_repeat && !(rc = download(work, &content, err))) {
        rc = take_lane(work, &work->lanes[work->first_lane], &content, err);
        work->first_lane = (work->first_lane + 1) % REPL__RESTORE_LANES;
        work->lane_count--;
    }
    repl__buffer_release(&content);
    /* The object has been merged or replaced; or it is cut short, which its index will show. */
    work->must_repeat |= rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT;
    if (rc && rc != REPL_EEND && !work->must_repeat)
        return rc;
    if ((rc = repl__enter(work->engine, err)))
        return rc;
    repl__restore_stop_pieces(work);
    work->info.bytes_total = work->info.bytes_done;
    return repl__leave(work->engine, 0);
}
