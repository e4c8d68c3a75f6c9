/* What a leader may delete from the tier. These only decide; expiry.c acts. */
#ifndef REPL_TIER_RETENTION_H
#define REPL_TIER_RETENTION_H

#include "tier/state.h"

/* The start offset that retention.ms and retention.bytes call for. Needs the route. */
int repl__retention_start(repl_tier_log *remote, int64_t *start, repl_error *err);

/* How far a floor may reach when retention leaves the start where it is. */
int64_t repl__decided_floor(const repl_tier_log *remote);

/* Whether the catalog has segments, and no floor of this leader that reaches start. */
bool repl__needs_floor(const repl_tier_log *remote, int64_t start);
repl__facts repl__floor_at(const repl_tier_log *remote, int64_t start);
/* A floor that another makes needless, or NULL. */
const repl__facts *repl__needless_floor(const repl_tier_log *remote);

typedef enum repl__verdict {
    REPL__KEEP,
    REPL__DELETE_ALL,
    REPL__DELETE_STRAY,  /* Of another lineage, and past retention.ms. */
    REPL__DELETE_ORPHAN, /* Its upload can no longer finish. */
    REPL__DELETE_INTENT,
    REPL__ABORT_UPLOAD
} repl__verdict;

/* The first segment that needs something done, or NULL. */
repl__remote_segment *repl__next_victim(const repl_tier_log *remote, repl__verdict *verdict);

#endif
