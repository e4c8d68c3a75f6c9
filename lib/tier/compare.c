/* Compares a remote segment with the local log over some offsets, and marks the segment as
 * matching, damaged or of another history. Leader epochs cannot tell: a log that is put back from a
 * copy uses them again.
 *
 * A bad result may come from a bad download, a wrong index or an expiry that has just happened, so
 * it counts only if it comes again after a new listing, with no help from the index. */
#include <inttypes.h>

#include "record/batch.h"
#include "tier/local_scan.h"
#include "tier/scan.h"

typedef enum comparison_step {
    SUM_LOCAL,
    CHECK_INDEXES,
    SEEK,
    SUM_REMOTE,
    JUDGE,
    RELIST
} comparison_step;

typedef struct repl__comparison {
    repl_tier_log *remote;
    repl__task *waiter;
    repl__remote_segment *segment;
    comparison_step step;
    bool whole; /* Of a local segment, and of the remote one's indexes; else of one batch. */
    bool repeated;
    repl__segment_info local_segment;
    repl__local_scan *local_scan;
    repl__digest local, theirs;
    uint32_t indexes_checked;
    repl__remote_scan scan;
    repl__hold hold;
    repl__wait listing_wait;
} comparison;

/* What is judged is the store as it is, not what the cache remembers of it. Nor is any of it worth
 * keeping afterwards, since the disk has the same. */
static void clear_cache(comparison *c)
{
    static const repl__object objects[] = {REPL__OBJECT_LOG, REPL__OBJECT_INDEXES,
                                           REPL__OBJECT_COMMIT};
    repl__hold_release(&c->hold);
    repl__remote_scan_pause(&c->scan);
    for (size_t i = 0; i < REPL__COUNT(objects); i++) {
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &c->remote->place, &c->segment->facts, objects[i]);
        repl__cache_forget_object(&c->remote->tier->cache, key);
    }
}

void repl__comparison_stop(comparison **work)
{
    comparison *c = *work;
    if (!c)
        return;
    *work = NULL;
    clear_cache(c);
    repl__local_scan_stop(&c->local_scan);
    repl__remote_scan_release(&c->scan);
    repl__wait_cancel(&c->listing_wait);
    repl__segment_hold(c->remote->catalog.mem, &c->segment, NULL);
    repl__free(c->remote->catalog.mem, c);
}

static void begin_download(comparison *c)
{
    clear_cache(c);
    if (c->whole && c->remote->place.layout == REPL_TIER_LAYOUT_LIBREPL)
        c->segment->has_parts = false;
    c->theirs = repl__digest_of(c->local.from, c->local.to);
    c->indexes_checked = 0;
    c->step = CHECK_INDEXES;
}

int repl__comparison_start(comparison **work, repl_tier_log *remote, repl__stretch stretch,
                           const repl__segment_info *local_segment, repl__task *waiter,
                           repl_error *err)
{
    comparison *c = repl__alloc(remote->catalog.mem, sizeof *c);
    if (!c)
        return repl__fail_memory(err);
    *c = (comparison){.remote = remote,
                      .waiter = waiter,
                      .local = repl__digest_of(stretch.start, stretch.end),
                      .scan = repl__remote_scan_on(remote, waiter),
                      .hold = repl__hold_on(&remote->tier->cache, waiter),
                      .listing_wait = {.waiter = waiter}};
    repl__segment_hold(remote->catalog.mem, &c->segment, stretch.segment);
    c->scan.reads_once = true;
    c->scan.lane = local_segment ? REPL__LANE_WRITE : REPL__LANE_CATALOG;
    if (local_segment) {
        c->whole = true;
        c->local_segment = *local_segment;
        c->scan.blocks_ahead = (uint32_t)repl__setting(remote->engine, REPL__TIER_READ_AHEAD);
    }
    *work = c;
    return 0;
}

static int sum_local_batch(comparison *c, repl_error *err)
{
    const repl__log_query query = {c->local.from, REPL_READ_APPENDED, 1, true, false};
    repl__log_range range;
    repl__buffer batch = repl__buffer_on(c->remote->catalog.mem);
    int rc = repl__log_locate(c->remote->log, &query, &range, err);
    if (!rc)
        rc = repl__log_copy(c->remote->log, &range, &batch, err);
    if (!rc && batch.length)
        repl__digest_add(&c->local, batch.data);
    repl__buffer_release(&batch);
    return rc;
}

static int sum_local(comparison *c, repl_error *err)
{
    repl_tier_log *remote = c->remote;
    int rc = c->whole ? repl__local_digest(&c->local_scan, remote->engine, remote->log,
                                           &c->local_segment, &c->local, c->waiter, err)
                      : sum_local_batch(c, err);
    if (!rc)
        begin_download(c);
    return rc;
}

static int check_indexes(comparison *c, repl_error *err)
{
    for (; c->whole && c->indexes_checked < REPL__TIER_INDEX_KINDS; c->indexes_checked++) {
        repl__cursor index;
        int rc = repl__segment_index(c->remote, c->segment, c->indexes_checked, REPL__LANE_CATALOG,
                                     &c->hold, &index, err);
        if (rc)
            return rc;
    }
    c->step = SEEK;
    return 0;
}

static int seek(comparison *c, repl_error *err)
{
    int64_t offset = c->repeated ? c->segment->facts.start : c->local.from;
    int rc = repl__remote_scan_find(&c->scan, c->segment, offset, &c->hold, err);
    if (!rc)
        c->step = SUM_REMOTE;
    return rc;
}

static int sum_remote(comparison *c, repl_error *err)
{
    int rc = 0;
    const uint8_t *batch = NULL;
    while (c->scan.least_offset < c->theirs.to &&
           !(rc = repl__remote_scan_next(&c->scan, &batch, err)))
        repl__digest_add(&c->theirs, batch);
    if (rc && rc != REPL_EEND)
        return rc;
    c->step = JUDGE;
    return 0;
}

/* REPL_EEND for a match, REPL_EEXIST for another history. Replicas compact at different times, so
 * only copies that both have every record can contradict each other. */
static int judge(comparison *c, repl_error *err)
{
    if (c->local.sum == c->theirs.sum || !repl__digest_is_dense(&c->local))
        return REPL_EEND;
    if (repl__digest_is_dense(&c->theirs))
        return REPL_EEXIST;
    if (repl__log_first_dirty_offset(c->remote->log) > 0)
        return REPL_EEND;
    return repl__fail(err, REPL_ECORRUPT,
                      "it lacks records that the log has between offsets %" PRId64 " and %" PRId64,
                      c->local.from, c->local.to - 1);
}

static int relist(comparison *c, repl_error *err)
{
    int rc = repl__list(c->remote, REPL__LIST_ALL, &c->listing_wait, err);
    if (!rc)
        begin_download(c);
    return rc;
}

static bool is_moot(const comparison *c)
{
    const repl__catalog *catalog = &c->remote->catalog;
    return repl__log_offsets_of(c->remote->log)->local_start >= c->local.to ||
           repl__catalog_get(catalog, &c->segment->facts.id) != c->segment ||
           !repl__segment_readable(catalog, c->segment);
}

static bool blames_segment(const comparison *c, int rc)
{
    return c->step != SUM_LOCAL && c->step != RELIST &&
           (rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND || rc == REPL_EEXIST);
}

static int advance(comparison *c, repl_error *err)
{
    static int (*const steps[])(comparison *, repl_error *) = {
        [SUM_LOCAL] = sum_local, [CHECK_INDEXES] = check_indexes,
        [SEEK] = seek,           [SUM_REMOTE] = sum_remote,
        [JUDGE] = judge,         [RELIST] = relist};
    while (!is_moot(c)) {
        int rc = steps[c->step](c, err);
        if (rc == REPL_EEND) {
            c->segment->matched_end = REPL__MAX(c->segment->matched_end, c->local.to);
            return 0;
        }
        if (rc && !blames_segment(c, rc))
            return rc;
        if (rc && c->repeated) {
            if (rc == REPL_EEXIST)
                c->segment->differs = true;
            else
                repl__note_damage(c->remote, c->segment, err);
            repl__catalog_changed(&c->remote->catalog);
            return 0;
        }
        if (rc) {
            c->repeated = true;
            c->step = RELIST;
        }
    }
    return 0;
}

int repl__comparison_run(comparison **work, repl_error *err)
{
    int rc = advance(*work, err);
    if (rc != REPL_EAGAIN)
        repl__comparison_stop(work);
    return rc;
}
