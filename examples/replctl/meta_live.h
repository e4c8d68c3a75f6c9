/* Following a live cluster, for replctl meta: its controllers, or else its store. */
#ifndef EXAMPLES_REPLCTL_META_LIVE_H
#define EXAMPLES_REPLCTL_META_LIVE_H

#include <librepl/host.h>
#include <librepl/quorum.h>
#include <stdbool.h>

/* Feeds the loader until one of its publishers sets *done, or SIGINT or SIGTERM comes.
 * Fails on a fault, or if the loader has not caught up after timeout_ms with no progress. */
int meta_follow(repl_host *host, repl_meta_loader *loader, const char *controllers,
                const char *store_url, int64_t timeout_ms, const bool *done, repl_error *err);

#endif
