#include "net/client.h"
#include "net/metadata_client.h"
#include "protocol/api_versions.h"
#include "support/puppet.h"
#include "support/test.h"

typedef struct question {
    repl__call call;
    int answers, failures;
    repl_error failure;
    bool frees_client;
} question;

static world *near, *far;
static net *n;
static puppet *server;
static repl__client *client;

static int write_question(repl__call *call, repl_output *out, repl_error *err)
{
    return repl__call_encode(call, &(repl__metadata_request){0}, out, err);
}

static void done(repl__call *call, const void *response, const repl_error *failure)
{
    question *self = REPL__OWNER(call, question, call);
    self->answers += response != NULL;
    self->failures += failure != NULL;
    if (failure)
        self->failure = *failure;
    if (self->frees_client) {
        repl__client_free(client);
        client = NULL;
    }
}

static void ask(question *q)
{
    q->call.api = &repl__metadata_api;
    q->call.write = write_question;
    q->call.done = done;
    OK(repl__enter(near->engine, ERR));
    repl__client_submit(client, &q->call);
    repl__leave(near->engine, 0);
}

static void answer(void)
{
    puppet_answer(puppet_expect(server, &repl__metadata_api), &(repl__metadata_response){0});
    net_run(n);
}

static void expect_failure(const question *q, int code, const char *text)
{
    ck_assert_int_eq(q->failures, 1);
    FAILS(repl__error_copy(ERR, &q->failure), code, text);
}

static void start(void)
{
    near = world_new(1, 0);
    far = world_new(2, 0);
    n = net_new(3);
    net_join(n, near);
    net_set_piece_bytes(n, 5);
    server = puppet_new(n, far, 1);
    OK(repl__client_new(near->engine, &(repl__address){"server", 1}, &client, ERR));
}

static void finish(void)
{
    repl__client_free(client);
    puppet_free(server);
    net_free(n);
    world_free(near);
    world_free(far);
}

TEST(calls_go_one_at_a_time_at_the_highest_shared_version)
{
    start();
    server->capped_api = &repl__metadata_api;
    server->capped_version = 8;
    question first = {0};
    question second = {.call = {.max_version = 5}};
    ask(&first);
    ask(&second);
    ck_assert_int_eq(puppet_expect(server, &repl__metadata_api)->header.version, 8);
    answer();
    ck_assert(first.answers == 1 && !second.answers);
    ck_assert_int_eq(puppet_expect(server, &repl__metadata_api)->header.version, 5);
    answer();
    question third = {.call = {.min_version = 9}};
    ask(&third);
    expect_failure(&third, REPL_EUNSUPPORTED, "server:1: the server has Metadata versions 0 to 8");
    finish();
}

TEST(an_old_server_is_asked_for_its_versions_again)
{
    start();
    server->capped_api = &repl__api_versions_api;
    server->capped_version = 1;
    question q = {0};
    ask(&q);
    answer();
    ck_assert(q.answers == 1 && server->connections_so_far == 1);
    finish();
}

TEST(a_timeout_fails_the_call_in_flight_and_the_next_gets_a_new_connection)
{
    start();
    question first = {.call = {.timeout_ms = 700}};
    question second = {0};
    ask(&first);
    ask(&second);
    net_advance(n, 699);
    ck_assert_int_eq(first.failures, 0);
    net_advance(n, 1);
    expect_failure(&first, REPL_ETIMEDOUT, "Metadata was not answered in 700 ms");
    answer();
    ck_assert(second.answers == 1 && server->connections_so_far == 2);
    finish();
}

TEST(a_dead_server_is_dialed_less_and_less_often)
{
    start();
    repl__client_move(client, &(repl__address){"server", 2});
    question q = {0};
    for (int ms = 0; ms < 10000; ms += 10) {
        ask(&q);
        net_advance(n, 10);
    }
    ck_assert(q.failures >= 11 && q.failures <= 18);
    ck_assert_str_eq(q.failure.message, "server:2: connection refused");
    finish();
}

TEST(a_response_to_another_request_fails_the_call)
{
    start();
    question q = {0};
    ask(&q);
    puppet_expect(server, &repl__metadata_api)->header.correlation_id++;
    answer();
    expect_failure(&q, REPL_EPROTOCOL, "it answers request");
    finish();
}

TEST_LOOP(done_may_free_the_client, 2)
{
    start();
    question first = {.frees_client = true};
    question second = {0};
    if (_i)
        repl__client_move(client, &(repl__address){"server", 2});
    ask(&first);
    ask(&second);
    if (!_i)
        answer();
    net_run(n);
    ck_assert(!client && !repl__call_pending(&second.call) && !second.answers && !second.failures);
    ck_assert_uint_eq(net_open_pipes(n), 0);
    finish();
}

static void count_found(void *owner, const repl__metadata_response *response)
{
    (void)response;
    ++*(int *)owner;
}

TEST(the_finder_outlives_its_bootstrap_servers_and_creates_no_topic)
{
    start();
    static const repl__metadata_client_hooks hooks = {.found = count_found};
    puppet *other = puppet_new(n, far, 5);
    int found = 0;
    repl__metadata_client *metadata_client = NULL;
    FAILS(repl__metadata_client_new(near->engine, "a:1,b", false, 1000, &hooks, &found,
                                    &metadata_client, ERR),
          REPL_EINVAL, "\"b\" is not HOST:PORT");
    OK(repl__metadata_client_new(near->engine, "dead:9, a:1", false, 1000, &hooks, &found,
                                 &metadata_client, ERR));
    OK(repl__metadata_client_add_topic(metadata_client, "t", ERR));
    OK(repl_engine_tick(near->engine, ERR));
    puppet_request *request = puppet_expect(server, &repl__metadata_api);
    const repl__metadata_request *asked = request->body;
    ck_assert(asked->topics.count == 1 && !asked->allow_auto_creation);
    repl__broker_endpoint broker = {7, repl__span_of("other"), 5, {0}};
    puppet_answer(request, &(repl__metadata_response){.brokers = {&broker, 1}});
    net_run(n);
    ck_assert(found == 1 && repl__metadata_client_broker(metadata_client, 7)->port == 5);
    repl__metadata_client_move_on(metadata_client);
    puppet_hang_up(puppet_expect(other, &repl__metadata_api));
    puppet_free(server);
    server = other;
    repl__metadata_client_remove_topic(metadata_client, "t");
    asked = puppet_expect(server, &repl__metadata_api)->body;
    ck_assert(asked->topics.items && !asked->topics.count);
    repl__metadata_client_free(metadata_client);
    finish();
}

static const repl__metadata_client_hooks counting = {.found = count_found};

/* The server is the only bootstrap server, and lists itself before the other broker, if any. */
static void list_brokers(puppet_request *request, size_t count)
{
    repl__broker_endpoint brokers[] = {{1, repl__span_of("a"), 1, {0}},
                                       {2, repl__span_of("b"), 2, {0}}};
    puppet_answer(request, &(repl__metadata_response){.brokers = {brokers, count}});
}

static repl__metadata_client *meet_brokers(size_t count, int *found)
{
    repl__metadata_client *made = NULL;
    OK(repl__metadata_client_new(near->engine, "a:1", false, 1000, &counting, found, &made, ERR));
    OK(repl_engine_tick(near->engine, ERR));
    list_brokers(puppet_expect(server, &repl__metadata_api), count);
    net_run(n);
    return made;
}

TEST_LOOP(metadata_is_asked_of_another_server_if_one_is_silent_and_there_is_another, 2)
{
    start();
    puppet *other = puppet_new(n, far, 2);
    int found = 0;
    repl__metadata_client *metadata_client = meet_brokers(_i ? 2 : 1, &found);
    puppet_expect(server, &repl__metadata_api);
    net_advance(n, REPL__SILENCE_MS + 100);
    ck_assert_int_eq(puppet_waiting(other, &repl__metadata_api) != NULL, _i);
    ck_assert_int_eq(puppet_waiting(server, &repl__metadata_api) != NULL, !_i);
    ck_assert_uint_eq(server->connections_so_far, 1);
    repl__metadata_client_free(metadata_client);
    puppet_free(other);
    finish();
}

static bool lets_one_piece_in(void *context, world *from, world *to)
{
    (void)to;
    bool *is_due = context;
    bool passes = from == near || *is_due;
    *is_due &= from == near;
    return passes;
}

TEST(a_slow_link_that_delivers_is_not_left)
{
    start();
    puppet *other = puppet_new(n, far, 2);
    int found = 0;
    repl__metadata_client *metadata_client = meet_brokers(2, &found);
    puppet_request *request = puppet_expect(server, &repl__metadata_api);
    bool is_due = false;
    net_set_gate(n, lets_one_piece_in, &is_due);
    list_brokers(request, 2);
    int64_t waited_ms = 0;
    for (; found < 2 && waited_ms < 30000; waited_ms += 500) {
        is_due = true;
        net_advance(n, 500);
    }
    net_set_gate(n, NULL, NULL);
    ck_assert(found == 2 && waited_ms > 2 * (int64_t)REPL__SILENCE_MS);
    ck_assert_uint_eq(other->connections_so_far, 0);
    repl__metadata_client_free(metadata_client);
    puppet_free(other);
    finish();
}

TEST(servers_that_are_all_slow_to_answer_are_given_longer)
{
    start();
    puppet *servers[] = {server, puppet_new(n, far, 2)};
    int found = 0;
    repl__metadata_client *metadata_client = meet_brokers(2, &found);
    for (int turn = 0; turn < 4; turn++) {
        puppet *asked = servers[turn > 0];
        puppet_expect(asked, &repl__metadata_api);
        net_advance(n, REPL__SILENCE_MS + 500);
        puppet_request *request = puppet_waiting(asked, &repl__metadata_api);
        ck_assert_int_eq(request != NULL, turn > 0);
        if (request)
            list_brokers(request, 2);
        net_run(n);
    }
    ck_assert_int_eq(found, 4);
    repl__metadata_client_free(metadata_client);
    puppet_free(servers[1]);
    finish();
}
