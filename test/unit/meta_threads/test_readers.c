/* Images are read, built on and released on other threads while their loader goes on.
 * `make TSAN=1 check-meta_threads` checks this for races. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/engine.h"
#include "support/meta_script.h"
#include "support/random.h"
#include "support/test.h"

#define READERS 3
#define TOPICS 70 /* More than one node holds. */
#define PARTITIONS 20
#define CHANGES 1500

typedef struct shelf {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    repl_meta_image *image; /* NULL tells the readers to end. */
    int64_t first_offset;
    uint64_t reads;
    atomic_int faults;
    repl_meta_record *change;
} shelf;

/* Each offset after the first is one change of one partition. */
static bool is_consistent(const repl_meta_image *image, int64_t first_offset, int64_t extra)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_topic topic = {.size = sizeof topic};
    repl_meta_partition partition = {.size = sizeof partition};
    int64_t epochs = 0;
    for (size_t i = 0; !repl_meta_image_topic_at(image, i, &topic); i++)
        for (int32_t k = 0; !repl_meta_image_partition(image, &topic.id, k, &partition); k++)
            epochs += partition.partition_epoch;
    return !repl_meta_image_provenance(image, &provenance) &&
           epochs == provenance.offset - first_offset + extra;
}

static bool can_build_on(const shelf *shared, const repl_meta_image *image)
{
    repl_meta_provenance provenance = {.size = sizeof provenance};
    repl_meta_delta *delta = NULL;
    repl_meta_image *next = NULL;
    bool works = !repl_meta_image_provenance(image, &provenance) &&
                 !repl_meta_delta_new(image, 0, &delta, NULL) &&
                 !repl_meta_delta_replay(delta, shared->change, NULL) &&
                 !repl_meta_delta_apply(delta, &provenance, &next, NULL) &&
                 is_consistent(next, shared->first_offset, 1);
    repl_meta_delta_free(delta);
    repl_meta_image_release(next);
    return works;
}

static void *read_images(void *context)
{
    shelf *shared = context;
    for (;;) {
        pthread_mutex_lock(&shared->lock);
        repl_meta_image *image = shared->image ? repl_meta_image_retain(shared->image) : NULL;
        shared->reads++;
        pthread_cond_signal(&shared->changed);
        pthread_mutex_unlock(&shared->lock);
        if (!image)
            return NULL;
        if (!is_consistent(image, shared->first_offset, 0) || !can_build_on(shared, image))
            shared->faults++;
        repl_meta_image_release(image);
    }
}

/* Waits until a reader has taken the image before, so that the threads do overlap. */
static void put_on_shelf(shelf *shared, const repl_meta_image *image)
{
    pthread_mutex_lock(&shared->lock);
    while (shared->image && !shared->reads)
        pthread_cond_wait(&shared->changed, &shared->lock);
    repl_meta_image *old = shared->image;
    shared->image = image ? repl_meta_image_retain(image) : NULL;
    shared->reads = 0;
    pthread_mutex_unlock(&shared->lock);
    repl_meta_image_release(old);
}

static void feed(repl_engine *engine, repl_meta_loader *loader, script_log *log, const char *script)
{
    repl__buffer batches = repl__buffer_on(&engine->env.mem);
    script_batches(engine, log, script, &batches);
    OK(repl_meta_loader_feed(loader, batches.data, batches.length, ERR));
    repl__buffer_release(&batches);
}

static void create_topics(repl_engine *engine, repl_meta_loader *loader, script_log *log)
{
    repl__buffer script = repl__buffer_on(&engine->env.mem);
    for (int topic = 1; topic <= TOPICS; topic++) {
        repl__put_format(&script, "TOPIC name=t%d topic_id=#%d;", topic, topic);
        for (int i = 0; i < PARTITIONS; i++)
            repl__put_format(&script, "PARTITION topic_id=#%d partition_id=%d partition_epoch=0;",
                             topic, i);
    }
    repl__put_format(&script, "NO_OP");
    feed(engine, loader, log, (const char *)script.data);
    repl__buffer_release(&script);
}

TEST(readers_see_whole_images_and_may_outlast_the_engine)
{
    repl_engine *engine;
    repl_meta_loader *loader;
    script_log log = {0};
    OK(repl_engine_new(NULL, &engine, ERR));
    OK(repl_meta_loader_new(engine, NULL, &loader, ERR));
    create_topics(engine, loader, &log);
    shelf shared = {.lock = PTHREAD_MUTEX_INITIALIZER,
                    .changed = PTHREAD_COND_INITIALIZER,
                    .first_offset = log.next_offset - 1,
                    .change = script_record(engine, "PARTITION_CHANGE topic_id=#1 partition_id=0")};
    put_on_shelf(&shared, repl_meta_loader_image(loader));
    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        ck_assert_int_eq(pthread_create(&readers[i], NULL, read_images, &shared), 0);
    uint64_t seed = 1;
    for (int i = 0; i < CHANGES; i++) {
        char script[80];
        snprintf(script, sizeof script, "PARTITION_CHANGE topic_id=#%d partition_id=%d",
                 1 + (int)random_below(&seed, TOPICS), (int)random_below(&seed, PARTITIONS));
        feed(engine, loader, &log, script);
        if (i % 5 == 0)
            put_on_shelf(&shared, repl_meta_loader_image(loader));
    }
    repl_meta_loader_free(loader);
    repl_engine_free(engine);
    put_on_shelf(&shared, NULL);
    for (int i = 0; i < READERS; i++)
        ck_assert_int_eq(pthread_join(readers[i], NULL), 0);
    repl_meta_record_free(shared.change);
    ck_assert_int_eq(shared.faults, 0);
}
