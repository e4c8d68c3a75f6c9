#include "txn_producer.h"

#include "broker/coordinators.h"
#include "protocol/find_coordinator.h"
#include "protocol/init_producer_id.h"

static void start_site(site *s)
{
    site_set(s, "transaction.state.log.num.partitions", "1");
    site_set(s, "offsets.topic.num.partitions", "1");
    OK(site_start(s, REPL_NODE_STANDALONE, NULL));
}

site *txn_site(rig *r)
{
    site *s = site_new(r, 1);
    start_site(s);
    OK(repl_node_add_topic(s->node, "t", 1, ERR));
    net_run(r->n);
    return s;
}

void txn_fail_over(site *s, txn_producer *p)
{
    site_cut_power(s);
    start_site(s);
    net_advance(s->rig->n, 10);
    p->g = guest_new(s);
}

void txn_plant(site *s, const char *name, repl__txn_value value)
{
    repl__buffer bytes = repl__buffer_on(&s->rig->clients->engine->env.mem);
    size_t key_length = 0;
    OK(repl__keyed_record_write(&repl__txn_schema, &(repl__txn_key){repl__span_of(name)}, 1, &value,
                                &bytes, &key_length, ERR));
    repl_record record = {.size = sizeof record,
                          .timestamp = s->w->wall_ms,
                          .key = bytes.data,
                          .key_length = key_length,
                          .value = bytes.data + key_length,
                          .value_length = bytes.length - key_length};
    OK(repl_builder_set_producer(s->rig->builder, -1, -1, -1, 0, ERR));
    OK(repl_builder_add(s->rig->builder, &record, ERR));
    repl__record_set batch = {0};
    OK(repl_builder_finish(s->rig->builder, &batch.data, &batch.length, ERR));
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(s->node), TXN_TOPIC, 0, &log, ERR));
    OK(repl_log_append(log, batch.data, batch.length, NULL, ERR));
    net_run(s->rig->n);
    repl__buffer_release(&bytes);
}

void txn_await(guest *g, const repl__api *api, int16_t version, void *response)
{
    for (int waited_ms = 0; !guest_receive(g, api, version, response); waited_ms += 10) {
        ck_assert_msg(waited_ms < 10000, "no answer to %s", api->name);
        net_advance(g->rig->n, 10);
    }
}

static void call(const txn_producer *p, const repl__api *api, int16_t version, const void *request,
                 void *response)
{
    guest_send(p->g, api, version, request);
    txn_await(p->g, api, version, response);
}

txn_producer txn_connect(site *s, const char *name, int version)
{
    txn_producer p = {guest_new(s), name, version, -1, -1, 0};
    repl__find_coordinator_request request = {.key = repl__span_of(name),
                                              .key_type = REPL__COORDINATOR_TRANSACTION};
    repl__find_coordinator_response response;
    call(&p, &repl__find_coordinator_api, 3, &request, &response);
    ck_assert(!response.error && response.node_id == 1);
    return p;
}

txn_producer txn_start(site *s, const char *name, int version)
{
    txn_producer p = txn_connect(s, name, version);
    ck_assert_int_eq(txn_init(&p), 0);
    return p;
}

static int take_epoch(txn_producer *p, int16_t error, int64_t id, int16_t epoch)
{
    if (!error && id >= 0)
        *p = (txn_producer){p->g, p->name, p->version, id, epoch, 0};
    return error;
}

int txn_init(txn_producer *p)
{
    repl__init_producer_id_request request = {repl__span_of(p->name), TXN_TIMEOUT_MS, p->id,
                                              p->epoch};
    repl__init_producer_id_response response;
    call(p, &repl__init_producer_id_api, 5, &request, &response);
    return take_epoch(p, response.error, response.producer_id, response.producer_epoch);
}

int txn_add(txn_producer *p, const char *topic)
{
    repl__txn_topic entry = {repl__span_of(topic), {&(int32_t){0}, 1}};
    repl__txn_addition addition = {repl__span_of(p->name), p->id, p->epoch, false, {&entry, 1}};
    repl__add_partitions_response response;
    call(p, &repl__add_partitions_api, p->version == 2 ? 5 : 3,
         &(repl__add_partitions_request){{&addition, 1}, addition}, &response);
    repl__txn_topic_results topics =
        p->version == 2 ? response.transactions.items->topics : response.topics;
    return topics.items->partitions.items->error;
}

int txn_produce(txn_producer *p)
{
    rig *r = p->g->rig;
    OK(repl_builder_set_producer(r->builder, p->id, p->epoch, p->sequence, REPL_BATCH_TRANSACTIONAL,
                                 ERR));
    repl_record record = {.size = sizeof record, .timestamp = r->clients->wall_ms};
    OK(repl_builder_add(r->builder, &record, ERR));
    repl__produce_request_partition partition = {.records = rig_batch(r, 0)};
    repl__produce_request_topic topic = {.name = repl__span_of("t"), .partitions = {&partition, 1}};
    repl__produce_request request = {repl__span_of(p->name), ACKS_ALL, 5000, {&topic, 1}};
    repl__produce_response response;
    call(p, &repl__produce_api, p->version == 2 ? 12 : 11, &request, &response);
    const repl__produce_response_partition *answer = response.topics.items->partitions.items;
    ck_assert(answer->error ? answer->base_offset == -1 : answer->base_offset >= 0);
    p->sequence += !answer->error;
    return answer->error;
}

void txn_write(txn_producer *p)
{
    if (p->version == 1)
        ck_assert_int_eq(txn_add(p, "t"), 0);
    ck_assert_int_eq(txn_produce(p), 0);
}

int txn_end(txn_producer *p, bool commit)
{
    repl__end_txn_request request = {repl__span_of(p->name), p->id, p->epoch, commit};
    repl__end_txn_response response;
    call(p, &repl__end_txn_api, p->version == 2 ? 5 : 4, &request, &response);
    return take_epoch(p, response.error, response.producer_id, response.producer_epoch);
}

repl__described_transaction txn_describe(const txn_producer *p)
{
    repl__span name = repl__span_of(p->name);
    repl__describe_transactions_response response;
    call(p, &repl__describe_transactions_api, 0, &(repl__describe_transactions_request){{&name, 1}},
         &response);
    return *response.transactions.items;
}

void txn_expect_visible(const txn_producer *p, int64_t stable_offset, size_t abort_count, int line)
{
    repl__fetch_request_partition partition;
    repl__codec_init(&repl__fetch_request_partition_layout, &partition);
    partition.max_bytes = 1 << 20;
    repl__fetch_request_topic entry = {.name = repl__span_of("t"), .partitions = {&partition, 1}};
    repl__fetch_request request;
    repl__codec_init(repl__fetch_api.request, &request);
    request.max_bytes = partition.max_bytes;
    request.isolation_level = REPL_READ_COMMITTED;
    request.topics.items = &entry;
    request.topics.count = 1;
    repl__fetch_response response;
    call(p, &repl__fetch_api, 12, &request, &response);
    const repl__fetch_response_partition *found = response.topics.items->partitions.items;
    ck_assert_msg(found->last_stable_offset == stable_offset && found->aborted.count == abort_count,
                  "line %d: stable up to %lld, with %zu aborted", line,
                  (long long)found->last_stable_offset, found->aborted.count);
}
