/* A transaction that is open in one partition at the restore point is aborted there. Its commit
 * marker may have reached other partitions first, and there it is turned into an abort.
 *
 * Nothing in a log names a transaction. Under transaction version 2 each has a producer epoch of
 * its own. Before that, only times tell which of a producer's commits is the one that is open
 * elsewhere (undecided.h), so those are reversed only near the restore point. */
#include <inttypes.h>

#include "inspect/restore/undecided.h"
#include "log/abort_marker.h"

#define READ_BYTES ((size_t)1 << 20)
/* How far partitions' copies may be apart. */
#define LAG_MS 60000
/* Kafka's longest transaction. */
#define LONGEST_MS 900000
/* Later than any clock, and low enough that sums of times cannot overflow. */
#define LATEST_MS ((int64_t)1 << 56)

typedef struct transactions {
    repl__txn_part *items;
    size_t count, capacity;
} transactions;

typedef struct judgment {
    repl_restore *work;
    transactions open, ended;
    transactions running; /* In the partition that is being read, one for each producer. */
    int64_t cut_ms;
    repl__buffer batches;
} judgment;

static int add(const judgment *self, transactions *list, repl__txn_part item, repl_error *err)
{
    if (repl__grow(self->work->mem, &list->items, &list->capacity, list->count + 1, sizeof item))
        return repl__fail_memory(err);
    list->items[list->count++] = item;
    return 0;
}

static repl__txn_part *find(const transactions *list, int64_t producer_id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].producer_id == producer_id)
            return &list->items[i];
    return NULL;
}

static repl__txn_part unknown(repl__restored_part *part, int64_t producer_id, int64_t previous_ms)
{
    return (repl__txn_part){.part = part,
                            .producer_id = producer_id,
                            .epoch = -1,
                            .first_ms = -1,
                            .last_ms = -1,
                            .previous_ms = previous_ms,
                            .next_ms = -1,
                            .marker_ms = -1};
}

static int64_t bounded(int64_t time_ms)
{
    return REPL__MIN(REPL__MAX(time_ms, -1), LATEST_MS);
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
        repl__txn_part open = unknown(part, producer->id, -1);
        offset = REPL__MAX(producer->txn_first_offset, repl__log_offsets_of(part->log)->start);
        if ((rc = read_batches(self, part->log, &offset, REPL__BATCH_HEADER_BYTES, err)))
            break;
        open.epoch = producer->epoch;
        open.first_ms = open.last_ms = bounded(repl__batch_base_timestamp(self->batches.data));
        rc = add(self, &self->open, open, err);
    }
    return rc;
}

static int see_batch(judgment *self, const uint8_t *batch, repl_error *err)
{
    repl__txn_part *running = repl__batch_is_transactional(batch)
                                  ? find(&self->running, repl__batch_producer_id(batch))
                                  : NULL;
    if (!running)
        return 0;
    if (!repl__batch_is_control(batch)) {
        if (running->epoch < 0)
            running->first_ms = bounded(repl__batch_base_timestamp(batch));
        running->epoch = repl__batch_producer_epoch(batch);
        running->last_ms = REPL__MAX(running->last_ms, bounded(repl__batch_max_timestamp(batch)));
        return 0;
    }
    int type = REPL__CONTROL_NONE;
    int rc = repl__marker_read(batch, &type, NULL, err);
    running->marker_ms = bounded(repl__batch_max_timestamp(batch));
    running->marker_offset = repl__batch_base_offset(batch);
    running->has_own_epoch = repl__batch_producer_epoch(batch) > running->epoch;
    running->is_commit = type == REPL__CONTROL_COMMIT;
    if (!rc && running->epoch >= 0)
        rc = add(self, &self->ended, *running, err);
    *running = unknown(running->part, running->producer_id, running->marker_ms);
    return rc;
}

/* Call it when the transaction's partition has just been read. */
static void complete_open(judgment *self, repl__txn_part *open)
{
    const repl__txn_part *seen = find(&self->running, open->producer_id);
    open->previous_ms = seen->previous_ms;
    open->last_ms = REPL__MAX(open->last_ms, seen->last_ms);
    for (size_t i = self->ended.count; i-- > 0 && self->ended.items[i].part == open->part;)
        if (self->ended.items[i].producer_id == open->producer_id)
            self->ended.items[i].next_ms = open->first_ms;
}

static int read_part(judgment *self, repl__restored_part *part, repl_error *err)
{
    int64_t from_ms = self->cut_ms;
    int rc = 0;
    self->running.count = 0;
    for (size_t i = 0; !rc && i < self->open.count; i++) {
        const repl__txn_part *open = &self->open.items[i];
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
            complete_open(self, &self->open.items[i]);
    return rc == REPL_EEND ? 0 : rc;
}

static int compare_ended(const void *left, const void *right)
{
    const repl__txn_part *a = left;
    const repl__txn_part *b = right;
    if (a->producer_id != b->producer_id)
        return repl__order(a->producer_id, b->producer_id);
    if (a->epoch != b->epoch)
        return repl__order(a->epoch, b->epoch);
    return a->marker_ms != b->marker_ms ? repl__order(a->marker_ms, b->marker_ms)
                                        : repl__order(a->marker_offset, b->marker_offset);
}

static int reverse(repl_restore *work, repl__txn_part *ended, const repl__txn_part *open,
                   repl_error *err)
{
    if (!ended->is_commit || ended->is_undecided)
        return 0;
    ended->is_undecided = true;
    repl__say(work->engine, REPL_LEVEL_WARNING,
              "%s-%" PRId32 ": the commit at offset %" PRId64
              " becomes an abort, since producer %" PRId64 " is undecided in %s-%" PRId32,
              ended->part->name.topic, ended->part->name.partition, ended->marker_offset,
              ended->producer_id, open->part->name.topic, open->part->name.partition);
    repl__put_i64(&ended->part->reversals, ended->marker_offset);
    work->info.aborted_transactions++;
    /* It may have committed its input's offsets. */
    work->offsets_until_ms =
        REPL__MIN(work->offsets_until_ms, ended->marker_ms - REPL__MARKER_SPREAD_MS);
    return ended->part->reversals.failed ? repl__fail_memory(err) : 0;
}

/* A later transaction of the producer may lack its records in that partition, so it goes too. */
static int judge(const judgment *self, const repl__txn_history *history, const repl__txn_part *open,
                 repl_error *err)
{
    const repl__txn_part *last = &history->items[history->count - 1];
    if (last->producer_id != open->producer_id || last->epoch < open->epoch)
        return 0;
    bool is_same_epoch = last->epoch == open->epoch;
    /* One that is older than any timeout hangs, and its producer has long gone on without it. */
    if (!is_same_epoch &&
        last->marker_ms - REPL__MAX(open->last_ms, open->previous_ms) > LONGEST_MS)
        return 0;
    bool is_that_one = is_same_epoch && history->items[0].has_own_epoch;
    size_t first = is_same_epoch && !is_that_one ? repl__first_undecided(history, open) : 0;
    if (first == history->count)
        return 0;
    if (!is_that_one && history->items[first].marker_ms < self->cut_ms - LAG_MS) {
        if (is_same_epoch)
            repl__say(self->work->engine, REPL_LEVEL_WARNING,
                      "%s-%" PRId32 ": producer %" PRId64 " has been undecided for over a minute, "
                      "so what it has committed elsewhere since then may show in part",
                      open->part->name.topic, open->part->name.partition, open->producer_id);
        return 0;
    }
    int rc = 0;
    for (size_t i = first; !rc && i < history->count; i++)
        rc = reverse(self->work, &history->items[i], open, err);
    return rc;
}

static int reverse_commits(judgment *self, repl_error *err)
{
    repl__txn_part *items = self->ended.items;
    int64_t end_ms = bounded(REPL__MIN(self->work->until_ms, self->work->info.backup_ms));
    repl__sort(items, self->ended.count, sizeof *items, compare_ended);
    int rc = 0;
    for (size_t first = 0, end = 0; !rc && first < self->ended.count; first = end) {
        while (end < self->ended.count && items[end].producer_id == items[first].producer_id &&
               items[end].epoch == items[first].epoch)
            end++;
        const repl__txn_history history = repl__txn_history_of(items + first, end - first, end_ms);
        for (size_t i = 0; !rc && i < self->open.count; i++)
            rc = judge(self, &history, &self->open.items[i], err);
    }
    return rc;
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
    repl__free(work->mem, self.ended.items);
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
