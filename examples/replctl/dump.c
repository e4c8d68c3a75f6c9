/* replctl dump: prints the records or batch headers of a partition or segment. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "replctl/commands.h"
#include "replctl/secrets.h"

typedef struct dump_job {
    repl_engine *engine;
    repl_dump *dump;
    const char *internal_topic; /* Whose records are decoded, or NULL. */
    bool as_json, as_batches, with_secrets;
    int64_t left; /* Records or batches still to print. */
} dump_job;

static const struct {
    uint32_t flag;
    const char *name;
} batch_flags[] = {{REPL_BATCH_TRANSACTIONAL, "transactional"},
                   {REPL_BATCH_CONTROL, "control"},
                   {REPL_BATCH_LOG_APPEND_TIME, "log_append_time"},
                   {REPL_BATCH_DELETE_HORIZON, "delete_horizon"}};

#define BATCH_FLAG_COUNT (sizeof batch_flags / sizeof batch_flags[0])

/* It goes by the name of the partition's directory. */
static const char *internal_topic_at(const char *path)
{
    static const char *const topics[] = {"__consumer_offsets", "__transaction_state"};
    char *whole = realpath(path, NULL);
    char *name = whole ? strrchr(whole, '/') : NULL;
    if (name && strstr(name, ".log")) {
        *name = '\0';
        name = strrchr(whole, '/');
    }
    const char *found = NULL;
    for (size_t i = 0; name && i < sizeof topics / sizeof topics[0]; i++)
        if (!strncmp(name + 1, topics[i], strlen(topics[i])) && name[1 + strlen(topics[i])] == '-')
            found = topics[i];
    free(whole);
    return found;
}

typedef struct field_printer {
    json *out;
    const char *key;
    bool has_begun;
} field_printer;

static void print_field(void *user, const repl_dump_field *field)
{
    field_printer *self = user;
    json *out = self->out;
    if (!self->has_begun)
        json_object(out, self->key);
    self->has_begun = true;
    if (field->kind == REPL_FIELD_STRUCT)
        json_object(out, field->name);
    else if (field->kind == REPL_FIELD_STRUCT_END)
        json_end_object(out);
    else if (field->kind == REPL_FIELD_LIST)
        json_array(out, field->name);
    else if (field->kind == REPL_FIELD_LIST_END)
        json_end_array(out);
    else if (field->kind == REPL_FIELD_NUMBER)
        json_int(out, field->name, field->number);
    else if (field->name)
        json_bytes(out, field->name, field->data, field->length);
    else
        json_text(out, NULL, field->data, field->length);
}

/* False if it printed nothing, as the record is not a coordinator's or cannot be read. */
static bool print_decoded(const dump_job *job, const repl_record *record, json *out,
                          const char *key)
{
    field_printer printer = {out, key, false};
    if (!job->internal_topic ||
        repl_dump_decode(job->engine, job->internal_topic, record, print_field, &printer, NULL))
        return false;
    json_end_object(out);
    return true;
}

static void print_record_json(const dump_job *job, const repl_record *record)
{
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_int(&out, "offset", record->offset);
    json_int(&out, "timestamp", record->timestamp);
    json_bytes(&out, "key", record->key, record->key_length);
    json_bytes(&out, "value", record->value, record->value_length);
    json_array(&out, "headers");
    for (size_t i = 0; i < record->header_count; i++) {
        const repl_header *header = &record->headers[i];
        json_object(&out, NULL);
        json_bytes(&out, "key", header->key, header->key_length);
        json_bytes(&out, "value", header->value, header->value_length);
        json_end_object(&out);
    }
    json_end_array(&out);
    print_decoded(job, record, &out, "decoded");
    json_end_object(&out);
}

static void print_record_text(const dump_job *job, const repl_record *record)
{
    printf("%" PRId64 " %s ", record->offset, time_text(record->timestamp).text);
    json out = json_on(stdout);
    if (print_decoded(job, record, &out, NULL))
        return;
    fputs("key=", stdout);
    print_quoted(stdout, record->key, record->key_length);
    fputs(" value=", stdout);
    print_quoted(stdout, record->value, record->value_length);
    for (size_t i = 0; i < record->header_count; i++) {
        fputs(i ? "," : " headers=", stdout);
        print_quoted(stdout, record->headers[i].key, record->headers[i].key_length);
        putchar(':');
        print_quoted(stdout, record->headers[i].value, record->headers[i].value_length);
    }
    putchar('\n');
}

/* What the first record of a control batch says, or NULL. */
static const char *control_type(repl_dump *dump, const repl_batch_info *batch)
{
    static const char *const names[] = {"abort",           "commit",          "leader_change",
                                        "snapshot_header", "snapshot_footer", "kraft_version",
                                        "voters"};
    repl_record record = {.size = sizeof record};
    if (!(batch->flags & REPL_BATCH_CONTROL) || repl_dump_next_record(dump, &record, NULL))
        return NULL;
    size_t type = record.key_length < 4 ? SIZE_MAX : (size_t)record.key[2] << 8 | record.key[3];
    return type < sizeof names / sizeof names[0] ? names[type] : "unknown";
}

static const char *file_name(const repl_dump *dump)
{
    const char *slash = strrchr(repl_dump_path(dump), '/');
    return slash ? slash + 1 : repl_dump_path(dump);
}

static void print_batch_json(repl_dump *dump, const repl_batch_info *batch)
{
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_int(&out, "base_offset", batch->base_offset);
    json_int(&out, "last_offset", batch->last_offset);
    json_int(&out, "count", batch->record_count);
    json_int(&out, "base_timestamp", batch->base_timestamp);
    json_int(&out, "max_timestamp", batch->max_timestamp);
    json_int(&out, "leader_epoch", batch->leader_epoch);
    json_int(&out, "producer_id", batch->producer_id);
    json_int(&out, "producer_epoch", batch->producer_epoch);
    json_int(&out, "base_sequence", batch->base_sequence);
    json_int(&out, "magic", batch->magic);
    json_string(&out, "codec", repl_codec_name(batch->codec));
    for (size_t i = 0; i < BATCH_FLAG_COUNT; i++)
        json_bool(&out, batch_flags[i].name, batch->flags & batch_flags[i].flag);
    json_string(&out, "control_type", control_type(dump, batch));
    json_int(&out, "crc", batch->crc);
    json_int(&out, "bytes", batch->length_bytes);
    json_string(&out, "file", file_name(dump));
    json_int(&out, "position", (int64_t)repl_dump_position(dump));
    json_end_object(&out);
}

static void print_batch_text(repl_dump *dump, const repl_batch_info *batch)
{
    printf("%" PRId64 "-%" PRId64 " %s count=%" PRId32 " bytes=%" PRIu32 " magic=%" PRId32
           " codec=%s epoch=%" PRId32,
           batch->base_offset, batch->last_offset, time_text(batch->max_timestamp).text,
           batch->record_count, batch->length_bytes, batch->magic, repl_codec_name(batch->codec),
           batch->leader_epoch);
    if (batch->producer_id >= 0)
        printf(" producer=%" PRId64 "/%" PRId32 " sequence=%" PRId32, batch->producer_id,
               batch->producer_epoch, batch->base_sequence);
    for (size_t i = 0; i < BATCH_FLAG_COUNT; i++) {
        if (batch->flags & batch_flags[i].flag)
            printf(" %s", batch_flags[i].name);
    }
    const char *type = control_type(dump, batch);
    print_line(stdout, "%s%s at=%s:%" PRIu64, type ? " type=" : "", type ? type : "",
               file_name(dump), repl_dump_position(dump));
}

static void hide_secret(const dump_job *job, repl_record *record)
{
    bool in_metadata_log = strstr(repl_dump_path(job->dump), "__cluster_metadata-") ||
                           strstr(file_name(job->dump), ".checkpoint");
    if (is_secret_record(job->engine, record, in_metadata_log)) {
        record->value = (const uint8_t *)HIDDEN_TEXT;
        record->value_length = strlen(HIDDEN_TEXT);
    }
}

static int print_batch(dump_job *job, const repl_batch_info *batch, repl_error *err)
{
    if (job->as_batches) {
        (job->as_json ? print_batch_json : print_batch_text)(job->dump, batch);
        job->left--;
        return 0;
    }
    for (; job->left && !(batch->flags & REPL_BATCH_CONTROL); job->left--) {
        repl_record record = {.size = sizeof record};
        int rc = repl_dump_next_record(job->dump, &record, err);
        if (rc)
            return rc == REPL_EEND ? 0 : rc;
        if (!job->with_secrets)
            hide_secret(job, &record);
        (job->as_json ? print_record_json : print_record_text)(job, &record);
    }
    return 0;
}

static int print_all(dump_job *job)
{
    int status = STATUS_OK;
    while (job->left && status != STATUS_FAILED && !ferror(stdout)) {
        repl_error err = {.size = sizeof err};
        repl_batch_info batch = {.size = sizeof batch};
        int rc = repl_dump_next_batch(job->dump, &batch, &err);
        if (rc == REPL_EEND)
            break;
        if (rc || print_batch(job, &batch, &err))
            status = command_failed(&err);
    }
    return status;
}

int command_dump(int argc, char **argv)
{
    dump_job job = {.left = INT64_MAX};
    repl_dump_options options = {.size = sizeof options};
    bool committed = false;
    const flag flags[] = {
        {"--from-offset", "N", "start at this offset", .number = &options.first_offset},
        {"--from-time", "MS", "start at the first record this late, in ms since 1970",
         .number = &options.first_timestamp},
        {"--max", "N", "stop after this many records or batches", .number = &job.left},
        {"--committed", NULL, "show only what a read_committed consumer gets", .on = &committed},
        {"--batches", NULL, "show batch headers in place of records", .on = &job.as_batches},
        {"--secrets", NULL, "show metadata records that may hold secrets", .on = &job.with_secrets},
        {"--json", NULL, "print one JSON object a line", .on = &job.as_json},
        {0}};
    const usage spec = {.name = "replctl dump",
                        .operands = "PATH",
                        .summary = "Prints the records of a partition directory or segment file.",
                        .example = "--from-offset 1000 --max 10 --json kafka-logs/orders-0",
                        .flags = flags,
                        .least_operands = 1,
                        .most_operands = 1};
    int status = flags_parse(&spec, argc, argv, NULL);
    if (status != FLAGS_GO_ON)
        return status;
    job.internal_topic = internal_topic_at(argv[1]);
    options.flags = committed ? REPL_DUMP_COMMITTED : 0;

    repl_error err = {.size = sizeof err};
    if (command_engine(0, &job.engine, &err) ||
        repl_dump_open(job.engine, argv[1], &options, &job.dump, &err))
        status = command_failed(&err);
    else
        status = print_all(&job);
    repl_dump_close(job.dump);
    repl_engine_free(job.engine);
    return status;
}
