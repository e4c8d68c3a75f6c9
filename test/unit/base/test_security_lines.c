/* Slips in a file's security lines: each stops the load, names the setting and shows no secret. */
#include "base/engine.h"
#include "support/test.h"
#include "support/world.h"

#define SECRET "hunter2"
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define MEANT(name) "did you mean \"" name "\"?"
#define TAKEN_IN(name) "line 1: its value takes in another setting, " name ":"

static const struct {
    const char *text, *cause;
} slips[] = {
    {"ssl.truststore.password=" SECRET "ssl.client.auth=required", TAKEN_IN("ssl.client.auth")},
    {"ssl.key.password=" SECRET "\\\nssl.client.auth = required", TAKEN_IN("ssl.client.auth")},
    {"ssl.key.password=" SECRET "ssl.client.auth: required", TAKEN_IN("ssl.client.auth")},
    {"super.users=User:a;\\\r\nauthorizer.class.name=x", TAKEN_IN("authorizer.class.name")},
    {"super.users=User:alog.retention.ms=5", TAKEN_IN("log.retention.ms")},
    {"num.network.threads=3ssl.client.auth=required", TAKEN_IN("ssl.client.auth")},
    {"broker.rack=alistener.name.b.ssl.client.auth=required", TAKEN_IN("ssl.client.auth")},
    {"broker.rack=alisteners=SSL://:9093", TAKEN_IN("listeners")},
    {"log.dir=assl.key.password=" SECRET "\nlog.dirs=b", TAKEN_IN("ssl.key.password")},
    {"sasl.jaas.config=M required password=\"" SECRET "\";super.users=User:a",
     TAKEN_IN("super.users")},
    {"export KAFKA_SSL_CLIENT_AUTH=required", TAKEN_IN("ssl.client.auth")},
    {"\n# The endssl.client.auth=required", "line 2: its comment runs into ssl.client.auth"},
    {"#a=1listener.name.b.ssl.client.auth=required", "comment runs into ssl.client.auth"},

    {"node.id=1\n\xef\xbb\xbfssl.client.auth=required", "byte order mark"},
    {"\xc2\xa0ssl.client.auth=required", "no-break space; " MEANT("ssl.client.auth")},
    {"\xe2\x80\x8bsuper.users=User:a", MEANT("super.users")},
    {"authoriser.class.name=x", MEANT("authorizer.class.name")},
    {"SSL.client.auth=required", MEANT("ssl.client.auth")},
    {"sll.client.auth=required", MEANT("ssl.client.auth")},
    {"tls.client.auth=required", MEANT("ssl.client.auth")},
    {"sslClientAuth=required", MEANT("ssl.client.auth")},
    {"\"ssl.client.auth\": \"required\"", MEANT("ssl.client.auth")},
    {"KAFKA_SSL_CLIENT_AUTH=required", MEANT("ssl.client.auth")},
    {"KAFKA_CFG_AUTHORIZER_CLASS_NAME=x", MEANT("authorizer.class.name")},
    {"kafka.authorizer.class.name=x", MEANT("authorizer.class.name")},
    {"listeners.name.a.ssl.client.auth=required", MEANT("ssl.client.auth")},
    {"listener.name.ssl.client.auth=required", MEANT("ssl.client.auth")},
    {"listener.name.a.SSL.client.auth=required", MEANT("ssl.client.auth")},
    {"leftover\\\nssl.client.auth=required", MEANT("ssl.client.auth")},
    {"listener=SSL://:9093", MEANT("listeners")},
    {"SSL.engine.factory.class=x", "a security setting cannot be ignored"},

    {"ssl.keystore.password" SECRET, "no = after it; " MEANT("ssl.keystore.password")},
    {"ssl.keystore.password" SECRET "=x", "no = after it"},
    {"listener.name.a.ssl.key.password-" SECRET, "no = after it; " MEANT("ssl.key.password")},
    {"ssl.keystore.pasword" SECRET, "line 1: a security setting cannot be ignored"},
    {"ssl.keystore.type=-----BEGIN PRIVATE KEY-----" SECRET, "belongs in ssl.keystore.key"},
};

static int load_text(world *w, const char *text)
{
    memfs_put(w->disk, "/p", text, strlen(text));
    return repl_engine_load_properties(w->engine, "/p", ERR);
}

TEST_LOOP(a_slip_in_a_security_line_stops_the_load, COUNT(slips))
{
    world *w = world_new(1, 0);
    repl_error err = {.size = sizeof err};
    FAILS(load_text(w, slips[_i].text), REPL_EINVAL, slips[_i].cause);
    ck_assert_int_eq(repl_engine_load_properties(w->engine, "/p", &err), REPL_EINVAL);
    ck_assert_ptr_null(strstr(err.message, SECRET));
    ck_assert_ptr_null(strstr(w->messages, SECRET));
    world_free(w);
}

TEST(lines_that_only_look_like_slips_are_taken)
{
    world *w = world_new(1, 0);
    OK(load_text(w, "#ssl.client.auth=required\n"
                    "# Or ssl.client.auth=none, #listener.name.sasl_ssl.ssl.client.auth=none\n"
                    "#advertised.listeners=PLAINTEXT://your.host.name:9092\n"
                    "sasl.jaas.config=M required password=\"a\\\\\";super.users=\" \\\n"
                    "  ssl.protocol='TLS;' ssl.truststore.password=\"b\";\n"
                    "ssl.keystore.key=-----BEGIN PRIVATE KEY----- \\\n"
                    "  MC4CAQA= -----END PRIVATE KEY-----\n"
                    "ssl.principal.mapping.rules=RULE:^CN=(.*?),OU=.*$/$1/L,DEFAULT\n"
                    "super.users=User:CN=a,OU=b;User:c\n"
                    "repl.topics=listeners:3,super.users:1\n"
                    "listener.security.protocol.map=LISTENERS:SSL\n"
                    "listener.name.ssl.max.connections=5\n"
                    "listener.name.sasl_ssl.max.connections=5\n"
                    "listener.name.client_sasl.max.connection.creation.rate=5\n"
                    "listener.name.external_tls.num.network.threads=5\n"
                    "early.start.listeners=CONTROLLER\n"
                    "zookeeper.ssl.keystore.location=/a\n"
                    "zookeeper.set.acl=true\n"
                    "remote.log.metadata.common.client.security.protocol=SSL\n"
                    "reporter.sasl.jaas.config=M required ssl.protocol=\"TLS\";\n"
                    "password.encoder.iterations=4096\n"));
    ck_assert_ptr_nonnull(strstr(w->messages, "\"password.encoder.iterations\""));
    world_free(w);
}

TEST(an_ignored_line_shows_no_secret)
{
    world *w = world_new(1, 0);
    OK(load_text(w, "zookeeper.ssl.keystore.password" SECRET "=x\n"
                    "password.encoder.secret" SECRET ":x\n"
                    "ssl.key.password=\nmy." SECRET "\n"));
    ck_assert_ptr_nonnull(strstr(w->messages, "line 4 is ignored"));
    ck_assert_ptr_null(strstr(w->messages, SECRET));
    world_free(w);
}
