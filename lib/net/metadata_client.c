#include "net/metadata_client.h"

#include "base/kafka_errors.h"
#include "base/pacing.h"
#include "base/table.h"
#include "net/client.h"

/* Before version 4 a request could create a topic; before 9, epochs could be stale. */
#define NO_AUTO_CREATION_SINCE 4
#define TRUSTED_EPOCHS_SINCE 9

typedef struct topic {
    repl__table_node node;
    repl__link link;
    size_t uses;
    char name[];
} topic;

typedef struct broker {
    int32_t id;
    repl__address address;
} broker;

struct repl__metadata_client {
    repl_engine *engine;
    const repl__metadata_client_hooks *hooks;
    void *owner;
    repl__address *bootstrap;
    size_t bootstrap_count;
    broker *brokers;
    size_t broker_count, broker_capacity;
    size_t turn; /* Whom to ask: the bootstrap servers come first, then the brokers. */
    repl__table by_name;
    repl__link topics;
    repl__client *client;
    repl__call call;
    repl__timer timer;
    int64_t interval_ms, quiet_until_ms;
    uint32_t failures;
    bool all_topics, wanted;
};

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    repl__metadata_client *metadata_client = REPL__OWNER(call, repl__metadata_client, call);
    repl__metadata_request request = {0};
    metadata_client->wanted = false;
    if (!metadata_client->all_topics) {
        if (!REPL__ARRAY_ALLOC(repl__call_arena(call), request.topics,
                               metadata_client->by_name.count))
            return repl__fail_memory(err);
        repl__metadata_request_topic *next = request.topics.items;
        REPL__LIST_EACH (link, &metadata_client->topics)
            (next++)->name = repl__span_of(REPL__OWNER(link, topic, link)->name);
    }
    return repl__call_encode(call, &request, out, err);
}

static int learn_brokers(repl__metadata_client *metadata_client,
                         const repl__metadata_response *response, repl_error *err)
{
    if (response->error)
        return repl__refusal(&repl__metadata_api, response->error, err);
    if (!response->brokers.count)
        return repl__reject(err, KAFKA_BROKER_NOT_AVAILABLE, "Metadata lists no broker");
    if (repl__grow(&metadata_client->engine->env.mem, &metadata_client->brokers,
                   &metadata_client->broker_capacity, response->brokers.count,
                   sizeof *metadata_client->brokers))
        return repl__fail_memory(err);
    metadata_client->broker_count = 0;
    for (size_t i = 0; i < response->brokers.count; i++) {
        const repl__broker_endpoint *listed = &response->brokers.items[i];
        broker *known = &metadata_client->brokers[metadata_client->broker_count];
        known->id = listed->node_id;
        metadata_client->broker_count +=
            repl__address_set(&known->address, listed->host, listed->port);
    }
    return 0;
}

/* Returns how many servers there are to turn to. */
static size_t turn_to_next(repl__metadata_client *metadata_client)
{
    size_t choices = metadata_client->bootstrap_count + metadata_client->broker_count;
    metadata_client->turn = (metadata_client->turn + 1) % choices;
    repl__client_move(
        metadata_client->client,
        metadata_client->turn < metadata_client->bootstrap_count
            ? &metadata_client->bootstrap[metadata_client->turn]
            : &metadata_client->brokers[metadata_client->turn - metadata_client->bootstrap_count]
                   .address);
    return choices;
}

static void try_another(repl__metadata_client *metadata_client, const repl_error *cause)
{
    repl_engine *engine = metadata_client->engine;
    size_t choices = turn_to_next(metadata_client);
    int64_t delay_ms = repl__backoff_ms(engine, (uint32_t)(metadata_client->failures++ / choices),
                                        repl__setting(engine, REPL__RECONNECT_BACKOFF_MS),
                                        repl__setting(engine, REPL__RECONNECT_BACKOFF_MAX_MS));
    metadata_client->quiet_until_ms = repl__now_ms(engine) + delay_ms;
    repl__timer_start(engine, &metadata_client->timer, delay_ms);
    if (metadata_client->hooks->failed)
        metadata_client->hooks->failed(metadata_client->owner, cause);
}

static void distrust_epochs(const repl__metadata_response *response)
{
    for (size_t i = 0; i < response->topics.count; i++)
        for (size_t j = 0; j < response->topics.items[i].partitions.count; j++)
            response->topics.items[i].partitions.items[j].leader_epoch = -1;
}

static void answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__metadata_client *metadata_client = REPL__OWNER(call, repl__metadata_client, call);
    repl_error error = REPL__ERROR_INIT;
    if (failure || learn_brokers(metadata_client, response, &error)) {
        try_another(metadata_client, failure ? failure : &error);
        return;
    }
    if (call->version < TRUSTED_EPOCHS_SINCE)
        distrust_epochs(response);
    int64_t backoff_ms = repl__setting(metadata_client->engine, REPL__RETRY_BACKOFF_MS);
    metadata_client->failures = 0;
    metadata_client->quiet_until_ms = repl__now_ms(metadata_client->engine) + backoff_ms;
    repl__timer_start(metadata_client->engine, &metadata_client->timer,
                      metadata_client->wanted ? backoff_ms : metadata_client->interval_ms);
    metadata_client->hooks->found(metadata_client->owner, response);
}

static void ask(repl__timer *timer)
{
    repl__metadata_client *metadata_client = REPL__OWNER(timer, repl__metadata_client, timer);
    repl__client_submit(metadata_client->client, &metadata_client->call);
}

void repl__metadata_client_refresh(repl__metadata_client *metadata_client)
{
    metadata_client->wanted = true;
    if (repl__call_pending(&metadata_client->call))
        return;
    int64_t delay_ms = metadata_client->quiet_until_ms - repl__now_ms(metadata_client->engine);
    if (delay_ms > 0) {
        repl__timer_start(metadata_client->engine, &metadata_client->timer, delay_ms);
    } else {
        repl__timer_stop(metadata_client->engine, &metadata_client->timer);
        ask(&metadata_client->timer);
    }
}

void repl__metadata_client_move_on(repl__metadata_client *metadata_client)
{
    turn_to_next(metadata_client);
    repl__metadata_client_refresh(metadata_client);
}

static int parse_bootstrap(repl__metadata_client *metadata_client, const char *text,
                           repl_error *err)
{
    size_t capacity = 0;
    repl__span item;
    for (repl__span rest = repl__span_of(text ? text : ""); repl__next_item(&rest, &item);) {
        if (!item.length)
            continue;
        if (repl__grow(&metadata_client->engine->env.mem, &metadata_client->bootstrap, &capacity,
                       metadata_client->bootstrap_count + 1, sizeof *metadata_client->bootstrap))
            return repl__fail_memory(err);
        int rc = repl__address_parse(
            item, &metadata_client->bootstrap[metadata_client->bootstrap_count++], err);
        if (rc)
            return rc;
    }
    return metadata_client->bootstrap_count ? 0
                                            : repl__fail(err, REPL_EINVAL, "no server was named");
}

int repl__metadata_client_new(repl_engine *engine, const char *bootstrap, bool all_topics,
                              int64_t interval_ms, const repl__metadata_client_hooks *hooks,
                              void *owner, repl__metadata_client **out, repl_error *err)
{
    *out = NULL;
    repl__metadata_client *metadata_client = repl__alloc(&engine->env.mem, sizeof *metadata_client);
    if (!metadata_client)
        return repl__fail_memory(err);
    *metadata_client = (repl__metadata_client){.engine = engine,
                                               .hooks = hooks,
                                               .owner = owner,
                                               .call = {.api = &repl__metadata_api,
                                                        .min_version = NO_AUTO_CREATION_SINCE,
                                                        .write = write_request,
                                                        .done = answered},
                                               .timer = {.fire = ask},
                                               .interval_ms = interval_ms,
                                               .quiet_until_ms = repl__now_ms(engine),
                                               .all_topics = all_topics};
    repl__list_init(&metadata_client->topics);
    int rc = parse_bootstrap(metadata_client, bootstrap, err);
    if (!rc)
        rc =
            repl__client_new(engine, &metadata_client->bootstrap[0], &metadata_client->client, err);
    if (rc) {
        repl__metadata_client_free(metadata_client);
        return rc;
    }
    repl__metadata_client_refresh(metadata_client);
    *out = metadata_client;
    return 0;
}

void repl__metadata_client_free(repl__metadata_client *metadata_client)
{
    if (!metadata_client)
        return;
    const repl_allocator *mem = &metadata_client->engine->env.mem;
    repl__client_free(metadata_client->client);
    repl__timer_stop(metadata_client->engine, &metadata_client->timer);
    REPL__LIST_EACH (link, &metadata_client->topics)
        repl__free(mem, REPL__OWNER(link, topic, link));
    repl__table_release(&metadata_client->by_name, mem);
    repl__free(mem, metadata_client->bootstrap);
    repl__free(mem, metadata_client->brokers);
    repl__free(mem, metadata_client);
}

static uint64_t hash_name(const repl__metadata_client *metadata_client, const char *name)
{
    return repl__hash_bytes(metadata_client->engine->hash_seed, name, strlen(name));
}

static topic *find_topic(const repl__metadata_client *metadata_client, const char *name)
{
    repl__table_node *node =
        repl__table_find(&metadata_client->by_name, hash_name(metadata_client, name));
    while (node && strcmp(REPL__OWNER(node, topic, node)->name, name) != 0)
        node = repl__table_find_next(node);
    return node ? REPL__OWNER(node, topic, node) : NULL;
}

int repl__metadata_client_add_topic(repl__metadata_client *metadata_client, const char *name,
                                    repl_error *err)
{
    const repl_allocator *mem = &metadata_client->engine->env.mem;
    topic *entry = find_topic(metadata_client, name);
    if (!entry) {
        entry = repl__calloc(mem, 1, sizeof *entry + strlen(name) + 1);
        if (!entry || repl__table_insert(&metadata_client->by_name, mem, &entry->node,
                                         hash_name(metadata_client, name))) {
            repl__free(mem, entry);
            return repl__fail_memory(err);
        }
        memcpy(entry->name, name, strlen(name) + 1);
        repl__list_append(&metadata_client->topics, &entry->link);
        repl__metadata_client_refresh(metadata_client);
    }
    entry->uses++;
    return 0;
}

void repl__metadata_client_remove_topic(repl__metadata_client *metadata_client, const char *name)
{
    topic *entry = find_topic(metadata_client, name);
    if (!entry || --entry->uses)
        return;
    repl__table_remove(&metadata_client->by_name, &entry->node);
    repl__unlink(&entry->link);
    repl__free(&metadata_client->engine->env.mem, entry);
}

const repl__address *repl__metadata_client_broker(const repl__metadata_client *metadata_client,
                                                  int32_t node_id)
{
    for (size_t i = 0; i < metadata_client->broker_count; i++)
        if (metadata_client->brokers[i].id == node_id)
            return &metadata_client->brokers[i].address;
    return NULL;
}
