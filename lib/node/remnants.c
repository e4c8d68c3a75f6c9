#include "node/remnants.h"

#include "log/log.h"
#include "meta/batches.h"

static bool is_unknown(const repl_meta_image *image, const repl_store_partition *stored)
{
    repl_meta_topic topic = {.size = sizeof topic};
    return !repl__uuid_is_zero(&stored->topic_id) &&
           repl_meta_image_topic_by_id(image, &stored->topic_id, &topic);
}

static bool has_unknown(const repl__broker *broker, const repl_meta_image *image)
{
    repl_store_partition stored = {.size = sizeof stored};
    for (size_t i = 0; !repl_store_partition_at(broker->store, i, &stored, NULL); i++)
        if (is_unknown(image, &stored))
            return true;
    return false;
}

/* With a deleted_id, only that topic's. */
static int set_aside(const repl__broker *broker, const repl_meta_image *image,
                     const repl_uuid *deleted_id, repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    int rc = 0;
    for (size_t i = 0; !rc && !repl_store_partition_at(broker->store, i, &stored, NULL);) {
        if ((deleted_id && !repl__uuid_equal(deleted_id, &stored.topic_id)) ||
            !is_unknown(image, &stored)) {
            i++;
            continue;
        }
        repl__say(broker->engine, REPL_LEVEL_WARNING,
                  "%s-%d is of a topic that %s, so its directory is kept as a stray. To serve it, "
                  "give it its name again and remove its partition.metadata",
                  stored.topic, stored.partition,
                  deleted_id ? "was deleted" : "the last leader did not have");
        rc = repl_store_remove(broker->store, stored.topic, stored.partition,
                               REPL_REMOVE_KEEP_FILES, err);
    }
    return rc;
}

int repl__set_unknown_aside(const repl__broker *broker, const repl_meta_image *image,
                            repl_error *err)
{
    return set_aside(broker, image, NULL, err);
}

static int search_batch(const repl__broker *broker, const repl_meta_image *image,
                        repl__meta_decoder *decoder, const uint8_t *batch, repl_error *err)
{
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, &decoder->codecs, batch, err);
    while (!rc && !(rc = repl__walk_next(&walk, &record, err)) &&
           !(rc = repl__meta_decoder_take(decoder, &record, err)))
        if (decoder->record.kind == REPL_META_REMOVE_TOPIC)
            rc = set_aside(broker, image,
                           &((const repl__topic_record *)decoder->record.body)->topic_id, err);
    return rc == REPL_EEND ? 0 : rc;
}

static int search_log(const repl__broker *broker, const repl_meta_image *image, repl_log *log,
                      repl__meta_decoder *decoder, repl__buffer *batches, repl_error *err)
{
    repl__log_query query = {.offset = repl__log_offsets_of(log)->start,
                             .isolation = REPL_READ_APPENDED,
                             .most_bytes = REPL__META_READ_BYTES,
                             .at_least_one = true};
    repl__log_range range;
    int rc = 0;
    while (!rc && !(rc = repl__log_locate(log, &query, &range, err)) && range.length) {
        repl__buffer_clear(batches);
        rc = repl__log_copy(log, &range, batches, err);
        for (size_t at = 0, size = 0; !rc && at < batches->length; at += size) {
            const uint8_t *batch = batches->data + at;
            rc = repl__meta_batch_check(batch, batches->length - at, &size, err);
            if (!rc && !repl__batch_is_control(batch))
                rc = search_batch(broker, image, decoder, batch, err);
        }
        query.offset = range.next_offset;
    }
    return rc;
}

/* From the log's start, since a snapshot does not say what was deleted before it. */
int repl__set_deleted_aside(const repl__broker *broker, const repl_meta_image *image,
                            repl_log *metadata_log, repl_error *err)
{
    if (!has_unknown(broker, image))
        return 0;
    repl__meta_decoder decoder;
    repl__meta_decoder_init(&decoder, broker->mem);
    repl__buffer batches = repl__buffer_on(broker->mem);
    int rc = search_log(broker, image, metadata_log, &decoder, &batches, err);
    repl__buffer_release(&batches);
    repl__meta_decoder_release(&decoder);
    /* The image did not need that part of the log, and adopting a topic loses nothing. */
    return rc == REPL_ECORRUPT || rc == REPL_EAGAIN ? 0 : rc;
}
