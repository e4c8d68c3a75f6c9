/* A connection's SASL session, from its first byte: which requests it may make, and as whom. */
#ifndef REPL_SERVER_SESSION_H
#define REPL_SERVER_SESSION_H

#include "server/request.h"

typedef struct repl__session repl__session;

/* For a listener with SASL. Until the client has logged in, its frames must be small, and it has
 * socket.connection.setup.timeout.ms. The session then sets the context's principal. */
int repl__session_open(struct repl__server_conn *server_conn, repl__request_context *context,
                       repl__session **out, repl_error *err);
void repl__session_free(repl__session *self); /* Accepts NULL. */

/* After version 0 of SaslHandshake, each frame is a token with no header. */
bool repl__session_awaits_bare_token(const repl__session *self);
int repl__session_take_bare_token(repl__session *self, repl__span token, repl_error *err);
/* Requests that were sent in time must not be late through a quota, so the session lasts that much
 * longer, up to request.timeout.ms in all. */
void repl__session_note_pause(repl__session *self, int32_t pause_ms);
/* Fails unless a request with that key may start now. */
int repl__session_admit(repl__session *self, int16_t key, repl_error *err);

/* On a listener without SASL they refuse, which tells a client what is wrong. */
extern const repl__handler repl__sasl_handshake_handler;
extern const repl__handler repl__sasl_authenticate_handler;

#endif
