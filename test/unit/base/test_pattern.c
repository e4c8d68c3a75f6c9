#include <stdlib.h>

#include "base/pattern.h"
#include "support/test.h"

static void *resize(void *user, void *ptr, size_t bytes)
{
    (void)user;
    return realloc(ptr, bytes);
}

static void release(void *user, void *ptr)
{
    (void)user;
    free(ptr);
}

static const repl_allocator mem = {.size = sizeof mem, .resize = resize, .release = release};

TEST(a_pattern_matches_whole_names)
{
    static const char *const cases[][3] = {
        /* A pattern, a match, and a near miss. */
        {"", "", "a"},
        {"orders", "orders", "orders2"},
        {"^a.*$", "abc", "bac"},
        {"(^foo.*)|(^bar)", "bar", "bars"},
        {"a|b|c", "b", "ab"},
        {"(a|)b", "b", "a"},
        {"a{2,3}", "aaa", "aaaa"},
        {"a{2,}", "aaaaa", "a"},
        {"(ab){0,2}c", "abc", "abababc"},
        {"a{0}b", "b", "ab"},
        {"a{,2}", "a{,2}", "aa"},
        {"(a*)*b", "aab", "aa"},
        {"a+?", "aa", ""},
        {"(a|bc)+d?", "abca", "ab"},
        {"[a-c_-]+", "a-_c", "d"},
        {"[^a-c]", "\xc3\xa9", "b"},
        {"[]a]", "]", "b"},
        {"[[:digit:][:upper:]]+", "A1", "a"},
        {"[[:^alpha:]]", "1", "a"},
        {"\\d\\D\\w\\W", "1a_.", "11_."},
        {"[\\d.-]+", "1.-", "a"},
        {"(?i)ab[c-d]", "AbD", "Abe"},
        {"(?i:a)b", "Ab", "AB"},
        {"(?i)[^a]", "b", "A"},
        {"(?P<x>a)(?<y>b)", "ab", "a"},
        {"\\Qa.b\\E+", "a.bb", "axb"},
        {"a\\.b", "a.b", "axb"},
        {"\\x41\\x{e9}\\101",
         "A\xc3\xa9"
         "A",
         "AeA"},
        {".*\\bx", "a-x", "ax"},
        {"\\pL\\p{Lu}\\PN", "aBc", "aB1"},
        {".", "\xf0\x9f\x98\x80", "\n"},
        {"(?s).", "\n", "ab"},
        {"(?m)a$\\n^b", "a\nb", "ab"},
    };
    for (size_t i = 0; i < REPL__COUNT(cases); i++) {
        repl__pattern *pattern = NULL;
        OK(repl__pattern_new(&mem, repl__span_of(cases[i][0]), &pattern, ERR));
        ck_assert_msg(repl__pattern_matches(pattern, repl__span_of(cases[i][1])), "%s",
                      cases[i][0]);
        ck_assert_msg(!repl__pattern_matches(pattern, repl__span_of(cases[i][2])), "%s",
                      cases[i][0]);
        repl__pattern_free(pattern);
    }
}

TEST(a_bad_pattern_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"(a", "missing closing )"},
        {"a)", "unexpected )"},
        {"[a", "missing closing ]"},
        {"*a", "missing argument"},
        {"a**", "nested repetition"},
        {"a{3,2}", "repeat count"},
        {"a{1001}", "repeat count"},
        {"[z-a]", "class range"},
        {"(a)\\1", "back references"},
        {"(?=a)", "Perl syntax"},
        {"a\\", "escape"},
        {"\\y", "escape"},
        {"[[:foo:]]", "unknown character class"},
    };
    repl__pattern *pattern = NULL;
    for (size_t i = 0; i < REPL__COUNT(cases); i++)
        FAILS(repl__pattern_new(&mem, repl__span_of(cases[i][0]), &pattern, ERR), REPL_EINVAL,
              cases[i][1]);
    FAILS(repl__pattern_new(&mem, repl__span_of("(a{1000}){1000}"), &pattern, ERR), REPL_ELIMIT,
          "too large");
    char deep[1000] = "";
    memset(deep, '(', sizeof deep - 1);
    FAILS(repl__pattern_new(&mem, repl__span_of(deep), &pattern, ERR), REPL_ELIMIT, "nests");
}

/* A matcher that backtracks would never finish this. */
TEST(nested_repeats_do_not_stall)
{
    char name[250] = "";
    memset(name, 'a', sizeof name - 1);
    repl__pattern *pattern = NULL;
    OK(repl__pattern_new(&mem, repl__span_of("((a|aa)+)*(.*){50}b"), &pattern, ERR));
    ck_assert(!repl__pattern_matches(pattern, repl__span_of(name)));
    repl__pattern_free(pattern);
}
