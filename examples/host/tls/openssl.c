#include "openssl.h"

#include <limits.h>
#include <pthread.h>

#include "../dynamic.h"

#define LIBSSL_FILE "libssl.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

repl__openssl_calls repl__openssl;
static repl_error load_failure;

/* libcrypto's names are found through libssl, which needs it. */
static void load(void)
{
#define OPENSSL_PLACE(name) {#name, offsetof(repl__openssl_calls, name)},
    static const repl__call_place places[] = {OPENSSL_CALLS(OPENSSL_PLACE){NULL, 0}};
    (void)repl__dynamic_load("TLS", LIBSSL_FILE, places, &repl__openssl, &load_failure);
}

int repl__openssl_load(repl_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return load_failure.code ? host_fail(err, REPL_EUNSUPPORTED, "%s", load_failure.message) : 0;
}

const char *repl__openssl_reason(void)
{
    const char *reason = ossl.ERR_reason_error_string(ossl.ERR_peek_error());
    ossl.ERR_clear_error();
    return reason ? reason : "OpenSSL gives no reason";
}

static const char *name_of(uint32_t hash)
{
    return hash == REPL_HASH_SHA256 ? "SHA256" : hash == REPL_HASH_SHA512 ? "SHA512" : "";
}

static int random_bytes(void *user, void *out, size_t length)
{
    (void)user;
    return repl__openssl_load(NULL) || length > INT_MAX || ossl.RAND_bytes(out, (int)length) != 1;
}

static int hash_bytes(void *user, uint32_t hash, const void *data, size_t length, uint8_t *out)
{
    (void)user;
    return repl__openssl_load(NULL) ||
           !ossl.EVP_Q_digest(NULL, name_of(hash), NULL, data, length, out, NULL);
}

static int hmac(void *user, uint32_t hash, const void *key, size_t key_length, const void *data,
                size_t length, uint8_t *out)
{
    (void)user;
    return repl__openssl_load(NULL) ||
           !ossl.EVP_Q_mac(NULL, "HMAC", NULL, name_of(hash), NULL, key, key_length, data, length,
                           out, hash == REPL_HASH_SHA256 ? 32 : 64, NULL);
}

static int pbkdf2(void *user, uint32_t hash, const void *password, size_t password_length,
                  const void *salt, size_t salt_length, uint32_t iterations, uint8_t *out)
{
    (void)user;
    if (repl__openssl_load(NULL) || password_length > INT_MAX || salt_length > INT_MAX ||
        iterations > INT_MAX)
        return 1;
    const EVP_MD *digest = ossl.EVP_get_digestbyname(name_of(hash));
    return !digest ||
           !ossl.PKCS5_PBKDF2_HMAC(password, (int)password_length, salt, (int)salt_length,
                                   (int)iterations, digest, ossl.EVP_MD_get_size(digest), out);
}

const repl_crypto repl__openssl_crypto = {.size = sizeof(repl_crypto),
                                          .random_bytes = random_bytes,
                                          .hash = hash_bytes,
                                          .hmac = hmac,
                                          .pbkdf2 = pbkdf2};
