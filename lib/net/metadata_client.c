#include "net/metadata_client.h"

#include "base/kafka_errors.h"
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
    int64_t asked_ms, patience_ms;
    repl__retry retry;
    bool all_topics, wanted;
};

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    repl__metadata_client *self = REPL__OWNER(call, repl__metadata_client, call);
    /* Without the operations, a standalone leader takes it for a follower of release 1.0. */
    repl__metadata_request request = {.include_topic_operations = self->all_topics};
    self->wanted = false;
    if (!self->all_topics) {
        if (!REPL__ARRAY_ALLOC(repl__call_arena(call), request.topics, self->by_name.count))
            return repl__fail_memory(err);
        repl__metadata_request_topic *next = request.topics.items;
        REPL__LIST_EACH (link, &self->topics)
            (next++)->name = repl__span_of(REPL__OWNER(link, topic, link)->name);
    }
    return repl__call_encode(call, &request, out, err);
}

static int learn_brokers(repl__metadata_client *self, const repl__metadata_response *response,
                         repl_error *err)
{
    if (response->error)
        return repl__refusal(&repl__metadata_api, response->error, err);
    if (!response->brokers.count)
        return repl__reject(err, KAFKA_BROKER_NOT_AVAILABLE, "Metadata lists no broker");
    if (repl__grow(&self->engine->env.mem, &self->brokers, &self->broker_capacity,
                   response->brokers.count, sizeof *self->brokers))
        return repl__fail_memory(err);
    self->broker_count = 0;
    for (size_t i = 0; i < response->brokers.count; i++) {
        const repl__broker_endpoint *listed = &response->brokers.items[i];
        broker *known = &self->brokers[self->broker_count];
        known->id = listed->node_id;
        self->broker_count += repl__address_set(&known->address, listed->host, listed->port);
    }
    return 0;
}

static size_t server_count(const repl__metadata_client *self)
{
    return self->bootstrap_count + self->broker_count;
}

static const repl__address *server_at(const repl__metadata_client *self, size_t turn)
{
    turn %= server_count(self);
    return turn < self->bootstrap_count ? &self->bootstrap[turn]
                                        : &self->brokers[turn - self->bootstrap_count].address;
}

/* How many turns ahead the next other address is, or 0. A bootstrap server is often a broker too.
 */
static size_t turns_to_other(const repl__metadata_client *self)
{
    const repl__address *current = repl__client_address(self->client);
    for (size_t turns = 1; turns <= server_count(self); turns++)
        if (!repl__address_equal(server_at(self, self->turn + turns), current))
            return turns;
    return 0;
}

/* Returns how many servers there are to turn to. */
static size_t turn_to_next(repl__metadata_client *self)
{
    self->turn = (self->turn + 1) % server_count(self);
    repl__client_move(self->client, server_at(self, self->turn));
    return server_count(self);
}

static void try_another(repl__metadata_client *self, const repl_error *cause)
{
    repl__retry_later(self->engine, &self->retry, REPL__RETRY_DIAL, turn_to_next(self),
                      &self->timer);
    self->quiet_until_ms = self->timer.due_ms;
    if (self->hooks->failed)
        self->hooks->failed(self->owner, cause);
}

/* All servers may be slow, so the next one gets twice as long. */
static void leave_silent_server(void *owner)
{
    repl__metadata_client *self = owner;
    size_t turns = turns_to_other(self);
    if (!turns)
        return;
    const repl__address *server = repl__client_address(self->client);
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_ETIMEDOUT, "%s:%d: it has sent nothing for %lld ms", server->host,
                    server->port, (long long)self->patience_ms);
    self->patience_ms = REPL__MIN(2 * self->patience_ms, INT32_MAX);
    self->turn += turns - 1;
    repl__call_cancel(&self->call);
    try_another(self, &cause);
}

static void distrust_epochs(const repl__metadata_response *response)
{
    for (size_t i = 0; i < response->topics.count; i++)
        for (size_t j = 0; j < response->topics.items[i].partitions.count; j++)
            response->topics.items[i].partitions.items[j].leader_epoch = -1;
}

static void answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__metadata_client *self = REPL__OWNER(call, repl__metadata_client, call);
    repl_error error = REPL__ERROR_INIT;
    if (failure || learn_brokers(self, response, &error)) {
        try_another(self, failure ? failure : &error);
        return;
    }
    if (call->version < TRUSTED_EPOCHS_SINCE)
        distrust_epochs(response);
    int64_t backoff_ms = repl__setting(self->engine, REPL__RETRY_BACKOFF_MS);
    self->retry = (repl__retry){0};
    self->patience_ms =
        REPL__MAX(REPL__SILENCE_MS, 2 * (repl__now_ms(self->engine) - self->asked_ms));
    self->quiet_until_ms = repl__now_ms(self->engine) + backoff_ms;
    repl__timer_start(self->engine, &self->timer, self->wanted ? backoff_ms : self->interval_ms);
    self->hooks->found(self->owner, response);
}

static void ask(repl__timer *timer)
{
    repl__metadata_client *self = REPL__OWNER(timer, repl__metadata_client, timer);
    self->asked_ms = repl__now_ms(self->engine);
    repl__client_watch_silence(self->client, self->patience_ms, leave_silent_server, self);
    repl__client_submit(self->client, &self->call);
}

void repl__metadata_client_refresh(repl__metadata_client *self)
{
    self->wanted = true;
    if (repl__call_pending(&self->call))
        return;
    int64_t delay_ms = self->quiet_until_ms - repl__now_ms(self->engine);
    if (delay_ms > 0) {
        repl__timer_start(self->engine, &self->timer, delay_ms);
    } else {
        repl__timer_stop(self->engine, &self->timer);
        ask(&self->timer);
    }
}

void repl__metadata_client_move_on(repl__metadata_client *self)
{
    turn_to_next(self);
    repl__metadata_client_refresh(self);
}

static int parse_bootstrap(repl__metadata_client *self, const char *text, repl_error *err)
{
    size_t capacity = 0;
    repl__span item;
    for (repl__span rest = repl__span_of(text ? text : ""); repl__next_item(&rest, &item);) {
        if (!item.length)
            continue;
        if (repl__grow(&self->engine->env.mem, &self->bootstrap, &capacity,
                       self->bootstrap_count + 1, sizeof *self->bootstrap))
            return repl__fail_memory(err);
        int rc = repl__address_parse(item, &self->bootstrap[self->bootstrap_count++], err);
        if (rc)
            return rc;
    }
    return self->bootstrap_count ? 0 : repl__fail(err, REPL_EINVAL, "no server was named");
}

int repl__metadata_client_new(repl_engine *engine, const char *bootstrap, bool all_topics,
                              int64_t interval_ms, const repl__metadata_client_hooks *hooks,
                              void *owner, repl__metadata_client **out, repl_error *err)
{
    *out = NULL;
    repl__metadata_client *self = repl__alloc(&engine->env.mem, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    *self = (repl__metadata_client){.engine = engine,
                                    .hooks = hooks,
                                    .owner = owner,
                                    .call = {.api = &repl__metadata_api,
                                             .min_version = NO_AUTO_CREATION_SINCE,
                                             .write = write_request,
                                             .done = answered},
                                    .timer = {.fire = ask},
                                    .interval_ms = interval_ms,
                                    .quiet_until_ms = repl__now_ms(engine),
                                    .patience_ms = REPL__SILENCE_MS,
                                    .all_topics = all_topics};
    repl__list_init(&self->topics);
    int rc = parse_bootstrap(self, bootstrap, err);
    if (!rc)
        rc = repl__client_new(engine, &self->bootstrap[0], &self->client, err);
    if (rc) {
        repl__metadata_client_free(self);
        return rc;
    }
    repl__metadata_client_refresh(self);
    *out = self;
    return 0;
}

void repl__metadata_client_set_role(repl__metadata_client *self, repl__dial_role role)
{
    repl__client_set_role(self->client, role);
}

void repl__metadata_client_free(repl__metadata_client *self)
{
    if (!self)
        return;
    const repl_allocator *mem = &self->engine->env.mem;
    repl__client_free(self->client);
    repl__timer_stop(self->engine, &self->timer);
    REPL__LIST_EACH (link, &self->topics)
        repl__free(mem, REPL__OWNER(link, topic, link));
    repl__table_release(&self->by_name, mem);
    repl__free(mem, self->bootstrap);
    repl__free(mem, self->brokers);
    repl__free(mem, self);
}

static uint64_t hash_name(const repl__metadata_client *self, const char *name)
{
    return repl__hash_bytes(self->engine->hash_seed, name, strlen(name));
}

static topic *find_topic(const repl__metadata_client *self, const char *name)
{
    repl__table_node *node = repl__table_find(&self->by_name, hash_name(self, name));
    while (node && strcmp(REPL__OWNER(node, topic, node)->name, name) != 0)
        node = repl__table_find_next(node);
    return node ? REPL__OWNER(node, topic, node) : NULL;
}

int repl__metadata_client_add_topic(repl__metadata_client *self, const char *name, repl_error *err)
{
    const repl_allocator *mem = &self->engine->env.mem;
    topic *entry = find_topic(self, name);
    if (!entry) {
        entry = repl__calloc(mem, 1, sizeof *entry + strlen(name) + 1);
        if (!entry ||
            repl__table_insert(&self->by_name, mem, &entry->node, hash_name(self, name))) {
            repl__free(mem, entry);
            return repl__fail_memory(err);
        }
        memcpy(entry->name, name, strlen(name) + 1);
        repl__list_append(&self->topics, &entry->link);
        repl__metadata_client_refresh(self);
    }
    entry->uses++;
    return 0;
}

void repl__metadata_client_remove_topic(repl__metadata_client *self, const char *name)
{
    topic *entry = find_topic(self, name);
    if (!entry || --entry->uses)
        return;
    repl__table_remove(&self->by_name, &entry->node);
    repl__unlink(&entry->link);
    repl__free(&self->engine->env.mem, entry);
}

const repl__address *repl__metadata_client_broker(const repl__metadata_client *self,
                                                  int32_t node_id)
{
    for (size_t i = 0; i < self->broker_count; i++)
        if (self->brokers[i].id == node_id)
            return &self->brokers[i].address;
    return NULL;
}
