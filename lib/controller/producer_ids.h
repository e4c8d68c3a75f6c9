/* Producer ids, which are handed to brokers in blocks and never twice. */
#ifndef REPL_CONTROLLER_PRODUCER_IDS_H
#define REPL_CONTROLLER_PRODUCER_IDS_H

#include "controller/decision.h"

/* Makes sure that no id below this one is handed out. */
int repl__skip_producer_ids(repl__decision *decision, int64_t next_id);

#endif
