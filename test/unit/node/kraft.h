/* Broker 1 under a make-believe controller, which accepts it and serves the metadata that a test
 * scripts. Other requests to the controller wait for the test. */
#ifndef TEST_UNIT_NODE_KRAFT_H
#define TEST_UNIT_NODE_KRAFT_H

#include "rig.h"

#include "support/meta_script.h"
#include "support/puppet.h"

typedef struct kraft {
    rig *r;
    site *broker;
    puppet *controller;
    int16_t registration_error;
    bool may_shut_down;
    bool holds_assignments; /* AssignReplicasToDirs waits for the test too. */
    /* Private. */
    repl__buffer batches;
    script_log end;
} kraft;

/* The broker is not started yet. */
void kraft_prepare(kraft *k, const char *script);
/* Returns the fault that stopped the broker. */
int kraft_start(kraft *k);
/* Adds to the metadata log, and lets a running broker apply that. */
void kraft_commit(kraft *k, const char *script);
void kraft_finish(kraft *k);

#endif
