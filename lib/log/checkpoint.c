#include "log/checkpoint.h"

#include <inttypes.h>

static bool next_filled_line(repl__checkpoint_reader *reader, repl__span *line)
{
    while (repl__next_line(&reader->rest, line)) {
        reader->line++;
        *line = repl__span_trim(*line);
        if (line->length)
            return true;
    }
    return false;
}

int repl__checkpoint_start(repl__checkpoint_reader *reader, repl__span text, repl_error *err)
{
    *reader = (repl__checkpoint_reader){.rest = text};
    repl__span line;
    if (!next_filled_line(reader, &line))
        return 0;
    int64_t version;
    if (!repl__parse_i64(line, &version) || version != 0)
        return repl__fail(err, REPL_ECORRUPT, "line %d: expected version 0", reader->line);
    if (!next_filled_line(reader, &line))
        return 0;
    if (!repl__parse_i64(line, &reader->entries_left) || reader->entries_left < 0)
        return repl__fail(err, REPL_ECORRUPT, "line %d: expected a count of entries", reader->line);
    return 0;
}

int repl__checkpoint_next(repl__checkpoint_reader *reader, repl__span *fields, size_t field_count,
                          repl_error *err)
{
    repl__span line;
    if (!next_filled_line(reader, &line)) {
        if (reader->entries_left == 0)
            return REPL_EEND;
        return repl__fail(err, REPL_ECORRUPT, "%" PRId64 " of the counted entries are missing",
                          reader->entries_left);
    }
    if (reader->entries_left == 0)
        return repl__fail(err, REPL_ECORRUPT, "line %d: more entries than counted", reader->line);
    reader->entries_left--;
    size_t found = 0;
    while (found < field_count && repl__next_word(&line, &fields[found]))
        found++;
    if (found < field_count || repl__span_trim(line).length)
        return repl__fail(err, REPL_ECORRUPT, "line %d: expected %zu fields", reader->line,
                          field_count);
    return 0;
}

int repl__checkpoint_next_offset(repl__checkpoint_reader *reader, repl__offset_entry *entry,
                                 repl_error *err)
{
    repl__span fields[3];
    int rc = repl__checkpoint_next(reader, fields, 3, err);
    if (rc)
        return rc;
    int64_t partition;
    if (!repl__parse_i64(fields[1], &partition) || partition < 0 || partition > INT32_MAX ||
        !repl__parse_i64(fields[2], &entry->offset))
        return repl__fail(err, REPL_ECORRUPT, "line %d: expected a topic, partition and offset",
                          reader->line);
    entry->topic = fields[0];
    entry->partition = (int32_t)partition;
    return 0;
}

void repl__checkpoint_put_header(repl__buffer *out, size_t entry_count)
{
    repl__put_format(out, "0\n%zu\n", entry_count);
}

void repl__checkpoint_put_offset(repl__buffer *out, const repl__offset_entry *entry)
{
    repl__put_format(out, "%.*s %" PRId32 " %" PRId64 "\n", (int)entry->topic.length,
                     entry->topic.data, entry->partition, entry->offset);
}
