/* What the commands that change an operator's files share. */
#ifndef EXAMPLES_REPLCTL_OPERATOR_H
#define EXAMPLES_REPLCTL_OPERATOR_H

#include "common/progress.h"
#include "replctl/commands.h"

/* An engine whose messages do not run into the bar. Under root, each file that it creates goes to
 * the owner of its directory, so that the broker can still write to it. */
int operator_engine(progress_bar *bar, repl_engine **out, repl_error *err);
/* The same inside a host with these settings. */
int operator_host(progress_bar *bar, const char *settings, repl_host **out, repl_error *err);

/* "s", unless there is one. */
const char *plural(uint64_t count);

#endif
