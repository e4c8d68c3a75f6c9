/* Checks every batch of one segment. A batch's offset, length and leader epoch lie outside its CRC,
 * so those are checked against its neighbors, and put right where the neighbors leave no doubt. */
#include <inttypes.h>

#include "inspect/salvage.h"
#include "inspect/verify_indexes.h"
#include "log/recovery/split.h"
#include "record/control.h"
#include "record/walk.h"

#define REMOVE "remove these bytes and keep them aside; the good batches after them stay"
#define REMOVE_TAIL "remove these bytes and keep them aside"
#define CUT "end the log here, and keep all later bytes and segments aside"

typedef struct scan {
    repl__verified_log *log;
    repl__verifier *verifier;
    repl__scanner *scanner;
    size_t index;
    const char *path;
    int64_t least_offset; /* That the next batch may hold. */
    int64_t most_offset;
    int64_t next_base; /* Of the next segment, or -1. */
    bool is_last;      /* No later segment has a byte. */
    bool edited, overflows;
    repl__index_audit indexes;
    /* A run of bad bytes that has not been reported yet. */
    repl__probe first_bad;
    const char *bad_reason; /* NULL if there is none. */
    bool bad_is_whole;      /* It starts with a batch that is all there. */
} scan;

typedef struct batch {
    repl__probe probe;
    int64_t first_offset; /* Also under magic 0 and 1. */
    int64_t records;
    repl__probe next; /* Its header alone. */
    bool is_mended_marker;
    uint8_t marker[2 * REPL__MARKER_BYTES]; /* A control batch, as it will be after a repair. */
} batch;

static int add_edit(scan *s, repl__repair_edit edit, repl_error *err)
{
    repl__verified_log *log = s->log;
    if (repl__grow(&s->verifier->env->mem, &log->edits, &log->edit_capacity, log->edit_count + 1,
                   sizeof edit))
        return repl__fail_memory(err);
    edit.segment = s->index;
    log->edits[log->edit_count++] = edit;
    log->segments[s->index].reindex = s->edited = true;
    return 0;
}

static repl_finding finding_for(const scan *s, const char *kind, const repl__repair_edit *edit)
{
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, kind, s->path);
    finding.position = (int64_t)edit->position;
    finding.length_bytes = (int64_t)edit->length;
    finding.first_offset = edit->first_offset;
    finding.last_offset = edit->last_offset;
    return finding;
}

/* Plans to replace one field, and does so in the copy of the header. */
static int patch(scan *s, repl__probe *probe, size_t field_at, size_t length, int64_t value,
                 const char *message, repl_error *err)
{
    repl__repair_edit edit = {
        .position = probe->position + field_at, .length = length, .is_patch = true};
    uint8_t big_endian[sizeof value];
    repl__store_i64(big_endian, value);
    memcpy(edit.patch, big_endian + sizeof value - length, length);
    if (field_at < sizeof probe->header)
        memcpy(probe->header + field_at, edit.patch, length);
    edit.first_offset = repl__batch_base_offset(probe->header);
    edit.last_offset = repl__batch_last_offset(probe->header);
    repl_finding finding = finding_for(s, "bad-field", &edit);
    finding.position = (int64_t)probe->position;
    finding.length_bytes = (int64_t)probe->size;
    finding.remedy = "put the right value there; no record is lost";
    repl__verify_report(s->verifier, s->log, finding, "%s; it should be %" PRId64, message, value);
    return add_edit(s, edit, err);
}

static void mark_bad(scan *s, const repl__probe *probe, const char *reason)
{
    if (s->bad_reason)
        return;
    s->first_bad = *probe;
    s->bad_reason = reason;
    s->bad_is_whole = probe->framed && probe->state != REPL__BATCH_PARTIAL;
}

static bool header_continues(const scan *s, const repl__probe *probe)
{
    return probe->framed && repl__batch_base_offset(probe->header) >= s->least_offset &&
           repl__batch_last_offset(probe->header) >= s->least_offset &&
           repl__batch_last_offset(probe->header) <= s->most_offset;
}

/* At a marker's size, several fields must say so, in a way that no run of one byte can. */
static bool is_one_data_batch(const scan *s, const repl__repair_edit *edit, int64_t resume_offset)
{
    const uint8_t *header = s->first_bad.header;
    bool says_data = !repl__batch_is_control(header) && repl__batch_max_timestamp(header) > 0 &&
                     (int64_t)repl__batch_count(header) - 1 == repl__batch_last_delta(header) &&
                     (repl__load_i32(header + REPL__BATCH_SEQUENCE_AT) >= 0 ||
                      repl__batch_producer_id(header) == -1);
    return s->bad_is_whole && edit->length == s->first_bad.size &&
           (edit->length != REPL__MARKER_BYTES || says_data) &&
           (resume_offset >= 0 || edit->last_offset == repl__batch_last_offset(header));
}

/* resume_offset is that of the good batch at `end`, or -1 at the end of the file. */
static int report_bad_run(scan *s, uint64_t end, int64_t resume_offset, repl_error *err)
{
    repl__verified_log *log = s->log;
    if (!s->bad_reason)
        return 0;
    bool at_end = resume_offset < 0 && s->is_last;
    bool synced = s->least_offset < log->synced_offset;
    repl__repair_edit edit = {.position = s->first_bad.position,
                              .length = end - s->first_bad.position,
                              .first_offset = s->least_offset,
                              .last_offset = REPL__MAX(resume_offset, 0) - 1};
    if (resume_offset < 0 && s->next_base >= 0)
        edit.last_offset = s->next_base - 1;
    else if (resume_offset < 0 && synced)
        edit.last_offset = log->synced_offset - 1;
    else if (resume_offset < 0 && header_continues(s, &s->first_bad))
        edit.last_offset = repl__batch_last_offset(s->first_bad.header);
    if (edit.last_offset < edit.first_offset && !at_end)
        edit.first_offset = edit.last_offset = -1;
    /* With no record of what was synced, only a batch that is cut short passes for a torn one. */
    bool unexplained = s->bad_is_whole || (log->lone_path && edit.position == 0);
    bool torn = at_end && !synced && !(log->synced_offset < 0 && unexplained);
    repl_finding finding = finding_for(s, torn ? "torn-tail" : "bad-batch", &edit);
    finding.severity = torn ? REPL_FINDING_NOTE : REPL_FINDING_DAMAGE;
    finding.remedy = resume_offset < 0 ? REMOVE_TAIL : REMOVE;
    edit.may_hold_marker =
        !torn && edit.first_offset >= 0 && !is_one_data_batch(s, &edit, resume_offset);
    bool is_in_snapshot = edit.last_offset >= 0 && edit.last_offset < log->snapshot_end;
    if (repl__verify_cuts(log) && !torn && !is_in_snapshot) {
        log->ended = true;
        finding.remedy = at_end ? REMOVE_TAIL : CUT;
        edit.length = s->scanner->end - edit.position;
    }
    const char *advice = "";
    if (torn)
        advice = ", in a tail that was never synced";
    else if (!synced && !log->clean && log->synced_offset >= 0)
        advice = "; this is above the last sync, so a recovery would end the log here";
    repl__verify_report(s->verifier, log, finding, "%s%s%s", s->bad_reason, advice,
                        edit.may_hold_marker && log->producers.oldest_open
                            ? "; an open transaction may have lost its marker here"
                            : "");
    int rc = repl__markers_see_hole(log, s->least_offset, err);
    log->lost_through = REPL__MAX(log->lost_through, edit.last_offset);
    s->bad_reason = NULL;
    return rc ? rc : add_edit(s, edit, err);
}

static int read_records(scan *s, batch *b, const uint8_t *data, repl_error *cause)
{
    repl__walk walk;
    repl__record record;
    int64_t count = 0;
    int rc = repl__walk_start(&walk, &s->verifier->codecs, data, cause);
    while (!rc && !(rc = repl__walk_next(&walk, &record, cause))) {
        if (count++ == 0 && !repl__batch_is_v2(data))
            b->first_offset = record.offset;
    }
    if (rc != REPL_EEND)
        return rc;
    b->records = count;
    int type;
    return repl__batch_is_control(data) ? repl__marker_read(data, &type, NULL, cause) : 0;
}

/* Sets *fault if the batch's content is not well formed. */
static int check_records(scan *s, batch *b, const char **fault, repl_error *err)
{
    b->first_offset = repl__batch_base_offset(b->probe.header);
    b->records = REPL__MAX(repl__batch_count(b->probe.header), 0);
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__fail(&cause, REPL_ELIMIT, "the batch is too large to hold");
    if (b->probe.size <= s->verifier->codecs.most_bytes) {
        const uint8_t *data;
        size_t available;
        rc = repl__scanner_view(s->scanner, b->probe.position, b->probe.size, &data, &available,
                                err);
        if (rc)
            return rc;
        /* A live file may have changed since the CRC was checked. */
        bool same = available >= b->probe.size && repl__batch_size(data) == b->probe.size &&
                    repl__batch_magic(data) == repl__batch_magic(b->probe.header);
        rc = same ? read_records(s, b, data, &cause) : REPL_ECORRUPT;
    }
    if (rc == REPL_ENOMEM)
        return repl__fail_memory(err);
    if (rc == REPL_ECORRUPT) {
        *fault = "the batch's records are malformed, though its CRC matches";
    } else if (rc && !s->log->warned_of_codec) {
        s->log->warned_of_codec = true;
        repl_finding finding = REPL__FINDING(REPL_FINDING_NOTE, "records-unread", s->path);
        finding.position = (int64_t)b->probe.position;
        repl__verify_report(s->verifier, s->log, finding, "such batches get only a CRC check: %s",
                            cause.message);
    }
    return 0;
}

/* The first offset after this batch, as far as anything else tells, or -1. */
static int64_t following_offset(const scan *s, const batch *b)
{
    if (b->next.framed)
        return repl__batch_base_offset(b->next.header);
    if (b->next.position < s->scanner->end)
        return -1;
    return s->next_base >= 0 ? s->next_base : s->log->synced_offset;
}

static int check_overflow(scan *s, const batch *b, repl_error *err)
{
    repl__verified_log *log = s->log;
    int64_t base = log->segments[s->index].base_offset;
    int64_t last = repl__batch_last_offset(b->probe.header);
    if (s->overflows || base < 0 || last < base || last - base <= INT32_MAX)
        return 0;
    const repl__overflow overflow = {.fd = s->scanner->fd,
                                     .base_offset = base,
                                     .position = b->probe.position,
                                     .length = s->scanner->end,
                                     .least_offset = s->least_offset,
                                     .limit = s->next_base >= 0 ? s->next_base : INT64_MAX,
                                     .synced_offset = log->synced_offset,
                                     .appended_here = log->evidence.appended_here};
    int rc = repl__overflow_check(&overflow, &s->overflows, err);
    if (rc || !s->overflows)
        return rc;
    s->most_offset = overflow.limit - 1;
    s->edited = true;
    repl_finding finding = REPL__FINDING(REPL_FINDING_NOTE, "offset-overflow", s->path);
    finding.position = (int64_t)b->probe.position;
    finding.first_offset = b->first_offset;
    finding.last_offset = last;
    /* Only a load splits, and a file outside a partition gets none. */
    if (!log->lone_path) {
        finding.remedy = "split the segment here, as Kafka does; no record is lost";
        log->segments[s->index].reindex = true;
    }
    repl__verify_report(s->verifier, log, finding,
                        "the offsets run more than 2^31-1 past the segment's name");
    return 0;
}

/* Sets *fault if the batch cannot stay where it is. */
static int check_offsets(scan *s, batch *b, const char **fault, repl_error *err)
{
    int64_t last = repl__batch_last_offset(b->probe.header);
    int64_t span = last - b->first_offset + 1;
    int64_t following = following_offset(s, b);
    bool has_room = following >= s->least_offset && following - s->least_offset >= span;
    bool fits_exactly = has_room && following - s->least_offset == span;
    bool jumps_ahead = b->first_offset > s->least_offset && following <= last &&
                       (b->next.framed ? has_room : fits_exactly);
    if (b->first_offset >= s->least_offset && last <= s->most_offset && !jumps_ahead)
        return 0;
    if (!fits_exactly || !repl__batch_is_v2(b->probe.header) || following - 1 > s->most_offset) {
        *fault = "the batch's offsets are out of order";
        return 0;
    }
    b->first_offset = s->least_offset;
    return patch(s, &b->probe, REPL__BATCH_OFFSET_AT, sizeof(int64_t), s->least_offset,
                 "the batch's offset is out of order", err);
}

static void compare_with_epoch_file(scan *s, const batch *b, int32_t epoch, int32_t saved)
{
    repl__verified_log *log = s->log;
    bool deleted = saved < 0 && log->saved_epochs.count;
    if (epoch == saved || deleted || log->epochs_reported || log->lone_path ||
        b->first_offset < log->checkpoints[REPL__START_OFFSETS])
        return;
    char path[REPL__PATH_BYTES];
    if (repl__path(path, log->dir, NULL, REPL__EPOCHS_FILE))
        return;
    log->epochs_reported = log->rewrite_epochs = true;
    repl_finding finding = REPL__FINDING(REPL_FINDING_NOTE, "missing-epochs", path);
    finding.remedy = "rebuild it from the batches";
    if (saved < 0) {
        repl__verify_report(s->verifier, log, finding, "the file is %s",
                            log->has_epoch_file ? "empty" : "missing");
        return;
    }
    finding.kind = "bad-epochs";
    finding.severity = repl__verify_severity(log, b->first_offset);
    finding.first_offset = b->first_offset;
    finding.last_offset = repl__batch_last_offset(b->probe.header);
    repl__verify_report(s->verifier, log, finding,
                        "it gives leader epoch %" PRId32 " where the batch has %" PRId32, saved,
                        epoch);
}

static int check_epoch(scan *s, batch *b, repl_error *err)
{
    repl__verified_log *log = s->log;
    int32_t epoch = repl__batch_leader_epoch(b->probe.header);
    int32_t before = log->last_epoch;
    int32_t after = b->next.framed ? repl__batch_leader_epoch(b->next.header) : -1;
    int32_t saved = repl__epochs_at(&log->saved_epochs, repl__batch_last_offset(b->probe.header));
    if (epoch == -1)
        return 0;
    bool falls = epoch < before || epoch < 0;
    bool stands_out = after >= 0 ? after < epoch && after >= before
                                 : saved >= 0 && saved == before && !log->epochs_reported &&
                                       b->first_offset < log->synced_offset;
    if (epoch != saved && (falls || stands_out)) {
        bool saved_fits = saved >= before && saved >= 0 && (after < 0 || saved <= after);
        epoch = saved_fits ? saved : (before >= 0 ? before : REPL__MAX(after, -1));
        int rc = patch(s, &b->probe, REPL__BATCH_LEADER_EPOCH_AT, sizeof(int32_t), epoch,
                       "the batch's leader epoch is out of order", err);
        if (rc || epoch < 0)
            return rc;
    }
    compare_with_epoch_file(s, b, epoch, saved);
    log->last_epoch = epoch;
    if (repl__epochs_assign(&log->seen_epochs, &s->verifier->env->mem, epoch, b->first_offset))
        return repl__fail_memory(err);
    return 0;
}

static int replay(scan *s, batch *b, repl__abort *aborted, repl_error *err)
{
    const uint8_t *header = b->probe.header;
    aborted->producer_id = -1;
    if (repl__batch_producer_id(header) < 0)
        return 0;
    if (repl__batch_is_control(header) && !b->is_mended_marker) {
        const uint8_t *data;
        size_t available;
        if (b->probe.size > sizeof b->marker)
            return 0;
        int rc = repl__scanner_view(s->scanner, b->probe.position, b->probe.size, &data, &available,
                                    err);
        if (rc || available < b->probe.size)
            return rc;
        memcpy(b->marker, data, b->probe.size);
    }
    if (repl__batch_is_control(header))
        header = memcpy(b->marker, header, sizeof b->probe.header);
    int rc = repl__producers_replay(&s->log->producers, header, aborted, err);
    repl__producers_settle(&s->log->producers, INT64_MAX);
    return rc == REPL_ECORRUPT ? 0 : rc;
}

/* Compaction leaves gaps anywhere; a lost file, or the lost end of one, only between segments. */
static int note_gap(scan *s, int64_t last, bool inside_segment, repl_error *err)
{
    repl__verified_log *log = s->log;
    int64_t first = REPL__MAX(log->next_offset, log->lost_through + 1);
    if (log->next_offset < 0 || first > last)
        return 0;
    log->may_lack_records = true;
    /* What is missing may have ended any transaction. */
    int rc = 0;
    if (!inside_segment || repl__evidence_accepts(&log->evidence, first, last))
        rc = repl__markers_see_hole(log, first, err);
    return rc || inside_segment
               ? rc
               : repl__ranges_add(&log->gaps, &s->verifier->env->mem, first, last, err);
}

static int accept_batch(scan *s, batch *b, repl_error *err)
{
    repl__verified_log *log = s->log;
    const uint8_t *header = b->probe.header;
    int rc = report_bad_run(s, b->probe.position, b->first_offset, err);
    if (rc || log->ended)
        return rc;
    /* Without its codec, a batch of magic 0 or 1 does not tell where it starts. */
    if (b->records || repl__batch_is_v2(header))
        rc = note_gap(s, b->first_offset - 1, true, err);
    if (!rc)
        rc = check_epoch(s, b, err);
    repl__markers_see_batch(log, s->index, b->probe.position, header);
    repl__abort aborted;
    if (!rc)
        rc = replay(s, b, &aborted, err);
    if (rc)
        return rc;
    log->after_v2 = repl__batch_is_v2(header);
    log->may_lack_records |= log->after_v2 && b->records <= repl__batch_last_delta(header);
    repl__index_audit_batch(&s->indexes, b->probe.position, header, &aborted);
    log->next_offset = s->least_offset = repl__batch_next_offset(header);
    if (b->first_offset == log->snapshot_end || log->next_offset == log->snapshot_end)
        log->snapshot_place = (repl__batch_place){
            s->index,
            b->probe.position + (log->next_offset == log->snapshot_end ? b->probe.size : 0),
            log->snapshot_end};
    s->verifier->summary.batches++;
    if (!repl__batch_is_control(header))
        s->verifier->summary.records += (uint64_t)b->records;
    return 0;
}

static int check_good_batch(scan *s, batch *b, bool read_content, repl_error *err)
{
    const char *fault = NULL;
    int rc = read_content ? check_records(s, b, &fault, err) : 0;
    if (!rc)
        rc = repl__scanner_peek(s->scanner, b->probe.position + b->probe.size, &b->next, err);
    if (!rc && !fault)
        rc = check_overflow(s, b, err);
    if (!rc && !fault)
        rc = check_offsets(s, b, &fault, err);
    if (rc || !fault)
        return rc ? rc : accept_batch(s, b, err);
    mark_bad(s, &b->probe, fault);
    return 0;
}

static int report_padding(scan *s, uint64_t position, repl_error *err)
{
    repl__repair_edit edit = {.position = position,
                              .length = s->scanner->end - position,
                              .first_offset = -1,
                              .last_offset = -1,
                              .is_padding = true};
    repl_finding finding = finding_for(s, "padded-log", &edit);
    finding.severity = REPL_FINDING_NOTE;
    finding.remedy = "trim the zeros";
    repl__verify_report(s->verifier, s->log, finding, "the file ends in zeros");
    return add_edit(s, edit, err);
}

/* A lost marker could turn aborted records into committed ones, so one wrong byte in a marker is
 * put right. */
static int mend_marker(scan *s, batch *b, repl_error *err)
{
    repl__probe *probe = &b->probe;
    if (probe->state != REPL__BATCH_BAD_CRC || probe->size != REPL__MARKER_BYTES || s->bad_reason ||
        !s->log->producers.oldest_open || !repl__batch_is_v2(probe->header))
        return 0;
    const uint8_t *data;
    size_t available;
    int rc = repl__scanner_view(s->scanner, probe->position, probe->size, &data, &available, err);
    if (rc || available < probe->size)
        return rc;
    memcpy(b->marker, data, probe->size);
    size_t at;
    b->is_mended_marker = repl__salvage_marker(b->marker, &at);
    if (!b->is_mended_marker)
        return 0;
    b->first_offset = repl__batch_base_offset(probe->header);
    rc = patch(s, probe, at, 1, b->marker[at], "one byte of a transaction marker is wrong", err);
    return rc ? rc : check_good_batch(s, b, false, err);
}

/* Sets b->probe.size to the number of bytes that it has dealt with. */
static int check_bad_bytes(scan *s, batch *b, repl_error *err)
{
    repl__probe *probe = &b->probe;
    uint64_t zeros_end;
    int rc = mend_marker(s, b, err);
    if (rc || b->is_mended_marker)
        return rc;
    rc = repl__scanner_skip_zeros(s->scanner, probe->position, &zeros_end, err);
    if (rc)
        return rc;
    if (zeros_end >= s->scanner->end && !s->bad_reason) {
        probe->size = (size_t)(zeros_end - probe->position);
        return probe->size ? report_padding(s, probe->position, err) : 0;
    }
    repl__salvage search = {.scanner = s->scanner,
                            .bad = probe,
                            .least_offset = s->least_offset,
                            .most_offset = s->most_offset,
                            .after_v2 = s->log->after_v2,
                            .index = &s->indexes.offsets.content};
    rc = repl__salvage_search(&search, err);
    if (rc)
        return rc;
    bool mendable = search.only_length_is_wrong && !s->bad_reason &&
                    repl__batch_base_offset(probe->header) == s->least_offset &&
                    repl__batch_last_delta(probe->header) >= 0 &&
                    repl__batch_last_delta(probe->header) <= s->most_offset - s->least_offset;
    if (!mendable)
        mark_bad(s, probe, repl__batch_state_text(probe->state));
    probe->size = (size_t)(search.resume_position - probe->position);
    if (!mendable)
        return 0;
    b->first_offset = s->least_offset;
    b->records = REPL__MAX(repl__batch_count(probe->header), 0);
    rc = patch(s, probe, REPL__BATCH_LENGTH_AT, sizeof(int32_t),
               (int64_t)probe->size - REPL__BATCH_PREFIX_BYTES,
               "the batch's length does not match its CRC", err);
    return rc ? rc : check_good_batch(s, b, false, err);
}

static int scan_file(scan *s, repl_error *err)
{
    repl__verified_log *log = s->log;
    int rc = note_gap(s, log->segments[s->index].base_offset - 1, false, err);
    if (log->segments[s->index].base_offset >= 0)
        log->next_offset = s->least_offset;
    uint64_t position = 0;
    while (!rc && position < s->scanner->end && !log->ended) {
        batch b = {0};
        rc = repl__scanner_probe(s->scanner, position, &b.probe, err);
        if (!rc && b.probe.state == REPL__BATCH_GOOD)
            rc = check_good_batch(s, &b, true, err);
        else if (!rc)
            rc = check_bad_bytes(s, &b, err);
        position += b.probe.size;
        if (!rc)
            rc = repl__verify_count_bytes(s->verifier, b.probe.size, err);
    }
    if (!rc)
        rc = report_bad_run(s, s->scanner->end, -1, err);
    /* An edit moves the batches, so the indexes are rebuilt whatever they say. */
    return rc || s->edited ? rc : repl__index_audit_report(&s->indexes, err);
}

int repl__verify_batches(repl__verified_log *log, size_t index, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int64_t base = log->segments[index].base_offset;
    scan s = {.log = log,
              .verifier = log->verifier,
              .scanner = &log->verifier->scanner,
              .index = index,
              .path = path,
              .least_offset = REPL__MAX(REPL__MAX(base, log->next_offset), 0),
              .most_offset = INT64_MAX - 1,
              .next_base = -1,
              .is_last = true};
    if (base >= 0 && base < INT64_MAX - INT32_MAX)
        s.most_offset = base + INT32_MAX;
    if (index + 1 < log->segment_count) {
        s.next_base = log->segments[index + 1].base_offset;
        s.most_offset = s.next_base - 1;
    }
    for (size_t later = index + 1; later < log->segment_count && s.is_last; later++)
        s.is_last = log->segments[later].length == 0;
    int rc = repl__index_audit_start(&s.indexes, log, index, err);
    if (!rc)
        rc = repl__verify_segment_path(path, log, index, err);
    if (!rc)
        rc = repl__scanner_open(s.scanner, log->verifier->env, path, REPL__INSPECT_READ_BYTES, err);
    if (!rc && log->ends_in_journal && base == log->replay.first_restored.base_offset)
        s.scanner->end = REPL__MIN(s.scanner->end, log->replay.first_restored.position);
    if (!rc)
        rc = scan_file(&s, err);
    repl__scanner_close(s.scanner);
    repl__index_audit_release(&s.indexes);
    return rc;
}
