/* Three to five hosted nodes under the model controller. */
#include "sim/hosted.h"

static void open_hosted(sim *s)
{
    s->node_count = s->member_count = REPLICAS + (int)sim_random(s, MOST_NODES - REPLICAS + 1);
    controller_open(s);
}

static void prepare(node *n, repl_node_options *options)
{
    node_set(n, policy_settings[n->sim->policy]);
    options->mode = REPL_NODE_HOSTED;
}

static void meddle(sim *s, node *n)
{
    (void)n;
    controller_elect(s, (int32_t)sim_random(s, PARTITIONS), s->allows_unclean);
}

static void running(node *n)
{
    controller_on_restart(n->sim, n, false);
    for (int32_t id = 0; id < n->sim->node_count; id++)
        OK(repl_node_set_broker(n->handle, id, "node", FIRST_PORT + id, NULL, ERR));
    n->learner = learner_open(n);
}

static void serve(node *n)
{
    if (n->sim->now_ms < n->deaf_until_ms)
        return;
    learner_step(n);
    repl_assignment proposal = {.size = sizeof proposal};
    while (!node_disk_has_stopped(n) && repl_node_next_proposal(n->handle, &proposal, ERR) == 0)
        controller_propose(n->sim, n, &proposal);
}

/* An isolated leader is deposed without hearing of it. */
static void lost_touch(node *n)
{
    sim *s = n->sim;
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        if (s->partitions[partition].leader == n->id && s->now_ms < n->deaf_until_ms)
            controller_elect(s, partition, false);
}

static bool may_lose_power(const node *n)
{
    const sim *s = n->sim;
    return s->allows_unclean || s->commits_durably || controller_can_spare(s, n);
}

static void end(node *n, ending how)
{
    learner_close(n, how == STOPPED_IN_ORDER);
    if (how == LOST_POWER)
        controller_on_restart(n->sim, n, !n->sim->commits_durably);
}

const topology hosted_topology = {
    .name = "hosted",
    .steps_between_faults = 40,
    .open = open_hosted,
    .prepare = prepare,
    .step = controller_step,
    .meddle = meddle,
    .running = running,
    .serve = serve,
    .lost_touch = lost_touch,
    .may_lose_power = may_lose_power,
    .ending = end,
    .close = controller_close,
};
