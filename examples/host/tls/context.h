/* One side's ssl.* settings, made into an OpenSSL context. */
#ifndef HOST_TLS_CONTEXT_H
#define HOST_TLS_CONTEXT_H

#include "../tls.h"
#include "mapping.h"
#include "openssl.h"

/* Zeroed is empty. */
typedef struct repl__tls_context {
    SSL_CTX *ssl;
    repl__mapping *mapping; /* A server's. */
    bool checks_host;       /* A client's. */
} repl__tls_context;

/* Leaves it empty after a failure. */
int repl__tls_context_open(repl__tls_context *context, repl__loop *loop, const repl__tls_side *side,
                           repl_error *err);
/* Sessions that use it go on. */
void repl__tls_context_close(repl__tls_context *context);

#endif
