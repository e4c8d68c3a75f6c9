#include "quorum/cluster/store_watch.h"

#include "quorum/cluster/identity.h"
#include "quorum/cluster/reader.h"

typedef struct repl__store_watch {
    repl__cluster_identity identity;
    repl__cluster_reader reader;
} repl__store_watch;

int repl__store_watch_begin(repl_observer *observer, repl_tier *store, repl_error *err)
{
    repl__store_watch *watch = repl__calloc(&observer->engine->env.mem, 1, sizeof *watch);
    if (!watch)
        return repl__fail_memory(err);
    repl__cluster_reader_init(&watch->reader, store, watch->identity.cluster_id, &observer->work);
    observer->store_watch = watch;
    repl__error_set(&observer->trouble, REPL_EAGAIN, "the store has not answered yet");
    return 0;
}

static int read_store(repl_observer *observer, repl_error *err)
{
    repl__store_watch *watch = observer->store_watch;
    const char *found = watch->identity.cluster_id;
    int rc = found[0] ? 0 : repl__cluster_identity_read(&watch->reader.call, &watch->identity, err);
    if (!rc && observer->cluster_id && strcmp(observer->cluster_id, found) != 0)
        rc = repl__fail(err, REPL_EEXIST, "the store belongs to cluster %s, not %s", found,
                        observer->cluster_id);
    return rc ? rc : repl__cluster_read(&watch->reader, observer->metadata_log, err);
}

static int publish(repl_observer *observer, repl_error *err)
{
    const repl__cluster_tip *tip = &observer->store_watch->reader.tip;
    repl__metadata_log *copy = observer->metadata_log;
    repl_observer_state *state = &observer->state;
    state->high_watermark = state->end_offset = copy->end_offset;
    int rc = repl_meta_loader_set_watermark(observer->loader, copy->end_offset, err);
    if (!rc && tip->offset >= 0 && tip->epoch != state->leader_epoch) {
        state->leader_id = tip->author.node_id;
        state->leader_epoch = tip->epoch;
        rc = repl_meta_loader_set_leader(observer->loader, state->leader_id, tip->epoch, err);
    }
    while (!rc)
        rc = copy->ops->deliver(copy, copy->end_offset, err);
    return rc == REPL_EEND ? 0 : rc;
}

void repl__store_watch_work(repl_observer *observer)
{
    if (observer->stopped || observer->delay.armed)
        return;
    repl_error error = REPL__ERROR_INIT;
    int rc = read_store(observer, &error);
    if (!rc)
        rc = publish(observer, &error);
    if (rc == REPL_EAGAIN) {
        /* Entries come one by one, and a host can tell a slow store from a silent one by this. */
        observer->state.end_offset =
            REPL__MAX(observer->state.end_offset, observer->store_watch->reader.fetched.end_offset);
        return;
    }
    if (rc && rc != REPL_ETIMEDOUT) {
        repl__observer_stop(observer, &error);
        return;
    }
    if (rc)
        repl__error_copy(&observer->trouble, &error);
    if (observer->answering != !rc)
        repl__observer_announce(observer);
    observer->answering = !rc;
    repl__timer_start(observer->engine, &observer->delay, REPL__QUORUM_FETCH_WAIT_MS);
}

void repl__store_watch_free(repl_observer *observer)
{
    if (observer->store_watch)
        repl__cluster_reader_reset(&observer->store_watch->reader);
    repl__free(&observer->engine->env.mem, observer->store_watch);
}
