/* Idempotent producers that speak the wire protocol with acks=all and retry for ever, and for each
 * partition a transaction coordinator that appends through the leader's log, as a host may. */
#include <string.h>

#include "base/engine.h"
#include "base/kafka_errors.h"
#include "net/client.h"
#include "protocol/produce.h"
#include "sim/sim.h"

#define PRODUCERS (2 * PARTITIONS)
#define MOST_BATCH_RECORDS 4
#define MOST_BATCH_BYTES 2048

typedef struct batch {
    uint8_t bytes[MOST_BATCH_BYTES];
    size_t length; /* 0 if there is none. */
    record_id first;
    uint32_t count;
} batch;

typedef struct producer {
    sim *sim;
    repl__call call;
    repl__client *client;
    int32_t partition, epoch, sequence, believed_leader;
    record_id next;
    batch pending;
} producer;

typedef struct transaction {
    record_id next;
    int batches_left;
    int32_t marker_epoch; /* The leader epoch under which the marker was last sent. */
    int promotions;       /* Two leaders that were promoted in turn may have the same epoch. */
    int64_t marker_offset;
    bool open;
} transaction;

static struct {
    producer senders[PRODUCERS];
    transaction transactions[PARTITIONS];
    uint32_t next_transaction;
} all;

static void build(sim *s, batch *out, record_id first, int32_t epoch, int32_t sequence)
{
    static const int32_t codecs[] = {REPL_CODEC_NONE, REPL_CODEC_NONE, REPL_CODEC_LZ4};
    uint32_t flags = first.producer >= FIRST_TRANSACTION ? REPL_BATCH_TRANSACTIONAL : 0;
    repl_builder *builder = NULL;
    const uint8_t *bytes = NULL;
    OK(repl_builder_new(s->clients->engine, codecs[sim_random(s, 3)], &builder, ERR));
    OK(repl_builder_set_producer(builder, first.producer, epoch, sequence, flags, ERR));
    *out = (batch){.first = first, .count = 1 + (uint32_t)sim_random(s, MOST_BATCH_RECORDS)};
    for (record_id id = first; id.number < first.number + out->count; id.number++) {
        uint8_t value[300] = {0};
        uint32_t key = key_of(id);
        repl_record record = {.size = sizeof record,
                              .key = (const uint8_t *)&key,
                              .key_length = sizeof key,
                              .value = memcpy(value, &id, sizeof id),
                              .value_length = sizeof id + sim_random(s, sizeof value - sizeof id)};
        OK(repl_builder_add(builder, &record, ERR));
    }
    OK(repl_builder_finish(builder, &bytes, &out->length, ERR));
    memcpy(out->bytes, bytes, out->length);
    repl_builder_free(builder);
}

static int write_request(repl__call *call, repl_output *out, repl_error *err)
{
    producer *p = REPL__OWNER(call, producer, call);
    repl__produce_request_partition partition = {
        p->partition, {.data = p->pending.bytes, .length = p->pending.length}};
    repl__produce_request_topic topic = {repl__span_of(TOPIC), p->sim->topic_id, {&partition, 1}};
    repl__produce_request request = {.acks = -1, .timeout_ms = 500, .topics = {&topic, 1}};
    return repl__call_encode(call, &request, out, err);
}

static void on_response(repl__call *call, const void *response, const repl_error *failure)
{
    (void)failure;
    producer *p = REPL__OWNER(call, producer, call);
    const repl__produce_response *answer = response;
    const repl__produce_response_partition *result =
        answer ? answer->topics.items[0].partitions.items : NULL;
    /* Otherwise only a deposed leader can say so, and the batch is sent again as it is. */
    bool may_be_forgotten = !history_holds(p->sim, p->partition) || p->sim->policy == EXPIRE ||
                            p->sim->policy == TIER_AND_EXPIRE;
    if (result && result->error == KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER && may_be_forgotten)
        build(p->sim, &p->pending, p->next, ++p->epoch, p->sequence = 0);
    if (!result || result->error) {
        sim_count(PATH_RETRIED);
        /* Some go on sending to a deposed leader for a while. */
        if (!sim_one_in(p->sim, 4))
            p->believed_leader = p->sim->partitions[p->partition].leader;
        return;
    }
    sim_count(PATH_ACKNOWLEDGED);
    for (uint32_t i = 0; i < p->pending.count; i++, p->next.number++, p->sequence++)
        history_claim(p->sim, p->partition, result->base_offset + i, p->next, "an acknowledgement");
    p->pending.length = 0;
}

static repl__address address_of(int32_t node_id)
{
    return (repl__address){.host = "node", .port = FIRST_PORT + (node_id < 0 ? 0 : node_id)};
}

static void open_producers(sim *s)
{
    memset(&all, 0, sizeof all);
    all.next_transaction = FIRST_TRANSACTION;
    for (uint32_t i = 0; i < PRODUCERS; i++) {
        producer *p = &all.senders[i];
        repl__address first = address_of(0);
        *p = (producer){.sim = s, .partition = (int32_t)(i % PARTITIONS), .next = {i, 0}};
        p->call =
            (repl__call){.api = &repl__produce_api, .write = write_request, .done = on_response};
        OK(repl__client_new(s->clients->engine, &first, &p->client, ERR));
    }
}

static void close_producers(sim *s)
{
    (void)s;
    for (int i = 0; i < PRODUCERS; i++)
        repl__client_free(all.senders[i].client);
}

static void step_producer(sim *s, producer *p)
{
    if (repl__call_pending(&p->call) || !sim_one_in(s, 8))
        return;
    if (!p->pending.length && !s->calm)
        build(s, &p->pending, p->next, p->epoch, p->sequence);
    if (!p->pending.length)
        return;
    repl__address leader = address_of(p->believed_leader);
    OK(repl__enter(s->clients->engine, ERR));
    repl__client_move(p->client, &leader);
    repl__client_submit(p->client, &p->call);
    repl__leave(s->clients->engine, 0);
}

static int send_marker(repl_log *log, uint32_t id, int64_t *offset)
{
    uint32_t flags = is_aborted((record_id){id, 0}) ? 0 : REPL_MARKER_COMMIT;
    return repl_log_append_marker(log, id, 0, 0, flags, offset, NULL);
}

/* Data goes to any node that believes it leads. */
static void send_data(sim *s, int32_t partition, transaction *t)
{
    const partition_state *state = &s->partitions[partition];
    node *n = &s->nodes[state->replicas[sim_random(s, (uint64_t)state->replica_count)]];
    batch data;
    if (!node_leads(n, partition) || node_disk_has_stopped(n))
        return;
    build(s, &data, t->next, 0, (int32_t)t->next.number);
    if (repl_log_append(node_log(n, partition), data.bytes, data.length, NULL, NULL) == 0 &&
        n->id != s->partitions[partition].leader)
        sim_count(PATH_DEPOSED_APPEND);
    t->next.number += data.count;
    t->batches_left--;
}

static void step_transaction(sim *s, int32_t partition, transaction *t)
{
    const partition_state *state = &s->partitions[partition];
    record_id found;
    if (!t->open && !s->calm)
        *t = (transaction){.next = {all.next_transaction++, 0},
                           .batches_left = 1 + (int)sim_random(s, 3),
                           .marker_epoch = -1,
                           .open = true};
    if (!t->open || state->leader < 0)
        return;
    node *leader = &s->nodes[state->leader];
    if (t->promotions != s->promotions)
        t->marker_epoch = -1;
    t->promotions = s->promotions;
    if (t->batches_left > 0) {
        send_data(s, partition, t);
    } else if (t->marker_epoch != state->leader_epoch) {
        if (node_leads(leader, partition) &&
            leader->views[partition].info.leader_epoch == state->leader_epoch &&
            send_marker(node_log(leader, partition), t->next.producer, &t->marker_offset) == 0)
            t->marker_epoch = state->leader_epoch;
    } else if (history_at(s, partition, t->marker_offset, &found) &&
               found.producer == t->next.producer) {
        sim_count(is_aborted(found) ? PATH_ABORTED : PATH_COMMITTED);
        t->open = false;
    } else if (!history_holds(s, partition)) {
        /* A replica with another history may have claimed the marker's offset since. */
        t->open = leader->views[partition].info.high_watermark <= t->marker_offset;
    }
}

/* An unclean election can take away a marker that was committed. An operator would send it again.
 * Only some replicas may notice, if the others have compacted or dropped the transaction's data.
 */
static void end_hanging_transaction(sim *s, int32_t partition)
{
    const partition_state *state = &s->partitions[partition];
    if (state->leader < 0 || !node_leads(&s->nodes[state->leader], partition))
        return;
    const node *leader = &s->nodes[state->leader];
    bool hangs = false;
    for (int i = 0; i < state->replica_count; i++) {
        const repl_log_info *info = &s->nodes[state->replicas[i]].views[partition].info;
        hangs |=
            info->stable_offset < info->high_watermark && info->high_watermark == info->end_offset;
    }
    if (hangs)
        for (uint32_t id = FIRST_TRANSACTION; id < all.next_transaction; id++)
            (void)send_marker(node_log(leader, partition), id, NULL);
}

static void step(sim *s)
{
    if (repl__uuid_is_zero(&s->topic_id))
        return;
    for (int i = 0; i < PRODUCERS; i++)
        step_producer(s, &all.senders[i]);
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        transaction *t = &all.transactions[partition];
        if (sim_one_in(s, 5))
            step_transaction(s, partition, t);
        else if (s->calm && !t->open && !history_holds(s, partition) && sim_one_in(s, 100))
            end_hanging_transaction(s, partition);
    }
}

static bool is_idle(sim *s)
{
    (void)s;
    for (int i = 0; i < PRODUCERS; i++)
        if (all.senders[i].pending.length || all.transactions[i % PARTITIONS].open)
            return false;
    return true;
}

const workload producers_workload = {
    .open = open_producers, .step = step, .is_idle = is_idle, .close = close_producers};
