#include "libraries.h"

#include "../dynamic.h"

#define LIBCRYPTO_FILE "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

#define CURL_PLACE(name) {"curl_" #name, offsetof(libcurl, name)},
#define CRYPTO_PLACE(name) {"EVP_" #name, offsetof(libcrypto, name)},

static const repl__call_place curl_places[] = {LIBCURL_CALLS(CURL_PLACE){NULL, 0}};
static const repl__call_place crypto_places[] = {LIBCRYPTO_CALLS(CRYPTO_PLACE){NULL, 0}};

int repl__s3_libraries_load(libcurl *curl, libcrypto *evp, repl_error *err)
{
    int rc = repl__dynamic_load("S3", "libcurl.so.4", curl_places, curl, err);
    /* Debian's other flavor. */
    if (rc && repl__dynamic_load("S3", "libcurl-gnutls.so.4", curl_places, curl, NULL))
        return rc;
    return repl__dynamic_load("S3", LIBCRYPTO_FILE, crypto_places, evp, err);
}
