/* What super.users may hold. */
#include "server/super_users.h"
#include "support/test.h"
#include "support/world.h"

static const struct {
    const char *text, *cause;
} slips[] = {
    {"User:a,User:b", "only semicolons"},
    {"User:CN=a,OU=b, user:CN=c", "only semicolons"},
    {"User:a User:b", "only semicolons"},
    {"User:a,", "only semicolons"},
    {"\"User:a;User:b\"", "has quotes"},
    {"User:'a'", "has quotes"},
    {"\xe2\x80\x9cUser:a\xe2\x80\x9d", "not ASCII"},
    {"User:a #ops", "has a comment"},
    {"User:a# ops", "has a comment"},
    {"User:a; # note: ops", "not a principal"},
    {"[User:a]", "not a principal"},
    {"user:a", "wrong case"},
    {"User: a", "has a blank"},
    {"User:a\xc2\xa0", "no-break space"},
    {"User:", "has no name"},
};

static int check(world *w, const char *text)
{
    OK(repl_engine_set(w->engine, "super.users", text, ERR));
    return repl__check_super_users(w->engine, ERR);
}

TEST_LOOP(a_super_user_that_cannot_be_meant_is_refused, (int)(sizeof slips / sizeof *slips))
{
    world *w = world_new(1, 0);
    FAILS(check(w, slips[_i].text), REPL_EINVAL, slips[_i].cause);
    world_free(w);
}

TEST(a_super_user_may_have_the_signs_of_a_certificates_name)
{
    world *w = world_new(1, 0);
    OK(check(w, "User:CN=a,OU=b; User:CN=Power User: Ann;User:CN=a\\,User:b \\#1\\,;"
                "User:1.2.840=#1603,CN=m;User:o'neil#2;Group:ops;"));
    ck_assert_str_eq(w->messages, "");
    ck_assert(repl__is_super_user(w->engine, repl__span_of("User:CN=a,OU=b")));
    world_free(w);
}

TEST_LOOP(a_doubtful_comma_in_a_super_user_draws_a_warning, 2)
{
    world *w = world_new(1, 0);
    OK(check(w, _i ? "User:a,b" : "User:CN=a, OU=b"));
    ck_assert_ptr_nonnull(strstr(w->messages, "is one principal"));
    world_free(w);
}
