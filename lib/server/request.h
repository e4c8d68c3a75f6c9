/* One request, from its arrival to its reply. A handler fills in the reply, and may leave waits
 * behind; the reply goes out when the last has ended and all earlier replies have gone. */
#ifndef REPL_SERVER_REQUEST_H
#define REPL_SERVER_REQUEST_H

#include "base/kafka_errors.h"
#include "protocol/api_versions.h"
#include "protocol/frame.h"
#include "server/authorizer.h"

/* As a timeout: the waits last until the handler ends them, or the connection closes. */
#define REPL__NO_TIMEOUT INT64_MAX

struct repl__server;

typedef struct repl__request {
    void *service; /* As the handler was added to the listener. */
    const repl__request_context *context;
    const struct repl__handler *handler;
    int16_t version;
    int32_t correlation_id;
    uint64_t serial; /* Unique within the server. */
    repl__arena arena;
    void *body;            /* The API's request struct. It points into the frame. */
    void *reply;           /* Its response struct, at its defaults. */
    int64_t timeout_ms;    /* For the waits. request.timeout.ms unless the handler sets it. */
    bool silent;           /* No reply is sent. */
    bool has_failed;       /* Set by a handler that waits: the connection closes instead. */
    repl__bytes frame;     /* The header and body as they came. */
    repl__bytes raw_reply; /* From an opaque handler: the response's header and body. */
    void *state;           /* For the handler; NULL at first. */
    /* Private. */
    struct repl__server *server;
    struct repl__server_conn *server_conn;
    repl__link link, waits;
    repl__timer timer;
    size_t frame_users, counted_bytes;
} repl__request;

/* A failure of start or finish closes the connection. */
typedef struct repl__handler {
    const repl__api *api;
    int (*start)(repl__request *request, repl_error *err);
    int (*finish)(repl__request *request, repl_error *err); /* Just before the reply; or NULL. */
    /* For a long poll: another request is queued behind it, so answer within most_ms. Or NULL. */
    void (*shorten_wait)(const repl__request *request, int64_t most_ms);
    /* Changes what ApiVersions says of it, or with false leaves it out. May be NULL. */
    bool (*advertise)(void *service, repl__api_range *range);
    /* For a listener's guest handler: whether this request is for it, and not for the table's
     * handler of the same API. The cursor is at the header's tags. */
    bool (*claims)(int16_t version, repl__cursor in);
    /* It may start while earlier pipelined requests wait. It must also set drops_frame. */
    bool pipelined;
    /* The frame lasts only while a wait needs it, so neither the reply nor finish may use it.
     * Otherwise it lasts until the reply is written. */
    bool drops_frame;
    /* The server neither decodes the body nor encodes a reply: the handler reads frame and sets
     * raw_reply, and may use reply as it likes. */
    bool opaque;
} repl__handler;

/* Zero it and set cancel, which must leave the reply saying that the request timed out. */
typedef struct repl__request_wait {
    void (*cancel)(struct repl__request_wait *wait);
    /* Private. */
    repl__link link;
    repl__request *request;
    bool needs_frame;
} repl__request_wait;

/* Begins a wait, or changes what it needs. */
void repl__wait_begin(repl__request *request, repl__request_wait *wait, bool needs_frame);
/* Does nothing to one that has not begun. */
void repl__wait_end(repl__request_wait *wait);

/* A copy that lasts as long as the request; its data is NULL if there was no memory. */
repl__span repl__request_keep(repl__request *request, repl__span text);
/* It points into the frame. */
repl__span repl__request_client_id(const repl__request *request);
/* Gives a reply one zeroed answer for each item of a list in the request. They do not count against
 * the arena's limit, which has bounded that list already. */
#define REPL__ANSWERS_ALLOC(request, array, length)                                                \
    ((request)->arena.limit_bytes += (length) * sizeof *(array).items,                             \
     REPL__ARRAY_ALLOC(&(request)->arena, array, length))
/* For a handler whose arena refused it. */
int repl__request_too_large(const repl__request *request, repl_error *err);

/* The rest is for server/server_conn.c. */

repl__request *repl__request_new(struct repl__server *server);
/* Reads the body and runs the handler. */
int repl__request_start(repl__request *request, repl__cursor *in, repl_error *err);
bool repl__request_is_waiting(const repl__request *request);
int repl__request_reply(repl__request *request, repl_output *out, repl_error *err);
void repl__request_free(repl__request *request);
void repl__server_free_spare_requests(struct repl__server *server);

#endif
