/* Two transactional producers, of versions 1 and 2. A transaction puts its number in each partition
 * of LEDGER, and may commit an offset for the group. Now and then a producer stalls until its
 * transaction times out, or starts afresh in the middle of one. */
#include <string.h>

#include "protocol/create_topics.h"
#include "protocol/init_producer_id.h"
#include "protocol/produce.h"
#include "protocol/txn_coordinator.h"
#include "sim/offsets.h"

#define PRODUCERS 2
#define MOST_TRANSACTIONS 1024
#define TXN_TIMEOUT_MS 2000
#define MOST_STALL_MS 3000

typedef enum stage {
    CREATE,
    INIT,
    IDLE,
    ADD_PARTITION, /* Only version 1 has the two additions. */
    PRODUCE,
    ADD_OFFSETS,
    COMMIT_OFFSET,
    END
} stage;

typedef struct producer {
    caller caller;
    int version;
    stage stage;
    int64_t id;
    int16_t epoch;
    int32_t sequences[PARTITIONS];
    int32_t partition;
    /* Leader epochs, as the node that was asked had them: for the last batch that was sent, and for
     * the last that was taken. */
    int32_t asked_epoch, taken_epochs[PARTITIONS];
    uint32_t number; /* Of its transaction. */
    bool commits;
    /* A request got no answer. Under version 1 it could become part of the next transaction, unless
     * the epoch is raised. */
    bool is_in_doubt;
    offset_commit *commit;
    int64_t stalled_until_ms;
} producer;

static struct {
    producer producers[PRODUCERS];
    txn_outcome outcomes[MOST_TRANSACTIONS];
    uint32_t count;
} all;

static producer *producer_of(repl__call *call)
{
    return REPL__OWNER(call, producer, caller.call);
}

/* Whatever the nodes' policy is, this topic keeps all its records on their disks. */
static int write_create(repl__call *call, repl_output *out, repl_error *err)
{
    const sim *s = producer_of(call)->caller.sim;
    repl__creatable_config configs[] = {
        {repl__span_of("cleanup.policy"), repl__span_of("delete")},
        {repl__span_of("retention.bytes"), repl__span_of("-1")},
        {repl__span_of("remote.storage.enable"), repl__span_of("false")}};
    repl__creatable_topic topic = {.name = repl__span_of(LEDGER),
                                   .partition_count = PARTITIONS,
                                   .replication_factor = s->replication_factor,
                                   .configs = {configs, REPL__COUNT(configs)}};
    repl__create_topics_request request = {.topics = {&topic, 1}, .timeout_ms = 800};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_create(repl__call *call, const void *response)
{
    (void)call;
    int16_t error = ((const repl__create_topics_response *)response)->topics.items->error;
    return (int16_t)(error == KAFKA_TOPIC_ALREADY_EXISTS ? 0 : error);
}

static int16_t take_epoch(producer *p, int16_t error, int64_t id, int16_t epoch)
{
    if (!error && id >= 0) {
        p->id = id;
        p->epoch = epoch;
        p->is_in_doubt = false;
        memset(p->sequences, 0, sizeof p->sequences);
    }
    return error;
}

static int write_init(repl__call *call, repl_output *out, repl_error *err)
{
    const producer *p = producer_of(call);
    repl__init_producer_id_request request = {repl__span_of(p->caller.name), TXN_TIMEOUT_MS, p->id,
                                              p->epoch};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_init(repl__call *call, const void *response)
{
    const repl__init_producer_id_response *answer = response;
    return take_epoch(producer_of(call), answer->error, answer->producer_id,
                      answer->producer_epoch);
}

static int write_add_partition(repl__call *call, repl_output *out, repl_error *err)
{
    producer *p = producer_of(call);
    repl__txn_topic topic = {repl__span_of(LEDGER), {&p->partition, 1}};
    repl__add_partitions_request request = {
        .only = {repl__span_of(p->caller.name), p->id, p->epoch, false, {&topic, 1}}};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_add_partition(repl__call *call, const void *response)
{
    (void)call;
    return ((const repl__add_partitions_response *)response)->topics.items->partitions.items->error;
}

static int32_t epoch_at(const producer *p, int32_t node_id)
{
    repl_meta_partition seen;
    return partition_seen_by(&p->caller.sim->nodes[node_id], LEDGER, p->partition, &seen)
               ? seen.leader_epoch
               : -1;
}

static int write_produce(repl__call *call, repl_output *out, repl_error *err)
{
    producer *p = producer_of(call);
    p->asked_epoch = epoch_at(p, p->caller.asked);
    repl_builder *builder = NULL;
    repl_record record = {.size = sizeof record,
                          .value = (const uint8_t *)&p->number,
                          .value_length = sizeof p->number};
    repl__produce_request_partition partition = {p->partition};
    OK(repl_builder_new(p->caller.sim->clients->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_set_producer(builder, p->id, p->epoch, p->sequences[p->partition],
                                 REPL_BATCH_TRANSACTIONAL, ERR));
    OK(repl_builder_add(builder, &record, ERR));
    OK(repl_builder_finish(builder, &partition.records.data, &partition.records.length, ERR));
    repl__produce_request_topic topic = {repl__span_of(LEDGER), .partitions = {&partition, 1}};
    repl__produce_request request = {repl__span_of(p->caller.name), -1, 500, {&topic, 1}};
    int rc = repl__call_encode(call, &request, out, err);
    repl_builder_free(builder);
    return rc;
}

static int16_t read_produce(repl__call *call, const void *response)
{
    producer *p = producer_of(call);
    int16_t error =
        ((const repl__produce_response *)response)->topics.items->partitions.items->error;
    if (!error) {
        p->taken_epochs[p->partition] = epoch_at(p, p->caller.asked);
        p->sequences[p->partition++]++;
    }
    /* Unlike a real client, this one goes back to a leader older than one that it has used. */
    if (error == KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER && history_holds(p->caller.sim, OTHER_TOPICS) &&
        p->asked_epoch < p->taken_epochs[p->partition])
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    return error;
}

static int write_add_offsets(repl__call *call, repl_output *out, repl_error *err)
{
    const producer *p = producer_of(call);
    repl__add_offsets_request request = {repl__span_of(p->caller.name), p->id, p->epoch,
                                         repl__span_of(GROUP)};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_add_offsets(repl__call *call, const void *response)
{
    (void)call;
    return ((const repl__add_offsets_response *)response)->error;
}

static int write_offset(repl__call *call, repl_output *out, repl_error *err)
{
    producer *p = producer_of(call);
    sim *s = p->caller.sim;
    repl__txn_offset_commit_request request = {repl__span_of(p->caller.name),
                                               repl__span_of(GROUP),
                                               p->id,
                                               p->epoch,
                                               -1,
                                               repl__span_of("")};
    int32_t partition = 0;
    if (!groups_lend_member(s, &request, &partition))
        partition = (int32_t)sim_random(s, PARTITIONS);
    p->commit = offsets_send(s, partition, &all.outcomes[p->number]);
    request.topics = (repl__offset_commit_topic_array){&p->commit->topic, 1};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_offset(repl__call *call, const void *response)
{
    return offsets_read_answer(producer_of(call)->caller.sim, producer_of(call)->commit, response);
}

static int write_end(repl__call *call, repl_output *out, repl_error *err)
{
    const producer *p = producer_of(call);
    repl__end_txn_request request = {repl__span_of(p->caller.name), p->id, p->epoch, p->commits};
    all.outcomes[p->number].may_commit = p->commits;
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_end(repl__call *call, const void *response)
{
    producer *p = producer_of(call);
    const repl__end_txn_response *answer = response;
    if (!answer->error && p->commits) {
        all.outcomes[p->number].committed_ms = p->caller.sim->now_ms;
        sim_count(p->version == 1 ? PATH_TXN_1_COMMITTED : PATH_TXN_2_COMMITTED);
    }
    return take_epoch(p, answer->error, p->version == 1 ? -1 : answer->producer_id,
                      answer->producer_epoch);
}

/* By stage, and by version where the two differ. */
static const exchange exchanges[][2] = {
    [CREATE] = {{&repl__create_topics_api, 7, write_create, read_create}},
    [INIT] = {{&repl__init_producer_id_api, 5, write_init, read_init}},
    [ADD_PARTITION] = {{&repl__add_partitions_api, 3, write_add_partition, read_add_partition}},
    [PRODUCE] = {{&repl__produce_api, 11, write_produce, read_produce},
                 {&repl__produce_api, 12, write_produce, read_produce}},
    [ADD_OFFSETS] = {{&repl__add_offsets_api, 4, write_add_offsets, read_add_offsets}},
    [COMMIT_OFFSET] = {{&repl__txn_offset_commit_api, 4, write_offset, read_offset},
                       {&repl__txn_offset_commit_api, 5, write_offset, read_offset}},
    [END] = {{&repl__end_txn_api, 4, write_end, read_end},
             {&repl__end_txn_api, 5, write_end, read_end}},
};

static stage next_stage(producer *p)
{
    if (p->stage == END)
        return p->is_in_doubt ? INIT : IDLE;
    if (p->stage != IDLE && p->stage != PRODUCE)
        return p->stage + 1;
    if (p->partition < PARTITIONS)
        return p->version == 1 ? ADD_PARTITION : PRODUCE;
    if (sim_one_in(p->caller.sim, 3))
        return END;
    return p->version == 1 ? ADD_OFFSETS : COMMIT_OFFSET;
}

static void start_afresh(producer *p)
{
    p->stage = INIT;
    p->id = p->epoch = -1;
}

static void on_done(caller *c, int16_t error)
{
    producer *p = REPL__OWNER(c, producer, caller);
    p->is_in_doubt |= error == NO_ANSWER || error == KAFKA_REQUEST_TIMED_OUT;
    if (!error) {
        p->stage = next_stage(p);
    } else if (is_retriable(error) || p->stage == CREATE) {
        return;
    } else if (error == KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER && history_holds(c->sim, OTHER_TOPICS)) {
        sim_fail(c->sim, "requests get proper answers", "%s is out of sequence", c->name);
    } else if (p->stage == INIT || p->stage == END) {
        sim_count(PATH_TXN_FENCED);
        start_afresh(p);
    } else {
        p->is_in_doubt = true;
        p->commits = false;
        p->stage = END;
    }
}

static void begin(sim *s, producer *p)
{
    ck_assert_uint_lt(all.count, MOST_TRANSACTIONS);
    p->number = all.count++;
    all.outcomes[p->number].committed_ms = NEVER;
    p->partition = 0;
    p->commits = !sim_one_in(s, 4);
    p->stage = next_stage(p);
    sim_trace(s, "%s begins transaction %u in epoch %d", p->caller.name, p->number, p->epoch);
}

static void ask(sim *s, producer *p)
{
    const exchange *e = &exchanges[p->stage][p->version - 1];
    e = e->api ? e : exchanges[p->stage];
    const node *any = &s->nodes[sim_random(s, (uint64_t)s->member_count)];
    repl_meta_partition seen;
    if (p->stage == CREATE)
        caller_ask(&p->caller, any->id, e);
    else if (p->stage == COMMIT_OFFSET)
        caller_ask_coordinator(&p->caller, REPL__COORDINATOR_GROUP, e);
    else if (p->stage != PRODUCE)
        caller_ask_coordinator(&p->caller, REPL__COORDINATOR_TRANSACTION, e);
    else if (partition_seen_by(any, LEDGER, p->partition, &seen) && seen.leader >= 0)
        caller_ask(&p->caller, seen.leader, e);
}

/* After a loss, its topic or its id may be gone for good. */
static bool has_finished(const sim *s, const producer *p)
{
    return s->calm && (p->stage == IDLE || !history_holds(s, OTHER_TOPICS));
}

static void step_producer(sim *s, producer *p)
{
    if (repl__call_pending(&p->caller.call) || s->now_ms < p->stalled_until_ms ||
        has_finished(s, p) || !sim_one_in(s, 5))
        return;
    if (p->stage == IDLE)
        begin(s, p);
    else if (!s->calm && sim_one_in(s, 150))
        p->stalled_until_ms = s->now_ms + (int64_t)sim_random(s, MOST_STALL_MS);
    else if (!s->calm && p->stage > IDLE && sim_one_in(s, 80))
        start_afresh(p);
    else
        ask(s, p);
}

static void step(sim *s)
{
    for (int i = 0; i < PRODUCERS && !repl__uuid_is_zero(&s->topic_id); i++)
        step_producer(s, &all.producers[i]);
}

static repl_log *ledger_log(const sim *s, int32_t partition, int32_t node_id)
{
    repl_log *log = NULL;
    const node *n = &s->nodes[node_id];
    if (n->state == NODE_RUNNING)
        (void)repl_store_get(repl_node_store(n->handle), LEDGER, partition, &log, NULL);
    return log;
}

static bool is_idle(sim *s)
{
    for (int i = 0; i < PRODUCERS; i++)
        if (!has_finished(s, &all.producers[i]))
            return false;
    return true;
}

/* Counts each transaction's records in a replica, as a read_committed consumer would. False if the
 * log is busy, or has an open transaction. */
static bool count_records(repl_log *log, uint8_t counts[MOST_TRANSACTIONS])
{
    repl_log_info info = {.size = sizeof info};
    repl_record record = {.size = sizeof record};
    if (!log || repl_log_describe(log, &info, NULL) || info.stable_offset != info.end_offset)
        return false;
    int rc = 0;
    for (int64_t offset = 0;
         !(rc = repl_log_read_record(log, &offset, REPL_READ_COMMITTED, &record, ERR));) {
        uint32_t number = 0;
        memcpy(&number, record.value, sizeof number);
        counts[number]++;
    }
    ck_assert_msg(rc == REPL_EEND || rc == REPL_EAGAIN, "%s", test_error.message);
    return rc == REPL_EEND;
}

/* The first replica settles the outcomes that were unknown, and all others must then agree. */
static void check_counts(sim *s, int32_t partition, const uint8_t *counts)
{
    for (uint32_t number = 0; number < all.count; number++) {
        txn_outcome *outcome = &all.outcomes[number];
        if (counts[number] > outcome->may_commit ||
            (!counts[number] && outcome->committed_ms != NEVER))
            sim_fail(s, "transactions are whole",
                     "partition %d shows %d records of transaction %u, which %s", partition,
                     counts[number], number, outcome->may_commit ? "committed" : "did not commit");
        outcome->may_commit = counts[number];
        if (counts[number] && outcome->committed_ms == NEVER)
            outcome->committed_ms = s->now_ms;
    }
}

static bool has_checked_ledger(sim *s)
{
    repl_meta_partition state;
    if (!cluster_has_settled(s))
        return false;
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        if (!partition_seen_by(s->controller, LEDGER, partition, &state))
            sim_fail(s, "metadata survives", LEDGER " is gone");
        for (uint32_t i = 0; i < state.replica_count; i++) {
            uint8_t counts[MOST_TRANSACTIONS] = {0};
            if (!count_records(ledger_log(s, partition, state.replicas[i]), counts))
                return false;
            check_counts(s, partition, counts);
        }
    }
    return true;
}

static void check_end(sim *s)
{
    if (history_holds(s, OTHER_TOPICS))
        sim_run_until(s, has_checked_ledger, "no transaction is open");
}

static void open_producers(sim *s)
{
    static const char *const names[PRODUCERS] = {"version 1", "version 2"};
    memset(&all, 0, sizeof all);
    for (int i = 0; i < PRODUCERS; i++)
        all.producers[i] = (producer){{s, names[i], on_done}, i + 1, CREATE, -1, -1};
}

static void close_producers(sim *s)
{
    (void)s;
    for (int i = 0; i < PRODUCERS; i++)
        caller_close(&all.producers[i].caller);
}

const workload transactions_workload = {
    .needs = HAS_CONTROLLER,
    .open = open_producers,
    .step = step,
    .is_idle = is_idle,
    .check_end = check_end,
    .close = close_producers,
};
