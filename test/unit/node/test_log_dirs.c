/* A broker with several data directories. */
#include <errno.h>
#include <stdio.h>

#include "base/engine.h"
#include "managed.h"
#include "protocol/log_dirs.h"

#define SECOND "/second"
#define PROBE_MS 6000

static const char *const more_dirs[] = {SECOND, NULL};
static rig *r;
static site *s;

static void restart(void)
{
    OK(combined_start(s));
    net_advance(r->n, 100);
    ck_assert_int_eq(combined_state(s), REPL_NODE_RUNNING);
}

static void prepare(void)
{
    r = rig_new();
    s = site_new(r, 1);
    s->options.more_dirs = more_dirs;
}

/* Topic a is in the first directory, and b in the second. Each has three records. */
static void fill(void)
{
    restart();
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "a"));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "b"));
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_produce(g, "a", 3), 0);
    ck_assert_int_eq(guest_produce(g, "b", 3), 0);
    ck_assert(memfs_exists(s->w->disk, DIR "/a-0") && memfs_exists(s->w->disk, SECOND "/b-0"));
}

static repl_node_dir dir_at(size_t index)
{
    repl_node_dir dir = {.size = sizeof dir};
    OK(repl_node_dir_at(s->node, index, &dir, ERR));
    return dir;
}

static int32_t leader_of(const char *name)
{
    repl_meta_topic topic = {.size = sizeof topic};
    repl_meta_partition state = {.size = sizeof state};
    OK(repl_meta_image_topic(repl_node_image(s->node), name, &topic));
    OK(repl_meta_image_partition(repl_node_image(s->node), &topic.id, 0, &state));
    return state.leader;
}

static void expect_whole(const char *topic)
{
    ck_assert_int_eq(leader_of(topic), 1);
    ck_assert_int_eq(site_partition(s, topic).high_watermark, 3);
}

static void move(const char *from, const char *to)
{
    OK(repl__fs_rename(&s->w->engine->env, from, to, ERR));
}

static void copy_folder(const char *from, const char *to)
{
    const repl__env *env = &s->w->engine->env;
    repl__listing listing = {0};
    OK(repl__fs_list(env, from, &listing, ERR));
    for (size_t i = 0; i < listing.count; i++) {
        char path[REPL__PATH_BYTES];
        size_t length = 0;
        OK(repl__path(path, from, ERR, "%s", listing.entries[i].name));
        const uint8_t *bytes = memfs_bytes(s->w->disk, path, &length);
        OK(repl__path(path, to, ERR, "%s", listing.entries[i].name));
        memfs_put(s->w->disk, path, length ? bytes : (const uint8_t *)"", length);
    }
    repl__listing_release(env, &listing);
}

static int note_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    (void)store;
    repl_progress *last = user;
    ck_assert(last->phase <= progress->phase && last->phase != REPL_PHASE_DONE);
    *last = *progress;
    return 0;
}

TEST_LOOP(both_directories_recover_as_one, 2)
{
    prepare();
    fill();
    (_i ? site_cut_power : site_stop)(s);
    repl_progress last = {0};
    s->options.store = &(repl_store_options){sizeof(repl_store_options), 0, note_progress, &last};
    restart();
    ck_assert(last.phase == REPL_PHASE_DONE && last.logs_total == 2 && last.was_clean == !_i);
    expect_whole("a");
    expect_whole("b");
    ck_assert(site_stats(s).partitions == 2 && dir_at(1).partition_count == 1);
    rig_free(r);
}

/* It fails under a write, while idle, or at the start; or it is not mounted. */
TEST_LOOP(a_failed_disk_takes_only_its_own_partitions_and_can_come_back, 4)
{
    prepare();
    fill();
    if (_i >= 2)
        site_stop(s);
    if (_i == 3)
        move(SECOND, "/away");
    else
        memfs_fail_only(s->w->disk, _i == 2 ? "sync_dir" : NULL, SECOND, 1, EIO, true);
    if (_i >= 2)
        restart();
    guest *g = guest_new(s);
    if (_i == 0)
        ck_assert_int_ne(guest_produce(g, "b", 1), 0);
    net_advance(r->n, PROBE_MS);
    site_expect_message(s, SECOND " is offline");
    ck_assert(dir_at(0).flags == 0 && dir_at(1).flags == REPL_DIR_OFFLINE);
    ck_assert_int_eq(leader_of("b"), -1);
    ck_assert_uint_eq(guest_metadata(g, "b").topics.items->partitions.items->offline_replicas.count,
                      1);
    repl__describe_log_dirs_response described;
    guest_call(g, &repl__describe_log_dirs_api, 4, &(repl__describe_log_dirs_request){0},
               &described);
    ck_assert(described.dirs.count == 2 && described.dirs.items[0].topics.count == 1);
    ck_assert_int_eq(described.dirs.items[1].error, KAFKA_KAFKA_STORAGE_ERROR);
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "c"));
    ck_assert_int_eq(guest_produce(g, "c", 3), 0);
    ck_assert(!memfs_exists(s->w->disk, DIR "/b-0") &&
              (_i != 3 || !memfs_exists(s->w->disk, SECOND)));
    site_stop(s);
    memfs_fail(s->w->disk, 0, 0, false);
    if (_i == 3)
        move("/away", SECOND);
    restart();
    expect_whole("b");
    expect_whole("c");
    rig_free(r);
}

TEST(a_topic_on_a_failed_disk_can_be_deleted_and_made_again)
{
    prepare();
    fill();
    memfs_fail_only(s->w->disk, NULL, SECOND, 1, EIO, true);
    net_advance(r->n, PROBE_MS);
    OK(MANAGE(s, REPL_ADMIN_DELETE, .topic = "b"));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "b"));
    ck_assert_int_eq(guest_produce(guest_new(s), "b", 3), 0);
    site_stop(s);
    memfs_fail(s->w->disk, 0, 0, false);
    restart();
    expect_whole("b");
    ck_assert(dir_at(0).partition_count == 2 && dir_at(1).partition_count == 0);
    rig_free(r);
}

TEST_LOOP(only_the_disk_with_the_metadata_log_stops_the_node, 2)
{
    prepare();
    if (_i)
        site_set(s, "metadata.log.dir", SECOND);
    fill();
    memfs_fail_only(s->w->disk, NULL, DIR, 1, EIO, true);
    net_advance(r->n, PROBE_MS);
    ck_assert_int_eq(combined_state(s), _i ? REPL_NODE_RUNNING : REPL_NODE_STOPPED);
    if (_i)
        expect_whole("b");
    site_kill(s);
    rig_free(r);
}

TEST(a_full_disk_has_not_failed)
{
    prepare();
    fill();
    memfs_fail_only(s->w->disk, NULL, "repl.probe", 1, ENOSPC, true);
    net_advance(r->n, PROBE_MS);
    ck_assert_uint_gt(memfs_count(s->w->disk)->faults, 0);
    ck_assert_uint_eq(dir_at(1).flags, 0);
    rig_free(r);
}

TEST_LOOP(a_folder_may_be_moved_and_a_second_copy_is_set_aside, 2)
{
    prepare();
    fill();
    site_stop(s);
    (_i ? copy_folder : move)(SECOND "/b-0", DIR "/b-0");
    restart();
    expect_whole("b");
    ck_assert_uint_eq(dir_at(1).partition_count, _i);
    ck_assert_int_eq(memfs_exists(s->w->disk, DIR "/b-0"), !_i);
    rig_free(r);
}

TEST(a_new_disk_takes_the_place_of_the_old)
{
    static const char fresh[] = "version=1\nnode.id=1\ncluster.id=ours\n";
    prepare();
    fill();
    site_stop(s);
    move(SECOND, "/away");
    memfs_put(s->w->disk, SECOND "/meta.properties", fresh, strlen(fresh));
    restart();
    ck_assert_int_eq(guest_produce(guest_new(s), "b", 3), 0);
    expect_whole("b");
    rig_free(r);
}

static int ask_for(guest *g, const char *topic, const char *path)
{
    repl__log_dirs_topic named = {repl__span_of(topic), {(int32_t[]){0}, 1}};
    repl__wanted_dir wanted = {repl__span_of(path), {&named, 1}};
    repl__alter_log_dirs_response response;
    guest_call(g, &repl__alter_log_dirs_api, 2, &(repl__alter_log_dirs_request){{&wanted, 1}},
               &response);
    return response.topics.items->partitions.items->error;
}

TEST(a_cordoned_directory_gets_no_new_log_and_none_is_moved)
{
    prepare();
    fill();
    guest *g = guest_new(s);
    ck_assert_int_eq(ask_for(g, "b", SECOND), 0);
    ck_assert_int_eq(ask_for(g, "b", DIR), KAFKA_INVALID_REPLICA_ASSIGNMENT);
    ck_assert_int_eq(guest_alter(g, REPL_META_RESOURCE_BROKER, "1", "cordoned.log.dirs", "/none"),
                     KAFKA_INVALID_REQUEST);
    ck_assert_int_eq(guest_alter(g, REPL_META_RESOURCE_BROKER, "1", "cordoned.log.dirs", DIR), 0);
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "c"));
    OK(MANAGE(s, REPL_ADMIN_CREATE, .topic = "d"));
    ck_assert(dir_at(0).flags == REPL_DIR_CORDONED && dir_at(1).partition_count == 3);
    rig_free(r);
}

TEST(directories_that_do_not_belong_together_are_refused)
{
    static const char foreign[] = "version=1\nnode.id=2\ncluster.id=ours\n";
    prepare();
    FAILS(site_start(s, REPL_NODE_STANDALONE, NULL), REPL_EUNSUPPORTED, "several directories");
    fill();
    site_stop(s);
    s->options.more_dirs = (const char *const[]){DIR, NULL};
    FAILS(combined_start(s), REPL_EINVAL, "named twice");
    s->options.more_dirs = more_dirs;
    size_t length = 0;
    const uint8_t *own = memfs_bytes(s->w->disk, DIR "/meta.properties", &length);
    memfs_put(s->w->disk, SECOND "/meta.properties", own, length);
    FAILS(combined_start(s), REPL_EEXIST, "the same directory.id");
    memfs_put(s->w->disk, SECOND "/meta.properties", foreign, strlen(foreign));
    FAILS(combined_start(s), REPL_EEXIST, "to node 2");
    rig_free(r);
}
