/* The watermark and ISR against a model that, like Kafka, updates a follower's state for every
 * partition on every fetch, and looks for laggards at every moment. */
#include "site.h"

#define FOLLOWERS 2
#define ALLOWED_LAG_MS 100
#define NEVER (-1000000)
#define STEPS 1500

typedef struct model_follower {
    bool in_isr, proposed, wanted;
    int64_t asking_offset;
    int64_t end, fetched_ms, caught_up_ms, leader_end_at_fetch;
} model_follower;

typedef struct model {
    int64_t end, watermark, epoch_start;
    int32_t epoch;
    bool proposing;
    model_follower followers[FOLLOWERS];
} model;

static site *leader;
static asker *askers[FOLLOWERS];
static model models[SITE_PARTITIONS];
static int min_isr;

static int64_t pick(int64_t bound)
{
    return (int64_t)world_random(leader->w, (uint64_t)bound);
}

static bool is_caught_up(const model *m, const model_follower *f)
{
    return f->end == m->end || leader->w->now_ms - f->caught_up_ms <= ALLOWED_LAG_MS;
}

static const char *isr_of(const model *m, bool proposed)
{
    static char digits[FOLLOWERS + 2];
    size_t length = 0;
    digits[length++] = '1';
    for (int i = 0; i < FOLLOWERS; i++) {
        if (proposed ? m->followers[i].proposed : m->followers[i].in_isr)
            digits[length++] = (char)('2' + i);
    }
    digits[length] = '\0';
    return digits;
}

static void scan(model *m)
{
    int64_t least = m->end;
    bool shrinks = false;
    for (int i = 0; i < FOLLOWERS; i++) {
        model_follower *f = &m->followers[i];
        if (f->in_isr || (m->proposing && f->proposed) || is_caught_up(m, f))
            least = REPL__MIN(least, f->end);
        if (!m->proposing) {
            f->proposed = f->in_isr && is_caught_up(m, f);
            shrinks |= f->proposed != f->in_isr;
        }
    }
    m->proposing |= shrinks;
    if ((int)strlen(isr_of(m, false)) >= min_isr)
        m->watermark = REPL__MAX(m->watermark, least);
}

static void scan_and_compare(void)
{
    for (int32_t i = 0; i < SITE_PARTITIONS; i++) {
        model *m = &models[i];
        scan(m);
        ck_assert_int_eq(site_offsets(leader, i)->watermark, m->watermark);
        ck_assert_str_eq(site_isr(leader, i), isr_of(m, false));
        ck_assert_str_eq(site_proposal(leader, i), m->proposing ? isr_of(m, true) : "none");
    }
}

static void note_fetch(model *m, model_follower *f)
{
    int64_t now_ms = leader->w->now_ms;
    if (f->asking_offset >= m->end)
        f->caught_up_ms = now_ms;
    else if (f->asking_offset >= f->leader_end_at_fetch)
        f->caught_up_ms = REPL__MAX(f->caught_up_ms, f->fetched_ms);
    f->end = f->asking_offset;
    f->fetched_ms = now_ms;
    f->leader_end_at_fetch = m->end;
    if (m->proposing || f->in_isr || f->end < m->watermark || f->end < m->epoch_start)
        return;
    for (int i = 0; i < FOLLOWERS; i++)
        m->followers[i].proposed = m->followers[i].in_isr || &m->followers[i] == f;
    m->proposing = true;
}

static void fetch(int who)
{
    asker *a = askers[who];
    bool full = !a->request.session_id || !pick(30);
    if (full)
        a->request.session_epoch = 0;
    for (int32_t i = 0; i < SITE_PARTITIONS; i++) {
        model *m = &models[i];
        model_follower *f = &m->followers[who];
        bool wanted = !i || (f->wanted ? pick(30) > 0 : !pick(3));
        int64_t offset = pick(3) ? m->end : f->asking_offset + pick(m->end - f->asking_offset + 1);
        if (wanted && (full || !f->wanted || offset != f->asking_offset))
            asker_want(a, "t", i, offset);
        else if (!wanted && f->wanted)
            asker_forget(a, "t", i);
        f->wanted = wanted;
        f->asking_offset = offset;
        if (wanted)
            note_fetch(m, f);
    }
    a->request.max_wait_ms = (int32_t)pick(2) * 20;
    asker_send(a);
}

static void commit(int32_t index)
{
    model *m = &models[index];
    if (!m->proposing)
        return;
    for (int i = 0; i < FOLLOWERS; i++)
        m->followers[i].in_isr = m->followers[i].proposed;
    m->proposing = false;
    site_judge(leader, index, KAFKA_NONE);
}

static void elect(int32_t index)
{
    model *m = &models[index];
    m->epoch_start = m->end;
    m->proposing = false;
    for (int i = 0; i < FOLLOWERS; i++)
        m->followers[i].caught_up_ms = m->followers[i].in_isr ? leader->w->now_ms : NEVER;
    site_lead(leader, index, ++m->epoch, "123", isr_of(m, false));
}

static void take_step(bool *waiting)
{
    int32_t index = (int32_t)pick(SITE_PARTITIONS);
    int who = (int)pick(FOLLOWERS);
    int64_t kind = pick(100);
    if (kind < 40 && !waiting[who]) {
        fetch(who);
        waiting[who] = repl_fetch_channel_status(askers[who]->channel, NULL) == REPL_EAGAIN;
    } else if (kind >= 40 && kind < 50) {
        site_append(leader, index, 1);
        models[index].end++;
    } else if (kind >= 50 && kind < 70) {
        commit(index);
    } else if (kind == 70) {
        elect(index);
    } else {
        for (int64_t ms = pick(pick(8) ? 20 : ALLOWED_LAG_MS); ms > 0; ms--) {
            world_advance(leader->w, 1);
            for (int32_t i = 0; i < SITE_PARTITIONS; i++)
                scan(&models[i]);
        }
    }
}

TEST_LOOP(the_watermark_and_isr_match_the_model, 12)
{
    leader = site_new(1, 0);
    leader->w->random_state = (uint64_t)_i;
    min_isr = 1 + _i % 2;
    site_set(leader, "replica.lag.time.max.ms", "100");
    site_set(leader, "min.insync.replicas", min_isr == 1 ? "1" : "2");
    site_open(leader);
    for (int i = 0; i < FOLLOWERS; i++)
        askers[i] = asker_new(leader->w, repl__replicas_cache(leader->set), 2 + i);
    for (int32_t i = 0; i < SITE_PARTITIONS; i++) {
        model_follower unheard = {.in_isr = true, .end = -1, .fetched_ms = NEVER};
        models[i] = (model){.followers = {unheard, unheard}};
        elect(i);
    }
    bool waiting[FOLLOWERS] = {false};
    for (int step = 0; step < STEPS; step++) {
        take_step(waiting);
        for (int i = 0; i < FOLLOWERS; i++)
            waiting[i] = waiting[i] && !asker_poll(askers[i]);
        scan_and_compare();
    }
    ck_assert_uint_gt(site_counters(leader).isr_shrinks, 5);
    ck_assert_uint_gt(site_counters(leader).isr_expands, 5);
    for (int i = 0; i < FOLLOWERS; i++)
        asker_free(askers[i]);
    site_free(leader);
}
