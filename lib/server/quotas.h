/* Kafka's quotas on the bytes that clients produce and fetch. */
#ifndef REPL_SERVER_QUOTAS_H
#define REPL_SERVER_QUOTAS_H

#include "base/engine.h"
#include "base/table.h"
#include "meta/image.h"

#define REPL__ENTITY_CLIENT_ID "client-id"
#define REPL__ENTITY_IP "ip"
#define REPL__ENTITY_USER "user"
#define REPL__PRODUCE_QUOTA "producer_byte_rate"
#define REPL__FETCH_QUOTA "consumer_byte_rate"

/* The rates of the clients that have a quota and were seen lately. */
typedef struct repl__quotas {
    repl_engine *engine;
    repl__table rates;
    repl__link by_use; /* Least recently used first. */
} repl__quotas;

typedef struct repl__quota {
    double bytes_per_second; /* 0 for no limit. */
    uint64_t sharers;        /* A hash of whoever shares it. */
} repl__quota;

void repl__quotas_init(repl__quotas *self, repl_engine *engine);
void repl__quotas_release(repl__quotas *self);

/* The most specific one that the image has under that key. */
repl__quota repl__quota_find(const repl__quotas *self, const repl_meta_image *image,
                             const char *key, repl__span user, repl__span client_id);
/* Counts the bytes, and returns how long the client must now pause to be within its quota. */
int32_t repl__quota_spend(repl__quotas *self, repl__quota quota, size_t bytes);
/* What an idle client may take at once, or 0 for no limit. */
int32_t repl__quota_burst_bytes(const repl__quotas *self, repl__quota quota);

#endif
