/* The set of replicas, and what it knows of other brokers. */
#include "replica/state.h"

#define NOTES_PER_BURST 20
#define BURST_MS 5000

static void summarize_burst(repl__timer *timer)
{
    repl__replicas *set = REPL__OWNER(timer, repl__replicas, summary);
    repl__say(set->engine, REPL_LEVEL_INFO, "%llu more notes about partitions were left out",
              (unsigned long long)(set->notes_in_burst - NOTES_PER_BURST));
    set->notes_in_burst = 0;
}

bool repl__replicas_admit_note(repl__replicas *set)
{
    int64_t now_ms = repl__now_ms(set->engine);
    if (!set->summary.armed && (!set->notes_in_burst || now_ms - set->burst_start_ms >= BURST_MS)) {
        set->burst_start_ms = now_ms;
        set->notes_in_burst = 0;
    }
    if (++set->notes_in_burst <= NOTES_PER_BURST)
        return true;
    if (!set->summary.armed)
        repl__timer_start(set->engine, &set->summary, set->burst_start_ms + BURST_MS - now_ms);
    return false;
}

static void report_doubt(repl__task *task)
{
    repl__replicas *set = REPL__OWNER(task, repl__replicas, doubt);
    if (set->hooks.leader_doubted)
        set->hooks.leader_doubted(set->hooks.user);
}

int repl__replicas_new(repl_engine *engine, const repl__replica_hooks *hooks, repl__replicas **out,
                       repl_error *err)
{
    *out = NULL;
    repl__replicas *set = repl__calloc(&engine->env.mem, 1, sizeof *set);
    if (!set)
        return repl__fail_memory(err);
    set->engine = engine;
    if (hooks)
        set->hooks = *hooks;
    set->broker_epoch = -1;
    set->doubt.run = report_doubt;
    set->summary.fire = summarize_burst;
    repl__list_init(&set->replicas);
    repl__fetch_source source = repl__replicas_fetch_source(set);
    int rc = repl__fetch_cache_new(engine, &source, &set->cache, err);
    if (rc) {
        repl__free(&engine->env.mem, set);
        return rc;
    }
    *out = set;
    return 0;
}

void repl__replicas_free(repl__replicas *set)
{
    if (!set)
        return;
    const repl_allocator *mem = &set->engine->env.mem;
    REPL__LIST_EACH (link, &set->replicas)
        repl__replica_free(REPL__OWNER(link, repl__replica, link));
    repl_fetch_cache_free(set->cache);
    REPL__TABLE_EACH (node, &set->peers)
        repl__free(mem, REPL__OWNER(node, repl__peer, node));
    repl__table_release(&set->peers, mem);
    repl__task_cancel(&set->doubt);
    repl__timer_stop(set->engine, &set->summary);
    repl__free(mem, set->aborted);
    repl__free(mem, set);
}

void repl__replicas_use_settings(repl__replicas *set, const repl__node_settings *settings)
{
    set->settings = settings;
}

void repl__replicas_stand_alone(repl__replicas *set)
{
    set->is_standalone = true;
}

void repl__replicas_accept_loss(repl__replicas *set, bool accepts)
{
    set->accepts_loss = accepts;
}

void repl__replicas_commit_durably(repl__replicas *set)
{
    set->durable_by_default = true;
}

void repl__replicas_set_tier(repl__replicas *set, repl_tier *tier)
{
    set->tier = tier;
}

repl_fetch_cache *repl__replicas_cache(repl__replicas *set)
{
    return set->cache;
}

void repl__replicas_set_broker_epoch(repl__replicas *set, int64_t broker_epoch)
{
    set->broker_epoch = broker_epoch;
}

repl__replica *repl__replicas_find(repl__replicas *set, repl__span topic, int32_t index)
{
    return repl__fetch_cache_find(set->cache, topic, index);
}

static uint64_t peer_hash(const repl__replicas *set, int32_t id)
{
    return repl__hash_number(set->engine->hash_seed, (uint32_t)id);
}

repl__peer *repl__peer_find(const repl__replicas *set, int32_t id)
{
    repl__table_node *node = repl__table_find(&set->peers, peer_hash(set, id));
    for (; node; node = repl__table_find_next(node)) {
        repl__peer *peer = REPL__OWNER(node, repl__peer, node);
        if (peer->id == id)
            return peer;
    }
    return NULL;
}

repl__peer *repl__peer_take(repl__replicas *set, int32_t id)
{
    const repl_allocator *mem = &set->engine->env.mem;
    repl__peer *peer = repl__peer_find(set, id);
    if (peer)
        return peer;
    peer = repl__calloc(mem, 1, sizeof *peer);
    if (!peer || repl__table_insert(&set->peers, mem, &peer->node, peer_hash(set, id))) {
        repl__free(mem, peer);
        return NULL;
    }
    peer->id = id;
    peer->broker_epoch = -1;
    return peer;
}

static int parse_endpoint(repl__address *address, const char *host, int32_t port, int32_t id,
                          repl_error *err)
{
    if (host && !repl__address_set(address, repl__span_of(host), port))
        return repl__fail(err, REPL_EINVAL, "broker %d has the unusable address %s:%d", id, host,
                          port);
    return 0;
}

/* Who may join an ISR, and so who holds a watermark back, has changed. */
static void review_leaders_of(repl__replicas *set, int32_t follower_id)
{
    REPL__LIST_EACH (link, &set->replicas) {
        repl__replica *replica = REPL__OWNER(link, repl__replica, link);
        if (replica->role != REPL__ROLE_LEADER ||
            !repl__assigned_replica_find(replica, follower_id))
            continue;
        repl__fetch_partition_changed(replica->served, 0);
        repl__replica_review_soon(replica);
    }
}

int repl__replicas_set_peer(repl__replicas *set, const repl__peer_info *info, repl_error *err)
{
    repl__address address = {0};
    int rc = parse_endpoint(&address, info->host, info->port, info->id, err);
    if (rc)
        return rc;
    repl__peer *peer = repl__peer_take(set, info->id);
    if (!peer)
        return repl__fail_memory(err);
    bool moved = address.port && !repl__address_equal(&address, &peer->address);
    bool standing_changed = peer->broker_epoch != info->broker_epoch ||
                            peer->fenced != info->fenced ||
                            peer->shutting_down != info->shutting_down;
    peer->described = true;
    peer->broker_epoch = info->broker_epoch;
    peer->fenced = info->fenced;
    peer->shutting_down = info->shutting_down;
    const char *rack = info->rack && strlen(info->rack) < sizeof peer->rack ? info->rack : "";
    memcpy(peer->rack, rack, strlen(rack) + 1);
    if (moved) {
        peer->address = address;
        repl__fetcher_redial(peer->follower_fetcher);
        repl__fetcher_redial(peer->mirror_fetcher);
    }
    if (standing_changed)
        review_leaders_of(set, peer->id);
    return 0;
}

void repl__replicas_count(repl__replicas *set, repl__replica_counters *counters)
{
    *counters = set->counters;
    REPL__LIST_EACH (link, &set->replicas) {
        repl__replica_state state;
        repl__replica_state_of(REPL__OWNER(link, repl__replica, link), &state);
        bool leads = state.role == REPL__ROLE_LEADER;
        counters->leaders += leads;
        counters->followers += state.role == REPL__ROLE_FOLLOWER;
        counters->mirrors += state.role == REPL__ROLE_MIRROR;
        counters->stopped += state.stopped;
        counters->under_replicated += leads && state.isr_count < state.replica_count;
        counters->under_min_isr += leads && state.isr_count < state.min_isr;
        counters->max_lag = REPL__MAX(counters->max_lag, state.lag);
    }
}
