/* What the three requests share, the list of observers, and DescribeQuorum. */
#include "quorum/log_service.h"

#include "log/log.h"

#define OBSERVER_TIMEOUT_MS 300000
#define MOST_OBSERVERS 1024

void repl__log_service_init(repl__log_service *service, repl_engine *engine,
                            const repl__voter_options *self)
{
    *service = (repl__log_service){.engine = engine, .self = self, .leader.id = -1};
    repl__list_init(&service->parked);
}

void repl__log_service_release(repl__log_service *service)
{
    repl__free(&service->engine->env.mem, service->observers);
}

int16_t repl__log_service_admit(const repl__request *request, repl__span cluster_id)
{
    const repl__log_service *service = request->service;
    if (!repl__authorize_peer(request->context))
        return KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    bool is_stranger = cluster_id.data && !repl__span_is(cluster_id, service->self->cluster_id);
    return is_stranger ? KAFKA_INCONSISTENT_CLUSTER_ID : KAFKA_NONE;
}

int16_t repl__log_service_check_epoch(const repl__log_service *service, int32_t epoch)
{
    if (epoch != service->leader.epoch)
        return epoch < service->leader.epoch ? KAFKA_FENCED_LEADER_EPOCH
                                             : KAFKA_UNKNOWN_LEADER_EPOCH;
    return service->log ? KAFKA_NONE : KAFKA_NOT_LEADER_OR_FOLLOWER;
}

static void forget_silent_observers(repl__log_service *service, int64_t now_ms)
{
    size_t count = 0;
    for (size_t i = 0; i < service->observer_count; i++)
        if (now_ms - service->observers[i].state.last_fetch_ms < OBSERVER_TIMEOUT_MS)
            service->observers[count++] = service->observers[i];
    service->observer_count = count;
}

/* NULL if there is no room: the list is only for people to read. */
static repl__tracked_observer *observer_of(repl__log_service *service, int32_t id, int64_t now_ms)
{
    for (size_t i = 0; i < service->observer_count; i++)
        if (service->observers[i].state.id == id)
            return &service->observers[i];
    forget_silent_observers(service, now_ms);
    if (service->observer_count == MOST_OBSERVERS ||
        repl__grow(&service->engine->env.mem, &service->observers, &service->observer_capacity,
                   service->observer_count + 1, sizeof *service->observers))
        return NULL;
    repl__tracked_observer *added = &service->observers[service->observer_count++];
    *added = (repl__tracked_observer){{.id = id, .last_caught_up_ms = -1}, INT64_MAX};
    return added;
}

void repl__log_service_track(repl__log_service *service, int32_t replica_id,
                             const repl__fetch_request_partition *fetch)
{
    if (replica_id < 0 || replica_id == service->leader.id)
        return;
    int64_t now_ms = repl__wall_ms(service->engine);
    repl__tracked_observer *observer = observer_of(service, replica_id, now_ms);
    if (!observer)
        return;
    int64_t end_offset = repl__log_offsets_of(service->log)->watermark;
    if (fetch->fetch_offset >= end_offset)
        observer->state.last_caught_up_ms = now_ms;
    else if (fetch->fetch_offset >= observer->leader_end_offset)
        observer->state.last_caught_up_ms = observer->state.last_fetch_ms;
    observer->leader_end_offset = end_offset;
    observer->state.directory_id = fetch->directory_id;
    observer->state.end_offset = fetch->fetch_offset;
    observer->state.last_fetch_ms = now_ms;
}

static void describe_replicas(repl__log_service *service, repl__quorum_response_partition *answer,
                              repl__arena *arena)
{
    int64_t now_ms = repl__wall_ms(service->engine);
    forget_silent_observers(service, now_ms);
    if (!REPL__ARRAY_ALLOC(arena, answer->voters, 1) ||
        !REPL__ARRAY_ALLOC(arena, answer->observers, service->observer_count))
        return;
    const repl__log_offsets *offsets = repl__log_offsets_of(service->log);
    answer->high_watermark = offsets->watermark;
    answer->voters.items[0] = (repl__quorum_replica){.id = service->leader.id,
                                                     .directory_id = service->self->directory_id,
                                                     .end_offset = offsets->end,
                                                     .last_fetch_ms = now_ms,
                                                     .last_caught_up_ms = now_ms};
    for (size_t i = 0; i < service->observer_count; i++)
        answer->observers.items[i] = service->observers[i].state;
}

static void describe_node(const repl__voter_options *self, repl__quorum_response *reply,
                          repl__arena *arena)
{
    if (!self->listener_name[0] || !REPL__ARRAY_ALLOC(arena, reply->nodes, 1) ||
        !REPL__ARRAY_ALLOC(arena, reply->nodes.items->listeners, 1))
        return;
    reply->nodes.items->id = self->node_id;
    reply->nodes.items->listeners.items[0] =
        (repl__quorum_listener){repl__span_of(self->listener_name),
                                repl__span_of(self->address.host), (uint16_t)self->address.port};
}

void repl__log_service_describe(repl__log_service *service, const repl__request_context *caller,
                                const repl__quorum_request *request, repl__quorum_response *reply,
                                repl__arena *arena)
{
    const repl__quorum_request_topic *topic = request->topics.items;
    if (!repl__authorize_cluster(caller, REPL__ACL_DESCRIBE))
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
    else if (request->topics.count != 1 || topic->partitions.count != 1)
        reply->error = KAFKA_INVALID_REQUEST;
    if (reply->error || !REPL__ARRAY_ALLOC(arena, reply->topics, 1) ||
        !REPL__ARRAY_ALLOC(arena, reply->topics.items->partitions, 1))
        return;
    repl__quorum_response_partition *answer = reply->topics.items->partitions.items;
    reply->topics.items->name = topic->name;
    answer->index = topic->partitions.items->index;
    answer->leader_id = service->leader.id;
    answer->leader_epoch = service->leader.epoch;
    if (answer->index || !repl__span_is(topic->name, REPL__METADATA_TOPIC)) {
        answer->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    } else if (!service->log) {
        answer->error = KAFKA_NOT_LEADER_OR_FOLLOWER;
    } else {
        describe_replicas(service, answer, arena);
        describe_node(service->self, reply, arena);
    }
}

static int serve_describe_quorum(repl__request *request, repl_error *err)
{
    repl__log_service_describe(request->service, request->context, request->body, request->reply,
                               &request->arena);
    return request->arena.failed ? repl__request_too_large(request, err) : 0;
}

void repl__log_service_listen(repl__log_service *service, repl__listener *listener)
{
    static const repl__handler describe_quorum = {.api = &repl__describe_quorum_api,
                                                  .start = serve_describe_quorum};
    if (repl__listener_route(listener, repl__fetch_api.key))
        repl__listener_add_guest(listener, &repl__metadata_fetch_handler, service);
    else
        repl__listener_add(listener, &repl__metadata_fetch_handler, service);
    repl__listener_add(listener, &repl__snapshot_fetch_handler, service);
    repl__listener_add(listener, &describe_quorum, service);
}
