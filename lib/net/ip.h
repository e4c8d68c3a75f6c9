/* IP addresses and networks, for deciding who a client is. */
#ifndef REPL_NET_IP_H
#define REPL_NET_IP_H

#include "base/text.h"

#define REPL__IP_TEXT_BYTES 40

/* An IPv4 address always has 4 bytes, also one that came mapped into IPv6. Unused bytes are 0. */
typedef struct repl__ip {
    uint8_t length; /* 4 or 16; or 0 if there is no address. */
    uint8_t bytes[16];
} repl__ip;

typedef struct repl__network {
    repl__ip base;
    uint8_t prefix_bits;
} repl__network;

repl__ip repl__ip_from_bytes(const uint8_t *bytes, size_t length);
repl__ip repl__ip_parse(repl__span text);
bool repl__ip_is_loopback(const repl__ip *ip);
/* As Java writes it: IPv6 has all its eight groups. */
void repl__ip_format(const repl__ip *ip, char text[REPL__IP_TEXT_BYTES]);

/* ADDRESS/BITS. */
bool repl__network_parse(repl__span text, repl__network *network);
bool repl__network_has(const repl__network *network, const repl__ip *ip);

#endif
