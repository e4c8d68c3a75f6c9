/* Partitions whose folders are lost. Kafka and librepl both delete a partition by renaming its
 * folder, and keep that folder until the recovery points no longer list it. Safe on job threads. */
#ifndef REPL_STORE_MISSING_H
#define REPL_STORE_MISSING_H

#include "store/directory.h"
#include "store/watermark_file.h"

/* Whether nothing in the data directory's listing accounts for that recovery point. If so, it
 * writes the folder's name into REPL__NAME_BYTES. */
bool repl__partition_is_missing(const repl__offset_table *recovery_points, size_t index,
                                const repl__listing *listing, char *dir_name);

/* After a kill the checkpoints lag, and a repair would give a lost folder's last offsets out again.
 * This raises its entry among the watermarks, in memory, to its note. */
int repl__missing_raise_watermarks(repl__offset_table tables[REPL__OFFSET_FILE_COUNT],
                                   const repl__watermark_table *notes, const repl__dir *data_dir,
                                   const repl__listing *listing, repl_error *err);

#endif
