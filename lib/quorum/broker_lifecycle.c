/* A broker's life in the cluster: a look at the voters, registration, heartbeats and shutdown. */
#include "quorum/broker_lifecycle_state.h"

#include "base/kafka_errors.h"

/* While a change of state is awaited. */
#define EAGER_HEARTBEAT_MS 100
#define REGISTRATION_RETRY_MS 250
#define ZERO_LEVELS_SINCE 4
#define PLAINTEXT 0

/* The controller refuses a broker that lacks any finalized feature, also those that only
 * coordinators act on. */
const repl__feature repl__member_features[REPL__FEATURE_COUNT] = {
    {"metadata.version", REPL_META_VERSION_LOWEST, REPL_META_VERSION_HIGHEST},
    {"kraft.version", 0, 1},
    {"group.version", 0, 1},
    {"transaction.version", 0, 2},
    {"eligible.leader.replicas.version", 0, 1},
    {"share.version", 0, 2},
    {"streams.version", 0, 1}};

static bool has_ended(const repl__member *member)
{
    return member->state == REPL__MEMBER_STOPPED || member->state == REPL__MEMBER_FAILED;
}

static void stop_lifecycle(repl__member *member)
{
    repl__timer_stop(member->engine, &member->pulse);
    repl__timer_stop(member->engine, &member->deadline);
    repl__channel_close(&member->lifecycle);
}

static void enter_state(repl__member *member, repl__member_state state)
{
    if (member->state == state || has_ended(member))
        return;
    member->state = state;
    if (has_ended(member))
        stop_lifecycle(member);
    repl__task_post(member->engine, &member->notify);
}

static void fail(repl__member *member)
{
    enter_state(member, REPL__MEMBER_FAILED);
}

static int write_voters(repl__call *call, repl_output *out, repl_error *err)
{
    repl__quorum_request_partition partition = {0};
    repl__quorum_request_topic topic = {repl__span_of(REPL__METADATA_TOPIC), {&partition, 1}};
    return repl__call_encode(call, &(repl__quorum_request){{&topic, 1}}, out, err);
}

static bool is_voter(const repl__member *member, const repl__quorum_response_partition *quorum)
{
    for (size_t i = 0; quorum && i < quorum->voters.count; i++)
        if (quorum->voters.items[i].id == member->registration.broker_id)
            return true;
    return member->observer->state.leader_id == member->registration.broker_id;
}

/* The controller would register a voter's id, and might then count our fetches as that voter's. */
static void voters_known(repl__call *call, const void *body, const repl_error *failure)
{
    repl__member *member = REPL__OWNER(call, repl__member, voters_errand.call);
    const repl__quorum_response *response = body;
    const repl__quorum_response_partition *quorum = NULL;
    if (response && response->topics.count && response->topics.items->partitions.count)
        quorum = response->topics.items->partitions.items;
    if (failure)
        repl__error_copy(&member->trouble, failure);
    bool moved = quorum && quorum->error == KAFKA_NOT_LEADER_OR_FOLLOWER;
    if (repl__channel_retried(&member->lifecycle, &member->voters_errand, failure,
                              moved ? KAFKA_NOT_CONTROLLER : 0))
        return;
    if (is_voter(member, quorum)) {
        repl__error_set(&member->trouble, REPL_EEXIST, "node.id %d is the id of a controller",
                        member->registration.broker_id);
        fail(member);
    } else {
        repl__channel_send(&member->lifecycle, &member->registration_errand);
    }
}

static int write_registration(repl__call *call, repl_output *out, repl_error *err)
{
    repl__member *member = REPL__OWNER(call, repl__member, registration_errand.call);
    repl__registration_feature offered[REPL__FEATURE_COUNT];
    repl__registration_request request = member->registration;
    request.features.items = offered;
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++)
        if (repl__member_features[i].min_level || call->version >= ZERO_LEVELS_SINCE)
            offered[request.features.count++] = (repl__registration_feature){
                repl__span_of(repl__member_features[i].name), repl__member_features[i].min_level,
                repl__member_features[i].max_level};
    return repl__call_encode(call, &request, out, err);
}

static void explain_features(repl__member *member)
{
    repl__buffer *text = &member->engine->scratch;
    repl__buffer_clear(text);
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++)
        repl__put_format(text, "%s %s %d to %d", i ? "," : ":", repl__member_features[i].name,
                         repl__member_features[i].min_level, repl__member_features[i].max_level);
    repl__error_set_kafka(&member->trouble, KAFKA_UNSUPPORTED_VERSION,
                          "the cluster has a feature level outside those that librepl supports%s",
                          text->failed ? "" : (const char *)text->data);
}

static void registration_refused(repl__member *member, int kafka_code)
{
    repl_error *trouble = &member->trouble;
    bool is_new = trouble->kafka_code != kafka_code;
    switch (kafka_code) {
    case KAFKA_INCONSISTENT_CLUSTER_ID:
        repl__error_set_kafka(trouble, kafka_code, "the controller's cluster id is not %s",
                              member->registration.cluster_id.data);
        break;
    case KAFKA_UNSUPPORTED_VERSION:
        explain_features(member);
        break;
    case KAFKA_INVALID_REGISTRATION:
        repl__error_set_kafka(trouble, kafka_code,
                              "the registration is invalid; another broker may have the "
                              "directory.id of %s",
                              member->data_directory);
        break;
    case KAFKA_CLUSTER_AUTHORIZATION_FAILED:
        (void)repl__refusal(&repl__registration_api, kafka_code, trouble);
        break;
    default:
        /* After a restart, the duplicate is this node's last run, whose session will lapse. */
        if (kafka_code == KAFKA_DUPLICATE_BROKER_REGISTRATION)
            repl__error_set_kafka(trouble, kafka_code, "node.id %d is in use by another broker",
                                  member->registration.broker_id);
        else
            (void)repl__refusal(&repl__registration_api, kafka_code, trouble);
        if (is_new)
            repl__say(member->engine, REPL_LEVEL_WARNING, "cannot register yet: %s",
                      trouble->message);
        repl__timer_start(member->engine, &member->pulse, REGISTRATION_RETRY_MS);
        return;
    }
    fail(member);
}

static void registered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__member *member = REPL__OWNER(call, repl__member, registration_errand.call);
    const repl__registration_response *response = body;
    if (failure)
        repl__error_copy(&member->trouble, failure);
    if (repl__channel_retried(&member->lifecycle, &member->registration_errand, failure,
                              response ? response->error : 0) ||
        !response)
        return;
    if (response->error) {
        registration_refused(member, response->error);
        return;
    }
    member->broker_epoch = response->broker_epoch;
    if (repl__observer_follow_on_disk(member->observer, member->data_directory,
                                      member->registration.broker_id, &member->directory_id,
                                      &member->trouble)) {
        fail(member);
        return;
    }
    member->trouble.kafka_code = 0;
    repl__timer_stop(member->engine, &member->deadline);
    enter_state(member, REPL__MEMBER_FENCED);
    repl__channel_send(&member->lifecycle, &member->heartbeat_errand);
}

/* Only what publishers have seen counts. */
static int64_t published_offset(const repl__member *member)
{
    repl_meta_loader_state state = {.size = sizeof state};

    (void)repl_meta_loader_status(member->observer->loader, &state, NULL);

    return state.flags & REPL_META_CAUGHT_UP
               ? repl__loader_provenance(member->observer->loader).offset
               : -1;
}

static int write_heartbeat(repl__call *call, repl_output *out, repl_error *err)
{
    repl__member *member = REPL__OWNER(call, repl__member, heartbeat_errand.call);
    repl__heartbeat_request request = {.broker_id = member->registration.broker_id,
                                       .broker_epoch = member->broker_epoch,
                                       .metadata_offset = published_offset(member),
                                       .want_fence = !member->ready,
                                       .want_shut_down = member->state == REPL__MEMBER_STOPPING};
    return repl__call_encode(call, &request, out, err);
}

static void heartbeat_answered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__member *member = REPL__OWNER(call, repl__member, heartbeat_errand.call);
    const repl__heartbeat_response *response = body;
    if (repl__channel_retried(&member->lifecycle, &member->heartbeat_errand, failure,
                              response ? response->error : 0) ||
        !response)
        return;
    if (response->error == KAFKA_STALE_BROKER_EPOCH ||
        response->error == KAFKA_BROKER_ID_NOT_REGISTERED) {
        repl__error_set_kafka(&member->trouble, response->error,
                              "node.id %d was unregistered, or another broker has taken it",
                              member->registration.broker_id);
        fail(member);
    } else if (response->error) {
        bool is_new = member->trouble.kafka_code != response->error;
        (void)repl__refusal(call->api, response->error, &member->trouble);
        if (is_new)
            repl__say(member->engine, REPL_LEVEL_WARNING, "%s", member->trouble.message);
    } else if (member->state != REPL__MEMBER_STOPPING) {
        enter_state(member, response->is_fenced ? REPL__MEMBER_FENCED : REPL__MEMBER_ACTIVE);
    } else if (response->should_shut_down) {
        enter_state(member, REPL__MEMBER_STOPPED);
    }
    if (has_ended(member))
        return;
    int64_t delay_ms = repl__setting(member->engine, REPL__HEARTBEAT_INTERVAL_MS);
    if (member->state == REPL__MEMBER_STOPPING ||
        (member->state == REPL__MEMBER_FENCED && member->ready))
        delay_ms = REPL__MIN(delay_ms, EAGER_HEARTBEAT_MS);
    repl__timer_start(member->engine, &member->pulse, delay_ms);
}

static void pulse(repl__timer *timer)
{
    repl__member *member = REPL__OWNER(timer, repl__member, pulse);
    repl__channel_send(&member->lifecycle, member->state == REPL__MEMBER_REGISTERING
                                               ? &member->registration_errand
                                               : &member->heartbeat_errand);
}

static void deadline_passed(repl__timer *timer)
{
    repl__member *member = REPL__OWNER(timer, repl__member, deadline);
    if (member->state == REPL__MEMBER_STOPPING) {
        repl__say(member->engine, REPL_LEVEL_WARNING,
                  "the controller did not finish the controlled shutdown in time");
        enter_state(member, REPL__MEMBER_STOPPED);
        return;
    }
    if (!member->trouble.kafka_code) {
        repl_error cause = member->trouble;
        (void)repl_observer_status(member->observer, NULL, &cause);
        repl__error_set(&member->trouble, REPL_ETIMEDOUT, "cannot reach the controller quorum: %s",
                        cause.message);
    }
    repl__error_prefix(&member->trouble, "not registered after %lld ms",
                       (long long)repl__setting(member->engine, REPL__REGISTRATION_TIMEOUT_MS));
    fail(member);
}

static void observer_changed(repl__task *task)
{
    repl__member *member = REPL__OWNER(task, repl__member, observer_changed);
    if (has_ended(member))
        return;
    if (member->observer->stopped) {
        (void)repl_observer_status(member->observer, NULL, &member->trouble);
        fail(member);
        return;
    }
    repl__channel_update(&member->lifecycle);
    repl__channel_update(&member->updates);
    repl__channel_update(&member->admin);
}

static void notify(repl__task *task)
{
    repl__member *member = REPL__OWNER(task, repl__member, notify);
    if (member->closed) {
        repl__arena_release(&member->copies);
        repl__free(&member->engine->env.mem, member);
    } else {
        member->changed(member->owner);
    }
}

/* The copy is terminated. */
static repl__span keep(repl__member *member, repl__span text)
{
    char *copy = repl__arena_alloc(&member->copies, text.length + 1, 1);
    if (copy && text.length)
        memcpy(copy, text.data, text.length);
    return (repl__span){copy, text.length};
}

static int keep_options(repl__member *member, const repl__member_options *options, repl_error *err)
{
    repl__registration_request *request = &member->registration;
    member->data_directory = keep(member, repl__span_of(options->data_directory)).data;
    member->directory_id = options->directory_id;
    request->broker_id = (int32_t)repl__setting(member->engine, REPL__NODE_ID);
    request->cluster_id = keep(member, repl__span_of(options->cluster_id));
    request->directories = (repl__uuid_array){&member->directory_id, 1};
    request->previous_broker_epoch = options->previous_broker_epoch;
    repl__random_uuid(member->engine, &request->incarnation);
    if (options->rack && *options->rack)
        request->rack = keep(member, repl__span_of(options->rack));
    (void)REPL__ARRAY_ALLOC(&member->copies, request->listeners, options->listener_count);
    for (size_t i = 0; i < request->listeners.count; i++) {
        const repl__member_listener *listener = &options->listeners[i];
        request->listeners.items[i] = (repl__registration_listener){
            keep(member, listener->name), keep(member, repl__span_of(listener->address.host)),
            (uint16_t)listener->address.port, PLAINTEXT};
    }
    return member->copies.failed ? repl__fail_memory(err) : 0;
}

static void init_lifecycle(repl__member *member)
{
    int64_t timeout_ms = repl__setting(member->engine, REPL__BROKER_SESSION_TIMEOUT_MS) / 2;
    member->voters_errand.call = (repl__call){.api = &repl__describe_quorum_api,
                                              .timeout_ms = timeout_ms,
                                              .write = write_voters,
                                              .done = voters_known};
    member->registration_errand.call = (repl__call){.api = &repl__registration_api,
                                                    .timeout_ms = timeout_ms,
                                                    .write = write_registration,
                                                    .done = registered};
    member->heartbeat_errand.call = (repl__call){.api = &repl__heartbeat_api,
                                                 .timeout_ms = timeout_ms,
                                                 .write = write_heartbeat,
                                                 .done = heartbeat_answered};
    member->pulse.fire = pulse;
    member->deadline.fire = deadline_passed;
    member->observer_changed.run = observer_changed;
    member->notify.run = notify;
}

static int open_connections(repl__member *member, repl_meta_loader *loader, repl_error *err)
{
    repl_engine *engine = member->engine;
    repl__setting_id source = *repl__setting_text(engine, REPL__QUORUM_BOOTSTRAP_SERVERS) ||
                                      !*repl__setting_text(engine, REPL__QUORUM_VOTERS)
                                  ? REPL__QUORUM_BOOTSTRAP_SERVERS
                                  : REPL__QUORUM_VOTERS;
    int rc = repl__observer_new(engine, loader, repl__setting_text(engine, source),
                                member->registration.cluster_id.data, &member->observer_changed,
                                &member->observer, err);
    if (rc) {
        repl__error_prefix(err, "%s", repl__setting_row_of(source)->name);
        return rc;
    }
    repl__channel *channels[] = {&member->lifecycle, &member->updates, &member->admin};
    for (size_t i = 0; i < REPL__COUNT(channels) && !rc; i++)
        rc = repl__channel_open(channels[i], member->observer, err);
    return rc;
}

int repl__member_open(repl_engine *engine, repl_meta_loader *loader,
                      const repl__member_options *options, repl__member **out, repl_error *err)
{
    *out = NULL;
    repl__member *member = repl__calloc(&engine->env.mem, 1, sizeof *member);
    if (!member)
        return repl__fail_memory(err);
    member->engine = engine;
    member->changed = options->changed;
    member->owner = options->owner;
    member->copies = repl__arena_on(&engine->env.mem);
    member->broker_epoch = -1;
    member->trouble.size = sizeof member->trouble;
    repl__error_set(&member->trouble, REPL_EAGAIN, "the controller has not answered");
    init_lifecycle(member);
    repl__member_init_requests(member);
    int rc = keep_options(member, options, err);
    if (rc || (rc = open_connections(member, loader, err))) {
        repl__member_close(member, NULL);
        return rc;
    }
    repl__timer_start(engine, &member->deadline,
                      repl__setting(engine, REPL__REGISTRATION_TIMEOUT_MS));
    repl__channel_send(&member->lifecycle, &member->voters_errand);
    *out = member;
    return 0;
}

void repl__member_close(repl__member *member, repl__task *closed)
{
    stop_lifecycle(member);
    repl__member_cancel_requests(member);
    repl__channel_close(&member->updates);
    repl__channel_close(&member->admin);
    if (member->observer)
        repl__observer_close(member->observer, closed);
    repl__task_cancel(&member->observer_changed);
    member->closed = true;
    repl__task_post(member->engine, &member->notify);
}

void repl__member_set_ready(repl__member *member)
{
    if (!member->ready && member->state == REPL__MEMBER_FENCED)
        repl__channel_send(&member->lifecycle, &member->heartbeat_errand);
    member->ready = true;
}

void repl__member_shut_down(repl__member *member)
{
    if (member->state == REPL__MEMBER_REGISTERING)
        enter_state(member, REPL__MEMBER_STOPPED);
    if (has_ended(member) || member->state == REPL__MEMBER_STOPPING)
        return;
    enter_state(member, REPL__MEMBER_STOPPING);
    repl__timer_start(member->engine, &member->deadline,
                      repl__setting(member->engine, REPL__CONTROLLED_SHUTDOWN_TIMEOUT_MS));
    repl__channel_send(&member->lifecycle, &member->heartbeat_errand);
}

repl__member_state repl__member_state_of(const repl__member *member)
{
    return member->state;
}

int64_t repl__member_broker_epoch(const repl__member *member)
{
    return member->broker_epoch;
}

int repl__member_fault(const repl__member *member, repl_error *err)
{
    return member->state == REPL__MEMBER_FAILED ? repl__error_copy(err, &member->trouble) : 0;
}

const repl_observer *repl__member_observer(const repl__member *member)
{
    return member->observer;
}

bool repl__member_controller_versions(const repl__member *member, int16_t key, int16_t *min_version,
                                      int16_t *max_version)
{
    return repl__client_versions(member->observer->client, key, min_version, max_version);
}
