#include "quorum/cluster/identity.h"

#include "log/sealed_file.h"
#include "quorum/cluster/format.h"
#include "store/directory.h"

#define MOST_OBJECT_BYTES 256
#define HAS_HISTORY 1

enum {
    STEP_READ,
    STEP_CREATE,
    STEP_TEST
};

static bool parse(const repl__buffer *object, repl__cluster_identity *identity)
{
    repl__cursor in;
    if (!repl__unseal(object->data, object->length, &in))
        return false;
    *identity = (repl__cluster_identity){.has_history = repl__take_i8(&in) & HAS_HISTORY};
    size_t length = repl__cursor_left(&in);
    if (in.failed || length >= sizeof identity->cluster_id)
        return false;
    memcpy(identity->cluster_id, repl__take(&in, length), length);
    return repl__cluster_id_valid(identity->cluster_id);
}

int repl__cluster_identity_read(repl__tier_call *call, repl__cluster_identity *identity,
                                repl_error *err)
{
    repl__buffer object = repl__buffer_on(&call->scheduler->engine->env.mem);
    int rc =
        repl__call_get_some(call, REPL__CLUSTER_IDENTITY_KEY, 0, MOST_OBJECT_BYTES, &object, err);
    if (rc == REPL_ENOTFOUND)
        rc = repl__fail(err, rc, "the store holds no cluster");
    if (!rc && !parse(&object, identity))
        rc = repl__fail(err, REPL_ECORRUPT,
                        "\"" REPL__CLUSTER_IDENTITY_KEY
                        "\" in the store is damaged, or of a later release of librepl");
    repl__buffer_release(&object);
    return rc;
}

static int put_identity(repl__tier_call *call, const repl__cluster_identity *identity,
                        repl_error *err)
{
    repl__buffer object = repl__buffer_on(&call->scheduler->engine->env.mem);
    if (!repl__call_busy(call)) {
        repl__seal_begin(&object);
        repl__put_i8(&object, identity->has_history ? HAS_HISTORY : 0);
        repl__put(&object, identity->cluster_id, strlen(identity->cluster_id));
        repl__seal_end(&object);
    }
    return repl__call_put(call, REPL__CLUSTER_IDENTITY_KEY, &object, REPL_TIER_PUT_IF_ABSENT, err);
}

static int refuse_store(repl_error *err)
{
    return repl__fail(err, REPL_EUNSUPPORTED,
                      "the store ignores put-if-absent, so two nodes could both be the controller");
}

static int take_identity(repl__cluster_entrance *entrance, repl_error *err)
{
    int rc = repl__cluster_identity_read(&entrance->call, &entrance->found, err);
    if (rc == REPL_ENOTFOUND && entrance->may_create) {
        entrance->step = STEP_CREATE;
        return 0;
    }
    if (rc == REPL_ENOTFOUND)
        return repl__fail(err, REPL_ECORRUPT,
                          "the store is empty, but this node is in cluster %s: is it the right "
                          "store, and is it mounted? If it is lost, take over with one node",
                          entrance->own.cluster_id);
    if (rc)
        return rc;
    if (entrance->is_bound && strcmp(entrance->found.cluster_id, entrance->own.cluster_id) != 0)
        return repl__fail(err, REPL_EEXIST,
                          "the store belongs to cluster %s, but the directory to cluster %s",
                          entrance->found.cluster_id, entrance->own.cluster_id);
    entrance->step = STEP_TEST;
    return 0;
}

static int create_identity(repl__cluster_entrance *entrance, repl_error *err)
{
    int rc = put_identity(&entrance->call, &entrance->own, err);
    if (rc && rc != REPL_EEXIST)
        return rc;
    /* Whether this put won or another's did, only the object can say. */
    entrance->may_create = false;
    entrance->step = STEP_READ;
    return 0;
}

int repl__cluster_enter(repl__cluster_entrance *entrance, repl_error *err)
{
    if (!(entrance->call.scheduler->hooks.flags & REPL_TIER_HOOKS_IF_ABSENT))
        return refuse_store(err);
    int rc = 0;
    while (!rc && entrance->step != STEP_TEST)
        rc = (entrance->step == STEP_READ ? take_identity : create_identity)(entrance, err);
    if (rc)
        return rc;
    /* A store that takes this put gets the bytes that it had. */
    rc = put_identity(&entrance->call, &entrance->found, err);
    if (rc == REPL_EEXIST)
        return 0;
    return rc ? rc : refuse_store(err);
}
