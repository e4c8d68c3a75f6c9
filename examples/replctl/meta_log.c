/* replctl meta --records: every record of a metadata log or snapshot, as it is stored. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <librepl/record.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text.h"
#include "replctl/meta_show.h"

#define FIRST_BUFFER_BYTES ((size_t)1 << 20)
#define MOST_BUFFER_BYTES ((size_t)64 << 20)
#define CONTROL_KEY_BYTES 4

typedef struct listing {
    repl_engine *engine;
    repl_records *records;
    const meta_style *style;
    int64_t last_offset;
    bool listed_any;
    uint8_t *buffer;
    size_t capacity;
    repl_error *err;
} listing;

static int fail(repl_error *err, int code, const char *path, const char *cause)
{
    char message[sizeof err->message];
    snprintf(message, sizeof message, "%s: %s", path, cause);
    memcpy(err->message, message, sizeof message);
    err->code = code;
    return code;
}

/* content is NULL for a control record that this release does not know. */
static void print_record(const repl_record *record, const repl_batch_info *batch,
                         const repl_meta_record *content, const meta_style *style)
{
    const char *type = content ? field_of(content, "").name : "UNKNOWN";
    bool is_control = batch->flags & REPL_BATCH_CONTROL;
    if (!style->as_json) {
        printf("%" PRId64 " %s%s", record->offset, type, is_control ? " (control)" : "");
        if (content)
            record_to_text(content, style);
        putchar('\n');
        return;
    }
    json out = json_on(stdout);
    json_object(&out, NULL);
    json_int(&out, "offset", record->offset);
    json_int(&out, "epoch", batch->leader_epoch);
    json_int(&out, "timestamp", record->timestamp);
    json_string(&out, "type", type);
    json_bool(&out, "control", is_control);
    if (content) {
        json_int(&out, "version", repl_meta_record_version(content));
        record_to_json(&out, "data", content, style);
    }
    json_end_object(&out);
}

static int decode_control(listing *work, const repl_record *record, repl_meta_record **content)
{
    int32_t type =
        record->key_length < CONTROL_KEY_BYTES ? 0 : record->key[2] << 8 | record->key[3];
    int rc = repl_meta_record_decode_control(work->engine, REPL_META_CONTROL + type, record->value,
                                             record->value_length, content, work->err);
    return rc == REPL_EUNSUPPORTED ? 0 : rc;
}

static int list_batch(listing *work, const uint8_t *batch, const repl_batch_info *info)
{
    repl_record record = {.size = sizeof record};
    int rc = repl_records_load(work->records, batch, info->length_bytes, 0, work->err);
    while (!rc && !(rc = repl_records_next(work->records, &record, work->err)) &&
           record.offset <= work->last_offset) {
        repl_meta_record *content = NULL;
        if (info->flags & REPL_BATCH_CONTROL)
            rc = decode_control(work, &record, &content);
        else
            rc = repl_meta_record_decode(work->engine, record.value, record.value_length, &content,
                                         work->err);
        if (rc) {
            char place[32];
            snprintf(place, sizeof place, "offset %" PRId64, record.offset);
            return fail(work->err, rc, place, work->err->message);
        }
        print_record(&record, info, content, work->style);
        repl_meta_record_free(content);
        work->listed_any = true;
    }
    return rc == REPL_EEND ? 0 : rc;
}

static int grow_buffer(listing *work, const char *path)
{
    size_t capacity = work->capacity ? 2 * work->capacity : FIRST_BUFFER_BYTES;
    if (capacity > MOST_BUFFER_BYTES)
        return fail(work->err, REPL_ECORRUPT, path, "a batch is too large to hold metadata");
    uint8_t *buffer = realloc(work->buffer, capacity);
    if (!buffer)
        return fail(work->err, REPL_ENOMEM, path, "out of memory");
    work->buffer = buffer;
    work->capacity = capacity;
    return 0;
}

/* Lists the whole batches in the buffer, and keeps the rest. */
static int list_buffer(listing *work, size_t *held)
{
    repl_batch_info info = {.size = sizeof info};
    size_t at = 0;
    int rc;
    while (!(rc = repl_batch_parse(work->buffer + at, *held - at, &info, work->err)) &&
           !(rc = list_batch(work, work->buffer + at, &info)))
        at += info.length_bytes;
    *held -= at;
    memmove(work->buffer, work->buffer + at, *held);
    return rc == REPL_EEND ? 0 : rc;
}

static int list_file(listing *work, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail(work->err, REPL_EIO, path, strerror(errno));
    size_t held = 0;
    int rc = 0;
    while (!rc && !feof(file)) {
        if (held == work->capacity && (rc = grow_buffer(work, path)))
            break;
        held += fread(work->buffer + held, 1, work->capacity - held, file);
        if (ferror(file))
            rc = fail(work->err, REPL_EIO, path, strerror(errno));
        else if ((rc = list_buffer(work, &held)))
            fail(work->err, rc, path, work->err->message);
    }
    fclose(file);
    if (!rc && held)
        print_line(stderr, "replctl: %s ends in part of a batch", path);
    return rc;
}

static int is_segment(const struct dirent *entry)
{
    size_t digits = strspn(entry->d_name, "0123456789");
    return digits == 20 && strcmp(entry->d_name + digits, ".log") == 0;
}

static int is_snapshot(const struct dirent *entry)
{
    size_t id_length = strspn(entry->d_name, "0123456789-");
    return id_length == 31 && strcmp(entry->d_name + id_length, ".checkpoint") == 0;
}

/* Lists all the files that the filter takes, or only the newest. Gives how many it found. */
static int list_files(listing *work, const char *dir, int (*filter)(const struct dirent *),
                      bool only_newest, int *count)
{
    struct dirent **names;
    *count = scandir(dir, &names, filter, alphasort);
    if (*count < 0)
        return fail(work->err, REPL_EIO, dir, strerror(errno));
    int rc = 0;
    for (int i = 0; i < *count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", dir, names[i]->d_name);
        if (!rc && (only_newest ? i == *count - 1
                                : strtoll(names[i]->d_name, NULL, 10) <= work->last_offset))
            rc = list_file(work, path);
        free(names[i]);
    }
    free((void *)names);
    return rc;
}

static int list_directory(listing *work, const char *dir)
{
    int count;
    int rc = list_files(work, dir, is_segment, false, &count);
    if (!rc && !work->listed_any && work->last_offset == INT64_MAX) {
        int snapshot_count;
        rc = list_files(work, dir, is_snapshot, true, &snapshot_count);
        count += snapshot_count;
    }
    return rc || count ? rc : fail(work->err, REPL_ENOTFOUND, dir, "it holds no metadata log");
}

bool is_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

int show_log(repl_engine *engine, const char *path, int64_t last_offset, const meta_style *style,
             repl_error *err)
{
    listing work = {.engine = engine,
                    .style = style,
                    .last_offset = last_offset < 0 ? INT64_MAX : last_offset,
                    .err = err};
    char inner[PATH_MAX];
    snprintf(inner, sizeof inner, "%s/__cluster_metadata-0", path);
    if (is_directory(inner))
        path = inner;
    int rc = repl_records_new(engine, REPL_RECORDS_CONTROL, &work.records, err);
    if (!rc)
        rc = (is_directory(path) ? list_directory : list_file)(&work, path);
    repl_records_free(work.records);
    free(work.buffer);
    return rc;
}
