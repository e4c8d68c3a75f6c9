/* HTTP transfers on the host's loop, by libcurl, which is loaded when a store first needs it. */
#ifndef HOST_CURL_TRANSFERS_H
#define HOST_CURL_TRANSFERS_H

#include <curl/curl.h>

#include "../loop.h"

#define LIBCURL_CALLS(X)                                                                           \
    X(global_init)                                                                                 \
    X(global_cleanup)                                                                              \
    X(easy_init)                                                                                   \
    X(easy_cleanup)                                                                                \
    X(easy_perform)                                                                                \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_strerror)                                                                               \
    X(multi_init)                                                                                  \
    X(multi_cleanup)                                                                               \
    X(multi_assign)                                                                                \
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

typedef struct repl__transfers {
    libcurl curl;
    CURLM *multi; /* Add a transfer to it, and remove that when it is done or unwanted. */
    /* Private. */
    repl__loop *loop;
    repl__alarm timer;
    void (*done)(void *call, CURLcode outcome);
} repl__transfers;

/* purpose is for the error. Close it after a failure too, if it was zeroed. */
int repl__transfers_open(repl__transfers *self, repl__loop *loop, const char *purpose,
                         void (*done)(void *call, CURLcode outcome), repl_error *err);
/* A transfer that goes straight to its host and follows no redirect. done gets call, and cause
 * takes CURL_ERROR_SIZE bytes. NULL if it cannot be made. */
CURL *repl__transfer_new(const repl__transfers *self, void *call, char *cause);
void repl__transfers_close(repl__transfers *self);

#endif
