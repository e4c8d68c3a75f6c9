/* Remote reads and time lookups.
 *
 * Each is a reading that runs to its end by itself and keeps its result until someone asks the
 * same again, so a client that times out and retries always makes progress. Afterwards a reading
 * of records rests where it stopped, and a sequential reader needs no index. */
#include <inttypes.h>

#include "record/offload.h"
#include "tier/scan.h"

#define REST_MS 10000
/* A reader that keeps missing must not keep the store busy with listings. */
#define RELIST_AFTER_MS 1000
#define TIME_ENTRY_BYTES 12
#define ABORT_ENTRY_BYTES 34

typedef enum reading_kind {
    RECORDS,
    COMMITTED_RECORDS,
    TIME
} reading_kind;

typedef enum reading_step {
    LOCATE,
    SEEK_TIME,
    SEEK_OFFSET,
    SCAN,
    GATHER_ABORTS,
    RELIST,
    FINISHED,
    IDLE
} reading_step;

typedef struct reading {
    repl__link link, rest_link;
    repl__task task;
    repl_tier_log *remote;
    reading_kind kind;
    int64_t wanted; /* An offset, or a timestamp. */
    int64_t limit;  /* TIME: the offset at which the search ends. */
    size_t max_bytes;
    reading_step step;
    int64_t rested_ms;
    bool relisted, refetched;

    int64_t offset;      /* Below it there is nothing more to find. */
    int64_t seek_offset; /* What the offset index is asked for. */
    int64_t stretch_end;
    bool trusts_index;
    repl__remote_scan scan;
    repl__hold index_hold;
    repl__wait listing_wait;

    repl__buffer records;
    uint64_t records_position;
    int64_t records_start, records_end;
    repl__buffer aborts;
    int64_t aborts_offset; /* Markers below it have been gathered. */
    int64_t found_offset, found_timestamp;
    repl__offload offload;
    repl_error error;
} reading;

static void free_reading(reading *read)
{
    repl_tier *tier = read->remote->tier;
    repl__unlink(&read->link);
    repl__unlink(&read->rest_link);
    repl__task_cancel(&read->task);
    repl__offload_end(&read->offload);
    repl__wait_cancel(&read->listing_wait);
    repl__hold_release(&read->index_hold);
    repl__remote_scan_release(&read->scan);
    repl__buffer_release(&read->records);
    repl__buffer_release(&read->aborts);
    repl__free(repl__tier_memory(tier), read);
    tier->reading_count--;
    repl__waits_answer(tier->engine, &tier->reading_waits);
}

static void rest(reading *read, reading_step step)
{
    repl_tier *tier = read->remote->tier;
    read->step = step;
    read->rested_ms = repl__now_ms(tier->engine);
    repl__hold_release(&read->index_hold);
    repl__remote_scan_pause(&read->scan);
    repl__list_append(&tier->resting_readings, &read->rest_link);
    if (!tier->reading_expiry.armed)
        repl__timer_start(tier->engine, &tier->reading_expiry, REST_MS);
}

static void expire_readings(repl__timer *timer)
{
    repl_tier *tier = REPL__OWNER(timer, repl_tier, reading_expiry);
    REPL__LIST_EACH (link, &tier->resting_readings) {
        reading *read = REPL__OWNER(link, reading, rest_link);
        int64_t left_ms = read->rested_ms + REST_MS - repl__now_ms(tier->engine);
        if (left_ms > 0) {
            repl__timer_start(tier->engine, timer, left_ms);
            return;
        }
        free_reading(read);
    }
}

static int fail_below_start(int64_t offset, int64_t start, repl_error *err)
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
        return fail_below_start(offset, lineage.start, err);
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

static void start_over(reading *read, reading_step step)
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
        start_over(read, RELIST);
        return true;
    }
    if (rc == REPL_ECORRUPT && !read->refetched) {
        read->refetched = true;
        start_over(read, LOCATE);
        return true;
    }
    if ((rc != REPL_ECORRUPT && rc != REPL_ENOTFOUND) || !finds_other_copy(read))
        return false;
    start_over(read, LOCATE);
    return true;
}

static void advance(reading *read)
{
    static int (*const steps[])(reading *, repl_error *) = {
        [LOCATE] = locate, [SEEK_TIME] = seek_time,         [SEEK_OFFSET] = seek_offset,
        [SCAN] = scan,     [GATHER_ABORTS] = gather_aborts, [RELIST] = relist};
    repl_tier *tier = read->remote->tier;
    int rc = 0;
    while (read->step != FINISHED && (!rc || try_again(read, rc)))
        rc = steps[read->step](read, &read->error);
    if (rc == REPL_EAGAIN)
        return;
    repl__offload_end(&read->offload);
    read->error.code = rc == REPL_ENOTFOUND ? REPL_ECORRUPT : rc;
    repl__rate_add(&tier->fetch_rate, repl__now_ms(tier->engine), read->records.length);
    rest(read, FINISHED);
}

static void run_reading(repl__task *task)
{
    reading *read = REPL__OWNER(task, reading, task);
    repl_tier *tier = read->remote->tier;
    if (read->step >= FINISHED)
        return;
    advance(read);
    if (read->step == FINISHED) {
        repl__readers_wake(read->remote);
        repl__waits_answer(tier->engine, &tier->reading_waits);
    }
}

static void resume_search(repl__task *task)
{
    run_reading(&REPL__OWNER(task, reading, offload.resume)->task);
}

static reading *find_reading(const repl_tier_log *remote, reading_kind kind, int64_t wanted)
{
    reading *idle = NULL;
    REPL__LIST_EACH (link, &remote->readings) {
        reading *read = REPL__OWNER(link, reading, link);
        if (read->kind != kind || read->wanted != wanted)
            continue;
        if (read->step != IDLE)
            return read;
        idle = read;
    }
    return idle;
}

static int wait_for_turn(repl_tier_log *remote)
{
    repl__list_append(&remote->tier->reading_waits, &remote->reading_wait.link);
    return REPL_EAGAIN;
}

static int new_reading(repl_tier_log *remote, reading_kind kind, int64_t wanted, reading **out,
                       repl_error *err)
{
    repl_tier *tier = remote->tier;
    const repl_allocator *mem = repl__tier_memory(tier);
    if (tier->reading_count >= (size_t)repl__setting(tier->engine, REPL__REMOTE_MAX_READS)) {
        if (repl__list_empty(&tier->resting_readings))
            return wait_for_turn(remote);
        free_reading(REPL__OWNER(repl__list_pop(&tier->resting_readings), reading, rest_link));
    }
    reading *read = repl__alloc(mem, sizeof *read);
    if (!read)
        return repl__fail_memory(err);
    *read = (reading){.task = {.run = run_reading},
                      .remote = remote,
                      .kind = kind,
                      .wanted = wanted,
                      .scan = repl__remote_scan_on(remote, &read->task),
                      .index_hold = repl__hold_on(&tier->cache, &read->task),
                      .listing_wait = {.waiter = &read->task},
                      .records = repl__buffer_on(mem),
                      .aborts = repl__buffer_on(mem),
                      .offload.resume.run = resume_search,
                      .error = REPL__ERROR_INIT};
    start_over(read, LOCATE);
    repl__list_append(&remote->readings, &read->link);
    tier->reading_count++;
    *out = read;
    return 0;
}

/* A reader that comes back for more is read ahead of, the farther the longer it goes on. */
static void resume_reading(reading *read)
{
    int64_t most_blocks = repl__setting(read->remote->engine, REPL__TIER_READ_AHEAD);
    read->scan.blocks_ahead = (uint32_t)REPL__MIN(2 * read->scan.blocks_ahead + 1, most_blocks);
    read->relisted = read->refetched = false;
    repl__unlink(&read->rest_link);
    start_over(read, SCAN);
}

static void fetch_quota_passed(repl__timer *timer)
{
    repl_tier *tier = REPL__OWNER(timer, repl_tier, fetch_quota_timer);
    repl__waits_answer(tier->engine, &tier->reading_waits);
}

static int check_quota(repl_tier_log *remote)
{
    repl_tier *tier = remote->tier;
    int64_t wait_ms = repl__rate_wait_ms(&tier->fetch_rate, repl__now_ms(tier->engine),
                                         repl__setting(tier->engine, REPL__REMOTE_FETCH_QUOTA));
    if (!wait_ms)
        return 0;
    repl__timer_start(tier->engine, &tier->fetch_quota_timer, wait_ms);
    return wait_for_turn(remote);
}

static int take_failure(reading *read, repl_error *err)
{
    int rc = read->error.code;
    if (rc != REPL_EEND)
        repl__error_copy(err, &read->error);
    free_reading(read);
    return rc;
}

/* The one who takes a result may want less than the one who asked for it. */
static void hand_over(reading *read, const repl__tier_query *query, repl__tier_records *out)
{
    *out = (repl__tier_records){.data = read->records.data, .next_offset = query->offset};
    while (out->length < read->records.length) {
        const uint8_t *batch = out->data + out->length;
        size_t length = out->length + repl__batch_size(batch);
        if (repl__batch_next_offset(batch) > query->end_offset ||
            (length > query->max_bytes && (out->length || !query->at_least_one)))
            break;
        out->length = length;
        out->next_offset = repl__batch_next_offset(batch);
    }
    if (!out->length)
        return;
    out->aborts = (const void *)read->aborts.data;
    out->abort_count = read->aborts.length / sizeof *out->aborts;
    read->wanted = out->next_offset;
    repl__remote_scan_seek(&read->scan, read->scan.segment, read->records_position + out->length);
    read->scan.least_offset = out->next_offset;
    rest(read, IDLE);
}

int repl__read_into(repl_tier_log *remote, const repl__tier_query *query,
                    repl__tier_records *records, repl__buffer *batches, repl_error *err)
{
    if (batches)
        repl__buffer_clear(batches);
    int64_t start = remote->log ? repl__log_offsets_of(remote->log)->start : 0;
    if (query->offset < start)
        return fail_below_start(query->offset, start, err);
    reading_kind kind = query->committed ? COMMITTED_RECORDS : RECORDS;
    reading *read = find_reading(remote, kind, query->offset);
    if (!read || read->step == IDLE) {
        int rc = check_quota(remote);
        if (!rc && read)
            resume_reading(read);
        else if (rc || (rc = new_reading(remote, kind, query->offset, &read, err)))
            return rc;
        read->max_bytes = REPL__MIN(query->max_bytes,
                                    (size_t)repl__setting(remote->engine, REPL__TIER_BLOCK_BYTES));
        advance(read);
    }
    if (read->step != FINISHED)
        return REPL_EAGAIN;
    if (!read->error.code) {
        hand_over(read, query, records);
        if (batches && records->length) {
            repl__buffer spare = *batches;
            *batches = read->records;
            batches->length = records->length;
            read->records = spare;
        }
        return 0;
    }
    *records = (repl__tier_records){.next_offset = read->offset};
    int rc = take_failure(read, err);
    return rc == REPL_EEND ? 0 : rc;
}

int repl__tier_read(repl_tier_log *remote, const repl__tier_query *query,
                    repl__tier_records *records, repl_error *err)
{
    /* What the disk holds is never answered from the tier, whose copy may be of another history. */
    repl__tier_query bounded = *query;
    bounded.end_offset = REPL__MIN(query->end_offset, repl__lineage_of(remote).local_start);
    return repl__read_into(remote, &bounded, records, NULL, err);
}

int repl__read_time(repl_tier_log *remote, int64_t timestamp, int64_t end_offset,
                    int64_t *found_offset, int64_t *found_timestamp, repl_error *err)
{
    reading *read = find_reading(remote, TIME, timestamp);
    /* A result that has rested may predate a move of either start. */
    if (read && read->step == FINISHED &&
        (read->error.code ? read->error.code == REPL_EEND && read->limit < end_offset
                          : read->found_offset < repl__lineage_of(remote).start)) {
        free_reading(read);
        read = NULL;
    }
    if (!read) {
        int rc = new_reading(remote, TIME, timestamp, &read, err);
        if (rc)
            return rc;
        read->limit = end_offset;
        advance(read);
    }
    if (read->step != FINISHED)
        return REPL_EAGAIN;
    if (read->error.code)
        return take_failure(read, err);
    *found_offset = read->found_offset;
    *found_timestamp = read->found_timestamp;
    free_reading(read);
    return *found_offset < end_offset ? 0 : REPL_EEND;
}

void repl__readings_drop(repl_tier_log *remote)
{
    while (!repl__list_empty(&remote->readings))
        free_reading(REPL__OWNER(repl__list_pop(&remote->readings), reading, link));
    repl__wait_cancel(&remote->reading_wait);
}

void repl__readings_resume(repl_tier_log *remote)
{
    REPL__LIST_EACH (link, &remote->readings) {
        reading *read = REPL__OWNER(link, reading, link);
        if (read->step == GATHER_ABORTS)
            repl__task_post(remote->engine, &read->task);
    }
}

void repl__readings_init(repl_tier *tier)
{
    repl__list_init(&tier->resting_readings);
    repl__list_init(&tier->reading_waits);
    tier->reading_expiry.fire = expire_readings;
    tier->fetch_quota_timer.fire = fetch_quota_passed;
}

void repl__readings_release(repl_tier *tier)
{
    repl__timer_stop(tier->engine, &tier->reading_expiry);
    repl__timer_stop(tier->engine, &tier->fetch_quota_timer);
}
