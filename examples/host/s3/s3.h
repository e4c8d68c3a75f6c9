/* librepl's object-store hooks for S3, on libcurl's multi interface. Its sockets and timer run
 * on the host's loop.
 *
 * It contacts the configured endpoint and the source of its credentials, and nothing else: it
 * follows no redirect and uses no proxy. */
#ifndef HOST_S3_S3_H
#define HOST_S3_S3_H

#include "../loop.h"

typedef struct s3_store s3_store;

/* location is "BUCKET" or "BUCKET/PREFIX". A request that moves no byte for
 * repl.tier.request.timeout.ms is given up. Waits for credentials, and sends the store nothing. */
int repl__s3_open(repl__loop *loop, const char *location, s3_store **out, repl_error *err);
/* Completes every request that is still out. Close the tier first. Accepts NULL. */
void repl__s3_close(s3_store *store);

repl_tier_hooks repl__s3_hooks(s3_store *store);

#endif
