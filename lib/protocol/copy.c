#include "protocol/copy.h"

#include "protocol/fields.h"

/* With no block it only measures, and changes nothing. */
typedef struct copier {
    uint8_t *block;
    size_t used;
} copier;

static size_t aligned(size_t bytes)
{
    return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t) * sizeof(int64_t);
}

static void copy_struct(copier *to, const repl__layout *layout, uint8_t *value);

static void copy_member(copier *to, const repl__field *field, bool is_array, uint8_t *member)
{
    if (!is_array && field->kind == REPL__FIELD_STRUCT) {
        copy_struct(to, field->layout, member);
        return;
    }
    if (!is_array && repl__fixed_bytes(field->kind))
        return;
    size_t item_bytes = is_array ? repl__item_bytes(field) : 1;
    size_t count = repl__sequence_at(member).count;
    uint8_t *items = NULL;
    memcpy((void *)&items, member, sizeof items);
    if (!items)
        return;
    if (to->block) {
        items = memcpy(to->block + to->used, items, count * item_bytes);
        memcpy(member, (const void *)&items, sizeof items);
    }
    to->used += aligned(count * item_bytes);
    for (size_t i = 0; is_array && !repl__fixed_bytes(field->kind) && i < count; i++)
        copy_member(to, field, false, items + i * item_bytes);
}

static void copy_struct(copier *to, const repl__layout *layout, uint8_t *value)
{
    for (const repl__field *f = layout->fields; f < layout->fields + layout->field_count; f++)
        copy_member(to, f, f->is_array, value + f->offset);
}

void *repl__codec_clone(const repl_allocator *mem, const repl__layout *layout, const void *value)
{
    size_t head = aligned(layout->struct_bytes);
    copier measure = {NULL, head};
    uint8_t *source = NULL;
    memcpy((void *)&source, (const void *)&value, sizeof source); /* Measuring only reads. */
    copy_struct(&measure, layout, source);
    uint8_t *block = repl__alloc(mem, measure.used);
    if (block)
        copy_struct(&(copier){block, head}, layout, memcpy(block, value, layout->struct_bytes));
    return block;
}

bool repl__codec_keep(repl__arena *arena, const repl__layout *layout, void *value)
{
    copier measure = {0};
    copy_struct(&measure, layout, value);
    uint8_t *block = repl__arena_alloc(arena, measure.used, 1);
    if (block)
        copy_struct(&(copier){block, 0}, layout, value);
    else
        repl__codec_init(layout, value);
    return block != NULL;
}

static bool members_equal(const repl__field *field, bool is_array, const uint8_t *a,
                          const uint8_t *b)
{
    if (!is_array && field->kind == REPL__FIELD_STRUCT)
        return repl__codec_equal(field->layout, a, b);
    if (!is_array && repl__fixed_bytes(field->kind))
        return !memcmp(a, b, repl__fixed_bytes(field->kind));
    repl__sequence x = repl__sequence_at(a);
    repl__sequence y = repl__sequence_at(b);
    if (x.count != y.count || (field->nullable && !x.data != !y.data))
        return false;
    if (!is_array)
        return !x.data || !y.data || !memcmp(x.data, y.data, x.count);
    size_t step = repl__item_bytes(field);
    for (size_t at = 0; at < x.count * step; at += step)
        if (!members_equal(field, false, (const uint8_t *)x.data + at,
                           (const uint8_t *)y.data + at))
            return false;
    return true;
}

bool repl__codec_equal(const repl__layout *layout, const void *a, const void *b)
{
    for (const repl__field *f = layout->fields; f < layout->fields + layout->field_count; f++)
        if (!members_equal(f, f->is_array, (const uint8_t *)a + f->offset,
                           (const uint8_t *)b + f->offset))
            return false;
    return true;
}
