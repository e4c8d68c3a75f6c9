/* Where the bucket is and how to sign for it, from a location and the AWS_* variables. */
#ifndef HOST_S3_CONFIG_H
#define HOST_S3_CONFIG_H

#include <librepl/env.h>
#include <stdbool.h>

typedef struct s3_config {
    char bucket_url[512]; /* Ends in a slash. */
    char prefix[512];     /* Empty, or ends in a slash. */
    char region[64];
    /* These point into the environment. The last two may be NULL. */
    const char *access_key, *secret_key, *session_token, *ca_bundle;
    bool conditional_put;
} s3_config;

int repl__s3_config_load(s3_config *config, const char *location, repl_error *err);
/* Overwrites each secret in text, which may have come from the server. */
void repl__s3_config_redact(const s3_config *config, char *text);

#endif
