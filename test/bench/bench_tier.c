/* A sequential remote read against a plain download of the same objects. It uses the built-in
 * store, or the s3: URL in BENCH_TIER_URL with the AWS_* variables, which in_process.py
 * sets for a local SeaweedFS. */
#include <fcntl.h>
#include <librepl/host.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef REPL_HOST_S3
#include <curl/curl.h>
#endif

#include "bench/bench.h"
#include "tier/keys.h"

#define TOTAL_BYTES ((size_t)1 << 30)
#define READ_BYTES ((size_t)1 << 20)
#define MOST_SEGMENTS 64
#define WORK "sequential remote read"

/* Repeats a call for as long as it asks for that. */
#define AWAIT(run, rc, call)                                                                       \
    while (((rc) = (call)) == REPL_EAGAIN)                                                         \
    BENCH_CHECK(repl_host_turn((run)->host, -1, &bench_error) == 0)

typedef struct scenario {
    char url[1024];
    repl_engine *engine;
    repl_host *host;
    repl_tier *tier;
    repl__place place;
    char keys[MOST_SEGMENTS][REPL__KEY_BYTES];
    size_t key_count;
    uint64_t bytes;
} scenario;

static void open_tier(scenario *run)
{
    repl_host_options options = {.size = sizeof options, .flags = REPL_HOST_INLINE_JOBS};
    repl_tier_options tier = {.size = sizeof tier, .flags = REPL_TIER_CREATE, .owner = "bench"};
    BENCH_CHECK(repl_host_new(&options, &run->host, &bench_error) == 0);
    run->engine = repl_host_engine(run->host);
    BENCH_CHECK(repl_host_open_tier(run->host, run->url, &tier, &run->tier, &bench_error) == 0);
}

static void close_tier(scenario *run, repl_tier_log *remote)
{
    repl_tier_log_close(remote);
    repl_tier_close(run->tier);
    repl_host_close(run->host, NULL);
}

static void write_log(repl_log *log)
{
    static uint8_t value[16384];
    for (size_t i = 0; i < sizeof value; i++)
        value[i] = (uint8_t)(i * 2654435761U >> 13);
    repl_record record = {.size = sizeof record, .value = value, .value_length = sizeof value};
    for (size_t done = 0; done < bench_scaled(TOTAL_BYTES); done += sizeof value)
        BENCH_CHECK(repl_log_append_record(log, &record, NULL, &bench_error) == 0);
}

static void fill_tier(scenario *run)
{
    char path[1024];
    char segment_bytes[24];
    repl_log *log = NULL;
    repl_tier_log *remote = NULL;
    int rc;
    snprintf(path, sizeof path, "%s/bench-0", bench_dir());
    snprintf(segment_bytes, sizeof segment_bytes, "%zu", bench_scaled(TOTAL_BYTES) / 8);
    open_tier(run);
    repl_tier *tier = run->tier;
    BENCH_CHECK(repl_engine_set(run->engine, "segment.bytes", segment_bytes, &bench_error) == 0);
    BENCH_CHECK(repl_log_open(run->engine, path, REPL_LOG_CREATE, &log, &bench_error) == 0);
    write_log(log);
    BENCH_CHECK(repl_tier_log_attach(tier, log, &remote, &bench_error) == 0);
    AWAIT(run, rc, repl_tier_log_maintain(remote, &bench_error));
    BENCH_CHECK(rc == 0);
    AWAIT(run, rc, repl_tier_scan(tier, NULL, &bench_error));
    run->place.name.size = sizeof run->place.name;
    BENCH_CHECK(rc == 0 && repl_tier_partition_at(tier, 0, &run->place.name, &bench_error) == 0);
    repl_tier_segment segment = {.size = sizeof segment};
    while (repl_tier_log_segment_at(remote, run->key_count, &segment, &bench_error) == 0) {
        repl__facts facts = {.id = segment.id, .start = segment.start_offset};
        BENCH_CHECK(run->key_count < MOST_SEGMENTS);
        repl__object_key(run->keys[run->key_count++], &run->place, &facts, REPL__OBJECT_LOG);
        run->bytes += segment.length_bytes;
    }
    BENCH_CHECK(run->bytes > 0 && repl_log_close(log, &bench_error) == 0);
    close_tier(run, remote);
    bench_remove_tree(path);
}

static double rate(const scenario *run, uint64_t bytes, double began)
{
    BENCH_CHECK(bytes == run->bytes);
    return (double)bytes / 1e6 / (bench_seconds() - began);
}

static double read_remote(void *context)
{
    scenario *run = context;
    repl_tier_log *remote = NULL;
    uint64_t bytes = 0;
    double began = bench_seconds();
    open_tier(run);
    int rc = repl_tier_log_open(run->tier, &run->place.name, &remote, &bench_error);
    for (int64_t offset = 0; !rc;) {
        const uint8_t *data = NULL;
        size_t length = 0;
        AWAIT(run, rc,
              repl_tier_log_read(remote, &offset, 0, READ_BYTES, &data, &length, &bench_error));
        bytes += length;
    }
    BENCH_CHECK(rc == REPL_EEND);
    close_tier(run, remote);
    return rate(run, bytes, began);
}

static double read_files(void *context)
{
    static uint8_t data[READ_BYTES];
    const scenario *run = context;
    uint64_t bytes = 0;
    double began = bench_seconds();
    for (size_t i = 0; i < run->key_count; i++) {
        char path[2048];
        snprintf(path, sizeof path, "%s/%s", run->url + strlen("file:"), run->keys[i]);
        int fd = open(path, O_RDONLY);
        BENCH_CHECK(fd >= 0);
        for (ssize_t length; (length = read(fd, data, sizeof data)) > 0;)
            bytes += (uint64_t)length;
        close(fd);
    }
    return rate(run, bytes, began);
}

#ifdef REPL_HOST_S3
static size_t count_bytes(char *data, size_t size, size_t count, void *total)
{
    (void)data;
    *(uint64_t *)total += size * count;
    return size * count;
}

/* Whole objects, one after another, and nothing is done with the bytes. */
static double download(void *context)
{
    const scenario *run = context;
    const char *endpoint = getenv("AWS_ENDPOINT_URL_S3");
    uint64_t bytes = 0;
    double began = bench_seconds();
    CURL *curl = curl_easy_init();
    struct curl_slist *headers = curl_slist_append(NULL, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    BENCH_CHECK(endpoint && curl && headers);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, "aws:amz:us-east-1:s3");
    curl_easy_setopt(curl, CURLOPT_USERNAME, getenv("AWS_ACCESS_KEY_ID"));
    curl_easy_setopt(curl, CURLOPT_PASSWORD, getenv("AWS_SECRET_ACCESS_KEY"));
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 524288L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, count_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &bytes);
    for (size_t i = 0; i < run->key_count; i++) {
        char url[2048];
        snprintf(url, sizeof url, "%s/%s/%s", endpoint, run->url + strlen("s3://"), run->keys[i]);
        curl_easy_setopt(curl, CURLOPT_URL, url);
        BENCH_CHECK(curl_easy_perform(curl) == CURLE_OK);
    }
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return rate(run, bytes, began);
}
#endif

/* getrusage would also count the process that started this one. */
static void print_peak_memory(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    BENCH_CHECK(status != NULL);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", strlen("VmHWM:")))
            fprintf(stderr, "%s: peak memory %ld MiB\n", WORK,
                    strtol(line + strlen("VmHWM:"), NULL, 10) / 1024);
    BENCH_CHECK(!fclose(status));
}

int main(void)
{
    static scenario run;
    const char *url = getenv("BENCH_TIER_URL");
    if (!bench_wanted(WORK))
        return 0;
    bench_side sides[] = {{"librepl", read_remote, &run}, {"read(2)", read_files, &run}};
    if (url)
        snprintf(run.url, sizeof run.url, "%s", url);
    else
        snprintf(run.url, sizeof run.url, "file:%s/tier", bench_dir());
#ifdef REPL_HOST_S3
    if (url)
        sides[1] = (bench_side){"libcurl", download, &run};
#endif
    fill_tier(&run);
    bench_compare(url ? WORK ", S3" : WORK ", directory", "MB/s", sides, 2);
    print_peak_memory();
    return 0;
}
