/* A load's use of the journal. It comes before all else, and leaves the files as if the log had
 * synced its own segment, so the rest of the load needs only the offset that it made durable. The
 * tokens stay until the load has succeeded, so that after a failure the next finds the same. */
#include "log/journal/replay.h"
#include "log/recovery/load.h"

static int replay_token(repl__load *load, const repl__journal_index *index, uint64_t token,
                        repl_error *err)
{
    repl__journal_replay replay = {.rewrites = load->files & REPL__HAS_SYNC_FAILED};
    int rc = repl__journal_replay_log(index, &load->dir, token, &replay, err);
    if (rc)
        return rc;
    if (replay.is_foreign)
        repl__job_say(&load->job, REPL_LEVEL_WARNING,
                      "%s: another program has written the log since the crash, so the journal is "
                      "not applied to it",
                      load->dir.path);
    load->progress.bytes_restored += replay.restored_bytes;
    load->journaled_offset = REPL__MAX(load->journaled_offset, replay.synced_offset);
    if (replay.is_foreign || !repl__journal_index_doubts(index, token))
        return 0;
    repl_error cause = REPL__ERROR_INIT;
    (void)repl__journal_index_check(index, &cause);
    return repl__fail(err, REPL_ECORRUPT,
                      "%s may lack its last acknowledged records, so repair it: %s", load->dir.path,
                      cause.message);
}

int repl__load_replay_journal(repl__load *load, repl_error *err)
{
    /* A log that is opened alone reads the journal of the directory that holds it. */
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, load->dir.path);
    repl__journal_index own = {.data_dir = parent};
    const repl__journal_index *index = load->options.journal_index;
    int rc = 0;
    bool has_token = false;
    for (size_t i = 0; i < load->listing.count && !rc; i++) {
        uint64_t token = repl__journal_token_of(load->listing.entries[i].name);
        has_token |= token != 0;
        if (token && !index) {
            index = &own;
            rc = repl__journal_index_read(&own, load->dir.env, err);
        }
        if (token && !rc)
            rc = replay_token(load, index, token, err);
    }
    repl__journal_index_release(&own, load->dir.env);
    load->progress.journal_is_replayed = !has_token;
    return rc;
}

int repl__load_drop_tokens(repl__load *load, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < load->listing.count && !rc; i++) {
        uint64_t token = repl__journal_token_of(load->listing.entries[i].name);
        load->dir_changed |= token != 0;
        if (token)
            rc = repl__journal_token_remove(&load->dir, token, err);
    }
    load->progress.journal_is_replayed = !rc;
    return rc;
}
