/* A mirror copies the start of a log from one node, and the rest from another that has compacted
 * it. A log is a string with one batch for each offset:
 *
 *   a b c   data in a transaction of producer 1, 2 or 3     A B C   its commit marker
 *   x y z   its abort marker                                X Y Z   its marker, emptied
 *   1 2 3   its data, emptied                               .       data of no producer
 *   _       a gap */
#include "cluster.h"
#include "record/control.h"

#define FIRST_SOURCE 1
#define SOURCE 2
#define MIRROR 3

static const char kinds[] = "abcABCxyzXYZ123";
enum {
    DATA,
    COMMIT,
    ABORT,
    EMPTIED_MARKER,
    EMPTIED_DATA
};

static void put_batch(int32_t id, int64_t offset, char letter)
{
    const char *known = strchr(kinds, letter);
    int kind = known ? (int)(known - kinds) / 3 : DATA;
    uint8_t storage[BATCH_BYTES];
    repl__buffer batch = {.data = storage, .capacity = sizeof storage};
    repl__build build = repl__build_on(&batch);
    if (known) {
        build.producer_id = (known - kinds) % 3 + 1;
        build.producer_epoch = 0;
        build.base_sequence = kind == EMPTIED_MARKER ? -1 : (int32_t)offset;
        build.flags = REPL_BATCH_TRANSACTIONAL | (kind == EMPTIED_MARKER ? REPL_BATCH_CONTROL : 0);
    }
    if (kind == DATA)
        repl__build_add(&build, 1, NULL, 0, "v", 1);
    else
        build.last_delta = 0;
    OK(repl__build_finish(&build, NULL, ERR));
    if (kind == COMMIT || kind == ABORT)
        repl__marker_write(storage, build.producer_id, 0, kind == COMMIT, 0, 1);
    repl__batch_stamp(storage, offset, 1);
    OK(repl_log_replicate(sites[id]->logs[0], storage, repl__batch_size(storage), ERR));
}

static void lead_with(int32_t id, int32_t epoch, const char *log)
{
    for (int64_t offset = 0; log[offset]; offset++)
        if (log[offset] != '_')
            put_batch(id, offset, log[offset]);
    cluster_elect(0, epoch, (char[]){(char)('0' + id), '\0'});
}

static char letter_of(const uint8_t *batch)
{
    int64_t producer_id = repl__batch_producer_id(batch);
    int kind = repl__batch_count(batch) ? DATA : EMPTIED_DATA;
    int type;
    if (repl__batch_is_control(batch)) {
        OK(repl__marker_read(batch, &type, NULL, ERR));
        kind = type == REPL__CONTROL_COMMIT ? COMMIT : ABORT;
        kind = type == REPL__CONTROL_NONE ? EMPTIED_MARKER : kind;
    }
    return (char)(producer_id < 0 ? '.' : kinds[kind * INT64_C(3) + producer_id - 1]);
}

static void expect_copy(const char *expected)
{
    char log[32] = "";
    memset(log, '_', (size_t)end_of(MIRROR, 0));
    for (int64_t offset = 0; offset < end_of(MIRROR, 0);) {
        uint8_t batch[BATCH_BYTES];
        size_t length = 0;
        OK(repl_log_read(sites[MIRROR]->logs[0], &offset, REPL_READ_APPENDED, batch, sizeof batch,
                         &length, ERR));
        log[repl__batch_base_offset(batch)] = letter_of(batch);
    }
    ck_assert_str_eq(log, expected);
    ck_assert_ptr_null(repl__replica_fault(sites[MIRROR]->replicas[0]));
}

static void mirror_from(int32_t leader_id, int32_t epoch)
{
    site_copy(sites[MIRROR], 0, REPL__ROLE_MIRROR, leader_id, epoch);
    cluster_settle();
}

static void begin(int host_jobs, const char *copied, const char *compacted)
{
    cluster_start(host_jobs, NULL);
    lead_with(FIRST_SOURCE, 1, copied);
    mirror_from(FIRST_SOURCE, 1);
    lead_with(SOURCE, 2, compacted);
}

static const struct {
    const char *copied, *compacted, *expected;
} cases[] = {
    /* The source has none of the transaction. */
    {"a", "__aA.", "axaA."},
    {"a", "___A.", "a_xA."},
    {"a", "__.", "ax."},
    {"a.", "_.._aA", "a..xaA"},
    {"aAa", "aA__aA", "aAaxaA"},
    {"a", "_X.", "ax."},
    {"a", "_X", "ax"},
    {"ab", "___Y.", "abxy."},
    {"a", "__x.", "a_x."},
    {"ab", "___bB_aA", "abybBxaA"},
    /* It has a part, and so the marker. */
    {"a", "a_A.", "a_A."},
    {"a", "1_A.", "a_A."},
    {"a..a.", "_..a._.A", "a..a._.A"},
    {"ab", "_b_aBA", "abxaBA"},
    /* No marker can have been in a gap. */
    {"a", "_A_.", "aA_."},
};

TEST_LOOP(a_transaction_is_aborted_if_the_source_has_compacted_all_of_it, 2 * REPL__COUNT(cases))
{
    begin(_i % 2, cases[_i / 2].copied, cases[_i / 2].compacted);
    if (_i % 2)
        site_set(sites[MIRROR], "replica.fetch.max.bytes", "1");
    mirror_from(SOURCE, 2);
    expect_copy(cases[_i / 2].expected);
    ck_assert_int_eq(site_offsets(sites[MIRROR], 0)->stable, end_of(MIRROR, 0));
    /* Its own marker is no divergence. */
    mirror_from(-1, 2);
    mirror_from(SOURCE, 2);
    expect_copy(cases[_i / 2].expected);
    cluster_stop();
}

TEST(with_too_few_free_offsets_a_commit_is_taken_for_the_transactions_own)
{
    begin(0, "ab", "___AbB");
    mirror_from(SOURCE, 2);
    expect_copy("abyAbB");
    expect_message(MIRROR, "producer 2 began at offset 1; aborting it");
    expect_message(MIRROR, "producer 1 began at offset 0; no offset is free");
    cluster_stop();
}

TEST(a_transaction_below_the_sources_start_is_not_looked_for)
{
    begin(0, "a..", "a.._aA");
    pending deletion;
    ck_assert_int_eq(site_delete_records(sites[SOURCE], 0, 1, &deletion), KAFKA_NONE);
    mirror_from(SOURCE, 2);
    expect_copy("a..xaA");
    cluster_stop();
}

TEST_LOOP(a_search_that_is_cut_short_at_any_step_begins_again, 2)
{
    for (int steps = 0, is_over = false; !is_over; steps++) {
        begin(0, "ab", "_b_aBA");
        site_copy(sites[MIRROR], 0, REPL__ROLE_MIRROR, SOURCE, 2);
        for (int i = 0; i < steps; i++)
            is_over = !net_step(cluster);
        if (_i)
            mirror_from(-1, 2);
        else
            net_cut(cluster, sites[MIRROR]->w);
        mirror_from(SOURCE, 2);
        expect_copy("abxaBA");
        cluster_stop();
    }
}
