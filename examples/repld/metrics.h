/* The library's counters as Prometheus text. */
#ifndef REPLD_METRICS_H
#define REPLD_METRICS_H

#include <librepl/node.h>
#include <stdio.h>

void metrics_print(FILE *out, const repl_node *node, const repl_progress *recovery);

#endif
