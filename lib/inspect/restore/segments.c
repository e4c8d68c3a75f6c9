/* Several partitions are read at once, each with the tier's read-ahead. */
#include <inttypes.h>

#include "inspect/restore/state.h"

#define READ_BYTES ((size_t)4 << 20)

/* A floor follows a partition's first segment, so a crash may leave it out; its tail tells too. */
static void weigh_pieces(const repl_restore *work, repl__restored_part *part,
                         repl__tier_contents *source)
{
    const repl__tail_series *series = repl__restore_series(work, part);
    const repl__catalog *catalog = &part->remote->catalog;
    int64_t first_held = catalog->route_count ? catalog->route[0].start : source->start;
    int64_t start = source->start;
    part->segments_end = INT64_MAX;
    if (!series)
        return;
    REPL__LIST_EACH (link, &series->pieces) {
        const repl__tail_piece *piece = REPL__OWNER(link, repl__tail_piece, link);
        if (!catalog->floor_count)
            start = REPL__MAX(start, REPL__MIN(piece->log_start, first_held));
        if (piece->start < source->end && piece->epoch > repl__epochs_newest(source->epochs))
            part->segments_end = REPL__MIN(part->segments_end, piece->start);
    }
    source->start = start;
    source->end = REPL__MIN(source->end, part->segments_end);
}

static int begin(repl_restore *work, repl__restored_part *part, repl_error *err)
{
    repl_tier_log *remote = part->remote;
    repl__tier_contents source;
    int rc = repl__tier_contents_of(remote, &source, err);
    if (rc)
        return rc;
    const repl__catalog *catalog = &remote->catalog;
    weigh_pieces(work, part, &source);
    part->tiered_end = source.end;
    part->info.layout = remote->place.layout;
    part->info.segment_count = catalog->finished_count;
    part->segments_epoch = repl__epochs_newest(source.epochs);
    part->floor = REPL__MAX(part->floor, source.start);
    for (size_t i = 0; i < catalog->finished_count && !work->tails.count; i++)
        work->info.backup_ms =
            REPL__MAX(work->info.backup_ms, catalog->segments[i]->facts.max_timestamp);
    for (size_t i = 0; i < catalog->route_count; i++)
        if (catalog->route[i].end > part->next)
            work->info.bytes_total += catalog->route[i].segment->facts.length_bytes;
    if (source.end > source.start && !part->has_start) {
        part->info.start_offset = source.start;
        part->has_start = true;
    }
    part->next = REPL__MAX(part->next, source.start);
    if (part->log)
        return repl__restore_begin_log(remote, &source, part->log, err);
    return repl__salvage_start(
        remote, &(repl__salvage_plan){.offset = REPL__MAX(part->next, source.start)}, err);
}

static int peek(repl_restore *work, repl__restored_part *part, const repl__salvaged **piece,
                repl_error *err)
{
    int rc = repl__enter(work->engine, err);
    if (rc)
        return rc;
    do {
        rc = repl__salvage_of(part->remote) ? 0 : begin(work, part, err);
        if (!rc)
            rc = repl__salvage_peek(part->remote, piece, err);
    } while (rc == REPL_EAGAIN && repl__settle(work->engine));
    return repl__leave(work->engine, rc);
}

static int take_loss(repl__restored_part *part, const repl__salvaged *loss, repl_error *err)
{
    if (part->info.hole_offset < 0)
        part->info.hole_offset = loss->lost_start;
    part->next = REPL__MAX(part->next, loss->lost_end);
    return part->log ? repl__restore_replace_markers(loss, part->log, err) : 0;
}

static int read_part(repl_restore *work, repl__restored_part *part, repl_error *err)
{
    int rc = 0;
    while (!rc && repl__part_wants_more(part)) {
        const repl__salvaged *piece = NULL;
        if ((rc = peek(work, part, &piece, err)) || !piece)
            break;
        int64_t before = part->next;
        rc = piece->batches.length ? repl__part_take(work, part, piece->batches.data,
                                                     piece->batches.length, part->segments_end, err)
                                   : take_loss(part, piece, err);
        repl__salvage_take(part->remote);
        if (!rc && part->next == before && part->next >= REPL__MIN(part->segments_end, part->limit))
            break;
    }
    if (rc && rc != REPL_EEND) {
        part->has_ended |= rc != REPL_EAGAIN;
        return rc;
    }
    /* The last segment may end in offsets that have no record. */
    if (rc == REPL_EEND && !part->is_cut && part->segments_end == INT64_MAX &&
        part->remote->catalog.route_count)
        part->next = REPL__MAX(part->next, REPL__MIN(repl__tier_end(part->remote), part->limit));
    return repl__salvage_of(part->remote) ? repl__salvage_result(part->remote, err) : 0;
}

static int run_lane(repl_restore *work, repl__restored_part **lane, repl_error *err)
{
    int rc = 0;
    while (!rc && (*lane || work->next_part < work->part_count)) {
        repl__restored_part *part = *lane ? *lane : &work->parts[work->next_part++];
        if (!*lane && (!part->has_segments || !repl__part_wants_more(part)))
            continue;
        if (!*lane &&
            (rc = repl__tier_log_create(work->tier, &work->tier->wake, &part->remote, err)))
            break;
        *lane = part;
        part->remote->place.name = part->name;
        repl_error cause = REPL__ERROR_INIT;
        if ((rc = read_part(work, part, &cause)) == REPL_EAGAIN)
            break;
        repl_tier_log_close(part->remote);
        part->remote = NULL;
        *lane = NULL;
        if (rc)
            rc = repl__part_fail(work, part, &cause, err);
    }
    return rc;
}

void repl__restore_stop_segments(repl_restore *work)
{
    for (size_t i = 0; i < REPL__RESTORE_LANES; i++)
        if (work->reading[i])
            repl_tier_log_close(work->reading[i]->remote);
}

int repl__restore_segments(repl_restore *work, repl_error *err)
{
    for (;;) {
        /* One lane's turn may end another's wait, and then no request is left to wake the host. */
        uint64_t before = work->info.bytes_done + work->next_part;
        bool waits = false;
        for (size_t i = 0; i < REPL__RESTORE_LANES; i++) {
            int rc = run_lane(work, &work->reading[i], err);
            if (rc && rc != REPL_EAGAIN)
                return rc;
            waits |= rc == REPL_EAGAIN;
        }
        if (!waits) {
            work->next_part = 0;
            return 0;
        }
        if (before == work->info.bytes_done + work->next_part)
            return REPL_EAGAIN;
    }
}

static int copy_log(repl_restore *work, repl__restored_part *part, repl_log *source,
                    repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(source);
    if (!repl__uuid_equal(repl__log_topic_id(source), &part->name.topic_id) ||
        offsets->end <= part->next)
        return 0;
    int rc = repl__part_skip_to(work, part, offsets->local_start, offsets->start, err);
    repl__buffer batches = repl__buffer_on(work->mem);
    size_t wanted = READ_BYTES;
    for (int64_t offset = part->next; !rc && repl__part_wants_more(part);) {
        if (!repl__buffer_reserve(&batches, wanted)) {
            rc = repl__fail_memory(err);
            break;
        }
        size_t length = 0;
        rc = repl_log_read(source, &offset, REPL_READ_APPENDED, batches.data, wanted, &length, err);
        if (rc == REPL_ELIMIT && length > wanted) {
            wanted = length;
            rc = 0;
        } else if (!rc) {
            rc = repl__part_take(work, part, batches.data, length, INT64_MAX, err);
        }
    }
    repl__buffer_release(&batches);
    return rc == REPL_EEND ? 0 : rc;
}

int repl__restore_from_mirror(repl_restore *work, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && work->options.mirror_directory && i < work->part_count; i++) {
        repl__restored_part *part = &work->parts[i];
        char path[REPL__PATH_BYTES];
        repl_error cause = REPL__ERROR_INIT;
        repl_log *source = NULL;
        if (!repl__part_wants_more(part) ||
            (rc = repl__path(path, work->options.mirror_directory, err, "%s-%" PRId32,
                             part->name.topic, part->name.partition)))
            continue;
        int result = repl_log_open_read_only(work->engine, path, &source, &cause);
        if (!result)
            result = copy_log(work, part, source, &cause);
        (void)repl_log_close(source, NULL);
        if (result && (source || result != REPL_ENOTFOUND))
            rc = repl__part_fail(work, part, &cause, err);
    }
    return rc;
}
