/* Only a decision deletes: a floor never follows the log's start merely because that is higher.
 *
 * A deposed leader may still be running, so: nothing written under a later epoch is deleted; a
 * valid segment goes only below a floor that is already stored; and no segment goes for being a
 * duplicate, since two leaders could each drop the other's copy. */
#include "tier/retention.h"

typedef struct limits {
    int64_t oldest_ms; /* A segment with nothing newer expires; -1 for none. */
    int64_t excess_bytes;
} limits;

static int64_t oldest_kept_ms(const repl_tier_log *remote)
{
    int64_t retention_ms = repl__log_setting(remote->log, REPL__RETENTION_MS);
    int64_t now_ms = repl__wall_ms(remote->engine);
    return retention_ms < 0 || retention_ms > now_ms ? -1 : now_ms - retention_ms;
}

static bool expires(limits *left, int64_t max_timestamp, uint64_t length_bytes)
{
    bool too_old = left->oldest_ms >= 0 && max_timestamp <= left->oldest_ms;
    if (!too_old && (left->excess_bytes <= 0 || length_bytes > (uint64_t)left->excess_bytes))
        return false;
    left->excess_bytes -= (int64_t)length_bytes;
    return true;
}

/* Each offset counts once, but for the part of a segment that overlaps the one before. */
static int total_bytes(repl_tier_log *remote, int64_t *total, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    repl_log *log = remote->log;
    *total = 0;
    for (size_t i = 0; i < catalog->route_count; i++)
        if (catalog->route[i].start < catalog->covered &&
            catalog->route[i].end > repl__log_offsets_of(log)->start)
            *total += catalog->route[i].segment->facts.length_bytes;
    for (size_t i = repl__log_segment_at(log, catalog->covered); i < repl__log_segment_count(log);
         i++) {
        repl__segment_info info;
        int rc = repl__log_segment(log, i, &info, err);
        /* What a deposed leader goes on taking in is never committed, and must push nothing out. */
        if (rc || info.base_offset >= repl__log_offsets_of(log)->watermark)
            return rc;
        *total += (int64_t)info.length_bytes;
    }
    return 0;
}

/* With copying off, segments that were never copied expire too. */
static int expire_local(repl_tier_log *remote, limits *left, int64_t *start, repl_error *err)
{
    repl_log *log = remote->log;
    for (size_t i = repl__log_segment_at(log, *start); i + 1 < repl__log_segment_count(log); i++) {
        repl__segment_info info;
        int rc = repl__log_segment(log, i, &info, err);
        if (rc || !expires(left, repl__segment_time(&info), info.length_bytes))
            return rc;
        *start = REPL__MAX(*start, info.next_offset);
    }
    return 0;
}

int repl__retention_start(repl_tier_log *remote, int64_t *start, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    repl__lineage lineage = repl__lineage_of(remote);
    int64_t most_bytes = repl__log_setting(remote->log, REPL__RETENTION_BYTES);
    limits left = {oldest_kept_ms(remote), 0};
    int rc = most_bytes < 0 ? 0 : total_bytes(remote, &left.excess_bytes, err);
    if (rc)
        return rc;
    left.excess_bytes = most_bytes < 0 ? 0 : left.excess_bytes - most_bytes;
    *start = lineage.start;
    for (size_t i = 0; i < catalog->route_count && *start < catalog->covered; i++) {
        const repl__stretch *stretch = &catalog->route[i];
        const repl__facts *facts = &stretch->segment->facts;
        if (stretch->end <= *start)
            continue;
        if (!expires(&left, facts->max_timestamp, facts->length_bytes))
            break;
        *start = stretch->end;
    }
    if (*start >= catalog->covered &&
        (remote->mode == REPL__TIER_NO_COPY || repl__access_read_only(remote->tier) ||
         repl__floor_ahead(remote)))
        rc = expire_local(remote, &left, start, err);
    *start = REPL__MIN(*start, repl__log_offsets_of(remote->log)->watermark);
    return rc;
}

int64_t repl__decided_floor(const repl_tier_log *remote)
{
    const repl__catalog *catalog = &remote->catalog;
    const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
    const repl__facts *newest = repl__newest_floor(catalog);
    int64_t known = newest ? newest->start : offsets->start;
    for (size_t i = 0; !newest && i < catalog->count; i++)
        known = REPL__MIN(known, catalog->segments[i]->facts.start);
    known = REPL__MIN(REPL__MAX(known, repl__announced_start(remote->log)), offsets->start);
    /* What another replica said is repeated only as far as it expires nothing more. */
    int64_t floor = known;
    for (size_t i = 0; i < catalog->count; i++) {
        const repl__remote_segment *segment = catalog->segments[i];
        if (segment->facts.end <= known && !segment->aborted &&
            !repl__segment_expired(catalog, segment))
            floor = REPL__MIN(floor, segment->facts.start);
    }
    int64_t decided = repl__log_tier_marks(remote->log)->decided_start;
    return REPL__MAX(floor, REPL__MIN(decided, offsets->durable_start));
}

/* A new leader stores one even if the start has not moved, which tells the old one to stop. */
bool repl__needs_floor(const repl_tier_log *remote, int64_t start)
{
    const repl__catalog *catalog = &remote->catalog;
    for (size_t i = 0; i < catalog->floor_count; i++) {
        const repl__facts *floor = &catalog->floors[i].facts;
        if (floor->writer_epoch == repl__writer_epoch(remote) && floor->start >= start)
            return false;
    }
    return catalog->count > 0;
}

repl__facts repl__floor_at(const repl_tier_log *remote, int64_t start)
{
    const repl__epochs *epochs = repl__log_epochs(remote->log);
    int32_t epoch = repl__epochs_at(epochs, start - 1);
    return (repl__facts){.writer_epoch = repl__writer_epoch(remote),
                         .start = start,
                         .first_epoch = epoch >= 0 ? epoch : repl__epochs_at(epochs, start)};
}

const repl__facts *repl__needless_floor(const repl_tier_log *remote)
{
    const repl__catalog *catalog = &remote->catalog;
    for (size_t i = 0; i < catalog->floor_count; i++) {
        const repl__facts *floor = &catalog->floors[i].facts;
        for (size_t j = 0; j < catalog->floor_count; j++) {
            const repl__facts *own = &catalog->floors[j].facts;
            if (j != i && own->writer_epoch == repl__writer_epoch(remote) &&
                floor->writer_epoch <= own->writer_epoch && floor->start <= own->start)
                return floor;
        }
    }
    return NULL;
}

static bool is_old_stray(const repl_tier_log *remote, const repl__remote_segment *segment,
                         const repl__lineage *lineage, int64_t oldest_ms)
{
    const repl__facts *facts = &segment->facts;
    return oldest_ms >= 0 && facts->max_timestamp <= oldest_ms && segment->has_epochs &&
           facts->writer_epoch < repl__writer_epoch(remote) &&
           repl__segment_agreement(segment, lineage) <= REPL__MAX(facts->start, lineage->start);
}

/* An intent with no commit may be a slow leader's. Only winning its commit's key stops it. */
static repl__verdict judge_unfinished(const repl_tier_log *remote,
                                      const repl__remote_segment *segment)
{
    if (segment->unsent || (segment->aborted && segment->seen[REPL__OBJECT_INTENT]))
        return REPL__DELETE_ORPHAN;
    bool can_abort = remote->tier->scheduler.hooks.flags & REPL_TIER_HOOKS_IF_ABSENT;
    return can_abort && !segment->aborted && !segment->contested ? REPL__ABORT_UPLOAD : REPL__KEEP;
}

repl__remote_segment *repl__next_victim(const repl_tier_log *remote, repl__verdict *verdict)
{
    const repl__catalog *catalog = &remote->catalog;
    repl__lineage lineage = repl__lineage_of(remote);
    int64_t oldest_ms = oldest_kept_ms(remote);
    if (oldest_ms >= 0 && repl__check_not_behind(remote, NULL))
        oldest_ms = -1;
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *segment = catalog->segments[i];
        if (segment->uploading || segment->facts.writer_epoch > repl__writer_epoch(remote))
            continue;
        if (segment->facts.end <= lineage.start && repl__segment_expired(catalog, segment))
            *verdict = REPL__DELETE_ALL;
        else if (!segment->finished)
            *verdict = judge_unfinished(remote, segment);
        else if (is_old_stray(remote, segment, &lineage, oldest_ms))
            *verdict = REPL__DELETE_STRAY;
        else
            *verdict = segment->seen[REPL__OBJECT_INTENT] ? REPL__DELETE_INTENT : REPL__KEEP;
        if (*verdict != REPL__KEEP)
            return segment;
    }
    return NULL;
}
