/* What a node's controller serves to observers and other brokers. */
#include "combined.h"
#include "node/node.h"
#include "protocol/controller.h"
#include "protocol/fetch_snapshot.h"
#include "record/batch.h"

#define FETCH_VERSION 18
#define OBSERVER 9

typedef struct position {
    int64_t offset;
    int32_t last_epoch, epoch;
} position;

static site *running(rig *r)
{
    site *s = site_new(r, 1);
    OK(combined_start(s));
    return s;
}

static void send_fetch(guest *g, position at, const char *cluster_id)
{
    repl__fetch_request_partition partition = {.current_leader_epoch = at.epoch,
                                               .fetch_offset = at.offset,
                                               .last_fetched_epoch = at.last_epoch,
                                               .high_watermark = INT64_MAX};
    repl__fetch_request_topic topic = {.id = REPL__METADATA_TOPIC_ID,
                                       .partitions = {&partition, 1}};
    guest_send(g, &repl__fetch_api, FETCH_VERSION,
               &(repl__fetch_request){.replica = {OBSERVER, -1},
                                      .max_wait_ms = 500,
                                      .max_bytes = 1 << 20,
                                      .topics = {&topic, 1},
                                      .cluster_id = repl__span_of(cluster_id)});
}

static repl__fetch_response_partition fetched(guest *g)
{
    repl__fetch_response response;
    if (!guest_receive(g, &repl__fetch_api, FETCH_VERSION, &response))
        return (repl__fetch_response_partition){.error = NO_ANSWER};
    return response.error ? (repl__fetch_response_partition){.error = response.error}
                          : response.topics.items->partitions.items[0];
}

static repl__fetch_response_partition fetch(guest *g, position at)
{
    send_fetch(g, at, "ours");
    return fetched(g);
}

static const uint8_t *first_batch(repl__fetch_response_partition answer)
{
    ck_assert_ptr_nonnull(answer.records.data);
    ck_assert_uint_ge(answer.records.length, REPL__BATCH_HEADER_BYTES);
    return answer.records.data;
}

TEST(nobody_hears_of_a_record_before_its_sync)
{
    rig *r = rig_new();
    site *s = running(r);
    guest *observer = combined_peer(s);
    guest *admin = combined_peer(s);
    guest *rival = combined_peer(s);
    int64_t end = combined_quorum(observer).high_watermark;
    ck_assert_int_eq(fetch(observer, (position){end, 1, 1}).error, NO_ANSWER);
    s->w->paused = true;
    ck_assert_int_eq(combined_create(admin, "t", NULL, NULL), NO_ANSWER);
    ck_assert_int_eq(combined_create(rival, "t", NULL, NULL), NO_ANSWER);
    ck_assert_int_eq(fetched(observer).error, NO_ANSWER);
    ck_assert_uint_eq(guest_metadata(guest_new(s), NULL).topics.count, 0);
    s->w->paused = false;
    ck_assert_int_eq(combined_created(admin), 0);
    ck_assert_int_eq(combined_created(rival), KAFKA_TOPIC_ALREADY_EXISTS);
    repl__fetch_response_partition answer = fetched(observer);
    ck_assert_int_eq(repl__batch_base_offset(first_batch(answer)), end);
    ck_assert_int_eq(answer.high_watermark, end + 2);

    ck_assert_int_eq(fetch(observer, (position){end + 2, 1, 1}).error, NO_ANSWER);
    net_advance(r->n, 500);
    answer = fetched(observer);
    ck_assert(!answer.error && !answer.records.length && answer.leader.id == 1);
    repl__quorum_response_partition quorum = combined_quorum(observer);
    ck_assert_uint_eq(quorum.observers.count, 1);
    ck_assert_int_eq(quorum.observers.items->id, OBSERVER);
    ck_assert_int_eq(quorum.observers.items->end_offset, end + 2);
    rig_free(r);
}

TEST(a_fetch_from_another_epoch_or_history_is_told_so)
{
    rig *r = rig_new();
    site *s = running(r);
    int64_t end = combined_quorum(combined_peer(s)).high_watermark;
    site_kill(s);
    OK(combined_start(s));
    guest *g = combined_peer(s);
    repl__fetch_response_partition answer = fetch(g, (position){0, 0, 0});
    ck_assert(answer.error == KAFKA_FENCED_LEADER_EPOCH && answer.leader.epoch == 2);
    ck_assert_int_eq(fetch(g, (position){0, 0, 3}).error, KAFKA_UNKNOWN_LEADER_EPOCH);
    ck_assert_int_eq(fetch(g, (position){-1, 0, 2}).error, KAFKA_INVALID_REQUEST);
    ck_assert_int_eq(fetch(g, (position){1, 3, 2}).error, KAFKA_INVALID_REQUEST);
    answer = fetch(g, (position){end + 1, 1, 2});
    ck_assert(answer.diverging.epoch == 1 && answer.diverging.end_offset == end);
    answer = fetch(g, (position){end, 1, 2});
    ck_assert_int_eq(repl__batch_leader_epoch(first_batch(answer)), 2);
    send_fetch(g, (position){0, 0, 2}, "theirs");
    ck_assert_int_eq(fetched(g).error, KAFKA_INCONSISTENT_CLUSTER_ID);
    s->accept_flags = 0;
    ck_assert_int_eq(fetch(combined_peer(s), (position){0, 0, 2}).error,
                     KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    rig_free(r);
}

static repl__fetch_snapshot_response_partition fetch_piece(guest *g, repl__fetch_snapshot_id id,
                                                           int64_t from)
{
    repl__fetch_snapshot_request_partition partition = {
        .current_leader_epoch = 1, .snapshot = id, .position = from};
    repl__fetch_snapshot_request_topic topic = {repl__span_of("__cluster_metadata"),
                                                {&partition, 1}};
    repl__fetch_snapshot_response response = {0};
    guest_call(g, &repl__fetch_snapshot_api, 1,
               &(repl__fetch_snapshot_request){.max_bytes = 100, .topics = {&topic, 1}}, &response);
    return response.topics.items->partitions.items[0];
}

TEST(a_snapshot_is_served_in_pieces)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site_set(s, SNAPSHOT_BYTES, "1");
    OK(combined_start(s));
    guest *g = combined_peer(s);
    ck_assert_int_eq(combined_create(g, "t", NULL, NULL), 0);
    repl__fetch_snapshot_id id = fetch(g, (position){0, 0, 1}).snapshot;
    repl_meta_reader *reader = NULL;
    OK(repl_meta_reader_new(r->clients->engine, id.end_offset, id.epoch, &reader, ERR));
    repl__fetch_snapshot_response_partition piece;
    int64_t from = 0;
    for (; !(piece = fetch_piece(g, id, from)).error; from += (int64_t)piece.bytes.length)
        OK(repl_meta_reader_feed(reader, piece.bytes.data, piece.bytes.length, ERR));
    ck_assert(piece.error == KAFKA_POSITION_OUT_OF_RANGE && from > 100);
    repl_meta_image *image = NULL;
    OK(repl_meta_reader_finish(reader, &image, ERR));
    ck_assert_uint_eq(repl_meta_image_count(image, REPL_META_TOPIC), 1);
    repl_meta_image_release(image);
    repl_meta_reader_free(reader);
    ck_assert_int_eq(fetch_piece(g, id, -1).error, KAFKA_POSITION_OUT_OF_RANGE);
    ck_assert_int_eq(fetch_piece(g, (repl__fetch_snapshot_id){0}, 0).error,
                     KAFKA_SNAPSHOT_NOT_FOUND);
    id.end_offset++;
    ck_assert_int_eq(fetch_piece(g, id, 0).error, KAFKA_SNAPSHOT_NOT_FOUND);
    rig_free(r);
}

static int16_t send_envelope(guest *g, repl__bytes principal, int16_t key, int16_t version)
{
    const uint8_t header[] = {0, (uint8_t)key, 0, (uint8_t)version, 0, 0, 0, 7, 0, 0, 0, 1, 0};
    repl__envelope_response response = {0};
    guest_call(g, &repl__envelope_api, 0,
               &(repl__envelope_request){{header, sizeof header}, principal, {header, 4}},
               &response);
    ck_assert(response.error ? !response.response.data
                             : repl__load_i32(response.response.data) == 7);
    return response.error;
}

TEST(an_envelope_carries_only_what_a_peer_may_forward)
{
    static const uint8_t user[] = {0, 0, 5, 'U', 's', 'e', 'r', 2, 'a', 0, 0};
    const repl__bytes principal = {user, sizeof user};
    const int16_t describe = repl__describe_quorum_api.key;
    rig *r = rig_new();
    site *s = running(r);
    guest *g = combined_peer(s);
    ck_assert_int_eq(send_envelope(g, principal, describe, 0), 0);
    ck_assert_int_eq(send_envelope(g, principal, describe, 99), KAFKA_UNSUPPORTED_VERSION);
    ck_assert_int_eq(send_envelope(g, principal, repl__heartbeat_api.key, 0),
                     KAFKA_INVALID_REQUEST);
    ck_assert_int_eq(send_envelope(g, principal, repl__unregister_broker_api.key, 0),
                     KAFKA_INVALID_REQUEST);
    ck_assert_int_eq(send_envelope(g, (repl__bytes){0}, describe, 0),
                     KAFKA_PRINCIPAL_DESERIALIZATION_FAILURE);
    s->accept_flags = 0;
    ck_assert_int_eq(send_envelope(combined_peer(s), principal, describe, 0),
                     KAFKA_CLUSTER_AUTHORIZATION_FAILED);
    rig_free(r);
}

static int allow_all_but(void *user, repl_conn *conn, uint32_t operation, const char *topic)
{
    (void)conn;
    (void)topic;
    return operation != *(uint32_t *)user;
}

TEST(a_host_that_allows_deleting_records_has_not_allowed_deleting_topics)
{
    uint32_t denied = 0;
    rig *r = rig_new();
    site *s = site_new(r, 1);
    s->options.authorize = allow_all_but;
    s->options.user = &denied;
    OK(combined_start(s));
    guest *g = combined_peer(s);
    ck_assert_int_eq(combined_create(g, "t", NULL, NULL), 0);
    denied = REPL_ACCESS_ADMINISTER;
    ck_assert_int_eq(combined_delete(g, "t"), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    ck_assert_int_eq(combined_create(g, "u", NULL, NULL), KAFKA_TOPIC_AUTHORIZATION_FAILED);
    rig_free(r);
}

TEST(the_controllers_own_broker_cannot_be_unregistered)
{
    rig *r = rig_new();
    repl__membership_response response = {0};
    guest_call(combined_peer(running(r)), &repl__unregister_broker_api, 0,
               &(repl__unregister_request){1}, &response);
    ck_assert_int_eq(response.error, KAFKA_INVALID_REQUEST);
    rig_free(r);
}

static site *join(site *controller)
{
    site *other = site_new(controller->rig, 2);
    other->options.cluster_id = "ours";
    site_set(other, "controller.quorum.bootstrap.servers", controller->address);
    OK(site_start(other, REPL_NODE_BROKER, NULL));
    rig_converge(controller->rig);
    ck_assert_uint_eq(combined_state(other), REPL_NODE_RUNNING);
    return other;
}

TEST(a_broker_joins_through_a_shared_listener_and_no_ops_flow_while_it_lives)
{
    rig *r = rig_new();
    site *s = running(r);
    repl__controller_server_share(s->node->controller.server, &s->node->listener);
    site *other = join(s);
    ck_assert_int_eq(combined_create(guest_new(s), "t", NULL, NULL), 0);
    guest *g = guest_new(s);
    ck_assert_int_eq(guest_fetch(g, "none", 0, -1).error, KAFKA_UNKNOWN_TOPIC_OR_PARTITION);
    int64_t end = combined_quorum(g).high_watermark;
    net_advance(r->n, 5000);
    ck_assert_int_eq(combined_quorum(g).high_watermark, end + 10);

    site_kill(other);
    net_advance(r->n, 10000);
    ck_assert_uint_eq(guest_metadata(g, NULL).brokers.count, 1);
    end = combined_quorum(g).high_watermark;
    net_advance(r->n, 5000);
    ck_assert_int_eq(combined_quorum(g).high_watermark, end);
    rig_free(r);
}

TEST(a_request_that_outwaits_the_disk_times_out_and_still_takes_effect)
{
    rig *r = rig_new();
    site *s = running(r);
    guest *g = combined_peer(s);
    s->w->paused = true;
    ck_assert_int_eq(combined_create(g, "t", NULL, NULL), NO_ANSWER);
    net_advance(r->n, 60000);
    ck_assert_int_eq(combined_created(g), KAFKA_REQUEST_TIMED_OUT);
    s->w->paused = false;
    ck_assert_int_eq(combined_create(g, "t", NULL, NULL), KAFKA_TOPIC_ALREADY_EXISTS);
    rig_free(r);
}
