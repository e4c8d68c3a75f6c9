/* One ordered reader at each isolation level. They seek now and then, and must deliver each record
 * once and in order from there. */
#include <stdlib.h>

#include "sim/sim.h"

#define READERS 2
#define SERVERS "node:9000,node:9001,node:9002"

typedef struct readers {
    repl_reader *handles[READERS]; /* The second is read_committed. */
    int64_t next_offsets[READERS][PARTITIONS];
} readers;

static const char *const names[READERS] = {"the uncommitted reader", "the committed reader"};

readers *readers_new(sim *s)
{
    readers *all = calloc(1, sizeof *all);
    OK(repl_engine_set(s->clients->engine, "fetch.max.wait.ms", "200", ERR));
    OK(repl_engine_set(s->clients->engine, "max.partition.fetch.bytes", "2500", ERR));
    for (int i = 0; i < READERS; i++) {
        uint32_t flags = REPL_READER_RESET_EARLIEST | (i ? REPL_READER_COMMITTED : 0);
        OK(repl_reader_open(s->clients->engine, SERVERS, flags, &all->handles[i], ERR));
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            OK(repl_reader_assign(all->handles[i], TOPIC, partition, 0, ERR));
    }
    return all;
}

void readers_free(readers *all)
{
    for (int i = 0; i < READERS; i++)
        OK(repl_reader_close(all->handles[i], ERR));
    free(all);
}

static void seek(sim *s, int reader, int32_t partition, int64_t offset)
{
    sim_count(PATH_SOUGHT);
    OK(repl_reader_seek(s->readers->handles[reader], TOPIC, partition, offset, ERR));
    s->readers->next_offsets[reader][partition] = offset;
}

void readers_rewind(sim *s)
{
    for (int reader = 0; reader < READERS; reader++)
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            seek(s, reader, partition, 0);
}

/* Only what retention has taken from some replica may be passed over unseen. */
static int64_t highest_start(const sim *s, int32_t partition)
{
    int64_t highest = 0;
    for (int i = 0; i < s->node_count; i++)
        if (s->nodes[i].highest_starts[partition] > highest)
            highest = s->nodes[i].highest_starts[partition];
    return highest;
}

static void check_passed_over(sim *s, int reader, int32_t partition, int64_t end)
{
    int64_t next_offset = s->readers->next_offsets[reader][partition];
    int64_t start = highest_start(s, partition);
    history_check_gap(s, partition, start > next_offset ? start : next_offset, end, reader == 1,
                      names[reader]);
}

void readers_check_end(sim *s)
{
    for (int reader = 0; reader < READERS; reader++)
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            check_passed_over(s, reader, partition, history_end(s, partition));
}

static void check_delivery(sim *s, int reader, int32_t partition, const repl_record *record)
{
    int64_t *next_offset = &s->readers->next_offsets[reader][partition];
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

void readers_step(sim *s)
{
    for (int reader = 0; reader < READERS; reader++) {
        repl_record record = {.size = sizeof record};
        repl_reader_partition source = {.size = sizeof source};
        int rc = 0;
        while (!sim_one_in(s, 20) &&
               !(rc = repl_reader_next(s->readers->handles[reader], &record, &source, ERR)))
            check_delivery(s, reader, source.partition, &record);
        if (rc && rc != REPL_EAGAIN)
            sim_fail(s, "readers go on", "%s: %s", names[reader], test_error.message);
        int32_t partition = (int32_t)sim_random(s, PARTITIONS);
        /* Only backwards: an offset that it has not seen is out of range for a deposed leader. */
        uint64_t seen = (uint64_t)s->readers->next_offsets[reader][partition];
        if (!s->calm && sim_one_in(s, 150))
            seek(s, reader, partition, (int64_t)sim_random(s, seen + 1));
    }
}

bool readers_caught_up(const sim *s)
{
    for (int reader = 0; reader < READERS; reader++) {
        for (int32_t partition = 0; partition < PARTITIONS; partition++) {
            const node *leader = &s->nodes[controller_state(s, partition)->leader];
            repl_reader_partition state = {.size = sizeof state};
            if (repl_reader_status(s->readers->handles[reader], TOPIC, partition, &state, NULL) ||
                state.position != leader->views[partition].info.end_offset)
                return false;
        }
    }
    return true;
}
