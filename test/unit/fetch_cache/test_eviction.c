#include "host.h"

#define CONSUMER (-1)
#define FOLLOWER 2
#define EVICTION_AGE_MS 120000

static host *h;
static asker *askers[16];
static size_t asker_count;

static void start(const char *slots)
{
    h = host_new(1, 10);
    asker_count = 0;
    host_set(h, "max.incremental.fetch.session.cache.slots", slots);
}

static void stop(void)
{
    while (asker_count)
        asker_free(askers[--asker_count]);
    host_free(h);
}

static asker *join(int32_t replica_id, int32_t partitions)
{
    return askers[asker_count++] = host_open_session(h, replica_id, partitions);
}

static bool is_admitted(int32_t replica_id, int32_t partitions)
{
    return join(replica_id, partitions)->response.session_id != 0;
}

static void keep_busy(asker *a, int64_t ms)
{
    for (int64_t spent_ms = 0; spent_ms < ms; spent_ms += 10000) {
        world_advance(h->w, 10000);
        FETCHES(a, "");
    }
}

TEST(a_follower_displaces_the_smallest_consumer_and_never_the_reverse)
{
    start("2");
    asker *large = join(CONSUMER, 5);
    asker *small = join(CONSUMER, 2);
    small->request.max_wait_ms = 500;
    FETCHES(small, "waiting");
    ck_assert(!is_admitted(CONSUMER, 9));
    ck_assert(is_admitted(FOLLOWER, 1));
    RECEIVES(small, "!70");
    FETCHES(large, "");
    ck_assert(is_admitted(FOLLOWER, 1));
    ck_assert(!is_admitted(CONSUMER, 10));
    ck_assert(!is_admitted(FOLLOWER, 10));
    ck_assert_uint_eq(host_metrics(h).evictions, 2);
    stop();
}

TEST(an_idle_session_goes_first_even_a_followers)
{
    start("2");
    asker *busy = join(CONSUMER, 1);
    asker *idle = join(FOLLOWER, 9);
    keep_busy(busy, EVICTION_AGE_MS);
    ck_assert(!is_admitted(CONSUMER, 1));
    world_advance(h->w, 1);
    ck_assert(is_admitted(CONSUMER, 1));
    FETCHES(idle, "!70");
    FETCHES(busy, "");
    stop();
}

TEST(a_busy_old_session_yields_only_to_a_larger_one)
{
    start("1");
    asker *old = join(CONSUMER, 3);
    keep_busy(old, 2 * EVICTION_AGE_MS);
    ck_assert(!is_admitted(CONSUMER, 3));
    ck_assert(is_admitted(CONSUMER, 4));
    FETCHES(old, "!70");
    stop();
}

TEST(the_partition_cap_evicts_only_when_that_makes_room)
{
    start("10");
    host_set(h, "repl.fetch.session.max.partitions", "10");
    join(FOLLOWER, 4);
    join(CONSUMER, 3);
    join(CONSUMER, 3);
    ck_assert(!is_admitted(CONSUMER, 1));
    ck_assert(!is_admitted(FOLLOWER, 7));
    ck_assert_uint_eq(host_metrics(h).evictions, 0);
    ck_assert(is_admitted(FOLLOWER, 5));
    ck_assert_uint_eq(host_metrics(h).evictions, 2);
    ck_assert_uint_eq(host_metrics(h).cached_partitions, 9);
    stop();
}

TEST(a_session_that_grows_past_the_cap_is_dropped)
{
    start("10");
    host_set(h, "repl.fetch.session.max.partitions", "3");
    asker *a = join(CONSUMER, 2);
    asker_want(a, "t", 2, 0);
    FETCHES(a, "t-2");
    asker_want(a, "t", 3, 0);
    FETCHES(a, "!70");
    ck_assert_uint_eq(host_metrics(h).cached_partitions, 0);
    stop();
}

TEST(a_name_that_no_topic_can_have_gets_an_answer_but_no_session)
{
    start("10");
    asker *a = askers[asker_count++] = asker_new(h->w, h->cache, CONSUMER);
    a->version = 12;
    asker_want(a, "../t", 0, 0);
    asker_want(a, "t", 0, 0);
    FETCHES(a, "../t-0!3 t-0");
    ck_assert_int_eq(a->response.session_id, 0);
    stop();
}

TEST(sessions_can_be_kept_for_followers_only)
{
    start("10");
    host_set(h, "repl.fetch.session.followers.only", "true");
    ck_assert(!is_admitted(CONSUMER, 1));
    ck_assert(is_admitted(FOLLOWER, 1));
    stop();
}
