/* Running an operation: its records, its batches, and what becomes of it when it fails. */
#include "controller/decision.h"

#include "controller/security.h"

#define RECORD_FRAME_BYTES 32 /* At most, around a value in a batch. */

const repl__operation *const repl__operations[] = {&repl__create_acls_operation,
                                                   &repl__delete_acls_operation,
                                                   &repl__alter_quotas_operation,
                                                   &repl__alter_credentials_operation,
                                                   &repl__create_topics_operation,
                                                   &repl__delete_topics_operation,
                                                   &repl__alter_configs_operation,
                                                   &repl__create_partitions_operation,
                                                   &repl__elect_leaders_operation,
                                                   &repl__incremental_alter_configs_operation,
                                                   &repl__reassign_operation,
                                                   &repl__list_reassignments_operation,
                                                   &repl__alter_partition_operation,
                                                   &repl__update_features_operation,
                                                   &repl__registration_operation,
                                                   &repl__heartbeat_operation,
                                                   &repl__unregister_broker_operation,
                                                   &repl__allocate_ids_operation,
                                                   &repl__register_controller_operation,
                                                   &repl__assign_directories_operation,
                                                   &repl__unregister_controller_operation,
                                                   NULL};

static const repl_allocator *memory_of(const repl__decision *decision)
{
    return &decision->decider->engine->env.mem;
}

static void start_batch(repl__decision *decision, repl__buffer *out, int32_t epoch)
{
    decision->batch = repl__build_on(out);
    decision->batch.base_offset = decision->next_offset;
    decision->batch.leader_epoch = epoch;
}

/* For a record of the encoded value. */
static int make_room(repl__decision *decision)
{
    repl__build *batch = &decision->batch;
    size_t bytes = batch->out->length - batch->start + decision->value.length + RECORD_FRAME_BYTES;
    if (batch->count < REPL__MOST_BATCH_RECORDS && bytes <= REPL__MOST_BATCH_BYTES)
        return 0;
    if (decision->call->operation->is_atomic || !batch->count)
        return repl__reject(&decision->failure, KAFKA_POLICY_VIOLATION,
                            "the request needs more than %d metadata records, or %zu bytes of them",
                            REPL__MOST_BATCH_RECORDS, REPL__MOST_BATCH_BYTES);
    int rc = repl__build_finish(batch, NULL, &decision->failure);
    if (!rc)
        start_batch(decision, batch->out, batch->leader_epoch);
    return rc;
}

static int emit(repl__decision *decision, const repl_meta_record *record)
{
    repl__buffer *value = &decision->value;
    repl__buffer_clear(value);
    int rc = repl__meta_encode(record, value, &decision->failure);
    if (rc || (rc = make_room(decision)))
        return rc;
    repl__build_add(&decision->batch, decision->wall_ms, NULL, 0, value->data, value->length);
    if (decision->batch.out->failed)
        return repl__fail_memory(&decision->failure);
    decision->next_offset++;
    if (record->kind >= REPL_META_BEGIN_TRANSACTION && record->kind <= REPL_META_ABORT_TRANSACTION)
        return 0;
    return repl__state_replay(&decision->state, memory_of(decision), record, &decision->failure);
}

void repl__emit(repl__decision *decision, int kind, int version, const void *body)
{
    repl_meta_record record = {
        .kind = (int16_t)kind, .version = (int16_t)version, .body = (void *)body};
    if (!decision->rc)
        decision->rc = emit(decision, &record);
}

void repl__savepoint_begin(repl__decision *decision, repl__savepoint *point)
{
    repl__state_copy(&point->state, &decision->state);
    point->batch = decision->batch;
    point->length = decision->batch.out->length;
    point->next_offset = decision->next_offset;
}

int repl__savepoint_end(repl__decision *decision, repl__savepoint *point, int rc)
{
    repl__state_release(rc ? &decision->state : &point->state, memory_of(decision));
    if (rc) {
        decision->state = point->state;
        decision->batch = point->batch;
        decision->batch.out->length = point->length;
        decision->next_offset = point->next_offset;
    }
    return rc;
}

static void *take(repl__decision *decision, repl__arena *arena, size_t count, size_t item_bytes)
{
    if (decision->rc)
        return NULL;
    void *items = repl__arena_alloc(arena, count, item_bytes);
    if (!items && repl__arena_has_room(arena, count, item_bytes))
        decision->rc = repl__fail_memory(&decision->failure);
    else if (!items)
        decision->rc =
            repl__reject(&decision->failure, KAFKA_POLICY_VIOLATION,
                         "the request takes more than %zu bytes to answer", arena->limit_bytes);
    return items;
}

void *repl__decision_alloc(repl__decision *decision, size_t count, size_t item_bytes)
{
    return take(decision, decision->call->arena, count, item_bytes);
}

void *repl__decision_scratch(repl__decision *decision, size_t count, size_t item_bytes)
{
    return take(decision, &decision->scratch, count, item_bytes);
}

repl__span repl__decision_keep(repl__decision *decision, repl__span text)
{
    char *copy = text.data ? repl__decision_alloc(decision, text.length, 1) : NULL;
    return copy ? (repl__span){memcpy(copy, text.data, text.length), text.length} : (repl__span){0};
}

repl__i32_array repl__decision_keep_list(repl__decision *decision, repl__i32_array list)
{
    repl__i32_array copy;
    if (REPL__REPLY_ALLOC(decision, copy, list.count) && list.count)
        memcpy(copy.items, list.items, list.count * sizeof *list.items);
    return copy;
}

void repl__decision_answer(repl__decision *decision, int rc, int16_t *error, repl__span *message)
{
    if (!rc || decision->rc)
        return;
    *error = (int16_t)decision->refusal.kafka_code;
    *message = repl__decision_keep(decision, repl__span_of(decision->refusal.message));
}

int repl__check_item_count(repl__decision *decision, uint64_t count, const char *what)
{
    if (count <= REPL__MOST_BATCH_RECORDS)
        return 0;
    return repl__refuse(decision, KAFKA_POLICY_VIOLATION, "one request may have at most %d %s",
                        REPL__MOST_BATCH_RECORDS, what);
}

static int compare_keys(const void *a, const void *b)
{
    const repl__item_key *left = a;
    const repl__item_key *right = b;
    return left->kind != right->kind ? left->kind - right->kind
                                     : repl__span_order(left->name, right->name);
}

const bool *repl__find_repeats(repl__decision *decision, const void *request, size_t count,
                               repl__item_key (*key_of)(const void *request, size_t index))
{
    repl__arena_reset(&decision->scratch);
    bool *repeats = repl__decision_alloc(decision, count, sizeof *repeats);
    repl__item_key *keys = repl__decision_scratch(decision, count, sizeof *keys);
    if (!repeats || !keys)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        keys[i] = key_of(request, i);
        keys[i].index = i;
    }
    repl__sort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (!compare_keys(&keys[i - 1], &keys[i]))
            repeats[keys[i - 1].index] = repeats[keys[i].index] = true;
    return repeats;
}

bool repl__may_on_topic(const repl__decision *decision, repl__acl_operation operation,
                        repl__span topic)
{
    const repl__request_context *caller = decision->call->caller;
    return !caller ||
           repl__authorize_topic(caller, operation, topic) != KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

bool repl__may_on_cluster(const repl__decision *decision, repl__acl_operation operation)
{
    const repl__request_context *caller = decision->call->caller;
    if (!caller)
        return true;
    return operation == REPL__ACL_CLUSTER_ACTION ? repl__authorize_peer(caller)
                                                 : repl__authorize_cluster(caller, operation);
}

repl__partition_walk repl__partitions_from(repl__decision *decision, size_t topic_index)
{
    repl__topics_release(&decision->walked, memory_of(decision));
    decision->walked = decision->state.topics;
    repl__topics_share(&decision->walked);
    return (repl__partition_walk){.topic_index = topic_index,
                                  .topic = repl__map_at(&decision->walked.by_id, topic_index),
                                  .partition.partition_id = -1};
}

bool repl__partitions_next(const repl__decision *decision, repl__partition_walk *walk)
{
    uint32_t index = (uint32_t)(walk->partition.partition_id + 1);
    while (walk->topic && !(walk->packed = repl__topic_next_partition(walk->topic, &index))) {
        walk->topic = repl__map_at(&decision->walked.by_id, ++walk->topic_index);
        index = 0;
    }
    if (!walk->topic || decision->rc)
        return false;
    walk->partition.topic_id = walk->topic->id;
    walk->partition.partition_id = (int32_t)index;
    repl__partition_to_record(walk->packed, &walk->partition);
    return true;
}

int16_t repl__decision_feature(const repl__decision *decision, repl__span name)
{
    if (repl__span_is(name, REPL__KRAFT_VERSION))
        return decision->state.quorum.kraft_version;
    const repl_meta_record *entry = repl__entries_find(&decision->state.entries, REPL__FEATURES,
                                                       &(repl__feature_record){.name = name});
    return (int16_t)(entry ? ((const repl__feature_record *)entry->body)->feature_level : 0);
}

int repl__call_refuse(const repl__controller_call *call, int16_t code, const char *message,
                      repl_error *err)
{
    const repl__layout *layout = call->operation->api->response;
    repl__arena *arena = call->arena;
    repl__codec_init(layout, call->reply);
    /* Any request that could be decoded gets its error. That takes at most a few times as much. */
    size_t limit_bytes = arena->limit_bytes;
    arena->limit_bytes = REPL__MAX(limit_bytes, 6 * arena->total_used);
    arena->failed = false;
    repl__span text = {0};
    char *copy = message ? repl__arena_alloc(arena, strlen(message) + 1, 1) : NULL;
    if (copy)
        text = repl__span_of(memcpy(copy, message, strlen(message) + 1));
    if (call->operation->refuse_items)
        call->operation->refuse_items(call->request, call->reply, arena, code, text);
    arena->limit_bytes = REPL__MAX(limit_bytes, arena->total_used);
    for (size_t i = 0; i < layout->field_count; i++) {
        uint8_t *member = (uint8_t *)call->reply + layout->fields[i].offset;
        if (!strcmp(layout->fields[i].name, "error"))
            memcpy(member, &code, sizeof code);
        else if (!strcmp(layout->fields[i].name, "message"))
            memcpy(member, &text, sizeof text);
    }
    return arena->failed ? repl__fail_memory(err) : 0;
}

static int run(repl__decision *decision)
{
    const repl__controller_call *call = decision->call;
    const repl__operation *operation = call->operation;
    if (operation->api)
        repl__codec_init(operation->api->response, call->reply);
    if (operation->cluster_access && !repl__may_on_cluster(decision, operation->cluster_access))
        return repl__refuse(decision, KAFKA_CLUSTER_AUTHORIZATION_FAILED, "not authorized");
    if (!decision->decider->is_active && operation != &repl__activate_operation)
        return repl__refuse(decision, KAFKA_NOT_CONTROLLER, "node %d is not the active controller",
                            decision->decider->node_id);
    return operation->decide(decision, call->request, call->reply);
}

/* Nothing takes effect before the last step that can fail. */
static int conclude(repl__decision *decision, repl__log_tip *tip)
{
    repl_error *err = &decision->failure;
    if (decision->changes_session && repl__sessions_reserve(decision->decider, 1))
        return repl__fail_memory(err);
    if (decision->batch.count) {
        repl_meta_provenance provenance = {.size = sizeof provenance,
                                           .batch_aligned = 1,
                                           .offset = decision->next_offset - 1,
                                           .timestamp_ms = decision->wall_ms,
                                           .epoch = tip->epoch};
        repl_meta_image *image;
        int rc = repl__build_finish(&decision->batch, NULL, err);
        if (rc ||
            (rc = repl__image_new(memory_of(decision), &decision->state, &provenance, &image, err)))
            return rc;
        repl_meta_image_release(tip->image);
        tip->image = image;
        tip->next_offset = decision->next_offset;
    }
    if (decision->changes_session)
        repl__sessions_put(decision->decider, &decision->session);
    return 0;
}

int repl__decide(repl__decider *decider, const repl__controller_call *call, repl__log_tip *tip,
                 repl__buffer *batches, repl_error *err)
{
    const repl_allocator *mem = &decider->engine->env.mem;
    repl__decision decision = {.decider = decider,
                               .call = call,
                               .now_ms = repl__now_ms(decider->engine),
                               .wall_ms = repl__wall_ms(decider->engine),
                               .next_offset = tip->next_offset,
                               .refusal.size = sizeof(repl_error),
                               .failure.size = sizeof(repl_error),
                               .scratch = repl__arena_on(mem),
                               .value = repl__buffer_on(mem)};
    size_t length = batches->length;
    int64_t first_offset = tip->next_offset;
    repl__state_copy(&decision.state, &tip->image->state);
    repl__topics_init(&decision.walked);
    start_batch(&decision, batches, tip->epoch);

    int rc = run(&decision);
    if (!rc && !decision.rc && !decision.is_dry_run)
        decision.rc = conclude(&decision, tip);
    const repl_error *cause = decision.rc ? &decision.failure : &decision.refusal;
    rc = decision.rc ? decision.rc : rc;

    if (tip->next_offset == first_offset) {
        batches->length = length;
        batches->failed = false;
    }
    if (rc && call->operation == &repl__activate_operation)
        repl__decider_deactivate(decider);
    repl__state_release(&decision.state, mem);
    repl__topics_release(&decision.walked, mem);
    repl__arena_release(&decision.scratch);
    repl__buffer_release(&decision.value);
    if (rc == REPL_EREJECTED && call->operation->api)
        return repl__call_refuse(call, (int16_t)cause->kafka_code, cause->message, err);
    if (rc)
        repl__error_copy(err, cause);
    return rc;
}
