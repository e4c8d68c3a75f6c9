/* Finding the entries of a journal. A file is written again from its start, so rounds of an earlier
 * generation may follow the current ones. Their entries are still true, and need no telling apart.
 */
#include "base/crc.h"
#include "log/journal/replay.h"
#include "log/scanner.h"

#define STEP_BYTES (8 << 20)
#define READ_BYTES (1 << 20)

static int find_lengths(repl__journal_index *index, const repl__env *env, repl_error *err)
{
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++) {
        char path[REPL__PATH_BYTES];
        repl_file_info info = {.size = sizeof info};
        int rc = repl__journal_path(path, index->data_dir, file, err);
        if (!rc)
            rc = repl__fs_stat(env, path, &info, err);
        if (rc == REPL_ENOTFOUND)
            continue;
        if (rc)
            return rc;
        index->exists = true;
        index->files[file].length = info.length_bytes;
        index->bytes_total += info.length_bytes;
    }
    index->sized = true;
    return 0;
}

static int add_entries(repl__journal_index *index, const repl__env *env, unsigned file,
                       const uint8_t *round, int64_t generation, repl__cursor *entries)
{
    repl__journal_entry entry;
    const uint8_t *bytes;
    while ((bytes = repl__journal_entry_take(entries, &entry))) {
        if (repl__grow(&env->mem, &index->found, &index->capacity, index->count + 1,
                       sizeof *index->found))
            return REPL_ENOMEM;
        index->found[index->count++] =
            (repl__journal_found){.entry = entry,
                                  .crc = repl__crc32c(0, bytes, entry.length),
                                  .file = file,
                                  .generation = generation,
                                  .at = index->files[file].position + (uint64_t)(bytes - round)};
    }
    return 0;
}

/* Moves past one round, or past one block that begins none. */
static int read_round(repl__journal_index *index, const repl__env *env, unsigned file,
                      repl__scanner *scanner, repl_error *err)
{
    repl__journal_file_scan *scan = &index->files[file];
    const uint8_t *round;
    size_t available;
    int rc = repl__scanner_view(scanner, scan->position, REPL__JOURNAL_ROUND_HEADER_BYTES, &round,
                                &available, err);
    if (rc)
        return rc;
    uint32_t length =
        available < REPL__JOURNAL_ROUND_HEADER_BYTES ? 0 : repl__journal_round_length(round);
    if (length &&
        (rc = repl__scanner_view(scanner, scan->position, length, &round, &available, err)))
        return rc;
    int64_t generation;
    repl__cursor entries;
    if (!length || available < length ||
        !repl__journal_unseal_round(round, length, &generation, &entries)) {
        if (!scan->in_hole)
            scan->hole_start = scan->position;
        scan->in_hole = true;
        scan->position += REPL__JOURNAL_BLOCK_BYTES;
        return 0;
    }
    if (!scan->position)
        scan->generation = generation;
    if (scan->in_hole && generation >= scan->generation_after_hole) {
        scan->generation_after_hole = generation;
        scan->hole_position = scan->hole_start;
    }
    scan->in_hole = false;
    if (add_entries(index, env, file, round, generation, &entries))
        return repl__fail_memory(err);
    scan->position += repl__journal_whole_blocks(length);
    return 0;
}

static int read_some(repl__journal_index *index, const repl__env *env, unsigned file,
                     repl_error *err)
{
    repl__journal_file_scan *scan = &index->files[file];
    char path[REPL__PATH_BYTES];
    repl__scanner scanner = {0};
    uint64_t began = scan->position;
    int rc = repl__journal_path(path, index->data_dir, file, err);
    if (!rc)
        rc = repl__scanner_open(&scanner, env, path, READ_BYTES, err);
    while (!rc && scan->position < REPL__MIN(scanner.end, began + STEP_BYTES))
        rc = read_round(index, env, file, &scanner, err);
    if (!rc && scan->position >= REPL__MIN(scanner.end, scan->length))
        scan->position = scan->length;
    index->bytes_done += scan->position - began;
    repl__scanner_close(&scanner);
    return rc;
}

static int compare_found(const void *left, const void *right)
{
    const repl__journal_entry *a = left;
    const repl__journal_entry *b = right;
    if (a->token != b->token)
        return a->token < b->token ? -1 : 1;
    if (a->base_offset != b->base_offset)
        return a->base_offset < b->base_offset ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

int repl__journal_index_step(repl__journal_index *index, const repl__env *env, repl_error *err)
{
    int rc = 0;
    if (!index->sized)
        rc = find_lengths(index, env, err);
    else
        rc = read_some(index, env, index->files[0].position < index->files[0].length ? 0 : 1, err);
    if (!rc && index->bytes_done == index->bytes_total) {
        repl__sort(index->found, index->count, sizeof *index->found, compare_found);
        index->complete = true;
    }
    return rc;
}

int repl__journal_index_read(repl__journal_index *index, const repl__env *env, repl_error *err)
{
    int rc = 0;
    while (!rc && !index->complete)
        rc = repl__journal_index_step(index, env, err);
    return rc;
}

/* A round is written only once the one before it is synced, so no crash leaves a hole before a
 * round of the newest generation. The older file is different: the first round of a newer
 * generation may have been torn in it, which leaves holes as far as a round can reach. */
static bool is_damaged(const repl__journal_index *index, unsigned file)
{
    const repl__journal_file_scan *scan = &index->files[file];
    const repl__journal_file_scan *other = &index->files[!file];
    int64_t later = scan->generation_after_hole;
    if (!later || later < scan->generation)
        return false;
    return later > REPL__MAX(other->generation, other->generation_after_hole) ||
           (later == scan->generation && scan->hole_position > REPL__JOURNAL_MOST_ROUND_BYTES);
}

int repl__journal_index_check(const repl__journal_index *index, repl_error *err)
{
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++) {
        if (!is_damaged(index, file))
            continue;
        char path[REPL__PATH_BYTES];
        int rc = repl__journal_path(path, index->data_dir, file, err);
        return rc ? rc
                  : repl__fail_at(err, REPL_ECORRUPT, path,
                                  (int64_t)index->files[file].hole_position, -1,
                                  "a synced part of the journal is damaged");
    }
    return 0;
}

const repl__journal_found *repl__journal_index_find(const repl__journal_index *index,
                                                    uint64_t token, size_t *count)
{
    size_t end = 0;
    size_t high = index->count;
    while (end < high) {
        size_t middle = end + (high - end) / 2;
        if (index->found[middle].entry.token <= token)
            end = middle + 1;
        else
            high = middle;
    }
    size_t first = end;
    while (first && index->found[first - 1].entry.token == token &&
           index->found[first - 1].entry.base_offset == index->found[end - 1].entry.base_offset)
        first--;
    *count = end - first;
    return *count ? &index->found[first] : NULL;
}

bool repl__journal_index_doubts(const repl__journal_index *index, uint64_t token)
{
    for (unsigned file = 0; file < REPL__JOURNAL_FILES; file++) {
        if (!is_damaged(index, file))
            continue;
        const repl__journal_file_scan *scan = &index->files[file];
        size_t count;
        const repl__journal_found *found = repl__journal_index_find(index, token, &count);
        if (!found)
            return true;
        const repl__journal_found *last = &found[count - 1];
        if (last->generation < scan->generation_after_hole ||
            (last->generation == scan->generation_after_hole && last->at < scan->hole_position))
            return true;
    }
    return false;
}

void repl__journal_index_release(repl__journal_index *index, const repl__env *env)
{
    repl__free(&env->mem, index->found);
    index->found = NULL;
    index->count = index->capacity = 0;
}
