#include "broker/broker.h"

#include "broker/add_partitions_to_txn.h"
#include "broker/admin.h"
#include "broker/api/handlers.h"
#include "broker/partition.h"
#include "broker/producer_ids.h"
#include "broker/security.h"

static void on_isr_proposed(void *user, repl__replica *replica)
{
    const repl__broker *broker = user;
    if (broker->hooks->isr_proposed)
        broker->hooks->isr_proposed(repl__replica_user(replica));
}

static void on_leader_doubted(void *user)
{
    repl__broker *broker = user;
    if (broker->hooks->leader_doubted)
        broker->hooks->leader_doubted(broker);
}

static void on_retry(repl__timer *timer)
{
    repl__broker_settle_partitions(REPL__OWNER(timer, repl__broker, retry));
}

static const repl__address *locate(repl__peers *peers, int32_t node_id)
{
    const repl__broker_metadata *peer =
        repl__broker_metadata_of(REPL__OWNER(peers, repl__broker, peers), node_id);
    return peer ? &peer->address : NULL;
}

void repl__broker_init(repl__broker *broker, repl_engine *engine, repl__listener *listener,
                       const repl__broker_hooks *hooks)
{
    *broker = (repl__broker){
        .engine = engine,
        .mem = &engine->env.mem,
        .hooks = hooks,
        .listener = listener,
        .peers = {.engine = engine, .locate = locate, .local_server = &listener->local},
        .retry.fire = on_retry,
    };
    repl__metadata_cache_init(&broker->metadata_cache);
    repl__sequence_guard_init(&broker->sequence_guard, engine);
    repl__list_init(&broker->unsettled);
    repl__list_init(&broker->leadership_watchers);
    repl__list_init(&broker->producer_id_waits);
    repl__list_init(&broker->admin_calls);
    repl__list_init(&broker->image_waiters);
    repl__list_init(&broker->cleanup_waiters);
}

int repl__broker_open(repl__broker *broker, repl_error *err)
{
    int rc = repl__broker_security_open(broker, err);
    if (rc)
        return rc;
    const repl__server *server = broker->listener->server;
    repl__replica_hooks hooks = {
        .user = broker,
        .may_read =
            server->authorizer || repl__server_enforces_acls(server) ? repl__fetch_may_read : NULL,
        .explain_missing = repl__fetch_explain_missing,
        .redirect = repl__fetch_redirect,
        .isr_proposed = on_isr_proposed,
        .leader_doubted = on_leader_doubted,
    };
    rc = repl__replicas_new(broker->engine, &hooks, &broker->replicas, err);
    if (rc)
        return rc;
    broker->peers.local_id = broker->id;
    repl__node_settings_set(&broker->settings, REPL__NODE_ID, broker->id);
    repl__replicas_use_settings(broker->replicas, &broker->settings);
    if (broker->is_standalone)
        repl__replicas_stand_alone(broker->replicas);
    repl__replicas_set_tier(broker->replicas, broker->tier);
    repl__broker_add_handlers(broker, broker->listener);
    return repl__broker_set_peer(broker, broker->id, &broker->address, NULL, err);
}

void repl__broker_close(repl__broker *broker)
{
    repl__broker_security_close(broker);
    repl__admin_end_all(broker);
    repl__sequence_guard_release(&broker->sequence_guard);
    repl__peers_close(&broker->peers);
    repl__txn_addition_release(broker);
    repl__broker_retire_topics(broker);
    repl__metadata_cache_release(broker);
    repl__replicas_free(broker->replicas);
    broker->replicas = NULL;
    repl_meta_image_release(broker->image);
    broker->image = NULL;
    repl__timer_stop(broker->engine, &broker->retry);
}

void repl__broker_store_changed(repl__broker *broker)
{
    repl__broker_settle_partitions(broker);
    repl__broker_wake_producers(broker);
    repl__task_post_all(broker->engine, &broker->cleanup_waiters);
}
