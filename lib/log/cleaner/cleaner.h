/* Compaction, as the rest of the log sees it. One log of an engine is compacted at a time. */
#ifndef REPL_LOG_CLEANER_CLEANER_H
#define REPL_LOG_CLEANER_CLEANER_H

#include <librepl/log.h>

/* An empty file, durable before the first swap, which says that gaps between offsets are no loss.
 * Kafka's checkpoint says so too, but only later, and not for a log outside a store. */
#define REPL__COMPACTED_FILE "repl.compacted"

/* Starts a round if the log's settings call for one. 0 or REPL_ENOMEM. */
int repl__clean_check(repl_log *log);
/* The log is being cut or closed: nothing that a round has read so far will be installed. */
void repl__clean_abort(repl_log *log);

#endif
