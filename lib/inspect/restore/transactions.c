/* A transaction that is open in one partition at the restore point is aborted there. Its commit
 * marker may have reached other partitions first, and there it is turned into an abort.
 *
 * Nothing in a log names a transaction. Under transaction version 2 each has a producer epoch of
 * its own. Before that, only times tell which of a producer's commits is the one that is open
 * elsewhere, so those are reversed only near the restore point. */
#include <inttypes.h>

#include "inspect/restore/state.h"
#include "log/abort_marker.h"

#define READ_BYTES ((size_t)1 << 20)
/* How far partitions' copies may be apart, and how far one transaction's markers. */
#define LAG_MS 60000
#define MARKER_SPREAD_MS 2000
/* Kafka's longest transaction. A record older than its marker by more has another clock's time. */
#define LONGEST_MS 900000

/* One producer's transaction in one partition. Times that are not known are -1. */
typedef struct transaction {
    repl__restored_part *part;
    int64_t producer_id;
    int16_t epoch;             /* Of its records. */
    int64_t first_ms, last_ms; /* Of its records, by the producer's clock. */
    int64_t previous_ms;       /* Of the producer's marker before them. */
    int64_t marker_ms, marker_offset;
    bool has_own_epoch;
} transaction;

typedef struct transactions {
    transaction *items;
    size_t count, capacity;
} transactions;

typedef struct judgment {
    repl_restore *work;
    transactions open, committed;
    transactions running; /* In the partition that is being read, one for each producer. */
    int64_t cut_ms;
    repl__buffer batches;
} judgment;

static int add(const judgment *self, transactions *list, transaction item, repl_error *err)
{
    if (repl__grow(self->work->mem, &list->items, &list->capacity, list->count + 1, sizeof item))
        return repl__fail_memory(err);
    list->items[list->count++] = item;
    return 0;
}

static transaction *find(const transactions *list, int64_t producer_id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].producer_id == producer_id)
            return &list->items[i];
    return NULL;
}

static transaction unknown(repl__restored_part *part, int64_t producer_id, int64_t previous_ms)
{
    return (transaction){part, producer_id, -1, -1, -1, previous_ms, -1, -1, false};
}

static int read_batches(judgment *self, repl_log *log, int64_t *offset, size_t bytes,
                        repl_error *err)
{
    for (;;) {
        repl__buffer_clear(&self->batches);
        if (!repl__buffer_reserve(&self->batches, bytes))
            return repl__fail_memory(err);
        size_t length = 0;
        int rc =
            repl_log_read(log, offset, REPL_READ_APPENDED, self->batches.data, bytes, &length, err);
        self->batches.length = rc ? 0 : length;
        if (rc != REPL_ELIMIT || length <= bytes)
            return rc;
        bytes = length;
    }
}

/* A deleted topic got no marker, however its transactions ended. */
static int find_open(judgment *self, repl__restored_part *part, repl_error *err)
{
    int64_t offset = 0;
    int64_t greatest_ms = -1;
    int rc = repl_log_find_time(part->log, REPL_TIME_GREATEST, REPL_READ_APPENDED, &offset,
                                &greatest_ms, err);
    if (rc)
        return rc == REPL_EEND ? 0 : rc;
    self->cut_ms = REPL__MAX(self->cut_ms, greatest_ms);
    const repl__noted_topic *topic =
        repl__noted_topic_find(&self->work->then, &part->name.topic_id);
    if (topic && topic->is_gone && !part->is_cut)
        return 0;
    for (const repl__producer *producer = repl__log_producers(part->log)->oldest_open;
         !rc && producer; producer = producer->newer_open) {
        transaction open = unknown(part, producer->id, -1);
        offset = REPL__MAX(producer->txn_first_offset, repl__log_offsets_of(part->log)->start);
        if ((rc = read_batches(self, part->log, &offset, REPL__BATCH_HEADER_BYTES, err)))
            break;
        open.epoch = producer->epoch;
        open.first_ms = repl__batch_base_timestamp(self->batches.data);
        rc = add(self, &self->open, open, err);
    }
    return rc;
}

static int see_batch(judgment *self, const uint8_t *batch, repl_error *err)
{
    transaction *running = repl__batch_is_transactional(batch)
                               ? find(&self->running, repl__batch_producer_id(batch))
                               : NULL;
    if (!running)
        return 0;
    if (!repl__batch_is_control(batch)) {
        if (running->epoch < 0)
            running->first_ms = repl__batch_base_timestamp(batch);
        running->epoch = repl__batch_producer_epoch(batch);
        running->last_ms = repl__batch_max_timestamp(batch);
        return 0;
    }
    int type = REPL__CONTROL_NONE;
    int rc = repl__marker_read(batch, &type, NULL, err);
    running->marker_ms = repl__batch_max_timestamp(batch);
    running->marker_offset = repl__batch_base_offset(batch);
    running->has_own_epoch = repl__batch_producer_epoch(batch) > running->epoch;
    if (!rc && type == REPL__CONTROL_COMMIT && running->epoch >= 0)
        rc = add(self, &self->committed, *running, err);
    *running = unknown(running->part, running->producer_id, running->marker_ms);
    return rc;
}

static int read_part(judgment *self, repl__restored_part *part, repl_error *err)
{
    int64_t from_ms = self->cut_ms;
    int rc = 0;
    self->running.count = 0;
    for (size_t i = 0; !rc && i < self->open.count; i++) {
        const transaction *open = &self->open.items[i];
        if (!repl__producers_find(repl__log_producers(part->log), open->producer_id))
            continue;
        from_ms = REPL__MIN(from_ms, open->first_ms);
        if (!find(&self->running, open->producer_id))
            rc = add(self, &self->running, unknown(part, open->producer_id, -1), err);
    }
    int64_t offset = 0;
    if (rc || !self->running.count)
        return rc;
    rc = repl_log_find_time(part->log, REPL__MAX(from_ms, LONGEST_MS) - LONGEST_MS,
                            REPL_READ_APPENDED, &offset, NULL, err);
    while (!rc && !(rc = read_batches(self, part->log, &offset, READ_BYTES, err)))
        for (size_t at = 0; !rc && at < self->batches.length;
             at += repl__batch_size(self->batches.data + at))
            rc = see_batch(self, self->batches.data + at, err);
    for (size_t i = 0; i < self->open.count; i++)
        if (self->open.items[i].part == part)
            self->open.items[i].previous_ms =
                find(&self->running, self->open.items[i].producer_id)->previous_ms;
    return rc == REPL_EEND ? 0 : rc;
}

static int64_t distance(int64_t a, int64_t b)
{
    return a > b ? a - b : b - a;
}

/* Whether its marker is the partner of the one before the open transaction. */
static bool precedes(const transaction *commit, const transaction *open)
{
    if (open->previous_ms < 0)
        return false;
    int64_t apart_ms = distance(commit->marker_ms, open->previous_ms);
    bool has_nearer =
        commit->previous_ms >= 0 && distance(commit->previous_ms, open->previous_ms) < apart_ms;
    return commit->marker_ms <= open->previous_ms ||
           (!has_nearer && apart_ms <= MARKER_SPREAD_MS && commit->first_ms <= open->previous_ms);
}

/* A later transaction of the producer may lack its records in that partition, so it goes too. */
static bool is_undecided(const judgment *self, const transaction *commit, const transaction *open)
{
    if (commit->producer_id != open->producer_id || commit->part == open->part ||
        commit->epoch < open->epoch)
        return false;
    if (commit->epoch == open->epoch && commit->has_own_epoch)
        return true;
    if (commit->marker_ms < self->cut_ms - LAG_MS ||
        distance(open->first_ms, commit->marker_ms) > LONGEST_MS)
        return false;
    if (commit->epoch > open->epoch)
        return true;
    if (commit->marker_ms < open->first_ms)
        return false;
    if (commit->last_ms > open->first_ms)
        return commit->marker_ms > open->previous_ms;
    return commit->marker_ms >= self->cut_ms - MARKER_SPREAD_MS && !precedes(commit, open);
}

static int reverse_commits(judgment *self, repl_error *err)
{
    repl_restore *work = self->work;
    for (size_t i = 0; i < self->committed.count; i++) {
        const transaction *commit = &self->committed.items[i];
        size_t k = 0;
        while (k < self->open.count && !is_undecided(self, commit, &self->open.items[k]))
            k++;
        if (k == self->open.count)
            continue;
        const repl_tier_partition *elsewhere = &self->open.items[k].part->name;
        repl__say(work->engine, REPL_LEVEL_WARNING,
                  "%s-%" PRId32 ": the commit at offset %" PRId64
                  " becomes an abort, since producer %" PRId64 " is undecided in %s-%" PRId32,
                  commit->part->name.topic, commit->part->name.partition, commit->marker_offset,
                  commit->producer_id, elsewhere->topic, elsewhere->partition);
        repl__put_i64(&commit->part->reversals, commit->marker_offset);
        if (commit->part->reversals.failed)
            return repl__fail_memory(err);
        work->info.aborted_transactions++;
        /* It may have committed its input's offsets. */
        work->offsets_until_ms =
            REPL__MIN(work->offsets_until_ms, commit->marker_ms - MARKER_SPREAD_MS);
    }
    return 0;
}

int repl__restore_judge_transactions(repl_restore *work, repl_error *err)
{
    judgment self = {.work = work, .batches = repl__buffer_on(work->mem)};
    int rc = 0;
    for (size_t i = 0; !rc && i < work->part_count; i++)
        rc = work->parts[i].has_ended ? 0 : find_open(&self, &work->parts[i], err);
    self.cut_ms = REPL__MIN(self.cut_ms, repl__wall_ms(work->engine));
    for (size_t i = 0; !rc && self.open.count && i < work->part_count; i++)
        rc = work->parts[i].has_ended ? 0 : read_part(&self, &work->parts[i], err);
    if (!rc)
        rc = reverse_commits(&self, err);
    repl__free(work->mem, self.open.items);
    repl__free(work->mem, self.committed.items);
    repl__free(work->mem, self.running.items);
    repl__buffer_release(&self.batches);
    return rc;
}

int repl__restore_abort_open(repl_restore *work, repl__restored_part *part, repl_error *err)
{
    const repl__producers *producers = repl__log_producers(part->log);
    int rc = 0;
    while (!rc && producers->oldest_open) {
        uint8_t marker[REPL__MARKER_BYTES];
        repl__log_draft_abort(part->log, producers->oldest_open,
                              repl__log_offsets_of(part->log)->end, marker);
        rc = repl_log_replicate(part->log, marker, sizeof marker, err);
        work->info.aborted_transactions++;
    }
    return rc;
}
