/* What a tier holds besides data: keys, commits and manifests. Input: a byte that picks the parser,
 * then the key or object. */
#include "base/crc.h"
#include "fuzz/harness.h"
#include "tier/manifest.h"

enum {
    KEY,
    COMMIT,
    MANIFEST,
    PARSER_COUNT
};

#define CRC_BYTES 4

static const repl__facts sample_facts = {.id = {{9, 8, 7}},
                                         .start = 10,
                                         .end = 20,
                                         .max_timestamp = 1700000000000,
                                         .length_bytes = 5000,
                                         .writer_epoch = 3,
                                         .first_epoch = 1,
                                         .last_epoch = 3,
                                         .has_aborts = true};

static void parse_key(const world *w, repl__cursor in)
{
    char *key = repl__strndup(&w->engine->env.mem, (const char *)in.at, repl__cursor_left(&in));
    repl__facts facts = {0};
    repl__place place = {0};
    repl__data_key_parse(key, &facts);
    repl__object marker = repl__marker_key_parse(key, &facts);
    if (repl__key_place(key, &place)) {
        /* Restoring a tier makes a directory of this name. */
        REQUIRE(repl__topic_name_valid(repl__span_of(place.name.topic)));
        char written[REPL__KEY_BYTES];
        repl__object_key(written, &place, &facts,
                         marker == REPL__OBJECT_NONE ? REPL__OBJECT_LOG : marker);
    }
    fuzz_free(w, key);
}

void fuzz_input(world *w, repl__cursor in)
{
    const repl_allocator *mem = &w->engine->env.mem;
    int parser = (uint8_t)repl__take_i8(&in) % PARSER_COUNT;
    size_t length = repl__cursor_left(&in);
    uint8_t *data = fuzz_copy(w, in);
    repl__remote_segment segment = {.facts = sample_facts};
    int rc = REPL_EEND;
    if (parser == KEY) {
        parse_key(w, in);
    } else if (parser == MANIFEST) {
        rc = repl__manifest_parse(mem, (repl__span){(char *)data, length}, &segment, ERR);
    } else if (length >= CRC_BYTES) {
        repl__store_u32(data + length - CRC_BYTES, repl__crc32c(0, data, length - CRC_BYTES));
        rc = repl__commit_parse(mem, data, length, &segment, ERR);
    }
    REQUIRE(segment.has_parts == !rc);
    repl__epochs_release(&segment.epochs, mem);
    fuzz_free(w, data);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    repl__place place = {.name = {sizeof place.name, 4, {{1, 2, 3}}, "topic"}};
    const uint32_t layouts[] = {REPL_TIER_LAYOUT_LIBREPL, REPL_TIER_LAYOUT_AIVEN,
                                REPL_TIER_LAYOUT_LOCAL};
    for (size_t i = 0; i < REPL__COUNT(layouts); i++) {
        place.layout = layouts[i];
        for (int object = REPL__OBJECT_LOG; object < REPL__OBJECT_NONE; object++) {
            char key[REPL__KEY_BYTES];
            repl__object_key(key, &place, &sample_facts, (repl__object)object);
            repl__put_format(&seed, "%c%s", KEY, key);
            fuzz_seed(&seed);
        }
    }
    repl__remote_segment segment = {
        .facts = sample_facts,
        .epochs = {(repl__epoch_entry[]){{1, 10}, {3, 15}}, .count = 2},
        .parts = {{0, 8, 1}, {8, 12, 2}, {20, 10, 3}, {30, 14, 4}, {44, 34, 5}}};
    repl__description description = {&place.name, &segment, 1, w->wall_ms};
    repl__put_i8(&seed, COMMIT);
    repl__commit_format(&description, &seed);
    fuzz_seed(&seed);
    repl__put_i8(&seed, MANIFEST);
    repl__manifest_format(&description, &seed);
    fuzz_seed(&seed);
}
