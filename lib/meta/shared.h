/* The count that every shared piece of an image starts with. A piece with one holder, reached
 * through pieces with one holder, may be changed in place; any other is copied first. */
#ifndef REPL_META_SHARED_H
#define REPL_META_SHARED_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/memory.h"

#define REPL__CACHE_LINE_BYTES 64

typedef struct repl__shared {
    _Atomic uint32_t holders;
} repl__shared;

static inline void repl__shared_init(repl__shared *shared)
{
    atomic_init(&shared->holders, 1);
}

/* Accepts NULL, and returns its argument. */
static inline void *repl__share(const void *piece)
{
    repl__shared *shared = (repl__shared *)piece;
    if (shared)
        atomic_fetch_add_explicit(&shared->holders, 1, memory_order_relaxed);
    return shared;
}

static inline bool repl__is_sole_holder(const void *piece)
{
    repl__shared *shared = (repl__shared *)piece;
    return atomic_load_explicit(&shared->holders, memory_order_acquire) == 1;
}

/* True if the caller was the last holder, and so must free the piece. Accepts NULL. */
static inline bool repl__unshare(void *piece)
{
    repl__shared *shared = piece;
    /* Nobody can race with a sole holder, so that case is spared the locked instruction. */
    return shared && (repl__is_sole_holder(shared) ||
                      atomic_fetch_sub_explicit(&shared->holders, 1, memory_order_acq_rel) == 1);
}

/* Requests all its cache lines at once. It may reach past the piece's end. */
static inline void repl__prefetch(const void *piece, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += REPL__CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)piece + at);
}

/* Locked instructions wait for their cache lines one at a time, so all are requested first. */
static inline void repl__share_all(void *const *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(pieces[i], 1);
    for (size_t i = 0; i < count; i++)
        repl__share(pieces[i]);
}

/* Lets go of a piece that is a single allocation. Accepts NULL. */
static inline void repl__release_flat(const repl_allocator *mem, void *piece)
{
    if (repl__unshare(piece))
        repl__free(mem, piece);
}

#endif
