/* The first part of a load: what is in the directory. */
#include <stdio.h>

#include "log/checkpoint.h"
#include "log/recovery/load.h"

#define MOST_METADATA_BYTES 4096

static const struct {
    const char *name;
    uint32_t flag;
} known_files[] = {
    {REPL__RESUME_FILE, REPL__HAS_RESUME},
    {REPL__HINTS_FILE, REPL__HAS_HINTS},
    {REPL__RESET_FILE, REPL__HAS_RESET},
    {REPL__CURSORS_FILE, REPL__HAS_CURSORS},
    {REPL__TIERED_FILE, REPL__HAS_TIERED},
    {REPL__SYNC_FAILED_FILE, REPL__HAS_SYNC_FAILED},
    {REPL__EPOCHS_FILE, REPL__HAS_EPOCHS},
    {REPL__PARTITION_METADATA_FILE, REPL__HAS_TOPIC_ID},
    {REPL__ABORT_COUNTS_FILE, REPL__HAS_ABORT_COUNTS},
};

static bool is_segment_file(const repl__dir_entry *entry, repl__segment_name *name)
{
    return entry->kind != REPL_FILE_DIRECTORY && repl__segment_name_parse(entry->name, name);
}

/* Notes the known files, and returns whether a compaction left any. */
static bool note_files(repl__load *load, const repl__listing *listing)
{
    bool staged = false;
    load->files = 0;
    for (size_t i = 0; i < listing->count; i++) {
        repl__segment_name name;
        if (is_segment_file(&listing->entries[i], &name)) {
            staged |= name.stage == REPL__STAGE_CLEANED || name.stage == REPL__STAGE_SWAP;
            continue;
        }
        for (size_t k = 0; k < REPL__COUNT(known_files); k++) {
            if (strcmp(listing->entries[i].name, known_files[k].name) == 0)
                load->files |= known_files[k].flag;
        }
    }
    return staged;
}

static int make_directory(const repl__load *load, repl_error *err)
{
    const repl__dir *dir = &load->dir;
    if (load->options.defers_name)
        return repl__fs_make_unsynced_dir(dir->env, dir->path, err);
    return load->options.has_parent ? repl__fs_make_dir(dir->env, dir->path, err)
                                    : repl__fs_make_dirs(dir->env, dir->path, err);
}

static int list_finished(repl__load *load, repl__listing *listing, repl_error *err)
{
    const repl__dir *dir = &load->dir;
    int rc = repl__fs_list(dir->env, dir->path, listing, err);
    if (rc == REPL_ENOTFOUND && load->options.create)
        return make_directory(load, err);
    if ((rc == REPL_ENOTFOUND || (!rc && !listing->count)) && load->options.recovery_point >= 0)
        return repl__fail(err, REPL_ECORRUPT,
                          "%s: the folder is %s, and nothing says that the partition was deleted; "
                          "put it back, or repair the data directory",
                          dir->path, rc ? "missing" : "empty");
    if (rc)
        return rc;
    bool staged = load->evidence.staged = note_files(load, listing);
    load->was_reset = load->files & REPL__HAS_RESET;
    if (load->was_reset)
        rc = repl__reset_finish(dir, listing, err);
    else if (staged)
        rc = repl__swap_recover(dir, listing, err);
    else
        return 0;
    repl__listing_release(dir->env, listing);
    if (!rc)
        rc = repl__fs_list(dir->env, dir->path, listing, err);
    note_files(load, listing);
    return rc;
}

static bool is_live_log(const repl__dir_entry *entry, repl__segment_name *name)
{
    return is_segment_file(entry, name) && name->part == REPL__PART_LOG &&
           name->stage == REPL__STAGE_LIVE;
}

static int add_segments(repl__load *load, const repl__listing *listing, repl_error *err)
{
    repl__segments *segments = &load->segments;
    repl__segment_name name;
    /* Counted first, since the log keeps this array and most logs do not soon need more. */
    size_t count = segments->count;
    for (size_t i = 0; i < listing->count; i++)
        count += is_live_log(&listing->entries[i], &name);
    if (repl__grow(&load->dir.env->mem, &segments->items, &segments->capacity, count,
                   sizeof *segments->items))
        return repl__fail_memory(err);
    for (size_t i = 0; i < listing->count; i++) {
        if (!is_live_log(&listing->entries[i], &name))
            continue;
        repl__segment *segment = &segments->items[segments->count++];
        *segment = (repl__segment){.base_offset = name.base_offset, .max_timestamp = -1};
        int rc = repl__segment_stat(&load->dir, segment, err);
        if (rc)
            return rc;
    }
    return 0;
}

/* Whether it is what an interrupted replacement of a segment's file left. */
static bool is_temporary(const repl__dir_entry *entry)
{
    if (entry->kind == REPL_FILE_DIRECTORY || !repl__ends_with(entry->name, ".tmp"))
        return false;
    char stem[REPL__NAME_BYTES];
    repl__segment_name name;
    (void)snprintf(stem, sizeof stem, "%.*s", (int)(strlen(entry->name) - 4), entry->name);
    return repl__segment_name_parse(stem, &name);
}

/* Gives a file to its segment. One that has none stays for now: it is evidence. */
static int place_file(repl__load *load, const repl__dir_entry *entry, repl_error *err)
{
    repl__segment_name name;
    if (is_segment_file(entry, &name)) {
        repl__segment *segment = repl__segments_find(&load->segments, name.base_offset);
        if (name.stage == REPL__STAGE_LIVE && segment) {
            segment->parts |= REPL__PART_BIT(name.part);
            return 0;
        }
        if (name.stage == REPL__STAGE_LIVE && name.part == REPL__PART_SNAPSHOT) {
            if (repl__grow(&load->dir.env->mem, &load->strays, &load->stray_capacity,
                           load->stray_count + 1, sizeof *load->strays))
                return repl__fail_memory(err);
            load->strays[load->stray_count++] = name.base_offset;
        }
        return 0;
    }
    if (!is_temporary(entry))
        return 0;
    load->dir_changed = true;
    return repl__dir_remove(&load->dir, entry->name, err);
}

int repl__load_remove_leftovers(repl__load *load, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < load->listing.count && !rc; i++) {
        const repl__dir_entry *entry = &load->listing.entries[i];
        repl__segment_name name;
        if (!is_segment_file(entry, &name))
            continue;
        bool is_used = repl__segments_find(&load->segments, name.base_offset) ||
                       (name.part == REPL__PART_SNAPSHOT && name.base_offset == load->end_snapshot);
        if (name.stage == REPL__STAGE_LIVE && is_used)
            continue;
        rc = repl__dir_remove(&load->dir, entry->name, err);
        load->dir_changed = true;
    }
    return rc;
}

static int read_topic_id(repl__load *load, repl__buffer *text, repl_error *err)
{
    const repl__dir *dir = &load->dir;
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir->path, err, REPL__PARTITION_METADATA_FILE);
    if (!rc && load->files & REPL__HAS_TOPIC_ID) {
        rc = repl__fs_read_text(dir->env, path, MOST_METADATA_BYTES, text, err);
        if (!rc && (rc = repl__partition_metadata_parse(repl__text_of(text), &load->topic_id, err)))
            repl__error_locate(err, path, -1, -1);
    }
    if (rc || !repl__uuid_is_zero(&load->topic_id) || repl__uuid_is_zero(&load->options.topic_id))
        return rc;
    load->topic_id = load->options.topic_id;
    repl__buffer_clear(text);
    repl__partition_metadata_format(&load->topic_id, text);
    rc = repl__dir_put(dir, REPL__PARTITION_METADATA_FILE, text, err);
    return rc ? rc : repl__dir_sync(dir, err);
}

static int read_epochs(repl__load *load, repl__buffer *text, repl_error *err)
{
    if (!(load->files & REPL__HAS_EPOCHS))
        return 0;
    const repl__env *env = load->dir.env;
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, load->dir.path, err, REPL__EPOCHS_FILE);
    if (!rc)
        rc = repl__fs_read_text(env, path, REPL__CHECKPOINT_MOST_BYTES, text, err);
    if (!rc)
        rc = repl__epochs_parse(&load->epochs, &env->mem, repl__text_of(text), err);
    if (rc != REPL_ECORRUPT && rc != REPL_ELIMIT)
        return rc;
    repl__job_say(&load->job, REPL_LEVEL_WARNING, "%s: %s; rebuilding it", path, err->message);
    load->epochs.changed = true;
    return 0;
}

static int read_cursors(repl__load *load, repl__buffer *content, repl_error *err)
{
    if (!(load->files & REPL__HAS_CURSORS))
        return 0;
    repl__cursor body;
    int rc = repl__dir_read_sealed(&load->dir, REPL__CURSORS_FILE, content, &body, err);
    if (rc == REPL_ECORRUPT) {
        repl__job_say(&load->job, REPL_LEVEL_WARNING, "%s; every cursor goes back to the start",
                      err->message);
        return 0;
    }
    if (!rc)
        repl__put(&load->cursors, body.at, repl__cursor_left(&body));
    return load->cursors.failed ? repl__fail_memory(err) : rc;
}

int repl__load_survey(repl__load *load, repl_error *err)
{
    repl__listing *listing = &load->listing;
    int rc = list_finished(load, listing, err);
    if (!rc)
        rc = repl__load_replay_journal(load, err);
    if (!rc)
        rc = add_segments(load, listing, err);
    for (size_t i = 0; i < listing->count && !rc; i++)
        rc = place_file(load, &listing->entries[i], err);
    /* For the disk cap. The scan counts the last segment's. */
    for (size_t i = 0; i + 1 < load->segments.count && !rc; i++)
        rc = repl__segment_count_entries(&load->dir, &load->segments.items[i], err);

    repl__buffer content = repl__buffer_on(&load->dir.env->mem);
    if (!rc)
        rc = read_topic_id(load, &content, err);
    if (!rc)
        rc = read_epochs(load, &content, err);
    if (!rc)
        rc = read_cursors(load, &content, err);
    if (!rc && load->files & REPL__HAS_TIERED)
        rc = repl__tier_marks_read(&load->dir, &load->tier_marks, err);
    repl__buffer_release(&content);
    return rc;
}
