/* The messages, where each value but the last is followed by a comma:
 *
 *     client-first  n,[a=NAME],n=NAME,r=NONCE      server-first  r=NONCE+MORE,s=SALT,i=ITERATIONS
 *     client-final  c=HEADER,r=NONCE+MORE,p=PROOF  server-final  v=SIGNATURE
 */
#include "net/sasl/scram.h"

#include "base/kafka_errors.h"
#include "net/sasl/tokens.h"

#define NONCE_BYTES 24
/* A server chooses how long its client hashes, and that holds the owner thread. */
#define MOST_ITERATIONS 65536
#define PLAIN_HEADER "n,,"

size_t repl__scram_key_bytes(uint32_t hash)
{
    return hash == REPL_HASH_SHA256 ? 32 : 64;
}

int repl__scram_check_hooks(const repl_engine *engine, repl_error *err)
{
    if (engine->crypto.hmac)
        return 0;
    return repl__fail(err, REPL_EUNSUPPORTED,
                      "SCRAM needs a program that was built with OpenSSL, or gives a repl_crypto");
}

static int end_hook(repl_engine *engine, int result, repl_error *err)
{
    repl__callback_end(engine);
    return result ? repl__fail(err, REPL_EIO, "a hook of repl_crypto failed") : 0;
}

static int hmac(repl_engine *engine, uint32_t hash, repl__bytes key, repl__span text, uint8_t *out,
                repl_error *err)
{
    const repl_crypto *hooks = &engine->crypto;
    repl__callback_begin(engine);
    return end_hook(
        engine, hooks->hmac(hooks->user, hash, key.data, key.length, text.data, text.length, out),
        err);
}

static int hash_key(repl_engine *engine, uint32_t hash, const uint8_t *key, uint8_t *out,
                    repl_error *err)
{
    const repl_crypto *hooks = &engine->crypto;
    repl__callback_begin(engine);
    return end_hook(engine, hooks->hash(hooks->user, hash, key, repl__scram_key_bytes(hash), out),
                    err);
}

static int put_nonce(repl_engine *engine, repl__buffer *out, repl_error *err)
{
    uint8_t bytes[NONCE_BYTES];
    repl__callback_begin(engine);
    int rc = end_hook(engine, engine->crypto.random_bytes(engine->crypto.user, bytes, sizeof bytes),
                      err);
    if (!rc)
        repl__put_base64(out, bytes, sizeof bytes);
    return rc;
}

int repl__scram_derive(repl_engine *engine, uint32_t hash, repl__bytes salted_password,
                       repl__scram_keys *keys, repl_error *err)
{
    keys->length = repl__scram_key_bytes(hash);
    int rc = repl__scram_check_hooks(engine, err);
    if (!rc)
        rc = hmac(engine, hash, salted_password, repl__span_of("Client Key"), keys->client, err);
    if (!rc)
        rc = hmac(engine, hash, salted_password, repl__span_of("Server Key"), keys->server, err);
    return rc ? rc : hash_key(engine, hash, keys->client, keys->stored, err);
}

repl__scram repl__scram_new(repl_engine *engine, uint32_t hash)
{
    return (repl__scram){.engine = engine,
                         .hash = hash,
                         .transcript = repl__buffer_on(&engine->env.mem),
                         .header = repl__buffer_on(&engine->env.mem)};
}

void repl__scram_release(repl__scram *self)
{
    repl__buffer_release(&self->transcript);
    repl__buffer_release(&self->header);
}

static int malformed(const char *message, repl_error *err)
{
    return repl__fail(err, REPL_EPROTOCOL, "SCRAM's %s message is malformed", message);
}

/* name includes the equals sign. */
static bool take_value(repl__span *rest, const char *name, repl__span *value)
{
    if (!repl__take_prefix(rest, name))
        return false;
    repl__take_until(rest, ',', value);
    return value->length > 0;
}

static int sign(const repl__scram *self, const uint8_t *key, uint8_t *signature, repl_error *err)
{
    if (self->transcript.failed)
        return repl__fail_memory(err);
    return hmac(self->engine, self->hash, (repl__bytes){key, repl__scram_key_bytes(self->hash)},
                repl__span_in(&self->transcript), signature, err);
}

/* Adds what the transcript has gained since `start` to out. */
static int send_from(const repl__scram *self, size_t start, repl__buffer *out, repl_error *err)
{
    if (!self->transcript.failed)
        repl__put(out, self->transcript.data + start, self->transcript.length - start);
    return self->transcript.failed || out->failed ? repl__fail_memory(err) : 0;
}

static repl__span nonce_of(const repl__scram *self)
{
    return (repl__span){(const char *)self->transcript.data + self->nonce_at, self->nonce_length};
}

int repl__scram_client_first(repl__scram *self, repl__span user, repl__buffer *out, repl_error *err)
{
    repl__buffer *text = &self->transcript;
    repl__put_span(text, repl__span_of("n="));
    repl__put_sasl_name(text, user);
    repl__put_span(text, repl__span_of(",r="));
    self->nonce_at = text->length;
    int rc = repl__scram_check_hooks(self->engine, err);
    if (rc || (rc = put_nonce(self->engine, text, err)))
        return rc;
    self->nonce_length = text->length - self->nonce_at;
    repl__put_span(out, repl__span_of(PLAIN_HEADER));
    return send_from(self, 0, out, err);
}

static int derive_from_password(const repl__scram *self, repl__span password, repl__span salt_text,
                                int64_t iterations, repl__scram_keys *keys, repl_error *err)
{
    if (iterations < REPL__SCRAM_LEAST_ITERATIONS || iterations > MOST_ITERATIONS)
        return repl__fail(err, REPL_EPROTOCOL, "the server asks for %lld iterations, not %d to %d",
                          (long long)iterations, REPL__SCRAM_LEAST_ITERATIONS, MOST_ITERATIONS);
    const repl_crypto *hooks = &self->engine->crypto;
    repl__buffer salt = repl__buffer_on(&self->engine->env.mem);
    uint8_t salted[REPL__SCRAM_MOST_KEY_BYTES];
    int rc = repl__take_base64(salt_text, &salt) ? 0 : malformed("server-first", err);
    if (!rc && salt.failed)
        rc = repl__fail_memory(err);
    if (!rc) {
        repl__callback_begin(self->engine);
        rc = end_hook(self->engine,
                      hooks->pbkdf2(hooks->user, self->hash, password.data, password.length,
                                    repl__span_in(&salt).data, salt.length, (uint32_t)iterations,
                                    salted),
                      err);
    }
    repl__buffer_release(&salt);
    return rc ? rc
              : repl__scram_derive(self->engine, self->hash,
                                   (repl__bytes){salted, repl__scram_key_bytes(self->hash)}, keys,
                                   err);
}

int repl__scram_client_final(repl__scram *self, repl__span password, repl__span server_first,
                             repl__buffer *out, repl_error *err)
{
    repl__span rest = server_first;
    repl__span nonce;
    repl__span salt;
    repl__span count;
    int64_t iterations = 0;
    if (!take_value(&rest, "r=", &nonce) || !take_value(&rest, "s=", &salt) ||
        !take_value(&rest, "i=", &count) || !repl__parse_i64(count, &iterations) ||
        nonce.length <= self->nonce_length ||
        memcmp(nonce.data, nonce_of(self).data, self->nonce_length) != 0)
        return malformed("server-first", err);
    repl__scram_keys keys;
    int rc = derive_from_password(self, password, salt, iterations, &keys, err);
    if (rc)
        return rc;
    repl__buffer *text = &self->transcript;
    repl__put_i8(text, ',');
    repl__put_span(text, server_first);
    repl__put_i8(text, ',');
    size_t start = text->length;
    repl__put_span(text, repl__span_of("c="));
    repl__put_base64(text, PLAIN_HEADER, strlen(PLAIN_HEADER));
    repl__put_span(text, repl__span_of(",r="));
    repl__put_span(text, nonce);
    uint8_t proof[REPL__SCRAM_MOST_KEY_BYTES];
    if ((rc = sign(self, keys.stored, proof, err)) ||
        (rc = sign(self, keys.server, self->server_signature, err)) ||
        (rc = send_from(self, start, out, err)))
        return rc;
    for (size_t i = 0; i < keys.length; i++)
        proof[i] ^= keys.client[i];
    repl__put_span(out, repl__span_of(",p="));
    repl__put_base64(out, proof, keys.length);
    return out->failed ? repl__fail_memory(err) : 0;
}

/* Reads exactly one key's worth. */
static int read_key(const repl__scram *self, repl__span text, const char *message, uint8_t *key,
                    repl_error *err)
{
    repl__buffer bytes = repl__buffer_on(&self->engine->env.mem);
    bool is_base64 = repl__take_base64(text, &bytes);
    int rc = 0;
    if (bytes.failed)
        rc = repl__fail_memory(err);
    else if (!is_base64 || bytes.length != repl__scram_key_bytes(self->hash))
        rc = malformed(message, err);
    else
        memcpy(key, bytes.data, bytes.length);
    repl__buffer_release(&bytes);
    return rc;
}

int repl__scram_client_verify(const repl__scram *self, repl__span server_final, repl_error *err)
{
    repl__span value;
    uint8_t signature[REPL__SCRAM_MOST_KEY_BYTES];
    int rc = take_value(&server_final, "v=", &value)
                 ? read_key(self, value, "server-final", signature, err)
                 : malformed("server-final", err);
    if (rc ||
        repl__secrets_equal(signature, self->server_signature, repl__scram_key_bytes(self->hash)))
        return rc;
    return repl__reject(err, KAFKA_SASL_AUTHENTICATION_FAILED,
                        "the server could not prove that it knows the password");
}

int repl__scram_server_begin(repl__scram *self, repl__span client_first, repl__buffer *user,
                             repl_error *err)
{
    repl__span bare = client_first;
    repl__span acting_as;
    if (!(repl__take_prefix(&bare, "n,") || repl__take_prefix(&bare, "y,")) ||
        !repl__take_until(&bare, ',', &acting_as))
        return malformed("client-first", err);
    repl__span rest = bare;
    repl__span name;
    repl__span nonce;
    if (!take_value(&rest, "n=", &name) || !take_value(&rest, "r=", &nonce) ||
        !repl__take_sasl_name(name, user))
        return malformed("client-first", err);
    if (acting_as.length &&
        !(repl__take_prefix(&acting_as, "a=") && acting_as.length == name.length &&
          !memcmp(acting_as.data, name.data, name.length)))
        return repl__fail(err, REPL_EPROTOCOL, "a user may not act as another");
    for (repl__span extension; rest.length;) {
        repl__take_until(&rest, ',', &extension);
        if (repl__span_is(extension, "tokenauth=true"))
            return repl__fail(err, REPL_EPROTOCOL, "delegation tokens are not supported");
    }
    repl__put(&self->header, client_first.data, client_first.length - bare.length);
    repl__put_span(&self->transcript, bare);
    repl__put_span(&self->transcript, repl__span_of(",r="));
    self->nonce_at = self->transcript.length;
    repl__put_span(&self->transcript, nonce);
    return user->failed || self->header.failed || self->transcript.failed ? repl__fail_memory(err)
                                                                          : 0;
}

int repl__scram_server_first(repl__scram *self, const repl__scram_credential *credential,
                             repl__buffer *out, repl_error *err)
{
    repl__buffer *text = &self->transcript;
    int rc = put_nonce(self->engine, text, err);
    if (rc)
        return rc;
    self->nonce_length = text->length - self->nonce_at;
    repl__put_span(text, repl__span_of(",s="));
    repl__put_base64(text, credential->salt.data, credential->salt.length);
    repl__put_format(text, ",i=%d", credential->iterations);
    return send_from(self, self->nonce_at - strlen("r="), out, err);
}

/* Before 2.6.1, librdkafka put its own nonce in front once more. The proof covers that too. */
static bool repeats_nonce(const repl__scram *self, repl__span given)
{
    repl__span ours = nonce_of(self);
    return given.length >= ours.length &&
           !memcmp(given.data + given.length - ours.length, ours.data, ours.length);
}

/* Adds the message to the transcript, but for its proof. */
static int read_client_final(repl__scram *self, repl__span message, uint8_t *proof, repl_error *err)
{
    repl__span rest = message;
    repl__span header;
    repl__span value;
    if (!take_value(&rest, "c=", &header) || !take_value(&rest, "r=", &value) ||
        !repeats_nonce(self, value))
        return malformed("client-final", err);
    while (repl__take_until(&rest, ',', &value))
        continue;
    size_t signed_length = message.length - value.length - 1;
    repl__buffer *echo = &self->engine->scratch;
    repl__buffer_clear(echo);
    bool is_valid = repl__take_prefix(&value, "p=") && repl__take_base64(header, echo);
    if (echo->failed)
        return repl__fail_memory(err);
    if (!is_valid || echo->length != self->header.length ||
        memcmp(echo->data, self->header.data, echo->length) != 0)
        return malformed("client-final", err);
    repl__put_i8(&self->transcript, ',');
    repl__put(&self->transcript, message.data, signed_length);
    return read_key(self, value, "client-final", proof, err);
}

int repl__scram_server_final(repl__scram *self, const repl__scram_credential *credential,
                             repl__span client_final, repl__buffer *out, repl_error *err)
{
    size_t length = repl__scram_key_bytes(self->hash);
    uint8_t proof[REPL__SCRAM_MOST_KEY_BYTES] = {0};
    uint8_t key[REPL__SCRAM_MOST_KEY_BYTES];
    uint8_t stored[REPL__SCRAM_MOST_KEY_BYTES];
    int rc = read_client_final(self, client_final, proof, err);
    if (rc)
        return rc;
    if (credential->stored_key.length != length || credential->server_key.length != length)
        return repl__reject(err, KAFKA_SASL_AUTHENTICATION_FAILED, "no such user");
    if ((rc = sign(self, credential->stored_key.data, key, err)))
        return rc;
    for (size_t i = 0; i < length; i++)
        key[i] ^= proof[i];
    if ((rc = hash_key(self->engine, self->hash, key, stored, err)))
        return rc;
    if (!repl__secrets_equal(stored, credential->stored_key.data, length))
        return repl__reject(err, KAFKA_SASL_AUTHENTICATION_FAILED, "wrong password");
    if ((rc = sign(self, credential->server_key.data, self->server_signature, err)))
        return rc;
    repl__put_span(out, repl__span_of("v="));
    repl__put_base64(out, self->server_signature, length);
    return out->failed ? repl__fail_memory(err) : 0;
}
