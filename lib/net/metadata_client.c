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

struct repl__finder {
    repl_engine *engine;
    const repl__finder_hooks *hooks;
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
    repl__finder *finder = REPL__OWNER(call, repl__finder, call);
    repl__metadata_request request = {0};
    finder->wanted = false;
    if (!finder->all_topics) {
        if (!REPL__ARRAY_ALLOC(repl__call_arena(call), request.topics, finder->by_name.count))
            return repl__fail_memory(err);
        repl__metadata_request_topic *next = request.topics.items;
        REPL__LIST_EACH (link, &finder->topics)
            (next++)->name = repl__span_of(REPL__OWNER(link, topic, link)->name);
    }
    return repl__call_encode(call, &request, out, err);
}

static int learn_brokers(repl__finder *finder, const repl__metadata_response *response,
                         repl_error *err)
{
    if (response->error)
        return repl__refusal(&repl__metadata_api, response->error, err);
    if (!response->brokers.count)
        return repl__reject(err, KAFKA_BROKER_NOT_AVAILABLE, "Metadata lists no broker");
    if (repl__grow(&finder->engine->env.mem, &finder->brokers, &finder->broker_capacity,
                   response->brokers.count, sizeof *finder->brokers))
        return repl__fail_memory(err);
    finder->broker_count = 0;
    for (size_t i = 0; i < response->brokers.count; i++) {
        const repl__broker_endpoint *listed = &response->brokers.items[i];
        broker *known = &finder->brokers[finder->broker_count];
        known->id = listed->node_id;
        finder->broker_count += repl__address_set(&known->address, listed->host, listed->port);
    }
    return 0;
}

/* Returns how many servers there are to turn to. */
static size_t turn_to_next(repl__finder *finder)
{
    size_t choices = finder->bootstrap_count + finder->broker_count;
    finder->turn = (finder->turn + 1) % choices;
    repl__client_move(finder->client,
                      finder->turn < finder->bootstrap_count
                          ? &finder->bootstrap[finder->turn]
                          : &finder->brokers[finder->turn - finder->bootstrap_count].address);
    return choices;
}

static void try_another(repl__finder *finder, const repl_error *cause)
{
    repl_engine *engine = finder->engine;
    size_t choices = turn_to_next(finder);
    int64_t delay_ms = repl__backoff_ms(engine, (uint32_t)(finder->failures++ / choices),
                                        repl__setting(engine, REPL__RECONNECT_BACKOFF_MS),
                                        repl__setting(engine, REPL__RECONNECT_BACKOFF_MAX_MS));
    finder->quiet_until_ms = repl__now_ms(engine) + delay_ms;
    repl__timer_start(engine, &finder->timer, delay_ms);
    if (finder->hooks->failed)
        finder->hooks->failed(finder->owner, cause);
}

static void distrust_epochs(const repl__metadata_response *response)
{
    for (size_t i = 0; i < response->topics.count; i++)
        for (size_t j = 0; j < response->topics.items[i].partitions.count; j++)
            response->topics.items[i].partitions.items[j].leader_epoch = -1;
}

static void answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__finder *finder = REPL__OWNER(call, repl__finder, call);
    repl_error error = REPL__ERROR_INIT;
    if (failure || learn_brokers(finder, response, &error)) {
        try_another(finder, failure ? failure : &error);
        return;
    }
    if (call->version < TRUSTED_EPOCHS_SINCE)
        distrust_epochs(response);
    int64_t backoff_ms = repl__setting(finder->engine, REPL__RETRY_BACKOFF_MS);
    finder->failures = 0;
    finder->quiet_until_ms = repl__now_ms(finder->engine) + backoff_ms;
    repl__timer_start(finder->engine, &finder->timer,
                      finder->wanted ? backoff_ms : finder->interval_ms);
    finder->hooks->found(finder->owner, response);
}

static void ask(repl__timer *timer)
{
    repl__finder *finder = REPL__OWNER(timer, repl__finder, timer);
    repl__client_submit(finder->client, &finder->call);
}

void repl__finder_refresh(repl__finder *finder)
{
    finder->wanted = true;
    if (repl__call_pending(&finder->call))
        return;
    int64_t delay_ms = finder->quiet_until_ms - repl__now_ms(finder->engine);
    if (delay_ms > 0) {
        repl__timer_start(finder->engine, &finder->timer, delay_ms);
    } else {
        repl__timer_stop(finder->engine, &finder->timer);
        ask(&finder->timer);
    }
}

void repl__finder_move_on(repl__finder *finder)
{
    turn_to_next(finder);
    repl__finder_refresh(finder);
}

static int parse_bootstrap(repl__finder *finder, const char *text, repl_error *err)
{
    size_t capacity = 0;
    repl__span item;
    for (repl__span rest = repl__span_of(text ? text : ""); repl__next_item(&rest, &item);) {
        if (!item.length)
            continue;
        if (repl__grow(&finder->engine->env.mem, &finder->bootstrap, &capacity,
                       finder->bootstrap_count + 1, sizeof *finder->bootstrap))
            return repl__fail_memory(err);
        int rc = repl__address_parse(item, &finder->bootstrap[finder->bootstrap_count++], err);
        if (rc)
            return rc;
    }
    return finder->bootstrap_count ? 0 : repl__fail(err, REPL_EINVAL, "no server was named");
}

int repl__finder_new(repl_engine *engine, const char *bootstrap, bool all_topics,
                     int64_t interval_ms, const repl__finder_hooks *hooks, void *owner,
                     repl__finder **out, repl_error *err)
{
    *out = NULL;
    repl__finder *finder = repl__alloc(&engine->env.mem, sizeof *finder);
    if (!finder)
        return repl__fail_memory(err);
    *finder = (repl__finder){.engine = engine,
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
    repl__list_init(&finder->topics);
    int rc = parse_bootstrap(finder, bootstrap, err);
    if (!rc)
        rc = repl__client_new(engine, &finder->bootstrap[0], &finder->client, err);
    if (rc) {
        repl__finder_free(finder);
        return rc;
    }
    repl__finder_refresh(finder);
    *out = finder;
    return 0;
}

void repl__finder_free(repl__finder *finder)
{
    if (!finder)
        return;
    const repl_allocator *mem = &finder->engine->env.mem;
    repl__client_free(finder->client);
    repl__timer_stop(finder->engine, &finder->timer);
    REPL__LIST_EACH (link, &finder->topics)
        repl__free(mem, REPL__OWNER(link, topic, link));
    repl__table_release(&finder->by_name, mem);
    repl__free(mem, finder->bootstrap);
    repl__free(mem, finder->brokers);
    repl__free(mem, finder);
}

static uint64_t hash_name(const repl__finder *finder, const char *name)
{
    return repl__hash_bytes(finder->engine->hash_seed, name, strlen(name));
}

static topic *find_topic(const repl__finder *finder, const char *name)
{
    repl__table_node *node = repl__table_find(&finder->by_name, hash_name(finder, name));
    while (node && strcmp(REPL__OWNER(node, topic, node)->name, name) != 0)
        node = repl__table_find_next(node);
    return node ? REPL__OWNER(node, topic, node) : NULL;
}

int repl__finder_add_topic(repl__finder *finder, const char *name, repl_error *err)
{
    const repl_allocator *mem = &finder->engine->env.mem;
    topic *entry = find_topic(finder, name);
    if (!entry) {
        entry = repl__calloc(mem, 1, sizeof *entry + strlen(name) + 1);
        if (!entry ||
            repl__table_insert(&finder->by_name, mem, &entry->node, hash_name(finder, name))) {
            repl__free(mem, entry);
            return repl__fail_memory(err);
        }
        memcpy(entry->name, name, strlen(name) + 1);
        repl__list_append(&finder->topics, &entry->link);
        repl__finder_refresh(finder);
    }
    entry->uses++;
    return 0;
}

void repl__finder_remove_topic(repl__finder *finder, const char *name)
{
    topic *entry = find_topic(finder, name);
    if (!entry || --entry->uses)
        return;
    repl__table_remove(&finder->by_name, &entry->node);
    repl__unlink(&entry->link);
    repl__free(&finder->engine->env.mem, entry);
}

const repl__address *repl__finder_broker(const repl__finder *finder, int32_t node_id)
{
    for (size_t i = 0; i < finder->broker_count; i++)
        if (finder->brokers[i].id == node_id)
            return &finder->brokers[i].address;
    return NULL;
}
