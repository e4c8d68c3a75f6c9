/* The second part of a load: which bytes must be read. Three things can vouch for data: the resume
 * record, the clean marker and Kafka's recovery point. Kafka may have run since the record was
 * written, so whatever it says is first checked against the files. */
#include "log/abort_counts.h"
#include "log/producer_snapshot.h"
#include "log/recovery/load.h"

#define INDEX_PARTS                                                                                \
    (REPL__PART_BIT(REPL__PART_INDEX) | REPL__PART_BIT(REPL__PART_TIME_INDEX) |                    \
     REPL__PART_BIT(REPL__PART_TXN_INDEX))

static repl__segment *last_segment(const repl__load *load)
{
    return &load->segments.items[load->segments.count - 1];
}

int repl__load_snapshot(repl__load *load, int64_t offset, repl__producers *producers,
                        repl_error *err)
{
    const repl__env *env = load->dir.env;
    char path[REPL__PATH_BYTES];
    repl__buffer content = repl__buffer_on(&env->mem);
    int rc = repl__segment_path(path, load->dir.path, offset, REPL__PART_SNAPSHOT, REPL__STAGE_LIVE,
                                err);
    if (!rc)
        rc = repl__fs_read_file(env, path, REPL__SNAPSHOT_MOST_BYTES, &content, err);
    if (!rc && (rc = repl__producer_snapshot_parse(producers, content.data, content.length, err)))
        repl__error_locate(err, path, -1, -1);
    repl__buffer_release(&content);
    return rc;
}

/* Whether the log still has the batch that the anchor names. */
static int match_anchor(repl__load *load, const repl__anchor *anchor, bool *matches,
                        repl_error *err)
{
    const repl__segment *segment = repl__segments_find(&load->segments, anchor->base_offset);
    *matches = segment && anchor->position <= segment->size;
    if (!*matches || !anchor->position)
        return 0;
    char path[REPL__PATH_BYTES];
    uint8_t header[REPL__BATCH_HEADER_BYTES] = {0};
    uint32_t position = anchor->position - anchor->batch_bytes;
    repl__fd fd;
    int rc = repl__part_open(&load->dir, anchor->base_offset, REPL__PART_LOG, 0, &fd, path, err);
    if (!rc)
        rc = repl__fd_read(&fd, position, header, REPL__MIN(sizeof header, anchor->batch_bytes),
                           err);
    repl__fd_close(&fd);
    if (rc)
        return rc;
    int agreeing = (repl__batch_next_offset(header) == anchor->next_offset) +
                   (repl__batch_size(header) == anchor->batch_bytes) +
                   (repl__batch_crc(header) == anchor->batch_crc);
    bool same_epoch = repl__batch_leader_epoch(header) == anchor->batch_epoch;
    *matches = agreeing == 3 && same_epoch;
    /* A batch that replaced this one would bear another epoch. */
    if (agreeing == 2 && same_epoch && anchor->batch_epoch >= 0)
        return repl__fail_at(err, REPL_ECORRUPT, path, position, anchor->next_offset - 1,
                             "the header of a batch that was synced has changed");
    return 0;
}

/* Whether the index files still begin with the entries that the record counted. */
static int match_indexes(repl__load *load, const repl__segment *segment, bool *matches,
                         repl_error *err)
{
    const repl__resume *resume = &load->resume;
    int rc = 0;
    for (repl__index_kind kind = 0; kind < REPL__INDEX_KINDS && !rc && *matches; kind++) {
        repl__index index;
        repl__index_init(&index, load->dir.env, load->dir.path, segment->base_offset, kind);
        index.stored = resume->entries[kind];
        if (!index.stored)
            continue;
        uint8_t entry[REPL__ABORT_ENTRY_BYTES] = {0};
        repl__abort aborted;
        rc = repl__index_read(&index, index.stored - 1, 1, entry, err);
        repl__index_close(&index);
        if (kind == REPL__OFFSET_INDEX)
            *matches = repl__load_u32(entry + 4) == resume->index_state.indexed_position;
        else if (kind == REPL__TIME_INDEX)
            *matches = repl__load_i64(entry) == resume->index_state.indexed_timestamp;
        else
            *matches = repl__abort_decode(entry, &aborted) &&
                       aborted.first_offset < aborted.marker_offset &&
                       aborted.marker_offset < resume->resumed.next_offset;
    }
    *matches &= !rc;
    return rc == REPL_ECORRUPT ? 0 : rc;
}

/* Sets resumes if the record's state can be used. */
static int take_state(repl__load *load, const repl__cursor *snapshot, repl_error *err)
{
    const repl__resume *resume = &load->resume;
    if (!resume->has_state || resume->resumed.base_offset != load->synced.base_offset)
        return 0;
    repl__segment *segment = repl__segments_find(&load->segments, resume->resumed.base_offset);
    bool matches = true;
    int rc = 0;
    if (resume->resumed.position != load->synced.position)
        rc = match_anchor(load, &resume->resumed, &matches, err);
    if (!rc)
        rc = match_indexes(load, segment, &matches, err);
    if (rc || !matches)
        return rc;
    rc = repl__producer_snapshot_parse(&load->resumed_producers, snapshot->at,
                                       repl__cursor_left(snapshot), err);
    if (rc)
        return rc == REPL_ECORRUPT ? 0 : rc;
    load->resumes = true;
    load->resumed = resume->resumed;
    load->resumed_index = resume->index_state;
    memcpy(segment->entries, resume->entries, sizeof segment->entries);
    return 0;
}

static int match_record(repl__load *load, bool *matches, repl_error *err)
{
    const repl__resume *resume = &load->resume;
    *matches = repl__uuid_is_zero(&resume->topic_id) ||
               repl__uuid_equal(&resume->topic_id, &load->topic_id);
    if (!*matches)
        return 0;
    if (load->hints.sequence == resume->sequence) {
        load->synced = load->hints.synced;
        int rc = match_anchor(load, &load->synced, matches, err);
        if (rc || *matches)
            return rc;
    }
    load->synced = resume->synced;
    return match_anchor(load, &load->synced, matches, err);
}

/* Sequences start again, and must not meet an old hint. */
static int drop_record(repl__load *load, repl_error *err)
{
    bool had_hint = load->hints.sequence;
    load->resume = REPL__RESUME_INIT;
    if (had_hint)
        load->hints = (repl__hints){.most_epoch = -1};
    load->has_stale_record = load->evidence.record_holds;
    if (load->has_stale_record)
        return 0;
    int rc = 0;
    if (load->files & REPL__HAS_RESUME) {
        repl__job_say(&load->job, REPL_LEVEL_WARNING,
                      "%s: the log has changed since its resume record was written",
                      load->dir.path);
        load->dir_changed = true;
        rc = repl__dir_remove(&load->dir, REPL__RESUME_FILE, err);
    }
    return rc || !had_hint ? rc : repl__dir_remove(&load->dir, REPL__HINTS_FILE, err);
}

/* Gathers the evidence, and leaves resume.sequence 0 unless there is a record that fits. */
static int read_record(repl__load *load, repl_error *err)
{
    int rc = load->files & REPL__HAS_HINTS ? repl__hints_read(&load->dir, &load->hints, err) : 0;
    if (rc)
        return rc;
    repl__buffer content = repl__buffer_on(&load->dir.env->mem);
    repl__cursor in;
    bool matches = false;
    if (load->files & REPL__HAS_RESUME) {
        rc = repl__dir_read_sealed(&load->dir, REPL__RESUME_FILE, &content, &in, err);
        if (!rc && repl__resume_take(&in, &load->resume))
            rc = match_record(load, &matches, err);
        else if (!rc || rc == REPL_ECORRUPT)
            load->resume = REPL__RESUME_INIT;
        rc = rc == REPL_ECORRUPT && !load->resume.sequence ? 0 : rc;
    }
    if (!rc && matches)
        rc = take_state(load, &in, err);
    repl__buffer_release(&content);
    if (!rc)
        rc = repl__load_gather(load, err);
    if (!rc)
        rc = repl__load_judge_start(load, err);
    return rc || matches ? rc : drop_record(load, err);
}

static int inspect(repl__load *load, size_t index, repl__inspection *inspection, repl_error *err)
{
    repl__segment *segment = &load->segments.items[index];
    inspection->limit = repl__segments_limit(&load->segments, index);
    inspection->interval_bytes = load->indexer.interval_bytes;
    inspection->check_crc = segment == last_segment(load);
    char path[REPL__PATH_BYTES];
    repl__fd fd;
    int rc = repl__part_open(&load->dir, segment->base_offset, REPL__PART_LOG, 0, &fd, path, err);
    if (!rc)
        rc = repl__segment_inspect(&load->dir, segment, &fd, inspection, err);
    repl__fd_close(&fd);
    return rc;
}

static bool has_any_snapshot(const repl__load *load)
{
    for (size_t i = 0; i < load->segments.count; i++) {
        if (repl__segment_has(&load->segments.items[i], REPL__PART_SNAPSHOT))
            return true;
    }
    return load->stray_count > 0;
}

/* Whether the segment's .txnindex has fewer entries than the resume record counted. */
static bool has_lost_recorded_aborts(const repl__load *load, const repl__segment *segment)
{
    const repl__resume *resume = &load->resume;
    return resume->has_state && resume->resumed.base_offset == segment->base_offset &&
           resume->entries[REPL__ABORT_INDEX] > segment->entries[REPL__ABORT_INDEX];
}

/* After a clean shutdown, the last segment's indexes and the snapshot at its end are its state. */
static int resume_at_clean_end(repl__load *load, repl_error *err)
{
    repl__inspection inspection;
    load->resumes = false;
    repl__producers_release(&load->resumed_producers);
    int rc = inspect(load, load->segments.count - 1, &inspection, err);
    if (!rc && has_lost_recorded_aborts(load, last_segment(load)))
        return 0;
    if (!rc && has_any_snapshot(load)) {
        rc = repl__load_snapshot(load, inspection.end.next_offset, &load->resumed_producers, err);
        load->end_snapshot = rc ? -1 : inspection.end.next_offset;
    }
    if (rc)
        return rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND ? 0 : rc;
    load->resumes = true;
    load->resumed = inspection.end;
    load->resumed_index = inspection.state;
    return 0;
}

static bool resumes_at_end(const repl__load *load)
{
    const repl__segment *last = last_segment(load);
    return load->resumes && load->resumed.base_offset == last->base_offset &&
           load->resumed.position == last->size;
}

static int choose_trusted(repl__load *load, repl_error *err)
{
    const repl__resume *resume = &load->resume;
    repl__log_options *options = &load->options;
    load->synced_offset = load->evidence.synced_offset;
    if (options->recovery_point > load->synced_offset)
        options->recovery_point = -1;
    load->synced_offset = REPL__MAX(load->synced_offset, load->journaled_offset);
    load->trusted = repl__segments_at(&load->segments, options->recovery_point);
    if (resume->sequence) {
        size_t recorded = repl__segments_at(&load->segments, load->synced.base_offset);
        load->synced_offset = REPL__MAX(load->synced_offset, load->synced.next_offset);
        /* A live log's durable offset can reach a new base before the old indexes are synced. */
        if (resume->flags & REPL__RESUME_OPEN || recorded >= load->trusted)
            load->trusted = recorded;
        else
            load->resumes = false;
    }
    bool closed_here = resumes_at_end(load) && !(resume->flags & REPL__RESUME_OPEN);
    for (size_t i = 0; closed_here && i < load->stray_count; i++) {
        if (load->strays[i] == load->resumed.next_offset)
            load->end_snapshot = load->strays[i];
    }
    if (!options->clean)
        return 0;
    load->trusted = load->segments.count - 1;
    return closed_here ? 0 : resume_at_clean_end(load, err);
}

static bool epoch_is_cached(const repl__load *load, const repl__anchor *anchor)
{
    int64_t last_offset = anchor->next_offset - 1;
    return anchor->batch_epoch < 0 || last_offset < load->start_offset ||
           (load->epochs.count && last_offset < load->epochs.entries[0].start_offset &&
            anchor->batch_epoch <= load->epochs.entries[0].epoch) ||
           repl__epochs_at(&load->epochs, last_offset) == anchor->batch_epoch;
}

/* Marks the trusted segments whose .txnindex is missing or cut short. */
static int check_abort_counts(repl__load *load, repl_error *err)
{
    if (!(load->files & REPL__HAS_ABORT_COUNTS))
        return 0;
    repl__cursor in;
    int rc =
        repl__dir_read_sealed(&load->dir, REPL__ABORT_COUNTS_FILE, &load->abort_counts, &in, err);
    int64_t base_offset;
    uint32_t count;
    while (!rc && repl__abort_counts_next(&in, &base_offset, &count)) {
        repl__segment *segment = repl__segments_find(&load->segments, base_offset);
        if (segment && segment < &load->segments.items[load->trusted] &&
            segment->entries[REPL__ABORT_INDEX] < count)
            segment->work = REPL__WORK_REINDEX;
    }
    return rc == REPL_ECORRUPT ? 0 : rc;
}

/* Marks the trusted segments whose indexes are missing or wrong, and checks the epoch file and the
 * gaps. The scan judges the gaps after those that it reads. */
static int check_trusted(repl__load *load, bool *epochs_hold, repl_error *err)
{
    *epochs_hold = !load->resumes || epoch_is_cached(load, &load->resumed);
    for (size_t i = 0; i < load->trusted; i++) {
        repl__segment *segment = &load->segments.items[i];
        if (!repl__segment_has(segment, REPL__PART_INDEX) ||
            !repl__segment_has(segment, REPL__PART_TIME_INDEX) ||
            segment->base_offset == load->suspect_base || segment->work ||
            has_lost_recorded_aborts(load, segment)) {
            segment->work = REPL__WORK_REINDEX;
            *epochs_hold &= load->epochs.count > 0;
            continue;
        }
        if (!load->options.check_indexes && (load->epochs.count || i + 1 < load->trusted) &&
            (load->reloads || repl__load_is_vouched(load, i)))
            continue;
        repl__inspection inspection;
        int rc = inspect(load, i, &inspection, err);
        if (rc == REPL_ECORRUPT) {
            segment->work = REPL__WORK_REINDEX;
            continue;
        }
        if (rc || (rc = repl__load_judge_gap(load, i, inspection.end.next_offset, err)))
            return rc;
        *epochs_hold &= epoch_is_cached(load, &inspection.end);
    }
    return 0;
}

/* A scan needs the producers at its first segment's base. Where that snapshot is missing or bad,
 * the scan begins further back. */
static int extend_to_snapshots(repl__load *load, repl_error *err)
{
    repl__segment *items = load->segments.items;
    for (size_t i = load->segments.count; i-- > 0;) {
        if (!items[i].work || i > load->trusted || (i == load->trusted && load->resumes))
            continue;
        if (repl__segment_has(&items[i], REPL__PART_SNAPSHOT)) {
            int rc = repl__load_snapshot(load, items[i].base_offset, &load->producers, err);
            repl__producers_release(&load->producers);
            if (!rc)
                continue;
            if (rc != REPL_ECORRUPT)
                return rc;
            repl__job_say(&load->job, REPL_LEVEL_WARNING, "%s; it is ignored", err->message);
            items[i].parts &= (uint8_t)~REPL__PART_BIT(REPL__PART_SNAPSHOT);
        }
        if (i && !items[i - 1].work)
            items[i - 1].work = REPL__WORK_REPLAY;
    }
    return 0;
}

static void count_work(repl__load *load)
{
    for (size_t i = 0; i < load->segments.count; i++) {
        const repl__segment *segment = &load->segments.items[i];
        uint32_t skipped = i == load->trusted && load->resumes ? load->resumed.position : 0;
        if (segment->work && segment->size > skipped) {
            load->progress.segments_total++;
            load->progress.bytes_total += segment->size - skipped;
        }
    }
}

static int create_first_segment(repl__load *load, repl_error *err)
{
    repl__segments *segments = &load->segments;
    if (repl__grow(&load->dir.env->mem, &segments->items, &segments->capacity, 1,
                   sizeof *segments->items))
        return repl__fail_memory(err);
    const repl__buffer nothing = {0};
    int64_t base_offset = REPL__MAX(load->evidence.floor, 0);
    segments->items[segments->count++] = (repl__segment){
        .base_offset = base_offset, .max_timestamp = -1, .parts = REPL__PART_BIT(REPL__PART_LOG)};
    load->dir_changed = true;
    int rc =
        load->listing.count ? repl__parts_remove(&load->dir, base_offset, INDEX_PARTS, err) : 0;
    return rc ? rc : repl__part_write(&load->dir, base_offset, REPL__PART_LOG, 0, 0, &nothing, err);
}

/* Kafka's epochs can be lower than those of a leader that had taken its directory over. If the file
 * has gone back like that, Kafka has written since the record, and its batches are no torn tail. */
static bool epochs_went_back(const repl__load *load)
{
    return load->resume.sequence && load->epochs.count &&
           repl__epochs_newest(&load->epochs) < load->synced.batch_epoch;
}

int repl__load_plan(repl__load *load, repl_error *err)
{
    int rc = read_record(load, err);
    if (rc)
        return rc;
    load->hints.irregular |= epochs_went_back(load);
    load->start_offset = load->evidence.start_offset;
    if (load->resume.sequence)
        load->start_offset = REPL__MAX(load->start_offset, load->resume.start_offset);
    if (!load->segments.count)
        rc = create_first_segment(load, err);
    if (!rc)
        rc = choose_trusted(load, err);
    bool epochs_hold = true;
    if (!rc)
        rc = check_abort_counts(load, err);
    if (!rc)
        rc = check_trusted(load, &epochs_hold, err);
    if (rc)
        return rc;

    repl__segment *items = load->segments.items;
    if (!epochs_hold || items[load->trusted].base_offset == load->suspect_base)
        load->resumes = false;
    for (size_t i = 0; i < load->segments.count; i++) {
        if (i >= load->trusted)
            items[i].work = REPL__WORK_REINDEX;
        else if (!epochs_hold && !items[i].work)
            items[i].work = REPL__WORK_REPLAY;
    }
    rc = extend_to_snapshots(load, err);
    count_work(load);
    load->must_keep = load->resume.flags & REPL__RESUME_CUTTING || load->has_stale_record;
    load->most_epoch = REPL__MAX(load->hints.most_epoch, repl__epochs_newest(&load->epochs));
    return rc;
}
