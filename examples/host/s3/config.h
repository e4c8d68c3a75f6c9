/* Where the bucket is, from a location, the AWS_* variables and the profile. */
#ifndef HOST_S3_CONFIG_H
#define HOST_S3_CONFIG_H

#include <librepl/env.h>
#include <stdbool.h>

typedef struct s3_config {
    char bucket_url[768]; /* Ends in a slash. */
    char prefix[1024];    /* Empty, or ends in a slash. */
    char region[64];
    const char *ca_bundle; /* In the environment, or NULL. */
    bool conditional_put;
    bool lists_encoded; /* The prefix has characters that XML cannot carry. */
} s3_config;

int repl__s3_config_load(s3_config *config, const char *location, repl_error *err);

#endif
