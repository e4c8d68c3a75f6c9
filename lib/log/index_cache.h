/* The pages of offset indexes that a log's record readers have searched, so that a seek needs no
 * file call. Entries are only ever added, until repl__log_forget_reads drops the cache. */
#ifndef REPL_LOG_INDEX_CACHE_H
#define REPL_LOG_INDEX_CACHE_H

#include "log/state.h"

/* The place of the view's last index entry below offset, whose next_offset is that entry's offset;
 * or the segment's start. */
int repl__index_cache_find(repl_log *log, const repl__view *view, int64_t offset,
                           repl__anchor *place, repl_error *err);
void repl__index_cache_release(repl_log *log);

#endif
