/* The host's own admin requests. Each becomes the request that a client would send, with one item.
 */
#include <librepl/admin.h>

#include "broker/admin.h"
#include "broker/configs.h"
#include "node/node.h"
#include "protocol/create_partitions.h"
#include "protocol/delete_topics.h"
#include "protocol/elect_leaders.h"
#include "protocol/reassignments.h"

#include <stdio.h>

struct repl_admin {
    repl_engine *engine;
    repl__admin_call call;
    repl__arena arena;
    repl__event event;
    repl_error outcome; /* Its code is REPL_EAGAIN until it is done. */
    union {
        repl__create_topics_request create;
        repl__delete_topics_request delete;
        repl__create_partitions_request grow;
        repl__alter_configs_request alter;
        repl__reassign_request reassign;
        repl__elect_leaders_request elect;
    } request;
    union {
        repl__create_topics_response create;
        repl__delete_topics_response delete;
        repl__create_partitions_response grow;
        repl__alter_configs_response alter;
        repl__reassign_response reassign;
        repl__elect_leaders_response elect;
    } reply;
};

typedef struct verdict {
    int16_t error;
    repl__span message;
} verdict;

/* The request, with its strings in the arena. A builder leaves any failure there. */
typedef struct order {
    repl_admin_request given;
    repl__span topic;
    REPL__ARRAY_OF(repl__alterable_config) settings;
    int32_t broker_id, timeout_ms;
} order;

#define FIRST_VERDICT(list)                                                                        \
    ((list).count ? (verdict){(list).items->error, (list).items->message}                          \
                  : (verdict){KAFKA_UNKNOWN_SERVER_ERROR, {0}})

static void build_create(repl_admin *self, const order *asked)
{
    repl__create_topics_request *request = &self->request.create;
    request->timeout_ms = asked->timeout_ms;
    if (!REPL__ARRAY_ALLOC(&self->arena, request->topics, 1))
        return;
    repl__creatable_topic *topic = request->topics.items;
    topic->name = asked->topic;
    topic->partition_count = asked->given.partitions ? asked->given.partitions : -1;
    topic->replication_factor =
        (int16_t)(asked->given.replication_factor ? asked->given.replication_factor : -1);
    (void)REPL__ARRAY_ALLOC(&self->arena, topic->configs, asked->settings.count);
    for (size_t i = 0; i < topic->configs.count; i++)
        topic->configs.items[i] =
            (repl__creatable_config){asked->settings.items[i].name, asked->settings.items[i].value};
}

static verdict read_create(const repl_admin *self)
{
    return FIRST_VERDICT(self->reply.create.topics);
}

/* Which list is sent depends on the version. */
static void build_delete(repl_admin *self, const order *asked)
{
    repl__delete_topics_request *request = &self->request.delete;
    request->timeout_ms = asked->timeout_ms;
    if (REPL__ARRAY_ALLOC(&self->arena, request->topics, 1) &&
        REPL__ARRAY_ALLOC(&self->arena, request->names, 1))
        request->topics.items->name = *request->names.items = asked->topic;
}

static verdict read_delete(const repl_admin *self)
{
    return FIRST_VERDICT(self->reply.delete.topics);
}

static void build_grow(repl_admin *self, const order *asked)
{
    repl__create_partitions_request *request = &self->request.grow;
    request->timeout_ms = asked->timeout_ms;
    if (REPL__ARRAY_ALLOC(&self->arena, request->topics, 1))
        *request->topics.items =
            (repl__growing_topic){.name = asked->topic, .partition_count = asked->given.partitions};
}

static verdict read_grow(const repl_admin *self)
{
    return FIRST_VERDICT(self->reply.grow.topics);
}

static void build_alter(repl_admin *self, const order *asked)
{
    repl__alter_configs_request *request = &self->request.alter;
    if (!REPL__ARRAY_ALLOC(&self->arena, request->resources, 1))
        return;
    char id[16] = "";
    if (asked->given.action == REPL_ADMIN_SET_BROKER)
        (void)snprintf(id, sizeof id, "%d", asked->broker_id);
    bool is_topic = asked->given.action == REPL_ADMIN_SET_TOPIC;
    *request->resources.items = (repl__alterable_resource){
        .kind = is_topic ? REPL_META_RESOURCE_TOPIC : REPL_META_RESOURCE_BROKER,
        .name = is_topic ? asked->topic : repl__arena_keep(&self->arena, repl__span_of(id)),
        .configs = {asked->settings.items, asked->settings.count}};
}

static verdict read_alter(const repl_admin *self)
{
    return FIRST_VERDICT(self->reply.alter.resources);
}

static void build_reassign(repl_admin *self, const order *asked)
{
    repl__reassign_request *request = &self->request.reassign;
    request->timeout_ms = asked->timeout_ms;
    request->allows_factor_change = true;
    if (!REPL__ARRAY_ALLOC(&self->arena, request->topics, 1) ||
        !REPL__ARRAY_ALLOC(&self->arena, request->topics.items->partitions, 1))
        return;
    request->topics.items->name = asked->topic;
    repl__reassignable_partition *partition = request->topics.items->partitions.items;
    partition->index = asked->given.partition;
    size_t count = asked->given.replica_count;
    if (count && REPL__ARRAY_ALLOC(&self->arena, partition->replicas, count))
        memcpy(partition->replicas.items, asked->given.replicas, count * sizeof(int32_t));
}

static verdict read_reassign(const repl_admin *self)
{
    const repl__reassign_response *reply = &self->reply.reassign;
    if (reply->error || !reply->topics.count)
        return (verdict){reply->error, reply->message};
    return FIRST_VERDICT(reply->topics.items->partitions);
}

static void build_elect(repl_admin *self, const order *asked)
{
    repl__elect_leaders_request *request = &self->request.elect;
    request->timeout_ms = asked->timeout_ms;
    request->election_type =
        asked->given.action == REPL_ADMIN_ELECT ? REPL__ELECTION_PREFERRED : REPL__ELECTION_UNCLEAN;
    if (!REPL__ARRAY_ALLOC(&self->arena, request->topics, 1) ||
        !REPL__ARRAY_ALLOC(&self->arena, request->topics.items->partitions, 1))
        return;
    request->topics.items->name = asked->topic;
    *request->topics.items->partitions.items = asked->given.partition;
}

static verdict read_elect(const repl_admin *self)
{
    const repl__elect_leaders_response *reply = &self->reply.elect;
    if (reply->error || !reply->topics.count)
        return (verdict){reply->error, {0}};
    return FIRST_VERDICT(reply->topics.items->partitions);
}

enum {
    TOPIC = 1,
    PARTITIONS = 2,
    FACTOR = 4,
    SETTINGS = 8,
    PARTITION = 16,
    REPLICAS = 32
};

static const struct action {
    const repl__operation *operation;
    void (*build)(repl_admin *self, const order *asked);
    verdict (*read)(const repl_admin *self);
    int fields; /* Those of the request that it uses. */
} actions[] = {
    [REPL_ADMIN_CREATE] = {&repl__create_topics_operation, build_create, read_create,
                           TOPIC | PARTITIONS | FACTOR | SETTINGS},
    [REPL_ADMIN_DELETE] = {&repl__delete_topics_operation, build_delete, read_delete, TOPIC},
    [REPL_ADMIN_GROW] = {&repl__create_partitions_operation, build_grow, read_grow,
                         TOPIC | PARTITIONS},
    [REPL_ADMIN_SET_TOPIC] = {&repl__incremental_alter_configs_operation, build_alter, read_alter,
                              TOPIC | SETTINGS},
    [REPL_ADMIN_SET_BROKER] = {&repl__incremental_alter_configs_operation, build_alter, read_alter,
                               SETTINGS},
    [REPL_ADMIN_SET_CLUSTER] = {&repl__incremental_alter_configs_operation, build_alter, read_alter,
                                SETTINGS},
    [REPL_ADMIN_REASSIGN] = {&repl__reassign_operation, build_reassign, read_reassign,
                             TOPIC | PARTITION | REPLICAS},
    [REPL_ADMIN_ELECT] = {&repl__elect_leaders_operation, build_elect, read_elect,
                          TOPIC | PARTITION},
    [REPL_ADMIN_ELECT_UNCLEAN] = {&repl__elect_leaders_operation, build_elect, read_elect,
                                  TOPIC | PARTITION},
};

static void note_verdict(repl_admin *self)
{
    const struct action *action = actions;
    while (action->operation != self->call.call.operation)
        action++;
    verdict answer = action->read(self);
    self->outcome = REPL__ERROR_INIT;
    if (!answer.error)
        return;
    const char *name = repl__kafka_error_name(answer.error);
    repl__span message = answer.message.length ? answer.message : repl__span_of(name);
    repl__error_set_kafka(&self->outcome, answer.error, "%.*s", (int)message.length, message.data);
    if (answer.error == KAFKA_REQUEST_TIMED_OUT)
        self->outcome.code = REPL_ETIMEDOUT;
}

static void on_done(repl__admin_call *call, const repl_error *failure)
{
    repl_admin *self = REPL__OWNER(call, repl_admin, call);
    if (failure)
        repl__error_copy(&self->outcome, failure);
    else
        note_verdict(self);
    repl__arena_release(&self->arena);
    repl__event_raise(self->engine, &self->event, REPL_EVENT_ADMIN_DONE, self);
}

static int check_request(const repl_admin_request *given, repl_error *err)
{
    if (!given->action || given->action >= REPL__COUNT(actions))
        return repl__fail(err, REPL_EINVAL, "unknown action %u", given->action);
    int used = actions[given->action].fields;
    int set = (given->topic ? TOPIC : 0) | (given->partitions ? PARTITIONS : 0) |
              (given->replication_factor ? FACTOR : 0) | (given->settings ? SETTINGS : 0) |
              (given->partition ? PARTITION : 0) | (given->replica_count ? REPLICAS : 0);
    if (set & ~used)
        return repl__fail(err, REPL_EINVAL, "the request sets a field that action %u does not use",
                          given->action);
    if ((used & TOPIC && !given->topic) || (given->replica_count && !given->replicas))
        return repl__fail(err, REPL_EINVAL, "the request lacks its topic or its replicas");
    if (given->partitions < 0 || given->replication_factor < 0 ||
        given->replication_factor > INT16_MAX || given->replica_count > INT16_MAX)
        return repl__fail(err, REPL_EINVAL, "a count of partitions or replicas is out of range");
    return 0;
}

static void copy_strings(repl__arena *arena, order *asked)
{
    const char *const *texts = asked->given.settings;
    size_t count = 0;
    while (texts && texts[count])
        count++;
    if (asked->given.topic)
        asked->topic = repl__arena_keep(arena, repl__span_of(asked->given.topic));
    (void)REPL__ARRAY_ALLOC(arena, asked->settings, count);
    for (size_t i = 0; texts && i < asked->settings.count; i++) {
        repl__alterable_config *setting = &asked->settings.items[i];
        size_t name_length = strcspn(texts[i], "=");
        setting->name = repl__arena_keep(arena, (repl__span){texts[i], name_length});
        setting->operation = texts[i][name_length] ? REPL__CONFIG_SET : REPL__CONFIG_DELETE;
        if (setting->operation == REPL__CONFIG_SET)
            setting->value = repl__arena_keep(arena, repl__span_of(texts[i] + name_length + 1));
    }
}

static int check_node(const repl_node *node, repl_error *err)
{
    if (node->halted)
        return repl__fail(err, REPL_EMISUSE, "the node has stopped");
    if (node->state == REPL_NODE_STARTING)
        return repl__fail(err, REPL_EAGAIN, "the node is still starting");
    return node->broker.image ? 0 : repl__fail(err, REPL_EMISUSE, "the node has no controller");
}

static int send_order(repl_admin *self, repl__broker *broker, order *asked, repl_error *err)
{
    const struct action *action = &actions[asked->given.action];
    asked->broker_id = broker->id;
    asked->timeout_ms = (int32_t)repl__setting(self->engine, REPL__REQUEST_TIMEOUT_MS);
    copy_strings(&self->arena, asked);
    action->build(self, asked);
    if (self->arena.failed)
        return repl__fail_memory(err);
    self->call =
        (repl__admin_call){.call = {action->operation, &self->request, &self->reply, &self->arena,
                                    repl__admin_version(broker, action->operation->api)},
                           .client_id = repl__span_of("librepl"),
                           .patience_ms = asked->timeout_ms,
                           .done = on_done};
    bool is_complete = false;
    int rc = repl__admin_start(broker, &self->call, &is_complete, err);
    if (is_complete)
        on_done(&self->call, NULL);
    return rc;
}

static int start(repl_node *node, const repl_admin_request *request, repl_admin **out,
                 repl_error *err)
{
    order asked = {0};
    int rc = repl__struct_in(&asked.given, sizeof asked.given, request, sizeof asked.given,
                             "repl_admin_request", err);
    if (rc || (rc = check_request(&asked.given, err)) || (rc = check_node(node, err)))
        return rc;
    repl_admin *self = repl__handle_new(node->engine, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    self->engine = node->engine;
    self->arena = repl__arena_on(node->mem);
    self->outcome = REPL__ERROR_INIT;
    repl__error_set(&self->outcome, REPL_EAGAIN, "the request is under way");
    rc = send_order(self, &node->broker, &asked, err);
    if (rc)
        repl_admin_free(self);
    else
        *out = self;
    return rc;
}

int repl_admin_start(repl_node *node, const repl_admin_request *request, repl_admin **out,
                     repl_error *err)
{
    if (out)
        *out = NULL;
    if (!node || !out)
        return repl__fail(err, REPL_EINVAL, "a request needs a node and a place for its handle");
    int rc = repl__enter(node->engine, err);
    return rc ? rc : repl__leave(node->engine, start(node, request, out, err));
}

int repl_admin_status(const repl_admin *admin, repl_error *err)
{
    return admin->outcome.code ? repl__error_copy(err, &admin->outcome) : 0;
}

void repl_admin_free(repl_admin *admin)
{
    if (!admin)
        return;
    repl_engine *engine = admin->engine;
    repl__enter_from_callback(engine);
    repl__admin_cancel(&admin->call);
    repl__event_cancel(&admin->event);
    repl__arena_release(&admin->arena);
    repl__handle_free(engine, admin);
    (void)repl__leave(engine, 0);
}

const repl_meta_image *repl_node_image(const repl_node *node)
{
    return node->halted ? NULL : node->broker.image;
}

typedef struct setting_query {
    const char *name;
    char *value;
    size_t capacity;
    repl_error *err;
} setting_query;

static int copy_if_wanted(void *user, const repl__described_config *config)
{
    const setting_query *query = user;
    repl__span value = config->chain.values[0].value;
    if (strcmp(config->name, query->name) != 0 || !value.data)
        return 0;
    if (!query->value || value.length >= query->capacity)
        return repl__fail(query->err, REPL_ELIMIT, "the value of %s needs %zu bytes", query->name,
                          value.length + 1);
    memcpy(query->value, value.data, value.length);
    query->value[value.length] = '\0';
    return REPL_EEND;
}

int repl_node_get_setting(const repl_node *node, const char *topic, const char *name, char *value,
                          size_t capacity, repl_error *err)
{
    int rc = name ? check_node(node, err) : repl__fail(err, REPL_EINVAL, "the name is NULL");
    if (rc)
        return rc;
    if (topic && !repl__topic_named(&node->broker, repl__span_of(topic)))
        return repl__fail(err, REPL_ENOTFOUND, "there is no topic \"%.256s\"", topic);
    char id[16];
    (void)snprintf(id, sizeof id, "%d", node->broker.id);
    rc = repl__broker_describe_configs(&node->broker,
                                       topic ? REPL_META_RESOURCE_TOPIC : REPL_META_RESOURCE_BROKER,
                                       repl__span_of(topic ? topic : id), copy_if_wanted,
                                       &(setting_query){name, value, capacity, err}, err);
    if (!rc)
        return repl__fail(err, REPL_ENOTFOUND, "the %s has no setting \"%.200s\" to show",
                          topic ? "topic" : "broker", name);
    return rc == REPL_EEND ? 0 : rc;
}
