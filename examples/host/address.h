/* Addresses as settings give them, and the sockets that listen on them. */
#ifndef HOST_ADDRESS_H
#define HOST_ADDRESS_H

#include <netinet/in.h>

#include "support.h"

typedef struct repl__endpoint {
    char host[256]; /* Empty for every interface. */
    int32_t port;
} repl__endpoint;

/* Functions that return text return NULL on success, and otherwise what is wrong. */

/* HOST:PORT, with an IPv6 host in brackets. A NAME:// before it is skipped. */
const char *repl__endpoint_parse(const char *text, repl__endpoint *result);

typedef struct repl__bound_socket {
    int fd;
    int32_t port;
    bool is_loopback, is_wildcard;
} repl__bound_socket;

/* A non-blocking socket that listens there. An empty host is every address, of IPv4 and IPv6. */
const char *repl__endpoint_listen(const char *host, int32_t port, repl__bound_socket *result);

/* IPv4 addresses are held in their IPv6 form, so that one comparison serves both. */
typedef struct repl__remote_address {
    struct in6_addr ip;
    char host[INET6_ADDRSTRLEN];
    int32_t port;
} repl__remote_address;

void repl__remote_address_from(const struct sockaddr_storage *socket_address,
                               repl__remote_address *result);

/* Zeroed is empty. */
typedef struct repl__address_ranges {
    struct network *networks;
    size_t count;
} repl__address_ranges;

/* Adds an address, or a network such as 10.1.0.0/16. */
const char *repl__address_ranges_add(repl__address_ranges *set, const char *text);
bool repl__address_ranges_have(const repl__address_ranges *set, const struct in6_addr *ip);
void repl__address_ranges_release(repl__address_ranges *set);

typedef struct repl__address_limit {
    struct in6_addr ip;
    size_t most_connections;
} repl__address_limit;

/* HOST:COUNT. A name stands for the address that Java would take. */
const char *repl__address_limit_parse(const char *text, repl__address_limit *result);

#endif
