/* A store's credentials, renewed in the background before they expire. */
#ifndef HOST_S3_KEYRING_H
#define HOST_S3_KEYRING_H

#include "../loop.h"
#include "credentials.h"

/* Zeroed is closed. */
typedef struct s3_keyring {
    s3_credentials current;
    /* Private. */
    s3_credentials previous; /* Requests that are still out may have been signed with them. */
    repl__loop *loop;
    const libcurl *curl;
    repl__alarm due;
    struct renewal *renewal; /* While one is under way. */
    int64_t asked_ms;
    bool is_failing;
} s3_keyring;

/* Blocks until it has the first keys. */
int repl__s3_keyring_open(s3_keyring *ring, repl__loop *loop, const libcurl *curl, repl_error *err);
/* The store has refused the keys. Returns whether others may come. */
bool repl__s3_keyring_doubt(s3_keyring *ring);
void repl__s3_keyring_redact(const s3_keyring *ring, char *text);
void repl__s3_keyring_close(s3_keyring *ring);

#endif
