/* The medium under memfs: files and directories that each keep a live and a durable state. */
#ifndef TEST_SUPPORT_MEMDISK_H
#define TEST_SUPPORT_MEMDISK_H

#include "support/memfs.h"

typedef struct disk_node disk_node;

typedef struct disk_entry {
    char *name;
    disk_node *node;
} disk_entry;

typedef struct disk_names {
    disk_entry *entries; /* Sorted by name. */
    size_t count;
} disk_names;

/* An unsynced change, with what undoes it. */
typedef struct disk_change {
    /* Files: `length` bytes at `position` were written, or the file was cut there. */
    size_t position, length, old_file_length;
    uint8_t *old_bytes;
    size_t old_count;
    bool is_cut;
    bool doomed; /* A sync of it failed. */
    /* Directories: `removed` went and `added` now names `node`, in one step. */
    char *removed, *added;
    disk_node *node;
    bool certain; /* A test made it, and no power cut takes it back. */
} disk_change;

struct disk_node {
    uint32_t kind;
    size_t references;
    int64_t modified_ms;
    bool locked;
    uint8_t *bytes;
    size_t length, capacity;
    disk_names live, durable;
    disk_change *changes;
    size_t change_count;
};

disk_node *disk_node_new(uint32_t kind); /* With one reference. */
void disk_node_release(disk_node *node);

disk_node *disk_find(const disk_names *names, const char *name);
/* One unsynced step: either name may be NULL. */
void disk_relink(disk_node *dir, const char *removed, const char *added, disk_node *node);
/* The same for one name, durable at once. A NULL node removes it. */
void disk_link_durably(disk_node *dir, const char *name, disk_node *node);

void disk_write(disk_node *file, size_t position, const void *data, size_t length);
void disk_resize(disk_node *file, size_t length);
void disk_sync(disk_node *node);
/* The file's unsynced writes stay readable, but no later sync will store them. */
void disk_fail_sync(disk_node *file);
size_t disk_durable_length(const disk_node *file);

void disk_power_cut(disk_node *node, memfs_loss loss, uint64_t *random_state);
uint64_t disk_total_bytes(const disk_node *node);

#endif
