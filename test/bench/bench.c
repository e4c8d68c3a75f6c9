#include "bench/bench.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MOST_ROUNDS 99
#define MOST_SIDES 4

repl_error bench_error = {.size = sizeof bench_error};
static char scratch[512];

static long number_from_environment(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : fallback;
}

int bench_wanted(const char *work)
{
    const char *only = getenv("BENCH_ONLY");
    return !only || strstr(work, only);
}

size_t bench_scaled(size_t full)
{
    return number_from_environment("BENCH_SHORT", 0) ? (full + 15) / 16 : full;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

static void yield_turn(const char *work)
{
    if (!number_from_environment("BENCH_TURNS", 0))
        return;
    printf("{\"turn\":\"%s\"}\n", work);
    BENCH_CHECK(fflush(stdout) == 0 && getchar() == '\n');
}

void bench_compare(const char *work, const char *unit, const bench_side *sides, size_t count)
{
    long rounds = number_from_environment("BENCH_ROUNDS", 5);
    double figures[MOST_SIDES][MOST_ROUNDS];
    BENCH_CHECK(rounds >= 1 && rounds <= MOST_ROUNDS && count <= MOST_SIDES);
    if (!bench_wanted(work))
        return;
    for (size_t side = 0; side < count; side++)
        sides[side].run(sides[side].context);
    yield_turn(work);
    for (long round = 0; round < rounds; round++) {
        for (size_t side = 0; side < count; side++)
            figures[side][round] = sides[side].run(sides[side].context);
        yield_turn(work);
    }

    for (size_t side = 0; side < count; side++) {
        double *own = figures[side];
        qsort(own, (size_t)rounds, sizeof *own, compare_doubles);
        double median = own[rounds / 2];
        if (number_from_environment("BENCH_JSON", 0)) {
            printf("{\"work\":\"%s\",\"side\":\"%s\",\"unit\":\"%s\",\"median\":%g,\"least\":%g,"
                   "\"most\":%g}\n",
                   work, sides[side].name, unit, median, own[0], own[rounds - 1]);
            continue;
        }
        printf("%-48s %-12s %10.5g %-6s (%.5g to %.5g)", side ? "" : work, sides[side].name, median,
               unit, own[0], own[rounds - 1]);
        if (side)
            printf("  ratio %.2f", figures[0][rounds / 2] / median);
        putchar('\n');
    }
    fflush(stdout);
}

static double read_clock(clockid_t clock)
{
    struct timespec time;
    BENCH_CHECK(clock_gettime(clock, &time) == 0);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double bench_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double bench_cpu_seconds(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void bench_remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void)
{
    bench_remove_tree(scratch);
}

const char *bench_dir(void)
{
    if (!scratch[0]) {
        const char *temp = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/librepl-bench-XXXXXX", temp ? temp : "/tmp");
        BENCH_CHECK(mkdtemp(scratch) && atexit(remove_scratch) == 0);
    }
    return scratch;
}

bench_path bench_path_of(const char *name)
{
    bench_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", bench_dir(), name);
    return path;
}

void bench_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s does not hold. %s\n", file, line, condition, bench_error.message);
    exit(EXIT_FAILURE);
}
