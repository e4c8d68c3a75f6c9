/* Codec framing. Input: a byte for codec and magic, then data to decompress and to compress. */
#include "fuzz/samples.h"
#include "record/codec.h"

void fuzz_input(world *w, repl__cursor in)
{
    uint8_t options = (uint8_t)repl__take_i8(&in);
    int codec = 1 + (options & 3);
    repl__codecs *codecs = repl__engine_codecs(w->engine);
    size_t length = repl__cursor_left(&in);
    if (!repl__decompress(codecs, codec, options & 4 ? 0 : 2, in.at, length, ERR))
        REQUIRE(codecs->plain.length <= codecs->most_bytes);
    if (!(options & 8) || !repl_codec_available(codec))
        return;
    repl__buffer packed = fuzz_buffer(w);
    REQUIRE(!repl__compress(codecs, codec, options >> 6, in.at, length, &packed, ERR));
    REQUIRE(!repl__decompress(codecs, codec, 2, packed.data, packed.length, ERR));
    REQUIRE(fuzz_same(&codecs->plain, &(repl__buffer){.data = (uint8_t *)in.at, .length = length}));
    repl__buffer_release(&packed);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer plain = fuzz_buffer(w);
    repl__buffer seed = fuzz_buffer(w);
    sample_batch(w, REPL_CODEC_NONE, -1, &plain);
    for (int codec = REPL_CODEC_GZIP; codec <= REPL_CODEC_ZSTD; codec++) {
        if (!repl_codec_available(codec))
            continue;
        repl__put_i8(&seed, (int8_t)(codec - 1));
        REQUIRE(!repl__compress(repl__engine_codecs(w->engine), codec, 0, plain.data, plain.length,
                                &seed, ERR));
        fuzz_seed(&seed);
    }
    repl__buffer_release(&plain);
}
