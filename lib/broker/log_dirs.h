/* A broker's data directories: which are online, which holds a partition, and where a new log goes.
 * Only a broker under controllers has more than one. Its owner opens and closes them. */
#ifndef REPL_BROKER_LOG_DIRS_H
#define REPL_BROKER_LOG_DIRS_H

#include "broker/broker.h"

typedef struct repl__log_dir {
    repl__broker *broker;
    char *path;
    repl_store *store;      /* NULL if it could not be opened. */
    repl_store *unopened;   /* That store, which the host may have borrowed. */
    repl_error fault;       /* Why it is offline. Its code is 0 until that has been reported. */
    bool has_metadata;      /* The metadata log is in it. */
    repl_progress progress; /* The latest of its recovery. */
} repl__log_dir;

bool repl__log_dir_is_online(const repl__log_dir *dir);
/* Whether cordoned.log.dirs names it, so that it takes no new log. */
bool repl__log_dir_is_cordoned(const repl__log_dir *dir);
/* Whether each item of a value for that setting names a directory. */
int repl__log_dirs_check_cordons(const repl__broker *broker, repl__span list, repl_error *err);
/* Zeros if it is not known. */
repl_uuid repl__log_dir_id(const repl__log_dir *dir);
/* Reports, once, that it is offline. */
void repl__log_dir_fail(repl__log_dir *dir, const repl_error *cause);
size_t repl__log_dirs_offline(const repl__broker *broker);
/* The online directory that has this id, or NULL. */
repl__log_dir *repl__log_dir_with_id(const repl__broker *broker, const repl_uuid *id);
/* It fits repl__lifecycle_options.list_directories. */
void repl__log_dirs_list(void *owner, repl__arena *arena, repl__directory_lists *lists);

/* repl_store_partition_at and repl_store_get, over one directory after the other. */
int repl__log_dirs_partition_at(const repl__broker *broker, size_t index,
                                repl_store_partition *stored, repl_error *err);
int repl__log_dirs_get(const repl__broker *broker, const char *topic, int32_t partition,
                       repl_log **log, repl_error *err);

/* Sets partition->dir and ->log, and creates the log if no directory has it. REPL_EOFFLINE if one
 * that is offline may have it. */
int repl__log_dirs_open_log(repl__partition *partition, repl_error *err);
/* repl_store_remove. A broker that has other directories outlives a failure to rename. */
int repl__log_dir_remove(const repl__log_dir *dir, const char *topic, int32_t partition,
                         uint32_t flags, repl_error *err);

#endif
