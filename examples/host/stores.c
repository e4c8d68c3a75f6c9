#include "stores.h"

#include <stdlib.h>
#include <string.h>

#include "state.h"
#ifdef REPL_HOST_ETCD
#include "etcd/etcd.h"
#endif
#ifdef REPL_HOST_S3
#include "s3/s3.h"
#endif

/* A store that lives as long as the host, since its tier may still have requests out. */
typedef struct repl__open_store {
    struct repl__open_store *next;
    void (*close)(void *store);
    void *store;
} repl__open_store;

typedef struct scheme {
    const char *prefix;
    const char *name, *needs;
    /* NULL in a build without it. The hooks' user is the store. */
    int (*open)(repl__loop *loop, const char *url, repl_tier_hooks *hooks, repl_error *err);
    void (*close)(void *store);
} scheme;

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

static int open_bucket(repl__loop *loop, const char *url, repl_tier_hooks *hooks, repl_error *err)
{
    s3_store *store = NULL;
    int rc = repl__s3_open(loop, url + strlen("s3://"), &store, err);
    if (!rc)
        *hooks = repl__s3_hooks(store);
    return rc;
}
#define S3_CALLS open_bucket, close_bucket
#else
#define S3_CALLS NULL, NULL
#endif

#ifdef REPL_HOST_ETCD
#define ETCD_CALLS repl__etcd_open, repl__etcd_close
#else
#define ETCD_CALLS NULL, NULL
#endif

static const scheme schemes[] = {
    {"s3://", "S3", "libcurl, expat and OpenSSL 3", S3_CALLS},
    {"etcd://", "etcd", "libcurl, Jansson and OpenSSL 3", ETCD_CALLS},
    {"etcds://", "etcd", "libcurl, Jansson and OpenSSL 3", ETCD_CALLS}};

static int open_remote(repl_host *host, const scheme *kind, const char *url,
                       repl_tier_options options, repl_tier **out, repl_error *err)
{
    if (!kind->open)
        return host_fail(err, REPL_EUNSUPPORTED,
                         "this program was built without %s: install %s, and build it again",
                         kind->name, kind->needs);
    repl__open_store *opened = malloc(sizeof *opened);
    repl_tier_hooks hooks;
    int rc = opened ? kind->open(&host->loop, url, &hooks, err) : host_fail_memory(err);
    if (rc) {
        free(opened);
        return rc;
    }
    *opened = (repl__open_store){host->stores, kind->close, hooks.user};
    host->stores = opened;
    options.hooks = &hooks;
    return repl_tier_open(host->loop.engine, &options, out, err);
}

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
    for (size_t i = 0; i < HOST_COUNT(schemes); i++)
        if (strncmp(url, schemes[i].prefix, strlen(schemes[i].prefix)) == 0)
            return open_remote(host, &schemes[i], url, chosen, out, err);
    return host_fail(err, REPL_EINVAL,
                     "a tier's URL is file:PATH or s3://BUCKET[/PREFIX], and a cluster's also "
                     "etcd://HOST:PORT[,...]/NAME");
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
