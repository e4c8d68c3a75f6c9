/* DescribeTopicPartitions: what Metadata says and the eligible replicas too, a page at a time in
 * order of name. */
#include "protocol/describe_topic_partitions.h"
#include "broker/api/handlers.h"
#include "meta/fields.h"

static int compare_names(const void *a, const void *b)
{
    return repl__span_order(((const repl__named_topic *)a)->name,
                            ((const repl__named_topic *)b)->name);
}

/* Kafka's tools print a null list as "N/A", and an empty one as nothing. */
static repl__i32_array list_of(const int32_t *items, uint32_t count)
{
    static const int32_t none[1];
    return (repl__i32_array){(int32_t *)(count ? items : none), count};
}

static bool describe_partition(repl__request *request, const repl__topic *topic, int32_t index,
                               repl__described_partition *entry)
{
    repl__metadata_partition known = {0};
    repl_meta_partition state = {.size = sizeof state};
    if (!repl__describe_partition(request, repl__partition_of(topic, index), &known))
        return false;
    (void)repl_meta_image_partition(repl__broker_of(request)->image, &topic->id, index, &state);
    *entry = (repl__described_partition){
        .index = index,
        .leader_id = known.leader_id,
        .leader_epoch = known.leader_epoch,
        .replicas = known.replicas,
        .isr = known.isr,
        .elr = list_of(state.elr, state.elr_count),
        .last_known_elr = list_of(state.last_known_elr, state.last_known_elr_count),
        .offline_replicas = known.offline_replicas};
    return true;
}

static bool end_page(repl__request *request, repl__span topic, size_t index)
{
    repl__topic_partitions_response *reply = request->reply;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->next_cursor, 1))
        return false;
    *reply->next_cursor.items = (repl__partition_cursor){topic, (int32_t)index};
    return true;
}

/* Takes its partitions from *room, and ends the page if they do not all fit. */
static bool describe_topic(repl__request *request, const repl__topic *topic, size_t first,
                           size_t *room, repl__described_topic *entry)
{
    size_t left = topic->partition_count - REPL__MIN(first, topic->partition_count);
    size_t count = REPL__MIN(left, *room);
    *room -= count;
    entry->id = topic->id;
    entry->is_internal = repl__topic_is_internal(topic);
    bool fits = REPL__ARRAY_ALLOC(&request->arena, entry->partitions, count);
    for (size_t i = 0; fits && i < count; i++)
        fits =
            describe_partition(request, topic, (int32_t)(first + i), &entry->partitions.items[i]);
    return fits && (count == left || end_page(request, entry->name, first + count));
}

/* Turns a request for every topic into one that names them. */
static bool name_all(repl__request *request, repl__topic_partitions_request *asked)
{
    const repl__metadata_cache *cache = &repl__broker_of(request)->metadata_cache;
    if (!REPL__ARRAY_ALLOC(&request->arena, asked->topics, cache->by_name.count))
        return false;
    repl__named_topic *next = asked->topics.items;
    REPL__LIST_EACH (link, &cache->topics)
        next++->name = repl__span_of(REPL__OWNER(link, repl__topic, link)->name);
    return true;
}

static bool is_sound(const repl__topic_partitions_request *asked)
{
    const repl__partition_cursor *cursor = asked->cursor.items;
    bool is_named = !cursor || !asked->topics.count;
    for (size_t i = 0; !is_named && i < asked->topics.count; i++)
        is_named = !repl__span_order(asked->topics.items[i].name, cursor->topic);
    return is_named && (!cursor || cursor->index >= 0);
}

static int16_t error_of(const repl__request *request, repl__span name, const repl__topic *topic)
{
    int16_t error = repl__authorize_topic(request->context, REPL__ACL_DESCRIBE, name);
    if (error != KAFKA_TOPIC_AUTHORIZATION_FAILED && !repl__topic_name_valid(name))
        return KAFKA_INVALID_TOPIC_EXCEPTION;
    return error || topic ? error : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

static int serve_describe(repl__request *request, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    repl__topic_partitions_request *asked = request->body;
    repl__topic_partitions_response *reply = request->reply;
    bool wants_all = !asked->topics.count;
    bool is_refused = !is_sound(asked);
    if (wants_all && !is_refused && !name_all(request, asked))
        return repl__request_too_large(request, err);
    repl__named_topic *names = asked->topics.items;
    repl__sort(names, asked->topics.count, sizeof *names, compare_names);
    const repl__partition_cursor *cursor = is_refused ? NULL : asked->cursor.items;
    int64_t most = repl__setting(broker->engine, REPL__MAX_REQUEST_PARTITIONS);
    size_t room = (size_t)REPL__MAX(REPL__MIN(asked->partition_limit, most), 1);
    bool fits = REPL__ANSWERS_ALLOC(request, reply->topics, asked->topics.count);
    reply->topics.count = 0;
    for (size_t i = 0; fits && !reply->next_cursor.items && i < asked->topics.count; i++) {
        repl__span name = names[i].name;
        int order = cursor ? repl__span_order(name, cursor->topic) : 1;
        if (order < 0 || (i && !compare_names(&names[i - 1], &names[i])))
            continue;
        const repl__topic *topic = repl__topic_named(broker, name);
        int16_t error = is_refused ? KAFKA_INVALID_REQUEST : error_of(request, name, topic);
        if (error && wants_all)
            continue;
        if (!error && !room) {
            fits = end_page(request, name, 0);
            continue;
        }
        repl__described_topic *entry = &reply->topics.items[reply->topics.count++];
        *entry = (repl__described_topic){error, name, .authorized_operations = INT32_MIN};
        if (!is_refused && error != KAFKA_TOPIC_AUTHORIZATION_FAILED)
            entry->authorized_operations = repl__topic_operations(request->context, name);
        fits = error ||
               describe_topic(request, topic, order ? 0 : (size_t)cursor->index, &room, entry);
    }
    return fits ? 0 : repl__request_too_large(request, err);
}

const repl__handler repl__describe_topic_partitions_handler = {
    .api = &repl__describe_topic_partitions_api,
    .start = serve_describe,
};
