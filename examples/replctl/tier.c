/* replctl tier: lists a tier, or writes it out as a data directory. It never writes to the tier. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/json.h"
#include "common/progress.h"
#include "replctl/commands.h"

typedef struct session {
    bool as_json;
    text_list topics; /* Names or ids; empty for all. */
    const char *directory;
    repl_engine *engine;
    repl_host *host;
    repl_tier *tier;
    size_t partition_count;
    repl_store *store;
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

/* A topic that was deleted and made again has a new id, and a directory can hold only one. */
static int check_restorable(session *work)
{
    partition last = {0};
    for (size_t index = 0; index < work->partition_count; index++) {
        partition part = partition_at(work, index);
        if (!is_chosen(work, &part))
            continue;
        if (strcmp(part.name.topic, last.name.topic) == 0 && strcmp(part.id, last.id) != 0)
            return set_error(&work->error, REPL_EEXIST,
                             "the tier has two topics named %s, with ids %s and %s: choose one "
                             "with --topic ID",
                             part.name.topic, last.id, part.id);
        last = part;
    }
    if (!work->partition_count)
        return set_error(&work->error, REPL_ENOTFOUND,
                         "the tier holds no segments; is it the right bucket and prefix?");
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

static int restore_partition(session *work, partition *part)
{
    repl_log *log = NULL;
    int rc = repl_store_add(work->store, part->name.topic, part->name.partition,
                            &part->name.topic_id, &log, &work->error);
    if (rc)
        return rc;
    progress_bar bar = {0};
    do {
        repl_log_info done = {.size = sizeof done};
        rc = repl_tier_log_restore(part->remote, log, &work->error);
        if (rc == REPL_EAGAIN && repl_log_describe(log, &done, NULL) == 0 &&
            done.length_bytes < part->info.length_bytes)
            progress_show(&bar, part->name.topic, done.length_bytes, part->info.length_bytes, -1,
                          NULL);
    } while (waited(work, &rc));
    progress_clear(&bar);
    if (rc)
        return rc;
    if (work->as_json) {
        json out = json_on(stdout);
        begin_partition_json(&out, part);
        json_end_object(&out);
    } else {
        fputs("restored ", stdout);
        print_partition(part);
    }
    return 0;
}

/* One partition's failure does not stop the others. */
static int visit_partitions(session *work)
{
    int status = STATUS_OK;
    for (size_t index = 0; index < work->partition_count; index++) {
        partition part = partition_at(work, index);
        if (!is_chosen(work, &part))
            continue;
        int rc = repl_tier_log_open(work->tier, &part.name, &part.remote, &work->error);
        if (!rc) {
            do
                rc = repl_tier_log_describe(part.remote, &part.info, &work->error);
            while (waited(work, &rc));
        }
        if (!rc)
            rc = work->store ? restore_partition(work, &part) : list_partition(work, &part);
        repl_tier_log_close(part.remote);
        if (!rc)
            continue;
        repl_error named;
        fill_error(&named, rc, "%s-%" PRId32 ": %s", part.name.topic, part.name.partition,
                   work->error.message);
        int failure = command_failed(&named);
        status = failure > status ? failure : status;
    }
    return status;
}

static int open_session(session *work, const char *url)
{
    repl_error *err = &work->error;
    repl_tier_options tier = {.size = sizeof tier, .flags = REPL_TIER_READ_ONLY};
    int rc = command_host(&work->host, err);
    if (rc || (rc = repl_host_open_tier(work->host, url, &tier, &work->tier, err)))
        return rc;
    work->engine = repl_host_engine(work->host);
    do
        rc = repl_tier_scan(work->tier, &work->partition_count, err);
    while (waited(work, &rc));
    if (rc || (rc = check_topics_exist(work)) || !work->directory || (rc = check_restorable(work)))
        return rc;
    repl_store_options options = {.size = sizeof options, .flags = REPL_STORE_CREATE};
    return repl_store_open(work->engine, work->directory, &options, &work->store, err);
}

static int run_session(session *work, const char *url)
{
    int status = open_session(work, url) ? command_failed(&work->error) : visit_partitions(work);
    if (status == STATUS_OK && !work->partition_count)
        print_line(stderr, "replctl: the tier holds no segments");
    if (repl_store_close(work->store, &work->error))
        status = command_failed(&work->error);
    repl_tier_close(work->tier);
    repl_host_close(work->host, NULL);
    return status;
}

int command_tier(int argc, char **argv)
{
    session work = {.error = {.size = sizeof work.error}};
    const flag flags[] = {
        {"--topic", "NAME", "only this topic, by name or id; may be repeated",
         .list = &work.topics},
        {"--json", NULL, "print one object for each partition", .on = &work.as_json},
        {0},
    };
    const usage spec = {
        .name = "replctl tier",
        .operands = "ls URL | restore URL DIR",
        .summary =
            "Lists a tier's partitions and segments, or writes them out as a data directory.",
        .notes = "URL is file:PATH or s3://BUCKET[/PREFIX]. S3 needs AWS_ACCESS_KEY_ID,\n"
                 "AWS_SECRET_ACCESS_KEY, and AWS_REGION or AWS_ENDPOINT_URL.",
        .example = "restore file:backups restored --topic orders",
        .flags = flags,
        .least_operands = 1,
        .most_operands = 3};
    int count = 0;
    int status = flags_parse(&spec, argc, argv, &count);
    if (status != FLAGS_GO_ON)
        return status;
    if ((strcmp(argv[1], "ls") == 0 && count == 2) ||
        (strcmp(argv[1], "restore") == 0 && count == 3)) {
        work.directory = argv[3];
        status = run_session(&work, argv[2]);
    } else {
        status = usage_error(&spec, "expected 'ls URL' or 'restore URL DIR'");
    }
    free((void *)work.topics.items);
    return status;
}
