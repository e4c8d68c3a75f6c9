/* The group coordinator: a state machine over __consumer_offsets. Start reading at group.h. */
#ifndef REPL_COORDINATOR_GROUP_MACHINE_H
#define REPL_COORDINATOR_GROUP_MACHINE_H

#include "coordinator/runtime.h"

extern const repl__state_machine repl__group_machine;

#endif
