#include "credentials.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "profile.h"

#define BLANKS " \t\r\n"

static bool copy_key(char *room, size_t capacity, const char *text)
{
    return (size_t)snprintf(room, capacity, "%s", text ? text : "") < capacity;
}

static bool fits_in_header(const char *text)
{
    for (; *text; text++)
        if (*text <= ' ' || *text > '~')
            return false;
    return true;
}

static int check_keys(const s3_credentials *keys, const char *source, repl_error *err)
{
    if (!keys->access_key[0] || !keys->secret_key[0])
        return host_fail(err, REPL_EINVAL, "%s lacks the access key's id or its secret", source);
    if (!fits_in_header(keys->access_key) || !fits_in_header(keys->session_token))
        return host_fail(err, REPL_EINVAL, "%s holds a blank or a control character", source);
    return 0;
}

static int take_keys(s3_credentials *out, const char *access_key, const char *secret_key,
                     const char *token, const char *source, repl_error *err)
{
    if (!copy_key(out->access_key, sizeof out->access_key, access_key) ||
        !copy_key(out->secret_key, sizeof out->secret_key, secret_key) ||
        !copy_key(out->session_token, sizeof out->session_token, token))
        return host_fail(err, REPL_EINVAL, "%s is too long", source);
    return check_keys(out, source, err);
}

/* Decodes the JSON string at *rest in place, and moves past it. Keys are printable ASCII, so other
 * escapes become a blank, which no key passes with. NULL if it does not end. */
static char *take_string(char **rest)
{
    char *start = *rest + 1;
    char *out = start;
    char *in = start;
    for (; *in && *in != '"'; in++) {
        long c = (unsigned char)*in;
        if (c == '\\' && in[1] == 'u' && strspn(in + 2, "0123456789abcdefABCDEF") >= 4) {
            c = strtol((char[]){in[2], in[3], in[4], in[5], 0}, NULL, 16);
            c = c > ' ' && c <= '~' ? c : ' ';
            in += 5;
        } else if (c == '\\' && in[1]) {
            in++;
            c = strchr("\"\\/", *in) ? *in : ' ';
        }
        *out++ = (char)c;
    }
    if (!*in)
        return NULL;
    *out = '\0';
    *rest = in + 1;
    return start;
}

enum {
    ACCESS_KEY,
    SECRET_KEY,
    SESSION_TOKEN,
    TOKEN,
    EXPIRATION,
    FIELD_COUNT
};

/* Finds these among the strings of a JSON object's top level. False if it is not one. */
static bool find_fields(char *rest, const char *values[FIELD_COUNT])
{
    static const char *const names[] = {"AccessKeyId", "SecretAccessKey", "SessionToken", "Token",
                                        "Expiration"};
    rest += strspn(rest, "\xef\xbb\xbf" BLANKS);
    if (*rest++ != '{')
        return false;
    const char *name = NULL;
    for (int depth = 1; depth > 0;) {
        if (*rest != '"') {
            char c = *rest++;
            if (!c)
                return false;
            depth += (c == '{' || c == '[') - (c == '}' || c == ']');
            name = c == ',' ? NULL : name;
            continue;
        }
        const char *text = take_string(&rest);
        if (!text)
            return false;
        for (size_t i = 0; depth == 1 && name && i < FIELD_COUNT; i++)
            if (strcmp(name, names[i]) == 0)
                values[i] = text;
        name = depth == 1 && !name ? text : NULL;
    }
    return true;
}

/* RFC 3339. -1 if it is not. */
static int64_t parse_time(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return -1;
    rest += strspn(rest, ".0123456789");
    int64_t seconds = timegm(&parts);
    if (*rest != '+' && *rest != '-')
        return !*rest || strcmp(rest, "Z") == 0 ? seconds : -1;
    struct tm zone = {0};
    if (!strptime(rest + 1, strchr(rest, ':') ? "%H:%M" : "%H%M", &zone))
        return -1;
    return seconds + (*rest == '+' ? -60 : 60) * (zone.tm_hour * 60 + zone.tm_min);
}

int repl__s3_credentials_parse(s3_credentials *out, char *document, const char *source,
                               repl_error *err)
{
    const char *values[FIELD_COUNT] = {0};
    if (!find_fields(document, values))
        return host_fail(err, REPL_EINVAL, "%s is not a JSON object", source);
    out->expires_seconds = values[EXPIRATION] ? parse_time(values[EXPIRATION]) : 0;
    if (out->expires_seconds < 0)
        return host_fail(err, REPL_EINVAL, "%s has an Expiration that is not an RFC 3339 time",
                         source);
    if (values[EXPIRATION] && out->expires_seconds <= time(NULL))
        return host_fail(err, REPL_EINVAL, "%s has keys that have expired", source);
    return take_keys(out, values[ACCESS_KEY], values[SECRET_KEY],
                     values[values[SESSION_TOKEN] ? SESSION_TOKEN : TOKEN], source, err);
}

/* To pass over one of these would be to sign as someone else than AWS's tools do. */
static int refuse_other_sources(const s3_profile *profile, repl_error *err)
{
    static const char *const names[] = {"role_arn", "sso_session", "sso_start_url",
                                        "login_session"};
    const char *found = repl__s3_variable("AWS_WEB_IDENTITY_TOKEN_FILE") && !profile->entries
                            ? "AWS_WEB_IDENTITY_TOKEN_FILE"
                            : NULL;
    for (size_t i = 0; i < HOST_COUNT(names); i++)
        found = repl__s3_profile_get(profile, names[i]) ? names[i] : found;
    if (!found)
        return 0;
    return host_fail(
        err, REPL_EUNSUPPORTED,
        "S3 credentials by %s are not supported: use a profile whose credential_process "
        "runs 'aws configure export-credentials --format process'",
        found);
}

static int find_beyond_variables(s3_credentials *out, const s3_profile *profile,
                                 const libcurl *curl, const atomic_bool *gives_up, repl_error *err)
{
    const char *access_key = repl__s3_profile_get(profile, "aws_access_key_id");
    const char *secret_key = repl__s3_profile_get(profile, "aws_secret_access_key");
    const char *command = repl__s3_profile_get(profile, "credential_process");
    if (access_key || secret_key)
        return take_keys(out, access_key, secret_key,
                         repl__s3_profile_get(profile, "aws_session_token"), "the AWS profile",
                         err);
    char *document = calloc(1, S3_MOST_DOCUMENT_BYTES);
    int rc = !document ? host_fail_memory(err)
             : command ? repl__s3_run_process(command, document, gives_up, err)
                       : repl__s3_ask_container(curl, document, gives_up, err);
    if (!rc)
        rc = repl__s3_credentials_parse(out, document,
                                        command
                                            ? "the output of credential_process"
                                            : "the answer of the container's credentials endpoint",
                                        err);
    free(document);
    if (rc != REPL_ENOTFOUND)
        return rc;
    return host_fail(err, REPL_EINVAL,
                     "no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a "
                     "profile in ~/.aws/credentials");
}

int repl__s3_credentials_find(s3_credentials *out, const libcurl *curl, const atomic_bool *gives_up,
                              repl_error *err)
{
    const char *access_key = repl__s3_variable("AWS_ACCESS_KEY_ID");
    const char *secret_key = repl__s3_variable("AWS_SECRET_ACCESS_KEY");
    out->expires_seconds = 0;
    out->can_change = !access_key && !secret_key;
    if (!access_key != !secret_key)
        return host_fail(err, REPL_EINVAL, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    if (access_key)
        return take_keys(out, access_key, secret_key, repl__s3_variable("AWS_SESSION_TOKEN"),
                         "AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN", err);
    s3_profile profile = {0};
    int rc = repl__s3_profile_read(&profile, err);
    if (!rc && !(rc = refuse_other_sources(&profile, err)))
        rc = find_beyond_variables(out, &profile, curl, gives_up, err);
    repl__s3_profile_release(&profile);
    return rc;
}

void repl__s3_credentials_redact(const s3_credentials *keys, char *text)
{
    const char *secrets[] = {keys->secret_key, keys->session_token};
    for (size_t i = 0; i < HOST_COUNT(secrets); i++) {
        size_t length = strlen(secrets[i]);
        for (char *at = text; length && (at = strstr(at, secrets[i])); at += length)
            memset(at, '*', length);
    }
}
