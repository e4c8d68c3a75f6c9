/* Control records: transaction markers, and those of the metadata log. */
#ifndef REPL_RECORD_CONTROL_H
#define REPL_RECORD_CONTROL_H

#include "record/build.h"

enum {
    REPL__CONTROL_NONE = -1, /* A control batch that compaction has emptied. */
    REPL__CONTROL_ABORT = 0,
    REPL__CONTROL_COMMIT = 1,
    REPL__CONTROL_LEADER_CHANGE = 2,
    REPL__CONTROL_SNAPSHOT_HEADER = 3,
    REPL__CONTROL_SNAPSHOT_FOOTER = 4,
    REPL__CONTROL_KRAFT_VERSION = 5,
    REPL__CONTROL_VOTERS = 6
};

#define REPL__MARKER_BYTES 78

/* The type in a control record's key. Unknown types are not errors. */
int repl__control_type(const repl__record *record, int *type, repl_error *err);
/* Adds a control record, and marks the batch as a control batch. */
void repl__build_add_control(repl__build *build, int type, int64_t timestamp, const void *value,
                             size_t value_length);

/* Reads the first record of a whole control batch, without allocating. coordinator_epoch (may be
 * NULL) gets -1 unless the type is ABORT or COMMIT. Fails with REPL_ECORRUPT. */
int repl__marker_read(const uint8_t *batch, int *type, int32_t *coordinator_epoch, repl_error *err);
/* Fills REPL__MARKER_BYTES with a marker at offset 0. */
void repl__marker_write(uint8_t *batch, int64_t producer_id, int16_t producer_epoch, bool commit,
                        int32_t coordinator_epoch, int64_t timestamp);

#endif
