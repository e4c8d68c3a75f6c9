/* The file repl.metadata: the latest image that a follower has from its leader. The follower judges
 * the next leader by it, and once promoted begins its own metadata log with it. The format is in
 * repl.node(5). */
#ifndef REPL_NODE_LEADER_IMAGE_H
#define REPL_NODE_LEADER_IMAGE_H

#include <librepl/meta.h>

#include "base/engine.h"

#define REPL__LEADER_IMAGE_FILE "repl.metadata"

typedef struct repl__leader_image {
    int32_t leader_id;
    repl_meta_image *image; /* Held, or NULL. */
} repl__leader_image;

/* These block. A missing file gives no image. */
int repl__leader_image_read(repl_engine *engine, const char *dir, repl__leader_image *out,
                            repl_error *err);
int repl__leader_image_remove(const repl__env *env, const char *dir, repl_error *err);
/* The writer must be new, and of that image. Safe on job threads. */
int repl__leader_image_write(const repl__env *env, const char *dir, const repl__leader_image *saved,
                             repl_meta_writer *writer, repl_error *err);

/* The partitions whose ISR lacks a node. */
typedef struct repl__lagging {
    size_t count;
    const char *topic; /* With partition: the first of them. */
    int32_t partition;
} repl__lagging;

repl__lagging repl__image_lagging(const repl_meta_image *image, int32_t node_id);

#endif
