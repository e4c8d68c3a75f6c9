#include "log/data_dir.h"

#include <inttypes.h>

#include "base/memory.h"

#define MARKER_FILE ".kafka_cleanshutdown"
#define MARKER_MOST_BYTES 4096

static int64_t parse_broker_epoch(repl__buffer *text)
{
    static const char key[] = "\"brokerEpoch\"";
    repl__put_i8(text, 0);
    const char *at = text->failed ? NULL : strstr((const char *)text->data, key);
    if (!at)
        return -1;
    at += strlen(key);
    at += strspn(at, " \t\r\n:");
    int64_t epoch;
    return repl__parse_i64((repl__span){at, strspn(at, "0123456789")}, &epoch) ? epoch : -1;
}

int repl__marker_file_read(const repl__env *env, const char *dir, bool *present,
                           int64_t *broker_epoch, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__buffer text = repl__buffer_on(&env->mem);
    int rc = repl__path(path, dir, err, MARKER_FILE);
    if (rc)
        return rc;
    rc = repl__fs_read_text(env, path, MARKER_MOST_BYTES, &text, err);
    *broker_epoch = rc ? -1 : parse_broker_epoch(&text);
    /* That it exists is all that Kafka asks of it. */
    *present = !rc || rc == REPL_ELIMIT || rc == REPL_ECORRUPT;
    repl__buffer_release(&text);
    return *present || rc == REPL_ENOTFOUND ? 0 : rc;
}

int repl__marker_file_write(const repl__env *env, const char *dir, int64_t broker_epoch,
                            repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__buffer text = repl__buffer_on(&env->mem);
    if (broker_epoch >= 0)
        repl__put_format(&text, "{\"version\":0,\"brokerEpoch\":%" PRId64 "}", broker_epoch);
    int rc = text.failed ? repl__fail_memory(err) : repl__path(path, dir, err, MARKER_FILE);
    if (!rc)
        rc = repl__fs_replace_file(env, path, text.data, text.length, err);
    repl__buffer_release(&text);
    return rc;
}

int repl__marker_file_remove(const repl__env *env, const char *dir, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir, err, MARKER_FILE);
    if (!rc)
        rc = repl__fs_remove(env, path, err);
    return rc ? rc : repl__fs_sync_dir(env, dir, err);
}

const char *repl__offset_file_name(repl__offset_file file)
{
    static const char names[REPL__OFFSET_FILE_COUNT][40] = {
        "recovery-point-offset-checkpoint", "log-start-offset-checkpoint",
        "replication-offset-checkpoint", "cleaner-offset-checkpoint"};
    return names[file];
}

int repl__partition_compare(repl__span topic_a, int32_t partition_a, repl__span topic_b,
                            int32_t partition_b)
{
    int order = memcmp(topic_a.data, topic_b.data, REPL__MIN(topic_a.length, topic_b.length));
    if (order)
        return order;
    if (topic_a.length != topic_b.length)
        return topic_a.length < topic_b.length ? -1 : 1;
    return (partition_a > partition_b) - (partition_a < partition_b);
}

static int compare_entries(const void *left, const void *right)
{
    const repl__offset_entry *a = left;
    const repl__offset_entry *b = right;
    return repl__partition_compare(a->topic, a->partition, b->topic, b->partition);
}

static int parse_table(repl__offset_table *table, const repl_allocator *mem, repl_error *err)
{
    repl__checkpoint_reader reader;
    repl__offset_entry entry;
    int rc = repl__checkpoint_start(&reader, repl__text_of(&table->text), err);
    while (!rc && !(rc = repl__checkpoint_next_offset(&reader, &entry, err))) {
        if (repl__grow(mem, &table->entries, &table->capacity, table->count + 1, sizeof entry))
            return repl__fail_memory(err);
        table->entries[table->count++] = entry;
    }
    repl__sort(table->entries, table->count, sizeof entry, compare_entries);
    return rc == REPL_EEND ? 0 : rc;
}

int repl__offset_table_read(repl__offset_table *table, const repl__env *env, const char *dir,
                            repl__offset_file file, repl_error *err)
{
    *table = (repl__offset_table){.text = repl__buffer_on(&env->mem)};
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir, err, "%s", repl__offset_file_name(file));
    if (!rc)
        rc = repl__fs_read_text(env, path, REPL__CHECKPOINT_MOST_BYTES, &table->text, err);
    if (rc)
        return rc == REPL_ENOTFOUND ? 0 : rc;
    rc = parse_table(table, &env->mem, err);
    if (rc == REPL_ECORRUPT)
        repl__error_locate(err, path, -1, -1);
    return rc;
}

void repl__offset_table_release(repl__offset_table *table, const repl__env *env)
{
    if (table->text.mem)
        repl__buffer_release(&table->text);
    repl__free(&env->mem, table->entries);
    *table = (repl__offset_table){0};
}

repl__offset_entry *repl__offset_table_find(const repl__offset_table *table, repl__span topic,
                                            int32_t partition)
{
    const repl__offset_entry wanted = {.topic = topic, .partition = partition};
    return repl__search(&wanted, table->entries, table->count, sizeof wanted, compare_entries);
}

int repl__offset_table_set(repl__offset_table *table, const repl__env *env,
                           repl__offset_entry entry, repl_error *err)
{
    repl__offset_entry *found = repl__offset_table_find(table, entry.topic, entry.partition);
    if (found) {
        found->offset = entry.offset;
        return 0;
    }
    if (repl__grow(&env->mem, &table->entries, &table->capacity, table->count + 1, sizeof entry))
        return repl__fail_memory(err);
    size_t at = table->count++;
    for (; at > 0 && compare_entries(&table->entries[at - 1], &entry) > 0; at--)
        table->entries[at] = table->entries[at - 1];
    table->entries[at] = entry;
    return 0;
}

int repl__offset_table_write(const repl__offset_table *table, const repl__env *env, const char *dir,
                             repl__offset_file file, repl_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++)
        count += table->entries[i].offset >= 0;
    repl__buffer text = repl__buffer_on(&env->mem);
    repl__checkpoint_put_header(&text, count);
    for (size_t i = 0; i < table->count; i++) {
        if (table->entries[i].offset >= 0)
            repl__checkpoint_put_offset(&text, &table->entries[i]);
    }
    char path[REPL__PATH_BYTES];
    int rc = text.failed ? repl__fail_memory(err)
                         : repl__path(path, dir, err, "%s", repl__offset_file_name(file));
    if (!rc)
        rc = repl__fs_replace_file(env, path, text.data, text.length, err);
    repl__buffer_release(&text);
    return rc;
}

static repl__entry_role role_of_file(const char *name)
{
    repl__segment_name segment;
    if (repl__segment_name_parse(name, &segment) || strcmp(name, REPL__EPOCHS_FILE) == 0 ||
        strcmp(name, REPL__PARTITION_METADATA_FILE) == 0)
        return REPL__ENTRY_PARTITION_FILE;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++) {
        if (strcmp(name, repl__offset_file_name((repl__offset_file)file)) == 0)
            return REPL__ENTRY_DIRECTORY_FILE;
    }
    if (strcmp(name, "meta.properties") == 0 || strcmp(name, MARKER_FILE) == 0)
        return REPL__ENTRY_DIRECTORY_FILE;
    return REPL__ENTRY_IGNORED;
}

repl__entry_role repl__entry_role_of(const repl__dir_entry *entry, repl__partition_name *name)
{
    if (entry->kind != REPL_FILE_DIRECTORY) {
        /* A link to a partition whose disk is gone must not pass for a partition that never was. */
        if (entry->kind == REPL_FILE_REGULAR || !repl__partition_name_parse(entry->name, name))
            return role_of_file(entry->name);
    } else if (!repl__partition_name_parse(entry->name, name)) {
        return strcmp(entry->name, "remote-log-index-cache") == 0 ? REPL__ENTRY_IGNORED
                                                                  : REPL__ENTRY_UNKNOWN_DIRECTORY;
    }
    return repl__span_is(name->topic, REPL__METADATA_TOPIC) ? REPL__ENTRY_METADATA_LOG
                                                            : REPL__ENTRY_PARTITION;
}

repl__dir_shape repl__dir_shape_of(const repl__listing *listing)
{
    bool has_partitions = false;
    bool has_partition_files = false;
    bool has_lock = false;
    for (size_t i = 0; i < listing->count; i++) {
        repl__partition_name name;
        repl__entry_role role = repl__entry_role_of(&listing->entries[i], &name);
        if (role == REPL__ENTRY_DIRECTORY_FILE)
            return REPL__SHAPE_DATA;
        has_partitions |= role == REPL__ENTRY_PARTITION || role == REPL__ENTRY_METADATA_LOG;
        /* A lone log leaves this file in its parent, which may be another log. */
        has_lock |= strcmp(listing->entries[i].name, REPL__DATA_DIR_LOCK_FILE) == 0;
        has_partition_files |= role == REPL__ENTRY_PARTITION_FILE;
    }
    if (has_partition_files)
        return REPL__SHAPE_PARTITION;
    return has_partitions || has_lock ? REPL__SHAPE_DATA : REPL__SHAPE_UNKNOWN;
}
