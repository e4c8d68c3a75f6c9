/* A point in time, as an operator types it. */
#ifndef REPLCTL_TIMESTAMP_H
#define REPLCTL_TIMESTAMP_H

#include <stdint.h>

/* Takes RFC 3339, or milliseconds since 1970. Returns what is wrong with the text, or NULL. */
const char *timestamp_parse(const char *text, int64_t *time_ms);

#endif
