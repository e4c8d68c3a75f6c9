#include "log/recovery/evidence.h"

#include "base/memory.h"
#include "log/cleaner/cleaner.h"
#include "log/scanner.h"

static bool parse_entry(const repl__evidence *evidence, size_t index, repl__segment_name *name)
{
    const repl__dir_entry *entry = &evidence->listing->entries[index];
    return entry->kind != REPL_FILE_DIRECTORY && repl__segment_name_parse(entry->name, name);
}

/* Returns whether there is a segment list. */
static bool note_files(repl__evidence *evidence)
{
    bool has_list = false;
    evidence->start_mark = evidence->inferred_mark = -1;
    for (size_t i = 0; i < evidence->listing->count; i++) {
        const char *file = evidence->listing->entries[i].name;
        repl__segment_name name;
        if (parse_entry(evidence, i, &name)) {
            evidence->has_deleted |= name.stage == REPL__STAGE_DELETED;
            evidence->staged |= name.stage == REPL__STAGE_CLEANED || name.stage == REPL__STAGE_SWAP;
            continue;
        }
        has_list |= strcmp(file, REPL__SEGMENT_LIST_FILE) == 0;
        evidence->appended_here |= strcmp(file, REPL__HINTS_FILE) == 0;
        evidence->tiered |= strcmp(file, REPL__TIERED_FILE) == 0;
        evidence->compacted_here |= strcmp(file, REPL__COMPACTED_FILE) == 0;
        evidence->start_mark = REPL__MAX(evidence->start_mark, repl__start_mark_parse(file));
        evidence->inferred_mark =
            REPL__MAX(evidence->inferred_mark, repl__inferred_mark_parse(file));
    }
    return has_list;
}

static bool is_of_another_topic(const repl__resume *resume, const repl_uuid *topic_id)
{
    return !repl__uuid_is_zero(&resume->topic_id) && !repl__uuid_is_zero(topic_id) &&
           !repl__uuid_equal(&resume->topic_id, topic_id);
}

/* Whether a broker has had the log since the record, and so may have cut it as a follower. */
static bool was_taken_over(const repl__evidence *evidence, const repl__resume *resume,
                           const repl__epochs *epochs)
{
    const repl__anchor *synced = &resume->synced;
    if (synced->batch_epoch >= 0 &&
        repl__epochs_at(epochs, synced->next_offset - 1) > synced->batch_epoch)
        return true;
    if (resume->flags & REPL__RESUME_OPEN)
        return evidence->clean;
    return evidence->recovery_point >= 0 && evidence->recovery_point < synced->next_offset;
}

static void weigh_offsets(repl__evidence *evidence, const repl__resume *resume)
{
    bool holds = evidence->record_holds;
    /* A checkpoint can be older than a cut that the record knows of. */
    bool point_is_old = holds && evidence->recovery_point <= resume->retracted_end;
    bool start_is_old = holds && evidence->checkpointed_start <= resume->retracted_start;
    evidence->synced_offset = point_is_old ? -1 : evidence->recovery_point;
    evidence->start_offset = start_is_old ? -1 : evidence->checkpointed_start;
    evidence->recorded_base = holds ? resume->synced.base_offset : -1;
    if (holds) {
        evidence->synced_offset = REPL__MAX(evidence->synced_offset, resume->synced.next_offset);
        evidence->start_offset = REPL__MAX(evidence->start_offset, resume->start_offset);
    }
    const repl__segments *listed = &evidence->list.segments;
    if (listed->count && (holds || !resume->sequence))
        evidence->synced_offset =
            REPL__MAX(evidence->synced_offset, listed->items[listed->count - 1].base_offset);
}

/* Kafka records a deletion by moving the first leader epoch up to the new start. */
static void weigh_floor(repl__evidence *evidence, const repl__resume *resume,
                        const repl__epochs *epochs)
{
    const repl__segments *listed = &evidence->list.segments;
    int64_t floor = REPL__MAX(evidence->start_offset, evidence->start_mark);
    if (epochs->count)
        floor = REPL__MAX(floor, epochs->entries[0].start_offset);
    if (listed->count)
        floor = REPL__MAX(floor, listed->items[0].base_offset);
    if (resume->sequence)
        floor = REPL__MAX(floor, resume->start_offset);
    evidence->floor = floor;
    /* Without a list, the first segments may be in a tier, librepl's or Kafka's, or Kafka may have
     * been deleting them or have begun the log again. */
    evidence->floor_is_exact =
        listed->count ||
        (!evidence->tiered && evidence->checkpointed_start < 0 && !evidence->has_deleted &&
         epochs->count && (resume->sequence || evidence->recovery_point >= 0));
}

int repl__evidence_gather(repl__evidence *evidence, const repl__resume *resume,
                          const repl__epochs *epochs, const repl_uuid *topic_id, repl_error *err)
{
    const repl__resume no_record = REPL__RESUME_INIT;
    bool has_list = note_files(evidence);
    if (is_of_another_topic(resume, topic_id)) {
        resume = &no_record;
        has_list = false;
    }
    int rc = has_list ? repl__segment_list_read(&evidence->dir, &evidence->list, err) : 0;
    if (rc)
        return rc;
    evidence->record_holds = resume->sequence && !was_taken_over(evidence, resume, epochs);
    evidence->was_open = evidence->record_holds && resume->flags & REPL__RESUME_OPEN;
    evidence->tiered |= evidence->record_holds && resume->flags & REPL__RESUME_TIERED;
    weigh_offsets(evidence, resume);
    /* A tiered log starts before its first segment, and its epochs reach back to there. */
    if (evidence->tiered && evidence->start_offset < 0 && epochs->count)
        evidence->start_offset = epochs->entries[0].start_offset;
    weigh_floor(evidence, resume, epochs);
    return 0;
}

void repl__evidence_release(repl__evidence *evidence)
{
    if (evidence->list.segments.items)
        repl__free(&evidence->dir.env->mem, evidence->list.segments.items);
    evidence->list.segments = (repl__segments){0};
}

repl__loss repl__evidence_judge_start(const repl__evidence *evidence, int64_t first_base)
{
    repl__loss loss = {evidence->floor, first_base - 1, NULL};
    /* Release 1.0 deleted sealed segments first, and recorded the new start a moment later. */
    bool may_be_unrecorded = !evidence->list.segments.count && evidence->was_open &&
                             evidence->recorded_base >= first_base;
    if (evidence->floor_is_exact && first_base > evidence->floor && !may_be_unrecorded)
        loss.cause = "the first segments are gone, and nothing says that they were deleted";
    return loss;
}

/* The list's entry for a segment that was closed when it was written. */
static const repl__segment *find_listed(const repl__evidence *evidence, int64_t base_offset)
{
    const repl__segments *listed = &evidence->list.segments;
    const repl__segment *entry = repl__segments_find(listed, base_offset);
    return entry && entry != &listed->items[listed->count - 1] ? entry : NULL;
}

bool repl__evidence_vouches(const repl__evidence *evidence, int64_t base_offset, uint64_t size,
                            int64_t next_base)
{
    const repl__segment *entry = find_listed(evidence, base_offset);
    return entry && entry->size == size && entry[1].base_offset == next_base;
}

bool repl__evidence_lists_no_more(const repl__evidence *evidence, int64_t last_base)
{
    const repl__segments *listed = &evidence->list.segments;
    return !listed->count || listed->items[listed->count - 1].base_offset == last_base;
}

static bool parse_kept_name(const char *name, int64_t *first, int64_t *last)
{
    if (!repl__starts_with(name, REPL__KEPT_PREFIX))
        return false;
    name += strlen(REPL__KEPT_PREFIX);
    const char *dash = strchr(name, '-');
    return dash && repl__parse_i64((repl__span){name, (size_t)(dash - name)}, first) &&
           repl__parse_i64((repl__span){dash + 1, strcspn(dash + 1, ".")}, last);
}

bool repl__evidence_accepts(const repl__evidence *evidence, int64_t first, int64_t last)
{
    for (bool advanced = true; advanced;) {
        advanced = false;
        for (size_t i = 0; i < evidence->listing->count; i++) {
            int64_t from;
            int64_t to;
            if (!parse_kept_name(evidence->listing->entries[i].name, &from, &to) || from > first ||
                to < first)
                continue;
            if (to >= last)
                return true;
            first = to + 1;
            advanced = true;
        }
    }
    return false;
}

/* Compaction leaves gaps inside segments and batches too; a lost file leaves none there. */
static int find_signs_in(const repl__evidence *evidence, int64_t base_offset, int64_t from,
                         bool *found, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    uint8_t window[4 * REPL__HEADER_WINDOW_BYTES];
    repl__fd fd;
    uint64_t length = 0;
    int rc = repl__part_open(&evidence->dir, base_offset, REPL__PART_LOG, 0, &fd, path, err);
    if (!rc)
        rc = repl__fd_length(&fd, &length, err);
    repl__scanner scanner;
    repl__scanner_start(&scanner, &fd, 0, length, window, sizeof window);
    const uint8_t *header;
    int64_t expected = base_offset;
    while (!rc && !*found && !(rc = repl__scanner_skip(&scanner, &header, err))) {
        int64_t first = repl__batch_base_offset(header);
        bool skips = first > expected && !repl__evidence_accepts(evidence, expected, first - 1);
        bool is_sparse = repl__batch_is_v2(header) &&
                         repl__batch_count(header) <= repl__batch_last_delta(header);
        expected = repl__batch_next_offset(header);
        *found = expected > from && (skips || is_sparse);
    }
    repl__fd_close(&fd);
    return rc == REPL_EEND || rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Whether the log, from the cleaner's checkpoint on, looks compacted. A follower's can, without
 * ever having been cleaned: it copies its leader's gaps. */
static int find_signs(repl__evidence *evidence, repl_error *err)
{
    int rc = 0;
    for (size_t i = evidence->listing->count; !evidence->sought_signs && !rc && i-- > 0;) {
        repl__segment_name name;
        if (!parse_entry(evidence, i, &name) || name.part != REPL__PART_LOG ||
            name.stage != REPL__STAGE_LIVE)
            continue;
        rc = find_signs_in(evidence, name.base_offset, evidence->cleaned_offset,
                           &evidence->found_signs, err);
        if (evidence->found_signs || name.base_offset <= evidence->cleaned_offset)
            break;
    }
    evidence->sought_signs = !rc;
    return rc;
}

/* A cleaner takes a segment's indexes away with it. */
static bool has_orphaned_index(const repl__evidence *evidence, int64_t base_offset,
                               const repl__loss *gap)
{
    for (size_t i = 0; i < evidence->listing->count; i++) {
        repl__segment_name name;
        if (parse_entry(evidence, i, &name) && name.stage == REPL__STAGE_LIVE &&
            name.part == REPL__PART_INDEX && name.base_offset > base_offset &&
            name.base_offset >= gap->first && name.base_offset <= gap->last)
            return true;
    }
    return false;
}

static const char *compare_with_list(const repl__evidence *evidence, int64_t base_offset,
                                     uint64_t size, const repl__loss *gap)
{
    const repl__segment *entry = find_listed(evidence, base_offset);
    bool cleaned_since = !evidence->compacted_here && gap->first < evidence->cleaned_offset &&
                         evidence->cleaned_offset > evidence->list.first_dirty_offset;
    if (!entry || cleaned_since)
        return NULL;
    if (size < entry->size)
        return "their segment is shorter than it was when it was closed";
    return entry[1].base_offset <= gap->last ? "their segment is gone" : NULL;
}

int repl__evidence_judge_gap(repl__evidence *evidence, int64_t base_offset, uint64_t size,
                             repl__loss *loss, repl_error *err)
{
    loss->cause = NULL;
    if (loss->first > loss->last ||
        repl__evidence_vouches(evidence, base_offset, size, loss->last + 1))
        return 0;
    if (loss->last < evidence->floor) {
        /* A tiered log is served from its first segment on, even below the floor. */
        if (evidence->tiered && loss->last >= evidence->start_offset &&
            !repl__evidence_accepts(evidence, loss->first, loss->last))
            loss->cause = "they moved to the tier, and the segments before them have been put "
                          "back; move those away again";
        return 0;
    }
    loss->cause = compare_with_list(evidence, base_offset, size, loss);
    /* A split leaves a small gap if the first piece came close to overflowing. */
    int64_t leap = loss->last - (evidence->compacted_here ? base_offset : loss->first);
    if (loss->cause || evidence->staged || leap >= REPL__OVERFLOW_GAP ||
        repl__evidence_accepts(evidence, loss->first, loss->last))
        return 0;
    if (!evidence->has_deleted && has_orphaned_index(evidence, base_offset, loss)) {
        loss->cause = "their segment is gone, though its index is still there";
        return 0;
    }
    /* After a crash, the checkpoint may be behind librepl's cleaner. */
    if (loss->first < evidence->cleaned_offset ||
        (evidence->compacted_here && (evidence->cleaned_offset < 0 || evidence->was_open)))
        return 0;
    int rc = find_signs(evidence, err);
    if (!rc && !evidence->found_signs)
        loss->cause = "no segment holds them, and that part of the log was never compacted";
    return rc;
}
