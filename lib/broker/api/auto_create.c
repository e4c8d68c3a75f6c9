/* Creates the topics that a Metadata request names and nobody has. Kafka answers that they are
 * unknown and lets the client ask again; this waits a moment, so that it seldom has to. */
#include "broker/admin.h"
#include "broker/api/handlers.h"
#include "meta/fields.h"
#include "server/acls.h"

/* The client's later requests wait too, and the controller may be out of reach. */
#define MOST_WAIT_MS 500

typedef struct creation {
    repl__admin_call call;
    repl__request_wait wait;
    repl__create_topics_request request;
    repl__create_topics_response reply;
} creation;

/* Whatever came of it, the reply says what the broker knows. */
static void on_done(repl__admin_call *call, const repl_error *failure)
{
    (void)failure;
    repl__wait_end(&REPL__OWNER(call, creation, call)->wait);
}

static void on_cancel(repl__request_wait *wait)
{
    repl__admin_cancel(&REPL__OWNER(wait, creation, wait)->call);
}

/* An internal topic needs its coordinator's settings, not the defaults. */
static bool is_missing(const repl__request *request, const repl__metadata_request_topic *asked)
{
    return repl__uuid_is_zero(&asked->id) && repl__topic_name_valid(asked->name) &&
           !repl__topic_named(repl__broker_of(request), asked->name) &&
           !repl__name_is_internal(asked->name);
}

bool repl__may_create_topic(const repl__request *request, repl__span name)
{
    const repl__request_context *client = request->context;
    repl__action on_cluster = {REPL__ACL_CREATE, REPL__RESOURCE_CLUSTER,
                               repl__span_of(REPL__CLUSTER_RESOURCE)};
    return repl__permits(client, &(repl__action){REPL__ACL_DESCRIBE, REPL__RESOURCE_TOPIC, name}) &&
           (repl__permits(client, &(repl__action){REPL__ACL_CREATE, REPL__RESOURCE_TOPIC, name}) ||
            (repl__is_under_acls(client) && repl__permits(client, &on_cluster)));
}

/* A listener that takes no CreateTopics, such as a mirror's, creates nothing this way either. */
bool repl__creates_on_first_use(const repl__request *request)
{
    return ((const repl__metadata_request *)request->body)->allow_auto_creation &&
           repl__setting(repl__broker_of(request)->engine, REPL__AUTO_CREATE_TOPICS) &&
           repl__listener_route(request->context->listener, repl__create_topics_api.key);
}

/* What this broker was given, or else -1 for the controller's default. */
static int32_t default_of(const repl_engine *engine, repl__setting_id id)
{
    return repl__setting_was_set(engine, id) ? (int32_t)repl__setting(engine, id) : -1;
}

static int compare_names(const void *a, const void *b)
{
    return repl__span_order(((const repl__creatable_topic *)a)->name,
                            ((const repl__creatable_topic *)b)->name);
}

/* The controller refuses a topic that is named twice. */
static void list_topics(const repl__request *request, repl__create_topics_request *create)
{
    const repl__metadata_request *asked = request->body;
    const repl_engine *engine = repl__broker_of(request)->engine;
    repl__creatable_topic *topics = create->topics.items;
    size_t count = 0;
    for (size_t i = 0; i < asked->topics.count; i++)
        if (is_missing(request, &asked->topics.items[i]) &&
            repl__may_create_topic(request, asked->topics.items[i].name))
            topics[count++] =
                (repl__creatable_topic){.name = asked->topics.items[i].name,
                                        .partition_count = default_of(engine, REPL__NUM_PARTITIONS),
                                        .replication_factor = (int16_t)default_of(
                                            engine, REPL__DEFAULT_REPLICATION_FACTOR)};
    repl__sort(topics, count, sizeof *topics, compare_names);
    create->topics.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!i || compare_names(&topics[i - 1], &topics[i]))
            topics[create->topics.count++] = topics[i];
    create->timeout_ms = (int32_t)repl__setting(engine, REPL__REQUEST_TIMEOUT_MS);
}

int repl__create_missing_topics(repl__request *request, repl_error *err)
{
    repl__broker *broker = repl__broker_of(request);
    const repl__metadata_request *asked = request->body;
    if (!repl__creates_on_first_use(request))
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < asked->topics.count && count <= REPL__MOST_BATCH_RECORDS; i++)
        count += is_missing(request, &asked->topics.items[i]);
    int16_t version = repl__admin_version(broker, &repl__create_topics_api);
    if (!count || count > REPL__MOST_BATCH_RECORDS)
        return 0;
    creation *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    if (!self || !REPL__ARRAY_ALLOC(&request->arena, self->request.topics, count))
        return repl__request_too_large(request, err);
    list_topics(request, &self->request);
    if (!self->request.topics.count)
        return 0;
    self->wait.cancel = on_cancel;
    self->call =
        (repl__admin_call){.call = {&repl__create_topics_operation, &self->request, &self->reply,
                                    &request->arena, version, request->context},
                           .client_id = repl__request_client_id(request),
                           .patience_ms = MOST_WAIT_MS,
                           .done = on_done};
    request->timeout_ms = MOST_WAIT_MS;
    bool is_complete = false;
    int rc = repl__admin_start(broker, &self->call, &is_complete, err);
    if (!rc && !is_complete)
        repl__wait_begin(request, &self->wait, true);
    return rc;
}
