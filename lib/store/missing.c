#include "store/missing.h"

static bool has_name(const repl__listing *listing, const char *name)
{
    size_t low = 0;
    size_t high = listing->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(listing->entries[middle].name, name);
        if (order == 0)
            return listing->entries[middle].kind != REPL_FILE_REGULAR;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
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
