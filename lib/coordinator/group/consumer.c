#include "coordinator/group/consumer.h"

#include "controller/config_defs.h"
#include "coordinator/group/mixed.h"
#include "coordinator/group/regex.h"
#include "coordinator/group/requests.h"
#include "meta/image.h"

#define RETRY_MS 1000

static bool store(const repl__group *group, repl__partition_set *owned, repl__partition_set set)
{
    const repl_allocator *mem = group->home->space.mem;
    repl__set_item *items = set.count ? repl__calloc(mem, set.count, sizeof *items) : NULL;
    if (set.count && !items)
        return false;
    if (items)
        memcpy(items, set.items, set.count * sizeof *items);
    repl__free(mem, owned->items);
    *owned = (repl__partition_set){items, set.count};
    return true;
}

static void release(repl__group *group, repl__partition_set *held)
{
    for (size_t i = 0; i < held->count; i++)
        repl__tally_remove(&group->home->space, &group->consumer.owners,
                           repl__set_item_name(&held->items[i]));
    (void)store(group, held, (repl__partition_set){0});
}

/* Owners are counted, because compaction during a load can hide the record that released a
 * partition, and two members then hold it until a later record is replayed. */
static bool hold(repl__group *group, repl__partition_set *held, repl__partition_set set)
{
    release(group, held);
    if (!store(group, held, set))
        return false;
    for (held->count = 0; held->count < set.count; held->count++)
        if (!repl__tally_add(&group->home->space, &group->consumer.owners,
                             repl__set_item_name(&set.items[held->count])))
            return false;
    return true;
}

void repl__consumer_drop_partitions(repl__group_member *member)
{
    release(member->group, &member->assigned);
    release(member->group, &member->revoking);
    (void)store(member->group, &member->target, (repl__partition_set){0});
}

bool repl__consumer_other_holds(const repl__group_member *member, const repl__set_item *item)
{
    const repl__group *group = member->group;
    size_t own = (size_t)(repl__set_find(member->assigned, item) != NULL) +
                 (repl__set_find(member->revoking, item) != NULL);
    return repl__tally_of(&group->home->space, &group->consumer.owners, repl__set_item_name(item)) >
           own;
}

static bool replay_holding(repl__group_member *member, const repl__current_value *value,
                           repl__arena *arena)
{
    static const repl__current_value none = {.epoch = REPL__EPOCH_LEFT,
                                             .previous_epoch = REPL__EPOCH_LEFT};
    value = value ? value : &none;
    member->epoch = value->epoch;
    member->previous_epoch = value->previous_epoch;
    /* A state from a later release is reconciled anew. */
    member->state = value->state == REPL__MEMBER_STABLE      ? REPL__MEMBER_STABLE
                    : value->state == REPL__MEMBER_UNREVOKED ? REPL__MEMBER_UNREVOKED
                                                             : REPL__MEMBER_UNRELEASED;
    int32_t epoch = REPL__MAX(value->epoch, 0);
    return hold(member->group, &member->assigned,
                repl__set_of_record(arena, value->assigned, epoch)) &&
           hold(member->group, &member->revoking,
                repl__set_of_record(arena, value->revoking, epoch));
}

static bool replay_member(repl__group *group, const repl__keyed_record *record)
{
    const repl__group_key *key = record->key;
    repl__group_member *member = repl__member_find(group, key->member_id);
    if (!member && record->is_tombstone)
        return true;
    if (!member && !(member = repl__member_add(group, key->member_id)))
        return false;
    repl__member_admit(member);
    repl__arena arena = repl__groups_scratch(group->home);
    const repl__target_value *target = record->value;
    bool fits = true;
    if (record->schema->type == REPL__GROUP_RECORD_CURRENT)
        fits = replay_holding(member, record->value, &arena);
    else if (record->schema->type == REPL__GROUP_RECORD_TARGET)
        fits = store(group, &member->target,
                     target ? repl__set_of_record(&arena, target->topics, 0)
                            : (repl__partition_set){0});
    else if (record->value)
        fits = repl__member_set_info(member, record->value);
    else
        repl__member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
    fits = fits && !arena.failed;
    repl__arena_release(&arena);
    return fits;
}

int repl__consumer_replay(repl__group *group, const repl__keyed_record *record, repl_error *err)
{
    repl__consumer_part *consumer = &group->consumer;
    const repl__group_key *key = record->key;
    const repl__group_epoch_value *epoch = record->value;
    const repl__target_epoch_value *target = record->value;
    switch (record->schema->type) {
    case REPL__GROUP_RECORD_EPOCH:
        if (!epoch) {
            repl__group_end(group);
            return 0;
        }
        consumer->epoch = epoch->epoch;
        consumer->metadata_hash = epoch->metadata_hash;
        return 0;
    case REPL__GROUP_RECORD_TARGET_EPOCH:
        consumer->target_epoch = target ? target->epoch : -1;
        consumer->target_ms = target ? target->timestamp : 0;
        return 0;
    case REPL__GROUP_RECORD_TOPIC_LIST:
        consumer->has_topic_list = !record->is_tombstone;
        return 0;
    case REPL__GROUP_RECORD_REGEX:
        return repl__regex_replay(group, key->regex, record->value) ? 0 : repl__fail_memory(err);
    default:
        return replay_member(group, record) ? 0 : repl__fail_memory(err);
    }
}

bool repl__consumer_is_stable(const repl__group *group)
{
    REPL__LIST_EACH (at, &group->members) {
        const repl__group_member *member = REPL__MEMBER_AT(at);
        if (member->state != REPL__MEMBER_STABLE || member->epoch != group->consumer.target_epoch)
            return false;
    }
    return group->consumer.epoch <= group->consumer.target_epoch;
}

void repl__consumer_put_holding(const repl__group *group, repl__arena *arena, repl__span member_id,
                                const repl__holding *holding)
{
    repl__current_value value = {holding->epoch, holding->previous_epoch, (int8_t)holding->state,
                                 repl__set_to_record(arena, holding->assigned),
                                 repl__set_to_record(arena, holding->revoking)};
    repl__group_put(group->home, REPL__GROUP_RECORD_CURRENT, group->id.name, member_id, &value);
}

void repl__consumer_put_target(const repl__group *group, repl__arena *arena, repl__span member_id,
                               repl__partition_set target)
{
    repl__group_put(group->home, REPL__GROUP_RECORD_TARGET, group->id.name, member_id,
                    &(repl__target_value){repl__set_to_record(arena, target)});
}

void repl__consumer_put_epoch(const repl__group *group, int32_t epoch, int64_t metadata_hash)
{
    repl__group_put(group->home, REPL__GROUP_RECORD_EPOCH, group->id.name, (repl__span){0},
                    &(repl__group_epoch_value){epoch, metadata_hash});
}

void repl__consumer_put_member_tombstones(const repl__group_member *member)
{
    static const repl__group_record_type order[] = {
        REPL__GROUP_RECORD_CURRENT, REPL__GROUP_RECORD_TARGET, REPL__GROUP_RECORD_MEMBER};
    for (size_t i = 0; i < REPL__COUNT(order); i++)
        repl__group_put(member->group->home, order[i], member->group->id.name, member->id.name,
                        NULL);
}

int32_t repl__consumer_next_epoch(const repl__group *group)
{
    return group->consumer.epoch + (group->consumer.epoch < INT32_MAX);
}

bool repl__consumer_protocol_is_on(const repl__broker *broker)
{
    return broker->image && repl_meta_image_feature(broker->image, "group.version") >= 1;
}

repl__span repl__consumer_new_member_id(repl__request *request)
{
    repl_uuid id;
    char text[REPL_UUID_TEXT_SIZE];
    repl__random_uuid(repl__request_broker(request)->engine, &id);
    repl_uuid_format(&id, text);
    return repl__request_keep(request, repl__span_of(text));
}

static int32_t timing_ms(const repl__group *group, const char *name, repl__setting_id usual,
                         repl__setting_id least, repl__setting_id most)
{
    const repl_engine *engine = group->home->engine;
    const repl_meta_image *image = group->home->shard->broker->image;
    repl__span own = repl__config_value_of(&image->state.entries, REPL_META_RESOURCE_GROUP,
                                           group->id.name, repl__span_of(name));
    int64_t ms = 0;
    if (!own.data || !repl__parse_i64(repl__span_trim(own), &ms))
        return (int32_t)repl__setting(engine, usual);
    ms = REPL__MAX(ms, repl__setting(engine, least));
    return (int32_t)REPL__MIN(ms, repl__setting(engine, most));
}

int32_t repl__consumer_heartbeat_ms(const repl__group *group)
{
    return timing_ms(group, "consumer.heartbeat.interval.ms", REPL__CONSUMER_HEARTBEAT_MS,
                     REPL__CONSUMER_MIN_HEARTBEAT_MS, REPL__CONSUMER_MAX_HEARTBEAT_MS);
}

int32_t repl__consumer_assignment_ms(const repl__group *group)
{
    return timing_ms(group, "consumer.assignment.interval.ms", REPL__CONSUMER_ASSIGNMENT_MS,
                     REPL__CONSUMER_MIN_ASSIGNMENT_MS, REPL__CONSUMER_MAX_ASSIGNMENT_MS);
}

static void fence(repl__group_member *member, repl__timer *timer)
{
    /* The timer goes with the member, so this matters only if the write is refused. */
    repl__timer_start(member->group->home->engine, timer, RETRY_MS);
    member->is_leaving = true;
    (void)repl__consumer_remove_leavers(member->group);
}

static void on_session_end(repl__timer *timer)
{
    fence(REPL__OWNER(timer, repl__group_member, session), timer);
}

static void on_deadline(repl__timer *timer)
{
    fence(REPL__OWNER(timer, repl__group_member, deadline), timer);
}

void repl__consumer_renew_session(repl__group_member *member)
{
    const repl__classic_support_value *classic = repl__member_classic(member);
    int32_t session_ms =
        classic ? classic->session_timeout_ms
                : timing_ms(member->group, "consumer.session.timeout.ms", REPL__CONSUMER_SESSION_MS,
                            REPL__CONSUMER_MIN_SESSION_MS, REPL__CONSUMER_MAX_SESSION_MS);
    member->session.fire = on_session_end;
    repl__timer_start(member->group->home->engine, &member->session, REPL__MAX(session_ms, 0));
}

void repl__consumer_set_deadline(repl__group_member *member)
{
    member->deadline.fire = on_deadline;
    repl__timer_start(member->group->home->engine, &member->deadline,
                      REPL__MAX(member->info->rebalance_timeout_ms, 0));
}

void repl__consumer_start(repl__group *group)
{
    REPL__LIST_EACH (at, &group->members) {
        repl__group_member *member = REPL__MEMBER_AT(at);
        repl__consumer_renew_session(member);
        if (member->state == REPL__MEMBER_UNREVOKED && member->epoch != REPL__EPOCH_AWAY)
            repl__consumer_set_deadline(member);
    }
}

int16_t repl__consumer_remove_leavers(repl__group *group)
{
    if (repl__mixed_try_downgrade(group))
        return 0;
    int32_t epoch_before = group->consumer.epoch;
    size_t staying = 0;
    REPL__LIST_EACH (at, &group->members) {
        repl__group_member *member = REPL__MEMBER_AT(at);
        if (member->is_leaving)
            repl__consumer_put_member_tombstones(member);
        staying += !member->is_leaving;
        member->is_leaving = false;
    }
    repl__turn_spend(group->home->engine, group->member_count / 32);
    repl__consumer_put_epoch(group, repl__consumer_next_epoch(group),
                             group->consumer.metadata_hash);
    /* The empty target is at hand. It has no time, so the next member need not wait for its own. */
    if (!staying)
        repl__group_put(group->home, REPL__GROUP_RECORD_TARGET_EPOCH, group->id.name,
                        (repl__span){0},
                        &(repl__target_epoch_value){.epoch = repl__consumer_next_epoch(group)});
    int16_t code = repl__shard_write(group->home->shard);
    group->consumer.topics_version = 0;
    return code ? code : repl__consumer_refresh(group, epoch_before, false);
}

/* Of what an assignment depends on. Kafka hashes otherwise, so a handover costs one epoch. */
static int64_t metadata_hash(const repl__group *group)
{
    uint64_t sum = 0;
    REPL__TABLE_EACH (node, &group->topics) {
        const repl__topic *topic =
            repl__topic_named(group->home->shard->broker, ((repl__named *)node)->name);
        if (topic) {
            uint64_t hash = repl__hash_number(topic->partition_count,
                                              (uint64_t)repl__load_i64(topic->id.bytes));
            sum += repl__hash_number(hash,
                                     (uint64_t)repl__load_i64(topic->id.bytes + sizeof(int64_t)));
        }
    }
    repl__turn_spend(group->home->engine, group->topics.count / 8);
    return (int64_t)(sum >> 1);
}

int16_t repl__consumer_refresh(repl__group *group, int32_t epoch_before, bool must_rise)
{
    repl__consumer_part *consumer = &group->consumer;
    repl__groups *groups = group->home;
    if (!must_rise && consumer->topics_version == groups->totals->topics_version)
        return 0;
    repl__regex_put_unused(group);
    if (consumer->has_topic_list)
        repl__group_put(groups, REPL__GROUP_RECORD_TOPIC_LIST, group->id.name, (repl__span){0},
                        NULL);
    int16_t code = repl__shard_write(groups->shard);
    if (code)
        return code;
    int64_t hash = metadata_hash(group);
    bool has_risen = consumer->epoch != epoch_before;
    if (hash != consumer->metadata_hash || (must_rise && !has_risen))
        repl__consumer_put_epoch(
            group, has_risen ? consumer->epoch : repl__consumer_next_epoch(group), hash);
    code = repl__shard_write(groups->shard);
    if (!code)
        consumer->topics_version = groups->totals->topics_version;
    return code;
}
