#include "record/compare.h"

#include "record/walk.h"

typedef struct digest {
    int64_t offset;
    uint32_t key_crc, value_crc;
} digest;

static digest digest_of(const repl__record *record)
{
    return (digest){record->offset,
                    record->key ? repl__crc32c(0, record->key, record->key_length) : 0,
                    record->value ? repl__crc32c(0, record->value, record->value_length) : 0};
}

static int list_records(repl__codecs *codecs, const uint8_t *batch, repl__buffer *digests)
{
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, codecs, batch, NULL);
    while (!rc && !(rc = repl__walk_next(&walk, &record, NULL))) {
        digest next = digest_of(&record);
        repl__put(digests, &next, sizeof next);
    }
    return digests->failed ? REPL_ENOMEM : rc;
}

/* The codecs serve one batch at a time, so the first batch's records are kept as digests. */
static int compare_records(repl__codecs *codecs, const uint8_t *a, const uint8_t *b,
                           repl__likeness *likeness, repl_error *err)
{
    repl__buffer digests = repl__buffer_on(codecs->mem);
    repl__walk walk;
    repl__record record;
    int rc = list_records(codecs, a, &digests);
    if (rc == REPL_EEND)
        rc = repl__walk_start(&walk, codecs, b, NULL);
    const digest *known = (const void *)digests.data;
    size_t count = digests.length / sizeof *known;
    size_t at = 0;
    while (!rc && *likeness != REPL__BATCHES_DIFFER &&
           !(rc = repl__walk_next(&walk, &record, NULL))) {
        while (at < count && known[at].offset < record.offset)
            at++;
        if (at == count || known[at].offset != record.offset)
            continue;
        digest other = digest_of(&record);
        bool same = other.key_crc == known[at].key_crc && other.value_crc == known[at].value_crc;
        *likeness = same ? REPL__BATCHES_SAME : REPL__BATCHES_DIFFER;
    }
    repl__buffer_release(&digests);
    return rc == REPL_ENOMEM ? repl__fail_memory(err) : 0;
}

/* These are the fields that compaction leaves as they were. */
static bool same_origin(const uint8_t *a, const uint8_t *b)
{
    return repl__batch_base_offset(a) == repl__batch_base_offset(b) &&
           repl__batch_last_delta(a) == repl__batch_last_delta(b) &&
           repl__batch_leader_epoch(a) == repl__batch_leader_epoch(b) &&
           repl__batch_producer_id(a) == repl__batch_producer_id(b) &&
           repl__batch_producer_epoch(a) == repl__batch_producer_epoch(b) &&
           repl__batch_base_sequence(a) == repl__batch_base_sequence(b);
}

static bool was_compacted(const uint8_t *batch)
{
    return repl__batch_count(batch) <= repl__batch_last_delta(batch) ||
           repl__batch_flags(batch) & REPL_BATCH_DELETE_HORIZON;
}

static bool is_sound_v2(const uint8_t *batch)
{
    size_t size;
    return repl__batch_is_usual(batch, repl__batch_size(batch), &size);
}

int repl__batch_compare(repl__codecs *codecs, const uint8_t *a, const uint8_t *b,
                        repl__likeness *likeness, repl_error *err)
{
    *likeness = REPL__BATCHES_INCOMPARABLE;
    if (same_origin(a, b) && repl__batch_crc(a) == repl__batch_crc(b)) {
        *likeness = REPL__BATCHES_SAME;
        return 0;
    }
    if (repl__batch_base_offset(a) > repl__batch_last_offset(b) ||
        repl__batch_base_offset(b) > repl__batch_last_offset(a) || !is_sound_v2(a) ||
        !is_sound_v2(b))
        return 0;
    if (same_origin(a, b) && (was_compacted(a) || was_compacted(b)))
        return compare_records(codecs, a, b, likeness, err);
    *likeness = REPL__BATCHES_DIFFER;
    return 0;
}
