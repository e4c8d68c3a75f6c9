#include "log/names.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"

enum {
    OFFSET_DIGITS = 20,
    UNIQUE_DIGITS = 32
};

static const char part_endings[REPL__PART_COUNT][12] = {".log", ".index", ".timeindex", ".txnindex",
                                                        ".snapshot"};
static const char stage_endings[REPL__STAGE_COUNT][12] = {"", ".deleted", ".cleaned", ".swap"};
static const char use_endings[REPL__PARTITION_USE_COUNT][8] = {"", "-delete", "-future", "-stray"};

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

bool repl__segment_name_parse(const char *name, repl__segment_name *parsed)
{
    if (count_digits(name) != OFFSET_DIGITS ||
        !repl__parse_i64((repl__span){name, OFFSET_DIGITS}, &parsed->base_offset))
        return false;
    const char *ending = name + OFFSET_DIGITS;
    for (int part = 0; part < REPL__PART_COUNT; part++) {
        size_t length = strlen(part_endings[part]);
        if (strncmp(ending, part_endings[part], length) != 0)
            continue;
        for (int stage = 0; stage < REPL__STAGE_COUNT; stage++) {
            if (strcmp(ending + length, stage_endings[stage]) == 0) {
                parsed->part = (repl__segment_part)part;
                parsed->stage = (repl__segment_stage)stage;
                return true;
            }
        }
    }
    return false;
}

int repl__segment_path(char *path, const char *dir, int64_t base_offset, repl__segment_part part,
                       repl__segment_stage stage, repl_error *err)
{
    return repl__path(path, dir, err, "%020" PRId64 "%s%s", base_offset, part_endings[part],
                      stage_endings[stage]);
}

bool repl__name_stops_kafka(const char *name)
{
    size_t digits = count_digits(name);
    if (digits && name[digits] == '.')
        return false;
    for (int part = 0; part < REPL__PART_COUNT; part++) {
        if (repl__ends_with(name, part_endings[part]))
            return true;
    }
    return repl__ends_with(name, stage_endings[REPL__STAGE_CLEANED]) ||
           repl__ends_with(name, stage_endings[REPL__STAGE_SWAP]);
}

bool repl__partition_name_parse(const char *name, repl__partition_name *parsed)
{
    const char *end = name + strlen(name);
    parsed->use = REPL__PARTITION_LIVE;
    for (int use = REPL__PARTITION_DELETE; use < REPL__PARTITION_USE_COUNT; use++) {
        if (repl__ends_with(name, use_endings[use])) {
            parsed->use = (repl__partition_use)use;
            end = strrchr(name, '.');
        }
    }
    if (!end)
        return false;
    const char *number = end;
    while (number > name && number[-1] >= '0' && number[-1] <= '9')
        number--;
    /* A padded number would be a second name for the same partition. */
    if (number == name || number[-1] != '-' || (number[0] == '0' && end - number > 1))
        return false;
    int64_t partition;
    if (!repl__parse_i64((repl__span){number, (size_t)(end - number)}, &partition) ||
        partition > INT32_MAX)
        return false;
    parsed->partition = (int32_t)partition;
    parsed->topic = (repl__span){name, (size_t)(number - 1 - name)};
    return repl__topic_name_valid(parsed->topic);
}

bool repl__partition_name_format(char *name, const repl__partition_name *parts,
                                 const repl_uuid *unique)
{
    char tag[1 + UNIQUE_DIGITS + 1] = "";
    if (parts->use != REPL__PARTITION_LIVE)
        (void)snprintf(tag, sizeof tag, ".%016" PRIx64 "%016" PRIx64,
                       (uint64_t)repl__load_i64(unique->bytes),
                       (uint64_t)repl__load_i64(unique->bytes + 8));
    char ending[64];
    size_t ending_length = (size_t)snprintf(ending, sizeof ending, "-%" PRId32 "%s%s",
                                            parts->partition, tag, use_endings[parts->use]);
    size_t topic_length = parts->topic.length;
    if (topic_length + ending_length >= REPL__NAME_BYTES) {
        if (parts->use == REPL__PARTITION_LIVE || parts->use == REPL__PARTITION_FUTURE)
            return false;
        topic_length = REPL__NAME_BYTES - 1 - ending_length;
    }
    memcpy(name, parts->topic.data, topic_length);
    memcpy(name + topic_length, ending, ending_length + 1);
    return true;
}

/* The value on the next line that is not blank, if that line starts with the label. */
static bool take_field(repl__span *rest, const char *label, repl__span *value)
{
    repl__span line = {0};
    while (line.length == 0 && repl__next_line(rest, &line))
        line = repl__span_trim(line);
    size_t length = strlen(label);
    if (line.length <= length || memcmp(line.data, label, length) != 0)
        return false;
    *value = repl__span_trim((repl__span){line.data + length, line.length - length});
    return true;
}

static bool is_blank(repl__span text)
{
    repl__span line;
    while (repl__next_line(&text, &line)) {
        if (repl__span_trim(line).length)
            return false;
    }
    return true;
}

int repl__partition_metadata_parse(repl__span text, repl_uuid *topic_id, repl_error *err)
{
    *topic_id = (repl_uuid){{0}};
    if (is_blank(text))
        return 0;
    repl__span value;
    int64_t version;
    if (!take_field(&text, "version:", &value) || !repl__parse_i64(value, &version) || version < 0)
        return repl__fail(err, REPL_ECORRUPT, "expected a line \"version: 0\"");
    if (!take_field(&text, "topic_id:", &value) || !repl__uuid_from_span(value, topic_id) ||
        repl__uuid_is_zero(topic_id))
        return repl__fail(err, REPL_ECORRUPT, "expected a line \"topic_id: ID\" with a valid id");
    return 0;
}

void repl__partition_metadata_format(const repl_uuid *topic_id, repl__buffer *out)
{
    char text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(topic_id, text);
    repl__put_format(out, "version: 0\ntopic_id: %s", text);
}
