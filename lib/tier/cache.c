#include "tier/cache.h"

#include "base/crc.h"

/* Read-ahead that has lain unread this long may make way for other read-ahead. */
#define UNREAD_STALE_MS 10000

typedef struct repl__cache_entry {
    repl__table_node node;
    repl__link link;
    repl__link waits;
    repl__range_cache *cache;
    repl__range range;
    repl__tier_call call;
    repl__task load;
    repl__buffer data;
    repl_error error;
    int64_t loaded_ms;
    size_t holders;
    bool findable, loading, ahead, read, verified;
    char key[];
} entry;

static repl_engine *engine_of(const repl__range_cache *cache)
{
    return cache->scheduler->engine;
}

void repl__range_cache_init(repl__range_cache *cache, repl__scheduler *scheduler)
{
    *cache = (repl__range_cache){.scheduler = scheduler};
    repl__list_init(&cache->used);
    repl__list_init(&cache->unread);
    repl__list_init(&cache->room_waits);
}

static void stop_being_ahead(entry *item)
{
    if (item->ahead)
        item->cache->ahead_bytes -= item->range.length;
    item->ahead = false;
}

static void hide(entry *item)
{
    if (item->findable)
        repl__table_remove(&item->cache->entries, &item->node);
    item->findable = false;
}

static void free_entry(entry *item)
{
    hide(item);
    stop_being_ahead(item);
    item->cache->bytes -= item->range.length;
    repl__unlink(&item->link);
    repl__task_cancel(&item->load);
    repl__call_reset(&item->call);
    repl__buffer_release(&item->data);
    repl__free(item->data.mem, item);
}

void repl__range_cache_release(repl__range_cache *cache)
{
    REPL__TABLE_EACH (node, &cache->entries)
        free_entry(REPL__OWNER(node, entry, node));
    repl__table_release(&cache->entries, &engine_of(cache)->env.mem);
}

/* Once no one needs the entry, it can be evicted. */
static void shelve(entry *item)
{
    repl__range_cache *cache = item->cache;
    if (item->holders || item->loading)
        return;
    if (item->findable)
        repl__list_append(item->read ? &cache->used : &cache->unread, &item->link);
    else
        free_entry(item);
    repl__waits_answer(engine_of(cache), &cache->room_waits);
}

static void load(repl__task *task)
{
    entry *item = REPL__OWNER(task, entry, load);
    int rc = repl__call_get(&item->call, item->key, item->range.position, item->range.length,
                            &item->data, &item->error);
    if (rc == REPL_EAGAIN)
        return;
    if (rc)
        hide(item);
    item->loading = false;
    item->loaded_ms = repl__now_ms(engine_of(item->cache));
    repl__waits_answer(engine_of(item->cache), &item->waits);
    shelve(item);
}

static uint64_t hash_of(const repl__range_cache *cache, const repl__range *range)
{
    uint64_t hash = repl__hash_bytes(engine_of(cache)->hash_seed, range->key, strlen(range->key));
    return repl__hash_number(hash, range->position);
}

static bool same_range(const repl__range *a, const repl__range *b)
{
    return a->position == b->position && a->length == b->length && strcmp(a->key, b->key) == 0;
}

static entry *find(const repl__range_cache *cache, const repl__range *range)
{
    for (repl__table_node *node = repl__table_find(&cache->entries, hash_of(cache, range)); node;
         node = repl__table_find_next(node))
        if (same_range(&REPL__OWNER(node, entry, node)->range, range))
            return REPL__OWNER(node, entry, node);
    return NULL;
}

static entry *start_load(repl__range_cache *cache, const repl__range *range)
{
    const repl_allocator *mem = &engine_of(cache)->env.mem;
    size_t key_bytes = strlen(range->key) + 1;
    entry *item = repl__calloc(mem, 1, sizeof *item + key_bytes);
    if (!item || repl__table_insert(&cache->entries, mem, &item->node, hash_of(cache, range))) {
        repl__free(mem, item);
        return NULL;
    }
    memcpy(item->key, range->key, key_bytes);
    repl__list_init(&item->waits);
    item->cache = cache;
    item->range = *range;
    item->range.key = item->key;
    item->call = repl__call_on(cache->scheduler, range->lane, &item->load);
    item->load.run = load;
    item->data = repl__buffer_on(mem);
    item->error = REPL__ERROR_INIT;
    item->findable = item->loading = true;
    cache->bytes += range->length;
    repl__task_post(engine_of(cache), &item->load);
    return item;
}

static uint64_t capacity_of(const repl__range_cache *cache)
{
    return (uint64_t)repl__setting(engine_of(cache), REPL__TIER_CACHE_BYTES);
}

/* Evicts from the list until length fits, and returns whether it does. */
static bool make_room(repl__range_cache *cache, repl__link *list, size_t length)
{
    while (cache->bytes + length > capacity_of(cache) && !repl__list_empty(list))
        free_entry(REPL__OWNER(repl__list_pop(list), entry, link));
    return cache->bytes + length <= capacity_of(cache);
}

void repl__hold_release(repl__hold *hold)
{
    entry *item = hold->entry;
    hold->entry = NULL;
    repl__wait_cancel(&hold->wait);
    if (item) {
        item->holders--;
        shelve(item);
    }
}

static int take_hold(repl__hold *hold, const repl__range *range, repl_error *err)
{
    repl__range_cache *cache = hold->cache;
    repl__hold_release(hold);
    entry *item = find(cache, range);
    if (!item && !make_room(cache, &cache->used, range->length) &&
        !make_room(cache, &cache->unread, range->length) && cache->bytes > 0) {
        repl__list_append(&cache->room_waits, &hold->wait.link);
        return REPL_EAGAIN;
    }
    if (!item && !(item = start_load(cache, range)))
        return repl__fail_memory(err);
    stop_being_ahead(item);
    repl__unlink(&item->link);
    item->holders++;
    hold->entry = item;
    return 0;
}

int repl__hold_range(repl__hold *hold, const repl__range *range, const uint8_t **data,
                     repl_error *err)
{
    if (!hold->entry || !same_range(&hold->entry->range, range)) {
        int rc = take_hold(hold, range, err);
        if (rc)
            return rc;
    }
    entry *item = hold->entry;
    if (item->loading) {
        repl__list_append(&item->waits, &hold->wait.link);
        return REPL_EAGAIN;
    }
    if (item->error.code) {
        int rc = repl__error_copy(err, &item->error);
        repl__hold_release(hold);
        return rc < 0 ? rc : REPL_EIO;
    }
    item->read = true;
    *data = item->data.data ? item->data.data : (const uint8_t *)"";
    return 0;
}

bool repl__hold_matches(repl__hold *hold, uint32_t crc)
{
    entry *item = hold->entry;
    item->verified = item->verified || repl__crc32c(0, item->data.data, item->data.length) == crc;
    return item->verified;
}

void repl__cache_forget(repl__range_cache *cache, const repl__range *range)
{
    entry *item = find(cache, range);
    if (!item || item->loading)
        return;
    hide(item);
    shelve(item);
}

void repl__cache_forget_object(repl__range_cache *cache, const char *key)
{
    REPL__TABLE_EACH (node, &cache->entries) {
        const entry *item = REPL__OWNER(node, entry, node);
        if (strcmp(item->key, key) == 0)
            repl__cache_forget(cache, &item->range);
    }
}

void repl__hold_forget(repl__hold *hold)
{
    if (hold->entry)
        repl__cache_forget(hold->cache, &hold->entry->range);
    repl__hold_release(hold);
}

void repl__cache_read_ahead(repl__range_cache *cache, const repl__range *range)
{
    if (find(cache, range) || !repl__list_empty(&cache->room_waits))
        return;
    int64_t stale_ms = repl__now_ms(engine_of(cache)) - UNREAD_STALE_MS;
    REPL__LIST_EACH (link, &cache->unread) {
        entry *oldest = REPL__OWNER(link, entry, link);
        if (oldest->loaded_ms > stale_ms)
            break;
        free_entry(oldest);
    }
    if (cache->ahead_bytes + range->length > capacity_of(cache) / 2 ||
        !make_room(cache, &cache->used, range->length))
        return;
    entry *item = start_load(cache, range);
    if (item) {
        item->ahead = true;
        cache->ahead_bytes += range->length;
    }
}
