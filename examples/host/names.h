/* Host names, for the engine. */
#ifndef EXAMPLES_HOST_NAMES_H
#define EXAMPLES_HOST_NAMES_H

#include <stddef.h>
#include <stdint.h>

/* As repl_env.look_up. */
size_t repl__host_look_up(void *user, const char *name, uint8_t *addresses, size_t most);

#endif
