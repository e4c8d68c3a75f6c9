/* Findings and progress. */
#include "inspect/verifier.h"

#include <stdarg.h>
#include <stdio.h>

#define PROGRESS_BYTES ((uint64_t)8 << 20)

void repl__audit_report(repl__audit *audit, repl__audit_log *log, repl_finding finding,
                        const char *format, ...)
{
    if (audit->only_path && finding.severity != REPL_FINDING_UNREADABLE &&
        strcmp(repl__path_name(finding.path), repl__path_name(audit->only_path)) != 0)
        return;
    /* A hole in a Raft log is worse than a log that will not load: the quorum has the cure. */
    if (log && log->is_metadata)
        finding.remedy = NULL;
    if (log && finding.remedy)
        log->planned = true;
    repl_verify_summary *summary = &audit->summary;
    summary->notes += finding.severity == REPL_FINDING_NOTE;
    summary->damaged += finding.severity == REPL_FINDING_DAMAGE;
    summary->unreadable += finding.severity == REPL_FINDING_UNREADABLE;
    summary->remedies += finding.remedy != NULL;
    summary->damage_left += finding.severity == REPL_FINDING_DAMAGE && !finding.remedy;
    if (!audit->options.finding)
        return;
    char message[640];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    finding.size = sizeof finding;
    finding.message = message;
    repl__callback_begin(audit->engine);
    audit->options.finding(audit->options.user, &finding);
    repl__callback_end(audit->engine);
}

int repl__audit_report_error(repl__audit *audit, repl__audit_log *log, repl_finding finding,
                             const repl_error *cause, repl_error *err)
{
    if (cause->code == REPL_ENOMEM || cause->code == REPL_ECANCELED)
        return repl__error_copy(err, cause);
    if (cause->code == REPL_ENOTFOUND) {
        repl__audit_report(audit, log, REPL__FINDING(REPL_FINDING_NOTE, "vanished", finding.path),
                           "a file went away while it was being checked");
        return 0;
    }
    if (cause->code != REPL_ECORRUPT && cause->code != REPL_ELIMIT)
        finding = REPL__FINDING(REPL_FINDING_UNREADABLE, "unreadable", finding.path);
    const char *message = cause->message;
    size_t path_length = strlen(finding.path);
    if (strncmp(message, finding.path, path_length) == 0)
        message += path_length + strspn(message + path_length, ":, ");
    repl__audit_report(audit, log, finding, "%s", message);
    return 0;
}

int repl__audit_count_bytes(repl__audit *audit, uint64_t bytes, repl_error *err)
{
    repl_progress *progress = &audit->progress;
    audit->summary.length_bytes += bytes;
    /* A live log may have grown since it was measured. */
    progress->bytes_done = REPL__MIN(progress->bytes_done + bytes, progress->bytes_total);
    if (!audit->options.progress ||
        (bytes && audit->summary.length_bytes - audit->reported_bytes < PROGRESS_BYTES))
        return 0;
    audit->reported_bytes = audit->summary.length_bytes;
    progress->elapsed_ms = repl__now_ms(audit->engine) - audit->began_ms;
    double left = (double)(progress->bytes_total - progress->bytes_done);
    progress->remaining_ms =
        progress->bytes_done
            ? (int64_t)((double)progress->elapsed_ms * left / (double)progress->bytes_done)
            : -1;
    repl__callback_begin(audit->engine);
    int cancel = audit->options.progress(audit->options.user, progress);
    repl__callback_end(audit->engine);
    if (cancel && progress->phase != REPL_PHASE_DONE)
        return repl__fail(err, REPL_ECANCELED, "the check was canceled");
    return 0;
}

int repl__audit_foreign_file(repl__audit *audit, const char *path, repl_error *err)
{
    if (!audit->options.check_file)
        return REPL_EEND;
    repl_error cause = REPL__ERROR_INIT;
    repl__callback_begin(audit->engine);
    int rc = audit->options.check_file(audit->options.user, path, &cause);
    repl__callback_end(audit->engine);
    if (!rc || rc == REPL_EEND)
        return rc;
    cause.code = rc;
    return repl__audit_report_error(
        audit, NULL, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path), &cause, err);
}

int repl__ranges_add(repl__offset_ranges *ranges, const repl_allocator *mem, int64_t first,
                     int64_t last, repl_error *err)
{
    if (repl__grow(mem, &ranges->items, &ranges->capacity, ranges->count + 1,
                   sizeof *ranges->items))
        return repl__fail_memory(err);
    ranges->items[ranges->count++] = (repl__offset_range){first, last};
    return 0;
}
