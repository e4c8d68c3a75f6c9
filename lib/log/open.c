/* Opening a lone log: one that the host holds itself, with no store to lock its directory. */
#include "log/data_dir.h"
#include "log/lock.h"
#include "log/recovery/load.h"
#include "log/state.h"

typedef struct repl__lone_log {
    repl_job job;
    repl_log *log; /* For the owner thread alone. */
    const char *path;
    uint32_t flags; /* REPL__LOCK_* */
    repl__log_lock lock;
    repl__claim claim;
    int64_t checkpoints[REPL__OFFSET_FILE_COUNT]; /* Its entries in the parent's, or -1. */
    bool locked;
} repl__lone_log;

int repl__log_check_shape(const char *path, const repl__listing *listing, repl_error *err)
{
    repl__segment_name name;
    for (size_t i = 0; i < listing->count; i++) {
        if (repl__segment_name_parse(listing->entries[i].name, &name))
            return 0;
    }
    if (repl__dir_shape_of(listing) != REPL__SHAPE_DATA)
        return 0;
    return repl__fail(err, REPL_EINVAL,
                      "%s is a data directory; name a partition in it, or open it as a store",
                      path);
}

/* The marker says that no log in the data directory can have a torn tail. A crash of this writer
 * would make that false, and Kafka would then skip its recovery. */
static int withdraw_clean_marker(const repl__env *env, const char *path, repl_error *err)
{
    const repl__dir_entry entry = {(char *)repl__path_name(path), REPL_FILE_DIRECTORY};
    repl__partition_name name;
    if (repl__entry_role_of(&entry, &name) != REPL__ENTRY_PARTITION)
        return 0;
    char parent[REPL__PATH_BYTES];
    bool is_clean = false;
    int64_t broker_epoch;
    repl__path_parent(parent, path);
    int rc = repl__marker_file_read(env, parent, &is_clean, &broker_epoch, err);
    return rc || !is_clean ? rc : repl__marker_file_remove(env, parent, err);
}

/* In a data directory, only these say what Kafka has synced, deleted and compacted. */
static int read_checkpoints(repl__lone_log *lone, const repl__env *env, repl_error *err)
{
    const repl__dir_entry entry = {(char *)repl__path_name(lone->path), REPL_FILE_DIRECTORY};
    repl__partition_name name;
    bool may_be_listed = repl__entry_role_of(&entry, &name) == REPL__ENTRY_PARTITION &&
                         name.use == REPL__PARTITION_LIVE;
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, lone->path);
    for (repl__offset_file file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        lone->checkpoints[file] = -1;
        if (!may_be_listed || file == REPL__WATERMARKS)
            continue;
        repl__offset_table table;
        repl_error cause = REPL__ERROR_INIT;
        int rc = repl__offset_table_read(&table, env, parent, file, &cause);
        const repl__offset_entry *found =
            repl__offset_table_find(&table, name.topic, name.partition);
        if (found)
            lone->checkpoints[file] = REPL__MAX(found->offset, -1);
        repl__offset_table_release(&table, env);
        if (rc && rc != REPL_ECORRUPT)
            return repl__error_copy(err, &cause);
    }
    return 0;
}

static int run_lock(repl_job *job)
{
    repl__lone_log *lone = REPL__OWNER(job, repl__lone_log, job);
    repl__listing listing;
    int rc = repl__fs_list(job->env, lone->path, &listing, &job->error);
    if (!rc || (rc == REPL_ENOTFOUND && lone->flags & REPL__LOCK_CREATE))
        rc = repl__log_check_shape(lone->path, &listing, &job->error);
    repl__listing_release(job->env, &listing);
    if (!rc)
        rc = repl__log_lock_take(&lone->lock, job->env, lone->path, lone->flags, &job->error);
    if (!rc)
        rc = read_checkpoints(lone, job->env, &job->error);
    return rc ? rc : withdraw_clean_marker(job->env, lone->path, &job->error);
}

static repl__lone_log *lone_log_of(repl__link *link)
{
    repl__claim *claim = REPL__OWNER(link, repl__claim, link);
    return claim->is_store ? NULL : REPL__OWNER(claim, repl__lone_log, claim);
}

static void give_up_claim(repl__lone_log *lone)
{
    repl__unlink(&lone->claim.link);
    REPL__LIST_EACH (link, &lone->log->engine->claims) {
        const repl__lone_log *other = lone_log_of(link);
        if (other && !other->locked)
            repl__log_pump(other->log);
    }
}

static void finish_lock(repl_job *job, int code)
{
    repl__lone_log *lone = REPL__OWNER(job, repl__lone_log, job);
    repl__log_job_ended(lone->log);
    lone->locked = !code;
    if (!code && lone->log->load) {
        repl__log_options *options = &lone->log->load->options;
        options->recovery_point = lone->checkpoints[REPL__RECOVERY_POINTS];
        options->start_offset = lone->checkpoints[REPL__START_OFFSETS];
        options->first_dirty_offset = lone->checkpoints[REPL__DIRTY_OFFSETS];
    }
    if (!code)
        return;
    give_up_claim(lone);
    repl__log_fail(lone->log, &job->error);
}

/* With host jobs a close ends after its call, and the host is not told when. */
static bool follows_a_closing_log(const repl_log *log)
{
    REPL__LIST_EACH (link, &log->engine->claims) {
        const repl__lone_log *other = lone_log_of(link);
        if (other && repl__log_is_closing(other->log) &&
            repl__path_same(log->dir.env, other->path, log->dir.path))
            return true;
    }
    return false;
}

bool repl__log_awaits_lock(repl_log *log)
{
    repl__lone_log *lone = log->lone;
    if (!lone || lone->locked || log->phase != REPL__PHASE_LOADING)
        return false;
    if (follows_a_closing_log(log))
        return true;
    if (repl__claims_shelter(&log->engine->claims, log->dir.env, lone->path))
        lone->flags |= REPL__LOCK_HAS_PARENT;
    repl__log_submit(log, &lone->job, run_lock, finish_lock);
    return true;
}

void repl__log_unlock(repl_log *log)
{
    if (!log->lone)
        return;
    repl__log_lock_release(&log->lone->lock);
    give_up_claim(log->lone);
    repl__free(&log->engine->env.mem, log->lone);
    log->lone = NULL;
}

static int begin_writing(repl_log *log, uint32_t flags, repl_error *err)
{
    log->lone = repl__alloc(&log->engine->env.mem, sizeof *log->lone);
    if (!log->lone)
        return repl__fail_memory(err);
    *log->lone = (repl__lone_log){.log = log,
                                  .path = log->dir.path,
                                  .flags = flags & REPL_LOG_CREATE ? REPL__LOCK_CREATE : 0};
    repl__claim_add(log->engine, &log->lone->claim, log->dir.path, false);
    repl__settle(log->engine);
    return repl__log_is_offline(log) ? repl__log_fault(log, err) : 0;
}

int repl_log_open(repl_engine *engine, const char *path, uint32_t flags, repl_log **out,
                  repl_error *err)
{
    if (out)
        *out = NULL;
    if (!out || !path || !path[0])
        return repl__fail(err, REPL_EINVAL, "a log needs a path and a place for its handle");
    if (flags & ~(uint32_t)REPL_LOG_CREATE)
        return repl__fail(err, REPL_EINVAL, "repl_log_open was given an unknown flag");
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.create = flags & REPL_LOG_CREATE;
    repl_log *log;
    rc = repl__log_new(engine, path, &options, &log, err);
    if (rc)
        return repl__leave(engine, rc);
    rc = begin_writing(log, flags, err);
    if (rc)
        repl__log_close(log, true);
    else
        *out = log;
    return repl__leave(engine, rc);
}
