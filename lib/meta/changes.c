/* What a delta changed, found by walking its base and its state side by side. Shared pieces are
 * skipped whole; the rest is compared by value, since a snapshot shares nothing with its base. */
#include "meta/image.h"

typedef struct walk walk;

/* One pass over the topics that differ. A topic that is absent on one side is NULL there. */
struct walk {
    const repl_meta_delta *delta;
    int (*visit_topic)(walk *pass);
    const repl__meta_topic *before, *after;
    void *user;
    /* For all changes. */
    repl_meta_change_fn report;
    bool topic_reported;
    /* For local ones. */
    repl_meta_local_fn report_local;
    int32_t broker_id;
    uint32_t role;
};

static int enter_topic(walk *pass, const void *before, const void *after)
{
    pass->before = before;
    pass->after = after;
    return pass->visit_topic(pass);
}

static int on_topic(void *context, const void *before, const void *after)
{
    /* An id that came back under another name is another topic. */
    if (!before || !after ||
        repl__span_order(repl__topic_name_of(before), repl__topic_name_of(after)) == 0)
        return enter_topic(context, before, after);
    int rc = enter_topic(context, before, NULL);
    return rc ? rc : enter_topic(context, NULL, after);
}

static int walk_topics(walk *pass, int (*visit_topic)(walk *))
{
    pass->visit_topic = visit_topic;
    return repl__map_diff(&pass->delta->base->state.topics.by_id, &pass->delta->state.topics.by_id,
                          on_topic, pass);
}

static int walk_partitions(walk *pass, repl__vector_diff_fn visit)
{
    return repl__topic_diff(pass->before, pass->after, visit, pass);
}

static uint32_t action_of(const void *before, const void *after)
{
    if (!before)
        return REPL_META_ADDED;
    return after ? REPL_META_CHANGED : REPL_META_REMOVED;
}

static int on_entry(void *context, const void *before, const void *after)
{
    const walk *pass = context;
    if (before && after && repl__meta_record_equal(before, after))
        return 0;
    repl_meta_change change = {.size = sizeof change,
                               .action = action_of(before, after),
                               .kind = repl_meta_record_kind(before ? before : after),
                               .partition = -1,
                               .before = before,
                               .after = after};
    return pass->report(pass->user, &change);
}

static int report_in_topic(const walk *pass, int32_t partition, uint32_t action)
{
    const repl__meta_topic *topic = pass->after ? pass->after : pass->before;
    repl_meta_change change = {.size = sizeof change,
                               .action = action,
                               .kind = partition < 0 ? REPL_META_TOPIC : REPL_META_PARTITION,
                               .partition = partition,
                               .topic_id = topic->id,
                               .topic = topic->name,
                               .topic_length = topic->name_length};
    return pass->report(pass->user, &change);
}

static int on_partition(void *context, uint32_t index, const void *before, const void *after)
{
    walk *pass = context;
    if (before && after &&
        repl__partitions_equal(&pass->delta->base->state.topics, before, &pass->delta->state.topics,
                               after))
        return 0;
    int rc = pass->topic_reported ? 0 : report_in_topic(pass, -1, REPL_META_CHANGED);
    pass->topic_reported = true;
    return rc ? rc : report_in_topic(pass, (int32_t)index, action_of(before, after));
}

static int visit_removed_topic(walk *pass)
{
    return pass->before && !pass->after ? report_in_topic(pass, -1, REPL_META_REMOVED) : 0;
}

static int visit_living_topic(walk *pass)
{
    if (!pass->after)
        return 0;
    pass->topic_reported = !pass->before;
    int rc = pass->before ? 0 : report_in_topic(pass, -1, REPL_META_ADDED);
    return rc ? rc : walk_partitions(pass, on_partition);
}

int repl_meta_delta_changes(const repl_meta_delta *delta, repl_meta_change_fn visit, void *user)
{
    walk pass = {.delta = delta, .report = visit, .user = user};
    int rc = 0;
    for (int section = 0; !rc && section < REPL__SECTION_COUNT; section++) {
        if (section == REPL__CONFIGS && ((rc = walk_topics(&pass, visit_removed_topic)) ||
                                         (rc = walk_topics(&pass, visit_living_topic))))
            break;
        rc = repl__map_diff(&delta->base->state.entries.sections[section],
                            &delta->state.entries.sections[section], on_entry, &pass);
    }
    return rc;
}

static int report_replica(const walk *pass, repl_meta_local_change *change,
                          const repl__meta_topic *topic, const repl__meta_partition *partition)
{
    repl_meta_partition state;
    repl__partition_describe(partition, (uint32_t)change->partition, &state);
    change->topic_id = topic->id;
    change->topic = topic->name;
    change->state = &state;
    return pass->report_local(pass->user, change);
}

static int on_local_partition(void *context, uint32_t index, const void *before, const void *after)
{
    const walk *pass = context;
    const repl__meta_partition *old = before;
    const repl__meta_partition *now = after;
    int old_replica = repl__partition_replica(old, pass->broker_id);
    int replica = repl__partition_replica(now, pass->broker_id);
    repl_meta_local_change change = {
        .size = sizeof change, .role = pass->role, .partition = (int32_t)index};
    repl_uuid old_directory = {{0}};
    if (old_replica >= 0)
        old_directory =
            repl__partition_directory(&pass->delta->base->state.topics, old, (size_t)old_replica);
    if (replica < 0) {
        if (old_replica < 0 || pass->role != REPL_META_LOCAL_DELETE)
            return 0;
        change.flags = pass->after ? 0 : REPL_META_LOCAL_TOPIC_DELETED;
        change.directory = old_directory;
        return report_replica(pass, &change, pass->before, old);
    }
    bool is_new = old_replica < 0;
    bool leads = now->leader == pass->broker_id;
    if (pass->role != (leads ? REPL_META_LOCAL_LEADER : REPL_META_LOCAL_FOLLOWER) ||
        (!is_new && old->partition_epoch == now->partition_epoch))
        return 0;
    change.directory = repl__partition_directory(&pass->delta->state.topics, now, (size_t)replica);
    if (is_new || old->leader_epoch != now->leader_epoch)
        change.flags |= REPL_META_LOCAL_NEW_EPOCH;
    if (is_new || !repl__uuid_equal(&old_directory, &change.directory))
        change.flags |= REPL_META_LOCAL_NEW_DIRECTORY;
    return report_replica(pass, &change, pass->after, now);
}

static int visit_local_topic(walk *pass)
{
    bool can_matter = pass->role == REPL_META_LOCAL_DELETE ? pass->before : pass->after;
    return can_matter ? walk_partitions(pass, on_local_partition) : 0;
}

int repl_meta_delta_local_changes(const repl_meta_delta *delta, int32_t broker_id,
                                  repl_meta_local_fn visit, void *user)
{
    walk pass = {.delta = delta, .report_local = visit, .user = user, .broker_id = broker_id};
    int rc = 0;
    for (pass.role = REPL_META_LOCAL_DELETE; !rc && pass.role <= REPL_META_LOCAL_FOLLOWER;
         pass.role++)
        rc = walk_topics(&pass, visit_local_topic);
    return rc;
}
