/* Remote reads and time lookups.
 *
 * Each is a reading that runs to its end by itself and keeps its result until someone asks the
 * same again, so a client that times out and retries always makes progress. Afterwards a reading
 * of records rests where it stopped, and a sequential reader needs no index. */
#include "tier/reading.h"

#define REST_MS 10000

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

static void advance(reading *read)
{
    repl_tier *tier = read->remote->tier;
    int rc = repl__reading_advance(read);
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
    repl__reading_restart(read, LOCATE);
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
    repl__reading_restart(read, SCAN);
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
        return repl__fail_below_start(query->offset, start, err);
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
