#include "signature.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define HASH_BYTES 32
#define HASH_TEXT_BYTES (2 * HASH_BYTES + 1)
#define ALGORITHM "AWS4-HMAC-SHA256"
/* A put's bytes are covered by its Content-MD5, which is signed. */
#define PAYLOAD "UNSIGNED-PAYLOAD"

typedef struct header {
    const char *name, *value; /* Left out if value is NULL. */
} header;

static void put_encoded(FILE *url, const char *text, bool keep_slashes)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
    for (; *text; text++) {
        if (strchr(plain, *text) || (keep_slashes && *text == '/'))
            fputc(*text, url);
        else
            fprintf(url, "%%%02X", (unsigned char)*text);
    }
}

static char *end_text(FILE *stream, char **text)
{
    bool failed = ferror(stream);
    if (fclose(stream) == 0 && !failed)
        return *text;
    free(*text);
    return NULL;
}

char *repl__s3_object_url(const s3_config *config, const char *key)
{
    char *text = NULL;
    size_t length = 0;
    FILE *url = open_memstream(&text, &length);
    if (!url)
        return NULL;
    fputs(config->bucket_url, url);
    put_encoded(url, config->prefix, true);
    put_encoded(url, key, true);
    return end_text(url, &text);
}

/* The parameters are in the sorted order that the signature needs. */
char *repl__s3_list_url(const s3_config *config, const char *prefix, const char *start_after,
                        const char *page)
{
    char *text = NULL;
    size_t length = 0;
    FILE *url = open_memstream(&text, &length);
    if (!url)
        return NULL;
    fprintf(url, "%s?", config->bucket_url);
    if (*page) {
        fputs("continuation-token=", url);
        put_encoded(url, page, false);
        fputc('&', url);
    }
    if (config->lists_encoded)
        fputs("encoding-type=url&", url);
    fputs("list-type=2&prefix=", url);
    put_encoded(url, config->prefix, false);
    put_encoded(url, prefix, false);
    if (*start_after && !*page) {
        fputs("&start-after=", url);
        put_encoded(url, config->prefix, false);
        put_encoded(url, start_after, false);
    }
    return end_text(url, &text);
}

static void write_hex(const unsigned char hash[HASH_BYTES], char text[HASH_TEXT_BYTES])
{
    for (size_t i = 0; i < HASH_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", hash[i]);
}

/* Hashes the canonical request. target is the URL from its path on. */
static bool hash_request(const libcrypto *evp, const char *method, const char *target,
                         const header *headers, const char *names, char out[HASH_TEXT_BYTES])
{
    char *text = NULL;
    size_t length = 0;
    FILE *request = open_memstream(&text, &length);
    if (!request)
        return false;
    size_t path_length = strcspn(target, "?");
    const char *query = target[path_length] ? target + path_length + 1 : "";
    fprintf(request, "%s\n%.*s\n%s\n", method, (int)path_length, target, query);
    for (; headers->name; headers++)
        if (headers->value)
            fprintf(request, "%s:%s\n", headers->name, headers->value);
    fprintf(request, "\n%s\n" PAYLOAD, names);
    if (!end_text(request, &text))
        return false;
    unsigned char hash[HASH_BYTES] = {0};
    bool ok = evp->Q_digest(NULL, "SHA256", NULL, text, length, hash, NULL);
    free(text);
    write_hex(hash, out);
    return ok;
}

/* Each step's HMAC is the key of the next. */
static bool sign(const libcrypto *evp, const char *secret, const char *const *steps,
                 char out[HASH_TEXT_BYTES])
{
    char *first_key = NULL;
    if (asprintf(&first_key, "AWS4%s", secret) < 0)
        return false;
    const void *key = first_key;
    size_t key_length = strlen(first_key);
    unsigned char previous[HASH_BYTES] = {0};
    bool ok = true;
    for (; ok && *steps; steps++) {
        unsigned char mac[HASH_BYTES] = {0};
        ok = evp->Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key, key_length,
                        (const unsigned char *)*steps, strlen(*steps), mac, sizeof mac, NULL);
        key = memcpy(previous, mac, sizeof mac);
        key_length = sizeof mac;
    }
    free(first_key);
    write_hex(previous, out);
    return ok;
}

/* The value of the Authorization header, or NULL. The caller frees it. */
static char *authorize(const s3_config *config, const libcrypto *evp, const s3_message *message,
                       const char *target, const header *headers, const char *moment)
{
    char names[128] = "";
    for (const header *each = headers; each->name; each++) {
        size_t used = strlen(names);
        if (each->value)
            snprintf(names + used, sizeof names - used, "%s%s", used ? ";" : "", each->name);
    }
    char hash[HASH_TEXT_BYTES];
    if (!hash_request(evp, message->method, target, headers, names, hash))
        return NULL;
    char day[9];
    char scope[sizeof config->region + 32];
    char statement[sizeof scope + 128];
    snprintf(day, sizeof day, "%.8s", moment);
    snprintf(scope, sizeof scope, "%s/%s/s3/aws4_request", day, config->region);
    snprintf(statement, sizeof statement, ALGORITHM "\n%s\n%s\n%s", moment, scope, hash);
    const char *steps[] = {day, config->region, "s3", "aws4_request", statement, NULL};
    char *value = NULL;
    if (!sign(evp, message->keys->secret_key, steps, hash) ||
        asprintf(&value, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                 message->keys->access_key, scope, names, hash) < 0)
        return NULL;
    return value;
}

static bool add_line(const libcurl *curl, struct curl_slist **lines, const char *name,
                     const char *value)
{
    char *line = NULL;
    if (asprintf(&line, "%s: %s", name, value) < 0)
        return false;
    struct curl_slist *longer = curl->slist_append(*lines, line);
    free(line);
    if (longer)
        *lines = longer;
    return longer != NULL;
}

struct curl_slist *repl__s3_signed_headers(const s3_config *config, const libcurl *curl,
                                           const libcrypto *evp, const s3_message *message)
{
    const char *authority = strchr(message->url, '/') + 2;
    const char *target = strchr(authority, '/');
    char host[sizeof config->bucket_url];
    snprintf(host, sizeof host, "%.*s", (int)(target - authority), authority);
    char moment[sizeof "19700101T000000Z"];
    time_t now = time(NULL);
    struct tm parts;
    if (!gmtime_r(&now, &parts) || !strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &parts))
        return NULL;
    const char *token = message->keys->session_token;
    /* Sorted by name. */
    const header headers[] = {{"content-md5", message->content_md5},
                              {"host", host},
                              {"if-none-match", message->if_absent ? "*" : NULL},
                              {"x-amz-content-sha256", PAYLOAD},
                              {"x-amz-date", moment},
                              {"x-amz-security-token", token[0] ? token : NULL},
                              {NULL, NULL}};
    char *authorization = authorize(config, evp, message, target, headers, moment);
    struct curl_slist *lines = NULL;
    bool ok = authorization && add_line(curl, &lines, "authorization", authorization);
    free(authorization);
    for (const header *each = headers; ok && each->name; each++)
        ok = !each->value || add_line(curl, &lines, each->name, each->value);
    if (ok)
        return lines;
    curl->slist_free_all(lines);
    return NULL;
}
