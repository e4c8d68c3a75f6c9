/* What a store's journal means for a check. Records that only it holds are no damage, since a
 * recovery writes them back; a repair does that before it reads the segment. */
#include <inttypes.h>

#include "inspect/verifier.h"

static int read_once(repl__verifier *verifier, repl_error *err)
{
    repl__journal_index_release(&verifier->journal, verifier->env);
    verifier->journal = (repl__journal_index){.data_dir = verifier->journal_dir};
    int rc = repl__journal_index_read(&verifier->journal, verifier->env, err);
    /* A running store removes its journal when it has no more need of it. */
    if (rc != REPL_ENOTFOUND)
        return rc;
    repl__journal_index_release(&verifier->journal, verifier->env);
    verifier->journal = (repl__journal_index){.data_dir = verifier->journal_dir, .complete = true};
    return 0;
}

/* A running store can overtake the reading, which looks like a hole. Damage stays where it is. */
static int read_journal(repl__verifier *verifier, const char *data_dir, repl_error *err)
{
    if (verifier->journal.complete)
        return 0;
    int rc = repl__path(verifier->journal_dir, "", err, "%s", data_dir);
    repl_error damage = REPL__ERROR_INIT;
    for (int64_t seen = -1; !rc; seen = damage.position) {
        rc = read_once(verifier, err);
        if (!rc &&
            (!repl__journal_index_check(&verifier->journal, &damage) || damage.position == seen))
            break;
    }
    return rc;
}

int repl__verify_journal(repl__verifier *verifier, repl_error *err)
{
    repl_error cause = REPL__ERROR_INIT;
    char path[REPL__PATH_BYTES];
    int rc = read_journal(verifier, verifier->data_dir, &cause);
    if (!rc)
        rc = repl__journal_index_check(&verifier->journal, &cause);
    if (!rc)
        return 0;
    if ((rc = repl__journal_path(path, verifier->data_dir, 1, err)))
        return rc;
    if (!repl__starts_with(cause.message, path))
        (void)repl__journal_path(path, verifier->data_dir, 0, NULL);
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-journal", path);
    finding.position = cause.position;
    if (verifier->has_data_dir)
        finding.remedy = "use the entries that can be read, and keep the journal aside";
    if (cause.code != REPL_ECORRUPT)
        return repl__verify_report_error(verifier, NULL, finding, &cause, err);
    repl__verify_report(verifier, NULL, finding, "a synced part of the journal is damaged");
    return 0;
}

int repl__verify_replay_journal(repl__verified_log *log, repl_error *err)
{
    repl__verifier *verifier = log->verifier;
    log->replay = (repl__journal_replay){.dry_run = !verifier->repair, .synced_offset = -1};
    for (size_t i = 0; i < log->listing.count; i++) {
        const char *name = log->listing.entries[i].name;
        log->replay.rewrites |= strcmp(name, REPL__SYNC_FAILED_FILE) == 0;
    }
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, log->dir);
    int rc = 0;
    /* A crash while a token was being replaced leaves two, of which one has entries. */
    for (size_t i = 0; i < log->listing.count && !rc && log->replay.synced_offset < 0; i++) {
        uint64_t token = repl__journal_token_of(log->listing.entries[i].name);
        if (!token)
            continue;
        log->token = token;
        rc = read_journal(verifier, parent, err);
        if (!rc)
            rc = repl__journal_replay_log(&verifier->journal, &(repl__dir){verifier->env, log->dir},
                                          token, &log->replay, err);
    }
    return rc;
}

void repl__verify_weigh_journal(repl__verified_log *log)
{
    const repl__journal_replay *replay = &log->replay;
    if (replay->is_foreign)
        return;
    /* Bytes that the segment itself had synced are read as they are. */
    log->ends_in_journal = replay->dry_run && replay->restored_bytes &&
                           replay->first_restored.next_offset > log->synced_offset;
    log->synced_offset = log->ends_in_journal
                             ? replay->first_restored_offset
                             : REPL__MAX(log->synced_offset, replay->synced_offset);
    if (!replay->restored_bytes)
        return;
    repl_finding finding = REPL__FINDING(REPL_FINDING_NOTE, "journaled", log->dir);
    finding.first_offset = replay->first_restored_offset;
    finding.last_offset = replay->synced_offset - 1;
    finding.length_bytes = (int64_t)replay->restored_bytes;
    finding.remedy = "write them back to the segment";
    repl__verify_report(log->verifier, log, finding,
                        "only the journal has all these records; run 'replctl recover' before "
                        "Kafka starts, or they are lost");
}

void repl__verify_doubt_journal(repl__verified_log *log)
{
    if (!log->token || log->replay.is_foreign ||
        !repl__journal_index_doubts(&log->verifier->journal, log->token))
        return;
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "doubted-end", log->dir);
    finding.first_offset = REPL__MAX(log->next_offset, log->replay.synced_offset);
    finding.remedy = "go on from the log's end";
    repl__verify_report(log->verifier, log, finding,
                        "if the power was cut, acknowledged records may be lost with the damaged "
                        "part of the journal");
}

/* An entry names a position, which an edit of the segment would make wrong. */
int repl__repair_drop_token(repl__verified_log *log, repl_error *err)
{
    const repl__dir dir = {log->verifier->env, log->dir};
    int rc = 0;
    for (size_t i = 0; i < log->listing.count && !rc; i++) {
        uint64_t token = repl__journal_token_of(log->listing.entries[i].name);
        if (token)
            rc = repl__journal_token_remove(&dir, token, err);
    }
    return rc || !log->token ? rc : repl__dir_sync(&dir, err);
}

/* The recovery that follows a repair removes a sound journal. */
int repl__repair_journal(repl__verifier *verifier, repl_error *err)
{
    const repl__journal_index *journal = &verifier->journal;
    if (!journal->complete || !repl__journal_index_check(journal, NULL))
        return 0;
    int rc = verifier->clean ? 0 : repl__repair_begin(verifier, err);
    for (unsigned file = 0; file < REPL__JOURNAL_FILES && !rc; file++) {
        char path[REPL__PATH_BYTES];
        rc = repl__journal_path(path, verifier->data_dir, file, err);
        if (!rc && journal->files[file].length)
            rc = repl__repair_set_aside(verifier, path, err);
    }
    return rc;
}
