/* Under transaction version 1, which of a producer's markers end the transaction that is still
 * open in one partition, or a later one. Only times can tell. */
#ifndef REPL_INSPECT_RESTORE_UNDECIDED_H
#define REPL_INSPECT_RESTORE_UNDECIDED_H

#include "inspect/restore/state.h"

/* How far one transaction's markers may be apart. */
#define REPL__MARKER_SPREAD_MS 2000

/* One producer's transaction in one partition. Times that are not known are -1. */
typedef struct repl__txn_part {
    repl__restored_part *part;
    int64_t producer_id;
    int16_t epoch;             /* Of its records. */
    int64_t first_ms, last_ms; /* Of its records, as the producer set them. */
    int64_t previous_ms;       /* Of the producer's marker before them. */
    int64_t next_ms;           /* Of the first record of one that is open in the same partition. */
    int64_t marker_ms, marker_offset;
    bool is_commit, has_own_epoch;
    bool is_undecided;
} repl__txn_part;

/* What a producer has ended under one epoch, by the time of the markers. */
typedef struct repl__txn_history {
    repl__txn_part *items;
    size_t count;
    int64_t end_ms;       /* Markers up to this time should be in the backup. */
    bool is_never_ahead;  /* No record bears a later time than its marker. */
    bool has_clock_times; /* Its records bear the time at which they were sent. */
} repl__txn_history;

repl__txn_history repl__txn_history_of(repl__txn_part *items, size_t count, int64_t end_ms);
/* The index from which all must go with the open one, or the count. In doubt it takes an earlier
 * transaction too, and then all of it. */
size_t repl__first_undecided(const repl__txn_history *history, const repl__txn_part *open);

#endif
