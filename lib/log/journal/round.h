/* The job of one round: copy, write, sync. It knows no log. */
#ifndef REPL_LOG_JOURNAL_ROUND_H
#define REPL_LOG_JOURNAL_ROUND_H

#include <librepl/log.h>

#include "log/journal/format.h"

typedef struct repl__round_item {
    repl_log *log;    /* For the owner thread alone, as is file. */
    repl__file *file; /* Pinned. */
    repl__fd fd;
    repl__journal_entry entry;
} repl__round_item;

/* It serves every round in turn, so that a steady load allocates and opens nothing. */
typedef struct repl__round {
    repl_job job;
    struct repl__journal *journal; /* For the owner thread alone. */
    const char *data_dir;
    repl__round_item *items;
    size_t count, capacity;
    uint32_t length; /* With the headers. */
    unsigned file;
    uint64_t position;
    /* Zeros are written up to here, if it lies past the round. Later rounds then change nothing but
     * the file's bytes, which makes their syncs much cheaper. */
    uint64_t padded_end;
    int64_t generation;
    bool syncs_dir;
    /* Private. */
    repl__buffer bytes;
    repl__fd fd;
    unsigned open_file;
    char path[REPL__PATH_BYTES];
} repl__round;

int repl__round_run(repl_job *job);
void repl__round_free(repl__round *round, const repl_allocator *mem); /* Accepts NULL. */

#endif
