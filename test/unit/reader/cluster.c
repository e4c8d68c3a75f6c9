#include "unit/reader/cluster.h"

#include <stdio.h>

#include "base/kafka_errors.h"

cluster the;

static void serve_metadata(puppet_request *request)
{
    repl__broker_endpoint brokers[] = {{1, repl__span_of("one"), 1, {0}},
                                       {2, repl__span_of("two"), 2, {0}}};
    repl__metadata_partition partition = {.leader_id = the.leader, .leader_epoch = the.epoch};
    repl__metadata_topic topic = {.error = the.topic_error,
                                  .name = repl__span_of("t"),
                                  .id = the.topic_id,
                                  .partitions = {&partition, !the.topic_error}};
    puppet_answer(request,
                  &(repl__metadata_response){.brokers = {brokers, the.lists_only_first ? 1 : 2},
                                             .topics = {&topic, 1}});
}

static repl__record_set records_from(int64_t offset)
{
    size_t at = 0;
    while (at < the.log.length && repl__batch_last_offset(the.log.data + at) < offset)
        at += repl__batch_size(the.log.data + at);
    if (at == the.log.length)
        return (repl__record_set){0};
    return (repl__record_set){.data = the.log.data + at,
                              .length = REPL__MIN(the.log.length - at, the.most_bytes)};
}

/* It opens no session, and leaves a fetch waiting if it has nothing to say. */
static void serve_fetch(puppet_request *request, bool may_wait)
{
    const repl__fetch_request *fetch = request->body;
    const repl__fetch_request_partition *asked = fetch->topics.items->partitions.items;
    int32_t id = request->server->port;
    repl__fetch_response_partition answer;
    repl__codec_init(&repl__fetch_response_partition_layout, &answer);
    answer.high_watermark = answer.last_stable_offset = the.end;
    answer.log_start_offset = the.start;
    if (id == the.laggard && may_wait)
        return;
    if (the.fetch_error || id == the.laggard)
        answer.error = the.fetch_error;
    else if (fetch->topics.items->name.length == 0 &&
             !repl__uuid_equal(&fetch->topics.items->id, &the.topic_id))
        answer.error = KAFKA_UNKNOWN_TOPIC_ID;
    else if (asked->current_leader_epoch != the.epoch)
        answer.error = KAFKA_FENCED_LEADER_EPOCH;
    else if (id != the.leader && id != the.preferred)
        answer.error = KAFKA_NOT_LEADER_OR_FOLLOWER;
    else if (asked->fetch_offset < the.start || asked->fetch_offset > the.end)
        answer.error = KAFKA_OFFSET_OUT_OF_RANGE;
    else if (the.preferred && id != the.preferred)
        answer.preferred_replica = the.preferred;
    else if (!(answer.records = records_from(asked->fetch_offset)).length && may_wait)
        return;
    answer.aborted.items = the.aborted;
    answer.aborted.count = fetch->isolation_level ? the.aborted_count : 0;
    the.fetches[id]++;
    repl__fetch_response_topic topic = {repl__span_of("t"), fetch->topics.items->id, {&answer, 1}};
    puppet_answer(request, &(repl__fetch_response){.topics = {&topic, 1}});
}

void cluster_serve(puppet_request *request)
{
    if (request->api == &repl__metadata_api) {
        serve_metadata(request);
    } else if (request->api == &repl__fetch_api) {
        serve_fetch(request, false);
    } else if (request->api == &repl__list_offsets_api) {
        const repl__list_offsets_request *asked = request->body;
        bool latest = asked->topics.items->partitions.items->timestamp == REPL__QUERY_LATEST;
        repl__list_offsets_response_partition answer = {.offset = latest ? the.end : the.start,
                                                        .leader_epoch = the.epoch};
        repl__list_offsets_response_topic topic = {repl__span_of("t"), {&answer, 1}};
        puppet_answer(request, &(repl__list_offsets_response){.topics = {&topic, 1}});
    } else {
        repl__epoch_end_response_partition answer = {.end_offset = the.epoch_end};
        repl__epoch_end_response_topic topic = {repl__span_of("t"), {&answer, 1}};
        puppet_answer(request, &(repl__epoch_end_response){.topics = {&topic, 1}});
    }
}

static void on_request(void *context, puppet_request *request)
{
    (void)context;
    if (request->api == the.held || request->server->port == the.silent)
        return;
    if (request->api == &repl__fetch_api)
        serve_fetch(request, true);
    else
        cluster_serve(request);
}

static void on_event(void *context, world *w, const repl_event *event)
{
    (void)context;
    (void)w;
    the.ready |= event->kind == REPL_EVENT_READER_READY && event->subject == the.reader;
}

void cluster_start(uint32_t reader_flags)
{
    the = (cluster){.near = world_new(1, 0),
                    .far = world_new(2, 0),
                    .n = net_new(3),
                    .topic_id = {{1}},
                    .leader = 1,
                    .epoch_end = INT64_MAX,
                    .most_bytes = SIZE_MAX};
    the.log = repl__buffer_on(&the.far->engine->env.mem);
    the.codecs = repl__codecs_on(&the.far->engine->env.mem);
    net_join(the.n, the.near);
    net_on_event(the.n, on_event, NULL);
    for (int32_t id = 1; id <= 2; id++) {
        the.brokers[id] = puppet_new(the.n, the.far, id);
        the.brokers[id]->on_request = on_request;
    }
    OK(repl_reader_open(the.near->engine, "one:1", reader_flags, &the.reader, ERR));
}

void cluster_finish(void)
{
    OK(repl_reader_close(the.reader, ERR));
    puppet_free(the.brokers[1]);
    puppet_free(the.brokers[2]);
    net_free(the.n);
    repl__buffer_release(&the.log);
    repl__codecs_release(&the.codecs);
    world_free(the.near);
    world_free(the.far);
}

repl__build cluster_batch(int codec)
{
    repl__build build = repl__build_on(&the.log);
    build.base_offset = the.end;
    build.leader_epoch = the.epoch;
    build.codec = codec;
    return build;
}

void cluster_add(repl__build *build, int64_t offset)
{
    repl__record record = {
        .offset = offset, .value = (void *)&offset, .value_length = sizeof offset};
    repl__build_put(build, &record);
}

size_t cluster_seal(repl__build *build)
{
    OK(repl__build_finish(build, &the.codecs, ERR));
    the.end = repl__batch_next_offset(the.log.data + build->start);
    return build->start;
}

size_t cluster_append(int codec, int count)
{
    repl__build build = cluster_batch(codec);
    for (int i = 0; i < count; i++)
        cluster_add(&build, the.end + i);
    return cluster_seal(&build);
}

static int next_offset(int64_t *offset)
{
    repl_record record = {.size = sizeof record};
    repl_reader_partition source = {.size = sizeof source};
    int rc = repl_reader_next(the.reader, &record, &source, ERR);
    if (rc != REPL_EAGAIN)
        ck_assert_str_eq(source.topic, "t");
    if (!rc) {
        ck_assert_mem_eq(record.value, &record.offset, sizeof record.offset);
        ck_assert_int_eq(source.position, record.offset + 1);
    }
    *offset = record.offset;
    return rc;
}

int64_t cluster_next(void)
{
    int64_t offset = 0;
    net_advance(the.n, 200);
    OK(next_offset(&offset));
    return offset;
}

/* It looks for records only after the event, so a missing event shows as missing records. */
const char *cluster_read(void)
{
    static char text[1024];
    size_t length = 0;
    text[0] = '\0';
    for (int step = 0; step < 100; step++) {
        for (int32_t id = 1; id <= 2; id++) {
            puppet_request *parked =
                the.brokers[id] ? puppet_waiting(the.brokers[id], &repl__fetch_api) : NULL;
            if (parked && the.held != &repl__fetch_api && id != the.silent)
                cluster_serve(parked);
        }
        net_advance(the.n, 50);
        int64_t offset = 0;
        for (int rc; the.ready && (rc = next_offset(&offset)) != REPL_EAGAIN;) {
            length +=
                (size_t)snprintf(text + length, sizeof text - length, "%s%s%lld", length ? " " : "",
                                 rc ? "!" : "", rc ? rc : (long long)offset);
            if (rc)
                return text;
        }
        the.ready = false;
    }
    return text;
}

int64_t cluster_position(void)
{
    repl_reader_partition state = {.size = sizeof state};
    (void)repl_reader_status(the.reader, "t", 0, &state, ERR);
    return state.position;
}
