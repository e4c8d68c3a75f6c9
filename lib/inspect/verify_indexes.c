#include "inspect/verify_indexes.h"

enum {
    OFFSET_ENTRY_BYTES = 8,
    TIME_ENTRY_BYTES = 12,
    ABORT_ENTRY_BYTES = 34
};

#define INDEX_MOST_BYTES ((size_t)1 << 30)
#define REBUILD "rebuild the segment's indexes"

static void set_fault(repl__index_check *index, int64_t offset, const char *fault)
{
    if (index->fault)
        return;
    index->fault = fault;
    index->fault_at = index->at;
    index->fault_offset = offset;
}

static int read_index(const repl__index_audit *check, repl__segment_part part, size_t entry_bytes,
                      repl__index_check *index, repl_error *err)
{
    if (!(check->segment->parts >> part & 1))
        return 0;
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, check->log->dir, check->segment->base_offset, part,
                                REPL__STAGE_LIVE, err);
    if (!rc)
        rc = repl__fs_read_file(check->log->verifier->env, path, INDEX_MOST_BYTES, &index->content,
                                err);
    if (rc)
        return rc;
    index->present = true;
    size_t length = index->content.length;
    size_t used = length;
    while (used >= sizeof(int64_t) && !repl__load_i64(index->content.data + used - sizeof(int64_t)))
        used -= sizeof(int64_t);
    while (used > 0 && index->content.data[used - 1] == 0)
        used--;
    used = (used + entry_bytes - 1) / entry_bytes * entry_bytes;
    index->padded = used < length;
    index->content.length = REPL__MIN(used, length);
    return 0;
}

int repl__index_audit_start(repl__index_audit *check, repl__verified_log *log, size_t segment,
                            repl_error *err)
{
    const repl__index_check empty = {.content = repl__buffer_on(&log->verifier->env->mem)};
    *check = (repl__index_audit){.log = log,
                                 .segment = &log->segments[segment],
                                 .offsets = empty,
                                 .times = empty,
                                 .aborts = empty,
                                 .next_offset = log->segments[segment].base_offset,
                                 .last_entry_offset = -1,
                                 .max_timestamp = -1,
                                 .last_entry_timestamp = -1};
    int rc = read_index(check, REPL__PART_INDEX, OFFSET_ENTRY_BYTES, &check->offsets, err);
    if (!rc)
        rc = read_index(check, REPL__PART_TIME_INDEX, TIME_ENTRY_BYTES, &check->times, err);
    return rc ? rc
              : read_index(check, REPL__PART_TXN_INDEX, ABORT_ENTRY_BYTES, &check->aborts, err);
}

void repl__index_audit_release(repl__index_audit *check)
{
    repl__buffer_release(&check->offsets.content);
    repl__buffer_release(&check->times.content);
    repl__buffer_release(&check->aborts.content);
}

/* NULL at the end, and after a fault. */
static const uint8_t *next_entry(const repl__index_check *index, size_t entry_bytes)
{
    if (index->fault || index->content.length - index->at < entry_bytes)
        return NULL;
    return index->content.data + index->at;
}

static int64_t absolute(const repl__index_audit *check, const uint8_t *relative)
{
    return (int64_t)((uint64_t)check->segment->base_offset + (uint64_t)repl__load_i32(relative));
}

static void check_offset_entry(repl__index_audit *check, uint64_t position)
{
    repl__index_check *index = &check->offsets;
    const uint8_t *entry = next_entry(index, OFFSET_ENTRY_BYTES);
    if (!entry || repl__load_u32(entry + 4) > position)
        return;
    int64_t offset = absolute(check, entry);
    if (repl__load_u32(entry + 4) < position)
        set_fault(index, check->next_offset, "an entry does not point at the start of a batch");
    else if (offset < check->next_offset || offset <= check->last_entry_offset)
        set_fault(index, check->next_offset, "an entry's offset does not fit its position");
    check->last_entry_offset = offset;
    index->at += OFFSET_ENTRY_BYTES;
}

static void check_time_entries(repl__index_audit *check, const uint8_t *header)
{
    repl__index_check *index = &check->times;
    check->max_timestamp = REPL__MAX(check->max_timestamp, repl__batch_max_timestamp(header));
    for (const uint8_t *entry; (entry = next_entry(index, TIME_ENTRY_BYTES)) &&
                               absolute(check, entry + 8) <= repl__batch_last_offset(header);
         index->at += TIME_ENTRY_BYTES) {
        int64_t timestamp = repl__load_i64(entry);
        if (timestamp != check->max_timestamp || timestamp <= check->last_entry_timestamp)
            set_fault(index, check->next_offset,
                      "an entry's time is not the greatest up to its offset");
        check->last_entry_timestamp = timestamp;
    }
}

static void check_abort_entry(repl__index_audit *check, const uint8_t *header,
                              const repl__abort *aborted)
{
    repl__index_check *index = &check->aborts;
    const uint8_t *entry = next_entry(index, ABORT_ENTRY_BYTES);
    int64_t offset = repl__batch_last_offset(header);
    if (!entry || repl__load_i64(entry + 18) > offset) {
        if (aborted->producer_id >= 0)
            set_fault(index, offset, "an abort is missing, so its records read as committed");
        return;
    }
    int64_t first_offset = repl__load_i64(entry + 10);
    /* A transaction may have begun in records that are deleted or compacted by now. */
    bool may_begin_earlier = check->log->may_lack_records || check->log->lost_through >= 0 ||
                             first_offset < check->log->segments[0].base_offset;
    if (repl__load_i16(entry) != 0 || repl__load_i64(entry + 18) != offset ||
        !repl__batch_is_control(header) ||
        repl__load_i64(entry + 2) != repl__batch_producer_id(header))
        set_fault(index, offset, "an entry matches no transaction marker");
    else if (aborted->producer_id >= 0 && first_offset != aborted->first_offset &&
             (first_offset > aborted->first_offset || !may_begin_earlier))
        set_fault(index, offset, "an entry has the wrong first offset for its transaction");
    index->at += ABORT_ENTRY_BYTES;
}

void repl__index_audit_batch(repl__index_audit *check, uint64_t position, const uint8_t *header,
                             const repl__abort *aborted)
{
    check_offset_entry(check, position);
    check_time_entries(check, header);
    check_abort_entry(check, header, aborted);
    check->next_offset = repl__batch_next_offset(header);
}

static int report_index(const repl__index_audit *check, repl__segment_part part,
                        const repl__index_check *index, repl_error *err)
{
    repl__verified_log *log = check->log;
    bool missing = !index->present && part != REPL__PART_TXN_INDEX && !log->lone_path;
    if (!index->fault && !index->padded && !missing)
        return 0;
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, log->dir, check->segment->base_offset, part, REPL__STAGE_LIVE,
                                err);
    if (rc)
        return rc;
    repl_finding finding = REPL__FINDING(REPL_FINDING_NOTE, "missing-index", path);
    finding.remedy = REBUILD;
    check->segment->reindex = true;
    if (index->fault) {
        /* With no .index beside it, any load rebuilds this one too. */
        if (check->offsets.present)
            finding.severity = repl__verify_severity(log, index->fault_offset);
        finding.kind = "bad-index";
        finding.position = (int64_t)index->fault_at;
        finding.first_offset = finding.last_offset = index->fault_offset;
        repl__verify_report(log->verifier, log, finding, "%s", index->fault);
    } else if (index->padded) {
        finding.kind = "padded-index";
        repl__verify_report(log->verifier, log, finding, "the index ends in zeros");
    } else {
        repl__verify_report(log->verifier, log, finding, "the index is missing");
    }
    return 0;
}

int repl__index_audit_report(repl__index_audit *check, repl_error *err)
{
    repl__verified_log *log = check->log;
    if (log->lone_path)
        return 0;
    bool active = check->segment == &log->segments[log->segment_count - 1];
    bool closed = log->clean || !active;
    /* Only a closed index is sure to end where the segment does. */
    int64_t end = check->next_offset - (closed ? 1 : 0);
    repl__index_check *indexes[] = {&check->offsets, &check->times, &check->aborts};
    for (size_t i = 0; i < REPL__COUNT(indexes); i++) {
        if (indexes[i]->at < indexes[i]->content.length)
            set_fault(indexes[i], end, "an entry lies past the segment's last batch");
    }
    if (check->last_entry_offset >= check->next_offset)
        set_fault(&check->offsets, check->next_offset - 1,
                  "an entry's offset is not in the segment");
    if (closed && check->times.content.length && !check->times.padded &&
        check->last_entry_timestamp != check->max_timestamp)
        set_fault(&check->times, end, "the last entry is not the segment's greatest time");
    if (closed && !check->times.content.length && !check->times.padded && check->max_timestamp > 0)
        check->times.present = false;
    int rc = report_index(check, REPL__PART_INDEX, &check->offsets, err);
    if (!rc)
        rc = report_index(check, REPL__PART_TIME_INDEX, &check->times, err);
    return rc ? rc : report_index(check, REPL__PART_TXN_INDEX, &check->aborts, err);
}
