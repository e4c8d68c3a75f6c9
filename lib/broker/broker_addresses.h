/* The IP addresses of the registered brokers. In a cluster with no ACLs, that is what tells a peer
 * from a client. Names are looked up in a job, through the host's look_up. */
#ifndef REPL_BROKER_BROKER_ADDRESSES_H
#define REPL_BROKER_BROKER_ADDRESSES_H

#include "server/security.h"

/* Zeroed is unused. */
typedef struct repl__broker_addresses {
    repl__broker_finder finder;
    repl__security *security;
    repl__buffer given, found; /* The addresses that are registered, and those of names. */
    repl__buffer names;        /* Each is terminated, after a byte that is 1 for its own. */
    struct repl__name_lookup *lookup;
    bool are_names_new; /* They changed while the lookup ran. */
    int64_t next_lookup_ms;
} repl__broker_addresses;

void repl__broker_addresses_init(repl__broker_addresses *self, repl__security *security);
/* Call it before the security gets that image. */
int repl__broker_addresses_update(repl__broker_addresses *self, const repl_meta_image *image,
                                  int32_t own_id, const char *listener, repl_error *err);
void repl__broker_addresses_release(repl__broker_addresses *self);

#endif
