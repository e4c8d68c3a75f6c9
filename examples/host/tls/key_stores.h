/* Reads key stores and trust stores: PEM, as a file or as text, and PKCS12. No error shows any of
 * their content, or a password. */
#ifndef HOST_TLS_KEY_STORES_H
#define HOST_TLS_KEY_STORES_H

#include "openssl.h"

/* Zeroed is empty. */
typedef struct repl__key_store {
    EVP_PKEY *key;                 /* May be NULL. */
    STACK_OF(X509) * certificates; /* With a key: its own first. */
} repl__key_store;

typedef struct repl__store_source {
    const char *setting; /* For errors. */
    const char *path;    /* Or NULL, for text. */
    const char *text;
    const char *store_password, *key_password; /* Empty for none. */
    bool is_for_trust;                         /* Any key in it is passed over. */
} repl__store_source;

/* Adds what the source holds. Release the store after a failure too. */
int repl__key_store_read(repl__key_store *store, const repl__store_source *source, repl_error *err);
void repl__key_store_release(repl__key_store *store);

static inline int repl__certificate_count(const repl__key_store *store)
{
    return store->certificates ? ossl.sk_X509_num(store->certificates) : 0;
}

static inline X509 *repl__certificate_at(const repl__key_store *store, int index)
{
    return ossl.OPENSSL_sk_value((const OPENSSL_STACK *)store->certificates, index);
}

#endif
