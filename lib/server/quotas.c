/* A rate is the sum of quota.window.num samples, of which the newest is still filling. */
#include "server/quotas.h"

#define MS_PER_SECOND 1000

typedef struct rate {
    repl__table_node node;
    repl__link by_use;
    int64_t sample_start_ms; /* Of the newest. */
    size_t newest, sample_count;
    uint64_t total, samples[];
} rate;

typedef enum naming {
    LEFT_OUT,
    BY_DEFAULT,
    BY_NAME
} naming;

static int64_t sample_ms(const repl__quotas *self)
{
    return repl__setting(self->engine, REPL__QUOTA_WINDOW_SECONDS) * MS_PER_SECOND;
}

void repl__quotas_init(repl__quotas *self, repl_engine *engine)
{
    *self = (repl__quotas){.engine = engine};
    repl__list_init(&self->by_use);
}

static void forget(repl__quotas *self, rate *old)
{
    repl__table_remove(&self->rates, &old->node);
    repl__unlink(&old->by_use);
    repl__free(&self->engine->env.mem, old);
}

void repl__quotas_release(repl__quotas *self)
{
    REPL__LIST_EACH (link, &self->by_use)
        forget(self, REPL__OWNER(link, rate, by_use));
    repl__table_release(&self->rates, &self->engine->env.mem);
    repl__quotas_init(self, self->engine);
}

static void add_part(repl__quota_record *wanted, const char *type, naming how, repl__span name)
{
    if (how != LEFT_OUT)
        wanted->entity.items[wanted->entity.count++] =
            (repl__quota_entity){repl__span_of(type), how == BY_NAME ? name : (repl__span){0}};
}

static uint64_t hash_part(uint64_t seed, naming how, repl__span name)
{
    size_t length = how == LEFT_OUT ? 0 : name.length;
    return repl__hash_bytes(repl__hash_number(seed, length), name.data, length);
}

/* A default gives each user or client id a quota of its own. What is left out shares one. */
repl__quota repl__quota_find(const repl__quotas *self, const repl_meta_image *image,
                             const char *key, repl__span user, repl__span client_id)
{
    if (!client_id.data)
        client_id = repl__span_of("");
    for (int of_user = BY_NAME; of_user >= LEFT_OUT; of_user--) {
        for (int of_client = BY_NAME; of_client >= LEFT_OUT; of_client--) {
            repl__quota_entity parts[2]; /* In the image's order. */
            repl__quota_record wanted = {.entity.items = parts, .key = repl__span_of(key)};
            add_part(&wanted, REPL__ENTITY_CLIENT_ID, (naming)of_client, client_id);
            add_part(&wanted, REPL__ENTITY_USER, (naming)of_user, user);
            const repl_meta_record *entry =
                repl__entries_find(&image->state.entries, REPL__QUOTAS, &wanted);
            if (!entry)
                continue;
            uint64_t hash = repl__hash_bytes(self->engine->hash_seed, key, strlen(key));
            hash = hash_part(hash_part(hash, (naming)of_user, user), (naming)of_client, client_id);
            double value = ((const repl__quota_record *)entry->body)->value;
            return (repl__quota){value > 0 ? value : 0, hash};
        }
    }
    return (repl__quota){0};
}

/* NULL if memory runs out. */
static rate *rate_of(repl__quotas *self, uint64_t sharers, int64_t now_ms)
{
    REPL__LIST_EACH (link, &self->by_use) {
        rate *oldest = REPL__OWNER(link, rate, by_use);
        if (now_ms - oldest->sample_start_ms < (int64_t)oldest->sample_count * sample_ms(self))
            break;
        forget(self, oldest);
    }
    repl__table_node *node = repl__table_find(&self->rates, sharers);
    if (node)
        return REPL__OWNER(node, rate, node);
    const repl_allocator *mem = &self->engine->env.mem;
    size_t count = (size_t)repl__setting(self->engine, REPL__QUOTA_WINDOW_COUNT);
    rate *fresh = repl__calloc(mem, 1, sizeof *fresh + count * sizeof *fresh->samples);
    if (!fresh || repl__table_insert(&self->rates, mem, &fresh->node, sharers)) {
        repl__free(mem, fresh);
        return NULL;
    }
    fresh->sample_count = count;
    fresh->sample_start_ms = now_ms;
    return fresh;
}

static void drop_old_samples(rate *self, int64_t now_ms, int64_t each_ms)
{
    int64_t passed = (now_ms - self->sample_start_ms) / each_ms;
    self->sample_start_ms += passed * each_ms;
    for (int64_t i = 0; i < REPL__MIN(passed, (int64_t)self->sample_count); i++) {
        self->newest = (self->newest + 1) % self->sample_count;
        self->total -= self->samples[self->newest];
        self->samples[self->newest] = 0;
    }
}

static int32_t clamp(double value)
{
    return value <= 0 ? 0 : value >= INT32_MAX ? INT32_MAX : (int32_t)value;
}

int32_t repl__quota_spend(repl__quotas *self, repl__quota quota, size_t bytes)
{
    if (quota.bytes_per_second <= 0)
        return 0;
    int64_t now_ms = repl__now_ms(self->engine);
    rate *spent = rate_of(self, quota.sharers, now_ms);
    if (!spent)
        return 0;
    repl__list_append(&self->by_use, &spent->by_use);
    drop_old_samples(spent, now_ms, sample_ms(self));
    spent->samples[spent->newest] += bytes;
    spent->total += bytes;
    int64_t window_ms =
        (int64_t)(spent->sample_count - 1) * sample_ms(self) + now_ms - spent->sample_start_ms;
    return clamp((double)spent->total * MS_PER_SECOND / quota.bytes_per_second - (double)window_ms);
}

int32_t repl__quota_burst_bytes(const repl__quotas *self, repl__quota quota)
{
    int64_t seconds = (repl__setting(self->engine, REPL__QUOTA_WINDOW_COUNT) - 1) *
                      repl__setting(self->engine, REPL__QUOTA_WINDOW_SECONDS);
    return clamp(quota.bytes_per_second * (double)REPL__MAX(seconds, 1));
}
