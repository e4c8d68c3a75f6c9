#include "address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IPV4_AT 12
#define IPV4_BITS 32
#define IPV6_BITS 128

typedef struct network {
    struct in6_addr base;
    long prefix_bits;
} network;

/* -1 unless text is all digits, and at most `most`. */
static long parse_number(const char *text, long most)
{
    char *end = NULL;
    long number = strtol(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && !*end && number <= most ? number : -1;
}

const char *repl__endpoint_parse(const char *text, repl__endpoint *result)
{
    if (strchr(text, ','))
        return "only one address is taken here";
    const char *name_end = strstr(text, "://");
    const char *host = name_end ? name_end + 3 : text;
    const char *colon = strrchr(host, ':');
    long port = colon ? parse_number(colon + 1, UINT16_MAX) : -1;
    if (port < 0)
        return "expected HOST:PORT, with a port from 0 to 65535";
    size_t length = (size_t)(colon - host);
    if (length >= 2 && host[0] == '[' && host[length - 1] == ']') {
        host++;
        length -= 2;
    } else if (memchr(host, ':', length)) {
        return "an IPv6 address goes in brackets";
    }
    if (length >= sizeof result->host)
        return "a name is too long";
    *result = (repl__endpoint){.port = (int32_t)port};
    memcpy(result->host, host, length);
    return NULL;
}

static struct in6_addr from_ipv4(const struct in_addr *ipv4)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&ip.s6_addr[IPV4_AT], ipv4, sizeof *ipv4);
    return ip;
}

void repl__remote_address_from(const struct sockaddr_storage *socket_address,
                               repl__remote_address *result)
{
    if (socket_address->ss_family == AF_INET) {
        struct sockaddr_in ipv4;
        memcpy(&ipv4, socket_address, sizeof ipv4);
        result->ip = from_ipv4(&ipv4.sin_addr);
        result->port = ntohs(ipv4.sin_port);
    } else {
        struct sockaddr_in6 ipv6;
        memcpy(&ipv6, socket_address, sizeof ipv6);
        result->ip = ipv6.sin6_addr;
        result->port = ntohs(ipv6.sin6_port);
    }
    if (IN6_IS_ADDR_V4MAPPED(&result->ip))
        inet_ntop(AF_INET, &result->ip.s6_addr[IPV4_AT], result->host, sizeof result->host);
    else
        inet_ntop(AF_INET6, &result->ip, result->host, sizeof result->host);
}

static const char *listen_on(const struct addrinfo *address, repl__bound_socket *result)
{
    int on = 1;
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof bound;
    int fd = repl__socket_open(address->ai_family);
    if (fd < 0)
        return strerror(errno);
    /* Whatever the system's default, the wildcard of IPv6 then takes IPv4 too, as in Java. */
    if (address->ai_family == AF_INET6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&bound, &length)) {
        int failure = errno;
        close(fd);
        return strerror(failure);
    }
    repl__remote_address own;
    repl__remote_address_from(&bound, &own);
    *result = (repl__bound_socket){
        .fd = fd,
        .port = own.port,
        .is_loopback = !strncmp(own.host, "127.", 4) || !strcmp(own.host, "::1"),
        .is_wildcard = !strcmp(own.host, "0.0.0.0") || !strcmp(own.host, "::"),
    };
    return NULL;
}

static bool system_has_ipv6(void)
{
    int fd = repl__socket_open(AF_INET6);
    bool has_it = fd >= 0;
    repl__descriptor_close(&fd);
    return has_it;
}

/* Where a name has both kinds, Java takes the IPv4 address. */
static const struct addrinfo *choose(const struct addrinfo *addresses)
{
    const struct addrinfo *chosen = addresses;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    return chosen ? chosen : addresses;
}

const char *repl__endpoint_listen(const char *host, int32_t port, repl__bound_socket *result)
{
    char service[16];
    (void)snprintf(service, sizeof service, "%d", (int)port);
    if (!host[0])
        host = system_has_ipv6() ? "::" : "0.0.0.0";
    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses = NULL;
    int rc = getaddrinfo(host, service, &hints, &addresses);
    if (rc || !addresses)
        return gai_strerror(rc);
    const char *problem = listen_on(choose(addresses), result);
    freeaddrinfo(addresses);
    return problem;
}

const char *repl__address_limit_parse(const char *text, repl__address_limit *result)
{
    const char *colon = strrchr(text, ':');
    long most = colon ? parse_number(colon + 1, INT32_MAX) : -1;
    if (most < 0)
        return "expected HOST:COUNT";
    int brackets = text[0] == '[' && colon[-1] == ']';
    char host[256];
    (void)snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    struct addrinfo *addresses = NULL;
    int rc = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (rc || !addresses)
        return gai_strerror(rc);
    const struct addrinfo *chosen = choose(addresses);
    struct sockaddr_storage found = {0};
    memcpy(&found, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(addresses);
    repl__remote_address remote;
    repl__remote_address_from(&found, &remote);
    *result = (repl__address_limit){remote.ip, (size_t)most};
    return NULL;
}

static bool parse_network(const char *text, network *result)
{
    char host[INET6_ADDRSTRLEN] = {0};
    size_t length = strcspn(text, "/");
    if (length >= sizeof host)
        return false;
    memcpy(host, text, length);
    struct in_addr ipv4;
    long most_bits = IPV6_BITS;
    if (inet_pton(AF_INET, host, &ipv4) == 1) {
        result->base = from_ipv4(&ipv4);
        most_bits = IPV4_BITS;
    } else if (inet_pton(AF_INET6, host, &result->base) != 1) {
        return false;
    }
    long bits = text[length] ? parse_number(text + length + 1, most_bits) : most_bits;
    result->prefix_bits = IPV6_BITS - most_bits + bits;
    return bits >= 0;
}

const char *repl__address_ranges_add(repl__address_ranges *set, const char *text)
{
    network added;
    if (!parse_network(text, &added))
        return "expected a numeric address such as 10.0.0.7, or a network such as 10.1.0.0/16";
    network *networks = realloc(set->networks, (set->count + 1) * sizeof *networks);
    if (!networks)
        return strerror(ENOMEM);
    set->networks = networks;
    networks[set->count++] = added;
    return NULL;
}

static bool network_has(const network *range, const struct in6_addr *ip)
{
    size_t whole_bytes = (size_t)range->prefix_bits / 8;
    int more_bits = (int)(range->prefix_bits % 8);
    if (memcmp(range->base.s6_addr, ip->s6_addr, whole_bytes) != 0)
        return false;
    return !more_bits ||
           (range->base.s6_addr[whole_bytes] ^ ip->s6_addr[whole_bytes]) >> (8 - more_bits) == 0;
}

bool repl__address_ranges_have(const repl__address_ranges *set, const struct in6_addr *ip)
{
    for (size_t i = 0; i < set->count; i++)
        if (network_has(&set->networks[i], ip))
            return true;
    return false;
}

void repl__address_ranges_release(repl__address_ranges *set)
{
    free(set->networks);
    *set = (repl__address_ranges){0};
}
