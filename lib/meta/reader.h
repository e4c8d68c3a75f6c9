/* The snapshot reader, for library code. Safe on job threads. */
#ifndef REPL_META_READER_H
#define REPL_META_READER_H

#include <librepl/meta.h>

#include "meta/batches.h"
#include "meta/snapshot_files.h"

/* An end offset of 0 gives an image at offset -1, which need not have a metadata version. */
int repl__meta_reader_new(const repl_allocator *mem, repl__snapshot_id id, repl_meta_reader **out,
                          repl_error *err);
/* Feeds the file's next piece. At its end, sets *image instead. Errors name the file. */
int repl__meta_reader_step(repl_meta_reader *reader, repl__scanner *file, repl_meta_image **image,
                           repl_error *err);
/* The time of the last record that a snapshot file contains, from its header. */
int repl__snapshot_timestamp(const repl__env *env, const char *path, int64_t *timestamp_ms,
                             repl_error *err);

#endif
