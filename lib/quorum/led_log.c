#include "quorum/led_log.h"

#include "record/batch.h"

int repl__led_log_queue(repl__led_log *log, repl__buffer *unwritten, repl__bytes batches,
                        repl_error *err)
{
    repl__put(unwritten, batches.data, batches.length);
    if (unwritten->failed) {
        unwritten->failed = false;
        return repl__fail_memory(err);
    }
    for (size_t at = 0; at < batches.length; at += repl__batch_size(batches.data + at))
        log->end_offset = repl__batch_next_offset(batches.data + at);
    return 0;
}
