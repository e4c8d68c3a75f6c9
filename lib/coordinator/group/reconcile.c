/* One step of a consumer group's member towards its target. */
#include "coordinator/group/assignor.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/regex.h"
#include "protocol/copy.h"

/* Writes the member's description, together with the rise of the epoch that it calls for. */
static int16_t describe(repl__group *group, const repl__member_update *update, repl__arena *arena,
                        bool *resubscribes)
{
    const repl__member_value *info = update->info;
    const repl__group_member *old =
        update->replaced ? update->replaced : repl__member_find(group, update->member_id);
    const repl__layout *layout = repl__group_schema(REPL__GROUP_RECORD_MEMBER)->value;
    if (old && !update->replaced && repl__codec_equal(layout, old->info, info))
        return 0;
    *resubscribes = old ? !repl__name_lists_equal(old->info->topics, info->topics) ||
                              !repl__span_equal(old->info->regex, info->regex)
                        : info->topics.count || info->regex.length;
    if (update->replaced)
        repl__consumer_put_member_tombstones(old);
    repl__group_put(group->home, REPL__GROUP_RECORD_MEMBER, group->id.name, update->member_id,
                    info);
    if (update->replaced) {
        repl__consumer_put_target(group, arena, update->member_id, old->target);
        /* It starts again from epoch 0, so no partition may date from a later one. */
        repl__holding holding = {0, 0, old->state, repl__set_with_room(arena, old->assigned.count),
                                 old->revoking};
        for (size_t i = 0; i < old->assigned.count; i++)
            repl__set_add(&holding.assigned, (repl__set_item){old->assigned.items[i].topic_id,
                                                              old->assigned.items[i].index, 0});
        repl__consumer_put_holding(group, arena, update->member_id, &holding);
    }
    if (*resubscribes || update->is_new_group) {
        repl__consumer_put_epoch(group, repl__consumer_next_epoch(group),
                                 group->consumer.metadata_hash);
        group->consumer.topics_version = 0;
    }
    return repl__groups_write(group->home, arena);
}

static bool is_target_due(const repl__group *group, bool at_once)
{
    const repl__consumer_part *consumer = &group->consumer;
    if (consumer->epoch <= consumer->target_epoch)
        return false;
    int64_t now_ms = repl__wall_ms(group->home->engine);
    return at_once || now_ms < consumer->target_ms ||
           now_ms - repl__consumer_assignment_ms(group) >= consumer->target_ms;
}

/* The epoch comes last, so a target that was written in part is computed again. */
static int16_t write_target(repl__group *group, repl__arena *arena)
{
    repl__groups *groups = group->home;
    const repl__member_share *shares = repl__assign(group, arena);
    if (!shares)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    for (size_t m = 0; m < group->member_count; m++) {
        if (!repl__set_equal(shares[m].partitions, shares[m].member->target))
            repl__consumer_put_target(group, arena, shares[m].member->id.name,
                                      shares[m].partitions);
        int16_t code =
            repl__shard_write_is_large(groups->shard) ? repl__groups_write(groups, arena) : 0;
        if (code)
            return code;
    }
    repl__target_epoch_value value = {group->consumer.epoch, repl__wall_ms(groups->engine)};
    repl__group_put(groups, REPL__GROUP_RECORD_TARGET_EPOCH, group->id.name, (repl__span){0},
                    &value);
    return repl__groups_write(groups, arena);
}

/* The part of a set whose topics the member still subscribes to. */
static repl__partition_set subscribed_part(const repl__group_member *member,
                                           repl__partition_set set, repl__arena *arena)
{
    const repl__group *group = member->group;
    repl__span_array matched = repl__regex_topics(group, member->info->regex);
    repl__partition_set part = repl__set_with_room(arena, set.count);
    bool subscribes = false;
    for (size_t i = 0; i < set.count; i++) {
        if (!i || !repl__uuid_equal(&set.items[i - 1].topic_id, &set.items[i].topic_id)) {
            const repl__topic *topic =
                repl__topic_with_id(group->home->shard->broker, &set.items[i].topic_id);
            repl__span name = repl__span_of(topic ? topic->name : "");
            subscribes = topic && (repl__sorted_names_have(member->info->topics, name) ||
                                   repl__sorted_names_have(matched, name));
        }
        if (subscribes)
            repl__set_add(&part, set.items[i]);
    }
    return part;
}

/* A member that does not say what it owns may own anything. */
static bool owns_any(const repl__partition_set *owned, repl__partition_set set)
{
    return set.count && (!owned || repl__set_shared(set, *owned));
}

static repl__holding next_holding(const repl__group_member *member,
                                  const repl__partition_set *owned, repl__arena *arena)
{
    bool is_revoking = member->state == REPL__MEMBER_UNREVOKED && owns_any(owned, member->revoking);
    repl__partition_set wanted =
        subscribed_part(member, is_revoking ? member->assigned : member->target, arena);
    repl__holding next = {
        member->epoch, member->previous_epoch, REPL__MEMBER_UNREVOKED,
        repl__set_with_room(arena, wanted.count),
        repl__set_with_room(arena, member->assigned.count + member->revoking.count)};
    for (size_t i = 0; i < member->assigned.count; i++) {
        const repl__set_item *item = &member->assigned.items[i];
        repl__set_add(repl__set_find(wanted, item) ? &next.assigned : &next.revoking, *item);
    }
    for (size_t i = 0; is_revoking && i < member->revoking.count; i++)
        repl__set_add(&next.revoking, member->revoking.items[i]);
    repl__set_sort(&next.revoking);
    /* Until it has given those up, it keeps its epoch and gets nothing new. */
    if (owns_any(owned, next.revoking))
        return next;
    next.revoking.count = 0;
    next.state = REPL__MEMBER_STABLE;
    next.epoch = member->group->consumer.target_epoch;
    if (next.epoch != member->epoch)
        next.previous_epoch = member->epoch;
    for (size_t i = 0; i < wanted.count; i++) {
        repl__set_item item = {wanted.items[i].topic_id, wanted.items[i].index, next.epoch};
        if (repl__set_find(member->assigned, &item))
            continue;
        if (repl__consumer_other_holds(member, &item))
            next.state = REPL__MEMBER_UNRELEASED;
        else
            repl__set_add(&next.assigned, item);
    }
    repl__set_sort(&next.assigned);
    return next;
}

static int16_t reconcile(repl__group_member *member, repl__member_update *update,
                         repl__arena *arena)
{
    repl__group *group = member->group;
    repl__holding next = next_holding(member, update->owned, arena);
    repl__turn_spend(group->home->engine, (member->target.count + member->assigned.count) / 4);
    update->has_new_assignment = !repl__set_equal(next.assigned, member->assigned);
    if (!update->has_new_assignment && next.epoch == member->epoch && next.state == member->state &&
        repl__set_equal(next.revoking, member->revoking))
        return 0;
    repl__consumer_put_holding(group, arena, member->id.name, &next);
    int16_t code = repl__groups_write(group->home, arena);
    if (!code && next.state == REPL__MEMBER_UNREVOKED)
        repl__consumer_set_deadline(member);
    else if (!code)
        repl__timer_stop(group->home->engine, &member->deadline);
    return code;
}

static int16_t update_in(repl__group *group, repl__member_update *update, repl__arena *arena,
                         repl__group_member **out)
{
    int32_t epoch_before = group->consumer.epoch;
    repl__assignor assignor_before = repl__assignor_of(group);
    bool resubscribes = false;
    int16_t code = describe(group, update, arena, &resubscribes);
    if (code)
        return code;
    /* update->info may have pointed into what that write has replaced. */
    repl__group_member *member = *out = repl__member_find(group, update->member_id);
    repl__consumer_renew_session(member);
    if (member->info->regex.length)
        code = repl__regex_refresh(group, member->info->regex, update->request, epoch_before);
    if (!code)
        code = repl__consumer_refresh(group, epoch_before,
                                      repl__assignor_of(group) != assignor_before);
    if (!code && is_target_due(group, update->assigns_at_once))
        code = write_target(group, arena);
    bool is_there =
        member->state == REPL__MEMBER_STABLE && member->epoch == group->consumer.target_epoch;
    return code || (is_there && !resubscribes) ? code : reconcile(member, update, arena);
}

int16_t repl__consumer_update(repl__group *group, repl__member_update *update,
                              repl__group_member **member)
{
    repl__arena arena = repl__groups_scratch(group->home);
    int16_t code = update_in(group, update, &arena, member);
    repl__arena_release(&arena);
    return code;
}

bool repl__consumer_must_wait(const repl__group_member *member)
{
    for (size_t i = 0; i < member->target.count; i++) {
        const repl__set_item *item = &member->target.items[i];
        if (!repl__set_find(member->assigned, item) && repl__consumer_other_holds(member, item))
            return true;
    }
    return false;
}
