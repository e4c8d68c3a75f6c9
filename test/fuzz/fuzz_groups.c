/* Requests to the group coordinator, and patterns. Whatever arrives, the node must load again the
 * offsets that it had. Input: steps, each a byte and then a frame. The byte picks one of four
 * connections and how long to wait afterwards; with its top bit, the frame is a pattern. */
#include "base/pattern.h"
#include "fuzz/samples.h"
#include "protocol/consumer_group.h"
#include "protocol/group_admin.h"
#include "protocol/group_offsets.h"
#include "protocol/group_records.h"
#include "protocol/listings.h"

#define CONNECTIONS 4
#define IS_PATTERN 0x80

static const repl__api *const apis[] = {
    &repl__join_group_api,      &repl__sync_group_api,         &repl__group_heartbeat_api,
    &repl__offset_commit_api,   &repl__consumer_heartbeat_api, &repl__offset_fetch_api,
    &repl__describe_groups_api, &repl__consumer_describe_api,  &repl__list_groups_api,
    &repl__offset_delete_api,   &repl__txn_offset_commit_api,  &repl__leave_group_api,
    &repl__delete_groups_api};

static void match(const world *w, repl__span text)
{
    repl__pattern *pattern = NULL;
    int rc = repl__pattern_new(&w->engine->env.mem, text, &pattern, ERR);
    REQUIRE(!rc || rc == REPL_EINVAL || rc == REPL_ELIMIT);
    if (!rc)
        (void)repl__pattern_matches(pattern, (repl__span){text.data, REPL__MIN(text.length, 64)});
    repl__pattern_free(pattern);
}

static bool is_for_groups(const uint8_t *frame, size_t length)
{
    for (size_t i = 0; length >= sizeof(int16_t) && i < REPL__COUNT(apis); i++)
        if (repl__load_i16(frame) == apis[i]->key)
            return true;
    return false;
}

static uint64_t close_and_count_offsets(repl_node *node)
{
    repl_node_stats stats = {.size = sizeof stats};
    REQUIRE(!repl_node_get_stats(node, &stats, ERR) && stats.state == REPL_NODE_RUNNING);
    REQUIRE(!repl_node_close(node, ERR));
    return stats.group_offsets;
}

static void send_frame(const world *w, repl_node *node, repl_conn **conn, const uint8_t *frame,
                       size_t length)
{
    if (!*conn)
        REQUIRE(!repl_node_accept(node, "127.0.0.1", 1, 0, NULL, conn, ERR));
    repl__buffer bytes = fuzz_buffer(w);
    repl__put_i32(&bytes, (int32_t)length);
    repl__put(&bytes, frame, length);
    size_t taken = 0;
    if (repl_conn_receive(*conn, bytes.data, bytes.length, &taken, ERR) || taken < bytes.length) {
        REQUIRE(!repl_conn_lost(*conn, NULL, ERR));
        *conn = NULL;
    } else {
        fuzz_drain(repl_conn_output(*conn), &bytes);
    }
    repl__buffer_release(&bytes);
}

void fuzz_input(world *w, repl__cursor in)
{
    static const int64_t waits_ms[] = {0, 10, 1000, 50000};
    repl_node *node = sample_leader(w);
    REQUIRE(!repl_node_add_topic(node, "__consumer_offsets", 1, ERR));
    world_advance(w, 10);
    repl_conn *conns[CONNECTIONS] = {0};
    while (repl__cursor_left(&in) > 1 + sizeof(int16_t)) {
        uint8_t choice = (uint8_t)repl__take_i8(&in);
        size_t length = (uint16_t)repl__take_i16(&in);
        length = REPL__MIN(length, repl__cursor_left(&in));
        uint8_t *frame = fuzz_copy(w, repl__cursor_over(repl__take(&in, length), length));
        if (choice & IS_PATTERN)
            match(w, (repl__span){(const char *)frame, length});
        else if (is_for_groups(frame, length))
            send_frame(w, node, &conns[choice % CONNECTIONS], frame, length);
        fuzz_free(w, frame);
        world_advance(w, waits_ms[choice / CONNECTIONS % REPL__COUNT(waits_ms)]);
    }
    for (size_t i = 0; i < CONNECTIONS; i++)
        REQUIRE(!conns[i] || !repl_conn_lost(conns[i], NULL, ERR));
    world_advance(w, 10);
    uint64_t offsets = close_and_count_offsets(node);
    node = sample_leader(w);
    world_advance(w, 10);
    REQUIRE(close_and_count_offsets(node) == offsets);
}

static void put_step(const world *w, int choice, const repl__api *api, int16_t version,
                     const void *request, repl__buffer *seed)
{
    repl_output *output = NULL;
    repl__buffer frame = fuzz_buffer(w);
    REQUIRE(!repl_output_new(w->engine, &output, ERR));
    REQUIRE(!repl__request_write(api, &(repl__request_header){api->key, version, 1, {0}}, request,
                                 output, ERR));
    fuzz_drain(output, &frame);
    repl__put_i8(seed, (int8_t)choice);
    /* The lower half of the frame's own length serves as the step's. */
    repl__put(seed, frame.data + sizeof(int16_t), frame.length - sizeof(int16_t));
    repl__buffer_release(&frame);
    repl_output_free(output);
}

/* A consumer group with a classic member. That one may choose its id, so the samples all name it.
 */
static void put_members(const world *w, repl__buffer *seed)
{
    static const uint8_t subscription[] = {0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff};
    repl__span name = repl__span_of(SAMPLE_TOPIC);
    repl__group_protocol protocol = {name, {subscription, sizeof subscription}};
    repl__join_group_request join = {
        name,           10000, 10000, {0}, repl__span_of("i"), repl__span_of("consumer"),
        {&protocol, 1}, {0}};
    repl__consumer_heartbeat_request beat = {
        name,
        repl__span_of("a"),
        0,
        .rebalance_timeout_ms = 10000,
        .topics = {&name, 1},
        .regex = repl__span_of("(.|x)*"),
        .owned = {&(repl__owned_partitions){.partitions = {0}}, 0}};
    /* A second's wait lets the first rebalance end. */
    put_step(w, 2 * CONNECTIONS, &repl__join_group_api, 9, &join, seed);
    put_step(w, 1, &repl__consumer_heartbeat_api, 1, &beat, seed);
    join.member_id = name;
    join.instance_id = (repl__span){0};
    put_step(w, 2, &repl__join_group_api, 9, &join, seed);
    repl__offset_commit_topic topic = {name,
                                       .partitions = {&(repl__offset_commit_partition){0}, 1}};
    put_step(w, 1, &repl__offset_commit_api, 9,
             &(repl__offset_commit_request){name, 2, beat.member_id, .topics = {&topic, 1}}, seed);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    repl__arena arena = repl__arena_on(&w->engine->env.mem);
    for (size_t i = 0; i < REPL__COUNT(apis); i++) {
        for (int16_t version = apis[i]->min_version; version <= apis[i]->max_version; version++) {
            const void *sample = sample_message(apis[i]->request, &arena, &seed);
            put_members(w, &seed);
            put_step(w, version % 16, apis[i], version, sample, &seed);
            /* Once the member with the consumer protocol has left, the group is a classic one. */
            repl__consumer_heartbeat_request leave = {repl__span_of(SAMPLE_TOPIC),
                                                      repl__span_of("a"), .member_epoch = -1};
            put_step(w, 1, &repl__consumer_heartbeat_api, 1, &leave, &seed);
            put_step(w, 3, apis[i], version, sample, &seed);
            fuzz_seed(&seed);
        }
    }
    const char *pattern = "(?i)^(a|[^\\d[:alpha:]x-z]){2,5}\\b(?P<n>\\x{e9}+?|\\Q.\\E)*\\pL$";
    repl__put_i8(&seed, INT8_MIN);
    repl__put_i16(&seed, (int16_t)strlen(pattern));
    repl__put(&seed, pattern, strlen(pattern));
    fuzz_seed(&seed);
    repl__arena_release(&arena);
}
