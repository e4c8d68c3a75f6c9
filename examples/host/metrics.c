#include "metrics.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* One whose name ends in _total is a counter, and any other a gauge. */
typedef struct metric {
    const char *name;
    const char *help;
    int64_t value;
} metric;

static void print_heading(FILE *out, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    bool is_counter = suffix && !strcmp(suffix, "_total");
    (void)fprintf(out, "# HELP repl_%s %s\n# TYPE repl_%s %s\n", name, help, name,
                  is_counter ? "counter" : "gauge");
}

static void print_all(FILE *out, const metric *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        print_heading(out, metrics[i].name, metrics[i].help);
        (void)fprintf(out, "repl_%s %" PRId64 "\n", metrics[i].name, metrics[i].value);
    }
}

static void print_recovery(FILE *out, const repl_node *node, const repl_progress *now)
{
    const metric metrics[] = {
        {"recovery_phase", "1 listing, 2 scanning, 3 saving, 4 done.", now->phase},
        {"recovery_logs_remaining", "Logs still to recover.", (int64_t)now->logs_remaining},
        {"recovery_segments_remaining", "Segments still to scan.",
         (int64_t)now->segments_remaining},
        {"recovery_bytes", "Bytes that recovery has to scan in all.", (int64_t)now->bytes_total},
        {"recovery_done_bytes", "Bytes scanned so far.", (int64_t)now->bytes_done},
        {"recovery_journal_bytes", "Bytes of the journal that a crash left.",
         (int64_t)now->journal_bytes_total},
        {"recovery_journal_done_bytes", "Bytes of it read so far.",
         (int64_t)now->journal_bytes_done},
        {"recovery_journal_restored_bytes", "Bytes written back from it.",
         (int64_t)now->journal_bytes_restored},
        {"recovery_remaining_ms", "Estimated time left, or -1.", now->remaining_ms},
    };
    print_all(out, metrics, COUNT(metrics));
    print_heading(out, "recovery_worker_segments_remaining", "Segments left in a worker's log.");
    repl_recovery_worker worker = {.size = sizeof worker};
    repl_node_dir dir = {.size = sizeof dir};
    for (size_t at = 0, number = 0; repl_node_dir_at(node, at, &dir, NULL) == 0; at++)
        for (size_t i = 0; repl_store_worker_at(dir.store, i, &worker, NULL) == 0; i++)
            (void)fprintf(out,
                          "repl_recovery_worker_segments_remaining{worker=\"%zu\"} %" PRIu64 "\n",
                          number++, worker.segments_remaining);
}

static void print_dirs(FILE *out, const repl_node *node)
{
    repl_node_dir dir = {.size = sizeof dir};
    print_heading(out, "dir_offline", "1 if the directory at this place in log.dirs has failed.");
    for (size_t i = 0; repl_node_dir_at(node, i, &dir, NULL) == 0; i++)
        (void)fprintf(out, "repl_dir_offline{dir=\"%zu\"} %d\n", i,
                      (dir.flags & REPL_DIR_OFFLINE) != 0);
    print_heading(out, "dir_partitions", "Partitions with a log in it.");
    for (size_t i = 0; repl_node_dir_at(node, i, &dir, NULL) == 0; i++)
        (void)fprintf(out, "repl_dir_partitions{dir=\"%zu\"} %" PRIu64 "\n", i,
                      dir.partition_count);
}

static void print_node(FILE *out, const repl_node_stats *now)
{
    const struct {
        const char *name;
        const char *help;
        uint64_t value;
    } rows[] = {
        {"state", "1 starting, 2 running, 3 stopping.", now->state},
        {"connections", "Accepted connections that are open.", now->connections},
        {"partitions", "Partitions with a log here.", now->partitions},
        {"leaders", "Partitions led here.", now->leaders},
        {"under_replicated", "Led partitions with a replica out of sync.", now->under_replicated},
        {"under_min_isr", "Led partitions below min.insync.replicas.", now->under_min_isr},
        {"failed_partitions", "Partitions that are offline or stopped.", now->failed},
        {"max_lag", "The largest lag of any partition, in offsets.", now->max_lag},
        {"fetch_sessions", "Fetch sessions held.", now->sessions},
        {"fetch_session_partitions", "Partitions in those sessions.", now->session_partitions},
        {"fetch_session_evictions_total", "Sessions evicted.", now->session_evictions},
        {"fetch_session_drifts_total", "Drift found by full fetches.", now->session_drifts},
        {"full_fetches_total", "Full fetches served.", now->full_fetches},
        {"incremental_fetches_total", "Incremental fetches served.", now->incremental_fetches},
        {"full_fetch_request_bytes", "Size of the last full fetch sent.", now->full_fetch_bytes},
        {"last_fetch_request_bytes", "Size of the last fetch sent.", now->last_fetch_bytes},
        {"requests_total", "Requests received.", now->requests},
        {"bad_requests_total", "Connections closed for bad input.", now->bad_requests},
        {"received_bytes_total", "Bytes read from accepted connections.", now->received_bytes},
        {"sent_bytes_total", "Bytes written to them.", now->sent_bytes},
        {"produced_bytes_total", "Record bytes from producers.", now->produced_bytes},
        {"consumed_bytes_total", "Record bytes to consumers.", now->consumed_bytes},
        {"replicated_in_bytes_total", "Record bytes from a source.", now->replicated_in_bytes},
        {"replicated_out_bytes_total", "Record bytes to followers.", now->replicated_out_bytes},
        {"isr_expands_total", "Replicas that joined an ISR.", now->isr_expands},
        {"isr_shrinks_total", "Times that an ISR shrank.", now->isr_shrinks},
        {"truncations_total", "Cuts made to match a leader.", now->truncations},
        {"groups", "Groups coordinated here.", now->groups},
        {"group_offsets", "Offsets that they have committed.", now->group_offsets},
        {"max_group_lag", "The largest lag of any of them, in offsets.", now->max_group_lag},
        {"transactional_ids", "Transactional ids coordinated here.", now->transactional_ids},
        {"open_transactions", "Their transactions that are not complete.", now->open_transactions},
        {"oldest_transaction_ms", "The age of the oldest of those.", now->oldest_transaction_ms},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        print_all(out, &(metric){rows[i].name, rows[i].help, (int64_t)rows[i].value}, 1);
}

static void print_backup(FILE *out, const repl_node_stats *now)
{
    const metric metrics[] = {
        {"backup_age_ms", "How far the tier may be behind, or -1.", now->backup_age_ms},
        {"source_silence_ms", "Since a mirror's source last answered, or -1.",
         now->source_silence_ms},
        {"source_refusals", "Topics, ACLs and groups that a mirror may not read.",
         (int64_t)now->source_refusals},
        {"missed_offsets_total", "Offsets that expired before a mirror copied them.",
         (int64_t)now->missed_offsets},
        {"tail_objects", "Tail objects in the tier.", (int64_t)now->tail_objects},
        {"tail_uploads_total", "Tail objects uploaded.", (int64_t)now->tail_uploads},
        {"upload_errors_total", "Uploads of tails or segments that failed.",
         (int64_t)now->upload_errors},
    };
    print_all(out, metrics, COUNT(metrics));
}

static metric partition_metric(const repl_node_partition *now, size_t column)
{
    const metric metrics[] = {
        {"partition_role", "0 none, 1 leader, 2 follower, 3 mirror, 4 failed.", now->role},
        {"partition_leader_epoch", "The leader's epoch.", now->leader_epoch},
        {"partition_replicas", "Replicas known.", now->replica_count},
        {"partition_in_sync_replicas", "Replicas in the ISR.", now->isr_count},
        {"partition_start_offset", "The first offset held.", now->start_offset},
        {"partition_end_offset", "The offset of the next record.", now->end_offset},
        {"partition_high_watermark", "Records below it are committed.", now->high_watermark},
        {"partition_durable_offset", "Records below it are synced.", now->durable_offset},
        {"partition_lag", "Offsets behind the source, or of the slowest follower.", now->lag},
        {"partition_uploaded_offset", "Records below it are in the tier, or -1.",
         now->uploaded_offset},
        {0},
    };
    return metrics[column];
}

/* Topic names need no escaping: the library admits none that would. */
static void print_partitions(FILE *out, const repl_node *node)
{
    repl_node_partition now = {.size = sizeof now};
    for (size_t column = 0; partition_metric(&now, column).name; column++) {
        metric kind = partition_metric(&now, column);
        print_heading(out, kind.name, kind.help);
        for (size_t i = 0; repl_node_partition_at(node, i, &now, NULL) == 0; i++)
            (void)fprintf(out, "repl_%s{topic=\"%s\",partition=\"%" PRId32 "\"} %" PRId64 "\n",
                          kind.name, now.topic, now.partition,
                          partition_metric(&now, column).value);
    }
}

/* The bytes of the printable UTF-8 character that the text starts with, or 0. */
static size_t character_bytes(const unsigned char *text, size_t length)
{
    static const uint32_t least[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    size_t bytes = *text < 0x7f ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    if (bytes > length || *text > 0xf4)
        return 0;
    uint32_t point = bytes > 1 ? *text & (0x7fU >> bytes) : *text;
    for (size_t i = 1; i < bytes; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[bytes] || point > 0x10ffff || is_surrogate ? 0 : bytes;
}

/* Clients choose group ids, and one label that is not UTF-8 would fail the whole scrape. */
static void print_group_sample(FILE *out, const char *name, const repl_node_group *group,
                               int64_t value)
{
    const unsigned char *id = (const unsigned char *)group->id;
    (void)fprintf(out, "repl_%s{group=\"", name);
    for (size_t at = 0, bytes = 0; at < group->id_length; at += bytes ? bytes : 1) {
        bytes = character_bytes(id + at, group->id_length - at);
        if (id[at] == '"' || id[at] == '\\' || id[at] == '\n')
            (void)fprintf(out, "\\%c", id[at] == '\n' ? 'n' : id[at]);
        else if (bytes)
            (void)fwrite(id + at, 1, bytes, out);
        else
            (void)fprintf(out, "\\\\x%02x", id[at]);
    }
    (void)fprintf(out, "\"} %" PRId64 "\n", value);
}

static int print_group_members(void *out, const repl_node_group *group)
{
    print_group_sample(out, "group_members", group, group->member_count);
    return 0;
}

static int print_group_lag(void *out, const repl_node_group *group)
{
    print_group_sample(out, "group_lag", group, group->lag);
    return 0;
}

static void print_groups(FILE *out, const repl_node *node)
{
    print_heading(out, "group_members", "The group's members.");
    (void)repl_node_groups(node, print_group_members, out);
    print_heading(out, "group_lag", "Offsets past its commits, in partitions with a log here.");
    (void)repl_node_groups(node, print_group_lag, out);
}

void repl__metrics_print(FILE *out, const repl_node *node, const repl_progress *recovery)
{
    repl_node_stats stats = {.size = sizeof stats};
    repl_node_get_stats(node, &stats, NULL);
    print_recovery(out, node, recovery);
    print_node(out, &stats);
    print_backup(out, &stats);
    print_dirs(out, node);
    print_partitions(out, node);
    print_groups(out, node);
}
