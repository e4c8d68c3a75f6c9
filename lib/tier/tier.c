/* The tier's handle: opening, closing, and finding its partitions. */
#include "tier/state.h"

#define KNOWN_FLAGS (REPL_TIER_READ_ONLY | REPL_TIER_CREATE)

static void raise_ready(repl__task *task)
{
    repl_tier *tier = REPL__OWNER(task, repl_tier, wake);
    repl__event_raise(tier->engine, &tier->ready, REPL_EVENT_TIER_READY, tier);
}

static void free_if_drained(repl__task *task)
{
    repl_tier *tier = REPL__OWNER(task, repl_tier, free_when_drained);
    if (!repl__scheduler_drained(&tier->scheduler))
        return;
    const repl_allocator *mem = repl__tier_memory(tier);
    repl__scheduler_release(&tier->scheduler);
    repl__free(mem, tier->directory.root);
    repl__free(mem, tier->partitions);
    repl__handle_free(tier->engine, tier);
}

void repl__tier_close_if_unused(repl_tier *tier)
{
    if (!tier->scheduler.stopped || !repl__list_empty(&tier->logs))
        return;
    repl__purges_release(tier);
    repl__call_reset(&tier->scan_call);
    repl__access_release(tier);
    repl__readings_release(tier);
    repl__range_cache_release(&tier->cache);
    repl__timer_stop(tier->engine, &tier->copy_quota_timer);
    repl__task_cancel(&tier->wake);
    repl__event_cancel(&tier->ready);
    tier->scheduler.on_drained = &tier->free_when_drained;
    repl__task_post(tier->engine, &tier->free_when_drained);
}

static int take_hooks(const repl_tier_hooks *given, repl_tier_hooks *hooks, repl_error *err)
{
    int rc = repl__struct_in(hooks, sizeof *hooks, given, sizeof *hooks, "repl_tier_hooks", err);
    if (rc)
        return rc;
    if (hooks->flags & ~(uint32_t)REPL_TIER_HOOKS_IF_ABSENT)
        return repl__fail(err, REPL_EINVAL, "repl_tier_hooks has an unknown flag");
    if (!hooks->put_object || !hooks->get_object || !hooks->list_objects || !hooks->remove_object)
        return repl__fail(err, REPL_EINVAL, "repl_tier_hooks lacks a required hook");
    return 0;
}

static int take_options(const repl_tier_options *given, repl_tier_options *options,
                        repl_tier_hooks *hooks, repl_error *err)
{
    int rc =
        repl__struct_in(options, sizeof *options, given, sizeof *options, "repl_tier_options", err);
    if (rc)
        return rc;
    if (options->flags & ~(uint32_t)KNOWN_FLAGS)
        return repl__fail(err, REPL_EINVAL, "repl_tier_options has an unknown flag");
    if (!options->hooks == !options->directory || (options->directory && !*options->directory))
        return repl__fail(err, REPL_EINVAL, "a tier needs either hooks or a directory");
    if (options->owner && (rc = repl__owner_check(options->owner, err)))
        return rc;
    return options->hooks ? take_hooks(options->hooks, hooks, err) : 0;
}

static int open_tier(repl_engine *engine, const repl_tier_options *given, repl_tier **out,
                     repl_error *err)
{
    repl_tier_options options;
    repl_tier_hooks hooks;
    int rc = take_options(given, &options, &hooks, err);
    if (!rc && options.directory && options.flags & REPL_TIER_CREATE)
        rc = repl__fs_make_dirs(&engine->env, options.directory, err);
    if (rc)
        return rc;
    const repl_allocator *mem = &engine->env.mem;
    repl_tier *tier = repl__handle_new(engine, sizeof *tier);
    char *root = options.directory ? repl__path_keep(&engine->env, options.directory) : NULL;
    if (!tier || (options.directory && !root)) {
        repl__handle_free(engine, tier);
        repl__free(mem, root);
        return repl__fail_memory(err);
    }
    tier->engine = engine;
    tier->flags = options.flags;
    if (options.owner)
        memcpy(tier->owner, options.owner, strlen(options.owner));
    tier->directory = (repl__directory_store){
        .engine = engine, .root = root, .read_only = options.flags & REPL_TIER_READ_ONLY};
    if (root)
        hooks = repl__directory_hooks(&tier->directory);
    /* A job cannot be called back, so a deadline would only double the work of a slow disk. */
    repl__scheduler_init(&tier->scheduler, engine, &hooks, !root);
    repl__range_cache_init(&tier->cache, &tier->scheduler);
    repl__access_init(tier);
    repl__uploads_init(tier);
    repl__readings_init(tier);
    repl__list_init(&tier->logs);
    repl__purges_init(tier);
    repl__tails_init(tier);
    tier->wake.run = raise_ready;
    tier->free_when_drained.run = free_if_drained;
    tier->check_wait.waiter = tier->scan_wait.waiter = &tier->wake;
    tier->scan_call = repl__call_on(&tier->scheduler, REPL__LANE_CATALOG, &tier->wake);
    *out = tier;
    return 0;
}

int repl_tier_open(repl_engine *engine, const repl_tier_options *options, repl_tier **out,
                   repl_error *err)
{
    if (!out)
        return repl__fail(err, REPL_EINVAL, "out is NULL");
    *out = NULL;
    int rc = repl__enter(engine, err);
    return rc ? rc : repl__leave(engine, open_tier(engine, options, out, err));
}

void repl_tier_close(repl_tier *tier)
{
    if (!tier || repl__enter(tier->engine, NULL))
        return;
    repl__tails_stop(tier);
    tier->scheduler.stopped = true;
    repl__tier_close_if_unused(tier);
    repl__leave(tier->engine, 0);
}

repl__scheduler *repl__tier_scheduler(repl_tier *tier)
{
    return &tier->scheduler;
}

int repl__tier_set_owner(repl_tier *tier, const char *owner, repl_error *err)
{
    int rc = *tier->owner ? 0 : repl__owner_check(owner, err);
    if (rc || *tier->owner)
        return rc;
    memcpy(tier->owner, owner, strlen(owner));
    REPL__LIST_EACH (link, &tier->logs)
        repl__tier_reconfigure(REPL__OWNER(link, repl_tier_log, link));
    return 0;
}

void repl__tier_set_source(repl_tier *tier, const char *cluster_id)
{
    tier->is_mirror = true;
    if (!repl__owner_check(cluster_id, NULL))
        memcpy(tier->source, cluster_id, strlen(cluster_id) + 1);
}

static int check_tier(repl_tier *tier, repl_error *err)
{
    repl__place place;
    int rc = repl__access_read(tier, &tier->check_wait, &place, err);
    if (rc || (rc = repl__access_check_owner(tier, err)))
        return rc;
    repl__purges_resume(tier);
    return 0;
}

static int enter_tier(const repl_tier *tier, repl_error *err)
{
    return tier ? repl__enter(tier->engine, err) : repl__fail(err, REPL_EINVAL, "the tier is NULL");
}

int repl_tier_check(repl_tier *tier, repl_error *err)
{
    int rc = enter_tier(tier, err);
    if (rc)
        return rc;
    while ((rc = check_tier(tier, err)) == REPL_EAGAIN && repl__settle(tier->engine))
        continue;
    return repl__leave(tier->engine, rc);
}

static int note_partition(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length;
    repl_tier *tier = context;
    const repl__place *found = &tier->access.found;
    repl__place place;
    if (!repl__key_place(key, &place) || repl__uuid_is_zero(&place.name.topic_id) ||
        (place.layout == REPL_TIER_LAYOUT_LOCAL) != (found->layout == REPL_TIER_LAYOUT_LOCAL))
        return 0;
    size_t low = 0;
    for (size_t high = tier->partition_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = repl__partition_order(&tier->partitions[middle], &place.name);
        if (!order)
            return 0;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (repl__grow(repl__tier_memory(tier), &tier->partitions, &tier->partition_capacity,
                   tier->partition_count + 1, sizeof place.name))
        return repl__fail_memory(err);
    memmove(tier->partitions + low + 1, tier->partitions + low,
            (tier->partition_count++ - low) * sizeof place.name);
    tier->partitions[low] = place.name;
    return 0;
}

static int scan_tier(repl_tier *tier, repl_error *err)
{
    if (!repl__call_busy(&tier->scan_call)) {
        repl__place place;
        tier->partition_count = 0;
        int rc = repl__access_read(tier, &tier->scan_wait, &place, err);
        if (rc || !tier->access.settled)
            return rc;
    }
    return repl__call_list(&tier->scan_call, "", "", note_partition, tier, err);
}

int repl_tier_scan(repl_tier *tier, size_t *count, repl_error *err)
{
    int rc = enter_tier(tier, err);
    if (rc)
        return rc;
    while ((rc = scan_tier(tier, err)) == REPL_EAGAIN && repl__settle(tier->engine))
        continue;
    if (rc && rc != REPL_EAGAIN)
        tier->partition_count = 0;
    if (count)
        *count = rc ? 0 : tier->partition_count;
    return repl__leave(tier->engine, rc);
}

int repl_tier_partition_at(const repl_tier *tier, size_t index, repl_tier_partition *partition,
                           repl_error *err)
{
    if (!tier)
        return repl__fail(err, REPL_EINVAL, "the tier is NULL");
    if (index >= tier->partition_count || repl__call_busy(&tier->scan_call))
        return REPL_EEND;
    return repl__struct_out(partition, &tier->partitions[index], sizeof *partition, err);
}
