/* An observer that reads a cluster's store, in place of asking its controller. */
#ifndef REPL_QUORUM_CLUSTER_STORE_WATCH_H
#define REPL_QUORUM_CLUSTER_STORE_WATCH_H

#include <librepl/tier.h>

#include "quorum/observer.h"

int repl__store_watch_begin(repl_observer *observer, repl_tier *store, repl_error *err);
/* For the observer's task. */
void repl__store_watch_work(repl_observer *observer);
/* Does nothing to an observer of controllers. */
void repl__store_watch_free(repl_observer *observer);

#endif
