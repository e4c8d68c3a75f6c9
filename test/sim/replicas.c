/* Checks on the nodes' own logs: after each step, after each restart, and at the end. */
#include <stdlib.h>
#include <string.h>

#include "sim/caller.h"

#define READ_BYTES 16384

static const char *const names[MOST_NODES] = {"node 0", "node 1", "node 2", "node 3", "node 4"};

typedef void (*record_fn)(node *n, int32_t partition, int64_t offset, record_id id, void *context);

static int64_t end_of_epoch(repl_log *log, int32_t epoch)
{
    int64_t end_offset = -1;
    OK(repl_log_find_epoch(log, epoch, &epoch, &end_offset, ERR));
    return end_offset;
}

static void check_epoch(node *n, int32_t partition, const repl_batch_info *batch)
{
    repl_log *log = node_log(n, partition);
    repl_log_info info = {.size = sizeof info};
    OK(repl_log_describe(log, &info, ERR));
    int64_t from = end_of_epoch(log, batch->leader_epoch - 1);
    int64_t to = end_of_epoch(log, batch->leader_epoch);
    if (batch->base_offset >= info.start_offset &&
        (from > batch->base_offset || to <= batch->last_offset))
        sim_fail(n->sim, "epochs match the batches",
                 "node %d, partition %d: offset %lld has epoch %d, which spans %lld to %lld", n->id,
                 partition, (long long)batch->base_offset, batch->leader_epoch, (long long)from,
                 (long long)to);
}

static void visit_batch(node *n, int32_t partition, const uint8_t *bytes,
                        const repl_batch_info *batch, record_fn visit, void *context)
{
    if (batch->flags & REPL_BATCH_CONTROL) {
        record_id marker = {(uint32_t)batch->producer_id, MARKER_NUMBER};
        visit(n, partition, batch->base_offset, marker, context);
        return;
    }
    repl_records *records = NULL;
    repl_record record = {.size = sizeof record};
    OK(repl_records_new(n->sim->clients->engine, 0, &records, ERR));
    OK(repl_records_load(records, bytes, batch->length_bytes, 0, ERR));
    while (repl_records_next(records, &record, ERR) == 0)
        visit(n, partition, record.offset, id_of(n->sim, &record), context);
    repl_records_free(records);
}

/* Visits the records from *offset up to the watermark. False if the log is busy. */
static bool scan(node *n, int32_t partition, int64_t *offset, record_fn visit, void *context)
{
    static uint8_t bytes[READ_BYTES];
    size_t length = 0;
    int rc = 0;
    while (!(rc = repl_log_read(node_log(n, partition), offset, REPL_READ_UNCOMMITTED, bytes,
                                sizeof bytes, &length, ERR))) {
        repl_batch_info batch = {.size = sizeof batch};
        for (size_t at = 0; at < length; at += batch.length_bytes) {
            if (repl_batch_parse(bytes + at, length - at, &batch, ERR))
                sim_fail(n->sim, "records are intact", "node %d: %s", n->id, test_error.message);
            check_epoch(n, partition, &batch);
            visit_batch(n, partition, bytes + at, &batch, visit, context);
        }
    }
    if (rc != REPL_EEND && rc != REPL_EAGAIN && !node_disk_has_stopped(n))
        sim_fail(n->sim, "records are intact", "node %d: %s", n->id, test_error.message);
    return rc == REPL_EEND;
}

/* A mirror aborts the transactions that were open before records that it has missed, by expiry or
 * by compaction. */
static bool may_be_own_marker(const node *n, int32_t partition, int64_t offset, record_id id)
{
    return n->mode == REPL_NODE_MIRROR && id.number == MARKER_NUMBER &&
           (n->sim->policy == COMPACT || offset < replicas_highest_start(n->sim, partition));
}

static void claim(node *n, int32_t partition, int64_t offset, record_id id, void *context)
{
    (void)context;
    if (!may_be_own_marker(n, partition, offset, id))
        history_claim(n->sim, partition, offset, id, names[n->id]);
}

static void note_changes(node *n, int32_t partition, const repl_log_info *was,
                         const repl_log_info *is)
{
    if (is->end_offset < was->end_offset) {
        sim_trace(n->sim, "node %d cuts partition %d from %lld to %lld", n->id, partition,
                  (long long)was->end_offset, (long long)is->end_offset);
        sim_count(is->end_offset < was->high_watermark ? PATH_TRUNCATED_COMMITTED : PATH_TRUNCATED);
    }
    if (is->local_start_offset > was->end_offset)
        sim_count(is->start_offset < is->local_start_offset ? PATH_REBUILT : PATH_RESTARTED_LOG);
    else if (is->start_offset > was->start_offset)
        sim_count(PATH_EXPIRED);
    else if (is->local_start_offset > was->local_start_offset)
        sim_count(PATH_TIERED);
}

static void check_offsets(node *n, int32_t partition, const repl_log_info *is)
{
    policy p = n->sim->policy;
    if (is->start_offset > is->stable_offset || is->stable_offset > is->high_watermark ||
        is->high_watermark > is->end_offset || is->durable_offset > is->end_offset)
        sim_fail(n->sim, "offsets are ordered", "node %d, partition %d: %lld %lld %lld %lld %lld",
                 n->id, partition, (long long)is->start_offset, (long long)is->stable_offset,
                 (long long)is->high_watermark, (long long)is->durable_offset,
                 (long long)is->end_offset);
    if (is->start_offset > 0 && p != EXPIRE && p != TIER_AND_EXPIRE &&
        history_holds(n->sim, partition))
        sim_fail(n->sim, "nothing expires unasked", "node %d, partition %d starts at %lld", n->id,
                 partition, (long long)is->start_offset);
}

/* The node closed its logs by itself, and may have cut them since they were last seen. */
static void lose_sight(node *n)
{
    n->is_watched = false;
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        replica_view *view = &n->views[partition];
        view->seen = view->seen && history_holds(n->sim, partition);
        if (view->info.durable_offset > view->info.high_watermark)
            view->info.durable_offset = view->info.high_watermark;
    }
}

/* In its own image, which has it delete the log. */
static bool has_lost_place(const node *n, int32_t partition)
{
    repl_meta_partition state;
    if (!partition_seen_by(n, TOPIC, partition, &state))
        return false;
    for (uint32_t i = 0; i < state.replica_count; i++)
        if (state.replicas[i] == n->id)
            return false;
    return true;
}

void replicas_watch(node *n)
{
    if (n->is_watched && !repl_node_store(n->handle))
        lose_sight(n);
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        replica_view *view = &n->views[partition];
        repl_log *log = node_log(n, partition);
        repl_log_info info = {.size = sizeof info};
        int rc = log ? repl_log_status(log, ERR) : 0;
        if (rc && rc != REPL_EAGAIN && !node_disk_has_stopped(n))
            sim_fail(n->sim, "stays online", "node %d: %s", n->id, test_error.message);
        if (!log || rc || repl_log_describe(log, &info, ERR)) {
            /* A cut may be under way, so the last durable offset no longer binds. */
            view->seen = view->seen && !log && !has_lost_place(n, partition);
            continue;
        }
        check_offsets(n, partition, &info);
        if (view->info.size)
            note_changes(n, partition, &view->info, &info);
        if (info.start_offset > n->highest_starts[partition])
            n->highest_starts[partition] = info.start_offset;
        view->info = info;
        view->seen = true;
        if (view->checked_offset > info.high_watermark ||
            view->checked_offset < info.local_start_offset)
            view->checked_offset = info.local_start_offset;
        if (view->checked_offset < info.high_watermark && !node_disk_has_stopped(n))
            scan(n, partition, &view->checked_offset, claim, NULL);
    }
}

void replicas_check_recovery(node *n)
{
    repl_store_partition entry = {.size = sizeof entry};
    for (size_t i = 0; !repl_store_partition_at(repl_node_store(n->handle), i, &entry, NULL); i++)
        if (entry.cut_bytes)
            sim_count(PATH_TORN_TAIL);
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        replica_view *view = &n->views[partition];
        repl_log *log = node_log(n, partition);
        repl_log_info info = {.size = sizeof info};
        view->seen = view->seen && !view->may_move;
        if (log && repl_log_describe(log, &info, ERR) && !node_disk_has_stopped(n))
            sim_fail(n->sim, "recovers", "node %d: %s", n->id, test_error.message);
        if (view->seen && info.end_offset < view->info.durable_offset && !node_disk_has_stopped(n))
            sim_fail(n->sim, "durable records survive",
                     "node %d, partition %d: %lld was durable, and it ends at %lld", n->id,
                     partition, (long long)view->info.durable_offset, (long long)info.end_offset);
        if (view->seen && n->was_killed && info.high_watermark < view->info.high_watermark &&
            !node_disk_has_stopped(n))
            sim_fail(n->sim, "watermarks survive a kill",
                     "node %d, partition %d: it was %lld, and is %lld", n->id, partition,
                     (long long)view->info.high_watermark, (long long)info.high_watermark);
        *view = (replica_view){.may_move = view->may_move};
    }
}

bool replicas_caught_up(const sim *s)
{
    for (int i = 0; i < s->node_count; i++)
        if (!s->nodes[i].is_retired &&
            (s->nodes[i].state != NODE_RUNNING || s->nodes[i].dies_by_ms))
            return false;
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        const partition_state *state = &s->partitions[partition];
        if (state->leader < 0 || __builtin_popcount(state->isr) != state->replica_count ||
            !node_leads(&s->nodes[state->leader], partition))
            return false;
        int64_t end_offset = s->nodes[state->leader].views[partition].info.end_offset;
        for (int i = 0; i < state->replica_count; i++) {
            const replica_view *view = &s->nodes[state->replicas[i]].views[partition];
            if (!view->seen || view->info.end_offset != end_offset ||
                view->info.stable_offset != end_offset)
                return false;
        }
    }
    return true;
}

void replicas_trace(const sim *s)
{
    for (const node *n = s->nodes; n < s->nodes + s->node_count; n++) {
        repl_node_partition is = {.size = sizeof is};
        sim_trace(s, "node %d is in state %d, with stable offsets %lld and %lld", n->id, n->state,
                  (long long)n->views[0].info.stable_offset,
                  (long long)n->views[1].info.stable_offset);
        for (size_t i = 0; n->handle && !repl_node_partition_at(n->handle, i, &is, NULL); i++)
            sim_trace(s, "  %s-%d: role %u, %u of %u in sync, start %lld, watermark %lld, end %lld",
                      is.topic, is.partition, is.role, is.isr_count, is.replica_count,
                      (long long)is.start_offset, (long long)is.high_watermark,
                      (long long)is.end_offset);
    }
}

int64_t replicas_highest_start(const sim *s, int32_t partition)
{
    int64_t highest = 0;
    for (int i = 0; i < s->node_count; i++)
        if (s->nodes[i].highest_starts[partition] > highest)
            highest = s->nodes[i].highest_starts[partition];
    return highest;
}

/* A mirror goes on after records that expired before it had copied them. */
static void check_gap(const node *n, int32_t partition, int64_t from, int64_t to)
{
    int64_t start = n->mode == REPL_NODE_MIRROR ? replicas_highest_start(n->sim, partition) : 0;
    history_check_gap(n->sim, partition, start > from ? start : from, to, false, names[n->id]);
}

typedef struct comparison {
    record_id *ids; /* By offset, from the replicas before this one. */
    bool *known;
    int64_t next_offset;
} comparison;

static void compare(node *n, int32_t partition, int64_t offset, record_id id, void *context)
{
    comparison *c = context;
    if (may_be_own_marker(n, partition, offset, id))
        return;
    if (c->known[offset] && memcmp(&c->ids[offset], &id, sizeof id) != 0)
        sim_fail(n->sim, "replicas agree", "node %d differs at offset %lld of partition %d", n->id,
                 (long long)offset, partition);
    c->ids[offset] = id;
    c->known[offset] = true;
    history_claim(n->sim, partition, offset, id, names[n->id]);
    check_gap(n, partition, c->next_offset, offset);
    c->next_offset = offset + 1;
}

static void compare_replica(node *n, int32_t partition, comparison *c)
{
    int64_t offset = c->next_offset = n->views[partition].info.local_start_offset;
    if (n->views[partition].seen && scan(n, partition, &offset, compare, c))
        check_gap(n, partition, c->next_offset, history_end(n->sim, partition));
}

/* A mirror's own markers hide only what compaction may take, and no aborted record shows. */
static void check_committed_view(node *n, int32_t partition)
{
    repl_record record = {.size = sizeof record};
    int64_t offset = 0;
    for (int64_t from = 0;
         !repl_log_read_record(node_log(n, partition), &offset, REPL_READ_COMMITTED, &record, ERR);
         from = record.offset + 1) {
        if (is_aborted(id_of(n->sim, &record)))
            sim_fail(n->sim, "aborted records stay hidden", "node %d, partition %d: offset %lld",
                     n->id, partition, (long long)record.offset);
        history_check_gap(n->sim, partition, from, record.offset, true, names[n->id]);
    }
}

void replicas_check_final(sim *s)
{
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        const partition_state *state = &s->partitions[partition];
        size_t count = (size_t)s->nodes[state->leader].views[partition].info.end_offset + 1;
        comparison c = {calloc(count, sizeof *c.ids), calloc(count, sizeof *c.known), 0};
        for (int i = 0; i < state->replica_count; i++)
            compare_replica(&s->nodes[state->replicas[i]], partition, &c);
        for (int i = s->member_count; i < s->node_count && history_holds(s, partition); i++) {
            if (node_role(&s->nodes[i], partition) != REPL_ROLE_MIRROR)
                continue;
            sim_count(PATH_MIRROR_COMPLETE);
            compare_replica(&s->nodes[i], partition, &c);
            if (s->policy == COMPACT)
                check_committed_view(&s->nodes[i], partition);
        }
        free(c.ids);
        free(c.known);
        history_check_sequences(s, partition);
    }
}
