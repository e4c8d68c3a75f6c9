/* Errors here never quote a value: a mistake can put a secret into any of them. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../support.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_AND_DIGITS

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *either_variable(const char *first, const char *second)
{
    return variable(first) ? variable(first) : variable(second);
}

static bool is_made_of(const char *text, const char *allowed)
{
    return text[strspn(text, allowed)] == '\0';
}

static bool fits_in_header(const char *text)
{
    for (; text && *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

static int take_prefix(s3_config *config, const char *path, repl_error *err)
{
    size_t length = 0;
    while (*(path += strspn(path, "/"))) {
        size_t part = strspn(path, LETTERS_AND_DIGITS "._~-");
        bool is_dots = part <= 2 && strspn(path, ".") == part;
        if (is_dots || (path[part] && path[part] != '/') ||
            length + part + 2 > sizeof config->prefix)
            return host_fail(err, REPL_EINVAL,
                             "an s3: URL's prefix has at most 500 letters, digits and \"._~-/\", "
                             "and no part that is \".\" or \"..\"");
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

static int take_place(s3_config *config, const char *bucket, repl_error *err)
{
    const char *endpoint = either_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *region = either_variable("AWS_REGION", "AWS_DEFAULT_REGION");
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
    /* Amazon's certificate does not cover a bucket with a dot as a host name. */
    if (strchr(bucket, '.'))
        snprintf(config->bucket_url, sizeof config->bucket_url, "https://s3.%s.%s/%s/", region,
                 domain, bucket);
    else
        snprintf(config->bucket_url, sizeof config->bucket_url, "https://%s.s3.%s.%s/", bucket,
                 region, domain);
    return 0;
}

int repl__s3_config_load(s3_config *config, const char *location, repl_error *err)
{
    const char *conditional_put = variable("REPL_S3_CONDITIONAL_PUT");
    *config = (s3_config){.access_key = variable("AWS_ACCESS_KEY_ID"),
                          .secret_key = variable("AWS_SECRET_ACCESS_KEY"),
                          .session_token = variable("AWS_SESSION_TOKEN"),
                          .ca_bundle = variable("AWS_CA_BUNDLE"),
                          .conditional_put = !conditional_put || strcmp(conditional_put, "0") != 0};
    char bucket[64] = "";
    size_t length = strspn(location, LOWER_AND_DIGITS ".-");
    if (length < 3 || length >= sizeof bucket || (location[length] && location[length] != '/') ||
        !strchr(LOWER_AND_DIGITS, location[0]))
        return host_fail(err, REPL_EINVAL,
                         "an s3: URL starts with a bucket's name: 3 to 63 small letters, digits, "
                         "dots and hyphens");
    memcpy(bucket, location, length);
    int rc = take_prefix(config, location + length, err);
    if (rc)
        return rc;
    if (!config->access_key || !config->secret_key)
        return host_fail(err, REPL_EINVAL, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    if (!fits_in_header(config->access_key) || !fits_in_header(config->session_token))
        return host_fail(err, REPL_EINVAL,
                         "AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN holds a blank or a control "
                         "character");
    return take_place(config, bucket, err);
}

void repl__s3_config_redact(const s3_config *config, char *text)
{
    const char *secrets[] = {config->secret_key, config->session_token};
    for (size_t i = 0; i < sizeof secrets / sizeof *secrets; i++) {
        size_t length = secrets[i] ? strlen(secrets[i]) : 0;
        for (char *at = text; length && (at = strstr(at, secrets[i])); at += length)
            memset(at, '*', length);
    }
}
