#include "net/address.h"

#include "base/memory.h"

#define IPV4_BYTES 4
#define IPV6_BYTES 16

bool repl__address_set(repl__address *address, repl__span host, int32_t port)
{
    if (!host.length || host.length >= sizeof address->host || port < 1 || port > UINT16_MAX)
        return false;
    for (size_t i = 0; i < host.length; i++)
        if (host.data[i] <= ' ' || host.data[i] > '~')
            return false;
    memcpy(address->host, host.data, host.length);
    address->host[host.length] = '\0';
    address->port = port;
    return true;
}

bool repl__address_equal(const repl__address *a, const repl__address *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

static repl__span without_listener(repl__span text)
{
    static const char separator[] = "://";
    for (size_t end = strlen(separator); end <= text.length; end++)
        if (memcmp(text.data + end - strlen(separator), separator, strlen(separator)) == 0)
            return (repl__span){text.data + end, text.length - end};
    return text;
}

static bool split(repl__span text, repl__address *address)
{
    size_t port_at = text.length;
    while (port_at && text.data[port_at - 1] != ':')
        port_at--;
    int64_t port = 0;
    if (!port_at ||
        !repl__parse_i64((repl__span){text.data + port_at, text.length - port_at}, &port))
        return false;
    repl__span host = {text.data, port_at - 1};
    if (host.length >= 2 && host.data[0] == '[' && host.data[host.length - 1] == ']')
        host = (repl__span){host.data + 1, host.length - 2};
    return port > 0 && port <= UINT16_MAX && repl__address_set(address, host, (int32_t)port);
}

int repl__address_parse(repl__span text, repl__address *address, repl_error *err)
{
    if (split(without_listener(text), address))
        return 0;
    return repl__fail(err, REPL_EINVAL, "\"%.*s\" is not HOST:PORT", (int)text.length, text.data);
}

/* Takes a number of at most `digits` digits off the front; -1 if there is none. */
static int32_t take_number(const char **text, int base, int digits)
{
    static const char alphabet[] = "0123456789abcdef";
    int32_t value = -1;
    for (; digits && **text; digits--, ++*text) {
        int lower = **text >= 'A' && **text <= 'F' ? **text - 'A' + 'a' : **text;
        const char *digit = memchr(alphabet, lower, (size_t)base);
        if (!digit)
            break;
        value = REPL__MAX(value, 0) * base + (int32_t)(digit - alphabet);
    }
    return value;
}

static bool parse_ipv4(const char *text, uint8_t *bytes)
{
    for (int i = 0; i < IPV4_BYTES; i++) {
        int32_t value = take_number(&text, 10, 3);
        if (value < 0 || value > UINT8_MAX || *text++ != (i < IPV4_BYTES - 1 ? '.' : '\0'))
            return false;
        bytes[i] = (uint8_t)value;
    }
    return true;
}

static bool parse_ipv6(const char *text, uint8_t *bytes)
{
    size_t length = 0;
    size_t gap_at = SIZE_MAX;
    while (*text && *text != '%') {
        if (gap_at == SIZE_MAX && strncmp(text, "::", 2) == 0) {
            gap_at = length;
            text += 2;
            continue;
        }
        if (length && length != gap_at && *text++ != ':')
            return false;
        if (length <= IPV6_BYTES - IPV4_BYTES && parse_ipv4(text, bytes + length)) {
            length += IPV4_BYTES;
            break;
        }
        int32_t group = take_number(&text, 16, 4);
        if (group < 0 || length == IPV6_BYTES)
            return false;
        repl__store_i16(bytes + length, (int16_t)group);
        length += 2;
    }
    if (gap_at == SIZE_MAX)
        return length == IPV6_BYTES;
    memmove(bytes + IPV6_BYTES - (length - gap_at), bytes + gap_at, length - gap_at);
    memset(bytes + gap_at, 0, IPV6_BYTES - length);
    return true;
}

size_t repl__address_bytes(const char *host, uint8_t bytes[16])
{
    if (parse_ipv4(host, bytes))
        return IPV4_BYTES;
    return parse_ipv6(host, bytes) ? IPV6_BYTES : 0;
}
