#include "coordinator/group/mixed.h"

#include "coordinator/group/classic.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/requests.h"

#define MOST_EMBEDDED_BYTES (1 << 20) /* Its lists are sorted, which must not take long. */

/* Bits of group.consumer.migration.policy, in the order of its choices. */
enum {
    MAY_UPGRADE = 1,
    MAY_DOWNGRADE = 2
};

static int16_t version_of(repl__bytes bytes)
{
    int16_t version = bytes.length < sizeof version ? -1 : repl__load_i16(bytes.data);
    return (int16_t)REPL__MIN(version, REPL__CONSUMER_PROTOCOL_VERSION);
}

static bool read_embedded(const repl__layout *layout, repl__bytes bytes, repl__arena *arena,
                          void *value)
{
    int16_t version = version_of(bytes);
    if (version < 0 || bytes.length > MOST_EMBEDDED_BYTES)
        return false;
    repl__cursor in = repl__cursor_over(bytes.data + sizeof version, bytes.length - sizeof version);
    return !repl__decode(layout, (repl__format){version, false}, &in, arena, value, NULL);
}

/* In the version of the member's subscription. */
static repl__bytes embedded_assignment(const repl__group_member *member, repl__arena *arena)
{
    const repl__groups *groups = member->group->home;
    repl__group_protocol_array protocols = repl__member_classic(member)->protocols;
    int16_t version = protocols.count ? version_of(protocols.items->metadata) : 0;
    repl__format format = {(int16_t)REPL__MAX(version, 0), false};
    repl__consumer_assignment assignment =
        repl__set_to_names(arena, groups->shard->broker, member->assigned);
    repl__buffer out = repl__buffer_on(groups->shard->mem);
    repl__put_i16(&out, format.version);
    repl__span kept = {0};
    if (repl__encode(&repl__consumer_assignment_layout, format, &assignment, &out, NULL))
        arena->failed = true;
    else
        kept = repl__arena_keep(arena, (repl__span){(const char *)out.data, out.length});
    repl__buffer_release(&out);
    return (repl__bytes){(const uint8_t *)kept.data, kept.length};
}

static repl__member_value with_subscription(const repl__member_value *classic,
                                            repl__consumer_subscription *subscription)
{
    repl__member_value info = *classic;
    repl__names_sort(&subscription->topics);
    info.topics = subscription->topics;
    info.rack = subscription->rack.length ? subscription->rack : (repl__span){0};
    info.regex = repl__span_of("");
    return info;
}

int16_t repl__mixed_join(repl__request *request, repl__group *group,
                         const repl__member_value *offered, bool needs_id)
{
    const repl__join_group_request *body = request->body;
    repl__join_group_response *reply = request->reply;
    repl__groups *groups = group->home;
    repl__member_update update = {.request = request, .assigns_at_once = true};
    update.member_id =
        body->member_id.length ? body->member_id : repl__consumer_new_member_id(request);
    repl__group_member *member = repl__member_find(group, body->member_id);
    if (!body->member_id.length)
        member = update.replaced = repl__member_with_instance(group, body->instance_id);
    if (!member &&
        group->member_count >= (size_t)repl__setting(groups->engine, REPL__CONSUMER_MAX_SIZE))
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    if (!repl__span_is(body->protocol_type, REPL__CONSUMER_PROTOCOL) ||
        !repl__classic_supports(group, body->protocols))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (needs_id && !body->member_id.length && !body->instance_id.data) {
        reply->member_id = update.member_id;
        return KAFKA_MEMBER_ID_REQUIRED;
    }
    int16_t code = body->member_id.length && body->instance_id.data
                       ? repl__member_check(group, body->member_id, body->instance_id, &member)
                       : 0;
    if (code)
        return code;
    repl__consumer_subscription subscription;
    if (!read_embedded(&repl__consumer_subscription_layout, body->protocols.items->metadata,
                       &request->arena, &subscription))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    repl__member_value info = with_subscription(offered, &subscription);
    if (member && !info.instance_id.data)
        info.instance_id = member->info->instance_id;
    repl__partition_set owned =
        repl__set_of_names(&request->arena, groups->shard->broker, subscription.owned.items,
                           subscription.owned.count, 0);
    update.info = &info;
    update.owned = &owned;
    code = request->arena.failed ? KAFKA_COORDINATOR_NOT_AVAILABLE
                                 : repl__consumer_update(group, &update, &member);
    if (code)
        return repl__write_refusal(groups, code);
    repl__consumer_set_deadline(member);
    *reply = (repl__join_group_response){.generation = member->epoch,
                                         .protocol_type = body->protocol_type,
                                         .protocol_name = body->protocols.items->name,
                                         .member_id = update.member_id};
    if (update.replaced && repl__mixed_try_downgrade(group))
        reply->protocol_name = group->classic.protocol;
    repl__reply_keep(request);
    repl__reply_hold(request, groups, repl__join_refuse, NULL);
    return 0;
}

static int16_t ask_to_join(repl__group_member *member)
{
    if (!member->deadline.armed)
        repl__consumer_set_deadline(member);
    return KAFKA_REBALANCE_IN_PROGRESS;
}

int16_t repl__mixed_sync(repl__request *request, repl__group_member *member)
{
    const repl__sync_group_request *body = request->body;
    const repl__group *group = member->group;
    repl__group_protocol_array protocols = repl__member_classic(member)->protocols;
    if ((body->protocol_type.data &&
         !repl__span_is(body->protocol_type, REPL__CONSUMER_PROTOCOL)) ||
        (body->protocol_name.data && protocols.count &&
         !repl__span_equal(body->protocol_name, protocols.items->name)))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (group->consumer.epoch > member->epoch && member->state != REPL__MEMBER_UNREVOKED)
        return ask_to_join(member);
    repl__timer_stop(group->home->engine, &member->deadline);
    repl__consumer_renew_session(member);
    *(repl__sync_group_response *)request->reply =
        (repl__sync_group_response){.protocol_type = body->protocol_type,
                                    .protocol_name = body->protocol_name,
                                    .assignment = embedded_assignment(member, &request->arena)};
    repl__reply_keep(request);
    repl__reply_hold(request, group->home, repl__sync_refuse, NULL);
    return 0;
}

int16_t repl__mixed_heartbeat(repl__group_member *member)
{
    repl__group *group = member->group;
    repl__consumer_renew_session(member);
    /* There is no leader to notice new partitions. A refusal is tried again at the next one. */
    (void)repl__consumer_refresh(group, group->consumer.epoch, false);
    bool can_go_on =
        member->state == REPL__MEMBER_UNREVOKED ||
        (member->state == REPL__MEMBER_UNRELEASED && !repl__consumer_must_wait(member));
    return can_go_on || member->epoch < group->consumer.epoch ? ask_to_join(member) : 0;
}

/* Puts the member's description, and gives its partitions. */
static const char *put_upgraded(const repl__group_member *member, repl__arena *arena,
                                repl__partition_set *assigned)
{
    const repl__group *group = member->group;
    repl__bytes stored = {(const uint8_t *)member->assignment.data, member->assignment.length};
    repl__bytes metadata = repl__classic_metadata(member, group->classic.protocol);
    if (!metadata.data)
        metadata = repl__member_classic(member)->protocols.items->metadata;
    repl__consumer_subscription subscription;
    repl__consumer_assignment assignment = {0};
    if (!read_embedded(&repl__consumer_subscription_layout, metadata, arena, &subscription) ||
        (stored.length &&
         !read_embedded(&repl__consumer_assignment_layout, stored, arena, &assignment)))
        return "a member's subscription or assignment is malformed, or above 1 MiB";
    if (assignment.user_data.length)
        return "its assignor keeps data of its own in the assignment";
    repl__member_value info = with_subscription(member->info, &subscription);
    repl__group_put(group->home, REPL__GROUP_RECORD_MEMBER, group->id.name, member->id.name, &info);
    *assigned = repl__set_of_names(arena, group->home->shard->broker, assignment.topics.items,
                                   assignment.topics.count, group->classic.generation);
    return NULL;
}

static const char *put_upgraded_members(const repl__group *group, repl__arena *arena)
{
    if (!(repl__setting(group->home->engine, REPL__CONSUMER_MIGRATION) & MAY_UPGRADE))
        return "group.consumer.migration.policy forbids it";
    if (!repl__span_is(group->classic.protocol_type, REPL__CONSUMER_PROTOCOL))
        return "its members are not consumers";
    int32_t epoch = group->classic.generation;
    repl__partition_set *sets = repl__arena_alloc(arena, group->member_count, sizeof *sets);
    if (!sets)
        return NULL;
    size_t n = 0;
    REPL__LIST_EACH (at, &group->members) {
        const char *obstacle = put_upgraded(REPL__MEMBER_AT(at), arena, &sets[n++]);
        if (obstacle)
            return obstacle;
    }
    repl__consumer_put_epoch(group, epoch, 0);
    n = 0;
    REPL__LIST_EACH (at, &group->members)
        repl__consumer_put_target(group, arena, REPL__MEMBER_AT(at)->id.name, sets[n++]);
    repl__group_put(group->home, REPL__GROUP_RECORD_TARGET_EPOCH, group->id.name, (repl__span){0},
                    &(repl__target_epoch_value){.epoch = epoch});
    n = 0;
    REPL__LIST_EACH (at, &group->members)
        repl__consumer_put_holding(
            group, arena, REPL__MEMBER_AT(at)->id.name,
            &(repl__holding){epoch, epoch, REPL__MEMBER_STABLE, sets[n++], {0}});
    return NULL;
}

int16_t repl__mixed_upgrade(repl__group *group, const char **obstacle)
{
    repl__arena arena = repl__groups_scratch(group->home);
    repl__group_put_tombstones(group);
    if (group->member_count)
        *obstacle = put_upgraded_members(group, &arena);
    else
        repl__consumer_put_epoch(group, REPL__FIRST_GROUP_EPOCH, 0);
    int16_t code = KAFKA_GROUP_ID_NOT_FOUND;
    if (*obstacle)
        repl__shard_discard(group->home->shard);
    else
        code = repl__group_write_new_type(group, &arena);
    repl__arena_release(&arena);
    if (!code)
        repl__consumer_start(group);
    return code;
}

static size_t count_staying(const repl__group *group)
{
    size_t staying = 0;
    REPL__LIST_EACH (at, &group->members) {
        const repl__group_member *member = REPL__MEMBER_AT(at);
        if (!member->is_leaving && !repl__member_classic(member))
            return 0;
        staying += !member->is_leaving;
    }
    return staying;
}

bool repl__mixed_try_downgrade(repl__group *group)
{
    const repl_engine *engine = group->home->engine;
    size_t staying = count_staying(group);
    if (!staying || staying > (size_t)repl__setting(engine, REPL__GROUP_MAX_SIZE) ||
        !(repl__setting(engine, REPL__CONSUMER_MIGRATION) & MAY_DOWNGRADE))
        return false;
    repl__classic_group_value value = {.protocol_type = repl__span_of(REPL__CONSUMER_PROTOCOL),
                                       .generation = group->consumer.epoch,
                                       .protocol = repl__classic_choose_protocol(group),
                                       .state_timestamp = repl__wall_ms(engine)};
    if (!value.protocol.data)
        return false;
    repl__arena arena = repl__groups_scratch(group->home);
    value.members.items = repl__arena_alloc(&arena, staying, sizeof *value.members.items);
    REPL__LIST_EACH (at, &group->members) {
        const repl__group_member *member = REPL__MEMBER_AT(at);
        if (member->is_leaving || !value.members.items)
            continue;
        repl__classic_member_value *stored = &value.members.items[value.members.count++];
        *stored = repl__classic_stored_member(member, value.protocol);
        stored->assignment = embedded_assignment(member, &arena);
    }
    /* With no leader the group rebalances, here and wherever it is loaded. */
    if (staying == group->member_count && repl__consumer_is_stable(group))
        value.leader = REPL__MEMBER_AT(group->members.next)->id.name;
    repl__group_put_tombstones(group);
    repl__group_put(group->home, REPL__GROUP_RECORD_CLASSIC, group->id.name, (repl__span){0},
                    &value);
    int16_t code = repl__group_write_new_type(group, &arena);
    repl__arena_release(&arena);
    if (!code)
        repl__classic_start(group);
    return !code;
}
