/* librepl-host: sockets, threads, TLS and object stores around one engine. It is a library of its
 * own, and optional. See librepl-host(7).
 *
 * The owner thread is the one that calls repl_host_turn or repl_host_run, or the host's own after
 * repl_host_start. Calls that do not say "any thread" belong to it, as librepl's do. */
#ifndef LIBREPL_HOST_H
#define LIBREPL_HOST_H

#include <librepl/node.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_host repl_host;

/* For a tool that serves no one: blocking work runs inside each call, and not on threads. */
#define REPL_HOST_INLINE_JOBS 1

typedef struct repl_host_options {
    uint32_t size;
    uint32_t flags;       /* REPL_HOST_INLINE_JOBS */
    const char *settings; /* NAME=VALUE lines, as in a properties file. May be NULL. */
    const repl_env *env;  /* May be NULL. */
    void *user;
    /* Sees each event, and leaves those about connections to the host. It may call librepl. */
    void (*event)(void *user, const repl_event *event);
} repl_host_options;

/* Makes an engine and its loop. options may be NULL. */
int repl_host_new(const repl_host_options *options, repl_host **out, repl_error *err);
/* repl_host_new, repl_host_open_node and repl_host_start in one: it returns when a node serves dir
 * from a thread of its own, by default on a free port of 127.0.0.1. settings may be NULL. */
int repl_host_serve(const char *dir, const char *settings, repl_host **out, repl_error *err);
/* Stops the node in order, ends the threads, and frees all that the host made. The result is the
 * fault that stopped the node, if any. Close your own handles first. Accepts NULL. */
int repl_host_close(repl_host *host, repl_error *err);

/* Both are lent. The node is NULL until it is opened. */
repl_engine *repl_host_engine(const repl_host *host);
repl_node *repl_host_node(const repl_host *host);

/* Binds the listeners, opens the tier and opens the node, in the mode that the settings describe.
 * With no setting "listeners" it takes a free port of 127.0.0.1. A NULL dir is log.dirs. Of
 * options, which may be NULL, what is not zero goes before the settings, but for the addresses.
 * Clients are served once the node runs. A host has one node. */
int repl_host_open_node(repl_host *host, const char *dir, const repl_node_options *options,
                        repl_error *err);
/* Whether the settings describe a node, as that call would read them. It touches nothing. */
int repl_host_check_node(repl_host *host, const char *dir, const repl_node_options *options,
                         repl_error *err);
/* HOST:PORT as clients are told it, or NULL. A NULL listener is the broker's first. Any thread. */
const char *repl_host_address(const repl_host *host, const char *listener);

/* file:PATH or s3://BUCKET[/PREFIX]. options (may be NULL) gives flags and owner. The host drives
 * the store until it is closed itself; close the tier with repl_tier_close before that. */
int repl_host_open_tier(repl_host *host, const char *url, const repl_tier_options *options,
                        repl_tier **out, repl_error *err);

/* Waits at most most_wait_ms (-1: no limit) for something to happen, and handles it. REPL_EEND
 * once the node has stopped or, with no node, after repl_host_stop; or the node's fault. */
int repl_host_turn(repl_host *host, int64_t most_wait_ms, repl_error *err);
/* Turns until then. REPL_EEND becomes 0. */
int repl_host_run(repl_host *host, repl_error *err);
/* The same on a new thread, which becomes the owner. Returns once the node, if any, runs. */
int repl_host_start(repl_host *host, repl_error *err);
/* For another loop: call repl_host_turn(host, 0, err) when this descriptor is readable, and after
 * your own calls into librepl. It covers timers too. */
int repl_host_descriptor(repl_host *host, int32_t *fd, repl_error *err);

typedef void (*repl_host_fn)(void *user);

#define REPL_HOST_WAIT 1 /* Return when it has run. Not for the owner between turns. */

/* Any thread: has the owner run work, in the order of the calls. */
int repl_host_post(repl_host *host, repl_host_fn work, void *user, uint32_t flags, repl_error *err);
/* Any thread, or a signal handler: begins an orderly stop. */
void repl_host_stop(repl_host *host);
/* Any thread, or a signal handler: has the TLS key and trust stores read again. */
void repl_host_reload(repl_host *host);

#define REPL_HOST_READABLE 1 /* Also at the end of input, or an error. */
#define REPL_HOST_WRITABLE 2

/* Calls ready in each turn in which a descriptor of yours is ready for one of events. Another call
 * replaces the watch; events 0 ends it, which must come before the descriptor is closed. */
int repl_host_watch(repl_host *host, int32_t fd, uint32_t events, repl_host_fn ready, void *user,
                    repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
