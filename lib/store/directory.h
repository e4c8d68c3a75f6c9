/* A data directory's lock and files, with the one that only a store reads. Safe on job threads. */
#ifndef REPL_STORE_DIRECTORY_H
#define REPL_STORE_DIRECTORY_H

#include <librepl/store.h>

#include "log/data_dir.h"
#include "log/lock.h"

/* meta.properties */
int repl__identity_read(const repl__env *env, const char *dir, repl_identity *identity,
                        repl_error *err);

#endif
