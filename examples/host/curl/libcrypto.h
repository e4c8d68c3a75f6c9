/* OpenSSL's libcrypto, loaded when a program first opens a remote store. */
#ifndef HOST_CURL_LIBCRYPTO_H
#define HOST_CURL_LIBCRYPTO_H

#include <openssl/evp.h>

#include "transfers.h"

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
    X(DecodeBlock)                                                                                 \
    X(EncodeBlock)

typedef struct libcrypto {
#define LIBCRYPTO_POINTER(name) __typeof__(EVP_##name) *(name);
    LIBCRYPTO_CALLS(LIBCRYPTO_POINTER)
} libcrypto;

/* It stays loaded until the program ends. */
int repl__libcrypto_load(libcrypto *evp, repl_error *err);

#endif
