#include "wire/address.h"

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
