/* What the layers above use beyond <librepl/meta.h>. */
#ifndef REPL_META_INTERNAL_H
#define REPL_META_INTERNAL_H

#include <librepl/meta.h>

#include "base/engine.h"

/* Like repl_meta_loader_add, for library code: its callbacks may call into the library. */
int repl__meta_loader_add(repl_meta_loader *loader, const repl_meta_publisher *publisher,
                          repl_error *err);

/* Like repl_meta_loader_read, but its end posts the task (which must last until then, or until the
 * loader is closed) in place of the event. */
int repl__meta_loader_read(repl_meta_loader *loader, const char *path, int64_t last_offset,
                           repl__task *done, repl_error *err);

/* The value of the last Voters control record up to the image's offset, or NULL. */
const uint8_t *repl__meta_image_voters(const repl_meta_image *image, size_t *length);

#endif
