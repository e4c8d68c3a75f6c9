#include "group_client.h"

#include <stdio.h>

#include "protocol/find_coordinator.h"
#include "protocol/listings.h"

#define EMBEDDED_BYTES 256

site *group_site;
guest *group_admin;
static client clients[MOST_GUESTS];
static const char *settings[8][2];
static size_t client_count, setting_count;

static repl__span text_or_null(const char *text)
{
    return text ? repl__span_of(text) : (repl__span){0};
}

static void find_coordinator(void)
{
    group_admin = guest_new(group_site);
    repl__find_coordinator_response response;
    guest_send(group_admin, &repl__find_coordinator_api, 3,
               &(repl__find_coordinator_request){.key = repl__span_of("g")});
    txn_await(group_admin, &repl__find_coordinator_api, 3, &response);
    IS(response.error, 0);
}

void groups_start_with_defaults(void)
{
    group_site = txn_site(rig_new());
    client_count = setting_count = 0;
    groups_change_topic(REPL_ADMIN_GROW, "t", 6);
    find_coordinator();
}

void groups_start(void)
{
    groups_start_with_defaults();
    groups_set("group.initial.rebalance.delay.ms", "0");
}

void groups_set(const char *name, const char *value)
{
    settings[setting_count][0] = name;
    settings[setting_count++][1] = value;
    site_set(group_site, name, value);
}

void groups_fail_over(void)
{
    site_cut_power(group_site);
    for (size_t i = 0; i < setting_count; i++)
        site_set(group_site, settings[i][0], settings[i][1]);
    OK(site_start(group_site, REPL_NODE_STANDALONE, NULL));
    groups_wait(10);
    group_admin = guest_new(group_site);
    for (size_t i = 0; i < client_count; i++)
        clients[i].g = guest_new(group_site);
}

void groups_finish(void)
{
    rig_free(group_site->rig);
}

void groups_wait(int64_t ms)
{
    net_advance(group_site->rig->n, ms);
}

void groups_change_topic(uint32_t action, const char *topic, int32_t partitions)
{
    OK(MANAGE(group_site, action, .topic = topic, .partitions = partitions));
    groups_wait(10);
}

repl_uuid groups_topic_id(const char *topic)
{
    repl_meta_topic found = {.size = sizeof found};
    OK(repl_meta_image_topic(repl_node_image(group_site->node), topic, &found));
    return found.id;
}

static repl_log *offsets_log(void)
{
    repl_log *log = NULL;
    OK(repl_store_get(repl_node_store(group_site->node), OFFSETS_TOPIC, 0, &log, ERR));
    return log;
}

void groups_plant(repl__group_record_type type, repl__group_key key, int16_t version,
                  const void *value)
{
    rig *r = group_site->rig;
    const repl__record_schema *const *schema = repl__group_schemas;
    while ((*schema)->type != (int16_t)type)
        schema++;
    repl__buffer bytes = repl__buffer_on(&r->clients->engine->env.mem);
    size_t key_length = 0;
    OK(repl__keyed_record_write(*schema, &key, version, (*schema)->value ? value : NULL, &bytes,
                                &key_length, ERR));
    if (value && !(*schema)->value)
        repl__put(&bytes, value, strlen(value));
    repl_record record = {.size = sizeof record,
                          .timestamp = group_site->w->wall_ms,
                          .key = bytes.data,
                          .key_length = key_length,
                          .value = value ? bytes.data + key_length : NULL,
                          .value_length = bytes.length - key_length};
    OK(repl_builder_set_producer(r->builder, -1, -1, -1, 0, ERR));
    OK(repl_builder_add(r->builder, &record, ERR));
    repl__record_set batch = rig_batch(r, 0);
    int rc = 0;
    while ((rc = repl_log_append(offsets_log(), batch.data, batch.length, NULL, ERR)) ==
           REPL_EAGAIN)
        net_run(r->n);
    OK(rc);
    net_run(r->n);
    repl__buffer_release(&bytes);
}

int64_t groups_log_end(void)
{
    return site_partition(group_site, OFFSETS_TOPIC).end_offset;
}

const char *groups_records_from(int64_t offset)
{
    static char text[1024];
    size_t length = 0;
    text[0] = text[1] = 0;
    repl_record record = {.size = sizeof record};
    while (!repl_log_read_record(offsets_log(), &offset, REPL_READ_APPENDED, &record, ERR)) {
        ck_assert_uint_lt(length, sizeof text - 8);
        length += (size_t)snprintf(text + length, 8, " %s%d", record.value ? "" : "-",
                                   repl__load_i16(record.key));
    }
    return text + 1;
}

const char *group_state(const char *group)
{
    static char text[64];
    repl__list_groups_response response;
    guest_call(group_admin, &repl__list_groups_api, 5, &(repl__list_groups_request){0}, &response);
    IS(response.error, 0);
    for (size_t i = 0; i < response.groups.count; i++) {
        const repl__listed_group *listed = &response.groups.items[i];
        (void)snprintf(text, sizeof text, "%.*s %.*s", (int)listed->type.length, listed->type.data,
                       (int)listed->state.length, listed->state.data);
        if (repl__span_is(listed->id, group))
            return text;
    }
    return "none";
}

int group_delete(const char *group)
{
    repl__span id = repl__span_of(group);
    repl__delete_groups_response response;
    guest_send(group_admin, &repl__delete_groups_api, 3, &(repl__delete_groups_request){{&id, 1}});
    txn_await(group_admin, &repl__delete_groups_api, 3, &response);
    return response.results.items->error;
}

client *client_new(const char *id)
{
    client *c = &clients[client_count++];
    *c = (client){guest_new(group_site), "g",
                  .topic = "t",          .protocol = "range",
                  .epoch = *id ? 0 : -1, .join_version = 9};
    (void)snprintf(c->id, sizeof c->id, "%s", id);
    return c;
}

static repl__i32_array indexes_of(unsigned mask, int32_t room[32])
{
    repl__i32_array indexes = {room, 0};
    for (int32_t i = 0; i < 32; i++)
        if (mask >> i & 1)
            room[indexes.count++] = i;
    return indexes;
}

static unsigned mask_of(repl__i32_array indexes)
{
    unsigned mask = 0;
    for (size_t i = 0; i < indexes.count; i++)
        mask |= 1U << indexes.items[i];
    return mask;
}

static repl__bytes embed(const repl__layout *layout, const void *value,
                         uint8_t room[EMBEDDED_BYTES])
{
    repl__buffer out = repl__buffer_on(&group_site->rig->clients->engine->env.mem);
    repl__put_i16(&out, 1);
    OK(repl__encode(layout, (repl__format){1, false}, value, &out, ERR));
    repl__bytes bytes = {memcpy(room, out.data, out.length), out.length};
    repl__buffer_release(&out);
    return bytes;
}

int client_joined(client *c)
{
    if (!guest_receive(c->g, &repl__join_group_api, c->join_version, &c->joined))
        return WAITING;
    if (!c->joined.error || c->joined.error == KAFKA_MEMBER_ID_REQUIRED) {
        (void)snprintf(c->id, sizeof c->id, "%.*s", (int)c->joined.member_id.length,
                       c->joined.member_id.data);
        c->epoch = c->joined.generation;
    }
    return c->joined.error;
}

static int send_join(client *c)
{
    int32_t indexes[32];
    uint8_t room[EMBEDDED_BYTES];
    repl__span topic = repl__span_of(c->topic);
    repl__consumer_partitions owned = {topic, indexes_of(c->owned, indexes)};
    repl__consumer_subscription subscription = {.topics = {&topic, 1}, .owned = {&owned, 1}};
    repl__group_protocol protocol = {
        repl__span_of(c->protocol),
        embed(&repl__consumer_subscription_layout, &subscription, room)};
    repl__join_group_request request = {repl__span_of(c->group),
                                        SESSION_MS,
                                        REBALANCE_MS,
                                        repl__span_of(c->id),
                                        text_or_null(c->instance),
                                        repl__span_of("consumer"),
                                        {&protocol, 1},
                                        {0}};
    guest_send(c->g, &repl__join_group_api, c->join_version, &request);
    return client_joined(c);
}

int client_join(client *c)
{
    int code = send_join(c);
    return code == KAFKA_MEMBER_ID_REQUIRED && !c->is_hesitant ? send_join(c) : code;
}

int client_synced(client *c)
{
    repl__sync_group_response response;
    if (!guest_receive(c->g, &repl__sync_group_api, 4, &response))
        return WAITING;
    repl__consumer_assignment assignment = {0};
    if (response.assignment.length) {
        repl__cursor in =
            repl__cursor_over(response.assignment.data + 2, response.assignment.length - 2);
        OK(repl__decode(&repl__consumer_assignment_layout, (repl__format){0}, &in, &c->g->arena,
                        &assignment, ERR));
    }
    if (!response.error)
        c->owned = assignment.topics.count ? mask_of(assignment.topics.items->partitions) : 0;
    return response.error;
}

int client_sync(client *c, client *const *members, const unsigned *shares, size_t count)
{
    repl__synced_member given[MOST_GUESTS];
    uint8_t room[MOST_GUESTS][EMBEDDED_BYTES];
    for (size_t i = 0; i < count; i++) {
        int32_t indexes[32];
        repl__consumer_partitions share = {repl__span_of(c->topic), indexes_of(shares[i], indexes)};
        given[i] = (repl__synced_member){repl__span_of(members[i]->id),
                                         embed(&repl__consumer_assignment_layout,
                                               &(repl__consumer_assignment){.topics = {&share, 1}},
                                               room[i])};
    }
    repl__sync_group_request request = {repl__span_of(c->group), c->epoch, repl__span_of(c->id),
                                        text_or_null(c->instance), .assignments = {given, count}};
    guest_send(c->g, &repl__sync_group_api, 4, &request);
    return client_synced(c);
}

int client_heartbeat(client *c)
{
    repl__group_heartbeat_request request = {repl__span_of(c->group), c->epoch,
                                             repl__span_of(c->id), text_or_null(c->instance)};
    repl__group_heartbeat_response response;
    guest_call(c->g, &repl__group_heartbeat_api, 4, &request, &response);
    return response.error;
}

int client_leave(client *c)
{
    repl__leaving_member member = {repl__span_of(c->id), text_or_null(c->instance), {0}};
    repl__leave_group_response response;
    guest_call(c->g, &repl__leave_group_api, 5,
               &(repl__leave_group_request){repl__span_of(c->group), .members = {&member, 1}},
               &response);
    return response.error ? response.error : response.members.items->error;
}

void clients_settle(client *a, client *b)
{
    if (!*a->id || !b)
        IS(client_join(a), 0);
    if (b) {
        IS(client_join(b), WAITING);
        IS(client_join(a), 0);
        IS(client_joined(b), 0);
        IS(client_sync(b, NULL, NULL, 0), WAITING);
    }
    IS(client_sync(a, (client *[]){a, b}, (unsigned[]){b ? 0x07 : ALL_PARTITIONS, 0x38}, b ? 2 : 1),
       0);
    if (b)
        IS(client_synced(b), 0);
}

int client_beat_with(client *c, int32_t epoch, unsigned owned)
{
    int32_t indexes[32];
    repl__span topic = repl__span_of(c->topic);
    repl__owned_partitions held = {groups_topic_id("t"), indexes_of(owned, indexes)};
    repl__consumer_heartbeat_request request = {repl__span_of(c->group),
                                                repl__span_of(c->id),
                                                epoch,
                                                text_or_null(c->instance),
                                                {0},
                                                REBALANCE_MS,
                                                {&topic, !c->regex},
                                                text_or_null(c->regex),
                                                text_or_null(c->assignor),
                                                {&held, owned != 0}};
    guest_send(c->g, &repl__consumer_heartbeat_api, 1, &request);
    if (!guest_receive(c->g, &repl__consumer_heartbeat_api, 1, &c->beaten))
        return WAITING;
    if (c->beaten.error)
        return c->beaten.error;
    c->epoch = c->beaten.member_epoch;
    c->owned = 0;
    for (size_t i = 0; c->beaten.assignment.count && i < c->beaten.assignment.items->topics.count;
         i++) {
        const repl__owned_partitions *given = &c->beaten.assignment.items->topics.items[i];
        if (repl__uuid_equal(&given->topic_id, &held.topic_id))
            c->owned = mask_of(given->partitions);
    }
    return 0;
}

int client_beat(client *c)
{
    return client_beat_with(c, c->epoch, c->owned);
}

int client_commit(client *c, int32_t partition, int64_t offset)
{
    repl__offset_commit_partition given = {partition, offset, -1, {0}};
    repl__offset_commit_topic topic = {repl__span_of(c->topic), .partitions = {&given, 1}};
    repl__offset_commit_request request = {
        repl__span_of(c->group),   c->epoch, repl__span_of(c->id),
        text_or_null(c->instance), -1,       {&topic, 1}};
    repl__offset_commit_response response;
    guest_send(c->g, &repl__offset_commit_api, 9, &request);
    if (!guest_receive(c->g, &repl__offset_commit_api, 9, &response))
        return WAITING;
    return response.topics.items->partitions.items->error;
}

int64_t client_fetch(client *c, int32_t partition, bool require_stable)
{
    repl__offset_fetch_topic topic = {repl__span_of(c->topic), .partitions = {&partition, 1}};
    repl__offset_fetch_request request = {
        repl__span_of(c->group), {&topic, 1}, .require_stable = require_stable};
    repl__offset_fetch_response response;
    guest_send(c->g, &repl__offset_fetch_api, 7, &request);
    txn_await(c->g, &repl__offset_fetch_api, 7, &response);
    if (response.error)
        return FETCH_ERROR(response.error);
    const repl__offset_fetch_answer *answer = response.topics.items->partitions.items;
    return answer->error ? FETCH_ERROR(answer->error) : answer->offset;
}
