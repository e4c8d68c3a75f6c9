/* The built-in object store: each key is a file under one directory, and each request a job. */
#ifndef REPL_TIER_DIRECTORY_H
#define REPL_TIER_DIRECTORY_H

#include "tier/transfer.h"

typedef struct repl__directory_store {
    repl_engine *engine;
    char *root;
    bool read_only;
    bool in_use; /* It has had an owner, so it must have the folder of librepl's own objects. */
} repl__directory_store;

/* The store must outlive every request. */
repl_tier_hooks repl__directory_hooks(repl__directory_store *store);

#endif
