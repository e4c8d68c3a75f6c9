/* ISR changes, producer ids and forwarded requests. */
#include "quorum/broker_lifecycle_state.h"

#include "base/kafka_errors.h"
#include "protocol/controller.h"
#include "protocol/fields.h"

static repl__isr_change *change_of(repl__link *link)
{
    return REPL__OWNER(link, repl__isr_change, link);
}

/* leader_recovery_state stays RECOVERED: after an unclean election, a leader here has no recovery
 * to do. */
static void describe_change(repl__arena *arena, const repl__isr_change *change,
                            const repl__isr_proposal *proposal, repl__alter_request_topic *topic)
{
    topic->id = change->topic_id;
    if (!REPL__ARRAY_ALLOC(arena, topic->partitions, 1))
        return;
    repl__alter_request_partition *partition = topic->partitions.items;
    partition->index = change->index;
    partition->leader_epoch = proposal->leader_epoch;
    partition->partition_epoch = proposal->partition_epoch;
    if (!REPL__ARRAY_ALLOC(arena, partition->isr, proposal->count) ||
        !REPL__ARRAY_ALLOC(arena, partition->isr_with_epochs, proposal->count))
        return;
    for (size_t i = 0; i < proposal->count; i++) {
        partition->isr.items[i] = proposal->members[i].id;
        partition->isr_with_epochs.items[i] =
            (repl__alter_isr_member){proposal->members[i].id, proposal->members[i].broker_epoch};
    }
}

static int write_isr_changes(repl__call *call, repl_output *out, repl_error *err)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, isr_call.base);
    repl__arena *arena = repl__call_arena(call);
    repl__alter_request request = {lifecycle->registration.broker_id, lifecycle->broker_epoch, {0}};
    size_t count = 0;
    REPL__LIST_EACH (link, &lifecycle->isr_waiting)
        count++;
    request.topics.items = repl__arena_alloc(arena, count, sizeof *request.topics.items);
    if (!request.topics.items)
        return repl__fail_memory(err);
    for (repl__link *link; (link = repl__list_pop(&lifecycle->isr_waiting));) {
        repl__isr_change *change = change_of(link);
        repl__isr_proposal proposal;
        if (!change->describe(change, &proposal))
            continue;
        change->proposed_epoch = proposal.partition_epoch;
        repl__list_append(&lifecycle->isr_sent, link);
        describe_change(arena, change, &proposal, &request.topics.items[request.topics.count++]);
    }
    return request.topics.count ? repl__call_encode(call, &request, out, err) : REPL_EEND;
}

/* Answers come in the order of the request, so the search ends at once. */
static void give_verdict(repl__broker_lifecycle *lifecycle, const repl_uuid *topic_id,
                         const repl__alter_response_partition *answer)
{
    REPL__LIST_EACH (link, &lifecycle->isr_sent) {
        repl__isr_change *change = change_of(link);
        if (change->index != answer->index || !repl__uuid_equal(&change->topic_id, topic_id))
            continue;
        repl__isr_verdict verdict = {.kafka_code = answer->error,
                                     .leader_epoch = answer->leader_epoch,
                                     .partition_epoch = answer->partition_epoch,
                                     .isr = answer->isr.items,
                                     .isr_count = answer->isr.count};
        repl__unlink(link);
        change->done(change, change->proposed_epoch, &verdict);
        return;
    }
}

static void isr_changes_answered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, isr_call.base);
    const repl__alter_response *response = body;
    if (repl__channel_retried(&lifecycle->updates, &lifecycle->isr_call, failure,
                              response ? response->error : 0) ||
        !response) {
        REPL__LIST_EACH (link, &lifecycle->isr_sent)
            repl__list_append(&lifecycle->isr_waiting, link);
        return;
    }
    for (size_t i = 0; i < response->topics.count && !response->error; i++) {
        const repl__alter_response_topic *topic = &response->topics.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++)
            give_verdict(lifecycle, &topic->id, &topic->partitions.items[j]);
    }
    repl__isr_verdict unanswered = {
        .kafka_code = (int16_t)(response->error ? response->error : KAFKA_UNKNOWN_SERVER_ERROR)};
    for (repl__link *link; (link = repl__list_pop(&lifecycle->isr_sent));)
        change_of(link)->done(change_of(link), change_of(link)->proposed_epoch, &unanswered);
    if (!repl__list_empty(&lifecycle->isr_waiting))
        repl__channel_send(&lifecycle->updates, &lifecycle->isr_call);
}

void repl__controller_change_isr(repl__broker_lifecycle *lifecycle, repl__isr_change *change)
{
    repl__list_append(&lifecycle->isr_waiting, &change->link);
    repl__channel_send(&lifecycle->updates, &lifecycle->isr_call);
}

void repl__isr_change_cancel(repl__isr_change *change)
{
    repl__unlink(&change->link);
}

static int write_ids(repl__call *call, repl_output *out, repl_error *err)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, ids_call.base);
    repl__allocate_ids_request request = {lifecycle->registration.broker_id,
                                          lifecycle->broker_epoch};
    return repl__call_encode(call, &request, out, err);
}

static void ids_answered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, ids_call.base);
    const repl__allocate_ids_response *response = body;
    if (repl__channel_retried(&lifecycle->updates, &lifecycle->ids_call, failure,
                              response ? response->error : 0) ||
        !response)
        return;
    bool usable = response->first_id >= 0 && response->count > 0 &&
                  response->first_id <= INT64_MAX - response->count;
    if (response->error)
        lifecycle->ids_done(lifecycle->owner, response->error, -1, 0);
    else if (!usable)
        lifecycle->ids_done(lifecycle->owner, KAFKA_UNKNOWN_SERVER_ERROR, -1, 0);
    else
        lifecycle->ids_done(lifecycle->owner, KAFKA_NONE, response->first_id, response->count);
}

void repl__controller_allocate_producer_ids(repl__broker_lifecycle *lifecycle,
                                            repl__producer_ids_fn done)
{
    lifecycle->ids_done = done;
    repl__channel_send(&lifecycle->updates, &lifecycle->ids_call);
}

struct repl__forward {
    repl__channel_call envelope;
    repl__link link;
    repl__broker_lifecycle *lifecycle;
    repl__timer deadline;
    repl__forward_fn done;
    void *context;
    size_t address_length, request_length, principal_length;
    uint8_t address[16];
    int32_t correlation_id; /* Of a request that goes in no Envelope. */
    uint8_t request[];      /* The encoded principal follows it. */
};

void repl__forward_cancel(repl__forward *forward)
{
    if (!forward)
        return;
    repl_engine *engine = forward->lifecycle->engine;
    repl__channel_call_cancel(&forward->envelope);
    repl__timer_stop(engine, &forward->deadline);
    repl__unlink(&forward->link);
    repl__free(&engine->env.mem, forward);
}

static void finish_forward(repl__forward *forward, int16_t kafka_code, repl__bytes response)
{
    repl__forward_fn done = forward->done;
    void *context = forward->context;
    repl__forward_cancel(forward);
    done(context, kafka_code, response);
}

static int write_envelope(repl__call *call, repl_output *out, repl_error *err)
{
    repl__forward *forward = REPL__OWNER(call, repl__forward, envelope.base);
    repl__envelope_request request = {
        {forward->request, forward->request_length},
        {forward->request + forward->request_length, forward->principal_length},
        {forward->address, forward->address_length}};
    return repl__call_encode(call, &request, out, err);
}

static void envelope_answered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__forward *forward = REPL__OWNER(call, repl__forward, envelope.base);
    const repl__envelope_response *response = body;
    if (repl__channel_retried(&forward->lifecycle->admin, &forward->envelope, failure,
                              response ? response->error : 0) ||
        !response)
        return;
    if (!response->error && !response->response.length)
        finish_forward(forward, KAFKA_UNKNOWN_SERVER_ERROR, response->response);
    else
        finish_forward(forward, response->error, response->response);
}

static void forward_expired(repl__timer *timer)
{
    finish_forward(REPL__OWNER(timer, repl__forward, deadline), KAFKA_REQUEST_TIMED_OUT,
                   (repl__bytes){0});
}

/* NULL if memory runs out. It is sent from a task, so the caller may still complete it. */
static repl__forward *start_forward(repl__broker_lifecycle *lifecycle, repl__call call,
                                    repl__bytes request, repl__bytes principal,
                                    repl__forward_fn done, void *context)
{
    repl_engine *engine = lifecycle->engine;
    repl__forward *forward =
        repl__calloc(&engine->env.mem, 1, sizeof *forward + request.length + principal.length);
    if (!forward)
        return NULL;
    forward->envelope.base = call;
    forward->lifecycle = lifecycle;
    forward->deadline.fire = forward_expired;
    forward->done = done;
    forward->context = context;
    forward->request_length = request.length;
    forward->principal_length = principal.length;
    memcpy(forward->request, request.data, request.length);
    if (principal.length)
        memcpy(forward->request + request.length, principal.data, principal.length);
    repl__list_append(&lifecycle->forwards, &forward->link);
    repl__timer_start(engine, &forward->deadline, repl__setting(engine, REPL__REQUEST_TIMEOUT_MS));
    repl__channel_send(&lifecycle->admin, &forward->envelope);
    return forward;
}

int repl__controller_forward(repl__broker_lifecycle *lifecycle, repl__bytes request,
                             const repl__principal *principal, const char *client_host,
                             repl__forward_fn done, void *context, repl__forward **out,
                             repl_error *err)
{
    repl__buffer *encoded = &lifecycle->engine->scratch;
    repl__buffer_clear(encoded);
    *out = NULL;
    int rc =
        repl__encode(&repl__principal_layout, (repl__format){0, true}, principal, encoded, err);
    if (rc)
        return rc;
    repl__call call = {
        .api = &repl__envelope_api, .write = write_envelope, .done = envelope_answered};
    repl__forward *forward = *out = start_forward(
        lifecycle, call, request, (repl__bytes){encoded->data, encoded->length}, done, context);
    if (!forward)
        return repl__fail_memory(err);
    forward->address_length = repl__address_bytes(client_host ? client_host : "", forward->address);
    if (!forward->address_length)
        forward->address_length = repl__address_bytes("0.0.0.0", forward->address);
    return 0;
}

static int write_own_request(repl__call *call, repl_output *out, repl_error *err)
{
    const repl__forward *forward = REPL__OWNER(call, repl__forward, envelope.base);
    call->version = call->min_version;
    repl__put(&out->bytes, forward->request, forward->request_length);
    return out->bytes.failed ? repl__fail_memory(err) : 0;
}

/* A controller that is not the active one says so for the whole request, or for each item. */
static int16_t first_error(const repl__layout *layout, const uint8_t *value)
{
    int16_t error = KAFKA_NONE;
    for (size_t i = 0; !error && i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        if (!strcmp(field->name, "error")) {
            memcpy(&error, value + field->offset, sizeof error);
        } else if (field->is_array && field->layout) {
            repl__sequence items = repl__sequence_at(value + field->offset);
            if (items.count)
                error = first_error(field->layout, items.data);
        }
    }
    return error;
}

static void own_request_answered(repl__call *call, const void *response, const repl_error *failure)
{
    repl__forward *forward = REPL__OWNER(call, repl__forward, envelope.base);
    if (failure && failure->code == REPL_EUNSUPPORTED) {
        finish_forward(forward, KAFKA_UNSUPPORTED_VERSION, (repl__bytes){0});
        return;
    }
    if (repl__channel_retried(&forward->lifecycle->admin, &forward->envelope, failure,
                              response ? first_error(call->api->response, response) : 0))
        return;
    repl_output frame;
    repl__output_init(&frame, forward->lifecycle->engine);
    if (repl__response_write(call->api, call->version, forward->correlation_id, response, &frame,
                             NULL))
        finish_forward(forward, KAFKA_UNKNOWN_SERVER_ERROR, (repl__bytes){0});
    else
        finish_forward(forward, KAFKA_NONE,
                       (repl__bytes){frame.bytes.data + REPL__FRAME_PREFIX_BYTES,
                                     frame.bytes.length - REPL__FRAME_PREFIX_BYTES});
    repl__output_release(&frame);
}

int repl__controller_ask(repl__broker_lifecycle *lifecycle, const repl__api *api,
                         repl__bytes request, repl__forward_fn done, void *context,
                         repl__forward **out, repl_error *err)
{
    repl__cursor in = repl__cursor_over(request.data, request.length);
    repl__request_header header;
    *out = NULL;
    int rc = repl__request_header_read(&in, &header, err);
    if (rc)
        return rc;
    /* The header's tags, of which librepl writes none. */
    size_t tag_bytes = repl__api_format(api, header.version).flexible;
    repl__call call = {.api = api,
                       .min_version = header.version,
                       .max_version = header.version,
                       .write = write_own_request,
                       .done = own_request_answered};
    *out = start_forward(lifecycle, call,
                         (repl__bytes){in.at + tag_bytes, repl__cursor_left(&in) - tag_bytes},
                         (repl__bytes){0}, done, context);
    if (!*out)
        return repl__fail_memory(err);
    (*out)->correlation_id = header.correlation_id;
    return 0;
}

void repl__lifecycle_init_requests(repl__broker_lifecycle *lifecycle)
{
    repl__list_init(&lifecycle->isr_waiting);
    repl__list_init(&lifecycle->isr_sent);
    repl__list_init(&lifecycle->forwards);
    repl__lifecycle_init_assignments(lifecycle);
    lifecycle->isr_call.base = (repl__call){.api = &repl__alter_partition_api,
                                            .write = write_isr_changes,
                                            .done = isr_changes_answered};
    lifecycle->ids_call.base =
        (repl__call){.api = &repl__allocate_ids_api, .write = write_ids, .done = ids_answered};
}

void repl__lifecycle_cancel_requests(repl__broker_lifecycle *lifecycle)
{
    while (repl__list_pop(&lifecycle->isr_waiting) || repl__list_pop(&lifecycle->isr_sent))
        continue;
    repl__lifecycle_cancel_assignments(lifecycle);
    while (!repl__list_empty(&lifecycle->forwards))
        forward_expired(&REPL__OWNER(lifecycle->forwards.next, repl__forward, link)->deadline);
}
