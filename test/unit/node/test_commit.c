/* Appending and reading in process, in each mode that leads. */
#include <librepl/node_commit.h>

#include "combined.h"
#include "kraft.h"
#include "support/sweep.h"

#define PATIENCE_MS 30000

static rig *r;
static int done_events, leadership_events, readable_events;

static void count_event(void *context, world *w, const repl_event *event)
{
    (void)context;
    (void)w;
    leadership_events += event->kind == REPL_EVENT_NODE_LEADERSHIP;
    readable_events += event->kind == REPL_EVENT_LOG_READABLE;
    if (event->kind != REPL_EVENT_COMMIT_DONE)
        return;
    ck_assert_int_ne(repl_commit_status(event->subject, NULL, NULL), REPL_EAGAIN);
    ck_assert_ptr_eq(repl_commit_user(event->subject), &done_events);
    done_events++;
}

static void watch(rig *watched)
{
    r = watched;
    done_events = leadership_events = readable_events = 0;
    net_on_event(r->n, count_event, NULL);
}

/* One record for each character. */
static int try_put(site *s, const char *text, repl_commit **out)
{
    repl_record records[8];
    size_t count = strlen(text);
    for (size_t i = 0; i < count; i++)
        records[i] =
            (repl_record){sizeof *records, .value = (const uint8_t *)text + i, .value_length = 1};
    return repl_node_append(s->node, "t", 0, records, count, &done_events, out, ERR);
}

static repl_commit *put(site *s, const char *text)
{
    repl_commit *commit = NULL;
    OK(try_put(s, text, &commit));
    net_run(r->n);
    return commit;
}

static int status(const repl_commit *commit)
{
    return repl_commit_status(commit, NULL, ERR);
}

static void expect_committed(repl_commit *commit, int64_t first_offset, int64_t last_offset)
{
    repl_append_info info = {.size = sizeof info};
    OK(repl_commit_status(commit, &info, ERR));
    ck_assert(info.first_offset == first_offset && info.last_offset == last_offset);
    repl_commit_free(commit);
}

static void expect_end(repl_commit *commit, int code, const char *text)
{
    FAILS(status(commit), code, text);
    repl_commit_free(commit);
}

static const char *read_on(repl_log_reader *reader)
{
    static char text[64];
    repl_record record = {.size = sizeof record};
    size_t length = 0;
    int rc;
    while ((rc = repl_log_reader_next(reader, &record, ERR)) != REPL_EEND) {
        ck_assert(!rc || (rc == REPL_EAGAIN && net_step(r->n)));
        if (!rc)
            text[length++] = (char)record.value[0];
    }
    text[length] = '\0';
    return text;
}

static const char *committed_on(site *s)
{
    repl_log_reader *reader = NULL;
    OK(repl_node_open_reader(s->node, "t", 0, REPL_OFFSET_EARLIEST, &reader, ERR));
    const char *text = read_on(reader);
    repl_log_reader_free(reader);
    return text;
}

static void assign(site *s, int32_t leader, int32_t epoch, const char *isr_digits)
{
    static const int32_t all[] = {1, 2, 3};
    int32_t isr[3];
    for (size_t i = 0; isr_digits[i]; i++)
        isr[i] = isr_digits[i] - '0';
    const repl_assignment assignment = {.size = sizeof assignment,
                                        .topic = "t",
                                        .topic_id = {{7}},
                                        .leader = leader,
                                        .leader_epoch = epoch,
                                        .partition_epoch = epoch,
                                        .replicas = all,
                                        .replica_count = 3,
                                        .isr = isr,
                                        .isr_count = (uint32_t)strlen(isr_digits)};
    OK(repl_node_assign(s->node, &assignment, ERR));
}

static void elect(int32_t leader, int32_t epoch, const char *isr_digits)
{
    for (size_t i = 0; i < 3; i++)
        assign(&r->sites[i], leader, epoch, isr_digits);
    rig_converge(r);
}

/* Node 1 leads, and all three have committed "a". */
static site *hosted_trio(void)
{
    watch(rig_new());
    for (int32_t id = 1; id <= 3; id++) {
        site *s = site_new(r, id);
        s->options.cluster_id = "ours";
        OK(site_start(s, REPL_NODE_HOSTED, NULL));
    }
    for (int i = 0; i < 9; i++)
        OK(repl_node_set_broker(r->sites[i / 3].node, i % 3 + 1, "here",
                                r->sites[i % 3].options.port, NULL, ERR));
    elect(1, 1, "123");
    expect_committed(put(r->sites, "a"), 0, 0);
    return r->sites;
}

static void isolate(site *s, bool is_isolated)
{
    net_cut(r->n, s->w);
    net_hold(r->n, s->w, is_isolated);
}

TEST(a_commit_waits_for_every_replica_and_then_each_reader_is_woken)
{
    site *s = hosted_trio();
    ck_assert_int_eq(leadership_events, 3);
    repl_log_reader *reader = NULL;
    OK(repl_node_open_reader(s[1].node, "t", 0, 1, &reader, ERR));
    net_hold(r->n, s[2].w, true);
    repl_commit *first = put(s, "bc");
    repl_commit *second = put(s, "d");
    FAILS(status(first), REPL_EAGAIN, "not committed yet");
    ck_assert(done_events == 1 && !readable_events);
    ck_assert_str_eq(read_on(reader), "");
    ck_assert_str_eq(committed_on(s), "a");
    net_hold(r->n, s[2].w, false);
    rig_converge(r);
    ck_assert(done_events == 3 && readable_events);
    expect_committed(first, 1, 2);
    expect_committed(second, 3, 3);
    ck_assert_str_eq(read_on(reader), "bcd");
    repl_commit *refused = NULL;
    FAILS(try_put(&s[1], "e", &refused), REPL_EREJECTED, "does not lead t-0");
    ck_assert(!refused && test_error.kafka_code == KAFKA_NOT_LEADER_OR_FOLLOWER);
    repl_log_reader_free(reader);
    rig_free(r);
}

/* The new leader writes less than, as much as and more than the old one. */
TEST_LOOP(records_that_a_new_leader_replaced_are_lost, 3)
{
    static const char *const replacements[] = {"X", "XYZ", "XYZWV"};
    site *s = hosted_trio();
    isolate(s, true);
    repl_commit *commits[] = {put(s, "b"), put(s, "cd")};
    leadership_events = 0;
    elect(2, 2, "23");
    ck_assert_int_eq(leadership_events, 3);
    repl_node_partition now = {.size = sizeof now};
    OK(repl_node_find_partition(s->node, "t", 0, &now, ERR));
    ck_assert(now.role == REPL_ROLE_FOLLOWER && now.leader == 2 && now.leader_epoch == 2);
    expect_committed(put(&s[1], replacements[_i]), 1, 1 + 2 * _i);
    ck_assert_int_eq(status(commits[0]), REPL_EAGAIN);
    isolate(s, false);
    rig_converge(r);
    expect_end(commits[0], REPL_EREJECTED, "replaced");
    expect_end(commits[1], REPL_EREJECTED, "replaced");
    ck_assert_str_eq(committed_on(s) + 1, replacements[_i]);
    rig_free(r);
}

/* Node 2 has "b", and node 3 has not. */
static repl_commit *put_on_two_of_three(site *s)
{
    isolate(&s[2], true);
    repl_commit *commit = put(s, "b");
    rig_converge(r);
    ck_assert_int_eq(site_partition(&s[1], "t").end_offset, 2);
    return commit;
}

TEST(records_that_a_new_leader_kept_are_committed)
{
    site *s = hosted_trio();
    repl_commit *commit = put_on_two_of_three(s);
    elect(2, 2, "123");
    ck_assert_int_eq(status(commit), REPL_EAGAIN);
    isolate(&s[2], false);
    rig_converge(r);
    expect_committed(commit, 1, 1);
    rig_free(r);
}

TEST(records_that_were_cut_here_can_still_be_committed)
{
    site *s = hosted_trio();
    repl_commit *commit = put_on_two_of_three(s);
    isolate(&s[1], true);
    elect(3, 2, "123");
    isolate(&s[2], false);
    rig_converge(r);
    ck_assert_int_eq(site_partition(s, "t").end_offset, 1);
    ck_assert_int_eq(status(commit), REPL_EAGAIN);
    elect(2, 3, "123");
    isolate(&s[1], false);
    rig_converge(r);
    expect_committed(commit, 1, 1);
    ck_assert_str_eq(committed_on(&s[2]), "ab");
    rig_free(r);
}

TEST_LOOP(what_cannot_be_learned_is_neither_committed_nor_lost, 4)
{
    static const char *const causes[] = {"request.timeout.ms", "has stopped", "lacks those",
                                         "lacks those"};
    site *s = hosted_trio();
    repl_commit *commit = put_on_two_of_three(s);
    isolate(s, true);
    elect(2, 2, "2");
    if (_i == 0)
        net_advance(r->n, PATIENCE_MS);
    if (_i == 1)
        site_stop(s);
    if (_i == 2)
        OK(repl_node_delete_topic(s->node, "t", ERR));
    if (_i == 3) {
        repl_log *log = NULL;
        expect_committed(put(&s[1], "cd"), 2, 3);
        OK(repl_store_get(repl_node_store(s[1].node), "t", 0, &log, ERR));
        OK(repl_log_delete_before(log, 3, ERR));
        isolate(s, false);
        rig_converge(r);
    }
    net_run(r->n);
    expect_end(commit, REPL_ECANCELED, causes[_i]);
    rig_free(r);
}

TEST(a_standalone_leader_commits_in_order_what_waited_for_its_log)
{
    watch(rig_new());
    site *s = site_new(r, 1);
    site_set(s, "segment.bytes", "150");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    repl_commit *commits[6];
    FAILS(try_put(s, "a", commits), REPL_ENOTFOUND, "no partition t-0");
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    while (try_put(s, "a", commits) == REPL_ENOTFOUND)
        ck_assert(net_step(r->n));
    for (int i = 1; i < 6; i++)
        OK(try_put(s, (char[]){(char)('a' + i), 0}, &commits[i]));
    repl_commit_free(commits[4]);
    site *follower = site_new(r, 2);
    OK(site_start(follower, REPL_NODE_FOLLOW, s));
    rig_converge(r);
    for (int i = 0; i < 6; i++)
        if (i != 4)
            expect_committed(commits[i], i, i);
    ck_assert_str_eq(committed_on(follower), "abcdef");
    FAILS(try_put(follower, "g", commits), REPL_EREJECTED, "does not lead");
    rig_free(r);
}

TEST(the_checks_are_those_of_produce)
{
    watch(rig_new());
    site *s = site_new(r, 1);
    site_set(s, "max.message.bytes", "100");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    site *mirror = site_new(r, 2);
    OK(site_start(mirror, REPL_NODE_MIRROR, s));
    OK(repl_node_add_topic(mirror->node, "t", 0, ERR));
    rig_converge(r);
    repl_commit *commit = NULL;
    FAILS(try_put(mirror, "a", &commit), REPL_EREJECTED, "mirror");
    FAILS(try_put(s, "", &commit), REPL_EINVAL, "records");
    FAILS(try_put(s, "abcdefg", &commit), REPL_EREJECTED, "max.message.bytes");
    ck_assert_int_eq(test_error.kafka_code, KAFKA_MESSAGE_TOO_LARGE);
    repl__record_set batch = rig_batch(r, 1);
    FAILS(repl_node_append_batch(s->node, "t", 0, batch.data, batch.length - 1, NULL, &commit, ERR),
          REPL_EREJECTED, "cut short");
    OK(repl_builder_set_producer(r->builder, 5, 0, 0, REPL_BATCH_TRANSACTIONAL, ERR));
    batch = rig_batch(r, 1);
    FAILS(repl_node_append_batch(s->node, "t", 0, batch.data, batch.length, NULL, &commit, ERR),
          REPL_EREJECTED, "transactional id");
    OK(repl_builder_set_producer(r->builder, 5, 0, 0, 0, ERR));
    batch = rig_batch(r, 1);
    for (int tries = 0; tries < 2; tries++) {
        OK(repl_node_append_batch(s->node, "t", 0, batch.data, batch.length, &done_events, &commit,
                                  ERR));
        net_run(r->n);
        expect_committed(commit, 0, 0);
    }
    ck_assert_int_eq(site_partition(s, "t").end_offset, 1);
    rig_free(r);
}

TEST(a_broker_commits_by_the_isr_that_its_controller_gives)
{
    kraft k;
    kraft_prepare(&k, "FEATURE_LEVEL name=metadata.version feature_level=33;"
                      "REGISTER_BROKER broker_id=1 fenced=0;REGISTER_BROKER broker_id=2 fenced=0;"
                      "TOPIC name=t topic_id=#1;"
                      "PARTITION@0 partition_id=0 leader_epoch=0 partition_epoch=0 topic_id=#1 "
                      "replicas=[1,2] isr=[1,2] leader=1");
    OK(kraft_start(&k));
    watch(k.r);
    repl_commit *commit = put(k.broker, "a");
    kraft_commit(&k, "PARTITION_CHANGE@0 topic_id=#1 partition_id=0 leader=2");
    ck_assert(leadership_events == 1 && status(commit) == REPL_EAGAIN);
    kraft_commit(&k, "PARTITION_CHANGE@0 topic_id=#1 partition_id=0 leader=1 isr=[1]");
    ck_assert_int_eq(leadership_events, 2);
    expect_committed(commit, 0, 0);
    kraft_commit(&k, "CONFIG resource_type=2 resource_name=t name=min.insync.replicas value='2");
    FAILS(try_put(k.broker, "b", &commit), REPL_EREJECTED, "NOT_ENOUGH_REPLICAS");
    ck_assert_str_eq(committed_on(k.broker), "a");
    kraft_finish(&k);
}

static site *lone_leader(bool is_combined)
{
    watch(rig_new());
    if (!is_combined)
        return site_leading(r, 1);
    site *s = site_new(r, 1);
    OK(combined_start(s));
    ck_assert_int_eq(combined_create(guest_new(s), "t", NULL, NULL), 0);
    return s;
}

static void put_each(site *s, const char *letters, int *outcomes)
{
    for (size_t i = 0; letters[i]; i++) {
        repl_commit *commit = NULL;
        int rc = try_put(s, (char[]){letters[i], 0}, &commit);
        net_run(r->n);
        outcomes[i] = rc ? REPL_EREJECTED : status(commit);
        repl_commit_free(commit);
    }
}

static bool agrees(const char *letters, const int *outcomes, const char *committed)
{
    for (size_t i = 0; letters[i]; i++)
        if (outcomes[i] == (strchr(committed, letters[i]) ? REPL_EREJECTED : 0))
            return false;
    return true;
}

TEST_LOOP(each_outcome_holds_after_a_failed_file_call_and_a_power_cut, 2 * SWEEP_KINDS)
{
    for (sweep run = {.kind = _i / 2}; sweep_next(&run);) {
        site *s = lone_leader(_i % 2);
        int outcomes[4];
        sweep_arm(&run, s->w);
        put_each(s, "abcd", outcomes);
        sweep_mend(&run);
        site_cut_power_losing(s, sweep_loss(&run));
        OK(_i % 2 ? combined_start(s) : site_start(s, REPL_NODE_STANDALONE, NULL));
        rig_converge(r);
        SWEEP_CHECK(&run, agrees("abcd", outcomes, committed_on(s)));
        SWEEP_CHECK(&run, run.fired || !(outcomes[0] | outcomes[1] | outcomes[2] | outcomes[3]));
        rig_free(r);
    }
}

/* Node 2 takes over with "b" and without "c", and commits "X" in its place. */
static void depose(site *s, repl_commit **commits, sweep *run)
{
    commits[0] = put_on_two_of_three(s);
    isolate(s, true);
    commits[1] = put(s, "c");
    elect(2, 2, "2");
    expect_committed(put(&s[1], "X"), 2, 2);
    sweep_arm(run, s->w);
    isolate(s, false);
    rig_converge(r);
}

static bool are_not_wrong(repl_commit **commits, bool must_be_known)
{
    int kept = status(commits[0]);
    int replaced = status(commits[1]);
    repl_commit_free(commits[0]);
    repl_commit_free(commits[1]);
    return must_be_known ? !kept && replaced == REPL_EREJECTED : kept != REPL_EREJECTED && replaced;
}

TEST_LOOP(a_deposed_leader_is_never_wrong_whichever_file_call_fails, 2)
{
    for (sweep run = {.kind = _i ? SWEEP_FULL_ONCE : SWEEP_EIO_ONCE}; sweep_next(&run);) {
        repl_commit *commits[2];
        depose(hosted_trio(), commits, &run);
        sweep_mend(&run);
        SWEEP_CHECK(&run, are_not_wrong(commits, !run.fired));
        rig_free(r);
    }
}

TEST(each_outcome_holds_after_a_failed_allocation)
{
    uint64_t nth = 0;
    for (bool fired = true; fired;) {
        site *s = lone_leader(false);
        int outcomes[2];
        s->w->fail_allocation = s->w->allocations + ++nth;
        put_each(s, "ab", outcomes);
        fired = s->w->allocations >= s->w->fail_allocation;
        s->w->fail_allocation = 0;
        site_stop(s);
        OK(site_start(s, REPL_NODE_STANDALONE, NULL));
        rig_converge(r);
        ck_assert(agrees("ab", outcomes, committed_on(s)) &&
                  (fired || !(outcomes[0] | outcomes[1])));
        rig_free(r);
    }
    ck_assert_uint_gt(nth, 5);
}
