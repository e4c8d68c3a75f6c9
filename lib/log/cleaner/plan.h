/* Deciding whether a log is due for compaction, and what a round will read. Owner thread. */
#ifndef REPL_LOG_CLEANER_PLAN_H
#define REPL_LOG_CLEANER_PLAN_H

#include "log/cleaner/round.h"

/* Whether the log's settings allow compaction, and it has a closed segment. */
bool repl__clean_applies(const repl_log *log);
/* Fills in a new round. REPL_EEND if none is due; REPL_EAGAIN until the log is ready. */
int repl__clean_plan(repl_log *log, repl__clean_round *round, repl_error *err);

#endif
