/* Ending a mirror's open transaction whose marker the source has compacted away. Left open, it
 * would block readers for good, or be committed by its producer's next marker.
 *
 * A cleaner removes or empties a marker only after every batch of its transaction has gone. So
 * records that may lack a marker are held back, and the open transactions' offsets are fetched
 * again. If the source still has a batch of one, it had the marker when it sent the held records.
 * If it has none, the transaction was aborted or wholly superseded. Readers of the source get
 * nothing of it either way, so the mirror aborts it. */
#include <inttypes.h>

#include "log/abort_marker.h"
#include "replica/state.h"

typedef enum batch_kind {
    NO_BATCH,
    DATA,
    COMMIT,
    ABORT,
    EMPTIED_MARKER
} batch_kind;

/* What fetched records show of one open transaction. */
typedef struct outlook {
    batch_kind next; /* Its producer's first batch among them. */
    /* The last place where its marker may have been: the emptied one, or the batch after a gap. */
    const uint8_t *place;
} outlook;

static batch_kind kind_of(const uint8_t *batch)
{
    int type;
    if (!repl__batch_is_control(batch) || repl__marker_read(batch, &type, NULL, NULL))
        return DATA;
    if (type == REPL__CONTROL_NONE)
        return EMPTIED_MARKER;
    return type == REPL__CONTROL_ABORT ? ABORT : COMMIT;
}

static outlook look_ahead(const repl__replica *replica, const uint8_t *batch, size_t length,
                          int64_t producer_id)
{
    outlook seen = {0};
    int64_t next_offset = replica->offsets->end;
    for (size_t size;
         seen.next == NO_BATCH && repl__batch_frame(batch, length, &size) == REPL__BATCH_GOOD;
         batch += size, length -= size) {
        if (repl__batch_producer_id(batch) == producer_id)
            seen.next = kind_of(batch);
        if (seen.next == EMPTIED_MARKER ||
            (repl__batch_is_v2(batch) && repl__batch_base_offset(batch) > next_offset))
            seen.place = batch;
        next_offset = repl__batch_next_offset(batch);
    }
    return seen;
}

/* One pass, which spares a log that was never compacted a pass for each transaction. */
static bool shows_compaction(const repl__replica *replica, const repl_fetch_handler_result *result)
{
    const uint8_t *batch = result->records;
    int64_t next_offset = replica->offsets->end;
    for (size_t left = result->records_length, size;
         repl__batch_frame(batch, left, &size) == REPL__BATCH_GOOD; batch += size, left -= size) {
        if (repl__batch_base_offset(batch) > next_offset || !repl__batch_count(batch))
            return true;
        next_offset = repl__batch_next_offset(batch);
    }
    return false;
}

/* A damaged header must not decide a transaction. */
static int check_batches(const repl_fetch_handler_result *result, repl_error *err)
{
    const uint8_t *batch = result->records;
    repl__batch_state state;
    for (size_t left = result->records_length, size;
         (state = repl__batch_check(batch, left, &size)) == REPL__BATCH_GOOD; left -= size)
        batch += size;
    return state == REPL__BATCH_PARTIAL
               ? 0
               : repl__fail(err, REPL_ECORRUPT, "%s", repl__batch_state_text(state));
}

void repl__marker_search_drop(repl__replica *replica)
{
    repl__marker_search *search = &replica->follow.marker_search;
    const repl_allocator *mem = &repl__replica_engine(replica)->env.mem;
    repl__buffer_release(&search->held);
    repl__free(mem, search->doubted);
    *search = (repl__marker_search){0};
}

static int list_doubted(repl__replica *replica, const repl_fetch_handler_result *result,
                        repl_error *err)
{
    repl__marker_search *search = &replica->follow.marker_search;
    for (const repl__producer *open = repl__log_producers(replica->log)->oldest_open; open;
         open = open->newer_open) {
        outlook seen = look_ahead(replica, result->records, result->records_length, open->id);
        if (seen.next == ABORT || !seen.place)
            continue;
        if (repl__grow(&repl__replica_engine(replica)->env.mem, &search->doubted,
                       &search->doubted_capacity, search->doubted_count + 1,
                       sizeof *search->doubted))
            return repl__fail_memory(err);
        search->doubted[search->doubted_count++] = *open;
    }
    return 0;
}

static int hold(repl__replica *replica, const repl_fetch_handler_result *result, repl_error *err)
{
    repl__marker_search *search = &replica->follow.marker_search;
    search->held = repl__buffer_on(&repl__replica_engine(replica)->env.mem);
    repl__put(&search->held, result->records, result->records_length);
    search->held_offset = result->fetch_offset;
    search->held_watermark = result->high_watermark;
    search->offset =
        REPL__MAX(search->doubted[0].txn_first_offset, replica->follow.leader_start_offset);
    return search->held.failed ? repl__fail_memory(err) : 0;
}

int repl__marker_search_begin(repl__replica *replica, const repl_fetch_handler_result *result,
                              repl_error *err)
{
    repl__marker_search *search = &replica->follow.marker_search;
    if (search->is_done || !repl__log_producers(replica->log)->oldest_open ||
        !shows_compaction(replica, result))
        return 0;
    int rc = check_batches(result, err);
    if (!rc && !(rc = list_doubted(replica, result, err)) && search->doubted_count)
        rc = hold(replica, result, err);
    if (rc)
        repl__marker_search_drop(replica);
    return rc;
}

/* The marker takes an emptied one's place, or else the last free offset that is early enough, which
 * leaves the earlier ones to transactions whose producers go on sooner. */
static void insert_abort(repl__replica *replica, repl__producer producer, const outlook *seen)
{
    repl__buffer *held = &replica->follow.marker_search.held;
    const uint8_t *place = seen->place;
    bool replaces = seen->next == EMPTIED_MARKER;
    size_t at = (size_t)(place - held->data);
    size_t replaced_bytes = replaces ? repl__batch_size(place) : 0;
    size_t rest_bytes = held->length - at - replaced_bytes;
    int64_t offset = repl__batch_base_offset(place) - (replaces ? 0 : 1);
    if (replaces)
        producer.epoch = repl__batch_producer_epoch(place);
    uint8_t marker[REPL__MARKER_BYTES];
    repl__log_draft_abort(replica->log, &producer, offset, marker);
    repl__batch_stamp(marker, offset, repl__batch_leader_epoch(place));
    if (!repl__buffer_extend(held, sizeof marker))
        return;
    memmove(held->data + at + sizeof marker, held->data + at + replaced_bytes, rest_bytes);
    memcpy(held->data + at, marker, sizeof marker);
    held->length -= replaced_bytes;
}

static void abort_doubted(repl__replica *replica, batch_kind next)
{
    const repl__marker_search *search = &replica->follow.marker_search;
    for (size_t i = 0; i < search->doubted_count; i++) {
        const repl__producer *producer = &search->doubted[i];
        outlook seen = look_ahead(replica, search->held.data, search->held.length, producer->id);
        if (seen.next != next)
            continue;
        if (seen.place)
            insert_abort(replica, *producer, &seen);
        repl__replica_say(replica, REPL_LEVEL_WARNING,
                          "the source no longer has the transaction that producer %" PRId64
                          " began at offset %" PRId64 "; %s",
                          producer->id, producer->txn_first_offset,
                          seen.place
                              ? "aborting it"
                              : "no offset is free to abort it, so the producer's next marker "
                                "decides it");
    }
}

static void finish(repl__replica *replica)
{
    repl__marker_search *search = &replica->follow.marker_search;
    /* Each marker that is gone has left an offset free. If those are too few, some of the
     * transactions still have theirs, so the ones that most likely do come last. */
    static const batch_kind order[] = {EMPTIED_MARKER, DATA, NO_BATCH, COMMIT};
    for (size_t i = 0; i < REPL__COUNT(order); i++)
        abort_doubted(replica, order[i]);
    repl__buffer held = search->held;
    const repl_fetch_handler_result result = {.size = sizeof result,
                                              .fetch_offset = search->held_offset,
                                              .high_watermark = search->held_watermark,
                                              .records = held.data,
                                              .records_length = held.length};
    search->held = (repl__buffer){0};
    repl__marker_search_drop(replica);
    repl_error cause = REPL__ERROR_INIT;
    search->is_done = true;
    if (held.failed)
        repl__follower_proceed(replica, repl__fail_memory(&cause), &cause);
    else
        repl__follower_take_records(replica, &result);
    search->is_done = false;
    repl__buffer_release(&held);
}

/* Even a batch that compaction has emptied keeps its transaction's marker. */
static void clear_doubt(repl__marker_search *search, const uint8_t *batch)
{
    for (size_t i = 0; i < search->doubted_count; i++) {
        repl__producer *producer = &search->doubted[i];
        if (producer->id == repl__batch_producer_id(batch) &&
            producer->txn_first_offset <= repl__batch_last_offset(batch)) {
            *producer = search->doubted[--search->doubted_count];
            return;
        }
    }
}

void repl__marker_search_take_result(repl__replica *replica,
                                     const repl_fetch_handler_result *result)
{
    repl__marker_search *search = &replica->follow.marker_search;
    repl_error cause = REPL__ERROR_INIT;
    if (result->kafka_code || check_batches(result, &cause)) {
        repl__marker_search_drop(replica);
        if (result->kafka_code)
            repl__follower_refused(replica, result->kafka_code);
        else
            repl__follower_proceed(replica, cause.code, &cause);
        return;
    }
    int64_t end = replica->offsets->end;
    const uint8_t *batch = result->records;
    for (size_t left = result->records_length, size;
         repl__batch_frame(batch, left, &size) == REPL__BATCH_GOOD; batch += size, left -= size) {
        if (repl__batch_base_offset(batch) < end)
            clear_doubt(search, batch);
        search->offset = REPL__MAX(search->offset, repl__batch_next_offset(batch));
    }
    if (search->doubted_count && search->offset < end)
        repl__follower_proceed(replica, 0, NULL);
    else
        finish(replica);
}
