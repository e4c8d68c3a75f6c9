/* A server with no node behind it: two listeners, each with its own handlers. */
#include "net/client.h"
#include "protocol/metadata.h"
#include "server/server.h"
#include "support/net.h"
#include "support/test.h"

enum {
    INSIDE,
    OUTSIDE,
    LISTENER_COUNT
};

static struct {
    world *near, *far;
    net *n;
    repl__server server;
    repl__listener listeners[LISTENER_COUNT];
    repl__action asked; /* Of the authorizer, last. */
    int32_t controller_id;
    repl_error failure;
} the;

static int serve_api_versions(repl__request *request, repl_error *err)
{
    bool fits =
        repl__listener_list_apis(request->context->listener, &request->arena, request->reply);
    return fits ? 0 : repl__request_too_large(request, err);
}

/* Its service is the number to answer with. */
static int serve_metadata(repl__request *request, repl_error *err)
{
    (void)err;
    repl__metadata_response *reply = request->reply;
    bool is_allowed = repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE);
    reply->controller_id = is_allowed ? *(const int32_t *)request->service : -1;
    return 0;
}

static const repl__handler api_versions = {.api = &repl__api_versions_api,
                                           .start = serve_api_versions};
static const repl__handler metadata = {.api = &repl__metadata_api, .start = serve_metadata};

static int accept_at(void *context, repl_conn **out)
{
    OK(repl__enter(the.far->engine, ERR));
    return repl__leave(the.far->engine,
                       repl__listener_accept(context, NULL, false, NULL, NULL, out, ERR));
}

static void start(void)
{
    static const char *const names[] = {[INSIDE] = "INSIDE", [OUTSIDE] = "OUTSIDE"};
    the.n = net_new(1);
    net_join(the.n, the.near = world_new(1, 0));
    net_join(the.n, the.far = world_new(2, 0));
    repl__server_init(&the.server, the.far->engine);
    for (int i = 0; i < LISTENER_COUNT; i++) {
        OK(repl__listener_init(&the.listeners[i], &the.server, names[i], ERR));
        repl__listener_add(&the.listeners[i], &api_versions, NULL);
        net_listen(the.n, the.far, 1 + i, accept_at, &the.listeners[i]);
    }
}

static void finish(void)
{
    OK(repl__enter(the.far->engine, ERR));
    repl__server_close(&the.server);
    OK(repl__leave(the.far->engine, 0));
    net_free(the.n);
    world_free(the.near);
    world_free(the.far);
}

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    return repl__call_encode(call, &(repl__metadata_request){0}, out, err);
}

static void take_answer(repl__call *call, const void *response, const repl_error *failure)
{
    (void)call;
    the.failure = failure ? *failure : REPL__ERROR_INIT;
    the.controller_id = failure ? 0 : ((const repl__metadata_response *)response)->controller_id;
}

static int32_t ask(int listener)
{
    repl__call call = {.api = &repl__metadata_api, .write = write_request, .done = take_answer};
    repl__client *client = NULL;
    OK(repl__client_new(the.near->engine, &(repl__address){"far", 1 + listener}, &client, ERR));
    OK(repl__enter(the.near->engine, ERR));
    repl__client_submit(client, &call);
    OK(repl__leave(the.near->engine, 0));
    net_run(the.n);
    ck_assert(!repl__call_pending(&call));
    repl__client_free(client);
    return the.controller_id;
}

TEST(each_listener_lists_and_serves_only_its_own_handlers)
{
    int32_t numbers[] = {11, 22};
    start();
    repl__listener_add(&the.listeners[INSIDE], &metadata, &numbers[INSIDE]);
    ck_assert_int_eq(ask(INSIDE), 11);
    ask(OUTSIDE);
    FAILS(repl__error_copy(ERR, &the.failure), REPL_EUNSUPPORTED, "does not serve Metadata");
    repl__listener_add(&the.listeners[OUTSIDE], &metadata, &numbers[OUTSIDE]);
    ck_assert_int_eq(ask(OUTSIDE), 22);
    finish();
}

static bool admit_all(repl__authorizer *self, const repl__request_context *context)
{
    (void)self;
    (void)context;
    return true;
}

static bool allow_inside(repl__authorizer *self, const repl__request_context *context,
                         const repl__action *action)
{
    (void)self;
    the.asked = *action;
    ck_assert(repl__span_is(context->principal.kind, "User"));
    ck_assert(repl__span_is(context->principal.name, "ANONYMOUS"));
    return strcmp(context->listener->name, "INSIDE") == 0;
}

TEST(the_authorizer_sees_the_listener_the_principal_and_the_action)
{
    int32_t number = 11;
    repl__authorizer authorizer = {admit_all, allow_inside};
    start();
    the.server.authorizer = &authorizer;
    for (int i = 0; i < LISTENER_COUNT; i++)
        repl__listener_add(&the.listeners[i], &metadata, &number);
    ck_assert_int_eq(ask(INSIDE), 11);
    ck_assert_int_eq(ask(OUTSIDE), -1);
    ck_assert_uint_eq(the.server.denials, 1);
    ck_assert_int_eq(the.asked.operation, REPL__ACL_DESCRIBE);
    ck_assert_int_eq(the.asked.resource_type, REPL__RESOURCE_CLUSTER);
    ck_assert(repl__span_is(the.asked.resource_name, "kafka-cluster"));
    finish();
}
