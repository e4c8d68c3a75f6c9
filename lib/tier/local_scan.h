/* Jobs that read a closed local segment: to check it before it is copied, or to sum it up for a
 * comparison with the tier. */
#ifndef REPL_TIER_LOCAL_SCAN_H
#define REPL_TIER_LOCAL_SCAN_H

#include "log/tiered.h"

/* Stands for the batches that hold the offsets in [from, to), by their places, epochs and CRCs. */
typedef struct repl__digest {
    int64_t from, to;
    int64_t reach; /* The end of the last batch added. */
    uint32_t sum;
    bool skips; /* Some offset below reach has no record. */
} repl__digest;

static inline repl__digest repl__digest_of(int64_t from, int64_t to)
{
    return (repl__digest){.from = from, .to = to, .reach = from};
}

/* Takes batches in order, and ignores those outside the range. */
void repl__digest_add(repl__digest *digest, const uint8_t *header);

/* Every offset has its record, as it has until a log is compacted or loses some. */
static inline bool repl__digest_is_dense(const repl__digest *digest)
{
    return !digest->skips && digest->reach >= digest->to;
}

typedef struct repl__local_scan repl__local_scan;

/* Both start the job if *scan is NULL, and give REPL_EAGAIN until waiter has been posted. With any
 * other result *scan is NULL again. */

/* REPL_ECORRUPT unless every batch has its CRC, and an offset and epoch that fit the log. */
int repl__local_check(repl__local_scan **scan, repl_engine *engine, const repl_log *log,
                      const repl__segment_info *segment, repl__task *waiter, repl_error *err);
/* Adds the segment's batches to digest. It checks no CRC, so that a damaged record does not keep
 * its segment from being replaced by a good copy. */
int repl__local_digest(repl__local_scan **scan, repl_engine *engine, const repl_log *log,
                       const repl__segment_info *segment, repl__digest *digest, repl__task *waiter,
                       repl_error *err);
void repl__local_scan_stop(repl__local_scan **scan);

#endif
