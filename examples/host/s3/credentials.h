/* The keys that requests are signed with. They are sought as AWS's tools seek them: in the
 * environment, the shared files, a credential_process and the container's endpoint. The instance
 * metadata service is never asked. No error shows a key, or anything that a source printed. */
#ifndef HOST_S3_CREDENTIALS_H
#define HOST_S3_CREDENTIALS_H

#include <stdatomic.h>

#include "../curl/libcrypto.h"

#define S3_MOST_DOCUMENT_BYTES 65536

typedef struct s3_credentials {
    char access_key[256], secret_key[1024];
    char session_token[16384]; /* May be empty. */
    int64_t expires_seconds;   /* Since 1970, or 0. */
    bool can_change;           /* Asking again may give others. */
} s3_credentials;

/* It blocks, and may run on any thread. Setting *gives_up ends it soon. */
int repl__s3_credentials_find(s3_credentials *out, const libcurl *curl, const atomic_bool *gives_up,
                              repl_error *err);
/* Overwrites each secret in text, which may have come from the server. */
void repl__s3_credentials_redact(const s3_credentials *keys, char *text);

/* Reads the JSON document of a process or an endpoint, and spoils it. source is for errors. */
int repl__s3_credentials_parse(s3_credentials *out, char *document, const char *source,
                               repl_error *err);
/* The sources that give a JSON document, which goes into a zeroed buffer of the most bytes. */
int repl__s3_run_process(const char *command, char *document, const atomic_bool *gives_up,
                         repl_error *err);
/* REPL_ENOTFOUND if the environment names no endpoint. */
int repl__s3_ask_container(const libcurl *curl, char *document, const atomic_bool *gives_up,
                           repl_error *err);

#endif
