#include "node/data_dirs.h"

#include "broker/log_dirs.h"
#include "meta/image.h"
#include "meta/writer.h"
#include "store/store.h"

#define MOST_DIRS 256

/* The directory that is to be the main one. It fails if the node cannot go on. */
static int choose_main(const repl__broker *broker, repl__log_dir **chosen, repl_error *err)
{
    *chosen = broker->dirs;
    for (size_t i = 0; i < broker->dir_count; i++) {
        repl__log_dir *dir = &broker->dirs[i];
        if (dir->has_metadata && dir->fault.code)
            return repl__fail(err, dir->fault.code,
                              "%s, which has the metadata log, is offline: %s", dir->path,
                              dir->fault.message);
        if (dir->has_metadata || ((*chosen)->fault.code && !dir->fault.code))
            *chosen = dir;
    }
    if (!(*chosen)->fault.code)
        return 0;
    return repl__fail(err, REPL_EIO, "every directory is offline: %s", broker->dirs->fault.message);
}

static int add_dir(repl__broker *broker, const char *path, repl_error *err)
{
    const repl__env *env = &broker->engine->env;
    if (!path[0])
        return repl__fail(err, REPL_EINVAL, "the name of a directory is empty");
    for (size_t i = 0; i < broker->dir_count; i++)
        if (repl__path_same(env, path, broker->dirs[i].path))
            return repl__fail(err, REPL_EINVAL, "the directory %s is named twice", path);
    char *kept = repl__path_keep(env, path);
    if (!kept)
        return repl__fail_memory(err);
    const char *metadata = repl__setting_text(broker->engine, REPL__METADATA_LOG_DIR);
    bool has_metadata = metadata[0] ? repl__path_same(env, metadata, kept) : !broker->dir_count;
    broker->dirs[broker->dir_count++] =
        (repl__log_dir){.broker = broker, .path = kept, .has_metadata = has_metadata};
    return 0;
}

/* Sets *is_used if a broker has run on the directory, or Kafka's tool has formatted it. */
static int identify(repl__log_dir *dir, uint32_t flags, repl_identity *identity, bool *is_used,
                    repl_error *err)
{
    repl_engine *engine = dir->broker->engine;
    repl_error cause = REPL__ERROR_INIT;
    repl__node_file node_file = {0};
    *identity = (repl_identity){.size = sizeof *identity};
    int rc = repl_identity_read(engine, dir->path, identity, &cause);
    if (rc || (rc = repl__node_file_read(&engine->env, dir->path, &node_file, &cause))) {
        if (!repl__blames_disk(&cause))
            return repl__error_copy(err, &cause);
        repl__log_dir_fail(dir, &cause);
    }
    *is_used |= rc || identity->flags & REPL_IDENTITY_KAFKA || node_file.kind;
    bool was_independent =
        node_file.kind == REPL__NODE_FILE_STANDALONE || node_file.kind == REPL__NODE_FILE_MIRROR;
    if (was_independent && !(flags & REPL_NODE_TAKE_OVER))
        return repl__fail(err, REPL_EEXIST,
                          "%s was written outside the cluster, so its leader epochs may not fit "
                          "the cluster's; take it over if they do",
                          dir->path);
    return 0;
}

static int check_pair(const char *path, const repl_identity *identity, const char *other_path,
                      const repl_identity *other, repl_error *err)
{
    if (!(identity->flags & other->flags & REPL_IDENTITY_FORMATTED))
        return 0;
    if (identity->node_id != other->node_id || strcmp(identity->cluster_id, other->cluster_id) != 0)
        return repl__fail(err, REPL_EEXIST,
                          "%s belongs to node %d of cluster %s, and %s to node %d of cluster %s",
                          path, identity->node_id, identity->cluster_id, other_path, other->node_id,
                          other->cluster_id);
    if (!repl__uuid_is_zero(&identity->directory_id) &&
        repl__uuid_equal(&identity->directory_id, &other->directory_id))
        return repl__fail(err, REPL_EEXIST, "%s and %s have the same directory.id", path,
                          other_path);
    return 0;
}

/* Only a new node formats its directories. For any other, an empty one may be a mount point. */
static int identify_all(repl__broker *broker, uint32_t flags, repl_error *err)
{
    repl_identity *found = repl__calloc(broker->mem, broker->dir_count, sizeof *found);
    int rc = found ? 0 : repl__fail_memory(err);
    bool is_used = false;
    for (size_t i = 0; !rc && i < broker->dir_count; i++) {
        rc = identify(&broker->dirs[i], flags, &found[i], &is_used, err);
        for (size_t j = 0; !rc && j < i; j++)
            if (!broker->dirs[i].fault.code && !broker->dirs[j].fault.code)
                rc = check_pair(broker->dirs[j].path, &found[j], broker->dirs[i].path, &found[i],
                                err);
    }
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_ENOTFOUND,
                    "it has no meta.properties; mount its disk, or format it if it is new");
    for (size_t i = 0; !rc && is_used && i < broker->dir_count; i++)
        if (!(found[i].flags & REPL_IDENTITY_FORMATTED))
            repl__log_dir_fail(&broker->dirs[i], &cause);
    repl__free(broker->mem, found);
    return rc;
}

int repl__data_dirs_plan(repl_node *node, const char *first, const repl_node_options *options,
                         const char **main_path, repl_error *err)
{
    repl__broker *broker = &node->broker;
    size_t count = 1;
    while (options->more_dirs && options->more_dirs[count - 1])
        if (++count > MOST_DIRS)
            return repl__fail(err, REPL_ELIMIT, "a node has at most %d directories", MOST_DIRS);
    if (count > 1 && options->mode != REPL_NODE_BROKER)
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "only a broker with a controller quorum serves several directories");
    broker->dirs = repl__calloc(node->mem, count, sizeof *broker->dirs);
    int rc = broker->dirs ? 0 : repl__fail_memory(err);
    for (size_t i = 0; !rc && i < count; i++)
        rc = add_dir(broker, i ? options->more_dirs[i - 1] : first, err);
    repl__span cordons = repl__span_of(repl__setting_text(node->engine, REPL__CORDONED_LOG_DIRS));
    repl__log_dir *chosen = NULL;
    if (rc || (rc = repl__log_dirs_check_cordons(broker, cordons, err)) ||
        (count > 1 && (rc = identify_all(broker, options->flags, err))) ||
        (rc = choose_main(broker, &chosen, err)))
        return rc;
    *main_path = chosen->path;
    return 0;
}

static void add_progress(repl_progress *sum, const repl_progress *part)
{
    sum->phase = REPL__MIN(sum->phase, REPL__MAX(part->phase, REPL_PHASE_LISTING));
    sum->logs_total += part->logs_total;
    sum->logs_remaining += part->logs_remaining;
    sum->logs_offline += part->logs_offline;
    sum->segments_total += part->segments_total;
    sum->segments_remaining += part->segments_remaining;
    sum->bytes_total += part->bytes_total;
    sum->bytes_done += part->bytes_done;
    if (sum->remaining_ms >= 0)
        sum->remaining_ms = !part->phase || part->remaining_ms < 0
                                ? -1
                                : REPL__MAX(sum->remaining_ms, part->remaining_ms);
    sum->was_clean &= part->was_clean;
    sum->journal_bytes_total += part->journal_bytes_total;
    sum->journal_bytes_done += part->journal_bytes_done;
    sum->journal_bytes_restored += part->journal_bytes_restored;
}

/* The directories recover side by side, and the host is shown their sum. */
static int on_progress(void *user, const repl_store *store, const repl_progress *progress)
{
    repl__log_dir *dir = user;
    const repl_node *node = repl__node_of(dir->broker);
    repl_progress sum = dir->progress = *progress;
    for (size_t i = 0; i < node->broker.dir_count; i++) {
        const repl__log_dir *other = &node->broker.dirs[i];
        if (other != dir && other->store)
            add_progress(&sum, &other->progress);
    }
    return node->store_options.progress(node->store_options.user, store, &sum);
}

static int open_store(repl_node *node, repl__log_dir *dir, repl_error *err)
{
    repl_store_options options = node->store_options;
    options.progress = options.progress ? on_progress : NULL;
    options.user = dir;
    int rc = repl_store_open(node->engine, dir->path, &options, &dir->store, err);
    if (rc)
        return rc;
    repl__store_control_watermarks(dir->store);
    repl__store_lend(dir->store);
    repl__store_use_settings(dir->store, &node->broker.settings);
    repl__store_watch(dir->store, &node->store_ready);
    if (node->mode->ops == &repl__kraft_mode)
        repl__store_require_id(dir->store);
    return 0;
}

int repl__data_dirs_open(repl_node *node, const char *main_path, const repl_node_options *options,
                         repl_error *err)
{
    repl__broker *broker = &node->broker;
    int rc = repl__struct_in(&node->store_options, sizeof node->store_options, options->store,
                             sizeof node->store_options, "repl_store_options", err);
    node->store_options.size = sizeof node->store_options;
    for (size_t i = 0; !rc && i < broker->dir_count; i++) {
        repl__log_dir *dir = &broker->dirs[i];
        rc = dir->fault.code ? 0 : open_store(node, dir, err);
        if (dir->path == main_path)
            broker->store = dir->store;
    }
    /* The stores that have begun to open must be stopped first. */
    if (!rc || repl__log_dirs_offline(broker) == broker->dir_count)
        return rc;
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, rc, "cannot open every directory: %s", repl_strerror(rc));
    repl__node_halt(node, &cause);
    return 0;
}

static repl_store *take_store(repl__log_dir *dir)
{
    repl_store *store = dir->store;
    if (dir->broker->store == store)
        dir->broker->store = NULL;
    dir->store = NULL;
    return store;
}

static int review(repl_node *node, repl__log_dir *dir, repl_error *err)
{
    const repl_meta_image *image = node->broker.image;
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl_store_status(dir->store, &cause);
    if (rc && (node->broker.dir_count == 1 || !repl__blames_disk(&cause)))
        return repl__error_copy(err, &cause);
    if (!rc && !repl__store_failure(dir->store, &cause))
        return 0;
    repl__log_dir_fail(dir, &cause);
    if (rc)
        dir->unopened = take_store(dir);
    if (node->broker.lifecycle)
        repl__lifecycle_send_heartbeat(node->broker.lifecycle);
    /* Such a controller cannot be told, and moves the leaderships only if the broker goes. */
    if (image && image->state.entries.metadata_version < REPL__LEVEL_DIRECTORIES)
        return repl__error_copy(err, &cause);
    return 0;
}

int repl__data_dirs_review(repl_node *node, repl_error *err)
{
    repl__broker *broker = &node->broker;
    bool is_recovering = false;
    for (size_t i = 0; i < broker->dir_count; i++) {
        int rc = broker->dirs[i].fault.code ? 0 : review(node, &broker->dirs[i], err);
        if (rc && rc != REPL_EAGAIN)
            return rc;
        is_recovering |= rc == REPL_EAGAIN;
    }
    repl__log_dir *chosen = NULL;
    int rc = choose_main(broker, &chosen, err);
    if (!rc && !broker->store)
        broker->store = chosen->store;
    return rc || !is_recovering ? rc : REPL_EAGAIN;
}

int repl__data_dirs_format(repl_node *node, const char *cluster_id, repl_error *err)
{
    const repl__broker *broker = &node->broker;
    repl_identity identity = {.size = sizeof identity};
    int rc = repl__store_format(broker->store, cluster_id, err);
    if (rc || broker->dir_count == 1 || (rc = repl__store_identity(broker->store, &identity, err)))
        return rc;
    for (size_t i = 0; !rc && i < broker->dir_count; i++)
        if (broker->dirs[i].store)
            rc = repl__store_format(broker->dirs[i].store, identity.cluster_id, err);
    for (size_t i = 0; !rc && i < broker->dir_count; i++)
        if (broker->dirs[i].store)
            repl__store_watch_health(broker->dirs[i].store);
    return rc;
}

int64_t repl__data_dirs_previous_epoch(const repl_node *node)
{
    int64_t epoch = repl__store_previous_broker_epoch(node->broker.store);
    for (size_t i = 0; i < node->broker.dir_count; i++) {
        const repl_store *store = node->broker.dirs[i].store;
        if (!store || repl__store_previous_broker_epoch(store) != epoch)
            return -1;
    }
    return epoch;
}

void repl__data_dirs_set_epoch(repl_node *node, int64_t broker_epoch)
{
    for (size_t i = 0; i < node->broker.dir_count; i++)
        if (node->broker.dirs[i].store)
            repl__store_set_broker_epoch(node->broker.dirs[i].store, broker_epoch);
}

bool repl__data_dirs_stop(repl_node *node)
{
    bool is_done = true;
    for (size_t i = 0; i < node->broker.dir_count; i++) {
        repl__log_dir *dir = &node->broker.dirs[i];
        repl_error err = REPL__ERROR_INIT;
        int rc = dir->store ? repl_store_stop(dir->store, &err) : 0;
        is_done &= rc != REPL_EAGAIN;
        if (rc == REPL_EAGAIN)
            continue;
        if (rc && !dir->fault.code && !node->fault.code)
            repl__error_copy(&node->fault, &err);
        repl_store_close(take_store(dir), NULL);
        repl_store_close(dir->unopened, NULL);
        dir->unopened = NULL;
    }
    return is_done;
}

void repl__data_dirs_free(repl_node *node)
{
    for (size_t i = 0; i < node->broker.dir_count; i++)
        repl__free(node->mem, node->broker.dirs[i].path);
    repl__free(node->mem, node->broker.dirs);
}

int repl_node_dir_at(const repl_node *node, size_t index, repl_node_dir *out, repl_error *err)
{
    if (!node)
        return repl__fail(err, REPL_EINVAL, "the node is NULL");
    if (node->halted || index >= node->broker.dir_count)
        return REPL_EEND;
    const repl__log_dir *dir = &node->broker.dirs[index];
    repl_node_dir result = {.flags = (dir->fault.code ? REPL_DIR_OFFLINE : 0U) |
                                     (repl__log_dir_is_cordoned(dir) ? REPL_DIR_CORDONED : 0U),
                            .directory_id = repl__log_dir_id(dir),
                            .partition_count =
                                dir->store ? repl__store_partition_count(dir->store) : 0,
                            .path = dir->path,
                            .fault = dir->fault.message,
                            .store = dir->store};
    return repl__struct_out(out, &result, sizeof result, err);
}
