#include "inspect/cluster.h"

#include <librepl/verify.h>

#include "meta/internal.h"
#include "meta/schema.h"
#include "meta/snapshot_files.h"
#include "store/directory.h"

#define QUORUM_STATE_MOST_BYTES ((size_t)1 << 20)

static int read_quorum_state(repl__cluster *cluster, const repl__env *env, const char *dir,
                             repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__buffer *text = &cluster->quorum_state;
    int rc = repl__path(path, dir, err, REPL__QUORUM_STATE_FILE);
    if (!rc)
        rc = repl__fs_read_file(env, path, QUORUM_STATE_MOST_BYTES, text, err);
    if (rc)
        repl__buffer_clear(text);
    else
        repl__put_i8(text, 0);
    return rc == REPL_ENOMEM || text->failed ? repl__fail_memory(err) : 0;
}

static int replay(repl__cluster *cluster, repl_engine *engine, const char *dir, repl_error *err)
{
    const repl_meta_loader_options options = {.size = sizeof options,
                                              .flags = REPL_META_LOADER_SKIP_BAD_SNAPSHOTS};
    repl_meta_loader *loader;
    int rc = repl_meta_loader_new(engine, &options, &loader, err);
    if (rc)
        return rc;
    rc = repl__meta_loader_read_now(loader, dir, &cluster->replay_fault);
    if (!rc || rc == REPL_ENOTFOUND)
        cluster->replay_fault = REPL__ERROR_INIT;
    if (rc != REPL_ENOTFOUND)
        cluster->image = repl_meta_image_retain(repl_meta_loader_image(loader));
    repl_meta_loader_free(loader);
    if (rc != REPL_ENOMEM && cluster->image)
        rc = repl_meta_image_voters(cluster->image, &cluster->voters, NULL);
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : 0;
}

int repl__cluster_load(repl__cluster *cluster, repl_engine *engine, const char *data_dir,
                       const char *metadata_dir, repl_error *err)
{
    *cluster = (repl__cluster){.identity = {.size = sizeof cluster->identity, .node_id = -1},
                               .node_file_fault = REPL__ERROR_INIT,
                               .replay_fault = REPL__ERROR_INIT,
                               .quorum_state = repl__buffer_on(&engine->env.mem)};
    if (data_dir) {
        repl_error cause = REPL__ERROR_INIT;
        int rc = repl__identity_read(&engine->env, data_dir, &cluster->identity, NULL);
        if (repl__node_file_read(&engine->env, data_dir, &cluster->node_file, &cause))
            cluster->node_file_fault = cause;
        if (rc == REPL_ENOMEM || cluster->node_file_fault.code == REPL_ENOMEM)
            return repl__fail_memory(err);
    }
    int rc = metadata_dir ? replay(cluster, engine, metadata_dir, err) : 0;
    return rc || !metadata_dir ? rc : read_quorum_state(cluster, &engine->env, metadata_dir, err);
}

void repl__cluster_release(repl__cluster *cluster)
{
    repl_meta_image_release(cluster->image);
    repl_meta_record_free(cluster->voters);
    if (cluster->quorum_state.mem)
        repl__buffer_release(&cluster->quorum_state);
    *cluster = (repl__cluster){0};
}

bool repl__cluster_partition(const repl__cluster *cluster, const repl__partition_name *name,
                             repl_uuid *topic_id, repl_meta_partition *state)
{
    char text[REPL__NAME_BYTES] = "";
    memcpy(text, name->topic.data, REPL__MIN(name->topic.length, sizeof text - 1));
    repl_meta_topic topic = {.size = sizeof topic};
    state->size = sizeof *state;
    if (!cluster->image || repl_meta_image_topic(cluster->image, text, &topic))
        return false;
    *topic_id = topic.id;
    return repl_meta_image_partition(cluster->image, &topic.id, name->partition, state) == 0;
}

bool repl__ids_include(const int32_t *ids, uint32_t count, int32_t id)
{
    for (uint32_t i = 0; i < count; i++) {
        if (ids[i] == id)
            return true;
    }
    return false;
}

const char *repl__quorum_state_value(const repl__cluster *cluster, const char *from,
                                     const char *key)
{
    if (!from)
        from = cluster->quorum_state.length ? (const char *)cluster->quorum_state.data : "";
    size_t length = strlen(key);
    for (const char *at = from; (at = strchr(at, '"')); at++) {
        if (strncmp(at + 1, key, length) == 0 && at[1 + length] == '"')
            return at + 2 + length + strspn(at + 2 + length, " \t:");
    }
    return NULL;
}

bool repl__quorum_state_number(const char *value, int64_t *number)
{
    return value && repl__parse_i64((repl__span){value, strcspn(value, ",} ")}, number);
}

/* A dynamic quorum lists its voters in the log, and a static one in quorum-state. Where that is
 * lost, the controllers that have registered stand in. */
repl__quorum_role repl__cluster_quorum_role(const repl__cluster *cluster)
{
    int32_t self = cluster->identity.node_id;
    size_t count = 0;
    bool votes = false;
    const repl__control_record *listed = cluster->voters ? cluster->voters->body : NULL;
    for (; listed && count < listed->voters.count; count++)
        votes |= listed->voters.items[count].voter_id == self;
    int64_t id;
    /* The last key shows that the file was not cut short. */
    const char *last = repl__quorum_state_value(cluster, NULL, "data_version");
    for (const char *at = NULL;
         !listed && last && (at = repl__quorum_state_value(cluster, at, "voterId")); count++)
        votes |= !repl__quorum_state_number(at, &id) || id == self;
    bool asks_image = !count && cluster->image && !cluster->replay_fault.code;
    for (const repl_meta_record *entry;
         asks_image &&
         (entry = repl_meta_image_entry_at(cluster->image, REPL_META_REGISTER_CONTROLLER, count));
         count++)
        votes |= ((const repl__controller_record *)entry->body)->controller_id == self;
    if (!count || ((votes || self < 0) && count > 1))
        return REPL__QUORUM_MAY_VOTE;
    return votes || self < 0 ? REPL__QUORUM_ONLY_VOTER : REPL__QUORUM_OBSERVER;
}

static repl__loss_choice cut_because(const char *reason)
{
    return (repl__loss_choice){REPL__CUT, true, reason};
}

static repl__loss_choice refuse_because(const char *reason)
{
    return (repl__loss_choice){REPL__REFUSE, false, reason};
}

static bool includes_another(const int32_t *ids, uint32_t count, int32_t self)
{
    /* Of one id, nothing tells whose it is unless this node's is known. */
    return count > 1 || (count == 1 && self >= 0 && ids[0] != self);
}

static repl__loss_choice choose_by_image(const repl__cluster *cluster,
                                         const repl__partition_name *name)
{
    repl_uuid topic_id;
    repl_meta_partition state;
    int32_t self = cluster->identity.node_id;
    if (!repl__cluster_partition(cluster, name, &topic_id, &state))
        return cluster->replay_fault.code
                   ? refuse_because("the metadata log cannot tell whether other replicas have "
                                    "these records, so choose to cut or to salvage")
                   : (repl__loss_choice){REPL__SALVAGE, false, NULL};
    if (state.replica_count < 2)
        return (repl__loss_choice){REPL__SALVAGE, false, NULL};
    if (includes_another(state.isr, state.isr_count, self) ||
        includes_another(state.elr, state.elr_count, self))
        return cut_because("another replica is in sync, and replication would never fill a hole; "
                           "start this broker only once another leads the partition");
    return refuse_because(
        "only this replica is in sync, so it would lead and the others would drop what a cut "
        "removes; copy the segment from one of them, or choose to cut or to salvage");
}

static repl__loss_choice choose_by_default(const repl__cluster *cluster,
                                           const repl__partition_name *name)
{
    const repl__node_file *file = &cluster->node_file;
    if (cluster->node_file_fault.code)
        return refuse_because("repl.node cannot tell whether other replicas have these records, "
                              "so choose to cut or to salvage");
    if (file->kind == REPL__NODE_FILE_MIRROR)
        return cut_because("this is a mirror, which would never fill a hole; salvage instead if "
                           "its source has deleted these offsets");
    if (repl__node_file_follows(file, cluster->identity.node_id))
        return cut_because("this is a follower, and its leader would never fill a hole");
    if (file->flags & REPL__NODE_HAS_FOLLOWERS)
        return cut_because("this leader has a follower, and nothing would fill a hole; promote "
                           "the follower, and let this node follow it");
    /* A directory that was taken over still holds its old cluster's metadata. */
    if (file->kind == REPL__NODE_FILE_STANDALONE)
        return (repl__loss_choice){REPL__SALVAGE, false, NULL};
    return choose_by_image(cluster, name);
}

repl__loss_choice repl__cluster_choose(const repl__cluster *cluster,
                                       const repl__partition_name *name, bool is_metadata,
                                       uint32_t flags)
{
    /* A voter with a hole or a shorter log can spread it, so no flag makes one. */
    if (is_metadata)
        return repl__cluster_quorum_role(cluster) == REPL__QUORUM_OBSERVER
                   ? cut_because("this node is no voter, and fetches the rest from the quorum")
                   : refuse_because("a voter's metadata log must come from the quorum or a backup");
    repl__loss_choice choice = {REPL__SALVAGE, false, NULL};
    if (name)
        choice = choose_by_default(cluster, name);
    if (flags & (REPL_REPAIR_CUT | REPL_REPAIR_SALVAGE)) {
        repl__loss_policy asked = flags & REPL_REPAIR_CUT ? REPL__CUT : REPL__SALVAGE;
        bool is_default = asked == choice.policy;
        choice = (repl__loss_choice){asked, is_default && choice.has_replicas,
                                     is_default ? choice.reason : NULL};
    }
    return choice;
}
