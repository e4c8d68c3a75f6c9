/* Producer state. Whatever state a snapshot and batches lead to must survive a snapshot of its own.
 * Input: the snapshot's length in two bytes, the snapshot, then batches. */
#include "fuzz/samples.h"
#include "log/producer_snapshot.h"
#include "log/sealed_file.h"
#include "record/control.h"

static void replay(repl__producers *producers, const uint8_t *data, size_t length)
{
    size_t size;
    for (; repl__batch_check(data, length, &size) == REPL__BATCH_GOOD;
         data += size, length -= size) {
        const repl__producer_batch *duplicate;
        repl__abort aborted;
        repl__producers_check(producers, data, 0, &duplicate, ERR);
        if (repl__producers_replay(producers, data, &aborted, ERR))
            return;
    }
}

void fuzz_input(world *w, repl__cursor in)
{
    size_t length = (uint16_t)repl__take_i16(&in);
    const uint8_t *given = repl__take(&in, length);
    if (!given || length < REPL__SEAL_BYTES)
        return;
    uint8_t *snapshot = fuzz_copy(w, repl__cursor_over(given, length));
    uint8_t *batches = fuzz_copy(w, in);
    repl__seal(snapshot, length);
    fuzz_seal_batches(batches, repl__cursor_left(&in));
    repl__producers producers = repl__producers_on(&w->engine->env.mem, 1);
    repl__buffer written = fuzz_buffer(w);
    if (!repl__producer_snapshot_parse(&producers, snapshot, length, ERR)) {
        replay(&producers, batches, repl__cursor_left(&in));
        repl__producers_expire(&producers, w->wall_ms, 1000);
        size_t count = producers.count;
        repl__producer_snapshot_format(&producers, true, &written);
        REQUIRE(!repl__producer_snapshot_parse(&producers, written.data, written.length, ERR));
        REQUIRE(producers.count == count);
    }
    repl__buffer_release(&written);
    repl__producers_release(&producers);
    fuzz_free(w, snapshot);
    fuzz_free(w, batches);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    repl__producers producers = repl__producers_on(&w->engine->env.mem, 1);
    sample_batch(w, REPL_CODEC_NONE, 7, &seed);
    replay(&producers, seed.data, seed.length);
    repl__buffer_clear(&seed);
    repl__put_i16(&seed, 0);
    repl__producer_snapshot_format(&producers, false, &seed);
    repl__store_i16(seed.data, (int16_t)(seed.length - 2));
    size_t batch_at = seed.length;
    sample_batch(w, REPL_CODEC_NONE, 8, &seed);
    repl__batch_stamp(seed.data + batch_at, 3, 0);
    uint8_t *marker = repl__buffer_extend(&seed, REPL__MARKER_BYTES);
    repl__marker_write(marker, 7, 0, false, 0, w->wall_ms);
    repl__batch_stamp(marker, 6, 0);
    fuzz_seed(&seed);
    repl__producers_release(&producers);
}
