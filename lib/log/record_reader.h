/* A position among a log's data records, with the batches around it. repl_log_reader has one, and
 * repl_log_read_record keeps a few in the log. */
#ifndef REPL_LOG_RECORD_READER_H
#define REPL_LOG_RECORD_READER_H

#include "log/read_only/read_only.h"
#include "log/read_window.h"
#include "record/aborted.h"
#include "record/walk.h"

typedef struct repl__record_reader {
    int64_t offset; /* Where the next read starts. */
    uint32_t isolation;
    bool checks_each_batch; /* Against the files of a read-only log, and not just each window. */
    bool was_refused;     /* The last read found that another process has replaced what was read. */
    uint64_t generation;  /* The log's, when the window was filled. */
    const uint8_t *batch; /* The one in the window that was begun last, or NULL. */
    /* Private. */
    repl__read_window window;
    bool is_walking;
    repl__walk walk;
    repl__codecs codecs;
    repl__aborted aborted;
    repl__buffer headers;
    repl__read_trail trail;
} repl__record_reader;

void repl__record_reader_init(repl__record_reader *self, repl_engine *engine);
void repl__record_reader_release(repl__record_reader *self);
void repl__record_reader_seek(repl__record_reader *self, int64_t offset);

/* Gives the next record if it is in memory and still in the log. That needs no repl__enter. */
bool repl__record_reader_next_in_hand(repl__record_reader *self, const repl_log *log,
                                      repl__record *record);
/* The next record, wherever it is. Call it inside repl__log_enter. */
int repl__record_reader_read(repl__record_reader *self, repl_log *log, repl__record *record,
                             repl_error *err);
/* Lends the record that was just given to the host. After a failure it is the next one again. */
int repl__record_reader_lend(repl__record_reader *self, const repl__record *found,
                             repl_record *record, repl_error *err);

#endif
