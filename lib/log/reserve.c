/* Room on the disk for closing a tiered log's active segment. A tier takes only closed segments,
 * and nothing is deleted before the tier has it, so a full disk would otherwise stay full. */
#include "log/reserve_file.h"
#include "log/state.h"

#define STEP_BYTES ((uint64_t)16 << 10)
#define RESERVE_BYTES (4 * STEP_BYTES)
/* A shorter segment would free too little to be worth a reserve. */
#define LEAST_SEGMENT_BYTES (4 * RESERVE_BYTES)

/* Tried once in each segment, so that room which was just spent is not taken back. Under
 * repl.disk.max.bytes the cap is met first, and it refuses no roll. */
void repl__log_fill_reserve(repl_log *log)
{
    if (!log->retention.tiered || log->active.tip.position < LEAST_SEGMENT_BYTES ||
        log->retention.has_reserved || repl__setting(log->engine, REPL__DISK_MAX_BYTES) >= 0)
        return;
    log->retention.has_reserved = true;
    (void)repl__reserve_file_grow(&log->dir, RESERVE_BYTES, repl__random(log->engine), NULL);
}

/* A step at a time, since appends may take what is freed. */
bool repl__log_spend_reserve(repl_log *log)
{
    return log->retention.tiered && repl__reserve_file_shrink(&log->dir, STEP_BYTES);
}
