/* Which directory holds a replica, and what follows when one fails or is cordoned. */
#ifndef REPL_CONTROLLER_DIRECTORIES_H
#define REPL_CONTROLLER_DIRECTORIES_H

#include "controller/decision.h"

/* What a registered broker's heartbeat says. A null cordoned list says nothing. */
int repl__report_directories(repl__decision *decision, int32_t broker_id, repl__uuid_array offline,
                             repl__uuid_array cordoned);

#endif
