/* Offsets and epochs cannot tell the two logs apart: they may meet by chance, and a snapshot in the
 * store hides them. But each run registers anew, and a node does so in a cluster only once
 * repl.node says that it is in one. So the logs agree if they have the same registration of it. */
#include "node/founder.h"

#include "meta/schema.h"

/* Into memory, since a snapshot would take the place of the node's own log. */
static int read_store(repl__founder_check *check, repl_engine *engine, repl_error *err)
{
    int rc = check->loader ? 0 : repl_meta_loader_new(engine, NULL, &check->loader, err);
    if (rc)
        return rc;
    if (!check->copy) {
        if (!(check->copy = repl__metadata_log_in_memory(engine, check->loader)))
            return repl__fail_memory(err);
        repl__cluster_reader_init(&check->reader, check->store, check->cluster_id, check->waiter);
    }
    rc = repl__cluster_read(&check->reader, check->copy, err);
    while (!rc)
        rc = check->copy->ops->deliver(check->copy, check->copy->end_offset, err);
    return rc == REPL_EEND ? 0 : rc;
}

/* Zeros if the node is not registered. */
static repl_uuid incarnation_in(const repl_meta_loader *loader, int32_t node_id)
{
    repl_meta_broker broker = {.size = sizeof broker};
    if (repl_meta_image_broker(repl_meta_loader_image(loader), node_id, &broker))
        return (repl_uuid){{0}};
    return ((const repl__broker_record *)broker.record->body)->incarnation_id;
}

static int compare(const repl_meta_loader *stored, const repl_node *node, const char *folder,
                   repl_error *err)
{
    repl_meta_loader *own = NULL;
    int rc = repl_meta_loader_new(node->engine, NULL, &own, err);
    if (rc)
        return rc;
    rc = repl__meta_loader_read_now(own, folder, err);
    repl_uuid here = incarnation_in(own, node->broker.id);
    repl_uuid there = incarnation_in(stored, node->broker.id);
    repl_meta_loader_free(own);
    if (rc && rc != REPL_ENOTFOUND)
        return rc;
    if (!repl__uuid_is_zero(&here) && repl__uuid_equal(&here, &there))
        return 0;
    return repl__fail(err, REPL_EEXIST,
                      "the directory has led alone, so its history has parted from the cluster's. "
                      "Start this node on an empty directory, and keep this one for what it took "
                      "alone; the store needs no repair");
}

int repl__check_founder(repl__founder_check *check, const repl_node *node, const char *folder,
                        repl_error *err)
{
    int rc = read_store(check, node->engine, err);
    if (rc == REPL_EAGAIN)
        return rc;
    if (!rc && check->copy->end_offset > 0)
        rc = compare(check->loader, node, folder, err);
    repl__founder_check_release(check);
    return rc;
}

void repl__founder_check_release(repl__founder_check *check)
{
    if (check->copy) {
        repl__cluster_reader_reset(&check->reader);
        check->copy->ops->close(check->copy, NULL);
    }
    repl_meta_loader_free(check->loader);
    check->copy = NULL;
    check->loader = NULL;
}
