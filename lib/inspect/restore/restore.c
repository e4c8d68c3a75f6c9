/* A pass lists the tail objects, and only then reads the catalogs, since a tail goes only after its
 * segment has come. A mirror that still runs may remove one meanwhile, so passes are repeated, each
 * from where the logs have got to. */
#include "inspect/restore/state.h"

enum {
    LIST_TAILS,
    SCAN,
    READ_CLUSTER,
    DATE_GENERATIONS,
    CHOOSE,
    OPEN_DIRECTORY,
    READ_SEGMENTS,
    READ_PIECES,
    END_PASS,
    END_LOGS,
    WRITE_OFFSETS,
    CLOSE_DIRECTORY,
    DONE
};

static int scan(repl_restore *restore, repl_error *err)
{
    return repl_tier_scan(restore->tier, NULL, err);
}

static int repeat_pass(repl_restore *restore, repl_error *err)
{
    restore->must_repeat = false;
    if (++restore->passes > REPL__RESTORE_MOST_PASSES)
        return repl__fail(err, REPL_ELIMIT,
                          "tail objects keep going before they are read; run the restore again");
    restore->step = LIST_TAILS - 1;
    return 0;
}

/* A commit that is to be an abort is changed by restoring its partition again from there. */
static int end_pass(repl_restore *restore, repl_error *err)
{
    if (restore->must_repeat)
        return repeat_pass(restore, err);
    int rc = repl__restore_from_mirror(restore, err);
    if (!rc && !(rc = repl__restore_check_ledger(restore, err)) && restore->must_repeat)
        return repeat_pass(restore, err);
    if (rc || !restore->store || restore->has_judged)
        return rc;
    restore->has_judged = true;
    if ((rc = repl__restore_judge_transactions(restore, err)))
        return rc;
    bool repeats = false;
    for (size_t i = 0; !rc && i < restore->part_count; i++) {
        repl__restored_part *part = &restore->parts[i];
        repeats |= part->is_due = part->reversals.length > 0;
        if (!part->is_due)
            continue;
        /* What is newer in the tier by now has not been judged. */
        part->limit = part->next;
        for (size_t at = 0; at < part->reversals.length; at += sizeof(int64_t))
            part->next = REPL__MIN(part->next, repl__load_i64(part->reversals.data + at));
        part->is_cut = false;
        if (!(rc = repl__restore_mark_end(restore, part->name.topic, part->name.partition,
                                          part->next, err)) &&
            !(rc = repl__restore_save_ends(restore, err)))
            rc = repl_log_truncate(part->log, part->next, err);
    }
    return rc || !repeats ? rc : repeat_pass(restore, err);
}

int repl_restore_run(repl_restore *restore, repl_error *err)
{
    static int (*const steps[])(repl_restore *, repl_error *) = {
        [LIST_TAILS] = repl__restore_list_tails,
        [SCAN] = scan,
        [READ_CLUSTER] = repl__restore_read_cluster,
        [DATE_GENERATIONS] = repl__restore_date_generations,
        [CHOOSE] = repl__restore_choose,
        [OPEN_DIRECTORY] = repl__restore_open_directory,
        [READ_SEGMENTS] = repl__restore_segments,
        [READ_PIECES] = repl__restore_pieces,
        [END_PASS] = end_pass,
        [END_LOGS] = repl__restore_end_logs,
        [WRITE_OFFSETS] = repl__restore_offsets,
        [CLOSE_DIRECTORY] = repl__restore_close_directory};
    if (!restore)
        return repl__fail(err, REPL_EINVAL, "the restore is NULL");
    while (!restore->failure.code && restore->step != DONE) {
        repl_error cause = REPL__ERROR_INIT;
        int rc = steps[restore->step](restore, &cause);
        if (rc == REPL_EAGAIN)
            return rc;
        if (rc) {
            restore->failure = cause;
            restore->failure.code = rc;
        }
        restore->step += !rc;
    }
    if (!restore->failure.code && restore->tails.damage.code)
        return repl__error_copy(err, &restore->tails.damage);
    return restore->failure.code ? repl__error_copy(err, &restore->failure) : 0;
}

static int check_options(const repl_tier *tier, const repl_restore_options *options,
                         repl_error *err)
{
    if (tier->engine->host_jobs)
        return repl__fail(err, REPL_EMISUSE, "a restore needs an engine that runs its own jobs");
    if (options->until_ms < 0 || (options->topic_count && !options->topics))
        return repl__fail(err, REPL_EINVAL, "until_ms is negative, or topics is NULL");
    if (options->mirror_directory && options->directory &&
        repl__path_same(&tier->engine->env, options->mirror_directory, options->directory))
        return repl__fail(err, REPL_EINVAL, "restore into another directory than the mirror's");
    return 0;
}

static const char *keep_text(repl__arena *arena, const char *text)
{
    return text ? repl__arena_keep(arena, (repl__span){text, strlen(text) + 1}).data : NULL;
}

/* Gives options text of its own. A failure stays in the arena. */
static void keep_options(repl__arena *arena, repl_restore_options *options)
{
    const char **topics = options->topic_count
                              ? repl__arena_alloc(arena, options->topic_count, sizeof *topics)
                              : NULL;
    for (size_t i = 0; topics && i < options->topic_count; i++)
        topics[i] = keep_text(arena, options->topics[i]);
    options->topics = topics;
    options->directory = keep_text(arena, options->directory);
    options->mirror_directory = keep_text(arena, options->mirror_directory);
}

int repl_restore_open(repl_tier *tier, const repl_restore_options *options, repl_restore **out,
                      repl_error *err)
{
    if (out)
        *out = NULL;
    if (!tier || !out)
        return repl__fail(err, REPL_EINVAL, "an argument is NULL");
    repl_restore_options taken;
    int rc =
        repl__struct_in(&taken, sizeof taken, options, sizeof taken, "repl_restore_options", err);
    if (rc || (rc = check_options(tier, &taken, err)))
        return rc;
    repl__arena arena = repl__notes_arena(&tier->engine->env.mem);
    keep_options(&arena, &taken);
    repl_restore *restore = arena.failed ? NULL : repl__handle_new(tier->engine, sizeof *restore);
    if (!restore) {
        repl__arena_release(&arena);
        return repl__fail_memory(err);
    }
    restore->tier = tier;
    restore->engine = tier->engine;
    restore->mem = &tier->engine->env.mem;
    restore->options = taken;
    restore->until_ms = restore->offsets_until_ms = taken.until_ms ? taken.until_ms : INT64_MAX;
    restore->info = (repl_restore_info){.size = sizeof restore->info, .backup_ms = -1};
    restore->failure = REPL__ERROR_INIT;
    restore->arena = arena;
    restore->call = repl__call_on(&tier->scheduler, REPL__LANE_READ, &tier->wake);
    restore->latest_bytes = restore->then_bytes = restore->offsets_bytes =
        repl__buffer_on(restore->mem);
    for (size_t i = 0; i < REPL__RESTORE_LANES; i++)
        restore->lanes[i].call = restore->call;
    repl__tail_set_init(&restore->tails, &tier->scheduler, &tier->wake);
    *out = restore;
    return 0;
}

int repl_restore_describe(const repl_restore *restore, repl_restore_info *info, repl_error *err)
{
    if (!restore)
        return repl__fail(err, REPL_EINVAL, "the restore is NULL");
    return repl__struct_out(info, &restore->info, sizeof *info, err);
}

int repl_restore_partition_at(const repl_restore *restore, size_t index,
                              repl_tier_partition *partition, repl_tier_log_info *info,
                              repl_error *err)
{
    if (!restore)
        return repl__fail(err, REPL_EINVAL, "the restore is NULL");
    if (index >= restore->part_count || restore->step != DONE)
        return REPL_EEND;
    const repl__restored_part *part = &restore->parts[index];
    int rc = repl__struct_out(partition, &part->name, sizeof *partition, err);
    if (rc || (rc = repl__struct_out(info, &part->info, sizeof *info, err)))
        return rc;
    return part->fault ? repl__error_copy(err, part->fault) : 0;
}

void repl_restore_close(repl_restore *restore)
{
    if (!restore)
        return;
    repl_engine *engine = restore->engine;
    (void)repl_store_close(restore->store, NULL);
    if (repl__enter(engine, NULL))
        return;
    repl__restore_stop_segments(restore);
    repl__restore_stop_pieces(restore);
    repl__call_reset(&restore->call);
    repl__tail_set_release(&restore->tails);
    for (size_t i = 0; i < restore->part_count; i++) {
        repl__free(restore->mem, restore->parts[i].fault);
        repl__buffer_release(&restore->parts[i].last_records);
        repl__buffer_release(&restore->parts[i].reversals);
    }
    repl__free(restore->mem, restore->parts);
    repl__free(restore->mem, restore->ends.items);
    repl__buffer_release(&restore->latest_bytes);
    repl__buffer_release(&restore->then_bytes);
    repl__buffer_release(&restore->offsets_bytes);
    repl__arena_release(&restore->arena);
    repl__handle_free(engine, restore);
    repl__leave(engine, 0);
}
