/* Offsets are written as a group coordinator writes them, so any broker that has the directory
 * loads them. Settings and ACLs belong in a metadata log, and wait in a file for whoever makes
 * that. Both cover all that the directory holds, since earlier runs may have restored other topics.
 */
#include <inttypes.h>

#include "inspect/restore/state.h"
#include "log/names.h"
#include "log/sealed_file.h"
#include "protocol/group_records.h"
#include "record/build.h"

#define OFFSETS_PARTITIONS 50 /* Kafka's default. */
#define OFFSET_VALUE_VERSION 3
#define BATCH_BYTES 262144

/* NULL unless the directory has that generation. */
static repl_log *log_of(const repl_restore *work, const repl__noted_topic *topic, int32_t partition)
{
    char name[REPL__NAME_BYTES] = {0};
    repl_log *log = NULL;
    memcpy(name, topic->name.data, topic->name.length);
    if (repl_store_get(work->store, name, partition, &log, NULL) || repl_log_status(log, NULL) ||
        !repl__uuid_equal(repl__log_topic_id(log), &topic->id))
        return NULL;
    return log;
}

static const repl__record_schema *offset_schema(void)
{
    const repl__record_schema *const *schema = repl__group_schemas;
    while ((*schema)->type != REPL__GROUP_RECORD_OFFSET)
        schema++;
    return *schema;
}

static int append_batch(repl__build *build, repl_log *log, repl_error *err)
{
    repl__buffer *out = build->out;
    int rc = build->count ? repl__build_finish(build, NULL, err) : 0;
    if (!rc && build->count)
        rc = repl_log_append(log, out->data, out->length, NULL, err);
    repl__buffer_clear(out);
    *build = repl__build_on(out);
    return rc;
}

/* The commit is dated now, so that it does not expire before the group is back. It names no leader
 * epoch, since the offset may have been lowered into another. */
static int add_offset(const repl_restore *work, const repl__noted_offset *noted, repl__build *build,
                      repl__buffer *record, repl_error *err)
{
    const repl__noted_topic *topic = repl__noted_topic_find(&work->latest, &noted->topic_id);
    const repl_log *log = topic ? log_of(work, topic, noted->partition) : NULL;
    if (!log)
        return 0;
    int64_t now_ms = repl__wall_ms(work->engine);
    const repl__group_key key = {
        .group = noted->group, .topic = topic->name, .partition = noted->partition};
    const repl__offset_value value = {.offset =
                                          REPL__MIN(noted->offset, repl__log_offsets_of(log)->end),
                                      .leader_epoch = -1,
                                      .metadata = noted->metadata,
                                      .commit_timestamp = now_ms};
    size_t key_length = 0;
    repl__buffer_clear(record);
    int rc = repl__keyed_record_write(offset_schema(), &key, OFFSET_VALUE_VERSION, &value, record,
                                      &key_length, err);
    if (rc || record->failed)
        return rc ? rc : repl__fail_memory(err);
    repl__build_add(build, now_ms, record->data, key_length, record->data + key_length,
                    record->length - key_length);
    return 0;
}

static int write_partition(repl_restore *work, const repl__offsets_note *note, int32_t index,
                           repl_error *err)
{
    repl_log *log = NULL;
    repl__buffer batch = repl__buffer_on(work->mem);
    repl__buffer record = repl__buffer_on(work->mem);
    repl__build build = repl__build_on(&batch);
    int rc = repl_store_add(work->store, REPL__OFFSETS_TOPIC, index, NULL, &log, err);
    for (size_t i = 0; !rc && i < note->offsets.count; i++) {
        const repl__noted_offset *noted = &note->offsets.items[i];
        if (repl__key_partition(noted->group, OFFSETS_PARTITIONS) == index &&
            !(rc = add_offset(work, noted, &build, &record, err)) && batch.length >= BATCH_BYTES)
            rc = append_batch(&build, log, err);
    }
    if (!rc)
        rc = append_batch(&build, log, err);
    repl__buffer_release(&batch);
    repl__buffer_release(&record);
    return rc;
}

static bool has_other_offsets(const repl_restore *work)
{
    repl_store_partition stored = {.size = sizeof stored};
    for (size_t i = 0; !repl_store_partition_at(work->store, i, &stored, NULL); i++)
        if (!strcmp(stored.topic, REPL__OFFSETS_TOPIC) && repl__log_offsets_of(stored.log)->end)
            return true;
    return false;
}

int repl__restore_offsets(repl_restore *work, repl_error *err)
{
    if (work->offsets_until_ms < work->until_ms && !work->has_older_offsets)
        repl__buffer_clear(&work->offsets_bytes);
    work->has_older_offsets = true;
    repl__offsets_note note;
    int rc = repl__restore_fetch_note(work, REPL__NOTE_OFFSETS, work->offsets_until_ms,
                                      &work->offsets_bytes, err);
    if (rc || (rc = repl__offsets_note_decode(&work->offsets_bytes, &work->arena, &note, err)))
        return rc;
    for (size_t i = 0; i < note.offsets.count; i++) {
        repl__span group = note.offsets.items[i].group;
        repl__span before = i ? note.offsets.items[i - 1].group : (repl__span){0};
        work->info.group_count += !i || group.length != before.length ||
                                  memcmp(group.data, before.data, group.length) != 0;
    }
    if (!work->store || !note.offsets.count)
        return 0;
    if (has_other_offsets(work)) {
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "groups' offsets are not restored: %s has a " REPL__OFFSETS_TOPIC " already",
                  work->options.directory);
        work->info.group_count = 0;
        return 0;
    }
    for (int32_t i = 0; !rc && i < OFFSETS_PARTITIONS; i++)
        rc = repl__restore_mark_end(work, REPL__OFFSETS_TOPIC, i, 0, err);
    if (!rc)
        rc = repl__restore_save_ends(work, err);
    for (int32_t i = 0; !rc && i < OFFSETS_PARTITIONS; i++)
        rc = write_partition(work, &note, i, err);
    return rc;
}

/* A mirror keeps what its source lets go, and the source's limit would delete that at once. */
static int exceeds_limit(const repl_restore *work, const repl__noted_topic *topic,
                         const repl__noted_config *config, bool *exceeds, repl_error *err)
{
    bool is_time = repl__span_is(config->name, "retention.ms");
    int64_t limit = -1;
    *exceeds = false;
    if ((!is_time && !repl__span_is(config->name, "retention.bytes")) ||
        !repl__parse_i64(repl__span_trim(config->value), &limit) || limit < 0)
        return 0;
    for (int32_t i = 0; !*exceeds && i < topic->partition_count; i++) {
        repl_log *log = log_of(work, topic, i);
        repl_log_info info = {.size = sizeof info};
        int64_t offset = 0;
        int64_t first_ms = 0;
        int rc = log ? repl_log_describe(log, &info, err) : REPL_EEND;
        if (!rc && is_time)
            rc = repl_log_find_time(log, 0, REPL_READ_APPENDED, &offset, &first_ms, err);
        if (rc && rc != REPL_EEND)
            return rc;
        *exceeds = !rc && (is_time ? repl__wall_ms(work->engine) - first_ms > limit
                                   : info.length_bytes > (uint64_t)limit);
    }
    return 0;
}

/* These name the old cluster's brokers or its tier. */
static bool is_left_out(repl__span name)
{
    return repl__span_starts_with(name, "remote.") ||
           repl__span_starts_with(name, "local.retention.") ||
           repl__span_starts_with(name, "leader.replication.") ||
           repl__span_starts_with(name, "follower.replication.");
}

static int fit_configs(repl_restore *work, repl__noted_topic *topic, repl_error *err)
{
    repl__noted_configs old = topic->configs;
    topic->configs =
        (repl__noted_configs){repl__arena_alloc(&work->arena, old.count, sizeof *old.items), 0};
    if (!topic->configs.items)
        return repl__fail_memory(err);
    bool only_compacts = false;
    for (size_t i = 0; i < old.count; i++)
        only_compacts |= repl__span_is(old.items[i].name, "cleanup.policy") &&
                         repl__span_is(old.items[i].value, "compact");
    for (size_t i = 0; i < old.count; i++) {
        repl__noted_config config = old.items[i];
        bool exceeds = false;
        int rc = only_compacts ? 0 : exceeds_limit(work, topic, &config, &exceeds, err);
        if (rc)
            return rc;
        if (exceeds) {
            repl__say(
                work->engine, REPL_LEVEL_WARNING,
                "topic %.*s gets %.*s=-1 in place of %.*s, which would delete restored records",
                (int)topic->name.length, topic->name.data, (int)config.name.length,
                config.name.data, (int)config.value.length, config.value.data);
            config.value = repl__span_of("-1");
        }
        if (!is_left_out(config.name))
            topic->configs.items[topic->configs.count++] = config;
    }
    return 0;
}

int repl__restore_write_cluster(repl_restore *work, repl_error *err)
{
    if (!work->latest_bytes.length)
        return 0;
    repl__cluster_note note = work->then;
    note.topics.count = 0;
    note.topics.items =
        repl__arena_alloc(&work->arena, work->latest.topics.count, sizeof *note.topics.items);
    int rc = note.topics.items ? 0 : repl__fail_memory(err);
    for (size_t i = 0; !rc && i < work->latest.topics.count; i++) {
        repl__noted_topic *topic = &note.topics.items[note.topics.count];
        if (!repl__restore_topic(work, &work->latest.topics.items[i].id, topic) ||
            !log_of(work, topic, 0))
            continue;
        note.topics.count++;
        rc = fit_configs(work, topic, err);
    }
    const repl__dir dir = {&work->engine->env, work->options.directory};
    repl__buffer content = repl__buffer_on(work->mem);
    if (!rc && !(rc = repl__cluster_note_encode(&note, &content, err)) &&
        !(rc = repl__dir_put(&dir, REPL__RESTORED_FILE, &content, err)))
        rc = repl__dir_sync(&dir, err);
    repl__buffer_release(&content);
    return rc;
}
