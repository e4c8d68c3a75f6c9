/* What repld prints on standard error and tells a service manager: messages, its state, and the
 * progress of recovery. */
#ifndef REPLD_REPORT_H
#define REPLD_REPORT_H

#include <librepl/store.h>

#include "common/progress.h"
#include "common/text.h"

typedef struct reporter {
    progress_bar bar;
    bool has_journal;
    int64_t notified_ms;
} reporter;

void report_init(reporter *out);
/* Tells a service manager, if there is one, as in "READY=1". */
void report_state(reporter *out, const char *state);
/* level is a REPL_LEVEL_*. */
void report(reporter *out, int32_t level, const char *format, ...) TEXT_PRINTF(3, 4);

/* The library's callbacks, with the reporter as user. */
void report_message(void *user, int32_t level, const char *text);
int report_progress(void *user, const repl_store *store, const repl_progress *progress);

#endif
