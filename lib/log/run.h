/* What a leader's append and a follower's share. All that can fail comes before the one write, so a
 * run changes the log wholly or not at all. */
#ifndef REPL_LOG_RUN_H
#define REPL_LOG_RUN_H

#include "log/state.h"

/* Whole batches that bear their final offsets. */
typedef struct repl__batch_run {
    const uint8_t *data;
    size_t length;
    size_t count, producer_batches, markers, epoch_changes;
    int64_t next_offset;
    int64_t max_timestamp;
    int32_t last_epoch, most_epoch;
    bool irregular;
} repl__batch_run;

/* An empty one, at the log's end. */
repl__batch_run repl__batch_run_after(const repl_log *log);
void repl__batch_run_add(repl__batch_run *run, const uint8_t *batch);
int repl__log_store_run(repl_log *log, const repl__batch_run *run, int64_t now_ms, repl_error *err);

#endif
