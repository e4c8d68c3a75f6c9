/* The endpoint by which ECS, and EKS with Pod Identity, give a container its keys. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "credentials.h"
#include "profile.h"

#define ECS_HOST "169.254.170.2"
#define PATIENCE_MS 5000L
#define MOST_TOKEN_BYTES 16384
#define ENDPOINT "the container's credentials endpoint"

/* As in AWS's own SDKs, plain HTTP may go only to this machine, or to the agent of ECS or EKS. */
static bool is_allowed(const char *url)
{
    static const char *const hosts[] = {"localhost", "[::1]", ECS_HOST, "169.254.170.23",
                                        "[fd00:ec2::23]"};
    if (strncmp(url, "https://", 8) == 0)
        return true;
    if (strncmp(url, "http://", 7) != 0)
        return false;
    const char *start = url + 7;
    size_t length = *start == '[' ? strcspn(start, "]") + 1 : strcspn(start, ":/");
    char host[64];
    if (length >= sizeof host || memchr(start, '@', strcspn(start, "/")))
        return false;
    (void)snprintf(host, sizeof host, "%.*s", (int)length, start);
    uint8_t ip[4];
    bool is_local = inet_pton(AF_INET, host, ip) == 1 && ip[0] == 127;
    for (size_t i = 0; i < HOST_COUNT(hosts); i++)
        is_local |= strcasecmp(host, hosts[i]) == 0;
    return is_local;
}

static int find_url(char *url, size_t capacity, repl_error *err)
{
    const char *path = repl__s3_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *full = repl__s3_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!path && !full)
        return REPL_ENOTFOUND;
    int length =
        snprintf(url, capacity, "%s%s", path ? "http://" ECS_HOST : "", path ? path : full);
    if ((size_t)length < capacity && is_allowed(url))
        return 0;
    return host_fail(err, REPL_EINVAL, "%s",
                     path ? "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must be a path"
                          : "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or http to loopback "
                            "or to the agent of ECS or EKS");
}

/* The file is read each time, since its token is rotated. *headers stays NULL with no token. */
static int make_headers(const libcurl *curl, struct curl_slist **headers, repl_error *err)
{
    const char *path = repl__s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    char *read = NULL;
    size_t length = 0;
    int failure = path ? repl__host_read_file(path, MOST_TOKEN_BYTES, &read, &length) : 0;
    if (failure)
        return host_fail_os(err, failure, "cannot read AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = path ? read : repl__s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (!token)
        return 0;
    length = strcspn(token, "\r\n");
    char *line = NULL;
    int rc = 0;
    if (token[length + strspn(token + length, "\r\n")])
        rc = host_fail(err, REPL_EINVAL, "the container's authorization token has several lines");
    else if (asprintf(&line, "Authorization: %.*s", (int)length, token) < 0)
        line = NULL;
    if (!rc && (!line || !(*headers = curl->slist_append(NULL, line))))
        rc = host_fail_memory(err);
    free(line);
    free(read);
    return rc;
}

static size_t take_body(char *data, size_t size, size_t count, void *document)
{
    size_t length = strlen(document);
    if (size * count >= S3_MOST_DOCUMENT_BYTES - length)
        return 0;
    memcpy((char *)document + length, data, size * count);
    return size * count;
}

static int check_patience(void *gives_up, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    return atomic_load((const atomic_bool *)gives_up);
}

int repl__s3_ask_container(const libcurl *curl, char *document, const atomic_bool *gives_up,
                           repl_error *err)
{
    char url[2048];
    struct curl_slist *headers = NULL;
    int rc = find_url(url, sizeof url, err);
    if (rc || (rc = make_headers(curl, &headers, err)))
        return rc;
    CURL *easy = curl->easy_init();
    CURLcode outcome = CURLE_OUT_OF_MEMORY;
    long status = 0;
    if (easy && !curl->easy_setopt(easy, CURLOPT_URL, url) &&
        !curl->easy_setopt(easy, CURLOPT_PROXY, "")) {
        curl->easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
        curl->easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
        curl->easy_setopt(easy, CURLOPT_TIMEOUT_MS, PATIENCE_MS);
        curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body);
        curl->easy_setopt(easy, CURLOPT_WRITEDATA, document);
        curl->easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
        curl->easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, check_patience);
        curl->easy_setopt(easy, CURLOPT_XFERINFODATA, gives_up);
        outcome = curl->easy_perform(easy);
        curl->easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    }
    curl->easy_cleanup(easy);
    curl->slist_free_all(headers);
    if (outcome != CURLE_OK)
        return host_fail(err, REPL_EIO, ENDPOINT ": %s", curl->easy_strerror(outcome));
    return status == 200 ? 0 : host_fail(err, REPL_EIO, ENDPOINT " answers HTTP %ld", status);
}
