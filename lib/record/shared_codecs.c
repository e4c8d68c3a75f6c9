#include "base/engine.h"
#include "base/memory.h"
#include "record/codec.h"

/* One unusual batch must not hold its memory for the engine's life. */
#define MOST_KEPT_BYTES ((size_t)16 << 20)

static void release_codecs(repl_engine *engine)
{
    repl__codecs_release(engine->codecs);
    repl__free(&engine->env.mem, engine->codecs);
}

repl__codecs *repl__engine_codecs(repl_engine *engine)
{
    repl__codecs *codecs = engine->codecs;
    if (!codecs) {
        codecs = repl__alloc(&engine->env.mem, sizeof *codecs);
        if (!codecs)
            return NULL;
        *codecs = repl__codecs_on(&engine->env.mem);
        engine->codecs = codecs;
        engine->release_codecs = release_codecs;
    }
    if (codecs->plain.capacity > MOST_KEPT_BYTES)
        repl__buffer_release(&codecs->plain);
    codecs->most_bytes = (size_t)repl__setting(engine, REPL__MAX_DECOMPRESSED_BYTES);
    return codecs;
}
