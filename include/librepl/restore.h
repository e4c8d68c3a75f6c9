/* Bringing a cluster back from a tier, or checking that this would work. See repl_restore(3). */
#ifndef LIBREPL_RESTORE_H
#define LIBREPL_RESTORE_H

#include <librepl/tier.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct repl_restore repl_restore;

#define REPL_RESTORE_HAS_CLUSTER 1 /* The tier describes its cluster, as a mirror's does. */
#define REPL_RESTORE_HAS_ACLS 2    /* And the mirror was allowed to read the ACLs. */

typedef struct repl_restore_info {
    uint32_t size;
    uint32_t flags;      /* REPL_RESTORE_HAS_* */
    int64_t backup_ms;   /* The time of the last upload, else of the newest record; or -1. */
    uint64_t bytes_done; /* Of records. */
    uint64_t bytes_total;
    uint64_t topic_count;
    uint64_t partition_count;
    uint64_t incomplete_topics; /* Whose records or settings the mirror could not read. */
    uint64_t group_count;
    uint64_t acl_count;
    uint64_t aborted_transactions; /* Undecided ones, counted in each of their partitions. */
} repl_restore_info;

/* It must not call the library. */
typedef void (*repl_restore_progress_fn)(void *user, const repl_restore_info *info);

typedef struct repl_restore_options {
    uint32_t size;
    uint32_t topic_count;         /* 0 for all. */
    int64_t until_ms;             /* 0 for the newest. */
    const char *const *topics;    /* Names or ids. */
    const char *directory;        /* NULL only reads and checks. */
    const char *mirror_directory; /* A mirror's surviving disk, or NULL. */
    repl_restore_progress_fn progress;
    void *user;
} repl_restore_options;

/* Needs an engine that runs its own jobs. It copies the options, and sends no request. */
int repl_restore_open(repl_tier *tier, const repl_restore_options *options, repl_restore **out,
                      repl_error *err);
/* REPL_EAGAIN while requests are out: repeat it after REPL_EVENT_TIER_READY. A partition's failure
 * does not stop the others, and is not the result. */
int repl_restore_run(repl_restore *restore, repl_error *err);
int repl_restore_describe(const repl_restore *restore, repl_restore_info *info, repl_error *err);
/* After the run. Fills both, and gives the partition's failure; REPL_EEND past the last. */
int repl_restore_partition_at(const repl_restore *restore, size_t index,
                              repl_tier_partition *partition, repl_tier_log_info *info,
                              repl_error *err);
void repl_restore_close(repl_restore *restore); /* Before the tier. Accepts NULL. */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
