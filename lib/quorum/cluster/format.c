#include "quorum/cluster/format.h"

#include <inttypes.h>
#include <stdio.h>

#include "log/sealed_file.h"
#include "record/batch.h"

#define LOG_PREFIX "cluster/log/"
#define OFFSET_DIGITS 20
#define EPOCH_DIGITS 10
#define MOST_OBJECTS (1 << 20)

static const char *const suffixes[] = {[REPL__CLUSTER_ENTRY] = ".entry",
                                       [REPL__CLUSTER_SNAPSHOT] = REPL__SNAPSHOT_SUFFIX,
                                       [REPL__CLUSTER_FLOOR] = ".floor"};

void repl__cluster_key(char key[REPL__CLUSTER_KEY_BYTES], repl__cluster_object_kind kind,
                       repl__snapshot_id id)
{
    if (kind == REPL__CLUSTER_ENTRY)
        (void)snprintf(key, REPL__CLUSTER_KEY_BYTES, LOG_PREFIX "%020" PRId64 "%s", id.end_offset,
                       suffixes[kind]);
    else
        (void)snprintf(key, REPL__CLUSTER_KEY_BYTES, LOG_PREFIX "%020" PRId64 "-%010d%s",
                       id.end_offset, id.epoch, suffixes[kind]);
}

/* A key counts only if it is spelled exactly as librepl would. */
static bool parse_key(const char *key, repl__cluster_object *object)
{
    repl__span name = repl__span_of(key + strlen(LOG_PREFIX));
    int64_t epoch = 0;
    if (name.length < OFFSET_DIGITS ||
        !repl__parse_i64((repl__span){name.data, OFFSET_DIGITS}, &object->id.end_offset))
        return false;
    if (name.length > OFFSET_DIGITS + EPOCH_DIGITS &&
        !repl__parse_i64((repl__span){name.data + OFFSET_DIGITS + 1, EPOCH_DIGITS}, &epoch))
        return false;
    if (object->id.end_offset < 0 || epoch < 0 || epoch > INT32_MAX)
        return false;
    object->id.epoch = (int32_t)epoch;
    char spelled[REPL__CLUSTER_KEY_BYTES];
    for (size_t kind = 0; kind < REPL__COUNT(suffixes); kind++) {
        object->kind = (repl__cluster_object_kind)kind;
        repl__cluster_key(spelled, object->kind, object->id);
        if (!strcmp(spelled, key))
            return true;
    }
    return false;
}

static int note_key(void *context, const char *key, uint64_t length, repl_error *err)
{
    repl__cluster_listing *listing = context;
    repl__cluster_object object = {.length = length};
    if (!parse_key(key, &object))
        return 0;
    if (object.kind == REPL__CLUSTER_FLOOR) {
        if (object.id.end_offset > listing->floor.end_offset)
            listing->floor = object.id;
        return 0;
    }
    if (listing->count == MOST_OBJECTS)
        return repl__fail(err, REPL_ELIMIT, "the cluster's store has over %d entries",
                          MOST_OBJECTS);
    if (repl__grow(listing->mem, &listing->objects, &listing->capacity, listing->count + 1,
                   sizeof object))
        return repl__fail_memory(err);
    listing->objects[listing->count++] = object;
    return 0;
}

static int compare_offsets(const void *a, const void *b)
{
    int64_t left = ((const repl__cluster_object *)a)->id.end_offset;
    int64_t right = ((const repl__cluster_object *)b)->id.end_offset;
    return (left > right) - (left < right);
}

int repl__cluster_list(repl__tier_call *call, int64_t offset, repl__cluster_listing *listing,
                       repl_error *err)
{
    char start_after[REPL__CLUSTER_KEY_BYTES];
    (void)snprintf(start_after, sizeof start_after, LOG_PREFIX "%020" PRId64, REPL__MAX(offset, 0));
    if (!repl__call_busy(call)) {
        listing->count = 0;
        listing->floor = (repl__snapshot_id){0};
    }
    int rc = repl__call_list(call, LOG_PREFIX, start_after, note_key, listing, err);
    if (!rc)
        repl__sort(listing->objects, listing->count, sizeof *listing->objects, compare_offsets);
    return rc;
}

const repl__cluster_object *repl__cluster_last_listed(const repl__cluster_listing *listing,
                                                      repl__cluster_object_kind kind,
                                                      int64_t most_offset)
{
    size_t low = 0;
    for (size_t high = listing->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (listing->objects[middle].id.end_offset <= most_offset)
            low = middle + 1;
        else
            high = middle;
    }
    while (low && listing->objects[low - 1].kind != kind)
        low--;
    return low ? &listing->objects[low - 1] : NULL;
}

const repl__cluster_object *repl__cluster_listed(const repl__cluster_listing *listing,
                                                 repl__cluster_object_kind kind, int64_t offset)
{
    const repl__cluster_object *object = repl__cluster_last_listed(listing, kind, offset);
    return object && object->id.end_offset == offset ? object : NULL;
}

void repl__cluster_listing_release(repl__cluster_listing *listing)
{
    repl__free(listing->mem, listing->objects);
    *listing = (repl__cluster_listing){.mem = listing->mem};
}

static void put_text(repl__buffer *out, const char *text)
{
    repl__put_i16(out, (int16_t)strlen(text));
    repl__put(out, text, strlen(text));
}

static repl__span take_text(repl__cursor *in)
{
    size_t length = (uint16_t)repl__take_i16(in);
    const char *text = (const char *)repl__take(in, length);
    return (repl__span){text, text ? length : 0};
}

void repl__cluster_entry_format(const repl__cluster_entry *entry, const char *cluster_id,
                                uint64_t salt, repl__buffer *out)
{
    const repl__entry_author *author = &entry->author;
    repl__seal_begin(out);
    repl__put_i64(out, (int64_t)salt);
    put_text(out, cluster_id);
    repl__put_i32(out, author->node_id);
    repl__put(out, author->directory_id.bytes, sizeof author->directory_id.bytes);
    put_text(out, author->address.host);
    repl__put_i32(out, author->address.port);
    repl__put(out, entry->batches.data, entry->batches.length);
    repl__seal_end(out);
}

static bool take_author(repl__cursor *in, repl__entry_author *author)
{
    author->node_id = repl__take_i32(in);
    const uint8_t *directory_id = repl__take(in, sizeof author->directory_id.bytes);
    repl__span host = take_text(in);
    int32_t port = repl__take_i32(in);
    if (in->failed)
        return false;
    memcpy(author->directory_id.bytes, directory_id, sizeof author->directory_id.bytes);
    return author->node_id >= 0 && repl__address_set(&author->address, host, port);
}

static bool take_batches(repl__cursor *in, int64_t offset, repl__cluster_entry *entry)
{
    size_t length = repl__cursor_left(in);
    entry->batches = (repl__bytes){repl__take(in, length), length};
    entry->end_offset = offset;
    for (size_t at = 0, size = 0; entry->batches.data && at < length; at += size) {
        const uint8_t *batch = entry->batches.data + at;
        if (repl__batch_check(batch, length - at, &size) != REPL__BATCH_GOOD ||
            !repl__batch_is_v2(batch) || repl__batch_base_offset(batch) != entry->end_offset ||
            (at && repl__batch_leader_epoch(batch) != entry->epoch))
            return false;
        entry->epoch = repl__batch_leader_epoch(batch);
        entry->end_offset = repl__batch_next_offset(batch);
    }
    return entry->end_offset > offset;
}

int repl__cluster_entry_parse(const repl__buffer *object, const char *cluster_id, int64_t offset,
                              repl__cluster_entry *entry, repl_error *err)
{
    char key[REPL__CLUSTER_KEY_BYTES];
    repl__cluster_key(key, REPL__CLUSTER_ENTRY, (repl__snapshot_id){offset, 0});
    repl__cursor in;
    bool is_sealed = repl__unseal(object->data, object->length, &in);
    if (is_sealed) {
        (void)repl__take_i64(&in);
        if (!repl__span_is(take_text(&in), cluster_id))
            return repl__fail(err, REPL_ECORRUPT, "\"%s\" in the store is not of cluster %s", key,
                              cluster_id);
    }
    if (is_sealed && take_author(&in, &entry->author) && take_batches(&in, offset, entry))
        return 0;
    return repl__fail(err, REPL_ECORRUPT,
                      "\"%s\" in the store is damaged, or of a later release of librepl", key);
}
