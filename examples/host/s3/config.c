/* Errors here never quote a value: a mistake can put a secret into any of them. */
#include "config.h"

#include <stdio.h>
#include <string.h>

#include "profile.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_AND_DIGITS

static const char *either_variable(const char *first, const char *second)
{
    return repl__s3_variable(first) ? repl__s3_variable(first) : repl__s3_variable(second);
}

static bool is_made_of(const char *text, const char *allowed)
{
    return text[strspn(text, allowed)] == '\0';
}

/* Stores disagree on whether "." and ".." in a key are resolved, which could leave the prefix. */
static int take_prefix(s3_config *config, const char *path, repl_error *err)
{
    size_t length = 0;
    while (*(path += strspn(path, "/"))) {
        size_t part = strcspn(path, "/");
        bool is_dots = part <= 2 && strspn(path, ".") == part;
        if (is_dots || length + part + 2 > sizeof config->prefix)
            return host_fail(
                err, REPL_EINVAL,
                "an s3: URL's prefix has at most 1022 bytes, and no part that is \".\" or \"..\"");
        for (size_t i = 0; i < part; i++)
            config->lists_encoded |= (unsigned char)path[i] < ' ';
        memcpy(config->prefix + length, path, part);
        length += part;
        config->prefix[length++] = '/';
        path += part;
    }
    return 0;
}

static int take_endpoint(s3_config *config, const char *endpoint, const char *bucket,
                         repl_error *err)
{
    const char *host = NULL;
    if (strncmp(endpoint, "http://", 7) == 0 || strncmp(endpoint, "https://", 8) == 0)
        host = strchr(endpoint, '/') + 2;
    size_t length = strlen(endpoint);
    if (!host || !*host || *host == '/' || length > 400 ||
        !is_made_of(host, LETTERS_AND_DIGITS "._~-:[]/"))
        return host_fail(err, REPL_EINVAL,
                         "AWS_ENDPOINT_URL must be http://HOST[:PORT] or https://HOST[:PORT], "
                         "with no user name or query");
    while (endpoint[length - 1] == '/')
        length--;
    snprintf(config->bucket_url, sizeof config->bucket_url, "%.*s/%s/", (int)length, endpoint,
             bucket);
    return 0;
}

/* Amazon's certificate does not cover a name with a dot, and old names need not suit DNS at all. */
static bool can_be_host(const char *bucket)
{
    size_t length = strlen(bucket);
    return length < 64 && is_made_of(bucket, LOWER_AND_DIGITS "-") && bucket[0] != '-' &&
           bucket[length - 1] != '-';
}

static int take_place(s3_config *config, const char *bucket, const s3_profile *profile,
                      repl_error *err)
{
    const char *endpoint = either_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *region = either_variable("AWS_REGION", "AWS_DEFAULT_REGION");
    endpoint = endpoint ? endpoint : repl__s3_profile_get(profile, "endpoint_url");
    region = region ? region : repl__s3_profile_get(profile, "region");
    if (!region && !endpoint)
        return host_fail(err, REPL_EINVAL,
                         "set AWS_REGION for Amazon S3, or AWS_ENDPOINT_URL for another store");
    if (!region)
        region = "us-east-1";
    if (strlen(region) > 60 || !is_made_of(region, LETTERS_AND_DIGITS "-_"))
        return host_fail(err, REPL_EINVAL, "AWS_REGION is not the name of a region");
    snprintf(config->region, sizeof config->region, "%s", region);
    if (endpoint)
        return take_endpoint(config, endpoint, bucket, err);
    const char *domain = strncmp(region, "cn-", 3) == 0 ? "amazonaws.com.cn" : "amazonaws.com";
    if (!can_be_host(bucket))
        snprintf(config->bucket_url, sizeof config->bucket_url, "https://s3.%s.%s/%s/", region,
                 domain, bucket);
    else
        snprintf(config->bucket_url, sizeof config->bucket_url, "https://%s.s3.%s.%s/", bucket,
                 region, domain);
    return 0;
}

int repl__s3_config_load(s3_config *config, const char *location, repl_error *err)
{
    const char *conditional_put = repl__s3_variable("REPL_S3_CONDITIONAL_PUT");
    *config = (s3_config){.ca_bundle = repl__s3_variable("AWS_CA_BUNDLE"),
                          .conditional_put = !conditional_put || strcmp(conditional_put, "0") != 0};
    char bucket[256] = "";
    size_t length = strspn(location, LETTERS_AND_DIGITS "._-");
    if (length < 3 || length >= sizeof bucket || (location[length] && location[length] != '/'))
        return host_fail(err, REPL_EINVAL,
                         "an s3: URL starts with a bucket's name: 3 to 255 letters, digits, dots, "
                         "hyphens and underscores");
    memcpy(bucket, location, length);
    s3_profile profile = {0};
    int rc = take_prefix(config, location + length, err);
    /* Keys and a place in the environment are complete, whatever a profile may say. */
    if (!rc && !(repl__s3_variable("AWS_ACCESS_KEY_ID") &&
                 (either_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") ||
                  either_variable("AWS_REGION", "AWS_DEFAULT_REGION"))))
        rc = repl__s3_profile_read(&profile, err);
    if (!rc)
        rc = take_place(config, bucket, &profile, err);
    repl__s3_profile_release(&profile);
    return rc;
}
