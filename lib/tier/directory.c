/* No object but the owner changes, so a put of a key that exists writes nothing. A put fills
 * ".NAME.tmp" while it holds that file's lock, and renames it. A put-if-absent takes no lock, which
 * a process that is paused would keep: see claim_name. Names that start with a dot and end in .tmp
 * are not objects. */
#include "tier/directory.h"

#include <errno.h>

#include "base/text.h"
#include "tier/keys.h"

#define CHUNK_BYTES ((size_t)256 << 10)
#define JOB_BYTES ((uint64_t)16 << 20)
#define PAGE_KEYS 10000
#define MOST_DEPTH 8

typedef struct operation {
    repl_job job;
    const repl__directory_store *store;
    repl_tier_request *request;
    const char *key, *start_after, *page;
    uint32_t flags;
    uint64_t salt; /* Not 0 for a put-if-absent. */
    bool in_use;
    uint64_t position, length, done_bytes;
    void *data;
    size_t listed;
    int32_t result;
    repl__fd temp;
    char path[REPL__PATH_BYTES];
    char temp_path[REPL__PATH_BYTES];
} operation;

/* A disk that is not mounted leaves no root, or a bare mount point. Neither is an empty store. */
static int check_root(operation *op)
{
    repl_file_info info = {.size = sizeof info};
    int rc = repl__fs_stat(op->job.env, op->store->root, &info, &op->job.error);
    if (!rc && info.kind != REPL_FILE_DIRECTORY)
        rc = repl__fail(&op->job.error, REPL_EIO, "%s is not a directory", op->store->root);
    char own[REPL__PATH_BYTES];
    if (rc || !op->in_use ||
        (rc = repl__path(own, op->store->root, &op->job.error, REPL__OWN_FOLDER)))
        return rc;
    rc = repl__fs_stat(op->job.env, own, &info, &op->job.error);
    if (rc != REPL_ENOTFOUND)
        return rc;
    return repl__fail(&op->job.error, REPL_EIO, "%s has lost what it held; is it mounted?",
                      op->store->root);
}

static int name_files(operation *op)
{
    char parent[REPL__PATH_BYTES];
    int rc = repl__path(op->path, op->store->root, &op->job.error, "%s", op->key);
    if (rc)
        return rc;
    repl__path_parent(parent, op->path);
    if (op->salt)
        return repl__path(op->temp_path, parent, &op->job.error, ".%s.%016llx.tmp",
                          repl__path_name(op->path), (unsigned long long)op->salt);
    return repl__path(op->temp_path, parent, &op->job.error, ".%s.tmp", repl__path_name(op->path));
}

/* Shortens path to its directory, unless that would leave the root. */
static bool go_up(const operation *op, char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || (size_t)(slash - path) < strlen(op->store->root))
        return false;
    *slash = '\0';
    return true;
}

/* All of them, since an earlier process may have died between making one and syncing it. */
static int sync_parents(operation *op)
{
    char path[REPL__PATH_BYTES];
    memcpy(path, op->path, sizeof path);
    int rc = 0;
    while (!rc && go_up(op, path))
        rc = repl__fs_sync_dir(op->job.env, path, &op->job.error);
    return rc;
}

/* Leaves op->temp open if there is something to write. */
static int begin_put(operation *op)
{
    const repl__env *env = op->job.env;
    repl_error *err = &op->job.error;
    char parent[REPL__PATH_BYTES];
    int rc = check_root(op);
    if (rc || (rc = name_files(op)))
        return rc;
    repl__path_parent(parent, op->path);
    rc = repl__fs_make_dirs(env, parent, err);
    if (rc || (rc = repl__fd_open(&op->temp, env, op->temp_path, REPL_OPEN_WRITE | REPL_OPEN_CREATE,
                                  err)))
        return rc;
    int lock_error = op->salt ? 0 : env->fs.lock_file(env->fs.user, op->temp.handle);
    if (lock_error) {
        repl__fd_close(&op->temp);
        op->result = REPL_TIER_THROTTLED;
        return lock_error == EAGAIN ? 0 : repl__fail_os(err, lock_error, "lock", op->temp_path);
    }
    repl_file_info info = {.size = sizeof info};
    rc = repl__fs_stat(env, op->path, &info, err);
    bool replaces = !(op->flags & REPL_TIER_PUT_IF_ABSENT) && !strcmp(op->key, REPL__OWNER_KEY);
    if (rc == REPL_ENOTFOUND || (!rc && replaces))
        return repl__fd_truncate(&op->temp, 0, err);
    if (rc)
        return rc;
    repl__fd_close(&op->temp);
    op->result = op->flags & REPL_TIER_PUT_IF_ABSENT ? REPL_TIER_EXISTS : REPL_TIER_OK;
    rc = repl__fs_remove(env, op->temp_path, err);
    return rc ? rc : sync_parents(op);
}

static int write_some(operation *op)
{
    repl_error *err = &op->job.error;
    uint64_t stop = REPL__MIN(op->length, op->done_bytes + JOB_BYTES);
    uint8_t *chunk = repl__alloc(&op->job.env->mem, (size_t)REPL__MIN(op->length, CHUNK_BYTES));
    int rc = chunk ? 0 : repl__fail_memory(err);
    while (!rc && op->done_bytes < stop) {
        size_t length = (size_t)REPL__MIN(stop - op->done_bytes, CHUNK_BYTES);
        rc = repl_tier_request_read(op->request, op->done_bytes, chunk, length, err);
        if (!rc)
            rc = repl__fd_write(&op->temp, op->done_bytes, chunk, length, err);
        op->done_bytes += length;
    }
    repl__free(&op->job.env->mem, chunk);
    return rc;
}

/* Removes the temporary files of rivals, and only then looks whether the name is free. Of two puts
 * that overlap, at least one sees the other's file, whose rename then fails or has been done. */
static int claim_name(operation *op)
{
    const repl__env *env = op->job.env;
    repl_error *err = &op->job.error;
    char parent[REPL__PATH_BYTES];
    char rival[REPL__PATH_BYTES];
    const char *own = repl__path_name(op->temp_path);
    size_t shared = strlen(repl__path_name(op->path)) + 2;
    repl__listing listing = {0};
    repl__path_parent(parent, op->path);
    int rc = repl__fs_list(env, parent, &listing, err);
    for (size_t i = 0; !rc && i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (strlen(name) == strlen(own) && !strncmp(name, own, shared) && strcmp(name, own) != 0 &&
            !(rc = repl__path(rival, parent, err, "%s", name)))
            rc = repl__fs_remove(env, rival, err);
    }
    repl__listing_release(env, &listing);
    repl_file_info info = {.size = sizeof info};
    if (rc || !(rc = repl__fs_stat(env, op->path, &info, err)))
        return rc ? rc : REPL_EEXIST;
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

static int run_put(repl_job *job)
{
    operation *op = REPL__OWNER(job, operation, job);
    int rc = op->temp.env ? 0 : begin_put(op);
    if (!op->temp.env)
        return rc;
    if (!rc)
        rc = write_some(op);
    if (!rc && op->done_bytes < op->length)
        return 0;
    if (!rc)
        rc = repl__fd_sync(&op->temp, &job->error);
    if (!rc && op->salt)
        rc = claim_name(op);
    if (!rc)
        rc = repl__fs_rename(job->env, op->temp_path, op->path, &job->error);
    if (rc)
        repl__fs_remove(job->env, op->temp_path, NULL);
    repl__fd_close(&op->temp);
    if (op->salt && (rc == REPL_EEXIST || rc == REPL_ENOTFOUND)) {
        op->result = rc == REPL_EEXIST ? REPL_TIER_EXISTS : REPL_TIER_THROTTLED;
        rc = 0;
    }
    return rc ? rc : sync_parents(op);
}

static int run_get(repl_job *job)
{
    operation *op = REPL__OWNER(job, operation, job);
    repl__fd fd = {0};
    size_t done = 0;
    int rc = name_files(op);
    if (!rc)
        rc = repl__fd_open(&fd, job->env, op->path, 0, &job->error);
    if (rc == REPL_ENOTFOUND) {
        op->result = REPL_TIER_NOT_FOUND;
        return check_root(op);
    }
    if (!rc)
        rc =
            repl__fd_read_some(&fd, op->position, op->data, (size_t)op->length, &done, &job->error);
    repl__fd_close(&fd);
    op->done_bytes = done;
    return rc;
}

static int run_remove(repl_job *job)
{
    operation *op = REPL__OWNER(job, operation, job);
    int rc = check_root(op);
    if (rc || (rc = name_files(op)) ||
        (rc = repl__fs_remove(job->env, op->temp_path, &job->error)) ||
        (rc = repl__fs_remove(job->env, op->path, &job->error)))
        return rc;
    /* Removing a directory fails unless it is empty. */
    while (go_up(op, op->path) && strcmp(op->path, op->store->root) != 0 &&
           repl__fs_remove(job->env, op->path, NULL) == 0)
        continue;
    return repl__fs_sync_dir(job->env, op->path, &job->error);
}

static const char *key_of_path(const operation *op)
{
    const char *key = op->path + strlen(op->store->root);
    return *key == '/' ? key + 1 : key;
}

/* REPL_EEND when the page is full. */
static int list_file(operation *op)
{
    repl_error *err = &op->job.error;
    const char *key = key_of_path(op);
    const char *name = repl__path_name(op->path);
    if ((name[0] == '.' && repl__ends_with(name, ".tmp")) || strcmp(key, op->start_after) <= 0)
        return 0;
    repl_file_info info = {.size = sizeof info};
    int rc = repl__fs_stat(op->job.env, op->path, &info, err);
    if (rc)
        return rc == REPL_ENOTFOUND ? 0 : rc;
    rc = repl_tier_request_add_key(op->request, key, info.length_bytes, err);
    if (rc || ++op->listed < PAGE_KEYS)
        return rc;
    rc = repl_tier_request_set_page(op->request, key, err);
    return rc ? rc : REPL_EEND;
}

/* Orders name against the first part of resume, the rest of the last page's last key. */
static int compare_to_resume(const char *name, const char *resume)
{
    size_t length = strcspn(resume, "/");
    int order = strncmp(name, resume, length);
    return order ? order : name[length] != '\0';
}

/* NOLINTNEXTLINE(misc-no-recursion): MOST_DEPTH bounds it. */
static int list_tree(operation *op, const char *resume, int depth)
{
    const repl__env *env = op->job.env;
    repl__listing listing = {0};
    int rc = repl__fs_list(env, op->path, &listing, &op->job.error);
    /* What is listed is relied on, though its writer may have died before syncing its name. */
    if (!rc && listing.count && !op->store->read_only)
        rc = repl__fs_sync_dir(env, op->path, &op->job.error);
    if (rc == REPL_ENOTFOUND)
        rc = check_root(op);
    size_t length = strlen(op->path);
    for (size_t i = 0; !rc && i < listing.count; i++) {
        const repl__dir_entry *entry = &listing.entries[i];
        int order = compare_to_resume(entry->name, resume);
        size_t name_length = strlen(entry->name);
        if (order < 0 || length + name_length + 2 > sizeof op->path)
            continue;
        op->path[length] = '/';
        memcpy(op->path + length + 1, entry->name, name_length + 1);
        if (entry->kind == REPL_FILE_REGULAR && order > 0)
            rc = list_file(op);
        else if (entry->kind == REPL_FILE_DIRECTORY && depth < MOST_DEPTH &&
                 strcmp(entry->name, "lost+found") != 0)
            rc = list_tree(op, order == 0 && resume[name_length] ? resume + name_length + 1 : "",
                           depth + 1);
    }
    op->path[length] = '\0';
    repl__listing_release(env, &listing);
    return rc;
}

static int run_list(repl_job *job)
{
    operation *op = REPL__OWNER(job, operation, job);
    int rc = repl__path(op->path, op->store->root, &job->error, "%s", op->key);
    if (rc)
        return rc;
    op->path[strlen(op->path) - 1] = '\0';
    rc = list_tree(op, *op->page ? op->page + strlen(op->key) : "", 0);
    return rc == REPL_EEND ? 0 : rc;
}

static void finish(repl_job *job, int code)
{
    operation *op = REPL__OWNER(job, operation, job);
    repl_engine *engine = op->store->engine;
    bool unfinished = op->temp.env != NULL;
    if (unfinished && !code && !op->request->overdue) {
        repl__job_submit_as(engine, job, REPL__JOB_TIER, op->store->root, run_put, finish);
        return;
    }
    repl__fd_close(&op->temp);
    if (unfinished || code == REPL_ECANCELED)
        repl_tier_request_complete(op->request, REPL_TIER_RETRY, 0, "the job was canceled");
    else if (code)
        repl_tier_request_complete(op->request, REPL_TIER_FATAL, 0, job->error.message);
    else
        repl_tier_request_complete(op->request, op->result, op->done_bytes, NULL);
    repl__free(&engine->env.mem, op);
}

/* The job cannot run before the hook returns, so the hook may still fill it in. */
static operation *submit(const repl__directory_store *store, repl_tier_request *request,
                         const char *key, int (*run)(repl_job *))
{
    operation *op = repl__calloc(&store->engine->env.mem, 1, sizeof *op);
    if (!op) {
        repl_tier_request_complete(request, REPL_TIER_FATAL, 0, "out of memory");
        return NULL;
    }
    op->store = store;
    op->in_use = store->in_use;
    op->request = request;
    op->key = key;
    repl__job_submit_as(store->engine, &op->job, REPL__JOB_TIER, store->root, run, finish);
    /* A consumer may be waiting for it. */
    if (run == run_get)
        repl__job_put_first(store->engine, &op->job);
    return op;
}

static void put_object(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags)
{
    operation *op = submit(user, request, key, run_put);
    if (!op)
        return;
    op->length = length;
    op->flags = flags;
    if (flags & REPL_TIER_PUT_IF_ABSENT) {
        op->salt = repl__random(op->store->engine) | 1;
        repl__job_put_first(op->store->engine, &op->job);
    }
}

static void get_object(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length)
{
    operation *op = submit(user, request, key, run_get);
    if (op) {
        op->position = position;
        op->data = data;
        op->length = length;
    }
}

static void list_objects(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page)
{
    operation *op = submit(user, request, prefix, run_list);
    if (op) {
        op->start_after = start_after;
        op->page = page;
    }
}

static void remove_object(void *user, repl_tier_request *request, const char *key)
{
    submit(user, request, key, run_remove);
}

repl_tier_hooks repl__directory_hooks(repl__directory_store *store)
{
    return (repl_tier_hooks){.size = sizeof(repl_tier_hooks),
                             .flags = REPL_TIER_HOOKS_IF_ABSENT,
                             .user = store,
                             .put_object = put_object,
                             .get_object = get_object,
                             .list_objects = list_objects,
                             .remove_object = remove_object};
}
