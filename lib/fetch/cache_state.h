/* The session cache's own structures.
 *
 * Every request is served through a session. One for a full request joins the cache only when its
 * response is built; otherwise it is dropped then. A session has one entry for each partition, and
 * a round reads only the entries that are not idle. An entry is idle only while reading it would
 * report nothing, so whatever could change that must wake it. */
#ifndef REPL_FETCH_CACHE_STATE_H
#define REPL_FETCH_CACHE_STATE_H

#include "base/table.h"
#include "fetch/cache.h"
#include "protocol/fetch.h"

#define REPL__RACK_BYTES 256

/* A topic as requests name it, by name or by id. Interned, so that keys compare as pointers. */
typedef struct repl__topic_key {
    repl__table_node node;
    size_t references;
    size_t partition_count;
    repl_uuid id;
    bool by_id;
    bool plausible; /* A topic could have this name. */
    size_t name_length;
    char name[];
} repl__topic_key;

/* One of the two ways to find a partition. */
typedef struct repl__partition_alias {
    repl__table_node node;
    repl__topic_key *key; /* NULL if unused. */
    repl_fetch_partition *partition;
} repl__partition_alias;

struct repl_fetch_partition {
    repl_fetch_cache *cache;
    repl__partition_alias by_name, by_id;
    repl__link link;
    repl__link watchers; /* Of repl__cache_entry. */
    void *user;
    int32_t index;
};

typedef enum repl__entry_state {
    REPL__ENTRY_IDLE,
    REPL__ENTRY_ACTIVE, /* On its session's active list. */
    REPL__ENTRY_CHANGED /* On the changed list: it has news since it was last read. */
} repl__entry_state;

typedef struct repl__cache_entry {
    repl__table_node node;
    repl__link member, watcher, work;
    struct repl__cache_session *session;
    repl__topic_key *key;
    repl_fetch_partition *partition; /* NULL while unknown. */
    uint64_t sequence;               /* Its place in the reading order. */
    uint64_t arrival_round;          /* The last round whose arrival read it without an error. */
    /* From the request. */
    int64_t offset, log_start_offset;
    int64_t known_high_watermark; /* INT64_MAX unless a higher one is to end the wait. */
    int32_t index, max_bytes, leader_epoch, last_fetched_epoch;
    /* From the last response. */
    int64_t sent_high_watermark, sent_log_start_offset;
    /* What it counts for in the request that waits. */
    int32_t available_bytes;
    int16_t measured_error; /* What ended the wait: the next read might not meet it again. */
    bool pending;
    uint8_t state;
} repl__cache_entry;

typedef struct repl__fetcher_identity {
    int64_t replica_epoch;
    int32_t replica_id;
    bool read_committed;
    char rack[REPL__RACK_BYTES];
} repl__fetcher_identity;

typedef struct repl__cache_session {
    repl__table_node node;
    repl__link link; /* In the cache's order of use, or among its spares. */
    repl_fetch_cache *cache;
    repl__link members, active, changed;
    repl_fetch_channel *channel; /* The one whose request it is serving, or NULL. */
    size_t count;
    uint64_t serial, next_sequence, round;
    int64_t created_ms, used_ms;
    int32_t id; /* 0 until it is in the cache. */
    int32_t epoch;
    bool privileged, uses_ids, has_implausible_topic;
    repl__fetcher_identity fetcher;
} repl__cache_session;

/* Whether a request has waited long enough. */
typedef struct repl__fetch_tally {
    int64_t available_bytes;
    size_t pending_count;
    bool urgent;
    bool has_commit; /* A watermark is higher than the fetcher knows, and it has asked to hear. */
} repl__fetch_tally;

struct repl_fetch_channel {
    repl_fetch_cache *cache;
    repl__link link;
    repl_output *output;
    void *user;
    uint32_t flags;
    repl__task *on_answer;
    repl__event answered;
    repl_error failure;
    size_t first_reader; /* Where the last full request stopped reading files, or 0. */
    /* The request in hand. */
    repl__fetch_allowance allowance;
    repl__cache_session *session;
    int32_t correlation_id, min_bytes, max_bytes;
    int16_t version;
    int16_t refusal; /* An error that stands in for every read. */
    bool full, wants_session, waiting;
    repl__fetch_tally tally;
    repl__timer deadline;
    repl__task recheck;
};

struct repl_fetch_cache {
    repl_engine *engine;
    repl__fetch_source source;
    repl_fetch_storage storage; /* The host's, which source then wraps. */
    repl__table topics, aliases, entries, sessions;
    repl__link partitions, channels;
    repl__link awaiting; /* Entries, by their watcher link, whose partition is about to be added. */
    repl__link used;     /* Cached sessions, least recently used first. */
    repl__link spare_sessions, spare_entries;
    size_t spare_session_count, spare_entry_count;
    size_t waiting_full_partitions;
    uint64_t next_serial;
    repl__arena request_arena, response_arena;
    repl_fetch_cache_stats stats;
};

static inline const repl_allocator *repl__cache_memory(const repl_fetch_cache *cache)
{
    return &cache->engine->env.mem;
}

/* cache.c. A topic is the id if that is not NULL, and otherwise the name. */

repl__topic_key *repl__topic_key_find(const repl_fetch_cache *cache, repl__span name,
                                      const repl_uuid *id);
/* Returns a new reference, or NULL if memory ran out. */
repl__topic_key *repl__topic_key_take(repl_fetch_cache *cache, repl__span name,
                                      const repl_uuid *id);
void repl__topic_key_drop(repl_fetch_cache *cache, repl__topic_key *key);
repl_fetch_partition *repl__cache_partition(const repl_fetch_cache *cache,
                                            const repl__topic_key *key, int32_t index);

/* cache_session.c */

repl__cache_session *repl__cache_session_new(repl_fetch_cache *cache, bool uses_ids);
/* It must not be serving a channel. */
void repl__cache_session_free(repl__cache_session *session);
repl__cache_session *repl__cache_session_find(const repl_fetch_cache *cache, int32_t id);
/* Adds, alters and forgets as the request says, and starts a new round. */
int repl__cache_session_apply(repl__cache_session *session, const repl__fetch_request *request,
                              const repl__fetcher_identity *fetcher);
/* Evicts others until a cached session fits, or until a new one could join. */
bool repl__cache_make_room(repl__cache_session *session);
/* Gives the session an id and a place in the cache, if it can have one. */
void repl__cache_session_admit(repl__cache_session *session);
void repl__cache_entry_wake(repl__cache_entry *entry);
void repl__cache_release_spares(repl_fetch_cache *cache);

/* cache_round.c */

/* The reads of one pass over a session. It lives in the response arena. */
typedef struct repl__fetch_round {
    repl_fetch_channel *channel;
    struct repl__cache_visit *visits;
    size_t visit_count;
    size_t rejected_count; /* Unknown or forbidden partitions. */
    int64_t bytes_left;
    size_t file_count; /* Partitions whose records were found in a file. */
    size_t next_first_reader;
    bool has_records;
    repl__fetch_response_partition *listed;
    size_t listed_count;
    repl__fetch_response response;
    size_t endpoint_capacity;
} repl__fetch_round;

/* Reads every entry that is not idle and sets the channel's tally. It changes nothing that a later
 * response depends on. */
int repl__fetch_round_read(repl__fetch_round *round, repl_fetch_channel *channel, bool arrival,
                           repl_error *err);
/* Writes the response, and only then records what it told the client. */
int repl__fetch_round_send(repl__fetch_round *round, repl_error *err);
/* Brings the channel's tally up to date with the entries that have changed. */
void repl__fetch_round_measure(repl_fetch_channel *channel);

/* cache_channel.c */

/* Ends the request that waits on the session, if any, with this top-level error. */
void repl__cache_session_interrupt(repl__cache_session *session, int16_t kafka_code);
void repl__fetch_channel_destroy(repl_fetch_channel *channel);

#endif
