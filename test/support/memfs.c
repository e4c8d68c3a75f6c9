/* The file hooks over memdisk: paths, handles, counting and injected faults. */
#include "support/memfs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/memdisk.h"

#define NAME_BYTES 256

typedef struct handle {
    disk_node *node; /* NULL if the slot is free. */
    char *path;
    bool writable, holds_lock;
} handle;

struct memfs {
    repl_fs hooks;
    memfs_counts counts;
    disk_node *root;
    handle *handles;
    size_t handle_count;
    uint64_t random_state, capacity;
    const int64_t *wall_ms;
    struct {
        const char *hook, *path_part;
        uint64_t countdown;
        int error;
        bool lasting, is_stop;
    } fault;
};

/* Where a path leads: the node, if there is one, and its name in its directory. */
typedef struct place {
    disk_node *dir, *node;
    char name[NAME_BYTES];
} place;

static int resolve(memfs *fs, const char *path, bool make_parents, place *found)
{
    *found = (place){.dir = fs->root, .node = fs->root};
    if (path[0] != '/')
        return ENOENT;
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        if (!found->node && make_parents) {
            found->node = disk_node_new(REPL_FILE_DIRECTORY);
            disk_link_durably(found->dir, found->name, found->node);
            found->node->references--;
        }
        if (!found->node)
            return ENOENT;
        if (found->node->kind != REPL_FILE_DIRECTORY)
            return ENOTDIR;
        size_t length = strcspn(path, "/");
        if (length >= NAME_BYTES)
            return ENAMETOOLONG;
        snprintf(found->name, sizeof found->name, "%.*s", (int)length, path);
        found->dir = found->node;
        found->node = disk_find(&found->dir->live, found->name);
        path += length;
    }
    return 0;
}

static int raw_fault(memfs *fs, const char *hook, const char *path)
{
    fs->counts.calls++;
    if (!fs->fault.countdown || (fs->fault.hook && strcmp(fs->fault.hook, hook) != 0) ||
        (fs->fault.path_part && !strstr(path, fs->fault.path_part)) || --fs->fault.countdown)
        return 0;
    fs->fault.countdown = fs->fault.lasting;
    fs->counts.faults++;
    return fs->fault.error;
}

static int fault(memfs *fs, const char *hook, const char *path)
{
    int error = raw_fault(fs, hook, path);
    return error == MEMFS_SHORT_WRITE ? ENOSPC : error;
}

static int begin(memfs *fs, const char *hook, const char *path, place *found)
{
    int error = fault(fs, hook, path);
    return error ? error : resolve(fs, path, false, found);
}

static int begin_existing(memfs *fs, const char *hook, const char *path, place *found)
{
    int error = begin(fs, hook, path, found);
    return !error && !found->node ? ENOENT : error;
}

static handle *handle_of(memfs *fs, int64_t file)
{
    if (file < 0 || (size_t)file >= fs->handle_count || !fs->handles[file].node) {
        fprintf(stderr, "memfs: file %lld is not open\n", (long long)file);
        abort();
    }
    return &fs->handles[file];
}

static void touch(const memfs *fs, disk_node *node)
{
    node->modified_ms = fs->wall_ms ? *fs->wall_ms : 0;
}

static void create(memfs *fs, place *at, uint32_t kind)
{
    at->node = disk_node_new(kind);
    touch(fs, at->node);
    disk_relink(at->dir, NULL, at->name, at->node);
    at->node->references--;
}

static size_t free_slot(memfs *fs)
{
    for (size_t slot = 0; slot < fs->handle_count; slot++)
        if (!fs->handles[slot].node)
            return slot;
    handle *handles = realloc(fs->handles, (fs->handle_count + 1) * sizeof *handles);
    if (!handles)
        abort();
    fs->handles = handles;
    return fs->handle_count++;
}

static int open_file(void *user, const char *path, uint32_t flags, int64_t *file)
{
    memfs *fs = user;
    place at;
    int error = begin(fs, __func__, path, &at);
    if (error)
        return error;
    if (at.node && (flags & REPL_OPEN_EXCLUSIVE))
        return EEXIST;
    if (!at.node && !(flags & REPL_OPEN_CREATE))
        return ENOENT;
    if (!at.node)
        create(fs, &at, REPL_FILE_REGULAR);
    if (at.node->kind != REPL_FILE_REGULAR)
        return EISDIR;
    if (flags & REPL_OPEN_TRUNCATE)
        disk_resize(at.node, 0);
    size_t slot = free_slot(fs);
    fs->handles[slot] = (handle){at.node, strdup(path), flags & REPL_OPEN_WRITE, false};
    at.node->references++;
    if (++fs->counts.open_files > fs->counts.most_open_files)
        fs->counts.most_open_files = fs->counts.open_files;
    *file = (int64_t)slot;
    return 0;
}

static int close_file(void *user, int64_t file)
{
    memfs *fs = user;
    handle *open = handle_of(fs, file);
    if (open->holds_lock)
        open->node->locked = false;
    disk_node_release(open->node);
    free(open->path);
    *open = (handle){0};
    fs->counts.open_files--;
    return 0;
}

static int read_at(void *user, int64_t file, uint64_t position, void *data, size_t length,
                   size_t *done)
{
    memfs *fs = user;
    const handle *open = handle_of(fs, file);
    int error = fault(fs, __func__, open->path);
    size_t left = error || position > open->node->length ? 0 : open->node->length - position;
    *done = length < left ? length : left;
    if (*done)
        memcpy(data, open->node->bytes + position, *done);
    fs->counts.bytes_read += *done;
    return error;
}

static int write_at(void *user, int64_t file, uint64_t position, const void *data, size_t length,
                    size_t *done)
{
    memfs *fs = user;
    const handle *open = handle_of(fs, file);
    int error = open->writable ? raw_fault(fs, __func__, open->path) : EBADF;
    *done = 0;
    if (error && error != MEMFS_SHORT_WRITE)
        return error;
    size_t stored = error ? length / 2 : length;
    if (fs->capacity && position + stored > open->node->length) {
        uint64_t used = disk_total_bytes(fs->root);
        uint64_t end = open->node->length + (used < fs->capacity ? fs->capacity - used : 0);
        if (position + stored > end)
            stored = end > position ? (size_t)(end - position) : 0;
    }
    disk_write(open->node, (size_t)position, data, stored);
    touch(fs, open->node);
    fs->counts.bytes_written += stored;
    *done = stored;
    return error || (length && !stored) ? ENOSPC : 0;
}

static int file_length(void *user, int64_t file, uint64_t *length_bytes)
{
    const handle *open = handle_of(user, file);
    *length_bytes = open->node->length;
    return fault(user, __func__, open->path);
}

static int truncate_file(void *user, int64_t file, uint64_t length_bytes)
{
    const handle *open = handle_of(user, file);
    int error = open->writable ? fault(user, __func__, open->path) : EINVAL;
    if (!error) {
        disk_resize(open->node, (size_t)length_bytes);
        touch(user, open->node);
    }
    return error;
}

static int sync_file(void *user, int64_t file)
{
    memfs *fs = user;
    const handle *open = handle_of(fs, file);
    int error = fault(fs, __func__, open->path);
    fs->counts.file_syncs += !error;
    if (!error)
        disk_sync(open->node);
    else if (!fs->fault.is_stop)
        disk_fail_sync(open->node);
    return error;
}

static int lock_file(void *user, int64_t file)
{
    handle *open = handle_of(user, file);
    int error = fault(user, __func__, open->path);
    if (error || (open->node->locked && !open->holds_lock))
        return error ? error : EAGAIN;
    open->node->locked = open->holds_lock = true;
    return 0;
}

static int stat_path(void *user, const char *path, repl_file_info *info)
{
    place at;
    int error = begin_existing(user, __func__, path, &at);
    if (!error)
        *info =
            (repl_file_info){sizeof *info, at.node->kind, at.node->length, at.node->modified_ms};
    return error;
}

static int set_modified(void *user, const char *path, int64_t modified_ms)
{
    place at;
    int error = begin_existing(user, __func__, path, &at);
    if (!error)
        at.node->modified_ms = modified_ms;
    return error;
}

static int rename_path(void *user, const char *old_path, const char *new_path)
{
    place from;
    place to;
    int error = begin_existing(user, __func__, old_path, &from);
    if (!error)
        error = resolve(user, new_path, false, &to);
    if (error || from.node == to.node)
        return error;
    if (to.node && to.node->kind != from.node->kind)
        return to.node->kind == REPL_FILE_DIRECTORY ? EISDIR : ENOTDIR;
    if (to.node && to.node->live.count)
        return ENOTEMPTY;
    disk_relink(to.dir, from.dir == to.dir ? from.name : NULL, to.name, from.node);
    if (from.dir != to.dir)
        disk_relink(from.dir, from.name, NULL, NULL);
    return 0;
}

static int remove_path(void *user, const char *path)
{
    place at;
    int error = begin_existing(user, __func__, path, &at);
    if (error || at.node->live.count)
        return error ? error : ENOTEMPTY;
    disk_relink(at.dir, at.name, NULL, NULL);
    return 0;
}

static int make_dir(void *user, const char *path)
{
    place at;
    int error = begin(user, __func__, path, &at);
    if (error || at.node)
        return error ? error : EEXIST;
    create(user, &at, REPL_FILE_DIRECTORY);
    return 0;
}

static int list_dir(void *user, const char *path, repl_list_fn visit, void *context)
{
    place at;
    int error = begin_existing(user, __func__, path, &at);
    if (error || at.node->kind != REPL_FILE_DIRECTORY)
        return error ? error : ENOTDIR;
    /* Backwards, so that no caller comes to rely on a sorted listing. */
    for (size_t i = at.node->live.count; !error && i-- > 0;) {
        const disk_entry *entry = &at.node->live.entries[i];
        error = visit(context, entry->name, entry->node->kind);
    }
    return error;
}

static int sync_dir(void *user, const char *path)
{
    memfs *fs = user;
    place at;
    int error = begin_existing(fs, __func__, path, &at);
    if (error || at.node->kind != REPL_FILE_DIRECTORY)
        return error ? error : ENOTDIR;
    disk_sync(at.node);
    fs->counts.dir_syncs++;
    return 0;
}

memfs *memfs_new(uint64_t seed)
{
    memfs *fs = calloc(1, sizeof *fs);
    if (!fs)
        abort();
    fs->root = disk_node_new(REPL_FILE_DIRECTORY);
    fs->random_state = seed;
    fs->hooks = (repl_fs){
        .size = sizeof fs->hooks,
        .user = fs,
        .open_file = open_file,
        .close_file = close_file,
        .read_at = read_at,
        .write_at = write_at,
        .file_length = file_length,
        .truncate_file = truncate_file,
        .sync_file = sync_file,
        .lock_file = lock_file,
        .stat_path = stat_path,
        .set_modified = set_modified,
        .rename_path = rename_path,
        .remove_path = remove_path,
        .make_dir = make_dir,
        .list_dir = list_dir,
        .sync_dir = sync_dir,
    };
    return fs;
}

void memfs_free(memfs *fs)
{
    memfs_drop_handles(fs);
    disk_node_release(fs->root);
    free(fs->handles);
    free(fs);
}

const repl_fs *memfs_hooks(memfs *fs)
{
    return &fs->hooks;
}

memfs_counts *memfs_count(memfs *fs)
{
    return &fs->counts;
}

void memfs_fail_only(memfs *fs, const char *hook, const char *path_part, uint64_t nth, int error,
                     bool lasting)
{
    fs->fault.hook = hook;
    fs->fault.path_part = path_part;
    fs->fault.countdown = nth;
    fs->fault.error = error;
    fs->fault.lasting = lasting;
    fs->fault.is_stop = false;
}

void memfs_fail(memfs *fs, uint64_t nth, int error, bool lasting)
{
    memfs_fail_only(fs, NULL, NULL, nth, error, lasting);
}

void memfs_stop_at(memfs *fs, uint64_t nth)
{
    memfs_fail(fs, nth, EIO, true);
    fs->fault.is_stop = true;
}

void memfs_drop_handles(memfs *fs)
{
    memfs_fail(fs, 0, 0, false);
    for (size_t slot = 0; slot < fs->handle_count; slot++)
        if (fs->handles[slot].node)
            close_file(fs, (int64_t)slot);
}

void memfs_power_cut(memfs *fs, memfs_loss loss)
{
    memfs_drop_handles(fs);
    disk_power_cut(fs->root, loss, &fs->random_state);
}

void memfs_set_capacity(memfs *fs, uint64_t bytes)
{
    fs->capacity = bytes;
}

void memfs_set_clock(memfs *fs, const int64_t *wall_ms)
{
    fs->wall_ms = wall_ms;
}

uint8_t *memfs_bytes(memfs *fs, const char *path, size_t *length)
{
    place at;
    bool found = !resolve(fs, path, false, &at) && at.node && at.node->kind == REPL_FILE_REGULAR;
    if (length)
        *length = found ? at.node->length : 0;
    return found ? at.node->bytes : NULL;
}

void memfs_put(memfs *fs, const char *path, const void *data, size_t length)
{
    place at;
    if (resolve(fs, path, true, &at))
        abort();
    disk_node *file = disk_node_new(REPL_FILE_REGULAR);
    disk_write(file, 0, data, length);
    disk_sync(file);
    touch(fs, file);
    disk_link_durably(at.dir, at.name, file);
    disk_node_release(file);
}

void memfs_remove(memfs *fs, const char *path)
{
    place at;
    if (!resolve(fs, path, false, &at))
        disk_link_durably(at.dir, at.name, NULL);
}

void memfs_each_file(memfs *fs, const char *path, memfs_file_fn visit, void *context)
{
    place at;
    if (resolve(fs, path, false, &at) || !at.node)
        return;
    if (at.node->kind == REPL_FILE_REGULAR)
        visit(context, path, at.node->bytes, at.node->length);
    for (size_t i = 0; i < at.node->live.count; i++) {
        char below[4 * NAME_BYTES];
        snprintf(below, sizeof below, "%s/%s", path, at.node->live.entries[i].name);
        memfs_each_file(fs, below, visit, context);
    }
}

bool memfs_exists(memfs *fs, const char *path)
{
    place at;
    return !resolve(fs, path, false, &at) && at.node;
}

int64_t memfs_durable_length(memfs *fs, const char *path)
{
    const disk_node *node = fs->root;
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        char name[NAME_BYTES];
        size_t length = strcspn(path, "/");
        snprintf(name, sizeof name, "%.*s", (int)length, path);
        const disk_node *live = disk_find(&node->live, name);
        if (!live || live != disk_find(&node->durable, name))
            return -1;
        node = live;
        path += length;
    }
    return (int64_t)disk_durable_length(node);
}

uint64_t memfs_total_bytes(memfs *fs)
{
    return disk_total_bytes(fs->root);
}
