/* DescribeConfigs, answered from the image and the node's own settings. */
#include "protocol/describe_configs.h"
#include "broker/api/handlers.h"
#include "broker/configs.h"

#define FIRST_CAPACITY 40 /* Enough for a topic. */
#define MOST_KEYS 1000
/* What one setting counts towards a turn. */
#define SETTING_WORK 3

typedef struct description {
    repl__request *request;
    const repl__describe_configs_resource *asked;
    repl__describe_configs_result *result;
    size_t capacity;
} description;

static bool is_wanted(const repl__describe_configs_resource *asked, const char *name)
{
    for (size_t i = 0; i < asked->keys.count; i++)
        if (repl__span_is(asked->keys.items[i], name))
            return true;
    return !asked->keys.count;
}

static bool make_room(description *self)
{
    repl__describe_configs_result *result = self->result;
    if (result->entries.count < self->capacity)
        return true;
    self->capacity = self->capacity            ? 2 * self->capacity
                     : self->asked->keys.count ? self->asked->keys.count
                                               : FIRST_CAPACITY;
    repl__describe_configs_entry *entries =
        repl__arena_alloc(&self->request->arena, self->capacity, sizeof *entries);
    if (entries && result->entries.count)
        memcpy(entries, result->entries.items, result->entries.count * sizeof *entries);
    result->entries.items = entries;
    return entries != NULL;
}

static int add_entry(void *user, const repl__described_config *config)
{
    description *self = user;
    repl__arena *arena = &self->request->arena;
    const repl__describe_configs_request *body = self->request->body;
    const repl__config_chain *chain = &config->chain;
    repl__turn_spend(repl__broker_of(self->request)->engine,
                     SETTING_WORK + self->asked->keys.count / 64);
    if (!is_wanted(self->asked, config->name))
        return 0;
    if (!make_room(self))
        return REPL_ELIMIT;
    repl__describe_configs_entry *entry =
        &self->result->entries.items[self->result->entries.count++];
    *entry =
        (repl__describe_configs_entry){.name = repl__span_of(config->name),
                                       .value = repl__arena_keep(arena, chain->values[0].value),
                                       .read_only = config->is_read_only,
                                       .source = chain->values[0].source,
                                       .is_sensitive = config->is_sensitive,
                                       .value_type = (int8_t)config->type};
    /* The image may change before the reply goes, and only a broker has names that no table has. */
    bool is_in_table = self->asked->kind != REPL_META_RESOURCE_BROKER;
    if (!is_in_table)
        entry->name = repl__arena_keep(arena, entry->name);
    if (body->include_synonyms && REPL__ARRAY_ALLOC(arena, entry->synonyms, chain->count))
        for (size_t i = 0; i < chain->count; i++)
            entry->synonyms.items[i] = (repl__describe_configs_synonym){
                is_in_table ? repl__span_of(chain->values[i].name) : entry->name,
                i ? repl__arena_keep(arena, chain->values[i].value) : entry->value,
                chain->values[i].source};
    return arena->failed ? REPL_ELIMIT : 0;
}

static int16_t authorize(const repl__request *request, const repl__describe_configs_resource *asked)
{
    if (asked->kind == REPL_META_RESOURCE_TOPIC)
        return repl__topic_name_valid(asked->name)
                   ? repl__authorize_topic(request->context, REPL__ACL_DESCRIBE_CONFIGS,
                                           asked->name)
                   : KAFKA_INVALID_TOPIC_EXCEPTION;
    if (asked->kind == REPL_META_RESOURCE_GROUP) {
        repl__action action = {REPL__ACL_DESCRIBE_CONFIGS, REPL__RESOURCE_GROUP, asked->name};
        return repl__authorize(request->context, &action) ? KAFKA_NONE
                                                          : KAFKA_GROUP_AUTHORIZATION_FAILED;
    }
    return repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE_CONFIGS)
               ? KAFKA_NONE
               : KAFKA_CLUSTER_AUTHORIZATION_FAILED;
}

static void refuse(repl__describe_configs_result *result, int16_t error, repl__span message)
{
    result->error = error;
    result->message = message;
    result->entries.count = 0;
}

static int describe(repl__request *request, const repl__describe_configs_resource *asked,
                    repl__describe_configs_result *result, repl_error *err)
{
    result->error = authorize(request, asked);
    if (result->error)
        return 0;
    repl_error cause = REPL__ERROR_INIT;
    int rc = asked->keys.count > MOST_KEYS || request->arena.failed
                 ? REPL_ELIMIT
                 : repl__broker_describe_configs(repl__broker_of(request), asked->kind, asked->name,
                                                 add_entry,
                                                 &(description){request, asked, result, 0}, &cause);
    if (rc == REPL_EREJECTED)
        refuse(result, (int16_t)cause.kafka_code,
               repl__request_keep(request, repl__span_of(cause.message)));
    else if (rc == REPL_ELIMIT)
        refuse(result, KAFKA_POLICY_VIOLATION, repl__span_of("ask for less in one request"));
    else if (rc)
        return repl__error_copy(err, &cause);
    return 0;
}

/* A request may list any number of resources, so it is served over as many turns as it needs. */
typedef struct progress {
    repl__request *request;
    repl__request_wait wait;
    repl__task task;
    size_t next;
    repl_error failure;
} progress;

static void go_on(repl__task *task)
{
    progress *self = REPL__OWNER(task, progress, task);
    repl__request *request = self->request;
    repl_engine *engine = repl__broker_of(request)->engine;
    const repl__describe_configs_request *body = request->body;
    repl__describe_configs_response *reply = request->reply;
    while (!self->failure.code && self->next < body->resources.count) {
        size_t i = self->next++;
        repl__turn_spend(engine, 1);
        (void)describe(request, &body->resources.items[i], &reply->results.items[i],
                       &self->failure);
        if (repl__turn_is_spent(engine) && self->next < body->resources.count) {
            repl__wait_begin(request, &self->wait, true);
            repl__task_yield(engine, task);
            return;
        }
    }
    repl__wait_end(&self->wait);
}

static void on_cancel(repl__request_wait *wait)
{
    repl__task_cancel(&REPL__OWNER(wait, progress, wait)->task);
}

static int start_describe(repl__request *request, repl_error *err)
{
    const repl__describe_configs_request *body = request->body;
    repl__describe_configs_response *reply = request->reply;
    progress *self = request->state = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self || !REPL__ANSWERS_ALLOC(request, reply->results, body->resources.count))
        return repl__request_too_large(request, err);
    for (size_t i = 0; i < body->resources.count; i++)
        reply->results.items[i] =
            (repl__describe_configs_result){.error = KAFKA_REQUEST_TIMED_OUT,
                                            .kind = body->resources.items[i].kind,
                                            .name = body->resources.items[i].name};
    *self = (progress){request, {.cancel = on_cancel}, {.run = go_on}, .failure = REPL__ERROR_INIT};
    go_on(&self->task);
    return 0;
}

static int finish_describe(repl__request *request, repl_error *err)
{
    const progress *self = request->state;
    return self->failure.code ? repl__error_copy(err, &self->failure) : 0;
}

const repl__handler repl__describe_configs_handler = {
    .api = &repl__describe_configs_api,
    .start = start_describe,
    .finish = finish_describe,
};
