/* SCRAM (RFC 5802) as Kafka has it: no channel binding, and names and passwords as they are. The
 * host's repl_crypto does all the hashing. */
#ifndef REPL_NET_SASL_SCRAM_H
#define REPL_NET_SASL_SCRAM_H

#include "base/engine.h"
#include "protocol/codec.h"

#define REPL__SCRAM_LEAST_ITERATIONS 4096
#define REPL__SCRAM_MOST_KEY_BYTES 64

typedef struct repl__scram_keys {
    size_t length;
    uint8_t client[REPL__SCRAM_MOST_KEY_BYTES];
    uint8_t stored[REPL__SCRAM_MOST_KEY_BYTES];
    uint8_t server[REPL__SCRAM_MOST_KEY_BYTES];
} repl__scram_keys;

/* What a server knows of a user. */
typedef struct repl__scram_credential {
    int32_t iterations;
    repl__bytes salt, stored_key, server_key;
} repl__scram_credential;

/* One side of one exchange. */
typedef struct repl__scram {
    repl_engine *engine;
    uint32_t hash;
    repl__buffer transcript;       /* What both sides sign. */
    size_t nonce_at, nonce_length; /* In the transcript. */
    repl__buffer header;           /* Of the client's first message, which its last repeats. */
    uint8_t server_signature[REPL__SCRAM_MOST_KEY_BYTES];
} repl__scram;

size_t repl__scram_key_bytes(uint32_t hash);
/* REPL_EUNSUPPORTED if the host gave no repl_crypto. */
int repl__scram_check_hooks(const repl_engine *engine, repl_error *err);
int repl__scram_derive(repl_engine *engine, uint32_t hash, repl__bytes salted_password,
                       repl__scram_keys *keys, repl_error *err);

repl__scram repl__scram_new(repl_engine *engine, uint32_t hash);
void repl__scram_release(repl__scram *self);

/* The steps of each side, in order. They append their messages to out, and fail with
 * REPL_EPROTOCOL for one that is malformed, or REPL_EREJECTED for a wrong proof. */

int repl__scram_client_first(repl__scram *self, repl__span user, repl__buffer *out,
                             repl_error *err);
int repl__scram_client_final(repl__scram *self, repl__span password, repl__span server_first,
                             repl__buffer *out, repl_error *err);
int repl__scram_client_verify(const repl__scram *self, repl__span server_final, repl_error *err);

/* Appends the user's name to user. */
int repl__scram_server_begin(repl__scram *self, repl__span client_first, repl__buffer *user,
                             repl_error *err);
int repl__scram_server_first(repl__scram *self, const repl__scram_credential *credential,
                             repl__buffer *out, repl_error *err);
int repl__scram_server_final(repl__scram *self, const repl__scram_credential *credential,
                             repl__span client_final, repl__buffer *out, repl_error *err);

#endif
