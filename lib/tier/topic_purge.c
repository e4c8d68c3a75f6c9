/* Purges deleted topics. The decision is written down before the first object goes, and struck out
 * after the last, so that a purge which is cut short is found and finished: as a marker in the
 * tier, and on a node also as a note in the data directory. */
#include "tier/purge_notes.h"
#include "tier/state.h"

/* How long the end of a topic's purge is remembered, for a host that repeats the call. */
#define REMEMBER_MS 60000

typedef enum topic_step {
    PUT_NOTE,
    CHECK_ACCESS,
    PUT_MARKER,
    DELETE_OBJECTS,
    REMOVE_MARKER,
    REMOVE_NOTE,
    DONE
} topic_step;

typedef struct topic_purge {
    repl__link link;
    repl_tier *tier;
    repl__place place;
    topic_step step;
    repl__retry_task retry;
    repl__note_job *note;
    repl__wait wait;
    repl__tier_call call;
    struct repl__purge *work;
    repl__timer forget;
} topic_purge;

static void free_topic_purge(topic_purge *topic)
{
    repl__unlink(&topic->link);
    repl__notes_stop(&topic->note);
    repl__wait_cancel(&topic->wait);
    repl__call_reset(&topic->call);
    repl__purge_stop(&topic->work);
    repl__retry_task_stop(&topic->retry);
    repl__timer_stop(topic->tier->engine, &topic->forget);
    repl__free(repl__tier_memory(topic->tier), topic);
}

static void forget_topic_purge(repl__timer *timer)
{
    free_topic_purge(REPL__OWNER(timer, topic_purge, forget));
}

static int change_note(topic_purge *topic, repl__note_action action, repl_error *err)
{
    repl_tier *tier = topic->tier;
    if (!tier->purges.directory || (!topic->note && repl__access_read_only(tier)))
        return 0;
    return repl__notes_run(&topic->note, tier->engine, tier->purges.directory, action,
                           &topic->place.name, NULL, &topic->retry.task, err);
}

static int take_step(topic_purge *topic, repl_error *err)
{
    repl_tier *tier = topic->tier;
    repl__buffer nothing = repl__buffer_on(repl__tier_memory(tier));
    char marker[REPL__KEY_BYTES];
    repl__purge_key(marker, &topic->place.name);
    int rc;
    switch (topic->step) {
    case PUT_NOTE:
        /* A full disk is no reason to wait: the marker usually does as well. */
        rc = change_note(topic, REPL__NOTE_PUT, err);
        return rc == REPL_EAGAIN ? rc : 0;
    case CHECK_ACCESS:
        rc = repl__access_delete(tier, &topic->wait, err);
        if (rc == REPL_EEND)
            topic->step = REMOVE_MARKER;
        return rc == REPL_EEND ? 0 : rc;
    case PUT_MARKER:
        return repl__call_put(&topic->call, marker, &nothing, 0, err);
    case DELETE_OBJECTS:
        return repl__purge_run(tier, &topic->place, &topic->retry.task, &topic->work, err);
    case REMOVE_MARKER:
        return repl__call_remove(&topic->call, marker, err);
    default:
        return change_note(topic, REPL__NOTE_REMOVE, err);
    }
}

static int run_topic_purge(repl__retry_task *retry, repl_error *err)
{
    topic_purge *topic = REPL__OWNER(retry, topic_purge, retry);
    int rc = 0;
    while (topic->step != DONE && !(rc = take_step(topic, err)))
        topic->step++;
    if (rc && rc != REPL_EAGAIN)
        topic->step = CHECK_ACCESS;
    return rc;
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

static topic_purge *find_purge(const repl_tier *tier, const repl_tier_partition *name)
{
    REPL__LIST_EACH (link, &tier->purges.topics) {
        topic_purge *topic = REPL__OWNER(link, topic_purge, link);
        if (repl__uuid_equal(&topic->place.name.topic_id, &name->topic_id) &&
            strcmp(topic->place.name.topic, name->topic) == 0)
            return topic;
    }
    return NULL;
}

static int start_purge(repl_tier *tier, const repl_tier_partition *name, repl_error *err)
{
    if (find_purge(tier, name))
        return 0;
    topic_purge *topic = repl__alloc(repl__tier_memory(tier), sizeof *topic);
    if (!topic)
        return repl__fail_memory(err);
    repl__task *task = &topic->retry.task;
    *topic = (topic_purge){.tier = tier,
                           .place = {.name = *name},
                           .wait = {.waiter = task},
                           .call = repl__call_on(&tier->scheduler, REPL__LANE_WRITE, task),
                           .forget = {.fire = forget_topic_purge}};
    topic->place.name.partition = -1;
    repl__retry_task_init(&topic->retry, tier->engine, run_topic_purge, topic_purge_ended);
    repl__retry_task_wake(&topic->retry);
    repl__list_append(&tier->purges.topics, &topic->link);
    return 0;
}

static int purge_topic(repl_tier *tier, const repl_tier_partition *name, repl_error *err)
{
    int rc = start_purge(tier, name, err);
    if (rc)
        return rc;
    topic_purge *topic = find_purge(tier, name);
    if (repl__retry_task_active(&topic->retry))
        return REPL_EAGAIN;
    rc = repl__retry_task_fault(&topic->retry, err);
    if (is_final(rc))
        free_topic_purge(topic);
    return rc;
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
    repl__tier_drop_tails(tier, &name.topic_id);
    while ((rc = purge_topic(tier, &name, err)) == REPL_EAGAIN && repl__settle(tier->engine))
        continue;
    return repl__leave(tier->engine, rc);
}

static int resume_noted(repl_tier *tier, repl_error *err)
{
    repl__purges *purges = &tier->purges;
    repl__buffer found = repl__buffer_on(repl__tier_memory(tier));
    int rc = repl__notes_run(&purges->notes, tier->engine, purges->directory, REPL__NOTES_READ,
                             NULL, &found, &purges->search.task, err);
    for (size_t at = 0; !rc && at < found.length; at += sizeof(repl_tier_partition)) {
        repl_tier_partition name;
        memcpy(&name, found.data + at, sizeof name);
        rc = start_purge(tier, &name, err);
    }
    repl__buffer_release(&found);
    purges->notes_read = !rc;
    return rc;
}

static int resume_marked(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length;
    repl_tier_partition name;
    return repl__purge_key_parse(key, &name) ? start_purge(context, &name, err) : 0;
}

static int search(repl__retry_task *retry, repl_error *err)
{
    repl_tier *tier = REPL__OWNER(retry, repl_tier, purges.search);
    repl__purges *purges = &tier->purges;
    int rc = purges->directory && !purges->notes_read ? resume_noted(tier, err) : 0;
    if (!rc && !repl__call_busy(&purges->call)) {
        repl__place place;
        rc = repl__access_read(tier, &purges->wait, &place, err);
        if (!rc && !repl__access_is_claimed(tier))
            return 0;
    }
    return rc ? rc
              : repl__call_list(&purges->call, REPL__PURGE_PREFIX, "", resume_marked, tier, err);
}

/* Whatever else uses the store reports that it cannot be reached. */
static void search_ended(repl__retry_task *retry, bool fault_changed)
{
    (void)retry, (void)fault_changed;
}

void repl__purges_init(repl_tier *tier)
{
    repl__purges *purges = &tier->purges;
    repl__list_init(&purges->topics);
    repl__retry_task_init(&purges->search, tier->engine, search, search_ended);
    purges->wait.waiter = &purges->search.task;
    purges->call = repl__call_on(&tier->scheduler, REPL__LANE_CATALOG, &purges->search.task);
}

void repl__purges_resume(repl_tier *tier)
{
    if (tier->purges.searched || !*tier->owner || repl__access_read_only(tier))
        return;
    tier->purges.searched = true;
    repl__retry_task_wake(&tier->purges.search);
}

int repl__tier_resume_purges(repl_tier *tier, const char *directory, repl_error *err)
{
    repl__purges *purges = &tier->purges;
    if (purges->directory)
        return 0;
    if (!(purges->directory = repl__strdup(repl__tier_memory(tier), directory)))
        return repl__fail_memory(err);
    purges->searched = false;
    repl__purges_resume(tier);
    return 0;
}

void repl__purges_release(repl_tier *tier)
{
    repl__purges *purges = &tier->purges;
    while (!repl__list_empty(&purges->topics))
        free_topic_purge(REPL__OWNER(repl__list_pop(&purges->topics), topic_purge, link));
    repl__notes_stop(&purges->notes);
    repl__wait_cancel(&purges->wait);
    repl__call_reset(&purges->call);
    repl__retry_task_stop(&purges->search);
    repl__free(repl__tier_memory(tier), purges->directory);
    purges->directory = NULL;
}
