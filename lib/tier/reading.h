/* One remote read or time lookup, shared by read.c, which keeps them, and reading.c, which runs
 * their steps. No other file includes this. */
#ifndef REPL_TIER_READING_H
#define REPL_TIER_READING_H

#include "record/offload.h"
#include "tier/scan.h"

typedef enum reading_kind {
    RECORDS,
    COMMITTED_RECORDS,
    TIME
} reading_kind;

typedef enum reading_step {
    LOCATE,
    SEEK_TIME,
    SEEK_OFFSET,
    SCAN,
    GATHER_ABORTS,
    RELIST,
    FINISHED,
    IDLE
} reading_step;

typedef struct reading {
    repl__link link, rest_link;
    repl__task task;
    repl_tier_log *remote;
    reading_kind kind;
    int64_t wanted; /* An offset, or a timestamp. */
    int64_t limit;  /* TIME: the offset at which the search ends. */
    size_t max_bytes;
    reading_step step;
    int64_t rested_ms;
    bool relisted, refetched;

    int64_t offset;      /* Below it there is nothing more to find. */
    int64_t seek_offset; /* What the offset index is asked for. */
    int64_t stretch_end;
    bool trusts_index;
    repl__remote_scan scan;
    repl__hold index_hold;
    repl__wait listing_wait;

    repl__buffer records;
    uint64_t records_position;
    int64_t records_start, records_end;
    repl__buffer aborts;
    int64_t aborts_offset; /* Markers below it have been gathered. */
    int64_t found_offset, found_timestamp;
    repl__offload offload;
    repl_error error;
} reading;

void repl__reading_restart(reading *read, reading_step step);
/* Runs steps until it is finished, has failed with read->error, or gives REPL_EAGAIN. */
int repl__reading_advance(reading *read);
int repl__fail_below_start(int64_t offset, int64_t start, repl_error *err);

#endif
