/* Requests to a node by its id. */
#include "rig.h"

#include "node/node.h"

typedef struct question {
    repl__call call;
    int answers;
    int32_t first_broker_id;
    repl_error failure;
} question;

static int write_question(repl__call *call, repl_output *out, repl_error *err)
{
    return repl__call_encode(call, &(repl__metadata_request){.include_topic_operations = true}, out,
                             err);
}

static void take_answer(repl__call *call, const void *response, const repl_error *failure)
{
    question *self = REPL__OWNER(call, question, call);
    self->answers++;
    if (failure)
        self->failure = *failure;
    else
        self->first_broker_id = ((const repl__metadata_response *)response)->brokers.items->node_id;
}

static int ask(site *s, int32_t node_id, question *q)
{
    *q = (question){
        .call = {.api = &repl__metadata_api, .write = write_question, .done = take_answer}};
    OK(repl__enter(s->w->engine, ERR));
    return repl__leave(s->w->engine,
                       repl__peers_send(&s->node->broker.peers, node_id, &q->call, ERR));
}

static int refuse_all(void *user, repl_conn *conn, uint32_t operation, const char *topic)
{
    (void)user;
    (void)conn;
    (void)operation;
    (void)topic;
    return 0;
}

TEST(a_request_to_this_node_is_answered_with_no_help_from_the_host)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    s->options.authorize = refuse_all;
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
    /* The reply is larger than a connection's first buffer. */
    OK(repl_node_add_topic(s->node, "t", 300, ERR));
    net_run(r->n);
    question q;
    for (int i = 0; i < 2; i++) {
        OK(ask(s, 1, &q));
        ck_assert_int_eq(q.answers, 1);
        ck_assert_int_eq(q.first_broker_id, 1);
    }
    net_run(r->n);
    ck_assert_uint_eq(net_bytes_moved(r->n), 0);
    ck_assert_uint_eq(site_stats(s).connections, 1);
    ck_assert_uint_eq(site_stats(s).denials, 0);
    ck_assert_uint_gt(site_stats(s).sent_bytes, 8192);
    rig_free(r);
}

TEST(a_local_request_that_runs_out_of_memory_fails_once_and_leaks_nothing)
{
    bool has_failed = true;
    for (uint64_t nth = 1; has_failed; nth++) {
        rig *r = rig_new();
        site *s = site_leading(r, 1);
        question q;
        s->w->fail_allocation = s->w->allocations + nth;
        int rc = ask(s, 1, &q);
        has_failed = s->w->allocations >= s->w->fail_allocation;
        s->w->fail_allocation = 0;
        ck_assert_int_eq(q.answers, rc ? 0 : 1);
        ck_assert(q.first_broker_id == 1 || (has_failed && (rc || q.failure.code)));
        rig_free(r);
    }
}

TEST(a_request_to_another_node_follows_its_address)
{
    rig *r = rig_new();
    site *s = site_new(r, 1);
    site *first = site_leading(r, 2);
    site *second = site_leading(r, 3);
    OK(site_start(s, REPL_NODE_HOSTED, NULL));
    question q;
    FAILS(ask(s, 2, &q), REPL_ENOTFOUND, "node 2 has no known address");
    OK(repl_node_set_broker(s->node, 2, "here", first->options.port, NULL, ERR));
    OK(ask(s, 2, &q));
    net_run(r->n);
    ck_assert_int_eq(q.first_broker_id, 2);
    OK(repl_node_set_broker(s->node, 2, "here", second->options.port, NULL, ERR));
    OK(ask(s, 2, &q));
    net_run(r->n);
    ck_assert_int_eq(q.first_broker_id, 3);
    rig_free(r);
}
