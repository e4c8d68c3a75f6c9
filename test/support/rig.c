#include "support/rig.h"

#include "base/table.h"
#include "controller/sessions.h"
#include "meta/batches.h"
#include "protocol/assign_directories.h"
#include "protocol/create_partitions.h"
#include "protocol/delete_topics.h"
#include "protocol/elect_leaders.h"
#include "protocol/reassignments.h"
#include "protocol/update_features.h"
#include "quorum/broker_lifecycle.h"

#define SESSION_MS 9000

rig *rig_new(uint64_t seed, repl__decider_policy policy)
{
    world *w = world_new(seed, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    rig *r = repl__calloc(mem, 1, sizeof *r);
    *r = (rig){.w = w,
               .decider = {.engine = w->engine,
                           .node_id = RIG_NODE_ID,
                           .cluster_id = RIG_CLUSTER_ID,
                           .policy = policy},
               .log = repl__buffer_on(mem),
               .inputs = repl__arena_on(mem),
               .arena = repl__arena_on(mem),
               .version = -1};
    for (int i = 0; i < RIG_MOST_BROKERS; i++)
        r->brokers[i] = (rig_broker){.epoch = -1, .directory_count = 1};
    OK(repl_meta_image_new(w->engine, &r->tip.image, ERR));
    OK(repl_meta_loader_new(w->engine, NULL, &r->loader, ERR));
    return r;
}

void rig_free(rig *r)
{
    world *w = r->w;
    repl__decider_deactivate(&r->decider);
    repl_meta_image_release(r->tip.image);
    repl_meta_loader_free(r->loader);
    repl__buffer_release(&r->log);
    repl__arena_release(&r->inputs);
    repl__arena_release(&r->arena);
    repl__free(&w->engine->env.mem, r);
    world_free(w);
}

void rig_bootstrap(rig *r, int metadata_version, bool has_elr)
{
    repl__feature_record features[] = {
        {repl__span_of("metadata.version"), (int16_t)metadata_version},
        {repl__span_of("eligible.leader.replicas.version"), has_elr}};
    repl_meta_delta *delta;
    repl_meta_image *image;
    OK(repl_meta_delta_new(r->tip.image, 0, &delta, ERR));
    for (size_t i = 0; i < REPL__COUNT(features); i++)
        OK(repl_meta_delta_replay(
            delta, &(repl_meta_record){.kind = REPL_META_FEATURE_LEVEL, .body = &features[i]},
            ERR));
    OK(repl_meta_delta_apply(delta, NULL, &image, ERR));
    r->tip.epoch++;
    rig_run(r, &repl__activate_operation, &(repl__activation){.bootstrap = image}, NULL);
    repl_meta_image_release(image);
    repl_meta_delta_free(delta);
}

rig *rig_cluster(int metadata_version, bool has_elr, int broker_count)
{
    rig *r = rig_new(1, (repl__decider_policy){0});
    rig_bootstrap(r, metadata_version, has_elr);
    for (int broker = 1; broker <= broker_count; broker++)
        rig_start(r, broker, false);
    return r;
}

void rig_fail_over(rig *r)
{
    r->tip.epoch++;
    rig_run(r, &repl__activate_operation, &(repl__activation){0}, NULL);
}

static void end_run(rig *r, int kind, int count)
{
    size_t length = strlen(r->records);
    if (count)
        snprintf(r->records + length, sizeof r->records - length, count > 1 ? "%s%s*%d" : "%s%s",
                 length ? " " : "", repl__meta_schema_of(kind)->name, count);
}

static void note_records(rig *r, size_t position)
{
    repl__meta_decoder decoder;
    repl__meta_decoder_init(&decoder, r->log.mem);
    int kind = -1;
    int count = 0;
    r->records[0] = '\0';
    r->batch_count = 0;
    for (size_t size = 0; position < r->log.length; position += size, r->batch_count++) {
        const uint8_t *batch = r->log.data + position;
        repl__walk walk;
        repl__record record;
        INSIST(!repl__meta_batch_check(batch, r->log.length - position, &size, ERR));
        INSIST(size <= REPL__MOST_BATCH_BYTES);
        INSIST(repl__batch_count(batch) <= REPL__MOST_BATCH_RECORDS);
        INSIST(repl__batch_leader_epoch(batch) == r->tip.epoch);
        INSIST(!repl__walk_start(&walk, &decoder.codecs, batch, ERR));
        for (; !repl__walk_next(&walk, &record, ERR); count++) {
            INSIST(!repl__meta_decoder_take(&decoder, &record, ERR));
            if (decoder.record.kind != kind) {
                end_run(r, kind, count);
                kind = decoder.record.kind;
                count = 0;
            }
            r->record_versions[kind] = decoder.record.version;
        }
    }
    end_run(r, kind, count);
    repl__meta_decoder_release(&decoder);
}

static int stop_at_difference(void *user, const repl_meta_change *change)
{
    (void)user;
    return 1 + change->kind;
}

static void replay(rig *r, size_t position)
{
    note_records(r, position);
    if (position == r->log.length)
        return;
    OK(repl_meta_loader_feed(r->loader, r->log.data + position, r->log.length - position, ERR));
    const repl_meta_image *image = repl_meta_loader_image(r->loader);
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_delta *delta;
    INSIST(!repl_meta_image_provenance(image, &provenance));
    INSIST(provenance.offset == r->tip.next_offset - 1);
    INSIST(!repl_meta_delta_between(image, r->tip.image, &delta, ERR));
    INSIST(!repl_meta_delta_changes(delta, stop_at_difference, NULL));
    repl_meta_delta_free(delta);
}

static uint64_t hash_sessions(const repl__decider *decider)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *s = &decider->sessions[i];
        const int64_t fields[] = {s->broker_id,       s->broker_epoch,        s->state,
                                  s->contact_ms,      s->is_fenced,           s->is_stopping,
                                  s->reported_offset, s->registration_offset, s->shutdown_offset};
        hash = repl__hash_bytes(hash, fields, sizeof fields);
    }
    return hash;
}

static int decide(rig *r, const repl__controller_call *call)
{
    world *w = r->w;
    for (uint64_t nth = 1;; nth++) {
        repl__log_tip before = r->tip;
        size_t length = r->log.length;
        uint64_t sessions = hash_sessions(&r->decider);
        repl__arena_release(&r->arena);
        w->fail_allocation = r->fails_allocations ? w->allocations + nth : 0;
        w->keep_failing = nth % 2;
        int rc = repl__decide(&r->decider, call, &r->tip, &r->log, ERR);
        bool fired = w->fail_allocation && w->allocations >= w->fail_allocation;
        w->fail_allocation = 0;
        w->keep_failing = false;
        if (!fired || !rc)
            return rc;
        r->failed_allocations++;
        INSIST(rc == REPL_ENOMEM && test_error.code == rc);
        INSIST(r->tip.image == before.image && r->tip.next_offset == before.next_offset);
        INSIST(r->log.length == length);
        INSIST(call->operation == &repl__activate_operation
                   ? !r->decider.is_active
                   : sessions == hash_sessions(&r->decider));
    }
}

static void cross_wire(rig *r, const repl__api *api, bool is_request, repl__format format,
                       const void *message, void *out)
{
    const repl__layout *layout = is_request ? api->request : api->response;
    repl__buffer bytes = repl__buffer_on(r->log.mem);
    OK(repl__encode(layout, format, message, &bytes, ERR));
    if (r->wire) {
        fprintf(r->wire, "%d %d %s ", api->key, format.version,
                is_request ? "request" : "response");
        for (size_t i = 0; i < bytes.length; i++)
            fprintf(r->wire, "%02x", bytes.data[i]);
        fputc('\n', r->wire);
    }
    uint8_t *kept = repl__arena_alloc(&r->inputs, bytes.length, 1);
    repl__cursor in = repl__cursor_over(memcpy(kept, bytes.data, bytes.length), bytes.length);
    OK(repl__decode(layout, format, &in, &r->inputs, out, ERR));
    INSIST(!repl__cursor_left(&in));
    repl__buffer_release(&bytes);
}

int rig_try(rig *r, const repl__operation *operation, const void *request, void *reply)
{
    const repl__api *api = operation->api;
    repl__controller_call call = {.operation = operation, .request = request};
    repl__format format = {0};
    if (reply) {
        int version = r->version < 0 ? api->max_version : REPL__MIN(r->version, api->max_version);
        format = repl__api_format(api, (int16_t)REPL__MAX(version, api->min_version));
        void *decoded = repl__arena_alloc(&r->inputs, 1, api->request->struct_bytes);
        cross_wire(r, api, true, format, request, decoded);
        call = (repl__controller_call){operation, decoded,        reply,
                                       &r->arena, format.version, r->caller};
    }
    size_t position = r->log.length;
    int rc = decide(r, &call);
    INSIST(!reply || !rc);
    if (reply)
        cross_wire(r, api, false, format, reply, reply);
    replay(r, position);
    return rc;
}

void rig_wait(rig *r, int64_t ms, const char *alive)
{
    repl__i32_array ids = rig_ids(r, alive);
    size_t position = r->log.length;
    for (int64_t end_ms = r->w->now_ms + ms;;) {
        for (size_t i = 0; i < ids.count; i++)
            repl__decider_note_contact(&r->decider, ids.items[i], r->brokers[ids.items[i]].epoch);
        int64_t due_ms = repl__decider_deadline_ms(&r->decider);
        if (due_ms <= r->w->now_ms)
            rig_run(r, &repl__tick_operation, NULL, NULL);
        else if (r->w->now_ms < end_ms)
            r->w->now_ms = REPL__MIN(due_ms, end_ms);
        else
            break;
    }
    note_records(r, position);
}

static repl__i32_array parse_ids(rig *r, repl__span text)
{
    repl__i32_array ids = {repl__arena_alloc(&r->inputs, text.length, sizeof(int32_t)), 0};
    repl__span item;
    for (int64_t id = 0; repl__next_item(&text, &item) && repl__parse_i64(item, &id);)
        ids.items[ids.count++] = (int32_t)id;
    return ids;
}

repl__i32_array rig_ids(rig *r, const char *ids)
{
    return ids ? parse_ids(r, repl__span_of(ids)) : (repl__i32_array){0};
}

repl_uuid rig_directory(int broker, int number)
{
    return (repl_uuid){{0xd0, (uint8_t)broker, (uint8_t)number}};
}

repl__registration_request rig_registration(rig *r, int broker, bool stopped_cleanly)
{
    rig_broker *own = &r->brokers[broker];
    own->incarnation++;
    repl__registration_request request = {
        .broker_id = broker,
        .cluster_id = repl__span_of(RIG_CLUSTER_ID),
        .incarnation = {{0x10, (uint8_t)broker, (uint8_t)own->incarnation,
                         (uint8_t)(own->incarnation >> 8)}},
        .rack = own->rack ? repl__span_of(own->rack) : (repl__span){0},
        .previous_broker_epoch = stopped_cleanly ? own->epoch : -1};
    INSIST(REPL__ARRAY_ALLOC(&r->inputs, request.listeners, 1));
    INSIST(REPL__ARRAY_ALLOC(&r->inputs, request.features, REPL__FEATURE_COUNT));
    INSIST(REPL__ARRAY_ALLOC(&r->inputs, request.directories, (size_t)own->directory_count));
    request.listeners.items[0] = (repl__registration_listener){
        repl__span_of("PLAINTEXT"), repl__span_of("127.0.0.1"), (uint16_t)(9000 + broker), 0};
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++) {
        const repl__feature *feature = &repl__broker_features[i];
        request.features.items[i] = (repl__registration_feature){
            repl__span_of(feature->name), feature->min_level, feature->max_level};
    }
    for (int i = 0; i < own->directory_count; i++)
        request.directories.items[i] = rig_directory(broker, i);
    return request;
}

int rig_register(rig *r, const repl__registration_request *request)
{
    repl__registration_response reply;
    rig_run(r, &repl__registration_operation, request, &reply);
    if (!reply.error)
        r->brokers[request->broker_id].epoch = reply.broker_epoch;
    return reply.error;
}

repl__heartbeat_request rig_heartbeat(const rig *r, int broker)
{
    return (repl__heartbeat_request){.broker_id = broker,
                                     .broker_epoch = r->brokers[broker].epoch,
                                     .metadata_offset = r->tip.next_offset - 1};
}

repl__heartbeat_response rig_beat(rig *r, repl__heartbeat_request request)
{
    repl__heartbeat_response reply;
    rig_run(r, &repl__heartbeat_operation, &request, &reply);
    return reply;
}

void rig_unfence(rig *r, int broker)
{
    repl__heartbeat_response reply = rig_beat(r, rig_heartbeat(r, broker));
    INSIST(!reply.error && !reply.is_fenced);
}

void rig_fence(rig *r, int broker)
{
    repl__heartbeat_request request = rig_heartbeat(r, broker);
    request.want_fence = true;
    repl__heartbeat_response reply = rig_beat(r, request);
    INSIST(!reply.error && reply.is_fenced);
}

void rig_start(rig *r, int broker, bool stopped_cleanly)
{
    r->w->now_ms += SESSION_MS;
    for (int other = 0; other < RIG_MOST_BROKERS; other++)
        if (other != broker)
            repl__decider_note_contact(&r->decider, other, r->brokers[other].epoch);
    repl__registration_request request = rig_registration(r, broker, stopped_cleanly);
    EQ(rig_register(r, &request), 0);
    rig_unfence(r, broker);
}

int rig_unregister(rig *r, int broker)
{
    repl__membership_response reply;
    rig_run(r, &repl__unregister_broker_operation, &(repl__unregister_request){broker}, &reply);
    return reply.error;
}

static size_t count_words(const char *text)
{
    size_t count = 0;
    for (repl__span rest = repl__span_of(text), word; repl__next_word(&rest, &word);)
        count++;
    return count;
}

repl__creatable_topic rig_topic(rig *r, const char *name, const char *assignment,
                                const char *settings)
{
    repl__creatable_topic topic = {
        .name = repl__span_of(name), .partition_count = -1, .replication_factor = -1};
    INSIST(REPL__ARRAY_ALLOC(&r->inputs, topic.assignments, count_words(assignment)));
    INSIST(REPL__ARRAY_ALLOC(&r->inputs, topic.configs, count_words(settings)));
    repl__span word;
    repl__span rest = repl__span_of(assignment);
    for (int32_t i = 0; repl__next_word(&rest, &word); i++)
        topic.assignments.items[i] = (repl__creatable_assignment){i, parse_ids(r, word)};
    rest = repl__span_of(settings);
    for (size_t i = 0; repl__next_word(&rest, &word); i++) {
        size_t length = strcspn(word.data, "=");
        topic.configs.items[i] = (repl__creatable_config){
            {word.data, length}, {word.data + length + 1, word.length - length - 1}};
    }
    return topic;
}

repl__created_topic rig_create_topic(rig *r, repl__creatable_topic topic)
{
    repl__create_topics_response reply;
    rig_run(r, &repl__create_topics_operation,
            &(repl__create_topics_request){.topics = {&topic, 1}}, &reply);
    return reply.topics.items[0];
}

int rig_create(rig *r, const char *name, const char *assignment, const char *settings)
{
    return rig_create_topic(r, rig_topic(r, name, assignment, settings)).error;
}

int rig_place(rig *r, const char *name, int partition_count, int factor)
{
    repl__creatable_topic topic = {.name = repl__span_of(name),
                                   .partition_count = partition_count,
                                   .replication_factor = (int16_t)factor};
    return rig_create_topic(r, topic).error;
}

int rig_grow(rig *r, const char *name, int partition_count, const char *assignment)
{
    repl__growing_topic topic = {.name = repl__span_of(name), .partition_count = partition_count};
    if (assignment) {
        repl__creatable_topic parsed = rig_topic(r, name, assignment, "");
        INSIST(REPL__ARRAY_ALLOC(&r->inputs, topic.assignments, parsed.assignments.count));
        for (size_t i = 0; i < parsed.assignments.count; i++)
            topic.assignments.items[i].replicas = parsed.assignments.items[i].replicas;
    }
    repl__create_partitions_response reply;
    rig_run(r, &repl__create_partitions_operation,
            &(repl__create_partitions_request){.topics = {&topic, 1}}, &reply);
    return reply.topics.items[0].error;
}

int rig_delete(rig *r, const char *name)
{
    repl__deletable_topic topic = {.name = repl__span_of(name)};
    repl__delete_topics_request request = {.topics = {&topic, 1}, .names = {&topic.name, 1}};
    repl__delete_topics_response reply;
    rig_run(r, &repl__delete_topics_operation, &request, &reply);
    return reply.topics.items[0].error;
}

int rig_alter(rig *r, int kind, const char *resource, int operation, const char *name,
              const char *value)
{
    repl__alterable_config config = {repl__span_of(name), (int8_t)operation,
                                     value ? repl__span_of(value) : (repl__span){0}};
    repl__alterable_resource item = {(int8_t)kind, repl__span_of(resource), {&config, 1}};
    repl__alter_configs_response reply;
    rig_run(r, &repl__incremental_alter_configs_operation,
            &(repl__alter_configs_request){.resources = {&item, 1}}, &reply);
    return reply.resources.items[0].error;
}

int rig_set(rig *r, const char *topic, const char *name, const char *value)
{
    return rig_alter(r, REPL_META_RESOURCE_TOPIC, topic,
                     value ? REPL__CONFIG_SET : REPL__CONFIG_DELETE, name, value);
}

repl__alter_request_partition rig_proposal(rig *r, const char *topic, int index,
                                           repl__i32_array isr)
{
    repl_meta_partition state = rig_partition(r, topic, index);
    repl__alter_request_partition proposal = {.index = index,
                                              .leader_epoch = state.leader_epoch,
                                              .isr = isr,
                                              .partition_epoch = state.partition_epoch};
    INSIST(REPL__ARRAY_ALLOC(&r->inputs, proposal.isr_with_epochs, isr.count));
    for (size_t i = 0; i < isr.count; i++)
        proposal.isr_with_epochs.items[i] =
            (repl__alter_isr_member){isr.items[i], r->brokers[isr.items[i]].epoch};
    return proposal;
}

repl__alter_response_partition rig_propose(rig *r, int broker, const char *topic,
                                           repl__alter_request_partition proposal)
{
    repl__alter_request_topic item = {rig_topic_id(r, topic), {&proposal, 1}};
    repl__alter_request request = {broker, r->brokers[broker].epoch, {&item, 1}};
    repl__alter_response reply;
    rig_run(r, &repl__alter_partition_operation, &request, &reply);
    return reply.error ? (repl__alter_response_partition){.error = reply.error}
                       : reply.topics.items[0].partitions.items[0];
}

int rig_set_isr(rig *r, const char *topic, int index, const char *isr)
{
    return rig_propose(r, rig_partition(r, topic, index).leader, topic,
                       rig_proposal(r, topic, index, rig_ids(r, isr)))
        .error;
}

int rig_elect(rig *r, int type, const char *topic, int index)
{
    int32_t partition = index;
    repl__electable_topic item = {repl__span_of(topic), {&partition, 1}};
    repl__elect_leaders_request request = {.election_type = (int8_t)type, .topics = {&item, 1}};
    repl__elect_leaders_response reply;
    rig_run(r, &repl__elect_leaders_operation, &request, &reply);
    return reply.topics.items[0].partitions.items[0].error;
}

int rig_reassign(rig *r, const char *topic, int index, repl__i32_array replicas)
{
    repl__reassignable_partition partition = {index, replicas};
    repl__reassignable_topic item = {repl__span_of(topic), {&partition, 1}};
    repl__reassign_request request = {.allows_factor_change = true, .topics = {&item, 1}};
    repl__reassign_response reply;
    rig_run(r, &repl__reassign_operation, &request, &reply);
    return reply.topics.items[0].partitions.items[0].error;
}

int rig_house(rig *r, int broker, const char *topic, int index, repl_uuid directory)
{
    repl__housed_partition partition = {index};
    repl__housed_topic housed = {rig_topic_id(r, topic), {&partition, 1}};
    repl__housing_directory item = {directory, {&housed, 1}};
    repl__assign_directories_request request = {broker, r->brokers[broker].epoch, {&item, 1}};
    repl__assign_directories_response reply;
    rig_run(r, &repl__assign_directories_operation, &request, &reply);
    return reply.error ? reply.error
                       : reply.directories.items[0].topics.items[0].partitions.items[0].error;
}

int rig_update_feature(rig *r, const char *name, int level, int upgrade_type)
{
    repl__feature_update update = {repl__span_of(name), (int16_t)level,
                                   upgrade_type != REPL__UPGRADE, (int8_t)upgrade_type};
    repl__update_features_response reply;
    rig_run(r, &repl__update_features_operation,
            &(repl__update_features_request){.updates = {&update, 1}}, &reply);
    return reply.error;
}

int64_t rig_allocate_ids(rig *r, int broker)
{
    repl__allocate_ids_request request = {broker, r->brokers[broker].epoch};
    repl__allocate_ids_response reply;
    rig_run(r, &repl__allocate_ids_operation, &request, &reply);
    INSIST(reply.error || reply.count == 1000);
    return reply.error ? -reply.error : reply.first_id;
}

repl_uuid rig_topic_id(const rig *r, const char *name)
{
    repl_meta_topic topic = {.size = sizeof topic};
    (void)repl_meta_image_topic(r->tip.image, name, &topic);
    return topic.id;
}

repl_meta_partition rig_partition(const rig *r, const char *topic, int index)
{
    repl_uuid id = rig_topic_id(r, topic);
    repl_meta_partition partition = {.size = sizeof partition};
    INSIST(!repl_meta_image_partition(r->tip.image, &id, index, &partition));
    return partition;
}

repl_meta_broker rig_broker_state(const rig *r, int broker)
{
    repl_meta_broker state = {.size = sizeof state};
    INSIST(!repl_meta_image_broker(r->tip.image, broker, &state));
    return state;
}

static void put_ids(repl__buffer *text, const char *label, const int32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        repl__put_format(text, "%s%d", i ? "," : label, ids[i]);
}

const char *rig_state(rig *r, const char *topic, int index)
{
    repl_meta_partition p = rig_partition(r, topic, index);
    repl__buffer text = repl__buffer_on(r->log.mem);
    put_ids(&text, "", p.replicas, p.replica_count);
    put_ids(&text, " isr ", p.isr, p.isr_count);
    put_ids(&text, " leader ", &p.leader, 1);
    put_ids(&text, " elr ", p.elr, p.elr_count);
    put_ids(&text, " last ", p.last_known_elr, p.last_known_elr_count);
    put_ids(&text, " adding ", p.adding, p.adding_count);
    put_ids(&text, " removing ", p.removing, p.removing_count);
    snprintf(r->text, sizeof r->text, "%s%s", text.data, p.recovery_state ? " recovering" : "");
    repl__buffer_release(&text);
    return r->text;
}
