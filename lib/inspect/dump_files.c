#include "inspect/dump_files.h"

#include <inttypes.h>
#include <librepl/verify.h>
#include <stdio.h>

#include "base/engine.h"
#include "store/directory.h"

#define READ_BYTES ((size_t)1 << 20)
/* The entries of one log lie far apart in a journal. */
#define ENTRY_READ_BYTES REPL__JOURNAL_BLOCK_BYTES

static int add_segment(repl__dump_files *files, repl__segment_name name, repl_error *err)
{
    if (repl__grow(&files->engine->env.mem, &files->segments, &files->segment_capacity,
                   files->segment_count + 1, sizeof name))
        return repl__fail_memory(err);
    files->segments[files->segment_count++] = name;
    return 0;
}

static int check_shape(const repl__dump_files *files, const repl__listing *listing, repl_error *err)
{
    repl__dir_shape shape = repl__dir_shape_of(listing);
    repl__partition_name name;
    if (shape == REPL__SHAPE_DATA)
        return repl__fail(err, REPL_EINVAL, "%s is a data directory; name one partition in it",
                          files->root);
    if (shape == REPL__SHAPE_UNKNOWN &&
        !repl__partition_name_parse(repl__path_name(files->root), &name))
        return repl__fail(err, REPL_EINVAL, "%s is not a partition: it has no segment file",
                          files->root);
    return 0;
}

/* A .swap file counts: it is complete, and the segments that it replaces may be gone. */
static int list_segments(repl__dump_files *files, repl_error *err)
{
    repl__listing listing;
    int rc = repl__fs_list(&files->engine->env, files->root, &listing, err);
    files->segment_count = 0;
    for (size_t i = 0; i < listing.count && !rc; i++) {
        repl__segment_name name;
        files->token = REPL__MAX(files->token, repl__journal_token_of(listing.entries[i].name));
        if (listing.entries[i].kind != REPL_FILE_DIRECTORY &&
            repl__segment_name_parse(listing.entries[i].name, &name) &&
            name.part == REPL__PART_LOG &&
            (name.stage == REPL__STAGE_LIVE || name.stage == REPL__STAGE_SWAP))
            rc = add_segment(files, name, err);
    }
    if (!rc && !files->segment_count)
        rc = check_shape(files, &listing, err);
    repl__listing_release(&files->engine->env, &listing);
    return rc;
}

static int read_journal(repl__dump_files *files, repl_error *err)
{
    repl__path_parent(files->data_dir, files->root);
    files->journal.data_dir = files->data_dir;
    return repl__journal_index_read(&files->journal, &files->engine->env, err);
}

static int open_journal(repl__dump_files *files, repl_error *err)
{
    files->is_journal = true;
    snprintf(files->path, sizeof files->path, "%s", files->root);
    return read_journal(files, err);
}

int repl__dump_files_open(repl__dump_files *files, repl_engine *engine, const char *path,
                          repl_error *err)
{
    *files = (repl__dump_files){
        .engine = engine,
        .root = repl__path_copy(&engine->env.mem, path),
    };
    if (!files->root)
        return repl__fail_memory(err);
    repl_file_info info = {.size = sizeof info};
    int rc = repl__fs_stat(&engine->env, path, &info, err);
    if (rc)
        return rc;
    files->is_directory = info.kind == REPL_FILE_DIRECTORY;
    if (files->is_directory)
        return list_segments(files, err);
    if (repl__is_journal_name(repl__path_name(path)))
        return open_journal(files, err);
    repl__segment_name name;
    if (info.kind != REPL_FILE_REGULAR ||
        (repl__segment_name_parse(repl__path_name(path), &name) && name.part != REPL__PART_LOG))
        return repl__fail(err, REPL_EINVAL,
                          "%s is not a segment; name a .log file or its directory", path);
    return add_segment(files, (repl__segment_name){0}, err);
}

void repl__dump_files_release(repl__dump_files *files)
{
    repl__scanner_close(&files->scanner);
    repl__free(&files->engine->env.mem, files->segments);
    repl__free(&files->engine->env.mem, files->root);
    repl__journal_index_release(&files->journal, &files->engine->env);
}

static void end_segment(repl__dump_files *files)
{
    repl__scanner_close(&files->scanner);
    files->next_position = 0;
}

void repl__dump_files_seek(repl__dump_files *files, int64_t offset)
{
    end_segment(files);
    files->least_offset = files->next_offset = offset;
    files->next_segment = files->next_entry = 0;
    files->entry_end = 0;
    for (size_t i = 0; i < files->segment_count && files->segments[i].base_offset <= offset; i++) {
        files->next_segment = i;
        if (files->segments[i].stage == REPL__STAGE_SWAP)
            break;
    }
}

static int open_segment(repl__dump_files *files, repl_error *err)
{
    size_t index = files->next_segment++;
    const repl__segment_name *name = &files->segments[index];
    if (name->stage == REPL__STAGE_SWAP || (index && name[-1].stage == REPL__STAGE_SWAP))
        files->least_offset = REPL__MAX(files->least_offset, files->next_offset);
    files->damage_end = -1;
    int rc = 0;
    if (files->is_directory)
        rc = repl__segment_path(files->path, files->root, name->base_offset, name->part,
                                name->stage, err);
    else
        snprintf(files->path, sizeof files->path, "%s", files->root);
    return rc ? rc
              : repl__scanner_open(&files->scanner, &files->engine->env, files->path, READ_BYTES,
                                   err);
}

/* Retention or compaction may have removed a segment since it was listed. */
static int recover_from_missing_segment(repl__dump_files *files, repl_error *err)
{
    repl__segment_name missing = files->segments[files->next_segment - 1];
    int rc = list_segments(files, err);
    repl__dump_files_seek(files, REPL__MAX(files->least_offset, files->next_offset));
    for (size_t i = 0; i < files->segment_count && !rc; i++) {
        if (files->segments[i].base_offset != missing.base_offset ||
            files->segments[i].stage != missing.stage)
            continue;
        files->next_segment = i;
        return open_segment(files, err);
    }
    return rc;
}

/* After a power cut the segments may end before the last durable record. */
static int end_partition(repl__dump_files *files, repl_error *err)
{
    uint64_t token = files->token;
    files->token = 0;
    if (!token)
        return REPL_EEND;
    repl__journal_replay replay = {.dry_run = true};
    int rc = files->journal.complete ? 0 : read_journal(files, err);
    if (!rc)
        rc = repl__journal_replay_log(
            &files->journal, &(repl__dir){&files->engine->env, files->root}, token, &replay, err);
    if (!rc && replay.restored_bytes && !replay.is_foreign)
        repl__say(files->engine, REPL_LEVEL_WARNING,
                  "%s: offsets %" PRId64 " to %" PRId64
                  " are only in the journal; run 'replctl recover' on %s to get them back",
                  files->root, replay.first_restored_offset, replay.synced_offset - 1,
                  files->data_dir);
    /* A running store writes its journal over again, and removes it. */
    return !rc || rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND ? REPL_EEND : rc;
}

/* Damage is reported once, after the entries that can be read. */
static int next_entry(repl__dump_files *files, repl_error *err)
{
    const repl__journal_index *index = &files->journal;
    unsigned file = repl__ends_with(files->root, "1");
    while (files->next_entry < index->count && index->found[files->next_entry].file != file)
        files->next_entry++;
    if (files->next_entry >= index->count) {
        int rc = files->next_entry++ == index->count ? repl__journal_index_check(index, err) : 0;
        return rc ? rc : REPL_EEND;
    }
    const repl__journal_found *found = &index->found[files->next_entry++];
    files->damage_end = INT64_MAX;
    int rc = files->scanner.end ? 0
                                : repl__scanner_open(&files->scanner, &files->engine->env,
                                                     files->path, ENTRY_READ_BYTES, err);
    files->next_position = found->at;
    files->entry_end = rc ? 0 : found->at + found->entry.length;
    return rc;
}

static int next_segment(repl__dump_files *files, repl_error *err)
{
    end_segment(files);
    if (files->next_segment >= files->segment_count)
        return end_partition(files, err);
    int rc = open_segment(files, err);
    if (rc == REPL_ENOTFOUND && files->is_directory)
        rc = recover_from_missing_segment(files, err);
    if (rc)
        end_segment(files);
    return rc;
}

static void note_finding(void *user, const repl_finding *finding)
{
    repl__dump_files *files = user;
    if (finding->severity == REPL_FINDING_UNREADABLE)
        files->damage_end = INT64_MAX;
    else if (finding->severity == REPL_FINDING_DAMAGE && finding->position >= 0)
        files->damage_end =
            REPL__MAX(files->damage_end, finding->position + REPL__MAX(finding->length_bytes, 1));
}

/* Only what was synced tells a torn tail from damage, and verifying already works that out. */
static int find_damage_end(repl__dump_files *files, const repl__probe *probe, repl_error *err)
{
    repl_verify_options options = {.size = sizeof options, .user = files, .finding = note_finding};
    files->damage_end = 0;
    int rc = repl_verify(files->engine, files->path, &options, NULL, err);
    if (rc != REPL_EINVAL)
        return rc;
    /* It is not named like a segment, so nothing is known of it. */
    files->damage_end = probe->state == REPL__BATCH_PARTIAL && probe->position ? 0 : INT64_MAX;
    return 0;
}

static int pass_fault(repl__dump_files *files, const repl__probe *probe, repl_error *err)
{
    int rc = files->damage_end < 0 ? find_damage_end(files, probe, err) : 0;
    if (rc)
        return rc;
    const char *cause = repl__batch_state_text(probe->state);
    if ((int64_t)probe->position >= files->damage_end) {
        if (!files->quiet)
            repl__say(files->engine, REPL_LEVEL_WARNING,
                      "%s, position %" PRIu64 ": the last %" PRIu64
                      " bytes are padding or an unfinished write",
                      files->path, probe->position, files->scanner.end - probe->position);
        end_segment(files);
        return 0;
    }
    bool has_size = probe->framed && probe->state != REPL__BATCH_PARTIAL;
    if (!has_size)
        end_segment(files);
    return repl__fail_at(err, REPL_ECORRUPT, files->path, (int64_t)probe->position, -1, "%s%s",
                         cause, has_size ? "" : "; the rest of the file is skipped");
}

/* Leaves *batch NULL for one that is skipped. */
static int read_batch(repl__dump_files *files, const uint8_t **batch, repl_error *err)
{
    repl__probe probe;
    int rc = repl__scanner_probe(&files->scanner, files->next_position, &probe, err);
    if (rc)
        return rc;
    files->position = probe.position;
    files->next_position = probe.position + probe.size;
    if (probe.state != REPL__BATCH_GOOD)
        return pass_fault(files, &probe, err);
    if (repl__batch_last_offset(probe.header) < files->least_offset)
        return 0;
    size_t available;
    rc = repl__scanner_view(&files->scanner, probe.position, probe.size, batch, &available, err);
    if (rc)
        return rc;
    size_t compared = REPL__MIN(probe.size, sizeof probe.header);
    if (available < probe.size || memcmp(*batch, probe.header, compared) != 0)
        return repl__fail_at(err, REPL_EIO, files->path, (int64_t)probe.position, -1,
                             "the file was cut while it was being read");
    files->next_offset = repl__batch_next_offset(*batch);
    return 0;
}

int repl__dump_files_next(repl__dump_files *files, const uint8_t **batch, repl_error *err)
{
    int rc = 0;
    for (*batch = NULL; !rc && !*batch;) {
        if (files->is_journal &&
            files->next_position >= REPL__MIN(files->entry_end, files->scanner.end))
            rc = next_entry(files, err);
        else if (files->next_position < files->scanner.end)
            rc = read_batch(files, batch, err);
        else
            rc = next_segment(files, err);
    }
    return rc;
}
