/* File calls through the host's hooks, with whole transfers and errors that name the file.
 * Safe on job threads. ENOENT becomes REPL_ENOTFOUND, ENOSPC and EDQUOT REPL_ENOSPC, EEXIST
 * REPL_EEXIST, and the rest REPL_EIO. */
#ifndef REPL_BASE_FS_H
#define REPL_BASE_FS_H

#include "base/buffer.h"

#define REPL__PATH_BYTES 4096

/* The host services that a job may use. Fixed for the engine's life. */
typedef struct repl__env {
    repl_allocator mem;
    repl_fs fs;
} repl__env;

/* An open file. path is borrowed, for messages. Zeroed is closed. */
typedef struct repl__fd {
    const repl__env *env;
    const char *path;
    int64_t handle;
} repl__fd;

/* Writes "dir/name" into path, which holds REPL__PATH_BYTES. */
int repl__path(char *path, const char *dir, repl_error *err, const char *name_format, ...)
    REPL__PRINTF(4, 5);
/* A copy with no trailing slash, or NULL. */
char *repl__path_copy(const repl_allocator *mem, const char *path);
/* The same for a path that outlives the call: it is made absolute, so that chdir cannot move it. */
char *repl__path_keep(const repl__env *env, const char *path);
/* Whether both name one file or directory. */
bool repl__path_same(const repl__env *env, const char *path, const char *other_path);
/* The part after the last slash. */
const char *repl__path_name(const char *path);
/* Writes the directory that holds path ("." for a bare name) into REPL__PATH_BYTES. */
void repl__path_parent(char *parent, const char *path);

int repl__fd_open(repl__fd *fd, const repl__env *env, const char *path, uint32_t flags,
                  repl_error *err);
void repl__fd_close(repl__fd *fd); /* Does nothing to a closed one. */
/* Short only at the end of the file. */
int repl__fd_read_some(const repl__fd *fd, uint64_t position, void *data, size_t length,
                       size_t *done, repl_error *err);
/* The end of the file is REPL_ECORRUPT. */
int repl__fd_read(const repl__fd *fd, uint64_t position, void *data, size_t length,
                  repl_error *err);
int repl__fd_write(const repl__fd *fd, uint64_t position, const void *data, size_t length,
                   repl_error *err);
int repl__fd_length(const repl__fd *fd, uint64_t *length, repl_error *err);
int repl__fd_truncate(const repl__fd *fd, uint64_t length, repl_error *err);
int repl__fd_sync(const repl__fd *fd, repl_error *err);

int repl__fs_stat(const repl__env *env, const char *path, repl_file_info *info, repl_error *err);
int repl__fs_rename(const repl__env *env, const char *old_path, const char *new_path,
                    repl_error *err);
int repl__fs_set_modified(const repl__env *env, const char *path, int64_t modified_ms,
                          repl_error *err);
/* A missing path is success for both. A symbolic link is removed, never followed. */
int repl__fs_remove(const repl__env *env, const char *path, repl_error *err);
int repl__fs_remove_tree(const repl__env *env, const char *path, repl_error *err);
/* Creates missing parents too, and syncs each new entry, also those that an interrupted call left.
 * An existing directory is success. */
int repl__fs_make_dirs(const repl__env *env, const char *path, repl_error *err);
/* The same where the parent is known to be there for good, which saves listing it. */
int repl__fs_make_dir(const repl__env *env, const char *path, repl_error *err);
/* A power cut can take it until its parent is synced. Fails if it exists. */
int repl__fs_make_unsynced_dir(const repl__env *env, const char *path, repl_error *err);
int repl__fs_sync_dir(const repl__env *env, const char *path, repl_error *err);
int repl__fs_sync_path(const repl__env *env, const char *path, repl_error *err);

/* Replaces content with the whole file; REPL_ELIMIT past most_bytes. */
int repl__fs_read_file(const repl__env *env, const char *path, size_t most_bytes,
                       repl__buffer *content, repl_error *err);
/* The same, then repl__text_normalize. */
int repl__fs_read_text(const repl__env *env, const char *path, size_t most_bytes,
                       repl__buffer *content, repl_error *err);
/* Writes the file in place and syncs it, but not its directory. */
int repl__fs_write_file(const repl__env *env, const char *path, const void *data, size_t length,
                        repl_error *err);
/* Writes PATH.tmp, syncs it, renames it and syncs the directory: the old file or the new. */
int repl__fs_replace_file(const repl__env *env, const char *path, const void *data, size_t length,
                          repl_error *err);

typedef struct repl__dir_entry {
    char *name;
    uint32_t kind; /* REPL_FILE_* */
} repl__dir_entry;

/* A directory's entries, sorted by name. Zeroed is empty, as is the result of a failure. */
typedef struct repl__listing {
    repl__dir_entry *entries;
    size_t count;
    size_t capacity;
} repl__listing;

int repl__fs_list(const repl__env *env, const char *path, repl__listing *listing, repl_error *err);
void repl__listing_release(const repl__env *env, repl__listing *listing);

#endif
