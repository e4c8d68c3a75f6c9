/* The observer's two requests, Fetch and FetchSnapshot, and what their answers mean. */
#include "quorum/observer.h"

#include "base/kafka_errors.h"
#include "protocol/fetch_snapshot.h"
#include "record/batch.h"

static const repl__leader_and_epoch nobody = {-1, -1};

static repl__span cluster_id_of(const repl_observer *observer)
{
    return observer->cluster_id ? repl__span_of(observer->cluster_id) : (repl__span){0};
}

static int32_t fetch_bytes(const repl_observer *observer)
{
    return (int32_t)repl__setting(observer->engine, REPL__QUORUM_FETCH_MAX_BYTES);
}

/* With no copy it asks for as little as it can: only who answers matters. */
static int write_fetch(repl__call *call, repl_output *out, repl_error *err)
{
    repl_observer *observer = REPL__OWNER(call, repl_observer, fetch);
    const repl__metadata_log *metadata_log = observer->metadata_log;
    observer->asked_ms = repl__now_ms(observer->engine);
    int32_t last_epoch = metadata_log ? metadata_log->ops->last_epoch(metadata_log) : 0;
    if (last_epoch > observer->state.leader_epoch) {
        observer->state.leader_epoch = last_epoch;
        observer->state.leader_id = -1;
    }
    repl__fetch_request_partition partition = {.current_leader_epoch = observer->state.leader_epoch,
                                               .fetch_offset =
                                                   metadata_log ? metadata_log->end_offset : 0,
                                               .last_fetched_epoch = last_epoch,
                                               .log_start_offset = -1,
                                               .directory_id = observer->directory_id,
                                               .high_watermark = observer->state.high_watermark};
    repl__fetch_request_topic topic = {.id = REPL__METADATA_TOPIC_ID,
                                       .partitions = {&partition, 1}};
    repl__fetch_request request = {
        .replica_id = observer->replica_id,
        .replica = {observer->replica_id, -1},
        .max_wait_ms = metadata_log && observer->answering ? REPL__QUORUM_FETCH_WAIT_MS : 0,
        .max_bytes = metadata_log ? fetch_bytes(observer) : 1,
        .session_epoch = -1,
        .topics = {&topic, 1},
        .cluster_id = cluster_id_of(observer)};
    return repl__call_encode(call, &request, out, err);
}

static void name_server(const repl_observer *observer, repl_error *cause)
{
    const repl__address *server = repl__client_address(observer->client);
    repl__error_prefix(cause, "%s:%d", server->host, server->port);
}

static void distrust(repl_observer *observer, repl_error *cause)
{
    name_server(observer, cause);
    repl__observer_redirect(observer, nobody, NULL, cause);
}

static void refused(repl_observer *observer, const repl__api *api, int kafka_code,
                    repl__leader_and_epoch leader, const repl__address *address)
{
    repl_error cause = REPL__ERROR_INIT;
    if (kafka_code == KAFKA_INCONSISTENT_CLUSTER_ID)
        repl__error_set_kafka(&cause, kafka_code, "the controller's cluster id is not %s",
                              observer->cluster_id ? observer->cluster_id : "accepted");
    else if (kafka_code == KAFKA_UNKNOWN_TOPIC_ID)
        repl__error_set_kafka(&cause, kafka_code, "this is not a controller listener");
    else if (kafka_code == KAFKA_CLUSTER_AUTHORIZATION_FAILED &&
             (observer->is_directed || observer->outlasts_refusals))
        repl__error_set_kafka(&cause, kafka_code, REPL__NOT_A_PEER);
    else
        (void)repl__refusal(api, kafka_code, &cause);
    name_server(observer, &cause);
    /* A directed observer may have been sent to an address that another cluster has since taken. */
    if ((kafka_code == KAFKA_INCONSISTENT_CLUSTER_ID && !observer->is_directed) ||
        (kafka_code == KAFKA_CLUSTER_AUTHORIZATION_FAILED && !observer->outlasts_refusals))
        repl__observer_stop(observer, &cause);
    else
        repl__observer_redirect(observer, leader, address, &cause);
}

static int diverge(repl_observer *observer, repl__diverging_epoch leaders, repl_error *err)
{
    repl__metadata_log *metadata_log = observer->metadata_log;
    int64_t offset = leaders.end_offset;
    if (leaders.epoch) {
        repl__diverging_epoch own = metadata_log->ops->find_epoch(metadata_log, leaders.epoch);
        offset = own.epoch == leaders.epoch ? REPL__MIN(own.end_offset, offset) : own.end_offset;
    }
    offset = REPL__MIN(offset, metadata_log->end_offset);
    int64_t committed =
        REPL__MAX(observer->committed_offset, repl__loader_next_offset(metadata_log->loader));
    if (offset < committed || offset == metadata_log->end_offset)
        return repl__fail_at(err, REPL_EPROTOCOL, NULL, -1, offset,
                             "the leader's metadata log contradicts what was committed up to %lld",
                             (long long)committed);
    repl__say(observer->engine, REPL_LEVEL_INFO,
              "dropping uncommitted metadata from offset %lld, as the leader has other records",
              (long long)offset);
    return metadata_log->ops->truncate(metadata_log, offset, err);
}

/* Cuts the bytes down to the whole, sound batches that continue the copy. Fails if that is none. */
static int keep_sound_batches(const repl_observer *observer, repl__bytes *batches, repl_error *err)
{
    int64_t offset = observer->metadata_log->end_offset;
    int32_t epoch = observer->metadata_log->ops->last_epoch(observer->metadata_log);
    const char *fault = NULL;
    size_t length = 0;
    for (size_t size = 0; length < batches->length && !fault; length += fault ? 0 : size) {
        const uint8_t *batch = batches->data + length;
        repl__batch_state state = repl__batch_check(batch, batches->length - length, &size);
        if (state != REPL__BATCH_GOOD) {
            fault = repl__batch_state_text(state);
        } else if (repl__batch_base_offset(batch) != offset) {
            fault = "the batch starts at another offset";
        } else if (repl__batch_leader_epoch(batch) > observer->state.leader_epoch ||
                   repl__batch_leader_epoch(batch) < epoch) {
            fault = "the batch's epoch is above the request's, or below that of the batch before";
        } else {
            offset = repl__batch_next_offset(batch);
            epoch = repl__batch_leader_epoch(batch);
        }
    }
    batches->length = length;
    return fault && !length ? repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset, "%s", fault) : 0;
}

static int start_download(repl_observer *observer, repl__fetch_snapshot_id id, repl_error *err)
{
    if (id.end_offset < repl__loader_next_offset(observer->loader))
        return repl__fail_at(err, REPL_EPROTOCOL, NULL, -1, id.end_offset,
                             "the leader offers a snapshot from before what was committed");
    observer->download = (repl__download){.id = id};
    return repl_meta_reader_new(observer->engine, id.end_offset, id.epoch,
                                &observer->download.reader, err);
}

/* A leader that was put back from a copy uses offsets and epochs again, but at another time. */
static void seek_landmark(repl_observer *observer, int64_t offset, int32_t epoch, int64_t time_ms)
{
    const repl_meta_provenance *landmark = &observer->landmark;
    if (offset == landmark->offset && epoch == landmark->epoch && time_ms == landmark->timestamp_ms)
        observer->landmark_state = REPL__LANDMARK_FOUND;
}

static void seek_in_batches(repl_observer *observer, repl__bytes batches)
{
    for (size_t at = 0; at < batches.length; at += repl__batch_size(batches.data + at)) {
        const uint8_t *batch = batches.data + at;
        seek_landmark(observer, repl__batch_next_offset(batch) - 1, repl__batch_leader_epoch(batch),
                      repl__batch_max_timestamp(batch));
    }
}

static void seek_in_snapshot(repl_observer *observer, const repl_meta_image *image)
{
    repl_meta_provenance last = {.size = sizeof last};
    (void)repl_meta_image_provenance(image, &last);
    seek_landmark(observer, last.offset, last.epoch, last.timestamp_ms);
    if (observer->landmark_state == REPL__LANDMARK_ABSENT &&
        last.offset > observer->landmark.offset)
        observer->landmark_state = REPL__LANDMARK_UNKNOWN;
}

static void take_answer(repl_observer *observer, const repl__fetch_response_partition *answer)
{
    repl__metadata_log *metadata_log = observer->metadata_log;
    repl_error error = REPL__ERROR_INIT;
    repl__bytes batches = {answer->records.data, answer->records.length};
    if (metadata_log && keep_sound_batches(observer, &batches, &error)) {
        distrust(observer, &error);
        return;
    }
    repl__observer_confirm(observer, answer->leader);
    observer->heard_ms = observer->asked_ms;
    if (observer->is_once)
        seek_in_batches(observer, batches);
    int rc = metadata_log ? metadata_log->ops->prepare(metadata_log, &error) : 0;
    if (!metadata_log || rc) {
        repl__observer_local_result(observer, rc, &error);
        return;
    }
    if (answer->diverging.epoch >= 0) {
        rc = diverge(observer, answer->diverging, &error);
    } else if (answer->snapshot.end_offset > 0) {
        rc = start_download(observer, answer->snapshot, &error);
    } else {
        rc = batches.length ? metadata_log->ops->append(metadata_log, batches, &error) : 0;
        if (!rc)
            observer->retry = (repl__retry){0};
        observer->state.high_watermark =
            REPL__MAX(observer->state.high_watermark, answer->high_watermark);
        observer->committed_offset =
            REPL__MAX(observer->committed_offset,
                      REPL__MIN(answer->high_watermark, metadata_log->end_offset));
    }
    repl__observer_local_result(observer, rc, &error);
}

static const repl__address *address_of(const repl__fetch_response *response, int32_t id,
                                       repl__address *storage)
{
    for (size_t i = 0; i < response->endpoints.count; i++) {
        const repl__broker_endpoint *endpoint = &response->endpoints.items[i];
        if (endpoint->node_id == id && repl__address_set(storage, endpoint->host, endpoint->port))
            return storage;
    }
    return NULL;
}

static void malformed(repl_observer *observer, const char *fault)
{
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_EPROTOCOL, "%s", fault);
    distrust(observer, &cause);
}

static void fetched(repl__call *call, const void *body, const repl_error *failure)
{
    repl_observer *observer = REPL__OWNER(call, repl_observer, fetch);
    const repl__fetch_response *response = body;
    if (failure) {
        repl__observer_redirect(observer, nobody, NULL, failure);
    } else if (response->error) {
        refused(observer, call->api, response->error, nobody, NULL);
    } else if (response->topics.count != 1 || response->topics.items->partitions.count != 1) {
        malformed(observer, "the response is not about one partition");
    } else {
        const repl__fetch_response_partition *answer = response->topics.items->partitions.items;
        repl__address storage;
        if (answer->error)
            refused(observer, call->api, answer->error, answer->leader,
                    address_of(response, answer->leader.id, &storage));
        else if (answer->leader.epoch >= 0 && answer->leader.epoch != observer->state.leader_epoch)
            malformed(observer, "the response is from another epoch");
        else
            take_answer(observer, answer);
    }
}

void repl__observer_end_download(repl_observer *observer)
{
    repl_meta_reader_free(observer->download.reader);
    observer->download.reader = NULL;
}

static int write_fetch_snapshot(repl__call *call, repl_output *out, repl_error *err)
{
    repl_observer *observer = REPL__OWNER(call, repl_observer, fetch_snapshot);
    repl__fetch_snapshot_request_partition partition = {.current_leader_epoch =
                                                            observer->state.leader_epoch,
                                                        .snapshot = observer->download.id,
                                                        .position = observer->download.position,
                                                        .directory_id = observer->directory_id};
    repl__fetch_snapshot_request_topic topic = {repl__span_of(REPL__METADATA_TOPIC),
                                                {&partition, 1}};
    repl__fetch_snapshot_request request = {.replica_id = observer->replica_id,
                                            .max_bytes = fetch_bytes(observer),
                                            .topics = {&topic, 1},
                                            .cluster_id = cluster_id_of(observer)};
    return repl__call_encode(call, &request, out, err);
}

/* Each piece is parsed before it is saved, so a damaged snapshot never reaches the disk whole. */
static void take_piece(repl_observer *observer,
                       const repl__fetch_snapshot_response_partition *answer)
{
    repl__download *download = &observer->download;
    repl__snapshot_piece piece = {
        download->id, download->position, {answer->bytes.data, answer->bytes.length}, NULL};
    repl_error error = REPL__ERROR_INIT;
    repl_meta_image *image = NULL;
    download->position += (int64_t)piece.bytes.length;
    int rc = repl_meta_reader_feed(download->reader, piece.bytes.data, piece.bytes.length, &error);
    if (!rc && download->position == answer->total_bytes)
        rc = repl_meta_reader_finish(download->reader, &image, &error);
    if (rc == REPL_ECORRUPT) {
        distrust(observer, &error);
        return;
    }
    piece.image = image;
    if (image && observer->is_once)
        seek_in_snapshot(observer, image);
    if (!rc)
        rc = observer->metadata_log->ops->save(observer->metadata_log, &piece, &error);
    if (rc || image)
        repl__observer_end_download(observer);
    if (!rc && image)
        observer->state.snapshots_downloaded++;
    repl_meta_image_release(image);
    repl__observer_local_result(observer, rc, &error);
}

static bool continues(const repl__download *download,
                      const repl__fetch_snapshot_response_partition *answer)
{
    return answer->snapshot.end_offset == download->id.end_offset &&
           answer->snapshot.epoch == download->id.epoch && answer->position == download->position &&
           answer->bytes.length &&
           download->position + (int64_t)answer->bytes.length <= answer->total_bytes;
}

static void fetched_snapshot(repl__call *call, const void *body, const repl_error *failure)
{
    repl_observer *observer = REPL__OWNER(call, repl_observer, fetch_snapshot);
    const repl__fetch_snapshot_response *response = body;
    if (failure) {
        repl__observer_redirect(observer, nobody, NULL, failure);
    } else if (response->error) {
        refused(observer, call->api, response->error, nobody, NULL);
    } else if (response->topics.count != 1 || response->topics.items->partitions.count != 1) {
        malformed(observer, "the response is not about one partition");
    } else {
        const repl__fetch_snapshot_response_partition *answer =
            response->topics.items->partitions.items;
        if (answer->error)
            refused(observer, call->api, answer->error, answer->leader, NULL);
        else if (!continues(&observer->download, answer))
            malformed(observer, "the response does not continue the snapshot");
        else
            take_piece(observer, answer);
    }
}

void repl__observer_init_calls(repl_observer *observer)
{
    int64_t timeout_ms = repl__setting(observer->engine, REPL__QUORUM_REQUEST_TIMEOUT_MS);
    observer->fetch = (repl__call){.api = &repl__fetch_api,
                                   .min_version = REPL__FETCH_TOPIC_IDS_SINCE,
                                   .timeout_ms = timeout_ms + REPL__QUORUM_FETCH_WAIT_MS,
                                   .write = write_fetch,
                                   .done = fetched};
    observer->fetch_snapshot = (repl__call){.api = &repl__fetch_snapshot_api,
                                            .timeout_ms = timeout_ms,
                                            .write = write_fetch_snapshot,
                                            .done = fetched_snapshot};
}
