/* sasl.jaas.config, as people write it. */
#include "base/engine.h"
#include "net/sasl/jaas.h"
#include "net/sasl/tokens.h"
#include "support/test.h"
#include "support/world.h"

#define PLAIN "org.apache.kafka.common.security.plain.PlainLoginModule "

static const char *const good[][2] = {
    {PLAIN "required username=\"a\" password=\"p; =w\";", "p; =w"},
    {PLAIN "REQUIRED\r\n\tpassword = 'it\"s'  username=a ; \n", "it\"s"},
    {PLAIN "required password=12-x.y;", "12-x.y"},
    {PLAIN "required password=\"no semicolon\"", "no semicolon"},
    {PLAIN "required password=\"a\\\"b\\\\c\\t\\101\"user_b=\"x\";", "a\"b\\c\tA"},
    {PLAIN "required /* password=\"x\" */ password=\"//$y{\" // password=\"z\"\n;", "//$y{"},
    {PLAIN "optional password=\"old\" \"user_a@b\"=c password=\"h\xc3\xa9\";", "h\xc3\xa9"},
    {"shaded.org.apache.kafka.common.security.scram.ScramLoginModule required password='';", ""},
};

TEST_LOOP(a_password_is_read_as_java_reads_it, REPL__COUNT(good))
{
    world *w = world_new(1, 0);
    repl__buffer value = repl__buffer_on(&w->engine->env.mem);
    OK(repl__jaas_find(repl__span_of(good[_i][0]), "", repl__span_of("password"), &value, ERR));
    ck_assert(repl__span_is(repl__span_in(&value), good[_i][1]));
    repl__buffer_release(&value);
    world_free(w);
}

static const char *const bad[][2] = {
    {"", "a login module is missing"},
    {"hunter2", "the login module must be"},
    {"com.sun.security.auth.module.Krb5LoginModule required;", "Kerberos"},
    {PLAIN "password=\"hunter2\";", "\"required\" must follow"},
    {PLAIN "required password=\"hunter2;", "character 75: a quote is not closed"},
    {PLAIN "required password=\"a\"hunter2\";", "the options are"},
    {PLAIN "required password \"hunter2\";", "needs = and a value"},
    {PLAIN "required password=\xe2\x80\x9chunter2\xe2\x80\x9d;", "straight quotes"},
    {PLAIN "required password=\"${file:/hunter2:key}\";", "config providers"},
    {PLAIN "required tokenauth=true;", "delegation tokens"},
    {PLAIN "required username=a; password=hunter2;", "a semicolon ends it"},
};

TEST_LOOP(a_fault_is_named_and_nothing_is_quoted, REPL__COUNT(bad))
{
    world *w = world_new(1, 0);
    FAILS(repl__jaas_check(&w->engine->env.mem, repl__span_of(bad[_i][0]), ERR), REPL_EINVAL,
          bad[_i][1]);
    ck_assert_ptr_null(strstr(test_error.message, "hunter2"));
    world_free(w);
}
