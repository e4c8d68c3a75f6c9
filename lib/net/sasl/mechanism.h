/* The SASL mechanisms that librepl has. */
#ifndef REPL_NET_SASL_MECHANISM_H
#define REPL_NET_SASL_MECHANISM_H

#include "base/text.h"

/* SCRAM's are also the numbers of their hashes, and those that Kafka stores. */
typedef enum repl__mechanism {
    REPL__SASL_PLAIN,
    REPL__SASL_SCRAM_SHA_256 = REPL_HASH_SHA256,
    REPL__SASL_SCRAM_SHA_512 = REPL_HASH_SHA512,
    REPL__SASL_OAUTHBEARER,
    REPL__MECHANISM_COUNT
} repl__mechanism;

const char *repl__mechanism_name(repl__mechanism mechanism);
/* REPL_EUNSUPPORTED for any other, with a message that begins with where the name came from. */
int repl__mechanism_parse(repl__span name, const char *source, repl__mechanism *out,
                          repl_error *err);

static inline bool repl__is_scram(repl__mechanism mechanism)
{
    return mechanism == REPL__SASL_SCRAM_SHA_256 || mechanism == REPL__SASL_SCRAM_SHA_512;
}

#endif
