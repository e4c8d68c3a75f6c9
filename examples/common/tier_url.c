#include "common/tier_url.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#ifdef HAVE_S3
#include "s3/s3.h"
#endif

struct tier_url {
    repl_tier *tier;
    struct s3_store *s3;
};

/* The path is taken as it is written, with no percent escapes. */
static int open_directory(repl_engine *engine, const char *path, repl_tier_options *options,
                          tier_url *location, repl_error *err)
{
    if (strncmp(path, "//localhost/", 12) == 0)
        path += 11;
    else if (strncmp(path, "///", 3) == 0)
        path += 2;
    else if (strncmp(path, "//", 2) == 0 || !*path)
        return set_error(err, REPL_EINVAL, "a file: URL is file:PATH or file:///ABSOLUTE/PATH");
    options->directory = path;
    return repl_tier_open(engine, options, &location->tier, err);
}

static int open_bucket(repl_engine *engine, const char *bucket, repl_tier_options options,
                       tier_url *location, repl_error *err)
{
#ifdef HAVE_S3
    char stall_ms[32];
    int rc =
        repl_engine_get(engine, "repl.tier.request.timeout.ms", stall_ms, sizeof stall_ms, err);
    if (!rc)
        rc = s3_open(bucket, strtoll(stall_ms, NULL, 10), &location->s3, err);
    if (rc)
        return rc;
    repl_tier_hooks hooks = s3_hooks(location->s3);
    options.hooks = &hooks;
    return repl_tier_open(engine, &options, &location->tier, err);
#else
    (void)engine, (void)bucket, (void)options, (void)location;
    return set_error(err, REPL_EUNSUPPORTED,
                     "this program was built without S3: install libcurl, expat and OpenSSL 3, "
                     "and build it again");
#endif
}

int tier_url_open_as(repl_engine *engine, const char *url, uint32_t flags, const char *owner,
                     tier_url **out, repl_error *err)
{
    *out = NULL;
    tier_url *location = calloc(1, sizeof *location);
    if (!location)
        return set_error(err, REPL_ENOMEM, "out of memory");
    repl_tier_options options = {.size = sizeof options, .flags = flags, .owner = owner};
    int rc;
    if (strncmp(url, "file:", 5) == 0)
        rc = open_directory(engine, url + 5, &options, location, err);
    else if (strncmp(url, "s3://", 5) == 0)
        rc = open_bucket(engine, url + 5, options, location, err);
    else
        rc = set_error(err, REPL_EINVAL, "a tier's URL is file:PATH or s3://BUCKET[/PREFIX]");
    if (rc)
        tier_url_close(location);
    else
        *out = location;
    return rc;
}

int tier_url_open(repl_engine *engine, const char *url, uint32_t flags, tier_url **out,
                  repl_error *err)
{
    return tier_url_open_as(engine, url, flags, NULL, out, err);
}

void tier_url_close(tier_url *location)
{
    if (!location)
        return;
    repl_tier_close(location->tier);
#ifdef HAVE_S3
    s3_close(location->s3);
#endif
    free(location);
}

repl_tier *tier_url_tier(const tier_url *location)
{
    return location->tier;
}

int tier_url_fd(const tier_url *location)
{
#ifdef HAVE_S3
    if (location->s3)
        return s3_fd(location->s3);
#endif
    (void)location;
    return -1;
}

void tier_url_run(tier_url *location)
{
#ifdef HAVE_S3
    if (location->s3)
        s3_run(location->s3);
#endif
    (void)location;
}

int tier_url_wait(tier_url *location, repl_engine *engine)
{
    repl_job *job = repl_engine_take_job(engine);
    if (job) {
        repl_job_run(job);
        return repl_engine_finish_job(engine, job, NULL);
    }
    int64_t timeout_ms = repl_engine_timeout_ms(engine);
    struct pollfd store = {.fd = tier_url_fd(location), .events = POLLIN};
    if (store.fd < 0 && timeout_ms < 0)
        return REPL_EMISUSE;
    if (poll(&store, 1, timeout_ms > INT_MAX ? INT_MAX : (int)timeout_ms) < 0 && errno != EINTR)
        return REPL_EIO;
    if (store.revents)
        tier_url_run(location);
    return repl_engine_tick(engine, NULL);
}
