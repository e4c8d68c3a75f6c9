/* The programs that the demo starts. A failure here ends the demo. */
#ifndef DEMO_CHILD_H
#define DEMO_CHILD_H

#include <stdint.h>
#include <sys/types.h>

#include "common/text.h"

_Noreturn void die(const char *format, ...) TEXT_PRINTF(1, 2);

/* Here and below, a list of words ends with NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

void run_command(const char *const *words);

typedef struct server {
    pid_t pid; /* 0 while it is not running. */
    int port, metrics_port;
    char *page; /* Its metrics, as last read. */
    size_t page_capacity;
} server;

/* Starts repld on loopback ports, the same ones each time, and waits until it has recovered and
 * serves. */
void server_start(server *self, const char *program, const char *dir, const char *const *flags);
/* Sends the signal and waits for the end. After SIGTERM that must be a clean one. */
void server_end(server *self, int signal);

/* Pauses for a moment, and reads the metrics anew. */
void server_poll(server *self);
/* The sum of a metric's samples. */
int64_t server_metric(const server *self, const char *name);

#endif
