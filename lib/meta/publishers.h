/* A loader's publishers. Calls go out in rounds; a publisher that is removed during one is closed
 * at its end, and one that is added gets its first call then. */
#ifndef REPL_META_PUBLISHERS_H
#define REPL_META_PUBLISHERS_H

#include <librepl/meta.h>

#include "base/engine.h"

typedef struct repl__publishers {
    repl_engine *engine;
    repl__link list;
    int32_t leader_id, leader_epoch; /* Both -1 until a leader is reported. */
    bool in_round;
} repl__publishers;

void repl__publishers_init(repl__publishers *all, repl_engine *engine);
/* A host's callbacks may not call into the library at large; the library's own may. */
int repl__publishers_add(repl__publishers *all, const repl_meta_publisher *table, bool is_host,
                         repl_error *err);
/* These two only mark publishers, for repl__publishers_settle. */
int repl__publishers_remove(repl__publishers *all, const char *name, repl_error *err);
void repl__publishers_remove_all(repl__publishers *all);

/* To those that have had their first call. */
void repl__publishers_publish(repl__publishers *all, const repl_meta_delta *delta,
                              const repl_meta_image *image, repl_meta_manifest *manifest);
void repl__publishers_set_leader(repl__publishers *all, int32_t leader_id, int32_t epoch);
/* Closes removed publishers and, unless image is NULL, gives new ones their first call. Does
 * nothing during a round. */
void repl__publishers_settle(repl__publishers *all, const repl_meta_image *empty,
                             const repl_meta_image *image);

#endif
