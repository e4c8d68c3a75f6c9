#include "s3.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config.h"
#include "keyring.h"
#include "reply.h"
#include "signature.h"

#define BUFFER_BYTES 524288L
#define CONNECT_TIMEOUT_MS 10000L
/* How much of a put is hashed in one turn of the host's loop. */
#define SLICE_BYTES 262144

typedef enum s3_verb {
    S3_PUT,
    S3_GET,
    S3_LIST,
    S3_DELETE
} s3_verb;

typedef struct exchange {
    struct exchange *next;
    s3_store *store;
    repl_tier_request *request;
    s3_verb verb;
    CURL *easy;
    char *url;
    struct curl_slist *headers;
    EVP_MD_CTX *digest; /* Set while a put is hashed, before it is sent. */
    bool if_absent;
    bool unusable; /* It could not be set up. */
    uint64_t position, length, done_bytes;
    uint8_t *data;
    int64_t range_start; /* From Content-Range, or -1. */
    bool has_enough, wrong_range;
    repl_error local_error;
    char curl_error[CURL_ERROR_SIZE];
    s3_reply reply;
} exchange;

struct s3_store {
    s3_config config;
    s3_keyring keys;
    repl__transfers http;
    libcrypto evp;
    EVP_MD *md5;
    long stall_seconds;
    repl__loop *loop;
    repl__alarm hashing; /* Set while a put waits to be hashed. */
    exchange *exchanges;
    uint8_t slice[SLICE_BYTES];
};

static long status_of(const exchange *call)
{
    long status = 0;
    call->store->http.curl.easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t take_header(char *line, size_t size, size_t count, void *user)
{
    static const char name[] = "content-range: bytes ";
    exchange *call = user;
    /* The line ends in a newline, which stops strtoll. */
    if (size * count > sizeof name && line[size * count - 1] == '\n' &&
        strncasecmp(line, name, sizeof name - 1) == 0 && line[sizeof name - 1] >= '0' &&
        line[sizeof name - 1] <= '9')
        call->range_start = strtoll(line + sizeof name - 1, NULL, 10);
    return size * count;
}

/* A server that ignores the range sends the object from its start. */
static size_t take_object_bytes(exchange *call, long status, const char *data, size_t length)
{
    call->wrong_range = (status == 206 ? call->range_start : 0) != (int64_t)call->position;
    if (call->wrong_range)
        return 0;
    uint64_t room = call->length - call->done_bytes;
    size_t taken = length < room ? length : (size_t)room;
    memcpy(call->data + call->done_bytes, data, taken);
    call->done_bytes += taken;
    call->has_enough = taken < length;
    return taken;
}

static size_t take_body(char *data, size_t size, size_t count, void *user)
{
    exchange *call = user;
    long status = status_of(call);
    if (call->verb == S3_GET && (status == 200 || status == 206))
        return take_object_bytes(call, status, data, size * count);
    return repl__s3_reply_feed(&call->reply, data, size * count) ? size * count : 0;
}

static size_t give_body(char *data, size_t size, size_t count, void *user)
{
    exchange *call = user;
    uint64_t left = call->length - call->done_bytes;
    size_t length = size * count < left ? size * count : (size_t)left;
    if (repl_tier_request_read(call->request, call->done_bytes, data, length, &call->local_error))
        return CURL_READFUNC_ABORT;
    call->done_bytes += length;
    return length;
}

/* libcurl starts again when a connection that it kept turns out to be dead. */
static int rewind_body(void *user, curl_off_t position, int origin)
{
    exchange *call = user;
    if (origin != SEEK_SET || position < 0 || (uint64_t)position > call->length)
        return CURL_SEEKFUNC_FAIL;
    call->done_bytes = (uint64_t)position;
    return CURL_SEEKFUNC_OK;
}

static void complete(s3_store *store, exchange *call, int32_t result, const char *cause)
{
    exchange **link = &store->exchanges;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    if (call->easy)
        store->http.curl.multi_remove_handle(store->http.multi, call->easy);
    store->http.curl.easy_cleanup(call->easy);
    store->http.curl.slist_free_all(call->headers);
    store->evp.MD_CTX_free(call->digest);
    free(call->url);
    repl__s3_reply_release(&call->reply);
    repl_tier_request_complete(call->request, result, call->done_bytes, cause);
    free(call);
}

/* Only S3's own word for it makes a key absent: a bare 404 may be a proxy's, or the bucket's. */
static int32_t result_of_refusal(const exchange *call, long status)
{
    const char *code = call->reply.code;
    if (status == 404 && strcmp(code, "NoSuchKey") == 0 && call->verb != S3_LIST)
        return REPL_TIER_NOT_FOUND;
    if (status == 412 && call->verb == S3_PUT)
        return REPL_TIER_EXISTS;
    if (status == 429 || strcmp(code, "SlowDown") == 0)
        return REPL_TIER_THROTTLED;
    if ((strcmp(code, "ExpiredToken") == 0 || strcmp(code, "TokenRefreshRequired") == 0) &&
        repl__s3_keyring_doubt(&call->store->keys))
        return REPL_TIER_RETRY;
    /* A key that was withdrawn may have a successor in its file, for the next request. */
    if (strcmp(code, "InvalidAccessKeyId") == 0 || strcmp(code, "InvalidToken") == 0)
        (void)repl__s3_keyring_doubt(&call->store->keys);
    /* BadDigest: the bytes changed on their way, and nothing was stored. */
    if ((status >= 500 && status != 501) || status == 408 || status == 409 ||
        strcmp(code, "RequestTimeout") == 0 || strcmp(code, "BadDigest") == 0)
        return REPL_TIER_RETRY;
    return REPL_TIER_FATAL;
}

static int32_t judge(exchange *call, CURLcode outcome, char *cause, size_t capacity)
{
    long status = status_of(call);
    if (call->verb == S3_GET && (status == 416 || call->has_enough))
        return REPL_TIER_OK;
    if (status >= 300 || call->reply.code[0]) {
        snprintf(cause, capacity, "HTTP %ld%s%s%s%s", status, call->reply.code[0] ? " " : "",
                 call->reply.code, call->reply.message[0] ? ": " : "", call->reply.message);
        return status < 300 ? REPL_TIER_RETRY : result_of_refusal(call, status);
    }
    if (call->local_error.code || call->wrong_range) {
        snprintf(cause, capacity, "%s",
                 call->wrong_range ? "the server sent another range than was asked for"
                                   : call->local_error.message);
        return REPL_TIER_FATAL;
    }
    if (outcome != CURLE_OK && !call->reply.failed) {
        snprintf(cause, capacity, "%s",
                 call->curl_error[0] ? call->curl_error
                                     : call->store->http.curl.easy_strerror(outcome));
        bool is_lasting =
            outcome == CURLE_PEER_FAILED_VERIFICATION || outcome == CURLE_SSL_CACERT_BADFILE;
        return is_lasting ? REPL_TIER_FATAL : REPL_TIER_RETRY;
    }
    bool is_whole =
        call->verb == S3_LIST ? repl__s3_reply_end_page(&call->reply) : !call->reply.failed;
    if (is_whole && (call->verb != S3_PUT || call->done_bytes == call->length))
        return REPL_TIER_OK;
    snprintf(cause, capacity, "the reply is not what S3 would send");
    return REPL_TIER_RETRY;
}

static void finish(void *context, CURLcode outcome)
{
    exchange *call = context;
    char cause[S3_TEXT_BYTES + 128] = "";
    int32_t result = judge(call, outcome, cause, sizeof cause);
    repl__s3_keyring_redact(&call->store->keys, cause);
    complete(call->store, call, result, cause);
}

#define SET(call, option, value)                                                                   \
    ((call)->unusable |=                                                                           \
     (call)->store->http.curl.easy_setopt((call)->easy, option, value) != CURLE_OK)

/* NULL if the request had to be completed already. */
static exchange *begin(s3_store *store, repl_tier_request *request, s3_verb verb)
{
    exchange *call = calloc(1, sizeof *call);
    if (!call || !(call->easy = repl__transfer_new(&store->http, call, call->curl_error))) {
        free(call);
        repl_tier_request_complete(request, REPL_TIER_RETRY, 0, "out of memory");
        return NULL;
    }
    call->next = store->exchanges;
    store->exchanges = call;
    call->store = store;
    call->request = request;
    call->verb = verb;
    call->range_start = -1;
    call->local_error.size = sizeof call->local_error;
    SET(call, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    SET(call, CURLOPT_WRITEFUNCTION, take_body);
    SET(call, CURLOPT_WRITEDATA, call);
    /* The library's own deadline grows with the object, to over two hours for a full segment. */
    SET(call, CURLOPT_LOW_SPEED_LIMIT, 1L);
    SET(call, CURLOPT_LOW_SPEED_TIME, store->stall_seconds);
    if (store->config.ca_bundle)
        SET(call, CURLOPT_CAINFO, store->config.ca_bundle);
    return call;
}

static void send_exchange(exchange *call, const char *content_md5)
{
    static const char *const methods[] = {
        [S3_PUT] = "PUT", [S3_GET] = "GET", [S3_LIST] = "GET", [S3_DELETE] = "DELETE"};
    s3_store *store = call->store;
    s3_message message = {methods[call->verb], call->url, content_md5, call->if_absent,
                          &store->keys.current};
    if (call->url)
        call->headers =
            repl__s3_signed_headers(&store->config, &store->http.curl, &store->evp, &message);
    SET(call, CURLOPT_URL, call->url);
    SET(call, CURLOPT_HTTPHEADER, call->headers);
    if (!call->headers)
        complete(store, call, REPL_TIER_RETRY, "the request cannot be signed");
    else if (call->unusable ||
             store->http.curl.multi_add_handle(store->http.multi, call->easy) != CURLM_OK)
        complete(store, call, REPL_TIER_FATAL,
                 "libcurl cannot make the request (it must be 7.62 or later)");
}

/* Hashes the next slice of a put, and sends the put after the last. The checksum is Content-MD5
 * because every store checks that one: SeaweedFS 4.18 accepts a wrong x-amz-checksum-crc32c. */
static void hash_slice(exchange *call)
{
    s3_store *store = call->store;
    size_t length = give_body((char *)store->slice, 1, sizeof store->slice, call);
    if (length == CURL_READFUNC_ABORT) {
        complete(store, call, REPL_TIER_FATAL, call->local_error.message);
        return;
    }
    call->unusable |= !store->evp.DigestUpdate(call->digest, store->slice, length);
    if (call->done_bytes < call->length)
        return;
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned char text[2 * EVP_MAX_MD_SIZE];
    unsigned digest_length = 0;
    call->unusable |= !store->evp.DigestFinal_ex(call->digest, digest, &digest_length);
    store->evp.EncodeBlock(text, digest, (int)digest_length);
    store->evp.MD_CTX_free(call->digest);
    call->digest = NULL;
    call->done_bytes = 0;
    send_exchange(call, (const char *)text);
}

/* The put with the least left goes first, so that a commit does not wait for a segment. */
static void hash_next_put(repl__alarm *alarm)
{
    s3_store *store = alarm->context;
    exchange *next = NULL;
    for (exchange *call = store->exchanges; call; call = call->next)
        if (call->digest &&
            (!next || call->length - call->done_bytes <= next->length - next->done_bytes))
            next = call;
    if (!next)
        return;
    repl__alarm_start(store->loop, alarm, 0);
    hash_slice(next);
}

static void put_object(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags)
{
    s3_store *store = user;
    exchange *call = begin(store, request, S3_PUT);
    if (!call)
        return;
    call->url = repl__s3_object_url(&store->config, key);
    call->if_absent = flags & REPL_TIER_PUT_IF_ABSENT;
    call->length = length;
    SET(call, CURLOPT_UPLOAD, 1L);
    SET(call, CURLOPT_INFILESIZE_LARGE, (curl_off_t)length);
    SET(call, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_BYTES);
    SET(call, CURLOPT_READFUNCTION, give_body);
    SET(call, CURLOPT_READDATA, call);
    SET(call, CURLOPT_SEEKFUNCTION, rewind_body);
    SET(call, CURLOPT_SEEKDATA, call);
    call->digest = store->evp.MD_CTX_new();
    if (!call->digest || !store->evp.DigestInit_ex(call->digest, store->md5, NULL))
        complete(store, call, REPL_TIER_RETRY, "out of memory");
    else
        repl__alarm_start(store->loop, &store->hashing, 0);
}

static void get_object(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length)
{
    exchange *call = begin(user, request, S3_GET);
    if (!call)
        return;
    call->position = position;
    call->data = data;
    call->length = length;
    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, position, position + length - 1);
    SET(call, CURLOPT_RANGE, range);
    SET(call, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
    SET(call, CURLOPT_HEADERFUNCTION, take_header);
    SET(call, CURLOPT_HEADERDATA, call);
    call->url = repl__s3_object_url(&call->store->config, key);
    send_exchange(call, NULL);
}

static void list_objects(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page)
{
    exchange *call = begin(user, request, S3_LIST);
    if (!call)
        return;
    call->reply.request = request;
    call->reply.prefix = call->store->config.prefix;
    call->reply.is_encoded = call->store->config.lists_encoded;
    call->url = repl__s3_list_url(&call->store->config, prefix, start_after, page);
    send_exchange(call, NULL);
}

static void remove_object(void *user, repl_tier_request *request, const char *key)
{
    exchange *call = begin(user, request, S3_DELETE);
    if (!call)
        return;
    SET(call, CURLOPT_CUSTOMREQUEST, "DELETE");
    call->url = repl__s3_object_url(&call->store->config, key);
    send_exchange(call, NULL);
}

static void cancel(void *user, repl_tier_request *request)
{
    exchange *call = ((s3_store *)user)->exchanges;
    while (call && call->request != request)
        call = call->next;
    if (call)
        complete(user, call, REPL_TIER_RETRY, "the request was canceled");
}

repl_tier_hooks repl__s3_hooks(s3_store *store)
{
    return (repl_tier_hooks){.size = sizeof(repl_tier_hooks),
                             .flags = store->config.conditional_put ? REPL_TIER_HOOKS_IF_ABSENT : 0,
                             .user = store,
                             .put_object = put_object,
                             .get_object = get_object,
                             .list_objects = list_objects,
                             .remove_object = remove_object,
                             .cancel = cancel};
}

int repl__s3_open(repl__loop *loop, const char *location, s3_store **out, repl_error *err)
{
    *out = NULL;
    s3_config config;
    libcrypto evp;
    int rc = repl__s3_config_load(&config, location, err);
    if (!rc)
        rc = repl__libcrypto_load(&evp, err);
    if (rc)
        return rc;
    s3_store *store = calloc(1, sizeof *store);
    if (!store)
        return host_fail_memory(err);
    store->config = config;
    store->hashing = (repl__alarm){.fire = hash_next_put, .context = store};
    store->evp = evp;
    store->loop = loop;
    int64_t stall_ms = repl__host_number(loop->engine, "repl.tier.request.timeout.ms");
    store->stall_seconds = (long)((stall_ms + 999) / 1000);
    /* MD5 only detects damage here, so it may come from outside a FIPS provider. */
    store->md5 = evp.MD_fetch(NULL, "MD5", "-fips");
    rc = repl__transfers_open(&store->http, loop, "S3", finish, err);
    if (!rc && !store->md5)
        rc = host_fail(err, REPL_EUNSUPPORTED, "S3 needs MD5, which OpenSSL is set up to refuse");
    if (!rc)
        rc = repl__s3_keyring_open(&store->keys, loop, &store->http.curl, err);
    if (rc) {
        repl__s3_close(store);
        return rc;
    }
    *out = store;
    return 0;
}

void repl__s3_close(s3_store *store)
{
    if (!store)
        return;
    while (store->exchanges)
        complete(store, store->exchanges, REPL_TIER_RETRY, "the store is closed");
    repl__s3_keyring_close(&store->keys);
    repl__transfers_close(&store->http);
    store->evp.MD_free(store->md5);
    repl__alarm_stop(store->loop, &store->hashing);
    free(store);
}
