/* repl__tls_ops on OpenSSL: a context for each side, and the sessions that use them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "context.h"
#include "subject.h"
#include "wire.h"

#define HANDSHAKE_READS_PER_TURN 4

typedef struct known_side {
    struct known_side *next;
    repl__tls_side side;
    repl__tls_context context;
    char listener[];
} known_side;

struct repl__tls {
    repl__loop *loop;
    known_side *sides;
    BIO_METHOD *method;
    repl__wire_buffer gathered;
    uint8_t plain[WIRE_ROUND_BYTES];
};

struct repl__tls_session {
    repl__tls *tls;
    const known_side *known;
    SSL *ssl;
    repl__wire wire;
    bool is_sound;           /* The handshake is complete, and nothing has failed since. */
    repl_error read_failure; /* Told after the bytes that came before it. */
};

static int start(repl__tls **tls, repl__loop *loop, repl_error *err)
{
    int rc = *tls ? 0 : repl__openssl_load(err);
    if (*tls || rc)
        return rc;
    repl__tls *made = calloc(1, sizeof *made);
    if (!made || !(made->method = repl__wire_method_new())) {
        free(made);
        return host_fail_memory(err);
    }
    made->loop = loop;
    *tls = made;
    return 0;
}

static int load_side(repl__tls *tls, known_side *known, repl_error *err)
{
    repl__tls_context context = {0};
    int rc = repl__tls_context_open(&context, tls->loop, &known->side, err);
    if (rc)
        return rc;
    repl__tls_context_close(&known->context);
    known->context = context;
    return 0;
}

/* A new one has no context yet. */
static int find_side(repl__tls **tls, repl__loop *loop, const repl__tls_side *side,
                     known_side **out, repl_error *err)
{
    int rc = start(tls, loop, err);
    if (rc)
        return rc;
    known_side **place = &(*tls)->sides;
    while (*place && ((*place)->side.is_server != side->is_server ||
                      strcmp((*place)->listener, side->listener) != 0))
        place = &(*place)->next;
    size_t name_bytes = strlen(side->listener) + 1;
    if (!*place && !(*place = calloc(1, sizeof **place + name_bytes)))
        return host_fail_memory(err);
    *out = *place;
    (*out)->side = *side;
    (*out)->side.listener = memcpy((*out)->listener, side->listener, name_bytes);
    return 0;
}

static int prepare(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, repl_error *err)
{
    known_side *known = NULL;
    int rc = find_side(tls, loop, side, &known, err);
    return rc ? rc : load_side(*tls, known, err);
}

static void reload(repl__tls *tls)
{
    bool is_whole = true;
    for (known_side *known = tls->sides; known; known = known->next) {
        repl_error err = {.size = sizeof err};
        if (!load_side(tls, known, &err))
            continue;
        is_whole = false;
        repl__report(&tls->loop->out, REPL_LEVEL_ERROR, "%s; the earlier stores stay in use",
                     err.message);
    }
    if (is_whole)
        repl__report(&tls->loop->out, REPL_LEVEL_INFO, "read the TLS key and trust stores again");
}

static void release(repl__tls *tls)
{
    for (known_side *known; (known = tls->sides); free(known)) {
        tls->sides = known->next;
        repl__tls_context_close(&known->context);
    }
    ossl.BIO_meth_free(tls->method);
    free(tls);
}

static void end_session(repl__tls_session *session)
{
    if (session->is_sound && ossl.SSL_shutdown(session->ssl) < 0)
        ossl.ERR_clear_error();
    repl__wire_flush(&session->wire);
    repl__wire_release(&session->wire);
    ossl.SSL_free(session->ssl);
    free(session);
}

static int new_session(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, int fd,
                       repl__tls_session **out, repl_error *err)
{
    known_side *known = NULL;
    int rc = find_side(tls, loop, side, &known, err);
    if (rc || (!known->context.ssl && (rc = load_side(*tls, known, err))))
        return rc;
    repl__tls_session *session = malloc(sizeof *session);
    if (!session)
        return host_fail_memory(err);
    *session = (repl__tls_session){.tls = *tls,
                                   .known = known,
                                   .ssl = ossl.SSL_new(known->context.ssl),
                                   .wire = {.fd = fd, .gathered = &(*tls)->gathered}};
    BIO *bio = session->ssl ? repl__wire_bio_new((*tls)->method, &session->wire) : NULL;
    if (!bio) {
        end_session(session);
        return host_fail_memory(err);
    }
    ossl.SSL_set_bio(session->ssl, bio, bio);
    *out = session;
    return 0;
}

static int accept_session(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, int fd,
                          const uint8_t greeting[TLS_GREETING_BYTES], repl__tls_session **out,
                          repl_error *err)
{
    int rc = new_session(tls, loop, side, fd, out, err);
    if (rc)
        return rc;
    memcpy((*out)->wire.greeting, greeting, TLS_GREETING_BYTES);
    (*out)->wire.greeting_left = TLS_GREETING_BYTES;
    ossl.SSL_set_accept_state((*out)->ssl);
    return 0;
}

static bool expect_host(const repl__tls_session *session, const char *host)
{
    char name[256];
    size_t length = strlen(host);
    /* Certificates leave out the dot that may end a name. */
    (void)snprintf(name, sizeof name, "%.*s", (int)length - (length && host[length - 1] == '.'),
                   host);
    X509_VERIFY_PARAM *rules = ossl.SSL_get0_param(session->ssl);
    bool checks = session->known->context.checks_host;
    ASN1_OCTET_STRING *ip = ossl.a2i_IPADDRESS(name);
    bool is_numeric = ip != NULL;
    ossl.ASN1_OCTET_STRING_free(ip);
    if (is_numeric)
        return !checks || ossl.X509_VERIFY_PARAM_set1_ip_asc(rules, name);
    /* With a dot in front, OpenSSL would take any name below it. */
    return name[0] && name[0] != '.' && ossl.SSL_set_tlsext_host_name(session->ssl, name) &&
           (!checks || ossl.X509_VERIFY_PARAM_set1_host(rules, name, 0));
}

static int dial_session(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, int fd,
                        const char *host, repl__tls_session **out, repl_error *err)
{
    repl__tls_session *session = NULL;
    int rc = new_session(tls, loop, side, fd, &session, err);
    if (rc)
        return rc;
    if (!expect_host(session, host)) {
        end_session(session);
        return host_fail(err, REPL_EINVAL, "no certificate can be checked against that host name");
    }
    ossl.SSL_set_connect_state(session->ssl);
    *out = session;
    return 0;
}

static const char *meaning_of(int reason)
{
    switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
        return "the client showed no certificate, and ssl.client.auth is required";
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
        return "the server requires a certificate: set ssl.keystore.location";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
        return "the other end does not trust the issuer of this side's certificate";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
        return "the other end says that this side's certificate has expired";
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return "the other end refuses this side's certificate, or misses one; see its log";
    case SSL_R_WRONG_VERSION_NUMBER:
        return "the other end does not speak TLS";
    default:
        return NULL;
    }
}

/* Why a call of OpenSSL's gave no result. */
static int explain(repl__tls_session *session, repl_error *err)
{
    int kind = ossl.SSL_get_error(session->ssl, 0);
    if (kind == SSL_ERROR_WANT_READ)
        return REPL_EAGAIN;
    bool was_sound = session->is_sound;
    session->is_sound = false;
    unsigned long failure = ossl.ERR_peek_error();
    const char *meaning =
        ERR_GET_LIB(failure) == ERR_LIB_SSL ? meaning_of(ERR_GET_REASON(failure)) : NULL;
    const char *reason = repl__openssl_reason();
    bool is_server = session->known->side.is_server;
    long verdict = ossl.SSL_get_verify_result(session->ssl);
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return host_fail(err, REPL_EREJECTED,
                         "TLS: the server's certificate does not name the host that was dialed");
    if (verdict != X509_V_OK)
        return host_fail(err, REPL_EREJECTED, "TLS: the %s's certificate is not trusted: %s",
                         is_server ? "client" : "server",
                         ossl.X509_verify_cert_error_string(verdict));
    if (kind != SSL_ERROR_ZERO_RETURN && !session->wire.has_ended && !session->wire.read_errno)
        return host_fail(err, REPL_EPROTOCOL, "TLS: %s", meaning ? meaning : reason);
    if (was_sound)
        return host_fail(err, REPL_EEND, "%s",
                         session->wire.read_errno ? strerror(session->wire.read_errno)
                                                  : "closed by the other end");
    return host_fail(err, REPL_EPROTOCOL, "%s",
                     is_server ? "the client left during the TLS handshake"
                               : "the server hung up during the TLS handshake; perhaps that port "
                                 "speaks plain text");
}

static int handshake(repl__tls_session *session, repl_error *err)
{
    ossl.ERR_clear_error();
    session->wire.reads_left = HANDSHAKE_READS_PER_TURN;
    int rc = ossl.SSL_do_handshake(session->ssl) == 1 ? 0 : explain(session, err);
    repl__wire_flush(&session->wire);
    session->is_sound = !rc;
    return rc;
}

static int principal(const repl__tls_session *session, char **out, repl_error *err)
{
    *out = NULL;
    const X509 *certificate = ossl.SSL_get0_peer_certificate(session->ssl);
    if (!certificate)
        return 0;
    char *subject = repl__subject_text(certificate);
    char *name = NULL;
    int rc = subject
                 ? repl__mapping_apply(session->known->context.mapping, subject, &name, err)
                 : host_fail(err, REPL_EREJECTED, "the subject of its certificate cannot be read");
    if (!rc && asprintf(out, "User:%s", name) < 0) {
        *out = NULL;
        rc = host_fail_memory(err);
    }
    free(name);
    free(subject);
    return rc;
}

static int read_plain(repl__tls_session *session, uint8_t *room, size_t capacity, size_t *length,
                      int *reads_left, repl_error *err)
{
    ossl.ERR_clear_error();
    session->wire.reads_left = *reads_left;
    int rc = session->read_failure.code;
    *length = 0;
    for (size_t got = 0; !rc && *length < capacity; *length += rc ? 0 : got)
        if (!ossl.SSL_read_ex(session->ssl, room + *length, capacity - *length, &got))
            rc = explain(session, &session->read_failure);
    *reads_left = session->wire.reads_left;
    if (session->tls->gathered.length)
        repl__wire_flush(&session->wire);
    if (*length || rc == REPL_EAGAIN)
        return *length ? 0 : rc;
    return host_fail(err, rc, "%s", session->read_failure.message);
}

static int send_output(repl__tls_session *session, repl_output *output, repl_error *err)
{
    repl__wire *wire = &session->wire;
    uint8_t *plain = session->tls->plain;
    int rc = 0;
    repl__wire_flush(wire);
    while (!rc && !wire->unsent && !wire->send_errno && repl_output_pending(output) > 0) {
        size_t length = 0;
        rc = repl_output_copy(output, plain, WIRE_ROUND_BYTES, &length, err);
        if (!rc && !ossl.SSL_write_ex(session->ssl, plain, length, &length)) {
            session->is_sound = false;
            rc = host_fail(err, REPL_EPROTOCOL, "TLS: %s", repl__openssl_reason());
        }
        repl__wire_flush(wire);
    }
    return rc || !wire->send_errno ? rc : host_fail_os(err, wire->send_errno, "cannot send");
}

static bool is_blocked(const repl__tls_session *session)
{
    return session->wire.unsent != NULL;
}

const repl__tls_ops repl__openssl_tls = {
    .prepare = prepare,
    .reload = reload,
    .release = release,
    .accept = accept_session,
    .dial = dial_session,
    .handshake = handshake,
    .principal = principal,
    .read = read_plain,
    .send = send_output,
    .is_blocked = is_blocked,
    .end = end_session,
    .crypto = &repl__openssl_crypto,
};
