/* Text files and names. Input: a byte that picks the parser, then the text as a file holds it. */
#include "fuzz/harness.h"
#include "log/checkpoint.h"
#include "log/epochs.h"
#include "log/names.h"
#include "net/address.h"

static void parse_properties(world *w, repl__span text)
{
    memfs_put(w->disk, "/properties", text.data, text.length);
    repl_engine_load_properties(w->engine, "/properties", ERR);
    repl_listener listener = {.size = sizeof listener};
    for (size_t i = 0; !repl_engine_listener_at(w->engine, i, &listener, ERR); i++)
        REQUIRE(listener.name[0] && listener.protocol <= REPL_PROTOCOL_SASL_SSL);
}

static void parse_offsets(world *w, repl__span text)
{
    (void)w;
    repl__checkpoint_reader reader;
    repl__offset_entry entry;
    int rc = repl__checkpoint_start(&reader, text, ERR);
    while (!rc)
        rc = repl__checkpoint_next_offset(&reader, &entry, ERR);
    REQUIRE(rc == REPL_EEND || rc == REPL_ECORRUPT);
}

static void parse_epochs(world *w, repl__span text)
{
    const repl_allocator *mem = &w->engine->env.mem;
    repl__epochs first = {0};
    repl__epochs second = {0};
    repl__buffer written = fuzz_buffer(w);
    if (!repl__epochs_parse(&first, mem, text, ERR)) {
        repl__epochs_format(&first, &written);
        REQUIRE(!repl__epochs_parse(&second, mem, repl__text_of(&written), ERR));
        REQUIRE(repl__epochs_equal(&first, &second));
    }
    repl__buffer_release(&written);
    repl__epochs_release(&first, mem);
    repl__epochs_release(&second, mem);
}

static void parse_topic_id(world *w, repl__span text)
{
    (void)w;
    repl_uuid id;
    int rc = repl__partition_metadata_parse(text, &id, ERR);
    REQUIRE(!rc || rc == REPL_ECORRUPT);
}

static void parse_name(world *w, repl__span text)
{
    char *name = repl__strndup(&w->engine->env.mem, text.data, text.length);
    char path[REPL__PATH_BYTES];
    repl__segment_name segment;
    if (repl__segment_name_parse(name, &segment))
        REQUIRE(!repl__segment_path(path, "/d", segment.base_offset, segment.part, segment.stage,
                                    ERR) &&
                strcmp(repl__path_name(path), name) == 0);
    repl__partition_name partition;
    if (repl__partition_name_parse(name, &partition))
        REQUIRE(partition.partition >= 0 && partition.topic.length > 0);
    repl__name_stops_kafka(name);
    repl_uuid id;
    repl_uuid_parse(name, &id, ERR);
    repl__address address;
    uint8_t bytes[16];
    if (!repl__address_parse(text, &address, ERR))
        REQUIRE(repl__address_bytes(address.host, bytes) <= sizeof bytes);
    fuzz_free(w, name);
}

enum {
    PROPERTIES,
    OFFSETS,
    EPOCHS,
    TOPIC_ID,
    NAME,
    PARSER_COUNT
};

static void (*const parsers[PARSER_COUNT])(world *, repl__span) = {
    parse_properties, parse_offsets, parse_epochs, parse_topic_id, parse_name};

void fuzz_input(world *w, repl__cursor in)
{
    size_t parser = (uint8_t)repl__take_i8(&in) % PARSER_COUNT;
    repl__buffer text = fuzz_buffer(w);
    repl__put(&text, in.at, repl__cursor_left(&in));
    if (!repl__text_normalize(&text, ERR)) {
        uint8_t *exact = fuzz_copy(w, repl__cursor_over(text.data, text.length));
        parsers[parser](w, (repl__span){(char *)exact, text.length});
        fuzz_free(w, exact);
    }
    repl__buffer_release(&text);
}

void fuzz_make_seeds(world *w)
{
    repl__buffer seed = fuzz_buffer(w);
    for (int id = 0; id < REPL__SETTING_COUNT; id++) {
        const repl__setting_row *row = repl__setting_row_of((repl__setting_id)id);
        repl__put_format(&seed, "%c# \\u00e9\r\n%s = \\\n %s\n", PROPERTIES, row->name,
                         repl__setting_default(row));
        fuzz_seed(&seed);
    }
    repl__put_i8(&seed, OFFSETS);
    repl__checkpoint_put_header(&seed, 1);
    repl__checkpoint_put_offset(&seed, &(repl__offset_entry){repl__span_of("topic"), 1, 20});
    fuzz_seed(&seed);
    repl__put_i8(&seed, EPOCHS);
    repl__epochs_format(&(repl__epochs){(repl__epoch_entry[]){{0, 0}, {3, 9}}, .count = 2}, &seed);
    fuzz_seed(&seed);
    repl__put_i8(&seed, TOPIC_ID);
    repl__partition_metadata_format(&(repl_uuid){{1, 2, 3}}, &seed);
    fuzz_seed(&seed);
    const char *names[] = {"00000000000000000007.timeindex.swap", "[::ffff:127.0.0.1]:9092",
                           "a.b-12.0123456789abcdef0123456789abcdef-delete"};
    for (size_t i = 0; i < REPL__COUNT(names); i++) {
        repl__put_format(&seed, "%c%s", NAME, names[i]);
        fuzz_seed(&seed);
    }
}
