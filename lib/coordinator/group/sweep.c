#include "coordinator/group/sweep.h"

#include "broker/admin.h"
#include "coordinator/group/classic.h"
#include "coordinator/group/offsets.h"

#define RETRY_MS 1000
#define MINUTE_MS 60000

typedef struct deleted_topic {
    repl__named name;
    repl_uuid id;
    struct deleted_topic *earlier; /* One of the same name. Only the latest is in the table. */
} deleted_topic;

typedef struct verdicts {
    const deleted_topic *deleted;
    bool may_expire;
    int64_t now_ms, retention_ms;
    int64_t idle_since_ms; /* No offset expires until the retention has passed from here. */
} verdicts;

/* Reads only the list of topics, which every version begins with. */
static bool add_subscription(repl__subscribed *subscribed, repl__bytes metadata)
{
    const repl__groups *groups = subscribed->group->home;
    repl__cursor in = repl__cursor_over(metadata.data, metadata.length);
    (void)repl__take_i16(&in);
    int32_t count = repl__take_i32(&in);
    for (int32_t i = 0; i < count; i++) {
        int16_t length = repl__take_i16(&in);
        const uint8_t *name = length < 0 ? NULL : repl__take(&in, (size_t)length);
        if (!name || in.failed ||
            !repl__tally_add(&groups->space, &subscribed->classic_topics,
                             (repl__span){(const char *)name, (size_t)length}))
            return false;
    }
    repl__turn_spend(groups->engine, 1 + metadata.length / 256);
    return !in.failed && count >= 0;
}

repl__subscribed repl__subscribed_of(const repl__group *group)
{
    repl__subscribed subscribed = {.group = group};
    if (group->type != REPL__GROUP_CLASSIC) {
        subscribed.is_unknown = group->type != REPL__GROUP_CONSUMER;
        return subscribed;
    }
    bool is_consumer = repl__span_is(group->classic.protocol_type, REPL__CONSUMER_PROTOCOL);
    REPL__LIST_EACH (at, &group->members) {
        repl__bytes metadata = repl__classic_metadata(REPL__MEMBER_AT(at), group->classic.protocol);
        if (!is_consumer || !metadata.length || !add_subscription(&subscribed, metadata))
            subscribed.is_unknown = true;
    }
    return subscribed;
}

bool repl__subscribed_has(const repl__subscribed *subscribed, repl__span topic)
{
    const repl__group *group = subscribed->group;
    const repl__table *topics =
        group->type == REPL__GROUP_CLASSIC ? &subscribed->classic_topics : &group->topics;
    return subscribed->is_unknown || repl__tally_of(&group->home->space, topics, topic);
}

void repl__subscribed_release(repl__subscribed *subscribed)
{
    repl__named_free_all(&subscribed->group->home->space, &subscribed->classic_topics);
}

static bool must_go(void *user, const repl__offset_topic *topic, const repl__offset_slot *slot)
{
    (void)topic;
    const verdicts *rule = user;
    for (const deleted_topic *deleted = rule->deleted; deleted; deleted = deleted->earlier)
        if (repl__offset_slot_is_of(slot, &deleted->id))
            return true;
    const repl__offset_value *value = &slot->committed.value;
    if (!rule->may_expire || slot->pending)
        return false;
    if (value->expire_timestamp != -1)
        return rule->now_ms >= value->expire_timestamp;
    return rule->now_ms - rule->retention_ms >=
           REPL__MAX(value->commit_timestamp, rule->idle_since_ms);
}

static int16_t sweep_group(repl__group *group, bool *is_cut_short)
{
    repl__groups *groups = group->home;
    const repl__classic_part *classic = &group->classic;
    bool is_classic = group->type == REPL__GROUP_CLASSIC;
    bool is_idle = is_classic && classic->state == REPL__CLASSIC_EMPTY;
    bool may_expire =
        groups->is_expiring && (group->type == REPL__GROUP_CONSUMER || is_idle ||
                                (is_classic && classic->state == REPL__CLASSIC_STABLE));
    verdicts rule = {
        .now_ms = repl__wall_ms(groups->engine),
        .retention_ms = repl__setting(groups->engine, REPL__OFFSETS_RETENTION_MINUTES) * MINUTE_MS,
        .idle_since_ms = is_idle && classic->protocol_type.length ? classic->state_ms : 0};
    repl__subscribed subscribed = may_expire
                                      ? repl__subscribed_of(group)
                                      : (repl__subscribed){.group = group, .is_unknown = true};
    size_t count_before = group->offset_count;
    int16_t code = 0;
    REPL__TABLE_EACH (node, &group->offset_topics) {
        repl__offset_topic *topic = (repl__offset_topic *)node;
        /* The next turn begins the group again, so stop only after progress. */
        *is_cut_short = group->offset_count < count_before && repl__turn_is_spent(groups->engine);
        rule.deleted = repl__named_find(&groups->space, &groups->deleted_topics, topic->name.name);
        rule.may_expire = !repl__subscribed_has(&subscribed, topic->name.name);
        if (!*is_cut_short && (rule.deleted || rule.may_expire))
            code = repl__offsets_remove(topic, must_go, &rule, is_cut_short);
        if (code || *is_cut_short)
            break;
    }
    repl__subscribed_release(&subscribed);
    repl__turn_spend(groups->engine, 1 + group->offset_topics.count / 8);
    if (code || !may_expire || group->offset_count || group->members_by_id.count)
        return code;
    repl__group_put_tombstones(group);
    return repl__shard_write(groups->shard);
}

static void forget_deleted_topics(repl__groups *groups)
{
    REPL__TABLE_EACH (node, &groups->deleted_topics) {
        for (deleted_topic *old = ((deleted_topic *)node)->earlier, *next = NULL; old; old = next) {
            next = old->earlier;
            repl__free(groups->space.mem, old);
        }
    }
    repl__named_free_all(&groups->space, &groups->deleted_topics);
}

static void release_deletions(repl__groups *groups)
{
    repl__unlink(&groups->removal.link);
    if (groups->holds_up_deletions)
        repl__admin_end_cleanup(groups->shard->broker);
    groups->holds_up_deletions = false;
}

static void on_removed(repl__commit_wait *wait, int16_t kafka_code)
{
    (void)kafka_code;
    release_deletions(REPL__OWNER(wait, repl__groups, removal));
}

static void run(repl__task *task)
{
    repl__groups *groups = REPL__OWNER(task, repl__groups, sweep);
    while (groups->sweep_next != &groups->all) {
        if (repl__turn_is_spent(groups->engine)) {
            repl__task_yield(groups->engine, task);
            return;
        }
        repl__link *at = groups->sweep_next;
        bool is_cut_short = false;
        if (sweep_group(REPL__OWNER(at, repl__group, link), &is_cut_short)) {
            repl__timer_start(groups->engine, &groups->expiry_timer, RETRY_MS);
            release_deletions(groups);
            return;
        }
        /* Freeing the group moves it on. */
        if (!is_cut_short && groups->sweep_next == at)
            groups->sweep_next = at->next;
    }
    groups->sweep_next = NULL;
    groups->is_expiring = false;
    if (groups->holds_up_deletions && repl__shard_await_commit(groups->shard, &groups->removal))
        release_deletions(groups);
    forget_deleted_topics(groups);
    repl__sweep_schedule(groups);
}

static void begin(repl__groups *groups)
{
    /* The wait begins again after this walk, which may write more. */
    repl__unlink(&groups->removal.link);
    groups->sweep_next = groups->all.next;
    repl__task_post(groups->engine, &groups->sweep);
}

static void on_expiry_due(repl__timer *timer)
{
    repl__groups *groups = REPL__OWNER(timer, repl__groups, expiry_timer);
    groups->is_expiring = true;
    begin(groups);
}

void repl__sweep_init(repl__groups *groups)
{
    groups->sweep.run = run;
    groups->removal.done = on_removed;
    groups->expiry_timer.fire = on_expiry_due;
}

void repl__sweep_stop(repl__groups *groups)
{
    repl__timer_stop(groups->engine, &groups->expiry_timer);
    repl__task_cancel(&groups->sweep);
    release_deletions(groups);
    forget_deleted_topics(groups);
}

void repl__sweep_schedule(repl__groups *groups)
{
    if (groups->shard->is_loaded && groups->by_id.count && !groups->expiry_timer.armed)
        repl__timer_start(groups->engine, &groups->expiry_timer,
                          repl__setting(groups->engine, REPL__OFFSETS_RETENTION_CHECK_MS));
}

void repl__sweep_start(repl__groups *groups)
{
    repl__sweep_schedule(groups);
    if (groups->deleted_topics.count)
        begin(groups);
}

/* Without memory the offsets stay until they expire. They carry the id, so no new topic gets them.
 */
void repl__sweep_topic_deleted(repl__groups *groups, repl__span name, const repl_uuid *id)
{
    deleted_topic *earlier = repl__named_find(&groups->space, &groups->deleted_topics, name);
    deleted_topic *deleted =
        repl__named_add(&groups->space, &groups->deleted_topics, name, sizeof *deleted);
    if (!deleted)
        return;
    if (earlier)
        repl__table_remove(&groups->deleted_topics, &earlier->name.node);
    deleted->id = *id;
    deleted->earlier = earlier;
    if (!groups->shard->is_loaded)
        return;
    if (!groups->holds_up_deletions)
        repl__admin_begin_cleanup(groups->shard->broker);
    groups->holds_up_deletions = true;
    begin(groups);
}
