#include "coordinator/group/group.h"

#include "coordinator/group/consumer.h"
#include "coordinator/group/regex.h"
#include "coordinator/group/requests.h"
#include "coordinator/group/sweep.h"
#include "protocol/copy.h"

#define WARNING_INTERVAL_MS 60000
#define SCRATCH_LIMIT_BYTES ((size_t)512 << 20)
#define CLASSIC_RECORD_VERSION 3

typedef struct instance {
    repl__named id;
    repl__group_member *member;
} instance;

static const repl__member_value no_info = {.rebalance_timeout_ms = -1};

repl__group *repl__group_find(const repl__groups *groups, repl__span id)
{
    return repl__named_find(&groups->space, &groups->by_id, id);
}

repl__group *repl__group_enter(repl__groups *groups, repl__span id)
{
    repl__group *group = repl__group_find(groups, id);
    if (group)
        return group;
    group = repl__named_add(&groups->space, &groups->by_id, id, sizeof *group);
    if (!group)
        return NULL;
    group->home = groups;
    repl__list_init(&group->members);
    repl__list_append(&groups->all, &group->link);
    groups->totals->groups++;
    repl__sweep_schedule(groups);
    return group;
}

void repl__group_reset(repl__group *group, repl__group_type type)
{
    int16_t code = group->is_changing_type ? KAFKA_REBALANCE_IN_PROGRESS : KAFKA_NOT_COORDINATOR;
    REPL__TABLE_EACH (node, &group->members_by_id)
        repl__member_free((repl__group_member *)node, code);
    REPL__TABLE_EACH (node, &group->consumer.resolved)
        repl__regex_free((repl__regex *)node);
    repl__timer_stop(group->home->engine, &group->classic.timer);
    (void)repl__group_own(group, &group->classic.protocol_type, (repl__span){0});
    (void)repl__group_own(group, &group->classic.protocol, (repl__span){0});
    group->classic = (repl__classic_part){0};
    group->consumer = (repl__consumer_part){.epoch = REPL__FIRST_GROUP_EPOCH,
                                            .target_epoch = REPL__FIRST_GROUP_EPOCH};
    group->type = type;
}

void repl__group_end(repl__group *group)
{
    repl__groups *groups = group->home;
    repl__group_reset(group, REPL__GROUP_CLASSIC);
    if (group->offset_count || group->is_changing_type)
        return;
    if (groups->sweep_next == &group->link)
        groups->sweep_next = group->link.next;
    repl__unlink(&group->link);
    groups->totals->groups--;
    repl__named_free(&groups->space, &groups->by_id, &group->id);
}

const char *repl__group_state_name(const repl__group *group)
{
    static const char *const classic[] = {"Empty", "PreparingRebalance", "CompletingRebalance",
                                          "Stable"};
    if (group->type == REPL__GROUP_CLASSIC)
        return classic[group->classic.state];
    if (group->type != REPL__GROUP_CONSUMER)
        return "Unknown";
    if (!group->member_count)
        return "Empty";
    if (group->consumer.epoch > group->consumer.target_epoch)
        return "Assigning";
    return repl__consumer_is_stable(group) ? "Stable" : "Reconciling";
}

bool repl__group_own(const repl__group *group, repl__span *owned, repl__span text)
{
    const repl_allocator *mem = group->home->space.mem;
    char *copy = text.data ? repl__alloc(mem, text.length) : NULL;
    if (text.data && !copy)
        return false;
    if (copy)
        memcpy(copy, text.data, text.length);
    void *old = NULL;
    memcpy((void *)&old, (const void *)&owned->data, sizeof old);
    repl__free(mem, old);
    *owned = (repl__span){copy, text.length};
    return true;
}

repl__arena repl__groups_scratch(const repl__groups *groups)
{
    return (repl__arena){.mem = groups->shard->mem, .limit_bytes = SCRATCH_LIMIT_BYTES};
}

repl__group_member *repl__member_find(const repl__group *group, repl__span id)
{
    return repl__named_find(&group->home->space, &group->members_by_id, id);
}

repl__group_member *repl__member_with_instance(const repl__group *group, repl__span instance_id)
{
    const instance *found =
        instance_id.data ? repl__named_find(&group->home->space, &group->instances, instance_id)
                         : NULL;
    return found ? found->member : NULL;
}

int16_t repl__member_check(const repl__group *group, repl__span id, repl__span instance_id,
                           repl__group_member **member)
{
    *member = instance_id.data ? repl__member_with_instance(group, instance_id)
                               : repl__member_find(group, id);
    if (!*member || repl__member_is_pending(*member))
        return KAFKA_UNKNOWN_MEMBER_ID;
    return repl__span_equal((*member)->id.name, id) ? 0 : KAFKA_FENCED_INSTANCE_ID;
}

repl__group_member *repl__member_add(repl__group *group, repl__span id)
{
    repl__group_member *member =
        repl__named_add(&group->home->space, &group->members_by_id, id, sizeof *member);
    if (!member)
        return NULL;
    member->group = group;
    member->info = &no_info;
    member->previous_epoch = -1;
    group->home->totals->members++;
    return member;
}

void repl__member_admit(repl__group_member *member)
{
    member->group->member_count += repl__member_is_pending(member);
    if (repl__member_is_pending(member))
        repl__list_append(&member->group->members, &member->link);
}

/* The tally of the nth name that a member asks for, or NULL after the last. */
static repl__table *tally_at(repl__group *group, const repl__member_value *info, size_t n,
                             repl__span *name)
{
    if (n < info->topics.count) {
        *name = info->topics.items[n];
        return &group->topics;
    }
    n -= info->topics.count;
    if (info->regex.length && !n--) {
        *name = info->regex;
        return &group->regexes;
    }
    if (info->assignor.length && !n--) {
        *name = info->assignor;
        return &group->assignors;
    }
    if (!info->classic.count || n >= info->classic.items->protocols.count)
        return NULL;
    *name = info->classic.items->protocols.items[n].name;
    return &group->protocols;
}

static void uncount(repl__group *group, const repl__member_value *info, size_t most)
{
    repl__span name;
    repl__table *tally = NULL;
    for (size_t n = 0; n < most && (tally = tally_at(group, info, n, &name)); n++)
        repl__tally_remove(&group->home->space, tally, name);
}

/* keeps_instance: the member's next info has the same instance id. */
static void drop_info(repl__group_member *member, bool keeps_instance)
{
    repl__group *group = member->group;
    const repl__name_space *space = &group->home->space;
    repl__span instance_id = member->info->instance_id;
    if (!keeps_instance && repl__member_with_instance(group, instance_id) == member)
        repl__named_free(space, &group->instances,
                         repl__named_find(space, &group->instances, instance_id));
    uncount(group, member->info, SIZE_MAX);
    group->classic_count -= member->info->classic.count;
    repl__free(space->mem, member->own_info);
}

bool repl__member_set_info(repl__group_member *member, const repl__member_value *info)
{
    repl__group *group = member->group;
    const repl__name_space *space = &group->home->space;
    repl__member_value *copy =
        repl__codec_clone(space->mem, repl__group_schema(REPL__GROUP_RECORD_MEMBER)->value, info);
    if (!copy)
        return false;
    repl__names_sort(&copy->topics);
    /* A classic member always has a protocol, and other code relies on that. */
    if (copy->classic.count && !copy->classic.items->protocols.count)
        copy->classic.count = 0;
    size_t counted = 0;
    repl__span name;
    repl__table *tally = NULL;
    while ((tally = tally_at(group, copy, counted, &name)) && repl__tally_add(space, tally, name))
        counted++;
    instance *held = NULL;
    if (!tally && copy->instance_id.data) {
        held = repl__named_find(space, &group->instances, copy->instance_id);
        if (!held)
            held = repl__named_add(space, &group->instances, copy->instance_id, sizeof *held);
    }
    if (tally || (copy->instance_id.data && !held)) {
        uncount(group, copy, counted);
        repl__free(space->mem, copy);
        return false;
    }
    drop_info(member, held && repl__span_equal(copy->instance_id, member->info->instance_id));
    if (held)
        held->member = member;
    member->info = member->own_info = copy;
    group->classic_count += copy->classic.count;
    repl__turn_spend(group->home->engine, counted / 4);
    return true;
}

void repl__member_free(repl__group_member *member, int16_t kafka_code)
{
    repl__group *group = member->group;
    repl__groups *groups = group->home;
    repl__join_refuse(repl__unpark(&member->join), NULL, kafka_code);
    repl__sync_refuse(repl__unpark(&member->sync), NULL, kafka_code);
    repl__timer_stop(groups->engine, &member->session);
    repl__timer_stop(groups->engine, &member->deadline);
    repl__consumer_drop_partitions(member);
    drop_info(member, false);
    (void)repl__group_own(group, &member->assignment, (repl__span){0});
    group->classic.joined_count -= member->has_joined;
    group->classic.unsynced_count -= member->must_sync;
    group->member_count -= !repl__member_is_pending(member);
    repl__unlink(&member->link);
    if (group->classic.leader == member)
        group->classic.leader = NULL;
    groups->totals->members--;
    repl__named_free(&groups->space, &group->members_by_id, &member->id);
}

const repl__record_schema *repl__group_schema(repl__group_record_type type)
{
    const repl__record_schema *const *schema = repl__group_schemas;
    while ((*schema)->type != (int16_t)type)
        schema++;
    return *schema;
}

void repl__group_put(const repl__groups *groups, repl__group_record_type type, repl__span group_id,
                     repl__span name, const void *value)
{
    repl__group_key key = {.group = group_id, .member_id = name, .regex = name};
    repl__shard_put(groups->shard, repl__group_schema(type), &key,
                    type == REPL__GROUP_RECORD_CLASSIC ? CLASSIC_RECORD_VERSION : 0, value);
}

int16_t repl__groups_write(const repl__groups *groups, const repl__arena *arena)
{
    if (!arena->failed)
        return repl__shard_write(groups->shard);
    repl__shard_discard(groups->shard);
    return KAFKA_COORDINATOR_NOT_AVAILABLE;
}

static void put_tombstone(const repl__group *group, repl__group_record_type type, repl__span name)
{
    repl__group_put(group->home, type, group->id.name, name, NULL);
}

static void put_member_tombstones(const repl__group *group, repl__group_record_type type)
{
    REPL__LIST_EACH (at, &group->members)
        put_tombstone(group, type, REPL__MEMBER_AT(at)->id.name);
}

void repl__group_put_tombstones(const repl__group *group)
{
    repl__span none = {0};
    if (group->type == REPL__GROUP_CLASSIC) {
        put_tombstone(group, REPL__GROUP_RECORD_CLASSIC, none);
        return;
    }
    put_member_tombstones(group, REPL__GROUP_RECORD_CURRENT);
    put_member_tombstones(group, REPL__GROUP_RECORD_TARGET);
    put_tombstone(group, REPL__GROUP_RECORD_TARGET_EPOCH, none);
    put_member_tombstones(group, REPL__GROUP_RECORD_MEMBER);
    REPL__TABLE_EACH (node, &group->consumer.resolved)
        put_tombstone(group, REPL__GROUP_RECORD_REGEX, ((repl__regex *)node)->text.name);
    put_tombstone(group, REPL__GROUP_RECORD_TOPIC_LIST, none);
    put_tombstone(group, REPL__GROUP_RECORD_EPOCH, none);
}

int16_t repl__group_write_new_type(repl__group *group, const repl__arena *arena)
{
    group->is_changing_type = true;
    int16_t code = repl__groups_write(group->home, arena);
    group->is_changing_type = false;
    return code;
}

const char *repl__groups_limit(const repl__groups *groups, repl__group_growth growth)
{
    const repl__group_totals *totals = groups->totals;
    const struct {
        size_t held, more;
        repl__setting_id setting;
    } limits[] = {{totals->groups, growth.groups, REPL__GROUPS_MAX_COUNT},
                  {totals->members, growth.members, REPL__GROUPS_MAX_MEMBERS},
                  {totals->offsets, growth.offsets, REPL__GROUPS_MAX_OFFSETS},
                  {totals->bytes, 1, REPL__GROUPS_MAX_BYTES}};
    for (size_t i = 0; i < REPL__COUNT(limits); i++) {
        uint64_t most = (uint64_t)repl__setting(groups->engine, limits[i].setting);
        if (limits[i].more && limits[i].held + limits[i].more > most) {
            const char *name = repl__setting_row_of(limits[i].setting)->name;
            repl__groups_warn(groups, name);
            return name;
        }
    }
    return NULL;
}

void repl__groups_warn(const repl__groups *groups, const char *setting)
{
    int64_t now_ms = repl__now_ms(groups->engine);
    if (now_ms < groups->totals->next_warning_ms)
        return;
    groups->totals->next_warning_ms = now_ms + WARNING_INTERVAL_MS;
    repl__say(groups->engine, REPL_LEVEL_WARNING,
              "a group's request is refused, since it would pass %s", setting);
}
