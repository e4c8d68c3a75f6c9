/* Metadata images: memory, loading and printing a snapshot, and a delta of one partition.
 * Partitions have three replicas with directories, on 30 brokers. Nothing waits, so the times are
 * CPU times. */
#include <fcntl.h>
#include <librepl/meta.h>
#include <malloc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/crc.h"
#include "bench/bench.h"
#include "support/meta_script.h"
#include "support/random.h"

#define BROKERS 30
#define REPLICAS 3
#define DELTAS 100000
#define CHANGES 65536
#define SNAPSHOT_NAME "00000000000000000100-0000000001.checkpoint"

typedef struct cluster {
    repl_engine *engine;
    size_t topic_count, partitions_per_topic;
    char path[4096]; /* Of its snapshot. */
    repl_meta_image *image;
    repl_meta_record **changes; /* Of partitions picked at random. */
} cluster;

static void set_number(repl_meta_record *record, const char *path, size_t number)
{
    BENCH_CHECK(!repl_meta_record_set_number(record, path, (int64_t)number, &bench_error));
}

static void set_bytes(repl_meta_record *record, const char *path, const void *data, size_t length)
{
    BENCH_CHECK(!repl_meta_record_set_bytes(record, path, data, length, &bench_error));
}

static void set_id(repl_meta_record *record, const char *path, size_t number)
{
    repl_uuid id = script_id(number + 1);
    set_bytes(record, path, &id, sizeof id);
}

static repl_meta_record *record_new(repl_engine *engine, int32_t kind, int32_t version)
{
    repl_meta_record *record;
    BENCH_CHECK(!repl_meta_record_new(engine, kind, version, &record, &bench_error));
    return record;
}

static repl_meta_record *partition_new(repl_engine *engine, size_t leader)
{
    repl_meta_record *record = record_new(engine, REPL_META_PARTITION, 2);
    set_number(record, "leader", leader);
    set_number(record, "partition_epoch", 0);
    for (size_t i = 0; i < REPLICAS; i++) {
        char path[32];
        snprintf(path, sizeof path, "replicas.%zu", i);
        set_number(record, path, (leader + i) % BROKERS);
        snprintf(path, sizeof path, "isr.%zu", i);
        set_number(record, path, (leader + i) % BROKERS);
        snprintf(path, sizeof path, "directories.%zu", i);
        set_id(record, path, (leader + i) % BROKERS);
    }
    return record;
}

static void add_topics(const cluster *shape, repl_meta_delta *delta)
{
    repl_meta_record *topic = record_new(shape->engine, REPL_META_TOPIC, 0);
    repl_meta_record *partitions[BROKERS];
    for (size_t i = 0; i < BROKERS; i++)
        partitions[i] = partition_new(shape->engine, i);
    for (size_t t = 0; t < shape->topic_count; t++) {
        char name[32];
        set_bytes(topic, "name", name, (size_t)snprintf(name, sizeof name, "topic-%06zu", t));
        set_id(topic, "topic_id", t);
        BENCH_CHECK(!repl_meta_delta_replay(delta, topic, &bench_error));
        for (size_t p = 0; p < shape->partitions_per_topic; p++) {
            repl_meta_record *partition = partitions[(t + p) % BROKERS];
            set_id(partition, "topic_id", t);
            set_number(partition, "partition_id", p);
            BENCH_CHECK(!repl_meta_delta_replay(delta, partition, &bench_error));
        }
    }
    repl_meta_record_free(topic);
    for (size_t i = 0; i < BROKERS; i++)
        repl_meta_record_free(partitions[i]);
}

static void write_snapshot(cluster *shape)
{
    repl_meta_image *image;
    repl_meta_delta *delta;
    repl_meta_writer *writer;
    repl_meta_provenance provenance = {sizeof provenance, 1, .offset = 99, .epoch = 1};
    repl_meta_record *version = record_new(shape->engine, REPL_META_FEATURE_LEVEL, 0);
    set_bytes(version, "name", "metadata.version", strlen("metadata.version"));
    set_number(version, "feature_level", REPL_META_VERSION_HIGHEST);
    BENCH_CHECK(!repl_meta_image_new(shape->engine, &image, &bench_error));
    BENCH_CHECK(!repl_meta_delta_new(image, 0, &delta, &bench_error));
    BENCH_CHECK(!repl_meta_delta_replay(delta, version, &bench_error));
    repl_meta_image_release(image);
    add_topics(shape, delta);
    BENCH_CHECK(!repl_meta_delta_apply(delta, &provenance, &image, &bench_error));
    snprintf(shape->path, sizeof shape->path, "%s/" SNAPSHOT_NAME, bench_dir());
    unlink(shape->path);
    BENCH_CHECK(!repl_meta_writer_new(shape->engine, image, NULL, &writer, &bench_error));
    BENCH_CHECK(!repl_meta_writer_save(writer, shape->path, &bench_error));
    repl_meta_writer_free(writer);
    repl_meta_image_release(image);
    repl_meta_delta_free(delta);
    repl_meta_record_free(version);
}

/* Gives the heap back to the system, so that the next load pays for its pages. */
static void unload(cluster *shape)
{
    repl_meta_image_release(shape->image);
    shape->image = NULL;
    malloc_trim(0);
}

static double load_ms(void *context)
{
    cluster *shape = context;
    unload(shape);
    double start = bench_seconds();
    BENCH_CHECK(!repl_meta_image_load(shape->engine, shape->path, &shape->image, &bench_error));
    double seconds = bench_seconds() - start;
    BENCH_CHECK(repl_meta_image_count(shape->image, REPL_META_PARTITION) ==
                shape->topic_count * shape->partitions_per_topic);
    return 1000 * seconds;
}

static double read_and_check_ms(void *context)
{
    const cluster *shape = context;
    static uint8_t piece[1 << 20];
    double start = bench_seconds();
    int fd = open(shape->path, O_RDONLY);
    uint32_t crc = 0;
    ssize_t length;
    while ((length = read(fd, piece, sizeof piece)) > 0)
        crc = repl__crc32c(crc, piece, (size_t)length);
    BENCH_CHECK(length == 0 && close(fd) == 0);
    return 1000 * (bench_seconds() - start);
}

/* The CPU time of the whole program, from its start to its exit. Its output is thrown away. */
static double run_replctl_ms(cluster *shape, char *flag)
{
    char program[4096];
    const char *build = getenv("REPL_BUILD");
    snprintf(program, sizeof program, "%s/replctl", build ? build : "build");
    char *arguments[] = {program, (char[]){"meta"}, shape->path, flag, NULL};
    posix_spawn_file_actions_t actions;
    BENCH_CHECK(!posix_spawn_file_actions_init(&actions));
    BENCH_CHECK(!posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0));
    pid_t child;
    BENCH_CHECK(!posix_spawn(&child, program, &actions, NULL, arguments, environ));
    posix_spawn_file_actions_destroy(&actions);
    int status;
    struct rusage usage;
    BENCH_CHECK(wait4(child, &status, 0, &usage) == child && status == 0);
    return 1e3 * (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e-3 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

static double print_text_ms(void *context)
{
    return run_replctl_ms(context, NULL);
}

static double print_json_ms(void *context)
{
    return run_replctl_ms(context, (char[]){"--json"});
}

/* With malloc's own overhead. */
static double bytes_per_partition(void *context)
{
    cluster *shape = context;
    unload(shape);
    struct mallinfo2 before = mallinfo2();
    load_ms(shape);
    struct mallinfo2 after = mallinfo2();
    return (double)(after.uordblks + after.hblkhd - before.uordblks - before.hblkhd) /
           (double)(shape->topic_count * shape->partitions_per_topic);
}

static int64_t sum_of_epochs(const repl_meta_image *image)
{
    repl_meta_topic topic = {.size = sizeof topic};
    repl_meta_partition partition = {.size = sizeof partition};
    int64_t sum = 0;
    for (size_t i = 0; !repl_meta_image_topic_at(image, i, &topic); i++)
        for (int32_t k = 0; !repl_meta_image_partition(image, &topic.id, k, &partition); k++)
            sum += partition.partition_epoch;
    return sum;
}

/* The whole cycle: a new delta, one record, the next image, and freeing the one before. */
static double delta_ns(cluster *shape, size_t distinct_changes)
{
    size_t count = bench_scaled(DELTAS);
    int64_t epochs_before = sum_of_epochs(shape->image);
    double start = bench_seconds();
    for (size_t i = 0; i < count; i++) {
        const repl_meta_record *change = shape->changes[i % distinct_changes];
        repl_meta_delta *delta;
        repl_meta_image *old = shape->image;
        BENCH_CHECK(!repl_meta_delta_new(old, 0, &delta, &bench_error));
        BENCH_CHECK(!repl_meta_delta_replay(delta, change, &bench_error));
        BENCH_CHECK(!repl_meta_delta_apply(delta, NULL, &shape->image, &bench_error));
        repl_meta_delta_free(delta);
        repl_meta_image_release(old);
    }
    double seconds = bench_seconds() - start;
    BENCH_CHECK(sum_of_epochs(shape->image) == epochs_before + (int64_t)count);
    return 1e9 * seconds / (double)count;
}

/* In a large image nearly every piece on the path is a cache miss. */
static double scattered_delta_ns(void *context)
{
    return delta_ns(context, CHANGES);
}

/* Shows the cost of the longer path alone. */
static double repeated_delta_ns(void *context)
{
    return delta_ns(context, 1);
}

static void pick_changes(cluster *shape)
{
    uint64_t seed = 1;
    shape->changes = calloc(CHANGES, sizeof *shape->changes);
    BENCH_CHECK(shape->changes != NULL);
    for (size_t i = 0; i < CHANGES; i++) {
        repl_meta_record *change = record_new(shape->engine, REPL_META_PARTITION_CHANGE, 2);
        set_id(change, "topic_id", random_below(&seed, shape->topic_count));
        set_number(change, "partition_id", random_below(&seed, shape->partitions_per_topic));
        set_number(change, "leader", i % BROKERS);
        shape->changes[i] = change;
    }
}

static void cluster_free(cluster *shape)
{
    for (size_t i = 0; i < CHANGES; i++)
        repl_meta_record_free(shape->changes[i]);
    free((void *)shape->changes);
    unload(shape);
}

static void measure(const char *name, cluster small, cluster large)
{
    char memory[80];
    char load[80];
    char delta[80];
    char repeat[80];
    char text[80];
    char json[80];
    snprintf(text, sizeof text, "replctl meta, %s", name);
    snprintf(json, sizeof json, "replctl meta --json, %s", name);
    snprintf(memory, sizeof memory, "metadata memory, %s", name);
    snprintf(load, sizeof load, "metadata snapshot load, %s", name);
    snprintf(delta, sizeof delta, "metadata delta of a random partition, %s", name);
    snprintf(repeat, sizeof repeat, "metadata delta of the same partition, %s", name);
    if (!bench_wanted(memory) && !bench_wanted(load) && !bench_wanted(delta) &&
        !bench_wanted(repeat) && !bench_wanted(text) && !bench_wanted(json))
        return;
    write_snapshot(&small);
    load_ms(&small);
    write_snapshot(&large);
    bench_compare(memory, "B/partition", &(bench_side){"librepl", bytes_per_partition, &large}, 1);
    const bench_side loads[] = {{"librepl", load_ms, &large},
                                {"read and CRC", read_and_check_ms, &large}};
    bench_compare(load, "ms", loads, 2);
    bench_compare(text, "ms", &(bench_side){"librepl", print_text_ms, &large}, 1);
    bench_compare(json, "ms", &(bench_side){"librepl", print_json_ms, &large}, 1);
    load_ms(&large);
    pick_changes(&small);
    pick_changes(&large);
    const bench_side deltas[] = {{"librepl", scattered_delta_ns, &large},
                                 {"librepl at 1,000 partitions", scattered_delta_ns, &small}};
    bench_compare(delta, "ns", deltas, 2);
    const bench_side repeats[] = {{"librepl", repeated_delta_ns, &large},
                                  {"librepl at 1,000 partitions", repeated_delta_ns, &small}};
    bench_compare(repeat, "ns", repeats, 2);
    cluster_free(&small);
    cluster_free(&large);
}

int main(void)
{
    repl_engine *engine;
    BENCH_CHECK(!repl_engine_new(NULL, &engine, &bench_error));
    size_t million = bench_scaled(1000000);
    measure("topics of 10 partitions",
            (cluster){.engine = engine, .topic_count = 100, .partitions_per_topic = 10},
            (cluster){.engine = engine, .topic_count = million / 10, .partitions_per_topic = 10});
    measure("one huge topic",
            (cluster){.engine = engine, .topic_count = 1, .partitions_per_topic = 1000},
            (cluster){.engine = engine, .topic_count = 1, .partitions_per_topic = million});
    measure("topics of 1 partition",
            (cluster){.engine = engine, .topic_count = 1000, .partitions_per_topic = 1},
            (cluster){.engine = engine, .topic_count = million, .partitions_per_topic = 1});
    repl_engine_free(engine);
    return 0;
}
