/* Work on a batch for a client, who can make a few kilobytes expand to hundreds of megabytes. A
 * light batch is handled at once, and counts towards the turn. A heavy one is copied to a job, and
 * the call gives REPL_EAGAIN: repeat it with the same batch when the task runs. */
#ifndef REPL_RECORD_OFFLOAD_H
#define REPL_RECORD_OFFLOAD_H

#include "base/engine.h"
#include "record/admit.h"

/* Zero it and set resume.run. It serves one operation, however often that is repeated. */
typedef struct repl__offload {
    repl__task resume;
    uint64_t expanded_bytes;      /* What the batch took in the latest repl__offload_admit. */
    repl__buffer faults;          /* Its bad records: see repl__admit_rules. */
    struct repl__batch_job *work; /* NULL unless a batch was heavy. */
} repl__offload;

/* repl__batch_admit, of exactly one batch. most_bytes limits what it may expand to. */
int repl__offload_admit(repl_engine *engine, repl__offload *offload, size_t most_bytes,
                        const repl__admit_rules *rules, const uint8_t *batch, size_t length,
                        repl__buffer *out, repl_error *err);

typedef struct repl__time_query {
    int64_t timestamp, least_offset;
    int64_t found_offset, found_timestamp;
} repl__time_query;

/* repl__batch_find_time. A search may be repeated from its first batch, in the order of offsets. */
int repl__offload_find_time(repl_engine *engine, repl__offload *offload, size_t most_bytes,
                            const uint8_t *batch, repl__time_query *query, repl_error *err);
/* The time that a search under way asked for, or else `otherwise`. */
int64_t repl__offload_timestamp(const repl__offload *offload, int64_t otherwise);

/* Whether its job has yet to finish. */
bool repl__offload_is_busy(const repl__offload *offload);
/* Frees what it holds, and gives up a job. It may be used again. */
void repl__offload_end(repl__offload *offload);

#endif
