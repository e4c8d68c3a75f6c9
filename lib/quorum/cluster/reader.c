/* A controller that slept through a clean-up can create a removed entry again. So entries count
 * only once a listing that began after they were read has shown no floor above them. */
#include "quorum/cluster/reader.h"

#include <inttypes.h>

#include "record/batch.h"

#define MOST_HELD_BYTES ((size_t)8 << 20)
#define SNAPSHOT_PIECE_BYTES ((size_t)1 << 20)

enum {
    STEP_LIST,
    STEP_SNAPSHOT,
    STEP_FETCH,
    STEP_CONFIRM,
    STEP_APPEND
};

void repl__cluster_reader_init(repl__cluster_reader *reader, repl_tier *store,
                               const char *cluster_id, repl__task *waiter)
{
    const repl_allocator *mem = &repl__tier_scheduler(store)->engine->env.mem;
    *reader = (repl__cluster_reader){
        .tip.offset = -1,
        .cluster_id = cluster_id,
        .call = repl__call_on(repl__tier_scheduler(store), REPL__LANE_CATALOG, waiter),
        .listing.mem = mem,
        .object = repl__buffer_on(mem),
        .batches = repl__buffer_on(mem),
        .doubted_offset = -1};
}

void repl__cluster_reader_reset(repl__cluster_reader *reader)
{
    repl__call_reset(&reader->call);
    repl__cluster_listing_release(&reader->listing);
    repl__buffer_release(&reader->object);
    repl__buffer_release(&reader->batches);
    repl_meta_reader_free(reader->snapshot);
    reader->snapshot = NULL;
    reader->step = STEP_LIST;
}

/* A listing may overlap puts and a clean-up, so what is amiss counts only if the next one shows it
 * again, under the same floor. err holds the fault. */
static int doubt(repl__cluster_reader *reader, int64_t offset, const repl_error *err)
{
    bool is_certain =
        reader->doubted_offset == offset && reader->doubted_floor == reader->floor.end_offset;
    reader->doubted_offset = offset;
    reader->doubted_floor = reader->floor.end_offset;
    repl__cluster_reader_reset(reader);
    return is_certain ? err->code : 0;
}

static int doubt_missing(repl__cluster_reader *reader, int64_t offset, repl_error *err)
{
    repl__error_set(err, REPL_ECORRUPT,
                    "the store lacks the metadata at offset %" PRId64
                    ": it was emptied, rolled back or damaged",
                    offset);
    return doubt(reader, offset, err);
}

static int doubt_history(repl__cluster_reader *reader, int64_t end_offset, repl_error *err)
{
    repl__error_set(err, REPL_ECORRUPT,
                    "the store has other metadata at offset %" PRId64 " than this node: the store "
                    "was rolled back, or the node has run outside the cluster",
                    end_offset - 1);
    return doubt(reader, end_offset, err);
}

static bool raise_floor(repl__cluster_reader *reader)
{
    bool is_higher = reader->listing.floor.end_offset > reader->floor.end_offset;
    if (is_higher) {
        reader->floor = reader->listing.floor;
        reader->entry_count = reader->entry_bytes = 0;
    }
    return is_higher;
}

static void count_entries(repl__cluster_reader *reader)
{
    const repl__cluster_listing *listing = &reader->listing;
    uint64_t bytes = 0;
    for (size_t i = 0; i < listing->count; i++)
        if (listing->objects[i].kind == REPL__CLUSTER_ENTRY)
            bytes += listing->objects[i].length;
    reader->entry_count = REPL__MAX(reader->entry_count, listing->count);
    reader->entry_bytes = REPL__MAX(reader->entry_bytes, bytes);
}

static int64_t entry_at_most(const repl__cluster_reader *reader, int64_t offset)
{
    const repl__cluster_object *entry =
        repl__cluster_last_listed(&reader->listing, REPL__CLUSTER_ENTRY, offset);
    return entry && entry->id.end_offset >= reader->floor.end_offset ? entry->id.end_offset : -1;
}

static int begin_snapshot(repl__cluster_reader *reader, repl_error *err)
{
    reader->position = 0;
    reader->step = STEP_SNAPSHOT;
    return repl_meta_reader_new(reader->call.scheduler->engine, reader->floor.end_offset,
                                reader->floor.epoch, &reader->snapshot, err);
}

/* Reading starts with the entry that holds the copy's last record, to compare the two. */
static int plan(repl__cluster_reader *reader, repl__metadata_log *copy, repl_error *err)
{
    int64_t floor = REPL__MAX(reader->floor.end_offset, 0);
    int rc = repl__cluster_list(&reader->call, REPL__MAX(reader->tip.offset, floor),
                                &reader->listing, err);
    if (rc)
        return rc;
    (void)raise_floor(reader);
    floor = reader->floor.end_offset;
    count_entries(reader);
    if (floor > copy->end_offset)
        return begin_snapshot(reader, err);
    if (floor && floor == copy->end_offset && copy->ops->last_epoch(copy) != reader->floor.epoch)
        return doubt_history(reader, floor, err);
    int64_t newest = entry_at_most(reader, INT64_MAX);
    if (newest >= 0 && newest == reader->tip.offset && reader->tip.end_offset == copy->end_offset)
        return REPL_EEND;
    if (newest < 0 && reader->tip.offset < 0 &&
        (floor == copy->end_offset || reader->accepts_bare_store))
        return REPL_EEND;
    reader->first_offset = REPL__MAX(entry_at_most(reader, copy->end_offset - 1), floor);
    reader->fetched = (repl__cluster_tip){.offset = -1, .end_offset = reader->first_offset};
    reader->step = STEP_FETCH;
    return 0;
}

static int take_snapshot_piece(repl__cluster_reader *reader, repl__metadata_log *copy,
                               repl_error *err)
{
    repl__snapshot_id id = reader->floor;
    const repl__cluster_object *listed =
        repl__cluster_listed(&reader->listing, REPL__CLUSTER_SNAPSHOT, id.end_offset);
    if (!listed)
        return doubt_missing(reader, id.end_offset - 1, err);
    char key[REPL__CLUSTER_KEY_BYTES];
    repl__cluster_key(key, REPL__CLUSTER_SNAPSHOT, id);
    size_t length = (size_t)REPL__MIN(listed->length - reader->position, SNAPSHOT_PIECE_BYTES);
    int rc = repl__call_get(&reader->call, key, reader->position, length, &reader->object, err);
    if (rc)
        return rc == REPL_ENOTFOUND ? doubt_missing(reader, id.end_offset - 1, err) : rc;
    repl__snapshot_piece piece = {.id = {.end_offset = id.end_offset, .epoch = id.epoch},
                                  .position = (int64_t)reader->position,
                                  .bytes = {reader->object.data, length}};
    reader->position += length;
    repl_meta_image *image = NULL;
    rc = repl_meta_reader_feed(reader->snapshot, piece.bytes.data, length, err);
    if (!rc && reader->position == listed->length)
        rc = repl_meta_reader_finish(reader->snapshot, &image, err);
    if (rc == REPL_ECORRUPT)
        repl__error_prefix(err, "\"%s\" in the store", key);
    piece.image = image;
    if (!rc)
        rc = copy->ops->save(copy, &piece, err);
    if (image)
        repl__cluster_reader_reset(reader);
    repl_meta_image_release(image);
    return rc;
}

/* How many bytes of the batches lie below the offset. *meets says whether one ends exactly there.
 */
static size_t bytes_below(repl__bytes batches, int64_t offset, bool *meets)
{
    size_t length = 0;
    *meets = false;
    while (length < batches.length && repl__batch_base_offset(batches.data + length) < offset) {
        *meets = repl__batch_next_offset(batches.data + length) == offset;
        length += repl__batch_size(batches.data + length);
    }
    return length;
}

static int end_fetching(repl__cluster_reader *reader, const repl__metadata_log *copy,
                        repl_error *err)
{
    int64_t offset = reader->fetched.end_offset;
    if (reader->fetched.offset < 0 || offset < copy->end_offset ||
        (!reader->has_more && entry_at_most(reader, INT64_MAX) > offset))
        return doubt_missing(reader, offset, err);
    reader->step = STEP_CONFIRM;
    return 0;
}

static int fetch_entry(repl__cluster_reader *reader, repl__metadata_log *copy, repl_error *err)
{
    int64_t offset = reader->fetched.end_offset;
    const repl__cluster_object *listed =
        repl__cluster_listed(&reader->listing, REPL__CLUSTER_ENTRY, offset);
    reader->has_more = listed != NULL;
    if (!listed || reader->batches.length >= MOST_HELD_BYTES)
        return end_fetching(reader, copy, err);
    char key[REPL__CLUSTER_KEY_BYTES];
    repl__cluster_key(key, REPL__CLUSTER_ENTRY, listed->id);
    size_t length = (size_t)REPL__MIN(REPL__MAX(listed->length, 1), REPL__MOST_ENTRY_BYTES);
    int rc = repl__call_get_some(&reader->call, key, 0, length, &reader->object, err);
    if (rc)
        return rc == REPL_ENOTFOUND ? doubt_missing(reader, offset, err) : rc;
    repl__cluster_entry entry;
    if (repl__cluster_entry_parse(&reader->object, reader->cluster_id, offset, &entry, err))
        return doubt(reader, offset, err);
    bool meets;
    size_t held = bytes_below(entry.batches, copy->end_offset, &meets);
    if (held && entry.end_offset >= copy->end_offset &&
        (!meets || entry.epoch != copy->ops->last_epoch(copy)))
        return doubt_history(reader, copy->end_offset, err);
    repl__put(&reader->batches, entry.batches.data + held, entry.batches.length - held);
    reader->fetched = (repl__cluster_tip){offset, entry.end_offset, entry.epoch, entry.author};
    return reader->batches.failed ? repl__fail_memory(err) : 0;
}

static int confirm(repl__cluster_reader *reader, repl__metadata_log *copy, repl_error *err)
{
    (void)copy;
    int rc = repl__cluster_list(&reader->call, reader->first_offset, &reader->listing, err);
    if (!rc && raise_floor(reader) && reader->floor.end_offset > reader->first_offset)
        repl__cluster_reader_reset(reader);
    else if (!rc)
        reader->step = STEP_APPEND;
    return rc;
}

static int append(repl__cluster_reader *reader, repl__metadata_log *copy, repl_error *err)
{
    bool meets;
    repl__bytes batches = {reader->batches.data, reader->batches.length};
    size_t held = bytes_below(batches, copy->end_offset, &meets);
    if (held < batches.length)
        return copy->ops->append(copy, (repl__bytes){batches.data + held, batches.length - held},
                                 err);
    reader->tip = reader->fetched;
    if (!reader->has_more)
        return REPL_EEND;
    repl__cluster_reader_reset(reader);
    return 0;
}

int repl__cluster_read(repl__cluster_reader *reader, repl__metadata_log *copy, repl_error *err)
{
    static int (*const steps[])(repl__cluster_reader *, repl__metadata_log *,
                                repl_error *) = {[STEP_LIST] = plan,
                                                 [STEP_SNAPSHOT] = take_snapshot_piece,
                                                 [STEP_FETCH] = fetch_entry,
                                                 [STEP_CONFIRM] = confirm,
                                                 [STEP_APPEND] = append};
    int rc;
    while (!(rc = copy->ops->prepare(copy, err)) && !(rc = steps[reader->step](reader, copy, err)))
        reader->step_count++;
    if (rc == REPL_EAGAIN)
        return rc;
    repl__cluster_reader_reset(reader);
    reader->doubted_offset = -1;
    return rc == REPL_EEND ? 0 : rc;
}
