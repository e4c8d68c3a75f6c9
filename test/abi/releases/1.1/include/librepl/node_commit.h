/* A node's partitions as replicated logs, used in process. See repl_commit(3). */
#ifndef LIBREPL_NODE_COMMIT_H
#define LIBREPL_NODE_COMMIT_H

#include <librepl/log_reader.h>
#include <librepl/node.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* One append to a replicated log, and its outcome. */
typedef struct repl_commit repl_commit;

/* The subject is a repl_node. A partition here has come or gone, or has a new leader or epoch. */
#define REPL_EVENT_NODE_LEADERSHIP 502
/* The subject is a repl_commit, whose status is final. */
#define REPL_EVENT_COMMIT_DONE 520

/* Copies the records, and starts appending them as one batch, as a Produce with acks=all does.
 * Appends take effect in the order of the calls. If the call fails, nothing was stored. */
int repl_node_append(repl_node *node, const char *topic, int32_t partition,
                     const repl_record *records, size_t count, void *user, repl_commit **out,
                     repl_error *err);
/* The same for exactly one batch, such as a repl_builder makes. */
int repl_node_append_batch(repl_node *node, const char *topic, int32_t partition, const void *batch,
                           size_t length, void *user, repl_commit **out, repl_error *err);

/* 0: all its records are committed, where info (may be NULL) says.
 * REPL_EAGAIN: it is undecided. Losing the leadership decides nothing.
 * REPL_EREJECTED: none of them is committed, or ever will be.
 * REPL_ECANCELED: this node cannot find out. They may be committed, now or later. */
int repl_commit_status(const repl_commit *commit, repl_append_info *info, repl_error *err);
void *repl_commit_user(const repl_commit *commit);
/* One that is undecided goes on, unheard. Accepts NULL. */
void repl_commit_free(repl_commit *commit);

/* A reader of the committed records of the replica here, whatever its role. REPL_EAGAIN while the
 * node starts, and REPL_ENOTFOUND if the partition has no log here. */
int repl_node_open_reader(repl_node *node, const char *topic, int32_t partition, int64_t offset,
                          repl_log_reader **out, repl_error *err);
/* repl_node_partition_at, by name. REPL_ENOTFOUND if the partition has no log here. */
int repl_node_find_partition(const repl_node *node, const char *topic, int32_t partition,
                             repl_node_partition *stats, repl_error *err);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
