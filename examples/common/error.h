/* For the programs' own failures, which travel in a repl_error as the library's do. */
#ifndef EXAMPLES_COMMON_ERROR_H
#define EXAMPLES_COMMON_ERROR_H

#include <librepl/env.h>

#include "common/text.h"

/* err may be NULL. */
void fill_error(repl_error *err, int code, const char *format, ...) TEXT_PRINTF(3, 4);

/* Yields code. It is a macro so that analyzers can see that the result is not 0. */
#define set_error(err, code, ...) (fill_error(err, code, __VA_ARGS__), (code))

#endif
