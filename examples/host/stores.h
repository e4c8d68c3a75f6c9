/* Object stores by URL. To add a scheme, give it a branch in repl_host_open_tier. */
#ifndef HOST_STORES_H
#define HOST_STORES_H

#include "support.h"

/* Ends the requests of every store, and frees them. */
void repl__stores_close(repl_host *host);

#endif
