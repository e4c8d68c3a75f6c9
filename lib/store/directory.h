/* A data directory's lock and files, with the one that only a store reads. Safe on job threads. */
#ifndef REPL_STORE_DIRECTORY_H
#define REPL_STORE_DIRECTORY_H

#include <librepl/store.h>

#include "log/data_dir.h"
#include "log/lock.h"

#define REPL__IDENTITY_FILE "meta.properties"

/* A repl__property_fn, whose context is a repl_identity. */
int repl__identity_take_property(void *context, const char *key, const char *text, int line,
                                 repl_error *err);
void repl__identity_format(const repl_identity *identity, repl__buffer *text);
bool repl__cluster_id_valid(const char *id);
int repl__identity_read(const repl__env *env, const char *dir, repl_identity *identity,
                        repl_error *err);

#endif
