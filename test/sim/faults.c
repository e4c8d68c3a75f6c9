/* What goes wrong, and when. */
#include "sim/sim.h"

#define MOST_FAULT_MS 3000
#define MOST_CLOCK_JUMP_MS 600000
#define MOST_CALLS_BEFORE_DEATH 40

static int index_of(const sim *s, const world *w)
{
    for (int i = 0; i < s->node_count; i++)
        if (s->nodes[i].w == w)
            return i;
    return MOST_NODES;
}

/* It must not follow a leader, and so cut a log, before its recovery has been checked. */
static bool awaits_check(const node *n)
{
    return n->state == NODE_STARTING && !n->is_watched && n->mode != REPL_NODE_HOSTED;
}

static void lose_touch(node *n)
{
    if (n->sim->topology->lost_touch)
        n->sim->topology->lost_touch(n);
}

static bool is_silent(const sim *s, int index)
{
    return index < MOST_NODES &&
           (s->nodes[index].w->paused || node_disk_has_stopped(&s->nodes[index]) ||
            awaits_check(&s->nodes[index]));
}

bool faults_gate(void *context, world *from, world *to)
{
    const sim *s = context;
    int sender = index_of(s, from);
    int receiver = index_of(s, to);
    return s->now_ms >= s->blocked_until_ms[sender][receiver] && !is_silent(s, sender) &&
           !is_silent(s, receiver);
}

static int64_t a_while(sim *s, uint64_t most_ms)
{
    return s->now_ms + (int64_t)sim_random(s, most_ms);
}

static void block(sim *s, uint64_t from, uint64_t to, int64_t until_ms)
{
    if (until_ms > s->blocked_until_ms[from][to])
        s->blocked_until_ms[from][to] = until_ms;
}

/* Clients may still reach the node, which then goes on leading after it has been deposed. */
static void isolate(sim *s, node *n)
{
    sim_trace(s, "node %d is isolated", n->id);
    sim_count(PATH_ISOLATED);
    n->deaf_until_ms = a_while(s, MOST_FAULT_MS);
    for (uint64_t other = 0; other <= MOST_NODES; other++) {
        if (sim_one_in(s, other == MOST_NODES ? 2 : 4))
            continue;
        block(s, other, (uint64_t)n->id, n->deaf_until_ms);
        block(s, (uint64_t)n->id, other, n->deaf_until_ms);
    }
    lose_touch(n);
}

/* The node dies inside one of its next file calls, or soon anyway. */
static void doom(sim *s, node *n)
{
    if (n->dies_by_ms || (n->state == NODE_DOWN && n->down_until_ms == INT64_MAX))
        return;
    n->loses_power = !sim_one_in(s, 3);
    n->dies_by_ms = (n->state == NODE_DOWN ? n->down_until_ms : s->now_ms) + 500;
    memfs_stop_at(n->w->disk, 1 + sim_random(s, MOST_CALLS_BEFORE_DEATH));
}

static void jump_clock(sim *s, node *n)
{
    sim_trace(s, "the clocks of node %d jump", n->id);
    sim_count(PATH_CLOCK_JUMP);
    n->w->now_ms += (int64_t)sim_random(s, MOST_FAULT_MS);
    n->w->wall_ms =
        s->clients->wall_ms + (int64_t)sim_random(s, 2 * MOST_CLOCK_JUMP_MS) - MOST_CLOCK_JUMP_MS;
    lose_touch(n);
}

static void inject(sim *s, node *n)
{
    switch (sim_random(s, 10)) {
    case 0:
        sim_count(PATH_CUT_CONNECTIONS);
        sim_trace(s, "connections of node %d or of the clients are cut", n->id);
        net_cut(s->net, sim_one_in(s, 4) ? s->clients : n->w);
        lose_touch(n);
        break;
    case 1:
    case 2:
        isolate(s, n);
        break;
    case 3:
        sim_trace(s, "node %d pauses", n->id);
        sim_count(PATH_PAUSED);
        n->paused_until_ms = a_while(s, MOST_FAULT_MS);
        lose_touch(n);
        break;
    case 4:
        jump_clock(s, n);
        break;
    case 5:
        node_stop(n);
        break;
    case 6:
    case 7:
        doom(s, n);
        break;
    default:
        s->topology->meddle(s, n);
    }
}

void faults_step(sim *s)
{
    if (!s->calm && sim_one_in(s, s->topology->steps_between_faults))
        inject(s, &s->nodes[sim_random(s, (uint64_t)s->node_count)]);
    /* Ordinary latency: some direction is always late by a few steps. */
    for (int i = 0; i < 3 && !s->calm; i++) {
        uint64_t from = sim_random(s, MOST_NODES + 1);
        uint64_t to = sim_random(s, MOST_NODES + 1);
        block(s, from, to, a_while(s, 8 * STEP_MS));
    }
    for (int i = 0; i < s->node_count; i++)
        s->nodes[i].w->paused = s->now_ms < s->nodes[i].paused_until_ms;
}
