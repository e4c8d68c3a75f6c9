/* A leader and a follower, each rerun with a fault at every file call. */
#include "record/batch.h"
#include "rig.h"
#include "support/sweep.h"

#define BATCHES 4
/* Longer than a long poll and a back-off together. */
#define RETRY_MS 2500

static int start_with_small_segments(site *s, uint32_t mode, const site *source)
{
    site_set(s, "segment.bytes", "200");
    site_set(s, "repl.sync.interval.ms", "100");
    return site_start(s, mode, source);
}

/* Whether it runs. If not, the fault must be why. */
static bool still_runs(const sweep *run, const site *s)
{
    uint32_t state = 0;
    int rc = repl_node_status(s->node, &state, ERR);
    SWEEP_CHECK(run, !rc || sweep_caused(run, rc));
    return !rc;
}

/* A stop that is orderly may write down more than a power cut leaves, so runs take turns. */
static void bring_down(sweep *run, site *s)
{
    if (run->kind != SWEEP_STOP && run->nth % 3 == 0)
        site_stop(s);
    site_cut_power_losing(s, sweep_loss(run));
}

/* Batch i has i + 1 records. Its offset is stored if it was acknowledged, and otherwise -1. */
static void produce_batches(const sweep *run, site *s, int64_t *offsets)
{
    guest *g = guest_new(s);
    for (int i = 0; i < BATCHES && still_runs(run, s); i++) {
        guest_send_produce(g, "t", ACKS_ALL, rig_batch(s->rig, i + 1));
        const repl__produce_response_partition *answer = guest_produced(g);
        if (!answer) {
            /* A sync that found the disk full is tried again, until the request times out. */
            SWEEP_CHECK(run, sweep_reported(run));
            net_advance(s->rig->n, PRODUCE_TIMEOUT_MS + 1);
            answer = guest_produced(g);
        }
        SWEEP_CHECK(run, answer);
        if (answer->error)
            SWEEP_CHECK(run, sweep_reported(run) && (answer->error == KAFKA_KAFKA_STORAGE_ERROR ||
                                                     answer->error == KAFKA_REQUEST_TIMED_OUT));
        else
            offsets[i] = answer->base_offset;
    }
}

static void expect_batch(const sweep *run, guest *g, int64_t offset, int records)
{
    repl__fetch_response_partition answer = guest_fetch(g, "t", offset, -1);
    SWEEP_CHECK(run, !answer.error && answer.records.length > 0);
    SWEEP_CHECK(run, repl__batch_base_offset(answer.records.data) == offset);
    SWEEP_CHECK(run, repl__batch_next_offset(answer.records.data) == offset + records);
}

static void lead(const sweep *run, site *s, int64_t *offsets)
{
    for (int i = 0; i < BATCHES; i++)
        offsets[i] = -1;
    int rc = start_with_small_segments(s, REPL_NODE_STANDALONE, NULL);
    if (!rc)
        rc = repl_node_add_topic(s->node, "t", 1, ERR);
    SWEEP_CHECK(run, !rc || sweep_caused(run, rc));
    net_run(s->rig->n);
    /* The metadata log waits out a full disk, and the topic waits with it. */
    if (!rc && still_runs(run, s) && !site_stats(s).partitions)
        SWEEP_CHECK(run, sweep_reported(run));
    else if (!rc)
        produce_batches(run, s, offsets);
}

static void expect_batches(const sweep *run, site *s, const int64_t *offsets, bool all)
{
    guest *g = guest_new(s);
    for (int i = 0; i < BATCHES; i++) {
        SWEEP_CHECK(run, !all || offsets[i] >= 0);
        if (offsets[i] >= 0)
            expect_batch(run, g, offsets[i], i + 1);
    }
}

TEST_LOOP(a_leader_keeps_what_it_acknowledged_whichever_file_call_fails, SWEEP_KINDS)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        rig *r = rig_new();
        site *s = site_new(r, 1);
        int64_t offsets[BATCHES];
        sweep_arm(&run, s->w);
        lead(&run, s, offsets);
        sweep_mend(&run);
        bring_down(&run, s);

        SWEEP_CHECK(&run, !site_start(s, REPL_NODE_STANDALONE, NULL));
        expect_batches(&run, s, offsets, !run.fired);
        OK(repl_node_add_topic(s->node, "t", 1, ERR));
        SWEEP_CHECK(&run, guest_produce(guest_new(s), "t", 1) == 0);
        rig_free(r);
    }
}

/* The second start sees files and names that the first left unsynced. */
TEST_LOOP(a_leader_restarted_after_a_failed_file_call_keeps_what_it_acknowledges, SWEEP_KINDS)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        rig *r = rig_new();
        site *s = site_new(r, 1);
        int64_t before[BATCHES];
        int64_t after[BATCHES];
        sweep_arm(&run, s->w);
        lead(&run, s, before);
        site_stop(s);
        sweep_mend(&run);
        /* librepl-log(7) asks for a reboot if the disk refused the note of a failed fsync too. */
        if (run.kind != SWEEP_STOP && memfs_count(s->w->disk)->faults > 1 &&
            (strstr(s->w->messages, "offline: cannot sync " DIR "/t-0/0") ||
             strstr(s->w->messages, "__cluster_metadata-0 is offline")))
            memfs_power_cut(s->w->disk, sweep_loss(&run));
        lead(&run, s, after);
        site_cut_power_losing(s, sweep_loss(&run));

        SWEEP_CHECK(&run, !site_start(s, REPL_NODE_STANDALONE, NULL));
        expect_batches(&run, s, before, !run.fired);
        expect_batches(&run, s, after, true);
        rig_free(r);
    }
}

static void append_at(guest *g, const char *topic, int records)
{
    guest_send_produce(g, topic, 1, rig_batch(g->rig, records));
    ck_assert_int_eq(guest_produced(g)->error, 0);
}

/* Both hold offsets 0-2. The follower, which is down, led before and alone holds 3-4. */
static void diverge(site *leader, site *follower)
{
    OK(site_start(leader, REPL_NODE_FOLLOW, follower));
    net_advance(leader->rig->n, RETRY_MS);
    guest *g = guest_new(follower);
    append_at(g, "t", 3);
    ck_assert_int_eq(site_partition(leader, "t").end_offset, 3);
    site_stop(leader);
    append_at(g, "t", 2);
    site_stop(follower);
    leader->options.flags = REPL_NODE_TAKE_OVER;
    OK(site_start(leader, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(leader->node, "u", 1, ERR));
}

/* Like site_partition, for a partition that may have no log. */
static bool find_partition(const site *s, const char *topic, repl_node_partition *stats)
{
    *stats = (repl_node_partition){.size = sizeof *stats};
    for (size_t i = 0; strcmp(stats->topic, topic) != 0; i++)
        if (repl_node_partition_at(s->node, i, stats, NULL))
            return false;
    return true;
}

/* Of t. Only its own batch ends at 5, and that may be cut at any moment. */
static int64_t durable_offset(const site *follower)
{
    repl_node_partition stats;
    if (!find_partition(follower, "t", &stats))
        return 0;
    return stats.durable_offset == 5 ? 3 : stats.durable_offset;
}

/* Returns the offset of the topic that the follower calls durable, or 0 if it has given up. */
static int64_t expect_copy_or_report(const sweep *run, const site *leader, const site *follower,
                                     const char *topic)
{
    repl_node_partition stats;
    if (!find_partition(follower, topic, &stats) || stats.role == REPL_ROLE_FAILED) {
        SWEEP_CHECK(run, sweep_reported(run) && site_stats(follower).failed > 0);
        return 0;
    }
    SWEEP_CHECK(run, stats.end_offset == site_partition(leader, topic).end_offset);
    expect_same_log(leader, follower, topic);
    return stats.durable_offset;
}

/* It truncates, appends and rolls in t, and creates u. */
TEST_LOOP(a_follower_catches_up_or_says_why_not_whichever_file_call_fails, SWEEP_KINDS)
{
    for (sweep run = {.kind = _i}; sweep_next(&run);) {
        rig *r = rig_new();
        site *follower = site_leading(r, 2);
        site *leader = site_new(r, 1);
        diverge(leader, follower);
        guest *g = guest_new(leader);
        append_at(g, "t", 1);
        append_at(g, "u", 1);
        sweep_arm(&run, follower->w);
        int rc = start_with_small_segments(follower, REPL_NODE_FOLLOW, leader);
        SWEEP_CHECK(&run, !rc || sweep_caused(&run, rc));
        for (int i = 0; i < 2; i++) {
            append_at(g, "t", 2);
            net_advance(r->n, 150);
        }
        sweep_mend(&run);
        int64_t durable = 0;
        if (run.kind != SWEEP_STOP)
            net_advance(r->n, RETRY_MS);
        bool runs = !rc && still_runs(&run, follower);
        if (runs && run.kind == SWEEP_STOP) {
            durable = durable_offset(follower);
        } else if (runs) {
            durable = expect_copy_or_report(&run, leader, follower, "t");
            expect_copy_or_report(&run, leader, follower, "u");
        }
        SWEEP_CHECK(&run, run.fired || durable == 8);
        bring_down(&run, follower);

        net_hold(r->n, leader->w, true);
        SWEEP_CHECK(&run, !site_start(follower, REPL_NODE_FOLLOW, leader));
        SWEEP_CHECK(&run, site_partition(follower, "t").end_offset >= durable);
        net_hold(r->n, leader->w, false);
        net_advance(r->n, RETRY_MS);
        SWEEP_CHECK(&run, site_stats(follower).failed == 0);
        expect_same_log(leader, follower, "t");
        expect_same_log(leader, follower, "u");
        rig_free(r);
    }
}
