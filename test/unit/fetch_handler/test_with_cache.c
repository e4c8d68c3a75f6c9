/* The handler against the serving side. Each partition holds only a number: its high watermark. */
#include <librepl/fetch.h>
#include <librepl/fetch_handler.h>
#include <stdlib.h>

#include "base/output.h"
#include "support/test.h"
#include "support/world.h"

typedef struct partition {
    repl_fetch_partition *served;
    int64_t watermark, told_watermark, offset, served_offset;
    bool wanted;
} partition;

static const repl_uuid topic_id = {{1, 2, 3}};
static world *near, *far;
static repl_fetch_cache *cache;
static repl_fetch_channel *channel;
static repl_fetch_handler *handler;
static repl_output *requests, *responses;
static partition *partitions;

static void read_partition(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    (void)user;
    partition *p = query->partition_user;
    p->served_offset = query->offset;
    answer->log_start_offset = 0;
    answer->high_watermark = answer->last_stable_offset = answer->log_end_offset = p->watermark;
}

static void start(uint64_t seed, int32_t count)
{
    near = world_new(seed, 0);
    far = world_new(2, 0);
    partitions = calloc((size_t)count, sizeof *partitions);
    ck_assert_ptr_nonnull(partitions);
    repl_fetch_storage storage = {.size = sizeof storage, .read = read_partition};
    OK(repl_fetch_cache_new(far->engine, &storage, &cache, ERR));
    OK(repl_output_new(far->engine, &responses, ERR));
    OK(repl_fetch_channel_new(cache, responses, 0, NULL, &channel, ERR));
    for (int32_t i = 0; i < count; i++)
        OK(repl_fetch_partition_new(cache, "t", i, &topic_id, &partitions[i], &partitions[i].served,
                                    ERR));
    OK(repl_fetch_handler_new(near->engine, &handler, ERR));
    OK(repl_output_new(near->engine, &requests, ERR));
}

static void finish(void)
{
    repl_fetch_handler_free(handler);
    repl_output_free(requests);
    repl_fetch_cache_free(cache);
    repl_output_free(responses);
    free(partitions);
    world_free(near);
    world_free(far);
}

static void want(int32_t index, int64_t offset)
{
    partition *p = &partitions[index];
    repl_fetch_handler_want want = {.size = sizeof want,
                                    .partition = index,
                                    .topic = "t",
                                    .user = p,
                                    .topic_id = topic_id,
                                    .fetch_offset = offset,
                                    .max_bytes = 1000};
    if (repl_fetch_handler_set(handler, &want, NULL))
        return;
    if (!p->wanted)
        p->told_watermark = -1;
    p->wanted = true;
    p->offset = offset;
}

static bool send_request(int32_t version)
{
    repl_fetch_handler_round round = {.size = sizeof round, .version = version, .max_bytes = 1000};
    repl__buffer_clear(&requests->bytes);
    repl__buffer_clear(&responses->bytes);
    if (repl_fetch_handler_request(handler, &round, requests, NULL))
        return false;
    OK(repl_fetch_channel_serve(channel, requests->bytes.data, requests->bytes.length, 0, ERR));
    return true;
}

static int take_response(void)
{
    int rc =
        repl_fetch_handler_response(handler, responses->bytes.data, responses->bytes.length, ERR);
    repl_fetch_handler_result result = {.size = sizeof result};
    while (!repl_fetch_handler_next(handler, &result, NULL))
        ((partition *)result.user)->told_watermark = result.high_watermark;
    return rc;
}

static repl_fetch_handler_stats stats(void)
{
    repl_fetch_handler_stats value = {.size = sizeof value};
    OK(repl_fetch_handler_get_stats(handler, &value, ERR));
    return value;
}

TEST_LOOP(an_idle_round_visits_nothing_and_allocates_nothing, 2)
{
    int32_t count = _i ? 100000 : 100;
    start(1, count);
    for (int32_t i = 0; i < count; i++)
        want(i, 0);
    ck_assert(send_request(18));
    OK(take_response());
    uint64_t visited = stats().partitions_visited;
    uint64_t allocations = near->allocations;
    for (int round = 0; round < 10; round++) {
        ck_assert(send_request(18));
        OK(take_response());
    }
    ck_assert_uint_eq(stats().partitions_visited, visited);
    ck_assert_uint_eq(stats().incremental_request_bytes, 25);
    partitions[7].watermark = 3;
    OK(repl_fetch_partition_changed(partitions[7].served, 0, ERR));
    want(7, 3);
    ck_assert(send_request(18));
    OK(take_response());
    ck_assert_uint_eq(stats().partitions_visited, visited + 2);
    ck_assert_uint_eq(near->allocations, allocations);
    finish();
}

#define MODEL_PARTITIONS 12

static void change_something(void)
{
    int32_t index = (int32_t)world_random(near, MODEL_PARTITIONS);
    partition *p = &partitions[index];
    uint64_t choice = world_random(near, 3);
    if (choice == 0) {
        want(index, (int64_t)world_random(near, 4));
    } else if (choice == 1 && p->wanted) {
        OK(repl_fetch_handler_remove(handler, "t", index, ERR));
        p->wanted = false;
    } else {
        p->watermark++;
        OK(repl_fetch_partition_changed(p->served, 0, ERR));
    }
}

static void expect_agreement(void)
{
    uint64_t wanted = 0;
    for (const partition *p = partitions; p < partitions + MODEL_PARTITIONS; p++) {
        wanted += p->wanted;
        ck_assert(!p->wanted ||
                  (p->served_offset == p->offset && p->told_watermark == p->watermark));
    }
    ck_assert_uint_eq(stats().partitions, wanted);
}

TEST_LOOP(both_sides_agree_under_random_changes_losses_and_failed_allocations, 40)
{
    start((uint64_t)_i, MODEL_PARTITIONS);
    /* A probe yields no results, so with cross-checks only the rounds after one are compared. */
    bool cross_checks = _i % 2;
    OK(repl_engine_set(near->engine, "repl.fetch.full.every.rounds", cross_checks ? "3" : "0",
                       ERR));
    for (int round = 0; round < 300; round++) {
        if (!world_random(near, 10))
            near->fail_allocation = near->allocations + 1;
        for (uint64_t left = world_random(near, 4); left; left--)
            change_something();
        if (!send_request(_i % 4 < 2 ? 18 : 11))
            continue;
        uint64_t changes_in_flight = world_random(near, 3);
        for (uint64_t left = changes_in_flight; left; left--)
            change_something();
        if (!world_random(near, 20)) {
            OK(repl_fetch_handler_abandon(handler, ERR));
            continue;
        }
        uint64_t checks = stats().cross_checks;
        int rc = take_response();
        ck_assert(!rc || rc == REPL_ENOMEM);
        if (!rc && !changes_in_flight && (!cross_checks || stats().cross_checks > checks))
            expect_agreement();
    }
    ck_assert_uint_eq(stats().drifted_partitions, 0);
    ck_assert_uint_gt(stats().incremental_requests, 100);
    finish();
}
