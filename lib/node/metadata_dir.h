/* The directory that holds __cluster_metadata-0: the data directory, or metadata.log.dir. As in
 * Kafka, that one has its own meta.properties and its own lock. */
#ifndef REPL_NODE_METADATA_DIR_H
#define REPL_NODE_METADATA_DIR_H

#include <librepl/store.h>

#include "log/lock.h"

/* Zeroed is closed. */
typedef struct repl__metadata_dir {
    char *path;
    repl_uuid directory_id;
    repl__dir_lock lock;
} repl__metadata_dir;

/* For a store that is formatted. It blocks, for at most one small write: with may_format, a
 * metadata.log.dir that lacks meta.properties gets one. Close it also after a failure. */
int repl__metadata_dir_open(repl__metadata_dir *dir, repl_engine *engine, const repl_store *store,
                            bool may_format, repl_error *err);
void repl__metadata_dir_close(repl__metadata_dir *dir, repl_engine *engine);

#endif
