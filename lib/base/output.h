/* The writing side of repl_output. Writers put into `bytes` and may patch what they have put in
 * the same call; file ranges are spliced between those bytes. */
#ifndef REPL_BASE_OUTPUT_H
#define REPL_BASE_OUTPUT_H

#include "base/files.h"

typedef struct repl__output_range {
    size_t at; /* It goes out before bytes.data[at]. */
    repl__file *file;
    uint64_t position, length;
} repl__output_range;

struct repl_output {
    repl_engine *engine;
    repl__buffer bytes;
    repl__task *on_advance; /* Posted when the host has taken bytes. May be NULL. */
    /* Private. */
    bool is_hosts; /* From repl_output_new. Any other is only lent to the host. */
    size_t bytes_sent;
    repl__output_range *ranges;
    size_t range_first, range_count, range_capacity;
    uint64_t range_bytes;
};

/* Valid until the host next advances the output. */
typedef struct repl__output_mark {
    size_t length, range_count;
    uint64_t pending;
} repl__output_mark;

void repl__output_init(repl_output *output, repl_engine *engine);
void repl__output_release(repl_output *output);

/* Appends file bytes that will never change in place. Short ranges, and those that the cache
 * cannot lend a descriptor for, are copied. */
int repl__output_add_range(repl_output *output, repl__file *file, uint64_t position,
                           uint64_t length, repl_error *err);
/* Appends a copy of file bytes, for those that a truncation could still change. */
int repl__output_add_copy(repl_output *output, repl__file *file, uint64_t position, uint64_t length,
                          repl_error *err);

repl__output_mark repl__output_mark_end(const repl_output *output);
/* Takes back all that was added after the mark, and clears bytes.failed. */
void repl__output_rollback(repl_output *output, repl__output_mark mark);

#endif
