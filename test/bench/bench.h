/* Shared by the benchmarks: timing, alternating sides, and one form of output. */
#ifndef TEST_BENCH_BENCH_H
#define TEST_BENCH_BENCH_H

#include <librepl/env.h>

/* One contestant. run does the work once, verifies it, and returns the figure. */
typedef struct bench_side {
    const char *name; /* "librepl" comes first. */
    double (*run)(void *context);
    void *context;
} bench_side;

/* Runs the sides in turn, BENCH_ROUNDS times (5 by default) after one warm-up round, and prints
 * each one's median and spread, and the first's ratio to the others. With BENCH_JSON=1 it prints
 * an object for each side. BENCH_ONLY=text skips work whose name lacks the text. With
 * BENCH_TURNS=1 it waits for a line after each round, while the driver gives Kafka its turn on the
 * files in the scratch directory. */
void bench_compare(const char *work, const char *unit, const bench_side *sides, size_t count);
/* Whether BENCH_ONLY selects the work, for skipping a costly set-up. */
int bench_wanted(const char *work);
/* The full size, or a sixteenth of it with BENCH_SHORT=1. */
size_t bench_scaled(size_t full);

double bench_seconds(void);     /* Monotonic. */
double bench_cpu_seconds(void); /* Of this process. */

/* A scratch directory under TMPDIR, removed at exit. */
const char *bench_dir(void);
typedef struct bench_path {
    char text[1024];
} bench_path;
bench_path bench_path_of(const char *name); /* In the scratch directory. */
void bench_remove_tree(const char *path);

extern repl_error bench_error;
/* Ends the program unless the condition holds, printing bench_error too. */
#define BENCH_CHECK(condition) ((condition) ? (void)0 : bench_fail(#condition, __FILE__, __LINE__))
_Noreturn void bench_fail(const char *condition, const char *file, int line);

#endif
