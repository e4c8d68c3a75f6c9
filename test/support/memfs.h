/* An in-memory file system that knows what was synced, and can fail calls and lose power.
 * Paths are absolute. It has no descriptors, so outputs copy. */
#ifndef TEST_SUPPORT_MEMFS_H
#define TEST_SUPPORT_MEMFS_H

#include <librepl/env.h>
#include <stdbool.h>

typedef struct memfs memfs;

typedef struct memfs_counts {
    uint64_t calls, bytes_read, bytes_written, file_syncs, dir_syncs, faults;
    size_t open_files, most_open_files;
} memfs_counts;

/* What a power cut does with unsynced writes and directory changes. */
typedef enum memfs_loss {
    MEMFS_LOSE_ALL,
    MEMFS_LOSE_SOME /* Each is kept, lost or torn, by the seed. A rename stays atomic. */
} memfs_loss;

/* As an error for memfs_fail: the call fails with ENOSPC, but a write first stores half. */
#define MEMFS_SHORT_WRITE (-1)

memfs *memfs_new(uint64_t seed);
void memfs_free(memfs *fs);
const repl_fs *memfs_hooks(memfs *fs);
memfs_counts *memfs_count(memfs *fs);

/* Fails the nth call from now (1 is the next; 0 ends failing), and with lasting all after it.
 * Closing never fails. As on Linux, writes that a failed sync covered may never reach the disk. */
void memfs_fail(memfs *fs, uint64_t nth, int error, bool lasting);
/* Like memfs_fail, but counts and fails only calls of this hook ("sync_file", "write_at", ...;
 * NULL for all) on paths that contain path_part (NULL for all). */
void memfs_fail_only(memfs *fs, const char *hook, const char *path_part, uint64_t nth, int error,
                     bool lasting);
/* From the nth call on, the machine is off: calls fail with EIO and change nothing. */
void memfs_stop_at(memfs *fs, uint64_t nth);
/* Closes all files and ends failing, as the death of the process does. */
void memfs_drop_handles(memfs *fs);
/* The same, and applies the loss. */
void memfs_power_cut(memfs *fs, memfs_loss loss);
/* Writes that would take the total past this fail with ENOSPC; 0 for no limit. */
void memfs_set_capacity(memfs *fs, uint64_t bytes);

/* Files take their modification time from here. */
void memfs_set_clock(memfs *fs, const int64_t *wall_ms);

/* Direct access, which is not counted and never fails on purpose. */
/* The file's bytes, or NULL. Changes made through the pointer count as synced. */
uint8_t *memfs_bytes(memfs *fs, const char *path, size_t *length);
/* Creates or replaces a file, and its parents, durably. */
void memfs_put(memfs *fs, const char *path, const void *data, size_t length);
void memfs_remove(memfs *fs, const char *path);
/* Visits every file in the directory and below it. */
typedef void (*memfs_file_fn)(void *context, const char *path, const uint8_t *bytes, size_t length);
void memfs_each_file(memfs *fs, const char *path, memfs_file_fn visit, void *context);
bool memfs_exists(memfs *fs, const char *path);
/* The length that the file had at its last sync, or -1 if a power cut could lose the file. */
int64_t memfs_durable_length(memfs *fs, const char *path);
uint64_t memfs_total_bytes(memfs *fs);

#endif
