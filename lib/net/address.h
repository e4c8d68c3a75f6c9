/* Hosts and ports, as settings and peers give them. */
#ifndef REPL_NET_ADDRESS_H
#define REPL_NET_ADDRESS_H

#include "base/text.h"

typedef struct repl__address {
    char host[256];
    int32_t port;
} repl__address;

/* False for a host that is empty, too long or not printable, or a port outside 1 to 65535. */
bool repl__address_set(repl__address *address, repl__span host, int32_t port);
bool repl__address_equal(const repl__address *a, const repl__address *b);
/* HOST:PORT or [IPV6]:PORT, with an optional PLAINTEXT:// or other listener name before it. */
int repl__address_parse(repl__span text, repl__address *address, repl_error *err);
/* An IP address in text as 4 or 16 bytes. Returns how many, or 0 if it is not one. */
size_t repl__address_bytes(const char *host, uint8_t bytes[16]);

#endif
