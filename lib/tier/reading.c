/* The steps of a reading: find the segment, seek, scan, and gather the aborted transactions. */
#include "tier/reading.h"

#include <inttypes.h>

/* A reader that keeps missing must not keep the store busy with listings. */
#define RELIST_AFTER_MS 1000
#define TIME_ENTRY_BYTES 12
#define ABORT_ENTRY_BYTES 34

int repl__fail_below_start(int64_t offset, int64_t start, repl_error *err)
{
    return repl__fail_at(err, REPL_ERANGE, NULL, -1, offset, "the log starts at offset %" PRId64,
                         start);
}

/* The stretch that holds offset. REPL_EEND if the tier need not hold it. */
static int stretch_at(repl_tier_log *remote, int64_t offset, const repl__stretch **stretch,
                      repl_error *err)
{
    int rc = repl__route(remote, err);
    if (rc)
        return rc;
    *stretch = repl__route_from(&remote->catalog, offset);
    if (*stretch && (*stretch)->start <= offset)
        return 0;
    repl__lineage lineage = repl__lineage_of(remote);
    if (offset < lineage.start)
        return repl__fail_below_start(offset, lineage.start, err);
    /* Not REPL_ERANGE yet: a reader would ask for the start, and be sent here again at once. */
    if (offset < repl__catalog_floor(&remote->catalog, &lineage))
        return repl__fail_at(
            err, REPL_EIO, NULL, -1, offset,
            "it has just expired in the tier, and the log's start is about to follow");
    if (offset >= lineage.local_start)
        return REPL_EEND;
    (void)repl__fail_hole(remote, offset, err);
    return REPL_ENOTFOUND;
}

/* Timestamps need not rise from one segment to the next, so each is looked at in turn. */
static int locate(reading *read, repl_error *err)
{
    int rc = repl__tier_load(read->remote, &read->listing_wait, err);
    if (rc)
        return rc;
    if (read->kind == TIME)
        read->offset = REPL__MAX(read->offset, repl__lineage_of(read->remote).start);
    const repl__stretch *stretch = NULL;
    for (;; read->offset = stretch->end) {
        if (read->kind == TIME && read->offset >= read->limit)
            return REPL_EEND;
        rc = stretch_at(read->remote, read->offset, &stretch, err);
        if (rc)
            return rc;
        if (read->kind != TIME || stretch->segment->facts.max_timestamp >= read->wanted)
            break;
    }
    repl__remote_scan_seek(&read->scan, stretch->segment, 0);
    read->stretch_end = stretch->end;
    read->seek_offset = read->offset;
    read->step = read->kind == TIME ? SEEK_TIME : SEEK_OFFSET;
    return 0;
}

static int index_of(reading *read, repl__remote_segment *segment, uint32_t kind,
                    repl__cursor *index, repl_error *err)
{
    return repl__segment_index(read->remote, segment, kind, REPL__LANE_READ, &read->index_hold,
                               index, err);
}

static int seek_time(reading *read, repl_error *err)
{
    repl__cursor index;
    int rc = index_of(read, read->scan.segment, REPL_TIER_INDEX_TIMES, &index, err);
    if (rc)
        return rc;
    const repl__facts *facts = &read->scan.segment->facts;
    size_t count = repl__index_entries_below(&index, TIME_ENTRY_BYTES, 0, read->wanted);
    int64_t relative = count ? repl__load_i32(index.at + count * TIME_ENTRY_BYTES - 4) : 0;
    if (relative < facts->end - facts->start)
        read->seek_offset = REPL__MAX(read->offset, facts->start + relative);
    read->step = SEEK_OFFSET;
    return 0;
}

static int seek_offset(reading *read, repl_error *err)
{
    int rc = repl__remote_scan_find(&read->scan, read->scan.segment, read->seek_offset,
                                    &read->index_hold, err);
    if (rc)
        return rc;
    read->trusts_index = read->scan.position > 0;
    read->step = SCAN;
    return 0;
}

/* Neither Kafka's indexes nor a batch's offset have a checksum. Unless the two agree, an offset
 * that seems to be missing is looked for from the segment's start. */
static int next_batch(reading *read, const uint8_t **batch, repl_error *err)
{
    int rc = repl__remote_scan_next(&read->scan, batch, err);
    if (!read->trusts_index || (rc && rc != REPL_ECORRUPT && rc != REPL_EEND))
        return rc;
    if (!rc && repl__batch_base_offset(*batch) <= read->seek_offset) {
        int64_t last = repl__batch_last_offset(*batch);
        read->trusts_index = last < read->seek_offset && last != read->scan.indexed_offset;
        return 0;
    }
    read->trusts_index = false;
    repl__remote_scan_seek(&read->scan, read->scan.segment, 0);
    return repl__remote_scan_next(&read->scan, batch, err);
}

/* Both of these give REPL_EEND when they want no more batches. */
static int take_time(reading *read, const uint8_t *batch, repl_error *err)
{
    if (repl__batch_max_timestamp(batch) < read->wanted)
        return 0;
    repl_engine *engine = read->remote->engine;
    repl__time_query query = {.timestamp = read->wanted, .least_offset = read->offset};
    size_t most_bytes = (size_t)repl__setting(engine, REPL__MAX_DECOMPRESSED_BYTES);
    int rc = repl__offload_find_time(engine, &read->offload, most_bytes, batch, &query, err);
    /* The batch is read again when its job has finished. */
    if (rc == REPL_EAGAIN)
        repl__remote_scan_seek(&read->scan, read->scan.segment,
                               read->scan.position - repl__batch_size(batch));
    if (rc)
        return rc == REPL_EEND ? 0 : rc;
    read->found_offset = query.found_offset;
    read->found_timestamp = query.found_timestamp;
    read->step = FINISHED;
    return REPL_EEND;
}

static int take_records(reading *read, const uint8_t *batch, repl_error *err)
{
    repl__buffer *records = &read->records;
    size_t size = repl__batch_size(batch);
    if (records->length && records->length + size > read->max_bytes)
        return REPL_EEND;
    if (!records->length) {
        read->records_position = read->scan.position - size;
        read->records_start = read->offset;
        uint64_t left = read->scan.segment->facts.length_bytes - read->records_position;
        (void)repl__buffer_reserve(records, (size_t)REPL__MIN(left, read->max_bytes));
    }
    repl__put(records, batch, size);
    if (records->failed)
        return repl__fail_memory(err);
    read->records_end = repl__batch_next_offset(batch);
    /* Taking the next batch to be like this one saves checking one that will not fit. */
    return records->length + size > read->max_bytes ? REPL_EEND : 0;
}

/* Whether the segment skips offsets below next_offset that another one may have. A gap may be the
 * work of compaction, or of a replica that had lost records. */
static bool avoids_gap(reading *read, int64_t next_offset)
{
    repl__lineage lineage = repl__lineage_of(read->remote);
    int64_t offset = read->records.length ? read->records_end : read->offset;
    return read->kind != TIME && offset < next_offset &&
           repl__catalog_avoid_gap(&read->remote->catalog, read->scan.segment, &lineage, offset);
}

static int scan(reading *read, repl_error *err)
{
    const uint8_t *batch = NULL;
    bool at_gap = false;
    int rc;
    while (!(rc = next_batch(read, &batch, err)) &&
           repl__batch_last_offset(batch) < read->stretch_end) {
        if (repl__batch_last_offset(batch) < read->offset)
            continue;
        if ((at_gap = avoids_gap(read, repl__batch_base_offset(batch))))
            break;
        rc = read->kind == TIME ? take_time(read, batch, err) : take_records(read, batch, err);
        if (rc)
            break;
    }
    /* What comes before lasting damage is still served; the next read meets it. */
    bool has_records = read->records.length && !read->records.failed;
    if (rc && rc != REPL_EEND && !(rc == REPL_ECORRUPT && read->refetched && has_records))
        return rc;
    repl__remote_scan_pause(&read->scan);
    if (has_records) {
        read->aborts_offset = read->records_start;
        read->step = read->kind == COMMITTED_RECORDS ? GATHER_ABORTS : FINISHED;
    } else if (read->step != FINISHED) {
        if (!at_gap && !avoids_gap(read, read->stretch_end))
            read->offset = read->stretch_end;
        read->step = LOCATE;
    }
    return 0;
}

static int add_abort(void *context, int64_t producer_id, int64_t first_offset)
{
    repl__buffer *aborts = context;
    repl__tier_abort txn = {producer_id, first_offset};
    repl__put(aborts, &txn, sizeof txn);
    return 0;
}

/* Takes the markers in [aborts_offset, end). Returns whether no later one can matter. */
static bool take_aborts(reading *read, repl__cursor index, int64_t end)
{
    size_t skipped = repl__index_entries_below(&index, ABORT_ENTRY_BYTES, 18, read->aborts_offset);
    repl__take(&index, skipped * ABORT_ENTRY_BYTES);
    while (repl__cursor_left(&index) >= ABORT_ENTRY_BYTES) {
        repl__take_i16(&index);
        int64_t producer_id = repl__take_i64(&index);
        int64_t first_offset = repl__take_i64(&index);
        int64_t marker_offset = repl__take_i64(&index);
        int64_t stable_offset = repl__take_i64(&index);
        if (marker_offset >= end)
            break;
        if (first_offset < read->records_end)
            add_abort(&read->aborts, producer_id, first_offset);
        if (stable_offset >= read->records_end)
            return true;
    }
    return false;
}

/* An abort is indexed where its marker lies, which may be many segments on, or in the local log. */
static int gather_aborts(reading *read, repl_error *err)
{
    repl_tier_log *remote = read->remote;
    int64_t local_start = repl__lineage_of(remote).local_start;
    bool complete = false;
    while (!complete && read->aborts_offset < local_start) {
        const repl__stretch *stretch = NULL;
        repl__cursor index = repl__cursor_over(NULL, 0);
        int rc = stretch_at(remote, read->aborts_offset, &stretch, err);
        if (!rc && stretch->segment->facts.has_aborts)
            rc = index_of(read, stretch->segment, REPL_TIER_INDEX_ABORTS, &index, err);
        if (rc)
            return rc;
        int64_t end = REPL__MIN(stretch->end, local_start);
        complete = take_aborts(read, index, end);
        read->aborts_offset = end;
    }
    repl__hold_release(&read->index_hold);
    if (!complete && remote->log) {
        size_t length = read->aborts.length;
        int rc = repl__log_aborts(remote->log, read->records_start, read->records_end, add_abort,
                                  &read->aborts, err);
        if (rc) {
            read->aborts.length = length;
            return rc;
        }
    }
    read->step = FINISHED;
    return read->aborts.failed ? repl__fail_memory(err) : 0;
}

void repl__reading_restart(reading *read, reading_step step)
{
    repl__hold_release(&read->index_hold);
    repl__buffer_clear(&read->records);
    repl__buffer_clear(&read->aborts);
    read->offset = read->kind == TIME ? 0 : read->wanted;
    read->step = step;
}

static int relist(reading *read, repl_error *err)
{
    int rc = repl__list(read->remote, REPL__LIST_ALL, &read->listing_wait, err);
    if (!rc)
        read->step = LOCATE;
    return rc;
}

/* Replicas roll at different offsets, so the tier may have a second copy. */
static bool finds_other_copy(reading *read)
{
    repl_tier_log *remote = read->remote;
    repl__remote_segment *segment = read->scan.segment;
    if (read->step < SEEK_TIME || read->step > SCAN || segment->damaged)
        return false;
    repl__note_damage(remote, segment, &read->error);
    const repl__stretch *other = NULL;
    return !stretch_at(remote, read->offset, &other, NULL) && other->segment != segment;
}

/* A missing segment may have been replaced, and bad bytes may have been a bad download. */
static bool try_again(reading *read, int rc)
{
    repl_tier_log *remote = read->remote;
    if (rc == REPL_ENOTFOUND && !read->relisted &&
        repl__now_ms(remote->engine) - remote->listed_ms >= RELIST_AFTER_MS) {
        read->relisted = true;
        repl__reading_restart(read, RELIST);
        return true;
    }
    if (rc == REPL_ECORRUPT && !read->refetched) {
        read->refetched = true;
        repl__reading_restart(read, LOCATE);
        return true;
    }
    if ((rc != REPL_ECORRUPT && rc != REPL_ENOTFOUND) || !finds_other_copy(read))
        return false;
    repl__reading_restart(read, LOCATE);
    return true;
}

int repl__reading_advance(reading *read)
{
    static int (*const steps[])(reading *, repl_error *) = {
        [LOCATE] = locate, [SEEK_TIME] = seek_time,         [SEEK_OFFSET] = seek_offset,
        [SCAN] = scan,     [GATHER_ABORTS] = gather_aborts, [RELIST] = relist};
    int rc = 0;
    while (read->step != FINISHED && (!rc || try_again(read, rc)))
        rc = steps[read->step](read, &read->error);
    return rc;
}
