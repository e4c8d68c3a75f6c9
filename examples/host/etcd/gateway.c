#include "gateway.h"

#include <stdlib.h>
#include <string.h>

#include "../address.h"
#include "../dynamic.h"

/* A member that is cut off from its peers holds a request for longer than a cluster can wait. */
#define CONNECT_TIMEOUT_MS 1000L
#define SILENCE_MS 2000L
#define SLOWEST_BYTES_PER_MS 256
#define MOST_REPLY_BYTES ((size_t)8 << 20)

/* gRPC's. */
enum {
    CODE_INVALID_ARGUMENT = 3,
    CODE_PERMISSION_DENIED = 7,
    CODE_RESOURCE_EXHAUSTED = 8,
    CODE_FAILED_PRECONDITION = 9,
    CODE_UNAUTHENTICATED = 16
};

#define JANSSON_PLACE(name) {"json_" #name, offsetof(jansson, name)},

static const repl__call_place places[] = {JANSSON_CALLS(JANSSON_PLACE){NULL, 0}};

static void end_transfer(etcd_call *call)
{
    const repl__transfers *http = &call->gateway->http;
    if (call->easy)
        http->curl.multi_remove_handle(http->multi, call->easy);
    http->curl.easy_cleanup(call->easy);
    http->curl.slist_free_all(call->headers);
    if (call->sink)
        (void)fclose(call->sink);
    free(call->reply);
    call->easy = NULL;
    call->headers = NULL;
    call->sink = NULL;
    call->reply = NULL;
}

static void leave_endpoint(const etcd_call *call)
{
    etcd_gateway *gateway = call->gateway;
    if (gateway->current == call->endpoint)
        gateway->current = (call->endpoint + 1) % gateway->endpoint_count;
}

static void conclude(etcd_call *call, int32_t result, const json_t *reply, const char *cause)
{
    end_transfer(call);
    free(call->body);
    call->body = NULL;
    call->done(call, result, reply, cause);
}

static size_t take_reply(char *data, size_t size, size_t count, void *user)
{
    etcd_call *call = user;
    call->received += size * count;
    return call->received > MOST_REPLY_BYTES ? 0 : fwrite(data, 1, size * count, call->sink);
}

static bool add_header(etcd_call *call, const char *line)
{
    struct curl_slist *headers = call->gateway->http.curl.slist_append(call->headers, line);
    call->headers = headers ? headers : call->headers;
    return headers != NULL;
}

#define SET(option, value) (gateway->http.curl.easy_setopt(call->easy, option, value) == CURLE_OK)

static bool set_up(etcd_call *call, const char *url, const char *body)
{
    const etcd_gateway *gateway = call->gateway;
    bool is_authorized = !call->is_login && gateway->authorization && gateway->authorization[0];
    long timeout_ms = SILENCE_MS + (long)(strlen(body) / SLOWEST_BYTES_PER_MS);
    return add_header(call, "Content-Type: application/json") && add_header(call, "Expect:") &&
           (!is_authorized || add_header(call, gateway->authorization)) && SET(CURLOPT_URL, url) &&
           SET(CURLOPT_HTTPHEADER, call->headers) && SET(CURLOPT_POSTFIELDS, body) &&
           SET(CURLOPT_WRITEFUNCTION, take_reply) && SET(CURLOPT_WRITEDATA, call) &&
           SET(CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS << !!call->failures) &&
           SET(CURLOPT_TIMEOUT_MS, timeout_ms << !!call->failures) &&
           (!gateway->ca_file || SET(CURLOPT_CAINFO, gateway->ca_file)) &&
           (!gateway->cert_file || SET(CURLOPT_SSLCERT, gateway->cert_file)) &&
           (!gateway->key_file || SET(CURLOPT_SSLKEY, gateway->key_file));
}

static void send_call(etcd_call *call)
{
    etcd_gateway *gateway = call->gateway;
    end_transfer(call);
    call->endpoint = gateway->current;
    call->is_login = gateway->login && !gateway->authorization;
    call->received = 0;
    call->curl_error[0] = '\0';
    char url[384];
    (void)snprintf(url, sizeof url, "%s/v3/%s", gateway->endpoints[call->endpoint],
                   call->is_login ? "auth/authenticate" : call->method);
    call->easy = repl__transfer_new(&gateway->http, call, call->curl_error);
    call->sink = open_memstream(&call->reply, &call->reply_length);
    if (!call->body || !call->easy || !call->sink ||
        !set_up(call, url, call->is_login ? gateway->login : call->body) ||
        gateway->http.curl.multi_add_handle(gateway->http.multi, call->easy) != CURLM_OK)
        conclude(call, REPL_TIER_RETRY, NULL, "libcurl cannot make the request");
}

static void fail(etcd_call *call, int32_t result, const char *problem)
{
    char cause[512];
    (void)snprintf(cause, sizeof cause, "%s: %.300s", call->gateway->endpoints[call->endpoint],
                   problem);
    if (result == REPL_TIER_RETRY)
        leave_endpoint(call);
    if (result == REPL_TIER_RETRY && ++call->failures < call->gateway->endpoint_count)
        send_call(call);
    else
        conclude(call, result, NULL, cause);
}

/* With a NULL token, etcd needs none. */
static void take_token(etcd_call *call, const char *token)
{
    etcd_gateway *gateway = call->gateway;
    free(gateway->authorization);
    if (asprintf(&gateway->authorization, "%s%s", token ? "Authorization: " : "",
                 token ? token : "") < 0) {
        gateway->authorization = NULL;
        fail(call, REPL_TIER_THROTTLED, "out of memory");
        return;
    }
    call->has_logged_in = true;
    send_call(call);
}

static void take_refusal(etcd_call *call, json_int_t code, const char *message)
{
    etcd_gateway *gateway = call->gateway;
    /* A token ends with its time, with a change of users, or when authentication is turned on. */
    bool needs_token = code == CODE_UNAUTHENTICATED || strstr(message, "auth store is old") ||
                       strstr(message, "user name is empty");
    if (call->is_login && strstr(message, "authentication is not enabled")) {
        take_token(call, NULL);
    } else if (needs_token && !gateway->login) {
        fail(call, REPL_TIER_FATAL, "etcd wants a user: set ETCDCTL_USER and ETCDCTL_PASSWORD");
    } else if (needs_token && !call->is_login && !call->has_logged_in) {
        free(gateway->authorization);
        gateway->authorization = NULL;
        send_call(call);
    } else if (strstr(message, "too many requests")) {
        fail(call, REPL_TIER_THROTTLED, message);
    } else {
        bool is_lasting = code == CODE_INVALID_ARGUMENT || code == CODE_PERMISSION_DENIED ||
                          code == CODE_RESOURCE_EXHAUSTED || code == CODE_FAILED_PRECONDITION;
        fail(call, is_lasting && !needs_token ? REPL_TIER_FATAL : REPL_TIER_RETRY, message);
    }
}

/* Only a reply with etcd's header counts, since a range that finds nothing has no other field. */
static void take_answer(etcd_call *call, long status, const json_t *reply)
{
    const jansson *json = &call->gateway->json;
    const char *message = json->string_value(json->object_get(reply, "message"));
    const char *token = json->string_value(json->object_get(reply, "token"));
    char problem[256];
    if (status != 200 && message) {
        take_refusal(call, json->integer_value(json->object_get(reply, "code")), message);
    } else if (status != 200 || !json->object_get(reply, "header") ||
               (call->is_login && (!token || strpbrk(token, "\r\n")))) {
        (void)snprintf(problem, sizeof problem, "HTTP %ld, and not from etcd's JSON gateway: %.*s",
                       status, (int)strcspn(call->reply, "\r\n"), call->reply);
        fail(call,
             status >= 500 || call->gateway->endpoint_count > 1 ? REPL_TIER_RETRY : REPL_TIER_FATAL,
             problem);
    } else if (call->is_login) {
        take_token(call, token);
    } else {
        conclude(call, REPL_TIER_OK, reply, NULL);
    }
}

static void finish_transfer(void *context, CURLcode outcome)
{
    etcd_call *call = context;
    const etcd_gateway *gateway = call->gateway;
    if (outcome != CURLE_OK || fflush(call->sink)) {
        bool is_lasting = outcome == CURLE_PEER_FAILED_VERIFICATION ||
                          outcome == CURLE_SSL_CACERT_BADFILE || outcome == CURLE_SSL_CERTPROBLEM;
        fail(call, is_lasting ? REPL_TIER_FATAL : REPL_TIER_RETRY,
             call->curl_error[0] ? call->curl_error : gateway->http.curl.easy_strerror(outcome));
        return;
    }
    long status = 0;
    gateway->http.curl.easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    json_t *reply = gateway->json.loadb(call->reply, call->reply_length, 0, NULL);
    take_answer(call, status, reply);
    gateway->json.delete(reply);
}

void repl__etcd_call_start(etcd_gateway *gateway, etcd_call *call, const char *method, char *body)
{
    *call = (etcd_call){.done = call->done, .gateway = gateway, .method = method};
    call->body = body;
    send_call(call);
}

void repl__etcd_call_cancel(etcd_call *call)
{
    if (!call->easy)
        return;
    leave_endpoint(call);
    end_transfer(call);
    free(call->body);
    call->body = NULL;
}

static int add_endpoint(etcd_gateway *gateway, const char *text, bool uses_tls, repl_error *err)
{
    repl__endpoint unused;
    const char *problem = repl__endpoint_parse(text, &unused);
    if (!problem && (text[0] == ':' || strpbrk(text, "?#")))
        problem = "expected HOST:PORT";
    if (problem)
        return host_fail_value(err, "an endpoint of etcd", text, problem);
    if (gateway->endpoint_count == ETCD_MOST_ENDPOINTS)
        return host_fail(err, REPL_ELIMIT, "etcd has over %d endpoints", ETCD_MOST_ENDPOINTS);
    if (asprintf(&gateway->endpoints[gateway->endpoint_count], "%s://%s",
                 uses_tls ? "https" : "http", text) < 0)
        return host_fail_memory(err);
    gateway->endpoint_count++;
    return 0;
}

/* *copy stays NULL if the variable is unset or empty. */
static bool copy_variable(const char *name, char **copy)
{
    const char *value = getenv(name);
    return !value || !value[0] || (*copy = strdup(value));
}

static int read_user(etcd_gateway *gateway, repl_error *err)
{
    const char *user = getenv("ETCDCTL_USER");
    const char *password = getenv("ETCDCTL_PASSWORD");
    if (!user || !user[0])
        return 0;
    size_t name_length = password && password[0] ? strlen(user) : strcspn(user, ":");
    if (user[name_length])
        password = user + name_length + 1;
    if (!password)
        return host_fail(err, REPL_EINVAL, "ETCDCTL_USER is set, but not ETCDCTL_PASSWORD");
    json_t *login =
        gateway->json.pack("{s:s%,s:s}", "name", user, name_length, "password", password);
    gateway->login = login ? gateway->json.dumps(login, 0) : NULL;
    gateway->json.delete(login);
    return gateway->login ? 0 : host_fail(err, REPL_EINVAL, "etcd's user or password is not UTF-8");
}

int repl__etcd_gateway_open(etcd_gateway *gateway, repl__loop *loop, const char *endpoints,
                            bool uses_tls, repl_error *err)
{
    char *list = strdup(endpoints);
    bool has_memory = list && copy_variable("ETCDCTL_CACERT", &gateway->ca_file) &&
                      copy_variable("ETCDCTL_CERT", &gateway->cert_file) &&
                      copy_variable("ETCDCTL_KEY", &gateway->key_file);
    int rc = has_memory ? 0 : host_fail_memory(err);
    /* Whoever names a certificate does not want a password sent in the clear. */
    uses_tls |= gateway->ca_file || gateway->cert_file;
    for (char *rest = list, *item; !rc && (item = strsep(&rest, ","));)
        rc = add_endpoint(gateway, item, uses_tls, err);
    free(list);
    if (rc || (rc = repl__dynamic_load("etcd", "libjansson.so.4", places, &gateway->json, err)) ||
        (rc = read_user(gateway, err)))
        return rc;
    return repl__transfers_open(&gateway->http, loop, "etcd", finish_transfer, err);
}

void repl__etcd_gateway_close(etcd_gateway *gateway)
{
    repl__transfers_close(&gateway->http);
    for (size_t i = 0; i < gateway->endpoint_count; i++)
        free(gateway->endpoints[i]);
    free(gateway->ca_file);
    free(gateway->cert_file);
    free(gateway->key_file);
    free(gateway->login);
    free(gateway->authorization);
}
