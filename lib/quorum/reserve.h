/* A file that keeps room on the disk for the metadata log. A node can neither start nor delete a
 * topic without appending there, and both must work when records have filled the disk. */
#ifndef REPL_QUORUM_RESERVE_H
#define REPL_QUORUM_RESERVE_H

#include "base/engine.h"

/* Zero it, and set the first three. */
typedef struct repl__reserve {
    repl_engine *engine;
    const char *folder;
    repl__task *idle; /* Posted when is_filling ends. */
    bool is_filling;
    /* Private. */
    repl_job job;
    uint64_t wanted_bytes, held_bytes, seed;
    int64_t next_fill_ms;
} repl__reserve;

/* Grows it in the background to suit that many partitions, unless room ran out a moment ago. */
void repl__reserve_fill(repl__reserve *reserve, uint64_t partition_count);
/* Frees at least that much at once, or all that is left. False if that was nothing. */
bool repl__reserve_spend(repl__reserve *reserve, uint64_t bytes);

#endif
