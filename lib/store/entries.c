/* The partitions of a store: finding, listing and creating them. */
#include <inttypes.h>

#include "store/state.h"

static void log_closed(repl__store_entry *entry)
{
    repl_store *store = entry->store;
    store->open_logs--;
    repl__task_post(store->engine, &store->advance);
    if (entry->removal) {
        repl__log_unwatch(&entry->watcher);
        repl__store_removal_resume(entry->removal);
        repl__free(repl__store_mem(store), entry);
        return;
    }
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl__log_close_result(entry->log, &cause);
    store->unfit |= rc != 0;
    if (!rc)
        repl__store_entry_refresh(entry, REPL__ALL_OFFSET_FILES);
    else if (store->opened && !store->stop_fault.code)
        repl__error_copy(&store->stop_fault, &cause);
    repl__log_unwatch(&entry->watcher);
    entry->log = NULL;
}

static void log_changed(repl__log_watcher *watcher, repl_log *log, uint32_t changes)
{
    repl__store_entry *entry = REPL__OWNER(watcher, repl__store_entry, watcher);
    repl_store *store = entry->store;
    if (changes & REPL__LOG_CLOSED) {
        log_closed(entry);
        return;
    }
    if (!entry->loaded && changes & (REPL__LOG_LOAD_STEP | REPL__LOG_READY | REPL__LOG_OFFLINE)) {
        entry->stepped = true;
        entry->loaded = changes & REPL__LOG_READY && repl_log_status(log, NULL) == 0;
        entry->loaded_start = repl__log_offsets_of(log)->start;
        entry->loaded_end = repl__log_offsets_of(log)->end;
        repl__store_watermark_loaded(entry);
        if (entry->loaded && store->stage == REPL__STORE_OPEN)
            repl__store_checkpoints_list(store);
        repl__task_post(store->engine, &store->advance);
    }
    if (changes & REPL__LOG_OFFLINE)
        repl__store_probe(store);
    repl__store_watermark_changed(entry, changes);
    repl__store_checkpoints_schedule(store, changes);
}

/* Also makes room for it in store->entries. */
repl__store_entry *repl__store_entry_new(repl_store *store, const char *dir_name,
                                         const repl__partition_name *name)
{
    const repl_allocator *mem = repl__store_mem(store);
    if (repl__grow(mem, &store->entries, &store->entry_capacity, store->entry_count + 1,
                   sizeof *store->entries))
        return NULL;
    size_t name_bytes = strlen(dir_name) + 1;
    repl__store_entry *entry =
        repl__calloc(mem, 1, sizeof *entry + name_bytes + name->topic.length + 1);
    if (!entry)
        return NULL;
    memcpy(entry->name, dir_name, name_bytes);
    memcpy(entry->name + name_bytes, name->topic.data, name->topic.length);
    entry->topic = (repl__span){entry->name + name_bytes, name->topic.length};
    entry->partition = name->partition;
    entry->future = name->use == REPL__PARTITION_FUTURE;
    entry->store = store;
    for (int file = 0; file < REPL__OFFSET_FILE_COUNT; file++)
        entry->offsets[file] = -1;
    return entry;
}

int repl__store_entry_make_log(repl__store_entry *entry, repl__log_options options, repl_error *err)
{
    repl_store *store = entry->store;
    options.owned = options.has_parent = true;
    options.budget = entry->future ? NULL : &store->budget;
    options.journal = entry->future ? NULL : &store->journal;
    options.recovery_point = entry->offsets[REPL__RECOVERY_POINTS];
    options.start_offset = entry->offsets[REPL__START_OFFSETS];
    options.watermark = entry->offsets[REPL__WATERMARKS];
    options.first_dirty_offset = entry->offsets[REPL__DIRTY_OFFSETS];
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, store->path, err, "%s", entry->name);
    if (!rc)
        rc = repl__log_new(store->engine, path, &options, &entry->log, err);
    if (rc)
        return rc;
    store->open_logs++;
    repl__log_replace_settings(entry->log, &(repl__overrides){.node = store->settings});
    if (store->controls_watermarks)
        repl__log_control_watermark(entry->log);
    if (store->lent)
        repl__log_lend(entry->log);
    entry->watcher.changed = log_changed;
    entry->watcher.mask = REPL__LOG_WATERMARK | REPL__LOG_START | REPL__LOG_DURABLE |
                          REPL__LOG_TRUNCATED | REPL__LOG_READY | REPL__LOG_OFFLINE |
                          REPL__LOG_CLOSED | REPL__LOG_LOAD_STEP;
    repl__log_watch(entry->log, &entry->watcher);
    if (entry->future || repl__store_recovers_only(store))
        return repl_log_set(entry->log, "cleanup.policy", "", err);
    return 0;
}

static int compare_entries(const void *left, const void *right)
{
    const repl__store_entry *a = *(repl__store_entry *const *)left;
    const repl__store_entry *b = *(repl__store_entry *const *)right;
    if (a->future != b->future)
        return a->future ? 1 : -1;
    return repl__partition_compare(a->topic, a->partition, b->topic, b->partition);
}

void repl__store_sort_entries(repl_store *store)
{
    repl__sort(store->entries, store->entry_count, sizeof *store->entries, compare_entries);
}

repl__store_entry *repl__store_find(const repl_store *store, repl__span topic, int32_t partition,
                                    size_t *index)
{
    size_t low = 0;
    size_t high = store->served_count;
    repl__store_entry *found = NULL;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        repl__store_entry *entry = store->entries[middle];
        int order = repl__partition_compare(entry->topic, entry->partition, topic, partition);
        if (order == 0)
            found = entry;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (index)
        *index = low;
    return found;
}

static const repl_uuid *topic_id_of(const repl__store_entry *entry)
{
    const repl_uuid *id = repl__log_topic_id(entry->log);
    return repl__uuid_is_zero(id) ? &entry->new_topic_id : id;
}

static void choose_topic_id(repl_store *store, repl__span topic, repl_uuid *id)
{
    size_t index;
    repl__store_find(store, topic, 0, &index);
    for (; index < store->served_count; index++) {
        const repl__store_entry *sibling = store->entries[index];
        if (!repl__span_is(topic, sibling->topic.data))
            break;
        *id = *topic_id_of(sibling);
        if (!repl__uuid_is_zero(id))
            return;
    }
    repl__random_uuid(store->engine, id);
}

static int match_topic_id(repl__store_entry *entry, const repl_uuid *wanted, repl_error *err)
{
    const repl_uuid *id = topic_id_of(entry);
    if (!wanted || repl__uuid_equal(id, wanted))
        return 0;
    if (repl__uuid_is_zero(id)) {
        if (entry->loaded)
            repl__log_set_topic_id(entry->log, wanted);
        return 0;
    }
    char has[REPL_UUID_TEXT_SIZE];
    char asked[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(id, has);
    repl_uuid_format(wanted, asked);
    return repl__fail(err, REPL_EEXIST, "%s has topic id %s, not %s", repl__log_path(entry->log),
                      has, asked);
}

/* A new log must meet neither the files nor the checkpointed offsets of an earlier one. */
static int check_names_are_free(repl_store *store, repl_error *err)
{
    int rc = repl__store_failure(store, err);
    if (rc || (rc = repl__store_retry_removals(store, err)))
        return rc;
    repl__store_checkpoints *checkpoints = &store->checkpoints;
    if (checkpoints->stale && !checkpoints->writing) {
        repl__store_checkpoints_request(store, REPL__ALL_OFFSET_FILES);
        rc = checkpoints->code;
        checkpoints->code = 0;
        if (rc)
            return repl__error_copy(err, &checkpoints->job.error);
    }
    if (store->pending_removals || checkpoints->stale || checkpoints->writing_stale)
        return repl__fail(err, REPL_EAGAIN, "%s is still removing partitions", store->path);
    return 0;
}

static int create(repl_store *store, const repl__partition_name *name, const repl_uuid *topic_id,
                  repl__store_entry **out, repl_error *err)
{
    char dir_name[REPL__NAME_BYTES];
    if (!repl__partition_name_format(dir_name, name, NULL))
        return repl__fail(err, REPL_EINVAL, "the topic's name is too long for partition %" PRId32,
                          name->partition);
    int rc = check_names_are_free(store, err);
    if (rc)
        return rc;
    repl__store_entry *entry = repl__store_entry_new(store, dir_name, name);
    if (!entry)
        return repl__fail_memory(err);
    if (topic_id)
        entry->new_topic_id = *topic_id;
    else
        choose_topic_id(store, name->topic, &entry->new_topic_id);
    repl__log_options options = REPL__LOG_OPTIONS_INIT;
    options.create = true;
    /* A node makes a lost empty partition again, so a large topic need not sync each name. */
    options.defers_name = store->lent;
    options.topic_id = entry->new_topic_id;
    rc = repl__store_entry_make_log(entry, options, err);
    if (rc) {
        repl__free(repl__store_mem(store), entry);
        return rc;
    }
    size_t index;
    repl__store_find(store, name->topic, name->partition, &index);
    memmove(store->entries + index + 1, store->entries + index,
            (store->entry_count - index) * sizeof *store->entries);
    store->entries[index] = *out = entry;
    store->entry_count++;
    store->served_count++;
    repl__settle(store->engine);
    rc = repl_log_status(entry->log, err);
    return rc == REPL_EAGAIN ? 0 : rc;
}

static int add(repl_store *store, const char *topic, int32_t partition, const repl_uuid *topic_id,
               repl_log **log, repl_error *err)
{
    int rc = repl__store_check_writable(store, err);
    if (rc)
        return rc;
    repl__partition_name name = {.topic = repl__span_of(topic), .partition = partition};
    if (!repl__topic_name_valid(name.topic))
        return repl__fail(err, REPL_EINVAL,
                          "a topic's name is 1 to 249 letters, digits, '.', '_' and '-'");
    if (partition < 0 || repl__span_is(name.topic, REPL__METADATA_TOPIC))
        return repl__fail(err, REPL_EINVAL, "a store cannot hold partition %" PRId32 " of %s",
                          partition, topic);
    if (topic_id && repl__uuid_is_zero(topic_id))
        topic_id = NULL;
    repl__store_entry *entry = repl__store_find(store, name.topic, partition, NULL);
    if (entry && repl__log_retry_load(entry->log))
        repl__settle(store->engine);
    if (!entry && (rc = repl__store_check_owner(store, err)))
        return rc;
    rc = entry ? match_topic_id(entry, topic_id, err) : create(store, &name, topic_id, &entry, err);
    if (!rc)
        *log = entry->log;
    return rc;
}

int repl_store_add(repl_store *store, const char *topic, int32_t partition,
                   const repl_uuid *topic_id, repl_log **log, repl_error *err)
{
    if (log)
        *log = NULL;
    if (!store || !topic || !log)
        return repl__fail(err, REPL_EINVAL, "the store, topic and log must not be NULL");
    int rc = repl__enter(store->engine, err);
    if (rc)
        return rc;
    while ((rc = add(store, topic, partition, topic_id, log, err)) == REPL_EAGAIN &&
           repl__settle(store->engine))
        continue;
    return repl__leave(store->engine, rc);
}

int repl_store_get(const repl_store *store, const char *topic, int32_t partition, repl_log **log,
                   repl_error *err)
{
    if (!topic || !log)
        return repl__fail(err, REPL_EINVAL, "the topic and log must not be NULL");
    *log = NULL;
    int rc = repl_store_status(store, err);
    if (rc)
        return rc;
    const repl__store_entry *entry = repl__store_find(store, repl__span_of(topic), partition, NULL);
    if (!entry)
        return repl__fail(err, REPL_ENOTFOUND, "%s has no partition %s-%" PRId32, store->path,
                          topic, partition);
    *log = entry->log;
    return 0;
}

size_t repl__store_partition_count(const repl_store *store)
{
    return store->opened && !store->stop_wanted ? store->served_count : 0;
}

int repl_store_partition_at(const repl_store *store, size_t index, repl_store_partition *partition,
                            repl_error *err)
{
    int rc = repl_store_status(store, err);
    if (rc)
        return rc;
    if (index >= store->served_count)
        return REPL_EEND;
    const repl__store_entry *entry = store->entries[index];
    const repl_store_partition local = {.partition = entry->partition,
                                        .topic_id = *topic_id_of(entry),
                                        .cut_bytes = repl__log_progress_of(entry->log)->bytes_cut,
                                        .topic = entry->topic.data,
                                        .log = entry->log};
    return repl__struct_out(partition, &local, sizeof local, err);
}
