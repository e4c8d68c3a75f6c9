/* A log on an in-memory disk. Each helper runs host jobs until its work is done, so one test body
 * serves both job modes. */
#ifndef TEST_UNIT_LOG_FIXTURE_H
#define TEST_UNIT_LOG_FIXTURE_H

#include "log/state.h"
#include "support/test.h"
#include "support/world.h"

#define DIR "/data/t-0"
#define T0 1700000000000 /* A new world's wall clock. */
#define BATCH_BYTES 100  /* Of a batch with one record of the default size. */

/* For TEST_LOOP: _i is the env's flags. */
#define BOTH_MODES 2

/* Repeats a call while it gives REPL_EAGAIN and jobs remain. */
#define RETRY(rc, f, call)                                                                         \
    do                                                                                             \
        (rc) = (call);                                                                             \
    while ((rc) == REPL_EAGAIN && world_run_jobs((f)->w))

typedef struct fixture {
    world *w;
    repl_log *log;
    uint32_t mode;
    const char *const *settings; /* Names and values in turn, set again on each new engine. */
    repl__buffer batch;
} fixture;

/* Zeroed is one record, timed T0, at offset 0 and epoch 0, with no producer. */
typedef struct batch_spec {
    int count;
    int64_t timestamp; /* Of the first record; each next one is 1 later. */
    size_t value_bytes;
    int64_t tag; /* Each value starts with this number. */
    int64_t base_offset;
    int32_t epoch;
    int64_t producer_id; /* 0 for none. */
    int16_t producer_epoch;
    int32_t sequence;
    bool transactional;
    int codec;
} batch_spec;

/* Segments of five default batches, with an index entry for every second one. */
#define SMALL_SEGMENTS "segment.bytes", "500", "index.interval.bytes", "150"
#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

void fixture_begin(fixture *f, uint64_t seed, int mode, const char *const *settings);
/* fixture_begin, and opens the log. */
void fixture_open(fixture *f, int mode, const char *const *settings);
void fixture_end(fixture *f);

/* These give the load's result; f->log is NULL after a failure. */
int try_open(fixture *f);
int try_open_with(fixture *f, repl__log_options options);
void close_log(fixture *f);
void reopen(fixture *f);
/* They leave the log closed. */
void kill_process(fixture *f);
void cut_power(fixture *f, memfs_loss loss);

/* Adds a batch to f->batch. */
void put_batch(fixture *f, batch_spec spec);
/* Both send f->batch, and empty it. info may be NULL. */
int send_as_leader(fixture *f, repl_append_info *info);
int send_as_follower(fixture *f);
int try_append(fixture *f, batch_spec spec, repl_append_info *info);
/* Returns the first offset. */
int64_t append(fixture *f, batch_spec spec);
/* One-record batches, each tagged with its offset and timed T0 + 10 * offset. */
void append_many(fixture *f, int count);
void replicate(fixture *f, batch_spec spec);
void end_transaction(fixture *f, int64_t producer_id, uint32_t flags);
void sync_log(fixture *f);
void truncate_log(fixture *f, int64_t offset);
void delete_before(fixture *f, int64_t offset);
void maintain(fixture *f);

repl_log_info describe(const fixture *f);
int try_read(fixture *f, int64_t *offset, uint32_t isolation, repl_record *record);
/* The tags of the records from an offset on, as in "3 4 7". Valid until the next call. */
const char *tags_from(fixture *f, int64_t offset, uint32_t isolation);
/* The log holds just the records of append_many in [start, end), and finds each by offset. */
void expect_records(fixture *f, int64_t start, int64_t end);
/* -1 if there is none. */
int64_t offset_at_time(fixture *f, int64_t timestamp);

/* Each path is valid until the fourth call after it. */
const char *path_of(int64_t base_offset, const char *suffix);
/* -1 if it is missing. */
int64_t length_of(fixture *f, const char *path);
uint8_t *bytes_of(fixture *f, const char *path);
/* Cuts the file, or pads it with zeros. */
void resize_file(fixture *f, const char *path, size_t length);

void expect_text(fixture *f, const char *path, const char *text);
void expect_message(const fixture *f, const char *part);
/* Leaves only the files that Kafka would have. */
void remove_private_files(fixture *f);

#endif
