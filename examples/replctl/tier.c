/* replctl tier: lists a tier, checks it, or restores it. It never writes to the tier. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "common/error.h"
#include "common/json.h"
#include "common/progress.h"
#include "replctl/commands.h"
#include "replctl/timestamp.h"

/* Room for the read-ahead of every partition that a restore reads at once. */
#define CACHE_BYTES "201326592"

typedef struct session {
    bool as_json;
    text_list topics; /* Names or ids; empty for all. */
    repl_restore_options restore;
    progress_bar bar;
    repl_host *host;
    repl_tier *tier;
    size_t partition_count;
    repl_error error;
} session;

typedef struct partition {
    repl_tier_partition name;
    char id[REPL_UUID_TEXT_SIZE];
    repl_tier_log *remote;
    repl_tier_log_info info;
} partition;

/* Returns whether to repeat a call that gave *rc. */
static bool waited(session *work, int *rc)
{
    if (*rc != REPL_EAGAIN)
        return false;
    int failure = repl_host_turn(work->host, -1, &work->error);
    if (failure)
        *rc = failure;
    return !failure;
}

static bool matches(const partition *part, const char *topic)
{
    return strcmp(topic, part->name.topic) == 0 || strcmp(topic, part->id) == 0;
}

static partition partition_at(const session *work, size_t index)
{
    partition part = {.name = {.size = sizeof part.name}, .info = {.size = sizeof part.info}};
    repl_tier_partition_at(work->tier, index, &part.name, NULL);
    repl_uuid_format(&part.name.topic_id, part.id);
    return part;
}

static bool is_chosen(const session *work, const partition *part)
{
    for (size_t i = 0; i < work->topics.count; i++)
        if (matches(part, work->topics.items[i]))
            return true;
    return work->topics.count == 0;
}

static int check_topics_exist(session *work)
{
    for (size_t i = 0; i < work->topics.count; i++) {
        bool found = false;
        for (size_t index = 0; !found && index < work->partition_count; index++) {
            partition part = partition_at(work, index);
            found = matches(&part, work->topics.items[i]);
        }
        if (!found)
            return set_error(&work->error, REPL_ENOTFOUND, "the tier has no topic '%s'",
                             work->topics.items[i]);
    }
    return 0;
}

static const char *layout_name(uint32_t layout)
{
    if (layout == REPL_TIER_LAYOUT_LIBREPL)
        return "librepl";
    return layout == REPL_TIER_LAYOUT_AIVEN ? "aiven" : "local-tiered-storage";
}

static void begin_partition_json(json *out, const partition *part)
{
    json_object(out, NULL);
    json_string(out, "topic", part->name.topic);
    json_string(out, "topic_id", part->id);
    json_int(out, "partition", part->name.partition);
    json_string(out, "layout", layout_name(part->info.layout));
    json_int(out, "start_offset", part->info.start_offset);
    json_int(out, "end_offset", part->info.end_offset);
    json_int(out, "hole_offset", part->info.hole_offset);
    json_int(out, "length_bytes", (int64_t)part->info.length_bytes);
}

static void print_partition(const partition *part)
{
    const repl_tier_log_info *info = &part->info;
    printf("%s-%" PRId32 ": ", part->name.topic, part->name.partition);
    if (info->end_offset > info->start_offset)
        printf("offsets %" PRId64 "-%" PRId64, info->start_offset, info->end_offset - 1);
    else
        printf("no records");
    printf(", %" PRIu64 " segment%s, %s (id %s, %s layout)\n", info->segment_count,
           info->segment_count == 1 ? "" : "s", size_text(info->length_bytes).text, part->id,
           layout_name(info->layout));
}

static void print_segment(json *out, const repl_tier_segment *segment)
{
    char id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&segment->id, id);
    bool in_use = segment->flags & REPL_TIER_SEGMENT_IN_USE;
    if (!out) {
        printf("  %12" PRId64 " %12" PRId64 " %10s  %s  %s  epochs %" PRId32 "-%" PRId32 "%s\n",
               segment->start_offset, segment->end_offset - 1,
               size_text(segment->length_bytes).text, time_text(segment->max_timestamp).text, id,
               segment->first_epoch, segment->last_epoch, in_use ? "" : "  (unused)");
        return;
    }
    json_object(out, NULL);
    json_string(out, "id", id);
    json_int(out, "start_offset", segment->start_offset);
    json_int(out, "end_offset", segment->end_offset);
    json_int(out, "length_bytes", (int64_t)segment->length_bytes);
    json_int(out, "max_timestamp", segment->max_timestamp);
    json_int(out, "first_epoch", segment->first_epoch);
    json_int(out, "last_epoch", segment->last_epoch);
    json_bool(out, "has_aborts", segment->flags & REPL_TIER_SEGMENT_HAS_ABORTS);
    json_bool(out, "in_use", in_use);
    json_end_object(out);
}

static int list_partition(session *work, partition *part)
{
    json out = json_on(stdout);
    if (work->as_json) {
        begin_partition_json(&out, part);
        json_array(&out, "segments");
    } else {
        print_partition(part);
    }
    repl_tier_segment segment = {.size = sizeof segment};
    int rc;
    for (size_t i = 0; !(rc = repl_tier_log_segment_at(part->remote, i, &segment, &work->error));
         i++)
        print_segment(work->as_json ? &out : NULL, &segment);
    if (work->as_json) {
        json_end_array(&out);
        json_end_object(&out);
    }
    if (rc != REPL_EEND || (rc = repl_tier_log_status(part->remote, &work->error)))
        return rc;
    if (part->info.hole_offset < 0)
        return 0;
    return set_error(&work->error, REPL_ECORRUPT, "the tier lacks offsets from %" PRId64 " on",
                     part->info.hole_offset);
}

static int partition_failed(const session *work, const partition *part, int rc, int status)
{
    repl_error named;
    fill_error(&named, rc, "%s-%" PRId32 ": %s", part->name.topic, part->name.partition,
               work->error.message);
    int failure = command_failed(&named);
    return failure > status ? failure : status;
}

/* One partition's failure does not stop the others. */
static int list(session *work)
{
    int rc;
    do
        rc = repl_tier_scan(work->tier, &work->partition_count, &work->error);
    while (waited(work, &rc));
    if (rc || check_topics_exist(work))
        return command_failed(&work->error);
    int status = STATUS_OK;
    for (size_t index = 0; index < work->partition_count; index++) {
        partition part = partition_at(work, index);
        if (!is_chosen(work, &part))
            continue;
        rc = repl_tier_log_open(work->tier, &part.name, &part.remote, &work->error);
        if (!rc) {
            do
                rc = repl_tier_log_describe(part.remote, &part.info, &work->error);
            while (waited(work, &rc));
        }
        if (!rc)
            rc = list_partition(work, &part);
        repl_tier_log_close(part.remote);
        if (rc)
            status = partition_failed(work, &part, rc, status);
    }
    if (!work->partition_count)
        print_line(stderr, "replctl: the tier holds no segments; 'replctl tier verify' also shows "
                           "the records that are not in one yet");
    return status;
}

static void show_progress(void *user, const repl_restore_info *info)
{
    session *work = user;
    if (info->bytes_done < info->bytes_total)
        progress_show(&work->bar, work->restore.directory ? "restoring" : "verifying",
                      info->bytes_done, info->bytes_total, -1, NULL);
}

static int print_partitions(session *work, const repl_restore *restore, int status)
{
    for (size_t index = 0;; index++) {
        partition part = {.name = {.size = sizeof part.name}, .info = {.size = sizeof part.info}};
        int rc = repl_restore_partition_at(restore, index, &part.name, &part.info, &work->error);
        if (rc == REPL_EEND)
            return status;
        repl_uuid_format(&part.name.topic_id, part.id);
        if (rc) {
            status = partition_failed(work, &part, rc, status);
        } else if (work->as_json) {
            json out = json_on(stdout);
            begin_partition_json(&out, &part);
            json_end_object(&out);
        } else {
            fputs(work->restore.directory ? "restored " : "verified ", stdout);
            print_partition(&part);
        }
    }
}

static void print_summary_json(const repl_restore_info *info, int64_t age_ms, int status)
{
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_bool(&out, "sound", status == STATUS_OK);
    json_int(&out, "backup_ms", info->backup_ms);
    json_int(&out, "age_ms", age_ms);
    json_bool(&out, "has_cluster", info->flags & REPL_RESTORE_HAS_CLUSTER);
    json_bool(&out, "has_acls", info->flags & REPL_RESTORE_HAS_ACLS);
    json_int(&out, "topics", (int64_t)info->topic_count);
    json_int(&out, "incomplete_topics", (int64_t)info->incomplete_topics);
    json_int(&out, "partitions", (int64_t)info->partition_count);
    json_int(&out, "groups", (int64_t)info->group_count);
    json_int(&out, "acls", (int64_t)info->acl_count);
    json_end_object(&out);
}

/* A restore's standard output has one line for each partition, and no other. */
static void print_summary(const session *work, const repl_restore_info *info, int status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t age_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 - info->backup_ms;
    age_ms = info->backup_ms < 0 ? -1 : age_ms < 0 ? 0 : age_ms;
    FILE *out = work->restore.directory ? stderr : stdout;
    if (work->as_json && !work->restore.directory)
        print_summary_json(info, age_ms, status);
    if (work->as_json || (work->restore.directory && !(info->flags & REPL_RESTORE_HAS_CLUSTER)))
        return;
    fflush(stdout);
    fprintf(out, "topics: %" PRIu64 ", partitions: %" PRIu64, info->topic_count,
            info->partition_count);
    if (!(info->flags & REPL_RESTORE_HAS_CLUSTER))
        fputs("; no settings, ACLs or groups, which only a mirror uploads\n", out);
    else if (info->flags & REPL_RESTORE_HAS_ACLS)
        fprintf(out, ", groups: %" PRIu64 ", ACLs: %" PRIu64 "\n", info->group_count,
                info->acl_count);
    else
        fprintf(out, ", groups: %" PRIu64 "; the mirror could not read the ACLs\n",
                info->group_count);
    if (info->acl_count && work->restore.directory)
        fputs("to serve it under its ACLs, set authorizer.class.name and super.users\n", out);
    if (info->aborted_transactions)
        fprintf(out, "undecided transactions aborted: %" PRIu64 "\n", info->aborted_transactions);
    if (age_ms >= 0)
        fprintf(out, "the backup's age is %s: it last changed at %s\n", duration_text(age_ms).text,
                time_text(info->backup_ms).text);
}

/* Otherwise glibc returns each download's buffer to the kernel, which clears it for the next. */
static void reuse_buffers(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

static int restore_or_verify(session *work)
{
    reuse_buffers();
    repl_restore *restore = NULL;
    work->restore.size = sizeof work->restore;
    work->restore.topics = work->topics.items;
    work->restore.topic_count = (uint32_t)work->topics.count;
    work->restore.progress = work->as_json ? NULL : show_progress;
    work->restore.user = work;
    if (repl_engine_set(repl_host_engine(work->host), "repl.tier.cache.bytes", CACHE_BYTES,
                        &work->error) ||
        repl_restore_open(work->tier, &work->restore, &restore, &work->error))
        return command_failed(&work->error);
    int rc;
    do
        rc = repl_restore_run(restore, &work->error);
    while (waited(work, &rc));
    progress_clear(&work->bar);
    int status = print_partitions(work, restore, rc ? command_failed(&work->error) : STATUS_OK);
    repl_restore_info info = {.size = sizeof info};
    if (status != STATUS_FAILED && !repl_restore_describe(restore, &info, NULL))
        print_summary(work, &info, status);
    repl_restore_close(restore);
    return status;
}

static int run_session(session *work, const char *url, int (*run)(session *))
{
    repl_tier_options tier = {.size = sizeof tier, .flags = REPL_TIER_READ_ONLY};
    bool is_open = !command_host(&work->host, &work->error) &&
                   !repl_host_open_tier(work->host, url, &tier, &work->tier, &work->error);
    int status = is_open ? run(work) : command_failed(&work->error);
    repl_tier_close(work->tier);
    repl_host_close(work->host, NULL);
    return status;
}

int command_tier(int argc, char **argv)
{
    session work = {.error = {.size = sizeof work.error}};
    const char *until = NULL;
    const flag flags[] = {
        {"--topic", "NAME", "only this topic, by name or id; may be repeated",
         .list = &work.topics},
        {"--until", "TIME", "restore as of that time: RFC 3339, or milliseconds", .text = &until},
        {"--mirror-dir", "DIR", "take the newest records from a mirror's directory",
         .text = &work.restore.mirror_directory},
        {"--json", NULL, "print one object for each partition", .on = &work.as_json},
        {0},
    };
    const usage spec = {
        .name = "replctl tier",
        .operands = "ls URL | verify URL | restore URL DIR",
        .summary =
            "Lists a tier's segments, checks its backup, or restores that as a data directory.",
        .notes =
            "URL is file:PATH or s3://BUCKET[/PREFIX]. S3 needs AWS_REGION or AWS_ENDPOINT_URL,\n"
            "and credentials from the AWS variables, a profile or the container's endpoint.\n"
            "See librepl-backup(7) and librepl-tier(7).",
        .example = "restore file:backups restored --topic orders",
        .flags = flags,
        .least_operands = 1,
        .most_operands = 3};
    int count = 0;
    int status = flags_parse(&spec, argc, argv, &count);
    if (status != FLAGS_GO_ON)
        return status;
    const char *problem = until ? timestamp_parse(until, &work.restore.until_ms) : NULL;
    bool restores = strcmp(argv[1], "restore") == 0 && count == 3;
    work.restore.directory = restores ? argv[3] : NULL;
    if (problem)
        status = usage_error(&spec, "--until '%s': %s", until, problem);
    else if (restores && !*argv[3])
        status = usage_error(&spec, "DIR is empty");
    else if (restores || (strcmp(argv[1], "verify") == 0 && count == 2))
        status = run_session(&work, argv[2], restore_or_verify);
    else if (strcmp(argv[1], "ls") != 0 || count != 2)
        status = usage_error(&spec, "expected 'ls URL', 'verify URL' or 'restore URL DIR'");
    else if (until || work.restore.mirror_directory)
        status = usage_error(&spec, "--until and --mirror-dir are for 'restore' and 'verify'");
    else
        status = run_session(&work, argv[2], list);
    free((void *)work.topics.items);
    return status;
}
