/* Deletes all that the tier holds of a partition or a topic. The catalog goes first, so that no
 * commit is ever without its data. Running it again finishes what an earlier run left. */
#include "tier/state.h"

#define ROUND_BYTES 262144

typedef struct repl__purge {
    repl__tier_call call;
    repl__wait wait;
    bool started, listed, catalog_gone;
    repl__buffer keys; /* Each with its NUL. */
    size_t keys_done;
    char first_key[REPL__KEY_BYTES]; /* Of the round before. */
} purge;

void repl__purge_stop(purge **work)
{
    if (!*work)
        return;
    repl__call_reset(&(*work)->call);
    repl__wait_cancel(&(*work)->wait);
    repl__buffer_release(&(*work)->keys);
    repl__free((*work)->keys.mem, *work);
    *work = NULL;
}

static int note_key(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length;
    purge *work = context;
    repl__place place;
    if (strlen(key) < REPL__KEY_BYTES && repl__key_place(key, &place))
        repl__put(&work->keys, key, strlen(key) + 1);
    if (work->keys.failed)
        return repl__fail_memory(err);
    return work->keys.length < ROUND_BYTES ? 0 : REPL_EEND;
}

/* Lists some keys and deletes them. REPL_EEND if there were none. */
static int run_round(purge *work, const char *prefix, repl_error *err)
{
    if (!work->listed) {
        int rc = repl__call_list(&work->call, prefix, "", note_key, work, err);
        if (rc || !work->keys.length)
            return rc ? rc : REPL_EEND;
        const char *first = (const char *)work->keys.data;
        if (strcmp(first, work->first_key) == 0)
            return repl__fail(err, REPL_EIO, "the tier still lists \"%s\" after deleting it",
                              first);
        memcpy(work->first_key, first, strlen(first) + 1);
        work->listed = true;
    }
    while (work->keys_done < work->keys.length) {
        const char *key = (const char *)work->keys.data + work->keys_done;
        int rc = repl__call_remove(&work->call, key, err);
        if (rc)
            return rc;
        work->keys_done += strlen(key) + 1;
    }
    repl__buffer_clear(&work->keys);
    work->keys_done = 0;
    work->listed = false;
    return 0;
}

static int run_purge(repl_tier *tier, repl__place place, purge *work, repl_error *err)
{
    if (!work->started) {
        int rc = repl__access_delete(tier, &work->wait, err);
        if (rc)
            return rc == REPL_EEND ? 0 : rc;
        work->started = true;
    }
    place.layout = REPL_TIER_LAYOUT_LIBREPL;
    for (;;) {
        char prefix[REPL__KEY_BYTES];
        (work->catalog_gone ? repl__data_prefix : repl__catalog_prefix)(prefix, &place);
        int rc = run_round(work, prefix, err);
        if (rc == REPL_EEND && !work->catalog_gone)
            work->catalog_gone = true;
        else if (rc)
            return rc == REPL_EEND ? 0 : rc;
    }
}

int repl__purge_run(repl_tier *tier, const repl__place *place, repl__task *waiter, purge **work,
                    repl_error *err)
{
    if (!*work) {
        *work = repl__alloc(repl__tier_memory(tier), sizeof **work);
        if (!*work)
            return repl__fail_memory(err);
        **work = (purge){.call = repl__call_on(&tier->scheduler, REPL__LANE_WRITE, waiter),
                         .wait = {.waiter = waiter},
                         .keys = repl__buffer_on(repl__tier_memory(tier))};
    }
    int rc = run_purge(tier, *place, *work, err);
    if (rc != REPL_EAGAIN)
        repl__purge_stop(work);
    return rc;
}
