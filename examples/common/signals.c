#include "common/signals.h"

#include <signal.h>
#include <stdatomic.h>

#include "common/clock.h"

/* timeout(1) and others signal the process and then its group, and mean one request by that. */
#define ECHO_MS 1000

static repl_host *_Atomic target;
static atomic_uint count;

/* The host's threads block every signal, and this handler the others, so it never overlaps. */
static void on_signal(int number)
{
    static int64_t first_ms;
    repl_host *host = target;
    if (number == SIGHUP) {
        if (host)
            repl_host_reload(host);
        return;
    }
    if (count == 0)
        first_ms = clock_now_ms();
    if (count == 0 || clock_now_ms() - first_ms >= ECHO_MS)
        count++;
    if (host)
        repl_host_stop(host);
}

static void catch_signal(int number)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void signals_stop_host(repl_host *host)
{
    target = host;
    if (!host)
        return;
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
}

void signals_reload_on_hangup(void)
{
    catch_signal(SIGHUP);
}

unsigned signals_count(void)
{
    return count;
}
