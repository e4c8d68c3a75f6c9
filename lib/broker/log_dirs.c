#include "broker/log_dirs.h"

#include <stdio.h>

#include "base/fs.h"
#include "controller/brokers.h"
#include "store/store.h"

bool repl__log_dir_is_online(const repl__log_dir *dir)
{
    return dir->store && !repl__store_failure(dir->store, NULL);
}

static const char *cordons_of(const repl__broker *broker)
{
    char id[16];
    (void)snprintf(id, sizeof id, "%d", broker->id);
    const char *name = repl__setting_row_of(REPL__CORDONED_LOG_DIRS)->name;
    const char *list =
        broker->image ? repl_meta_image_config(broker->image, REPL_META_RESOURCE_BROKER, id, name)
                      : NULL;
    return list ? list : repl__setting_text(broker->engine, REPL__CORDONED_LOG_DIRS);
}

static bool is_named(const repl__log_dir *dir, repl__span item)
{
    char path[REPL__PATH_BYTES];
    (void)snprintf(path, sizeof path, "%.*s", (int)REPL__MIN(item.length, sizeof path), item.data);
    return repl__span_is(item, "*") ||
           (item.length && repl__path_same(&dir->broker->engine->env, path, dir->path));
}

bool repl__log_dir_is_cordoned(const repl__log_dir *dir)
{
    repl__span item;
    for (repl__span rest = repl__span_of(cordons_of(dir->broker)); repl__next_item(&rest, &item);)
        if (is_named(dir, item))
            return true;
    return false;
}

int repl__log_dirs_check_cordons(const repl__broker *broker, repl__span list, repl_error *err)
{
    for (repl__span item; repl__next_item(&list, &item);) {
        bool is_known = !item.length;
        for (size_t i = 0; !is_known && i < broker->dir_count; i++)
            is_known = is_named(&broker->dirs[i], item);
        if (!is_known)
            return repl__fail(err, REPL_EINVAL,
                              "cordoned.log.dirs has \"%.*s\": expected * or one of log.dirs",
                              (int)item.length, item.data);
    }
    return 0;
}

repl_uuid repl__log_dir_id(const repl__log_dir *dir)
{
    repl_identity identity = {.size = sizeof identity};
    if (dir->store)
        (void)repl__store_identity(dir->store, &identity, NULL);
    return identity.directory_id;
}

void repl__log_dir_fail(repl__log_dir *dir, const repl_error *cause)
{
    if (dir->fault.code)
        return;
    dir->fault = *cause;
    repl__say(dir->broker->engine, REPL_LEVEL_ERROR, "%s is offline until the next start: %s",
              dir->path, cause->message);
}

size_t repl__log_dirs_offline(const repl__broker *broker)
{
    size_t count = 0;
    for (size_t i = 0; i < broker->dir_count; i++)
        count += !repl__log_dir_is_online(&broker->dirs[i]);
    return count;
}

repl__log_dir *repl__log_dir_with_id(const repl__broker *broker, const repl_uuid *id)
{
    for (size_t i = 0; i < broker->dir_count; i++) {
        repl_uuid own = repl__log_dir_id(&broker->dirs[i]);
        if (repl__log_dir_is_online(&broker->dirs[i]) && repl__uuid_equal(&own, id))
            return &broker->dirs[i];
    }
    return NULL;
}

void repl__log_dirs_list(void *owner, repl__arena *arena, repl__directory_lists *lists)
{
    const repl__broker *broker = owner;
    repl_uuid *ids = repl__arena_alloc(arena, 3 * broker->dir_count, sizeof *ids);
    if (!ids)
        return;
    *lists = (repl__directory_lists){
        {ids, 0}, {ids + broker->dir_count, 0}, {ids + 2 * broker->dir_count, 0}};
    for (size_t i = 0; i < broker->dir_count; i++) {
        const repl__log_dir *dir = &broker->dirs[i];
        repl__uuid_array *list = repl__log_dir_is_online(dir) ? &lists->online : &lists->offline;
        repl_uuid id = repl__log_dir_id(dir);
        if (repl__uuid_is_zero(&id))
            continue;
        list->items[list->count++] = id;
        if (list == &lists->online && repl__log_dir_is_cordoned(dir))
            lists->cordoned.items[lists->cordoned.count++] = id;
    }
}

int repl__log_dirs_partition_at(const repl__broker *broker, size_t index,
                                repl_store_partition *stored, repl_error *err)
{
    for (size_t i = 0; i < broker->dir_count; i++) {
        const repl_store *store = broker->dirs[i].store;
        size_t count = store ? repl__store_partition_count(store) : 0;
        if (index < count)
            return repl_store_partition_at(store, index, stored, err);
        index -= count;
    }
    return REPL_EEND;
}

static repl__log_dir *holder_of(const repl__broker *broker, const char *topic, int32_t partition)
{
    repl_log *log = NULL;
    for (size_t i = 0; i < broker->dir_count; i++)
        if (broker->dirs[i].store &&
            !repl_store_get(broker->dirs[i].store, topic, partition, &log, NULL))
            return &broker->dirs[i];
    return NULL;
}

int repl__log_dirs_get(const repl__broker *broker, const char *topic, int32_t partition,
                       repl_log **log, repl_error *err)
{
    const repl__log_dir *dir = holder_of(broker, topic, partition);
    return repl_store_get(dir ? dir->store : broker->store, topic, partition, log, err);
}

/* As Kafka does, the one with the fewest logs; a cordoned one only if all are. */
static repl__log_dir *emptiest(const repl__broker *broker)
{
    repl__log_dir *best = NULL;
    size_t best_load = SIZE_MAX;
    for (size_t i = 0; i < broker->dir_count; i++) {
        repl__log_dir *dir = &broker->dirs[i];
        if (!repl__log_dir_is_online(dir))
            continue;
        size_t load = repl__store_partition_count(dir->store) +
                      (repl__log_dir_is_cordoned(dir) ? SIZE_MAX / 2 : 0);
        if (load < best_load) {
            best = dir;
            best_load = load;
        }
    }
    return best;
}

static repl__log_dir *choose_dir(const repl__partition *partition)
{
    const repl__topic *topic = partition->topic;
    const repl__broker *broker = topic->broker;
    repl_uuid recorded = {{0}};
    if (broker->dir_count == 1)
        return broker->dirs;
    (void)repl_meta_image_directory(broker->image, &topic->id, partition->index, broker->id,
                                    &recorded);
    repl__log_dir *dir = holder_of(broker, topic->name, partition->index);
    if (dir || (dir = repl__log_dir_with_id(broker, &recorded)))
        return dir;
    if (!repl__uuid_equal(&recorded, &repl__unassigned_directory) && repl__log_dirs_offline(broker))
        return NULL;
    return partition->dir && repl__log_dir_is_online(partition->dir) ? partition->dir
                                                                     : emptiest(broker);
}

int repl__log_dirs_open_log(repl__partition *partition, repl_error *err)
{
    const repl__topic *topic = partition->topic;
    repl__log_dir *dir = choose_dir(partition);
    if (!dir)
        return repl__fail(err, REPL_EOFFLINE,
                          "no new log is made, since a directory that is offline may hold it");
    partition->dir = dir;
    return repl_store_add(dir->store, topic->name, partition->index, &topic->id, &partition->log,
                          err);
}

int repl__log_dir_remove(const repl__log_dir *dir, const char *topic, int32_t partition,
                         uint32_t flags, repl_error *err)
{
    int rc = repl_store_remove(dir->store, topic, partition, flags, err);
    if (rc != REPL_EIO || dir->broker->dir_count == 1)
        return rc;
    repl__store_probe(dir->store);
    return 0;
}
