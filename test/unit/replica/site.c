#include "site.h"

#include <stdio.h>
#include <stdlib.h>

#include "record/build.h"

#define VALUE_BYTES 32
#define MOST_MEMBERS 9
#define READ_BYTES 4096

static bool may_read(void *user, void *channel_user, const char *topic)
{
    (void)channel_user;
    ck_assert_str_eq(topic, "t");
    return !((site *)user)->reads_forbidden;
}

static void count_proposal(void *user, repl__replica *replica)
{
    (void)replica;
    ((site *)user)->proposals++;
}

static void count_doubt(void *user)
{
    ((site *)user)->doubts++;
}

static void count_stop(void *user, repl__replica *replica)
{
    ck_assert_ptr_nonnull(repl__replica_fault(replica));
    ((site *)user)->stops++;
}

site *site_new(int32_t id, int host_jobs)
{
    site *s = calloc(1, sizeof *s);
    ck_assert_ptr_nonnull(s);
    s->id = id;
    s->env_flags = host_jobs ? REPL_ENV_HOST_JOBS : 0;
    s->w = world_new((uint64_t)id, s->env_flags);
    return s;
}

void site_set(site *s, const char *name, const char *value)
{
    OK(repl_engine_set(s->w->engine, name, value, ERR));
}

void site_enter(site *s)
{
    OK(repl__enter(s->w->engine, ERR));
}

void site_leave(site *s)
{
    repl__leave(s->w->engine, 0);
    world_run_jobs(s->w);
}

void site_describe_peer(site *s, repl__peer_info info)
{
    info.host = "broker.test";
    info.port = SITE_PORT(info.id);
    site_enter(s);
    OK(repl__replicas_set_peer(s->set, &info, ERR));
    site_leave(s);
}

void site_open(site *s)
{
    char text[32];
    snprintf(text, sizeof text, "%d", s->id);
    site_set(s, "node.id", text);
    repl__conn_pool_init(&s->pool);
    repl__replica_hooks hooks = {s, may_read, NULL, NULL, count_proposal, count_doubt, count_stop};
    OK(repl__replicas_new(s->w->engine, &hooks, &s->set, ERR));
    repl__replicas_set_tier(s->set, s->tier);
    repl_uuid id = asker_topic_id("t");
    for (int32_t i = 0; i < SITE_PARTITIONS; i++) {
        snprintf(text, sizeof text, "/t-%d", i);
        OK(repl_log_open(s->w->engine, text, REPL_LOG_CREATE, &s->logs[i], ERR));
        world_run_jobs(s->w);
        site_enter(s);
        if (repl__uuid_is_zero(repl__log_topic_id(s->logs[i])))
            repl__log_set_topic_id(s->logs[i], &id);
        OK(repl__replica_new(s->set, "t", &id, i, s->logs[i], s, &s->replicas[i], ERR));
        site_leave(s);
    }
    for (int32_t peer = 1; peer <= 3; peer++)
        site_describe_peer(s, (repl__peer_info){.id = peer, .broker_epoch = -1});
}

void site_close(site *s)
{
    site_enter(s);
    repl__replicas_free(s->set);
    site_leave(s);
    for (int32_t i = 0; i < SITE_PARTITIONS; i++)
        (void)repl_log_close(s->logs[i], NULL);
    repl_tier_close(s->tier);
    world_run_jobs(s->w);
    s->set = NULL;
    s->tier = NULL;
}

void site_crash(site *s)
{
    world_kill(s->w, s->env_flags);
    memfs_power_cut(s->w->disk, MEMFS_LOSE_SOME);
    s->set = NULL;
    s->tier = NULL;
}

void site_free(site *s)
{
    if (s->set)
        site_close(s);
    world_free(s->w);
    free(s);
}

void site_listen(site *s, net *n)
{
    net_listen(n, s->w, SITE_PORT(s->id), site_accept, s);
}

static size_t parse_ids(const char *digits, int32_t *ids)
{
    size_t count = 0;
    for (; digits[count]; count++)
        ids[count] = digits[count] - '0';
    return count;
}

int site_assign(site *s, int32_t index, repl__assignment assignment, const char *replicas,
                const char *isr)
{
    int32_t replica_ids[MOST_MEMBERS];
    int32_t isr_ids[MOST_MEMBERS];
    assignment.replicas = replica_ids;
    assignment.replica_count = parse_ids(replicas, replica_ids);
    assignment.isr = isr_ids;
    assignment.isr_count = parse_ids(isr, isr_ids);
    site_enter(s);
    int rc = repl__replica_assign(s->replicas[index], &assignment, ERR);
    site_leave(s);
    return rc;
}

static repl__assignment next_assignment(const site *s, int32_t index, repl__role role,
                                        int32_t leader_id, int32_t epoch)
{
    repl__replica_state state;
    repl__replica_state_of(s->replicas[index], &state);
    return (repl__assignment){.role = role,
                              .leader_id = leader_id,
                              .leader_epoch = epoch,
                              .partition_epoch = state.partition_epoch + 1};
}

void site_lead(site *s, int32_t index, int32_t epoch, const char *replicas, const char *isr)
{
    OK(site_assign(s, index, next_assignment(s, index, REPL__ROLE_LEADER, s->id, epoch), replicas,
                   isr));
}

void site_copy(site *s, int32_t index, repl__role role, int32_t leader_id, int32_t epoch)
{
    OK(site_assign(s, index, next_assignment(s, index, role, leader_id, epoch), "", ""));
}

const char *site_isr(site *s, int32_t index)
{
    static char digits[MOST_MEMBERS + 1];
    repl__replica_state state;
    repl__replica_state_of(s->replicas[index], &state);
    size_t length = 0;
    for (size_t i = 0; i < state.replica_count; i++) {
        bool in_sync;
        digits[length] = (char)('0' + repl__replica_member(s->replicas[index], i, &in_sync));
        length += in_sync;
    }
    digits[length] = '\0';
    return digits;
}

const char *site_proposal(site *s, int32_t index)
{
    static char digits[MOST_MEMBERS + 1];
    repl__isr_proposal proposal;
    if (!repl__replica_proposal(s->replicas[index], &proposal))
        return "none";
    for (size_t i = 0; i < proposal.count; i++)
        digits[i] = (char)('0' + proposal.members[i].id);
    digits[proposal.count] = '\0';
    return digits;
}

void site_judge(site *s, int32_t index, int16_t kafka_code)
{
    repl__isr_proposal proposal;
    ck_assert(repl__replica_proposal(s->replicas[index], &proposal));
    int32_t ids[MOST_MEMBERS];
    repl__isr_verdict verdict = {kafka_code, proposal.leader_epoch, proposal.partition_epoch + 1,
                                 ids, parse_ids(site_proposal(s, index), ids)};
    site_enter(s);
    repl__replica_verdict(s->replicas[index], proposal.partition_epoch, &verdict);
    site_leave(s);
}

static void mark_done(repl__replica_op *op)
{
    pending *p = REPL__OWNER(op, pending, op);
    ck_assert(!p->done);
    p->done = true;
}

static repl__replica_op *begin(site *s, pending *p)
{
    *p = (pending){.op = {.done = mark_done}};
    site_enter(s);
    return &p->op;
}

/* Returns whether the operation must be repeated. */
static bool end(site *s, pending *p, bool done)
{
    p->done = done;
    site_leave(s);
    ck_assert(p->done || !p->op.again);
    return p->op.again;
}

int16_t site_produce(site *s, int32_t index, batch_spec spec, int16_t acks, pending *p)
{
    uint8_t value[VALUE_BYTES] = {(uint8_t)s->id};
    repl__store_i64(value + 1, (int64_t)world_random(s->w, INT64_MAX));
    uint8_t storage[64 * BATCH_BYTES];
    repl__buffer batch = {.data = storage, .capacity = sizeof storage};
    repl__build build = repl__build_on(&batch);
    if (spec.producer_id) {
        build.producer_id = spec.producer_id;
        build.producer_epoch = 0;
        build.base_sequence = spec.sequence;
        build.flags = spec.transactional ? REPL_BATCH_TRANSACTIONAL : 0;
    }
    for (int i = 0; i < spec.records; i++)
        repl__build_add(&build, spec.timestamp ? spec.timestamp : s->w->wall_ms, NULL, 0, value,
                        sizeof value);
    OK(repl__build_finish(&build, NULL, ERR));
    while (end(s, p,
               repl__replica_produce(s->replicas[index], batch.data, batch.length, acks,
                                     begin(s, p), ERR)))
        continue;
    return p->op.kafka_code;
}

void site_append(site *s, int32_t index, int batches)
{
    pending p;
    for (int i = 0; i < batches; i++)
        ck_assert_int_eq(site_produce(s, index, (batch_spec){.records = 1}, 1, &p), KAFKA_NONE);
}

int16_t site_end_transaction(site *s, int32_t index, int64_t producer_id, bool commit, pending *p)
{
    repl__txn_marker marker = {.producer_id = producer_id, .commit = commit};
    while (end(s, p, repl__replica_write_marker(s->replicas[index], &marker, begin(s, p))))
        continue;
    return p->op.kafka_code;
}

int16_t site_delete_records(site *s, int32_t index, int64_t offset, pending *p)
{
    while (end(s, p, repl__replica_delete_records(s->replicas[index], offset, begin(s, p))))
        continue;
    return p->op.kafka_code;
}

int16_t site_list_offset(site *s, int32_t index, repl__offset_query query, pending *p)
{
    end(s, p, repl__replica_list_offset(s->replicas[index], &query, begin(s, p)));
    return p->op.kafka_code;
}

const repl__log_offsets *site_offsets(const site *s, int32_t index)
{
    return repl__log_offsets_of(s->logs[index]);
}

repl__replica_counters site_counters(site *s)
{
    repl__replica_counters counters;
    repl__replicas_count(s->set, &counters);
    return counters;
}

/* Returns the size of the one batch at *offset, and moves past it. */
static size_t read_batch(site *s, int32_t index, int64_t *offset, uint8_t *data)
{
    size_t length = 0;
    int64_t from = *offset;
    int rc;
    while ((rc = repl_log_read(s->logs[index], &from, REPL_READ_APPENDED, data, READ_BYTES, &length,
                               ERR)) == REPL_EAGAIN)
        ck_assert(world_run_jobs(s->w));
    OK(rc);
    *offset = repl__batch_next_offset(data);
    return repl__batch_size(data);
}

void expect_same_log(site *a, site *b, int32_t index)
{
    const repl__log_offsets *ours = site_offsets(a, index);
    const repl__log_offsets *theirs = site_offsets(b, index);
    ck_assert_int_eq(ours->end, theirs->end);
    uint8_t left[READ_BYTES];
    uint8_t right[READ_BYTES];
    for (int64_t offset = REPL__MAX(ours->local_start, theirs->local_start); offset < ours->end;) {
        int64_t other_offset = offset;
        size_t length = read_batch(a, index, &offset, left);
        ck_assert_uint_eq(read_batch(b, index, &other_offset, right), length);
        ck_assert_msg(!memcmp(left, right, length), "the batches before %lld differ",
                      (long long)offset);
    }
}
