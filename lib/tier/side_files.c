#include "tier/side_files.h"

#include "base/engine.h"
#include "log/names.h"
#include "log/producer_snapshot.h"
#include "log/scanner.h"

#define WINDOW_BYTES ((size_t)256 << 10)
#define JOB_BYTES ((uint64_t)16 << 20)

struct repl__side_files {
    repl_job job;
    repl_engine *engine;
    repl__task *waiter; /* NULL once it is stopped. */
    bool finished, replaying, complete;
    int code;
    char directory[REPL__PATH_BYTES];
    repl__segment_info segment;
    repl__buffer parts[REPL__TIER_INDEX_KINDS];

    repl__replayed_producers earlier;
    repl__producers producers;
    int64_t replay_offset;
    repl__listing listing;
    size_t entry; /* The file being replayed, and the position in it. */
    uint64_t position;
};

static int read_part(repl__side_files *files, int64_t offset, repl__segment_part part,
                     repl__buffer *content)
{
    char path[REPL__PATH_BYTES];
    repl_error *err = &files->job.error;
    int rc = repl__segment_path(path, files->directory, offset, part, REPL__STAGE_LIVE, err);
    return rc ? rc
              : repl__fs_read_file(files->job.env, path, REPL__SNAPSHOT_MOST_BYTES, content, err);
}

/* REPL_ENOTFOUND for one that is damaged, too. */
static int load_snapshot(repl__side_files *files, int64_t offset)
{
    repl__buffer *content = &files->parts[REPL_TIER_INDEX_PRODUCERS];
    int rc = read_part(files, offset, REPL__PART_SNAPSHOT, content);
    if (!rc)
        rc = repl__producer_snapshot_parse(&files->producers, content->data, content->length,
                                           &files->job.error);
    return rc == REPL_ECORRUPT ? REPL_ENOTFOUND : rc;
}

/* The offset in the name of a live file of that kind, if it lies within or before the segment. */
static int64_t offset_of(const repl__side_files *files, size_t entry, repl__segment_part part)
{
    repl__segment_name name;
    if (!repl__segment_name_parse(files->listing.entries[entry].name, &name) || name.part != part ||
        name.stage != REPL__STAGE_LIVE || name.base_offset >= files->segment.next_offset)
        return -1;
    return name.base_offset;
}

/* Starts from the newest sound snapshot, or from nothing. Names sort by offset. */
static int begin_replay(repl__side_files *files)
{
    repl_error *err = &files->job.error;
    const repl__buffer *earlier = &files->earlier.snapshot;
    int rc = repl__fs_list(files->job.env, files->directory, &files->listing, err);
    if (rc)
        return rc;
    files->replaying = true;
    rc = REPL_ENOTFOUND;
    if (earlier->length && files->earlier.offset == files->segment.base_offset) {
        files->replay_offset = files->earlier.offset;
        rc = repl__producer_snapshot_parse(&files->producers, earlier->data, earlier->length, err);
    }
    for (size_t i = files->listing.count; rc == REPL_ENOTFOUND && i-- > 0;) {
        int64_t offset = offset_of(files, i, REPL__PART_SNAPSHOT);
        if (offset >= 0 && !(rc = load_snapshot(files, offset)))
            files->replay_offset = offset;
    }
    for (size_t i = 0; i < files->listing.count; i++) {
        int64_t offset = offset_of(files, i, REPL__PART_LOG);
        if (offset >= 0 && offset <= files->replay_offset)
            files->entry = i;
    }
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* REPL_EEND at the end of the file. */
static int replay_batches(repl__side_files *files, const repl__fd *fd, uint8_t *window)
{
    repl_error *err = &files->job.error;
    uint64_t length = 0;
    int rc = repl__fd_length(fd, &length, err);
    repl__scanner scanner;
    repl__scanner_start(&scanner, fd, files->position, length, window, WINDOW_BYTES);
    while (!rc && scanner.position < files->position + JOB_BYTES) {
        const uint8_t *batch = NULL;
        repl__abort aborted;
        rc = repl__scanner_check(&scanner, &batch, err);
        if (!rc && repl__batch_last_offset(batch) >= files->replay_offset)
            rc = repl__producers_replay(&files->producers, batch, &aborted, err);
    }
    files->position = scanner.position;
    return rc;
}

static int replay_some(repl__side_files *files)
{
    const repl__env *env = files->job.env;
    repl_error *err = &files->job.error;
    while (files->entry < files->listing.count &&
           offset_of(files, files->entry, REPL__PART_LOG) < 0)
        files->entry++;
    if (files->entry == files->listing.count) {
        repl__buffer *snapshot = &files->parts[REPL_TIER_INDEX_PRODUCERS];
        repl__buffer_clear(snapshot);
        repl__producer_snapshot_format(&files->producers, false, snapshot);
        files->complete = true;
        return snapshot->failed ? repl__fail_memory(err) : 0;
    }
    char path[REPL__PATH_BYTES];
    repl__fd fd = {0};
    uint8_t *window = repl__alloc(&env->mem, WINDOW_BYTES);
    int rc = window ? repl__path(path, files->directory, err, "%s",
                                 files->listing.entries[files->entry].name)
                    : repl__fail_memory(err);
    if (!rc && !(rc = repl__fd_open(&fd, env, path, 0, err)))
        rc = replay_batches(files, &fd, window);
    repl__fd_close(&fd);
    repl__free(&env->mem, window);
    if (rc != REPL_EEND)
        return rc;
    files->entry++;
    files->position = 0;
    return 0;
}

static int run(repl_job *job)
{
    repl__side_files *files = REPL__OWNER(job, repl__side_files, job);
    if (files->replaying)
        return replay_some(files);
    int64_t base = files->segment.base_offset;
    int rc = read_part(files, base, REPL__PART_INDEX, &files->parts[REPL_TIER_INDEX_OFFSETS]);
    if (!rc)
        rc = read_part(files, base, REPL__PART_TIME_INDEX, &files->parts[REPL_TIER_INDEX_TIMES]);
    if (!rc && files->segment.has_aborts)
        rc = read_part(files, base, REPL__PART_TXN_INDEX, &files->parts[REPL_TIER_INDEX_ABORTS]);
    if (rc)
        return rc;
    rc = load_snapshot(files, files->segment.next_offset);
    files->complete = !rc;
    return rc == REPL_ENOTFOUND ? begin_replay(files) : rc;
}

static void free_files(repl__side_files *files)
{
    const repl__env *env = &files->engine->env;
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++)
        repl__buffer_release(&files->parts[kind]);
    repl__buffer_release(&files->earlier.snapshot);
    repl__producers_release(&files->producers);
    repl__listing_release(env, &files->listing);
    repl__free(&env->mem, files);
}

static void finish(repl_job *job, int code)
{
    repl__side_files *files = REPL__OWNER(job, repl__side_files, job);
    if (!files->waiter) {
        free_files(files);
    } else if (!code && !files->complete) {
        repl__job_submit_as(files->engine, job, REPL__JOB_BACKGROUND, files->directory, run,
                            finish);
    } else {
        files->finished = true;
        files->code = code;
        repl__task_post(files->engine, files->waiter);
    }
}

static repl__side_files *start(repl_engine *engine, const char *directory,
                               const repl__segment_info *segment,
                               repl__replayed_producers *replayed)
{
    const repl_allocator *mem = &engine->env.mem;
    repl__side_files *files = repl__calloc(mem, 1, sizeof *files);
    if (!files)
        return NULL;
    files->engine = engine;
    memcpy(files->directory, directory, REPL__MIN(strlen(directory), REPL__PATH_BYTES - 1));
    files->segment = *segment;
    for (size_t kind = 0; kind < REPL__TIER_INDEX_KINDS; kind++)
        files->parts[kind] = repl__buffer_on(mem);
    files->earlier = *replayed;
    replayed->snapshot = repl__buffer_on(mem);
    files->producers = repl__producers_on(mem, engine->hash_seed);
    repl__job_submit_as(engine, &files->job, REPL__JOB_BACKGROUND, files->directory, run, finish);
    return files;
}

int repl__side_files_read(repl__side_files **files, repl_engine *engine, const char *directory,
                          const repl__segment_info *segment, repl__replayed_producers *replayed,
                          repl__task *waiter, repl__buffer *parts, repl_error *err)
{
    if (!*files && !(*files = start(engine, directory, segment, replayed)))
        return repl__fail_memory(err);
    repl__side_files *read = *files;
    read->waiter = waiter;
    if (!read->finished)
        return REPL_EAGAIN;
    int rc = read->code ? repl__error_copy(err, &read->job.error) : 0;
    if (!rc && read->replaying) {
        const repl__buffer *snapshot = &read->parts[REPL_TIER_INDEX_PRODUCERS];
        replayed->offset = segment->next_offset;
        repl__put(&replayed->snapshot, snapshot->data, snapshot->length);
    }
    for (size_t kind = 0; !rc && kind < REPL__TIER_INDEX_KINDS; kind++) {
        parts[kind] = read->parts[kind];
        read->parts[kind] = repl__buffer_on(&engine->env.mem);
    }
    repl__side_files_stop(files);
    return rc;
}

void repl__side_files_stop(repl__side_files **files)
{
    if (*files && (*files)->finished)
        free_files(*files);
    else if (*files)
        (*files)->waiter = NULL;
    *files = NULL;
}
