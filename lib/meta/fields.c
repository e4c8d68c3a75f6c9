#include "meta/fields.h"

#define ALIGNMENT 8

repl__run repl__run_load(const void *member)
{
    repl__run run;
    memcpy(&run, member, sizeof run);
    return run;
}

void repl__run_store(void *member, repl__run run)
{
    memcpy(member, &run, sizeof run);
}

size_t repl__field_item_bytes(const repl__field *field)
{
    switch (field->kind) {
    case REPL__FIELD_BOOL:
    case REPL__FIELD_I8:
        return 1;
    case REPL__FIELD_I16:
        return 2;
    case REPL__FIELD_I32:
        return 4;
    case REPL__FIELD_I64:
    case REPL__FIELD_F64:
        return 8;
    case REPL__FIELD_UUID:
        return sizeof(repl_uuid);
    case REPL__FIELD_STRUCT:
        return field->layout->struct_bytes;
    default:
        return sizeof(repl__run);
    }
}

static bool holds_bytes(const repl__field *field)
{
    return field->kind == REPL__FIELD_STRING || field->kind == REPL__FIELD_BYTES;
}

/* One walk both measures and copies: without a start, it only counts. */
typedef struct storage {
    uint8_t *start;
    size_t used;
} storage;

/* Every copy is followed by a NUL. */
static void *store(storage *room, const void *data, size_t length)
{
    uint8_t *copy = room->start ? room->start + room->used : NULL;
    room->used += (length + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
    if (!copy)
        return (void *)data;
    if (data)
        memcpy(copy, data, length);
    copy[length] = 0;
    return copy;
}

static repl__run store_run(storage *room, void *member, size_t item_bytes, bool nullable)
{
    repl__run run = repl__run_load(member);
    if (!run.items && nullable)
        return (repl__run){0};
    run.items = store(room, run.items, run.count * item_bytes);
    if (room->start)
        repl__run_store(member, run);
    return run;
}

static void store_contents(storage *room, const repl__layout *layout, uint8_t *body)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        size_t item_bytes = repl__field_item_bytes(field);
        repl__run run = {body + field->offset, 1};
        if (field->is_array)
            run = store_run(room, run.items, item_bytes, field->nullable);
        for (size_t k = 0; k < run.count; k++) {
            uint8_t *item = (uint8_t *)run.items + k * item_bytes;
            if (field->kind == REPL__FIELD_STRUCT)
                store_contents(room, field->layout, item);
            else if (holds_bytes(field))
                store_run(room, item, 1, field->nullable && !field->is_array);
        }
    }
}

repl_meta_record *repl__meta_record_clone(const repl_allocator *mem, const repl_meta_record *record,
                                          size_t head_bytes)
{
    const repl__layout *layout = &repl__meta_schema_of(record->kind)->layout;
    size_t body_at = (head_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    storage room = {.used = body_at};
    store_contents(&room, layout, store(&room, record->body, layout->struct_bytes));
    repl_meta_record *copy = repl__alloc(mem, room.used);
    if (!copy)
        return NULL;
    repl__shared_init(&copy->shared);
    copy->kind = record->kind;
    copy->version = record->version;
    room = (storage){(uint8_t *)copy, body_at};
    copy->body = store(&room, record->body, layout->struct_bytes);
    store_contents(&room, layout, copy->body);
    return copy;
}

static bool runs_alike(const repl__field *field, repl__run a, repl__run b)
{
    return a.count == b.count && (!field->nullable || !a.items == !b.items);
}

static bool bodies_equal(const repl__layout *layout, const uint8_t *a, const uint8_t *b);

static bool items_equal(const repl__field *field, const uint8_t *a, const uint8_t *b)
{
    if (field->kind == REPL__FIELD_STRUCT)
        return bodies_equal(field->layout, a, b);
    if (!holds_bytes(field))
        return memcmp(a, b, repl__field_item_bytes(field)) == 0;
    repl__run left = repl__run_load(a);
    repl__run right = repl__run_load(b);
    return runs_alike(field, left, right) &&
           (!left.count || memcmp(left.items, right.items, left.count) == 0);
}

static bool bodies_equal(const repl__layout *layout, const uint8_t *a, const uint8_t *b)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        repl__run left = {(void *)(a + field->offset), 1};
        repl__run right = {(void *)(b + field->offset), 1};
        if (field->is_array) {
            left = repl__run_load(left.items);
            right = repl__run_load(right.items);
        }
        if (!runs_alike(field, left, right))
            return false;
        size_t item_bytes = repl__field_item_bytes(field);
        for (size_t at = 0; at < left.count * item_bytes; at += item_bytes)
            if (!items_equal(field, (uint8_t *)left.items + at, (uint8_t *)right.items + at))
                return false;
    }
    return true;
}

bool repl__meta_record_equal(const repl_meta_record *a, const repl_meta_record *b)
{
    return bodies_equal(&repl__meta_schema_of(a->kind)->layout, a->body, b->body);
}

int repl__span_order(repl__span a, repl__span b)
{
    if (!a.data || !b.data)
        return !b.data - !a.data;
    return repl__span_compare(a, b);
}
