/* Tiered storage: closed segments move to an object store and stay readable.
 *
 * A call that needs the store returns REPL_EAGAIN while a request or a host job is out. Repeat it,
 * with the same arguments, after the handle's READY event. */
#ifndef LIBREPL_TIER_H
#define LIBREPL_TIER_H

#include <librepl/env.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct repl_log;

#define REPL_EVENT_TIER_READY 700     /* repl_tier: repeat the call that gave REPL_EAGAIN. */
#define REPL_EVENT_TIER_LOG_READY 701 /* repl_tier_log: the same. */
#define REPL_EVENT_TIER_LOG_FAULT 702 /* repl_tier_log: repl_tier_log_status has news. */

/* One request to the host's object store. */
typedef struct repl_tier_request repl_tier_request;

#define REPL_TIER_PUT_IF_ABSENT 1

#define REPL_TIER_HOOKS_IF_ABSENT 1 /* The store honors REPL_TIER_PUT_IF_ABSENT. */

/* The host completes each request exactly once, inside the hook or later, on the owner thread.
 * The hook's arguments stay valid until then. */
typedef struct repl_tier_hooks {
    uint32_t size;
    uint32_t flags; /* REPL_TIER_HOOKS_* */
    void *user;
    /* Stores the whole object or nothing. Its bytes come from repl_tier_request_read. */
    void (*put_object)(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags);
    /* Fills data from position on; fewer bytes only at the object's end. */
    void (*get_object)(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length);
    /* One page of the keys that start with prefix, in any order. Keys up to start_after may be
     * left out. page is "" at first, and then the text given to repl_tier_request_set_page. */
    void (*list_objects)(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page);
    void (*remove_object)(void *user, repl_tier_request *request, const char *key);
    /* A hint that the result is no longer wanted. May be NULL. */
    void (*cancel)(void *user, repl_tier_request *request);
} repl_tier_hooks;

#define REPL_TIER_OK 0
#define REPL_TIER_NOT_FOUND 1 /* The bucket is there, and this key is not. */
#define REPL_TIER_EXISTS 2    /* REPL_TIER_PUT_IF_ABSENT met an object. */
#define REPL_TIER_THROTTLED 3 /* Nothing was done; the store asks for a pause. */
#define REPL_TIER_RETRY 4     /* The outcome is unknown, and a put may still land. */
#define REPL_TIER_FATAL 5     /* Repeating will not help: a wrong key, a missing bucket. */

/* Copies bytes of a put's object. Safe on any thread. */
int repl_tier_request_read(repl_tier_request *request, uint64_t position, void *data, size_t length,
                           repl_error *err);
/* These two answer a list. Setting a page says that more keys follow. */
int repl_tier_request_add_key(repl_tier_request *request, const char *key, uint64_t length_bytes,
                              repl_error *err);
int repl_tier_request_set_page(repl_tier_request *request, const char *page, repl_error *err);
/* Ends the request. received_bytes is for a get; cause may be NULL. */
void repl_tier_request_complete(repl_tier_request *request, int32_t result, uint64_t received_bytes,
                                const char *cause);

/* One prefix of one object store. */
typedef struct repl_tier repl_tier;

#define REPL_TIER_READ_ONLY 1 /* Never put or remove. */
#define REPL_TIER_CREATE 2    /* Make the directory if it is missing. */

typedef struct repl_tier_options {
    uint32_t size;
    uint32_t flags;               /* REPL_TIER_READ_ONLY, REPL_TIER_CREATE */
    const repl_tier_hooks *hooks; /* NULL selects the built-in store in directory. */
    const char *directory;
    /* Who writes here; recorded at the first write. A node supplies its own cluster id. */
    const char *owner;
} repl_tier_options;

/* Sends no request. */
int repl_tier_open(repl_engine *engine, const repl_tier_options *options, repl_tier **out,
                   repl_error *err);
/* Close its logs first. Requests that are out must still be completed. Accepts NULL. */
void repl_tier_close(repl_tier *tier);
/* Whether the store answers, and the prefix is free, this owner's, or Kafka's (read only). */
int repl_tier_check(repl_tier *tier, repl_error *err);

#define REPL_TIER_LAYOUT_LIBREPL 1
#define REPL_TIER_LAYOUT_AIVEN 2
#define REPL_TIER_LAYOUT_LOCAL 3 /* Kafka's LocalTieredStorage. */

typedef struct repl_tier_partition {
    uint32_t size;
    int32_t partition;
    repl_uuid topic_id;
    char topic[256];
} repl_tier_partition;

/* Lists the store, and counts its partitions. */
int repl_tier_scan(repl_tier *tier, size_t *count, repl_error *err);
/* From the last scan, by topic and number. REPL_EEND past the last. */
int repl_tier_partition_at(const repl_tier *tier, size_t index, repl_tier_partition *partition,
                           repl_error *err);
/* Removes all that the tier holds of a deleted topic, even if the call is not repeated. */
int repl_tier_purge(repl_tier *tier, const char *topic, const repl_uuid *topic_id, repl_error *err);

/* The remote part of one partition. */
typedef struct repl_tier_log repl_tier_log;

/* Tiers a log that no node runs, from now until either handle is closed. */
int repl_tier_log_attach(repl_tier *tier, struct repl_log *log, repl_tier_log **out,
                         repl_error *err);
/* Reads a partition from the store alone. */
int repl_tier_log_open(repl_tier *tier, const repl_tier_partition *partition, repl_tier_log **out,
                       repl_error *err);
void repl_tier_log_close(repl_tier_log *remote); /* Accepts NULL. */

/* Lists the partition anew, and copies and expires all that is due, without waiting for a tick. */
int repl_tier_log_maintain(repl_tier_log *remote, repl_error *err);
/* What stalls work in the background, or 0. */
int repl_tier_log_status(const repl_tier_log *remote, repl_error *err);

typedef struct repl_tier_log_info {
    uint32_t size;
    uint32_t layout;      /* REPL_TIER_LAYOUT_* */
    int64_t start_offset; /* The tier serves from here up to, but not including, end_offset. */
    int64_t end_offset;
    int64_t hole_offset; /* The first offset between them that it lacks, or -1. */
    uint64_t segment_count;
    uint64_t length_bytes;
} repl_tier_log_info;

int repl_tier_log_describe(repl_tier_log *remote, repl_tier_log_info *info, repl_error *err);

#define REPL_TIER_SEGMENT_IN_USE 1     /* Reads use it: no duplicate, stray or expired segment. */
#define REPL_TIER_SEGMENT_HAS_ABORTS 2 /* It has a transaction index. */

typedef struct repl_tier_segment {
    uint32_t size;
    uint32_t flags; /* REPL_TIER_SEGMENT_* */
    repl_uuid id;
    int64_t start_offset;
    int64_t end_offset; /* The next segment's start: one past the last offset. */
    int64_t max_timestamp;
    uint64_t length_bytes;
    int32_t first_epoch;
    int32_t last_epoch;
} repl_tier_segment;

/* Finished segments by start offset. REPL_EEND past the last. */
int repl_tier_log_segment_at(repl_tier_log *remote, size_t index, repl_tier_segment *segment,
                             repl_error *err);
/* A segment in which offset has this leader epoch, or REPL_ENOTFOUND. */
int repl_tier_log_find_segment(repl_tier_log *remote, int32_t leader_epoch, int64_t offset,
                               repl_tier_segment *segment, repl_error *err);

#define REPL_TIER_INDEX_OFFSETS 0
#define REPL_TIER_INDEX_TIMES 1
#define REPL_TIER_INDEX_PRODUCERS 2
#define REPL_TIER_INDEX_EPOCHS 3
#define REPL_TIER_INDEX_ABORTS 4

/* Lends one index, in Kafka's format, until the next call on remote. */
int repl_tier_log_get_index(repl_tier_log *remote, const repl_uuid *segment_id, uint32_t kind,
                            const uint8_t **data, size_t *length, repl_error *err);

#define REPL_TIER_COMMITTED 1 /* Leave out the batches of aborted transactions. */

/* Lends whole batches, from the one that holds *offset, until the next call on remote, and moves
 * *offset past them. The first may exceed max_bytes. REPL_EEND at the tier's end. */
int repl_tier_log_read(repl_tier_log *remote, int64_t *offset, uint32_t flags, size_t max_bytes,
                       const uint8_t **data, size_t *length, repl_error *err);
/* The first record in the tier at or after timestamp, or REPL_EEND. */
int repl_tier_log_find_time(repl_tier_log *remote, int64_t timestamp, int64_t *offset,
                            int64_t *found_timestamp, repl_error *err);
/* Appends to target all that the tier holds past target's end. */
int repl_tier_log_restore(repl_tier_log *remote, struct repl_log *target, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
