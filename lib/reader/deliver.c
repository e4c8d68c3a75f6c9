/* From a partition's buffer to the host, strictly in order: one batch ends before the next starts.
 */
#include "reader/state.h"

typedef repl__read_partition part;

static int start_delivery(part *partition, repl_error *err)
{
    repl_reader *reader = partition->reader;
    reader->delivering = partition;
    reader->delivery_start = partition->position;
    reader->walking = false;
    size_t size = 0;
    if (repl__batch_frame(partition->buffer.data, partition->buffer.length, &size) ==
        REPL__BATCH_PARTIAL)
        return repl__fail_at(err, REPL_EPROTOCOL, NULL, -1, partition->position,
                             "the server sent %zu bytes but no whole batch",
                             partition->buffer.length);
    repl__aborted_clear(&reader->aborted);
    for (size_t i = 0; i < partition->aborted.count; i++) {
        const repl_fetch_aborted *aborted = &partition->aborted.items[i];
        if (repl__aborted_add(&reader->aborted, aborted->producer_id, aborted->first_offset))
            return repl__fail_memory(err);
    }
    return 0;
}

/* The header, not the last record, says where a batch ends: compaction may have taken its tail. */
static void pass_batch(part *partition)
{
    const uint8_t *batch = partition->buffer.data;
    if (repl__batch_next_offset(batch) > partition->position) {
        partition->position = repl__batch_next_offset(batch);
        partition->position_epoch = repl__batch_leader_epoch(batch);
    }
    partition->buffer.data += repl__batch_size(batch);
    partition->buffer.length -= repl__batch_size(batch);
    partition->reader->walking = false;
}

/* Finds the next batch that may hold records for the host. */
static int start_batch(part *partition, repl_error *err)
{
    repl_reader *reader = partition->reader;
    for (;; pass_batch(partition)) {
        const uint8_t *batch = partition->buffer.data;
        size_t size = 0;
        repl__batch_state state = repl__batch_check(batch, partition->buffer.length, &size);
        if (state == REPL__BATCH_PARTIAL)
            return REPL_EEND;
        if (state != REPL__BATCH_GOOD)
            return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, partition->position, "%s",
                                 repl__batch_state_text(state));
        bool aborted = false;
        int rc = reader->flags & REPL_READER_COMMITTED
                     ? repl__aborted_check(&reader->aborted, batch, &aborted, err)
                     : 0;
        if (rc)
            return rc;
        if (!aborted && !repl__batch_is_control(batch) &&
            repl__batch_last_offset(batch) >= partition->position) {
            reader->walking = true;
            return repl__walk_start(&reader->walk, &reader->codecs, batch, err);
        }
    }
}

int repl__reader_take(part *partition, repl_record *record, repl_error *err)
{
    repl_reader *reader = partition->reader;
    int rc = reader->delivering == partition ? 0 : start_delivery(partition, err);
    while (!rc) {
        if (!reader->walking && (rc = start_batch(partition, err)))
            break;
        repl__record found;
        rc = repl__walk_next(&reader->walk, &found, err);
        if (rc == REPL_EEND) {
            pass_batch(partition);
            rc = 0;
        } else if (!rc && found.offset >= partition->position) {
            const uint8_t *batch = partition->buffer.data;
            rc = repl__record_export(&found, repl__batch_flags(batch), &reader->headers, record,
                                     err);
            if (rc)
                break;
            partition->position = found.offset + 1;
            partition->position_epoch = repl__batch_leader_epoch(batch);
            return 0;
        }
    }
    return rc;
}
