/* Producer ids for a hosted node. repl.producer.ids holds a number that every id
 * given so far lies below; it is raised by a block before any id of that block is given. */
#include "log/producers.h"
#include "log/sealed_file.h"
#include "store/state.h"

#define IDS_FILE "repl.producer.ids"
#define FILE_BYTES (REPL__SEAL_BYTES + sizeof(int64_t))
/* A node uses one id in 4096 (see broker/producer_ids.c), so a block serves 1024 producers. */
#define BLOCK_IDS ((int64_t)1 << 22)
/* Clients may store any id that they like; ones this high would leave no room above them. */
#define MOST_ID ((int64_t)1 << 62)
/* After the file is lost, ids restart here, far above what counting could have reached. */
#define IDS_AFTER_DAMAGE ((int64_t)1 << 48)

int repl__producer_id_limit_read(repl_job *job, const char *dir, int64_t *limit)
{
    *limit = 0;
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, dir, &job->error, IDS_FILE);
    if (rc)
        return rc;
    repl__buffer content = repl__buffer_on(&job->env->mem);
    rc = repl__fs_read_file(job->env, path, FILE_BYTES, &content, &job->error);
    repl__cursor body;
    if (!rc && content.length == FILE_BYTES && repl__unseal(content.data, FILE_BYTES, &body)) {
        *limit = repl__take_i64(&body);
    } else if (!rc || rc == REPL_ELIMIT) {
        repl__job_say(job, REPL_LEVEL_WARNING, "%s is damaged; producer ids skip far ahead", path);
        *limit = IDS_AFTER_DAMAGE;
    }
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND || rc == REPL_ELIMIT ? 0 : rc;
}

static int run_reserve(repl_job *job)
{
    const repl__store_producer_ids *ids = REPL__OWNER(job, repl__store_producer_ids, job);
    uint8_t content[FILE_BYTES];
    repl__store_i64(content + REPL__SEAL_BYTES, ids->block_start + BLOCK_IDS);
    repl__seal(content, sizeof content);
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, ids->path, &job->error, IDS_FILE);
    return rc ? rc : repl__fs_replace_file(job->env, path, content, sizeof content, &job->error);
}

static void finish_reserve(repl_job *job, int code)
{
    repl_store *store = REPL__OWNER(job, repl_store, producer_ids.job);
    repl__store_producer_ids *ids = &store->producer_ids;
    ids->busy = false;
    ids->code = code;
    if (!code) {
        ids->next = ids->block_start;
        ids->limit = ids->block_start + BLOCK_IDS;
    }
    repl__store_notify(store);
    repl__store_job_ended(store);
}

static int64_t first_id_above_logs(const repl_store *store)
{
    int64_t greatest = -1;
    for (size_t i = 0; i < store->entry_count; i++) {
        const repl__store_entry *entry = store->entries[i];
        int64_t id = entry->loaded ? repl__log_producers(entry->log)->greatest_id : -1;
        if (id < MOST_ID)
            greatest = REPL__MAX(greatest, id);
    }
    return greatest + 1;
}

int64_t repl__store_producer_id_floor(const repl_store *store)
{
    return REPL__MAX(REPL__MIN(store->producer_ids.limit, MOST_ID), first_id_above_logs(store));
}

int repl__store_next_producer_id(repl_store *store, int64_t least, int64_t *id, repl_error *err)
{
    repl__store_producer_ids *ids = &store->producer_ids;
    int rc = repl__store_check_writable(store, err);
    if (rc)
        return rc;
    int64_t next = REPL__MAX(ids->next, least);
    if (next < ids->limit && !ids->busy) {
        *id = next;
        ids->next = next + 1;
        return 0;
    }
    if (ids->code) {
        ids->code = 0;
        return repl__error_copy(err, &ids->job.error);
    }
    if (next > INT64_MAX - BLOCK_IDS)
        return repl__fail(err, REPL_ELIMIT, "%s has no producer id left", store->path);
    if (!ids->busy) {
        int64_t above_logs = first_id_above_logs(store);
        ids->block_start = REPL__MAX(next, above_logs);
        ids->busy = true;
        repl__store_submit(store, &ids->job, run_reserve, finish_reserve);
    }
    return repl__fail(err, REPL_EAGAIN, "producer ids are being reserved");
}
