/* The broker as code in the same process uses it: appends with no request, and news of elections.
 */
#include "rig.h"

#include "broker/append.h"
#include "broker/partition.h"
#include "node/node.h"

static const repl_uuid topic_id = {{1, 2, 3}};

static void assign(site *s, int32_t leader, int32_t leader_epoch, int32_t partition_epoch,
                   uint32_t count)
{
    static const int32_t replicas[] = {1, 2};
    repl_assignment assignment = {.size = sizeof assignment,
                                  .topic = "t",
                                  .topic_id = topic_id,
                                  .leader = leader,
                                  .leader_epoch = leader_epoch,
                                  .partition_epoch = partition_epoch,
                                  .replicas = replicas,
                                  .replica_count = count,
                                  .isr = replicas,
                                  .isr_count = count};
    OK(repl_node_assign(s->node, &assignment, ERR));
    net_run(s->rig->n);
}

static site *site_hosted(rig *r)
{
    site *s = site_new(r, 1);
    OK(site_start(s, REPL_NODE_HOSTED, NULL));
    return s;
}

static void count_done(repl__partition_op *op)
{
    ++*(int *)op->user;
}

static bool start_append(site *s, repl__append *append, int16_t acks, int *done_count)
{
    repl__record_set batch = rig_batch(s->rig, 3);
    *append =
        (repl__append){.op.done = count_done, .batch = {batch.data, batch.length}, .acks = acks};
    append->op.user = done_count;
    const repl__topic *topic = repl__topic_named(&s->node->broker, repl__span_of("t"));
    OK(repl__enter(s->w->engine, ERR));
    bool is_complete = repl__partition_append(repl__partition_of(topic, 0), append);
    OK(repl__leave(s->w->engine, 0));
    return is_complete;
}

TEST(an_append_needs_no_request_and_is_done_when_it_is_acknowledged)
{
    rig *r = rig_new();
    site *s = site_leading(r, 1);
    repl__append append;
    int done_count = 0;
    ck_assert(start_append(s, &append, 1, &done_count));
    ck_assert_int_eq(append.op.result.offset, 0);
    ck_assert(!start_append(s, &append, REPL__ACKS_ALL, &done_count));
    ck_assert_int_eq(done_count, 0);
    net_run(r->n);
    ck_assert_int_eq(done_count, 1);
    ck_assert_int_eq(append.op.result.kafka_code, KAFKA_NONE);
    ck_assert_int_eq(append.op.result.offset, 3);
    site_cut_power(s);
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    ck_assert_int_eq(guest_fetch(guest_new(s), "t", 0, -1).high_watermark, 6);
    rig_free(r);
}

TEST(a_waiting_append_ends_with_the_leadership_unless_it_was_canceled)
{
    rig *r = rig_new();
    site *s = site_hosted(r);
    assign(s, 1, 0, 0, 2);
    repl__append kept;
    repl__append canceled;
    int done_count = 0;
    ck_assert(!start_append(s, &kept, REPL__ACKS_ALL, &done_count));
    ck_assert(!start_append(s, &canceled, REPL__ACKS_ALL, &done_count));
    repl__partition_op_cancel(&canceled.op);
    assign(s, 2, 1, 1, 2);
    ck_assert_int_eq(done_count, 1);
    ck_assert_int_eq(kept.op.result.kafka_code, KAFKA_NOT_LEADER_OR_FOLLOWER);
    ck_assert_int_eq(canceled.op.result.kafka_code, KAFKA_REQUEST_TIMED_OUT);
    rig_free(r);
}

typedef struct witness {
    repl__leadership_watcher watcher;
    char heard[16]; /* The epoch's digit for an election, and '-' for a resignation. */
} witness;

static void hear(repl__leadership_watcher *watcher, const repl__partition *partition, int mark)
{
    witness *self = REPL__OWNER(watcher, witness, watcher);
    ck_assert_str_eq(partition->topic->name, "t");
    self->heard[strlen(self->heard)] = (char)mark;
}

static void on_elected(repl__leadership_watcher *watcher, repl__partition *partition, int32_t epoch)
{
    hear(watcher, partition, '0' + epoch);
}

static void on_resigned(repl__leadership_watcher *watcher, repl__partition *partition)
{
    hear(watcher, partition, '-');
}

TEST(each_election_is_told_once_and_is_followed_by_one_resignation)
{
    rig *r = rig_new();
    site *s = site_hosted(r);
    witness seen = {.watcher = {.elected = on_elected, .resigned = on_resigned}};
    repl__broker_watch_leadership(&s->node->broker, &seen.watcher);
    assign(s, 1, 0, 0, 2);
    assign(s, 1, 0, 1, 1); /* Only the ISR changes. */
    ck_assert_str_eq(seen.heard, "0");
    assign(s, 1, 1, 2, 2);
    assign(s, 2, 2, 3, 2);
    ck_assert_str_eq(seen.heard, "0-1-");
    assign(s, 1, 3, 4, 2);
    OK(repl_node_delete_topic(s->node, "t", ERR));
    assign(s, 1, 4, 5, 2);
    site_stop(s);
    ck_assert_str_eq(seen.heard, "0-1-3-4-");
    rig_free(r);
}
