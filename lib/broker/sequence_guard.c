#include "broker/sequence_guard.h"

#include "record/batch.h"

#define MOST_ENTRIES 65536
/* An entry must expire, since the retry that would remove it may go to another leader. It need not
 * last long: only a batch that was already in flight can get ahead of the first. */
#define LIFETIME_MS 120000

/* The key is a keyed 64-bit hash alone: a collision would cost a producer one refusal. */
typedef struct entry {
    repl__table_node node;
    repl__link link;
    int64_t seen_ms;
    int32_t sequence;
} entry;

void repl__sequence_guard_init(repl__sequence_guard *self, repl_engine *engine)
{
    *self = (repl__sequence_guard){.engine = engine};
    repl__list_init(&self->oldest_first);
}

static void drop(repl__sequence_guard *self, entry *first)
{
    repl__table_remove(&self->table, &first->node);
    repl__unlink(&first->link);
    repl__free(&self->engine->env.mem, first);
}

void repl__sequence_guard_release(repl__sequence_guard *self)
{
    REPL__LIST_EACH (link, &self->oldest_first)
        drop(self, REPL__OWNER(link, entry, link));
    repl__table_release(&self->table, &self->engine->env.mem);
}

static void drop_old(repl__sequence_guard *self, int64_t now_ms)
{
    REPL__LIST_EACH (link, &self->oldest_first) {
        entry *first = REPL__OWNER(link, entry, link);
        if (self->table.count <= MOST_ENTRIES && now_ms - first->seen_ms < LIFETIME_MS)
            return;
        drop(self, first);
    }
}

static uint64_t key_of(const repl__sequence_guard *self, repl__batch_target target,
                       const uint8_t *batch)
{
    int64_t numbers[] = {repl__batch_producer_id(batch), repl__batch_producer_epoch(batch),
                         target.index};
    uint64_t hash = repl__hash_bytes(self->engine->hash_seed, numbers, sizeof numbers);
    return repl__hash_bytes(hash, target.topic.data, target.topic.length);
}

static entry *find(const repl__sequence_guard *self, uint64_t key)
{
    repl__table_node *node = repl__table_find(&self->table, key);
    return node ? REPL__OWNER(node, entry, node) : NULL;
}

/* Sequences wrap at 2^31. */
static bool is_later(int32_t sequence, int32_t other)
{
    uint32_t distance = ((uint32_t)sequence - (uint32_t)other) & INT32_MAX;
    return distance > 0 && distance <= INT32_MAX / 2;
}

int repl__sequence_guard_admit(repl__sequence_guard *self, repl__batch_target target,
                               const uint8_t *batch)
{
    const repl_allocator *mem = &self->engine->env.mem;
    int64_t now_ms = repl__now_ms(self->engine);
    drop_old(self, now_ms);
    uint64_t key = key_of(self, target, batch);
    entry *first = find(self, key);
    if (first && is_later(repl__batch_base_sequence(batch), first->sequence))
        return REPL_EREJECTED;
    if (!first) {
        first = repl__calloc(mem, 1, sizeof *first);
        if (!first || repl__table_insert(&self->table, mem, &first->node, key)) {
            repl__free(mem, first);
            return REPL_ENOMEM;
        }
    }
    first->sequence = repl__batch_base_sequence(batch);
    first->seen_ms = now_ms;
    repl__list_append(&self->oldest_first, &first->link);
    return 0;
}

void repl__sequence_guard_forget(repl__sequence_guard *self, repl__batch_target target,
                                 const uint8_t *batch)
{
    entry *first = find(self, key_of(self, target, batch));
    if (first)
        drop(self, first);
}
