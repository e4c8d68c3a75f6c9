/* The accepting side of one SASL exchange: a client's tokens in, and challenges and a user out. */
#ifndef REPL_SERVER_AUTHENTICATOR_H
#define REPL_SERVER_AUTHENTICATOR_H

#include "meta/image.h"
#include "net/sasl/mechanism.h"
#include "net/sasl/scram.h"

typedef struct repl__authenticator {
    repl__mechanism mechanism;
    /* Whom the client claims to be, once that is known to be a user's name. It could be a password
     * that was typed in the wrong place otherwise. */
    repl__buffer user;
    int64_t expires_ms; /* The credential's end by the wall clock, or INT64_MAX. */
    bool is_complete;
    /* Private. */
    repl_engine *engine;
    const char *listener;
    bool awaits_proof;
    repl__scram scram;
} repl__authenticator;

/* A bit for each mechanism of sasl.enabled.mechanisms. It fails unless there is one, and all have
 * the settings and hooks that they need. */
int repl__enabled_mechanisms(repl_engine *engine, const char *listener, uint32_t *mechanisms,
                             repl_error *err);

/* The listener's name must outlast it. */
repl__authenticator repl__authenticator_new(repl_engine *engine, const char *listener,
                                            repl__mechanism mechanism);
/* Appends the answer to the token. image has SCRAM's users, and may be NULL. REPL_EREJECTED means
 * wrong credentials, and its message says more than the client may know. */
int repl__authenticate(repl__authenticator *self, const repl_meta_image *image, repl__span token,
                       repl__buffer *answer, repl_error *err);
/* It may be repeated, and accepts a zeroed one. */
void repl__authenticator_release(repl__authenticator *self);

#endif
