/* Gathers records into the arrays of a repl_record_columns. */
#ifndef REPL_LOG_COLUMNS_H
#define REPL_LOG_COLUMNS_H

#include <librepl/log_reader.h>

#include "record/walk.h"

enum {
    REPL__COLUMN_OFFSETS,
    REPL__COLUMN_TIMESTAMPS,
    REPL__COLUMN_FLAGS,
    REPL__COLUMN_KEY_LENGTHS,
    REPL__COLUMN_VALUE_LENGTHS,
    REPL__COLUMN_HEADER_COUNTS,
    REPL__COLUMN_HEADER_LENGTHS,
    REPL__COLUMN_KEYS,
    REPL__COLUMN_VALUES,
    REPL__COLUMN_HEADERS,
    REPL__COLUMN_KINDS
};

typedef struct repl__columns {
    repl__buffer arrays[REPL__COLUMN_KINDS];
    uint32_t count;
    size_t bytes; /* Of the keys, values and encoded headers. */
} repl__columns;

void repl__columns_init(repl__columns *self, const repl_allocator *mem);
void repl__columns_release(repl__columns *self);
void repl__columns_clear(repl__columns *self);
/* Running out of memory shows at the export. */
void repl__columns_add(repl__columns *self, const repl__record *record, uint32_t batch_flags);
/* Lends the arrays. Not even an empty one is NULL, which some languages refuse as a slice. */
int repl__columns_export(repl__columns *self, repl_record_columns *out, repl_error *err);

#endif
