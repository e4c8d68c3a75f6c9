/* What a cluster's node does with the folders that were taken from it while it was down. */
#include "cluster.h"

#include <stdio.h>

#include "node/node.h"

#define SHELF "/shelf"

static size_t count_names(const site *s, const char *start, const char *end)
{
    const repl__env *env = &s->w->engine->env;
    repl__listing listing = {0};
    OK(repl__fs_list(env, DIR, &listing, ERR));
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++)
        count += !strncmp(listing.entries[i].name, start, strlen(start)) &&
                 repl__ends_with(listing.entries[i].name, end);
    repl__listing_release(env, &listing);
    return count;
}

typedef struct copying {
    char paths[256][128];
    size_t count;
} copying;

static void note_file(void *context, const char *path, const uint8_t *bytes, size_t length)
{
    (void)bytes, (void)length;
    copying *work = context;
    ck_assert_uint_lt(work->count, REPL__COUNT(work->paths));
    (void)snprintf(work->paths[work->count++], sizeof work->paths[0], "%s", path);
}

static void copy_tree(const site *s, const char *from, const char *to)
{
    copying work = {0};
    memfs_each_file(s->w->disk, from, note_file, &work);
    ck_assert_uint_gt(work.count, 0);
    for (size_t i = 0; i < work.count; i++) {
        char path[256];
        size_t length = 0;
        const uint8_t *bytes = memfs_bytes(s->w->disk, work.paths[i], &length);
        (void)snprintf(path, sizeof path, "%s%s", to, work.paths[i] + strlen(from));
        memfs_put(s->w->disk, path, bytes, length);
    }
}

/* The second of two nodes, which has records of "t". */
static site *open_pair(void)
{
    site *s = cluster_open(2, 1);
    OK(produce_at(cluster_leader(), 2));
    return &s[1];
}

static void take_down(site *s, bool cuts_power)
{
    (cuts_power ? member_kill : member_stop)(s);
    cluster_pass(SETTLE_MS);
}

static void bring_up(site *s)
{
    OK(member_start(s));
    cluster_pass(SETTLE_MS);
    OK(member_status(s));
}

static void delete_topic(void)
{
    OK(MANAGE(cluster.r->sites, REPL_ADMIN_DELETE, .topic = "t"));
}

static void wait_for_snapshot(void)
{
    size_t floors = bucket_count(&cluster.store, ".floor");
    for (int i = 0; bucket_count(&cluster.store, ".floor") == floors; i++) {
        char setting[64];
        (void)snprintf(setting, sizeof setting, "log.roll.ms=%d", 1000000 + i);
        OK(MANAGE(cluster.r->sites, REPL_ADMIN_SET_CLUSTER, .settings = SETTINGS(setting)));
    }
}

static void expect_gone(const site *s)
{
    ck_assert_uint_eq(count_names(s, "t-0", "-stray"), 0);
    ck_assert(!strstr(s->w->messages, "stray"));
}

static void expect_stray(const site *s, const char *message)
{
    ck_assert_uint_eq(count_names(s, "t-0", "-stray"), 1);
    site_expect_message(s, message);
}

TEST_LOOP(a_topic_that_was_deleted_meanwhile_goes, 4)
{
    site *s = open_pair();
    take_down(s, _i % 2);
    delete_topic();
    if (_i / 2)
        OK(MANAGE(cluster.r->sites, REPL_ADMIN_CREATE, .topic = "t", .replication_factor = 2));
    bring_up(s);
    expect_gone(s);
    ck_assert_int_eq(memfs_exists(s->w->disk, DIR "/t-0"), _i / 2);
    if (_i / 2)
        ck_assert_int_eq(site_partition(s, "t").high_watermark, 0);
    cluster_close();
}

TEST_LOOP(a_replica_that_was_moved_away_meanwhile_goes_unless_it_came_back, 2)
{
    static const int32_t replicas[] = {1, 2};
    site *s = open_pair();
    take_down(s, true);
    for (int count = 1; count <= 1 + _i; count++)
        OK(MANAGE(cluster.r->sites, REPL_ADMIN_REASSIGN, .topic = "t", .replicas = replicas,
                  .replica_count = (uint32_t)count));
    bring_up(s);
    expect_gone(s);
    ck_assert_int_eq(memfs_exists(s->w->disk, DIR "/t-0"), _i);
    cluster_close();
}

TEST(a_deletion_after_the_snapshot_that_a_node_starts_from_counts)
{
    site *s = open_pair();
    take_down(s, false);
    wait_for_snapshot();
    delete_topic();
    bring_up(s);
    expect_gone(s);
    ck_assert(!memfs_exists(s->w->disk, DIR "/t-0"));
    cluster_close();
}

TEST_LOOP(a_deletion_that_a_snapshot_has_replaced_leaves_a_stray, 2)
{
    site *s = open_pair();
    take_down(s, false);
    delete_topic();
    if (_i)
        OK(MANAGE(cluster.r->sites, REPL_ADMIN_CREATE, .topic = "t", .replication_factor = 2));
    wait_for_snapshot();
    bring_up(s);
    expect_stray(s,
                 _i ? "t-0 has another topic id" : "t-0 is of a topic that the cluster does not");
    site_expect_message(s, "a snapshot has replaced");
    cluster_close();
}

/* The node applies the deletion while it runs, or as it starts. */
TEST_LOOP(a_folder_that_is_put_back_after_its_deletion_stays, 4)
{
    site *s = open_pair();
    take_down(s, false);
    copy_tree(s, DIR "/t-0", SHELF);
    if (_i / 2)
        delete_topic();
    bring_up(s);
    if (!(_i / 2))
        delete_topic();
    cluster_pass(100);
    ck_assert(!memfs_exists(s->w->disk, DIR "/t-0"));
    take_down(s, _i % 2);
    copy_tree(s, SHELF, DIR "/t-0");
    bring_up(s);
    expect_stray(s, "t-0 is of a topic that the cluster does not have");
    cluster_close();
}

/* All of it, or only its metadata log and the folder. */
TEST_LOOP(an_older_directory_that_is_put_back_loses_nothing, 2)
{
    site *s = open_pair();
    take_down(s, false);
    copy_tree(s, DIR, SHELF);
    bring_up(s);
    delete_topic();
    take_down(s, false);
    if (_i)
        copy_tree(s, DIR "/repl.node", SHELF "/repl.node");
    member_wipe(s);
    copy_tree(s, SHELF, DIR);
    bring_up(s);
    expect_stray(s, "may not be as the node's last run left it");
    cluster_close();
}

/* The store goes on from before the topic, until its snapshot lies past the node's copy. */
TEST(a_topic_that_a_rolled_back_store_lacks_stays)
{
    site *s = cluster_open(2, 0);
    member_stop(s);
    cluster_pass(SETTLE_MS);
    bucket earlier = {0};
    for (size_t i = 0; i < cluster.store.count; i++) {
        const bucket_object *object = &cluster.store.objects[i];
        bucket_put(&earlier, object->key, object->data, object->length);
    }
    OK(MANAGE(&s[1], REPL_ADMIN_CREATE, .topic = "t", .replication_factor = 1));
    OK(produce_at(&s[1], 2));
    member_stop(&s[1]);
    bucket_clear(&cluster.store);
    cluster.store = earlier;
    bring_up(s);
    wait_for_snapshot();
    bring_up(&s[1]);
    expect_stray(&s[1], "t-0 is of a topic that the cluster does not have");
    cluster_close();
}
