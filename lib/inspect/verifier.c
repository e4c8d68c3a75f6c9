/* Findings and progress. */
#include "inspect/verifier.h"

#include <stdarg.h>
#include <stdio.h>

#define PROGRESS_BYTES ((uint64_t)8 << 20)
#define TEXT_BYTES 1024

static bool loses_records(const repl_finding *finding)
{
    static const char *const kinds[] = {"bad-batch", "gap", "missing-records", "missing-partition",
                                        "doubted-end"};
    for (size_t i = 0; i < REPL__COUNT(kinds); i++) {
        if (strcmp(finding->kind, kinds[i]) == 0)
            return true;
    }
    return false;
}

/* Adds the reason for the log's policy to the remedy, or to the message where it allows none. */
static void apply_policy(repl__verified_log *log, repl_finding *finding, char *message,
                         char *remedy)
{
    const repl__loss_choice *choice = &log->choice;
    if (finding->last_offset >= 0 && finding->last_offset < log->snapshot_end) {
        log->starts_at_snapshot = true;
        finding->remedy = "begin the log at its snapshot, which holds these records, and keep the "
                          "part before it aside";
        return;
    }
    log->loses_records = true;
    if (choice->policy == REPL__REFUSE) {
        size_t length = strlen(message);
        (void)snprintf(message + length, TEXT_BYTES - length, "; %s", choice->reason);
        log->refused = true;
        finding->remedy = NULL;
    } else if (choice->reason) {
        (void)snprintf(remedy, TEXT_BYTES, "%s: %s",
                       repl__verify_cuts(log) ? finding->remedy : "end the log at its first loss",
                       choice->reason);
        finding->remedy = remedy;
    }
}

void repl__verify_report(repl__verifier *verifier, repl__verified_log *log, repl_finding finding,
                         const char *format, ...)
{
    if (verifier->only_path && finding.severity != REPL_FINDING_UNREADABLE &&
        strcmp(repl__path_name(finding.path), repl__path_name(verifier->only_path)) != 0)
        return;
    char message[TEXT_BYTES];
    char remedy[TEXT_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (log && loses_records(&finding))
        apply_policy(log, &finding, message, remedy);
    if (log && log->is_metadata &&
        (loses_records(&finding) || strcmp(finding.kind, "bad-field") == 0))
        verifier->cluster.fault_is_reported = true;
    verifier->file_remedies += !log && finding.remedy;
    if (log && finding.remedy)
        log->planned = true;
    repl_verify_summary *summary = &verifier->summary;
    summary->notes += finding.severity == REPL_FINDING_NOTE;
    summary->damaged += finding.severity == REPL_FINDING_DAMAGE;
    summary->unreadable += finding.severity == REPL_FINDING_UNREADABLE;
    summary->remedies += finding.remedy != NULL;
    summary->damage_left += finding.severity == REPL_FINDING_DAMAGE && !finding.remedy;
    if (!verifier->options.finding)
        return;
    finding.size = sizeof finding;
    finding.message = message;
    repl__callback_begin(verifier->engine);
    verifier->options.finding(verifier->options.user, &finding);
    repl__callback_end(verifier->engine);
}

int repl__verify_report_error(repl__verifier *verifier, repl__verified_log *log,
                              repl_finding finding, const repl_error *cause, repl_error *err)
{
    if (cause->code == REPL_ENOMEM || cause->code == REPL_ECANCELED)
        return repl__error_copy(err, cause);
    if (cause->code == REPL_ENOTFOUND) {
        repl__verify_report(verifier, log,
                            REPL__FINDING(REPL_FINDING_NOTE, "vanished", finding.path),
                            "a file went away while it was being checked");
        return 0;
    }
    if (cause->code != REPL_ECORRUPT && cause->code != REPL_ELIMIT)
        finding = REPL__FINDING(REPL_FINDING_UNREADABLE, "unreadable", finding.path);
    const char *message = cause->message;
    size_t path_length = strlen(finding.path);
    if (strncmp(message, finding.path, path_length) == 0)
        message += path_length + strspn(message + path_length, ":, ");
    repl__verify_report(verifier, log, finding, "%s", message);
    return 0;
}

int repl__verify_count_bytes(repl__verifier *verifier, uint64_t bytes, repl_error *err)
{
    repl_progress *progress = &verifier->progress;
    verifier->summary.length_bytes += bytes;
    /* A live log may have grown since it was measured. */
    progress->bytes_done = REPL__MIN(progress->bytes_done + bytes, progress->bytes_total);
    if (!verifier->options.progress ||
        (bytes && verifier->summary.length_bytes - verifier->reported_bytes < PROGRESS_BYTES))
        return 0;
    verifier->reported_bytes = verifier->summary.length_bytes;
    progress->elapsed_ms = repl__now_ms(verifier->engine) - verifier->began_ms;
    double left = (double)(progress->bytes_total - progress->bytes_done);
    progress->remaining_ms =
        progress->bytes_done
            ? (int64_t)((double)progress->elapsed_ms * left / (double)progress->bytes_done)
            : -1;
    repl__callback_begin(verifier->engine);
    int cancel = verifier->options.progress(verifier->options.user, progress);
    repl__callback_end(verifier->engine);
    if (cancel && progress->phase != REPL_PHASE_DONE)
        return repl__fail(err, REPL_ECANCELED, "the check was canceled");
    return 0;
}

int repl__verify_foreign_file(repl__verifier *verifier, const char *path, repl_error *err)
{
    if (!verifier->options.check_file)
        return REPL_EEND;
    repl_error cause = REPL__ERROR_INIT;
    repl__callback_begin(verifier->engine);
    int rc = verifier->options.check_file(verifier->options.user, path, &cause);
    repl__callback_end(verifier->engine);
    if (!rc || rc == REPL_EEND)
        return rc;
    cause.code = rc;
    return repl__verify_report_error(
        verifier, NULL, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path), &cause, err);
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
