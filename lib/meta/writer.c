/* The one writer of snapshots, for every level of metadata.version. It is a cursor over an image
 * that it holds, and its output depends only on that image's content and the time. */
#include "meta/writer.h"
#include "log/lock.h"
#include "log/names.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/engine.h"
#include "record/control.h"

#define BATCH_BYTES ((size_t)1 << 20)
#define LOSS_TEXT_BYTES 400

typedef enum stage {
    AT_HEADER,
    AT_VERSION,
    AT_ENTRIES,
    AT_TOPICS,
    AT_FOOTER,
    AT_END,
    FAILED
} stage;

struct repl_meta_writer {
    repl__env env;
    repl__link claims; /* What its engine had locked when it was made. */
    repl_meta_image *image;
    repl_meta_writer_options options;
    int64_t now_ms;
    uint64_t salt;
    /* The cursor. */
    stage stage;
    int section;
    size_t index;                  /* Of the next entry or topic. */
    const repl__meta_topic *topic; /* The one whose partitions are being written, or NULL. */
    uint32_t partition;
    int64_t next_offset;
    /* The batch in hand. */
    repl__build build;
    repl__buffer batch, value, directories;
};

int repl_meta_writer_new(repl_engine *engine, const repl_meta_image *image,
                         const repl_meta_writer_options *options, repl_meta_writer **out,
                         repl_error *err)
{
    *out = NULL;
    repl_meta_writer_options chosen;
    int rc = repl__struct_in(&chosen, sizeof chosen, options, sizeof chosen, "writer options", err);
    if (rc)
        return rc;
    if (!chosen.metadata_version)
        chosen.metadata_version = image->state.entries.metadata_version;
    if (!chosen.metadata_version)
        return repl__fail(err, REPL_EINVAL, "the image has no metadata.version");
    if (chosen.metadata_version < REPL_META_VERSION_LOWEST ||
        chosen.metadata_version > REPL_META_VERSION_HIGHEST)
        return repl__fail(err, REPL_EINVAL, "metadata.version %d is outside %d to %d",
                          chosen.metadata_version, REPL_META_VERSION_LOWEST,
                          REPL_META_VERSION_HIGHEST);
    repl_meta_writer *writer = repl__calloc(&engine->env.mem, 1, sizeof *writer);
    if (!writer)
        return repl__fail_memory(err);
    writer->env = engine->env;
    writer->image = repl_meta_image_retain(image);
    writer->options = chosen;
    writer->now_ms = repl__wall_ms(engine);
    writer->salt = repl__random(engine) >> 1;
    writer->batch = writer->value = writer->directories = repl__buffer_on(&writer->env.mem);
    if (repl__claims_copy(&writer->claims, engine)) {
        repl_meta_writer_free(writer);
        return repl__fail_memory(err);
    }
    *out = writer;
    return 0;
}

void repl_meta_writer_free(repl_meta_writer *writer)
{
    if (!writer)
        return;
    repl_allocator mem = writer->env.mem;
    repl__claims_release(&writer->claims, &mem);
    repl_meta_image_release(writer->image);
    repl__buffer_release(&writer->batch);
    repl__buffer_release(&writer->value);
    repl__buffer_release(&writer->directories);
    repl__free(&mem, writer);
}

static bool has_level(const repl_meta_writer *writer, int level)
{
    return writer->options.metadata_version >= level;
}

bool repl__level_affects_section(int32_t level, repl__section section)
{
    return section == REPL__FEATURES || section == REPL__BROKERS || section == REPL__CONTROLLERS ||
           (section == REPL__CREDENTIALS && level < REPL__LEVEL_SCRAM) ||
           (section == REPL__TOKENS && level < REPL__LEVEL_TOKENS);
}

bool repl__level_affects_topics(int32_t level, const repl__topics *topics)
{
    return (topics->directories.end && level < REPL__LEVEL_DIRECTORIES) ||
           (topics->may_have_elr && level < REPL__LEVEL_ELR);
}

/* 0 if the write may go on without it. */
REPL__PRINTF(3, 4)
static int lose(repl_meta_writer *writer, repl_error *err, const char *format, ...)
{
    char what[LOSS_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    const repl_meta_writer_options *options = &writer->options;
    if (options->loss && options->loss(options->user, options->metadata_version, what) == 0)
        return 0;
    return repl__fail(err, REPL_EUNSUPPORTED, "metadata.version %d cannot hold %s",
                      options->metadata_version, what);
}

static int emit(repl_meta_writer *writer, int kind, int version, const void *body, repl_error *err)
{
    repl_meta_record record = {
        .kind = (int16_t)kind, .version = (int16_t)version, .body = (void *)body};
    repl__buffer_clear(&writer->value);
    int rc = repl__meta_encode(&record, &writer->value, err);
    if (!rc)
        repl__build_add(&writer->build, writer->now_ms, NULL, 0, writer->value.data,
                        writer->value.length);
    return rc;
}

/* Control values are a version of 0, the fields, and an empty list of tags. */
static void emit_header(repl_meta_writer *writer)
{
    uint8_t header[11] = {0};
    repl__store_i64(header + 2, writer->image->provenance.timestamp_ms);
    repl__build_add_control(&writer->build, REPL__CONTROL_SNAPSHOT_HEADER, writer->now_ms, header,
                            sizeof header);
    const repl__quorum_facts *quorum = &writer->image->state.quorum;
    if (quorum->kraft_version < 1)
        return;
    uint8_t version[5] = {0};
    repl__store_i16(version + 2, quorum->kraft_version);
    repl__build_add_control(&writer->build, REPL__CONTROL_KRAFT_VERSION, writer->now_ms, version,
                            sizeof version);
    if (quorum->voters)
        repl__build_add_control(&writer->build, REPL__CONTROL_VOTERS, writer->now_ms,
                                quorum->voters->bytes, quorum->voters->length);
}

static void emit_footer(repl_meta_writer *writer)
{
    static const uint8_t footer[3];
    repl__build_add_control(&writer->build, REPL__CONTROL_SNAPSHOT_FOOTER, writer->now_ms, footer,
                            sizeof footer);
}

static int emit_version(repl_meta_writer *writer, repl_error *err)
{
    repl__feature_record feature = {repl__span_of(REPL__METADATA_VERSION),
                                    (int16_t)writer->options.metadata_version};
    return emit(writer, REPL_META_FEATURE_LEVEL, 0, &feature, err);
}

static int emit_broker(repl_meta_writer *writer, const repl__broker_record *broker, repl_error *err)
{
    int version = 1 + has_level(writer, REPL__LEVEL_ZK_MIGRATION) +
                  has_level(writer, REPL__LEVEL_DIRECTORIES) +
                  has_level(writer, REPL__LEVEL_CORDONS);
    int rc = 0;
    if (broker->is_migrating_zk_broker && !has_level(writer, REPL__LEVEL_ZK_MIGRATION))
        rc = lose(writer, err, "the ZooKeeper migration state of broker %d", broker->broker_id);
    if (!rc && broker->log_dirs.count && !has_level(writer, REPL__LEVEL_DIRECTORIES))
        rc = lose(writer, err, "the log directories of broker %d", broker->broker_id);
    if (!rc && broker->cordoned_log_dirs.items && !has_level(writer, REPL__LEVEL_CORDONS))
        rc = lose(writer, err, "the cordoned directories of broker %d", broker->broker_id);
    return rc ? rc : emit(writer, REPL_META_REGISTER_BROKER, version, broker, err);
}

static int emit_entry(repl_meta_writer *writer, const repl_meta_record *entry, repl_error *err)
{
    const void *body = entry->body;
    if (entry->kind == REPL_META_FEATURE_LEVEL &&
        repl__span_is(((const repl__feature_record *)body)->name, REPL__METADATA_VERSION))
        return 0;
    if (entry->kind == REPL_META_REGISTER_BROKER)
        return emit_broker(writer, body, err);
    if (entry->kind == REPL_META_REGISTER_CONTROLLER && !has_level(writer, REPL__LEVEL_CONTROLLERS))
        return lose(writer, err, "the registration of controller %d",
                    ((const repl__controller_record *)body)->controller_id);
    if (entry->kind == REPL_META_USER_SCRAM_CREDENTIAL && !has_level(writer, REPL__LEVEL_SCRAM))
        return lose(writer, err, "the SCRAM credential of user %s",
                    ((const repl__scram_record *)body)->name.data);
    if (entry->kind == REPL_META_DELEGATION_TOKEN && !has_level(writer, REPL__LEVEL_TOKENS))
        return lose(writer, err, "the delegation token %s",
                    ((const repl__token_record *)body)->token_id.data);
    return emit(writer, entry->kind, 0, body, err);
}

static int emit_partition(repl_meta_writer *writer, const repl__meta_partition *partition,
                          uint32_t index, repl_error *err)
{
    const char *name = writer->topic->name;
    repl__partition_record record = {.partition_id = (int32_t)index, .topic_id = writer->topic->id};
    repl__partition_to_record(partition, &record);
    if (!record.eligible_leader_replicas.count)
        record.eligible_leader_replicas.items = NULL;
    if (!record.last_known_elr.count)
        record.last_known_elr.items = NULL;
    int rc = 0;
    if (partition->has_directories && !has_level(writer, REPL__LEVEL_DIRECTORIES))
        rc = lose(writer, err, "the directory assignment of partition %s-%u", name, index);
    bool has_elr = record.eligible_leader_replicas.count || record.last_known_elr.count;
    if (!rc && has_elr && !has_level(writer, REPL__LEVEL_ELR))
        rc = lose(writer, err, "the eligible leader replicas of partition %s-%u", name, index);
    if (rc)
        return rc;
    repl__buffer_clear(&writer->directories);
    for (size_t i = 0; i < record.replicas.count; i++) {
        repl_uuid id = repl__partition_directory(&writer->image->state.topics, partition, i);
        repl__put(&writer->directories, &id, sizeof id);
    }
    if (writer->directories.failed)
        return repl__fail_memory(err);
    record.directories.items = (repl_uuid *)writer->directories.data;
    record.directories.count = record.replicas.count;
    int version = has_level(writer, REPL__LEVEL_DIRECTORIES) + has_level(writer, REPL__LEVEL_ELR);
    return emit(writer, REPL_META_PARTITION, version, &record, err);
}

static int advance_in_topics(repl_meta_writer *writer, repl_error *err)
{
    const repl__meta_partition *partition =
        writer->topic ? repl__topic_next_partition(writer->topic, &writer->partition) : NULL;
    if (partition)
        return emit_partition(writer, partition, writer->partition++, err);
    writer->partition = 0;
    writer->topic = repl__map_at(&writer->image->state.topics.by_id, writer->index++);
    if (!writer->topic) {
        writer->stage = AT_ENTRIES;
        writer->index = 0;
        return 0;
    }
    repl__topic_record record = {repl__topic_name_of(writer->topic), writer->topic->id};
    return emit(writer, REPL_META_TOPIC, 0, &record, err);
}

static int advance_in_entries(repl_meta_writer *writer, repl_error *err)
{
    const repl__map *section = &writer->image->state.entries.sections[writer->section];
    const repl_meta_record *entry = repl__map_at(section, writer->index++);
    if (entry)
        return emit_entry(writer, entry, err);
    writer->index = 0;
    writer->section++;
    if (writer->section == REPL__CONFIGS)
        writer->stage = AT_TOPICS;
    if (writer->section == REPL__SECTION_COUNT)
        writer->stage = AT_FOOTER;
    return 0;
}

/* Control records have batches of their own. */
static int fill_batch(repl_meta_writer *writer, repl_error *err)
{
    int rc = 0;
    if (writer->stage == AT_HEADER) {
        emit_header(writer);
        writer->stage = AT_VERSION;
        return 0;
    }
    if (writer->stage == AT_VERSION) {
        rc = emit_version(writer, err);
        writer->stage = AT_ENTRIES;
    }
    while (!rc && writer->stage != AT_FOOTER && writer->batch.length < BATCH_BYTES &&
           !writer->batch.failed)
        rc = (writer->stage == AT_TOPICS ? advance_in_topics : advance_in_entries)(writer, err);
    if (!rc && writer->batch.failed)
        return repl__fail_memory(err);
    if (!rc && !writer->build.count) {
        emit_footer(writer);
        writer->stage = AT_END;
    }
    return rc;
}

int repl_meta_writer_next(repl_meta_writer *writer, const uint8_t **data, size_t *length,
                          repl_error *err)
{
    *data = NULL;
    *length = 0;
    if (writer->stage == FAILED)
        return repl__fail(err, REPL_EMISUSE, "the snapshot writer has failed");
    if (writer->stage == AT_END)
        return REPL_EEND;
    repl__buffer_clear(&writer->batch);
    writer->build = repl__build_on(&writer->batch);
    writer->build.base_offset = writer->next_offset;
    writer->build.leader_epoch = REPL__MAX(writer->image->provenance.epoch, 0);
    int rc = fill_batch(writer, err);
    if (rc || (rc = repl__build_finish(&writer->build, NULL, err))) {
        writer->stage = FAILED;
        return rc;
    }
    *data = writer->batch.data;
    *length = writer->batch.length;
    writer->next_offset = repl__batch_next_offset(*data);
    return 0;
}

int repl__meta_writer_step(repl_meta_writer *writer, repl__snapshot_part *part, repl_error *err)
{
    const uint8_t *data;
    size_t length;
    int rc = repl_meta_writer_next(writer, &data, &length, err);
    if (rc != REPL_EEND)
        return rc ? rc : repl__snapshot_part_append(part, data, length, err);
    rc = repl__snapshot_part_commit(part, err);
    return rc ? rc : REPL_EEND;
}

static int write_file(repl_meta_writer *writer, const char *path, bool is_new, repl_error *err)
{
    if (writer->stage != AT_HEADER)
        return repl__fail(err, REPL_EMISUSE, "the snapshot writer has been used");
    repl__snapshot_part part = {0};
    int rc = repl__snapshot_part_open(&part, &writer->env, path, writer->salt, err);
    while (!rc)
        rc = repl__meta_writer_step(writer, &part, err);
    repl__snapshot_part_abandon(&part);
    if (rc == REPL_EEND)
        return 0;
    /* Left in place, it would pass for durable and refuse the next try. */
    if (is_new && part.renamed)
        (void)repl__fs_remove(&writer->env, path, NULL);
    return rc;
}

int repl__meta_writer_replace(repl_meta_writer *writer, const char *path, repl_error *err)
{
    return write_file(writer, path, false, err);
}

/* Whoever runs a metadata log takes a new snapshot in its directory for its own. A file anywhere
 * else is only a copy, and needs no lock. */
static int write_locked(repl_meta_writer *writer, const char *path, repl_error *err)
{
    const repl__env *env = &writer->env;
    char parent[REPL__PATH_BYTES];
    char lock_path[REPL__PATH_BYTES];
    repl__path_parent(parent, path);
    char *dir = repl__path_keep(env, parent);
    int rc = dir ? repl__path(lock_path, dir, err, REPL__LOG_LOCK_FILE) : repl__fail_memory(err);
    repl__partition_name name;
    repl_file_info info;
    repl__log_lock lock = {0};
    if (!rc && !repl__partition_name_parse(repl__path_name(dir), &name))
        rc = repl__fs_stat(env, lock_path, &info, err);
    if (!rc)
        rc = repl__claims_lock(&writer->claims, env, dir, &lock, err);
    else if (rc == REPL_ENOTFOUND)
        rc = 0;
    if (!rc)
        rc = write_file(writer, path, true, err);
    repl__log_lock_release(&lock);
    repl__free(&env->mem, dir);
    return rc;
}

int repl_meta_writer_save(repl_meta_writer *writer, const char *path, repl_error *err)
{
    const repl_meta_provenance *provenance = &writer->image->provenance;
    repl__snapshot_id id = {provenance->offset + 1, REPL__MAX(provenance->epoch, 0)};
    repl__snapshot_id named;
    char inside[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    int rc = repl__fs_stat(&writer->env, path, &info, err);
    if (!rc && info.kind == REPL_FILE_DIRECTORY &&
        !(rc = repl__snapshot_path(inside, path, id, err))) {
        path = inside;
        rc = repl__fs_stat(&writer->env, path, &info, err);
    }
    if (rc != REPL_ENOTFOUND)
        return rc ? rc : repl__fail(err, REPL_EEXIST, "%s exists already", path);
    /* Only the name says where a snapshot ends, and replay is not idempotent. */
    if (repl__snapshot_name_parse(repl__path_name(path), &named) &&
        (named.end_offset != id.end_offset || named.epoch != id.epoch))
        return repl__fail(err, REPL_EINVAL,
                          "%s is not the name of this snapshot, which ends at %lld in epoch %d",
                          path, (long long)id.end_offset, id.epoch);
    return write_locked(writer, path, err);
}
