#include "coordinator/group/machine.h"

#include "broker/coordinators.h"
#include "coordinator/group/classic.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/offsets.h"
#include "coordinator/group/requests.h"
#include "coordinator/group/sweep.h"
#include "meta/image.h"

#define LEAST_OFFSETS_TO_KEEP_LAG 10000
#define OFFSETS_PER_MS_OF_KEEPING 100

/* Each allocation of the state begins with its size, so that one limit covers all that it holds. */
static void *counted_resize(void *user, void *ptr, size_t bytes)
{
    repl__group_totals *totals = user;
    uint64_t *block = ptr ? (uint64_t *)ptr - 1 : NULL;
    size_t before = block ? (size_t)*block : 0;
    block =
        bytes < SIZE_MAX / 2 ? repl__realloc(totals->host_mem, block, sizeof *block + bytes) : NULL;
    if (!block)
        return NULL;
    *block = sizeof *block + bytes;
    totals->bytes += (size_t)*block - before;
    return block + 1;
}

static void counted_release(void *user, void *ptr)
{
    repl__group_totals *totals = user;
    uint64_t *block = (uint64_t *)ptr - 1;
    totals->bytes -= (size_t)*block;
    repl__free(totals->host_mem, block);
}

static int open_shard(repl__shard *shard, repl_error *err)
{
    repl__group_totals *totals = shard->coordinator->shared;
    if (!totals) {
        totals = shard->coordinator->shared = repl__alloc(shard->mem, sizeof *totals);
        if (!totals)
            return repl__fail_memory(err);
        *totals = (repl__group_totals){.mem = {.size = sizeof totals->mem,
                                               .user = totals,
                                               .resize = counted_resize,
                                               .release = counted_release},
                                       .host_mem = shard->mem,
                                       .next_warning_ms = INT64_MIN,
                                       .topics_version = 1,
                                       .noted_offset = -1};
    }
    repl__groups *groups = shard->state = repl__alloc(shard->mem, sizeof *groups);
    if (!groups)
        return repl__fail_memory(err);
    *groups = (repl__groups){.shard = shard,
                             .engine = shard->engine,
                             .totals = totals,
                             .space = {&totals->mem, shard->engine->hash_seed}};
    repl__list_init(&groups->all);
    repl__sweep_init(groups);
    return 0;
}

static void close_shard(repl__shard *shard)
{
    repl__groups *groups = shard->state;
    repl__sweep_stop(groups);
    REPL__LIST_EACH (at, &groups->all) {
        repl__group *group = REPL__OWNER(at, repl__group, link);
        repl__offsets_free(group);
        repl__group_end(group);
    }
    repl__free(shard->mem, groups);
}

static void release(repl__coordinator *coordinator)
{
    repl__free(coordinator->broker->mem, coordinator->shared);
}

static repl__group_type type_of(int16_t record_type)
{
    if (record_type == REPL__GROUP_RECORD_CLASSIC)
        return REPL__GROUP_CLASSIC;
    if (record_type <= REPL__GROUP_RECORD_CURRENT || record_type == REPL__GROUP_RECORD_REGEX)
        return REPL__GROUP_CONSUMER;
    return record_type < REPL__GROUP_RECORD_STREAMS_GROUP ? REPL__GROUP_SHARE : REPL__GROUP_STREAMS;
}

/* Compaction may have removed the tombstones between two types of one group. So a value makes the
 * group its own type, and a tombstone counts only for a group of that type. */
static int replay(repl__shard *shard, const repl__replayed *replayed, repl_error *err)
{
    repl__groups *groups = shard->state;
    const repl__keyed_record *record = &replayed->record;
    int16_t record_type = record->schema->type;
    if (record_type <= REPL__GROUP_RECORD_OFFSET)
        return repl__offsets_replay(groups, replayed, err);
    repl__span id = ((const repl__group_key *)record->key)->group;
    repl__group_type type = type_of(record_type);
    repl__group *group =
        record->is_tombstone ? repl__group_find(groups, id) : repl__group_enter(groups, id);
    if (record->is_tombstone && (!group || group->type != type))
        return 0;
    if (!group)
        return repl__fail_memory(err);
    if (group->type != type)
        repl__group_reset(group, type);
    if (type == REPL__GROUP_CONSUMER)
        return repl__consumer_replay(group, record, err);
    if (type == REPL__GROUP_CLASSIC && record->value)
        return repl__classic_replay(group, record->value, err);
    if (record->is_tombstone &&
        (type == REPL__GROUP_CLASSIC || record_type == REPL__GROUP_RECORD_SHARE_GROUP ||
         record_type == REPL__GROUP_RECORD_STREAMS_GROUP))
        repl__group_end(group);
    return 0;
}

static int replay_marker(repl__shard *shard, int64_t producer_id, bool commit, repl_error *err)
{
    (void)err;
    repl__offsets_replay_marker(shard->state, producer_id, commit);
    return 0;
}

static void loaded(repl__shard *shard)
{
    repl__groups *groups = shard->state;
    REPL__LIST_EACH (at, &groups->all) {
        repl__group *group = REPL__OWNER(at, repl__group, link);
        if (group->type == REPL__GROUP_CLASSIC)
            repl__classic_start(group);
        else
            repl__consumer_start(group);
    }
    repl__sweep_start(groups);
}

/* Removed topics come first. Only one shard needs to look further, for one that is new or larger.
 */
static int note_change(void *user, const repl_meta_change *change)
{
    repl__groups *groups = user;
    repl__group_totals *totals = groups->totals;
    if (change->kind != REPL_META_TOPIC && change->kind != REPL_META_PARTITION)
        return 0;
    totals->topics_version += change->action != REPL_META_CHANGED;
    if (change->action != REPL_META_REMOVED)
        return change->action == REPL_META_ADDED ||
               totals->noted_offset == groups->shard->broker->image->provenance.offset;
    if (change->kind == REPL_META_TOPIC)
        repl__sweep_topic_deleted(groups, (repl__span){change->topic, change->topic_length},
                                  &change->topic_id);
    return 0;
}

static void image_changed(repl__shard *shard, const repl_meta_delta *delta)
{
    repl__groups *groups = shard->state;
    if (shard->is_loaded && !groups->by_id.count)
        return;
    (void)repl_meta_delta_changes(delta, note_change, groups);
    groups->totals->noted_offset = shard->broker->image->provenance.offset;
}

/* Lag takes a look at every offset. The more a node has, the longer it keeps a figure, so that a
 * host that asks often spends about a hundredth of its time on this. */
static int64_t lag_of(repl__group *group, int64_t now_ms)
{
    size_t offsets = group->home->totals->offsets;
    if (offsets < LEAST_OFFSETS_TO_KEEP_LAG || now_ms >= group->lag_until_ms) {
        group->lag = repl__offsets_lag(group);
        group->lag_until_ms = now_ms + (int64_t)(offsets / OFFSETS_PER_MS_OF_KEEPING);
    }
    return group->lag;
}

static void add_stats(repl__shard *shard, repl__coordinator_stats *stats)
{
    const repl__groups *groups = shard->state;
    int64_t now_ms = repl__now_ms(shard->engine);
    REPL__LIST_EACH (at, &groups->all) {
        repl__group *group = REPL__OWNER(at, repl__group, link);
        stats->groups++;
        stats->members += group->member_count;
        stats->offsets += group->offset_count;
        if (stats->each_group)
            stats->each_group(stats->user, group->id.name, group->member_count,
                              lag_of(group, now_ms));
    }
}

static const repl__handler *const handlers[] = {
    &repl__join_group_handler,         &repl__sync_group_handler,
    &repl__group_heartbeat_handler,    &repl__leave_group_handler,
    &repl__consumer_heartbeat_handler, &repl__consumer_describe_handler,
    &repl__offset_commit_handler,      &repl__txn_offset_commit_handler,
    &repl__offset_fetch_handler,       &repl__offset_delete_handler,
    &repl__group_list_handler,         &repl__describe_groups_handler,
    &repl__delete_groups_handler,      NULL,
};

const repl__state_machine repl__group_machine = {
    .key_type = REPL__COORDINATOR_GROUP,
    .schemas = repl__group_schemas,
    .handlers = handlers,
    .open = open_shard,
    .close = close_shard,
    .replay = replay,
    .replay_marker = replay_marker,
    .loaded = loaded,
    .image_changed = image_changed,
    .add_stats = add_stats,
    .release = release,
};
