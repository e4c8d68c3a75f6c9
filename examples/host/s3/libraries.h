/* libcurl and OpenSSL's libcrypto, loaded when a program first opens an S3 store. */
#ifndef HOST_S3_LIBRARIES_H
#define HOST_S3_LIBRARIES_H

#include <curl/curl.h>
#include <openssl/evp.h>

#include "../support.h"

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

#define LIBCRYPTO_CALLS(X)                                                                         \
    X(Q_digest)                                                                                    \
    X(Q_mac)                                                                                       \
    X(MD_fetch)                                                                                    \
    X(MD_free)                                                                                     \
    X(MD_CTX_new)                                                                                  \
    X(MD_CTX_free)                                                                                 \
    X(DigestInit_ex)                                                                               \
    X(DigestUpdate)                                                                                \
    X(DigestFinal_ex)                                                                              \
    X(EncodeBlock)

typedef struct libcurl {
#define LIBCURL_POINTER(name) __typeof__(curl_##name) *(name);
    LIBCURL_CALLS(LIBCURL_POINTER)
} libcurl;

typedef struct libcrypto {
#define LIBCRYPTO_POINTER(name) __typeof__(EVP_##name) *(name);
    LIBCRYPTO_CALLS(LIBCRYPTO_POINTER)
} libcrypto;

/* They stay loaded until the program ends. */
int repl__s3_libraries_load(libcurl *curl, libcrypto *evp, repl_error *err);

#endif
