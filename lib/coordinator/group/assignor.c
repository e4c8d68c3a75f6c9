#include "coordinator/group/assignor.h"

#include "coordinator/group/regex.h"

#define NOBODY UINT32_MAX
/* Equal subscriptions need two. Unequal ones come closer to even with each. */
#define MOST_PASSES 16

typedef struct plan_topic {
    repl_uuid id;
    uint32_t *owners; /* For each partition, a member's number. */
    size_t partition_count;
    uint32_t *subscribers; /* In ascending order, until they are made a heap. */
    size_t subscriber_count;
    uint32_t seen_by; /* The last member that named it, since its pattern may do so again. */
} plan_topic;

typedef REPL__ARRAY_OF(uint32_t) number_list;

typedef struct plan {
    const repl__group *group;
    repl__arena *arena;
    repl__member_share *shares;
    size_t *loads;
    size_t member_count;
    plan_topic *topics; /* By id. */
    size_t topic_count, partition_count;
    uint64_t work;
} plan;

static const char *const names[][2] = {
    {"uniform", "org.apache.kafka.coordinator.group.assignor.UniformAssignor"},
    {"range", "org.apache.kafka.coordinator.group.assignor.RangeAssignor"}};

const char *repl__assignor_name(repl__assignor assignor)
{
    return names[assignor][0];
}

/* The next one in the setting's list, which may also name classes that only Kafka has. */
static bool next_offered(repl__span *rest, repl__assignor *assignor)
{
    for (repl__span item; repl__next_item(rest, &item);)
        for (*assignor = REPL__ASSIGNOR_UNIFORM; *assignor <= REPL__ASSIGNOR_RANGE; (*assignor)++)
            if (repl__span_is(item, names[*assignor][0]) ||
                repl__span_is(item, names[*assignor][1]))
                return true;
    return false;
}

bool repl__assignor_is_offered(const repl_engine *engine, repl__span name)
{
    repl__span rest = repl__span_of(repl__setting_text(engine, REPL__CONSUMER_ASSIGNORS));
    for (repl__assignor assignor; next_offered(&rest, &assignor);)
        if (repl__span_is(name, names[assignor][0]))
            return true;
    return false;
}

repl__assignor repl__assignor_of(const repl__group *group)
{
    repl__span rest =
        repl__span_of(repl__setting_text(group->home->engine, REPL__CONSUMER_ASSIGNORS));
    repl__assignor chosen = REPL__ASSIGNOR_UNIFORM;
    size_t to_beat = 0;
    for (repl__assignor assignor; next_offered(&rest, &assignor);) {
        size_t votes = repl__tally_of(&group->home->space, &group->assignors,
                                      repl__span_of(names[assignor][0]));
        if (votes >= to_beat) {
            chosen = assignor;
            to_beat = votes + 1;
        }
    }
    return chosen;
}

/* Static members come first, so that a restart changes no member's place. */
static int by_member(const void *left, const void *right)
{
    const repl__group_member *a = ((const repl__member_share *)left)->member;
    const repl__group_member *b = ((const repl__member_share *)right)->member;
    int order = !a->info->instance_id.data - !b->info->instance_id.data;
    if (!order)
        order = repl__span_compare(a->info->instance_id, b->info->instance_id);
    return order ? order : repl__span_compare(a->id.name, b->id.name);
}

static int by_id(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(repl_uuid));
}

static plan_topic *topic_with_id(const plan *p, const repl_uuid *id)
{
    return repl__search(id, p->topics, p->topic_count, sizeof *p->topics, by_id);
}

static bool list_topics(plan *p)
{
    p->topics = repl__arena_alloc(p->arena, p->group->topics.count, sizeof *p->topics);
    if (!p->topics)
        return false;
    REPL__TABLE_EACH (node, &p->group->topics) {
        const repl__topic *known =
            repl__topic_named(p->group->home->shard->broker, ((repl__named *)node)->name);
        if (!known)
            continue;
        uint32_t *owners = repl__arena_alloc(p->arena, known->partition_count, sizeof *owners);
        if (!owners)
            return false;
        memset(owners, 0xff, known->partition_count * sizeof *owners);
        p->topics[p->topic_count++] =
            (plan_topic){known->id, owners, known->partition_count, .seen_by = NOBODY};
        p->partition_count += known->partition_count;
    }
    repl__sort(p->topics, p->topic_count, sizeof *p->topics, by_id);
    return true;
}

static number_list topics_of(plan *p, uint32_t member)
{
    const repl__member_value *info = p->shares[member].member->info;
    repl__span_array lists[] = {info->topics, repl__regex_topics(p->group, info->regex)};
    number_list numbers = {
        repl__arena_alloc(p->arena, lists[0].count + lists[1].count, sizeof(uint32_t)), 0};
    for (size_t k = 0; numbers.items && k < REPL__COUNT(lists); k++) {
        for (size_t i = 0; i < lists[k].count; i++) {
            const repl__topic *known =
                repl__topic_named(p->group->home->shard->broker, lists[k].items[i]);
            plan_topic *topic = known ? topic_with_id(p, &known->id) : NULL;
            if (topic && topic->seen_by != member) {
                topic->seen_by = member;
                numbers.items[numbers.count++] = (uint32_t)(topic - p->topics);
            }
        }
    }
    return numbers;
}

static bool subscribe_alike(const repl__member_share *a, const repl__member_share *b)
{
    return repl__span_equal(a->member->info->regex, b->member->info->regex) &&
           repl__name_lists_equal(a->member->info->topics, b->member->info->topics);
}

static bool list_subscribers(plan *p)
{
    number_list *lists = repl__arena_alloc(p->arena, p->member_count, sizeof *lists);
    if (!lists)
        return false;
    for (uint32_t m = 0; m < p->member_count; m++) {
        lists[m] =
            m && subscribe_alike(&p->shares[m - 1], &p->shares[m]) ? lists[m - 1] : topics_of(p, m);
        for (size_t i = 0; i < lists[m].count; i++)
            p->topics[lists[m].items[i]].subscriber_count++;
        p->work += lists[m].count;
    }
    for (plan_topic *topic = p->topics; topic < p->topics + p->topic_count; topic++) {
        topic->subscribers = repl__arena_alloc(p->arena, topic->subscriber_count, sizeof(uint32_t));
        topic->subscriber_count = 0;
        topic->seen_by = NOBODY;
    }
    if (p->arena->failed)
        return false;
    for (uint32_t m = 0; m < p->member_count; m++) {
        for (size_t i = 0; i < lists[m].count; i++) {
            plan_topic *topic = &p->topics[lists[m].items[i]];
            topic->subscribers[topic->subscriber_count++] = m;
        }
    }
    return true;
}

static void give(plan *p, plan_topic *topic, size_t index, uint32_t member)
{
    if (topic->owners[index] != NOBODY)
        p->loads[topic->owners[index]]--;
    topic->owners[index] = member;
    p->loads[member]++;
}

static void assign_ranges(plan *p)
{
    for (plan_topic *topic = p->topics; topic < p->topics + p->topic_count; topic++) {
        size_t index = 0;
        for (size_t s = 0; s < topic->subscriber_count; s++) {
            size_t run = topic->partition_count / topic->subscriber_count +
                         (s < topic->partition_count % topic->subscriber_count);
            while (run--)
                give(p, topic, index++, topic->subscribers[s]);
        }
    }
}

static bool subscribes(const plan_topic *topic, uint32_t member)
{
    return repl__search(&member, topic->subscribers, topic->subscriber_count, sizeof member,
                        repl__i32_order);
}

static void keep_targets(plan *p)
{
    for (uint32_t m = 0; m < p->member_count; m++) {
        repl__partition_set target = p->shares[m].member->target;
        for (size_t i = 0; i < target.count; i++) {
            plan_topic *topic = topic_with_id(p, &target.items[i].topic_id);
            size_t index = (size_t)target.items[i].index;
            if (topic && index < topic->partition_count && subscribes(topic, m))
                give(p, topic, index, m);
        }
    }
}

/* The heap has the subscriber with the fewest partitions on top. */
static void sift_down(const plan *p, plan_topic *topic, size_t at)
{
    uint32_t *heap = topic->subscribers;
    for (size_t child; (child = 2 * at + 1) < topic->subscriber_count; at = child) {
        child += child + 1 < topic->subscriber_count &&
                 p->loads[heap[child + 1]] < p->loads[heap[child]];
        if (p->loads[heap[at]] <= p->loads[heap[child]])
            return;
        uint32_t sunk = heap[at];
        heap[at] = heap[child];
        heap[child] = sunk;
    }
}

/* Gives the topic's least loaded subscriber each partition that has no owner, or whose owner has
 * more than `spared` and would still have as many as it. An owner keeps its lowest partitions, as
 * in Kafka. True if any was given. */
static bool even_out(plan *p, plan_topic *topic, size_t spared)
{
    bool is_heap = false;
    bool has_given = false;
    for (size_t index = topic->partition_count; topic->subscriber_count && index--;) {
        uint32_t owner = topic->owners[index];
        if (owner != NOBODY && p->loads[owner] <= spared)
            continue;
        for (size_t at = topic->subscriber_count / 2; !is_heap && at--; p->work++)
            sift_down(p, topic, at);
        is_heap = true;
        uint32_t least = topic->subscribers[0];
        if (owner == NOBODY || p->loads[owner] > p->loads[least] + 1) {
            give(p, topic, index, least);
            sift_down(p, topic, 0);
            has_given = true;
        }
    }
    p->work += topic->partition_count;
    return has_given;
}

static void assign_uniformly(plan *p)
{
    keep_targets(p);
    /* Topics that only some members want go first, while those members have room. */
    for (int pass = 0; pass < 2; pass++)
        for (size_t t = 0; t < p->topic_count; t++)
            if ((p->topics[t].subscriber_count == p->member_count) == pass)
                (void)even_out(p, &p->topics[t], SIZE_MAX);
    /* Members above their fair share give first, or others would give and then get back. */
    size_t fair = (p->partition_count + p->member_count - 1) / p->member_count;
    bool has_moved = true;
    for (int pass = 0; pass < MOST_PASSES && has_moved; pass++) {
        size_t least = SIZE_MAX;
        for (size_t m = 0; m < p->member_count; m++)
            least = REPL__MIN(least, p->loads[m]);
        has_moved = !pass;
        for (size_t t = 0; t < p->topic_count; t++)
            has_moved |= even_out(p, &p->topics[t], pass ? least + 1 : fair);
    }
}

repl__member_share *repl__assign(const repl__group *group, repl__arena *arena)
{
    plan p = {.group = group, .arena = arena};
    p.shares = repl__arena_alloc(arena, group->member_count, sizeof *p.shares);
    p.loads = repl__arena_alloc(arena, group->member_count, sizeof *p.loads);
    if (!p.shares || !p.loads)
        return NULL;
    REPL__LIST_EACH (at, &group->members)
        p.shares[p.member_count++].member = REPL__MEMBER_AT(at);
    if (!p.member_count)
        return p.shares;
    repl__sort(p.shares, p.member_count, sizeof *p.shares, by_member);
    if (!list_topics(&p) || !list_subscribers(&p))
        return NULL;
    if (repl__assignor_of(group) == REPL__ASSIGNOR_RANGE)
        assign_ranges(&p);
    else
        assign_uniformly(&p);
    for (size_t m = 0; m < p.member_count; m++)
        p.shares[m].partitions = repl__set_with_room(arena, p.loads[m]);
    for (const plan_topic *topic = p.topics; topic < p.topics + p.topic_count; topic++)
        for (size_t index = 0; index < topic->partition_count; index++)
            if (topic->owners[index] != NOBODY)
                repl__set_add(&p.shares[topic->owners[index]].partitions,
                              (repl__set_item){topic->id, (int32_t)index, 0});
    repl__turn_spend(group->home->engine, p.member_count + (p.partition_count + p.work / 8) / 8);
    return arena->failed ? NULL : p.shares;
}
