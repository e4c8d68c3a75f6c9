#include "report.h"

#include <inttypes.h>
#include <stdarg.h>

#include "common/loop.h"

#define COMPLAINTS_PER_SECOND 10

void report_message(void *user, int32_t level, const char *text)
{
    reporter *out = user;
    const char *label = level == REPL_LEVEL_ERROR     ? "error: "
                        : level == REPL_LEVEL_WARNING ? "warning: "
                                                      : "";
    progress_clear(&out->bar);
    print_line(stderr, "repld: %s%s", label, text);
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

void report_client(reporter *out, const char *host, int32_t port, const char *problem)
{
    int64_t now_ms = loop_now_ms();
    if (now_ms - out->window_start_ms >= 1000) {
        out->window_start_ms = now_ms;
        out->complaints_in_window = 0;
    }
    if (out->complaints_in_window++ < COMPLAINTS_PER_SECOND)
        report(out, REPL_LEVEL_WARNING, "closing the connection with %s port %" PRId32 ": %s", host,
               port, problem);
}

int report_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    (void)store;
    reporter *out = user;
    out->recovery = *progress;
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
    if (progress->phase == REPL_PHASE_DONE)
        progress_end(&out->bar);
    return 0;
}
