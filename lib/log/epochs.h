/* The leader epoch cache: the offset at which each leader's writes begin. Both columns rise
 * strictly. It lives in memory; its owner persists it. Safe on job threads, and may be moved. */
#ifndef REPL_LOG_EPOCHS_H
#define REPL_LOG_EPOCHS_H

#include "base/text.h"

typedef struct repl__epoch_entry {
    int32_t epoch;
    int64_t start_offset;
} repl__epoch_entry;

/* Zeroed is empty. */
typedef struct repl__epochs {
    repl__epoch_entry *entries;
    size_t count, capacity;
    bool changed; /* Set by every change; the owner clears it when it has written the file. */
} repl__epochs;

void repl__epochs_release(repl__epochs *epochs, const repl_allocator *mem);
/* Replaces the content of copy. 0 or REPL_ENOMEM, which changes nothing. */
int repl__epochs_copy(repl__epochs *copy, const repl_allocator *mem, const repl__epochs *source);
bool repl__epochs_equal(const repl__epochs *a, const repl__epochs *b);

/* After this, that many calls of repl__epochs_assign cannot fail. */
int repl__epochs_reserve(repl__epochs *epochs, const repl_allocator *mem, size_t extra);
/* Does nothing if epoch is the newest and starts at or below the offset, or if either is negative.
 * Otherwise it drops the entries that conflict, and adds this one unless the epoch has begun
 * already. 0 or REPL_ENOMEM. */
int repl__epochs_assign(repl__epochs *epochs, const repl_allocator *mem, int32_t epoch,
                        int64_t start_offset);
/* Drops the entries that start at or above the offset. */
void repl__epochs_cut_end(repl__epochs *epochs, int64_t offset);
/* Drops the entries that lie wholly below the offset, and starts the one that holds it there. */
void repl__epochs_cut_front(repl__epochs *epochs, int64_t offset);
void repl__epochs_clear(repl__epochs *epochs);

static inline int32_t repl__epochs_newest(const repl__epochs *epochs)
{
    return epochs->count ? epochs->entries[epochs->count - 1].epoch : -1;
}

/* The epoch that holds the offset, or -1. */
int32_t repl__epochs_at(const repl__epochs *epochs, int64_t offset);
/* The answer to OffsetForLeaderEpoch: returns the end offset and sets the epoch that it belongs
 * to, or gives -1 for both. */
int64_t repl__epochs_end_offset(const repl__epochs *epochs, int32_t epoch, int64_t log_end,
                                int32_t *found_epoch);

/* The text of leader-epoch-checkpoint. Parsing replaces the content and clears changed; after a
 * failure (REPL_ECORRUPT or REPL_ENOMEM) the cache is empty. */
int repl__epochs_parse(repl__epochs *epochs, const repl_allocator *mem, repl__span text,
                       repl_error *err);
void repl__epochs_format(const repl__epochs *epochs, repl__buffer *out);

#endif
