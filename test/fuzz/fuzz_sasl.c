/* sasl.jaas.config, and the tokens of each mechanism from either side. Input: a byte that picks the
 * parser, then its text. SCRAM has two messages, with a line feed between. */
#include "fuzz/harness.h"
#include "net/ip.h"
#include "net/sasl/jaas.h"
#include "net/sasl/tokens.h"
#include "server/authenticator.h"
#include "support/meta_script.h"
#include "support/toy_crypto.h"

#define JAAS                                                                                       \
    "org.apache.kafka.common.security.plain.PlainLoginModule required /* a */ username='u' "       \
    "user_u=\"p\\101\" // b\n;"

enum {
    PARSE_JAAS = REPL__MECHANISM_COUNT,
    ANSWER_SERVER,
    PARSE_NETWORK,
    PARSER_COUNT
};

static void authenticate(world *w, repl__mechanism mechanism, repl__span text)
{
    REQUIRE(!repl_engine_set(w->engine, "listener.name.l.plain.sasl.jaas.config", JAAS, ERR));
    repl_meta_image *image = script_image(
        w->engine, NULL,
        "USER_SCRAM_CREDENTIAL name=u mechanism=1 salt=s iterations=4096 "
        "stored_key=abcdefghijklmnopqrstuvwxyzabcdef server_key=abcdefghijklmnopqrstuvwxyzabcdef");
    repl__authenticator exchange = repl__authenticator_new(w->engine, "L", mechanism);
    repl__buffer answer = fuzz_buffer(w);
    repl__buffer second = fuzz_buffer(w);
    repl__span part;
    repl__take_until(&text, '\n', &part);
    if (!repl__authenticate(&exchange, image, part, &answer, ERR) && !exchange.is_complete) {
        /* The server's nonce is random, so it goes in after the first comma. */
        repl__span challenge = repl__span_in(&answer);
        repl__take_until(&text, ',', &part);
        repl__put_span(&second, part);
        repl__put_i8(&second, ',');
        repl__take_until(&challenge, ',', &part);
        repl__put_span(&second, part);
        repl__put_span(&second, text);
        REQUIRE(repl__authenticate(&exchange, image, repl__span_in(&second), &answer, ERR));
    }
    if (exchange.is_complete && mechanism == REPL__SASL_PLAIN)
        REQUIRE(part.length >= 5 && !memcmp(part.data + part.length - 5, "\0u\0pA", 5));
    repl__buffer_release(&answer);
    repl__buffer_release(&second);
    repl__authenticator_release(&exchange);
    repl_meta_image_release(image);
}

static void answer_server(world *w, repl__span text)
{
    repl__scram scram = repl__scram_new(w->engine, REPL_HASH_SHA256);
    repl__buffer out = fuzz_buffer(w);
    repl__buffer challenge = fuzz_buffer(w);
    repl__span part;
    REQUIRE(!repl__scram_client_first(&scram, repl__span_of("u"), &out, ERR));
    repl__put(&challenge, out.data + strlen("n,,n=u,"), out.length - strlen("n,,n=u,"));
    repl__take_until(&text, '\n', &part);
    repl__put_span(&challenge, part);
    if (!repl__scram_client_final(&scram, repl__span_of("p"), repl__span_in(&challenge), &out, ERR))
        REQUIRE(repl__scram_client_verify(&scram, text, ERR));
    repl__buffer_release(&challenge);
    repl__buffer_release(&out);
    repl__scram_release(&scram);
}

void fuzz_input(world *w, repl__cursor in)
{
    unsigned parser = (uint8_t)repl__take_i8(&in) % PARSER_COUNT;
    uint8_t *data = fuzz_copy(w, in);
    repl__span text = {(const char *)data, repl__cursor_left(&in)};
    repl__buffer value = fuzz_buffer(w);
    repl__network network;
    toy_crypto_install(w);
    if (parser < REPL__MECHANISM_COUNT)
        authenticate(w, (repl__mechanism)parser, text);
    else if (parser == ANSWER_SERVER)
        answer_server(w, text);
    else if (parser == PARSE_JAAS)
        repl__jaas_find(text, "user_", repl__span_of("u"), &value, ERR);
    else if (repl__network_parse(text, &network))
        REQUIRE(repl__network_has(&network, &network.base));
    repl__buffer_release(&value);
    fuzz_free(w, data);
}

#define KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
#define SEED(parser, text)                                                                         \
    {                                                                                              \
        (parser),                                                                                  \
        {                                                                                          \
            (text), sizeof(text) - 1                                                               \
        }                                                                                          \
    }

void fuzz_make_seeds(world *w)
{
    static const struct {
        int8_t parser;
        repl__span text;
    } seeds[] = {
        SEED(REPL__SASL_PLAIN, "u\0u\0pA"),
        SEED(REPL__SASL_SCRAM_SHA_256, "n,,n=u,r=abc,x=y\nc=biws,,p=" KEY),
        SEED(REPL__SASL_SCRAM_SHA_512, "y,a=u=2C,n=u=2C,r=abc"),
        SEED(REPL__SASL_OAUTHBEARER, "n,a=u,\001host=h\001auth=Bearer good:u\001\001"),
        SEED(PARSE_JAAS, JAAS),
        SEED(ANSWER_SERVER, "more,s=c2FsdA==,i=4096\nv=" KEY),
        SEED(PARSE_NETWORK, "2001:db8::1.2.3.4/100"),
    };
    repl__buffer seed = fuzz_buffer(w);
    for (size_t i = 0; i < REPL__COUNT(seeds); i++) {
        repl__put_i8(&seed, seeds[i].parser);
        repl__put_span(&seed, seeds[i].text);
        fuzz_seed(&seed);
    }
}
