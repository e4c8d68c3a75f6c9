#include "support/toy_crypto.h"

#include <stdio.h>

#include "base/table.h"
#include "net/sasl/scram.h"

static int spread(uint64_t state, uint32_t hash, uint8_t *out)
{
    for (size_t i = 0; i < repl__scram_key_bytes(hash); i++)
        out[i] = (uint8_t)repl__hash_number(state, i);
    return 0;
}

static int random_bytes(void *user, void *out, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)out)[i] = (uint8_t)world_random(user, 256);
    return 0;
}

static int hash_bytes(void *user, uint32_t hash, const void *data, size_t length, uint8_t *out)
{
    (void)user;
    return spread(repl__hash_bytes(1, data, length), hash, out);
}

static int hmac(void *user, uint32_t hash, const void *key, size_t key_length, const void *data,
                size_t length, uint8_t *out)
{
    (void)user;
    return spread(repl__hash_bytes(repl__hash_bytes(2, key, key_length), data, length), hash, out);
}

static int pbkdf2(void *user, uint32_t hash, const void *password, size_t password_length,
                  const void *salt, size_t salt_length, uint32_t iterations, uint8_t *out)
{
    (void)user;
    return spread(repl__hash_bytes(repl__hash_bytes(iterations, password, password_length), salt,
                                   salt_length),
                  hash, out);
}

static int get_token(void *user, const char *host, int32_t port, char *token, size_t capacity)
{
    (void)user;
    (void)host;
    (void)port;
    (void)snprintf(token, capacity, "good:bearer");
    return 0;
}

static int check_token(void *user, const char *listener, const char *token, char *name,
                       size_t capacity, int64_t *expires_ms)
{
    (void)listener;
    if (strncmp(token, "good:", strlen("good:")) != 0)
        return 1;
    (void)snprintf(name, capacity, "%s", token + strlen("good:"));
    *expires_ms = ((const world *)user)->wall_ms + TOY_TOKEN_MS;
    return 0;
}

void toy_crypto_install(world *w)
{
    w->engine->crypto =
        (repl_crypto){sizeof(repl_crypto), 0, w, random_bytes, hash_bytes, hmac, pbkdf2};
    w->engine->oauth = (repl_oauth){sizeof(repl_oauth), 0, w, get_token, check_token};
}
