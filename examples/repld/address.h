/* Addresses as settings give them, and the sockets that listen on them. */
#ifndef REPLD_ADDRESS_H
#define REPLD_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

typedef struct endpoint {
    char name[256]; /* Of the listener; may be empty. */
    char host[256]; /* Empty for every interface. */
    int32_t port;
} endpoint;

/* Functions that return text return NULL on success, and otherwise what is wrong. */

/* [NAME://]HOST:PORT, with an IPv6 host in brackets. */
const char *endpoint_parse(const char *text, endpoint *result);

typedef struct bound_socket {
    int fd;
    int32_t port;
    bool is_loopback, is_wildcard;
} bound_socket;

/* A non-blocking socket that listens there. */
const char *endpoint_listen(const endpoint *where, bound_socket *result);

/* IPv4 addresses are held in their IPv6 form, so that one comparison serves both. */
typedef struct remote_address {
    struct in6_addr ip;
    char host[INET6_ADDRSTRLEN];
    int32_t port;
} remote_address;

void remote_address_from(const struct sockaddr_storage *socket_address, remote_address *result);

/* Zeroed is empty. */
typedef struct address_set {
    struct network *networks;
    size_t count;
} address_set;

/* Adds an address, or a network such as 10.1.0.0/16. */
const char *address_set_add(address_set *set, const char *text);
bool address_set_has(const address_set *set, const struct in6_addr *ip);
void address_set_release(address_set *set);

#endif
