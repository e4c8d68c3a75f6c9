#include "base/buffer.h"
#include "base/engine.h"
#include "base/table.h"
#include "support/test.h"
#include "support/world.h"

TEST(varints_match_known_bytes)
{
    static const uint8_t known[] = {0x00, 0x01, 0x02, 0x7f, 0x80, 0x01, 0xff,
                                    0xff, 0xff, 0xff, 0x0f, 0xfe, 0xff, 0xff,
                                    0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01};
    static const int64_t values[] = {0, -1, 1, -64, 64, INT32_MIN, INT64_MAX};
    world *w = world_new(1, 0);
    repl__buffer out = repl__buffer_on(&w->engine->env.mem);
    repl__cursor in = repl__cursor_over(known, sizeof known);
    for (size_t i = 0; i < REPL__COUNT(values); i++) {
        repl__put_uvarint(&out, repl__zigzag(values[i]));
        ck_assert_int_eq(repl__take_varlong(&in), values[i]);
    }
    ck_assert_uint_eq(out.length, sizeof known);
    ck_assert_mem_eq(out.data, known, sizeof known);
    repl__buffer_release(&out);
    world_free(w);
}

TEST(cursor_fails_for_good_on_cut_or_overlong_input)
{
    repl__cursor in = repl__cursor_over("\x80\x80\x80\x80\x80\x01", 6);
    ck_assert(repl__take_varint(&in) == 0 && in.failed);
    in = repl__cursor_over("\x01\x02\x03", 3);
    ck_assert(repl__take_i32(&in) == 0 && repl__take_i8(&in) == 0 && in.failed);
}

TEST(buffer_stays_failed_until_cleared)
{
    world *w = world_new(1, 0);
    repl__buffer text = repl__buffer_on(&w->engine->env.mem);
    repl__put_format(&text, "%s", "kept");
    w->fail_allocation = w->allocations + 1;
    repl__put_format(&text, "%200d", 1);
    repl__put_i8(&text, 1);
    ck_assert(text.failed && text.length == 4);
    repl__buffer_clear(&text);
    repl__put_format(&text, "%200d", 1);
    ck_assert(!text.failed && text.length == 200 && text.data[199] == '1' && !text.data[200]);
    repl__buffer_release(&text);
    world_free(w);
}

TEST_LOOP(table_finds_what_it_holds_even_when_it_cannot_grow, 2)
{
    world *w = world_new(1, 0);
    const repl_allocator *mem = &w->engine->env.mem;
    repl__table table = {0};
    repl__table_node nodes[500];
    w->keep_failing = true;
    w->fail_allocation = _i ? w->allocations + 2 : 0;
    for (size_t i = 0; i < REPL__COUNT(nodes); i++)
        OK(repl__table_insert(&table, mem, &nodes[i], repl__hash_number(7, i / 2)));
    REPL__TABLE_EACH (node, &table)
        if ((node - nodes) % 4 == 0)
            repl__table_remove(&table, node);
    for (size_t key = 0; key < REPL__COUNT(nodes) / 2; key++) {
        size_t found = 0;
        for (repl__table_node *node = repl__table_find(&table, repl__hash_number(7, key)); node;
             node = repl__table_find_next(node))
            found++;
        ck_assert_uint_eq(found, 1 + key % 2);
    }
    repl__table_release(&table, mem);
    world_free(w);
}

static int compare_first_byte(const void *a, const void *b)
{
    return memcmp(a, b, 1);
}

TEST_LOOP(sort_moves_whole_items, 40)
{
    uint8_t items[40][11];
    size_t count = (size_t)_i;
    for (size_t i = 0; i < count; i++)
        memset(items[i], (int)(i * 41 % count), sizeof items[i]);
    repl__sort(items, count, sizeof items[0], compare_first_byte);
    for (size_t i = 0; i < count; i++)
        ck_assert(items[i][0] == i && items[i][10] == i);
}
