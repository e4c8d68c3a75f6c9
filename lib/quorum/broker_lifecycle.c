/* A broker's life in the cluster: a look at the voters, registration, heartbeats and shutdown. */
#include "quorum/broker_lifecycle_state.h"

#include "base/kafka_errors.h"

/* While a change of state is awaited. */
#define EAGER_HEARTBEAT_MS 100
#define EAGER_LOCAL_HEARTBEAT_MS 5
#define REGISTRATION_RETRY_MS 250
#define ZERO_LEVELS_SINCE 4

/* The controller refuses a broker that lacks any finalized feature, also those that only
 * coordinators act on. */
const repl__feature repl__broker_features[REPL__FEATURE_COUNT] = {
    {"metadata.version", REPL_META_VERSION_LOWEST, REPL_META_VERSION_HIGHEST},
    {"kraft.version", 0, 1},
    {"group.version", 0, 1},
    {"transaction.version", 0, 2},
    {"eligible.leader.replicas.version", 0, 1},
    {"share.version", 0, 2},
    {"streams.version", 0, 1}};

static int64_t setting(const repl__broker_lifecycle *lifecycle, repl__setting_id id)
{
    return repl__node_setting(lifecycle->engine, lifecycle->settings, id);
}

static bool has_ended(const repl__broker_lifecycle *lifecycle)
{
    return lifecycle->state == REPL__BROKER_STOPPED || lifecycle->state == REPL__BROKER_FAILED;
}

static void stop_heartbeats(repl__broker_lifecycle *lifecycle)
{
    repl__timer_stop(lifecycle->engine, &lifecycle->next_beat);
    repl__timer_stop(lifecycle->engine, &lifecycle->deadline);
    repl__channel_close(&lifecycle->heartbeats);
}

static void enter_state(repl__broker_lifecycle *lifecycle, repl__broker_state state)
{
    if (lifecycle->state == state || has_ended(lifecycle))
        return;
    lifecycle->state = state;
    if (has_ended(lifecycle))
        stop_heartbeats(lifecycle);
    repl__task_post(lifecycle->engine, &lifecycle->notify);
}

static void fail(repl__broker_lifecycle *lifecycle)
{
    enter_state(lifecycle, REPL__BROKER_FAILED);
}

static int write_voters(repl__call *call, repl_output *out, repl_error *err)
{
    repl__quorum_request_partition partition = {0};
    repl__quorum_request_topic topic = {repl__span_of(REPL__METADATA_TOPIC), {&partition, 1}};
    return repl__call_encode(call, &(repl__quorum_request){{&topic, 1}}, out, err);
}

static bool is_voter(const repl__broker_lifecycle *lifecycle,
                     const repl__quorum_response_partition *quorum)
{
    for (size_t i = 0; quorum && i < quorum->voters.count; i++)
        if (quorum->voters.items[i].id == lifecycle->registration.broker_id)
            return true;
    return lifecycle->observer->state.leader_id == lifecycle->registration.broker_id;
}

/* The controller would register a voter's id, and might then count our fetches as that voter's. */
static void voters_known(repl__call *call, const void *body, const repl_error *failure)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, voters_call.base);
    const repl__quorum_response *response = body;
    const repl__quorum_response_partition *quorum = NULL;
    if (response && response->topics.count && response->topics.items->partitions.count)
        quorum = response->topics.items->partitions.items;
    if (failure)
        repl__error_copy(&lifecycle->fault, failure);
    bool moved = quorum && quorum->error == KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (repl__channel_retried(&lifecycle->heartbeats, &lifecycle->voters_call, failure,
                              moved ? KAFKA_NOT_CONTROLLER : 0))
        return;
    if (is_voter(lifecycle, quorum)) {
        repl__error_set(&lifecycle->fault, REPL_EEXIST, "node.id %d is the id of a controller",
                        lifecycle->registration.broker_id);
        fail(lifecycle);
    } else {
        repl__channel_send(&lifecycle->heartbeats, &lifecycle->registration_call);
    }
}

static repl__directory_lists list_directories(const repl__broker_lifecycle *lifecycle,
                                              repl__call *call)
{
    repl__directory_lists lists = {0};
    if (lifecycle->list_directories)
        lifecycle->list_directories(lifecycle->owner, repl__call_arena(call), &lists);
    return lists;
}

static int write_registration(repl__call *call, repl_output *out, repl_error *err)
{
    repl__broker_lifecycle *lifecycle =
        REPL__OWNER(call, repl__broker_lifecycle, registration_call.base);
    repl__registration_feature offered[REPL__FEATURE_COUNT + 1];
    repl__registration_request request = lifecycle->registration;
    repl__uuid_array online = list_directories(lifecycle, call).online;
    if (online.count)
        request.directories = online;
    request.features.items = offered;
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++)
        if (repl__broker_features[i].min_level || call->version >= ZERO_LEVELS_SINCE)
            offered[request.features.count++] = (repl__registration_feature){
                repl__span_of(repl__broker_features[i].name), repl__broker_features[i].min_level,
                repl__broker_features[i].max_level};
    if (lifecycle->observer && lifecycle->local_controller)
        offered[request.features.count++] =
            (repl__registration_feature){repl__span_of(REPL__CLUSTER_FEATURE), 0, 1};
    return repl__call_encode(call, &request, out, err);
}

static void explain_features(repl__broker_lifecycle *lifecycle)
{
    repl__buffer *text = &lifecycle->engine->scratch;
    repl__buffer_clear(text);
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++)
        repl__put_format(text, "%s %s %d to %d", i ? "," : ":", repl__broker_features[i].name,
                         repl__broker_features[i].min_level, repl__broker_features[i].max_level);
    repl__error_set_kafka(&lifecycle->fault, KAFKA_UNSUPPORTED_VERSION,
                          "the cluster has a feature level outside those that librepl supports%s",
                          text->failed ? "" : (const char *)text->data);
}

/* Only where the controller is librepl's is the length of its sessions known. */
static bool has_outlived_session(repl__broker_lifecycle *lifecycle, bool is_new)
{
    int64_t now_ms = repl__now_ms(lifecycle->engine);
    if (is_new)
        lifecycle->refused_ms = now_ms;
    return lifecycle->local_controller &&
           lifecycle->fault.kafka_code == KAFKA_DUPLICATE_BROKER_REGISTRATION &&
           now_ms - lifecycle->refused_ms >
               3 * setting(lifecycle, REPL__BROKER_SESSION_TIMEOUT_MS) / 2;
}

static void registration_refused(repl__broker_lifecycle *lifecycle, int kafka_code)
{
    repl_error *fault = &lifecycle->fault;
    bool is_new = fault->kafka_code != kafka_code;
    switch (kafka_code) {
    case KAFKA_INCONSISTENT_CLUSTER_ID:
        repl__error_set_kafka(fault, kafka_code, "the controller's cluster id is not %s",
                              lifecycle->registration.cluster_id.data);
        break;
    case KAFKA_UNSUPPORTED_VERSION:
        explain_features(lifecycle);
        break;
    case KAFKA_INVALID_REGISTRATION:
        repl__error_set_kafka(fault, kafka_code,
                              "the registration is invalid; another broker may have the "
                              "directory.id of %s",
                              lifecycle->data_directory);
        break;
    case KAFKA_CLUSTER_AUTHORIZATION_FAILED:
        repl__error_set_kafka(fault, kafka_code, REPL__NOT_A_PEER);
        break;
    default:
        /* After a restart, the duplicate is this node's last run, whose session will lapse. */
        if (kafka_code == KAFKA_DUPLICATE_BROKER_REGISTRATION)
            repl__error_set_kafka(fault, kafka_code, "node.id %d is in use by another broker",
                                  lifecycle->registration.broker_id);
        else
            (void)repl__refusal(&repl__registration_api, kafka_code, fault);
        if (has_outlived_session(lifecycle, is_new))
            break;
        if (is_new)
            repl__say(lifecycle->engine, REPL_LEVEL_WARNING, "cannot register yet: %s",
                      fault->message);
        repl__timer_start(lifecycle->engine, &lifecycle->next_beat, REGISTRATION_RETRY_MS);
        return;
    }
    fail(lifecycle);
}

static void registered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__broker_lifecycle *lifecycle =
        REPL__OWNER(call, repl__broker_lifecycle, registration_call.base);
    const repl__registration_response *response = body;
    if (failure)
        repl__error_copy(&lifecycle->fault, failure);
    if (repl__channel_retried(&lifecycle->heartbeats, &lifecycle->registration_call, failure,
                              response ? response->error : 0) ||
        !response)
        return;
    if (response->error) {
        registration_refused(lifecycle, response->error);
        return;
    }
    lifecycle->broker_epoch = response->broker_epoch;
    if (lifecycle->owns_observer &&
        repl__observer_follow_on_disk(lifecycle->observer, lifecycle->data_directory,
                                      lifecycle->registration.broker_id, &lifecycle->directory_id,
                                      &lifecycle->fault)) {
        fail(lifecycle);
        return;
    }
    lifecycle->fault.kafka_code = 0;
    repl__timer_stop(lifecycle->engine, &lifecycle->deadline);
    enter_state(lifecycle, REPL__BROKER_FENCED);
    if (lifecycle->observer || lifecycle->ready)
        repl__channel_send(&lifecycle->heartbeats, &lifecycle->heartbeat_call);
}

/* The offset that a heartbeat reports: what the broker has applied, not what it has fetched. */
static int64_t published_offset(const repl__broker_lifecycle *lifecycle)
{
    repl_meta_loader_state state = {.size = sizeof state};
    (void)repl_meta_loader_status(lifecycle->loader, &state, NULL);
    return state.flags & REPL_META_CAUGHT_UP ? repl__loader_provenance(lifecycle->loader).offset
                                             : -1;
}

static int write_heartbeat(repl__call *call, repl_output *out, repl_error *err)
{
    repl__broker_lifecycle *lifecycle =
        REPL__OWNER(call, repl__broker_lifecycle, heartbeat_call.base);
    repl__heartbeat_request request = {.broker_id = lifecycle->registration.broker_id,
                                       .broker_epoch = lifecycle->broker_epoch,
                                       .metadata_offset = published_offset(lifecycle),
                                       .want_fence = !lifecycle->ready,
                                       .want_shut_down = lifecycle->state == REPL__BROKER_STOPPING};
    lifecycle->has_news = false;
    repl__directory_lists lists = list_directories(lifecycle, call);
    request.offline_directories = lists.offline;
    lifecycle->has_cordoned |= lists.cordoned.count > 0;
    if (lifecycle->has_cordoned)
        request.cordoned_directories = lists.cordoned;
    return repl__call_encode(call, &request, out, err);
}

/* A cluster's controller unregisters an emptied node as it lets it stop, and that answer can get
 * lost. */
static bool may_have_left(const repl__broker_lifecycle *lifecycle)
{
    return lifecycle->state == REPL__BROKER_STOPPING && lifecycle->has_cordoned &&
           lifecycle->local_controller;
}

static void heartbeat_answered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__broker_lifecycle *lifecycle =
        REPL__OWNER(call, repl__broker_lifecycle, heartbeat_call.base);
    const repl__heartbeat_response *response = body;
    if (repl__channel_retried(&lifecycle->heartbeats, &lifecycle->heartbeat_call, failure,
                              response ? response->error : 0) ||
        !response)
        return;
    bool is_unknown = response->error == KAFKA_STALE_BROKER_EPOCH ||
                      response->error == KAFKA_BROKER_ID_NOT_REGISTERED;
    if (is_unknown && may_have_left(lifecycle)) {
        enter_state(lifecycle, REPL__BROKER_STOPPED);
        return;
    }
    if (is_unknown) {
        repl__error_set_kafka(&lifecycle->fault, response->error,
                              "node.id %d was unregistered, or another broker has taken it",
                              lifecycle->registration.broker_id);
        fail(lifecycle);
    } else if (response->error) {
        bool is_new = lifecycle->fault.kafka_code != response->error;
        (void)repl__refusal(call->api, response->error, &lifecycle->fault);
        if (is_new)
            repl__say(lifecycle->engine, REPL_LEVEL_WARNING, "%s", lifecycle->fault.message);
    } else if (lifecycle->state != REPL__BROKER_STOPPING) {
        enter_state(lifecycle, response->is_fenced ? REPL__BROKER_FENCED : REPL__BROKER_ACTIVE);
    } else if (response->should_shut_down) {
        enter_state(lifecycle, REPL__BROKER_STOPPED);
    }
    if (has_ended(lifecycle))
        return;
    if (lifecycle->has_news) {
        repl__channel_send(&lifecycle->heartbeats, &lifecycle->heartbeat_call);
        return;
    }
    int64_t delay_ms = setting(lifecycle, REPL__HEARTBEAT_INTERVAL_MS);
    if (lifecycle->state == REPL__BROKER_STOPPING ||
        (lifecycle->state == REPL__BROKER_FENCED && lifecycle->ready))
        delay_ms = REPL__MIN(delay_ms,
                             lifecycle->observer ? EAGER_HEARTBEAT_MS : EAGER_LOCAL_HEARTBEAT_MS);
    else if (!lifecycle->observer)
        return;
    repl__timer_start(lifecycle->engine, &lifecycle->next_beat, delay_ms);
}

static void on_next_beat(repl__timer *timer)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(timer, repl__broker_lifecycle, next_beat);
    repl__channel_send(&lifecycle->heartbeats, lifecycle->state == REPL__BROKER_REGISTERING
                                                   ? &lifecycle->registration_call
                                                   : &lifecycle->heartbeat_call);
}

static void deadline_passed(repl__timer *timer)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(timer, repl__broker_lifecycle, deadline);
    if (lifecycle->state == REPL__BROKER_STOPPING) {
        repl__say(lifecycle->engine, REPL_LEVEL_WARNING,
                  "the controller did not finish the controlled shutdown in time");
        enter_state(lifecycle, REPL__BROKER_STOPPED);
        return;
    }
    if (!lifecycle->fault.kafka_code) {
        repl_error cause = lifecycle->fault;
        (void)repl_observer_status(lifecycle->observer, NULL, &cause);
        repl__error_set(&lifecycle->fault, REPL_ETIMEDOUT, "cannot reach the controller quorum: %s",
                        cause.message);
    }
    repl__error_prefix(&lifecycle->fault, "not registered after %lld ms",
                       (long long)repl__setting(lifecycle->engine, REPL__REGISTRATION_TIMEOUT_MS));
    fail(lifecycle);
}

static void observer_changed(repl__task *task)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(task, repl__broker_lifecycle, observer_changed);
    if (has_ended(lifecycle))
        return;
    if (lifecycle->observer->stopped) {
        (void)repl_observer_status(lifecycle->observer, NULL, &lifecycle->fault);
        fail(lifecycle);
        return;
    }
    repl__channel_update(&lifecycle->heartbeats);
    repl__channel_update(&lifecycle->updates);
    repl__channel_update(&lifecycle->admin);
}

static void notify(repl__task *task)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(task, repl__broker_lifecycle, notify);
    if (lifecycle->closed) {
        repl__arena_release(&lifecycle->copies);
        repl__free(&lifecycle->engine->env.mem, lifecycle);
    } else {
        lifecycle->changed(lifecycle->owner);
    }
}

/* The copy ends in a zero byte. */
static repl__span keep(repl__broker_lifecycle *lifecycle, repl__span text)
{
    char *copy = repl__arena_alloc(&lifecycle->copies, text.length + 1, 1);
    if (copy && text.length)
        memcpy(copy, text.data, text.length);
    return (repl__span){copy, text.length};
}

static int keep_options(repl__broker_lifecycle *lifecycle, const repl__lifecycle_options *options,
                        repl_error *err)
{
    repl__registration_request *request = &lifecycle->registration;
    lifecycle->data_directory = keep(lifecycle, repl__span_of(options->data_directory)).data;
    lifecycle->directory_id = options->directory_id;
    request->broker_id = options->node_id;
    request->cluster_id = keep(lifecycle, repl__span_of(options->cluster_id));
    request->directories = (repl__uuid_array){&lifecycle->directory_id, 1};
    request->previous_broker_epoch = options->previous_broker_epoch;
    request->incarnation = options->incarnation;
    if (repl__uuid_is_zero(&request->incarnation))
        repl__random_uuid(lifecycle->engine, &request->incarnation);
    if (options->rack && *options->rack)
        request->rack = keep(lifecycle, repl__span_of(options->rack));
    (void)REPL__ARRAY_ALLOC(&lifecycle->copies, request->listeners, options->listener_count);
    for (size_t i = 0; i < request->listeners.count; i++) {
        const repl__advertised_listener *listener = &options->listeners[i];
        request->listeners.items[i] = (repl__registration_listener){
            keep(lifecycle, listener->name), keep(lifecycle, repl__span_of(listener->address.host)),
            (uint16_t)listener->address.port, (int16_t)listener->protocol};
    }
    return lifecycle->copies.failed ? repl__fail_memory(err) : 0;
}

static void init_lifecycle(repl__broker_lifecycle *lifecycle)
{
    int64_t timeout_ms = setting(lifecycle, REPL__BROKER_SESSION_TIMEOUT_MS) / 2;
    lifecycle->voters_call.base = (repl__call){.api = &repl__describe_quorum_api,
                                               .timeout_ms = timeout_ms,
                                               .write = write_voters,
                                               .done = voters_known};
    lifecycle->registration_call.base = (repl__call){.api = &repl__registration_api,
                                                     .timeout_ms = timeout_ms,
                                                     .write = write_registration,
                                                     .done = registered};
    lifecycle->heartbeat_call.base = (repl__call){.api = &repl__heartbeat_api,
                                                  .timeout_ms = timeout_ms,
                                                  .write = write_heartbeat,
                                                  .done = heartbeat_answered};
    lifecycle->next_beat.fire = on_next_beat;
    lifecycle->deadline.fire = deadline_passed;
    lifecycle->observer_changed.run = observer_changed;
    lifecycle->notify.run = notify;
}

static int open_observer(repl__broker_lifecycle *lifecycle, repl_error *err)
{
    repl_engine *engine = lifecycle->engine;
    repl__setting_id source = *repl__setting_text(engine, REPL__QUORUM_BOOTSTRAP_SERVERS) ||
                                      !*repl__setting_text(engine, REPL__QUORUM_VOTERS)
                                  ? REPL__QUORUM_BOOTSTRAP_SERVERS
                                  : REPL__QUORUM_VOTERS;
    int rc = repl__observer_new(engine, lifecycle->loader, repl__setting_text(engine, source),
                                lifecycle->registration.cluster_id.data,
                                &lifecycle->observer_changed, &lifecycle->observer, err);
    lifecycle->owns_observer = !rc;
    if (rc) {
        repl__error_prefix(err, "%s", repl__setting_row_of(source)->name);
        return rc;
    }
    lifecycle->observer->outlasts_refusals = true;
    repl__client_set_role(lifecycle->observer->client, REPL__DIAL_TO_CONTROLLER);
    return 0;
}

static int open_connections(repl__broker_lifecycle *lifecycle, repl_error *err)
{
    repl__listener *local = lifecycle->observer ? NULL : lifecycle->local_controller;
    int rc = local || lifecycle->observer ? 0 : open_observer(lifecycle, err);
    repl__channel *channels[] = {&lifecycle->heartbeats, &lifecycle->updates, &lifecycle->admin};
    for (size_t i = 0; i < REPL__COUNT(channels) && !rc; i++)
        rc = local ? repl__channel_open_local(channels[i], lifecycle->engine, &local->local, err)
                   : repl__channel_open(channels[i], lifecycle->observer, err);
    return rc;
}

int repl__lifecycle_open(repl_engine *engine, repl_meta_loader *loader,
                         const repl__lifecycle_options *options, repl__broker_lifecycle **out,
                         repl_error *err)
{
    *out = NULL;
    repl__broker_lifecycle *lifecycle = repl__calloc(&engine->env.mem, 1, sizeof *lifecycle);
    if (!lifecycle)
        return repl__fail_memory(err);
    lifecycle->engine = engine;
    lifecycle->loader = loader;
    lifecycle->settings = options->settings;
    lifecycle->local_controller = options->local_controller;
    lifecycle->observer = options->observer;
    lifecycle->changed = options->changed;
    lifecycle->list_directories = options->list_directories;
    lifecycle->owner = options->owner;
    lifecycle->copies = repl__arena_on(&engine->env.mem);
    lifecycle->broker_epoch = -1;
    lifecycle->fault.size = sizeof lifecycle->fault;
    repl__error_set(&lifecycle->fault, REPL_EAGAIN, "the controller has not answered");
    init_lifecycle(lifecycle);
    repl__lifecycle_init_requests(lifecycle);
    int rc = keep_options(lifecycle, options, err);
    if (rc || (rc = open_connections(lifecycle, err))) {
        repl__lifecycle_close(lifecycle, NULL);
        return rc;
    }
    if (lifecycle->observer)
        repl__timer_start(engine, &lifecycle->deadline,
                          repl__setting(engine, REPL__REGISTRATION_TIMEOUT_MS));
    repl__channel_send(&lifecycle->heartbeats, lifecycle->owns_observer
                                                   ? &lifecycle->voters_call
                                                   : &lifecycle->registration_call);
    *out = lifecycle;
    return 0;
}

void repl__lifecycle_close(repl__broker_lifecycle *lifecycle, repl__task *closed)
{
    stop_heartbeats(lifecycle);
    repl__lifecycle_cancel_requests(lifecycle);
    repl__channel_close(&lifecycle->updates);
    repl__channel_close(&lifecycle->admin);
    if (lifecycle->owns_observer)
        repl__observer_close(lifecycle->observer, closed);
    else if (closed)
        repl__task_post(lifecycle->engine, closed);
    repl__task_cancel(&lifecycle->observer_changed);
    lifecycle->closed = true;
    repl__task_post(lifecycle->engine, &lifecycle->notify);
}

void repl__lifecycle_review(repl__broker_lifecycle *lifecycle)
{
    repl__task_post(lifecycle->engine, &lifecycle->observer_changed);
}

void repl__lifecycle_set_ready(repl__broker_lifecycle *lifecycle)
{
    if (!lifecycle->ready && lifecycle->state == REPL__BROKER_FENCED)
        repl__channel_send(&lifecycle->heartbeats, &lifecycle->heartbeat_call);
    lifecycle->ready = true;
}

void repl__lifecycle_send_heartbeat(repl__broker_lifecycle *lifecycle)
{
    lifecycle->has_news = true;
    if (lifecycle->broker_epoch >= 0)
        repl__channel_send(&lifecycle->heartbeats, &lifecycle->heartbeat_call);
}

void repl__lifecycle_shut_down(repl__broker_lifecycle *lifecycle)
{
    if (lifecycle->state == REPL__BROKER_REGISTERING)
        enter_state(lifecycle, REPL__BROKER_STOPPED);
    if (has_ended(lifecycle) || lifecycle->state == REPL__BROKER_STOPPING)
        return;
    enter_state(lifecycle, REPL__BROKER_STOPPING);
    repl__timer_start(lifecycle->engine, &lifecycle->deadline,
                      repl__setting(lifecycle->engine, REPL__CONTROLLED_SHUTDOWN_TIMEOUT_MS));
    repl__channel_send(&lifecycle->heartbeats, &lifecycle->heartbeat_call);
}

repl__broker_state repl__lifecycle_state(const repl__broker_lifecycle *lifecycle)
{
    return lifecycle->state;
}

int64_t repl__lifecycle_broker_epoch(const repl__broker_lifecycle *lifecycle)
{
    return lifecycle->broker_epoch;
}

int repl__lifecycle_fault(const repl__broker_lifecycle *lifecycle, repl_error *err)
{
    return lifecycle->state == REPL__BROKER_FAILED ? repl__error_copy(err, &lifecycle->fault) : 0;
}

const repl_observer *repl__lifecycle_observer(const repl__broker_lifecycle *lifecycle)
{
    return lifecycle->observer;
}

bool repl__controller_versions(const repl__broker_lifecycle *lifecycle, int16_t key,
                               int16_t *min_version, int16_t *max_version)
{
    if (!lifecycle->local_controller)
        return repl__client_versions(lifecycle->observer->client, key, min_version, max_version);
    const repl__api_route *route = repl__listener_route(lifecycle->local_controller, key);
    if (route) {
        *min_version = route->handler->api->min_version;
        *max_version = route->handler->api->max_version;
    }
    return route != NULL;
}
