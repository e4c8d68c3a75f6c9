/* Finds a partition that lies in two data directories of one broker, which stops Kafka. */
#ifndef EXAMPLES_REPLCTL_DUPLICATES_H
#define EXAMPLES_REPLCTL_DUPLICATES_H

#include <librepl/verify.h>
#include <stddef.h>

/* paths ends with NULL, and may hold other things than data directories. Returns the count. */
size_t report_duplicates(repl_engine *engine, char *const *paths,
                         void (*report)(void *user, const repl_finding *finding), void *user);

#endif
