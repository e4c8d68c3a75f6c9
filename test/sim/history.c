/* The one history of each partition. An acknowledgement, a delivery and a record below a replica's
 * watermark each claim an offset for good, so any two claims must agree. */
#include <stdlib.h>
#include <string.h>

#include "sim/sim.h"

#define MOST_OFFSETS 20000
#define KEYS 25

typedef struct claim {
    record_id id;
    const char *witness; /* NULL if nobody has claimed the offset. */
} claim;

typedef struct history {
    claim claims[PARTITIONS][MOST_OFFSETS];
    int64_t ends[PARTITIONS];
    bool voided[OTHER_TOPICS + 1];
} history;

history *history_new(void)
{
    return calloc(1, sizeof(history));
}

void history_free(history *h)
{
    free(h);
}

uint32_t key_of(record_id id)
{
    return (id.producer * 7 + id.number * id.number) % KEYS;
}

bool is_aborted(record_id id)
{
    return id.producer >= FIRST_TRANSACTION && id.producer % 2 == 1;
}

record_id id_of(const sim *s, const repl_record *record)
{
    record_id id;
    if (record->value_length < sizeof id)
        sim_fail(s, "records are intact", "offset %lld is cut", (long long)record->offset);
    memcpy(&id, record->value, sizeof id);
    return id;
}

void history_void(sim *s, int32_t partition)
{
    sim_trace(s, "partition %d may lose committed records", partition);
    s->history->voided[partition] = true;
}

bool history_holds(const sim *s, int32_t partition)
{
    return !s->history->voided[partition];
}

int64_t history_end(const sim *s, int32_t partition)
{
    return s->history->ends[partition];
}

bool history_at(const sim *s, int32_t partition, int64_t offset, record_id *id)
{
    const claim *at = &s->history->claims[partition][offset];
    *id = at->id;
    return at->witness != NULL;
}

void history_claim(sim *s, int32_t partition, int64_t offset, record_id id, const char *witness)
{
    history *h = s->history;
    if (offset < 0 || offset >= MOST_OFFSETS)
        sim_fail(s, "records are intact", "%s names offset %lld", witness, (long long)offset);
    claim *at = &h->claims[partition][offset];
    if (at->witness && !h->voided[partition] && memcmp(&at->id, &id, sizeof id) != 0)
        sim_fail(s, "committed records survive",
                 "partition %d, offset %lld: %s had record %u of %u, and %s has %u of %u",
                 partition, (long long)offset, at->witness, at->id.number, at->id.producer, witness,
                 id.number, id.producer);
    *at = (claim){id, witness};
    if (offset >= h->ends[partition])
        h->ends[partition] = offset + 1;
}

static bool is_superseded(const sim *s, int32_t partition, int64_t offset, record_id id)
{
    record_id later;
    while (++offset < history_end(s, partition))
        if (history_at(s, partition, offset, &later) && later.number != MARKER_NUMBER &&
            !is_aborted(later) && key_of(later) == key_of(id))
            return true;
    return false;
}

void history_check_gap(sim *s, int32_t partition, int64_t from, int64_t to, bool committed_only,
                       const char *witness)
{
    record_id id;
    for (int64_t offset = from; offset < to && history_holds(s, partition); offset++) {
        if (!history_at(s, partition, offset, &id) || id.number == MARKER_NUMBER ||
            (is_aborted(id) && committed_only))
            continue;
        if (s->policy != COMPACT || !(is_aborted(id) || is_superseded(s, partition, offset, id)))
            sim_fail(s, "no record is skipped", "partition %d: %s lacks offset %lld", partition,
                     witness, (long long)offset);
        sim_count(PATH_COMPACTED);
    }
}

/* A replica that starts over at its leader's start forgets the producers before it, as in Kafka, so
 * with retention a retry may be stored twice. */
void history_check_sequences(sim *s, int32_t partition)
{
    uint32_t next_numbers[PARTITIONS * 4] = {0};
    bool may_repeat = s->policy == EXPIRE || s->policy == TIER_AND_EXPIRE;
    record_id id;
    for (int64_t offset = 0; offset < history_end(s, partition) && history_holds(s, partition);
         offset++) {
        if (!history_at(s, partition, offset, &id) || id.producer >= FIRST_TRANSACTION)
            continue;
        uint32_t *next = &next_numbers[id.producer];
        if (id.number > *next || (id.number < *next && !may_repeat))
            sim_fail(s, "each record once, in order",
                     "partition %d, offset %lld: record %u of producer %u, where %u was due",
                     partition, (long long)offset, id.number, id.producer, *next);
        *next = id.number + 1;
    }
}
