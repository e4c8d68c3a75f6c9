/* Libraries that are loaded when they are first needed. Linked in, libcurl, OpenSSL and the thirty
 * libraries that they need would be most of repld's start time and idle memory. */
#ifndef HOST_DYNAMIC_H
#define HOST_DYNAMIC_H

#include <dlfcn.h>
#include <string.h>

#include "support.h"

/* Where a function's address goes in a struct of pointers. A list ends with a NULL name. */
typedef struct repl__call_place {
    const char *name;
    size_t offset;
} repl__call_place;

/* purpose is for the error. The library stays loaded until the program ends. */
static inline int repl__dynamic_load(const char *purpose, const char *file,
                                     const repl__call_place *places, void *calls, repl_error *err)
{
    void *library = dlopen(file, RTLD_NOW);
    for (; library && places->name; places++) {
        void *call = dlsym(library, places->name);
        if (!call)
            break;
        memcpy((char *)calls + places->offset, (const void *)&call, sizeof call);
    }
    if (!places->name)
        return 0;
    return host_fail(err, REPL_EUNSUPPORTED, "%s needs %s: %s", purpose, file, dlerror());
}

#endif
