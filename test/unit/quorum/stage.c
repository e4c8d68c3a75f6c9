#include "unit/quorum/stage.h"

#include "record/control.h"

#define PIECE_BYTES 100

/* Sets metadata.version to 21. */
static const char version_record[] = "\1\x0c\0\x11metadata.version\0\x15";

static const uint8_t begin_record[] = {1, REPL_META_BEGIN_TRANSACTION, 0, 0};
static const uint8_t end_record[] = {1, REPL_META_END_TRANSACTION, 0, 0};

stage the;

static int publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    (void)user;
    (void)delta;
    (void)manifest;
    repl_meta_provenance provenance = {.size = sizeof provenance};
    OK(repl_meta_image_provenance(image, &provenance));
    the.published = provenance.offset;
    return 0;
}

static void new_loader(void)
{
    repl_meta_publisher publisher = {.size = sizeof publisher, .name = "test", .publish = publish};
    OK(repl_meta_loader_new(the.near->engine, NULL, &the.loader, ERR));
    OK(repl_meta_loader_add(the.loader, &publisher, ERR));
    the.published = -1;
}

void stage_start(uint32_t env_flags)
{
    the = (stage){.near = world_new(1, env_flags), .far = world_new(2, 0), .n = net_new(3)};
    the.batches = the.snapshot = repl__buffer_on(&the.far->engine->env.mem);
    net_join(the.n, the.near);
    for (int32_t id = 1; id <= 2; id++)
        the.controllers[id] = puppet_new(the.n, the.far, id);
}

void stage_close(void)
{
    OK(repl_observer_close(the.observer, ERR));
    OK(repl__enter(the.near->engine, ERR));
    if (the.lifecycle)
        repl__lifecycle_close(the.lifecycle, NULL);
    repl_meta_loader_free(the.loader);
    repl__leave(the.near->engine, 0);
    net_run(the.n);
    the.observer = NULL;
    the.lifecycle = NULL;
    the.loader = NULL;
}

void stage_finish(void)
{
    stage_close();
    puppet_free(the.controllers[1]);
    puppet_free(the.controllers[2]);
    net_free(the.n);
    repl__buffer_release(&the.batches);
    repl__buffer_release(&the.snapshot);
    world_free(the.near);
    world_free(the.far);
}

void stage_observe(void)
{
    new_loader();
    repl_observer_options options = {
        .size = sizeof options, .controllers = "one:1,two:2", .cluster_id = "ours"};
    OK(repl_observer_open(the.near->engine, the.loader, &options, &the.observer, ERR));
}

static void ignore_change(void *owner)
{
    (void)owner;
}

puppet_request *stage_join(void)
{
    repl_engine *engine = the.near->engine;
    new_loader();
    OK(repl_engine_set(engine, "controller.quorum.voters", "1@one:1,2@two:2", ERR));
    repl__advertised_listener listener = {repl__span_of("INSIDE"), {"seven", 40000}};
    repl__lifecycle_options options = {.node_id = 7,
                                       .cluster_id = "ours",
                                       .data_directory = "/data",
                                       .directory_id = {{9}},
                                       .previous_broker_epoch = 33,
                                       .listeners = &listener,
                                       .listener_count = 1,
                                       .changed = ignore_change};
    OK(repl__enter(engine, ERR));
    OK(repl__leave(engine,
                   repl__lifecycle_open(engine, the.loader, &options, &the.lifecycle, ERR)));
    if (the.epoch)
        stage_refuse(stage_fetch(1, 0, 0), KAFKA_FENCED_LEADER_EPOCH, 1, the.epoch);
    stage_send(stage_fetch(1, 0, 0), stage_answer(0));
    puppet_answer(puppet_expect(the.controllers[1], &repl__describe_quorum_api),
                  &(repl__quorum_response){0});
    return puppet_expect(the.controllers[1], &repl__registration_api);
}

void stage_register(void)
{
    puppet_answer(stage_join(), &(repl__registration_response){.broker_epoch = 40});
    net_run(the.n);
}

static const repl__fetch_request_partition *asked_in(const puppet_request *fetch)
{
    return ((const repl__fetch_request *)fetch->body)->topics.items->partitions.items;
}

puppet_request *stage_fetch(int controller, int64_t offset, int32_t last_epoch)
{
    puppet_request *fetch = puppet_expect(the.controllers[controller], &repl__fetch_api);
    ck_assert_int_eq(asked_in(fetch)->fetch_offset, offset);
    ck_assert_int_eq(asked_in(fetch)->last_fetched_epoch, last_epoch);
    return fetch;
}

repl__fetch_response_partition stage_answer(int64_t high_watermark)
{
    repl__fetch_response_partition answer;
    repl__codec_init(&repl__fetch_response_partition_layout, &answer);
    answer.high_watermark = high_watermark;
    return answer;
}

void stage_send(puppet_request *fetch, repl__fetch_response_partition answer)
{
    if (!answer.error) {
        ck_assert_int_eq(asked_in(fetch)->current_leader_epoch, the.epoch);
        answer.leader = (repl__leader_and_epoch){fetch->server->port, the.epoch};
    }
    repl__broker_endpoint leader = {
        answer.leader.id, repl__span_of("leader"), answer.leader.id, {0}};
    repl__fetch_response_topic topic = {.partitions = {&answer, 1}};
    puppet_answer(fetch, &(repl__fetch_response){.topics = {&topic, 1},
                                                 .endpoints = {&leader, answer.leader.id > 0}});
    net_advance(the.n, 0);
}

void stage_write_batches(int64_t offset, const char *epochs)
{
    repl__buffer_clear(&the.batches);
    for (; *epochs; epochs++) {
        repl__build build = repl__build_on(&the.batches);
        build.base_offset = offset++;
        build.leader_epoch = *epochs - '0';
        if (build.base_offset && build.base_offset == the.begin_at)
            repl__build_add(&build, the.far->wall_ms, NULL, 0, begin_record, sizeof begin_record);
        else if (build.base_offset && build.base_offset == the.end_at)
            repl__build_add(&build, the.far->wall_ms, NULL, 0, end_record, sizeof end_record);
        else
            repl__build_add(&build, the.far->wall_ms, NULL, 0, version_record,
                            sizeof version_record);
        OK(repl__build_finish(&build, NULL, ERR));
    }
}

void stage_records(puppet_request *fetch, const char *epochs, int64_t high_watermark)
{
    stage_write_batches(asked_in(fetch)->fetch_offset, epochs);
    repl__fetch_response_partition answer = stage_answer(high_watermark);
    answer.records = (repl__record_set){.data = the.batches.data, .length = the.batches.length};
    stage_send(fetch, answer);
}

void stage_refuse(puppet_request *fetch, int16_t kafka_code, int32_t leader, int32_t epoch)
{
    repl__fetch_response_partition answer = stage_answer(-1);
    answer.error = kafka_code;
    answer.leader = (repl__leader_and_epoch){leader, epoch};
    the.epoch = REPL__MAX(the.epoch, epoch);
    stage_send(fetch, answer);
}

void stage_offer_snapshot(puppet_request *fetch, int64_t end_offset)
{
    static const uint8_t zeros[11];
    repl__buffer_clear(&the.snapshot);
    for (int part = 0; part < 3; part++) {
        repl__build build = repl__build_on(&the.snapshot);
        build.base_offset = part;
        build.leader_epoch = 1;
        if (part == 1)
            repl__build_add(&build, 0, NULL, 0, version_record, sizeof version_record);
        else if (part == 0)
            repl__build_add_control(&build, REPL__CONTROL_SNAPSHOT_HEADER, 0, zeros, 11);
        else
            repl__build_add_control(&build, REPL__CONTROL_SNAPSHOT_FOOTER, 0, zeros, 3);
        OK(repl__build_finish(&build, NULL, ERR));
    }
    repl__fetch_response_partition answer = stage_answer(-1);
    answer.snapshot = (repl__fetch_snapshot_id){end_offset, 1};
    stage_send(fetch, answer);
}

bool stage_send_piece(int controller)
{
    puppet_request *request = puppet_expect(the.controllers[controller], &repl__fetch_snapshot_api);
    const repl__fetch_snapshot_request_partition *asked =
        ((const repl__fetch_snapshot_request *)request->body)->topics.items->partitions.items;
    ck_assert_int_lt(asked->position, (int64_t)the.snapshot.length);
    size_t left = the.snapshot.length - (size_t)asked->position;
    repl__fetch_snapshot_response_partition answer = {
        .snapshot = asked->snapshot,
        .total_bytes = (int64_t)the.snapshot.length,
        .position = asked->position,
        .bytes = {.data = the.snapshot.data + asked->position,
                  .length = REPL__MIN(left, PIECE_BYTES)}};
    repl__fetch_snapshot_response_topic topic = {.partitions = {&answer, 1}};
    puppet_answer(request, &(repl__fetch_snapshot_response){.topics = {&topic, 1}});
    net_run(the.n);
    return left > PIECE_BYTES;
}
