/* Partitions whose folders are lost. Kafka and librepl both delete a partition by renaming its
 * folder, and keep that folder until the recovery points no longer list it. Safe on job threads. */
#ifndef REPL_STORE_MISSING_H
#define REPL_STORE_MISSING_H

#include "store/directory.h"

/* Whether nothing in the data directory's listing accounts for that recovery point. If so, it
 * writes the folder's name into REPL__NAME_BYTES. */
bool repl__partition_is_missing(const repl__offset_table *recovery_points, size_t index,
                                const repl__listing *listing, char *dir_name);

#endif
