/* Kafka's checkpoint text: a version line, a count line, then one entry on each line. Give these
 * the text of repl__fs_read_text. Blank lines are skipped, and text with none else is empty.
 * Errors are REPL_ECORRUPT and name the line; the caller adds the path. Safe on job threads. */
#ifndef REPL_LOG_CHECKPOINT_H
#define REPL_LOG_CHECKPOINT_H

#include "base/text.h"

#define REPL__CHECKPOINT_MOST_BYTES ((size_t)256 << 20)

typedef struct repl__checkpoint_reader {
    repl__span rest;
    int64_t entries_left;
    int line; /* Of the entry last returned, from 1. */
} repl__checkpoint_reader;

int repl__checkpoint_start(repl__checkpoint_reader *reader, repl__span text, repl_error *err);
/* Splits the next entry into exactly field_count fields. REPL_EEND after the last. */
int repl__checkpoint_next(repl__checkpoint_reader *reader, repl__span *fields, size_t field_count,
                          repl_error *err);

/* An entry of the four files that give an offset for each partition. */
typedef struct repl__offset_entry {
    repl__span topic;
    int32_t partition;
    int64_t offset;
} repl__offset_entry;

int repl__checkpoint_next_offset(repl__checkpoint_reader *reader, repl__offset_entry *entry,
                                 repl_error *err);

void repl__checkpoint_put_header(repl__buffer *out, size_t entry_count);
void repl__checkpoint_put_offset(repl__buffer *out, const repl__offset_entry *entry);

static inline repl__span repl__text_of(const repl__buffer *buffer)
{
    return (repl__span){buffer->data ? (const char *)buffer->data : "", buffer->length};
}

#endif
