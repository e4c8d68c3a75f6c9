/* Waiting for descriptors: on epoll (poller_epoll.c), or on poll (poller_poll.c). Functions that
 * return an int return 0 or an errno value. */
#ifndef HOST_POLLER_H
#define HOST_POLLER_H

#include "support.h"

#define WATCH_IN 1U
#define WATCH_OUT 2U
#define WATCH_BROKEN 4U /* An error or a hang-up, which is reported whatever is asked for. */

/* Zero it, then set fd and ready. */
typedef struct repl__watch {
    int fd;
    void (*ready)(struct repl__watch *watch, uint32_t events);
    void *context;
    /* Private. */
    uint32_t events;
    size_t index;
    bool added;
} repl__watch;

typedef struct repl__poller repl__poller;

int repl__poller_new(repl__poller **out);
void repl__poller_free(repl__poller *poller); /* Accepts NULL. */

/* Starts or changes the wait, which is level-triggered. */
int repl__poller_set(repl__poller *poller, repl__watch *watch, uint32_t events);
/* Call it before closing the descriptor. The watch may then be freed, even from a callback. */
void repl__poller_remove(repl__poller *poller, repl__watch *watch);

/* Calls the watches that are ready, after waiting at most timeout_ms (-1: no limit) for one. */
int repl__poller_wait(repl__poller *poller, int timeout_ms);

/* A descriptor for another loop to wait on. Each repl__poller_arm makes it readable as soon as a
 * wait with that timeout would end, and does nothing while no one has asked for it. */
int repl__poller_descriptor(repl__poller *poller, int *fd);
int repl__poller_arm(repl__poller *poller, int timeout_ms);

#endif
