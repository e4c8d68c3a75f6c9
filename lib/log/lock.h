/* Keeping two writers out of one directory.
 *
 * Kafka and a store lock the data directory's .lock, and hold nothing for a partition. A lone log
 * locks its own repl.lock, and shares its parent's .lock with other lone logs, which keeps Kafka
 * out. A store also tries each repl.lock once, for a lone log that could not hold on to .lock. It
 * keeps that of a partition which is a link to elsewhere, since the real path has another parent.
 *
 * Locks are safe on job threads. Claims are the owner thread's. */
#ifndef REPL_LOG_LOCK_H
#define REPL_LOG_LOCK_H

#include "base/engine.h"

#define REPL__LOG_LOCK_FILE "repl.lock"

/* The lock of a data directory. Zeroed is not held. */
typedef struct repl__dir_lock {
    repl__fd fd;
    repl__fd *links;
    size_t link_count, link_capacity;
    char *path;
    bool created;
} repl__dir_lock;

int repl__dir_lock_take(repl__dir_lock *lock, const repl__env *env, const char *dir,
                        repl_error *err);
/* With leave_no_trace, a lock file that this lock created is removed. */
void repl__dir_lock_release(repl__dir_lock *lock, const repl__env *env, bool leave_no_trace);

/* The lock of one partition's directory, for a writer that has no store. Zeroed is not held. */
typedef struct repl__log_lock {
    repl__fd own;
    /* A symbolic link gives a directory two parents: the one in its path, and the real one. */
    repl__fd parents[2];
} repl__log_lock;

enum {
    REPL__LOCK_CREATE = 1,     /* Make the directory if it is missing. */
    REPL__LOCK_HAS_PARENT = 2, /* The caller's engine holds the parent's lock. */
};

int repl__log_lock_take(repl__log_lock *lock, const repl__env *env, const char *dir, uint32_t flags,
                        repl_error *err);
void repl__log_lock_release(repl__log_lock *lock);

/* A locked directory, in its engine's list. Unlink it when the lock is released. */
typedef struct repl__claim {
    repl__link link;
    const char *path;
    bool is_store;
} repl__claim;

void repl__claim_add(repl_engine *engine, repl__claim *claim, const char *path, bool is_store);
/* Whether a lone log in dir may rely on the lock of a store among the claims: dir lies in the
 * store, and is not one of its partitions. */
bool repl__claims_shelter(const repl__link *claims, const repl__env *env, const char *dir);
/* Locks dir for writing snapshots into it, unless a log among the claims holds it already. */
int repl__claims_lock(const repl__link *claims, const repl__env *env, const char *dir,
                      repl__log_lock *lock, repl_error *err);
/* For a handle that may leave the owner thread. Release the copy also after REPL_ENOMEM. */
int repl__claims_copy(repl__link *copy, const repl_engine *engine);
void repl__claims_release(repl__link *copy, const repl_allocator *mem);

#endif
