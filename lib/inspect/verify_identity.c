/* Checks meta.properties as Kafka reads it, and works out what a damaged one said. */
#include <inttypes.h>
#include <stdio.h>

#include "inspect/verifier.h"
#include "meta/schema.h"

#define MOST_BYTES 65536

/* Kafka's reading: no byte order mark is dropped, and no blanks after a value. */
typedef struct reading {
    bool is_version_1, has_node_id, has_broker_id, has_cluster_id;
    const char *fault;
} reading;

static int take_strictly(void *context, const char *key, const char *text, int line,
                         repl_error *err)
{
    (void)line;
    (void)err;
    reading *read = context;
    repl__span value = repl__span_of(text);
    int64_t number = 0;
    repl_uuid id;
    bool is_number = repl__parse_i64(value, &number);
    bool is_node_id = strcmp(key, "node.id") == 0;
    if (strcmp(key, "version") == 0) {
        read->is_version_1 = is_number && number == 1;
        if (!is_number || (number != 0 && number != 1))
            read->fault = "its version is neither 0 nor 1";
    } else if (is_node_id || strcmp(key, "broker.id") == 0) {
        *(is_node_id ? &read->has_node_id : &read->has_broker_id) = true;
        if (!is_number || number < -1 || number > INT32_MAX)
            read->fault = "its node id is not a number";
    } else if (strcmp(key, "directory.id") == 0 && !repl__uuid_from_span(value, &id)) {
        read->fault = "its directory.id is not an id";
    } else if (strcmp(key, "cluster.id") == 0) {
        read->has_cluster_id = value.length > 0;
        if (repl__span_trim(value).length != value.length)
            read->fault = "its cluster.id ends in blanks";
    }
    return 0;
}

/* Leaves *fault NULL if Kafka takes the file. */
static int find_fault(const repl__buffer *text, const char **fault, repl_error *err)
{
    reading read = {0};
    int rc = repl__properties_parse(text->mem, repl__text_of(text), take_strictly, &read, NULL);
    *fault = read.fault;
    if (!text->length)
        *fault = "the file is empty";
    else if (rc)
        *fault = "it is not plain text";
    else if (!*fault && !(read.is_version_1 ? read.has_node_id : read.has_broker_id))
        *fault = read.has_node_id ? "it has no version=1" : "it has no node.id";
    else if (!*fault && read.is_version_1 && !read.has_cluster_id)
        *fault = "it has no cluster.id";
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : 0;
}

static int take_survivor(void *context, const char *key, const char *text, int line,
                         repl_error *err)
{
    (void)err;
    repl_identity *identity = context;
    repl_identity changed = *identity;
    if (!repl__identity_take_property(&changed, key, text, line, NULL))
        *identity = changed;
    return 0;
}

/* A last line with no end may be cut short, unless the file is whole but for its form. */
static int read_survivors(const repl__buffer *raw, repl_identity *identity, repl_error *err)
{
    repl__buffer text = repl__buffer_on(raw->mem);
    repl__put(&text, raw->data, raw->length);
    int rc = text.failed ? REPL_ENOMEM : repl__text_normalize(&text, NULL);
    const char *fault = NULL;
    if (!rc)
        rc = find_fault(&text, &fault, NULL);
    while (fault && text.length && text.data[text.length - 1] != '\n')
        text.length--;
    *identity =
        (repl_identity){.size = sizeof *identity, .flags = REPL_IDENTITY_KAFKA, .node_id = -1};
    if (!rc)
        rc = repl__properties_parse(raw->mem, repl__text_of(&text), take_survivor, identity, NULL);
    repl__buffer_release(&text);
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : 0;
}

/* Whether the image gives the broker a replica of each partition here, and there is one. */
static bool holds_these_partitions(const repl__verifier *verifier, int32_t broker_id,
                                   repl_uuid *directory_id)
{
    bool any = false;
    for (size_t i = 0; i < verifier->listing.count; i++) {
        repl__partition_name name;
        repl_uuid topic_id;
        repl_meta_partition state;
        if (repl__entry_role_of(&verifier->listing.entries[i], &name) != REPL__ENTRY_PARTITION ||
            name.use != REPL__PARTITION_LIVE ||
            !repl__cluster_partition(&verifier->cluster, &name, &topic_id, &state))
            continue;
        if (repl_meta_image_directory(verifier->cluster.image, &topic_id, name.partition, broker_id,
                                      directory_id))
            return false;
        any = true;
    }
    return any;
}

/* The only broker that can hold these partitions, or the one node of the whole cluster. */
static int32_t derive_node_id(const repl__verifier *verifier)
{
    const repl__cluster *cluster = &verifier->cluster;
    repl_meta_broker broker = {.size = sizeof broker};
    repl_uuid unused;
    int32_t found = -1;
    size_t count = 0;
    for (; !repl_meta_image_broker_at(cluster->image, count, &broker); count++) {
        if (!holds_these_partitions(verifier, broker.id, &unused))
            continue;
        if (found >= 0)
            return -1;
        found = broker.id;
    }
    repl__cluster supposed = *cluster;
    supposed.identity.node_id = broker.id;
    if (found < 0 && count == 1 && repl__cluster_quorum_role(&supposed) == REPL__QUORUM_ONLY_VOTER)
        found = broker.id;
    return found;
}

/* Kafka keeps the first hundred ids for meanings such as "unassigned". */
static bool is_real_directory(const repl_uuid *id)
{
    return repl__load_i64(id->bytes) != 0 || (uint64_t)repl__load_i64(id->bytes + 8) >= 100;
}

static void derive_directory_id(const repl__verifier *verifier, repl_identity *identity)
{
    const repl__cluster *cluster = &verifier->cluster;
    const repl__control_record *listed = cluster->voters ? cluster->voters->body : NULL;
    repl_uuid id = {{0}};
    if (!holds_these_partitions(verifier, identity->node_id, &id))
        id = (repl_uuid){{0}};
    for (size_t i = 0; listed && verifier->has_metadata_log && i < listed->voters.count; i++) {
        if (listed->voters.items[i].voter_id == identity->node_id)
            id = listed->voters.items[i].voter_directory_id;
    }
    if (is_real_directory(&id))
        identity->directory_id = id;
}

/* No record holds the cluster's id, but some releases wrote it to quorum-state. */
static void derive(const repl__verifier *verifier, repl_identity *identity)
{
    const repl__cluster *cluster = &verifier->cluster;
    const char *saved = repl__quorum_state_value(cluster, NULL, "clusterId");
    const char *end = saved && *saved == '"' ? strchr(saved + 1, '"') : NULL;
    if (verifier->options.cluster_id)
        (void)snprintf(identity->cluster_id, sizeof identity->cluster_id, "%s",
                       verifier->options.cluster_id);
    else if (!identity->cluster_id[0] && end)
        (void)snprintf(identity->cluster_id, sizeof identity->cluster_id, "%.*s",
                       (int)(end - saved - 1), saved + 1);
    if (identity->node_id < 0 && verifier->options.flags & REPL_REPAIR_NODE_ID)
        identity->node_id = verifier->options.node_id;
    if (cluster->node_file.kind == REPL__NODE_FILE_STANDALONE ||
        cluster->node_file.kind == REPL__NODE_FILE_MIRROR || !cluster->image ||
        cluster->replay_fault.code)
        return;
    if (identity->node_id < 0)
        identity->node_id = derive_node_id(verifier);
    if (repl__uuid_is_zero(&identity->directory_id))
        derive_directory_id(verifier, identity);
}

static int mend(repl__verifier *verifier, const char *path, const repl__buffer *text,
                const char *fault, repl_error *err)
{
    repl_identity identity;
    int rc = read_survivors(text, &identity, err);
    if (rc)
        return rc;
    derive(verifier, &identity);
    repl_finding finding = REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path);
    if (identity.node_id < 0 || !identity.cluster_id[0]) {
        const char *wanted = identity.node_id < 0 ? "node id" : "cluster id";
        repl__verify_report(verifier, NULL, finding,
                            "%s, so Kafka will not start; a repair must be given the %s", fault,
                            identity.node_id < 0 && !identity.cluster_id[0]
                                ? "cluster id and the node id"
                                : wanted);
        return 0;
    }
    char remedy[256];
    (void)snprintf(remedy, sizeof remedy, "write it again, for node %" PRId32 " of cluster %s",
                   identity.node_id, identity.cluster_id);
    finding.remedy = remedy;
    repl__verify_report(verifier, NULL, finding, "%s, so Kafka will not start", fault);
    verifier->cluster.identity = identity;
    repl__buffer mended = repl__buffer_on(text->mem);
    repl__identity_format(&identity, &mended);
    rc = repl__repair_rewrite(verifier, path, text, &mended, err);
    repl__buffer_release(&mended);
    return rc;
}

/* A store that librepl made, or a restored backup, is formatted only when a node or Kafka gets it.
 */
static bool needs_identity(const repl__verifier *verifier)
{
    return verifier->has_metadata_log || verifier->options.metadata_path ||
           verifier->options.cluster_id;
}

int repl__verify_identity(repl__verifier *verifier, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__buffer text = repl__buffer_on(&verifier->env->mem);
    repl_error cause = REPL__ERROR_INIT;
    const char *fault = NULL;
    int rc = repl__path(path, verifier->data_dir, err, REPL__IDENTITY_FILE);
    if (rc)
        return rc;
    rc = repl__fs_read_file(verifier->env, path, MOST_BYTES, &text, &cause);
    if (rc == REPL_ENOTFOUND) {
        fault = needs_identity(verifier) ? "the file is missing" : NULL;
        rc = 0;
    } else if (rc) {
        rc = repl__verify_report_error(
            verifier, NULL, REPL__FINDING(REPL_FINDING_DAMAGE, "bad-file", path), &cause, err);
    } else {
        rc = find_fault(&text, &fault, err);
    }
    if (!rc && fault)
        rc = mend(verifier, path, &text, fault, err);
    repl__buffer_release(&text);
    return rc;
}
