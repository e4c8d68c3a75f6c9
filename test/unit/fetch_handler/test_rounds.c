/* The handler against responses that the test makes up. */
#include <stdio.h>

#include "base/engine.h"
#include "fetch/handler.h"
#include "support/test.h"
#include "support/world.h"

static world *w;
static repl_fetch_handler *handler;
static repl_fetch_handler_round next_round;
static repl_output *output;
static repl__arena arena;
static repl__fetch_request sent;
static char text[512];

static void start(void)
{
    w = world_new(1, 0);
    OK(repl_fetch_handler_new(w->engine, &handler, ERR));
    OK(repl_output_new(w->engine, &output, ERR));
    arena = repl__arena_on(&w->engine->env.mem);
    next_round =
        (repl_fetch_handler_round){.size = sizeof next_round, .version = 18, .max_wait_ms = 500};
}

static void finish(void)
{
    repl__arena_release(&arena);
    repl_output_free(output);
    repl_fetch_handler_free(handler);
    world_free(w);
}

/* Topics are single letters. An upper-case one is the same topic, created again. */
static repl_uuid id_of(char topic)
{
    return (repl_uuid){{(uint8_t)topic}};
}

static void want(char topic, int32_t partition, int64_t offset)
{
    char name[] = {(char)(topic | ' '), 0};
    repl_fetch_handler_want want = {.size = sizeof want,
                                    .partition = partition,
                                    .topic = name,
                                    .topic_id = id_of(topic),
                                    .fetch_offset = offset};
    OK(repl_fetch_handler_set(handler, &want, ERR));
}

#define ADD_TEXT(...) snprintf(text + strlen(text), sizeof text - strlen(text), __VA_ARGS__)

static int letter_of(repl__span name, const repl_uuid *id)
{
    return name.length ? name.data[0] : id->bytes[0];
}

/* As "SESSION/EPOCH", then " a0@7" for each partition and " -a0" for each that is forgotten. */
static const char *request(void)
{
    repl__buffer_clear(&output->bytes);
    OK(repl_fetch_handler_request(handler, &next_round, output, ERR));
    repl__cursor in;
    repl__request_header header;
    OK(repl__frame_open(output->bytes.data, output->bytes.length, &in, ERR));
    OK(repl__request_header_read(&in, &header, ERR));
    OK(repl__request_read(&repl__fetch_api, header.version, &in, &arena, &sent, ERR));
    snprintf(text, sizeof text, "%d/%d", sent.session_id, sent.session_epoch);
    for (size_t i = 0; i < sent.topics.count; i++) {
        const repl__fetch_request_topic *topic = &sent.topics.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++)
            ADD_TEXT(" %c%d@%d", letter_of(topic->name, &topic->id),
                     topic->partitions.items[j].index,
                     (int)topic->partitions.items[j].fetch_offset);
    }
    for (size_t i = 0; i < sent.forgotten.count; i++) {
        const repl__fetch_forgotten_topic *topic = &sent.forgotten.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++)
            ADD_TEXT(" -%c%d", letter_of(topic->name, &topic->id), topic->partitions.items[j]);
    }
    return text;
}

static int respond_with(repl__fetch_response *response)
{
    repl__buffer_clear(&output->bytes);
    OK(repl__response_write(&repl__fetch_api, (int16_t)next_round.version, 0, response, output,
                            ERR));
    return repl_fetch_handler_response(handler, output->bytes.data, output->bytes.length, ERR);
}

/* Each partition is "a0", then ":9" for a high watermark and "*" for records, then a space. */
static int respond(int32_t session_id, const char *partitions)
{
    repl__fetch_response_topic topics[8];
    repl__fetch_response_partition results[8];
    size_t count = 0;
    for (const char *at = partitions; *at; count++, at += *at == ' ') {
        repl__fetch_response_partition *result = &results[count];
        repl__codec_init(&repl__fetch_response_partition_layout, result);
        topics[count] = (repl__fetch_response_topic){{at, 1}, id_of(*at), {result, 1}};
        result->index = at[1] - '0';
        result->high_watermark = at[2] == ':' ? at[3] - '0' : 0;
        at += at[2] == ':' ? 4 : 2;
        if (*at == '*')
            result->records = (repl__record_set){.data = (const uint8_t *)at++, .length = 1};
    }
    return respond_with(
        &(repl__fetch_response){.session_id = session_id, .topics = {topics, count}});
}

/* As "a0@7:9*" for offset, watermark and records, with "?" for a stale one. */
static const char *results(void)
{
    repl_fetch_handler_result result = {.size = sizeof result};
    for (text[0] = '\0'; !repl_fetch_handler_next(handler, &result, ERR);)
        ADD_TEXT("%s%s%d@%d:%d%s%s", *text ? " " : "", result.topic, result.partition,
                 (int)result.fetch_offset, (int)result.high_watermark,
                 result.records_length ? "*" : "", result.flags ? "?" : "");
    return text;
}

static repl_fetch_handler_stats stats(void)
{
    repl_fetch_handler_stats value = {.size = sizeof value};
    OK(repl_fetch_handler_get_stats(handler, &value, ERR));
    return value;
}

#define ASKS(expected) ck_assert_str_eq(request(), expected)
#define YIELDS(expected) ck_assert_str_eq(results(), expected)

static void start_session(int32_t version)
{
    start();
    next_round.version = version;
    want('a', 0, 5);
    want('b', 1, 6);
    ASKS("0/0 a0@5 b1@6");
    OK(respond(9, "a0 b1"));
}

TEST_LOOP(only_changes_are_sent, 12)
{
    start_session(7 + _i);
    want('a', 0, 5);
    ASKS("9/1");
    FAILS(repl_fetch_handler_request(handler, &next_round, output, ERR), REPL_EMISUSE, "abandoned");
    OK(respond(9, "b1:8*"));
    YIELDS("b1@6:8*");
    want('b', 1, 8);
    want('c', 2, 0);
    want('c', 3, 0);
    OK(repl_fetch_handler_remove(handler, "c", 3, ERR));
    OK(repl_fetch_handler_remove(handler, "a", 0, ERR));
    FAILS(repl_fetch_handler_remove(handler, "a", 0, ERR), REPL_ENOTFOUND, "a-0");
    ASKS("9/2 b1@8 c2@0 -a0");
    finish();
}

TEST(each_outcome_leads_to_its_next_request)
{
    start_session(18);
    ASKS("9/1");
    FAILS(respond_with(&(repl__fetch_response){.error = 71}), REPL_EREJECTED,
          "INVALID_FETCH_SESSION_EPOCH");
    ASKS("9/0 a0@5 b1@6");
    FAILS(respond(4, "a0"), REPL_EPROTOCOL, "1 of 2");
    YIELDS("");
    ASKS("0/0 a0@5 b1@6");
    FAILS(respond(4, "a0 a0"), REPL_EPROTOCOL, "a-0 twice");
    ASKS("0/0 a0@5 b1@6");
    OK(respond_with(&(repl__fetch_response){.throttle_ms = 30}));
    ck_assert_int_eq(stats().throttle_ms, 30);
    ASKS("0/0 a0@5 b1@6");
    OK(respond(4, "a0 b1"));
    ASKS("4/1");
    OK(respond_with(&(repl__fetch_response){.throttle_ms = 30, .session_id = 4}));
    ASKS("4/2");
    FAILS(respond(4, "a0* c0*"), REPL_EPROTOCOL, "not asked for");
    YIELDS("");
    ASKS("4/0 b1@6 a0@5");
    OK(repl_fetch_handler_abandon(handler, ERR));
    ASKS("4/0 b1@6 a0@5");
    FAILS(repl_fetch_handler_response(handler, "\0\0\0\x09x", 5, ERR), REPL_EPROTOCOL, "announces");
    ASKS("4/0 b1@6 a0@5");
    FAILS(respond_with(&(repl__fetch_response){.error = 70}), REPL_EREJECTED, "NOT_FOUND");
    ASKS("0/0 b1@6 a0@5");
    OK(respond(5, "b1 a0"));
    next_round.flags = REPL_FETCH_HANDLER_CLOSE;
    ASKS("5/-1");
    OK(respond(0, ""));
    ck_assert(!stats().session_id && stats().session_resets == 7);
    finish();
}

TEST_LOOP(without_a_session_served_partitions_go_last, 2)
{
    start();
    next_round.version = _i ? 18 : 4;
    want('a', 0, 0);
    want('b', 0, 0);
    request();
    OK(respond(0, "a0* b0"));
    ASKS(_i ? "0/0 b0@0 a0@0" : "0/-1 b0@0 a0@0");
    finish();
}

TEST(a_recreated_topic_forgets_its_old_id_and_keeps_the_session)
{
    start_session(18);
    ASKS("9/1");
    want('A', 0, 0);
    OK(respond(9, "a0*"));
    YIELDS("");
    ASKS("9/2 A0@0 -a0");
    OK(respond(9, "A0*"));
    YIELDS("a0@0:0*");
    want('a', 0, 1);
    want('A', 0, 2);
    ASKS("9/0 b1@6 A0@2");
    finish();
}

TEST(names_and_ids_never_share_a_session)
{
    start_session(12);
    want('A', 0, 0);
    ASKS("9/0 b1@6 a0@0");
    OK(respond(8, "b1 a0"));
    next_round.version = 13;
    ASKS("8/0 b1@6 A0@0");
    OK(respond(7, "b1 A0"));
    OK(repl_fetch_handler_set(
        handler, &(repl_fetch_handler_want){.size = sizeof(repl_fetch_handler_want), .topic = "x"},
        ERR));
    ck_assert_int_eq(repl_fetch_handler_max_version(handler), 12);
    FAILS(repl_fetch_handler_request(handler, &next_round, output, ERR), REPL_EINVAL, "has no id");
    finish();
}

TEST(a_reply_from_before_a_change_carries_no_records)
{
    start_session(18);
    ASKS("9/1");
    want('a', 0, 2);
    OK(repl_fetch_handler_remove(handler, "b", 1, ERR));
    want('b', 1, 6);
    OK(respond(9, "a0:7* b1:8*"));
    YIELDS("a0@5:7? b1@6:8?");
    ASKS("9/2 a0@2 b1@6");
    finish();
}

TEST(a_partition_that_is_wanted_again_gets_its_offsets_again)
{
    start_session(18);
    ASKS("9/1");
    OK(repl_fetch_handler_remove(handler, "a", 0, ERR));
    OK(respond(9, "a0:7*"));
    YIELDS("");
    want('a', 0, 7);
    ASKS("9/2 a0@7");
    YIELDS("");
    OK(respond(9, ""));
    YIELDS("a0@7:7");
    finish();
}

TEST(a_change_of_the_set_can_force_a_full_fetch)
{
    start_session(18);
    OK(repl_engine_set(w->engine, "repl.fetch.full.on.change", "true", ERR));
    want('a', 0, 6);
    ASKS("9/1 a0@6");
    OK(respond(9, ""));
    OK(repl_fetch_handler_remove(handler, "a", 0, ERR));
    ASKS("9/0 b1@6");
    finish();
}

TEST_LOOP(a_cross_check_counts_drift_but_not_fresh_appends, 2)
{
    start_session(18);
    OK(repl_engine_set(w->engine, "repl.fetch.full.every.rounds", "2", ERR));
    for (int i = 0; i < 2; i++) {
        request();
        OK(respond(9, ""));
    }
    ASKS("0/-1 a0@5 b1@6");
    OK(respond(0, "a0:6* b1:7*"));
    YIELDS("");
    ASKS("9/3");
    ck_assert_int_eq(sent.max_wait_ms, 0);
    OK(respond(9, _i ? "a0:6*" : "a0:6* b1:7*"));
    ck_assert(stats().cross_checks == 1 && stats().drifted_partitions == (uint64_t)_i);
    ASKS(_i ? "9/0 b1@6 a0@5" : "9/4");
    ck_assert_int_eq(sent.max_wait_ms, 500);
    finish();
}
