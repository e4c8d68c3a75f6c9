/* Turns a file: or s3: URL into a tier, and joins it to a program's event loop. */
#ifndef EXAMPLES_TIER_URL_H
#define EXAMPLES_TIER_URL_H

#include <librepl/tier.h>

typedef struct tier_url tier_url;

/* file:PATH, file:///PATH or s3://BUCKET[/PREFIX]. flags are those of repl_tier_options. */
int tier_url_open(repl_engine *engine, const char *url, uint32_t flags, tier_url **out,
                  repl_error *err);
/* With an owner, for a program that tiers logs with no node. */
int tier_url_open_as(repl_engine *engine, const char *url, uint32_t flags, const char *owner,
                     tier_url **out, repl_error *err);
/* Closes the tier and ends its requests; the engine may still have jobs to run. Accepts NULL. */
void tier_url_close(tier_url *location);

repl_tier *tier_url_tier(const tier_url *location);

/* Call tier_url_run whenever this descriptor is readable. -1 if there is none. */
int tier_url_fd(const tier_url *location);
void tier_url_run(tier_url *location);

/* For a program with no loop: blocks until a call that gave REPL_EAGAIN is worth repeating. It
 * runs the engine's jobs and ticks, and leaves its events alone. */
int tier_url_wait(tier_url *location, repl_engine *engine);

#endif
