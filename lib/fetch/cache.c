/* The session cache's handle, and the partitions that it serves. */
#include "fetch/cache_state.h"

static uint64_t topic_hash(const repl_fetch_cache *cache, repl__span name, const repl_uuid *id)
{
    uint64_t seed = cache->engine->hash_seed;
    return id ? repl__hash_bytes(seed, id, sizeof *id)
              : repl__hash_bytes(seed, name.data, name.length);
}

static bool key_matches(const repl__topic_key *key, repl__span name, const repl_uuid *id)
{
    if (id)
        return key->by_id && repl__uuid_equal(&key->id, id);
    return !key->by_id && key->name_length == name.length &&
           (!name.length || !memcmp(key->name, name.data, name.length));
}

repl__topic_key *repl__topic_key_find(const repl_fetch_cache *cache, repl__span name,
                                      const repl_uuid *id)
{
    repl__table_node *node = repl__table_find(&cache->topics, topic_hash(cache, name, id));
    for (; node; node = repl__table_find_next(node)) {
        repl__topic_key *key = REPL__OWNER(node, repl__topic_key, node);
        if (key_matches(key, name, id))
            return key;
    }
    return NULL;
}

repl__topic_key *repl__topic_key_take(repl_fetch_cache *cache, repl__span name, const repl_uuid *id)
{
    repl__topic_key *key = repl__topic_key_find(cache, name, id);
    if (key) {
        key->references++;
        return key;
    }
    const repl_allocator *mem = repl__cache_memory(cache);
    size_t name_length = id ? 0 : name.length;
    key = repl__calloc(mem, 1, sizeof *key + name_length + 1);
    if (!key)
        return NULL;
    key->references = 1;
    key->by_id = id != NULL;
    key->plausible = id || repl__topic_name_valid(name);
    key->name_length = name_length;
    if (id)
        key->id = *id;
    if (name_length)
        memcpy(key->name, name.data, name_length);
    if (repl__table_insert(&cache->topics, mem, &key->node, topic_hash(cache, name, id))) {
        repl__free(mem, key);
        return NULL;
    }
    return key;
}

void repl__topic_key_drop(repl_fetch_cache *cache, repl__topic_key *key)
{
    if (--key->references)
        return;
    repl__table_remove(&cache->topics, &key->node);
    repl__free(repl__cache_memory(cache), key);
}

static uint64_t alias_hash(const repl__topic_key *key, int32_t index)
{
    return repl__hash_number(key->node.hash, (uint32_t)index);
}

repl_fetch_partition *repl__cache_partition(const repl_fetch_cache *cache,
                                            const repl__topic_key *key, int32_t index)
{
    if (!key)
        return NULL;
    repl__table_node *node = repl__table_find(&cache->aliases, alias_hash(key, index));
    for (; node; node = repl__table_find_next(node)) {
        repl__partition_alias *alias = REPL__OWNER(node, repl__partition_alias, node);
        if (alias->key == key && alias->partition->index == index)
            return alias->partition;
    }
    return NULL;
}

static repl_fetch_partition *find_partition(const repl_fetch_cache *cache, repl__span name,
                                            const repl_uuid *id, int32_t index)
{
    return repl__cache_partition(cache, repl__topic_key_find(cache, name, id), index);
}

void *repl__fetch_cache_find(const repl_fetch_cache *cache, repl__span topic, int32_t index)
{
    const repl_fetch_partition *partition = find_partition(cache, topic, NULL, index);
    return partition ? partition->user : NULL;
}

static bool add_alias(repl_fetch_partition *partition, repl__partition_alias *alias,
                      repl__span name, const repl_uuid *id)
{
    repl_fetch_cache *cache = partition->cache;
    repl__topic_key *key = repl__topic_key_take(cache, name, id);
    if (!key)
        return false;
    if (repl__table_insert(&cache->aliases, repl__cache_memory(cache), &alias->node,
                           alias_hash(key, partition->index))) {
        repl__topic_key_drop(cache, key);
        return false;
    }
    key->partition_count++;
    alias->key = key;
    alias->partition = partition;
    return true;
}

static void remove_alias(repl_fetch_cache *cache, repl__partition_alias *alias)
{
    if (!alias->key)
        return;
    repl__table_remove(&cache->aliases, &alias->node);
    alias->key->partition_count--;
    repl__topic_key_drop(cache, alias->key);
}

static void destroy_partition(repl_fetch_partition *partition)
{
    repl_fetch_cache *cache = partition->cache;
    for (repl__link *link; (link = repl__list_pop(&partition->watchers));) {
        repl__cache_entry *entry = REPL__OWNER(link, repl__cache_entry, watcher);
        entry->partition = NULL;
        repl__cache_entry_wake(entry);
    }
    remove_alias(cache, &partition->by_name);
    remove_alias(cache, &partition->by_id);
    repl__unlink(&partition->link);
    repl__free(repl__cache_memory(cache), partition);
}

static void wake_awaiting(repl_fetch_cache *cache, const repl_fetch_partition *partition)
{
    REPL__LIST_EACH (link, &cache->awaiting) {
        repl__cache_entry *entry = REPL__OWNER(link, repl__cache_entry, watcher);
        if (entry->index == partition->index)
            repl__cache_entry_wake(entry);
    }
}

static int add_partition(repl_fetch_cache *cache, const char *topic, const repl_uuid *id,
                         int32_t index, void *user, repl_fetch_partition **out, repl_error *err)
{
    repl__span name = repl__span_of(topic);
    if (!repl__topic_name_valid(name))
        return repl__fail(err, REPL_EINVAL, "\"%s\" is not a legal topic name", topic);
    if (index < 0)
        return repl__fail(err, REPL_EINVAL, "partition %d of %s is negative", index, topic);
    if (find_partition(cache, name, NULL, index) || (id && find_partition(cache, name, id, index)))
        return repl__fail(err, REPL_EEXIST, "%s-%d is served already", topic, index);
    repl_fetch_partition *partition = repl__alloc(repl__cache_memory(cache), sizeof *partition);
    if (!partition)
        return repl__fail_memory(err);
    *partition = (repl_fetch_partition){.cache = cache, .user = user, .index = index};
    repl__list_init(&partition->watchers);
    repl__list_append(&cache->partitions, &partition->link);
    if (!add_alias(partition, &partition->by_name, name, NULL) ||
        (id && !add_alias(partition, &partition->by_id, name, id))) {
        destroy_partition(partition);
        return repl__fail_memory(err);
    }
    wake_awaiting(cache, partition);
    *out = partition;
    return 0;
}

int repl_fetch_partition_new(repl_fetch_cache *cache, const char *topic, int32_t partition,
                             const repl_uuid *topic_id, void *user, repl_fetch_partition **out,
                             repl_error *err)
{
    if (out)
        *out = NULL;
    if (!cache || !topic || !out)
        return repl__fail(err, REPL_EINVAL, "cache, topic or out is NULL");
    int rc = repl__enter(cache->engine, err);
    if (rc)
        return rc;
    const repl_uuid *id = topic_id && !repl__uuid_is_zero(topic_id) ? topic_id : NULL;
    return repl__leave(cache->engine, add_partition(cache, topic, id, partition, user, out, err));
}

void repl_fetch_partition_free(repl_fetch_partition *partition)
{
    if (!partition || repl__enter(partition->cache->engine, NULL))
        return;
    repl_engine *engine = partition->cache->engine;
    destroy_partition(partition);
    repl__leave(engine, 0);
}

const char *repl__fetch_partition_topic(const repl_fetch_partition *partition)
{
    return partition->by_name.key->name;
}

void repl__fetch_partition_changed(repl_fetch_partition *partition, uint32_t flags)
{
    REPL__LIST_EACH (link, &partition->watchers) {
        repl__cache_entry *entry = REPL__OWNER(link, repl__cache_entry, watcher);
        if (!(flags & REPL_FETCH_END_ONLY) || entry->session->fetcher.replica_id >= 0)
            repl__cache_entry_wake(entry);
    }
}

int repl_fetch_partition_changed(repl_fetch_partition *partition, uint32_t flags, repl_error *err)
{
    if (!partition || flags & ~(uint32_t)REPL_FETCH_END_ONLY)
        return repl__fail(err, REPL_EINVAL, "partition is NULL, or a flag is unknown");
    repl_engine *engine = partition->cache->engine;
    repl__enter_from_callback(engine);
    repl__fetch_partition_changed(partition, flags);
    return repl__leave(engine, 0);
}

int repl__fetch_cache_new(repl_engine *engine, const repl__fetch_source *source,
                          repl_fetch_cache **out, repl_error *err)
{
    const repl_allocator *mem = &engine->env.mem;
    repl_fetch_cache *cache = repl__handle_new(engine, sizeof *cache);
    *out = cache;
    if (!cache)
        return repl__fail_memory(err);
    cache->engine = engine;
    cache->source = *source;
    repl__list_init(&cache->partitions);
    repl__list_init(&cache->channels);
    repl__list_init(&cache->awaiting);
    repl__list_init(&cache->used);
    repl__list_init(&cache->spare_sessions);
    repl__list_init(&cache->spare_entries);
    cache->request_arena = repl__arena_on(mem);
    cache->response_arena = repl__arena_on(mem);
    /* The partition caps and fetch.max.bytes bound a response. */
    cache->response_arena.limit_bytes = SIZE_MAX / 2;
    return 0;
}

static void read_from_host(void *user, repl__fetch_read *read)
{
    repl_fetch_cache *cache = user;
    if (!read->known)
        return;
    repl__callback_begin(cache->engine);
    cache->storage.read(cache->storage.user, &read->query, &read->answer);
    repl__callback_end(cache->engine);
}

static void tell_host_current(void *user, void *partition_user, int32_t replica_id, int64_t time_ms)
{
    repl_fetch_cache *cache = user;
    if (!cache->storage.stayed_current)
        return;
    repl__callback_begin(cache->engine);
    cache->storage.stayed_current(cache->storage.user, partition_user, replica_id, time_ms);
    repl__callback_end(cache->engine);
}

int repl_fetch_cache_new(repl_engine *engine, const repl_fetch_storage *storage,
                         repl_fetch_cache **out, repl_error *err)
{
    if (out)
        *out = NULL;
    if (!engine || !storage || !out)
        return repl__fail(err, REPL_EINVAL, "engine, storage or out is NULL");
    repl_fetch_storage hooks;
    int rc =
        repl__struct_in(&hooks, sizeof hooks, storage, sizeof hooks, "repl_fetch_storage", err);
    if (rc)
        return rc;
    if (!hooks.read || hooks.flags)
        return repl__fail(err, REPL_EINVAL, "the storage has no read hook, or an unknown flag");
    rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__fetch_source source = {.read = read_from_host, .stayed_current = tell_host_current};
    rc = repl__fetch_cache_new(engine, &source, out, err);
    if (!rc) {
        (*out)->storage = hooks;
        (*out)->source.user = *out;
    }
    return repl__leave(engine, rc);
}

void repl_fetch_cache_free(repl_fetch_cache *cache)
{
    if (!cache || repl__enter(cache->engine, NULL))
        return;
    repl_engine *engine = cache->engine;
    const repl_allocator *mem = repl__cache_memory(cache);
    REPL__LIST_EACH (link, &cache->channels)
        repl__fetch_channel_destroy(REPL__OWNER(link, repl_fetch_channel, link));
    /* Partitions go before sessions, so that the storage hears of no follower. */
    REPL__LIST_EACH (link, &cache->partitions)
        destroy_partition(REPL__OWNER(link, repl_fetch_partition, link));
    REPL__LIST_EACH (link, &cache->used)
        repl__cache_session_free(REPL__OWNER(link, repl__cache_session, link));
    repl__cache_release_spares(cache);
    repl__table_release(&cache->topics, mem);
    repl__table_release(&cache->aliases, mem);
    repl__table_release(&cache->entries, mem);
    repl__table_release(&cache->sessions, mem);
    repl__arena_release(&cache->request_arena);
    repl__arena_release(&cache->response_arena);
    repl__handle_free(engine, cache);
    repl__leave(engine, 0);
}

int repl_fetch_cache_get_stats(const repl_fetch_cache *cache, repl_fetch_cache_stats *stats,
                               repl_error *err)
{
    if (!cache || !stats)
        return repl__fail(err, REPL_EINVAL, "cache or stats is NULL");
    repl_fetch_cache_stats now = cache->stats;
    now.sessions = (uint32_t)cache->sessions.count;
    return repl__struct_out(stats, &now, sizeof now, err);
}
