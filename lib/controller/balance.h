/* Under fails_over, replicas follow the brokers as they join and leave. A partition moves by an
 * ordinary reassignment, so it keeps its old replicas until the new ones are in sync. */
#ifndef REPL_CONTROLLER_BALANCE_H
#define REPL_CONTROLLER_BALANCE_H

#include "controller/decision.h"

/* A partition that is on every broker gets a replica on each new one, until it has this many. */
#define REPL__GROWN_FACTOR 3

/* Gives a broker that is about to register for the first time its share. */
void repl__welcome_broker(repl__decision *decision, int32_t broker_id);
/* Starts moving its replicas to other brokers. Returns whether it had none. */
bool repl__empty_broker(repl__decision *decision, int32_t broker_id);

#endif
