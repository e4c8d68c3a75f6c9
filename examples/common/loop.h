/* An epoll loop that drives one engine: its timers, jobs, events and connections. It dials, reads
 * and writes every repl_conn, and can watch other descriptors and timers too. */
#ifndef EXAMPLES_COMMON_LOOP_H
#define EXAMPLES_COMMON_LOOP_H

#include <librepl/conn.h>
#include <stdbool.h>

typedef struct loop loop;

/* threads run the jobs of an engine with REPL_ENV_HOST_JOBS. Ignores SIGPIPE for the process,
 * because sendfile cannot be told to. NULL with errno set on failure. */
loop *loop_new(repl_engine *engine, size_t threads);
/* Close the engine's handles first: this finishes their jobs and closes every socket. Accepts
 * NULL. */
void loop_free(loop *io);

/* Waits for something to happen, for at most most_wait_ms (-1: no limit), and handles it.
 * Returns 0 or an errno value. Check your own condition between turns. */
int loop_turn(loop *io, int64_t most_wait_ms);

/* Sees each event first, and must leave those about connections to the loop. It may call the
 * library. */
void loop_on_event(loop *io, void (*handle)(void *context, const repl_event *event), void *context);

/* From now on SIGTERM and SIGINT only end the turn and are counted. Returns 0 or an errno value. */
int loop_catch_signals(loop *io);
unsigned loop_signal_count(const loop *io);

int64_t loop_now_ms(void);

/* Another descriptor to wait for. Zero it, then set fd and ready. */
typedef struct loop_watch {
    int fd;
    void (*ready)(struct loop_watch *watch, uint32_t events); /* EPOLLIN, EPOLLOUT, EPOLLERR... */
    void *context;
    /* Private. */
    uint32_t events;
    bool added;
} loop_watch;

/* Starts or changes the wait, which is level-triggered. Returns 0 or an errno value. */
int loop_watch_set(loop *io, loop_watch *watch, uint32_t events);
/* Call it before closing the descriptor. The watch may then be freed, even from a callback. */
void loop_watch_remove(loop *io, loop_watch *watch);

/* For the few timeouts of a host. Zero it, then set fire. It fires once. */
typedef struct loop_timer {
    void (*fire)(struct loop_timer *timer);
    void *context;
    /* Private. */
    struct loop_timer *next;
    int64_t due_ms;
} loop_timer;

void loop_timer_start(loop *io, loop_timer *timer, int64_t delay_ms);
void loop_timer_stop(loop *io, loop_timer *timer);

/* Takes over a connected, non-blocking socket and moves conn's bytes through it. If that fails, it
 * closes the socket and reports conn as lost. */
void loop_adopt(loop *io, int fd, repl_conn *conn);
/* How many sockets serve connections with this repl_conn_host now; NULL counts all. */
size_t loop_socket_count(const loop *io, const char *host);

#endif
