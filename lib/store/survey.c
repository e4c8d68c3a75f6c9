/* The first job of a store: lock the directory, read its top, and remove the clean marker. */
#include "store/missing.h"
#include "store/state.h"

static int check_shape(const repl__store_survey *survey, repl_error *err)
{
    repl__dir_shape shape = repl__dir_shape_of(&survey->listing);
    if (shape == REPL__SHAPE_PARTITION)
        return repl__fail(err, REPL_EINVAL,
                          "%s is one partition; name the data directory that holds it",
                          survey->path);
    if (shape == REPL__SHAPE_UNKNOWN && survey->flags & REPL_STORE_RECOVER_ONLY)
        return repl__fail(err, REPL_EINVAL,
                          "%s is not a data directory: it has no partition, checkpoint or "
                          "meta.properties",
                          survey->path);
    return 0;
}

/* The first listing keeps a lock file out of the wrong directory; only the second can be trusted.
 */
static int lock_and_list(repl__store_survey *survey, const repl__env *env, repl_error *err)
{
    int rc = survey->flags & REPL_STORE_CREATE ? repl__fs_make_dirs(env, survey->path, err) : 0;
    if (!rc)
        rc = repl__fs_list(env, survey->path, &survey->listing, err);
    if (!rc)
        rc = check_shape(survey, err);
    repl__listing_release(env, &survey->listing);
    if (!rc)
        rc = repl__dir_lock_take(&survey->lock, env, survey->path, err);
    return rc ? rc : repl__fs_list(env, survey->path, &survey->listing, err);
}

static int read_tables(repl__store_survey *survey)
{
    repl_job *job = &survey->job;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        int rc = repl__offset_table_read(&survey->tables[file], job->env, survey->path,
                                         (repl__offset_file)file, &job->error);
        if (rc && rc != REPL_ECORRUPT)
            return rc;
        if (rc) {
            survey->damaged_files |= 1U << file;
            repl__job_say(job, REPL_LEVEL_WARNING, "%s; going on without the rest of that file",
                          job->error.message);
        }
    }
    return 0;
}

/* A clean stop of librepl's leaves none, so another program has used the directory since. */
static int read_watermarks(repl__store_survey *survey)
{
    const repl__dir dir = {.env = survey->job.env, .path = survey->path};
    repl_error *err = &survey->job.error;
    if (survey->clean)
        return repl__dir_remove(&dir, REPL__WATERMARK_FILE, err);
    int rc = repl__watermark_table_read(&survey->watermarks, &dir, err);
    if (!rc)
        rc = repl__missing_raise_watermarks(survey->tables, &survey->watermarks, &dir,
                                            &survey->listing, err);
    return rc;
}

static int run_survey(repl_job *job)
{
    repl__store_survey *survey = REPL__OWNER(job, repl__store_survey, job);
    int rc = lock_and_list(survey, job->env, &job->error);
    if (!rc)
        rc = repl__marker_file_read(job->env, survey->path, &survey->clean, &survey->broker_epoch,
                                    &job->error);
    if (rc)
        return rc;
    rc = repl__identity_read(job->env, survey->path, &survey->identity, &job->error);
    if (rc && rc != REPL_ECORRUPT)
        return rc;
    if (rc)
        repl__error_copy(&survey->identity_fault, &job->error);
    if (survey->clean && survey->flags & REPL_STORE_RECOVER_ONLY)
        return 0;
    rc = read_tables(survey);
    if (!rc)
        rc = read_watermarks(survey);
    if (!rc)
        rc = repl__producer_id_limit_read(job, survey->path, &survey->producer_id_limit);
    /* Also when none was seen: a process that died may have removed it without the sync. */
    return rc ? rc : repl__marker_file_remove(job->env, survey->path, &job->error);
}

static int add_entry(repl_store *store, const char *dir_name, const repl__partition_name *name,
                     size_t *matches, repl_error *err)
{
    repl__store_entry *entry = repl__store_entry_new(store, dir_name, name);
    if (!entry)
        return repl__fail_memory(err);
    store->entries[store->entry_count++] = entry;
    store->served_count += !entry->future;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        const repl__offset_entry *saved =
            repl__offset_table_find(&store->survey.tables[file], name->topic, name->partition);
        if (saved) {
            entry->offsets[file] = REPL__MAX(saved->offset, -1);
            matches[file]++;
        }
    }
    return 0;
}

static int make_log(repl_store *store, repl__store_entry *entry, repl_error *err)
{
    /* Checkpoints go by name, and those of a served partition say nothing of its future copy. */
    if (entry->future && repl__store_find(store, entry->topic, entry->partition, NULL)) {
        for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++)
            entry->offsets[file] = -1;
    }
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.clean = store->survey.clean;
    options.check_indexes = repl__store_recovers_only(store);
    options.stepwise = true;
    options.journal_index = &store->old_journal.index;
    return repl__store_entry_make_log(entry, options, err);
}

/* Their loads fail, which keeps them offline and their lines in the checkpoints. */
static int add_missing_entries(repl_store *store, size_t *matches, repl_error *err)
{
    const repl__offset_table *points = &store->survey.tables[REPL__RECOVERY_POINTS];
    int rc = 0;
    for (size_t i = 0; i < points->count && !rc; i++) {
        char dir_name[REPL__NAME_BYTES];
        const repl__partition_name name = {points->entries[i].topic, points->entries[i].partition,
                                           REPL__PARTITION_LIVE};
        if (repl__partition_is_missing(points, i, &store->survey.listing, dir_name))
            rc = add_entry(store, dir_name, &name, matches, err);
    }
    return rc;
}

static int enter_partitions(repl_store *store, repl_error *err)
{
    const repl__store_survey *survey = &store->survey;
    size_t matches[REPL__OFFSET_FILE_COUNT] = {0};
    int rc = 0;
    for (size_t i = 0; i < survey->listing.count && !rc; i++) {
        const repl__dir_entry *found = &survey->listing.entries[i];
        repl__partition_name name;
        repl__entry_role role = repl__entry_role_of(found, &name);
        if (role == REPL__ENTRY_UNKNOWN_DIRECTORY)
            repl__say(store->engine, REPL_LEVEL_WARNING,
                      "%s/%s is not a partition; Kafka will not start while it is there",
                      store->path, found->name);
        if (role != REPL__ENTRY_PARTITION || name.use == REPL__PARTITION_STRAY)
            continue;
        if (name.use != REPL__PARTITION_DELETE)
            rc = add_entry(store, found->name, &name, matches, err);
        else if (!repl__store_recovers_only(store))
            repl__store_purge(store, found->name);
    }
    if (!rc)
        rc = add_missing_entries(store, matches, err);
    if (rc)
        return rc;
    repl__store_sort_entries(store);
    store->checkpoints.changed = survey->damaged_files;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        if (matches[file] != survey->tables[file].count)
            store->checkpoints.changed |= 1U << file;
    }
    store->checkpoints.stale = store->checkpoints.changed != 0;
    repl__store_resume_purges(store);
    for (size_t i = 0; i < store->entry_count && !rc; i++)
        rc = make_log(store, store->entries[i], err);
    return rc;
}

static void finish_survey(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, survey.job);
    repl__store_survey *survey = &store->survey;
    if (!code && !(survey->clean && repl__store_recovers_only(store)))
        code = enter_partitions(store, &job->error);
    if (code)
        repl__store_fail_open(store, &job->error);
    for (size_t i = 0; i < survey->listing.count; i++)
        store->old_journal.exists |= repl__is_journal_name(survey->listing.entries[i].name);
    store->producer_ids.next = store->producer_ids.limit = survey->producer_id_limit;
    repl__listing_release(&store->engine->env, &survey->listing);
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++)
        repl__offset_table_release(&survey->tables[file], &store->engine->env);
    store->surveying = false;
    repl__store_job_ended(store);
}

void repl__store_survey_start(repl_store *store)
{
    store->surveying = true;
    store->survey.path = store->path;
    store->survey.flags = store->options.flags;
    store->survey.identity_fault = REPL__ERROR_INIT;
    repl__store_submit(store, &store->survey.job, run_survey, finish_survey);
}
