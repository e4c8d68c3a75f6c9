#include "names.h"

#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

size_t repl__host_look_up(void *user, const char *name, uint8_t *addresses, size_t most)
{
    (void)user;
    struct addrinfo hints = {
        .ai_flags = AI_V4MAPPED | AI_ALL, .ai_family = AF_INET6, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    if (getaddrinfo(name, NULL, &hints, &found))
        return 0;
    size_t count = 0;
    for (const struct addrinfo *each = found; each && count < most; each = each->ai_next) {
        struct sockaddr_in6 address;
        memcpy(&address, each->ai_addr, sizeof address);
        memcpy(addresses + count++ * sizeof address.sin6_addr, &address.sin6_addr,
               sizeof address.sin6_addr);
    }
    freeaddrinfo(found);
    return count;
}
