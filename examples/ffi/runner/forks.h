/* Keeps the child of a fork from holding its parent's directories. */
#ifndef LIBREPL_FFI_FORKS_H
#define LIBREPL_FFI_FORKS_H

#include <librepl/env.h>

/* The default file hooks, but a lock ends with its close, and no child inherits it. */
const repl_fs *repl__forks_fs(void);
/* How many forks lie between the first call of repl__forks_fs and this process. */
unsigned repl__forks_depth(void);

#endif
