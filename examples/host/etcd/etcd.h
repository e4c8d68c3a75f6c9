/* An object store on etcd, for a cluster's metadata log. */
#ifndef HOST_ETCD_ETCD_H
#define HOST_ETCD_ETCD_H

#include <librepl/tier.h>

#include "../loop.h"

/* url is etcd://HOST:PORT[,...]/NAME, or etcds:// for TLS. It sends no request. */
int repl__etcd_open(repl__loop *loop, const char *url, repl_tier_hooks *hooks, repl_error *err);
/* The handle is the hooks' user. Requests that are out are completed. */
void repl__etcd_close(void *store_handle);

#endif
