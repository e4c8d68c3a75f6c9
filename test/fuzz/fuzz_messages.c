/* Every request and response in every version. Whatever decodes must encode, and then stay the
 * same. Input: bytes for the API, the version and the direction, then the body. */
#include "fuzz/samples.h"

static int transcode(const world *w, const repl__layout *layout, repl__format format,
                     repl__cursor in, repl__buffer *out)
{
    repl__arena arena = repl__arena_on(&w->engine->env.mem);
    void *message = repl__arena_alloc(&arena, 1, layout->struct_bytes);
    int rc = repl__decode(layout, format, &in, &arena, message, ERR);
    if (!rc)
        REQUIRE(!repl__encode(layout, format, message, out, ERR));
    repl__arena_release(&arena);
    return rc;
}

void fuzz_input(world *w, repl__cursor in)
{
    const repl__api *api = sample_apis[(uint8_t)repl__take_i8(&in) % sample_api_count];
    int versions = api->max_version - api->min_version + 1;
    int version = api->min_version + (uint8_t)repl__take_i8(&in) % versions;
    const repl__layout *layout = repl__take_i8(&in) & 1 ? api->response : api->request;
    repl__format format = repl__api_format(api, (int16_t)version);
    repl__buffer first = fuzz_buffer(w);
    repl__buffer second = fuzz_buffer(w);
    if (!transcode(w, layout, format, in, &first)) {
        REQUIRE(
            !transcode(w, layout, format, repl__cursor_over(first.data, first.length), &second));
        REQUIRE(fuzz_same(&first, &second));
    }
    repl__buffer_release(&first);
    repl__buffer_release(&second);
}

void fuzz_make_seeds(world *w)
{
    repl__arena arena = repl__arena_on(&w->engine->env.mem);
    repl__buffer no_records = fuzz_buffer(w);
    repl__buffer seed = fuzz_buffer(w);
    for (size_t i = 0; i < 2 * sample_api_count; i++) {
        const repl__api *api = sample_apis[i / 2];
        const repl__layout *layout = i % 2 ? api->response : api->request;
        const void *message = sample_message(layout, &arena, &no_records);
        for (int16_t version = api->min_version; version <= api->max_version; version++) {
            repl__put_i8(&seed, (int8_t)(i / 2));
            repl__put_i8(&seed, (int8_t)(version - api->min_version));
            repl__put_i8(&seed, (int8_t)(i % 2));
            REQUIRE(!repl__encode(layout, repl__api_format(api, version), message, &seed, ERR));
            fuzz_seed(&seed);
        }
    }
    repl__arena_release(&arena);
}
