/* A position in a log, with a buffer of its own. See repl_log_reader(3). */
#ifndef LIBREPL_LOG_READER_H
#define LIBREPL_LOG_READER_H

#include <librepl/log.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_log_reader repl_log_reader;

/* The subject is a repl_log_reader. Read until REPL_EEND or REPL_EAGAIN. */
#define REPL_EVENT_LOG_READABLE 103

/* In place of an offset. */
#define REPL_OFFSET_LATEST -1   /* Where the isolation level ends now. */
#define REPL_OFFSET_EARLIEST -2 /* The first record that the log has when it is first read. */

/* isolation is a REPL_READ_*. The reader and its log may be freed in either order. */
int repl_log_reader_new(repl_log *log, int64_t offset, uint32_t isolation, repl_log_reader **out,
                        repl_error *err);
void repl_log_reader_free(repl_log_reader *reader); /* Accepts NULL. */

int repl_log_reader_seek(repl_log_reader *reader, int64_t offset, repl_error *err);
/* Where the next read starts. */
int64_t repl_log_reader_position(const repl_log_reader *reader);

/* The next data record, whose bytes are lent until the next call on this reader. REPL_EEND if there
 * is none yet. REPL_ERANGE, until a seek, once the position has been deleted or cut off. */
int repl_log_reader_next(repl_log_reader *reader, repl_record *record, repl_error *err);

/* Records as arrays, for a caller that pays for each call. A length of -1 is a null. */
typedef struct repl_record_columns {
    uint32_t size;
    uint32_t count; /* Of records, and of the items in the next six arrays. */
    const int64_t *offsets;
    const int64_t *timestamps;
    const uint32_t *flags; /* REPL_BATCH_* */
    const int32_t *key_lengths;
    const int32_t *value_lengths;
    const uint32_t *header_counts;
    const int32_t *header_lengths; /* Two for each header: its key's, then its value's. */
    /* The bytes that those lengths measure, end to end. */
    const uint8_t *keys;
    const uint8_t *values;
    const uint8_t *headers;
    size_t keys_length;
    size_t values_length;
    size_t headers_length;
    size_t header_count; /* Of all the records. */
} repl_record_columns;

/* repl_log_reader_next, for from 1 to most_records records. Only REPL_EEND marks the end. */
int repl_log_reader_take(repl_log_reader *reader, uint32_t most_records,
                         repl_record_columns *columns, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
