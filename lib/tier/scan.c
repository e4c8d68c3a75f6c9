#include "tier/scan.h"

#include "record/batch.h"

#define OFFSET_ENTRY_BYTES 8

repl__remote_scan repl__remote_scan_on(repl_tier_log *remote, repl__task *waiter)
{
    return (repl__remote_scan){.remote = remote,
                               .lane = REPL__LANE_READ,
                               .hold = repl__hold_on(&remote->tier->cache, waiter),
                               .joined = repl__buffer_on(repl__tier_memory(remote->tier))};
}

void repl__remote_scan_pause(repl__remote_scan *scan)
{
    (scan->reads_once ? repl__hold_forget : repl__hold_release)(&scan->hold);
    scan->block_length = 0;
}

void repl__remote_scan_seek(repl__remote_scan *scan, repl__remote_segment *segment,
                            uint64_t position)
{
    repl__remote_scan_pause(scan);
    repl__segment_hold(scan->joined.mem, &scan->segment, segment);
    repl__buffer_clear(&scan->joined);
    scan->position = position;
    scan->least_offset = segment ? segment->facts.start : 0;
}

size_t repl__index_entries_below(const repl__cursor *index, size_t entry_bytes, size_t key_at,
                                 int64_t key)
{
    size_t low = 0;
    size_t high = repl__cursor_left(index) / entry_bytes;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const uint8_t *field = index->at + middle * entry_bytes + key_at;
        if ((entry_bytes == OFFSET_ENTRY_BYTES ? repl__load_i32(field) : repl__load_i64(field)) <
            key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int repl__remote_scan_find(repl__remote_scan *scan, repl__remote_segment *segment, int64_t offset,
                           repl__hold *index_hold, repl_error *err)
{
    int64_t relative = offset - segment->facts.start;
    repl__cursor index = repl__cursor_over(NULL, 0);
    int rc = relative > 0 ? repl__segment_index(scan->remote, segment, REPL_TIER_INDEX_OFFSETS,
                                                scan->lane, index_hold, &index, err)
                          : 0;
    if (rc)
        return rc;
    size_t count = repl__index_entries_below(&index, OFFSET_ENTRY_BYTES, 0, relative + 1);
    uint32_t position = count ? repl__load_u32(index.at + count * OFFSET_ENTRY_BYTES - 4) : 0;
    scan->indexed_offset =
        segment->facts.start +
        (count ? repl__load_u32(index.at + (count - 1) * OFFSET_ENTRY_BYTES) : 0);
    repl__hold_release(index_hold);
    repl__remote_scan_seek(scan, segment, position);
    return 0;
}

void repl__remote_scan_release(repl__remote_scan *scan)
{
    repl__remote_scan_seek(scan, NULL, 0);
    repl__buffer_release(&scan->joined);
}

static repl__range block_at(const repl__remote_scan *scan, const repl__remote_segment *segment,
                            uint64_t position, char *key)
{
    const repl_tier_log *remote = scan->remote;
    uint64_t block_bytes = (uint64_t)repl__setting(remote->engine, REPL__TIER_BLOCK_BYTES);
    uint64_t start = position - position % block_bytes;
    repl__object_key(key, &remote->place, &segment->facts, REPL__OBJECT_LOG);
    return (repl__range){key, start,
                         (size_t)REPL__MIN(block_bytes, segment->facts.length_bytes - start),
                         scan->lane};
}

/* Goes on into the segments that follow, as long as the local log lacks them. */
static void read_ahead(const repl__remote_scan *scan, uint64_t position)
{
    repl_tier_log *remote = scan->remote;
    const repl__remote_segment *segment = scan->segment;
    for (uint32_t left = scan->blocks_ahead; left; left--) {
        if (position >= segment->facts.length_bytes) {
            const repl__stretch *next = repl__route_from(&remote->catalog, segment->facts.end);
            if (!next || next->segment->facts.start != segment->facts.end ||
                !next->segment->facts.length_bytes ||
                (remote->log && next->start >= repl__log_offsets_of(remote->log)->local_start))
                return;
            segment = next->segment;
            position = 0;
        }
        char key[REPL__KEY_BYTES];
        repl__range range = block_at(scan, segment, position, key);
        repl__cache_read_ahead(&remote->tier->cache, &range);
        position = range.position + range.length;
    }
}

/* A restore reads each block once, and filling the cache with them costs a third of its CPU. The
 * block that it leaves stays, since it may seek back to a batch that begins there. */
static void forget_behind(const repl__remote_scan *scan)
{
    if (!scan->remote->salvage || !scan->block_position)
        return;
    char key[REPL__KEY_BYTES];
    repl__range range = block_at(scan, scan->segment, scan->block_position - 1, key);
    repl__cache_forget(&scan->remote->tier->cache, &range);
}

/* Lends the bytes from position to the end of its block. */
static int bytes_at(repl__remote_scan *scan, uint64_t position, repl__cursor *bytes,
                    repl_error *err)
{
    if (position < scan->block_position || position >= scan->block_position + scan->block_length) {
        char key[REPL__KEY_BYTES];
        repl__range range = block_at(scan, scan->segment, position, key);
        if (scan->block_length) {
            repl__remote_scan_pause(scan);
            forget_behind(scan);
        }
        int rc = repl__hold_range(&scan->hold, &range, &scan->block, err);
        if (!rc || rc == REPL_EAGAIN)
            read_ahead(scan, range.position + range.length);
        if (rc)
            return rc;
        scan->block_position = range.position;
        scan->block_length = range.length;
    }
    size_t skipped = (size_t)(position - scan->block_position);
    *bytes = repl__cursor_over(scan->block + skipped, (size_t)scan->block_length - skipped);
    return 0;
}

static int fail_batch(repl__remote_scan *scan, size_t length, const char *cause, repl_error *err)
{
    uint64_t end = REPL__MIN(scan->position + length, scan->segment->facts.length_bytes);
    char key[REPL__KEY_BYTES];
    repl__remote_scan_pause(scan);
    repl__buffer_clear(&scan->joined);
    for (uint64_t position = scan->position; position < end;) {
        repl__range range = block_at(scan, scan->segment, position, key);
        repl__cache_forget(&scan->remote->tier->cache, &range);
        position = range.position + range.length;
    }
    repl__object_key(key, &scan->remote->place, &scan->segment->facts, REPL__OBJECT_LOG);
    return repl__fail_at(err, REPL_ECORRUPT, key, (int64_t)scan->position, -1, "in the tier, %s",
                         cause);
}

/* Finds the bytes of the next batch: in one block, or else copied together. */
static int gather(repl__remote_scan *scan, const uint8_t **batch, size_t *size, repl_error *err)
{
    repl__buffer *joined = &scan->joined;
    for (;;) {
        *batch = repl__cursor_over(joined->data, joined->length).at;
        if (repl__batch_frame(*batch, joined->length, size) != REPL__BATCH_PARTIAL)
            return 0;
        if (scan->position + *size > scan->segment->facts.length_bytes)
            return fail_batch(scan, REPL__BATCH_FRAME_BYTES, "a batch runs past the segment's end",
                              err);
        repl__cursor bytes;
        int rc = bytes_at(scan, scan->position + joined->length, &bytes, err);
        if (rc)
            return rc;
        size_t available = repl__cursor_left(&bytes);
        size_t missing = *size - joined->length;
        *batch = bytes.at;
        if (!joined->length && repl__batch_frame(*batch, available, size) != REPL__BATCH_PARTIAL)
            return 0;
        repl__put(joined, bytes.at, REPL__MIN(missing, available));
        if (joined->failed)
            return repl__fail_memory(err);
    }
}

/* A batch that skips offsets which the next one has was not stored with those offsets. The next
 * one is looked at only if its block is in hand. */
static bool overtakes_next(const repl__remote_scan *scan, const uint8_t *batch, size_t size)
{
    uint64_t next = scan->position + size;
    return repl__batch_base_offset(batch) > scan->least_offset && next >= scan->block_position &&
           next + sizeof(int64_t) <= scan->block_position + scan->block_length &&
           repl__load_i64(scan->block + (next - scan->block_position)) <
               repl__batch_next_offset(batch);
}

int repl__remote_scan_next(repl__remote_scan *scan, const uint8_t **batch, repl_error *err)
{
    const repl__facts *facts = &scan->segment->facts;
    if (scan->position >= facts->length_bytes)
        return REPL_EEND;
    size_t size = 0;
    int rc = gather(scan, batch, &size, err);
    if (rc)
        return rc;
    /* gather stops as soon as the framing is wrong, so only a good frame has all its bytes. */
    repl__batch_state state = repl__batch_frame(*batch, REPL__BATCH_FRAME_BYTES, &size);
    if (state == REPL__BATCH_PARTIAL)
        state = repl__batch_check(*batch, size, &size);
    if (state != REPL__BATCH_GOOD)
        return fail_batch(scan, size, repl__batch_state_text(state), err);
    /* No CRC covers these fields. */
    if (repl__batch_base_offset(*batch) < scan->least_offset ||
        repl__batch_next_offset(*batch) > facts->end ||
        repl__batch_leader_epoch(*batch) > facts->last_epoch || overtakes_next(scan, *batch, size))
        return fail_batch(scan, size, "a batch's offset or epoch does not fit the segment", err);
    scan->least_offset = repl__batch_next_offset(*batch);
    scan->position += size;
    repl__buffer_clear(&scan->joined);
    return 0;
}
