/* What a broker does to its tier when the controller takes a topic away. */
#include "kraft.h"

#include <stdio.h>

#include "base/engine.h"

#define TIERED_TOPIC(name, id)                                                                     \
    "TOPIC name=" name " topic_id=" id ";PARTITION@0 partition_id=0 leader_epoch=0 "               \
    "partition_epoch=0 replicas=[1,2] isr=[1] leader=1 topic_id=" id ";"                           \
    "CONFIG resource_type=2 resource_name=" name " name=remote.storage.enable value=true;"
#define CHANGE_T0 "PARTITION_CHANGE@0 topic_id=#1 partition_id=0 "

static const char cluster[] =
    "FEATURE_LEVEL name=metadata.version feature_level=33;" TIERED_TOPIC("t", "#1")
        TIERED_TOPIC("u", "#2") "REGISTER_BROKER broker_id=1 fenced=0";

static kraft k;

/* Of partition 0: its data objects and its markers. */
static size_t count_objects(const char *topic, uint64_t number)
{
    static const char *const roots[] = {"/tier", "/tier/librepl/catalog"};
    const repl__env *env = &k.broker->w->engine->env;
    repl_uuid id = script_id(number);
    char id_text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&id, id_text);
    size_t count = 0;
    for (size_t i = 0; i < REPL__COUNT(roots); i++) {
        char path[100];
        (void)snprintf(path, sizeof path, "%s/%s-%s/0", roots[i], topic, id_text);
        repl__listing listing = {0};
        int rc = repl__fs_list(env, path, &listing, ERR);
        ck_assert(!rc || rc == REPL_ENOTFOUND);
        count += listing.count;
        repl__listing_release(env, &listing);
    }
    return count;
}

/* Both topics end with two segments in the tier, of four objects each, and a floor. */
static void start_tiered(void)
{
    kraft_prepare(&k, cluster);
    site_set(k.broker, "segment.bytes", "1000");
    site_set(k.broker, "remote.log.manager.task.interval.ms", "1000");
    repl_tier_options options = {sizeof options, REPL_TIER_CREATE, NULL, "/tier",
                                 k.broker->options.cluster_id};
    OK(repl_tier_open(k.broker->w->engine, &options, &k.broker->options.tier, ERR));
    OK(kraft_start(&k));
    guest *g = guest_new(k.broker);
    for (int i = 0; i < 6; i++)
        ck_assert_int_eq(guest_produce(g, i % 2 ? "t" : "u", 80), 0);
    rig_converge(k.r);
    ck_assert_uint_eq(count_objects("t", 1), 9);
    ck_assert_uint_eq(count_objects("u", 2), 9);
}

static void finish_with_objects_of_t(size_t count)
{
    rig_converge(k.r);
    ck_assert_uint_eq(count_objects("t", 1), count);
    ck_assert_uint_eq(count_objects("u", 2), 9);
    k.may_shut_down = true;
    site_stop(k.broker);
    repl_tier_close(k.broker->options.tier);
    kraft_finish(&k);
}

TEST(the_leader_of_a_deleted_topic_purges_it_and_no_other)
{
    start_tiered();
    kraft_commit(&k, "REMOVE_TOPIC topic_id=#1");
    finish_with_objects_of_t(0);
}

TEST(a_purge_spares_a_new_topic_of_the_same_name)
{
    start_tiered();
    kraft_commit(&k, "REMOVE_TOPIC topic_id=#1;" TIERED_TOPIC("t", "#3") "NO_OP");
    guest *g = guest_new(k.broker);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(guest_produce(g, "t", 80), 0);
    rig_converge(k.r);
    ck_assert_uint_eq(count_objects("t", 3), 5);
    finish_with_objects_of_t(0);
}

TEST(a_follower_leaves_the_purge_to_the_leader)
{
    start_tiered();
    kraft_commit(&k, CHANGE_T0 "isr=[1,2] leader=2");
    kraft_commit(&k, "REMOVE_TOPIC topic_id=#1");
    finish_with_objects_of_t(9);
}

TEST(a_replica_that_moves_to_another_broker_leaves_the_tier_alone)
{
    start_tiered();
    kraft_commit(&k, CHANGE_T0 "replicas=[2] isr=[2] leader=2");
    finish_with_objects_of_t(9);
}
