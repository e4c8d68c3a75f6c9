#include "net/offset_lookup.h"

#include "base/engine.h"

#define PENDING_UPLOAD_SINCE 11

typedef repl__offset_question question;
typedef REPL__ARRAY_OF(question *) question_array;

static question *question_of(repl__link *link)
{
    return REPL__OWNER(link, question, link);
}

void repl__offset_question_withdraw(question *asked)
{
    repl__unlink(&asked->link);
    asked->sent_by = NULL;
}

void repl__offset_lookup_ask(repl__offset_lookup *lookup, question *asked)
{
    repl__offset_question_withdraw(asked);
    repl__list_append(&lookup->waiting, &asked->link);
}

void repl__offset_lookup_send(repl__offset_lookup *lookup, repl__client *client)
{
    lookup->client = client;
    if (!repl__list_empty(&lookup->waiting))
        repl__client_submit(client, &lookup->call);
}

static int compare_topics(const void *a, const void *b)
{
    return strcmp((*(question *const *)a)->topic, (*(question *const *)b)->topic);
}

/* Sorted, because Kafka expects each topic once. */
static int take_waiting(repl__offset_lookup *lookup, question_array *questions, repl_error *err)
{
    size_t count = 0;
    for (repl__link *link; (link = repl__list_pop(&lookup->waiting)); count++) {
        repl__list_append(&lookup->sent, link);
        question_of(link)->sent_by = lookup;
    }
    if (!count)
        return REPL_EEND;
    questions->items =
        repl__arena_alloc(repl__call_arena(&lookup->call), count, sizeof(question *));
    if (!questions->items)
        return repl__fail_memory(err);
    REPL__LIST_EACH (link, &lookup->sent)
        questions->items[questions->count++] = question_of(link);
    repl__sort(questions->items, count, sizeof(question *), compare_topics);
    return 0;
}

static bool starts_topic(const question_array *questions, size_t index)
{
    return !index || compare_topics(&questions->items[index], &questions->items[index - 1]) != 0;
}

/* A server that cannot say what it has yet to upload is asked for its local start, which is lower.
 */
static int64_t timestamp_of(const question *asked, int16_t version)
{
    return asked->query == REPL__QUERY_EARLIEST_PENDING_UPLOAD && version < PENDING_UPLOAD_SINCE
               ? REPL__QUERY_EARLIEST_LOCAL
               : asked->query;
}

static int write_list_offsets(repl__call *call, repl_output *out, repl_error *err)
{
    repl__offset_lookup *lookup = REPL__OWNER(call, repl__offset_lookup, call);
    question_array questions = {0};
    int rc = take_waiting(lookup, &questions, err);
    if (rc)
        return rc;
    repl__list_offsets_request request = {
        .replica_id = lookup->replica_id,
        .isolation_level = (int8_t)lookup->read_committed,
        .timeout_ms = (int32_t)repl__setting(lookup->engine, REPL__REQUEST_TIMEOUT_MS)};
    repl__arena *arena = repl__call_arena(call);
    repl__list_offsets_request_partition *partitions =
        repl__arena_alloc(arena, questions.count, sizeof *partitions);
    request.topics.items = repl__arena_alloc(arena, questions.count, sizeof *request.topics.items);
    if (!partitions || !request.topics.items)
        return repl__fail_memory(err);
    for (size_t i = 0; i < questions.count; i++) {
        const question *asked = questions.items[i];
        if (starts_topic(&questions, i))
            request.topics.items[request.topics.count++] = (repl__list_offsets_request_topic){
                repl__span_of(asked->topic), {&partitions[i], 0}};
        request.topics.items[request.topics.count - 1].partitions.count++;
        partitions[i] = (repl__list_offsets_request_partition){asked->index, asked->leader_epoch,
                                                               timestamp_of(asked, call->version)};
    }
    return repl__call_encode(call, &request, out, err);
}

static int write_epoch_end(repl__call *call, repl_output *out, repl_error *err)
{
    repl__offset_lookup *lookup = REPL__OWNER(call, repl__offset_lookup, call);
    question_array questions = {0};
    int rc = take_waiting(lookup, &questions, err);
    if (rc)
        return rc;
    repl__epoch_end_request request = {.replica_id = lookup->replica_id};
    repl__arena *arena = repl__call_arena(call);
    repl__epoch_end_request_partition *partitions =
        repl__arena_alloc(arena, questions.count, sizeof *partitions);
    request.topics.items = repl__arena_alloc(arena, questions.count, sizeof *request.topics.items);
    if (!partitions || !request.topics.items)
        return repl__fail_memory(err);
    for (size_t i = 0; i < questions.count; i++) {
        const question *asked = questions.items[i];
        if (starts_topic(&questions, i))
            request.topics.items[request.topics.count++] =
                (repl__epoch_end_request_topic){repl__span_of(asked->topic), {&partitions[i], 0}};
        request.topics.items[request.topics.count - 1].partitions.count++;
        partitions[i] = (repl__epoch_end_request_partition){asked->index, asked->leader_epoch,
                                                            (int32_t)asked->query};
    }
    return repl__call_encode(call, &request, out, err);
}

static void give_answer(repl__offset_lookup *lookup, repl__span topic, int32_t index,
                        repl__offset_answer answer)
{
    question *asked = lookup->find(lookup->owner, topic, index);
    if (!asked || asked->sent_by != lookup)
        return;
    repl__offset_question_withdraw(asked);
    lookup->answered(asked, &answer);
}

/* Fails the questions that are still unanswered. If the connection could not be made, no request
 * was written and they are all still in `waiting`, so a failure ends those too. */
static void end_request(repl__offset_lookup *lookup, const repl_error *failure)
{
    repl_error left_out = REPL__ERROR_INIT;
    repl__error_set(&left_out, REPL_EPROTOCOL, "%s left the partition out", lookup->call.api->name);
    const repl__offset_answer answer = {
        .failure = failure ? failure : &left_out, .offset = -1, .leader_epoch = -1};
    for (repl__link *link; failure && (link = repl__list_pop(&lookup->waiting));)
        repl__list_append(&lookup->sent, link);
    for (repl__link *link; (link = repl__list_pop(&lookup->sent));) {
        question_of(link)->sent_by = NULL;
        lookup->answered(question_of(link), &answer);
    }
    repl__offset_lookup_send(lookup, lookup->client);
}

static void take_list_offsets(repl__call *call, const void *message, const repl_error *failure)
{
    repl__offset_lookup *lookup = REPL__OWNER(call, repl__offset_lookup, call);
    const repl__list_offsets_response *response = message;
    for (size_t i = 0; response && i < response->topics.count; i++) {
        const repl__list_offsets_response_topic *topic = &response->topics.items[i];
        for (size_t k = 0; k < topic->partitions.count; k++) {
            const repl__list_offsets_response_partition *told = &topic->partitions.items[k];
            give_answer(lookup, topic->name, told->index,
                        (repl__offset_answer){NULL, told->error, told->offset, told->leader_epoch});
        }
    }
    end_request(lookup, failure);
}

static void take_epoch_end(repl__call *call, const void *message, const repl_error *failure)
{
    repl__offset_lookup *lookup = REPL__OWNER(call, repl__offset_lookup, call);
    const repl__epoch_end_response *response = message;
    for (size_t i = 0; response && i < response->topics.count; i++) {
        const repl__epoch_end_response_topic *topic = &response->topics.items[i];
        for (size_t k = 0; k < topic->partitions.count; k++) {
            const repl__epoch_end_response_partition *told = &topic->partitions.items[k];
            give_answer(
                lookup, topic->name, told->index,
                (repl__offset_answer){NULL, told->error, told->end_offset, told->leader_epoch});
        }
    }
    end_request(lookup, failure);
}

void repl__offset_lookup_init(repl__offset_lookup *lookup, const repl__api *api,
                              int16_t min_version)
{
    bool lists = api == &repl__list_offsets_api;
    lookup->call = (repl__call){.api = api,
                                .min_version = min_version,
                                .write = lists ? write_list_offsets : write_epoch_end,
                                .done = lists ? take_list_offsets : take_epoch_end};
    repl__list_init(&lookup->waiting);
    repl__list_init(&lookup->sent);
}
