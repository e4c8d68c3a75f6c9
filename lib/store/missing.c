#include "store/missing.h"

#define MOST_METADATA_BYTES 4096

static int compare_name_to_entry(const void *name, const void *entry)
{
    return strcmp(name, ((const repl__dir_entry *)entry)->name);
}

static bool has_name(const repl__listing *listing, const char *name)
{
    const repl__dir_entry *found =
        repl__search(name, listing->entries, listing->count, sizeof *found, compare_name_to_entry);
    return found && found->kind != REPL_FILE_REGULAR;
}

static bool has_renamed(const repl__listing *listing, const repl__offset_entry *wanted)
{
    for (size_t i = 0; i < listing->count; i++) {
        repl__partition_name name;
        if (repl__entry_role_of(&listing->entries[i], &name) != REPL__ENTRY_PARTITION)
            continue;
        repl__span topic = wanted->topic;
        /* A long topic's name is shortened to fit. */
        if (name.use != REPL__PARTITION_LIVE &&
            strlen(listing->entries[i].name) == REPL__NAME_BYTES - 1)
            topic.length = REPL__MIN(topic.length, name.topic.length);
        if (!repl__partition_compare(name.topic, name.partition, topic, wanted->partition))
            return true;
    }
    return false;
}

bool repl__partition_is_missing(const repl__offset_table *recovery_points, size_t index,
                                const repl__listing *listing, char *dir_name)
{
    const repl__offset_entry *entry = &recovery_points->entries[index];
    const repl__partition_name name = {entry->topic, entry->partition, REPL__PARTITION_LIVE};
    /* Of two lines for one partition, only one counts. */
    return entry->offset >= 0 && entry->partition >= 0 && repl__topic_name_valid(entry->topic) &&
           !repl__span_is(entry->topic, REPL__METADATA_TOPIC) &&
           repl__offset_table_find(recovery_points, entry->topic, entry->partition) == entry &&
           repl__partition_name_format(dir_name, &name, NULL) && !has_name(listing, dir_name) &&
           !has_renamed(listing, entry);
}

/* Appends the topic ids of the folders that hold a partition of that number. */
static int list_topic_ids(const repl__dir *data_dir, const repl__listing *listing,
                          int32_t partition, repl__buffer *ids, repl_error *err)
{
    repl__buffer text = repl__buffer_on(ids->mem);
    for (size_t i = 0; i < listing->count; i++) {
        char path[REPL__PATH_BYTES];
        repl__partition_name name;
        repl_uuid id;
        if (repl__entry_role_of(&listing->entries[i], &name) == REPL__ENTRY_PARTITION &&
            name.partition == partition &&
            !repl__path(path, data_dir->path, NULL, "%s/" REPL__PARTITION_METADATA_FILE,
                        listing->entries[i].name) &&
            !repl__fs_read_text(data_dir->env, path, MOST_METADATA_BYTES, &text, NULL) &&
            !repl__partition_metadata_parse(repl__text_of(&text), &id, NULL))
            repl__put(ids, &id, sizeof id);
    }
    repl__buffer_release(&text);
    return ids->failed ? repl__fail_memory(err) : 0;
}

/* Notes go by topic id, which was lost with the folder. So its note is the one that no folder
 * claims, and is NULL unless there is exactly one. */
static const repl__watermark_note *find_unclaimed(const repl__watermark_table *notes,
                                                  int32_t partition, const repl__buffer *ids)
{
    const repl__watermark_note *found = NULL;
    for (size_t i = 0; i < notes->count; i++) {
        const repl__watermark_note *note = repl__watermark_table_at(notes, i);
        bool is_unclaimed = note && note->partition == partition && note->offset > 0;
        for (size_t at = 0; is_unclaimed && at < ids->length; at += sizeof note->topic_id)
            is_unclaimed = memcmp(ids->data + at, &note->topic_id, sizeof note->topic_id) != 0;
        if (is_unclaimed && found)
            return NULL;
        found = is_unclaimed ? note : found;
    }
    return found;
}

static bool is_only_missing_one(const repl__offset_table *points, size_t index,
                                const repl__listing *listing)
{
    char name[REPL__NAME_BYTES];
    bool is_only = repl__partition_is_missing(points, index, listing, name);
    for (size_t i = 0; is_only && i < points->count; i++)
        is_only = i == index || points->entries[i].partition != points->entries[index].partition ||
                  !repl__partition_is_missing(points, i, listing, name);
    return is_only;
}

int repl__missing_raise_watermarks(repl__offset_table tables[REPL__OFFSET_FILE_COUNT],
                                   const repl__watermark_table *notes, const repl__dir *data_dir,
                                   const repl__listing *listing, repl_error *err)
{
    const repl__offset_table *points = &tables[REPL__RECOVERY_POINTS];
    repl__buffer ids = repl__buffer_on(&data_dir->env->mem);
    int rc = 0;
    for (size_t i = 0; notes->count && i < points->count && !rc; i++) {
        repl__offset_entry entry = points->entries[i];
        repl__buffer_clear(&ids);
        if (!is_only_missing_one(points, i, listing) ||
            (rc = list_topic_ids(data_dir, listing, entry.partition, &ids, err)))
            continue;
        const repl__watermark_note *note = find_unclaimed(notes, entry.partition, &ids);
        const repl__offset_entry *saved =
            repl__offset_table_find(&tables[REPL__WATERMARKS], entry.topic, entry.partition);
        if (!note || (saved && saved->offset >= note->offset))
            continue;
        entry.offset = note->offset;
        rc = repl__offset_table_set(&tables[REPL__WATERMARKS], data_dir->env, entry, err);
    }
    repl__buffer_release(&ids);
    return rc;
}
