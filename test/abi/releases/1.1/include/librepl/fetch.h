/* The serving side of Kafka's Fetch, versions 4 to 18, over storage that the host supplies:
 * sessions, long polls and byte limits. See repl_fetch_cache_new(3). */
#ifndef LIBREPL_FETCH_H
#define LIBREPL_FETCH_H

#include <librepl/env.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A request that had to wait has been answered. The subject is the repl_fetch_channel. */
#define REPL_EVENT_FETCH_ANSWERED 400

#define REPL_FETCH_ARRIVAL 1   /* The first read for this request: note a follower's position. */
#define REPL_FETCH_COMMITTED 2 /* read_committed: stop at the last stable offset. */
#define REPL_FETCH_MEASURE 4   /* Only the length of the records counts; none will be sent. */

/* What one fetcher wants from one partition. */
typedef struct repl_fetch_query {
    uint32_t size;
    uint32_t flags;           /* REPL_FETCH_ARRIVAL, _COMMITTED, _MEASURE */
    int64_t offset;           /* Start at the first batch that ends at or after this. */
    int64_t log_start_offset; /* A follower's own, or -1. */
    int64_t replica_epoch;    /* A follower's broker epoch, or -1. */
    int32_t replica_id;       /* Negative for a consumer. */
    int32_t leader_epoch;     /* The one that the fetcher believes in, or -1. */
    int32_t last_fetched_epoch;
    int32_t max_bytes; /* Unless 0, give at least one batch. What does not fit is dropped. */
    void *partition_user;
    void *channel_user;
} repl_fetch_query;

/* An aborted transaction that overlaps the records. Frozen. */
typedef struct repl_fetch_aborted {
    int64_t producer_id;
    int64_t first_offset;
} repl_fetch_aborted;

#define REPL_FETCH_PENDING 1 /* The records are on their way: report a change when they are in. */
#define REPL_FETCH_URGENT 2  /* Waiting would not add to these records, so answer now. */
#define REPL_FETCH_REVISIT 4 /* Ask again on the next request, even if nothing changes. */

/* Arrives with every offset, epoch and id at -1. What it points to is copied on return. */
typedef struct repl_fetch_answer {
    uint32_t size;
    uint32_t flags; /* REPL_FETCH_PENDING, _URGENT, _REVISIT */
    int64_t log_start_offset;
    int64_t last_stable_offset;
    int64_t high_watermark;
    int64_t log_end_offset;
    int64_t diverging_end_offset;
    int32_t diverging_epoch;
    int32_t kafka_code;
    int32_t preferred_replica;
    int32_t leader_id; /* With leader_epoch, leader_port and leader_host: where to go instead. */
    int32_t leader_epoch;
    int32_t leader_port;
    const char *leader_host;
    const char *leader_rack;
    const uint8_t *records; /* Whole batches. */
    size_t records_length;
    const repl_fetch_aborted *aborted;
    size_t aborted_count;
} repl_fetch_answer;

/* Both run on the owner thread, and may call repl_fetch_partition_changed but nothing else. */
typedef struct repl_fetch_storage {
    uint32_t size;
    uint32_t flags;
    void *user;
    void (*read)(void *user, const repl_fetch_query *query, repl_fetch_answer *answer);
    /* May be NULL. An idle partition is not read; this says afterwards that the follower went on
     * asking for it at the log's end, most recently at the monotonic time_ms. */
    void (*stayed_current)(void *user, void *partition_user, int32_t replica_id, int64_t time_ms);
} repl_fetch_storage;

typedef struct repl_fetch_cache repl_fetch_cache;

int repl_fetch_cache_new(repl_engine *engine, const repl_fetch_storage *storage,
                         repl_fetch_cache **out, repl_error *err);
/* Also frees its partitions and channels. Accepts NULL. */
void repl_fetch_cache_free(repl_fetch_cache *cache);

typedef struct repl_fetch_cache_stats {
    uint32_t size;
    uint32_t sessions;
    uint64_t cached_partitions;
    uint64_t waiting_requests;
    /* The rest only rise. */
    uint64_t evictions;
    uint64_t full_requests;
    uint64_t incremental_requests;
    uint64_t session_errors;
    uint64_t partitions_visited;
    uint64_t record_bytes;
} repl_fetch_cache_stats;

int repl_fetch_cache_get_stats(const repl_fetch_cache *cache, repl_fetch_cache_stats *stats,
                               repl_error *err);

/* A partition that the host serves. Any other is answered as unknown. */
typedef struct repl_fetch_partition repl_fetch_partition;

/* Fetch v13 and later find a topic by topic_id alone, which may be NULL. */
int repl_fetch_partition_new(repl_fetch_cache *cache, const char *topic, int32_t partition,
                             const repl_uuid *topic_id, void *user, repl_fetch_partition **out,
                             repl_error *err);
void repl_fetch_partition_free(repl_fetch_partition *partition); /* Accepts NULL. */

#define REPL_FETCH_END_ONLY 1 /* Only the log end offset moved, which consumers cannot see. */

/* Call it whenever a read might now answer differently. Waiting requests are looked at again. */
int repl_fetch_partition_changed(repl_fetch_partition *partition, uint32_t flags, repl_error *err);

/* One connection's way into the cache. It serves one request at a time. */
typedef struct repl_fetch_channel repl_fetch_channel;

#define REPL_FETCH_PEER 1 /* The other end may fetch as a follower. */

/* Response frames are appended to output, which must outlive the channel. */
int repl_fetch_channel_new(repl_fetch_cache *cache, repl_output *output, uint32_t flags, void *user,
                           repl_fetch_channel **out, repl_error *err);
/* Drops a waiting request. Accepts NULL. */
void repl_fetch_channel_free(repl_fetch_channel *channel);
void *repl_fetch_channel_user(const repl_fetch_channel *channel);

/* Takes one whole request frame, length prefix included. With throttle_ms above 0 the response is
 * empty and tells the client to hold off. After an error, close the connection. */
int repl_fetch_channel_serve(repl_fetch_channel *channel, const void *frame, size_t frame_bytes,
                             int32_t throttle_ms, repl_error *err);
/* 0 if the last request has been answered, REPL_EAGAIN while it waits, or why it failed. */
int repl_fetch_channel_status(const repl_fetch_channel *channel, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
