/* Whatever a repair removes, no aborted record may be read as committed afterwards. */
#include <librepl/dump.h>
#include <stdlib.h>

#include "base/memory.h"
#include "fixture.h"
#include "record/control.h"
#include "support/random.h"

#define PRODUCERS 3
#define MOST_OFFSETS 128
#define SEGMENT_BYTES "700"

typedef struct history {
    world *w;
    repl_store *store;
    repl_log *log;
    int32_t sequences[PRODUCERS];
    int writer[MOST_OFFSETS]; /* Of each undecided record, plus 1. */
    bool aborted[MOST_OFFSETS], committed[MOST_OFFSETS];
} history;

static void open_log(history *h, uint32_t flags)
{
    h->store = open_store(h->w, flags);
    h->log = add_log(h->w, h->store, "t", 0);
    OK(repl_log_set(h->log, "segment.bytes", SEGMENT_BYTES, ERR));
}

static void write_record(history *h, int producer)
{
    repl_builder *builder;
    const uint8_t *batch;
    size_t length;
    OK(repl_builder_new(h->w->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_set_producer(builder, producer, 0, h->sequences[producer]++,
                                 REPL_BATCH_TRANSACTIONAL, ERR));
    OK(repl_builder_add(builder, &(repl_record){.size = sizeof(repl_record), .timestamp = 1}, ERR));
    OK(repl_builder_finish(builder, &batch, &length, ERR));
    h->writer[describe(h->log).end_offset] = producer + 1;
    OK(repl_log_append(h->log, batch, length, NULL, ERR));
    repl_builder_free(builder);
}

static void write_marker(history *h, int producer, bool commit)
{
    OK(repl_log_append_marker(h->log, producer, 0, 4, commit ? REPL_MARKER_COMMIT : 0, NULL, ERR));
    for (int offset = 0; offset < MOST_OFFSETS; offset++) {
        if (h->writer[offset] == producer + 1) {
            (commit ? h->committed : h->aborted)[offset] = true;
            h->writer[offset] = 0;
        }
    }
}

/* A digit picks the producer; then r is a record, a an abort and c a commit. */
static void write_history(history *h, uint64_t seed, const char *script)
{
    *h = (history){.w = world_new(seed, 0)};
    open_log(h, REPL_STORE_CREATE);
    for (int producer = 0; *script; script++) {
        if (*script == 'r')
            write_record(h, producer);
        else if (*script == 'a' || *script == 'c')
            write_marker(h, producer, *script == 'c');
        else
            producer = *script - '0';
    }
    close_store(h->w, h->store);
}

static uint8_t *batch_at(history *h, int64_t offset, int64_t *base_offset)
{
    size_t length;
    for (*base_offset = offset; !memfs_exists(h->w->disk, segment_file(*base_offset, ".log"));)
        --*base_offset;
    uint8_t *batch = memfs_bytes(h->w->disk, segment_file(*base_offset, ".log"), &length);
    while (repl__batch_base_offset(batch) < offset)
        batch += repl__batch_size(batch);
    return batch;
}

static void remove_abort_index(history *h, int64_t base_offset)
{
    if (memfs_exists(h->w->disk, segment_file(base_offset, ".txnindex")))
        memfs_remove(h->w->disk, segment_file(base_offset, ".txnindex"));
}

static repl_verify_summary repair(history *h, uint32_t flags)
{
    const repl_verify_options options = {.size = sizeof options,
                                         .flags = REPL_REPAIR_APPLY | flags};
    repl_verify_summary summary = {.size = sizeof summary};
    OK(repl_repair(h->w->engine, DATA, &options, &summary, ERR));
    return summary;
}

/* Lets every producer commit, and returns how many committed records are then read as such. Readers
 * go by the abort indexes and dump by the markers, so verify must find that those agree. */
static int count_committed_and_free(history *h)
{
    open_log(h, 0);
    for (int producer = 0; producer < PRODUCERS; producer++)
        write_marker(h, producer, true);
    close_store(h->w, h->store);
    repl_verify_summary summary = {.size = sizeof summary};
    OK(repl_verify(h->w->engine, DATA, NULL, &summary, ERR));
    ck_assert_uint_eq(summary.damaged, 0);
    repl_dump *dump;
    const repl_dump_options options = {.size = sizeof options, .flags = REPL_DUMP_COMMITTED};
    OK(repl_dump_open(h->w->engine, DATA "/t-0", &options, &dump, ERR));
    int count = 0;
    for (repl_batch_info info = {.size = sizeof info}; !repl_dump_next_batch(dump, &info, NULL);) {
        if (info.flags & REPL_BATCH_CONTROL)
            continue;
        ck_assert_msg(!h->aborted[info.base_offset], "offset %d", (int)info.base_offset);
        count += h->committed[info.base_offset];
    }
    repl_dump_close(dump);
    world_free(h->w);
    return count;
}

TEST_LOOP(a_marker_is_rebuilt_from_its_crc, 2)
{
    history h;
    int64_t base;
    write_history(&h, 1, _i ? "0rr1r0c1c0ra" : "0rr1r0a1c0rc");
    uint8_t *marker = batch_at(&h, 3, &base);
    uint8_t whole[REPL__MARKER_BYTES];
    memcpy(whole, marker, sizeof whole);
    memset(marker + REPL__BATCH_PRODUCER_ID_AT, 0x55, 28);
    remove_abort_index(&h, base);
    ck_assert_uint_eq(repair(&h, 0).damage_left, 0);
    ck_assert_mem_eq(batch_at(&h, 3, &base), whole, sizeof whole);
    ck_assert_int_eq(count_committed_and_free(&h), _i ? 3 : 2);
}

TEST(the_abort_index_tells_which_transaction_a_destroyed_marker_ended)
{
    history h;
    int64_t base;
    write_history(&h, 1, "0rr1r0a1c0rc");
    memset(batch_at(&h, 3, &base), 0xee, REPL__MARKER_BYTES);
    ck_assert_uint_eq(repair(&h, 0).damage_left, 0);
    ck_assert_int_eq(count_committed_and_free(&h), 2);
}

TEST(a_bad_data_batch_ends_no_transaction)
{
    history h;
    int64_t base;
    write_history(&h, 1, "0rrrc");
    batch_at(&h, 1, &base)[REPL__BATCH_HEADER_BYTES] ^= 1;
    repair(&h, 0);
    ck_assert_int_eq(count_committed_and_free(&h), 2);
}

TEST(with_too_few_offsets_for_the_markers_only_a_cut_is_made)
{
    history h;
    int64_t base;
    write_history(&h, 1, "2rc0rr1r0a1c0rc");
    memset(batch_at(&h, 5, &base), 0xee, REPL__MARKER_BYTES);
    remove_abort_index(&h, base);
    size_t length = length_of(h.w, FIRST_LOG);
    ck_assert_uint_gt(repair(&h, 0).damage_left, 0);
    ck_assert_uint_eq(length_of(h.w, FIRST_LOG), length);
    ck_assert_uint_eq(repair(&h, REPL_REPAIR_CUT).damage_left, 0);
    ck_assert_int_eq(count_committed_and_free(&h), 1);
}

/* From its start it looks like padding, and from its CRC on like a batch of data. */
TEST_LOOP(a_zeroed_marker_at_a_segments_end_is_a_loss, 2)
{
    history h;
    int64_t base;
    write_history(&h, 1, "0crrrrrrrrarrc");
    size_t from = _i ? REPL__BATCH_CRC_AT : 0;
    memset(batch_at(&h, 9, &base) + from, 0, REPL__MARKER_BYTES - from);
    ck_assert(memfs_exists(h.w->disk, segment_file(10, ".log")));
    repl_verify_summary summary = repair(&h, 0);
    ck_assert_uint_gt(summary.damaged, 0);
    ck_assert_uint_eq(summary.damage_left, 0);
    ck_assert_int_eq(count_committed_and_free(&h), 2);
}

static void damage_at_random(history *h, uint64_t *seed, int64_t offset)
{
    int64_t base;
    uint8_t *batch = batch_at(h, offset, &base);
    size_t length;
    size_t position =
        (size_t)(batch - memfs_bytes(h->w->disk, segment_file(base, ".log"), &length));
    size_t at = (size_t)random_below(seed, repl__batch_size(batch));
    size_t count = 2 + (size_t)random_below(seed, 200);
    uint64_t kind = random_below(seed, 6);
    if (kind == 0)
        memfs_remove(h->w->disk, segment_file(base, ".log"));
    else if (kind == 1)
        shorten(h->w, segment_file(base, ".log"), position + (at & 1) * at);
    else
        memset(batch + at, kind & 1 ? 0 : 0xa5, REPL__MIN(count, length - position - at));
    if (random_below(seed, 2))
        remove_abort_index(h, base);
}

TEST_LOOP(no_damage_and_no_repair_commits_an_aborted_record, 4)
{
    for (uint64_t round = 0; round < (getenv("FULL") ? 2000U : 100U); round++) {
        uint64_t seed = round * 4 + (uint64_t)_i + 1;
        char script[2 * 60 + 1] = "";
        for (size_t i = 0; i + 1 < sizeof script; i += 2) {
            script[i] = (char)('0' + random_below(&seed, 1 + round % PRODUCERS));
            script[i + 1] = "rrrac"[random_below(&seed, 5)];
        }
        history h;
        write_history(&h, seed, script);
        damage_at_random(&h, &seed, 30 + (int64_t)random_below(&seed, 30));
        if (round % 2)
            damage_at_random(&h, &seed, (int64_t)random_below(&seed, 18));
        if (repair(&h, _i ? 0 : REPL_REPAIR_CUT).damage_left)
            ck_assert_uint_eq(repair(&h, REPL_REPAIR_CUT).damage_left, 0);
        count_committed_and_free(&h);
    }
}

TEST_LOOP(a_power_cut_during_the_repair_commits_none_either, 2)
{
    bool reached = true;
    for (uint64_t nth = 1; reached; nth++) {
        history h;
        int64_t base;
        write_history(&h, nth, "0rrrrrrrrrrrrarrrrrrrrrrc");
        uint8_t *marker = batch_at(&h, 12, &base);
        if (_i)
            memset(marker, 0xee, REPL__MARKER_BYTES);
        else
            memfs_remove(h.w->disk, segment_file(base, ".log"));
        uint64_t before = memfs_count(h.w->disk)->calls;
        memfs_stop_at(h.w->disk, nth);
        const repl_verify_options options = {.size = sizeof options, .flags = REPL_REPAIR_APPLY};
        (void)repl_repair(h.w->engine, DATA, &options, NULL, NULL);
        reached = memfs_count(h.w->disk)->calls - before >= nth;
        world_restart(h.w, 0);
        memfs_power_cut(h.w->disk, MEMFS_LOSE_SOME);
        ck_assert_uint_eq(repair(&h, 0).damage_left, 0);
        ck_assert_int_gt(count_committed_and_free(&h), 0);
    }
}
