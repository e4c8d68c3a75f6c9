#include <stdio.h>

#include "base/engine.h"
#include "base/text.h"
#include "support/test.h"
#include "support/world.h"

TEST(numbers_are_whole_and_in_range)
{
    static const char *const wrong[] = {"", "-", "1.0", "1 ", "0x1", "9223372036854775808"};
    int64_t value = 0;
    ck_assert(repl__parse_i64(repl__span_of("-9223372036854775808"), &value) && value == INT64_MIN);
    ck_assert(repl__parse_i64(repl__span_of("+007"), &value) && value == 7);
    for (size_t i = 0; i < REPL__COUNT(wrong); i++)
        ck_assert_msg(!repl__parse_i64(repl__span_of(wrong[i]), &value), "%s", wrong[i]);
}

TEST(topic_names_cannot_leave_their_directory)
{
    static const char *const wrong[] = {"", ".", "..", "../x", "a/b", "a b", "\xc3\xa9"};
    char longest[250];
    memset(longest, 'a', sizeof longest);
    ck_assert(repl__topic_name_valid(repl__span_of("..Odd_name-1")));
    ck_assert(repl__topic_name_valid((repl__span){longest, 249}));
    ck_assert(!repl__topic_name_valid((repl__span){longest, 250}));
    ck_assert(!repl__topic_name_valid((repl__span){"a\0b", 3}));
    for (size_t i = 0; i < REPL__COUNT(wrong); i++)
        ck_assert_msg(!repl__topic_name_valid(repl__span_of(wrong[i])), "%s", wrong[i]);
}

TEST(ids_use_kafkas_text_form)
{
    repl_uuid id = {{[15] = 1}};
    char text[REPL_UUID_TEXT_SIZE];
    repl_uuid_format(&id, text);
    ck_assert_str_eq(text, "AAAAAAAAAAAAAAAAAAAAAQ");
    OK(repl_uuid_parse("-_8AAAAAAAAAAAAAAAAA_w", &id, ERR));
    ck_assert(id.bytes[0] == 0xfb && id.bytes[1] == 0xff && id.bytes[15] == 0xff);
    FAILS(repl_uuid_parse("AAAAAAAAAAAAAAAAAAAA+Q", &id, ERR), REPL_EINVAL, "is not an id");
}

static int collect(void *context, const char *key, const char *value, int line, repl_error *err)
{
    (void)err;
    repl__put_format(context, "%d[%s][%s]", line, key, value);
    return 0;
}

TEST(properties_are_read_as_java_reads_them)
{
    static const char text[] = "# comment \\\n"
                               "a=1\r\n"
                               "  ! comment\r"
                               "b : two words \n"
                               "\tc   3\n"
                               "\n"
                               "d=x,\\\r\n    y\n"
                               "e\\=\\ f==C\\:\\\\dir\\t\\u00e9\\uD83D\\ude00\n"
                               "g\n"
                               "h=end\\";
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    repl__buffer seen = repl__buffer_on(mem);
    OK(repl__properties_parse(mem, repl__span_of(text), collect, &seen, ERR));
    ck_assert_str_eq((char *)seen.data,
                     "2[a][1]4[b][two words ]5[c][3]7[d][x,y]"
                     "9[e= f][=C:\\dir\t\xc3\xa9\xf0\x9f\x98\x80]10[g][]11[h][end]");
    FAILS(repl__properties_parse(mem, repl__span_of("\na=\\u12"), collect, &seen, ERR), REPL_EINVAL,
          "line 2");
    repl__buffer_release(&seen);
    world_free(w);
}
