/* librepl's object-store hooks for S3, on libcurl's multi interface. It uses no thread, and shows
 * all its sockets and timers as one descriptor.
 *
 * It contacts the configured endpoint and nothing else: it follows no redirect, uses no proxy, and
 * takes credentials from the environment alone. */
#ifndef EXAMPLES_S3_S3_H
#define EXAMPLES_S3_S3_H

#include <librepl/tier.h>

typedef struct s3_store s3_store;

/* location is "BUCKET" or "BUCKET/PREFIX". A request that moves no byte for stall_ms is given up.
 * Sends nothing. */
int s3_open(const char *location, int64_t stall_ms, s3_store **out, repl_error *err);
/* Completes every request that is still out. Close the tier first. Accepts NULL. */
void s3_close(s3_store *store);

repl_tier_hooks s3_hooks(s3_store *store);

/* Call s3_run whenever this is readable. */
int s3_fd(const s3_store *store);
void s3_run(s3_store *store);

#endif
