/* libcurl, loaded when a program first opens an S3 store. Linked in, it and the thirty libraries
 * that it needs would be most of repld's start time and idle memory. */
#ifndef EXAMPLES_S3_LIBCURL_H
#define EXAMPLES_S3_LIBCURL_H

#include <curl/curl.h>
#include <librepl/env.h>

#define LIBCURL_CALLS(X)                                                                           \
    X(global_init)                                                                                 \
    X(global_cleanup)                                                                              \
    X(easy_init)                                                                                   \
    X(easy_cleanup)                                                                                \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_strerror)                                                                               \
    X(multi_init)                                                                                  \
    X(multi_cleanup)                                                                               \
    X(multi_setopt)                                                                                \
    X(multi_add_handle)                                                                            \
    X(multi_remove_handle)                                                                         \
    X(multi_socket_action)                                                                         \
    X(multi_info_read)                                                                             \
    X(slist_append)                                                                                \
    X(slist_free_all)

typedef struct libcurl {
#define LIBCURL_POINTER(name) __typeof__(curl_##name) *(name);
    LIBCURL_CALLS(LIBCURL_POINTER)
} libcurl;

/* It stays loaded until the program ends. */
int libcurl_load(libcurl *out, repl_error *err);

#endif
