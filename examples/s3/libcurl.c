#include "s3/libcurl.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "common/error.h"

#define PLACE(name) {"curl_" #name, offsetof(libcurl, name)},

static const struct {
    const char *name;
    size_t offset;
} places[] = {LIBCURL_CALLS(PLACE)};

int libcurl_load(libcurl *out, repl_error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    /* Debian's other flavor. */
    if (!library && !(library = dlopen("libcurl-gnutls.so.4", RTLD_NOW)))
        return set_error(err, REPL_EUNSUPPORTED, "S3 needs libcurl.so.4: %s", dlerror());
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        void *call = dlsym(library, places[i].name);
        if (!call)
            return set_error(err, REPL_EUNSUPPORTED, "libcurl is too old: %s", dlerror());
        memcpy((char *)out + places[i].offset, &call, sizeof call);
    }
    return 0;
}
