/* Deletes all that the tier holds of a partition or a topic. The catalog goes first, so that no
 * commit is ever without its data. Running it again finishes what an earlier run left. */
#include "tier/state.h"

#define ROUND_BYTES 262144
/* How long the end of a topic's purge is remembered, for a host that repeats the call. */
#define REMEMBER_MS 60000

typedef struct repl__purge {
    repl__call call;
    repl__wait wait;
    bool started, listed, catalog_gone;
    repl__buffer keys; /* Each with its NUL. */
    size_t keys_done;
    char first_key[REPL__KEY_BYTES]; /* Of the round before. */
} purge;

void repl__purge_stop(purge **work)
{
    if (!*work)
        return;
    repl__call_reset(&(*work)->call);
    repl__wait_cancel(&(*work)->wait);
    repl__buffer_release(&(*work)->keys);
    repl__free((*work)->keys.mem, *work);
    *work = NULL;
}

static int note_key(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length;
    purge *work = context;
    repl__place place;
    if (strlen(key) < REPL__KEY_BYTES && repl__key_place(key, &place))
        repl__put(&work->keys, key, strlen(key) + 1);
    if (work->keys.failed)
        return repl__fail_memory(err);
    return work->keys.length < ROUND_BYTES ? 0 : REPL_EEND;
}

/* Lists some keys and deletes them. REPL_EEND if there were none. */
static int run_round(purge *work, const char *prefix, repl_error *err)
{
    if (!work->listed) {
        int rc = repl__call_list(&work->call, prefix, "", note_key, work, err);
        if (rc || !work->keys.length)
            return rc ? rc : REPL_EEND;
        const char *first = (const char *)work->keys.data;
        if (strcmp(first, work->first_key) == 0)
            return repl__fail(err, REPL_EIO, "the tier still lists \"%s\" after deleting it",
                              first);
        memcpy(work->first_key, first, strlen(first) + 1);
        work->listed = true;
    }
    while (work->keys_done < work->keys.length) {
        const char *key = (const char *)work->keys.data + work->keys_done;
        int rc = repl__call_remove(&work->call, key, err);
        if (rc)
            return rc;
        work->keys_done += strlen(key) + 1;
    }
    repl__buffer_clear(&work->keys);
    work->keys_done = 0;
    work->listed = false;
    return 0;
}

static int run_purge(repl_tier *tier, repl__place place, purge *work, repl_error *err)
{
    if (!work->started) {
        int rc = repl__access_read(tier, &work->wait, &place, err);
        if (rc || !tier->access.settled || (rc = repl__access_check_owner(tier, err)))
            return rc;
        if (repl__access_read_only(tier))
            return repl__access_write(tier, &work->wait, err);
        work->started = true;
    }
    place.layout = REPL_TIER_LAYOUT_LIBREPL;
    for (;;) {
        char prefix[REPL__KEY_BYTES];
        (work->catalog_gone ? repl__data_prefix : repl__catalog_prefix)(prefix, &place);
        int rc = run_round(work, prefix, err);
        if (rc == REPL_EEND && !work->catalog_gone)
            work->catalog_gone = true;
        else if (rc)
            return rc == REPL_EEND ? 0 : rc;
    }
}

int repl__purge_run(repl_tier *tier, const repl__place *place, repl__task *waiter, purge **work,
                    repl_error *err)
{
    if (!*work) {
        *work = repl__alloc(repl__tier_memory(tier), sizeof **work);
        if (!*work)
            return repl__fail_memory(err);
        **work = (purge){.call = repl__call_on(&tier->scheduler, REPL__LANE_WRITE, waiter),
                         .wait = {.waiter = waiter},
                         .keys = repl__buffer_on(repl__tier_memory(tier))};
    }
    int rc = run_purge(tier, *place, *work, err);
    if (rc != REPL_EAGAIN)
        repl__purge_stop(work);
    return rc;
}

typedef struct topic_purge {
    repl__link link;
    repl_tier *tier;
    repl__place place;
    repl__retry_task retry;
    purge *work;
    repl__timer forget;
} topic_purge;

static void free_topic_purge(topic_purge *topic)
{
    repl__unlink(&topic->link);
    repl__purge_stop(&topic->work);
    repl__retry_task_stop(&topic->retry);
    repl__timer_stop(topic->tier->engine, &topic->forget);
    repl__free(repl__tier_memory(topic->tier), topic);
}

static void forget_topic_purge(repl__timer *timer)
{
    free_topic_purge(REPL__OWNER(timer, topic_purge, forget));
}

static int run_topic_purge(repl__retry_task *retry, repl_error *err)
{
    topic_purge *topic = REPL__OWNER(retry, topic_purge, retry);
    return repl__purge_run(topic->tier, &topic->place, &retry->task, &topic->work, err);
}

static bool is_final(int code)
{
    return code == 0 || code == REPL_EUNSUPPORTED || code == REPL_ELOCKED;
}

static void topic_purge_ended(repl__retry_task *retry, bool fault_changed)
{
    topic_purge *topic = REPL__OWNER(retry, topic_purge, retry);
    repl_error fault = REPL__ERROR_INIT;
    int code = repl__retry_task_fault(retry, &fault);
    if (code && fault_changed)
        repl__say(retry->engine, REPL_LEVEL_WARNING, "cannot purge %s from the tier: %s",
                  topic->place.name.topic, fault.message);
    if (is_final(code)) {
        repl__timer_stop(retry->engine, &retry->pause);
        repl__timer_start(retry->engine, &topic->forget, REMEMBER_MS);
    }
    repl__task_post(retry->engine, &topic->tier->wake);
}

static int purge_topic(repl_tier *tier, const repl_tier_partition *name, repl_error *err)
{
    REPL__LIST_EACH (link, &tier->purges) {
        topic_purge *topic = REPL__OWNER(link, topic_purge, link);
        if (!repl__uuid_equal(&topic->place.name.topic_id, &name->topic_id) ||
            strcmp(topic->place.name.topic, name->topic) != 0)
            continue;
        if (repl__retry_task_active(&topic->retry))
            return REPL_EAGAIN;
        int rc = repl__retry_task_fault(&topic->retry, err);
        if (is_final(rc))
            free_topic_purge(topic);
        return rc;
    }
    topic_purge *topic = repl__alloc(repl__tier_memory(tier), sizeof *topic);
    if (!topic)
        return repl__fail_memory(err);
    *topic = (topic_purge){
        .tier = tier, .place = {.name = *name}, .forget = {.fire = forget_topic_purge}};
    topic->place.name.partition = -1;
    repl__retry_task_init(&topic->retry, tier->engine, run_topic_purge, topic_purge_ended);
    repl__retry_task_wake(&topic->retry);
    repl__list_append(&tier->purges, &topic->link);
    return REPL_EAGAIN;
}

int repl_tier_purge(repl_tier *tier, const char *topic, const repl_uuid *topic_id, repl_error *err)
{
    repl_tier_partition name = {.size = sizeof name};
    if (!tier || !topic || !topic_id)
        return repl__fail(err, REPL_EINVAL, "a purge needs a tier, a topic and its id");
    memcpy(name.topic, topic, REPL__MIN(strlen(topic), sizeof name.topic - 1));
    name.topic_id = *topic_id;
    int rc = repl__partition_check(&name, err);
    if (rc || (rc = repl__enter(tier->engine, err)))
        return rc;
    while ((rc = purge_topic(tier, &name, err)) == REPL_EAGAIN && repl__settle(tier->engine))
        continue;
    return repl__leave(tier->engine, rc);
}

void repl__topic_purges_release(repl_tier *tier)
{
    while (!repl__list_empty(&tier->purges))
        free_topic_purge(REPL__OWNER(repl__list_pop(&tier->purges), topic_purge, link));
}
