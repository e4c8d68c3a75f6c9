/* Stand-ins for a host's hashes and tokens. They have the right shapes and no strength, so that
 * unit tests need no OpenSSL. Real clients check the real thing, in test/interop. */
#ifndef TEST_SUPPORT_TOY_CRYPTO_H
#define TEST_SUPPORT_TOY_CRYPTO_H

#include "support/world.h"

/* A token is "good:NAME", and lasts this long. The world presents one for "bearer". */
#define TOY_TOKEN_MS 5000

void toy_crypto_install(world *w);

#endif
