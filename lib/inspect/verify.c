/* Works out what a path is, and checks the top of a data directory. */
#include "inspect/verifier.h"
#include "meta/snapshot_files.h"
#include "store/missing.h"

static int shape_of(const repl__verifier *verifier, const char *dir, repl__dir_shape *shape,
                    bool *has_own_files, repl_error *err)
{
    repl__listing listing;
    int rc = repl__fs_list(verifier->env, dir, &listing, err);
    *shape = repl__dir_shape_of(&listing);
    *has_own_files = false;
    for (size_t i = 0; i < listing.count; i++) {
        repl__partition_name name;
        *has_own_files |=
            repl__entry_role_of(&listing.entries[i], &name) == REPL__ENTRY_DIRECTORY_FILE;
    }
    repl__listing_release(verifier->env, &listing);
    return rc;
}

static bool is_partition_name(const char *path)
{
    repl__partition_name name;
    return repl__partition_name_parse(repl__path_name(path), &name);
}

/* A partition that was copied somewhere else has no data directory around it. */
static int find_data_dir(repl__verifier *verifier, const char *partition_dir, repl_error *err)
{
    repl__dir_shape shape;
    repl__path_parent(verifier->data_dir, partition_dir);
    if (!is_partition_name(partition_dir))
        return 0;
    int rc = shape_of(verifier, verifier->data_dir, &shape, &verifier->has_data_dir, err);
    return rc == REPL_ENOMEM || verifier->options.flags & REPL_REPAIR_APPLY ? rc : 0;
}

static int locate_directory(repl__verifier *verifier, repl__verify_target *target, repl_error *err)
{
    repl__dir_shape shape;
    bool has_own_files;
    int rc = repl__path(target->dir, "", err, "%s", target->path);
    if (!rc)
        rc = shape_of(verifier, target->path, &shape, &has_own_files, err);
    if (rc)
        return rc;
    if (shape == REPL__SHAPE_DATA) {
        target->scope = REPL__VERIFY_DATA_DIR;
        verifier->has_data_dir = true;
        return repl__path(verifier->data_dir, "", err, "%s", target->path);
    }
    if (shape == REPL__SHAPE_UNKNOWN && !is_partition_name(target->path))
        return repl__fail(err, REPL_EINVAL, "%s holds neither partitions nor segments",
                          target->path);
    target->scope = REPL__VERIFY_PARTITION;
    return find_data_dir(verifier, target->path, err);
}

static int locate_file(repl__verifier *verifier, repl__verify_target *target, repl_error *err)
{
    repl__path_parent(target->dir, target->path);
    const char *file = repl__path_name(target->path);
    const repl__dir_entry entry = {target->path + (file - target->path), REPL_FILE_REGULAR};
    repl__partition_name unused;
    repl__entry_role role = repl__entry_role_of(&entry, &unused);
    repl__segment_name name = {.part = REPL__PART_COUNT, .stage = REPL__STAGE_LIVE};
    repl__segment_name_parse(file, &name);
    if (role == REPL__ENTRY_DIRECTORY_FILE) {
        target->scope = REPL__VERIFY_DIRECTORY_FILE;
        verifier->has_data_dir = true;
        return repl__path(verifier->data_dir, "", err, "%s", target->dir);
    }
    if (role != REPL__ENTRY_PARTITION_FILE || name.stage != REPL__STAGE_LIVE ||
        (name.part == REPL__PART_LOG && !is_partition_name(target->dir))) {
        target->scope = REPL__VERIFY_LONE_FILE;
        return 0;
    }
    target->scope = REPL__VERIFY_PARTITION_FILE;
    return find_data_dir(verifier, target->dir, err);
}

static int take_options(repl_verify_options *options, const repl_verify_options *given,
                        repl_error *err)
{
    const uint32_t choices = REPL_REPAIR_CUT | REPL_REPAIR_SALVAGE;
    int rc =
        repl__struct_in(options, sizeof *options, given,
                        offsetof(repl_verify_options, metadata_path), "repl_verify_options", err);
    if (rc)
        return rc;
    if (options->flags & ~(REPL_REPAIR_APPLY | REPL_REPAIR_NODE_ID | choices) || options->reserved)
        return repl__fail(err, REPL_EINVAL, "unknown flags in repl_verify_options");
    if ((options->flags & choices) == choices)
        return repl__fail(err, REPL_EINVAL, "a repair can cut or salvage, but not both");
    if (options->node_id < 0)
        return repl__fail(err, REPL_EINVAL, "a node id cannot be negative");
    if (options->cluster_id && !repl__cluster_id_valid(options->cluster_id))
        return repl__fail(err, REPL_EINVAL, "a cluster id is 1 to 127 visible ASCII characters");
    return 0;
}

int repl__verify_begin(repl__verifier *verifier, repl__verify_target *target, repl_engine *engine,
                       const char *path, const repl_verify_options *options, repl_error *err)
{
    *verifier = (repl__verifier){.engine = engine,
                                 .env = &engine->env,
                                 .began_ms = repl__now_ms(engine),
                                 .codecs = repl__codecs_on(&engine->env.mem)};
    verifier->codecs.most_bytes = (size_t)repl__setting(engine, REPL__MAX_DECOMPRESSED_BYTES);
    *target = (repl__verify_target){0};
    if (!path || !path[0])
        return repl__fail(err, REPL_EINVAL, "the path is empty");
    int rc = take_options(&verifier->options, options, err);
    if (rc)
        return rc;
    target->path = repl__path_copy(&engine->env.mem, path);
    if (!target->path)
        return repl__fail_memory(err);
    repl_file_info info = {.size = sizeof info};
    rc = repl__fs_stat(verifier->env, target->path, &info, err);
    if (rc)
        return rc;
    if (info.kind == REPL_FILE_OTHER)
        return repl__fail(err, REPL_EINVAL, "%s is neither a file nor a directory", target->path);
    return info.kind == REPL_FILE_DIRECTORY ? locate_directory(verifier, target, err)
                                            : locate_file(verifier, target, err);
}

void repl__verify_release(repl__verifier *verifier, repl__verify_target *target)
{
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++)
        repl__offset_table_release(&verifier->tables[file], verifier->env);
    repl__listing_release(verifier->env, &verifier->listing);
    repl__cluster_release(&verifier->cluster);
    repl__codecs_release(&verifier->codecs);
    if (verifier->journal.data_dir)
        repl__journal_index_release(&verifier->journal, verifier->env);
    repl__free(&verifier->env->mem, target->path);
}

int repl__verify_load_cluster(repl__verifier *verifier, repl_error *err)
{
    repl__cluster_release(&verifier->cluster);
    return repl__cluster_load(&verifier->cluster, verifier->engine,
                              verifier->has_data_dir ? verifier->data_dir : NULL,
                              verifier->metadata_dir[0] ? verifier->metadata_dir : NULL, err);
}

/* Sets metadata_dir to the metadata log that is in dir. REPL_ENOTFOUND if there is none. */
static int find_metadata_in(repl__verifier *verifier, const char *dir, repl_error *err)
{
    repl_file_info info = {.size = sizeof info};
    int rc = repl__path(verifier->metadata_dir, dir, err, REPL__METADATA_DIRECTORY);
    if (!rc)
        rc = repl__fs_stat(verifier->env, verifier->metadata_dir, &info, err);
    if (rc)
        verifier->metadata_dir[0] = 0;
    return rc;
}

static int find_cluster(repl__verifier *verifier, const repl__verify_target *target,
                        repl_error *err)
{
    const char *given = verifier->options.metadata_path;
    int rc = REPL_ENOTFOUND;
    if (verifier->only_path || target->scope == REPL__VERIFY_LONE_FILE)
        return repl__verify_load_cluster(verifier, err);
    if (strcmp(repl__path_name(target->dir), REPL__METADATA_DIRECTORY) == 0)
        rc = repl__path(verifier->metadata_dir, "", err, "%s", target->dir);
    else if (verifier->has_data_dir)
        rc = find_metadata_in(verifier, verifier->data_dir, err);
    verifier->has_metadata_log = rc == 0;
    if (rc == REPL_ENOTFOUND && given &&
        (rc = find_metadata_in(verifier, given, err)) == REPL_ENOTFOUND)
        rc = repl__path(verifier->metadata_dir, "", err, "%s", given);
    if (!rc || rc == REPL_ENOTFOUND)
        rc = repl__verify_load_cluster(verifier, err);
    if (!rc && given && !verifier->has_metadata_log && !verifier->cluster.image)
        return repl__fail(err, REPL_ENOTFOUND, "%s holds no metadata log", given);
    return rc;
}

static int read_table(repl__verifier *verifier, repl__offset_file file, bool report,
                      repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__path(path, verifier->data_dir, &cause, "%s", repl__offset_file_name(file));
    if (!rc)
        rc = repl__offset_table_read(&verifier->tables[file], verifier->env, verifier->data_dir,
                                     file, &cause);
    if (!rc && report)
        rc = repl__verify_plain_checkpoint(verifier->env, path, &cause);
    /* Without the checkpoints, damage cannot be told from a torn tail. */
    if (rc && rc != REPL_ECORRUPT)
        return repl__error_copy(err, &cause);
    if (!rc || !report)
        return 0;
    verifier->damaged_tables |= 1U << file;
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path);
    finding.remedy = "rewrite it with the entries that can be read";
    return repl__verify_report_error(verifier, NULL, finding, &cause, err);
}

static int read_top_files(repl__verifier *verifier, bool report, repl_error *err)
{
    int64_t broker_epoch;
    int rc = repl__marker_file_read(verifier->env, verifier->data_dir, &verifier->clean,
                                    &broker_epoch, err);
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT && !rc; file++)
        rc = read_table(verifier, (repl__offset_file)file, report, err);
    return rc;
}

static int check_identity(repl__verifier *verifier, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, verifier->data_dir, err, REPL__NODE_FILE);
    if (!rc && verifier->cluster.node_file_fault.code)
        rc = repl__verify_report_error(verifier, NULL,
                                       REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path),
                                       &verifier->cluster.node_file_fault, err);
    return rc ? rc : repl__verify_identity(verifier, err);
}

static bool is_checked(const repl__dir_entry *entry)
{
    repl__partition_name name;
    repl__entry_role role = repl__entry_role_of(entry, &name);
    return (role == REPL__ENTRY_PARTITION || role == REPL__ENTRY_METADATA_LOG) &&
           (name.use == REPL__PARTITION_LIVE || name.use == REPL__PARTITION_FUTURE);
}

/* Only for the progress callback, so what cannot be read counts as nothing. */
static void measure(repl__verifier *verifier, const char *dir)
{
    verifier->progress.logs_total++;
    repl__listing listing;
    if (!verifier->options.progress || repl__fs_list(verifier->env, dir, &listing, NULL))
        return;
    for (size_t i = 0; i < listing.count; i++) {
        repl__segment_name name;
        char path[REPL__PATH_BYTES];
        repl_file_info info = {.size = sizeof info};
        if (repl__segment_name_parse(listing.entries[i].name, &name) &&
            name.part == REPL__PART_LOG && name.stage == REPL__STAGE_LIVE &&
            !repl__path(path, dir, NULL, "%s", listing.entries[i].name) &&
            !repl__fs_stat(verifier->env, path, &info, NULL))
            verifier->progress.bytes_total += info.length_bytes;
    }
    repl__listing_release(verifier->env, &listing);
}

static int check_entry(repl__verifier *verifier, size_t index, repl_error *err)
{
    const repl__dir_entry *entry = &verifier->listing.entries[index];
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, verifier->data_dir, err, "%s", entry->name);
    if (rc)
        return rc;
    repl__partition_name name;
    repl__entry_role role = repl__entry_role_of(entry, &name);
    if (role == REPL__ENTRY_UNKNOWN_DIRECTORY)
        repl__verify_report(verifier, NULL,
                            REPL__FINDING(repl__verify_startup_severity(verifier), "foreign", path),
                            "it is not a partition; Kafka will not start while it is here");
    if (role == REPL__ENTRY_IGNORED && entry->kind == REPL_FILE_REGULAR)
        rc = strcmp(entry->name, REPL__BOOTSTRAP_FILE) == 0
                 ? repl__verify_snapshot(verifier, path, err)
                 : repl__verify_foreign_file(verifier, path, err);
    if (role == REPL__ENTRY_PARTITION && entry->kind == REPL_FILE_DIRECTORY && !is_checked(entry))
        rc = repl__verify_unserved(verifier, path, err);
    if (role == REPL__ENTRY_PARTITION && name.use == REPL__PARTITION_FUTURE)
        repl__verify_single_future(verifier, index, path);
    if (!is_checked(entry))
        return rc == REPL_EEND ? 0 : rc;
    if (entry->kind == REPL_FILE_DIRECTORY)
        rc = repl__verify_partition(verifier, path, entry->name, err);
    else
        repl__verify_report(verifier, NULL,
                            REPL__FINDING(REPL_FINDING_UNREADABLE, "unreadable", path),
                            "it is named like a partition, but leads to no directory");
    verifier->progress.logs_remaining--;
    return rc ? rc : repl__verify_count_bytes(verifier, 0, err);
}

/* A running node replaces and removes the notes, so a failure to read them is no finding. */
static int read_lost_watermarks(repl__verifier *verifier, repl_error *err)
{
    const repl__dir dir = {.env = verifier->env, .path = verifier->data_dir};
    repl__watermark_table notes = {0};
    int rc = verifier->clean ? 0 : repl__watermark_table_read(&notes, &dir, NULL);
    if (rc)
        rc = rc == REPL_ENOMEM ? repl__fail_memory(err) : 0;
    else
        rc =
            repl__missing_raise_watermarks(verifier->tables, &notes, &dir, &verifier->listing, err);
    repl__watermark_table_release(&notes, verifier->env);
    return rc;
}

static int check_missing(repl__verifier *verifier, repl_error *err)
{
    const repl__offset_table *points = &verifier->tables[REPL__RECOVERY_POINTS];
    int rc = read_lost_watermarks(verifier, err);
    for (size_t i = 0; i < points->count && !rc; i++) {
        char name[REPL__NAME_BYTES];
        char path[REPL__PATH_BYTES];
        if (!repl__partition_is_missing(points, i, &verifier->listing, name))
            continue;
        rc = repl__path(path, verifier->data_dir, err, "%s", name);
        if (!rc)
            rc = repl__verify_missing_partition(verifier, path, &points->entries[i], err);
    }
    return rc;
}

static int check_data_dir(repl__verifier *verifier, repl_error *err)
{
    int rc = repl__fs_list(verifier->env, verifier->data_dir, &verifier->listing, err);
    const repl__listing listing = verifier->listing;
    for (size_t i = 0; i < listing.count && !rc; i++) {
        char path[REPL__PATH_BYTES];
        rc = repl__path(path, verifier->data_dir, err, "%s", listing.entries[i].name);
        if (!rc && is_checked(&listing.entries[i]))
            measure(verifier, path);
    }
    verifier->progress.logs_remaining = verifier->progress.logs_total;
    if (!rc)
        rc = repl__verify_journal(verifier, err);
    /* The metadata log comes first, since the rest is mended by what it says. */
    for (size_t i = 0; i < listing.count && !rc; i++) {
        if (strcmp(listing.entries[i].name, REPL__METADATA_DIRECTORY) == 0)
            rc = check_entry(verifier, i, err);
    }
    if (!rc)
        rc = check_identity(verifier, err);
    for (size_t i = 0; i < listing.count && !rc; i++) {
        if (strcmp(listing.entries[i].name, REPL__METADATA_DIRECTORY) != 0)
            rc = check_entry(verifier, i, err);
    }
    return rc ? rc : check_missing(verifier, err);
}

static int check_lone_file(repl__verifier *verifier, const repl__verify_target *target,
                           repl_error *err)
{
    if (repl__ends_with(target->path, REPL__SNAPSHOT_SUFFIX))
        return repl__verify_snapshot(verifier, target->path, err);
    if (repl__is_journal_name(repl__path_name(target->path))) {
        verifier->only_path = target->path;
        int rc = repl__path(verifier->data_dir, "", err, "%s", target->dir);
        return rc ? rc : repl__verify_journal(verifier, err);
    }
    int rc = repl__verify_foreign_file(verifier, target->path, err);
    if (rc != REPL_EEND)
        return rc;
    if (!strstr(repl__path_name(target->path), ".log"))
        return repl__fail(
            err, REPL_EINVAL,
            "%s is not named like any of Kafka's files; a segment has .log in its name",
            target->path);
    return repl__verify_lone_segment(verifier, target->dir, target->path, err);
}

static int check_target(repl__verifier *verifier, const repl__verify_target *target,
                        repl_error *err)
{
    if (target->scope == REPL__VERIFY_DATA_DIR)
        return check_data_dir(verifier, err);
    if (target->scope == REPL__VERIFY_DIRECTORY_FILE)
        return check_identity(verifier, err);
    repl_file_info info = {.size = sizeof info};
    if (target->scope != REPL__VERIFY_LONE_FILE && !verifier->only_path)
        measure(verifier, target->dir);
    else if (!repl__fs_stat(verifier->env, target->path, &info, NULL))
        verifier->progress.bytes_total = info.length_bytes;
    verifier->progress.logs_total = verifier->progress.logs_remaining = 1;
    if (target->scope == REPL__VERIFY_LONE_FILE)
        return check_lone_file(verifier, target, err);
    return repl__verify_partition(verifier, target->dir, repl__path_name(target->dir), err);
}

int repl__verify_run(repl__verifier *verifier, const repl__verify_target *target, repl_error *err)
{
    bool whole_top =
        target->scope == REPL__VERIFY_DATA_DIR || target->scope == REPL__VERIFY_DIRECTORY_FILE;
    int rc = verifier->has_data_dir ? read_top_files(verifier, whole_top, err) : 0;
    verifier->progress = (repl_progress){.size = sizeof verifier->progress,
                                         .phase = REPL_PHASE_SCANNING,
                                         .was_clean = verifier->clean};
    if (!rc)
        rc = find_cluster(verifier, target, err);
    if (!rc)
        rc = check_target(verifier, target, err);
    if (rc)
        return rc;
    verifier->progress.phase = REPL_PHASE_DONE;
    verifier->progress.logs_remaining = 0;
    verifier->progress.bytes_done = verifier->progress.bytes_total;
    return repl__verify_count_bytes(verifier, 0, err);
}

int repl_verify(repl_engine *engine, const char *path, const repl_verify_options *options,
                repl_verify_summary *summary, repl_error *err)
{
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__verifier verifier;
    repl__verify_target target;
    rc = repl__verify_begin(&verifier, &target, engine, path, options, err);
    if (!rc && verifier.options.flags)
        rc = repl__fail(err, REPL_EINVAL, "repl_verify takes no flags");
    if (target.scope == REPL__VERIFY_PARTITION_FILE || target.scope == REPL__VERIFY_DIRECTORY_FILE)
        verifier.only_path = target.path;
    if (!rc)
        rc = repl__verify_run(&verifier, &target, err);
    if (!rc && summary)
        rc = repl__struct_out(summary, &verifier.summary, sizeof verifier.summary, err);
    repl__verify_release(&verifier, &target);
    return repl__leave(engine, rc);
}
