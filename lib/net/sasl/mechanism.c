#include "net/sasl/mechanism.h"

#include "base/memory.h"

#define MOST_NAME_BYTES 40

const char *repl__mechanism_name(repl__mechanism mechanism)
{
    static const char *const names[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"};
    return names[mechanism];
}

int repl__mechanism_parse(repl__span name, const char *source, repl__mechanism *out,
                          repl_error *err)
{
    for (int i = 0; i < REPL__MECHANISM_COUNT; i++) {
        *out = (repl__mechanism)i;
        if (repl__span_is(name, repl__mechanism_name(*out)))
            return 0;
    }
    return repl__fail(err, REPL_EUNSUPPORTED,
                      "%s: %.*s%s; librepl has PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER",
                      source, (int)REPL__MIN(name.length, MOST_NAME_BYTES),
                      name.length ? name.data : "",
                      name.length ? " is not supported" : "SASL needs a mechanism");
}
