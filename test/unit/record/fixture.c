#include "fixture.h"

#include <stdio.h>

#include "base/engine.h"

fixture fixture_new(void)
{
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    return (fixture){w, repl__codecs_on(mem), repl__buffer_on(mem), repl__buffer_on(mem)};
}

void fixture_free(fixture *f)
{
    repl__codecs_release(&f->codecs);
    repl__buffer_release(&f->bytes);
    repl__buffer_release(&f->out);
    world_free(f->world);
}

uint8_t *add_batch(fixture *f, int codec, int64_t base_offset, int count)
{
    repl__build build = repl__build_on(&f->bytes);
    build.codec = codec;
    build.base_offset = base_offset;
    for (int i = 0; i < count; i++) {
        char key[16];
        char value[24];
        snprintf(key, sizeof key, "k%d", i);
        snprintf(value, sizeof value, "value %d", i);
        repl__build_add(&build, SOME_TIME + i, key, strlen(key), value, strlen(value));
    }
    OK(repl__build_finish(&build, &f->codecs, ERR));
    return f->bytes.data + build.start;
}

void expect_bytes(const uint8_t *data, size_t length, const char *text)
{
    ck_assert_int_eq(data != NULL, text != NULL);
    ck_assert_uint_eq(length, text ? strlen(text) : 0);
    if (data && text)
        ck_assert_mem_eq(data, text, length);
}

int walk_all(fixture *f, const uint8_t *batch)
{
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, &f->codecs, batch, ERR);
    while (!rc)
        rc = repl__walk_next(&walk, &record, ERR);
    return rc == REPL_EEND ? 0 : rc;
}
