/* Reading the small files of a partition, and its entries in those of the data directory. */
#include "log/journal/replay.h"
#include "log/read_only/state.h"

#define MOST_METADATA_BYTES 4096
/* A file's time is only as fine as the kernel's tick. */
#define FILE_TIME_SLACK_MS 20

bool repl__log_facts_list(const repl__log_facts *facts, const char *name)
{
    for (size_t i = facts->listing.count; i-- > 0;) {
        if (strcmp(facts->listing.entries[i].name, name) == 0)
            return true;
    }
    return false;
}

static int read_checkpoint(repl_log *log, const char *data_dir, const repl__partition_name *name,
                           repl__offset_file file, repl_error *err)
{
    const repl__env *env = log->dir.env;
    repl__cached_offset *cached = &log->read_only->checkpoints[file];
    repl__cached_offset found = {.offset = -1};
    char path[REPL__PATH_BYTES];
    int64_t now_ms = repl__wall_ms(log->engine);
    int rc = repl__path(path, data_dir, err, "%s", repl__offset_file_name(file));
    if (!rc)
        rc = repl__fs_stat(env, path, &found.file, err);
    if (!rc && cached->is_settled && cached->file.modified_ms == found.file.modified_ms &&
        cached->file.length_bytes == found.file.length_bytes)
        return 0;
    repl__offset_table table = {0};
    if (!rc)
        rc = repl__offset_table_read(&table, env, data_dir, file, err);
    const repl__offset_entry *entry = repl__offset_table_find(&table, name->topic, name->partition);
    found.offset = entry ? REPL__MAX(entry->offset, -1) : -1;
    found.is_settled = !rc && now_ms - found.file.modified_ms > FILE_TIME_SLACK_MS;
    repl__offset_table_release(&table, env);
    *cached = found;
    return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
}

/* Only a broker or a node formats its directory, and only they have followers to wait for. */
static int read_data_directory(repl_log *log, repl__log_facts *facts, repl_error *err)
{
    repl__evidence *evidence = &facts->evidence;
    evidence->recovery_point = evidence->checkpointed_start = evidence->cleaned_offset = -1;
    repl__partition_name name;
    if (!repl__partition_name_parse(repl__path_name(log->dir.path), &name) ||
        name.use != REPL__PARTITION_LIVE || repl__span_is(name.topic, REPL__METADATA_TOPIC))
        return 0;
    char path[REPL__PATH_BYTES];
    int64_t broker_epoch;
    repl__path_parent(path, log->dir.path);
    int rc = repl__marker_file_read(log->dir.env, path, &evidence->clean, &broker_epoch, err);
    for (repl__offset_file file = 0; file < REPL__OFFSET_FILE_COUNT && !rc; file++)
        rc = read_checkpoint(log, path, &name, file, err);
    if (rc || (rc = repl__path(path, path, err, "meta.properties")))
        return rc;
    const repl__cached_offset *checkpoints = log->read_only->checkpoints;
    evidence->recovery_point = checkpoints[REPL__RECOVERY_POINTS].offset;
    evidence->checkpointed_start = checkpoints[REPL__START_OFFSETS].offset;
    evidence->cleaned_offset = checkpoints[REPL__DIRTY_OFFSETS].offset;
    facts->watermark = checkpoints[REPL__WATERMARKS].offset;
    repl_file_info info;
    rc = repl__fs_stat(log->dir.env, path, &info, err);
    facts->is_replicated = !rc;
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Kafka's text files. One that is missing or damaged says nothing. */
static int read_texts(const repl__dir *dir, repl__log_facts *facts, repl__buffer *text,
                      repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, REPL__EPOCHS_FILE);
    if (!rc && !(rc = repl__fs_read_text(dir->env, path, REPL__CHECKPOINT_MOST_BYTES, text, err)))
        rc = repl__epochs_parse(&facts->epochs, &dir->env->mem, repl__text_of(text), err);
    if (rc && rc != REPL_ENOTFOUND && rc != REPL_ECORRUPT)
        return rc;
    rc = repl__path(path, dir->path, err, REPL__PARTITION_METADATA_FILE);
    if (!rc && !(rc = repl__fs_read_text(dir->env, path, MOST_METADATA_BYTES, text, err)))
        rc = repl__partition_metadata_parse(repl__text_of(text), &facts->topic_id, err);
    return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
}

static int read_cursors(const repl__dir *dir, repl__log_facts *facts, repl__buffer *content,
                        repl_error *err)
{
    repl__cursor body;
    int rc = repl__dir_read_sealed(dir, REPL__CURSORS_FILE, content, &body, err);
    if (rc)
        return rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
    repl__put(&facts->cursors, body.at, repl__cursor_left(&body));
    return facts->cursors.failed ? repl__fail_memory(err) : 0;
}

static int read_reset(const repl__dir *dir, repl__log_facts *facts, repl__buffer *content,
                      repl_error *err)
{
    repl__cursor body;
    int rc = repl__dir_read_sealed(dir, REPL__RESET_FILE, content, &body, err);
    if (!rc && !repl__resume_take(&body, &facts->resume))
        return repl__fail_at(err, REPL_ECORRUPT, dir->path, -1, -1,
                             REPL__RESET_FILE " is malformed");
    facts->is_resetting = true;
    facts->evidence.tiered = facts->resume.start_offset < facts->resume.synced.next_offset;
    facts->evidence.start_offset = facts->resume.start_offset;
    facts->evidence.synced_offset = facts->evidence.floor = facts->resume.synced.next_offset;
    repl__epochs_clear(&facts->epochs);
    return rc;
}

/* The journal can be long, and only a power cut leaves records in it that the segment lacks. So it
 * is read once. */
static int read_journal(repl_log *log, const repl__listing *listing, repl_error *err)
{
    repl__read_only *state = log->read_only;
    uint64_t token = 0;
    for (size_t i = listing->count; i-- > 0 && !token;)
        token = repl__journal_token_of(listing->entries[i].name);
    if (!token || token != state->journal_token)
        state->journaled_offset = -1;
    int rc = 0;
    if (token && !state->has_read_journal) {
        char parent[REPL__PATH_BYTES];
        repl__path_parent(parent, log->dir.path);
        repl__journal_index index = {.data_dir = parent};
        repl__journal_replay replay = {.dry_run = true, .synced_offset = -1};
        if (!(rc = repl__journal_index_read(&index, log->dir.env, err)))
            rc = repl__journal_replay_log(&index, &log->dir, token, &replay, err);
        repl__journal_index_release(&index, log->dir.env);
        state->journal_token = token;
        state->journaled_offset = replay.synced_offset;
    }
    /* A running store writes its journal over again, and removes it. */
    if (rc && rc != REPL_ECORRUPT && rc != REPL_ENOTFOUND)
        return rc;
    state->has_read_journal = true;
    return 0;
}

/* What was synced is read before the listing, so that the segments are at least that far on. */
int repl__log_facts_read(repl_log *log, repl__log_facts *facts, repl_error *err)
{
    const repl__dir *dir = &log->dir;
    repl__buffer content = repl__buffer_on(&dir->env->mem);
    *facts = (repl__log_facts){.cursors = content,
                               .evidence = {.dir = *dir, .listing = &facts->listing}};
    int rc = read_data_directory(log, facts, err);
    if (!rc)
        rc = repl__resume_read(dir, &facts->resume, err);
    if (!rc)
        rc = repl__fs_list(dir->env, dir->path, &facts->listing, err);
    if (!rc)
        rc = repl__log_check_shape(dir->path, &facts->listing, err);
    if (!rc)
        rc = read_journal(log, &facts->listing, err);
    if (!rc)
        rc = read_texts(dir, facts, &content, err);
    if (!rc)
        rc = read_cursors(dir, facts, &content, err);
    if (!rc && repl__log_facts_list(facts, REPL__RESET_FILE))
        rc = read_reset(dir, facts, &content, err);
    else if (!rc)
        rc = repl__evidence_gather(&facts->evidence, &facts->resume, &facts->epochs,
                                   &facts->topic_id, err);
    repl__buffer_release(&content);
    facts->librepl_writes = facts->evidence.record_holds &&
                            facts->resume.flags & REPL__RESUME_OPEN &&
                            facts->resume.synced.next_offset >= facts->evidence.synced_offset;
    return rc;
}

void repl__log_facts_release(repl_log *log, repl__log_facts *facts)
{
    repl__evidence_release(&facts->evidence);
    repl__listing_release(log->dir.env, &facts->listing);
    repl__epochs_release(&facts->epochs, &log->dir.env->mem);
    repl__buffer_release(&facts->cursors);
}
