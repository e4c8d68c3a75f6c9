/* The main function of every unit test program. */
#include "support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_TESTS 4096
/* Only a guard against hangs: no test may depend on speed. */
#define TIMEOUT_SECONDS 180

static struct {
    const char *file;
    const TTest *test;
    int repeats;
} tests[MOST_TESTS];
static size_t test_count;
static char temp_root[512];

repl_error test_error = {.size = sizeof test_error};

void test_register(const char *file, const TTest *test, int repeats)
{
    if (test_count == MOST_TESTS)
        abort();
    tests[test_count].file = file;
    tests[test_count].test = test;
    tests[test_count++].repeats = repeats;
}

void test_expect(int got, int expected, const char *text, const char *call, const char *file,
                 int line)
{
    if (got != expected || !strstr(test_error.message, text))
        ck_abort_msg("%s:%d: %s gave %d (%s: \"%s\"), expected %d \"%s\"", file, line, call, got,
                     repl_strerror(got), test_error.message, expected, text);
}

const char *test_temp_dir(void)
{
    static char paths[16][sizeof temp_root + 8];
    static size_t next;
    char *path = paths[next++ % 16];
    snprintf(path, sizeof paths[0], "%s/XXXXXX", temp_root);
    ck_assert_ptr_nonnull(mkdtemp(path));
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static TCase *add_case(Suite *suite, const char *file)
{
    static char names[MOST_TESTS][64];
    static size_t count;
    const char *name = strrchr(file, '/') + 1;
    snprintf(names[count], sizeof names[count], "%.*s", (int)strcspn(name, "."), name);
    TCase *test_case = tcase_create(names[count++]);
    tcase_set_timeout(test_case, TIMEOUT_SECONDS);
    suite_add_tcase(suite, test_case);
    return test_case;
}

/* Weak, so that tools and benchmarks can use the other support code with a main of their own. */
__attribute__((weak)) int main(int argc, char **argv)
{
    (void)argc;
    const char *only = getenv("TEST_ONLY");
    const char *temp = getenv("TMPDIR");
    snprintf(temp_root, sizeof temp_root, "%s/librepl-test-XXXXXX", temp ? temp : "/tmp");
    if (!mkdtemp(temp_root)) {
        perror(temp_root);
        return EXIT_FAILURE;
    }

    Suite *suite = suite_create(argv[0]);
    TCase *test_case = NULL;
    for (size_t i = 0; i < test_count; i++) {
        if (i == 0 || strcmp(tests[i].file, tests[i - 1].file) != 0)
            test_case = add_case(suite, tests[i].file);
        if (!only || strstr(tests[i].test->name, only))
            tcase_add_loop_test(test_case, tests[i].test, 0, tests[i].repeats);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(temp_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
