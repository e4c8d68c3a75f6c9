/* Tail objects and the notes in them. Input: a byte that picks the parser, then a note; or the
 * length of an object's index in two bytes, and the object, which is then verified. */
#include <librepl/restore.h>
#include <stdio.h>

#include "fuzz/harness.h"
#include "log/sealed_file.h"
#include "record/build.h"
#include "tier/cluster_notes.h"
#include "tier/tail_object.h"

enum {
    OBJECT,
    CLUSTER,
    OFFSETS,
    LEDGER,
    PARSER_COUNT
};

static void verify_object(world *w, uint8_t *data, size_t length, size_t index_bytes)
{
    if (index_bytes < REPL__SEAL_BYTES || index_bytes > length)
        return;
    repl__seal(data + length - index_bytes, index_bytes);
    char path[128];
    (void)snprintf(path, sizeof path, "/tier/" REPL__TAIL_PREFIX "0/%020d-%010zu-%s", 1,
                   index_bytes, "EAAAAAAAAAAAAAAAAAAAAA");
    memfs_put(w->disk, path, data, length);
    const repl_tier_options options = {sizeof options, REPL_TIER_READ_ONLY, NULL, "/tier", NULL};
    repl_tier *tier = NULL;
    repl_restore *restore = NULL;
    REQUIRE(!repl_tier_open(w->engine, &options, &tier, ERR));
    REQUIRE(!repl_restore_open(tier, NULL, &restore, ERR));
    REQUIRE(repl_restore_run(restore, ERR) != REPL_EAGAIN);
    repl_restore_close(restore);
    repl_tier_close(tier);
    memfs_remove(w->disk, path);
}

void fuzz_input(world *w, repl__cursor in)
{
    int parser = (uint8_t)repl__take_i8(&in) % PARSER_COUNT;
    size_t index_bytes = parser == OBJECT ? (uint16_t)repl__take_i16(&in) : 0;
    repl__buffer content = {.length = repl__cursor_left(&in), .data = fuzz_copy(w, in)};
    repl__arena arena = repl__arena_on(&w->engine->env.mem);
    repl__cluster_note cluster;
    repl__offsets_note offsets;
    repl__ledger ledger;
    if (parser != OBJECT && content.length >= REPL__SEAL_BYTES)
        repl__seal(content.data, content.length);
    if (parser == OBJECT)
        verify_object(w, content.data, content.length, index_bytes);
    else if (parser == OFFSETS)
        (void)repl__offsets_note_decode(&content, &arena, &offsets, ERR);
    else if (parser == LEDGER)
        (void)repl__ledger_decode(&content, &arena, &ledger, ERR);
    else if (!repl__cluster_note_decode(&content, &arena, &cluster, ERR))
        for (size_t i = 0; i < cluster.topics.count; i++)
            REQUIRE(repl__topic_name_valid(cluster.topics.items[i].name));
    repl__arena_release(&arena);
    fuzz_free(w, content.data);
}

static void add_piece(repl__tail_draft *draft, repl__tail_series *series, repl__buffer *content)
{
    const repl__tail_piece like = {.series = series, .end = series->kind == REPL__PIECE_BATCHES};
    REQUIRE(!repl__draft_add(draft, &like, content->data, content->length, ERR));
    repl__buffer_clear(content);
}

static void seed_with(repl__buffer *seed, int parser, const repl__buffer *content)
{
    repl__put_i8(seed, (int8_t)parser);
    repl__put(seed, content->data, content->length);
    fuzz_seed(seed);
}

void fuzz_make_seeds(world *w)
{
    const repl_uuid id = {{1, 2, 3}};
    repl__tail_series batches = {.name = {sizeof batches.name, 0, id, "topic"}};
    repl__tail_series notes[] = {
        {.kind = REPL__NOTE_CLUSTER}, {.kind = REPL__NOTE_OFFSETS}, {.kind = REPL__NOTE_LEDGER}};
    repl__noted_config config = {repl__span_of("cleanup.policy"), repl__span_of("compact")};
    repl__noted_topic topic = {
        .name = repl__span_of("topic"), .id = id, .partition_count = 2, .configs = {&config, 1}};
    repl__noted_offset offset = {.group = repl__span_of("group"), .topic_id = id, .offset = 1};
    repl__buffer seed = fuzz_buffer(w);
    repl__buffer content = fuzz_buffer(w);
    repl__tail_draft draft = {.body = fuzz_buffer(w)};

    repl__build build = repl__build_on(&content);
    repl__build_add(&build, w->wall_ms, NULL, 0, "value", 5);
    REQUIRE(!repl__build_finish(&build, NULL, ERR));
    add_piece(&draft, &batches, &content);
    REQUIRE(
        !repl__cluster_note_encode(&(repl__cluster_note){.topics = {&topic, 1}}, &content, ERR));
    seed_with(&seed, CLUSTER, &content);
    add_piece(&draft, &notes[0], &content);
    REQUIRE(!repl__offsets_note_encode(&(repl__offsets_note){{&offset, 1}}, &content, ERR));
    seed_with(&seed, OFFSETS, &content);
    add_piece(&draft, &notes[1], &content);
    repl__ledger_entry entry = {.topic_id = id, .end = 1};
    REQUIRE(!repl__ledger_encode(&(repl__ledger){.entries = {&entry, 1}}, &content, ERR));
    seed_with(&seed, LEDGER, &content);
    add_piece(&draft, &notes[2], &content);
    REQUIRE(!repl__draft_finish(&draft, w->engine, 0, ERR));
    repl__put_i16(&content, (int16_t)draft.tail->index_bytes);
    repl__put(&content, draft.body.data, draft.body.length);
    seed_with(&seed, OBJECT, &content);
    repl__draft_release(&draft);
    repl__buffer_release(&content);
}
