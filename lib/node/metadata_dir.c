#include "node/metadata_dir.h"

#include "base/text.h"
#include "store/store.h"

static int check_identity(const char *path, const repl_identity *found, const repl_identity *data,
                          repl_error *err)
{
    if (found->node_id == data->node_id && !strcmp(found->cluster_id, data->cluster_id))
        return 0;
    return repl__fail(err, REPL_EEXIST,
                      "metadata.log.dir %s belongs to node %d of cluster %s, and the data "
                      "directory to node %d of cluster %s",
                      path, found->node_id, found->cluster_id, data->node_id, data->cluster_id);
}

static int open_separate(repl__metadata_dir *dir, repl_engine *engine, const repl_identity *data,
                         bool may_format, repl_error *err)
{
    repl_identity found = {.size = sizeof found};
    int rc = repl_identity_read(engine, dir->path, &found, err);
    if (rc)
        return rc;
    bool is_formatted = found.flags & REPL_IDENTITY_FORMATTED;
    if (!is_formatted && !may_format)
        return repl__fail(err, REPL_ENOTFOUND,
                          "metadata.log.dir %s has no meta.properties, although the data directory "
                          "has partitions; is its disk mounted?",
                          dir->path);
    rc = is_formatted ? check_identity(dir->path, &found, data, err)
                      : repl__fs_make_dirs(&engine->env, dir->path, err);
    if (rc || (rc = repl__dir_lock_take(&dir->lock, &engine->env, dir->path, err)))
        return rc;
    if (!is_formatted)
        found = *data;
    if (!is_formatted || repl__uuid_is_zero(&found.directory_id)) {
        repl__random_uuid(engine, &found.directory_id);
        rc = repl__identity_write(&engine->env, dir->path, &found, err);
    }
    dir->directory_id = found.directory_id;
    return rc;
}

int repl__metadata_dir_open(repl__metadata_dir *dir, repl_engine *engine, const repl_store *store,
                            bool may_format, repl_error *err)
{
    const char *wanted = repl__setting_text(engine, REPL__METADATA_LOG_DIR);
    const char *data_path = repl__store_path(store);
    bool is_separate = wanted[0] && !repl__path_same(&engine->env, wanted, data_path);
    dir->path = repl__path_keep(&engine->env, is_separate ? wanted : data_path);
    if (!dir->path)
        return repl__fail_memory(err);
    repl_identity data = {.size = sizeof data};
    int rc = repl__store_identity(store, &data, err);
    dir->directory_id = data.directory_id;
    return rc || !is_separate ? rc : open_separate(dir, engine, &data, may_format, err);
}

void repl__metadata_dir_close(repl__metadata_dir *dir, repl_engine *engine)
{
    repl__dir_lock_release(&dir->lock, &engine->env, false);
    repl__free(&engine->env.mem, dir->path);
    dir->path = NULL;
}
