/* Sessions: their entries, and who gets a place in the cache. */
#include "base/kafka_errors.h"
#include "fetch/cache_state.h"

/* How long a session is safe from a newcomer that is no more privileged. */
#define EVICTION_AGE_MS 120000
/* Kept for reuse, so that clients without sessions cost no allocation either. */
#define SPARE_SESSIONS 64
#define SPARE_ENTRIES 16384

static uint64_t entry_hash(const repl__cache_session *session, const repl__topic_key *key,
                           int32_t index)
{
    return repl__hash_number(key->node.hash, session->serial << 32 ^ (uint32_t)index);
}

static repl__cache_entry *find_entry(const repl__cache_session *session, const repl__topic_key *key,
                                     int32_t index)
{
    repl__table_node *node =
        repl__table_find(&session->cache->entries, entry_hash(session, key, index));
    for (; node; node = repl__table_find_next(node)) {
        repl__cache_entry *entry = REPL__OWNER(node, repl__cache_entry, node);
        if (entry->session == session && entry->key == key && entry->index == index)
            return entry;
    }
    return NULL;
}

/* A follower's idle entry stands for a fetch at the log's end in every round that skipped it. */
static void end_idleness(repl__cache_entry *entry, repl__entry_state state)
{
    const repl__cache_session *session = entry->session;
    const repl__fetch_source *source = &session->cache->source;
    bool skipped = entry->state == REPL__ENTRY_IDLE && entry->arrival_round != session->round;
    entry->state = (uint8_t)state;
    if (skipped && entry->partition && session->fetcher.replica_id >= 0)
        source->stayed_current(source->user, entry->partition->user, session->fetcher.replica_id,
                               session->used_ms);
}

void repl__cache_entry_wake(repl__cache_entry *entry)
{
    if (entry->state == REPL__ENTRY_CHANGED)
        return;
    repl__cache_session *session = entry->session;
    repl__list_append(&session->changed, &entry->work);
    if (session->channel && session->channel->waiting)
        repl__task_post(session->cache->engine, &session->channel->recheck);
    end_idleness(entry, REPL__ENTRY_CHANGED);
}

static void retire_entry(repl_fetch_cache *cache, repl__cache_entry *entry)
{
    if (cache->spare_entry_count < SPARE_ENTRIES) {
        cache->spare_entry_count++;
        repl__list_append(&cache->spare_entries, &entry->member);
    } else {
        repl__free(repl__cache_memory(cache), entry);
    }
}

static repl__cache_entry *add_entry(repl__cache_session *session, repl__topic_key *key,
                                    int32_t index)
{
    repl_fetch_cache *cache = session->cache;
    const repl_allocator *mem = repl__cache_memory(cache);
    repl__link *spare = repl__list_pop(&cache->spare_entries);
    cache->spare_entry_count -= spare != NULL;
    repl__cache_entry *entry =
        spare ? REPL__OWNER(spare, repl__cache_entry, member) : repl__alloc(mem, sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (repl__cache_entry){.session = session,
                                 .key = key,
                                 .index = index,
                                 .sequence = session->next_sequence++,
                                 .sent_high_watermark = -1,
                                 .sent_log_start_offset = -1,
                                 .state = REPL__ENTRY_ACTIVE};
    if (repl__table_insert(&cache->entries, mem, &entry->node, entry_hash(session, key, index))) {
        retire_entry(cache, entry);
        return NULL;
    }
    key->references++;
    repl__list_append(&session->members, &entry->member);
    repl__list_append(&session->active, &entry->work);
    session->count++;
    session->has_implausible_topic |= !key->plausible;
    cache->stats.cached_partitions += session->id != 0;
    return entry;
}

static void remove_entry(repl__cache_entry *entry)
{
    repl__cache_session *session = entry->session;
    repl_fetch_cache *cache = session->cache;
    repl__unlink(&entry->watcher);
    repl__unlink(&entry->work);
    repl__unlink(&entry->member);
    end_idleness(entry, REPL__ENTRY_CHANGED);
    repl__table_remove(&cache->entries, &entry->node);
    repl__topic_key_drop(cache, entry->key);
    session->count--;
    cache->stats.cached_partitions -= session->id != 0;
    retire_entry(cache, entry);
}

repl__cache_session *repl__cache_session_new(repl_fetch_cache *cache, bool uses_ids)
{
    repl__link *spare = repl__list_pop(&cache->spare_sessions);
    cache->spare_session_count -= spare != NULL;
    repl__cache_session *session = spare ? REPL__OWNER(spare, repl__cache_session, link)
                                         : repl__alloc(repl__cache_memory(cache), sizeof *session);
    if (!session)
        return NULL;
    *session = (repl__cache_session){
        .cache = cache, .serial = cache->next_serial++, .uses_ids = uses_ids, .epoch = 1};
    repl__list_init(&session->members);
    repl__list_init(&session->active);
    repl__list_init(&session->changed);
    return session;
}

void repl__cache_session_free(repl__cache_session *session)
{
    repl_fetch_cache *cache = session->cache;
    REPL__LIST_EACH (link, &session->members)
        remove_entry(REPL__OWNER(link, repl__cache_entry, member));
    if (session->id)
        repl__table_remove(&cache->sessions, &session->node);
    repl__unlink(&session->link);
    if (cache->spare_session_count < SPARE_SESSIONS) {
        cache->spare_session_count++;
        repl__list_append(&cache->spare_sessions, &session->link);
    } else {
        repl__free(repl__cache_memory(cache), session);
    }
}

void repl__cache_release_spares(repl_fetch_cache *cache)
{
    REPL__LIST_EACH (link, &cache->spare_entries)
        repl__free(repl__cache_memory(cache), REPL__OWNER(link, repl__cache_entry, member));
    REPL__LIST_EACH (link, &cache->spare_sessions)
        repl__free(repl__cache_memory(cache), REPL__OWNER(link, repl__cache_session, link));
}

static uint64_t session_hash(const repl_fetch_cache *cache, int32_t id)
{
    return repl__hash_number(cache->engine->hash_seed, (uint32_t)id);
}

repl__cache_session *repl__cache_session_find(const repl_fetch_cache *cache, int32_t id)
{
    repl__table_node *node = repl__table_find(&cache->sessions, session_hash(cache, id));
    for (; node; node = repl__table_find_next(node)) {
        repl__cache_session *session = REPL__OWNER(node, repl__cache_session, node);
        if (session->id == id)
            return session;
    }
    return NULL;
}

static bool set_partition(repl__cache_session *session, repl__topic_key *key,
                          const repl__fetch_request_partition *wanted)
{
    repl__cache_entry *entry = find_entry(session, key, wanted->index);
    if (!entry)
        entry = add_entry(session, key, wanted->index);
    if (!entry)
        return false;
    repl__cache_entry_wake(entry);
    entry->offset = wanted->fetch_offset;
    entry->log_start_offset = wanted->log_start_offset;
    entry->known_high_watermark = wanted->high_watermark;
    entry->max_bytes = REPL__MAX(wanted->max_bytes, 0);
    entry->leader_epoch = wanted->current_leader_epoch;
    entry->last_fetched_epoch = wanted->last_fetched_epoch;
    return true;
}

static bool set_topic(repl__cache_session *session, const repl__fetch_request_topic *topic)
{
    repl__topic_key *key =
        repl__topic_key_take(session->cache, topic->name, session->uses_ids ? &topic->id : NULL);
    if (!key)
        return false;
    bool done = true;
    for (size_t i = 0; done && i < topic->partitions.count; i++)
        done = set_partition(session, key, &topic->partitions.items[i]);
    repl__topic_key_drop(session->cache, key);
    return done;
}

static void forget_topic(repl__cache_session *session, const repl__fetch_forgotten_topic *topic)
{
    repl__topic_key *key =
        repl__topic_key_find(session->cache, topic->name, session->uses_ids ? &topic->id : NULL);
    if (!key)
        return;
    key->references++;
    for (size_t i = 0; i < topic->partitions.count; i++) {
        repl__cache_entry *entry = find_entry(session, key, topic->partitions.items[i]);
        if (entry)
            remove_entry(entry);
    }
    repl__topic_key_drop(session->cache, key);
}

static bool same_fetcher(const repl__fetcher_identity *a, const repl__fetcher_identity *b)
{
    return a->replica_id == b->replica_id && a->replica_epoch == b->replica_epoch &&
           a->read_committed == b->read_committed && !strcmp(a->rack, b->rack);
}

int repl__cache_session_apply(repl__cache_session *session, const repl__fetch_request *request,
                              const repl__fetcher_identity *fetcher)
{
    if (!same_fetcher(&session->fetcher, fetcher)) {
        REPL__LIST_EACH (link, &session->members)
            repl__cache_entry_wake(REPL__OWNER(link, repl__cache_entry, member));
        session->fetcher = *fetcher;
    }
    for (size_t i = 0; i < request->topics.count; i++) {
        if (!set_topic(session, &request->topics.items[i]))
            return REPL_ENOMEM;
    }
    for (size_t i = 0; session->id && i < request->forgotten.count; i++)
        forget_topic(session, &request->forgotten.items[i]);
    /* Last, because the entries woken above were current only up to the previous request. */
    session->round++;
    session->used_ms = repl__now_ms(session->cache->engine);
    if (session->id) {
        session->epoch = session->epoch == INT32_MAX ? 1 : session->epoch + 1;
        repl__list_append(&session->cache->used, &session->link);
    }
    return 0;
}

/* Compares by privilege, then size. */
static int compare_worth(const repl__cache_session *a, const repl__cache_session *b)
{
    if (a->privileged != b->privileged)
        return a->privileged ? 1 : -1;
    return (a->count > b->count) - (a->count < b->count);
}

static bool is_stale(const repl__cache_session *session, int64_t now_ms)
{
    return now_ms - session->used_ms > EVICTION_AGE_MS;
}

static bool may_displace(const repl__cache_session *newcomer, const repl__cache_session *held)
{
    bool exposed = held->used_ms - held->created_ms > EVICTION_AGE_MS ||
                   (newcomer->privileged && !held->privileged);
    return exposed && compare_worth(newcomer, held) > 0;
}

typedef struct eviction_survey {
    repl__cache_session *victim;
    size_t sessions, partitions; /* What would remain if all that may go went. */
} eviction_survey;

static eviction_survey survey_evictions(const repl__cache_session *newcomer)
{
    repl_fetch_cache *cache = newcomer->cache;
    int64_t now_ms = repl__now_ms(cache->engine);
    eviction_survey survey = {.sessions = 1, .partitions = newcomer->count};
    repl__cache_session *stalest = NULL;
    REPL__LIST_EACH (link, &cache->used) {
        repl__cache_session *held = REPL__OWNER(link, repl__cache_session, link);
        if (held == newcomer)
            continue;
        if (is_stale(held, now_ms)) {
            stalest = stalest ? stalest : held;
        } else if (may_displace(newcomer, held)) {
            int order = survey.victim ? compare_worth(held, survey.victim) : -1;
            if (order < 0 || (order == 0 && held->id < survey.victim->id))
                survey.victim = held;
        } else {
            survey.sessions++;
            survey.partitions += held->count;
        }
    }
    if (stalest)
        survey.victim = stalest;
    return survey;
}

static bool within_limits(const repl_engine *engine, size_t sessions, uint64_t partitions)
{
    return sessions <= (uint64_t)repl__setting(engine, REPL__FETCH_CACHE_SLOTS) &&
           partitions <= (uint64_t)repl__setting(engine, REPL__FETCH_CACHE_PARTITIONS);
}

bool repl__cache_make_room(repl__cache_session *session)
{
    repl_fetch_cache *cache = session->cache;
    size_t joining = session->id ? 0 : 1;
    /* Such a name may be of any length, so it would escape the cap on memory. */
    if (session->has_implausible_topic)
        return false;
    while (!within_limits(cache->engine, cache->sessions.count + joining,
                          cache->stats.cached_partitions + joining * session->count)) {
        eviction_survey survey = survey_evictions(session);
        if (!survey.victim || !within_limits(cache->engine, survey.sessions, survey.partitions))
            return false;
        repl__cache_session_interrupt(survey.victim, KAFKA_FETCH_SESSION_ID_NOT_FOUND);
        repl__cache_session_free(survey.victim);
        cache->stats.evictions++;
    }
    return true;
}

void repl__cache_session_admit(repl__cache_session *session)
{
    repl_fetch_cache *cache = session->cache;
    session->privileged = session->fetcher.replica_id >= 0;
    if (!session->privileged && repl__setting(cache->engine, REPL__FETCH_CACHE_FOLLOWERS_ONLY))
        return;
    if (!repl__cache_make_room(session))
        return;
    int32_t id = 0;
    while (!id || repl__cache_session_find(cache, id))
        id = (int32_t)(repl__random(cache->engine) & INT32_MAX);
    if (repl__table_insert(&cache->sessions, repl__cache_memory(cache), &session->node,
                           session_hash(cache, id)))
        return;
    session->id = id;
    session->created_ms = session->used_ms;
    repl__list_append(&cache->used, &session->link);
    cache->stats.cached_partitions += session->count;
}
