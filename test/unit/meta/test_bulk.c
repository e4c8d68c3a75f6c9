/* The snapshot reader's short cut, against the general decoder and replay. */
#include <stdio.h>
#include <stdlib.h>

#include "fixture.h"
#include "meta/bulk.h"
#include "meta/image.h"

#define TOPICS VERSION_33 ";TOPIC name=a topic_id=#1;TOPIC name=b topic_id=#2"

/* Two deltas that get the same records, one through the short cut. */
typedef struct twins {
    world *w;
    repl_meta_delta *quick, *general;
    repl__bulk *bulk;
    int taken, disagreements;
} twins;

static repl_meta_delta *unshared_delta(world *w)
{
    repl_meta_image *empty;
    repl_meta_delta *delta;
    OK(repl_meta_image_new(w->engine, &empty, ERR));
    OK(repl_meta_delta_new(empty, 0, &delta, ERR));
    OK(script_replay(w->engine, delta, TOPICS, ERR));
    repl_meta_image_release(empty);
    return delta;
}

static twins twins_new(uint64_t seed)
{
    world *w = world_new(seed, 0);
    twins t = {w, unshared_delta(w), unshared_delta(w), calloc(1, sizeof(repl__bulk))};
    repl__bulk_init(t.bulk, &t.quick->state.topics, &w->engine->env.mem);
    return t;
}

static int replay_bytes(world *w, repl_meta_delta *delta, const uint8_t *data, size_t length)
{
    repl_meta_record *record = NULL;
    int rc = repl_meta_record_decode(w->engine, data, length, &record, NULL);
    if (!rc)
        rc = repl_meta_delta_replay(delta, record, NULL);
    repl_meta_record_free(record);
    return rc;
}

/* The copy has the exact length, so that the sanitizers see a read past its end. */
static void give(twins *t, const uint8_t *bytes, size_t length)
{
    uint8_t *data = memcpy(malloc(length + !length), bytes, length);
    bool taken = repl__bulk_take(t->bulk, data, length);
    int rc = taken ? 0 : repl__bulk_flush(t->bulk);
    if (!taken && !rc)
        rc = replay_bytes(t->w, t->quick, data, length);
    t->taken += taken;
    t->disagreements += rc != replay_bytes(t->w, t->general, data, length);
    free(data);
}

static void twins_finish(twins *t, int least_taken)
{
    repl_meta_image *quick;
    repl_meta_image *general;
    OK(repl__bulk_flush(t->bulk));
    ck_assert_int_eq(t->disagreements, 0);
    ck_assert_int_ge(t->taken, least_taken);
    OK(repl_meta_delta_apply(t->quick, NULL, &quick, ERR));
    OK(repl_meta_delta_apply(t->general, NULL, &general, ERR));
    ck_assert_uint_eq(repl_meta_image_count(quick, REPL_META_PARTITION),
                      repl_meta_image_count(general, REPL_META_PARTITION));
    expect_same_content(t->w->engine, quick, general);
    repl_meta_image_release(quick);
    repl_meta_image_release(general);
    repl_meta_delta_free(t->quick);
    repl_meta_delta_free(t->general);
    free(t->bulk);
    world_free(t->w);
}

static size_t encode(world *w, const char *script, uint8_t *out)
{
    repl_meta_record *record = script_record(w->engine, script);
    const uint8_t *data;
    size_t length;
    OK(repl_meta_record_encode(record, &data, &length, ERR));
    memcpy(out, data, length);
    repl_meta_record_free(record);
    return length;
}

TEST_LOOP(mangled_records_have_the_same_effect_either_way, 3)
{
    static const char *const scripts[] = {
        "PARTITION@0 topic_id=#1 replicas=[1,2] isr=[1]",
        "PARTITION@1 topic_id=#1 replicas=[1] isr=[1] directories=[#0]",
        "PARTITION@2 topic_id=#1 replicas=[1,2,3] isr=[3,1] directories=[#0,#5,#6]"};
    twins t = twins_new((uint64_t)_i + 1);
    uint8_t good[128] = {0};
    size_t good_length = encode(t.w, scripts[_i], good);
    for (int i = 0; i < 20000; i++) {
        uint8_t data[sizeof good];
        memcpy(data, good, sizeof good);
        data[world_random(t.w, good_length)] = (uint8_t)world_random(t.w, i % 2 ? 256 : 4);
        repl__store_i32(data + 3, i);
        give(&t, data, i % 4 ? good_length : world_random(t.w, sizeof data));
    }
    twins_finish(&t, 4000);
}

TEST_LOOP(ids_with_gaps_repeats_and_other_records_between_have_the_same_effect, 3)
{
    static const char *const forms[] = {
        "replicas=[1,2] isr=[2] directories=[#3,#4]", "replicas=[] isr=[]",
        "replicas=[1] isr=[1] directories=[#0]",
        "replicas=[1,2] isr=[1] adding_replicas=[2] directories=[#3,#4]",
        "replicas=[1,2] isr=[1] last_known_elr=[2] directories=[#3,#4]"};
    static const int steps[] = {1, 1, 1, 1, 1, 1, 2, 0, -3, 40};
    twins t = twins_new((uint64_t)_i + 1);
    int topic = 1;
    for (int i = 0, id = 0; i < 1500; i++) {
        char script[200];
        uint8_t data[200];
        id += steps[world_random(t.w, REPL__COUNT(steps))];
        if (!world_random(t.w, 20))
            topic = 1 + (int)world_random(t.w, 3);
        snprintf(script, sizeof script, "PARTITION topic_id=#%d partition_id=%d leader=%d %s",
                 topic, i % 500 ? id : REPL__PARTITION_LIMIT, i,
                 forms[world_random(t.w, i % 8 ? 3 : REPL__COUNT(forms))]);
        give(&t, data, encode(t.w, script, data));
    }
    twins_finish(&t, 300);
}

TEST(directories_that_crowd_one_place_keep_their_own_numbers)
{
    twins t = twins_new(1);
    uint8_t data[128];
    size_t length =
        encode(t.w, "PARTITION topic_id=#1 replicas=[1] isr=[1] directories=[#3]", data);
    for (int i = 0; i < 100; i++) {
        repl__store_i32(data + 3, i);
        data[length - 1 - sizeof(repl_uuid)] = (uint8_t)(i % 9);
        give(&t, data, length);
    }
    twins_finish(&t, 100);
}
