/* Requests to one server, one at a time and in order. The client dials when it has a call, asks
 * for the server's versions, logs in if its protocol has SASL, and after a failure waits out a
 * back-off before it dials again. */
#ifndef REPL_NET_CLIENT_H
#define REPL_NET_CLIENT_H

#include "net/loopback.h"
#include "net/retry.h"
#include "protocol/frame.h"

typedef struct repl__client repl__client;

/* Embed it in the caller's state, zeroed at first. */
typedef struct repl__call {
    const repl__api *api;
    int16_t min_version, max_version; /* Narrow the API's range; a max_version of 0 does not. */
    int64_t timeout_ms;               /* From the write. 0 means request.timeout.ms. */
    /* Appends the request's body when its turn comes, so that it says what is true by then; see
     * repl__call_encode. It may first lower call->version, but not below flexible_since.
     * REPL_EEND withdraws the call, and done is not called. It must not call the client. */
    int (*write)(struct repl__call *call, repl_output *out, repl_error *err);
    /* Called once, never from inside a repl__client_ call. response is the API's response struct,
     * valid until this returns; or NULL, with a failure that names the server. It may submit,
     * cancel, and free the client. */
    void (*done)(struct repl__call *call, const void *response, const repl_error *failure);
    int16_t version; /* The highest that both sides have. Set before write. */
    /* Set before write. It rises with each connection, behind which may be another process. */
    uint32_t connection;
    /* Private. */
    repl__link link;
    repl__client *client;
} repl__call;

int repl__client_new(repl_engine *engine, const repl__address *server, repl__client **out,
                     repl_error *err);
/* Cancels its calls. Accepts NULL. */
void repl__client_free(repl__client *client);
const repl__address *repl__client_address(const repl__client *client);
/* What the server last said that it serves. */
bool repl__client_versions(const repl__client *client, int16_t key, int16_t *min_version,
                           int16_t *max_version);
/* If the address is another, fails the call in flight and dials that one from now on. */
void repl__client_move(repl__client *client, const repl__address *server);

/* Chooses the listener and protocol of its next connections. At first it dials as a client. */
void repl__client_set_role(repl__client *client, repl__dial_role role);
repl__dial_role repl__client_role(const repl__client *client);
/* From now on it dials this server on the same engine, in place of its address. */
void repl__client_deliver_locally(repl__client *client, repl__local_server *server);

/* How long past a request's own wait a server may send nothing before others are asked. */
#define REPL__SILENCE_MS 2000
/* silent is called when the server owes an answer and has sent no byte for patience_ms, and each
 * second after that. The calls go on until their timeouts. It may cancel, move and free. */
void repl__client_watch_silence(repl__client *client, int64_t patience_ms,
                                void (*silent)(void *owner), void *owner);

/* Does nothing to a call that is pending. A failure to connect fails every queued call. */
void repl__client_submit(repl__client *client, repl__call *call);
/* done will not be called. Canceling the call in flight drops the connection, so that a long poll
 * holds nothing up. Does nothing to a call that is not pending. */
void repl__call_cancel(repl__call *call);

/* From done: the byte strings in the response stay valid, and the client sends but does not read,
 * until the release. Losing the connection ends that early, which the second call tells. */
void repl__client_keep_response(repl__client *client);
bool repl__client_has_response(const repl__client *client);
void repl__client_release_response(repl__client *client);

/* From submit until just before done. */
static inline bool repl__call_pending(const repl__call *call)
{
    return call->client != NULL;
}

/* For write functions: an empty arena to build the request in, and the encoding of its struct. */
repl__arena *repl__call_arena(repl__call *call);
int repl__call_encode(const repl__call *call, const void *request, repl_output *out,
                      repl_error *err);

#endif
