/* What the rest of the host needs of TLS. tls/ supplies it, in a build that has OpenSSL. */
#ifndef HOST_TLS_H
#define HOST_TLS_H

#include "loop.h"

/* A host's keys and trusted certificates, by listener. */
typedef struct repl__tls repl__tls;
/* One side of one connection. */
typedef struct repl__tls_session repl__tls_session;

/* Whose settings apply. */
typedef struct repl__tls_side {
    const char *listener; /* Empty for a client. */
    uint32_t protocol;
    bool is_server;
} repl__tls_side;

/* A record's header, and that of the ClientHello in it. */
#define TLS_GREETING_BYTES 9
#define TLS_MOST_HANDSHAKE_MESSAGE_BYTES 32768 /* As in Java. */

typedef struct repl__tls_ops {
    /* Reads a side's stores, or reads them again. *tls is made at the first use. */
    int (*prepare)(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, repl_error *err);
    /* Reads every side's stores again, and says how that went. One that fails stays as it was. */
    void (*reload)(repl__tls *tls);
    void (*release)(repl__tls *tls); /* After its sessions. */

    /* Neither takes the socket over. greeting is what has been read from it already. */
    int (*accept)(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, int fd,
                  const uint8_t greeting[TLS_GREETING_BYTES], repl__tls_session **out,
                  repl_error *err);
    int (*dial)(repl__tls **tls, repl__loop *loop, const repl__tls_side *side, int fd,
                const char *host, repl__tls_session **out, repl_error *err);
    /* REPL_EAGAIN until it is complete. */
    int (*handshake)(repl__tls_session *session, repl_error *err);
    /* User:NAME from the client's certificate, or NULL if it showed none. The caller frees it. */
    int (*principal)(const repl__tls_session *session, char **out, repl_error *err);

    /* REPL_EAGAIN when no more has come, or when that would take more than *reads_left reads of the
     * socket. REPL_EEND at the end. Bytes that are left in the session wake no poll. */
    int (*read)(repl__tls_session *session, uint8_t *room, size_t capacity, size_t *length,
                int *reads_left, repl_error *err);
    /* Sends until the output is empty or the socket full. If the socket fails, the error has an
     * os_errno. */
    int (*send)(repl__tls_session *session, repl_output *output, repl_error *err);
    /* Whether bytes wait for room in the socket. */
    bool (*is_blocked)(const repl__tls_session *session);
    /* Says goodbye if it can, and frees it. Call it before closing the socket. */
    void (*end)(repl__tls_session *session);

    const repl_crypto *crypto;
} repl__tls_ops;

#ifdef REPL_HOST_TLS
extern const repl__tls_ops repl__openssl_tls;
#endif

static inline int repl__tls_find(const repl__tls_ops **ops, repl_error *err)
{
#ifdef REPL_HOST_TLS
    (void)err;
    *ops = &repl__openssl_tls;
    return 0;
#else
    *ops = NULL;
    return host_fail(err, REPL_EUNSUPPORTED,
                     "this program was built without TLS: install OpenSSL 3 with its headers, and "
                     "build it again");
#endif
}

#endif
