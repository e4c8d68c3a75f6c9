#include "support/memdisk.h"

#include <stdlib.h>
#include <string.h>

#include "support/random.h"

#define SECTOR_BYTES 512

static void *must(void *block)
{
    if (!block)
        abort();
    return block;
}

/* Arrays double, so a count that is a power of two means a full one. */
static void *with_room(void *items, size_t count, size_t item_bytes)
{
    if (items && (count & (count - 1)))
        return items;
    return must(realloc(items, (count ? count * 2 : 1) * item_bytes));
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

disk_node *disk_node_new(uint32_t kind)
{
    disk_node *node = must(calloc(1, sizeof *node));
    node->kind = kind;
    node->references = 1;
    node->bytes = must(malloc(1));
    return node;
}

static void clear_names(disk_names *names)
{
    for (size_t i = 0; i < names->count; i++) {
        free(names->entries[i].name);
        disk_node_release(names->entries[i].node);
    }
    free(names->entries);
    *names = (disk_names){0};
}

static void clear_changes(disk_node *node, bool keep_doomed)
{
    size_t kept = 0;
    for (size_t i = 0; i < node->change_count; i++) {
        disk_change *change = &node->changes[i];
        if (keep_doomed && change->doomed && change->length) {
            node->changes[kept++] = *change;
            continue;
        }
        free(change->old_bytes);
        free(change->removed);
        free(change->added);
        disk_node_release(change->node);
    }
    node->change_count = kept;
}

void disk_node_release(disk_node *node)
{
    if (!node || --node->references)
        return;
    clear_names(&node->live);
    clear_names(&node->durable);
    clear_changes(node, false);
    free(node->changes);
    free(node->bytes);
    free(node);
}

static size_t lower_bound(const disk_names *names, const char *name)
{
    size_t low = 0;
    for (size_t high = names->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(names->entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

disk_node *disk_find(const disk_names *names, const char *name)
{
    size_t at = lower_bound(names, name);
    bool found = at < names->count && strcmp(names->entries[at].name, name) == 0;
    return found ? names->entries[at].node : NULL;
}

static void set_name(disk_names *names, const char *name, disk_node *node)
{
    size_t at = lower_bound(names, name);
    if (node)
        node->references++;
    if (at < names->count && strcmp(names->entries[at].name, name) == 0) {
        disk_entry *entry = &names->entries[at];
        free(entry->name);
        disk_node_release(entry->node);
        memmove(entry, entry + 1, (--names->count - at) * sizeof *entry);
    }
    if (!node)
        return;
    names->entries = with_room(names->entries, names->count, sizeof *names->entries);
    disk_entry *entry = &names->entries[at];
    memmove(entry + 1, entry, (names->count++ - at) * sizeof *entry);
    *entry = (disk_entry){must(strdup(name)), node};
}

static void apply_link(disk_names *names, const disk_change *change)
{
    if (change->removed)
        set_name(names, change->removed, NULL);
    if (change->added)
        set_name(names, change->added, change->node);
}

static disk_change *add_change(disk_node *node)
{
    node->changes = with_room(node->changes, node->change_count, sizeof *node->changes);
    return memset(&node->changes[node->change_count++], 0, sizeof *node->changes);
}

void disk_relink(disk_node *dir, const char *removed, const char *added, disk_node *node)
{
    disk_change *change = add_change(dir);
    change->removed = removed ? must(strdup(removed)) : NULL;
    change->added = added ? must(strdup(added)) : NULL;
    change->node = node;
    if (node)
        node->references++;
    apply_link(&dir->live, change);
}

void disk_link_durably(disk_node *dir, const char *name, disk_node *node)
{
    disk_relink(dir, node ? NULL : name, node ? name : NULL, node);
    dir->changes[dir->change_count - 1].certain = true;
    set_name(&dir->durable, name, node);
}

static void set_length(disk_node *file, size_t length)
{
    if (length > file->capacity) {
        file->capacity = length + length / 2;
        file->bytes = must(realloc(file->bytes, file->capacity));
    }
    if (length > file->length)
        memset(file->bytes + file->length, 0, length - file->length);
    file->length = length;
}

static void remember(disk_node *file, size_t position, size_t length, bool is_cut)
{
    disk_change *change = add_change(file);
    change->position = position;
    change->length = is_cut ? 0 : length;
    change->old_file_length = file->length;
    change->is_cut = is_cut;
    if (position < file->length) {
        change->old_count = smaller(length, file->length - position);
        change->old_bytes = must(malloc(change->old_count + 1));
        memcpy(change->old_bytes, file->bytes + position, change->old_count);
    }
}

/* Bytes that a failed sync gave up on are stored after all once they are written again or cut. */
static void redeem(disk_node *file, size_t position, size_t end)
{
    for (size_t i = 0; i < file->change_count && file->changes[i].doomed; i++) {
        disk_change *change = &file->changes[i];
        size_t change_end = change->position + change->length;
        if (position < change_end && end >= change_end)
            change->length = position > change->position ? position - change->position : 0;
    }
}

void disk_write(disk_node *file, size_t position, const void *data, size_t length)
{
    if (!length)
        return;
    redeem(file, position, position + length);
    remember(file, position, length, false);
    if (position + length > file->length)
        set_length(file, position + length);
    memcpy(file->bytes + position, data, length);
}

void disk_resize(disk_node *file, size_t length)
{
    if (length == file->length)
        return;
    redeem(file, length, SIZE_MAX);
    remember(file, length, file->length, true);
    set_length(file, length);
}

void disk_sync(disk_node *node)
{
    bool is_file = node->kind == REPL_FILE_REGULAR;
    for (size_t i = 0; !is_file && i < node->change_count; i++)
        apply_link(&node->durable, &node->changes[i]);
    clear_changes(node, is_file);
    for (size_t i = 0; i < node->change_count; i++)
        node->changes[i].old_file_length = node->length;
}

void disk_fail_sync(disk_node *file)
{
    for (size_t i = 0; i < file->change_count; i++)
        file->changes[i].doomed = true;
}

size_t disk_durable_length(const disk_node *file)
{
    return file->change_count ? file->changes[0].old_file_length : file->length;
}

static void undo(disk_node *file, const disk_change *change)
{
    set_length(file, change->old_file_length);
    if (change->position >= file->length)
        return;
    size_t room = file->length - change->position;
    memset(file->bytes + change->position, 0, smaller(change->length, room));
    if (change->old_count)
        memcpy(file->bytes + change->position, change->old_bytes, smaller(change->old_count, room));
}

/* Keeps all of a write, none, a prefix or some of its sectors; the length may grow regardless. */
static void redo_some(disk_node *file, const disk_change *change, const uint8_t *written,
                      uint64_t *random_state)
{
    uint64_t fate = random_below(random_state, 6);
    size_t end = change->position + change->length;
    if (change->doomed || fate == 0)
        return;
    if (change->is_cut) {
        set_length(file, change->position);
        return;
    }
    if (fate == 1)
        end = change->position + (size_t)random_below(random_state, change->length);
    if (end > file->length)
        set_length(file, end);
    for (size_t at = change->position; at < end;) {
        size_t count = smaller(end - at, SECTOR_BYTES - at % SECTOR_BYTES);
        if (fate != 2 || random_below(random_state, 2))
            memcpy(file->bytes + at, written + (at - change->position), count);
        at += count;
    }
}

static void cut_file(disk_node *file, memfs_loss loss, uint64_t *random_state)
{
    size_t count = file->change_count;
    uint8_t **written = must(calloc(count + 1, sizeof *written));
    for (size_t i = count; i-- > 0;) {
        const disk_change *change = &file->changes[i];
        written[i] = must(calloc(change->length + 1, 1));
        if (change->position < file->length)
            memcpy(written[i], file->bytes + change->position,
                   smaller(change->length, file->length - change->position));
        undo(file, change);
    }
    for (size_t i = 0; i < count; i++) {
        if (loss == MEMFS_LOSE_SOME)
            redo_some(file, &file->changes[i], written[i], random_state);
        free(written[i]);
    }
    free((void *)written);
}

static bool lists(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (names[i] && strcmp(names[i], name) == 0)
            return true;
    return false;
}

/* Changes to different names land in any order, but one that builds on a lost change is lost. */
static void cut_directory(disk_node *dir, memfs_loss loss, uint64_t *random_state)
{
    const char **lost = must(calloc(2 * dir->change_count + 1, sizeof *lost));
    size_t lost_count = 0;
    for (size_t i = 0; i < dir->change_count; i++) {
        const disk_change *change = &dir->changes[i];
        if (change->certain || (loss == MEMFS_LOSE_SOME && random_below(random_state, 3) &&
                                !lists(lost, lost_count, change->removed) &&
                                !lists(lost, lost_count, change->added))) {
            apply_link(&dir->durable, change);
        } else {
            lost[lost_count++] = change->removed;
            lost[lost_count++] = change->added;
        }
    }
    free((void *)lost);
    clear_names(&dir->live);
    for (size_t i = 0; i < dir->durable.count; i++)
        set_name(&dir->live, dir->durable.entries[i].name, dir->durable.entries[i].node);
}

void disk_power_cut(disk_node *node, memfs_loss loss, uint64_t *random_state)
{
    if (node->kind == REPL_FILE_REGULAR)
        cut_file(node, loss, random_state);
    else
        cut_directory(node, loss, random_state);
    clear_changes(node, false);
    for (size_t i = 0; i < node->live.count; i++)
        disk_power_cut(node->live.entries[i].node, loss, random_state);
}

uint64_t disk_total_bytes(const disk_node *node)
{
    uint64_t total = node->length;
    for (size_t i = 0; i < node->live.count; i++)
        total += disk_total_bytes(node->live.entries[i].node);
    return total;
}
