/* How a quorum of one elects itself: it checks that it is the only voter, picks an epoch above all
 * that were used, and begins that with a control batch. */
#ifndef REPL_QUORUM_ELECTION_H
#define REPL_QUORUM_ELECTION_H

#include "meta/image.h"
#include "quorum/voter.h"

/* What the folder holds beside the log. Zeroed is empty. */
typedef struct repl__election_files {
    int32_t stored_epoch;
    bool has_other_voter;
    int32_t other_voter;
    repl_meta_image *bootstrap;      /* The first records, or NULL. */
    repl_meta_image *initial_voters; /* The image of the bootstrap snapshot, or NULL. */
} repl__election_files;

/* These two block, and are safe on job threads. */
int repl__election_files_read(repl__election_files *files, const repl__env *env,
                              const repl__voter_options *voter, repl_error *err);
int repl__quorum_state_write(const repl__env *env, const repl__voter_options *voter, int32_t epoch,
                             int16_t kraft_version, repl_error *err);
void repl__election_files_release(repl__election_files *files);

/* A floor for new epochs, so that none is used again after data was put back from a copy: the
 * seconds since 2026 began, or 0 if the clock is not in the 60 years from then. */
int32_t repl__clock_epoch(const repl_engine *engine);

typedef struct repl__election {
    int64_t end_offset; /* Of the log; afterwards, of the new batch. */
    int32_t epoch;      /* The log's last; afterwards, the new one. */
    int16_t kraft_version;
} repl__election;

/* Appends the epoch's first batch. `logged` is what the log says of the voters. REPL_EUNSUPPORTED,
 * with their ids, if there are others. */
int repl__elect_self(repl_engine *engine, const repl__voter_options *voter,
                     const repl__election_files *files, const repl__quorum_facts *logged,
                     repl__election *election, repl__buffer *out, repl_error *err);
/* Appends a first batch that names no voters, for an epoch that the caller has chosen. */
int repl__write_leader_change(repl_engine *engine, int32_t node_id, repl__election *election,
                              repl__buffer *out, repl_error *err);

#endif
