/* A log's own calls, for offsets that are only in the tier. */
#include <librepl/log_reader.h>

#include "record/batch.h"
#include "site.h"

static bucket store;

static void finish(site *s)
{
    site_free(s);
    bucket_clear(&store);
}

static bool log_became_ready(site *s)
{
    bool ready = false;
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(s->w->engine, &event) == 0)
        ready |= event.kind == REPL_EVENT_LOG_READY && event.subject == s->log;
    return ready;
}

/* A host repeats a call only after the event that the manual promises. */
static bool repeats(site *s, int rc)
{
    if (rc != REPL_EAGAIN)
        return false;
    do
        site_settle(s);
    while (client_release(&s->user));
    ck_assert(log_became_ready(s));
    return true;
}

static int read_record(site *s, int64_t *offset, uint32_t isolation, repl_record *record)
{
    int rc;
    *record = (repl_record){.size = sizeof *record};
    do
        rc = repl_log_read_record(s->log, offset, isolation, record, ERR);
    while (repeats(s, rc));
    return rc;
}

static int64_t find_time(site *s, int64_t timestamp)
{
    int64_t offset = -1;
    int rc;
    do
        rc = repl_log_find_time(s->log, timestamp, REPL_READ_UNCOMMITTED, &offset, NULL, ERR);
    while (repeats(s, rc));
    OK(rc);
    return offset;
}

/* The built-in store, the same with host jobs, and a store that answers later. */
static site *site_of_kind(int kind)
{
    return site_with_segments(kind == 2 ? &store : NULL, kind == 1 ? REPL_ENV_HOST_JOBS : 0, 0);
}

static void restart(site *s)
{
    site_close(s);
    site_open(s);
    client_fail(&s->user, GETS | LISTS, "", FAULT_HOLD, FOR_EVER);
    log_became_ready(s);
}

TEST_LOOP(a_reader_goes_on_from_its_cursor_through_the_tier_to_the_disk, 3)
{
    site *s = site_of_kind(_i);
    site_write(s, 0, 10);
    OK(repl_log_set_cursor(s->log, "reader", 5, ERR));
    site_roll(s);
    site_segment(s, 0, 10);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    site_follow(s);
    site_write(s, 0, 3);
    restart(s);
    int64_t offset = -1;
    OK(repl_log_get_cursor(s->log, "unknown", &offset, ERR));
    ck_assert_int_eq(offset, 0);
    OK(repl_log_get_cursor(s->log, "reader", &offset, ERR));
    repl_record record;
    for (int64_t expected = 5; expected < 23; expected++) {
        OK(read_record(s, &offset, REPL_READ_UNCOMMITTED, &record));
        ck_assert_int_eq(record.offset, expected);
    }
    ck_assert_int_eq(read_record(s, &offset, REPL_READ_UNCOMMITTED, &record), REPL_EEND);
    finish(s);
}

static bool was_woken(site *s)
{
    bool woken = false;
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(s->w->engine, &event) == 0)
        woken |= event.kind == REPL_EVENT_LOG_READABLE;
    return woken;
}

TEST_LOOP(a_log_reader_is_woken_until_it_has_taken_the_tier_and_the_disk, 3)
{
    site *s = site_of_kind(_i);
    site_segment(s, 0, 10);
    site_segment(s, 0, 10);
    ck_assert_int_eq(offsets(s)->local_start, 20);
    site_follow(s);
    site_write(s, 0, 3);
    restart(s);
    repl_log_reader *reader = NULL;
    OK(repl_log_reader_new(s->log, REPL_OFFSET_EARLIEST, REPL_READ_UNCOMMITTED, &reader, ERR));
    ck_assert(was_woken(s));
    int64_t expected = 0;
    repl_record_columns got = {.size = sizeof got};
    for (int rc; (rc = repl_log_reader_take(reader, 7, &got, ERR)) != REPL_EEND;) {
        for (uint32_t i = 0; !rc && i < got.count; i++)
            ck_assert_int_eq(got.offsets[i], expected++);
        if (!rc)
            continue;
        ck_assert_int_eq(rc, REPL_EAGAIN);
        do
            site_settle(s);
        while (client_release(&s->user));
        ck_assert(was_woken(s));
    }
    ck_assert_int_eq(expected, 23);
    repl_log_reader_free(reader);
    finish(s);
}

TEST_LOOP(times_are_found_in_the_tier, 3)
{
    site *s = site_of_kind(_i);
    static const int64_t times[] = {1000, 9000, 3000};
    for (size_t i = 0; i < REPL__COUNT(times); i++) {
        s->timestamp = times[i];
        site_segment(s, 0, 10);
    }
    site_follow(s);
    s->timestamp = 4000;
    site_write(s, 0, 1);
    restart(s);
    ck_assert_int_eq(find_time(s, REPL_TIME_GREATEST), 10);
    ck_assert_int_eq(find_time(s, 0), 0);
    ck_assert_int_eq(find_time(s, 3500), 10);
    s->timestamp = 9500;
    site_write(s, 0, 1);
    ck_assert_int_eq(find_time(s, 9001), 31);
    ck_assert_int_eq(find_time(s, REPL_TIME_GREATEST), 31);
    finish(s);
}

TEST(batches_are_copied_from_the_tier_if_they_fit)
{
    site *s = site_with_segments(NULL, 0, 2);
    uint8_t data[2 * BATCH_BYTES + 1];
    size_t length = 0;
    int64_t offset = 7;
    FAILS(repl_log_read(s->log, &offset, REPL_READ_COMMITTED, data, 10, &length, ERR), REPL_ELIMIT,
          "needs 170 bytes");
    ck_assert(offset == 7 && length == BATCH_BYTES);
    OK(repl_log_read(s->log, &offset, REPL_READ_COMMITTED, data, sizeof data, &length, ERR));
    ck_assert_int_eq(repl__batch_base_offset(data), 7);
    ck_assert_int_eq(offset, 7 + (int64_t)length / BATCH_BYTES);
    ck_assert_uint_gt(length, 0);
    finish(s);
}

TEST(a_committed_reader_skips_what_was_aborted_in_the_tier)
{
    site *s = site_with_segments(NULL, 0, 0);
    OK(site_produce(s, 7, 0, REPL_BATCH_TRANSACTIONAL, NULL));
    site_segment(s, 0, 1);
    site_end_transaction(s, 7, 0);
    ck_assert_int_ge(offsets(s)->local_start, 2);
    int64_t offset = 0;
    repl_record record;
    OK(read_record(s, &offset, REPL_READ_COMMITTED, &record));
    ck_assert_int_eq(record.offset, 1);
    ck_assert_int_eq(read_record(s, &offset, REPL_READ_COMMITTED, &record), REPL_EEND);
    finish(s);
}

TEST(with_no_tier_attached_they_fail_and_skip_nothing)
{
    site *s = site_with_segments(NULL, 0, 2);
    OK(repl_log_set_cursor(s->log, "reader", 5, ERR));
    repl_tier_log_close(s->remote);
    s->remote = NULL;
    int64_t offset = -1;
    OK(repl_log_get_cursor(s->log, "reader", &offset, ERR));
    repl_record record;
    size_t length = 0;
    const char *cause = "offsets 0 to 19 are in a tier, and no tier is attached";
    FAILS(read_record(s, &offset, REPL_READ_UNCOMMITTED, &record), REPL_ENOTFOUND, cause);
    FAILS(repl_log_read(s->log, &offset, 0, NULL, 0, &length, ERR), REPL_ENOTFOUND, cause);
    FAILS(repl_log_find_time(s->log, 0, 0, &offset, NULL, ERR), REPL_ENOTFOUND, cause);
    ck_assert_int_eq(offset, 5);
    finish(s);
}
