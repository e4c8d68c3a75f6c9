/* What a store offers the layers above it, beyond <librepl/store.h>. */
#ifndef REPL_STORE_STORE_H
#define REPL_STORE_STORE_H

#include <librepl/store.h>

#include "base/schedule.h"
#include "base/settings.h"

/* Posts the task whenever REPL_EVENT_STORE_READY would be raised, and in its place: the store has
 * opened or failed to, has stopped, has freed a removed partition's name, has reserved producer
 * ids or has been formatted. Ask with repl_store_status or repl_store_stop, or repeat the call.
 * NULL ends that, and so does repl_store_close. */
void repl__store_watch(repl_store *store, repl__task *task);

/* Call it right after a nested repl_store_open. Each log's high watermark then starts at its
 * checkpoint and does not follow its end, so that nothing uncommitted is compacted or expires
 * before the log has a role. */
void repl__store_control_watermarks(repl_store *store);
/* Likewise. The host may then not stop the store or change its set of logs, and may write to a log
 * only as the node's role for it allows. */
void repl__store_lend(repl_store *store);

/* Call it at the same time. The store and its logs then look these settings up before the engine's.
 * They must outlive the store. */
void repl__store_use_settings(repl_store *store, const repl__node_settings *settings);

const char *repl__store_path(const repl_store *store);
/* What meta.properties says, without reading it again. */
int repl__store_identity(const repl_store *store, repl_identity *identity, repl_error *err);

/* Writes the meta.properties of any directory. Safe on job threads. */
int repl__identity_write(const repl__env *env, const char *dir, const repl_identity *identity,
                         repl_error *err);

/* repl_store_format with the write in a job. After REPL_EAGAIN, call it again when the watch fires:
 * that gives the job's result. */
int repl__store_format(repl_store *store, const char *cluster_id, repl_error *err);

/* A format then also gives an id to a directory that has none, as one from Kafka 3.6 or before. */
void repl__store_require_id(repl_store *store);

/* Whether a removed partition still has its name, and no rename has failed. The watch fires as each
 * one ends. */
bool repl__store_is_renaming(const repl_store *store);

/* Of those that repl_store_partition_at gives. */
size_t repl__store_partition_count(const repl_store *store);

/* For a formatted store. From now on it tries its directory at intervals, and whenever a log goes
 * offline. If that fails, every log goes offline, nothing more is written, and the watch fires. */
void repl__store_watch_health(repl_store *store);
/* Has a watched store try it soon. */
void repl__store_probe(repl_store *store);
/* 0, or how the directory failed. */
int repl__store_failure(const repl_store *store, repl_error *err);
/* Whether a fault is the disk's, and no lack of room, memory or descriptors. */
bool repl__blames_disk(const repl_error *fault);

/* The broker epoch in the clean marker that the store found, or -1. */
int64_t repl__store_previous_broker_epoch(const repl_store *store);
/* For the marker that it will write. Without this call the marker is empty. */
void repl__store_set_broker_epoch(repl_store *store, int64_t broker_epoch);

/* The least id above all that the store has given, and all that its logs hold. */
int64_t repl__store_producer_id_floor(const repl_store *store);
/* An id that is at least `least`, was never given before, and lies above every id that the store's
 * logs held when its block was reserved.
 * REPL_EAGAIN while a job reserves the next block on disk. */
int repl__store_next_producer_id(repl_store *store, int64_t least, int64_t *id, repl_error *err);

#endif
