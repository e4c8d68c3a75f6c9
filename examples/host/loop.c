#include "loop.h"

#include <limits.h>

void repl__alarm_stop(repl__loop *loop, repl__alarm *alarm)
{
    repl__alarm **place = &loop->alarms;
    while (*place && *place != alarm)
        place = &(*place)->next;
    if (*place)
        *place = alarm->next;
}

void repl__alarm_start(repl__loop *loop, repl__alarm *alarm, int64_t delay_ms)
{
    repl__alarm_stop(loop, alarm);
    alarm->due_ms = repl__host_now_ms() + delay_ms;
    repl__alarm **place = &loop->alarms;
    while (*place && (*place)->due_ms <= alarm->due_ms)
        place = &(*place)->next;
    alarm->next = *place;
    *place = alarm;
}

void repl__loop_fire_alarm(repl__loop *loop)
{
    repl__alarm *alarm = loop->alarms;
    if (!alarm || alarm->due_ms > repl__host_now_ms())
        return;
    loop->alarms = alarm->next;
    alarm->fire(alarm);
}

static int64_t sooner(int64_t a_ms, int64_t b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

int repl__loop_timeout_ms(const repl__loop *loop, int64_t most_wait_ms)
{
    int64_t wait_ms = sooner(most_wait_ms, repl_engine_timeout_ms(loop->engine));
    if (loop->alarms) {
        int64_t left_ms = loop->alarms->due_ms - repl__host_now_ms();
        wait_ms = sooner(wait_ms, left_ms > 0 ? left_ms : 0);
    }
    return wait_ms > INT_MAX ? INT_MAX : (int)wait_ms;
}
