/* The library's counters as Prometheus text. */
#ifndef HOST_METRICS_H
#define HOST_METRICS_H

#include <librepl/node.h>
#include <stdio.h>

void repl__metrics_print(FILE *out, const repl_node *node, const repl_progress *recovery);

#endif
