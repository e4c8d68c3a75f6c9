/* A repair is a verify that holds the directory's lock and mends as it goes. */
#include "inspect/verifier.h"

static bool left_nothing_undone(const repl__verifier *verifier)
{
    return !verifier->summary.damage_left && !verifier->summary.unreadable;
}

static int finish_directory(repl__verifier *verifier, repl_error *err)
{
    int rc = verifier->damaged_tables ? repl__repair_begin(verifier, err) : 0;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT && !rc; file++) {
        if (verifier->damaged_tables >> file & 1)
            rc = repl__offset_table_write(&verifier->tables[file], verifier->env,
                                          verifier->data_dir, (repl__offset_file)file, err);
    }
    /* With no broker epoch in it, a controller still learns that records may be missing. */
    if (!rc && verifier->marker_removed && verifier->clean && left_nothing_undone(verifier))
        rc = repl__marker_file_write(verifier->env, verifier->data_dir, -1, err);
    return rc;
}

static int apply(repl__verifier *verifier, const repl__verify_target *target, repl_error *err)
{
    if (verifier->engine->host_jobs)
        return repl__fail(err, REPL_EMISUSE, "a repair needs an engine without host jobs");
    repl__dir_lock lock = {0};
    repl__log_lock log_lock = {0};
    int rc = 0;
    if (verifier->has_data_dir)
        rc = repl__dir_lock_take(&lock, verifier->env, verifier->data_dir, err);
    else if (target->scope != REPL__VERIFY_LONE_FILE)
        rc = repl__log_lock_take(&log_lock, verifier->env, target->dir, 0, err);
    if (rc)
        return rc;
    verifier->repair = repl__repair_partition;
    rc = repl__verify_run(verifier, target, err);
    if (!rc)
        rc = finish_directory(verifier, err);
    if (!rc && target->scope == REPL__VERIFY_DATA_DIR && left_nothing_undone(verifier))
        rc = repl__repair_journal(verifier, err);
    repl__log_lock_release(&log_lock);
    repl__dir_lock_release(&lock, verifier->env, true);
    return rc;
}

static int recover(repl_engine *engine, const char *path, repl_error *err)
{
    const repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_RECOVER_ONLY};
    repl_store *store;
    int rc = repl_store_open(engine, path, &options, &store, err);
    return rc ? rc : repl_store_close(store, err);
}

int repl_repair(repl_engine *engine, const char *path, const repl_verify_options *options,
                repl_verify_summary *summary, repl_error *err)
{
    int rc = summary ? repl__struct_check(summary, err) : 0;
    if (rc || (rc = repl__enter(engine, err)))
        return rc;
    repl__verifier verifier;
    repl__verify_target target;
    rc = repl__verify_begin(&verifier, &target, engine, path, options, err);
    verifier.plans = true;
    if (!rc)
        rc = verifier.options.flags & REPL_REPAIR_APPLY ? apply(&verifier, &target, err)
                                                        : repl__verify_run(&verifier, &target, err);
    if (!rc && summary)
        rc = repl__struct_out(summary, &verifier.summary, sizeof verifier.summary, err);
    bool needs_recovery = !rc && target.scope == REPL__VERIFY_DATA_DIR && verifier.marker_removed &&
                          !verifier.clean && left_nothing_undone(&verifier);
    repl__verify_release(&verifier, &target);
    rc = repl__leave(engine, rc);
    return needs_recovery ? recover(engine, path, err) : rc;
}
