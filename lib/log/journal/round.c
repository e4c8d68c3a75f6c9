#include "log/journal/round.h"

/* The buffer of one large round is not kept for small ones. */
#define KEPT_BUFFER_BYTES (256 << 10)
#define KEPT_BUFFER_RATIO 16

static int copy_entries(repl__round *round, repl_error *err)
{
    size_t length = (size_t)(round->padded_end - round->position);
    if (round->bytes.capacity > REPL__MAX(KEPT_BUFFER_BYTES, KEPT_BUFFER_RATIO * length))
        repl__buffer_release(&round->bytes);
    repl__buffer_clear(&round->bytes);
    uint8_t *data = repl__buffer_extend(&round->bytes, length);
    if (!data)
        return repl__fail_memory(err);
    uint8_t *at = data + REPL__JOURNAL_ROUND_HEADER_BYTES;
    for (size_t i = 0; i < round->count; i++) {
        const repl__round_item *item = &round->items[i];
        repl__journal_entry_store(at, &item->entry);
        at += REPL__JOURNAL_ENTRY_HEADER_BYTES;
        int rc = repl__fd_read(&item->fd, item->entry.position, at, item->entry.length, err);
        if (rc)
            return rc;
        at += item->entry.length;
    }
    memset(at, 0, length - round->length);
    repl__journal_seal_round(data, round->length, round->generation);
    return 0;
}

static int open_file(repl__round *round, repl_error *err)
{
    if (round->fd.env && round->open_file == round->file)
        return 0;
    repl__fd_close(&round->fd);
    round->open_file = round->file;
    int rc = repl__journal_path(round->path, round->data_dir, round->file, err);
    return rc ? rc
              : repl__fd_open(&round->fd, round->job.env, round->path,
                              REPL_OPEN_WRITE | REPL_OPEN_CREATE, err);
}

int repl__round_run(repl_job *job)
{
    repl__round *round = REPL__OWNER(job, repl__round, job);
    repl_error *err = &job->error;
    round->bytes.mem = &job->env->mem;
    int rc = copy_entries(round, err);
    if (!rc)
        rc = open_file(round, err);
    if (!rc)
        rc = repl__fd_write(&round->fd, round->position, round->bytes.data, round->bytes.length,
                            err);
    if (!rc)
        rc = repl__fd_sync(&round->fd, err);
    if (!rc && round->syncs_dir)
        rc = repl__fs_sync_dir(job->env, round->data_dir, err);
    return rc;
}

void repl__round_free(repl__round *round, const repl_allocator *mem)
{
    if (!round)
        return;
    repl__fd_close(&round->fd);
    repl__free(mem, round->bytes.data);
    repl__free(mem, round->items);
    repl__free(mem, round);
}
