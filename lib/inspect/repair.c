/* A repair is an audit that holds the data directory's lock and mends as it goes. */
#include "inspect/verifier.h"

static bool left_nothing_undone(const repl__audit *audit)
{
    return !audit->summary.damage_left && !audit->summary.unreadable;
}

static int finish_directory(repl__audit *audit, repl_error *err)
{
    int rc = audit->damaged_tables ? repl__mend_begin(audit, err) : 0;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT && !rc; file++) {
        if (audit->damaged_tables >> file & 1)
            rc = repl__offset_table_write(&audit->tables[file], audit->env, audit->data_dir,
                                          (repl__offset_file)file, err);
    }
    /* With no broker epoch in it, a controller still learns that records may be missing. */
    if (!rc && audit->marker_removed && audit->clean && left_nothing_undone(audit))
        rc = repl__marker_file_write(audit->env, audit->data_dir, -1, err);
    return rc;
}

static int apply(repl__audit *audit, const repl__audit_target *target, repl_error *err)
{
    if (audit->engine->host_jobs)
        return repl__fail(err, REPL_EMISUSE, "a repair needs an engine without host jobs");
    repl__dir_lock lock = {0};
    int rc = audit->has_data_dir ? repl__dir_lock_take(&lock, audit->env, audit->data_dir, err) : 0;
    if (rc)
        return rc;
    audit->mend = repl__mend_partition;
    rc = repl__audit_run(audit, target, err);
    if (!rc)
        rc = finish_directory(audit, err);
    repl__dir_lock_release(&lock, audit->env, true);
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
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__audit audit;
    repl__audit_target target;
    rc = repl__audit_begin(&audit, &target, engine, path, options, err);
    if (!rc)
        rc = audit.options.flags & REPL_REPAIR_APPLY ? apply(&audit, &target, err)
                                                     : repl__audit_run(&audit, &target, err);
    if (!rc && summary)
        rc = repl__struct_out(summary, &audit.summary, sizeof audit.summary, err);
    bool needs_recovery = !rc && target.scope == REPL__AUDIT_DATA_DIR && audit.marker_removed &&
                          !audit.clean && left_nothing_undone(&audit);
    repl__audit_release(&audit, &target);
    rc = repl__leave(engine, rc);
    return needs_recovery ? recover(engine, path, err) : rc;
}
