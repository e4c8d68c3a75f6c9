/* Finding a position with ListOffsets, and checking it against a new leader with
 * OffsetForLeaderEpoch. An answer counts only for a partition that is still on the asked list. */
#include "reader/state.h"

#include "protocol/epoch_end.h"
#include "protocol/list_offsets.h"

#define CONSUMER_ID (-1)
/* The first versions that tell a consumer's isolation, and a consumer from a replica. */
#define ISOLATION_SINCE 2
#define CONSUMER_EPOCHS_SINCE 3

typedef repl__read_partition part;

static part *part_of(repl__link *link)
{
    return REPL__OWNER(link, part, in_lookup);
}

static int compare_topics(const void *a, const void *b)
{
    return strcmp((*(part *const *)a)->topic, (*(part *const *)b)->topic);
}

/* Sorted, because Kafka expects each topic once. */
typedef REPL__ARRAY_OF(part *) part_array;

static int start_asking(repl__read_lookup *lookup, part_array *parts, repl_error *err)
{
    size_t count = 0;
    for (repl__link *link; (link = repl__list_pop(&lookup->waiting)); count++) {
        repl__list_append(&lookup->asked, link);
        part_of(link)->asked_by = lookup;
    }
    if (!count)
        return REPL_EEND;
    parts->items = repl__arena_alloc(repl__call_arena(&lookup->call), count, sizeof(part *));
    if (!parts->items)
        return repl__fail_memory(err);
    REPL__LIST_EACH (link, &lookup->asked)
        parts->items[parts->count++] = part_of(link);
    repl__sort(parts->items, count, sizeof(part *), compare_topics);
    return 0;
}

static bool starts_topic(const part_array *parts, size_t index)
{
    return !index || compare_topics(&parts->items[index], &parts->items[index - 1]) != 0;
}

static part *find_asked(const repl__read_lookup *lookup, repl__span topic, int32_t index)
{
    part *partition = repl__reader_find(lookup->server->reader, topic, index);
    return partition && partition->asked_by == lookup ? partition : NULL;
}

static void start_fetching(part *partition)
{
    partition->phase = REPL__READ_FETCHING;
    partition->trouble.code = 0;
    repl__reader_restart(partition);
    repl__reader_notify(partition->reader);
}

/* A failure to connect comes before the write, so it concerns those that wait too. */
static void finish_asking(repl__read_lookup *lookup, const repl_error *failure)
{
    for (repl__link *link; failure && (link = repl__list_pop(&lookup->waiting));)
        repl__list_append(&lookup->asked, link);
    for (repl__link *link; (link = repl__list_pop(&lookup->asked));) {
        part *partition = part_of(link);
        if (failure && failure->code == REPL_EUNSUPPORTED &&
            partition->phase == REPL__READ_VALIDATING) {
            start_fetching(partition);
            continue;
        }
        if (failure)
            repl__error_copy(&partition->trouble, failure);
        else
            repl__error_set(&partition->trouble, REPL_EPROTOCOL, "%s left the partition out",
                            lookup->call.api->name);
        repl__metadata_client_refresh(partition->reader->metadata_client);
        repl__reader_retry_later(partition);
    }
    if (!repl__list_empty(&lookup->waiting))
        repl__client_submit(lookup->server->client, &lookup->call);
}

static int write_reset(repl__call *call, repl_output *out, repl_error *err)
{
    repl__read_lookup *lookup = REPL__OWNER(call, repl__read_lookup, call);
    const repl_reader *reader = lookup->server->reader;
    part_array parts = {0};
    int rc = start_asking(lookup, &parts, err);
    if (rc)
        return rc;
    repl__list_offsets_request request = {
        .replica_id = CONSUMER_ID,
        .isolation_level = (int8_t)((reader->flags & REPL_READER_COMMITTED) != 0),
        .timeout_ms = (int32_t)repl__setting(reader->engine, REPL__REQUEST_TIMEOUT_MS)};
    repl__arena *arena = repl__call_arena(call);
    repl__list_offsets_request_partition *asks =
        repl__arena_alloc(arena, parts.count, sizeof *asks);
    request.topics.items = repl__arena_alloc(arena, parts.count, sizeof *request.topics.items);
    for (size_t i = 0; i < parts.count && asks && request.topics.items; i++) {
        const part *partition = parts.items[i];
        if (starts_topic(&parts, i))
            request.topics.items[request.topics.count++] =
                (repl__list_offsets_request_topic){repl__span_of(partition->topic), {&asks[i], 0}};
        request.topics.items[request.topics.count - 1].partitions.count++;
        asks[i] = (repl__list_offsets_request_partition){partition->index, partition->leader_epoch,
                                                         partition->position};
    }
    return repl__call_encode(call, &request, out, err);
}

static void reset_done(repl__call *call, const void *answer, const repl_error *failure)
{
    repl__read_lookup *lookup = REPL__OWNER(call, repl__read_lookup, call);
    const repl__list_offsets_response *response = answer;
    for (size_t i = 0; response && i < response->topics.count; i++) {
        const repl__list_offsets_response_topic *topic = &response->topics.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++) {
            const repl__list_offsets_response_partition *told = &topic->partitions.items[j];
            part *partition = find_asked(lookup, topic->name, told->index);
            if (partition && told->error) {
                repl__reader_refused(partition, told->error, call->api);
            } else if (partition && told->offset >= 0) {
                partition->position = told->offset;
                partition->position_epoch = told->leader_epoch;
                start_fetching(partition);
            }
        }
    }
    finish_asking(lookup, failure);
}

static int write_validation(repl__call *call, repl_output *out, repl_error *err)
{
    part_array parts = {0};
    int rc = start_asking(REPL__OWNER(call, repl__read_lookup, call), &parts, err);
    if (rc)
        return rc;
    repl__epoch_end_request request = {.replica_id = CONSUMER_ID};
    repl__arena *arena = repl__call_arena(call);
    repl__epoch_end_request_partition *asks = repl__arena_alloc(arena, parts.count, sizeof *asks);
    request.topics.items = repl__arena_alloc(arena, parts.count, sizeof *request.topics.items);
    for (size_t i = 0; i < parts.count && asks && request.topics.items; i++) {
        const part *partition = parts.items[i];
        if (starts_topic(&parts, i))
            request.topics.items[request.topics.count++] =
                (repl__epoch_end_request_topic){repl__span_of(partition->topic), {&asks[i], 0}};
        request.topics.items[request.topics.count - 1].partitions.count++;
        asks[i] = (repl__epoch_end_request_partition){partition->index, partition->leader_epoch,
                                                      partition->position_epoch};
    }
    return repl__call_encode(call, &request, out, err);
}

static void check_position(part *partition, const repl__epoch_end_response_partition *told)
{
    repl_reader *reader = partition->reader;
    if (told->end_offset < 0 || told->leader_epoch < 0) {
        repl__error_set_at(&partition->trouble, REPL_ERANGE, NULL, -1, partition->position,
                           "the new leader knows nothing of epoch %d", partition->position_epoch);
        repl__reader_reset_or_fail(partition);
        return;
    }
    if (told->end_offset < partition->position) {
        repl__error_set_at(&partition->trouble, REPL_ERANGE, NULL, -1, told->end_offset,
                           "the log was truncated here, below the position %lld",
                           (long long)partition->position);
        if (!(reader->flags & (REPL_READER_RESET_EARLIEST | REPL_READER_RESET_LATEST))) {
            repl__reader_fail(partition);
            return;
        }
        repl__say(reader->engine, REPL_LEVEL_WARNING, "%s-%d: %s", partition->topic,
                  partition->index, partition->trouble.message);
        partition->position = told->end_offset;
        partition->position_epoch = told->leader_epoch;
    }
    start_fetching(partition);
}

static void validation_done(repl__call *call, const void *answer, const repl_error *failure)
{
    repl__read_lookup *lookup = REPL__OWNER(call, repl__read_lookup, call);
    const repl__epoch_end_response *response = answer;
    for (size_t i = 0; response && i < response->topics.count; i++) {
        const repl__epoch_end_response_topic *topic = &response->topics.items[i];
        for (size_t j = 0; j < topic->partitions.count; j++) {
            const repl__epoch_end_response_partition *told = &topic->partitions.items[j];
            part *partition = find_asked(lookup, topic->name, told->index);
            if (partition && told->error)
                repl__reader_refused(partition, told->error, call->api);
            else if (partition)
                check_position(partition, told);
        }
    }
    finish_asking(lookup, failure);
}

static void init_lookup(repl__read_lookup *lookup, repl__read_server *server, repl__call call)
{
    lookup->call = call;
    lookup->server = server;
    repl__list_init(&lookup->waiting);
    repl__list_init(&lookup->asked);
}

void repl__reader_init_lookups(repl__read_server *server)
{
    bool committed = server->reader->flags & REPL_READER_COMMITTED;
    init_lookup(&server->reset, server,
                (repl__call){.api = &repl__list_offsets_api,
                             .min_version = committed ? ISOLATION_SINCE : 0,
                             .write = write_reset,
                             .done = reset_done});
    init_lookup(&server->validation, server,
                (repl__call){.api = &repl__epoch_end_api,
                             .min_version = CONSUMER_EPOCHS_SINCE,
                             .write = write_validation,
                             .done = validation_done});
}
