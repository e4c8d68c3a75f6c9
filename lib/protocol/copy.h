/* Deep copies and comparisons of any struct that has a layout. A null stays a null. */
#ifndef REPL_PROTOCOL_COPY_H
#define REPL_PROTOCOL_COPY_H

#include "protocol/codec.h"

/* The struct and all that it points at, in one allocation; or NULL. */
void *repl__codec_clone(const repl_allocator *mem, const repl__layout *layout, const void *value);
/* Makes the struct point at copies in the arena. If that is full, the struct is reset. */
bool repl__codec_keep(repl__arena *arena, const repl__layout *layout, void *value);
bool repl__codec_equal(const repl__layout *layout, const void *a, const void *b);

#endif
