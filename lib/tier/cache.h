/* Byte ranges of remote objects, kept within repl.tier.cache.bytes. Requests for one range share
 * one download, and a download goes on when those who asked for it have left.
 *
 * A reader holds one range at a time, and none while it waits for room, so readers cannot
 * deadlock. A range larger than the cache is let in when the cache holds nothing else. */
#ifndef REPL_TIER_CACHE_H
#define REPL_TIER_CACHE_H

#include "base/table.h"
#include "tier/transfer.h"

typedef struct repl__range_cache {
    repl__scheduler *scheduler;
    repl__table entries;
    repl__link used;       /* Loaded, read and not held; least recent first. */
    repl__link unread;     /* Loaded and never read; oldest first. */
    repl__link room_waits; /* Of repl__wait. */
    uint64_t bytes;
    uint64_t ahead_bytes; /* Of read-ahead that no one has asked for yet. */
} repl__range_cache;

typedef struct repl__range {
    const char *key;
    uint64_t position;
    size_t length;
    repl__lane lane;
} repl__range;

typedef struct repl__hold {
    repl__range_cache *cache;
    repl__wait wait;
    struct repl__cache_entry *entry;
} repl__hold;

void repl__range_cache_init(repl__range_cache *cache, repl__scheduler *scheduler);
/* After every hold has been released. */
void repl__range_cache_release(repl__range_cache *cache);

static inline repl__hold repl__hold_on(repl__range_cache *cache, repl__task *waiter)
{
    return (repl__hold){.cache = cache, .wait = {.waiter = waiter}};
}

/* Lends the range until the hold moves on or is released. Results as for repl__call_get. */
int repl__hold_range(repl__hold *hold, const repl__range *range, const uint8_t **data,
                     repl_error *err);
void repl__hold_release(repl__hold *hold);
/* Whether the held bytes have this CRC. A match is remembered. */
bool repl__hold_matches(repl__hold *hold, uint32_t crc);

/* For bytes that turned out wrong: the next request downloads them again. */
void repl__cache_forget(repl__range_cache *cache, const repl__range *range);
/* The same for all that it has of an object. */
void repl__cache_forget_object(repl__range_cache *cache, const char *key);
/* The same for the held range, if any, which is released. */
void repl__hold_forget(repl__hold *hold);
/* Starts a download if that takes nothing from a reader. */
void repl__cache_read_ahead(repl__range_cache *cache, const repl__range *range);

#endif
