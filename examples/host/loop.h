/* What the parts of a host run on: watches on descriptors, alarms, and a way back to the owner
 * thread for work that would block it. */
#ifndef HOST_LOOP_H
#define HOST_LOOP_H

#include "poller.h"
#include "pool.h"

/* For the few timeouts of a host: they are kept in a list. Zero it, then set fire. */
typedef struct repl__alarm {
    void (*fire)(struct repl__alarm *alarm);
    void *context;
    /* Private. */
    struct repl__alarm *next;
    int64_t due_ms;
} repl__alarm;

typedef struct repl__loop {
    repl_engine *engine;
    repl__reporter out;
    repl__poller *poller;
    /* For name lookups and the like. Apart from the job threads, so that they delay no fsync. */
    repl__pool *errands;
    repl__alarm *alarms; /* Soonest first. */
} repl__loop;

/* It fires once. */
void repl__alarm_start(repl__loop *loop, repl__alarm *alarm, int64_t delay_ms);
void repl__alarm_stop(repl__loop *loop, repl__alarm *alarm);

/* Fires one alarm that is due, so that one that restarts itself cannot hold up the sockets. */
void repl__loop_fire_alarm(repl__loop *loop);
/* How long a wait may last before an alarm or the engine is due; -1 is no limit, in both. */
int repl__loop_timeout_ms(const repl__loop *loop, int64_t most_wait_ms);

#endif
