#include "broker/admin.h"

#include "broker/configs.h"
#include "broker/log_dirs.h"
#include "broker/partition.h"
#include "protocol/create_partitions.h"
#include "protocol/delete_topics.h"
#include "store/store.h"

#define CORRELATION_ID 0 /* An Envelope holds one request. */

static bool alters_configs(const repl__controller_call *call)
{
    return call->operation == &repl__alter_configs_operation ||
           call->operation == &repl__incremental_alter_configs_operation;
}

void repl__admin_cancel(repl__admin_call *self)
{
    if (!repl__linked(&self->link))
        return;
    repl__forward_cancel(self->forward);
    self->forward = NULL;
    repl__unlink(&self->link);
    repl__task_cancel(&self->review);
    repl__timer_stop(self->broker->engine, &self->deadline);
}

static void finish(repl__admin_call *self, const repl_error *failure)
{
    repl__admin_cancel(self);
    self->done(self, failure);
}

void repl__admin_end_all(repl__broker *broker)
{
    while (!repl__list_empty(&broker->admin_calls))
        finish(REPL__OWNER(broker->admin_calls.next, repl__admin_call, link), NULL);
}

void repl__admin_begin_cleanup(repl__broker *broker)
{
    broker->cleanups++;
}

void repl__admin_end_cleanup(repl__broker *broker)
{
    if (!--broker->cleanups)
        repl__task_post_all(broker->engine, &broker->cleanup_waiters);
}

/* Replies of older versions have no id. */
static const repl__topic *find_topic(const repl__admin_call *self, repl__span name,
                                     const repl_uuid *id)
{
    return repl__uuid_is_zero(id) ? repl__topic_named(self->broker, name)
                                  : repl__topic_with_id(self->broker, id);
}

/* Each await function gives the list on which to wait for a result, or NULL once that shows. */

static repl__link *await_partitions(repl__admin_call *self, const repl__topic *topic,
                                    int32_t least_count)
{
    if (!topic || (int64_t)topic->partition_count < least_count)
        return &self->broker->image_waiters;
    for (; self->next_partition < topic->partition_count; self->next_partition++) {
        repl__partition *partition = topic->partitions[self->next_partition];
        if (repl__partition_is_opening(partition))
            return &partition->waiters;
    }
    return NULL;
}

static repl__link *await_settings(repl__admin_call *self, const repl__alterable_resource *resource)
{
    for (size_t i = 0; i < resource->configs.count; i++) {
        const repl__alterable_config *change = &resource->configs.items[i];
        repl__span value = repl__config_value_of(&self->broker->image->state.entries,
                                                 resource->kind, resource->name, change->name);
        if (change->operation == REPL__CONFIG_SET
                ? !value.data || repl__span_order(value, change->value)
                : change->operation == REPL__CONFIG_DELETE && value.data)
            return &self->broker->image_waiters;
    }
    return NULL;
}

/* Each of these looks at one item of a reply, and sets *count to the number that it has. Where a
 * controller answers out of the request's order, an item is not waited for. */

static repl__link *await_created(repl__admin_call *self, size_t i, size_t *count)
{
    const repl__create_topics_request *request = self->call.request;
    const repl__create_topics_response *reply = self->call.reply;
    *count = request->validate_only ? 0 : reply->topics.count;
    const repl__created_topic *result = i < *count ? &reply->topics.items[i] : NULL;
    /* Whoever is told that it exists will use it next, too. */
    if (!result || (result->error && result->error != KAFKA_TOPIC_ALREADY_EXISTS))
        return NULL;
    return await_partitions(self, find_topic(self, result->name, &result->id), 1);
}

/* After a crash, a folder that has kept its name is only set aside. */
static bool is_cleaning_up(const repl__broker *broker)
{
    for (size_t i = 0; i < broker->dir_count; i++)
        if (broker->dirs[i].store && repl__store_is_renaming(broker->dirs[i].store))
            return true;
    return broker->cleanups > 0;
}

static repl__link *await_deleted(repl__admin_call *self, size_t i, size_t *count)
{
    const repl__delete_topics_response *reply = self->call.reply;
    *count = reply->topics.count;
    const repl__deleted_topic *result = i < *count ? &reply->topics.items[i] : NULL;
    if (!result || result->error)
        return NULL;
    if (find_topic(self, result->name, &result->id))
        return &self->broker->image_waiters;
    return is_cleaning_up(self->broker) ? &self->broker->cleanup_waiters : NULL;
}

static repl__link *await_grown(repl__admin_call *self, size_t i, size_t *count)
{
    const repl__create_partitions_request *request = self->call.request;
    const repl__create_partitions_response *reply = self->call.reply;
    *count = request->validate_only ? 0 : REPL__MIN(reply->topics.count, request->topics.count);
    const repl__grown_topic *result = i < *count ? &reply->topics.items[i] : NULL;
    if (!result || result->error || repl__span_order(result->name, request->topics.items[i].name))
        return NULL;
    return await_partitions(self, repl__topic_named(self->broker, result->name),
                            request->topics.items[i].partition_count);
}

static repl__link *await_altered(repl__admin_call *self, size_t i, size_t *count)
{
    const repl__alter_configs_request *request = self->call.request;
    const repl__alter_configs_response *reply = self->call.reply;
    *count =
        request->validate_only ? 0 : REPL__MIN(reply->resources.count, request->resources.count);
    const repl__altered_resource *result = i < *count ? &reply->resources.items[i] : NULL;
    if (!result || result->error ||
        repl__span_order(result->name, request->resources.items[i].name))
        return NULL;
    return await_settings(self, &request->resources.items[i]);
}

static repl__link *await_item(repl__admin_call *self, size_t i, size_t *count)
{
    const repl__operation *operation = self->call.operation;
    *count = 0;
    if (operation == &repl__create_topics_operation)
        return await_created(self, i, count);
    if (operation == &repl__delete_topics_operation)
        return await_deleted(self, i, count);
    if (operation == &repl__create_partitions_operation)
        return await_grown(self, i, count);
    return alters_configs(&self->call) ? await_altered(self, i, count) : NULL;
}

static void review(repl__task *task)
{
    repl__admin_call *self = REPL__OWNER(task, repl__admin_call, review);
    /* The node's own controller answers only once the broker has the image. */
    bool may_lag = self->broker->lifecycle && repl__lifecycle_observer(self->broker->lifecycle);
    for (size_t count = SIZE_MAX; self->next_item < count; self->next_item++) {
        repl__link *waiters = await_item(self, self->next_item, &count);
        if (waiters && (may_lag || waiters != &self->broker->image_waiters)) {
            repl__list_append(waiters, &task->link);
            return;
        }
        self->next_partition = 0;
    }
    finish(self, NULL);
}

/* The result may never show, since someone else may have undone it already. */
static void lose_patience(repl__timer *timer)
{
    finish(REPL__OWNER(timer, repl__admin_call, deadline), NULL);
}

/* Puts the controller's answers among the broker's own refusals. Kafka's controller answers only
 * once for a resource that is named twice. */
static void add_verdicts(repl__admin_call *self)
{
    const repl__alter_configs_request *request = self->call.request;
    repl__alter_configs_response *reply = self->call.reply;
    size_t taken = 0;
    size_t count = 0;
    for (size_t i = 0; i < request->resources.count; i++) {
        if (self->verdicts[i].error)
            self->verdicts[count++] = self->verdicts[i];
        else if (taken < reply->resources.count)
            self->verdicts[count++] = reply->resources.items[taken++];
    }
    reply->resources.items = self->verdicts;
    reply->resources.count = count;
}

static int read_reply(repl__admin_call *self, repl__bytes response, repl_error *err)
{
    const repl__controller_call *call = &self->call;
    uint8_t *copy = repl__arena_alloc(call->arena, response.length, 1);
    if (!copy)
        return repl__fail_memory(err);
    repl__cursor in =
        repl__cursor_over(memcpy(copy, response.data, response.length), response.length);
    int rc = repl__response_read(call->operation->api, call->version, CORRELATION_ID, &in,
                                 call->arena, call->reply, err);
    if (!rc && self->verdicts)
        add_verdicts(self);
    return rc;
}

static void on_response(void *context, int16_t kafka_code, repl__bytes response)
{
    repl__admin_call *self = context;
    repl_error error = REPL__ERROR_INIT;
    self->forward = NULL;
    /* Kafka's rule: that the controller does not trust this broker is not the client's fault. */
    if (kafka_code == KAFKA_CLUSTER_AUTHORIZATION_FAILED)
        kafka_code = KAFKA_UNKNOWN_SERVER_ERROR;
    int rc = kafka_code ? repl__call_refuse(&self->call, kafka_code,
                                            kafka_code == KAFKA_REQUEST_TIMED_OUT
                                                ? "no controller answered in time"
                                                : "the controller refused this broker's request",
                                            &error)
                        : read_reply(self, response, &error);
    self->is_answered = !rc;
    if (rc || kafka_code) {
        finish(self, rc ? &error : NULL);
        return;
    }
    repl__timer_start(self->broker->engine, &self->deadline, self->patience_ms);
    review(&self->review);
}

static int forward(repl__admin_call *self, const void *request, repl_error *err)
{
    const repl__api *api = self->call.operation->api;
    const repl__request_context *client = self->call.caller;
    repl__request_header header = {api->key, self->call.version, CORRELATION_ID, self->client_id};
    repl_output frame;
    repl__output_init(&frame, self->broker->engine);
    int rc = repl__request_write(api, &header, request, &frame, err);
    repl__bytes bytes = {0};
    if (!rc)
        bytes = (repl__bytes){frame.bytes.data + REPL__FRAME_PREFIX_BYTES,
                              frame.bytes.length - REPL__FRAME_PREFIX_BYTES};
    if (!rc && client)
        rc = repl__controller_forward(self->broker->lifecycle, bytes, &client->principal,
                                      repl_conn_host(client->conn), on_response, self,
                                      &self->forward, err);
    else if (!rc)
        rc = repl__controller_ask(self->broker->lifecycle, api, bytes, on_response, self,
                                  &self->forward, err);
    repl__output_release(&frame);
    if (!rc)
        repl__list_append(&self->broker->admin_calls, &self->link);
    return rc;
}

/* No controller checks a broker's settings, so only the resources that pass here go on to it. */
static int forward_checked(repl__admin_call *self, repl_error *err)
{
    const repl__alter_configs_request *asked = self->call.request;
    repl__arena *arena = self->call.arena;
    repl__alter_configs_request passed = *asked;
    self->verdicts = repl__arena_alloc(arena, asked->resources.count, sizeof *self->verdicts);
    if (!self->verdicts || !REPL__ARRAY_ALLOC(arena, passed.resources, asked->resources.count))
        return repl__fail_memory(err);
    passed.resources.count = 0;
    for (size_t i = 0; i < asked->resources.count; i++) {
        const repl__alterable_resource *resource = &asked->resources.items[i];
        repl_error cause = REPL__ERROR_INIT;
        if (!repl__broker_check_alteration(self->broker, resource, &cause)) {
            passed.resources.items[passed.resources.count++] = *resource;
            continue;
        }
        self->verdicts[i] = (repl__altered_resource){
            (int16_t)cause.kafka_code, repl__arena_keep(arena, repl__span_of(cause.message)),
            resource->kind, resource->name};
    }
    if (passed.resources.count)
        return forward(self, &passed, err);
    add_verdicts(self);
    return 0;
}

/* The items of a request for which a controller would answer each. */
static size_t item_count(const repl__controller_call *call)
{
    if (call->operation == &repl__create_topics_operation)
        return ((const repl__create_topics_request *)call->request)->topics.count;
    if (call->operation == &repl__create_partitions_operation)
        return ((const repl__create_partitions_request *)call->request)->topics.count;
    if (call->operation == &repl__delete_topics_operation) {
        const repl__delete_topics_request *request = call->request;
        return request->topics.count + request->names.count;
    }
    size_t count = 0;
    const repl__alter_configs_request *request = call->request;
    for (size_t i = 0; alters_configs(call) && i < request->resources.count; i++)
        count += REPL__MAX(request->resources.items[i].configs.count, 1);
    return count;
}

int16_t repl__admin_version(const repl__broker *broker, const repl__api *api)
{
    int16_t least = 0;
    int16_t most = 0;
    bool is_known =
        broker->lifecycle && repl__controller_versions(broker->lifecycle, api->key, &least, &most);
    return is_known && most >= api->min_version ? REPL__MIN(most, api->max_version)
                                                : api->max_version;
}

int repl__admin_start(repl__broker *broker, repl__admin_call *self, bool *is_complete,
                      repl_error *err)
{
    const repl__controller_call *call = &self->call;
    self->broker = broker;
    self->review.run = review;
    self->deadline.fire = lose_patience;
    repl__codec_init(call->operation->api->response, call->reply);
    int rc;
    if (!broker->lifecycle || !broker->image)
        rc = repl__call_refuse(call, KAFKA_NOT_CONTROLLER, "this node has no controller yet", err);
    /* The controller would refuse it too, but only after it had been copied several times. */
    else if (item_count(call) > REPL__MOST_BATCH_RECORDS)
        rc = repl__call_refuse(call, KAFKA_POLICY_VIOLATION,
                               "one request may have at most 10000 topics or settings", err);
    else
        rc = alters_configs(call) ? forward_checked(self, err) : forward(self, call->request, err);
    *is_complete = self->is_answered = !rc && !self->forward;
    return rc;
}
