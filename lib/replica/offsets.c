/* ListOffsets and OffsetForLeaderEpoch for one partition. */
#include "log/tiered.h"
#include "protocol/list_offsets.h"
#include "replica/state.h"

#define NOT_AVAILABLE_SINCE 5

static bool query_is_known(int64_t timestamp, int16_t version)
{
    switch (timestamp) {
    case REPL__QUERY_MAX_TIMESTAMP:
        return version >= 7;
    case REPL__QUERY_EARLIEST_LOCAL:
        return version >= 8;
    case REPL__QUERY_LATEST_TIERED:
        return version >= 9;
    case REPL__QUERY_EARLIEST_PENDING_UPLOAD:
        return version >= 11;
    default:
        return timestamp >= REPL__QUERY_EARLIEST;
    }
}

static bool end_is_unsettled(const repl__replica *replica, const repl__replica_op *op)
{
    return op->isolation != REPL_READ_APPENDED && repl__replica_is_unsettled(replica);
}

static bool not_available(repl__replica_op *op)
{
    return repl__op_complete(op, op->version >= NOT_AVAILABLE_SINCE ? KAFKA_OFFSET_NOT_AVAILABLE
                                                                    : KAFKA_LEADER_NOT_AVAILABLE);
}

static bool found(const repl__replica *replica, repl__replica_op *op, int64_t offset)
{
    op->offset = offset;
    op->leader_epoch = offset < 0 ? -1 : repl__epochs_at(repl__log_epochs(replica->log), offset);
    return repl__op_complete(op, KAFKA_NONE);
}

static bool failed(repl__replica *replica, repl__replica_op *op, int rc, const repl_error *cause)
{
    op->timestamp = -1;
    if (rc == REPL_EAGAIN)
        return false;
    if (repl__replica_may_complain(replica))
        repl__replica_say(replica, REPL_LEVEL_ERROR, "cannot look up an offset: %s",
                          cause->message);
    return repl__op_complete(op, rc == REPL_EUNSUPPORTED ? KAFKA_UNSUPPORTED_COMPRESSION_TYPE
                                                         : KAFKA_KAFKA_STORAGE_ERROR);
}

static bool look_up_latest(const repl__replica *replica, repl__replica_op *op)
{
    const repl__log_offsets *offsets = replica->offsets;
    if (end_is_unsettled(replica, op))
        return not_available(op);
    if (op->isolation == REPL_READ_APPENDED)
        op->offset = offsets->end;
    else
        op->offset = op->isolation == REPL_READ_COMMITTED ? offsets->stable : offsets->watermark;
    /* A client checks its position against this epoch later, so a mirror gives one that it has. */
    op->leader_epoch = replica->role == REPL__ROLE_MIRROR
                           ? repl__epochs_newest(repl__log_epochs(replica->log))
                           : replica->leader_epoch;
    return repl__op_complete(op, KAFKA_NONE);
}

static bool look_up_tiered(repl__replica *replica, repl__replica_op *op)
{
    int64_t last_tiered = -1;
    int64_t first_pending = -1;
    repl_error cause = REPL__ERROR_INIT;
    int rc = replica->tier && repl__tier_enabled(replica->tier)
                 ? repl__tier_offsets(replica->tier, &last_tiered, &first_pending, &cause)
                 : 0;
    if (rc)
        return failed(replica, op, rc, &cause);
    return found(replica, op,
                 op->target == REPL__QUERY_LATEST_TIERED ? last_tiered : first_pending);
}

static bool look_up_time(repl__replica *replica, repl__replica_op *op)
{
    int64_t offset = -1;
    repl_error cause = REPL__ERROR_INIT;
    const repl__log_time_search wanted = {.timestamp =
                                              op->target >= 0 ? op->target : REPL_TIME_GREATEST,
                                          .isolation = op->isolation,
                                          .with_tier = true,
                                          .offload = op->offload};
    int rc = repl__log_search_time(replica->log, &wanted, &offset, &op->timestamp, &cause);
    if (rc == REPL_EEND) {
        op->timestamp = -1;
        return end_is_unsettled(replica, op) ? not_available(op) : found(replica, op, -1);
    }
    return rc ? failed(replica, op, rc, &cause) : found(replica, op, offset);
}

bool repl__offsets_look_up(repl__replica *replica, repl__replica_op *op)
{
    switch (op->target) {
    case REPL__QUERY_LATEST:
        return look_up_latest(replica, op);
    case REPL__QUERY_EARLIEST:
        return found(replica, op, replica->offsets->start);
    case REPL__QUERY_EARLIEST_LOCAL:
        return found(replica, op, replica->offsets->local_start);
    case REPL__QUERY_LATEST_TIERED:
    case REPL__QUERY_EARLIEST_PENDING_UPLOAD:
        return look_up_tiered(replica, op);
    default:
        return look_up_time(replica, op);
    }
}

bool repl__replica_list_offset(repl__replica *replica, const repl__offset_query *query,
                               repl__replica_op *op)
{
    repl__op_begin(op);
    if (!query_is_known(query->timestamp, query->version))
        return repl__op_complete(op, KAFKA_UNSUPPORTED_VERSION);
    int16_t refusal = repl__replica_refusal(replica, query->leader_epoch,
                                            query->replica_id == REPL__DEBUGGING_REPLICA_ID);
    if (refusal)
        return repl__op_complete(op, refusal);
    op->target = query->timestamp;
    op->version = query->version;
    if (query->replica_id != -1)
        op->isolation = REPL_READ_APPENDED;
    else
        op->isolation = query->read_committed ? REPL_READ_COMMITTED : REPL_READ_UNCOMMITTED;
    return repl__offsets_look_up(replica, op) || repl__op_wait(replica, op, REPL__OP_LOOKUP);
}

int16_t repl__replica_epoch_end(repl__replica *replica, int32_t current_leader_epoch, int32_t epoch,
                                int32_t *found_epoch, int64_t *end_offset)
{
    *found_epoch = -1;
    *end_offset = -1;
    int16_t refusal = repl__replica_refusal(replica, current_leader_epoch, false);
    if (!refusal)
        *end_offset = repl__epochs_end_offset(repl__log_epochs(replica->log), epoch,
                                              replica->offsets->end, found_epoch);
    return refusal;
}
