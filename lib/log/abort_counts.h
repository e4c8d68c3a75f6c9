/* How many entries each closed segment's .txnindex has. A segment with no aborts has no such file,
 * so nothing else shows that one was lost, short of reading every batch. The counts may be out of
 * date: one that is too high only costs a rebuild. Safe on job threads. */
#ifndef REPL_LOG_ABORT_COUNTS_H
#define REPL_LOG_ABORT_COUNTS_H

#include "log/sealed_file.h"

/* The whole file, or nothing if no closed segment has an abort. */
void repl__abort_counts_format(const repl__segments *segments, repl__buffer *out);
/* Replaces the file, or for empty content removes it. */
int repl__abort_counts_put(const repl__dir *dir, const repl__buffer *content, repl_error *err);
/* Takes one segment's count from the body of the file. False at its end. */
bool repl__abort_counts_next(repl__cursor *in, int64_t *base_offset, uint32_t *count);

#endif
