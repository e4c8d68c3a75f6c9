/* The snapshot files of a metadata log directory. All of it is safe on job threads. */
#ifndef REPL_META_SNAPSHOT_FILES_H
#define REPL_META_SNAPSHOT_FILES_H

#include "base/fs.h"

#define REPL__METADATA_DIRECTORY "__cluster_metadata-0"
#define REPL__SNAPSHOT_SUFFIX ".checkpoint"

typedef struct repl__snapshot_id {
    int64_t end_offset; /* Exclusive. 0 is the bootstrap snapshot, which is not committed state. */
    int32_t epoch;
} repl__snapshot_id;

bool repl__snapshot_name_parse(const char *name, repl__snapshot_id *id);
int repl__snapshot_path(char *path, const char *dir, repl__snapshot_id id, repl_error *err);
/* The newest snapshot that ends at or below most_end_offset; end_offset 0 if there is none. */
repl__snapshot_id repl__snapshot_newest(const repl__listing *listing, int64_t most_end_offset);

/* The index of the first segment from this entry on, or the listing's count. */
size_t repl__next_segment(const repl__listing *listing, size_t index, int64_t *base_offset);

/* A snapshot being written under a temporary name. Zeroed is closed. */
typedef struct repl__snapshot_part {
    repl__fd fd;
    uint64_t length;
    bool renamed; /* It has its final name, which a commit that failed has not made durable. */
    char path[REPL__PATH_BYTES];
    char part_path[REPL__PATH_BYTES];
} repl__snapshot_part;

/* path is the final name; salt keeps two writers of one snapshot apart. */
int repl__snapshot_part_open(repl__snapshot_part *part, const repl__env *env, const char *path,
                             uint64_t salt, repl_error *err);
int repl__snapshot_part_append(repl__snapshot_part *part, const void *data, size_t length,
                               repl_error *err);
/* Syncs, renames and syncs the directory. It closes the part, also when it fails. */
int repl__snapshot_part_commit(repl__snapshot_part *part, repl_error *err);
/* Closes and removes it. Does nothing to a closed one. */
void repl__snapshot_part_abandon(repl__snapshot_part *part);

#endif
