/* replctl recover: recovers data directories side by side, on a pool of threads. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json.h"
#include "common/signals.h"
#include "replctl/operator.h"

#define MOST_THREADS 1024
#define MOST_IO_THREADS 256 /* The limit of num.io.threads. */
#define EVENT_BYTES ((uint64_t)4 << 20)
#define EVENT_MS 250

typedef struct recovery recovery;

typedef struct directory {
    recovery *all;
    const char *path;
    repl_store *store;
    repl_progress progress, printed;
    uint64_t cut_bytes;
    bool stopping;
    int status;
} directory;

struct recovery {
    directory *dirs;
    size_t count;
    bool json;
    progress_bar bar;
};

static json begin_event(const char *event, const directory *dir)
{
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_string(&out, "event", event);
    json_string(&out, "dir", dir->path);
    return out;
}

static void end_event(json *out)
{
    json_end_object(out);
    fflush(stdout);
}

static void print_workers(json *out, const repl_store *store)
{
    json_array(out, "workers");
    repl_recovery_worker worker = {.size = sizeof worker};
    for (size_t i = 0; repl_store_worker_at(store, i, &worker, NULL) == 0; i++) {
        json_object(out, NULL);
        json_string(out, "topic", worker.partition < 0 ? NULL : worker.topic);
        json_int(out, "partition", worker.partition);
        json_int(out, "segments_remaining", (int64_t)worker.segments_remaining);
        json_int(out, "bytes_remaining", (int64_t)worker.bytes_remaining);
        json_end_object(out);
    }
    json_end_array(out);
}

static void print_progress_event(directory *dir, const repl_store *store)
{
    static const char *const phases[] = {[REPL_PHASE_LISTING] = "listing",
                                         [REPL_PHASE_SCANNING] = "scanning",
                                         [REPL_PHASE_SAVING] = "saving",
                                         [REPL_PHASE_DONE] = "done"};
    const repl_progress *now = &dir->progress;
    if (now->phase == dir->printed.phase &&
        now->bytes_done - dir->printed.bytes_done < EVENT_BYTES &&
        now->journal_bytes_done - dir->printed.journal_bytes_done < EVENT_BYTES &&
        now->elapsed_ms - dir->printed.elapsed_ms < EVENT_MS)
        return;
    dir->printed = *now;
    json out = begin_event("progress", dir);
    json_string(&out, "phase", phases[now->phase]);
    json_int(&out, "logs_total", (int64_t)now->logs_total);
    json_int(&out, "logs_remaining", (int64_t)now->logs_remaining);
    json_int(&out, "segments_total", (int64_t)now->segments_total);
    json_int(&out, "segments_remaining", (int64_t)now->segments_remaining);
    json_int(&out, "bytes_total", (int64_t)now->bytes_total);
    json_int(&out, "bytes_done", (int64_t)now->bytes_done);
    json_int(&out, "journal_bytes_total", (int64_t)now->journal_bytes_total);
    json_int(&out, "journal_bytes_done", (int64_t)now->journal_bytes_done);
    json_int(&out, "elapsed_ms", now->elapsed_ms);
    json_int(&out, "remaining_ms", now->remaining_ms);
    print_workers(&out, store);
    end_event(&out);
}

static void show_journal_bar(recovery *all)
{
    uint64_t done = 0;
    uint64_t total = 0;
    for (const directory *dir = all->dirs; dir < all->dirs + all->count; dir++) {
        done += dir->progress.journal_bytes_done;
        total += dir->progress.journal_bytes_total;
    }
    progress_show(&all->bar, "reading the journal", done, total, -1, NULL);
}

/* One bar for all directories, from the moment that all their totals are known. */
static void show_bar(recovery *all)
{
    repl_progress sum = {.remaining_ms = -1};
    for (const directory *dir = all->dirs; dir < all->dirs + all->count; dir++) {
        if (dir->store && dir->progress.phase < REPL_PHASE_SCANNING)
            return;
        sum.bytes_done += dir->progress.bytes_done;
        sum.bytes_total += dir->progress.bytes_total;
        sum.logs_remaining += dir->progress.logs_remaining;
        sum.segments_remaining += dir->progress.segments_remaining;
        if (dir->progress.remaining_ms > sum.remaining_ms && dir->progress.bytes_done)
            sum.remaining_ms = dir->progress.remaining_ms;
    }
    char detail[96];
    snprintf(detail, sizeof detail, "%" PRIu64 " log%s and %" PRIu64 " segment%s to go",
             sum.logs_remaining, plural(sum.logs_remaining), sum.segments_remaining,
             plural(sum.segments_remaining));
    if (sum.bytes_total)
        progress_show(&all->bar, "recovering", sum.bytes_done, sum.bytes_total, sum.remaining_ms,
                      sum.bytes_done < sum.bytes_total ? detail : NULL);
}

static int on_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    directory *dir = user;
    dir->progress = *progress;
    if (dir->all->json)
        print_progress_event(dir, store);
    else if (progress->journal_bytes_done < progress->journal_bytes_total)
        show_journal_bar(dir->all);
    else
        show_bar(dir->all);
    return 0;
}

static void worsen(int *status, int other)
{
    if (other > *status)
        *status = other;
}

static void report_partition(directory *dir, const repl_store_partition *partition)
{
    repl_error fault = {.size = sizeof fault};
    repl_log_info info = {.size = sizeof info};
    int rc = repl_log_status(partition->log, &fault);
    bool offline = rc && rc != REPL_EAGAIN;
    if (!offline && (!partition->cut_bytes || repl_log_describe(partition->log, &info, NULL)))
        return;
    dir->cut_bytes += partition->cut_bytes;
    if (offline)
        worsen(&dir->status, rc == REPL_ECORRUPT ? STATUS_DAMAGE : STATUS_FAILED);
    if (dir->all->json) {
        json out = begin_event(offline ? "offline" : "cut", dir);
        json_string(&out, "topic", partition->topic);
        json_int(&out, "partition", partition->partition);
        json_int(&out, "offset", offline ? fault.offset : info.end_offset);
        json_int(&out, offline ? "position" : "bytes",
                 offline ? fault.position : (int64_t)partition->cut_bytes);
        if (offline)
            json_string(&out, "message", fault.message);
        end_event(&out);
    } else if (offline) {
        print_line(stdout, "%s-%" PRId32 " is offline: %s", partition->topic, partition->partition,
                   fault.message);
    } else {
        print_line(stdout, "%s-%" PRId32 ": cut a torn tail of %s; the log ends at offset %" PRId64,
                   partition->topic, partition->partition, size_text(partition->cut_bytes).text,
                   info.end_offset);
    }
}

static void print_outcome(const directory *dir)
{
    const repl_progress *progress = &dir->progress;
    if (progress->journal_bytes_restored)
        print_line(stdout, "%s: wrote back %s of records from the journal", dir->path,
                   size_text(progress->journal_bytes_restored).text);
    if (progress->logs_offline)
        print_line(
            stdout,
            "%s: %" PRIu64 " of %" PRIu64 " partition%s could not be recovered, so it is not "
            "marked clean. Run 'replctl repair' on it before Kafka starts, or Kafka may cut "
            "those logs.",
            dir->path, progress->logs_offline, progress->logs_total, plural(progress->logs_total));
    else if (dir->status == STATUS_OK && progress->was_clean)
        print_line(stdout, "%s: was shut down cleanly; nothing to do", dir->path);
    else if (dir->status == STATUS_OK)
        print_line(stdout, "%s: recovered %" PRIu64 " partition%s, reading %s in %s; marked clean",
                   dir->path, progress->logs_total, plural(progress->logs_total),
                   size_text(progress->bytes_total).text, duration_text(progress->elapsed_ms).text);
}

/* fault is NULL if the store opened and stopped in order. */
static void finish(directory *dir, const repl_error *fault)
{
    repl_store_close(dir->store, NULL);
    dir->store = NULL;
    progress_clear(&dir->all->bar);
    /* An offline partition fails the stop too, and has been reported. */
    if (fault && dir->status == STATUS_OK)
        dir->status = command_failed(fault);
    if (!dir->all->json) {
        print_outcome(dir);
        return;
    }
    json out = begin_event("result", dir);
    json_bool(&out, "was_clean", dir->progress.was_clean);
    json_bool(&out, "clean", dir->status == STATUS_OK);
    json_int(&out, "logs", (int64_t)dir->progress.logs_total);
    json_int(&out, "logs_offline", (int64_t)dir->progress.logs_offline);
    json_int(&out, "bytes_read", (int64_t)dir->progress.bytes_done);
    json_int(&out, "journal_bytes_restored", (int64_t)dir->progress.journal_bytes_restored);
    json_int(&out, "bytes_cut", (int64_t)dir->cut_bytes);
    json_string(&out, "error", fault ? fault->message : NULL);
    end_event(&out);
}

static void advance(directory *dir, bool interrupted)
{
    repl_error err = {.size = sizeof err};
    int rc = dir->stopping ? 0 : repl_store_status(dir->store, &err);
    if (rc == REPL_EAGAIN && interrupted)
        repl_store_stop(dir->store, NULL);
    if (!rc && !dir->stopping) {
        dir->stopping = true;
        progress_clear(&dir->all->bar);
        repl_store_partition partition = {.size = sizeof partition};
        for (size_t i = 0; repl_store_partition_at(dir->store, i, &partition, NULL) == 0; i++)
            report_partition(dir, &partition);
    }
    if (!rc)
        rc = repl_store_stop(dir->store, &err);
    if (rc == REPL_ECANCELED && interrupted)
        snprintf(err.message, sizeof err.message,
                 "%s: interrupted; the work so far is kept, and the next run goes on from there",
                 dir->path);
    if (rc != REPL_EAGAIN)
        finish(dir, rc ? &err : NULL);
}

static int drive(recovery *all, repl_host *host, repl_error *failure)
{
    for (directory *dir = all->dirs; dir < all->dirs + all->count; dir++) {
        repl_error err = {.size = sizeof err};
        const repl_store_options options = {.size = sizeof options,
                                            .flags = REPL_STORE_RECOVER_ONLY,
                                            .progress = on_progress,
                                            .user = dir};
        if (repl_store_open(repl_host_engine(host), dir->path, &options, &dir->store, &err))
            finish(dir, &err);
    }
    for (;;) {
        bool busy = false;
        for (directory *dir = all->dirs; dir < all->dirs + all->count; dir++) {
            if (dir->store)
                advance(dir, signals_count() > 0);
            busy = busy || dir->store;
        }
        int rc = busy ? repl_host_turn(host, -1, failure) : 0;
        if (!busy || (rc && rc != REPL_EEND))
            return rc;
    }
}

static int run(recovery *all, int threads)
{
    /* The broker's own settings are not known here, so nothing is given time to expire. */
    char settings[256];
    snprintf(settings, sizeof settings,
             "num.recovery.threads.per.data.dir=%d\nnum.io.threads=%d\n"
             "log.retention.check.interval.ms=2147483647\nproducer.id.expiration.ms=2147483647",
             threads, threads < MOST_IO_THREADS ? threads : MOST_IO_THREADS);
    repl_error err = {.size = sizeof err};
    repl_host *host = NULL;
    if (operator_host(&all->bar, settings, &host, &err))
        return command_failed(&err);
    signals_stop_host(host);
    int status = drive(all, host, &err) ? command_failed(&err) : STATUS_OK;
    for (directory *dir = all->dirs; dir < all->dirs + all->count; dir++) {
        repl_store_close(dir->store, NULL);
        worsen(&status, dir->status);
    }
    signals_stop_host(NULL);
    repl_host_close(host, NULL);
    return status;
}

int command_recover(int argc, char **argv)
{
    recovery all = {0};
    int64_t threads = sysconf(_SC_NPROCESSORS_ONLN);
    threads = threads < 4 ? 4 : threads > 32 ? 32 : threads;
    const flag flags[] = {
        {"--threads", "N", "recover that many logs at once (default: one for each core, 4 to 32)",
         .number = &threads, .least = 1, .most = MOST_THREADS},
        {"--json", NULL, "print progress and results as one object a line", .on = &all.json},
        {0},
    };
    const usage spec = {.name = "replctl recover",
                        .operands = "DIR...",
                        .summary = "Recovers a stopped broker's data directories and marks them "
                                   "clean, so that Kafka starts at once.",
                        .notes = "A torn tail is cut. Damage to synced data cuts nothing: see "
                                 "'replctl repair'.",
                        .example = "--threads 8 kafka-logs",
                        .flags = flags,
                        .least_operands = 1,
                        .most_operands = ANY_OPERANDS};
    int count;
    int status = flags_parse(&spec, argc, argv, &count);
    if (status != FLAGS_GO_ON)
        return status;
    all.count = (size_t)count;
    all.dirs = calloc(all.count, sizeof *all.dirs);
    if (!all.dirs) {
        print_line(stderr, "replctl: out of memory");
        return STATUS_FAILED;
    }
    for (size_t i = 0; i < all.count; i++)
        all.dirs[i] = (directory){.all = &all, .path = argv[i + 1]};
    status = run(&all, (int)threads);
    free(all.dirs);
    return status;
}
