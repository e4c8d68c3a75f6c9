/* Bringing one log's files up to the journal. After a kill the segment has every byte already, so
 * each entry is first compared with it by CRC, and only those that differ are read again. */
#include "log/journal/replay.h"

#include "log/scanner.h"

#define WINDOW_BYTES (256 << 10)

typedef struct replay_pass {
    const repl__journal_index *index;
    repl__journal_replay *replay;
    const repl__env *env;
    repl__fd segment;
    repl__scanner scanner; /* Over the segment as it was found. */
    repl__fd files[REPL__JOURNAL_FILES];
    repl__buffer bytes; /* Of the current entry. */
    char segment_path[REPL__PATH_BYTES];
    char paths[REPL__JOURNAL_FILES][REPL__PATH_BYTES];
} replay_pass;

static int is_intact(replay_pass *pass, const repl__journal_found *found, bool *intact,
                     repl_error *err)
{
    uint64_t end = (uint64_t)found->entry.position + found->entry.length;
    uint32_t crc = 0;
    *intact = false;
    if (end > pass->scanner.end)
        return 0;
    int rc = repl__scanner_crc(&pass->scanner, found->entry.position, end, &crc, err);
    *intact = crc == found->crc;
    return rc;
}

static int read_entry(replay_pass *pass, const repl__journal_found *found, repl_error *err)
{
    repl__fd *fd = &pass->files[found->file];
    char *path = pass->paths[found->file];
    repl__buffer_clear(&pass->bytes);
    if (!repl__buffer_extend(&pass->bytes, found->entry.length))
        return repl__fail_memory(err);
    int rc = fd->env ? 0 : repl__journal_path(path, pass->index->data_dir, found->file, err);
    if (!rc && !fd->env)
        rc = repl__fd_open(fd, pass->env, path, 0, err);
    return rc ? rc : repl__fd_read(fd, found->at, pass->bytes.data, pass->bytes.length, err);
}

/* A power cut garbles batches, but never makes another valid one. That takes a writer that knew
 * nothing of the journal and kept the token. */
static int look_for_foreign_batch(replay_pass *pass, uint32_t position, repl_error *err)
{
    const repl__buffer *bytes = &pass->bytes;
    size_t size;
    for (size_t at = 0; position + at < pass->scanner.end; at += size) {
        if (repl__batch_check(bytes->data + at, bytes->length - at, &size) != REPL__BATCH_GOOD)
            break;
        repl__probe probe;
        int rc = repl__scanner_probe(&pass->scanner, position + at, &probe, err);
        if (rc || probe.state != REPL__BATCH_GOOD)
            return rc;
        if (repl__batch_crc(probe.header) != repl__batch_crc(bytes->data + at)) {
            pass->replay->is_foreign = true;
            break;
        }
    }
    return 0;
}

static int replay_entry(replay_pass *pass, const repl__journal_found *found, repl_error *err)
{
    repl__journal_replay *replay = pass->replay;
    bool intact;
    int rc = is_intact(pass, found, &intact, err);
    if (rc || (intact && !replay->rewrites))
        return rc;
    rc = read_entry(pass, found, err);
    if (!rc)
        rc = look_for_foreign_batch(pass, found->entry.position, err);
    if (rc || replay->is_foreign)
        return rc;
    if (!intact && !replay->restored_bytes) {
        replay->first_restored = found->entry;
        replay->first_restored_offset = pass->bytes.length < sizeof(int64_t)
                                            ? found->entry.base_offset
                                            : repl__batch_base_offset(pass->bytes.data);
    }
    replay->restored_bytes += intact ? 0 : found->entry.length;
    return replay->dry_run ? 0
                           : repl__fd_write(&pass->segment, found->entry.position, pass->bytes.data,
                                            pass->bytes.length, err);
}

static int replay_segment(replay_pass *pass, const repl__dir *dir, const repl__journal_found *found,
                          size_t count, repl_error *err)
{
    bool dry_run = pass->replay->dry_run;
    int rc =
        repl__part_open(dir, found->entry.base_offset, REPL__PART_LOG,
                        dry_run ? 0 : REPL_OPEN_WRITE, &pass->segment, pass->segment_path, err);
    /* The load finds the loss from the synced offset. */
    if (rc == REPL_ENOTFOUND)
        return 0;
    if (!rc)
        rc = repl__scanner_open(&pass->scanner, pass->env, pass->segment_path, WINDOW_BYTES, err);
    for (size_t i = 0; i < count && !rc && !pass->replay->is_foreign; i++)
        rc = replay_entry(pass, &found[i], err);
    return rc || dry_run ? rc : repl__dir_sync_log(dir, &pass->segment, err);
}

int repl__journal_replay_log(const repl__journal_index *index, const repl__dir *dir, uint64_t token,
                             repl__journal_replay *replay, repl_error *err)
{
    *replay = (repl__journal_replay){
        .dry_run = replay->dry_run, .rewrites = replay->rewrites, .synced_offset = -1};
    size_t count;
    const repl__journal_found *found = repl__journal_index_find(index, token, &count);
    if (!found)
        return 0;
    replay_pass pass = {.index = index,
                        .replay = replay,
                        .env = dir->env,
                        .bytes = repl__buffer_on(&dir->env->mem)};
    int rc = replay_segment(&pass, dir, found, count, err);
    if (!replay->is_foreign)
        replay->synced_offset = found[count - 1].entry.next_offset;
    repl__scanner_close(&pass.scanner);
    repl__fd_close(&pass.segment);
    for (size_t file = 0; file < REPL__JOURNAL_FILES; file++)
        repl__fd_close(&pass.files[file]);
    repl__buffer_release(&pass.bytes);
    return rc;
}
