/* An admin client that asks any node, one request at a time. It creates, grows, configures, fills
 * and deletes a few topics of its own, whose names it uses again. Where there are elections it also
 * holds some, and moves replicas, also those of TOPIC and of the coordinators. A request that got
 * no answer may take effect at any later time, so the checks keep to what an answer has promised.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/engine.h"
#include "base/kafka_errors.h"
#include "net/client.h"
#include "protocol/alter_configs.h"
#include "protocol/create_partitions.h"
#include "protocol/create_topics.h"
#include "protocol/delete_topics.h"
#include "protocol/elect_leaders.h"
#include "protocol/reassignments.h"
#include "sim/sim.h"

#define TOPICS 2
#define MOST_PARTITIONS 3
#define TIMEOUT_MS 800
#define SETTING "delete.retention.ms"
#define FIRST_VALUE 1000000
#define VALUES 64

typedef struct topic {
    const char *name;
    repl_uuid id;         /* Zeros unless it is known to exist. */
    repl_uuid deleted_id; /* The latest whose deletion was acknowledged. */
    bool is_doomed;       /* A deletion has been sent. */
    int32_t least_partitions;
    /* A bit for each value of SETTING: those that got no answer, and the last that did. */
    uint64_t unanswered_values, promised_value;
    int64_t touched_ms;
} topic;

typedef struct action {
    const repl__api *api;
    int (*write)(repl__call *call, repl_output *out, repl_error *err);
    int16_t (*read)(const void *response); /* Notes what a success promises. */
    sim_path path;
} action;

static struct {
    sim *sim;
    repl__client *client;
    repl__call call;
    topic topics[TOPICS];
    int promotions;
    unsigned next_value;
    /* The request under way. */
    const action *action;
    topic *topic;
    const char *name;
    int32_t number, replicas[REPLICAS];
    size_t replica_count;
    bool is_unclean;
} all;

static int write_create(repl__call *call, repl_output *out, repl_error *err)
{
    bool is_placed = all.sim->topology->offers & HAS_ELECTIONS;
    repl__creatable_topic entry = {.name = repl__span_of(all.name),
                                   .partition_count = 1,
                                   .replication_factor = is_placed ? 2 : -1};
    repl__create_topics_request request = {.topics = {&entry, 1}, .timeout_ms = TIMEOUT_MS};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_create(const void *response)
{
    const repl__created_topic *result =
        ((const repl__create_topics_response *)response)->topics.items;
    if (!result->error)
        all.topic->id = result->id;
    return result->error;
}

static int write_grow(repl__call *call, repl_output *out, repl_error *err)
{
    repl__growing_topic entry = {.name = repl__span_of(all.name), .partition_count = all.number};
    repl__create_partitions_request request = {.topics = {&entry, 1}, .timeout_ms = TIMEOUT_MS};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_grow(const void *response)
{
    int16_t error = ((const repl__create_partitions_response *)response)->topics.items->error;
    if (!error)
        all.topic->least_partitions = all.number;
    return error;
}

static int write_configure(repl__call *call, repl_output *out, repl_error *err)
{
    char value[16];
    snprintf(value, sizeof value, "%d", FIRST_VALUE + all.number);
    repl__alterable_config config = {repl__span_of(SETTING), REPL__CONFIG_SET,
                                     repl__span_of(value)};
    repl__alterable_resource entry = {
        REPL_META_RESOURCE_TOPIC, repl__span_of(all.name), {&config, 1}};
    all.topic->unanswered_values |= UINT64_C(1) << all.number;
    return repl__call_encode(call, &(repl__alter_configs_request){.resources = {&entry, 1}}, out,
                             err);
}

static int16_t read_configure(const void *response)
{
    int16_t error = ((const repl__alter_configs_response *)response)->resources.items->error;
    if (!error) {
        all.topic->promised_value = UINT64_C(1) << all.number;
        all.topic->unanswered_values &= ~all.topic->promised_value;
    }
    return error;
}

/* By id, so that a late one cannot hit the next topic of that name. */
static int write_delete(repl__call *call, repl_output *out, repl_error *err)
{
    repl__deletable_topic entry = {.id = all.topic->id};
    repl__delete_topics_request request = {.topics = {&entry, 1}, .timeout_ms = TIMEOUT_MS};
    all.topic->is_doomed = true;
    return repl__call_encode(call, &request, out, err);
}

static void forget(topic *t)
{
    *t = (topic){.name = t->name,
                 .deleted_id = t->deleted_id,
                 .unanswered_values = t->unanswered_values,
                 .touched_ms = t->touched_ms};
}

static int16_t read_delete(const void *response)
{
    int16_t error = ((const repl__delete_topics_response *)response)->topics.items->error;
    if (!error)
        all.topic->deleted_id = all.topic->id;
    if (!error || error == KAFKA_UNKNOWN_TOPIC_ID)
        forget(all.topic);
    return error;
}

static int write_reassign(repl__call *call, repl_output *out, repl_error *err)
{
    repl__reassignable_partition partition = {
        all.number, {all.replica_count ? all.replicas : NULL, all.replica_count}};
    repl__reassignable_topic entry = {repl__span_of(all.name), {&partition, 1}};
    repl__reassign_request request = {TIMEOUT_MS, true, {&entry, 1}};
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_reassign(const void *response)
{
    const repl__reassign_response *reply = response;
    if (reply->error)
        return reply->error;
    return reply->topics.items->partitions.items->error;
}

static int write_elect(repl__call *call, repl_output *out, repl_error *err)
{
    repl__electable_topic entry = {repl__span_of(all.name), {&all.number, 1}};
    repl__elect_leaders_request request = {all.is_unclean ? REPL__ELECTION_UNCLEAN
                                                          : REPL__ELECTION_PREFERRED,
                                           {&entry, 1},
                                           TIMEOUT_MS};
    if (all.is_unclean)
        history_void(all.sim, all.number);
    return repl__call_encode(call, &request, out, err);
}

static int16_t read_elect(const void *response)
{
    const repl__elect_leaders_response *reply = response;
    if (reply->error)
        return reply->error;
    return reply->topics.items->partitions.items->error;
}

static const action create = {&repl__create_topics_api, write_create, read_create, PATH_CREATED};
static const action grow = {&repl__create_partitions_api, write_grow, read_grow, PATH_GROWN};
static const action configure = {&repl__incremental_alter_configs_api, write_configure,
                                 read_configure, PATH_CONFIGURED};
static const action delete = {&repl__delete_topics_api, write_delete, read_delete, PATH_DELETED};
static const action reassign = {&repl__reassign_api, write_reassign, read_reassign,
                                PATH_REASSIGNED};
static const action elect = {&repl__elect_leaders_api, write_elect, read_elect,
                             PATH_CLEAN_ELECTION};

static void on_response(repl__call *call, const void *response, const repl_error *failure)
{
    (void)failure;
    int16_t error = KAFKA_REQUEST_TIMED_OUT;
    if (response)
        error = all.action->read(response);
    sim_trace(all.sim, "%s of %s, with %d: %s", call->api->name, all.name, all.number,
              repl__kafka_error_name(error));
    all.topic->touched_ms = all.sim->now_ms;
    if (error == KAFKA_UNKNOWN_SERVER_ERROR)
        sim_fail(all.sim, "requests get proper answers", "%s of %s", call->api->name, all.name);
    if (!error)
        sim_count(all.is_unclean ? PATH_UNCLEAN_ELECTION : all.action->path);
    else if (error == KAFKA_REQUEST_TIMED_OUT)
        sim_count(PATH_UNANSWERED);
}

static void choose_replicas(sim *s, size_t count)
{
    int32_t ids[MOST_NODES] = {0, 1, 2, 3, 4};
    count = REPL__MIN(count, (size_t)s->member_count);
    all.replica_count = sim_one_in(s, 4) ? 0 : count;
    for (size_t i = 0; i < count; i++) {
        size_t pick = i + (size_t)sim_random(s, (uint64_t)s->member_count - i);
        all.replicas[i] = ids[pick];
        ids[pick] = ids[i];
    }
}

static const action *choose(sim *s)
{
    topic *t = all.topic = &all.topics[sim_random(s, TOPICS)];
    bool has_elections = s->topology->offers & HAS_ELECTIONS;
    all.name = t->name;
    all.number = 0;
    all.is_unclean = false;
    if (has_elections && sim_one_in(s, 3)) {
        all.name = TOPIC;
        all.number = (int32_t)sim_random(s, PARTITIONS);
        all.is_unclean = s->allows_unclean && s->partitions[all.number].leader < 0;
        choose_replicas(s, REPLICAS);
        return all.is_unclean || sim_one_in(s, 2) ? &elect : &reassign;
    }
    if (has_elections && sim_one_in(s, 3)) {
        all.name = sim_one_in(s, 2) ? OFFSETS_TOPIC : TXN_TOPIC;
        choose_replicas(s, REPLICAS);
        return sim_one_in(s, 2) ? &elect : &reassign;
    }
    if (repl__uuid_is_zero(&t->id))
        return &create;
    if (t->is_doomed || sim_one_in(s, 4))
        return &delete;
    if (has_elections && sim_one_in(s, 3)) {
        choose_replicas(s, 2);
        return &reassign;
    }
    if (all.next_value < VALUES && sim_one_in(s, 2)) {
        all.number = (int32_t)all.next_value++;
        return &configure;
    }
    all.number = 2 + (int32_t)sim_random(s, MOST_PARTITIONS - 1);
    return &grow;
}

static void check_value(sim *s, const topic *t, const char *value, const char *witness)
{
    long number = value ? strtol(value, NULL, 10) - FIRST_VALUE : -1;
    uint64_t bit = number >= 0 && number < VALUES ? UINT64_C(1) << number : 0;
    if (t->promised_value && !t->is_doomed && !(bit & (t->promised_value | t->unanswered_values)))
        sim_fail(s, "metadata survives", "for %s, %s has " SETTING " %s", witness, t->name,
                 value ? value : "unset");
}

static void check_promises(sim *s, topic *t, const repl_meta_image *image)
{
    repl_meta_topic found = {.size = sizeof found};
    if (!repl_meta_image_topic_by_id(image, &t->deleted_id, &found))
        sim_fail(s, "deleted topics stay deleted", "%s is back", t->name);
    /* A creation whose answer was lost. */
    if (repl__uuid_is_zero(&t->id) && !repl_meta_image_topic(image, t->name, &found)) {
        t->id = found.id;
        t->touched_ms = s->now_ms;
    }
    if (repl__uuid_is_zero(&t->id) || t->is_doomed)
        return;
    if (repl_meta_image_topic_by_id(image, &t->id, &found))
        sim_fail(s, "metadata survives", "%s is gone", t->name);
    if ((int32_t)found.partition_count < t->least_partitions)
        sim_fail(s, "metadata survives", "%s has %u of %d partitions", t->name,
                 found.partition_count, t->least_partitions);
    check_value(s, t, repl_meta_image_config(image, REPL_META_RESOURCE_TOPIC, t->name, SETTING),
                "the controller");
}

/* Each record holds its topic's id, so that one from an earlier topic of that name shows. */
static void fill(sim *s, const topic *t, node *n)
{
    const repl_meta_image *image = n->state == NODE_RUNNING ? repl_node_image(n->handle) : NULL;
    int32_t partition = (int32_t)sim_random(s, MOST_PARTITIONS);
    repl_meta_topic found = {.size = sizeof found};
    repl_log *log = NULL;
    if (!image || n->w->paused || repl_meta_image_topic(image, t->name, &found) ||
        repl_store_get(repl_node_store(n->handle), t->name, partition, &log, NULL))
        return;
    repl_record record = {.size = sizeof record,
                          .key = found.id.bytes,
                          .key_length = sizeof found.id,
                          .value = found.id.bytes,
                          .value_length = sizeof found.id};
    repl_builder *builder = NULL;
    const uint8_t *batch = NULL;
    size_t length = 0;
    OK(repl_builder_new(s->clients->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_add(builder, &record, ERR));
    OK(repl_builder_finish(builder, &batch, &length, ERR));
    (void)repl_log_append(log, batch, length, NULL, NULL); /* Only a leader takes it. */
    repl_builder_free(builder);
}

/* A follower is promoted with the metadata that had reached it. */
static void note_promotion(sim *s)
{
    all.promotions = s->promotions;
    repl__call_cancel(&all.call);
    for (topic *t = all.topics; t < all.topics + TOPICS; t++) {
        if (t->touched_ms < s->metadata_kept_ms)
            continue;
        forget(t);
        t->deleted_id = (repl_uuid){{0}};
    }
}

static void step(sim *s)
{
    if (all.promotions != s->promotions)
        note_promotion(s);
    if (!s->calm && sim_one_in(s, 10))
        fill(s, &all.topics[sim_random(s, TOPICS)],
             &s->nodes[sim_random(s, (uint64_t)s->member_count)]);
    if (s->calm || repl__call_pending(&all.call) || !sim_one_in(s, 30))
        return;
    for (size_t i = 0; i < TOPICS && cluster_image(s); i++)
        check_promises(s, &all.topics[i], cluster_image(s));
    all.action = choose(s);
    all.topic->touched_ms = s->now_ms;
    all.call =
        (repl__call){.api = all.action->api, .write = all.action->write, .done = on_response};
    int32_t port = FIRST_PORT + (int32_t)sim_random(s, (uint64_t)s->member_count);
    OK(repl__enter(s->clients->engine, ERR));
    repl__client_move(all.client, &(repl__address){.host = "node", .port = port});
    repl__client_submit(all.client, &all.call);
    repl__leave(s->clients->engine, 0);
}

static bool is_idle(sim *s)
{
    (void)s;
    return !repl__call_pending(&all.call);
}

static void check_first_record(const node *n, const topic *t, repl_log *log)
{
    uint8_t bytes[256];
    size_t length = 0;
    int64_t offset = 0;
    repl_records *records = NULL;
    repl_record record = {.size = sizeof record};
    if (repl_log_read(log, &offset, REPL_READ_UNCOMMITTED, bytes, sizeof bytes, &length, NULL))
        return;
    OK(repl_records_new(n->sim->clients->engine, 0, &records, ERR));
    OK(repl_records_load(records, bytes, length, 0, ERR));
    OK(repl_records_next(records, &record, ERR));
    if (memcmp(record.value, &t->id, sizeof t->id) != 0)
        sim_fail(n->sim, "deleted topics stay deleted", "node %d has an old record in %s", n->id,
                 t->name);
    repl_records_free(records);
}

static void check_end(sim *s)
{
    for (topic *t = all.topics; t < all.topics + TOPICS; t++) {
        check_promises(s, t, cluster_image(s));
        if (repl__uuid_is_zero(&t->id) || t->is_doomed)
            continue;
        for (const node *n = s->nodes; n < s->nodes + s->member_count; n++) {
            if (n->is_retired)
                continue;
            char value[32];
            repl_log *log = NULL;
            OK(repl_node_get_setting(n->handle, t->name, SETTING, value, sizeof value, ERR));
            check_value(s, t, value, "a broker");
            if (!repl_store_get(repl_node_store(n->handle), t->name, 0, &log, NULL))
                check_first_record(n, t, log);
        }
    }
}

static void open_admin(sim *s)
{
    memset(&all, 0, sizeof all);
    all.sim = s;
    all.topics[0].name = "first";
    all.topics[1].name = "second";
    OK(repl__client_new(s->clients->engine, &(repl__address){.host = "node", .port = FIRST_PORT},
                        &all.client, ERR));
}

static void close_admin(sim *s)
{
    (void)s;
    repl__client_free(all.client);
}

const workload admin_workload = {
    .needs = HAS_CONTROLLER,
    .open = open_admin,
    .step = step,
    .is_idle = is_idle,
    .check_end = check_end,
    .close = close_admin,
};
