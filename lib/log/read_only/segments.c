/* Keeping the list of segments in step with the directory. */
#include "log/read_only/state.h"

typedef struct segment_set {
    repl__segments segments;
    repl__seen_segment *seen;
} segment_set;

static bool parse_entry(const repl__listing *listing, size_t index, repl__segment_name *name)
{
    const repl__dir_entry *entry = &listing->entries[index];
    return entry->kind != REPL_FILE_DIRECTORY && repl__segment_name_parse(entry->name, name);
}

/* A .swap counts in place of the files that it replaces, as it does for a recovery, unless a
 * .cleaned file shows that its compaction has not finished writing. */
static void take_names(segment_set *set, const repl__listing *listing)
{
    repl__segments *segments = &set->segments;
    repl__segment_name name;
    int64_t least_cleaned = INT64_MAX;
    for (size_t i = 0; i < listing->count; i++) {
        if (parse_entry(listing, i, &name) && name.stage == REPL__STAGE_CLEANED)
            least_cleaned = REPL__MIN(least_cleaned, name.base_offset);
    }
    for (size_t i = 0; i < listing->count; i++) {
        if (!parse_entry(listing, i, &name) || name.part != REPL__PART_LOG ||
            (name.stage != REPL__STAGE_LIVE &&
             (name.stage != REPL__STAGE_SWAP || name.base_offset >= least_cleaned)))
            continue;
        if (!repl__segments_find(segments, name.base_offset))
            segments->items[segments->count++] =
                (repl__segment){.base_offset = name.base_offset, .max_timestamp = -1};
        set->seen[segments->count - 1].stage = name.stage;
    }
    for (size_t i = 0; i < listing->count; i++) {
        repl__segment *segment =
            parse_entry(listing, i, &name) ? repl__segments_find(segments, name.base_offset) : NULL;
        if (segment && name.stage == REPL__STAGE_LIVE)
            segment->parts |= REPL__PART_BIT(name.part);
        if (segment && name.stage == REPL__STAGE_SWAP && name.base_offset < least_cleaned)
            set->seen[segment - segments->items].needs_scan = true;
    }
}

static int stat_file(const repl__dir *dir, int64_t base_offset, repl__segment_stage stage,
                     repl_file_info *info, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__segment_path(path, dir->path, base_offset, REPL__PART_LOG, stage, err);
    if (!rc)
        rc = repl__fs_stat(dir->env, path, info, err);
    if (!rc && info->length_bytes > INT32_MAX)
        return repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "a segment may not reach 2 GiB");
    return rc;
}

static int measure(const repl__dir *dir, segment_set *set, repl_error *err)
{
    for (size_t i = 0; i < set->segments.count; i++) {
        repl__segment *segment = &set->segments.items[i];
        repl_file_info info;
        int rc = stat_file(dir, segment->base_offset, set->seen[i].stage, &info, err);
        if (rc)
            return rc;
        segment->size = set->seen[i].file_bytes = (uint32_t)info.length_bytes;
        segment->modified_ms = info.modified_ms;
        set->seen[i].needs_scan |= !repl__segment_has(segment, REPL__PART_INDEX) ||
                                   !repl__segment_has(segment, REPL__PART_TIME_INDEX);
    }
    return 0;
}

static bool has_same_bases(const repl__segments *a, const repl__segments *b)
{
    for (size_t i = 0; i < REPL__MIN(a->count, b->count); i++) {
        if (a->items[i].base_offset != b->items[i].base_offset)
            return false;
    }
    return a->count == b->count;
}

/* A listing can miss a file that is made or renamed meanwhile, which would pass for a gap. */
static int confirm_names(const repl__dir *dir, const repl__segments *segments, repl_error *err)
{
    repl__listing listing;
    int rc = repl__fs_list(dir->env, dir->path, &listing, err);
    for (size_t i = 0; !rc && i < listing.count; i++) {
        repl__segment_name name;
        if (parse_entry(&listing, i, &name) && name.part == REPL__PART_LOG &&
            name.stage == REPL__STAGE_LIVE && !repl__segments_find(segments, name.base_offset) &&
            name.base_offset < segments->items[segments->count - 1].base_offset)
            rc = repl__fail(err, REPL_EAGAIN, "%s changed while it was listed", dir->path);
    }
    repl__listing_release(dir->env, &listing);
    return rc;
}

size_t repl__first_unsealed(const repl__segments *segments, const repl__log_facts *facts)
{
    const repl__evidence *evidence = &facts->evidence;
    if (facts->librepl_writes)
        return repl__segments_at(segments, facts->resume.synced.base_offset);
    if (evidence->clean || evidence->synced_offset < 0)
        return segments->count - 1;
    return repl__segments_at(segments, evidence->synced_offset);
}

int repl__seen_path(const repl_log *log, size_t index, char *path, repl_error *err)
{
    return repl__segment_path(path, log->dir.path, log->segments.items[index].base_offset,
                              REPL__PART_LOG, log->read_only->seen[index].stage, err);
}

int repl__seen_check(const repl_log *log, size_t index, bool *holds, repl_error *err)
{
    const repl__segment *segment = &log->segments.items[index];
    const repl__seen_segment *seen = &log->read_only->seen[index];
    char path[REPL__PATH_BYTES];
    repl_file_info info = {0};
    *holds = false;
    if (segment == repl__log_active(log)) {
        int rc = repl__seen_path(log, index, path, err);
        return rc ? rc
                  : repl__anchor_holds(log->dir.env, path, &log->read_only->replay.tip, holds, err);
    }
    int rc = stat_file(&log->dir, segment->base_offset, seen->stage, &info, err);
    *holds =
        !rc && info.length_bytes == seen->file_bytes && info.modified_ms == segment->modified_ms;
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

void repl__seen_reset(repl_log *log, size_t index)
{
    repl__segment *segment = &log->segments.items[index];
    repl__seen_segment *seen = &log->read_only->seen[index];
    repl__file_release(segment->file);
    segment->file = NULL;
    segment->checked = false;
    if (seen->indexer)
        repl__indexer_release(seen->indexer);
    repl__free(&log->dir.env->mem, seen->indexer);
    seen->indexer = NULL;
}

void repl__seen_keep(repl_log *log, size_t count)
{
    while (log->segments.count > count)
        repl__seen_reset(log, --log->segments.count);
}

void repl__seen_drop_replaced(repl_log *log, size_t index)
{
    repl__segment *next = &log->segments.items[index + 1];
    repl__seen_segment *seen = &log->read_only->seen[index];
    while (seen->stage == REPL__STAGE_SWAP && seen->indexer && index + 2 < log->segments.count &&
           next->base_offset < seen->end_offset) {
        repl__seen_reset(log, index + 1);
        size_t after = --log->segments.count - index - 1;
        memmove(next, next + 1, after * sizeof *next);
        memmove(seen + 1, seen + 2, after * sizeof *seen);
    }
}

/* Moves what is known of an old segment to its place in the new set, if that still holds. */
static bool carry_over(repl_log *log, size_t index, segment_set *set, size_t first_unsealed)
{
    repl__read_only *state = log->read_only;
    repl__segment *old = &log->segments.items[index];
    repl__seen_segment *old_seen = &state->seen[index];
    repl__segment *segment = repl__segments_find(&set->segments, old->base_offset);
    if (!segment)
        return false;
    size_t place = (size_t)(segment - set->segments.items);
    repl__seen_segment *seen = &set->seen[place];
    bool is_tail = old == repl__log_active(log);
    bool is_same = old->modified_ms == segment->modified_ms &&
                   old_seen->file_bytes == seen->file_bytes && old_seen->stage == seen->stage;
    if (is_tail ? !state->has_replay || place < first_unsealed || seen->stage != old_seen->stage
                : !is_same)
        return false;
    /* Once the writer has sealed the segment, its index files take the place of ours. */
    if (old_seen->indexer && place < first_unsealed && !old_seen->needs_scan)
        return true;
    const repl__segment listed = *segment;
    uint32_t file_bytes = seen->file_bytes;
    *segment = *old;
    *seen = *old_seen;
    segment->modified_ms = listed.modified_ms;
    segment->parts |= listed.parts;
    seen->file_bytes = file_bytes;
    old_seen->indexer = NULL;
    /* A truncation may have put a copy in the place of the last file. */
    if (is_tail)
        segment->file = NULL;
    else
        old->file = NULL;
    return true;
}

static void adopt(repl_log *log, segment_set *set, const repl__log_facts *facts)
{
    repl__read_only *state = log->read_only;
    size_t first_unsealed = repl__first_unsealed(&set->segments, facts);
    bool all_held = true;
    for (size_t i = 0; i < log->segments.count; i++) {
        bool held = carry_over(log, i, set, first_unsealed);
        all_held &= held;
        if (i + 1 == log->segments.count)
            state->has_replay = held;
    }
    if (!all_held)
        repl__log_forget_reads(log);
    repl__seen_keep(log, 0);
    const segment_set old = {log->segments, state->seen};
    log->segments = set->segments;
    state->seen = set->seen;
    *set = old;
}

static int list_segments(repl_log *log, segment_set *set, const repl__log_facts *facts,
                         repl_error *err)
{
    if (!facts->is_resetting)
        take_names(set, &facts->listing);
    if (!set->segments.count) {
        set->segments.items[set->segments.count++] = (repl__segment){
            .base_offset = REPL__MAX(facts->evidence.floor, 0), .max_timestamp = -1};
        log->read_only->has_replay = false;
        return 0;
    }
    int rc = has_same_bases(&set->segments, &log->segments)
                 ? 0
                 : confirm_names(&log->dir, &set->segments, err);
    return rc ? rc : measure(&log->dir, set, err);
}

int repl__seen_update(repl_log *log, const repl__log_facts *facts, repl_error *err)
{
    const repl_allocator *mem = &log->dir.env->mem;
    repl__read_only *state = log->read_only;
    size_t most = 1;
    for (size_t i = 0; i < facts->listing.count; i++)
        most += strstr(facts->listing.entries[i].name, ".log") != NULL;
    segment_set set = {{repl__calloc(mem, most, sizeof(repl__segment)), 0, most},
                       repl__calloc(mem, most, sizeof *set.seen)};
    int rc = set.segments.items && set.seen ? list_segments(log, &set, facts, err)
                                            : repl__fail_memory(err);
    if (!rc && state->has_replay)
        rc = repl__seen_check(log, log->segments.count - 1, &state->has_replay, err);
    if (!rc)
        adopt(log, &set, facts);
    repl__free(mem, set.segments.items);
    repl__free(mem, set.seen);
    return rc;
}
