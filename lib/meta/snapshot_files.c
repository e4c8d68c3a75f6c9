#include "meta/snapshot_files.h"

#include <stdio.h>

#include "log/names.h"

#define OFFSET_DIGITS 20
#define EPOCH_DIGITS 10
#define ID_LENGTH (OFFSET_DIGITS + 1 + EPOCH_DIGITS)

static bool parse_digits(const char *text, size_t length, int64_t *value)
{
    return strspn(text, "0123456789") == length &&
           repl__parse_i64((repl__span){text, length}, value);
}

bool repl__snapshot_name_parse(const char *name, repl__snapshot_id *id)
{
    int64_t end_offset;
    int64_t epoch;
    if (!parse_digits(name, OFFSET_DIGITS, &end_offset) || name[OFFSET_DIGITS] != '-' ||
        !parse_digits(name + OFFSET_DIGITS + 1, EPOCH_DIGITS, &epoch) || epoch > INT32_MAX ||
        strcmp(name + ID_LENGTH, REPL__SNAPSHOT_SUFFIX) != 0)
        return false;
    *id = (repl__snapshot_id){end_offset, (int32_t)epoch};
    return true;
}

int repl__snapshot_path(char *path, const char *dir, repl__snapshot_id id, repl_error *err)
{
    return repl__path(path, dir, err, "%020lld-%010d" REPL__SNAPSHOT_SUFFIX,
                      (long long)id.end_offset, id.epoch);
}

repl__snapshot_id repl__snapshot_newest(const repl__listing *listing, int64_t most_end_offset)
{
    repl__snapshot_id id;
    for (size_t i = listing->count; i--;)
        if (repl__snapshot_name_parse(listing->entries[i].name, &id) &&
            id.end_offset <= most_end_offset)
            return id;
    return (repl__snapshot_id){0};
}

size_t repl__next_segment(const repl__listing *listing, size_t index, int64_t *base_offset)
{
    repl__segment_name name;
    for (; index < listing->count; index++) {
        if (repl__segment_name_parse(listing->entries[index].name, &name) &&
            name.part == REPL__PART_LOG && name.stage == REPL__STAGE_LIVE) {
            *base_offset = name.base_offset;
            break;
        }
    }
    return index;
}

int repl__snapshot_part_open(repl__snapshot_part *part, const repl__env *env, const char *path,
                             uint64_t salt, repl_error *err)
{
    size_t stem = strlen(path);
    if (repl__ends_with(path, REPL__SNAPSHOT_SUFFIX))
        stem -= strlen(REPL__SNAPSHOT_SUFFIX);
    int length =
        snprintf(part->part_path, sizeof part->part_path, "%.*s-%llu" REPL__SNAPSHOT_SUFFIX ".part",
                 (int)stem, path, (unsigned long long)salt);
    if (length < 0 || length >= REPL__PATH_BYTES)
        return repl__fail(err, REPL_ELIMIT, "the path of the snapshot is too long");
    memcpy(part->path, path, strlen(path) + 1);
    part->length = 0;
    part->renamed = false;
    /* Snapshots hold credentials. */
    uint32_t flags = REPL_OPEN_WRITE | REPL_OPEN_CREATE | REPL_OPEN_TRUNCATE | REPL_OPEN_PRIVATE;
    return repl__fd_open(&part->fd, env, part->part_path, flags, err);
}

int repl__snapshot_part_append(repl__snapshot_part *part, const void *data, size_t length,
                               repl_error *err)
{
    int rc = repl__fd_write(&part->fd, part->length, data, length, err);
    if (!rc)
        part->length += length;
    return rc;
}

int repl__snapshot_part_commit(repl__snapshot_part *part, repl_error *err)
{
    const repl__env *env = part->fd.env;
    int rc = repl__fd_sync(&part->fd, err);
    repl__fd_close(&part->fd);
    if (rc || (rc = repl__fs_rename(env, part->part_path, part->path, err))) {
        repl__fs_remove(env, part->part_path, NULL);
        return rc;
    }
    part->renamed = true;
    char dir[REPL__PATH_BYTES];
    repl__path_parent(dir, part->path);
    return repl__fs_sync_dir(env, dir, err);
}

void repl__snapshot_part_abandon(repl__snapshot_part *part)
{
    const repl__env *env = part->fd.env;
    if (!env)
        return;
    repl__fd_close(&part->fd);
    repl__fs_remove(env, part->part_path, NULL);
}
