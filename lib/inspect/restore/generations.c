/* A topic that was made again while the mirror was away is older than the mirror's first sight of
 * it. If the restore point lies in that absence, the topic's first records tell which one lived. */
#include "inspect/restore/state.h"
#include "record/batch.h"

/* A mirror that returns may upload this long before it has seen the new topic. */
#define RETURN_MS 5000

static bool has_predecessor(const repl_restore *work, const repl__noted_topic *topic)
{
    for (size_t i = 0; i < work->latest.topics.count; i++) {
        const repl__noted_topic *other = &work->latest.topics.items[i];
        if (other->first_seen_ms <= work->until_ms && repl__span_equal(other->name, topic->name))
            return true;
    }
    return false;
}

static int64_t last_upload_before(const repl_restore *work, int64_t time_ms)
{
    int64_t last_ms = -1;
    for (size_t i = 0; i < work->tails.count; i++) {
        const repl__tail *tail = work->tails.tails[i];
        for (size_t k = 0; k < tail->count; k++)
            if (tail->pieces[k].time_ms < time_ms)
                last_ms = REPL__MAX(last_ms, tail->pieces[k].time_ms);
    }
    return last_ms;
}

static const repl__tail_piece *first_piece(const repl_restore *work, const repl__noted_topic *topic,
                                           int32_t partition)
{
    repl_tier_partition name = {.size = sizeof name, .partition = partition, .topic_id = topic->id};
    memcpy(name.topic, topic->name.data, topic->name.length);
    const repl__tail_series *series = repl__series_find(&work->tails, REPL__PIECE_BATCHES, &name);
    const repl__tail_piece *first = NULL;
    if (series)
        REPL__LIST_EACH (link, &series->pieces) {
            const repl__tail_piece *piece = REPL__OWNER(link, repl__tail_piece, link);
            if (piece->length && (!first || piece->start < first->start))
                first = piece;
        }
    return first;
}

/* A record from before the absence bears some other time than that of its writing. Damage is left
 * for the reading of the partition to report. */
static int date_topic(repl_restore *work, repl__noted_topic *topic, repl_error *err)
{
    if (last_upload_before(work, topic->first_seen_ms - RETURN_MS) > work->until_ms)
        return 0;
    int64_t absent_ms = last_upload_before(work, work->until_ms);
    repl__buffer content = repl__buffer_on(work->mem);
    int rc = 0;
    while (!rc && topic->first_seen_ms > work->until_ms &&
           work->dated_partitions < topic->partition_count) {
        const repl__tail_piece *piece = first_piece(work, topic, work->dated_partitions);
        size_t size = 0;
        rc = piece ? repl__restore_get_piece(work, piece, &content, err) : REPL_ENOTFOUND;
        if (!rc && repl__batch_frame(content.data, content.length, &size) == REPL__BATCH_GOOD &&
            repl__batch_max_timestamp(content.data) > absent_ms)
            topic->first_seen_ms =
                REPL__MIN(topic->first_seen_ms, repl__batch_max_timestamp(content.data));
        rc = rc == REPL_ENOTFOUND || rc == REPL_ECORRUPT ? 0 : rc;
        work->dated_partitions += !rc;
    }
    repl__buffer_release(&content);
    return rc;
}

int repl__restore_date_generations(repl_restore *work, repl_error *err)
{
    for (; work->dated_topics < work->latest.topics.count; work->dated_topics++) {
        repl__noted_topic *topic = &work->latest.topics.items[work->dated_topics];
        bool is_in_doubt = topic->first_seen_ms > work->until_ms && has_predecessor(work, topic);
        int rc = is_in_doubt ? date_topic(work, topic, err) : 0;
        if (rc)
            return rc;
        work->dated_partitions = 0;
    }
    return 0;
}
