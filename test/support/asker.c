#include "support/asker.h"

#include <stdlib.h>

#include "base/engine.h"
#include "record/batch.h"
#include "support/test.h"

#define CORRELATION_ID 77
#define LARGE_BYTES (1 << 20)
#define MOST_FORGOTTEN 64

repl_uuid asker_topic_id(const char *label)
{
    repl_uuid id = {{0}};
    ck_assert_uint_lt(strlen(label), sizeof id.bytes);
    memcpy(id.bytes, label, strlen(label));
    return id;
}

asker *asker_new(world *w, repl_fetch_cache *cache, int32_t replica_id)
{
    asker *a = calloc(1, sizeof *a);
    ck_assert_ptr_nonnull(a);
    OK(repl_engine_new(NULL, &a->own_engine, ERR));
    const repl_allocator *mem = &a->own_engine->env.mem;
    a->request_arena = a->response_arena = repl__arena_on(mem);
    a->request_frame = a->response_frame = a->summary = repl__buffer_on(mem);
    a->version = repl__fetch_api.max_version;
    a->replica_id = replica_id;
    repl__codec_init(repl__fetch_api.request, &a->request);
    a->request.session_epoch = 0;
    a->request.min_bytes = 1;
    a->request.max_bytes = LARGE_BYTES;
    a->request.forgotten.items = calloc(MOST_FORGOTTEN, sizeof *a->request.forgotten.items);
    OK(repl_output_new(w->engine, &a->output, ERR));
    OK(repl_fetch_channel_new(cache, a->output, replica_id >= 0 ? REPL_FETCH_PEER : 0, a,
                              &a->channel, ERR));
    return a;
}

void asker_free(asker *a)
{
    repl_fetch_channel_free(a->channel);
    repl_output_free(a->output);
    repl__arena_release(&a->request_arena);
    repl__arena_release(&a->response_arena);
    repl__buffer_release(&a->request_frame);
    repl__buffer_release(&a->response_frame);
    repl__buffer_release(&a->summary);
    repl_engine_free(a->own_engine);
    free(a->request.topics.items);
    free(a->request.forgotten.items);
    free(a->partitions);
    free(a);
}

static void *resized(void *block, size_t bytes)
{
    void *larger = realloc(block, bytes);
    if (!larger)
        abort();
    return larger;
}

static repl__span name_of(const char *label)
{
    return (repl__span){label, strcspn(label, "#")};
}

repl__fetch_request_partition *asker_want(asker *a, const char *label, int32_t index,
                                          int64_t offset)
{
    size_t at = a->request.topics.count++;
    if (at == a->capacity) {
        a->capacity = 2 * a->capacity + 8;
        a->partitions = resized(a->partitions, a->capacity * sizeof *a->partitions);
        a->request.topics.items =
            resized(a->request.topics.items, a->capacity * sizeof *a->request.topics.items);
    }
    a->request.topics.items[at] =
        (repl__fetch_request_topic){.name = name_of(label), .id = asker_topic_id(label)};
    repl__fetch_request_partition *partition = &a->partitions[at];
    repl__codec_init(&repl__fetch_request_partition_layout, partition);
    partition->index = index;
    partition->fetch_offset = offset;
    partition->max_bytes = LARGE_BYTES;
    return partition;
}

void asker_forget(asker *a, const char *label, int32_t index)
{
    ck_assert_uint_lt(a->request.forgotten.count, MOST_FORGOTTEN);
    repl__fetch_forgotten_topic *topic = &a->request.forgotten.items[a->request.forgotten.count++];
    *topic = (repl__fetch_forgotten_topic){.name = name_of(label), .id = asker_topic_id(label)};
    if (!REPL__ARRAY_ALLOC(&a->request_arena, topic->partitions, 1))
        abort();
    topic->partitions.items[0] = index;
}

static void drain(repl_output *output, repl__buffer *frame)
{
    size_t length = (size_t)repl_output_pending(output);
    repl__buffer_clear(frame);
    OK(repl_output_copy(output, repl__buffer_extend(frame, length), length, &length, ERR));
}

const repl__buffer *asker_frame(asker *a)
{
    repl__fetch_request *request = &a->request;
    request->replica_id = request->replica.id = a->replica_id;
    for (size_t i = 0; i < request->topics.count; i++) {
        request->topics.items[i].partitions.items = &a->partitions[i];
        request->topics.items[i].partitions.count = 1;
    }
    repl__request_header header = {repl__fetch_api.key, a->version, CORRELATION_ID, {0}};
    repl_output *out;
    OK(repl_output_new(a->own_engine, &out, ERR));
    OK(repl__request_write(&repl__fetch_api, &header, request, out, ERR));
    drain(out, &a->request_frame);
    repl_output_free(out);
    request->topics.count = request->forgotten.count = 0;
    repl__arena_reset(&a->request_arena);
    return &a->request_frame;
}

bool asker_poll(asker *a)
{
    int status = repl_fetch_channel_status(a->channel, ERR);
    if (status == REPL_EAGAIN) {
        ck_assert_uint_eq(repl_output_pending(a->output), 0);
        return false;
    }
    OK(status);
    drain(a->output, &a->response_frame);
    repl__cursor in;
    repl__arena_reset(&a->response_arena);
    OK(repl__frame_open(a->response_frame.data, a->response_frame.length, &in, ERR));
    OK(repl__response_read(&repl__fetch_api, a->version, CORRELATION_ID, &in, &a->response_arena,
                           &a->response, ERR));
    if (!a->response.error && a->request.session_epoch >= 0) {
        a->request.session_id = a->response.session_id;
        int32_t next_epoch = a->request.session_epoch % INT32_MAX + 1;
        a->request.session_epoch = a->response.session_id ? next_epoch : 0;
    }
    return true;
}

bool asker_send(asker *a)
{
    const repl__buffer *frame = asker_frame(a);
    OK(repl_fetch_channel_serve(a->channel, frame->data, frame->length, a->throttle_ms, ERR));
    return asker_poll(a);
}

const char *asker_fetch(asker *a)
{
    return asker_send(a) ? asker_summary(a) : "waiting";
}

const char *asker_outcome(asker *a)
{
    return asker_poll(a) ? asker_summary(a) : "waiting";
}

static void summarize_records(repl__buffer *text, const repl__record_set *records)
{
    ck_assert_msg(records->data != NULL, "records must never be null");
    if (!records->length)
        return;
    int64_t next_offset = 0;
    for (size_t at = 0, size = 0; at < records->length; at += size) {
        ck_assert_int_eq(repl__batch_check(records->data + at, records->length - at, &size),
                         REPL__BATCH_GOOD);
        next_offset = repl__batch_next_offset(records->data + at);
    }
    repl__put_format(text, "[%lld,%lld)", (long long)repl__batch_base_offset(records->data),
                     (long long)next_offset);
}

static repl__span label_of(const asker *a, const repl__fetch_response_topic *topic)
{
    return a->version >= REPL__FETCH_TOPIC_IDS_SINCE ? repl__span_of((const char *)topic->id.bytes)
                                                     : topic->name;
}

const char *asker_summary(asker *a)
{
    repl__buffer *text = &a->summary;
    repl__buffer_clear(text);
    if (a->response.error)
        repl__put_format(text, "!%d", a->response.error);
    for (size_t i = 0; !a->response.error && i < a->response.topics.count; i++) {
        const repl__fetch_response_topic *topic = &a->response.topics.items[i];
        repl__span label = label_of(a, topic);
        for (size_t k = 0; k < topic->partitions.count; k++) {
            const repl__fetch_response_partition *result = &topic->partitions.items[k];
            repl__put_format(text, "%s%.*s-%d", text->length ? " " : "", (int)label.length,
                             label.data, result->index);
            summarize_records(text, &result->records);
            if (result->error)
                repl__put_format(text, "!%d", result->error);
            if (result->diverging.end_offset >= 0)
                repl__put_format(text, "~%d@%lld", result->diverging.epoch,
                                 (long long)result->diverging.end_offset);
            if (result->preferred_replica >= 0)
                repl__put_format(text, ">%d", result->preferred_replica);
        }
    }
    return text->length ? (const char *)text->data : "";
}

const repl__fetch_response_partition *asker_result(const asker *a, const char *label, int32_t index)
{
    for (size_t i = 0; i < a->response.topics.count; i++) {
        const repl__fetch_response_topic *topic = &a->response.topics.items[i];
        for (size_t k = 0; k < topic->partitions.count; k++) {
            if (repl__span_is(label_of(a, topic), label) &&
                topic->partitions.items[k].index == index)
                return &topic->partitions.items[k];
        }
    }
    ck_abort_msg("the response lacks %s-%d", label, index);
}
