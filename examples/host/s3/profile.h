/* A profile in the shared files of AWS's tools, ~/.aws/credentials and ~/.aws/config. */
#ifndef HOST_S3_PROFILE_H
#define HOST_S3_PROFILE_H

#include "../support.h"

/* Zeroed is empty. */
typedef struct s3_profile {
    struct profile_entry *entries;
    bool exists;
} s3_profile;

/* A variable of the environment, or NULL if it is unset or empty. */
const char *repl__s3_variable(const char *name);

/* Reads the one that AWS_PROFILE names, or "default". Release it after a failure too. */
int repl__s3_profile_read(s3_profile *profile, repl_error *err);
/* NULL if it is unset or empty. The credentials file goes before the config file. */
const char *repl__s3_profile_get(const s3_profile *profile, const char *name);
void repl__s3_profile_release(s3_profile *profile);

#endif
