/* The cache against a model that reads every partition of a session on every occasion. */
#include <stdio.h>

#include "host.h"

#define PARTITIONS 8
#define CLIENTS 3
#define STEPS 1500
#define WAIT_MS 100

typedef struct slot {
    int32_t index, max_bytes, leader_epoch;
    int64_t offset, sent_watermark, sent_start;
} slot;

typedef struct client {
    asker *asker;
    slot slots[PARTITIONS];
    size_t count;
    bool full, waiting;
    int64_t deadline_ms;
} client;

typedef struct reading {
    int32_t error;
    int64_t batches;
    int64_t available_bytes;
} reading;

static host *h;

static int64_t pick(int64_t bound)
{
    return (int64_t)world_random(h->w, (uint64_t)bound);
}

static reading read_slot(const client *c, const slot *at, int64_t bytes_left, bool at_least_one)
{
    const shelf *s = &h->shelves[at->index];
    if (at->leader_epoch < s->leader_epoch)
        return (reading){.error = KAFKA_FENCED_LEADER_EPOCH};
    if (at->offset < s->start || at->offset > s->end)
        return (reading){.error = KAFKA_OFFSET_OUT_OF_RANGE};
    int64_t bound = c->asker->request.isolation_level ? s->stable : s->watermark;
    int64_t there = REPL__MAX((c->asker->replica_id >= 0 ? s->end : bound) - at->offset, 0);
    int64_t fit = REPL__MAX(REPL__MIN(bytes_left, at->max_bytes) / BATCH_BYTES, at_least_one);
    return (reading){.batches = REPL__MIN(there, fit),
                     .available_bytes = REPL__MIN(there * BATCH_BYTES, at->max_bytes)};
}

static bool must_answer(const client *c)
{
    const repl__fetch_request *request = &c->asker->request;
    int64_t available_bytes = 0;
    for (size_t i = 0; i < c->count; i++) {
        reading r = read_slot(c, &c->slots[i], INT32_MAX, false);
        if (r.error)
            return true;
        available_bytes += r.available_bytes;
    }
    return h->w->now_ms >= c->deadline_ms ||
           available_bytes >= REPL__MIN(request->min_bytes, request->max_bytes);
}

static void expect_listed(client *c, slot *at, reading r, char *text, size_t capacity)
{
    const shelf *s = &h->shelves[at->index];
    at->sent_watermark = r.error ? -1 : s->watermark;
    at->sent_start = r.error ? -1 : s->start;
    const repl__fetch_response_partition *result = asker_result(c->asker, "t", at->index);
    ck_assert_int_eq(result->high_watermark, at->sent_watermark);
    ck_assert_int_eq(result->log_start_offset, at->sent_start);
    size_t length = strlen(text);
    length +=
        (size_t)snprintf(text + length, capacity - length, "%st-%d", length ? " " : "", at->index);
    if (r.error)
        snprintf(text + length, capacity - length, "!%d", r.error);
    else if (r.batches)
        snprintf(text + length, capacity - length, "[%lld,%lld)", (long long)at->offset,
                 (long long)at->offset + r.batches);
}

static void expect_response(client *c)
{
    char expected[512] = "";
    slot stay[PARTITIONS];
    slot move[PARTITIONS];
    size_t stay_count = 0;
    size_t move_count = 0;
    int64_t bytes_left = c->asker->request.max_bytes;
    bool has_records = false;
    for (size_t i = 0; i < c->count; i++) {
        slot *at = &c->slots[i];
        const shelf *s = &h->shelves[at->index];
        reading r = read_slot(c, at, REPL__MAX(bytes_left, 0), !has_records);
        if (c->full || r.error || r.batches || s->watermark != at->sent_watermark ||
            s->start != at->sent_start)
            expect_listed(c, at, r, expected, sizeof expected);
        bytes_left -= r.batches * BATCH_BYTES;
        has_records |= r.batches > 0;
        if (r.batches && !c->full)
            move[move_count++] = *at;
        else
            stay[stay_count++] = *at;
    }
    memcpy(c->slots, stay, stay_count * sizeof *stay);
    memcpy(c->slots + stay_count, move, move_count * sizeof *move);
    ck_assert_str_eq(asker_summary(c->asker), expected);
}

static void check_client(client *c)
{
    if (!c->waiting)
        return;
    c->waiting = !asker_poll(c->asker);
    ck_assert_int_eq(!c->waiting, must_answer(c));
    if (!c->waiting)
        expect_response(c);
}

static slot *find_slot(client *c, int32_t index)
{
    for (size_t i = 0; i < c->count; i++) {
        if (c->slots[i].index == index)
            return &c->slots[i];
    }
    return NULL;
}

static void want(client *c, int32_t index)
{
    const shelf *s = &h->shelves[index];
    slot *at = find_slot(c, index);
    if (!at) {
        at = &c->slots[c->count++];
        *at = (slot){.index = index, .sent_watermark = -1, .sent_start = -1};
    }
    int64_t tail = c->asker->replica_id >= 0 ? s->end : s->watermark;
    at->offset = pick(4) ? tail : s->start + pick(s->end - s->start + 2);
    at->max_bytes = BATCH_BYTES + (int32_t)pick(4 * BATCH_BYTES);
    at->leader_epoch = s->leader_epoch;
    repl__fetch_request_partition *wanted = asker_want(c->asker, "t", index, at->offset);
    wanted->max_bytes = at->max_bytes;
    wanted->current_leader_epoch = at->leader_epoch;
}

static void forget(client *c, int32_t index)
{
    slot *at = find_slot(c, index);
    if (!at || c->count == 1)
        return;
    asker_forget(c->asker, "t", index);
    memmove(at, at + 1, (size_t)(c->slots + --c->count - at) * sizeof *at);
}

static void send_request(client *c)
{
    repl__fetch_request *request = &c->asker->request;
    c->full = !request->session_id || !pick(40);
    if (c->full) {
        request->session_epoch = 0;
        c->count = 0;
    }
    for (size_t i = 0; i < c->count; i++) {
        reading r = read_slot(c, &c->slots[i], INT32_MAX, true);
        if ((r.error || r.batches) && pick(4))
            want(c, c->slots[i].index);
    }
    while (!c->count || !pick(3))
        want(c, (int32_t)pick(PARTITIONS));
    if (!c->full && !pick(5))
        forget(c, (int32_t)pick(PARTITIONS));
    if (!pick(20))
        request->isolation_level = (int8_t)pick(2);
    request->max_bytes = pick(2) ? 1 << 20 : 1 + (int32_t)pick(6 * BATCH_BYTES);
    request->min_bytes = pick(2) ? 1 : (int32_t)pick(6) * BATCH_BYTES;
    request->max_wait_ms = pick(4) ? WAIT_MS : 0;
    c->deadline_ms = h->w->now_ms + request->max_wait_ms;
    c->waiting = true;
    const repl__buffer *frame = asker_frame(c->asker);
    OK(repl_fetch_channel_serve(c->asker->channel, frame->data, frame->length, 0, ERR));
}

static void change_partition(int32_t index)
{
    shelf *s = &h->shelves[index];
    uint32_t flags = 0;
    int64_t kind = pick(20);
    if (kind < 8) {
        s->end = REPL__MIN(s->end + 1, MOST_OFFSETS);
        flags = REPL_FETCH_END_ONLY;
    } else if (kind < 14) {
        s->watermark += pick(s->end - s->watermark + 1);
    } else if (kind < 17) {
        s->stable += pick(s->watermark - s->stable + 1);
    } else if (kind == 17) {
        s->start += pick(s->stable - s->start + 1);
    } else if (kind == 18) {
        s->end = s->watermark;
    } else {
        s->leader_epoch++;
    }
    OK(repl_fetch_partition_changed(s->handle, flags, ERR));
}

TEST_LOOP(responses_and_their_timing_match_the_model, 20)
{
    h = host_new((uint64_t)_i + 1, PARTITIONS);
    client clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        clients[i] = (client){.asker = asker_new(h->w, h->cache, i ? -1 : 2)};
        clients[i].asker->version = (int16_t)(9 + pick(10));
    }
    for (int step = 0; step < STEPS; step++) {
        client *c = &clients[pick(CLIENTS)];
        int64_t kind = pick(10);
        if (kind < 4 && !c->waiting)
            send_request(c);
        else if (kind < 8)
            change_partition((int32_t)pick(PARTITIONS));
        else
            world_advance(h->w, pick(WAIT_MS / 2));
        for (int i = 0; i < CLIENTS; i++)
            check_client(&clients[i]);
    }
    ck_assert_uint_gt(host_metrics(h).incremental_requests, 100);
    for (int i = 0; i < CLIENTS; i++)
        asker_free(clients[i].asker);
    host_free(h);
}
