#include "host.h"

#include <stdlib.h>

#include "base/engine.h"
#include "record/build.h"

#define VALUE_BYTES 32 /* Makes a batch of BATCH_BYTES. */

static void read_shelf(void *user, const repl_fetch_query *query, repl_fetch_answer *answer)
{
    static const repl_fetch_aborted aborted = {.producer_id = 9, .first_offset = 0};
    host *h = user;
    shelf *s = query->partition_user;
    if (h->during_read)
        h->during_read(h);
    s->arrivals += (query->flags & REPL_FETCH_ARRIVAL) != 0;
    answer->flags = s->flags;
    answer->log_start_offset = s->start;
    answer->last_stable_offset = s->stable;
    answer->high_watermark = s->watermark;
    answer->log_end_offset = s->end;
    answer->preferred_replica = s->preferred_replica;
    answer->kafka_code = s->kafka_code;
    answer->leader_id = 5;
    answer->leader_epoch = s->leader_epoch;
    answer->leader_host = "five.test";
    answer->leader_port = 9095;
    answer->aborted = &aborted;
    answer->aborted_count = 1;
    if (query->leader_epoch >= 0 && query->leader_epoch < s->leader_epoch) {
        answer->kafka_code = KAFKA_FENCED_LEADER_EPOCH;
    } else if (query->offset < s->start || query->offset > s->end) {
        answer->kafka_code = KAFKA_OFFSET_OUT_OF_RANGE;
    } else if (!(s->flags & REPL_FETCH_PENDING)) {
        answer->records = h->batches + query->offset * BATCH_BYTES;
        answer->records_length = (size_t)(s->end - query->offset) * BATCH_BYTES;
    }
}

static void note_current(void *user, void *partition_user, int32_t replica_id, int64_t time_ms)
{
    (void)user;
    ck_assert_int_ge(replica_id, 0);
    ((shelf *)partition_user)->current_ms = time_ms;
}

static void build_batches(host *h)
{
    static const uint8_t value[VALUE_BYTES];
    repl__buffer out = repl__buffer_on(&h->w->engine->env.mem);
    for (int64_t offset = 0; offset < MOST_OFFSETS; offset++) {
        repl__build build = repl__build_on(&out);
        build.base_offset = offset;
        repl__build_add(&build, 1, NULL, 0, value, sizeof value);
        OK(repl__build_finish(&build, NULL, ERR));
    }
    ck_assert_uint_eq(out.length, sizeof h->batches);
    memcpy(h->batches, out.data, sizeof h->batches);
    repl__buffer_release(&out);
}

repl_fetch_storage host_storage(host *h)
{
    return (repl_fetch_storage){.size = sizeof(repl_fetch_storage),
                                .user = h,
                                .read = read_shelf,
                                .stayed_current = note_current};
}

host *host_new(uint64_t seed, size_t partitions)
{
    host *h = calloc(1, sizeof *h);
    ck_assert_ptr_nonnull(h);
    h->w = world_new(seed, 0);
    h->shelves = calloc(partitions + 1, sizeof *h->shelves);
    build_batches(h);
    repl_fetch_storage storage = host_storage(h);
    OK(repl_fetch_cache_new(h->w->engine, &storage, &h->cache, ERR));
    for (size_t i = 0; i < partitions; i++)
        host_add(h, "t", (int32_t)i);
    return h;
}

void host_free(host *h)
{
    repl_fetch_cache_free(h->cache);
    world_free(h->w);
    free(h->shelves);
    free(h);
}

void host_set(host *h, const char *name, const char *value)
{
    OK(repl_engine_set(h->w->engine, name, value, ERR));
}

void host_add(host *h, const char *label, int32_t index)
{
    shelf *s = &h->shelves[index];
    repl_uuid id = asker_topic_id(label);
    *s = (shelf){.preferred_replica = -1, .current_ms = -1};
    OK(repl_fetch_partition_new(h->cache, "t", index, &id, s, &s->handle, ERR));
}

void host_changed(host *h, int32_t index)
{
    OK(repl_fetch_partition_changed(h->shelves[index].handle, 0, ERR));
}

void host_append(host *h, int32_t index, int64_t batches)
{
    shelf *s = &h->shelves[index];
    s->stable = s->watermark = s->end += batches;
    ck_assert_int_le(s->end, MOST_OFFSETS);
    host_changed(h, index);
}

repl_fetch_cache_stats host_metrics(const host *h)
{
    repl_fetch_cache_stats stats = {.size = sizeof stats};
    OK(repl_fetch_cache_get_stats(h->cache, &stats, ERR));
    return stats;
}

asker *host_open_session(host *h, int32_t replica_id, int32_t count)
{
    asker *a = asker_new(h->w, h->cache, replica_id);
    for (int32_t i = 0; i < count; i++)
        asker_want(a, "t", i, 0);
    ck_assert(asker_send(a));
    return a;
}
