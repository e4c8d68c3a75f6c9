/* The files at the top of a data directory. Safe on job threads. */
#ifndef REPL_LOG_DATA_DIR_H
#define REPL_LOG_DATA_DIR_H

#include "base/fs.h"
#include "log/checkpoint.h"
#include "log/names.h"

#define REPL__DATA_DIR_LOCK_FILE ".lock"

/* broker_epoch is -1 for a marker that holds none. */
int repl__marker_file_read(const repl__env *env, const char *dir, bool *present,
                           int64_t *broker_epoch, repl_error *err);
int repl__marker_file_write(const repl__env *env, const char *dir, int64_t broker_epoch,
                            repl_error *err);
int repl__marker_file_remove(const repl__env *env, const char *dir, repl_error *err);

typedef enum repl__offset_file {
    REPL__RECOVERY_POINTS,
    REPL__START_OFFSETS,
    REPL__WATERMARKS,
    REPL__DIRTY_OFFSETS,
    REPL__OFFSET_FILE_COUNT
} repl__offset_file;

const char *repl__offset_file_name(repl__offset_file file);

/* One checkpoint file, sorted. Zeroed is empty. */
typedef struct repl__offset_table {
    repl__buffer text;
    repl__offset_entry *entries;
    size_t count, capacity;
} repl__offset_table;

/* A missing file is empty. After REPL_ECORRUPT the table holds the entries before the fault. */
int repl__offset_table_read(repl__offset_table *table, const repl__env *env, const char *dir,
                            repl__offset_file file, repl_error *err);
void repl__offset_table_release(repl__offset_table *table, const repl__env *env);
/* NULL if there is none. */
repl__offset_entry *repl__offset_table_find(const repl__offset_table *table, repl__span topic,
                                            int32_t partition);
/* The topic is borrowed. An offset of -1 leaves the entry out of the file. */
int repl__offset_table_set(repl__offset_table *table, const repl__env *env,
                           repl__offset_entry entry, repl_error *err);
int repl__offset_table_write(const repl__offset_table *table, const repl__env *env, const char *dir,
                             repl__offset_file file, repl_error *err);
/* Orders partitions by topic, then number. */
int repl__partition_compare(repl__span topic_a, int32_t partition_a, repl__span topic_b,
                            int32_t partition_b);

typedef enum repl__entry_role {
    REPL__ENTRY_IGNORED,
    REPL__ENTRY_PARTITION,
    REPL__ENTRY_METADATA_LOG,
    REPL__ENTRY_UNKNOWN_DIRECTORY, /* Kafka refuses to start beside one. */
    REPL__ENTRY_DIRECTORY_FILE,    /* One that only a data directory has. */
    REPL__ENTRY_PARTITION_FILE     /* One that only a partition directory has. */
} repl__entry_role;

/* name is filled for a partition or the metadata log. */
repl__entry_role repl__entry_role_of(const repl__dir_entry *entry, repl__partition_name *name);

typedef enum repl__dir_shape {
    REPL__SHAPE_UNKNOWN,
    REPL__SHAPE_DATA,
    REPL__SHAPE_PARTITION
} repl__dir_shape;

repl__dir_shape repl__dir_shape_of(const repl__listing *listing);

#endif
