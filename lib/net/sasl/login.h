/* The dialing side of SASL: SaslHandshake, and SaslAuthenticate until the server is content. */
#ifndef REPL_NET_SASL_LOGIN_H
#define REPL_NET_SASL_LOGIN_H

#include "net/conn.h"
#include "net/sasl/mechanism.h"
#include "net/sasl/scram.h"
#include "protocol/frame.h"

/* Zeroed is none under way. */
typedef struct repl__login {
    int64_t lifetime_ms; /* Of the session, once it has succeeded. 0 for no limit. */
    /* Private. */
    repl_engine *engine;
    repl_conn *conn;
    repl__mechanism mechanism;
    int16_t version; /* Of SaslAuthenticate. */
    int answers;     /* So far. */
    repl__buffer user, password, token;
    repl__scram scram;
} repl__login;

static inline bool repl__uses_sasl(uint32_t protocol)
{
    return protocol == REPL_PROTOCOL_SASL_PLAINTEXT || protocol == REPL_PROTOCOL_SASL_SSL;
}

/* Fails if dialing in that role needs SASL, and the settings or hooks are not enough for that. */
int repl__login_check(repl_engine *engine, repl__dial_role role, repl_error *err);

/* Sends the first request. version is the server's highest of SaslAuthenticate. */
int repl__login_begin(repl__login *self, repl_engine *engine, repl_conn *conn, repl__dial_role role,
                      int16_t version, repl__request_header header, repl_error *err);
/* Takes the response to request answered_id. REPL_EAGAIN if it has sent another, with that header.
 */
int repl__login_continue(repl__login *self, repl__cursor in, int32_t answered_id,
                         repl__arena *arena, repl__request_header header, repl_error *err);
/* It may be repeated. */
void repl__login_end(repl__login *self);

#endif
