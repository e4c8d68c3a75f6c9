/* The transaction coordinator, for repl__coordinator_open. Start reading at txn.h. */
#ifndef REPL_COORDINATOR_TXN_MACHINE_H
#define REPL_COORDINATOR_TXN_MACHINE_H

#include "coordinator/runtime.h"

extern const repl__state_machine repl__txn_machine;

#endif
