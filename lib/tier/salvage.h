/* Reads all that can be read of a partition, in order, for a restore. What is missing or damaged
 * comes as a loss, and the reading goes on after it. Call these inside repl__enter. */
#ifndef REPL_TIER_SALVAGE_H
#define REPL_TIER_SALVAGE_H

#include <librepl/tier.h>

#include "base/engine.h"
#include "log/epochs.h"

/* Lent until the next call on the handle. */
typedef struct repl__tier_contents {
    const repl_uuid *topic_id;
    const struct repl_log *log; /* The attached one, or NULL. */
    const repl__epochs *epochs;
    int64_t start, end;
} repl__tier_contents;

typedef struct repl__salvage_plan {
    int64_t offset;
    /* Kept for the caller: the start of a target that was empty. It may lie inside a batch. */
    int64_t target_start;
} repl__salvage_plan;

/* Either batches or a loss. */
typedef struct repl__salvaged {
    repl__buffer batches;
    int64_t lost_start, lost_end;
    bool knows_aborts;
    repl__buffer aborts; /* The transaction index of the segment that the loss is in. */
} repl__salvaged;

repl_engine *repl__tier_engine(const repl_tier_log *remote);
int repl__tier_contents_of(repl_tier_log *remote, repl__tier_contents *contents, repl_error *err);

/* The handle keeps one salvage, from its start to its stop. */
int repl__salvage_start(repl_tier_log *remote, const repl__salvage_plan *plan, repl_error *err);
/* NULL if there is none. */
const repl__salvage_plan *repl__salvage_of(const repl_tier_log *remote);
/* Lends the same piece until repl__salvage_take. REPL_EEND after the last. */
int repl__salvage_peek(repl_tier_log *remote, const repl__salvaged **piece, repl_error *err);
void repl__salvage_take(repl_tier_log *remote);
/* Where the first loss so far begins, or INT64_MAX. */
int64_t repl__salvage_first_lost(const repl_tier_log *remote);
/* REPL_ECORRUPT with the first loss, if there was any. The others go out as messages. */
int repl__salvage_result(const repl_tier_log *remote, repl_error *err);
void repl__salvage_stop(repl_tier_log *remote);

#endif
