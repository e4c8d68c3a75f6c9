/* Writes a remote partition into a local log, as a follower would. The log makes its own indexes,
 * epochs and producer state, so overlapping segments and doubtful indexes do not matter, and a
 * restore that was cut short goes on from the log's end. */
#include "tier/state.h"

#define STEP_BYTES ((size_t)4 << 20)

typedef struct repl__restoring {
    int64_t offset; /* Of the next read. */
    int64_t hole;
    int64_t start;        /* For a target that was empty; it may lie inside the first batch. */
    repl__buffer batches; /* Read, and not yet taken by the target. */
} restoring;

void repl__restore_stop(repl_tier_log *remote)
{
    if (!remote->restoring)
        return;
    repl__buffer_release(&remote->restoring->batches);
    repl__free(remote->catalog.mem, remote->restoring);
    remote->restoring = NULL;
}

static int check_target(const repl_tier_log *remote, repl_log *target, repl_error *err)
{
    const repl_uuid *id = repl__log_topic_id(target);
    const repl__log_offsets *offsets = repl__log_offsets_of(target);
    repl__lineage lineage = repl__lineage_of(remote);
    bool is_empty = offsets->local_start == offsets->end;
    if (repl__uuid_is_zero(id) ? !is_empty : !repl__uuid_equal(id, &remote->place.name.topic_id))
        return repl__fail(err, REPL_EEXIST, "%s holds another topic than the one in the tier",
                          repl__log_path(target));
    if (offsets->start < offsets->local_start)
        return repl__fail(err, REPL_EEXIST, "%s starts in a tier, and a restore only appends",
                          repl__log_path(target));
    int64_t last = REPL__MIN(offsets->end, lineage.end) - 1;
    if (last < REPL__MAX(lineage.start, offsets->start) ||
        repl__epochs_at(repl__log_epochs(target), last) == repl__epochs_at(lineage.epochs, last))
        return 0;
    return repl__fail_at(err, REPL_EEXIST, repl__log_path(target), -1, last,
                         "its history differs from the tier's");
}

static int begin(repl_tier_log *remote, repl_log *target, repl_error *err)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(target);
    int64_t start = repl__lineage_of(remote).start;
    int rc = check_target(remote, target, err);
    if (rc)
        return rc;
    if (repl__uuid_is_zero(repl__log_topic_id(target)))
        repl__log_set_topic_id(target, &remote->place.name.topic_id);
    if (offsets->start == offsets->end && offsets->end < start &&
        (rc = repl_log_reset(target, start, err)))
        return rc;
    remote->restoring = repl__alloc(remote->catalog.mem, sizeof *remote->restoring);
    if (!remote->restoring)
        return repl__fail_memory(err);
    *remote->restoring = (restoring){.offset = REPL__MAX(start, offsets->end),
                                     .hole = -1,
                                     .start = offsets->start == offsets->end ? start : 0,
                                     .batches = repl__buffer_on(remote->catalog.mem)};
    return 0;
}

/* What lies beyond a hole is still worth having. */
static int read_some(repl_tier_log *remote, restoring *work, int64_t end, repl_error *err)
{
    int rc = repl__route(remote, err);
    if (rc)
        return rc;
    const repl__stretch *stretch = repl__route_from(&remote->catalog, work->offset);
    if (!stretch || stretch->start > work->offset) {
        if (work->hole < 0)
            work->hole = work->offset;
        work->offset = stretch ? stretch->start : end;
        return 0;
    }
    repl__tier_query query = {.offset = work->offset,
                              .end_offset = INT64_MAX,
                              .max_bytes = STEP_BYTES,
                              .at_least_one = true};
    repl__tier_records records;
    rc = repl__read_into(remote, &query, &records, &work->batches, err);
    if (!rc)
        work->offset = records.next_offset;
    return rc;
}

int repl__restore(repl_tier_log *remote, repl_log *target, int64_t end, repl_error *err)
{
    int rc = repl_log_status(target, err);
    if (!rc && !remote->restoring)
        rc = begin(remote, target, err);
    restoring *work = remote->restoring;
    while (!rc && (work->batches.length || work->offset < end)) {
        if (!work->batches.length)
            rc = read_some(remote, work, end, err);
        else if (!(rc = repl_log_replicate(target, work->batches.data, work->batches.length, err)))
            repl__buffer_clear(&work->batches);
    }
    if (!rc)
        repl__log_raise_start(target, work->start);
    if (rc || (rc = repl_log_sync(target, err)))
        return rc;
    if (work->hole >= 0)
        return repl__fail_hole(remote, work->hole, err);
    return remote->damage ? repl__error_copy(err, remote->damage) : 0;
}
