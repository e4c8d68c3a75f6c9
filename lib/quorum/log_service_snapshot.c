/* FetchSnapshot: a job reads one piece of a snapshot's file. */
#include "quorum/log_service.h"

#include "meta/snapshot_files.h"
#include "protocol/fetch_snapshot.h"

#define MOST_PIECE_BYTES (1 << 20)

/* It outlives a request that is canceled while the host has the job. */
typedef struct piece_job {
    repl_job job;
    repl__request_wait wait;
    repl__request *request; /* NULL once that is canceled. */
    repl__fetch_snapshot_response_partition *answer;
    char path[REPL__PATH_BYTES];
    uint64_t position, file_bytes;
    size_t length;
    uint8_t bytes[];
} piece_job;

static int read_piece(repl_job *job)
{
    piece_job *piece = REPL__OWNER(job, piece_job, job);
    repl__fd fd = {0};
    int rc = repl__fd_open(&fd, job->env, piece->path, 0, &job->error);
    if (!rc)
        rc = repl__fd_length(&fd, &piece->file_bytes, &job->error);
    if (!rc && piece->position < piece->file_bytes) {
        piece->length = (size_t)REPL__MIN(piece->length, piece->file_bytes - piece->position);
        rc = repl__fd_read(&fd, piece->position, piece->bytes, piece->length, &job->error);
    }
    repl__fd_close(&fd);
    return rc;
}

static int16_t take_piece(const piece_job *piece)
{
    if (piece->position >= piece->file_bytes)
        return KAFKA_POSITION_OUT_OF_RANGE;
    repl__span kept =
        repl__request_keep(piece->request, (repl__span){(const char *)piece->bytes, piece->length});
    piece->answer->total_bytes = (int64_t)piece->file_bytes;
    piece->answer->bytes =
        (repl__record_set){.data = (const uint8_t *)kept.data, .length = kept.length};
    return kept.data ? KAFKA_NONE : KAFKA_SNAPSHOT_NOT_FOUND;
}

/* Whatever went wrong, SNAPSHOT_NOT_FOUND sends the observer back to Fetch. */
static void finish_piece(repl_job *job, int code)
{
    piece_job *piece = REPL__OWNER(job, piece_job, job);
    if (piece->request) {
        const repl__log_service *service = piece->request->service;
        if (!code)
            piece->answer->error = take_piece(piece);
        else if (code != REPL_ENOTFOUND && code != REPL_ECANCELED)
            repl__say(service->engine, REPL_LEVEL_WARNING, "cannot serve a metadata snapshot: %s",
                      job->error.message);
        repl__wait_end(&piece->wait);
    }
    repl__free(&job->env->mem, piece);
}

static void abandon_piece(repl__request_wait *wait)
{
    REPL__OWNER(wait, piece_job, wait)->request = NULL;
}

static int start_piece(repl__request *request, repl__fetch_snapshot_response_partition *answer,
                       repl_error *err)
{
    const repl__log_service *service = request->service;
    const repl__fetch_snapshot_request *body = request->body;
    const repl_allocator *mem = &service->engine->env.mem;
    size_t length = (size_t)REPL__MIN(REPL__MAX(body->max_bytes, 1), MOST_PIECE_BYTES);
    piece_job *piece = repl__alloc(mem, sizeof *piece + length);
    if (!piece)
        return repl__fail_memory(err);
    *piece = (piece_job){.wait.cancel = abandon_piece,
                         .request = request,
                         .answer = answer,
                         .position = (uint64_t)answer->position,
                         .length = length};
    repl__snapshot_id id = {answer->snapshot.end_offset, answer->snapshot.epoch};
    int rc = repl__snapshot_path(piece->path, service->self->folder, id, err);
    if (rc) {
        repl__free(mem, piece);
        return rc;
    }
    repl__wait_begin(request, &piece->wait, true);
    repl__job_submit(service->engine, &piece->job, read_piece, finish_piece);
    return 0;
}

static int start_fetch_snapshot(repl__request *request, repl_error *err)
{
    const repl__log_service *service = request->service;
    const repl__fetch_snapshot_request *body = request->body;
    repl__fetch_snapshot_response *reply = request->reply;
    const repl__fetch_snapshot_request_topic *topic = body->topics.items;
    reply->error = repl__log_service_admit(request, body->cluster_id);
    if (!reply->error && (body->topics.count != 1 || topic->partitions.count != 1))
        reply->error = KAFKA_INVALID_REQUEST;
    if (reply->error)
        return 0;
    if (!REPL__ARRAY_ALLOC(&request->arena, reply->topics, 1) ||
        !REPL__ARRAY_ALLOC(&request->arena, reply->topics.items->partitions, 1))
        return repl__request_too_large(request, err);
    const repl__fetch_snapshot_request_partition *asked = topic->partitions.items;
    repl__fetch_snapshot_response_partition *answer = reply->topics.items->partitions.items;
    reply->topics.items->name = topic->name;
    answer->index = asked->index;
    answer->snapshot = asked->snapshot;
    answer->position = asked->position;
    answer->leader = service->leader;
    answer->error = repl__log_service_check_epoch(service, asked->current_leader_epoch);
    if (asked->index || !repl__span_is(topic->name, REPL__METADATA_TOPIC))
        answer->error = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    if (answer->error)
        return 0;
    answer->error = KAFKA_SNAPSHOT_NOT_FOUND;
    /* The snapshot at 0 is the bootstrap one, which is not committed state. */
    if (asked->snapshot.end_offset <= 0 || asked->snapshot.epoch < 0)
        return 0;
    return start_piece(request, answer, err);
}

const repl__handler repl__snapshot_fetch_handler = {
    .api = &repl__fetch_snapshot_api,
    .start = start_fetch_snapshot,
};
