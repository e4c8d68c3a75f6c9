#include "support/churn.h"

#include "meta/schema.h"
#include "protocol/elect_leaders.h"
#include "protocol/reassignments.h"
#include "protocol/update_features.h"
#include "support/random.h"

#define BROKERS 5 /* Numbered from 1. */
#define TOPICS 4
#define PARTITIONS 4
#define ELR "eligible.leader.replicas.version"

static const char *const names[TOPICS] = {"a", "b.c", "b_c", "d"};

/* Sets of brokers are bit masks. */
typedef struct model {
    repl_uuid topic_id;
    int committed;
    int has[BROKERS + 1];
    unsigned isr, elr;
    int32_t leader, leader_epoch;
    bool is_moving;
} model;

typedef struct run {
    rig *r;
    uint64_t seed, random_state;
    int step;
    churn_counts *counts;
    model partitions[TOPICS][PARTITIONS];
    int64_t next_producer_id;
    bool allowed_unclean; /* At some time in this step. */
    /* What the step is about. */
    int broker, index;
    const char *topic;
    model *partition; /* NULL if it does not exist. */
} run;

#define HOLDS(c, condition)                                                                        \
    ((condition) ? (void)0                                                                         \
                 : ck_abort_msg("seed %llu, step %d: %s, with %s", (unsigned long long)(c)->seed,  \
                                (c)->step, #condition, (c)->r->text))

static int pick(run *c, int bound)
{
    return (int)random_below(&c->random_state, (uint64_t)bound);
}

static unsigned set_of(run *c, const int32_t *ids, size_t count)
{
    unsigned set = 0;
    for (size_t i = 0; i < count; i++) {
        HOLDS(c, ids[i] >= 1 && ids[i] <= BROKERS && !(set >> ids[i] & 1));
        set |= 1U << ids[i];
    }
    return set;
}

static repl__i32_array shuffled(run *c, unsigned set)
{
    repl__i32_array ids = {repl__arena_alloc(&c->r->inputs, BROKERS, sizeof(int32_t)), 0};
    for (int32_t id = 1; id <= BROKERS; id++) {
        if (!(set >> id & 1))
            continue;
        int place = pick(c, (int)ids.count + 1);
        ids.items[ids.count++] = ids.items[place];
        ids.items[place] = id;
    }
    return ids;
}

static unsigned some_brokers(run *c)
{
    return (unsigned)pick(c, 1 << BROKERS) << 1;
}

static bool is_active(const run *c, int id)
{
    repl_meta_broker broker = {.size = sizeof broker};
    return !repl_meta_image_broker(c->r->tip.image, id, &broker) && !broker.fenced &&
           !broker.in_controlled_shutdown;
}

static bool has_elr(const run *c)
{
    return repl_meta_image_feature(c->r->tip.image, ELR) > 0;
}

/* The first byte of a topic's setting, or else of the cluster's. */
static char setting_of(const run *c, const char *topic, const char *name)
{
    const repl_meta_image *image = c->r->tip.image;
    const char *value = repl_meta_image_config(image, REPL_META_RESOURCE_TOPIC, topic, name);
    value = value ? value : repl_meta_image_config(image, REPL_META_RESOURCE_BROKER, "", name);
    return (char)(value ? value[0] : '1');
}

static bool can_lead(const run *c, const model *m, int index, int id)
{
    const repl_meta_image *image = c->r->tip.image;
    if (!is_active(c, id) || (c->r->decider.policy.leads_alone && id != RIG_NODE_ID))
        return false;
    repl_uuid directory;
    INSIST(!repl_meta_image_directory(image, &m->topic_id, index, id, &directory));
    const repl__broker_record *broker = rig_broker_state(c->r, id).record->body;
    bool is_online = directory.bytes[0] ? !broker->log_dirs.count : directory.bytes[15] != 2;
    for (size_t i = 0; i < broker->log_dirs.count; i++)
        is_online |= repl__uuid_equal(&broker->log_dirs.items[i], &directory);
    return is_online;
}

static void check_shape(run *c, const model *m, const repl_meta_partition *p)
{
    unsigned replicas = set_of(c, p->replicas, p->replica_count);
    unsigned isr = set_of(c, p->isr, p->isr_count);
    unsigned elr = set_of(c, p->elr, p->elr_count);
    unsigned moving =
        set_of(c, p->adding, p->adding_count) | set_of(c, p->removing, p->removing_count);
    HOLDS(c, replicas && !((isr | elr | moving) & ~replicas) && !(isr & elr));
    HOLDS(c, p->leader < 0 || (isr >> p->leader & 1 && can_lead(c, m, p->partition, p->leader)));
    HOLDS(c, p->leader < 0 || !p->last_known_elr_count);
    HOLDS(c, isr || elr || p->last_known_elr_count == 1);
    HOLDS(c, p->leader_epoch >= m->leader_epoch + (p->leader != m->leader));
    for (int id = 1; id <= BROKERS; id++) {
        if (p->leader < 0 && (isr ? isr : elr) >> id & 1)
            HOLDS(c, !can_lead(c, m, p->partition, id));
        if (p->leader >= 0 && isr >> id & 1)
            HOLDS(c, is_active(c, id));
        if (c->r->decider.policy.leads_alone && (is_active(c, id) || id == RIG_NODE_ID))
            HOLDS(c, replicas >> id & 1 && isr >> RIG_NODE_ID & 1);
    }
}

static void check_partition(run *c, const char *topic, model *m, const repl_meta_partition *p)
{
    check_shape(c, m, p);
    unsigned isr = set_of(c, p->isr, p->isr_count);
    unsigned elr = set_of(c, p->elr, p->elr_count);
    unsigned replicas = set_of(c, p->replicas, p->replica_count);
    if (p->recovery_state && p->isr_count == 1 && !((m->isr | m->elr) & isr)) {
        HOLDS(c, c->allowed_unclean || !(m->isr | m->elr) ||
                     setting_of(c, topic, "unclean.leader.election.enable") == 't');
        m->committed = REPL__MIN(m->committed, m->has[p->isr[0]]);
        c->counts->unclean_elections++;
    }
    for (int id = 1; id <= BROKERS; id++) {
        HOLDS(c, !((isr | elr) >> id & 1) || m->has[id] >= m->committed);
        m->has[id] = replicas >> id & 1 ? REPL__MIN(m->has[id], m->committed) : 0;
    }
    c->counts->elr_elections += p->leader >= 0 && p->leader != m->leader && m->elr >> p->leader & 1;
    c->counts->finished_moves += m->is_moving && !p->adding_count && !p->removing_count;
    m->is_moving = p->adding_count || p->removing_count;
    m->isr = isr;
    m->elr = elr;
    m->leader = p->leader;
    m->leader_epoch = p->leader_epoch;
}

static void check(run *c)
{
    for (int t = 0; t < TOPICS; t++) {
        repl_uuid id = rig_topic_id(c->r, names[t]);
        for (int i = 0; i < PARTITIONS; i++) {
            model *m = &c->partitions[t][i];
            repl_meta_partition p = {.size = sizeof p};
            if (repl_meta_image_partition(c->r->tip.image, &id, i, &p)) {
                *m = (model){0};
                continue;
            }
            if (!repl__uuid_equal(&m->topic_id, &id))
                *m = (model){.topic_id = id, .leader = p.leader};
            rig_state(c->r, names[t], i);
            check_partition(c, names[t], m, &p);
        }
    }
}

/* The leader moves its watermark only while enough replicas are in sync. */
static void produce(run *c)
{
    for (int t = 0; t < TOPICS; t++) {
        for (int i = 0; i < PARTITIONS; i++) {
            model *m = &c->partitions[t][i];
            if (m->leader <= 0)
                continue;
            repl_meta_partition p = rig_partition(c->r, names[t], i);
            uint32_t least = (uint32_t)(setting_of(c, names[t], "min.insync.replicas") - '0');
            if (p.recovery_state || p.isr_count < REPL__MIN(least, p.replica_count))
                continue;
            m->committed++;
            c->counts->commits++;
            for (uint32_t j = 0; j < p.isr_count; j++)
                m->has[p.isr[j]] = m->committed;
        }
    }
}

static void propose(run *c)
{
    model *m = c->partition;
    if (!m || m->leader < 0)
        return;
    repl_meta_partition p = rig_partition(c->r, c->topic, c->index);
    unsigned isr = set_of(c, p.replicas, p.replica_count) & (pick(c, 3) ? ~0U : some_brokers(c));
    for (int id = 1; id <= BROKERS; id++) {
        if (!is_active(c, id) && pick(c, 8))
            isr &= ~(1U << id);
        if (isr >> id & 1)
            m->has[id] = m->committed;
    }
    repl__i32_array ids = shuffled(c, isr | 1U << m->leader);
    rig_propose(c->r, m->leader, c->topic, rig_proposal(c->r, c->topic, c->index, ids));
}

static void beat(run *c)
{
    repl__heartbeat_request request = rig_heartbeat(c->r, c->broker);
    repl_uuid second = rig_directory(c->broker, 1);
    request.want_fence = !pick(c, 6);
    request.want_shut_down = !pick(c, 6);
    request.metadata_offset -= pick(c, 8) ? 0 : pick(c, 50);
    if (!pick(c, 12))
        request.offline_directories = (repl__uuid_array){&second, 1};
    if (!pick(c, 6))
        request.cordoned_directories = (repl__uuid_array){&second, (size_t)pick(c, 2)};
    c->counts->shutdowns += rig_beat(c->r, request).should_shut_down;
}

static void beat_all(run *c)
{
    for (int id = 1; id <= BROKERS; id++) {
        rig_beat(c->r, rig_heartbeat(c->r, id));
        check(c);
    }
}

/* Without ELR, Kafka's rules lose records with the disk of the last replica in sync. */
static void restart(run *c)
{
    rig *r = c->r;
    repl_meta_broker known = {.size = sizeof known};
    bool is_clean = pick(c, 2) && !repl_meta_image_broker(r->tip.image, c->broker, &known);
    bool is_sole_leader = r->decider.policy.leads_alone && c->broker == RIG_NODE_ID;
    if (is_sole_leader)
        rig_fail_over(r);
    r->w->now_ms += 9000;
    for (int id = 1; id <= BROKERS; id++)
        if (id != c->broker)
            repl__decider_note_contact(&r->decider, id, r->brokers[id].epoch);
    r->version = 3 + pick(c, 2); /* Earlier ones cannot tell of a clean stop. */
    r->brokers[c->broker].directory_count = 1 + pick(c, 2);
    repl__registration_request request = rig_registration(r, c->broker, is_clean);
    HOLDS(c, !rig_register(r, &request));
    for (int i = 0; !is_clean && !is_sole_leader && i < TOPICS * PARTITIONS; i++) {
        model *m = &c->partitions[i / PARTITIONS][i % PARTITIONS];
        m->elr &= ~(1U << c->broker);
        if (has_elr(c)) {
            m->isr &= ~(1U << c->broker);
            m->has[c->broker] = 0;
        }
    }
    check(c);
    if (pick(c, 3))
        rig_unfence(r, c->broker);
    if (!pick(c, 8))
        HOLDS(c, !rig_register(r, &request));
}

static void pass_time(run *c)
{
    rig *r = c->r;
    unsigned alive = pick(c, 2) ? ~0U : some_brokers(c);
    r->w->now_ms += pick(c, 4) ? 9000 : 300000;
    for (int id = 1; id <= BROKERS; id++)
        if (alive >> id & 1)
            repl__decider_note_contact(&r->decider, id, r->brokers[id].epoch);
    for (int ticks = 0; repl__decider_deadline_ms(&r->decider) <= r->w->now_ms; ticks++) {
        HOLDS(c, ticks < BROKERS + 2);
        rig_run(r, &repl__tick_operation, NULL, NULL);
        check(c);
    }
}

static void create(run *c)
{
    static const char *const settings[] = {"", "min.insync.replicas=2", "min.insync.replicas=3",
                                           "retention.ms=5 cleanup.policy=compact",
                                           "segment.bytes=1"};
    repl__creatable_topic topic =
        rig_topic(c->r, c->topic, pick(c, 3) ? "" : "1,2,3 3,4,5", settings[pick(c, 5)]);
    if (!topic.assignments.count) {
        topic.partition_count = pick(c, PARTITIONS);
        topic.replication_factor = (int16_t)(1 + pick(c, 4));
    }
    rig_create_topic(c->r, topic);
}

static void configure(run *c)
{
    static const char *const numbers[] = {"1", "2", "2", "3", "0", NULL};
    const char *number = numbers[pick(c, REPL__COUNT(numbers))];
    int operation = number ? REPL__CONFIG_SET : REPL__CONFIG_DELETE;
    switch (pick(c, 5)) {
    case 0:
        rig_set(c->r, c->topic, "unclean.leader.election.enable", pick(c, 3) ? "false" : "true");
        break;
    case 1:
        rig_alter(c->r, REPL_META_RESOURCE_BROKER, pick(c, 3) ? "" : "5", operation,
                  "min.insync.replicas", number);
        break;
    case 2:
        rig_alter(c->r, REPL_META_RESOURCE_TOPIC, c->topic, REPL__CONFIG_APPEND + pick(c, 2),
                  "leader.replication.throttled.replicas", pick(c, 2) ? "0:1,1:2" : "1:2");
        break;
    default:
        rig_set(c->r, c->topic, "min.insync.replicas", number);
    }
}

static void replace_configs(run *c)
{
    repl__alterable_config config = {repl__span_of("retention.ms"), 0, repl__span_of("7")};
    repl__alterable_resource item = {
        REPL_META_RESOURCE_TOPIC, repl__span_of(c->topic), {&config, 1}};
    repl__alter_configs_response reply;
    rig_run(c->r, &repl__alter_configs_operation,
            &(repl__alter_configs_request){{&item, 1}, !pick(c, 4)}, &reply);
}

static void elect(run *c)
{
    int type = !pick(c, 4);
    c->allowed_unclean = type == REPL__ELECTION_UNCLEAN;
    repl__elect_leaders_response reply;
    if (pick(c, 3))
        rig_elect(c->r, type, c->topic, c->index);
    else
        rig_run(c->r, &repl__elect_leaders_operation,
                &(repl__elect_leaders_request){.election_type = (int8_t)type}, &reply);
}

static void move(run *c)
{
    repl__list_reassignments_response reply;
    rig_reassign(c->r, c->topic, c->index,
                 pick(c, 3) ? shuffled(c, some_brokers(c)) : (repl__i32_array){0});
    rig_run(c->r, &repl__list_reassignments_operation, &(repl__list_reassignments_request){0},
            &reply);
}

static void house(run *c)
{
    repl_uuid lost = {{[15] = 2}};
    rig_house(c->r, c->broker, c->topic, c->index,
              pick(c, 6) ? rig_directory(c->broker, !pick(c, 3)) : lost);
}

static void do_rare_thing(run *c)
{
    rig *r = c->r;
    repl__membership_response reply;
    int level = repl_meta_image_feature(r->tip.image, "metadata.version");
    switch (pick(c, 9)) {
    case 0:
        rig_delete(r, c->topic);
        break;
    case 1:
        rig_unregister(r, c->broker);
        break;
    case 2:
        rig_update_feature(r, "metadata.version", level + pick(c, 6) - 1, 1 + !pick(c, 4));
        break;
    case 3:
        rig_update_feature(r, ELR, !has_elr(c), has_elr(c) ? REPL__SAFE_DOWNGRADE : REPL__UPGRADE);
        break;
    case 4:
        rig_run(r, &repl__register_controller_operation,
                &(repl__register_controller_request){.controller_id = RIG_NODE_ID}, &reply);
        rig_run(r, &repl__unregister_controller_operation, &(repl__unregister_request){9}, &reply);
        break;
    case 5:
        replace_configs(c);
        break;
    case 6:
        rig_grow(r, c->topic, 1 + c->index, NULL);
        break;
    default:
        rig_fail_over(r);
    }
}

static void allocate(run *c)
{
    int64_t first = rig_allocate_ids(c->r, c->broker);
    HOLDS(c, first < 0 || first >= c->next_producer_id);
    c->next_producer_id = first < 0 ? c->next_producer_id : first + 1000;
}

static void import(run *c)
{
    int32_t floor = c->step;
    repl__imported_topic topic = {.name = repl__span_of(c->topic),
                                  .partition_count = 1 + c->index,
                                  .leader_epochs = {&floor, 1}};
    c->next_producer_id += pick(c, 2000);
    rig_run(c->r, &repl__import_operation, &(repl__import){{&topic, 1}, c->next_producer_id}, NULL);
}

rig *churn_rig(uint64_t seed)
{
    bool is_standalone = seed % 5 == 4;
    return rig_new(seed, (repl__decider_policy){.has_own_broker = is_standalone,
                                                .leads_alone = is_standalone});
}

void churn(rig *r, uint64_t seed, int steps, churn_counts *counts)
{
    static void (*const actions[])(run *) = {
        produce, produce, produce,   propose, propose, propose,  propose,       propose,
        beat,    beat,    beat_all,  restart, restart, create,   create,        configure,
        elect,   move,    pass_time, house,   import,  allocate, do_rare_thing, do_rare_thing};
    static const char *const racks[] = {NULL, "east", "west"};
    run c = {.r = r, .seed = seed, .random_state = seed, .counts = counts};
    int level = seed % 3 ? RIG_NEWEST : REPL_META_VERSION_LOWEST + pick(&c, 20);
    rig_bootstrap(r, level, level >= 23 && !r->decider.policy.leads_alone && pick(&c, 6));
    for (int id = 1; id <= BROKERS; id++) {
        r->brokers[id].rack = racks[pick(&c, REPL__COUNT(racks))];
        rig_start(r, id, false);
    }
    for (c.step = 0; c.step < steps; c.step++) {
        int topic = pick(&c, TOPICS);
        c.topic = names[topic];
        c.index = pick(&c, PARTITIONS);
        c.broker = 1 + pick(&c, BROKERS);
        c.partition = &c.partitions[topic][c.index];
        c.partition = repl__uuid_is_zero(&c.partition->topic_id) ? NULL : c.partition;
        c.allowed_unclean = false;
        r->version = pick(&c, 2) ? -1 : pick(&c, 8);
        actions[pick(&c, REPL__COUNT(actions))](&c);
        check(&c);
        repl__arena_reset(&r->inputs);
    }
    r->version = -1;
}
