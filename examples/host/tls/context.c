#include "context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "key_stores.h"

#define SETTINGS(X)                                                                                \
    X(KEYSTORE, "ssl.keystore.location")                                                           \
    X(KEYSTORE_PASSWORD, "ssl.keystore.password")                                                  \
    X(KEY_PASSWORD, "ssl.key.password")                                                            \
    X(KEY_TEXT, "ssl.keystore.key")                                                                \
    X(CHAIN_TEXT, "ssl.keystore.certificate.chain")                                                \
    X(TRUSTSTORE, "ssl.truststore.location")                                                       \
    X(TRUSTSTORE_PASSWORD, "ssl.truststore.password")                                              \
    X(TRUSTED_TEXT, "ssl.truststore.certificates")                                                 \
    X(CLIENT_AUTH, "ssl.client.auth")                                                              \
    X(IDENTIFICATION, "ssl.endpoint.identification.algorithm")                                     \
    X(MAPPING_RULES, "ssl.principal.mapping.rules")                                                \
    X(VERSIONS, "ssl.enabled.protocols")                                                           \
    X(HIGHEST_VERSION, "ssl.protocol")                                                             \
    X(CIPHER_SUITES, "ssl.cipher.suites")

#define SETTING_ID(id, name) id,
#define SETTING_NAME(id, name) name,
enum {
    SETTINGS(SETTING_ID) SETTING_COUNT
};
static const char *const names[] = {SETTINGS(SETTING_NAME)};

typedef struct builder {
    repl__loop *loop;
    const repl__tls_side *side;
    SSL_CTX *ssl;
    char *values[SETTING_COUNT];
} builder;

static int read_settings(builder *self, repl_error *err)
{
    const repl__tls_side *side = self->side;
    int rc = 0;
    for (size_t i = 0; !rc && i < SETTING_COUNT; i++) {
        char prefixed[384];
        (void)snprintf(prefixed, sizeof prefixed, "listener.name.%s.%s", side->listener, names[i]);
        rc = repl__host_setting(self->loop->engine, prefixed, &self->values[i], err);
        if (rc != REPL_ENOTFOUND)
            continue;
        rc = repl__host_setting(self->loop->engine, names[i], &self->values[i], err);
        /* Kafka gives the plain setting no say over a SASL listener. */
        if (!rc && i == CLIENT_AUTH && side->protocol == REPL_PROTOCOL_SASL_SSL)
            self->values[i][0] = '\0';
    }
    return rc;
}

/* Sorts the suites by version, in OpenSSL's names for those of TLS 1.2. */
static int list_suites(char *text, char *old_suites, char *new_suites, size_t capacity,
                       repl_error *err)
{
    char *rest = NULL;
    for (char *suite = strtok_r(text, HOST_LIST_SEPARATORS, &rest); suite;
         suite = strtok_r(NULL, HOST_LIST_SEPARATORS, &rest)) {
        const char *name = ossl.OPENSSL_cipher_name(suite);
        char *list = strstr(suite, "_WITH_") ? old_suites : new_suites;
        size_t length = strlen(list);
        if (strcmp(suite, "TLS_EMPTY_RENEGOTIATION_INFO_SCSV") == 0)
            continue;
        if (strcmp(name, "(NONE)") == 0)
            return host_fail(err, REPL_EINVAL, "ssl.cipher.suites has %.100s, which OpenSSL lacks",
                             suite);
        if (length + strlen(name) + 2 > capacity)
            return host_fail(err, REPL_EINVAL, "ssl.cipher.suites is too long");
        (void)snprintf(list + length, capacity - length, "%s%s", length ? ":" : "", name);
    }
    return 0;
}

static int choose_versions(const builder *self, repl_error *err)
{
    char old_suites[4096] = "";
    char new_suites[sizeof old_suites] = "";
    bool any_suite = !self->values[CIPHER_SUITES][0];
    int rc =
        list_suites(self->values[CIPHER_SUITES], old_suites, new_suites, sizeof old_suites, err);
    if (rc)
        return rc;
    const char *versions = self->values[VERSIONS][0] ? self->values[VERSIONS] : "TLSv1.2,TLSv1.3";
    bool has_old = strcasestr(versions, "TLSv1.2") && (any_suite || old_suites[0]);
    bool has_new =
        strcasestr(versions, "TLSv1.3") && (any_suite || new_suites[0]) &&
        (self->side->is_server || strcasecmp(self->values[HIGHEST_VERSION], "TLSv1.2") != 0);
    if (!has_old && !has_new)
        return host_fail(err, REPL_EINVAL,
                         "ssl.enabled.protocols, ssl.protocol and ssl.cipher.suites leave neither "
                         "TLSv1.2 nor TLSv1.3");
    if (!ossl.SSL_CTX_set_min_proto_version(self->ssl, has_old ? TLS1_2_VERSION : TLS1_3_VERSION) ||
        !ossl.SSL_CTX_set_max_proto_version(self->ssl, has_new ? TLS1_3_VERSION : TLS1_2_VERSION) ||
        (old_suites[0] && !ossl.SSL_CTX_set_cipher_list(self->ssl, old_suites)) ||
        (new_suites[0] && !ossl.SSL_CTX_set_ciphersuites(self->ssl, new_suites)))
        return host_fail(err, REPL_EINVAL, "ssl.cipher.suites: %s", repl__openssl_reason());
    return 0;
}

/* Does nothing if the setting is empty. */
static int read_store(const builder *self, int setting, repl__key_store *store, repl_error *err)
{
    const char *value = self->values[setting];
    bool is_for_trust = setting == TRUSTSTORE || setting == TRUSTED_TEXT;
    repl__store_source source = {
        .setting = names[setting],
        .path = setting == KEYSTORE || setting == TRUSTSTORE ? value : NULL,
        .text = value,
        .store_password = self->values[is_for_trust ? TRUSTSTORE_PASSWORD : KEYSTORE_PASSWORD],
        .key_password = self->values[KEY_PASSWORD],
        .is_for_trust = is_for_trust,
    };
    return value[0] ? repl__key_store_read(store, &source, err) : 0;
}

static int check_one_of(const builder *self, int file, int text, repl_error *err)
{
    if (!self->values[file][0] || !self->values[text][0])
        return 0;
    return host_fail(err, REPL_EINVAL, "set only one of %s and %s", names[file], names[text]);
}

static int use_key(const builder *self, const repl__key_store *store, repl_error *err)
{
    int count = repl__certificate_count(store);
    if (!store->key || !count)
        return host_fail(err, REPL_EINVAL, "the key store has no %s",
                         store->key ? "certificate" : "private key");
    X509 *own = repl__certificate_at(store, 0);
    if (!ossl.X509_check_private_key(own, store->key))
        return host_fail(err, REPL_EINVAL,
                         "the key store's first certificate is not that of its key");
    bool is_used = ossl.SSL_CTX_use_certificate(self->ssl, own) &&
                   ossl.SSL_CTX_use_PrivateKey(self->ssl, store->key);
    for (int i = 1; is_used && i < count; i++)
        is_used = ossl.SSL_CTX_add1_chain_cert(self->ssl, repl__certificate_at(store, i));
    if (!is_used)
        return host_fail(err, REPL_EINVAL, "the key store cannot be used: %s",
                         repl__openssl_reason());
    if (ossl.X509_cmp_current_time(ossl.X509_get0_notAfter(own)) < 0)
        repl__report(&self->loop->out, REPL_LEVEL_WARNING, "the certificate in %s has expired",
                     self->values[KEYSTORE][0] ? self->values[KEYSTORE] : names[CHAIN_TEXT]);
    return 0;
}

static int load_key(const builder *self, repl_error *err)
{
    if (!self->values[KEYSTORE][0] && !self->values[KEY_TEXT][0] && !self->values[CHAIN_TEXT][0])
        return self->side->is_server
                   ? host_fail(err, REPL_EINVAL, "TLS needs a key: set ssl.keystore.location")
                   : 0;
    repl__key_store store = {0};
    int rc = check_one_of(self, KEYSTORE, KEY_TEXT, err);
    if (!rc && !(rc = read_store(self, KEYSTORE, &store, err)) &&
        !(rc = read_store(self, CHAIN_TEXT, &store, err)) &&
        !(rc = read_store(self, KEY_TEXT, &store, err)))
        rc = use_key(self, &store, err);
    repl__key_store_release(&store);
    return rc;
}

static int use_trust(const builder *self, const repl__key_store *store, repl_error *err)
{
    int count = repl__certificate_count(store);
    if (!count)
        return host_fail(err, REPL_EINVAL, "the trust store has no certificate");
    for (int i = 0; i < count; i++) {
        X509 *trusted = repl__certificate_at(store, i);
        if (!ossl.X509_STORE_add_cert(ossl.SSL_CTX_get_cert_store(self->ssl), trusted) ||
            (self->side->is_server && !ossl.SSL_CTX_add_client_CA(self->ssl, trusted)))
            return host_fail(err, REPL_EINVAL, "the trust store cannot be used: %s",
                             repl__openssl_reason());
    }
    /* As in Java, any certificate in the store may end a chain, and not only a root. */
    ossl.X509_VERIFY_PARAM_set_flags(ossl.SSL_CTX_get0_param(self->ssl), X509_V_FLAG_PARTIAL_CHAIN);
    return 0;
}

static int load_trust(const builder *self, repl_error *err)
{
    bool is_server = self->side->is_server;
    bool is_required = is_server && strcasecmp(self->values[CLIENT_AUTH], "required") == 0;
    if (is_server && !is_required && strcasecmp(self->values[CLIENT_AUTH], "requested") != 0)
        return 0;
    ossl.SSL_CTX_set_verify(
        self->ssl, SSL_VERIFY_PEER | (is_required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0), NULL);
    if (!self->values[TRUSTSTORE][0] && !self->values[TRUSTED_TEXT][0]) {
        /* The system's would let in anyone who has a public certificate. */
        if (is_server)
            return host_fail(err, REPL_EINVAL, "ssl.client.auth needs ssl.truststore.location");
        return ossl.SSL_CTX_set_default_verify_paths(self->ssl) ? 0 : host_fail_memory(err);
    }
    repl__key_store store = {0};
    int rc = check_one_of(self, TRUSTSTORE, TRUSTED_TEXT, err);
    if (!rc && !(rc = read_store(self, TRUSTSTORE, &store, err)) &&
        !(rc = read_store(self, TRUSTED_TEXT, &store, err)))
        rc = use_trust(self, &store, err);
    repl__key_store_release(&store);
    return rc;
}

static int build(builder *self, repl__tls_context *context, repl_error *err)
{
    bool is_server = self->side->is_server;
    self->ssl = context->ssl =
        ossl.SSL_CTX_new(is_server ? ossl.TLS_server_method() : ossl.TLS_client_method());
    if (!self->ssl)
        return host_fail(err, REPL_EUNSUPPORTED, "cannot start OpenSSL: %s",
                         repl__openssl_reason());
    /* No session is resumed, so each connection is judged by the trust store of its time. */
    ossl.SSL_CTX_set_options(self->ssl, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    ossl.SSL_CTX_set_session_cache_mode(self->ssl, SSL_SESS_CACHE_OFF);
    ossl.SSL_CTX_set_num_tickets(self->ssl, 0);
    ossl.SSL_CTX_set_mode(self->ssl, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    if (is_server)
        ossl.SSL_CTX_set_max_cert_list(self->ssl, TLS_MOST_HANDSHAKE_MESSAGE_BYTES);
    int rc = read_settings(self, err);
    if (rc || (rc = choose_versions(self, err)) || (rc = load_key(self, err)) ||
        (rc = load_trust(self, err)))
        return rc;
    context->checks_host = self->values[IDENTIFICATION][0];
    return is_server ? repl__mapping_new(self->values[MAPPING_RULES], &context->mapping, err) : 0;
}

int repl__tls_context_open(repl__tls_context *context, repl__loop *loop, const repl__tls_side *side,
                           repl_error *err)
{
    builder self = {.loop = loop, .side = side};
    repl_error cause = {.size = sizeof cause};
    int rc = build(&self, context, &cause);
    ossl.ERR_clear_error();
    for (size_t i = 0; i < SETTING_COUNT; i++)
        free(self.values[i]);
    if (!rc)
        return 0;
    repl__tls_context_close(context);
    if (!side->listener[0])
        return host_fail(err, rc, "%s", cause.message);
    return host_fail(err, rc, "listener %s: %s", side->listener, cause.message);
}

void repl__tls_context_close(repl__tls_context *context)
{
    ossl.SSL_CTX_free(context->ssl);
    repl__mapping_free(context->mapping);
    *context = (repl__tls_context){0};
}
