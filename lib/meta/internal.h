/* What the layers above use beyond <librepl/meta.h>. */
#ifndef REPL_META_INTERNAL_H
#define REPL_META_INTERNAL_H

#include <librepl/meta.h>

#include "base/engine.h"

/* Like repl_meta_loader_add, for library code: its callbacks may call into the library. */
int repl__meta_loader_add(repl_meta_loader *loader, const repl_meta_publisher *publisher,
                          repl_error *err);

/* Like repl_meta_loader_read to the end, but it blocks in both job modes, and says nothing. */
int repl__meta_loader_read_now(repl_meta_loader *loader, const char *path, repl_error *err);

/* The end of each repl_meta_loader_read posts this task in place of the event. NULL undoes it. */
void repl__meta_loader_notify(repl_meta_loader *loader, repl__task *task);

/* Makes what the loader has replayed before the first publication count towards the next snapshot.
 * Otherwise a node that never runs for long would write none. */
void repl__meta_generator_count_replay(repl_meta_generator *generator);
/* Tells it of a snapshot that was downloaded into its directory, and is durable. */
void repl__meta_generator_adopt(repl_meta_generator *generator, int64_t end_offset, int32_t epoch);

#endif
