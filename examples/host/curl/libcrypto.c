#include "libcrypto.h"

#include "../dynamic.h"

#define LIBCRYPTO_FILE "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

#define CRYPTO_PLACE(name) {"EVP_" #name, offsetof(libcrypto, name)},

static const repl__call_place crypto_places[] = {LIBCRYPTO_CALLS(CRYPTO_PLACE){NULL, 0}};

int repl__libcrypto_load(libcrypto *evp, repl_error *err)
{
    return repl__dynamic_load("a remote store", LIBCRYPTO_FILE, crypto_places, evp, err);
}
