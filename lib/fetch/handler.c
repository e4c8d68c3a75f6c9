/* The set of wanted partitions. */
#include "fetch/handler_state.h"

typedef repl__handler_entry entry;

static uint64_t hash_key(const repl_fetch_handler *handler, const void *topic, size_t length,
                         int32_t partition)
{
    uint64_t seed = repl__hash_number(handler->engine->hash_seed, (uint32_t)partition);
    return repl__hash_bytes(seed, topic, length);
}

entry *repl__handler_find_name(const repl_fetch_handler *handler, repl__span topic,
                               int32_t partition)
{
    uint64_t hash = hash_key(handler, topic.data, topic.length, partition);
    for (repl__table_node *node = repl__table_find(&handler->by_name, hash); node;
         node = repl__table_find_next(node)) {
        entry *found = REPL__OWNER(node, entry, name_node);
        if (found->partition == partition && repl__span_is(topic, found->topic))
            return found;
    }
    return NULL;
}

entry *repl__handler_find_id(const repl_fetch_handler *handler, const repl_uuid *id,
                             int32_t partition)
{
    uint64_t hash = hash_key(handler, id, sizeof *id, partition);
    for (repl__table_node *node = repl__table_find(&handler->by_id, hash); node;
         node = repl__table_find_next(node)) {
        entry *found = REPL__OWNER(node, entry, id_node);
        if (found->partition == partition && repl__uuid_equal(id, &found->topic_id))
            return found;
    }
    return NULL;
}

static void unindex_name(repl_fetch_handler *handler, entry *item)
{
    if (item->has_name_node)
        repl__table_remove(&handler->by_name, &item->name_node);
    item->has_name_node = false;
}

static void unindex_id(repl_fetch_handler *handler, entry *item)
{
    if (item->has_id_node)
        repl__table_remove(&handler->by_id, &item->id_node);
    item->has_id_node = false;
}

void repl__handler_drop(repl_fetch_handler *handler, entry *item)
{
    unindex_name(handler, item);
    unindex_id(handler, item);
    repl__unlink(&item->order);
    repl__unlink(&item->dirty);
    repl__unlink(&item->suspect);
    repl__unlink(&item->owed);
    repl__free(&handler->engine->env.mem, item);
}

static void mark_dirty(repl_fetch_handler *handler, entry *item)
{
    if (!repl__linked(&item->dirty))
        repl__list_append(&handler->dirty, &item->dirty);
    repl__unlink(&item->suspect);
}

static void set_wanted(repl_fetch_handler *handler, entry *item, bool wanted)
{
    size_t without_id = repl__uuid_is_zero(&item->topic_id);
    if (wanted) {
        handler->stats.partitions++;
        handler->without_id_count += without_id;
    } else {
        handler->stats.partitions--;
        handler->without_id_count -= without_id;
    }
    item->wanted = wanted;
    item->wanted_again = wanted && item->in_session;
    item->stale = true;
    handler->set_changed = true;
    mark_dirty(handler, item);
}

/* The server still has the old entry, which stays until a request has forgotten it. */
static void supersede(repl_fetch_handler *handler, entry *old)
{
    if (old->wanted)
        set_wanted(handler, old, false);
    unindex_name(handler, old);
    /* By name, forgetting the old entry would take the new one with it. */
    handler->must_restart |= old->in_session && !handler->uses_ids;
    if (!old->in_session)
        repl__handler_drop(handler, old);
}

static entry *new_entry(repl_fetch_handler *handler, const repl_fetch_handler_want *want)
{
    const repl_allocator *mem = &handler->engine->env.mem;
    size_t length = strlen(want->topic);
    entry *item = repl__calloc(mem, 1, sizeof *item + length + 1);
    if (!item)
        return NULL;
    memcpy(item->topic, want->topic, length + 1);
    item->topic_id = want->topic_id;
    item->partition = want->partition;
    bool needs_id_node = !repl__uuid_is_zero(&want->topic_id);
    item->has_name_node =
        !repl__table_insert(&handler->by_name, mem, &item->name_node,
                            hash_key(handler, want->topic, length, item->partition));
    item->has_id_node =
        needs_id_node &&
        !repl__table_insert(&handler->by_id, mem, &item->id_node,
                            hash_key(handler, &item->topic_id, sizeof(repl_uuid), item->partition));
    if (!item->has_name_node || item->has_id_node != needs_id_node) {
        repl__handler_drop(handler, item);
        return NULL;
    }
    repl__list_append(&handler->order, &item->order);
    return item;
}

static int find_or_add(repl_fetch_handler *handler, const repl_fetch_handler_want *want,
                       entry **out, repl_error *err)
{
    entry *named = repl__handler_find_name(handler, repl__span_of(want->topic), want->partition);
    *out = named;
    if (named && repl__uuid_equal(&named->topic_id, &want->topic_id))
        return 0;
    if (!repl__topic_name_valid(repl__span_of(want->topic)))
        return repl__fail(err, REPL_EINVAL, "\"%s\" is not a topic name", want->topic);
    entry *same_id = repl__handler_find_id(handler, &want->topic_id, want->partition);
    if (same_id && same_id->wanted)
        return repl__fail(err, REPL_EINVAL, "%s has the id of %s", want->topic, same_id->topic);
    *out = new_entry(handler, want);
    if (!*out)
        return repl__fail_memory(err);
    if (same_id) {
        unindex_id(handler, same_id);
        unindex_name(handler, same_id);
        handler->must_restart = true;
    }
    if (named)
        supersede(handler, named);
    return 0;
}

static void update(repl_fetch_handler *handler, entry *item, const repl_fetch_handler_want *want)
{
    if (!item->wanted)
        set_wanted(handler, item, true);
    bool moved = item->fetch_offset != want->fetch_offset ||
                 item->current_leader_epoch != want->current_leader_epoch ||
                 item->last_fetched_epoch != want->last_fetched_epoch;
    if (moved || item->log_start_offset != want->log_start_offset ||
        item->max_bytes != want->max_bytes)
        mark_dirty(handler, item);
    item->stale |= moved;
    item->user = want->user;
    item->fetch_offset = want->fetch_offset;
    item->log_start_offset = want->log_start_offset;
    item->current_leader_epoch = want->current_leader_epoch;
    item->last_fetched_epoch = want->last_fetched_epoch;
    item->max_bytes = want->max_bytes;
}

int repl_fetch_handler_set(repl_fetch_handler *handler, const repl_fetch_handler_want *want,
                           repl_error *err)
{
    repl_fetch_handler_want local;
    int rc = repl__struct_in(&local, sizeof local, want, sizeof local, "the want", err);
    if (rc)
        return rc;
    if (!handler || !local.topic)
        return repl__fail(err, REPL_EINVAL, "the handler, want or topic is NULL");
    if (local.flags || local.partition < 0 || local.fetch_offset < 0 || local.max_bytes < 0)
        return repl__fail(err, REPL_EINVAL,
                          "the want has a flag, or a negative partition, offset or limit");
    entry *item = NULL;
    rc = find_or_add(handler, &local, &item, err);
    if (!rc)
        update(handler, item, &local);
    return rc;
}

int repl_fetch_handler_remove(repl_fetch_handler *handler, const char *topic, int32_t partition,
                              repl_error *err)
{
    if (!handler || !topic)
        return repl__fail(err, REPL_EINVAL, "the handler or topic is NULL");
    entry *item = repl__handler_find_name(handler, repl__span_of(topic), partition);
    if (!item || !item->wanted)
        return repl__fail(err, REPL_ENOTFOUND, "%s-%d is not being fetched", topic, partition);
    set_wanted(handler, item, false);
    if (!item->in_session)
        repl__handler_drop(handler, item);
    return 0;
}

int32_t repl_fetch_handler_max_version(const repl_fetch_handler *handler)
{
    return handler && handler->without_id_count ? REPL__FETCH_TOPIC_IDS_SINCE - 1
                                                : repl__fetch_api.max_version;
}

void repl__fetch_handler_await_commits(repl_fetch_handler *handler)
{
    handler->awaits_commits = true;
}

size_t repl__fetch_handler_count(const repl_fetch_handler *handler)
{
    return (size_t)handler->stats.partitions;
}

int repl_fetch_handler_get_stats(const repl_fetch_handler *handler, repl_fetch_handler_stats *stats,
                                 repl_error *err)
{
    if (!handler)
        return repl__fail(err, REPL_EINVAL, "the handler is NULL");
    return repl__struct_out(stats, &handler->stats, sizeof handler->stats, err);
}

int repl_fetch_handler_new(repl_engine *engine, repl_fetch_handler **out, repl_error *err)
{
    if (!engine || !out)
        return repl__fail(err, REPL_EINVAL, "engine or out is NULL");
    repl_fetch_handler *handler = repl__handle_new(engine, sizeof *handler);
    *out = handler;
    if (!handler)
        return repl__fail_memory(err);
    handler->engine = engine;
    handler->stats.size = sizeof handler->stats;
    handler->arena = repl__arena_on(&engine->env.mem);
    handler->arena.limit_bytes =
        REPL__MAX(REPL__ARENA_LIMIT_BYTES, (size_t)repl__setting(engine, REPL__RESPONSE_MAX_BYTES));
    handler->frame = repl__buffer_on(&engine->env.mem);
    repl__list_init(&handler->order);
    repl__list_init(&handler->dirty);
    repl__list_init(&handler->suspects);
    repl__list_init(&handler->owed);
    return 0;
}

void repl_fetch_handler_free(repl_fetch_handler *handler)
{
    if (!handler)
        return;
    const repl_allocator *mem = &handler->engine->env.mem;
    REPL__LIST_EACH (link, &handler->order)
        repl__free(mem, REPL__OWNER(link, entry, order));
    repl__table_release(&handler->by_name, mem);
    repl__table_release(&handler->by_id, mem);
    repl__arena_release(&handler->arena);
    repl__buffer_release(&handler->frame);
    repl__handle_free(handler->engine, handler);
}
