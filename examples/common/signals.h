/* SIGINT and SIGTERM, for a program with one host. */
#ifndef EXAMPLES_COMMON_SIGNALS_H
#define EXAMPLES_COMMON_SIGNALS_H

#include <librepl/host.h>

/* From now on they stop the host, and are counted. Call it with NULL before closing the host. */
void signals_stop_host(repl_host *host);
/* SIGHUP then reloads that host. */
void signals_reload_on_hangup(void);
/* How many times a stop was asked for. */
unsigned signals_count(void);

#endif
