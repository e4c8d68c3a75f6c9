/* Unit tests on Check. TEST(name) { ... } registers itself, and each file is one test case, so
 * CK_RUN_CASE=test_timers picks a file and TEST_ONLY=text picks tests by name. */
#ifndef TEST_SUPPORT_TEST_H
#define TEST_SUPPORT_TEST_H

#include <check.h>
#include <librepl/env.h>

void test_register(const char *file, const TTest *test, int repeats);

/* Runs the body `repeats` times; _i counts from 0. */
#define TEST_LOOP(name, repeats)                                                                   \
    static void name##_body(int _i);                                                               \
    __attribute__((constructor)) static void name##_register(void)                                 \
    {                                                                                              \
        static const TTest test = {#name, name##_body, __FILE__, __LINE__};                        \
        test_register(__FILE__, &test, repeats);                                                   \
    }                                                                                              \
    static void name##_body(int _i __attribute__((unused)))

#define TEST(name) TEST_LOOP(name, 1)

/* Pass ERR as a call's error argument: OK(repl_engine_set(engine, "a", "b", ERR)). */
extern repl_error test_error;
#define ERR (&test_error)

void test_expect(int got, int expected, const char *text, const char *call, const char *file,
                 int line);
#define OK(call) test_expect(call, 0, "", #call, __FILE__, __LINE__)
/* The call returns the code, and its message contains the text. */
#define FAILS(call, code, text) test_expect(call, code, text, #call, __FILE__, __LINE__)

/* A new empty directory on the real file system, removed when the run ends. */
const char *test_temp_dir(void);

#endif
