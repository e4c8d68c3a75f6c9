/* A host with its own storage: partitions of topic "t", whose batches hold one offset each. */
#ifndef TEST_UNIT_FETCH_CACHE_HOST_H
#define TEST_UNIT_FETCH_CACHE_HOST_H

#include "base/kafka_errors.h"
#include "support/asker.h"
#include "support/test.h"

#define BATCH_BYTES 100
#define MOST_OFFSETS 256

typedef struct shelf {
    repl_fetch_partition *handle;
    int64_t start, stable, watermark, end;
    int32_t leader_epoch, kafka_code, preferred_replica;
    uint32_t flags;
    /* What the cache has said about followers. */
    int64_t arrivals, current_ms;
} shelf;

typedef struct host {
    world *w;
    repl_fetch_cache *cache;
    shelf *shelves;
    uint8_t batches[MOST_OFFSETS * BATCH_BYTES];
    void (*during_read)(struct host *h);
} host;

host *host_new(uint64_t seed, size_t partitions);
void host_free(host *h);
repl_fetch_storage host_storage(host *h);
void host_set(host *h, const char *name, const char *value);
void host_add(host *h, const char *label, int32_t index);
void host_changed(host *h, int32_t index);
/* Appends and commits. */
void host_append(host *h, int32_t index, int64_t batches);
repl_fetch_cache_stats host_metrics(const host *h);
/* Wants partitions 0 to count - 1 from offset 0, and reads the full response. */
asker *host_open_session(host *h, int32_t replica_id, int32_t count);

#endif
