/* What the commands that change an operator's files share. */
#ifndef EXAMPLES_REPLCTL_OPERATOR_H
#define EXAMPLES_REPLCTL_OPERATOR_H

#include "common/progress.h"
#include "replctl/commands.h"

/* An engine whose messages do not run into the bar. Under root, each file that it creates goes to
 * the owner of its directory, so that the broker can still write to it. flags are REPL_ENV_*. */
int operator_engine(uint32_t flags, progress_bar *bar, repl_engine **out, repl_error *err);

/* "s", unless there is one. */
const char *plural(uint64_t count);

#endif
