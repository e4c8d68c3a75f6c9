/* Reading segment files as they are, with no lock, index or recovery. Nothing is written. */
#ifndef LIBREPL_DUMP_H
#define LIBREPL_DUMP_H

#include <librepl/record.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define REPL_DUMP_COMMITTED 1 /* Leave out aborted records, and stop at an undecided one. */

typedef struct repl_dump_options {
    uint32_t size;
    uint32_t flags; /* REPL_DUMP_* */
    int64_t first_offset;
    int64_t first_timestamp; /* Above 0: start at the first record that is at least this late. */
} repl_dump_options;

typedef struct repl_dump repl_dump;

/* path is a partition directory or one segment file. options may be NULL. */
int repl_dump_open(repl_engine *engine, const char *path, const repl_dump_options *options,
                   repl_dump **out, repl_error *err);
void repl_dump_close(repl_dump *dump); /* Accepts NULL. */

/* Moves to the next batch, or gives REPL_EEND. After REPL_ECORRUPT the next call goes on past the
 * damage. */
int repl_dump_next_batch(repl_dump *dump, repl_batch_info *info, repl_error *err);
/* The next record of that batch, or REPL_EEND. It is lent until the next call on this handle. */
int repl_dump_next_record(repl_dump *dump, repl_record *record, repl_error *err);
/* Where that batch is. The path is lent until the next batch. */
const char *repl_dump_path(const repl_dump *dump);
uint64_t repl_dump_position(const repl_dump *dump);

#define REPL_FIELD_NULL 1
#define REPL_FIELD_NUMBER 2 /* number */
#define REPL_FIELD_TEXT 3   /* data and length, as for the next. It need not be valid UTF-8. */
#define REPL_FIELD_BYTES 4
#define REPL_FIELD_STRUCT 5 /* Its fields follow, up to the matching end. */
#define REPL_FIELD_STRUCT_END 6
#define REPL_FIELD_LIST 7
#define REPL_FIELD_LIST_END 8

typedef struct repl_dump_field {
    uint32_t size;
    uint32_t kind; /* REPL_FIELD_* */
    int64_t number;
    const char *name; /* NULL for an item of a list, and for an end. */
    const uint8_t *data;
    size_t length;
} repl_dump_field;

/* The field is lent for the call. */
typedef void (*repl_dump_field_fn)(void *user, const repl_dump_field *field);

/* Visits the fields of a record of __consumer_offsets or __transaction_state, or after a failure
 * none. */
int repl_dump_decode(repl_engine *engine, const char *topic, const repl_record *record,
                     repl_dump_field_fn visit, void *user, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
