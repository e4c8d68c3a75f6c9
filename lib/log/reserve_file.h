/* A file that only keeps room on the disk, so that a full one can still take what will free it.
 * Nothing ever reads it. Safe on job threads. */
#ifndef REPL_LOG_RESERVE_FILE_H
#define REPL_LOG_RESERVE_FILE_H

#include "log/segment.h"

#define REPL__RESERVE_FILE "repl.reserve"

/* Makes it at least that long, with noise that follows from the seed. */
int repl__reserve_file_grow(const repl__dir *dir, uint64_t bytes, uint64_t seed, repl_error *err);
/* Frees that much, or all that there is. False if that was nothing. */
bool repl__reserve_file_shrink(const repl__dir *dir, uint64_t bytes);

#endif
