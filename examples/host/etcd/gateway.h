/* Calls to etcd's JSON gateway. A call goes to each endpoint in turn until one answers, and logs in
 * first if it has to. Certificates and the user come from the environment, as for etcdctl. */
#ifndef HOST_ETCD_GATEWAY_H
#define HOST_ETCD_GATEWAY_H

#include <jansson.h>
#include <stdio.h>

#include "../curl/transfers.h"

#define ETCD_MOST_ENDPOINTS 16

#define JANSSON_CALLS(X)                                                                           \
    X(loadb)                                                                                       \
    X(dumps)                                                                                       \
    X(pack)                                                                                        \
    X(delete)                                                                                      \
    X(object_get)                                                                                  \
    X(array_get)                                                                                   \
    X(string_value)                                                                                \
    X(integer_value)

typedef struct jansson {
#define JANSSON_POINTER(name) __typeof__(json_##name) *(name);
    JANSSON_CALLS(JANSSON_POINTER)
} jansson;

typedef struct etcd_gateway {
    jansson json;
    /* Private. */
    repl__transfers http;
    char *endpoints[ETCD_MOST_ENDPOINTS]; /* As URLs. */
    size_t endpoint_count, current;
    char *ca_file, *cert_file, *key_file;
    char *login; /* The body of that call, or NULL with no user. */
    char
        *authorization; /* The header. Empty if etcd has authentication off; NULL before a login. */
} etcd_gateway;

/* Embed it, zeroed. */
typedef struct etcd_call {
    /* Once for each start. With REPL_TIER_OK reply is lent, and otherwise cause. */
    void (*done)(struct etcd_call *call, int32_t result, const json_t *reply, const char *cause);
    /* Private. */
    etcd_gateway *gateway;
    const char *method;
    char *body;
    size_t endpoint, failures;
    bool is_login, has_logged_in;
    CURL *easy;
    struct curl_slist *headers;
    FILE *sink;
    char *reply;
    size_t reply_length, received;
    char curl_error[CURL_ERROR_SIZE];
} etcd_call;

/* endpoints is HOST:PORT[,...]. Close it after a failure too, if it was zeroed. */
int repl__etcd_gateway_open(etcd_gateway *gateway, repl__loop *loop, const char *endpoints,
                            bool uses_tls, repl_error *err);
void repl__etcd_gateway_close(etcd_gateway *gateway);

/* method is such as "kv/range". It takes the body, which may be NULL for a lack of memory. done may
 * run inside this. The call may reach etcd more than once. */
void repl__etcd_call_start(etcd_gateway *gateway, etcd_call *call, const char *method, char *body);
/* done is not called. The next call tries another endpoint. */
void repl__etcd_call_cancel(etcd_call *call);

#endif
