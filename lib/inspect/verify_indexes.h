/* Checks a segment's three indexes against its batches, as those go by. Brokers of different ages
 * write different entries for the same log, so only what an entry promises a lookup is checked. */
#ifndef REPL_INSPECT_VERIFY_INDEXES_H
#define REPL_INSPECT_VERIFY_INDEXES_H

#include "inspect/verifier.h"

typedef struct repl__index_check {
    repl__buffer content; /* Without its padding. */
    size_t at;            /* The next entry. */
    bool present, padded;
    const char *fault; /* The first, or NULL. */
    size_t fault_at;
    int64_t fault_offset;
} repl__index_check;

typedef struct repl__index_audit {
    repl__verified_log *log;
    repl__verified_segment *segment;
    repl__index_check offsets, times, aborts;
    int64_t next_offset, last_entry_offset;
    int64_t max_timestamp, last_entry_timestamp;
} repl__index_audit;

/* Call it before the log is measured, so that a live index does not run ahead of the log. Release
 * even after a failure. */
int repl__index_audit_start(repl__index_audit *check, repl__verified_log *log, size_t segment,
                            repl_error *err);
/* aborted has a producer_id of -1 unless the batch ends a transaction that has data. */
void repl__index_audit_batch(repl__index_audit *check, uint64_t position, const uint8_t *header,
                             const repl__abort *aborted);
int repl__index_audit_report(repl__index_audit *check, repl_error *err);
void repl__index_audit_release(repl__index_audit *check);

#endif
