/* Where a client finds a broker, which depends on the listener that the client came to. */
#ifndef REPL_BROKER_ENDPOINTS_H
#define REPL_BROKER_ENDPOINTS_H

#include "broker/broker.h"

/* False if the broker is not live, or has no such listener. The texts are terminated, and last
 * until the metadata changes. */
bool repl__broker_endpoint_on(const repl__broker *broker, const repl__listener *listener,
                              int32_t id, repl__broker_endpoint *out);

/* With no image: another broker's address on a listener other than the inter-broker one. A NULL
 * address forgets it, on every listener if that is NULL too. */
int repl__broker_set_endpoint(repl__broker *broker, const repl__listener *listener, int32_t id,
                              const repl__address *address, repl_error *err);

#endif
