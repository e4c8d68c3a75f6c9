/* Turning a backup into a cluster. A controller that leads an empty log appends whatever its
 * bootstrap snapshot holds, so topics entered there come to life with the ids and epochs that their
 * directories already have. */
#include <librepl/store.h>

#include "log/epochs.h"
#include "log/journal/format.h"
#include "log/log.h"
#include "log/resume.h"
#include "log/scanner.h"
#include "meta/image.h"
#include "meta/internal.h"
#include "meta/writer.h"
#include "tier/cluster_notes.h"

#define SCAN_WINDOW_BYTES ((size_t)64 << 10)
/* Clients may store any producer id; ones this high would leave no room above them. */
#define MOST_PRODUCER_ID ((int64_t)1 << 62)
#define MOST_PARTITIONS 1000000
/* More than the source is likely to have used since its mirror last heard of it. */
#define EPOCHS_SKIPPED 1000

typedef struct adoption {
    repl_engine *engine;
    const char *dir;
    repl_identity identity;
    repl_store *store;
    repl_meta_delta *delta;
    uint8_t *window;
    repl__arena arena;
    repl__cluster_note restored; /* Empty unless a restore has left one. */
    int64_t next_producer_id;
    char bootstrap_path[REPL__PATH_BYTES];
} adoption;

static int check_never_ran(const adoption *work, const char *log_dir, repl_error *err)
{
    repl__listing listing = {0};
    int rc = repl__fs_list(&work->engine->env, log_dir, &listing, err);
    bool has_run = repl__snapshot_newest(&listing, INT64_MAX).end_offset > 0;
    for (size_t i = 0; i < listing.count; i++)
        has_run |= repl__ends_with(listing.entries[i].name, ".log") ||
                   strcmp(listing.entries[i].name, "quorum-state") == 0;
    repl__listing_release(&work->engine->env, &listing);
    if (has_run)
        return repl__fail(err, REPL_EEXIST,
                          "the cluster in %s has already run, and takes no more topics this way; "
                          "format a new directory with kafka-storage, move the partitions' "
                          "directories into it, and adopt that before Kafka starts",
                          work->dir);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Another controller could win the first election with bootstrap records of its own. The broker
 * would then set every adopted partition aside as a stray, and delete it. */
static int check_only_voter(const adoption *work, const repl__voters *voters, repl_error *err)
{
    if (!voters) {
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "%s does not record its voters; node %d must be the only controller when Kafka "
                  "first starts, or the partitions may be deleted as strays",
                  work->dir, work->identity.node_id);
        return 0;
    }
    /* A version, the count plus 1, and the first voter's id. */
    repl__cursor in = repl__cursor_over(voters->bytes, voters->length);
    repl__take_i16(&in);
    if (repl__take_i8(&in) == 2 && repl__take_i32(&in) == work->identity.node_id && !in.failed)
        return 0;
    return repl__fail(err, REPL_EINVAL,
                      "node %d is not the only voter in %s; format with --standalone, adopt, start "
                      "Kafka, and only then add controllers",
                      work->identity.node_id, work->dir);
}

static int load_bootstrap(adoption *work, repl_meta_image **image, repl_error *err)
{
    char log_dir[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    int rc = repl__fs_stat(&work->engine->env, work->dir, &info, err);
    if (rc || (rc = repl_identity_read(work->engine, work->dir, &work->identity, err)) ||
        (rc = repl__path(log_dir, work->dir, err, REPL__METADATA_DIRECTORY)) ||
        (rc = repl__snapshot_path(work->bootstrap_path, log_dir, (repl__snapshot_id){0}, err)) ||
        (rc = check_never_ran(work, log_dir, err)))
        return rc;
    if (!(work->identity.flags & REPL_IDENTITY_KAFKA) || work->identity.node_id < 0)
        return repl__fail(err, REPL_ENOTFOUND,
                          "Kafka has not formatted %s; %srun 'kafka-storage format --standalone' "
                          "for a node that is broker and controller, then adopt it",
                          work->dir, work->identity.flags ? "remove its meta.properties, " : "");
    rc = repl_meta_image_load(work->engine, work->bootstrap_path, image, err);
    if (rc == REPL_ENOTFOUND || (!rc && !(*image)->state.entries.metadata_version))
        return repl__fail(err, REPL_ENOTFOUND,
                          "%s has no bootstrap records in " REPL__METADATA_DIRECTORY
                          "; format it with Kafka 4.4 or later, for a node that is broker and "
                          "controller",
                          work->dir);
    return rc ? rc : check_only_voter(work, (*image)->state.quorum.voters, err);
}

static int enter(adoption *work, int kind, void *body, repl_error *err)
{
    repl_meta_record record = {.kind = (int16_t)kind, .body = body};
    return repl_meta_delta_replay(work->delta, &record, err);
}

/* So that adopting again starts over. */
static int forget_topics(adoption *work, repl_error *err)
{
    int rc = 0;
    const repl__meta_topic *topic;
    while (!rc && (topic = repl__map_at(&work->delta->state.topics.by_id, 0)))
        rc = enter(work, REPL_META_REMOVE_TOPIC, &(repl__topic_record){.topic_id = topic->id}, err);
    return rc;
}

static int scan_segment(adoption *work, const char *path, int32_t *epoch, repl_error *err)
{
    repl__fd fd = {0};
    uint64_t length = 0;
    int rc = repl__fd_open(&fd, &work->engine->env, path, 0, err);
    if (!rc)
        rc = repl__fd_length(&fd, &length, err);
    repl__scanner scanner;
    repl__scanner_start(&scanner, &fd, 0, length, work->window, SCAN_WINDOW_BYTES);
    const uint8_t *header;
    while (!rc && !(rc = repl__scanner_skip(&scanner, &header, err))) {
        int64_t producer_id = repl__batch_producer_id(header);
        if (producer_id < MOST_PRODUCER_ID)
            work->next_producer_id = REPL__MAX(work->next_producer_id, producer_id + 1);
        *epoch = REPL__MAX(*epoch, repl__batch_leader_epoch(header));
    }
    repl__fd_close(&fd);
    return rc == REPL_EEND ? 0 : rc;
}

/* A log forgets idle producers, so only its batches tell which ids are taken. */
static int scan_log(adoption *work, const repl_log *log, int32_t *epoch, repl_error *err)
{
    const char *dir = repl__log_path(log);
    repl__listing listing = {0};
    int rc = repl__fs_list(&work->engine->env, dir, &listing, err);
    *epoch = repl__epochs_newest(repl__log_epochs(log));
    int64_t base_offset;
    for (size_t i = 0; !rc && (i = repl__next_segment(&listing, i, &base_offset)) < listing.count;
         i++) {
        char path[REPL__PATH_BYTES];
        if (!(rc = repl__path(path, dir, err, "%s", listing.entries[i].name)))
            rc = scan_segment(work, path, epoch, err);
    }
    repl__listing_release(&work->engine->env, &listing);
    if (!rc && *epoch >= INT32_MAX / 2)
        return repl__fail(err, REPL_ELIMIT, "%s has leader epoch %d, which leaves too few to come",
                          dir, *epoch);
    return rc;
}

static int enter_partition(adoption *work, const repl_uuid *topic_id, int32_t index,
                           int32_t leader_epoch, repl_error *err)
{
    int32_t *node_id = &work->identity.node_id;
    bool has_directory = work->delta->state.entries.metadata_version >= REPL__LEVEL_DIRECTORIES;
    repl__partition_record record = {.partition_id = index,
                                     .topic_id = *topic_id,
                                     .leader = *node_id,
                                     .leader_epoch = leader_epoch,
                                     .replicas = {node_id, 1},
                                     .isr = {node_id, 1},
                                     .directories = {&work->identity.directory_id, has_directory}};
    return enter(work, REPL_META_PARTITION, &record, err);
}

static int check_partition(const repl_store_partition *partition, const repl_uuid *topic_id,
                           repl_error *err)
{
    const char *path = repl__log_path(partition->log);
    int rc = repl_log_status(partition->log, err);
    if (rc)
        return rc;
    if (!repl__uuid_is_zero(&partition->topic_id) &&
        !repl__uuid_equal(&partition->topic_id, topic_id))
        return repl__fail(err, REPL_EINVAL,
                          "%s has another topic id than the rest of its topic; move one side away",
                          path);
    const repl__log_offsets *offsets = repl__log_offsets_of(partition->log);
    if (offsets->local_start > offsets->start)
        return repl__fail(err, REPL_EINVAL,
                          "the older records of %s are in a tier; restore them from there first",
                          path);
    if (partition->partition >= MOST_PARTITIONS)
        return repl__fail(err, REPL_ELIMIT, "%s has too high a partition number", path);
    return 0;
}

static bool partition_of_topic(const adoption *work, size_t index, const char *topic,
                               repl_store_partition *partition)
{
    *partition = (repl_store_partition){.size = sizeof *partition};
    return !repl_store_partition_at(work->store, index, partition, NULL) &&
           (!topic || strcmp(partition->topic, topic) == 0);
}

static int enter_config(adoption *work, const char *topic, repl__span name, repl__span value,
                        repl_error *err)
{
    repl__config_record config = {REPL_META_RESOURCE_TOPIC, repl__span_of(topic), name, value};
    return enter(work, REPL_META_CONFIG, &config, err);
}

/* The records are old, and Kafka's default retention would delete them at once. */
static int enter_configs(adoption *work, const char *name, const repl_uuid *id, repl_error *err)
{
    static const char *const limits[] = {"retention.ms", "retention.bytes"};
    bool is_internal = !strcmp(name, "__consumer_offsets") || !strcmp(name, "__transaction_state");
    int rc = is_internal ? enter_config(work, name, repl__span_of("cleanup.policy"),
                                        repl__span_of("compact"), err)
                         : 0;
    for (size_t i = 0; !rc && !is_internal && i < REPL__COUNT(limits); i++)
        rc = enter_config(work, name, repl__span_of(limits[i]), repl__span_of("-1"), err);
    const repl__noted_topic *noted = repl__noted_topic_find(&work->restored, id);
    for (size_t i = 0; !rc && noted && i < noted->configs.count; i++)
        rc = enter_config(work, name, noted->configs.items[i].name, noted->configs.items[i].value,
                          err);
    return rc;
}

static int enter_acls(adoption *work, repl_error *err)
{
    /* An earlier run has entered them. */
    if (repl_meta_image_count(work->delta->base, REPL_META_ACCESS_CONTROL_ENTRY))
        return 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < work->restored.acls.count; i++) {
        const repl__acl_binding *acl = &work->restored.acls.items[i];
        repl__acl_record record = {.resource_type = acl->resource_type,
                                   .pattern_type = acl->pattern_type,
                                   .operation = acl->operation,
                                   .permission_type = acl->permission,
                                   .resource_name = acl->resource_name,
                                   .principal = acl->principal,
                                   .host = acl->host};
        repl__random_uuid(work->engine, &record.id);
        rc = enter(work, REPL_META_ACCESS_CONTROL_ENTRY, &record, err);
    }
    return rc;
}

static int enter_topic(adoption *work, size_t first, const char *name, repl_uuid *id,
                       repl_error *err)
{
    repl_store_partition partition;
    *id = (repl_uuid){{0}};
    for (size_t i = first; repl__uuid_is_zero(id) && partition_of_topic(work, i, name, &partition);
         i++)
        *id = partition.topic_id;
    if (repl__uuid_is_zero(id))
        repl__random_uuid(work->engine, id);
    if (repl__topics_by_id(&work->delta->state.topics, id))
        return repl__fail(err, REPL_EINVAL, "topic %s has the id of another; move one of them away",
                          name);
    int rc = enter(work, REPL_META_TOPIC, &(repl__topic_record){repl__span_of(name), *id}, err);
    return rc ? rc : enter_configs(work, name, id, err);
}

/* Moves *index past the topic. Partitions that the backup lacks below its highest start empty. */
static int adopt_topic(adoption *work, size_t *index, const char *name, repl_error *err)
{
    repl_uuid id;
    int rc = enter_topic(work, *index, name, &id, err);
    const repl__noted_topic *noted = repl__noted_topic_find(&work->restored, &id);
    repl_store_partition partition;
    for (int32_t next = 0; !rc && partition_of_topic(work, *index, name, &partition); ++*index) {
        int32_t epoch = -1;
        if ((rc = check_partition(&partition, &id, err)) ||
            (rc = scan_log(work, partition.log, &epoch, err)))
            break;
        /* Clients that knew the source refuse a lower epoch than it had. */
        if (noted)
            epoch =
                REPL__MAX(epoch, REPL__MIN(noted->leader_epoch, INT32_MAX / 2) + EPOCHS_SKIPPED);
        if (next < partition.partition)
            repl__say(work->engine, REPL_LEVEL_WARNING,
                      "partitions %d to %d of %s are missing, and will start empty", next,
                      partition.partition - 1, name);
        for (; !rc && next <= partition.partition; next++)
            rc = enter_partition(work, &id, next, next < partition.partition ? 0 : epoch + 1, err);
    }
    return rc;
}

/* Kafka sets aside a directory without a topic id as stray. */
static int give_topic_ids(adoption *work, repl_error *err)
{
    int rc = repl__enter(work->engine, err);
    if (rc)
        return rc;
    repl_store_partition partition;
    for (size_t i = 0; partition_of_topic(work, i, NULL, &partition); i++) {
        const repl__meta_topic *topic =
            repl__topics_by_name(&work->delta->state.topics, repl__span_of(partition.topic));
        if (repl__uuid_is_zero(&partition.topic_id))
            repl__log_set_topic_id(partition.log, &topic->id);
    }
    repl__leave(work->engine, 0);
    for (size_t i = 0; !rc && partition_of_topic(work, i, NULL, &partition); i++)
        rc = repl_log_status(partition.log, err);
    return rc;
}

static int enter_everything(adoption *work, repl_error *err)
{
    int rc = forget_topics(work, err);
    repl_store_partition partition;
    size_t index = 0;
    while (!rc && partition_of_topic(work, index, NULL, &partition))
        rc = adopt_topic(work, &index, partition.topic, err);
    if (!rc && !index)
        return repl__fail(err, REPL_ENOTFOUND,
                          "%s holds no partition; move the backup's partition directories into it",
                          work->dir);
    repl__producer_ids_record ids = {.next_producer_id = work->next_producer_id};
    if (!rc && ids.next_producer_id)
        rc = enter(work, REPL_META_PRODUCER_IDS, &ids, err);
    if (!rc)
        rc = enter_acls(work, err);
    return rc ? rc : give_topic_ids(work, err);
}

static int write_bootstrap(adoption *work, repl_error *err)
{
    repl_meta_image *image = NULL;
    repl_meta_writer *writer = NULL;
    int rc = repl_meta_delta_apply(work->delta, &work->delta->base->provenance, &image, err);
    if (!rc && !(rc = repl_meta_writer_new(work->engine, image, NULL, &writer, err)))
        rc = repl__meta_writer_replace(writer, work->bootstrap_path, err);
    repl_meta_writer_free(writer);
    repl_meta_image_release(image);
    return rc;
}

static int refuse_token(const adoption *work, const char *partition, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__listing listing = {0};
    repl__resume resume = REPL__RESUME_INIT;
    int rc = repl__path(path, work->dir, err, "%s", partition);
    if (!rc)
        rc = repl__resume_read(&(repl__dir){&work->engine->env, path}, &resume, err);
    /* Only a log that was open for appends can have entries. */
    if (!rc && resume.flags & REPL__RESUME_OPEN)
        rc = repl__fs_list(&work->engine->env, path, &listing, err);
    for (size_t i = 0; i < listing.count && !rc; i++) {
        if (repl__journal_token_of(listing.entries[i].name))
            rc = repl__fail(err, REPL_EINVAL,
                            "%s was not closed, and its last records may be only in the journal of "
                            "its old directory; copy repl.journal.* from there too, or if there is "
                            "none, remove %s",
                            path, listing.entries[i].name);
    }
    repl__listing_release(&work->engine->env, &listing);
    return rc;
}

/* A load would take a token without a journal for one that was never used. */
static int check_journal_came_along(const adoption *work, repl_error *err)
{
    repl__listing listing;
    int rc = repl__fs_list(&work->engine->env, work->dir, &listing, err);
    bool has_journal = false;
    for (size_t i = 0; i < listing.count; i++)
        has_journal |= repl__is_journal_name(listing.entries[i].name);
    for (size_t i = 0; i < listing.count && !rc && !has_journal; i++) {
        repl__partition_name name;
        if (listing.entries[i].kind == REPL_FILE_DIRECTORY &&
            repl__partition_name_parse(listing.entries[i].name, &name) &&
            name.use == REPL__PARTITION_LIVE)
            rc = refuse_token(work, listing.entries[i].name, err);
    }
    repl__listing_release(&work->engine->env, &listing);
    return rc;
}

static int adopt(adoption *work, repl_error *err)
{
    repl_meta_image *bootstrap = NULL;
    int rc = load_bootstrap(work, &bootstrap, err);
    if (!rc)
        rc = repl_meta_delta_new(bootstrap, 0, &work->delta, err);
    repl_meta_image_release(bootstrap);
    if (!rc)
        rc = check_journal_came_along(work, err);
    if (!rc)
        rc = repl__restored_note_read(&work->engine->env, work->dir, &work->arena, &work->restored,
                                      err);
    if (rc || (rc = repl_store_open(work->engine, work->dir, NULL, &work->store, err)))
        return rc;
    if (!(rc = enter_everything(work, err)))
        rc = write_bootstrap(work, err);
    int closed = repl_store_close(work->store, rc ? NULL : err);
    return rc ? rc : closed;
}

int repl_meta_adopt(repl_engine *engine, const char *directory, repl_meta_adoption *result,
                    repl_error *err)
{
    if (engine->host_jobs)
        return repl__fail(err, REPL_EMISUSE, "adopting needs an engine that runs its own jobs");
    if (result && repl__struct_check(result, err))
        return REPL_EINVAL;
    adoption work = {.engine = engine, .dir = directory, .identity.size = sizeof work.identity};
    work.arena = repl__notes_arena(&engine->env.mem);
    work.window = repl__alloc(&engine->env.mem, SCAN_WINDOW_BYTES);
    int rc = work.window ? adopt(&work, err) : repl__fail_memory(err);
    if (!rc && result) {
        const repl__topics *topics = &work.delta->state.topics;
        repl_meta_adoption done = {.size = sizeof done,
                                   .node_id = work.identity.node_id,
                                   .topic_count = repl__map_count(&topics->by_id),
                                   .partition_count = topics->partition_count,
                                   .next_producer_id = work.next_producer_id};
        rc = repl__struct_out(result, &done, sizeof done, err);
    }
    repl_meta_delta_free(work.delta);
    repl__arena_release(&work.arena);
    repl__free(&engine->env.mem, work.window);
    return rc;
}
