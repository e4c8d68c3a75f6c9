#include <inttypes.h>

#include "inspect/verifier.h"
#include "log/index.h"
#include "record/control.h"

#define ABORT_INDEX_MOST_BYTES ((size_t)1 << 30)
#define MARKER_COORDINATOR_EPOCH_AT 73

typedef struct hole {
    repl__verified_log *log;
    int64_t first, last;
    int64_t segment_base;    /* Of the segment in which it lies, or begins. */
    repl__repair_edit *edit; /* NULL for a gap between segments. */
    repl__buffer aborts;     /* That segment's abort index. */
    int64_t marker_count;
} hole;

static const repl_allocator *mem_of(const repl__verified_log *log)
{
    return &log->verifier->env->mem;
}

void repl__markers_see_batch(repl__verified_log *log, size_t segment, uint64_t position,
                             const uint8_t *header)
{
    repl__lost_markers *markers = &log->markers;
    if (!log->producers.oldest_open && !markers->still_open_count)
        markers->quiet = (repl__batch_place){segment, position, repl__batch_base_offset(header)};
    for (size_t i = 0; markers->still_open_count && i < markers->count; i++) {
        repl__open_txn *txn = &markers->txns[i];
        /* After more of its data, the log's producers know the transaction again. */
        if (txn->still_open && txn->producer_id == repl__batch_producer_id(header)) {
            txn->still_open = false;
            markers->still_open_count--;
        }
    }
}

static int add_txn(repl__verified_log *log, repl__open_txn txn, int64_t offset, repl_error *err)
{
    repl__lost_markers *markers = &log->markers;
    if (repl__grow(mem_of(log), &markers->txns, &markers->capacity, markers->count + 1, sizeof txn))
        return repl__fail_memory(err);
    txn.hole_offset = offset;
    txn.leader_epoch = log->last_epoch;
    txn.still_open = true;
    txn.quiet = markers->quiet;
    markers->txns[markers->count++] = txn;
    markers->still_open_count++;
    return 0;
}

int repl__markers_see_hole(repl__verified_log *log, int64_t offset, repl_error *err)
{
    repl__lost_markers *markers = &log->markers;
    int rc = 0;
    for (size_t i = 0, count = markers->count; i < count && !rc; i++) {
        if (!markers->txns[i].still_open || markers->txns[i].hole_offset == offset)
            continue;
        markers->txns[i].still_open = false;
        markers->still_open_count--;
        rc = add_txn(log, markers->txns[i], offset, err);
    }
    for (const repl__producer *open = log->producers.oldest_open; open && !rc;
         open = open->newer_open)
        rc = add_txn(log,
                     (repl__open_txn){.producer_id = open->id,
                                      .first_offset = open->txn_first_offset,
                                      .timestamp = open->last_timestamp,
                                      .coordinator_epoch = open->coordinator_epoch,
                                      .producer_epoch = open->epoch},
                     offset, err);
    repl__producers_release(&log->producers);
    return rc;
}

/* An earlier hole may have ended it. */
static bool is_open_at(const hole *at, const repl__open_txn *txn)
{
    const repl__lost_markers *markers = &at->log->markers;
    if (txn->hole_offset < at->first || txn->hole_offset > at->last)
        return false;
    for (const repl__open_txn *other = markers->txns; other <= txn; other++) {
        if (other->aborted && other->producer_id == txn->producer_id &&
            other->first_offset == txn->first_offset)
            return false;
    }
    return true;
}

static void report(const hole *at, int64_t producer_id, const char *what, const char *remedy)
{
    repl_finding finding = REPL__FINDING(remedy ? REPL_FINDING_DAMAGE : REPL_FINDING_NOTE,
                                         "lost-marker", at->log->dir);
    finding.first_offset = at->first;
    finding.last_offset = at->last;
    finding.remedy = remedy;
    repl__verify_report(at->log->verifier, at->log, finding,
                        "a transaction of producer %" PRId64 " %s", producer_id, what);
}

static void add_marker(hole *at, uint8_t *marker, int32_t leader_epoch)
{
    repl__batch_stamp(marker, at->first + at->marker_count++, leader_epoch);
    repl__put(&at->log->markers.batches, marker, REPL__MARKER_BYTES);
}

static void add_abort(hole *at, repl__open_txn *txn)
{
    uint8_t marker[REPL__MARKER_BYTES];
    repl__marker_write(marker, txn->producer_id, txn->producer_epoch, false,
                       REPL__MAX(txn->coordinator_epoch, 0), txn->timestamp);
    add_marker(at, marker, txn->leader_epoch);
    txn->aborted = true;
}

/* Makes the nth marker that the remains could be of: each field is the transaction's own or what is
 * left of it. Even numbers abort. False after the last. */
static bool make_candidate(const repl__open_txn *txn, const uint8_t *remains, unsigned nth,
                           uint8_t *marker)
{
    int32_t coordinator_epoch = repl__load_i32(remains + MARKER_COORDINATOR_EPOCH_AT);
    size_t time_at = nth & 8 ? REPL__BATCH_BASE_TIME_AT : REPL__BATCH_MAX_TIME_AT;
    /* Under transaction.version 2 a marker has the producer's next epoch. */
    repl__marker_write(marker, txn->producer_id, (int16_t)(txn->producer_epoch + (nth >> 1 & 1)),
                       nth & 1, nth & 4 ? REPL__MAX(txn->coordinator_epoch, 0) : coordinator_epoch,
                       repl__load_i64(remains + time_at));
    return nth < 16;
}

/* Sets *done if the bad bytes are one marker, and its CRC proves what it said. */
static int rebuild_marker(hole *at, bool *done, repl_error *err)
{
    repl__lost_markers *markers = &at->log->markers;
    if (!at->edit || at->edit->length != REPL__MARKER_BYTES || at->first != at->last)
        return 0;
    char path[REPL__PATH_BYTES];
    uint8_t remains[REPL__MARKER_BYTES];
    uint8_t marker[REPL__MARKER_BYTES];
    repl__fd fd = {0};
    int rc = repl__verify_segment_path(path, at->log, at->edit->segment, err);
    if (!rc && !(rc = repl__fd_open(&fd, at->log->verifier->env, path, 0, err)))
        rc = repl__fd_read(&fd, at->edit->position, remains, sizeof remains, err);
    repl__fd_close(&fd);
    for (size_t i = 0; i < markers->count && !rc; i++) {
        repl__open_txn *txn = &markers->txns[i];
        for (unsigned nth = 0; is_open_at(at, txn) && make_candidate(txn, remains, nth, marker);
             nth++) {
            if (repl__batch_crc(marker) != repl__batch_crc(remains))
                continue;
            add_marker(at, marker, txn->leader_epoch);
            report(at, txn->producer_id,
                   nth & 1 ? "was committed here, as the marker's CRC proves"
                           : "was aborted here, as the marker's CRC proves",
                   "write its marker again");
            *done = true;
            return 0;
        }
    }
    return rc;
}

static int read_aborts(hole *at, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    if (at->segment_base < 0)
        return 0;
    int rc = repl__segment_path(path, at->log->dir, at->segment_base, REPL__PART_TXN_INDEX,
                                REPL__STAGE_LIVE, err);
    if (!rc)
        rc = repl__fs_read_file(at->log->verifier->env, path, ABORT_INDEX_MOST_BYTES, &at->aborts,
                                err);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Writes the markers that the abort index lists in the hole. Returns whether that is all of them:
 * a missing or empty index may have been lost, and one above the last sync may lag. */
static bool restore_indexed_aborts(hole *at)
{
    repl__lost_markers *markers = &at->log->markers;
    size_t length = at->aborts.length;
    bool is_whole =
        at->edit && length && length % REPL__ABORT_ENTRY_BYTES == 0 &&
        at->last < at->log->trusted_offset &&
        /* Bad bytes at a segment's end stand for the lost segments after it too. */
        at->edit->position + at->edit->length < at->log->segments[at->edit->segment].length;
    int64_t previous = at->segment_base - 1;
    for (size_t entry = 0; entry + REPL__ABORT_ENTRY_BYTES <= length;
         entry += REPL__ABORT_ENTRY_BYTES) {
        repl__abort listed;
        bool is_valid = repl__abort_decode(at->aborts.data + entry, &listed) &&
                        listed.marker_offset > previous &&
                        listed.first_offset < listed.marker_offset;
        is_whole = is_whole && is_valid;
        previous = listed.marker_offset;
        if (!is_valid || listed.marker_offset < at->first || listed.marker_offset > at->last ||
            listed.first_offset >= at->first)
            continue;
        /* Its records may all be in a tier, and then the scan has not met it. */
        repl__open_txn unseen = {.producer_id = listed.producer_id,
                                 .timestamp = -1,
                                 .leader_epoch = repl__epochs_at(&at->log->seen_epochs, at->first)};
        repl__open_txn *txn = &unseen;
        for (size_t i = 0; i < markers->count; i++) {
            if (markers->txns[i].producer_id == listed.producer_id &&
                is_open_at(at, &markers->txns[i]))
                txn = &markers->txns[i];
        }
        add_abort(at, txn);
        report(at, listed.producer_id, "was aborted here, as the abort index shows",
               "write its marker again");
    }
    return is_whole;
}

/* What came after the hole took the transaction to be open. */
static int plan_rebuild_after(const hole *at, repl_error *err)
{
    repl__verified_log *log = at->log;
    for (size_t i = 0; i < log->segment_count; i++)
        log->segments[i].reindex |= log->segments[i].base_offset > at->first;
    int rc = 0;
    for (size_t i = 0; i < log->listing.count && !rc; i++) {
        repl__segment_name name;
        if (repl__segment_name_parse(log->listing.entries[i].name, &name) &&
            name.part == REPL__PART_SNAPSHOT && name.base_offset > at->first)
            rc = repl__ranges_add(&log->bad_snapshots, mem_of(log), name.base_offset,
                                  name.base_offset, err);
    }
    return rc;
}

static int end_open_txns(hole *at, repl_error *err)
{
    repl__verified_log *log = at->log;
    bool no_other_aborts = restore_indexed_aborts(at);
    bool guessed = false;
    for (size_t i = 0; i < log->markers.count; i++) {
        repl__open_txn *txn = &log->markers.txns[i];
        if (!is_open_at(at, txn))
            continue;
        if (no_other_aborts) {
            report(at, txn->producer_id,
                   "was not aborted here; if it was committed here, it stays open until the "
                   "producer's next marker",
                   NULL);
            continue;
        }
        guessed = true;
        add_abort(at, txn);
        report(at, txn->producer_id, "may have ended here, and nothing shows how",
               "abort it, so that no aborted record is read as committed; read_uncommitted "
               "consumers still get its records");
    }
    if (at->marker_count > at->last - at->first + 1) {
        repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "lost-marker", log->dir);
        finding.first_offset = at->first;
        finding.last_offset = at->last;
        log->refused = true;
        repl__verify_report(log->verifier, log, finding,
                            "%" PRId64 " transactions are in doubt, and there are too few offsets "
                            "to end them all; only a cut is safe",
                            at->marker_count);
    }
    return guessed ? plan_rebuild_after(at, err) : 0;
}

/* A gap's markers take the place of a segment that holds only zeros, so there are none to trim. */
static void forget_edits_of(repl__verified_log *log, int64_t base_offset)
{
    size_t kept = 0;
    for (size_t i = 0; i < log->edit_count; i++) {
        if (log->segments[log->edits[i].segment].base_offset != base_offset)
            log->edits[kept++] = log->edits[i];
    }
    log->edit_count = kept;
}

static int plan_hole(hole at, repl_error *err)
{
    const repl__buffer *batches = &at.log->markers.batches;
    size_t length_before = batches->length;
    bool done = false;
    at.aborts = repl__buffer_on(mem_of(at.log));
    int rc = rebuild_marker(&at, &done, err);
    if (!rc && !done && !(rc = read_aborts(&at, err)))
        rc = end_open_txns(&at, err);
    repl__buffer_release(&at.aborts);
    if (at.edit) {
        at.edit->markers_at = length_before;
        at.edit->marker_bytes = batches->length - length_before;
    } else if (at.marker_count) {
        forget_edits_of(at.log, at.first);
    }
    return !rc && batches->failed ? repl__fail_memory(err) : rc;
}

/* Markers at a cut's end would differ from what a leader has at those offsets, if there is one. So
 * the cut moves back to where no transaction is open. */
static int move_cut_back(repl__verified_log *log, repl_error *err)
{
    const repl__open_txn *txn = log->markers.txns;
    for (size_t i = 0; txn && txn->hole_offset < log->next_offset;)
        txn = ++i < log->markers.count ? txn + 1 : NULL;
    if (!txn || txn->hole_offset != log->next_offset)
        return 0;
    const repl__batch_place quiet = txn->quiet;
    report(&(hole){.log = log, .first = quiet.offset, .last = log->next_offset - 1},
           txn->producer_id, "would lose its marker to the cut",
           "end the log before these offsets, and keep them aside");
    size_t kept = 0;
    for (size_t i = 0; i < log->edit_count; i++) {
        const repl__repair_edit *edit = &log->edits[i];
        if (edit->segment < quiet.segment ||
            (edit->segment == quiet.segment && edit->position < quiet.position))
            log->edits[kept++] = *edit;
    }
    if (repl__grow(mem_of(log), &log->edits, &log->edit_capacity, kept + 1, sizeof *log->edits))
        return repl__fail_memory(err);
    log->edits[kept] =
        (repl__repair_edit){.segment = quiet.segment,
                            .position = quiet.position,
                            .length = log->segments[quiet.segment].length - quiet.position,
                            .first_offset = -1,
                            .last_offset = -1};
    log->edit_count = kept + 1;
    for (size_t i = quiet.segment; i < log->segment_count; i++) {
        log->segments[i].reindex = true;
        log->segments[i].drop = i > quiet.segment;
    }
    log->ended = true;
    log->next_offset = quiet.offset;
    return 0;
}

int repl__markers_plan(repl__verified_log *log, repl_error *err)
{
    if (!log->verifier->plans || !log->loses_records || log->refused || log->choice.has_replicas)
        return 0;
    int64_t end = REPL__MAX(log->next_offset, log->lost_through + 1);
    int rc = log->ended ? 0 : repl__markers_see_hole(log, end, err);
    if (rc || log->choice.policy == REPL__CUT)
        return rc ? rc : move_cut_back(log, err);

    for (size_t i = 0; i < log->edit_count && !rc; i++) {
        repl__repair_edit *edit = &log->edits[i];
        if (edit->may_hold_marker)
            rc = plan_hole((hole){.log = log,
                                  .first = edit->first_offset,
                                  .last = edit->last_offset,
                                  .segment_base = log->segments[edit->segment].base_offset,
                                  .edit = edit},
                           err);
    }
    log->markers.gaps_at = log->markers.batches.length;
    for (size_t i = 0; i < log->gaps_to_accept.count && !rc; i++) {
        const repl__offset_range gap = log->gaps_to_accept.items[i];
        if (gap.first != log->lost_start)
            rc = plan_hole(
                (hole){.log = log, .first = gap.first, .last = gap.last, .segment_base = gap.first},
                err);
    }
    return rc;
}
