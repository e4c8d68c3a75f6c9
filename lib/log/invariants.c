/* What must hold of a log between calls, in each phase. */
#include "log/state.h"

#define REQUIRE(rule)                                                                              \
    do {                                                                                           \
        if (!(rule))                                                                               \
            return #rule;                                                                          \
    } while (0)

static const char *check_offsets(const repl__log_offsets *offsets)
{
    REQUIRE(0 <= offsets->start);
    REQUIRE(offsets->start <= offsets->local_start);
    REQUIRE(offsets->local_start <= offsets->watermark);
    REQUIRE(offsets->start <= offsets->stable && offsets->stable <= offsets->watermark);
    REQUIRE(offsets->watermark <= offsets->end);
    REQUIRE(offsets->flushed <= offsets->durable && offsets->durable <= offsets->end);
    return NULL;
}

/* A barrier or a reload has the offsets ahead of the files, so these hold only without one. */
static const char *check_segments(const repl_log *log)
{
    const repl__segment *items = log->segments.items;
    uint64_t bytes = items[0].size;
    for (size_t i = 1; i < log->segments.count; i++) {
        REQUIRE(items[i - 1].base_offset < items[i].base_offset);
        bytes += items[i].size;
    }
    REQUIRE(bytes == log->total_bytes);
    REQUIRE(log->active.tip.base_offset == repl__log_active(log)->base_offset);
    REQUIRE(log->active.tip.position == repl__log_active(log)->size);
    REQUIRE(log->active.tip.next_offset == log->offsets.end);
    REQUIRE(log->sync.anchor.next_offset <= log->offsets.end);
    REQUIRE(items[0].base_offset <= log->offsets.local_start);
    return NULL;
}

const char *repl__log_broken_invariant(const repl_log *log)
{
    /* These are a writer's rules. A reader's view is empty after a refresh has failed. */
    if (log->read_only)
        return NULL;
    switch (log->phase) {
    case REPL__PHASE_LOADING:
        REQUIRE(!repl__log_is_loaded(log) && log->load && !log->barrier);
        REQUIRE(!log->compaction.cleaner);
        return NULL;
    case REPL__PHASE_OPEN: {
        REQUIRE(repl__log_is_loaded(log) && !log->close_report);
        const char *broken = check_offsets(&log->offsets);
        return broken || !repl__log_is_ready(log) ? broken : check_segments(log);
    }
    case REPL__PHASE_OFFLINE:
    case REPL__PHASE_CLOSING_OFFLINE:
        REQUIRE(log->fault_code);
        break;
    case REPL__PHASE_LAST_SYNC:
        REQUIRE(repl__log_is_loaded(log) && !log->load && !log->barrier);
        break;
    case REPL__PHASE_CLOSING:
    case REPL__PHASE_DISCARDING:
        break;
    }
    REQUIRE(!log->sync.timer.armed && !log->retention.timer.armed);
    REQUIRE(!log->compaction.timer.armed);
    return NULL;
}

#ifdef REPL_CHECK_INVARIANTS
void repl__log_assert(const repl_log *log)
{
    const char *broken = repl__log_broken_invariant(log);
    if (!broken)
        return;
    repl__say(log->engine, REPL_LEVEL_ERROR, "%s breaks an invariant: %s", log->dir.path, broken);
    __builtin_trap();
}
#endif
