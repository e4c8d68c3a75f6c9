/* meta.properties: which cluster and node a directory belongs to. */
#include <inttypes.h>
#include <stdio.h>

#include "store/state.h"

#define IDENTITY_MOST_BYTES 65536
/* Kafka passes over a property that it does not know. */
#define WRITER_PROPERTY "repl.writer"

int repl__identity_take_property(void *context, const char *key, const char *text, int line,
                                 repl_error *err)
{
    repl_identity *identity = context;
    repl__span value = repl__span_trim(repl__span_of(text));
    int64_t number = 0;
    bool valid = true;
    if (strcmp(key, "version") == 0) {
        valid = repl__parse_i64(value, &number) && (number == 0 || number == 1);
    } else if (strcmp(key, "node.id") == 0 || strcmp(key, "broker.id") == 0) {
        valid = repl__parse_i64(value, &number) && number >= -1 && number <= INT32_MAX;
        identity->node_id = (int32_t)number;
    } else if (strcmp(key, "directory.id") == 0) {
        valid = repl__uuid_from_span(value, &identity->directory_id);
    } else if (strcmp(key, "cluster.id") == 0) {
        valid = value.length < sizeof identity->cluster_id;
        (void)snprintf(identity->cluster_id, sizeof identity->cluster_id, "%.*s", (int)value.length,
                       value.data);
    } else if (strcmp(key, WRITER_PROPERTY) == 0) {
        identity->flags &= ~(uint32_t)REPL_IDENTITY_KAFKA;
    }
    return valid ? 0 : repl__fail(err, REPL_ECORRUPT, "line %d: %s has a bad value", line, key);
}

int repl__identity_read(const repl__env *env, const char *dir, repl_identity *identity,
                        repl_error *err)
{
    *identity = (repl_identity){.size = sizeof *identity, .node_id = -1};
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir, err, REPL__IDENTITY_FILE);
    if (rc)
        return rc;
    repl__buffer text = repl__buffer_on(&env->mem);
    rc = repl__fs_read_text(env, path, IDENTITY_MOST_BYTES, &text, err);
    if (!rc) {
        identity->flags = REPL_IDENTITY_FORMATTED | REPL_IDENTITY_KAFKA;
        repl_error cause = REPL__ERROR_INIT;
        rc = repl__properties_parse(&env->mem, repl__text_of(&text), repl__identity_take_property,
                                    identity, &cause);
        if (rc == REPL_ENOMEM)
            rc = repl__fail_memory(err);
        else if (rc)
            rc = repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "%s", cause.message);
    }
    repl__buffer_release(&text);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

int repl_identity_read(repl_engine *engine, const char *path, repl_identity *identity,
                       repl_error *err)
{
    if (!engine || !path)
        return repl__fail(err, REPL_EINVAL, "the engine and path must not be NULL");
    repl_identity local;
    int rc = repl__identity_read(&engine->env, path, &local, err);
    return rc ? rc : repl__struct_out(identity, &local, sizeof local, err);
}

int repl__store_identity(const repl_store *store, repl_identity *identity, repl_error *err)
{
    int rc = repl_store_status(store, err);
    if (rc)
        return rc;
    if (store->survey.identity_fault.code)
        return repl__error_copy(err, &store->survey.identity_fault);
    return repl__struct_out(identity, &store->survey.identity, sizeof store->survey.identity, err);
}

void repl__identity_format(const repl_identity *identity, repl__buffer *text)
{
    char directory_id[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&identity->directory_id, directory_id);
    repl__put_format(text, "version=1\nnode.id=%" PRId32 "\n", identity->node_id);
    /* Kafka makes one up where there is none. */
    if (!repl__uuid_is_zero(&identity->directory_id))
        repl__put_format(text, "directory.id=%s\n", directory_id);
    repl__put_format(text, "cluster.id=");
    for (const char *at = identity->cluster_id; *at; at++)
        repl__put_format(text, "%s%c", *at == '\\' ? "\\" : "", *at);
    repl__put_format(text, "\n%s",
                     identity->flags & REPL_IDENTITY_KAFKA ? "" : WRITER_PROPERTY "=librepl\n");
}

int repl__identity_write(const repl__env *env, const char *dir, const repl_identity *identity,
                         repl_error *err)
{
    repl__buffer text = repl__buffer_on(&env->mem);
    repl__identity_format(identity, &text);
    char path[REPL__PATH_BYTES];
    int rc = text.failed ? repl__fail_memory(err) : repl__path(path, dir, err, REPL__IDENTITY_FILE);
    if (!rc)
        rc = repl__fs_replace_file(env, path, text.data, text.length, err);
    repl__buffer_release(&text);
    return rc;
}

bool repl__cluster_id_valid(const char *id)
{
    size_t length = 0;
    while (id[length] > ' ' && id[length] <= '~')
        length++;
    return length > 0 && length < sizeof((repl_identity *)0)->cluster_id && id[length] == '\0';
}

/* Puts what is to be written in store->formatting. REPL_EEND if the directory needs nothing. */
static int plan_format(repl_store *store, const char *cluster_id, repl_error *err)
{
    if (store->formatting.busy)
        return repl__fail(err, REPL_EAGAIN, "%s is being formatted", store->path);
    repl_identity identity = {.size = sizeof identity};
    int rc = repl__store_check_writable(store, err);
    if (!rc)
        rc = repl__store_identity(store, &identity, err);
    if (rc)
        return rc;
    if (identity.cluster_id[0]) {
        if (cluster_id && strcmp(cluster_id, identity.cluster_id) != 0)
            return repl__fail(err, REPL_EEXIST, "%s belongs to cluster %s, not %s", store->path,
                              identity.cluster_id, cluster_id);
        if (!store->needs_id || !repl__uuid_is_zero(&identity.directory_id))
            return REPL_EEND;
    } else if (!cluster_id) {
        repl_uuid id;
        repl__random_uuid(store->engine, &id);
        repl_uuid_format(&id, identity.cluster_id);
    } else if (repl__cluster_id_valid(cluster_id)) {
        memcpy(identity.cluster_id, cluster_id, strlen(cluster_id) + 1);
    } else {
        return repl__fail(err, REPL_EINVAL, "a cluster id is 1 to %zu visible ASCII characters",
                          sizeof identity.cluster_id - 1);
    }
    if (identity.node_id < 0)
        identity.node_id =
            (int32_t)repl__node_setting(store->engine, store->settings, REPL__NODE_ID);
    if (repl__uuid_is_zero(&identity.directory_id))
        repl__random_uuid(store->engine, &identity.directory_id);
    identity.flags |= REPL_IDENTITY_FORMATTED;
    store->formatting.path = store->path;
    store->formatting.identity = identity;
    return 0;
}

static int run_format(repl_job *job)
{
    const repl__store_formatting *formatting = REPL__OWNER(job, repl__store_formatting, job);
    return repl__identity_write(job->env, formatting->path, &formatting->identity, &job->error);
}

static void finish_format(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, formatting.job);
    store->formatting.busy = false;
    store->formatting.code = code;
    if (code == REPL_ECANCELED)
        repl__error_set(&job->error, code, "the write of " REPL__IDENTITY_FILE " was canceled");
    if (!code)
        store->survey.identity = store->formatting.identity;
    repl__store_notify(store);
    repl__store_job_ended(store);
}

int repl__store_format(repl_store *store, const char *cluster_id, repl_error *err)
{
    repl__store_formatting *formatting = &store->formatting;
    if (formatting->code) {
        formatting->code = 0;
        return repl__error_copy(err, &formatting->job.error);
    }
    int rc = plan_format(store, cluster_id, err);
    if (rc)
        return rc == REPL_EEND ? 0 : rc;
    formatting->busy = true;
    repl__store_submit(store, &formatting->job, run_format, finish_format);
    return repl__fail(err, REPL_EAGAIN, "%s is being formatted", store->path);
}

void repl__store_require_id(repl_store *store)
{
    store->needs_id = true;
}

static int format_now(repl_store *store, const char *cluster_id, repl_error *err)
{
    int rc = plan_format(store, cluster_id, err);
    if (!rc)
        rc = repl__identity_write(&store->engine->env, store->path, &store->formatting.identity,
                                  err);
    if (!rc)
        store->survey.identity = store->formatting.identity;
    return rc == REPL_EEND ? 0 : rc;
}

int repl_store_format(repl_store *store, const char *cluster_id, repl_error *err)
{
    if (!store)
        return repl__fail(err, REPL_EINVAL, "the store is NULL");
    int rc = repl__enter(store->engine, err);
    if (rc)
        return rc;
    rc = repl__store_check_owner(store, err);
    return repl__leave(store->engine, rc ? rc : format_now(store, cluster_id, err));
}
