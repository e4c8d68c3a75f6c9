/* Tells the fields of a coordinator's record, from the layouts that the coordinators read it by. */
#include <librepl/dump.h>

#include "base/engine.h"
#include "protocol/fields.h"
#include "protocol/group_records.h"
#include "protocol/txn_coordinator.h"

typedef struct visitor {
    repl_dump_field_fn visit;
    void *user;
} visitor;

static void tell(const visitor *self, repl_dump_field field)
{
    field.size = sizeof field;
    self->visit(self->user, &field);
}

static void tell_text(const visitor *self, const char *name, const char *text)
{
    tell(self, (repl_dump_field){.kind = REPL_FIELD_TEXT,
                                 .name = name,
                                 .data = (const uint8_t *)text,
                                 .length = strlen(text)});
}

static void tell_struct(const visitor *self, const char *name, const repl__layout *layout,
                        repl__format format, const uint8_t *value);

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as a layout nests. */
static void tell_item(const visitor *self, const char *name, const repl__field *field,
                      repl__format format, const uint8_t *item)
{
    if (field->kind == REPL__FIELD_STRUCT) {
        tell_struct(self, name, field->layout, format, item);
    } else if (field->kind == REPL__FIELD_UUID) {
        char text[REPL_UUID_TEXT_SIZE];
        repl_uuid_format((const repl_uuid *)(const void *)item, text);
        tell_text(self, name, text);
    } else if (repl__fixed_bytes(field->kind)) {
        tell(self, (repl_dump_field){.kind = REPL_FIELD_NUMBER,
                                     .name = name,
                                     .number = repl__number_at(field->kind, item)});
    } else {
        repl__sequence run = repl__sequence_at(item);
        uint32_t kind = field->kind == REPL__FIELD_STRING ? REPL_FIELD_TEXT : REPL_FIELD_BYTES;
        tell(self, (repl_dump_field){.kind = run.data ? kind : REPL_FIELD_NULL,
                                     .name = name,
                                     .data = run.data,
                                     .length = run.count});
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void tell_array(const visitor *self, const repl__field *field, repl__format format,
                       repl__sequence items)
{
    if (!items.data && (field->is_optional || repl__field_nullable(field, format))) {
        tell(self, (repl_dump_field){.kind = REPL_FIELD_NULL, .name = field->name});
    } else if (field->is_optional) {
        tell_item(self, field->name, field, format, items.data);
    } else {
        tell(self, (repl_dump_field){.kind = REPL_FIELD_LIST, .name = field->name});
        for (size_t i = 0; items.data && i < items.count; i++)
            tell_item(self, NULL, field, format,
                      (const uint8_t *)items.data + i * repl__item_bytes(field));
        tell(self, (repl_dump_field){.kind = REPL_FIELD_LIST_END});
    }
}

static bool is_known_txn_state(const repl__layout *layout, const repl__field *field,
                               const uint8_t *member)
{
    return layout == repl__txn_schema.value && field->offset == offsetof(repl__txn_value, state) &&
           *member < REPL__TXN_STATES;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void tell_struct(const visitor *self, const char *name, const repl__layout *layout,
                        repl__format format, const uint8_t *value)
{
    tell(self, (repl_dump_field){.kind = REPL_FIELD_STRUCT, .name = name});
    for (size_t i = 0; i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        const uint8_t *member = value + field->offset;
        if (!repl__field_in(field, format))
            continue;
        if (is_known_txn_state(layout, field, member))
            tell_text(self, field->name, repl__txn_state_names[*member]);
        else if (field->is_array)
            tell_array(self, field, format, repl__sequence_at(member));
        else
            tell_item(self, field->name, field, format, member);
    }
    tell(self, (repl_dump_field){.kind = REPL_FIELD_STRUCT_END});
}

static void tell_record(const visitor *self, const repl__keyed_record *read,
                        const repl__record *raw)
{
    const repl__record_schema *schema = read->schema;
    tell_text(self, "type", schema->name);
    tell_struct(self, "key", schema->key, (repl__format){0}, read->key);
    if (!read->value) {
        tell(self, (repl_dump_field){.kind = raw->value ? REPL_FIELD_BYTES : REPL_FIELD_NULL,
                                     .name = "value",
                                     .data = raw->value,
                                     .length = raw->value_length});
        return;
    }
    tell(self,
         (repl_dump_field){.kind = REPL_FIELD_NUMBER, .name = "version", .number = read->version});
    tell_struct(self, "value", schema->value,
                (repl__format){read->version, read->version >= schema->flexible_since},
                read->value);
}

int repl_dump_decode(repl_engine *engine, const char *topic, const repl_record *record,
                     repl_dump_field_fn visit, void *user, repl_error *err)
{
    if (!engine || !topic || !record || !visit)
        return repl__fail(err, REPL_EINVAL, "engine, topic, record and visit must not be NULL");
    const repl__record_schema *const *schemas =
        !strcmp(topic, "__consumer_offsets")    ? repl__group_schemas
        : !strcmp(topic, "__transaction_state") ? repl__txn_schemas
                                                : NULL;
    if (!schemas)
        return repl__fail(err, REPL_EINVAL, "%s is not a coordinator's topic", topic);
    repl__record raw = {.key = record->key,
                        .key_length = record->key ? record->key_length : 0,
                        .value = record->value,
                        .value_length = record->value ? record->value_length : 0};
    repl__arena arena = repl__arena_on(&engine->env.mem);
    repl__keyed_record read;
    int rc = repl__keyed_record_read(schemas, &raw, &arena, &read, err);
    if (!rc && !read.schema)
        rc = repl__fail(err, REPL_EUNSUPPORTED, "the key is of an unknown type");
    if (!rc)
        tell_record(&(visitor){visit, user}, &read, &raw);
    repl__arena_release(&arena);
    return rc;
}
