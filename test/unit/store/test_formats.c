/* Checkpoint text, the epoch cache, and the names of files. */
#include "base/engine.h"
#include "fixture.h"
#include "log/checkpoint.h"
#include "log/epochs.h"
#include "log/names.h"

static int sum_offsets(const char *text, int64_t *sum)
{
    repl__checkpoint_reader reader;
    repl__offset_entry entry;
    *sum = 0;
    int rc = repl__checkpoint_start(&reader, repl__span_of(text), ERR);
    while (!rc && !(rc = repl__checkpoint_next_offset(&reader, &entry, ERR)))
        *sum += entry.offset;
    return rc == REPL_EEND ? 0 : rc;
}

TEST(checkpoints_read_the_same_however_they_were_saved)
{
    static const char *const texts[] = {"0\n2\na 0 5\nb-c 1 7\n", "0\r\n2\r\na 0 5\r\nb-c 1 7\r\n",
                                        "0\n2\na 0 5\nb-c 1 7", "\n0 \n2\n\na\t0  5 \nb-c 1 7\n\n"};
    int64_t sum;
    for (size_t i = 0; i < REPL__COUNT(texts); i++) {
        OK(sum_offsets(texts[i], &sum));
        ck_assert_int_eq(sum, 12);
    }
    OK(sum_offsets("", &sum));
    ck_assert_int_eq(sum, 0);
}

TEST(a_bad_checkpoint_names_its_line)
{
    int64_t sum;
    FAILS(sum_offsets("1\n0\n", &sum), REPL_ECORRUPT, "line 1: expected version 0");
    FAILS(sum_offsets("0\n-1\n", &sum), REPL_ECORRUPT, "line 2: expected a count");
    FAILS(sum_offsets("0\n2\na 0 5\n", &sum), REPL_ECORRUPT, "1 of the counted entries");
    FAILS(sum_offsets("0\n0\na 0 5\n", &sum), REPL_ECORRUPT, "line 3: more entries");
    FAILS(sum_offsets("0\n1\na 0 5 6\n", &sum), REPL_ECORRUPT, "line 3: expected 3 fields");
    FAILS(sum_offsets("0\n1\na 0 99999999999999999999\n", &sum), REPL_ECORRUPT, "line 3");
}

static void expect_epochs(const repl__epochs *epochs, const repl_allocator *mem, const char *text)
{
    repl__buffer out = repl__buffer_on(mem);
    repl__epochs_format(epochs, &out);
    ck_assert_str_eq((const char *)out.data, text);
    repl__buffer_release(&out);
}

TEST(epochs_answer_as_kafka_does)
{
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    repl__epochs epochs = {0};
    OK(repl__epochs_parse(&epochs, mem, repl__span_of("0\n3\n2 10\n4 20\n7 30\n"), ERR));
    static const int64_t cases[][3] = {{-1, -1, -1}, {1, 1, 10}, {2, 2, 20}, {3, 2, 20},
                                       {6, 4, 30},   {7, 7, 99}, {8, -1, -1}};
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        int32_t found;
        ck_assert_int_eq(repl__epochs_end_offset(&epochs, (int32_t)cases[i][0], 99, &found),
                         cases[i][2]);
        ck_assert_int_eq(found, cases[i][1]);
    }
    ck_assert_int_eq(repl__epochs_at(&epochs, 9), -1);
    ck_assert_int_eq(repl__epochs_at(&epochs, 29), 4);
    repl__epochs_release(&epochs, mem);
    world_free(w);
}

TEST(epochs_keep_rising_through_assignments_and_cuts)
{
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    repl__epochs epochs = {0};
    OK(repl__epochs_assign(&epochs, mem, 0, 0));
    OK(repl__epochs_assign(&epochs, mem, 1, 10));
    OK(repl__epochs_assign(&epochs, mem, 2, 10));
    OK(repl__epochs_assign(&epochs, mem, 5, 20));
    OK(repl__epochs_assign(&epochs, mem, 4, 25));
    expect_epochs(&epochs, mem, "0\n3\n0 0\n2 10\n4 25\n");
    /* An epoch that goes on after an empty later one keeps its start. */
    OK(repl__epochs_assign(&epochs, mem, 6, 30));
    OK(repl__epochs_assign(&epochs, mem, 4, 30));
    expect_epochs(&epochs, mem, "0\n3\n0 0\n2 10\n4 25\n");
    epochs.changed = false;
    OK(repl__epochs_assign(&epochs, mem, 4, 40));
    repl__epochs_cut_front(&epochs, 0);
    repl__epochs_cut_end(&epochs, 26);
    ck_assert(!epochs.changed);
    repl__epochs_cut_front(&epochs, 12);
    repl__epochs_cut_end(&epochs, 25);
    expect_epochs(&epochs, mem, "0\n1\n2 12\n");
    ck_assert(epochs.changed);
    repl__epochs_release(&epochs, mem);
    world_free(w);
}

TEST(only_exact_names_are_segment_files)
{
    repl__segment_name name;
    ck_assert(repl__segment_name_parse("00000000000000000042.timeindex.swap", &name));
    ck_assert_int_eq(name.base_offset, 42);
    ck_assert(name.part == REPL__PART_TIME_INDEX && name.stage == REPL__STAGE_SWAP);
    static const char *const foreign[] = {"42.log",
                                          "00000000000000000042.log.bak",
                                          "99999999999999999999.log",
                                          "00000000000000000042-0000000001.checkpoint.deleted",
                                          "00000000000000000042",
                                          ""};
    for (size_t i = 0; i < REPL__COUNT(foreign); i++)
        ck_assert_msg(!repl__segment_name_parse(foreign[i], &name), "%s", foreign[i]);
    ck_assert(repl__name_stops_kafka("notes.log"));
    ck_assert(!repl__name_stops_kafka("repl.removed.3-4.1"));
}

TEST(partition_names_split_at_the_last_hyphen)
{
    repl__partition_name name;
    ck_assert(repl__partition_name_parse("odd.records_eu-west-1-12", &name));
    ck_assert(repl__span_is(name.topic, "odd.records_eu-west-1") && name.partition == 12);
    ck_assert(repl__partition_name_parse("a.b-3.0123456789abcdef0123456789abcdef-future", &name));
    ck_assert(repl__span_is(name.topic, "a.b") && name.use == REPL__PARTITION_FUTURE);
    static const char *const others[] = {"lost+found", "t",        "t-",           "-1",
                                         "t-01",       "t-delete", "t-2147483648", "a b-1"};
    for (size_t i = 0; i < REPL__COUNT(others); i++)
        ck_assert_msg(!repl__partition_name_parse(others[i], &name), "%s", others[i]);
}

TEST(a_long_topic_is_shortened_only_where_kafka_does_so)
{
    char topic[250] = "";
    memset(topic, 'x', 249);
    char text[REPL__NAME_BYTES];
    const repl_uuid unique = {{1}};
    repl__partition_name name = {repl__span_of(topic), 7, REPL__PARTITION_FUTURE};
    ck_assert(!repl__partition_name_format(text, &name, &unique));
    name.use = REPL__PARTITION_DELETE;
    ck_assert(repl__partition_name_format(text, &name, &unique));
    ck_assert_uint_eq(strlen(text), 255);
    ck_assert(repl__ends_with(text, "x-7.01000000000000000000000000000000-delete"));
}

TEST(partition_metadata_holds_a_valid_id_or_nothing)
{
    repl_uuid id;
    char text[REPL_UUID_TEXT_SIZE];
    OK(repl__partition_metadata_parse(
        repl__span_of("version: 1\r\ntopic_id: T9mF7LpSQGC9LXIupRKEsw \r\n\r\n"), &id, ERR));
    repl_uuid_format(&id, text);
    ck_assert_str_eq(text, "T9mF7LpSQGC9LXIupRKEsw");
    OK(repl__partition_metadata_parse(repl__span_of("\n"), &id, ERR));
    ck_assert(repl__uuid_is_zero(&id));
    FAILS(repl__partition_metadata_parse(
              repl__span_of("version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAA"), &id, ERR),
          REPL_ECORRUPT, "valid id");
}
