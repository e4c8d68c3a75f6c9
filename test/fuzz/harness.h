/* What a fuzz target defines, and what it may use. Each input gets a new engine on an in-memory
 * disk, and must leave no memory or file behind. */
#ifndef TEST_FUZZ_HARNESS_H
#define TEST_FUZZ_HARNESS_H

#include <librepl/repl.h>

#include "base/engine.h"
#include "base/text.h"
#include "support/world.h"

void fuzz_input(world *w, repl__cursor in);
/* Calls fuzz_seed for each input that the search should start from. */
void fuzz_make_seeds(world *w);

/* Saves the buffer as a seed, and empties it. */
void fuzz_seed(repl__buffer *seed);

extern repl_error fuzz_error;
#define ERR (&fuzz_error)
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

world *fuzz_world(void);
repl__buffer fuzz_buffer(const world *w);
/* The rest of the input in a block of its exact size, so that a read past it is caught. */
uint8_t *fuzz_copy(const world *w, repl__cursor in);
void fuzz_free(const world *w, void *block);
bool fuzz_same(const repl__buffer *a, const repl__buffer *b);
/* Gives each whole batch at the start of data a matching CRC. */
void fuzz_seal_batches(uint8_t *data, size_t length);
/* The same for magic 2 batches that lie anywhere in a message. */
void fuzz_seal_embedded_batches(uint8_t *data, size_t length);
/* Moves all of the output's bytes to the end of the buffer. */
void fuzz_drain(repl_output *output, repl__buffer *bytes);

#endif
