/* The model control plane. It decides as Kafka's controller does, and each decision is one batch of
 * real metadata records, which the nodes learn late. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim/hosted.h"

#define MOST_DECISIONS 4096
#define MOST_PROPOSALS 64
#define MOST_PROPOSAL_DELAY_MS 300

typedef struct decision {
    uint8_t *batch;
    size_t length;
    partition_state states[PARTITIONS];
} decision;

typedef struct proposal {
    int32_t partition;
    partition_state asked;
    int64_t made_ms, due_ms;
} proposal;

static struct {
    int64_t lost_data_ms[MOST_NODES];
    decision decisions[MOST_DECISIONS];
    proposal proposals[MOST_PROPOSALS];
    size_t decision_count, proposal_count;
} model;

static uint32_t bit(int32_t id)
{
    return id < 0 ? 0 : 1U << id;
}

static repl_meta_record *new_record(sim *s, int32_t kind)
{
    repl_meta_record *record = NULL;
    OK(repl_meta_record_new(s->clients->engine, kind, 0, &record, ERR));
    return record;
}

static void append(sim *s, repl_meta_record *record)
{
    repl_record entry = {.size = sizeof entry};
    repl_builder *builder = NULL;
    const uint8_t *batch = NULL;
    if (model.decision_count == MOST_DECISIONS)
        sim_fail(s, "catches up", "the partitions never stop changing");
    decision *made = &model.decisions[model.decision_count];
    OK(repl_meta_record_encode(record, &entry.value, &entry.value_length, ERR));
    OK(repl_builder_new(s->clients->engine, REPL_CODEC_NONE, &builder, ERR));
    OK(repl_builder_add(builder, &entry, ERR));
    OK(repl_builder_finish(builder, &batch, &made->length, ERR));
    made->batch = memcpy(calloc(1, made->length), batch, made->length);
    /* The base offset, and a leader epoch of 1. */
    made->batch[6] = (uint8_t)(model.decision_count >> 8);
    made->batch[7] = (uint8_t)model.decision_count++;
    memcpy(made->batch + 12, (uint8_t[]){0, 0, 0, 1}, 4);
    memcpy(made->states, s->partitions, sizeof made->states);
    repl_builder_free(builder);
    repl_meta_record_free(record);
}

static void set_members(repl_meta_record *record, const char *list, const partition_state *state,
                        uint32_t members)
{
    char path[32];
    OK(repl_meta_record_set_count(record, list, 0, ERR));
    for (int i = 0, count = 0; i < REPLICAS; i++) {
        if (!(members & bit(state->replicas[i])))
            continue;
        snprintf(path, sizeof path, "%s.%d", list, count++);
        OK(repl_meta_record_set_number(record, path, state->replicas[i], ERR));
    }
}

static repl_meta_record *partition_record(sim *s, int32_t kind, int32_t partition, bool with_leader)
{
    const partition_state *state = &s->partitions[partition];
    repl_meta_record *record = new_record(s, kind);
    OK(repl_meta_record_set_number(record, "partition_id", partition, ERR));
    OK(repl_meta_record_set_bytes(record, "topic_id", &s->topic_id, sizeof s->topic_id, ERR));
    set_members(record, "isr", state, state->isr);
    if (with_leader)
        OK(repl_meta_record_set_number(record, "leader", state->leader, ERR));
    return record;
}

static void change(sim *s, int32_t partition, uint32_t isr, int32_t leader, bool new_epoch)
{
    partition_state *state = &s->partitions[partition];
    state->isr = isr;
    state->leader = leader;
    state->leader_epoch += new_epoch;
    state->partition_epoch++;
    sim_trace(s, "partition %d: leader %d, epochs %d and %d, ISR %#x", partition, leader,
              state->leader_epoch, state->partition_epoch, isr);
    append(s, partition_record(s, REPL_META_PARTITION_CHANGE, partition, new_epoch));
}

void controller_open(sim *s)
{
    memset(&model, 0, sizeof model);
    s->topic_id = (repl_uuid){{0x51, 0x11, [15] = 0x77}};
    repl_meta_record *record = new_record(s, REPL_META_FEATURE_LEVEL);
    OK(repl_meta_record_set_bytes(record, "name", "metadata.version", 16, ERR));
    OK(repl_meta_record_set_number(record, "feature_level", REPL_META_VERSION_HIGHEST, ERR));
    append(s, record);
    record = new_record(s, REPL_META_TOPIC);
    OK(repl_meta_record_set_bytes(record, "name", TOPIC, strlen(TOPIC), ERR));
    OK(repl_meta_record_set_bytes(record, "topic_id", &s->topic_id, sizeof s->topic_id, ERR));
    append(s, record);
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        partition_state *state = &s->partitions[partition];
        for (int i = 0; i < REPLICAS; i++) {
            state->replicas[i] = (2 * partition + i) % s->node_count;
            state->isr |= bit(state->replicas[i]);
        }
        state->replica_count = REPLICAS;
        state->leader = state->replicas[0];
        record = partition_record(s, REPL_META_PARTITION, partition, true);
        set_members(record, "replicas", state, state->isr);
        OK(repl_meta_record_set_number(record, "leader_epoch", 0, ERR));
        OK(repl_meta_record_set_number(record, "partition_epoch", 0, ERR));
        append(s, record);
    }
}

void controller_close(sim *s)
{
    (void)s;
    for (size_t i = 0; i < model.decision_count; i++)
        free(model.decisions[i].batch);
}

const partition_state *controller_state_at(int64_t offset, int32_t partition)
{
    return &model.decisions[offset].states[partition];
}

int64_t controller_end(void)
{
    return (int64_t)model.decision_count;
}

const uint8_t *controller_batch(int64_t offset, size_t *length)
{
    *length = model.decisions[offset].length;
    return model.decisions[offset].batch;
}

void controller_elect(sim *s, int32_t partition, bool unclean)
{
    const partition_state *state = &s->partitions[partition];
    int32_t chosen = state->replicas[sim_random(s, REPLICAS)];
    bool in_sync = state->isr & bit(chosen);
    if (s->nodes[chosen].state != NODE_RUNNING || (!in_sync && !unclean))
        return;
    sim_count(in_sync ? PATH_CLEAN_ELECTION : PATH_UNCLEAN_ELECTION);
    if (!in_sync)
        history_void(s, partition);
    change(s, partition, in_sync ? state->isr : bit(chosen), chosen, true);
}

bool controller_can_spare(const sim *s, const node *n)
{
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        if (s->partitions[partition].isr == bit(n->id))
            return false;
    return true;
}

/* A node that may have lost data leaves every ISR, and no restarted node resumes an old epoch. */
void controller_on_restart(sim *s, const node *n, bool lost_data)
{
    if (lost_data)
        model.lost_data_ms[n->id] = s->now_ms;
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        const partition_state *state = &s->partitions[partition];
        uint32_t isr = lost_data ? state->isr & ~bit(n->id) : state->isr;
        bool led = state->leader == n->id;
        if (!isr) {
            history_void(s, partition);
            isr = state->isr;
        }
        if (led || isr != state->isr)
            change(s, partition, isr, led && lost_data ? -1 : state->leader, led);
    }
}

void controller_propose(sim *s, const node *leader, const repl_assignment *given)
{
    if (model.proposal_count == MOST_PROPOSALS)
        sim_fail(s, "catches up", "leaders never stop proposing");
    proposal *p = &model.proposals[model.proposal_count++];
    *p = (proposal){given->partition, {leader->id, given->leader_epoch, given->partition_epoch}};
    /* The leader may have made it while it could not reach the controller. */
    p->made_ms = leader->deaf_until_ms + STEP_MS >= s->now_ms ||
                         leader->paused_until_ms + STEP_MS >= s->now_ms
                     ? 0
                     : s->now_ms - STEP_MS;
    p->due_ms = s->now_ms + (int64_t)sim_random(s, MOST_PROPOSAL_DELAY_MS);
    for (uint32_t i = 0; i < given->isr_count; i++)
        p->asked.isr |= bit(given->isr[i]);
    sim_trace(s, "partition %d: node %d proposes ISR %#x at epoch %d", p->partition, leader->id,
              p->asked.isr, p->asked.partition_epoch);
}

static void refuse(sim *s, const proposal *p)
{
    const node *leader = &s->nodes[p->asked.leader];
    repl_assignment refused = {.size = sizeof refused,
                               .topic = TOPIC,
                               .topic_id = s->topic_id,
                               .partition = p->partition,
                               .leader = leader->id,
                               .leader_epoch = p->asked.leader_epoch,
                               .partition_epoch = p->asked.partition_epoch,
                               .replicas = s->partitions[p->partition].replicas,
                               .replica_count = REPLICAS,
                               .isr = &p->asked.leader,
                               .isr_count = 1};
    sim_count(PATH_REFUSED);
    sim_trace(s, "partition %d: the proposal is refused", p->partition);
    if (leader->state == NODE_RUNNING)
        OK(repl_node_refuse(leader->handle, &refused, ERR));
}

static void judge(sim *s, const proposal *p)
{
    const partition_state *state = &s->partitions[p->partition];
    /* A stale proposal gets no answer: its leader will learn of the newer state. */
    if (p->asked.partition_epoch != state->partition_epoch)
        return;
    if (p->asked.leader != state->leader || !(p->asked.isr & bit(state->leader)))
        sim_fail(s, "proposals", "node %d proposed an ISR that it may not", p->asked.leader);
    uint32_t joining = p->asked.isr & ~state->isr;
    for (int32_t id = 0; id < s->node_count; id++) {
        /* This stands for Kafka's check of broker epochs. */
        if ((joining & bit(id)) && model.lost_data_ms[id] >= p->made_ms) {
            refuse(s, p);
            return;
        }
    }
    sim_count(joining ? PATH_EXPAND : PATH_SHRINK);
    change(s, p->partition, p->asked.isr, state->leader, false);
}

void controller_step(sim *s)
{
    for (size_t i = model.proposal_count; i-- > 0;) {
        proposal p = model.proposals[i];
        if (p.due_ms <= s->now_ms) {
            model.proposals[i] = model.proposals[--model.proposal_count];
            judge(s, &p);
        }
    }
    for (int32_t partition = 0; partition < PARTITIONS; partition++) {
        const partition_state *state = &s->partitions[partition];
        if ((state->leader < 0 || s->nodes[state->leader].state == NODE_DOWN) && sim_one_in(s, 10))
            controller_elect(s, partition, s->allows_unclean && !s->calm && sim_one_in(s, 10));
        /* A follower that is down while its partition is idle is fenced, as a controller does. */
        for (int i = 0; i < REPLICAS; i++) {
            int32_t id = state->replicas[i];
            if (s->nodes[id].state == NODE_DOWN && id != state->leader && state->leader >= 0 &&
                (state->isr & bit(id)) && sim_one_in(s, 200))
                change(s, partition, state->isr & ~bit(id), state->leader, false);
        }
    }
}
