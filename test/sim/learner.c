/* How a node hears from the controller: it keeps a metadata log with snapshots, restores its image
 * from them after a crash, and takes its assignments from that image. */
#include <stdlib.h>

#include "sim/hosted.h"

#define DIRECTORY "/meta/__cluster_metadata-0"

typedef enum stage {
    OPENING_LOG,
    READING,
    FOLLOWING
} stage;

typedef struct learner {
    stage stage;
    repl_log *log;
    repl_meta_loader *loader;
    repl_meta_generator *generator;
    int32_t applied_epochs[PARTITIONS];
} learner;

/* Whether the call worked. A busy log or a dying disk is no fault. */
static bool succeeded(node *n, int rc)
{
    if (rc && rc != REPL_EAGAIN && !node_disk_has_stopped(n))
        sim_fail(n->sim, "metadata", "node %d: %s", n->id, test_error.message);
    return rc == 0;
}

learner *learner_open(node *n)
{
    learner *l = calloc(1, sizeof *l);
    for (int32_t partition = 0; partition < PARTITIONS; partition++)
        l->applied_epochs[partition] = -1;
    if (succeeded(n, repl_log_open(n->w->engine, DIRECTORY, REPL_LOG_CREATE, &l->log, ERR))) {
        OK(repl_log_set(l->log, "segment.bytes", "1024", ERR));
        OK(repl_log_set(l->log, "cleanup.policy", "", ERR));
        OK(repl_log_set(l->log, "remote.storage.enable", "false", ERR));
    }
    OK(repl_meta_loader_new(n->w->engine, NULL, &l->loader, ERR));
    OK(repl_meta_loader_set_watermark(l->loader, controller_end(), ERR));
    return l;
}

void learner_close(node *n, bool orderly)
{
    learner *l = n->learner;
    if (l && orderly) {
        repl_meta_generator_close(l->generator);
        repl_meta_loader_free(l->loader);
        succeeded(n, repl_log_close(l->log, ERR));
    }
    free(l);
    n->learner = NULL;
}

static void assign(node *n, const repl_meta_image *image, int64_t offset, int32_t partition)
{
    const partition_state *decided = controller_state_at(offset, partition);
    repl_meta_partition state = {.size = sizeof state};
    OK(repl_meta_image_partition(image, &n->sim->topic_id, partition, &state));
    uint32_t isr = 0;
    for (uint32_t i = 0; i < state.isr_count; i++)
        isr |= 1U << state.isr[i];
    if (state.leader != decided->leader || state.leader_epoch != decided->leader_epoch ||
        state.partition_epoch != decided->partition_epoch || isr != decided->isr)
        sim_fail(n->sim, "metadata", "node %d has a wrong image at offset %lld", n->id,
                 (long long)offset);
    if (state.partition_epoch == n->learner->applied_epochs[partition])
        return;
    repl_assignment assignment = {.size = sizeof assignment,
                                  .topic = TOPIC,
                                  .topic_id = n->sim->topic_id,
                                  .partition = partition,
                                  .leader = state.leader,
                                  .leader_epoch = state.leader_epoch,
                                  .partition_epoch = state.partition_epoch,
                                  .replicas = state.replicas,
                                  .replica_count = state.replica_count,
                                  .isr = state.isr,
                                  .isr_count = state.isr_count};
    if (succeeded(n, repl_node_assign(n->handle, &assignment, ERR)))
        n->learner->applied_epochs[partition] = state.partition_epoch;
}

static void follow(node *n)
{
    learner *l = n->learner;
    repl_meta_loader_state state = {.size = sizeof state};
    repl_log_info log = {.size = sizeof log};
    OK(repl_meta_loader_status(l->loader, &state, ERR));
    if (!succeeded(n, repl_log_describe(l->log, &log, ERR)))
        return;
    /* A snapshot may have outlived the unsynced end of the log; then the log catches up first. */
    for (int64_t at = log.end_offset; at < controller_end() && !sim_one_in(n->sim, 3); at++) {
        size_t length = 0;
        const uint8_t *batch = controller_batch(at, &length);
        if (!succeeded(n, repl_log_replicate(l->log, batch, length, ERR)))
            return;
        OK(repl_meta_loader_feed(l->loader, batch, length, ERR));
    }
    OK(repl_meta_loader_status(l->loader, &state, ERR));
    for (int32_t partition = 0; (state.flags & REPL_META_CAUGHT_UP) && partition < PARTITIONS;
         partition++)
        assign(n, repl_meta_loader_image(l->loader), state.next_offset - 1, partition);
}

void learner_step(node *n)
{
    learner *l = n->learner;
    repl_meta_loader_state state = {.size = sizeof state};
    int64_t snapshot_end = 0;
    int32_t snapshot_epoch = 0;
    if (l->stage == FOLLOWING) {
        follow(n);
    } else if (l->stage == OPENING_LOG) {
        if (succeeded(n, repl_log_status(l->log, ERR)) &&
            succeeded(n, repl_meta_loader_read(l->loader, DIRECTORY, -1, ERR)))
            l->stage = READING;
    } else if (succeeded(n, repl_meta_loader_status(l->loader, &state, ERR)) &&
               !(state.flags & REPL_META_READING) &&
               succeeded(
                   n, repl_meta_generator_open(l->loader, DIRECTORY, l->log, &l->generator, ERR))) {
        (void)repl_meta_generator_status(l->generator, &snapshot_end, &snapshot_epoch, NULL);
        if (snapshot_end > 0)
            sim_count(PATH_SNAPSHOT_LOADED);
        l->stage = FOLLOWING;
    }
}
