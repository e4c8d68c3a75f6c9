/* Answers a log's own calls, such as repl_log_read_record, for offsets that have left its disk. */
#include "tier/state.h"

static repl_tier_log *remote_of(repl__log_remote *seam)
{
    return REPL__OWNER(seam, repl_tier_log, seam);
}

static int note_wait(repl_tier_log *remote, int rc)
{
    remote->log_waits |= rc == REPL_EAGAIN;
    return rc;
}

static int read_batches(repl__log_remote *seam, int64_t offset, int64_t end_offset,
                        size_t most_bytes, repl__log_abort_fn visit, void *context,
                        repl__remote_batches *batches, repl_error *err)
{
    repl_tier_log *remote = remote_of(seam);
    repl__tier_query query = {.offset = offset,
                              .end_offset = end_offset,
                              .max_bytes = most_bytes,
                              .at_least_one = true,
                              .committed = visit != NULL};
    repl__tier_records records = {0};
    int rc = repl__tier_read(remote, &query, &records, err);
    for (size_t i = 0; !rc && visit && i < records.abort_count; i++)
        rc = visit(context, records.aborts[i].producer_id, records.aborts[i].first_offset);
    *batches = (repl__remote_batches){records.data, records.length, records.next_offset};
    return note_wait(remote, rc);
}

static int find_time(repl__log_remote *seam, int64_t timestamp, int64_t *found_offset,
                     int64_t *found_timestamp, repl_error *err)
{
    repl_tier_log *remote = remote_of(seam);
    return note_wait(remote,
                     repl__read_time(remote, timestamp, repl__lineage_of(remote).local_start,
                                     found_offset, found_timestamp, err));
}

static int greatest_time(repl__log_remote *seam, int64_t *timestamp, repl_error *err)
{
    repl_tier_log *remote = remote_of(seam);
    int rc = repl__tier_load(remote, &remote->seam_wait, err);
    if (rc)
        return note_wait(remote, rc);
    const repl__catalog *catalog = &remote->catalog;
    repl__lineage lineage = repl__lineage_of(remote);
    int64_t reach = repl__route_reach(catalog, lineage.start);
    if (reach < lineage.local_start)
        return repl__fail_hole(remote, reach, err);
    *timestamp = -1;
    for (size_t i = 0; i < catalog->route_count && catalog->route[i].start < lineage.local_start;
         i++)
        *timestamp = REPL__MAX(*timestamp, catalog->route[i].segment->facts.max_timestamp);
    return 0;
}

void repl__readers_wake(repl_tier_log *remote)
{
    repl__task_post(remote->engine, remote->wake);
    if (remote->log_waits && remote->log)
        repl__log_wake(remote->log);
    remote->log_waits = false;
}

static void wake_readers(repl__task *task)
{
    repl__readers_wake(REPL__OWNER(task, repl_tier_log, wake_readers));
}

void repl__log_reads_init(repl_tier_log *remote)
{
    remote->seam = (repl__log_remote){read_batches, find_time, greatest_time};
    remote->wake_readers.run = wake_readers;
    remote->reading_wait.waiter = remote->seam_wait.waiter = &remote->wake_readers;
}
