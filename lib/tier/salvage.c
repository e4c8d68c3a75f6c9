/* Sound segments are read as any reader reads them. One that fails is downloaded again without the
 * cache, which takes only whole blocks, and searched for the batches that are still good. */
#include "tier/salvage.h"

#include <inttypes.h>

#include "record/batch.h"
#include "tier/state.h"

#define STEP_BYTES ((size_t)4 << 20)

typedef enum salvage_step {
    READ,
    FETCH_ABORTS,
    SEARCH,
    LIST_DATA,
    /* One listing may miss both an upload's intent and the commit that replaces it. */
    RELIST,
    RELIST_AGAIN,
    DONE
} salvage_step;

typedef struct repl__salvage {
    repl_tier_log *remote;
    salvage_step step;
    repl__salvage_plan plan;
    int64_t end;
    int64_t offset; /* All below it has been given. */
    repl__salvaged piece;
    size_t losses;
    int64_t first_lost;
    repl_error first_loss;
    int64_t skipped_count, first_skipped; /* Offsets that sound segments have no batch for. */
    repl__tier_call call;
    repl__hold hold;
    repl__wait wait;

    /* The segment that is searched. */
    repl__remote_segment *segment;
    int64_t stretch_end;
    int64_t least_offset; /* That its next batch may have. */
    repl__buffer window;
    uint64_t window_position, position;
    bool at_object_end;
    repl_error cause; /* Set from the first bad byte to the next good batch. */

    bool has_uncommitted;
    repl__facts uncommitted; /* Data past the end that no marker accounts for. */
} salvage;

repl_engine *repl__tier_engine(const repl_tier_log *remote)
{
    return remote->engine;
}

int repl__tier_contents_of(repl_tier_log *remote, repl__tier_contents *contents, repl_error *err)
{
    int rc = repl__tier_load(remote, &remote->public_wait, err);
    if (rc)
        return rc;
    repl__lineage lineage = repl__lineage_of(remote);
    *contents = (repl__tier_contents){&remote->place.name.topic_id, remote->log, lineage.epochs,
                                      lineage.start, repl__tier_end(remote)};
    return 0;
}

int repl__salvage_start(repl_tier_log *remote, const repl__salvage_plan *plan, repl_error *err)
{
    const repl_allocator *mem = remote->catalog.mem;
    if (!(remote->salvage = repl__alloc(mem, sizeof *remote->salvage)))
        return repl__fail_memory(err);
    *remote->salvage =
        (salvage){.remote = remote,
                  .plan = *plan,
                  .offset = plan->offset,
                  .first_lost = INT64_MAX,
                  .end = repl__tier_end(remote),
                  .piece = {.batches = repl__buffer_on(mem), .aborts = repl__buffer_on(mem)},
                  .call = repl__call_on(&remote->tier->scheduler, REPL__LANE_READ, remote->wake),
                  .hold = repl__hold_on(&remote->tier->cache, remote->wake),
                  .wait = {.waiter = remote->wake},
                  .window = repl__buffer_on(mem),
                  .cause = REPL__ERROR_INIT};
    return 0;
}

const repl__salvage_plan *repl__salvage_of(const repl_tier_log *remote)
{
    return remote->salvage ? &remote->salvage->plan : NULL;
}

void repl__salvage_stop(repl_tier_log *remote)
{
    salvage *work = remote->salvage;
    if (!work)
        return;
    remote->salvage = NULL;
    repl__call_reset(&work->call);
    repl__hold_release(&work->hold);
    repl__wait_cancel(&work->wait);
    repl__segment_hold(remote->catalog.mem, &work->segment, NULL);
    repl__buffer_release(&work->piece.batches);
    repl__buffer_release(&work->piece.aborts);
    repl__buffer_release(&work->window);
    repl__free(remote->catalog.mem, work);
}

static void report(salvage *work)
{
    const repl_tier_partition *name = &work->remote->place.name;
    if (work->losses++)
        repl__say(work->remote->engine, REPL_LEVEL_ERROR, "%s-%" PRId32 ": %s", name->topic,
                  name->partition, work->cause.message);
    else
        work->first_loss = work->cause;
    work->cause = REPL__ERROR_INIT;
}

static void lose_until(salvage *work, int64_t offset)
{
    work->first_lost = REPL__MIN(work->first_lost, work->offset);
    work->piece.lost_start = work->offset;
    work->piece.lost_end = work->offset = offset;
    report(work);
}

static void note_skipped(salvage *work, int64_t first, int64_t end)
{
    if (end <= first)
        return;
    if (!work->skipped_count)
        work->first_skipped = first;
    work->skipped_count += end - first;
}

/* Moves the offset past the piece, whose batches have been checked. */
static void pass_sound_batches(salvage *work, int64_t next_offset)
{
    const repl__buffer *batches = &work->piece.batches;
    size_t size = 0;
    for (size_t at = 0; at < batches->length; at += size) {
        const uint8_t *batch = batches->data + at;
        if (repl__batch_frame(batch, batches->length - at, &size) != REPL__BATCH_GOOD)
            break;
        note_skipped(work, work->offset, repl__batch_base_offset(batch));
        work->offset = repl__batch_next_offset(batch);
    }
    note_skipped(work, work->offset, next_offset);
    work->offset = next_offset;
}

/* Nothing in the tier tells compaction from a loss that a repair accepted, so this is no damage. */
static void report_skipped(const salvage *work)
{
    const repl_tier_partition *name = &work->remote->place.name;
    if (work->skipped_count)
        repl__say(work->remote->engine, REPL_LEVEL_WARNING,
                  "%s-%" PRId32 ": %" PRId64 " offsets, the first of them %" PRId64
                  ", have no record: they were compacted away or lost before the tier got its copy",
                  name->topic, name->partition, work->skipped_count, work->first_skipped);
}

static int read_sound(salvage *work, repl_error *err)
{
    repl_tier_log *remote = work->remote;
    if (work->offset >= work->end) {
        report_skipped(work);
        work->step =
            remote->place.layout == REPL_TIER_LAYOUT_LIBREPL && !remote->log ? LIST_DATA : DONE;
        return 0;
    }
    int rc = repl__route(remote, err);
    if (rc)
        return rc;
    const repl__stretch *found = repl__route_from(&remote->catalog, work->offset);
    if (!found || found->start > work->offset) {
        (void)repl__fail_hole(remote, work->offset, &work->cause);
        work->piece.knows_aborts = false;
        lose_until(work, found ? found->start : work->end);
        return 0;
    }
    if (work->segment && work->segment != found->segment) {
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &remote->place, &work->segment->facts, REPL__OBJECT_LOG);
        repl__cache_forget_object(&remote->tier->cache, key);
    }
    work->stretch_end = found->end;
    repl__segment_hold(remote->catalog.mem, &work->segment, found->segment);
    repl__tier_query query = {.offset = work->offset,
                              .end_offset = INT64_MAX,
                              .max_bytes = STEP_BYTES,
                              .at_least_one = true};
    repl__tier_records records;
    rc = repl__read_into(remote, &query, &records, &work->piece.batches, err);
    if (!rc)
        pass_sound_batches(work, records.next_offset);
    if (rc != REPL_ECORRUPT)
        return rc;
    repl__buffer_clear(&work->window);
    work->window_position = work->position = 0;
    work->least_offset = work->segment->facts.start;
    work->at_object_end = false;
    work->step = FETCH_ABORTS;
    return 0;
}

static int fetch_aborts(salvage *work, repl_error *err)
{
    repl__cursor index = repl__cursor_over(NULL, 0);
    int rc = work->segment->facts.has_aborts
                 ? repl__segment_index(work->remote, work->segment, REPL_TIER_INDEX_ABORTS,
                                       REPL__LANE_READ, &work->hold, &index, err)
                 : 0;
    if (rc && rc != REPL_ECORRUPT && rc != REPL_ENOTFOUND)
        return rc;
    work->piece.knows_aborts = !rc;
    repl__buffer_clear(&work->piece.aborts);
    if (!rc)
        repl__put(&work->piece.aborts, index.at, repl__cursor_left(&index));
    repl__hold_release(&work->hold);
    work->step = SEARCH;
    return work->piece.aborts.failed ? repl__fail_memory(err) : 0;
}

/* Has the window reach that many bytes past the position, unless the object ends first. */
static int need(salvage *work, uint64_t length, repl_error *err)
{
    uint64_t size = work->segment->facts.length_bytes;
    for (;;) {
        uint64_t held_end = work->window_position + work->window.length;
        if (work->at_object_end || held_end >= REPL__MIN(work->position + length, size))
            return 0;
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &work->remote->place, &work->segment->facts, REPL__OBJECT_LOG);
        size_t wanted = (size_t)REPL__MIN(STEP_BYTES, size - held_end);
        repl__buffer more = repl__buffer_on(work->window.mem);
        int rc = repl__call_get_some(&work->call, key, held_end, wanted, &more, err);
        if (rc && rc != REPL_ENOTFOUND)
            return rc;
        work->at_object_end = more.length < wanted;
        repl__buffer_drop(&work->window, (size_t)(work->position - work->window_position));
        work->window_position = work->position;
        repl__put(&work->window, more.data, more.length);
        repl__buffer_release(&more);
        if (work->window.failed)
            return repl__fail_memory(err);
    }
}

static repl__cursor window_at(const salvage *work, uint64_t position)
{
    size_t at = (size_t)REPL__MIN(position - work->window_position, work->window.length);
    return work->window.length ? repl__cursor_over(work->window.data + at, work->window.length - at)
                               : repl__cursor_over(NULL, 0);
}

/* The size of what starts there, if its header could be that of one of the segment's batches. */
static size_t likely_batch(const salvage *work, uint64_t position)
{
    const repl__facts *facts = &work->segment->facts;
    repl__cursor in = window_at(work, position);
    size_t size = 0;
    size_t held = repl__cursor_left(&in);
    if (held < REPL__BATCH_FRAME_BYTES ||
        repl__batch_frame(in.at, held, &size) > REPL__BATCH_PARTIAL ||
        size > facts->length_bytes - position)
        return 0;
    int64_t base = repl__batch_base_offset(in.at);
    bool fits = base >= work->least_offset && base < facts->end &&
                repl__batch_leader_epoch(in.at) <= facts->last_epoch;
    return fits ? size : 0;
}

/* What is wrong with the bytes at the position, or NULL. */
static const char *fault_of(const salvage *work, size_t size)
{
    repl__cursor in = window_at(work, work->position);
    if (work->at_object_end && repl__cursor_left(&in) < REPL__MAX(size, REPL__BATCH_FRAME_BYTES))
        return work->window_position + work->window.length ? "the object is cut short"
                                                           : "the object is missing or empty";
    if (!size)
        return "the batch's header is damaged";
    repl__batch_state state = repl__batch_check(in.at, size, &size);
    if (state != REPL__BATCH_GOOD)
        return repl__batch_state_text(state);
    int64_t next_offset = repl__batch_next_offset(in.at);
    bool overtakes = repl__batch_base_offset(in.at) > work->least_offset &&
                     likely_batch(work, work->position + size) &&
                     repl__batch_base_offset(in.at + size) < next_offset;
    return overtakes || next_offset > work->segment->facts.end ? "the batch's offset is damaged"
                                                               : NULL;
}

static void pass_bad_bytes(salvage *work, size_t size, const char *fault)
{
    if (!work->cause.code) {
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &work->remote->place, &work->segment->facts, REPL__OBJECT_LOG);
        (void)repl__fail_at(&work->cause, REPL_ECORRUPT, key, (int64_t)work->position, -1, "%s",
                            fault);
    }
    /* A record may hold anything, so the batch's length is believed if another batch follows. */
    work->position += size && likely_batch(work, work->position + size) ? size : 1;
}

/* Returns whether the bad bytes that end here held offsets that are still wanted. */
static bool end_bad_bytes(salvage *work, int64_t offset)
{
    offset = REPL__MIN(offset, work->stretch_end);
    if (!work->cause.code || offset <= work->offset) {
        work->cause = REPL__ERROR_INIT;
        return false;
    }
    repl__error_prefix(&work->cause, "offsets %" PRId64 " to %" PRId64 " are lost", work->offset,
                       offset - 1);
    lose_until(work, offset);
    return true;
}

static int search(salvage *work, repl_error *err)
{
    repl__buffer *batches = &work->piece.batches;
    while (work->position < work->segment->facts.length_bytes && work->offset < work->stretch_end) {
        int rc = need(work, REPL__BATCH_FRAME_BYTES, err);
        size_t size = rc ? 0 : likely_batch(work, work->position);
        if (rc || (rc = need(work, size + REPL__BATCH_FRAME_BYTES, err)))
            return rc;
        const char *fault = fault_of(work, size);
        if (batches->length && (fault || batches->length >= STEP_BYTES))
            return 0;
        repl__cursor in = window_at(work, work->position);
        if (fault) {
            pass_bad_bytes(work, size, fault);
            if (!repl__cursor_left(&in))
                break;
            continue;
        }
        if (end_bad_bytes(work, repl__batch_base_offset(in.at)))
            return 0;
        work->position += size;
        work->least_offset = repl__batch_next_offset(in.at);
        if (work->least_offset > work->offset && work->least_offset <= work->stretch_end)
            repl__put(batches, in.at, size);
        if (batches->failed)
            return repl__fail_memory(err);
        work->offset = REPL__MAX(work->offset, REPL__MIN(work->least_offset, work->stretch_end));
    }
    (void)end_bad_bytes(work, work->stretch_end);
    work->offset = work->stretch_end;
    work->step = READ;
    return 0;
}

static bool has_marker(const salvage *work, const repl__facts *facts)
{
    const repl__remote_segment *segment = repl__catalog_get(&work->remote->catalog, &facts->id);
    return segment && (!segment->aborted || segment->seen[REPL__OBJECT_INTENT]);
}

static int note_data(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length, (void)err;
    salvage *work = context;
    work->has_uncommitted = repl__data_key_parse(key, &work->uncommitted) == REPL__OBJECT_LOG &&
                            work->uncommitted.start >= work->end &&
                            !has_marker(work, &work->uncommitted);
    return work->has_uncommitted ? REPL_EEND : 0;
}

/* A lost commit leaves a hole, unless it was the last one. */
static int list_data(salvage *work, repl_error *err)
{
    char prefix[REPL__KEY_BYTES];
    repl__data_prefix(prefix, &work->remote->place);
    int rc = repl__call_list(&work->call, prefix, "", note_data, work, err);
    if (!rc)
        work->step = work->has_uncommitted ? RELIST : DONE;
    return rc;
}

static int relist(salvage *work, repl_error *err)
{
    int rc = repl__list(work->remote, REPL__LIST_ALL, &work->wait, err);
    if (rc || ++work->step != DONE || has_marker(work, &work->uncommitted))
        return rc;
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &work->remote->place, &work->uncommitted, REPL__OBJECT_LOG);
    (void)repl__fail_at(&work->cause, REPL_ECORRUPT, key, -1, work->uncommitted.start,
                        "it is not restored, because its commit is missing or empty");
    report(work);
    return 0;
}

int repl__salvage_peek(repl_tier_log *remote, const repl__salvaged **piece, repl_error *err)
{
    static int (*const steps[])(salvage *,
                                repl_error *) = {[READ] = read_sound, [FETCH_ABORTS] = fetch_aborts,
                                                 [SEARCH] = search,   [LIST_DATA] = list_data,
                                                 [RELIST] = relist,   [RELIST_AGAIN] = relist};
    salvage *work = remote->salvage;
    *piece = &work->piece;
    while (!work->piece.batches.length && !work->piece.lost_end) {
        int rc = work->step == DONE ? REPL_EEND : steps[work->step](work, err);
        if (rc)
            return rc;
    }
    return 0;
}

void repl__salvage_take(repl_tier_log *remote)
{
    repl__buffer_clear(&remote->salvage->piece.batches);
    remote->salvage->piece.lost_end = 0;
}

int64_t repl__salvage_first_lost(const repl_tier_log *remote)
{
    return remote->salvage->first_lost;
}

int repl__salvage_result(const repl_tier_log *remote, repl_error *err)
{
    if (remote->salvage->losses)
        return repl__error_copy(err, &remote->salvage->first_loss);
    return remote->damage ? repl__error_copy(err, remote->damage) : 0;
}
