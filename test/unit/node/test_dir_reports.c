/* What a broker tells its controller of where its replicas lie. */
#include <errno.h>
#include <stdio.h>

#include "kraft.h"
#include "managed.h"
#include "protocol/assign_directories.h"

#define BROKERS                                                                                    \
    "REGISTER_BROKER@3 log_dirs=[#9] broker_id=1 fenced=0 end_points.0.name=PLAINTEXT "            \
    "end_points.0.host=here "                                                                      \
    "end_points.0.port=9001; TOPIC name=t topic_id=#1;"
#define LEVEL(n) "FEATURE_LEVEL name=metadata.version feature_level=" #n ";"
#define ON_OLD_DISK                                                                                \
    LEVEL(17) BROKERS "PARTITION@1 topic_id=#1 partition_id=0 leader_epoch=0 partition_epoch=0 "
#define LED_HERE(n)                                                                                \
    "PARTITION@0 topic_id=#1 partition_id=" #n                                                     \
    " leader_epoch=0 partition_epoch=0 replicas=[1] isr=[1] leader=1"
#define CHANGE "PARTITION_CHANGE@1 topic_id=#1 partition_id=0 "

static const repl_uuid lost = {{[15] = 2}};
static kraft k;

static repl_identity identity_of(const site *s)
{
    repl_identity identity = {.size = sizeof identity};
    OK(repl_identity_read(s->w->engine, DIR, &identity, ERR));
    return identity;
}

static void start(const char *script)
{
    kraft_prepare(&k, script);
    k.holds_assignments = true;
    char id[REPL_UUID_TEXT_SIZE];
    char text[128];
    repl_uuid own = script_id(9);
    repl_uuid_format(&own, id);
    int length = snprintf(text, sizeof text, "version=1\nnode.id=1\ndirectory.id=%s\ncluster.id=%s",
                          id, k.broker->options.cluster_id);
    memfs_put(k.broker->w->disk, DIR "/meta.properties", text, (size_t)length);
    OK(kraft_start(&k));
}

static void expect_silence(void)
{
    net_advance(k.r->n, 3000);
    ck_assert_ptr_null(puppet_waiting(k.controller, &repl__assign_directories_api));
}

/* Returns how many partitions the next request names. */
static size_t answer_report(int16_t error)
{
    puppet_request *request = puppet_expect(k.controller, &repl__assign_directories_api);
    const repl__assign_directories_request *asked = request->body;
    const repl__housing_directory *dir = asked->directories.items;
    repl_identity own = identity_of(k.broker);
    ck_assert(asked->directories.count == 1 && repl__uuid_equal(&dir->id, &own.directory_id));
    ck_assert_uint_eq(dir->topics.count, 1);
    size_t count = dir->topics.items->partitions.count;
    puppet_answer(request, &(repl__assign_directories_response){.error = error});
    return count;
}

TEST(a_replaced_disk_is_reported_until_the_controller_accepts)
{
    start(ON_OLD_DISK "replicas=[1,2] isr=[2] leader=2 directories=[#7,#8]");
    answer_report(KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    answer_report(KAFKA_NOT_CONTROLLER);
    ck_assert_uint_eq(answer_report(0), 1);
    expect_silence();
    kraft_finish(&k);
}

TEST(an_empty_replica_that_would_be_elected_waits_for_another_to_lead)
{
    start(ON_OLD_DISK "replicas=[1,2] isr=[1] leader=-1 directories=[#7,#8]");
    expect_silence();
    site_expect_message(k.broker, "unclean election");
    kraft_commit(&k, CHANGE "isr=[2] leader=2");
    answer_report(0);
    kraft_finish(&k);
}

TEST(a_replica_that_was_not_elected_at_its_report_is_reported_once_more)
{
    start(ON_OLD_DISK "replicas=[1] isr=[1] leader=-1 directories=[#7]");
    answer_report(0);
    kraft_commit(&k, CHANGE "directories=[#9]");
    answer_report(0);
    expect_silence();
    kraft_finish(&k);
}

TEST(a_log_far_ahead_of_its_partition_does_not_stand_for_election_without_end)
{
    start(LEVEL(17) BROKERS
          "PARTITION@1 topic_id=#1 partition_id=0 leader_epoch=5000 "
          "partition_epoch=0 replicas=[1,2] isr=[1] leader=1 directories=[#9,#8]");
    ck_assert_int_eq(guest_produce(guest_new(k.broker), "t", 1), 0);
    kraft_commit(&k, "PARTITION@1 topic_id=#1 partition_id=0 leader_epoch=3 partition_epoch=1 "
                     "replicas=[1,2] isr=[1] leader=-1 directories=[#7,#8]");
    expect_silence();
    kraft_commit(&k, CHANGE "isr=[2] leader=2");
    answer_report(0);
    kraft_finish(&k);
}

TEST(a_log_that_found_the_disk_full_is_lost_until_there_is_room)
{
    start(LEVEL(17) BROKERS "NO_OP");
    memfs_fail_only(k.broker->w->disk, NULL, "/t-0", 1, ENOSPC, true);
    kraft_commit(&k, "PARTITION@1 topic_id=#1 partition_id=0 leader_epoch=0 partition_epoch=0 "
                     "replicas=[1,2] isr=[1] leader=1 directories=[#9,#8]");
    puppet_request *request = puppet_expect(k.controller, &repl__assign_directories_api);
    const repl__assign_directories_request *asked = request->body;
    ck_assert(repl__uuid_equal(&asked->directories.items->id, &lost));
    puppet_answer(request, &(repl__assign_directories_response){0});
    /* A script cannot spell LOST, and any id but its own means the same to the broker. */
    kraft_commit(&k, CHANGE "leader=-1 directories=[#7,#8]");
    memfs_fail(k.broker->w->disk, 0, 0, false);
    net_advance(k.r->n, 2000);
    answer_report(0);
    kraft_finish(&k);
}

TEST(reports_wait_for_a_metadata_version_with_directories)
{
    start(LEVEL(16) BROKERS LED_HERE(0) ";" LED_HERE(1) ";" LED_HERE(2));
    expect_silence();
    kraft_commit(&k, LEVEL(17) "NO_OP");
    for (size_t count = 0; count != 3;)
        count += answer_report(0);
    expect_silence();
    kraft_finish(&k);
}

TEST(a_directory_from_before_ids_is_given_one)
{
    static const char old[] = "version=1\nnode.id=1\ncluster.id=ours\n";
    rig *r = rig_new();
    site *s = site_new(r, 1);
    memfs_put(s->w->disk, DIR "/meta.properties", old, strlen(old));
    OK(combined_start(s));
    ck_assert_int_eq(combined_state(s), REPL_NODE_RUNNING);
    repl_identity identity = identity_of(s);
    ck_assert(!repl__uuid_is_zero(&identity.directory_id) && identity.flags & REPL_IDENTITY_KAFKA);
    rig_free(r);
}

static void expect_placement(const site *s, int32_t leader, const repl_uuid *directory)
{
    const repl_meta_image *image = repl_node_image(s->node);
    repl_meta_topic topic = {.size = sizeof topic};
    repl_meta_partition state = {.size = sizeof state};
    repl_uuid recorded;
    OK(repl_meta_image_topic(image, "t", &topic));
    OK(repl_meta_image_partition(image, &topic.id, 0, &state));
    OK(repl_meta_image_directory(image, &topic.id, 0, 1, &recorded));
    ck_assert_int_eq(state.leader, leader);
    ck_assert(repl__uuid_equal(&recorded, directory));
}

TEST(an_offline_partition_is_given_up_and_taken_back)
{
    rig *r = rig_new();
    site *s = managed_site(r);
    ck_assert_int_eq(guest_produce(guest_new(s), "t", 3), 0);
    memfs_fail_only(s->w->disk, NULL, "/t-0/", 1, EIO, true);
    ck_assert_int_ne(guest_produce(guest_new(s), "t", 1), 0);
    net_advance(r->n, 100);
    expect_placement(s, -1, &lost);
    site_kill(s);
    OK(combined_start(s));
    net_advance(r->n, 100);
    repl_identity own = identity_of(s);
    expect_placement(s, 1, &own.directory_id);
    ck_assert_int_eq(guest_produce(guest_new(s), "t", 1), 0);
    rig_free(r);
}
