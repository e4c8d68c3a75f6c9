#include "report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <syslog.h>
#include <time.h>

#include "common/clock.h"
#include "service.h"

#define NOTIFY_INTERVAL_MS 500
/* A recovery that moves keeps a service manager from timing the start out. */
#define RECOVERY_GRACE_USEC 90000000

/* The journal wants a priority in front of a line, and every other reader the time. */
static void print_stamped(const reporter *out, int priority, const char *label, const char *text)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (out->has_journal)
        print_line(stderr, "<%d>%s%s", priority, label, text);
    else
        print_line(stderr, "%s %s%s",
                   time_text((int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000).text, label, text);
}

static void print_progress(void *user, const char *line)
{
    print_stamped(user, LOG_INFO, "", line);
}

void report_init(reporter *out)
{
    *out = (reporter){.bar = {.print = print_progress, .user = out},
                      .has_journal = service_has_journal()};
}

void report_message(void *user, int32_t level, const char *text)
{
    reporter *out = user;
    progress_clear(&out->bar);
    if (level == REPL_LEVEL_ERROR)
        print_stamped(out, LOG_ERR, "repld: error: ", text);
    else if (level == REPL_LEVEL_WARNING)
        print_stamped(out, LOG_WARNING, "repld: warning: ", text);
    else
        print_stamped(out, LOG_INFO, "repld: ", text);
}

void report_state(reporter *out, const char *state)
{
    int os_errno = service_notify(false, "%s", state);
    if (os_errno)
        report(out, REPL_LEVEL_WARNING, "cannot write to NOTIFY_SOCKET: %s", strerror(os_errno));
}

void report(reporter *out, int32_t level, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    report_message(out, level, text);
}

int report_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    (void)store;
    reporter *out = user;
    if (progress->journal_bytes_done < progress->journal_bytes_total)
        progress_show(&out->bar, "reading the journal", progress->journal_bytes_done,
                      progress->journal_bytes_total, -1, NULL);
    if (progress->phase == REPL_PHASE_DONE && progress->journal_bytes_restored)
        report(out, REPL_LEVEL_INFO, "wrote back %s of records from the journal",
               size_text(progress->journal_bytes_restored).text);
    if (progress->phase == REPL_PHASE_DONE && progress->bytes_total == 0)
        progress_clear(&out->bar);
    if (progress->bytes_total == 0)
        return 0;
    char detail[96];
    (void)snprintf(detail, sizeof detail, "%" PRIu64 " logs and %" PRIu64 " segments left",
                   progress->logs_remaining, progress->segments_remaining);
    progress_show(&out->bar, "recovering", progress->bytes_done, progress->bytes_total,
                  progress->remaining_ms, detail);
    int64_t now_ms = clock_now_ms();
    if (!out->notified_ms || now_ms - out->notified_ms >= NOTIFY_INTERVAL_MS ||
        progress->phase == REPL_PHASE_DONE) {
        out->notified_ms = now_ms;
        (void)service_notify(true, "STATUS=recovering: %s of %s, %s\nEXTEND_TIMEOUT_USEC=%d",
                             size_text(progress->bytes_done).text,
                             size_text(progress->bytes_total).text, detail, RECOVERY_GRACE_USEC);
    }
    if (progress->phase == REPL_PHASE_DONE)
        progress_end(&out->bar);
    return 0;
}
