/* Jobs that read a closed segment's indexes and the producer snapshot after it. A snapshot that is
 * missing or damaged, as in logs from older brokers, is made again by replaying the log. */
#ifndef REPL_TIER_SIDE_FILES_H
#define REPL_TIER_SIDE_FILES_H

#include "log/log.h"
#include "tier/keys.h"

/* The last snapshot that had to be made, from which the next one goes on. */
typedef struct repl__replayed_producers {
    int64_t offset;
    repl__buffer snapshot;
} repl__replayed_producers;

typedef struct repl__side_files repl__side_files;

/* Starts the job if *files is NULL, and gives REPL_EAGAIN until waiter has been posted. Then it
 * fills parts, by REPL_TIER_INDEX_*, with all but the epochs, and *files is NULL again. */
int repl__side_files_read(repl__side_files **files, repl_engine *engine, const char *directory,
                          const repl__segment_info *segment, repl__replayed_producers *replayed,
                          repl__task *waiter, repl__buffer *parts, repl_error *err);
void repl__side_files_stop(repl__side_files **files);

#endif
