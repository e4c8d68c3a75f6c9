/* A certificate's subject as Kafka's ACLs name it. */
#ifndef HOST_TLS_SUBJECT_H
#define HOST_TLS_SUBJECT_H

#include "openssl.h"

/* RFC 2253, in the spelling of Java's X500Principal.getName. The caller frees it; NULL on failure.
 */
char *repl__subject_text(const X509 *certificate);

#endif
