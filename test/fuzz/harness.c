#include "fuzz/harness.h"

#include <stdio.h>
#include <stdlib.h>

#include "record/batch.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

repl_error fuzz_error = {.size = sizeof fuzz_error};
static const char *seed_dir;

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\nlatest error: %s\n", file, line, condition,
            fuzz_error.message);
    abort();
}

world *fuzz_world(void)
{
    world *w = world_new(1, 0);
    REQUIRE(!repl_engine_set(w->engine, "repl.max.decompressed.batch.bytes", "262144", ERR));
    return w;
}

repl__buffer fuzz_buffer(const world *w)
{
    return repl__buffer_on(&w->engine->env.mem);
}

uint8_t *fuzz_copy(const world *w, repl__cursor in)
{
    uint8_t *copy = repl__alloc(&w->engine->env.mem, repl__cursor_left(&in));
    REQUIRE(copy);
    return memcpy(copy, in.at, repl__cursor_left(&in));
}

void fuzz_free(const world *w, void *block)
{
    repl__free(&w->engine->env.mem, block);
}

bool fuzz_same(const repl__buffer *a, const repl__buffer *b)
{
    return a->length == b->length && (!a->length || memcmp(a->data, b->data, a->length) == 0);
}

void fuzz_seal_batches(uint8_t *data, size_t length)
{
    size_t size;
    for (; repl__batch_frame(data, length, &size) == REPL__BATCH_GOOD; data += size, length -= size)
        repl__batch_seal(data);
}

void fuzz_seal_embedded_batches(uint8_t *data, size_t length)
{
    size_t size;
    for (size_t at = 0; at < length; at++) {
        if (repl__batch_frame(data + at, length - at, &size) == REPL__BATCH_GOOD &&
            repl__batch_is_v2(data + at))
            repl__batch_seal(data + at);
    }
}

void fuzz_drain(repl_output *output, repl__buffer *bytes)
{
    size_t length = (size_t)repl_output_pending(output);
    size_t copied = 0;
    if (length)
        REQUIRE(
            !repl_output_copy(output, repl__buffer_extend(bytes, length), length, &copied, ERR));
    REQUIRE(copied == length);
}

void fuzz_seed(repl__buffer *seed)
{
    static int count;
    char path[REPL__PATH_BYTES];
    snprintf(path, sizeof path, "%s/seed-%d", seed_dir, count++);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && !seed->failed);
    REQUIRE(fwrite(seed->data, 1, seed->length, file) == seed->length && fclose(file) == 0);
    repl__buffer_release(seed);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    seed_dir = getenv("FUZZ_WRITE_SEEDS");
    if (!seed_dir)
        return 0;
    world *w = fuzz_world();
    fuzz_make_seeds(w);
    world_free(w);
    exit(0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    world *w = fuzz_world();
    fuzz_input(w, repl__cursor_over(data, length));
    world_free(w);
    return 0;
}
