/* The descriptor cache. A repl__file names a file and opens it on demand; descriptors that are
 * neither pinned nor unsynced are closed, oldest first, to stay under repl.max.open.files.
 * Owner thread only; a job gets a copy of the fd of a file that stays pinned until it finishes. */
#ifndef REPL_BASE_FILES_H
#define REPL_BASE_FILES_H

#include "base/schedule.h"

typedef struct repl__file {
    repl__fd fd; /* Open while pinned. */
    char *path;
    /* Called when a sync that the cache made to free a descriptor fails. May be NULL. */
    void (*sync_failed)(void *owner, const repl_error *cause);
    void *owner;
    /* Private to the cache. */
    repl_engine *engine;
    repl__link link;
    uint64_t writes, synced_writes;
    uint32_t flags, pins, loans;
    bool released, evicting, sync_has_failed;
} repl__file;

typedef struct repl__file_cache {
    repl__link idle;     /* Open, synced and unpinned; oldest first. */
    repl__link unsynced; /* Oldest first. */
    repl__link waiters;
    size_t open_count, unsynced_count, evicting_count, lent_count, system_limit;
} repl__file_cache;

/* Opens nothing. The CREATE, TRUNCATE and EXCLUSIVE flags apply to the first open alone. */
repl__file *repl__file_new(repl_engine *engine, const char *path, uint32_t flags);
/* The owner lets go, giving up on unsynced writes. Pins keep the descriptor until they end, so a
 * pinned file may be released and then removed or replaced on disk. Accepts NULL. */
void repl__file_release(repl__file *file);
/* Follows a rename that the owner makes. Not while a job holds a copy of the fd. */
int repl__file_set_path(repl__file *file, const char *path);

/* Never REPL_EAGAIN: unsynced and lent files take only a part of the cache. */
int repl__file_pin(repl__file *file, repl_error *err);
/* Pins, and marks the file unsynced. When too many are, the oldest is synced: at once, or with
 * host jobs by a job, and then the result is REPL_EAGAIN and waiter (may be NULL) is posted later.
 */
int repl__file_pin_to_write(repl__file *file, repl__task *waiter, repl_error *err);
void repl__file_unpin(repl__file *file);

/* A pin for as long as a peer or an object store takes. REPL_ELIMIT when too many are out. */
int repl__file_lend(repl__file *file, repl_error *err);
void repl__file_return(repl__file *file);

static inline bool repl__file_unsynced(const repl__file *file)
{
    return file->writes != file->synced_writes;
}

/* The owner's fsync succeeded; writes is the value of file->writes when its job was made. */
void repl__file_mark_synced(repl__file *file, uint64_t writes);

void repl__file_cache_init(repl_engine *engine);

#endif
