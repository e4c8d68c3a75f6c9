#include "stores.h"

#include <stdlib.h>
#include <string.h>

#include "state.h"
#ifdef REPL_HOST_S3
#include "s3/s3.h"
#endif

/* A store that lives as long as the host, since its tier may still have requests out. */
typedef struct repl__open_store {
    struct repl__open_store *next;
    void (*close)(void *store);
    void *store;
} repl__open_store;

/* The path is taken as it is written, with no percent escapes. */
static int open_directory(repl_host *host, const char *path, repl_tier_options options,
                          repl_tier **out, repl_error *err)
{
    if (strncmp(path, "//localhost/", 12) == 0)
        path += 11;
    else if (strncmp(path, "///", 3) == 0)
        path += 2;
    else if (strncmp(path, "//", 2) == 0 || !*path)
        return host_fail(err, REPL_EINVAL, "a file: URL is file:PATH or file:///ABSOLUTE/PATH");
    options.directory = path;
    return repl_tier_open(host->loop.engine, &options, out, err);
}

#ifdef REPL_HOST_S3
static void close_bucket(void *store)
{
    repl__s3_close(store);
}

static int open_bucket(repl_host *host, const char *bucket, repl_tier_options options,
                       repl_tier **out, repl_error *err)
{
    repl__open_store *opened = malloc(sizeof *opened);
    s3_store *store = NULL;
    int rc = opened ? repl__s3_open(&host->loop, bucket, &store, err) : host_fail_memory(err);
    if (rc) {
        free(opened);
        return rc;
    }
    *opened = (repl__open_store){host->stores, close_bucket, store};
    host->stores = opened;
    repl_tier_hooks hooks = repl__s3_hooks(store);
    options.hooks = &hooks;
    return repl_tier_open(host->loop.engine, &options, out, err);
}
#endif

int repl_host_open_tier(repl_host *host, const char *url, const repl_tier_options *options,
                        repl_tier **out, repl_error *err)
{
    if (!url || !out)
        return host_fail(err, REPL_EINVAL, "a tier needs a URL and a place for its handle");
    *out = NULL;
    repl_tier_options chosen;
    int rc = repl__host_struct_in(&chosen, sizeof chosen, options, "repl_tier_options", err);
    if (rc)
        return rc;
    if (chosen.hooks || chosen.directory)
        return host_fail(err, REPL_EINVAL, "a tier with a URL takes no hooks or directory");
    if (strncmp(url, "file:", 5) == 0)
        return open_directory(host, url + 5, chosen, out, err);
    if (strncmp(url, "s3://", 5) != 0)
        return host_fail(err, REPL_EINVAL, "a tier's URL is file:PATH or s3://BUCKET[/PREFIX]");
#ifdef REPL_HOST_S3
    return open_bucket(host, url + 5, chosen, out, err);
#else
    return host_fail(err, REPL_EUNSUPPORTED,
                     "this program was built without S3: install libcurl, expat and OpenSSL 3, "
                     "and build it again");
#endif
}

void repl__stores_close(repl_host *host)
{
    while (host->stores) {
        repl__open_store *opened = host->stores;
        host->stores = opened->next;
        opened->close(opened->store);
        free(opened);
    }
}
