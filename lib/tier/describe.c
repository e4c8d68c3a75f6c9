/* What a listing does not tell about a segment, and its indexes. */
#include "log/checkpoint.h"
#include "record/batch.h"
#include "tier/manifest.h"
#include "tier/state.h"

#define INDEX_MOST_BYTES ((uint32_t)1 << 30)
#define TAIL_MOST_BYTES ((uint32_t)256 << 20)
#define OFFSET_ENTRY_BYTES 8
#define TIME_ENTRY_BYTES 12

static int blame(const char *key, int rc, repl_error *err)
{
    if (rc == REPL_ECORRUPT || rc == REPL_EUNSUPPORTED)
        repl__error_prefix(err, "\"%s\" in the tier", key);
    return rc;
}

static int check_description_size(const repl__remote_segment *segment, repl_error *err)
{
    if (segment->description_bytes <= REPL__DESCRIPTION_MOST_BYTES)
        return 0;
    return repl__fail(err, REPL_ECORRUPT, "it is too large to be a segment's description");
}

static int read_description(repl_tier_log *remote, repl__describer *describer, repl_error *err)
{
    repl__remote_segment *segment = describer->segment;
    repl__buffer *content = &describer->content;
    bool is_commit = remote->place.layout == REPL_TIER_LAYOUT_LIBREPL;
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &segment->facts,
                     is_commit ? REPL__OBJECT_COMMIT : REPL__OBJECT_MANIFEST);
    int rc = blame(key, check_description_size(segment, err), err);
    if (rc ||
        (rc = repl__call_get(&describer->call, key, 0, segment->description_bytes, content, err)))
        return rc;
    rc = is_commit ? repl__commit_parse(content->mem, content->data, content->length, segment, err)
                   : repl__manifest_parse(content->mem, repl__text_of(content), segment, err);
    return blame(key, rc, err);
}

/* LocalTieredStorage keeps no description, so the last entry of each index and the batches after
 * the last indexed position stand in for one. */
static const repl__object local_steps[] = {REPL_TIER_INDEX_EPOCHS, REPL_TIER_INDEX_TIMES,
                                           REPL_TIER_INDEX_OFFSETS, REPL__OBJECT_LOG};

static repl__index_range local_range(const repl__describer *describer, repl__object object)
{
    const repl__remote_segment *segment = describer->segment;
    if (object == REPL__OBJECT_LOG)
        return (repl__index_range){.position = describer->tail_position,
                                   .length =
                                       segment->facts.length_bytes - describer->tail_position};
    uint32_t length = segment->parts[object].length;
    if (object == REPL_TIER_INDEX_EPOCHS)
        return segment->parts[object];
    uint32_t entry_bytes = object == REPL_TIER_INDEX_TIMES ? TIME_ENTRY_BYTES : OFFSET_ENTRY_BYTES;
    if (length < entry_bytes)
        return (repl__index_range){0};
    return (repl__index_range){.position = (length / entry_bytes - 1) * entry_bytes,
                               .length = entry_bytes};
}

static int take_tail(repl__remote_segment *segment, const repl__buffer *tail, repl_error *err)
{
    repl__facts *facts = &segment->facts;
    facts->end = facts->start;
    for (size_t at = 0, size = 0; at < tail->length; at += size) {
        repl__batch_state state = repl__batch_check(tail->data + at, tail->length - at, &size);
        if (state != REPL__BATCH_GOOD)
            return repl__fail(err, REPL_ECORRUPT, "%s", repl__batch_state_text(state));
        facts->end = repl__batch_next_offset(tail->data + at);
        facts->max_timestamp =
            REPL__MAX(facts->max_timestamp, repl__batch_max_timestamp(tail->data + at));
    }
    if (facts->end < facts->start || facts->end - facts->start > (int64_t)INT32_MAX + 1)
        return repl__fail(err, REPL_ECORRUPT, "its offsets do not fit its name");
    repl__epochs_cut_end(&segment->epochs, facts->end);
    repl__epochs_cut_front(&segment->epochs, facts->start);
    facts->first_epoch = repl__epochs_at(&segment->epochs, facts->start);
    facts->last_epoch = repl__epochs_newest(&segment->epochs);
    facts->has_aborts = segment->parts[REPL_TIER_INDEX_ABORTS].length > 0;
    segment->has_epochs = segment->has_parts = true;
    return 0;
}

static int take_local(repl__describer *describer, repl__object object, repl_error *err)
{
    repl__remote_segment *segment = describer->segment;
    const repl__buffer *content = &describer->content;
    if (object == REPL_TIER_INDEX_EPOCHS)
        return repl__epochs_parse(&segment->epochs, content->mem, repl__text_of(content), err);
    if (object == REPL__OBJECT_LOG)
        return take_tail(segment, content, err);
    if (object == REPL_TIER_INDEX_TIMES) {
        segment->facts.max_timestamp = content->length ? repl__load_i64(content->data) : -1;
        return 0;
    }
    uint32_t position = content->length ? repl__load_u32(content->data + 4) : 0;
    describer->tail_position = position < segment->facts.length_bytes ? position : 0;
    return 0;
}

static int describe_local(repl_tier_log *remote, repl__describer *describer, repl_error *err)
{
    for (; describer->step < (int)REPL__COUNT(local_steps); describer->step++) {
        repl__object object = local_steps[describer->step];
        repl__index_range range = local_range(describer, object);
        char key[REPL__KEY_BYTES];
        repl__object_key(key, &remote->place, &describer->segment->facts, object);
        if (range.length > TAIL_MOST_BYTES)
            return blame(key, repl__fail(err, REPL_ECORRUPT, "too much of it has no index"), err);
        int rc = repl__call_get(&describer->call, key, range.position, range.length,
                                &describer->content, err);
        if (rc || (rc = blame(key, take_local(describer, object, err), err)))
            return rc;
    }
    return 0;
}

int repl__describe(repl_tier_log *remote, repl__describer *describer, repl_error *err)
{
    if (remote->place.layout == REPL_TIER_LAYOUT_LOCAL)
        return describe_local(remote, describer, err);
    return read_description(remote, describer, err);
}

static int refuse(repl__hold *hold, const repl__range *range, int rc, repl_error *err)
{
    repl__hold_forget(hold);
    return blame(range->key, rc, err);
}

/* The name of a commit with one epoch tells all but where the indexes are. */
static int find_parts(repl_tier_log *remote, repl__remote_segment *segment, repl__lane lane,
                      repl__hold *hold, repl_error *err)
{
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &segment->facts, REPL__OBJECT_COMMIT);
    repl__range range = {key, 0, segment->description_bytes, lane};
    const uint8_t *data = NULL;
    int rc = blame(key, check_description_size(segment, err), err);
    if (rc || (rc = repl__hold_range(hold, &range, &data, err)))
        return rc;
    rc = repl__commit_parse(repl__tier_memory(remote->tier), data, range.length, segment, err);
    return rc ? refuse(hold, &range, rc, err) : 0;
}

int repl__segment_index(repl_tier_log *remote, repl__remote_segment *segment, uint32_t kind,
                        repl__lane lane, repl__hold *hold, repl__cursor *index, repl_error *err)
{
    int rc = segment->has_parts ? 0 : find_parts(remote, segment, lane, hold, err);
    if (rc)
        return rc;
    const repl__index_range *part = &segment->parts[kind];
    *index = repl__cursor_over(NULL, 0);
    if (!part->length)
        return 0;
    char key[REPL__KEY_BYTES];
    repl__object_key(key, &remote->place, &segment->facts,
                     remote->place.layout == REPL_TIER_LAYOUT_LOCAL ? (repl__object)kind
                                                                    : REPL__OBJECT_INDEXES);
    if (part->length > INDEX_MOST_BYTES)
        return blame(key, repl__fail(err, REPL_ECORRUPT, "an index is too large"), err);
    repl__range range = {key, part->position, part->length, lane};
    const uint8_t *data = NULL;
    rc = repl__hold_range(hold, &range, &data, err);
    if (rc)
        return rc;
    if (remote->place.layout == REPL_TIER_LAYOUT_LIBREPL && !repl__hold_matches(hold, part->crc))
        return refuse(hold, &range, repl__fail(err, REPL_ECORRUPT, "an index's CRC does not match"),
                      err);
    *index = repl__cursor_over(data, part->length);
    return 0;
}
