/* Fetch of the metadata log. One with nothing to say is parked until the next commit. */
#include "quorum/log_service.h"

#include "log/epochs.h"
#include "log/log.h"

#define REPLICA_STATE_SINCE 15
#define ENDPOINTS_SINCE 17
#define MOST_REPLY_BYTES (8 << 20)
/* For a read from the disk, which may outlast the wait that was asked for. */
#define READ_WAIT_MS 1000

typedef struct parked_fetch {
    repl__request_wait wait;
    repl__link link;
    repl__request *request;
    const repl__fetch_request_partition *asked;
    repl__fetch_response_topic topic;
    repl__fetch_response_partition answer;
    repl__broker_endpoint leader;
    bool is_reading;
} parked_fetch;

/* Whether the observer's log goes on in ours. If not, the answer says what to do instead. */
static bool check_position(const repl__log_service *service, parked_fetch *fetch)
{
    const repl__log_offsets *offsets = repl__log_offsets_of(service->log);
    int64_t offset = fetch->asked->fetch_offset;
    int32_t epoch = fetch->asked->last_fetched_epoch;
    repl__fetch_snapshot_id newest;
    (void)repl_meta_generator_status(service->generator, &newest.end_offset, &newest.epoch, NULL);
    if ((offset == newest.end_offset && epoch == newest.epoch) ||
        (!offset && newest.end_offset < 0))
        return true;
    repl__diverging_epoch own;
    own.end_offset =
        repl__epochs_end_offset(repl__log_epochs(service->log), epoch, offsets->end, &own.epoch);
    if (newest.end_offset > 0 && (offset <= offsets->start || own.end_offset <= offsets->start))
        fetch->answer.snapshot = newest;
    else if (own.epoch != epoch || own.end_offset < offset)
        fetch->answer.diverging = own;
    else
        return true;
    return false;
}

static int read_records(const repl__log_service *service, parked_fetch *fetch)
{
    const repl__fetch_request *body = fetch->request->body;
    repl__log_query query = {.offset = fetch->asked->fetch_offset,
                             .isolation = REPL_READ_UNCOMMITTED,
                             .most_bytes =
                                 (size_t)REPL__MIN(REPL__MAX(body->max_bytes, 1), MOST_REPLY_BYTES),
                             .at_least_one = true,
                             .read_ahead = true};
    repl__log_range range;
    int rc = repl__log_locate(service->log, &query, &range, NULL);
    if (rc || !range.length)
        return rc;
    repl__buffer bytes = repl__buffer_on(&service->engine->env.mem);
    if (!(rc = repl__log_copy(service->log, &range, &bytes, NULL))) {
        repl__span kept =
            repl__request_keep(fetch->request, (repl__span){(char *)bytes.data, bytes.length});
        fetch->answer.records =
            (repl__record_set){.data = (const uint8_t *)kept.data, .length = kept.length};
        rc = kept.data ? 0 : REPL_ENOMEM;
    }
    repl__buffer_release(&bytes);
    return rc;
}

/* Fills in the answer as it stands, and returns whether it is worth sending now. */
static bool answer(repl__log_service *service, parked_fetch *fetch, bool is_new)
{
    repl__fetch_response_partition *answer = &fetch->answer;
    answer->leader = service->leader;
    answer->error = repl__log_service_check_epoch(service, fetch->asked->current_leader_epoch);
    if (answer->error)
        return true;
    const repl__log_offsets *offsets = repl__log_offsets_of(service->log);
    answer->high_watermark = offsets->watermark;
    answer->log_start_offset = offsets->start;
    const repl__fetch_request *body = fetch->request->body;
    if (service->may_be_overtaken && fetch->asked->last_fetched_epoch == service->leader.epoch &&
        fetch->asked->fetch_offset > offsets->end)
        return body->max_wait_ms <= 0;
    if (!check_position(service, fetch))
        return true;
    bool has_state = fetch->request->version >= REPLICA_STATE_SINCE;
    if (is_new)
        repl__log_service_track(service, has_state ? body->replica.id : body->replica_id,
                                fetch->asked);
    int rc = read_records(service, fetch);
    fetch->is_reading = rc == REPL_EAGAIN;
    if (fetch->is_reading)
        return false;
    /* Any other error would end a Java broker; after this one it asks again. */
    if (rc)
        answer->error = KAFKA_BROKER_NOT_AVAILABLE;
    return rc || answer->records.length || body->max_wait_ms <= 0 ||
           offsets->watermark > fetch->asked->high_watermark;
}

void repl__log_service_wake(repl__log_service *service)
{
    REPL__LIST_EACH (link, &service->parked) {
        parked_fetch *fetch = REPL__OWNER(link, parked_fetch, link);
        if (!answer(service, fetch, false))
            continue;
        repl__unlink(link);
        repl__wait_end(&fetch->wait);
    }
}

static void unpark(repl__request_wait *wait)
{
    repl__unlink(&REPL__OWNER(wait, parked_fetch, wait)->link);
}

static int16_t check_partition(const repl__fetch_request *body)
{
    const repl__fetch_request_partition *asked = body->topics.items->partitions.items;
    if (!repl__uuid_equal(&body->topics.items->id, &REPL__METADATA_TOPIC_ID))
        return KAFKA_UNKNOWN_TOPIC_ID;
    if (asked->index)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    bool is_valid = asked->fetch_offset >= 0 && asked->last_fetched_epoch >= 0 &&
                    asked->last_fetched_epoch <= asked->current_leader_epoch;
    return is_valid ? KAFKA_NONE : KAFKA_INVALID_REQUEST;
}

static void lay_out_reply(const repl__log_service *service, parked_fetch *fetch)
{
    const repl__fetch_request *body = fetch->request->body;
    repl__fetch_response *reply = fetch->request->reply;
    repl__codec_init(&repl__fetch_response_partition_layout, &fetch->answer);
    fetch->answer.index = fetch->asked->index;
    fetch->answer.high_watermark = -1;
    fetch->topic = (repl__fetch_response_topic){
        body->topics.items->name, body->topics.items->id, {&fetch->answer, 1}};
    reply->topics.items = &fetch->topic;
    reply->topics.count = 1;
    if (fetch->request->version < ENDPOINTS_SINCE || !service->leader_address.port ||
        service->leader.id < 0)
        return;
    fetch->leader = (repl__broker_endpoint){
        .node_id = service->leader.id,
        .host = repl__request_keep(fetch->request, repl__span_of(service->leader_address.host)),
        .port = service->leader_address.port};
    reply->endpoints.items = &fetch->leader;
    reply->endpoints.count = fetch->leader.host.data != NULL;
}

static int start_fetch(repl__request *request, repl_error *err)
{
    repl__log_service *service = request->service;
    const repl__fetch_request *body = request->body;
    repl__fetch_response *reply = request->reply;
    reply->error = repl__log_service_admit(request, body->cluster_id);
    if (!reply->error && (request->version < REPL__FETCH_TOPIC_IDS_SINCE ||
                          body->topics.count != 1 || body->topics.items->partitions.count != 1))
        reply->error = KAFKA_INVALID_REQUEST;
    if (reply->error)
        return 0;
    parked_fetch *fetch = repl__arena_alloc(&request->arena, 1, sizeof *fetch);
    if (!fetch)
        return repl__request_too_large(request, err);
    fetch->wait.cancel = unpark;
    fetch->request = request;
    fetch->asked = body->topics.items->partitions.items;
    lay_out_reply(service, fetch);
    fetch->answer.error = check_partition(body);
    if (fetch->answer.error || answer(service, fetch, true))
        return 0;
    request->timeout_ms = REPL__MAX(body->max_wait_ms, fetch->is_reading ? READ_WAIT_MS : 0);
    repl__list_append(&service->parked, &fetch->link);
    repl__wait_begin(request, &fetch->wait, true);
    return 0;
}

/* Peeks at the first topic's id, which follows only fields of a fixed size. */
static bool names_metadata_topic(int16_t version, repl__cursor in)
{
    enum {
        FIXED_BYTES = 21
    };
    if (version < REPL__FETCH_TOPIC_IDS_SINCE)
        return false;
    for (uint64_t tags = repl__take_leb128(&in, 5); tags && !in.failed; tags--) {
        repl__take_leb128(&in, 5);
        repl__take(&in, (size_t)repl__take_leb128(&in, 5));
    }
    repl__take(&in, FIXED_BYTES + (version < REPLICA_STATE_SINCE ? sizeof(int32_t) : 0));
    bool has_one_topic = repl__take_leb128(&in, 5) == 2;
    const uint8_t *id = repl__take(&in, sizeof(repl_uuid));
    return has_one_topic && !in.failed &&
           !memcmp(id, REPL__METADATA_TOPIC_ID.bytes, sizeof(repl_uuid));
}

const repl__handler repl__metadata_fetch_handler = {
    .api = &repl__fetch_api,
    .start = start_fetch,
    .claims = names_metadata_topic,
};
