#include "log/index_cache.h"

#define PAGE_ENTRIES 512
/* 4 MiB at most, which indexes 2 GiB of small batches. */
#define SLOTS 1024
/* Spreads the segments over the slots: 2^64 divided by the golden ratio. */
#define SPREAD 0x9e3779b97f4a7c15U

typedef struct page {
    int64_t base_offset;
    uint32_t number, count;
    uint8_t entries[PAGE_ENTRIES][REPL__OFFSET_ENTRY_BYTES];
} page;

typedef struct repl__index_cache {
    page *slots[SLOTS];
} repl__index_cache;

void repl__index_cache_release(repl_log *log)
{
    const repl_allocator *mem = &log->engine->env.mem;
    for (size_t i = 0; log->read.index_cache && i < SLOTS; i++)
        repl__free(mem, log->read.index_cache->slots[i]);
    repl__free(mem, log->read.index_cache);
    log->read.index_cache = NULL;
}

static int load_page(repl__index *index, uint32_t number, page **slot, repl_error *err)
{
    if (!*slot && !(*slot = repl__alloc(&index->env->mem, sizeof **slot)))
        return repl__fail_memory(err);
    page *loaded = *slot;
    uint32_t first = number * PAGE_ENTRIES;
    uint32_t count = REPL__MIN(repl__index_count(index) - first, (uint32_t)PAGE_ENTRIES);
    int rc = repl__index_read(index, first, count, loaded->entries[0], err);
    loaded->base_offset = index->base_offset;
    loaded->number = number;
    loaded->count = rc ? 0 : count;
    return rc;
}

/* found stays as it is unless an entry's offset is below relative_offset. */
static int search(repl__index_cache *cache, repl__index *index, int64_t relative_offset,
                  uint8_t *found, bool *is_found, repl_error *err)
{
    size_t first_slot = (size_t)((uint64_t)index->base_offset * SPREAD >> 32);
    for (uint32_t low = 0, high = repl__index_count(index); low < high;) {
        uint32_t middle = low + (high - low) / 2;
        uint32_t number = middle / PAGE_ENTRIES;
        page **slot = &cache->slots[(first_slot + number) % SLOTS];
        if (!*slot || (*slot)->base_offset != index->base_offset || (*slot)->number != number ||
            (*slot)->count <= middle % PAGE_ENTRIES) {
            int rc = load_page(index, number, slot, err);
            if (rc)
                return rc;
        }
        const uint8_t *entry = (*slot)->entries[middle % PAGE_ENTRIES];
        if (repl__load_i32(entry) >= relative_offset) {
            high = middle;
            continue;
        }
        memcpy(found, entry, REPL__OFFSET_ENTRY_BYTES);
        *is_found = true;
        low = middle + 1;
    }
    return 0;
}

int repl__index_cache_find(repl_log *log, const repl__view *view, int64_t offset,
                           repl__anchor *place, repl_error *err)
{
    *place = repl__anchor_at_base(view->segment->base_offset);
    repl__index index;
    repl__view_index(view, REPL__OFFSET_INDEX, &index);
    if (offset <= place->base_offset || !repl__index_count(&index))
        return 0;
    repl__index_cache **cache = &log->read.index_cache;
    if (!*cache && !(*cache = repl__calloc(&log->engine->env.mem, 1, sizeof **cache)))
        return repl__fail_memory(err);
    uint8_t entry[REPL__OFFSET_ENTRY_BYTES];
    bool is_found = false;
    int rc = search(*cache, &index, offset - place->base_offset, entry, &is_found, err);
    repl__index_close(&index);
    return rc || !is_found ? rc : repl__view_go_to_entry(view, entry, place, err);
}
