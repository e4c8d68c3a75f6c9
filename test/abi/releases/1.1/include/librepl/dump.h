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

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
