#include "libraries.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "../support.h"

#define LIBCRYPTO_FILE "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

typedef struct place {
    const char *name;
    size_t offset;
} place;

#define CURL_PLACE(name) {"curl_" #name, offsetof(libcurl, name)},
#define CRYPTO_PLACE(name) {"EVP_" #name, offsetof(libcrypto, name)},

static const place curl_places[] = {LIBCURL_CALLS(CURL_PLACE){NULL, 0}};
static const place crypto_places[] = {LIBCRYPTO_CALLS(CRYPTO_PLACE){NULL, 0}};

static int find_calls(void *library, const char *name, const place *places, void *calls,
                      repl_error *err)
{
    for (; library && places->name; places++) {
        void *call = dlsym(library, places->name);
        if (!call)
            break;
        memcpy((char *)calls + places->offset, &call, sizeof call);
    }
    return places->name ? host_fail(err, REPL_EUNSUPPORTED, "S3 needs %s: %s", name, dlerror()) : 0;
}

int repl__s3_libraries_load(libcurl *curl, libcrypto *evp, repl_error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    /* Debian's other flavor. */
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    int rc = find_calls(library, "libcurl.so.4", curl_places, curl, err);
    if (rc)
        return rc;
    return find_calls(dlopen(LIBCRYPTO_FILE, RTLD_NOW), LIBCRYPTO_FILE, crypto_places, evp, err);
}
