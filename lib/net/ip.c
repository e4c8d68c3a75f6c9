#include "net/ip.h"

#include <stdio.h>

#include "net/address.h"

#define IPV4_BYTES 4
#define IPV6_BYTES 16
#define LONGEST_TEXT_BYTES 64

repl__ip repl__ip_from_bytes(const uint8_t *bytes, size_t length)
{
    static const uint8_t mapped[IPV6_BYTES - IPV4_BYTES] = {[10] = 0xff, [11] = 0xff};
    repl__ip ip = {0};
    if (length == IPV6_BYTES && !memcmp(bytes, mapped, sizeof mapped)) {
        bytes += sizeof mapped;
        length = IPV4_BYTES;
    }
    if (length == IPV4_BYTES || length == IPV6_BYTES) {
        ip.length = (uint8_t)length;
        memcpy(ip.bytes, bytes, length);
    }
    return ip;
}

repl__ip repl__ip_parse(repl__span text)
{
    char copy[LONGEST_TEXT_BYTES] = "";
    uint8_t bytes[IPV6_BYTES];
    if (!text.length || text.length >= sizeof copy || memchr(text.data, 0, text.length))
        return (repl__ip){0};
    memcpy(copy, text.data, text.length);
    return repl__ip_from_bytes(bytes, repl__address_bytes(copy, bytes));
}

bool repl__ip_is_loopback(const repl__ip *ip)
{
    static const uint8_t one[IPV6_BYTES] = {[IPV6_BYTES - 1] = 1};
    return ip->length == IPV4_BYTES ? ip->bytes[0] == 127 : !memcmp(ip->bytes, one, sizeof one);
}

void repl__ip_format(const repl__ip *ip, char text[REPL__IP_TEXT_BYTES])
{
    const uint8_t *bytes = ip->bytes;
    if (ip->length != IPV6_BYTES) {
        (void)snprintf(text, REPL__IP_TEXT_BYTES, "%u.%u.%u.%u", bytes[0], bytes[1], bytes[2],
                       bytes[3]);
        return;
    }
    size_t length = 0;
    for (size_t i = 0; i < IPV6_BYTES; i += 2)
        length += (size_t)snprintf(text + length, REPL__IP_TEXT_BYTES - length, "%s%x",
                                   i ? ":" : "", (unsigned)(bytes[i] << 8 | bytes[i + 1]));
}

bool repl__network_parse(repl__span text, repl__network *network)
{
    const char *slash = text.length ? memchr(text.data, '/', text.length) : NULL;
    if (!slash)
        return false;
    size_t before = (size_t)(slash - text.data);
    repl__ip base = repl__ip_parse((repl__span){text.data, before});
    int64_t bits = 0;
    /* The bits of a mapped address would count from the wrong place. */
    if (!base.length || (base.length == IPV4_BYTES && memchr(text.data, ':', before)) ||
        !repl__parse_i64((repl__span){slash + 1, text.length - before - 1}, &bits) || bits < 0 ||
        bits > (int64_t)base.length * 8)
        return false;
    *network = (repl__network){base, (uint8_t)bits};
    return true;
}

bool repl__network_has(const repl__network *network, const repl__ip *ip)
{
    size_t whole = network->prefix_bits / 8;
    unsigned rest = network->prefix_bits % 8;
    return ip->length == network->base.length && !memcmp(ip->bytes, network->base.bytes, whole) &&
           (!rest || !((ip->bytes[whole] ^ network->base.bytes[whole]) >> (8 - rest)));
}
