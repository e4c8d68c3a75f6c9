/* Three to five brokers, of which the first is also the controller. */
#include <stdio.h>
#include <string.h>

#include "sim/sim.h"

static struct {
    repl_admin *creation;
    /* For each partition, the nodes that have not been in its ISR since they crashed, and those of
     * them that lost writes. */
    uint32_t crashed[PARTITIONS], lost_writes[PARTITIONS];
    uint32_t ever_crashed; /* These two are for the other topics. */
    bool ever_lost_writes;
} all;

static void open_brokers(sim *s)
{
    memset(&all, 0, sizeof all);
    s->node_count = s->member_count = REPLICAS + (int)sim_random(s, MOST_NODES - REPLICAS + 1);
    s->replication_factor = REPLICAS;
    s->controller = &s->nodes[0];
}

static void prepare(node *n, repl_node_options *options)
{
    char voters[32];
    bool is_controller = n == n->sim->controller;
    snprintf(voters, sizeof voters, "0@node:%d", CONTROLLER_PORT);
    node_set(n, cluster_settings);
    node_set(n, (setting[]){{"process.roles", is_controller ? "broker,controller" : "broker"},
                            {"controller.listener.names", "CONTROLLER"},
                            {"controller.quorum.voters", voters},
                            {NULL, NULL}});
    options->mode = REPL_NODE_BROKER;
    options->cluster_id = CLUSTER_ID;
    if (!is_controller)
        return;
    char listeners[64];
    snprintf(listeners, sizeof listeners, "PLAINTEXT://node:%d,CONTROLLER://node:%d", options->port,
             CONTROLLER_PORT);
    node_set(n, (setting[]){{"listeners", listeners}, {NULL, NULL}});
    options->flags |= REPL_NODE_LISTENERS;
}

static int accept_broker(void *context, repl_conn **out)
{
    const node *n = context;
    if (!n->handle)
        return REPL_EAGAIN;
    return repl_node_accept_on(n->handle, "CONTROLLER", NULL, NULL, 0, REPL_ACCEPT_PEER, NULL, out,
                               NULL);
}

static void running(node *n)
{
    if (n == n->sim->controller)
        net_listen(n->sim->net, n->w, CONTROLLER_PORT, accept_broker, n);
}

/* It is refused until enough brokers have registered. The policy is in the topic's own settings. */
static void create_topic(node *n)
{
    const sim *s = n->sim;
    if (n != s->controller ||
        (all.creation && repl_admin_status(all.creation, NULL) == REPL_EAGAIN))
        return;
    repl_admin_free(all.creation);
    all.creation = NULL;
    if (s->partitions[0].replica_count)
        return;
    char texts[4][64];
    const char *settings[5] = {NULL};
    const setting *wanted = policy_settings[s->policy];
    for (size_t i = 0; wanted[i][0]; i++) {
        snprintf(texts[i], sizeof texts[i], "%s=%s", wanted[i][0], wanted[i][1]);
        settings[i] = texts[i];
    }
    repl_admin_request request = {.size = sizeof request,
                                  .action = REPL_ADMIN_CREATE,
                                  .topic = TOPIC,
                                  .partitions = PARTITIONS,
                                  .replication_factor = REPLICAS,
                                  .settings = settings};
    OK(repl_admin_start(n->handle, &request, &all.creation, ERR));
}

static void step(sim *s)
{
    cluster_observe(s);
    const repl_meta_image *image = cluster_image(s);
    for (int i = 0; image && i < s->node_count; i++) {
        if (s->nodes[i].state != NODE_RUNNING)
            continue;
        for (int32_t partition = 0; partition < PARTITIONS; partition++) {
            const partition_state *state = &s->partitions[partition];
            if (!(state->isr & 1U << i) ||
                !images_match(image, repl_node_image(s->nodes[i].handle)))
                continue;
            all.crashed[partition] &= ~(1U << i);
            all.lost_writes[partition] &= ~(1U << i);
        }
    }
}

static void meddle(sim *s, node *n)
{
    (void)s;
    node_stop(n);
}

/* Without durable commits, eligible leaders make up for one replica that has lost writes. They
 * cannot once another has crashed too, since the controller then trusts neither. */
static void end(node *n, ending how)
{
    sim *s = n->sim;
    if (n == s->controller && how == STOPPED_IN_ORDER)
        repl_admin_free(all.creation);
    if (n == s->controller)
        all.creation = NULL;
    for (int32_t partition = 0; how != STOPPED_IN_ORDER && partition < PARTITIONS; partition++) {
        if (!n->views[partition].info.size)
            continue;
        all.crashed[partition] |= 1U << n->id;
        if (how == LOST_POWER && !s->commits_durably)
            all.lost_writes[partition] |= 1U << n->id;
        if (all.lost_writes[partition] && __builtin_popcount(all.crashed[partition]) > 1)
            history_void(s, partition);
    }
    all.ever_crashed |= how == STOPPED_IN_ORDER ? 0 : 1U << n->id;
    all.ever_lost_writes |= how == LOST_POWER && !s->commits_durably;
    if (all.ever_lost_writes && __builtin_popcount(all.ever_crashed) > 1)
        history_void(s, OTHER_TOPICS);
}

const topology brokers_topology = {
    .name = "brokers",
    .offers = HAS_CONTROLLER | HAS_ELECTIONS,
    .steps_between_faults = 80,
    .open = open_brokers,
    .prepare = prepare,
    .step = step,
    .meddle = meddle,
    .has_settled = cluster_has_settled,
    .running = running,
    .serve = create_topic,
    .ending = end,
};
