/* One ordered reader at each isolation level. They seek now and then, and must deliver each record
 * once and in order from there. */
#include <string.h>

#include "sim/sim.h"

#define READERS 2

static struct {
    repl_reader *handles[READERS]; /* The second is read_committed. */
    int64_t next_offsets[READERS][PARTITIONS];
    int promotions;
} all;

static const char *const names[READERS] = {"the uncommitted reader", "the committed reader"};

static void open_readers(sim *s)
{
    char servers[128];
    sim_list_members(s, servers, sizeof servers);
    memset(&all, 0, sizeof all);
    all.promotions = s->promotions;
    OK(repl_engine_set(s->clients->engine, "fetch.max.wait.ms", "200", ERR));
    OK(repl_engine_set(s->clients->engine, "max.partition.fetch.bytes", "2500", ERR));
    for (int i = 0; i < READERS; i++) {
        uint32_t flags = REPL_READER_RESET_EARLIEST | (i ? REPL_READER_COMMITTED : 0);
        OK(repl_reader_open(s->clients->engine, servers, flags, &all.handles[i], ERR));
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            OK(repl_reader_assign(all.handles[i], TOPIC, partition, 0, ERR));
    }
}

static void close_readers(sim *s)
{
    (void)s;
    for (int i = 0; i < READERS; i++)
        OK(repl_reader_close(all.handles[i], ERR));
}

static void seek(int reader, int32_t partition, int64_t offset)
{
    sim_count(PATH_SOUGHT);
    OK(repl_reader_seek(all.handles[reader], TOPIC, partition, offset, ERR));
    all.next_offsets[reader][partition] = offset;
}

static void rewind_all(void)
{
    for (int reader = 0; reader < READERS; reader++)
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            seek(reader, partition, 0);
}

static void check_passed_over(sim *s, int reader, int32_t partition, int64_t end)
{
    int64_t next_offset = all.next_offsets[reader][partition];
    int64_t start = replicas_highest_start(s, partition);
    history_check_gap(s, partition, start > next_offset ? start : next_offset, end, reader == 1,
                      names[reader]);
}

static void check_nothing_is_left(sim *s)
{
    for (int reader = 0; reader < READERS; reader++)
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            check_passed_over(s, reader, partition, history_end(s, partition));
}

static void check_delivery(sim *s, int reader, int32_t partition, const repl_record *record)
{
    int64_t *next_offset = &all.next_offsets[reader][partition];
    record_id id = id_of(s, record);
    sim_count(PATH_DELIVERED);
    if (record->offset < *next_offset && history_holds(s, partition))
        sim_fail(s, "each record once, in order", "%s got offset %lld of partition %d after %lld",
                 names[reader], (long long)record->offset, partition, (long long)*next_offset - 1);
    if (reader == 1 && is_aborted(id) && history_holds(s, partition))
        sim_fail(s, "aborted records stay hidden", "offset %lld of partition %d was delivered",
                 (long long)record->offset, partition);
    history_claim(s, partition, record->offset, id, names[reader]);
    check_passed_over(s, reader, partition, record->offset);
    *next_offset = record->offset + 1;
}

/* A node that missed a promotion may lead in a lower epoch, which clients take for stale news. */
static void restart_after_loss(sim *s)
{
    if (all.promotions != s->promotions && !history_holds(s, 0)) {
        close_readers(s);
        open_readers(s);
    }
    all.promotions = s->promotions;
}

static void step(sim *s)
{
    restart_after_loss(s);
    for (int reader = 0; reader < READERS; reader++) {
        repl_record record = {.size = sizeof record};
        repl_reader_partition source = {.size = sizeof source};
        int rc = 0;
        while (!sim_one_in(s, 20) &&
               !(rc = repl_reader_next(all.handles[reader], &record, &source, ERR)))
            check_delivery(s, reader, source.partition, &record);
        if (rc && rc != REPL_EAGAIN)
            sim_fail(s, "readers go on", "%s: %s", names[reader], test_error.message);
        int32_t partition = (int32_t)sim_random(s, PARTITIONS);
        /* Only backwards: an offset that it has not seen is out of range for a deposed leader. */
        uint64_t seen = (uint64_t)all.next_offsets[reader][partition];
        if (!s->calm && sim_one_in(s, 150))
            seek(reader, partition, (int64_t)sim_random(s, seen + 1));
    }
}

static bool have_caught_up(sim *s)
{
    for (int reader = 0; reader < READERS; reader++) {
        for (int32_t partition = 0; partition < PARTITIONS; partition++) {
            if (s->partitions[partition].leader < 0)
                return false;
            const node *leader = &s->nodes[s->partitions[partition].leader];
            repl_reader_partition state = {.size = sizeof state};
            if (repl_reader_status(all.handles[reader], TOPIC, partition, &state, NULL) ||
                state.position != leader->views[partition].info.end_offset)
                return false;
        }
    }
    return true;
}

static void check_end(sim *s)
{
    /* A node that had yet to hear of the last promotion may have told them of a higher epoch. */
    if (s->promotions && !history_holds(s, 0)) {
        close_readers(s);
        open_readers(s);
    }
    sim_run_until(s, have_caught_up, "the readers are at the end");
    check_nothing_is_left(s);
    rewind_all();
    sim_run_until(s, have_caught_up, "the readers have read everything again");
    check_nothing_is_left(s);
}

const workload readers_workload = {
    .open = open_readers, .step = step, .check_end = check_end, .close = close_readers};
