/* The records that a host owns, and access to any record's fields by path. */
#include "base/engine.h"
#include "meta/fields.h"
#include "meta/image.h"

#define MOST_TEXT_BYTES INT16_MAX

/* Storage for one field that was set after the record was made. */
typedef struct block {
    struct block *next;
    int64_t content[];
} block;

typedef struct owned_record {
    repl_meta_record record;
    repl_allocator mem;
    block *blocks;
    repl__buffer encoded;
} owned_record;

/* Where a path leads: a list, one value, or (without a field) the record itself. */
typedef struct place {
    const repl__field *field;
    uint8_t *member;
    bool is_list;
    /* Set when the path ends one past a list's last item: then field and member are the list's. */
    bool appends;
} place;

static int own(const repl_allocator *mem, const repl_meta_record *view, repl_meta_record **out,
               repl_error *err)
{
    *out = repl__meta_record_clone(mem, view, sizeof(owned_record));
    if (!*out)
        return repl__fail_memory(err);
    owned_record *owned = (owned_record *)*out;
    owned->mem = *mem;
    owned->blocks = NULL;
    owned->encoded = repl__buffer_on(&owned->mem);
    return 0;
}

int repl_meta_record_new(repl_engine *engine, int32_t kind, int32_t version, repl_meta_record **out,
                         repl_error *err)
{
    *out = NULL;
    int rc = repl__meta_schema_check(kind, version, err);
    if (rc)
        return rc;
    repl__meta_body body;
    repl__codec_init(&repl__meta_schema_of(kind)->layout, &body);
    repl_meta_record view = {.kind = (int16_t)kind, .version = (int16_t)version, .body = &body};
    return own(&engine->env.mem, &view, out, err);
}

int repl_meta_record_decode(repl_engine *engine, const void *data, size_t length,
                            repl_meta_record **out, repl_error *err)
{
    *out = NULL;
    repl__arena arena = repl__arena_on(&engine->env.mem);
    repl__meta_body body;
    repl_meta_record view = {.body = &body};
    int rc = repl__meta_decode(data, length, &arena, &view, err);
    if (!rc)
        rc = own(&engine->env.mem, &view, out, err);
    repl__arena_release(&arena);
    return rc;
}

static int own_control(const repl_allocator *mem, int32_t kind, const void *data, size_t length,
                       repl_meta_record **out, repl_error *err)
{
    *out = NULL;
    repl__arena arena = repl__arena_on(mem);
    repl__meta_body body;
    repl_meta_record view = {.body = &body};
    int rc = repl__meta_decode_control(kind, data, length, &arena, &view, err);
    if (!rc)
        rc = own(mem, &view, out, err);
    repl__arena_release(&arena);
    return rc;
}

int repl_meta_record_decode_control(repl_engine *engine, int32_t kind, const void *data,
                                    size_t length, repl_meta_record **out, repl_error *err)
{
    return own_control(&engine->env.mem, kind, data, length, out, err);
}

int repl_meta_image_voters(const repl_meta_image *image, repl_meta_record **out, repl_error *err)
{
    const repl__voters *voters = image->state.quorum.voters;
    *out = NULL;
    if (!voters)
        return repl__fail(err, REPL_ENOTFOUND, "the metadata does not list the voters");
    return own_control(&image->mem, REPL_META_VOTERS, voters->bytes, voters->length, out, err);
}

int repl_meta_record_encode(repl_meta_record *record, const uint8_t **data, size_t *length,
                            repl_error *err)
{
    repl__buffer *encoded = &((owned_record *)record)->encoded;
    repl__buffer_clear(encoded);
    int rc = repl__meta_encode(record, encoded, err);
    *data = rc ? NULL : encoded->data;
    *length = rc ? 0 : encoded->length;
    return rc;
}

void repl_meta_record_free(repl_meta_record *record)
{
    if (!record)
        return;
    owned_record *owned = (owned_record *)record;
    repl_allocator mem = owned->mem;
    while (owned->blocks) {
        block *first = owned->blocks;
        owned->blocks = first->next;
        repl__free(&mem, first);
    }
    repl__buffer_release(&owned->encoded);
    repl__free(&mem, owned);
}

int32_t repl_meta_record_kind(const repl_meta_record *record)
{
    return record->kind;
}

int32_t repl_meta_record_version(const repl_meta_record *record)
{
    return record->version;
}

static const repl__layout *layout_at(const repl_meta_record *record, const place *at)
{
    if (!at->field)
        return &repl__meta_schema_of(record->kind)->layout;
    return at->is_list ? NULL : at->field->layout;
}

static bool step_into_struct(const repl_meta_record *record, repl__span step, place *at)
{
    const repl__layout *layout = layout_at(record, at);
    int64_t position = -1;
    bool by_position = repl__parse_i64(step, &position);
    for (size_t i = 0; layout && i < layout->field_count; i++) {
        const repl__field *field = &layout->fields[i];
        if (field->since > record->version)
            continue;
        if (by_position ? position-- == 0 : repl__span_is(step, field->name)) {
            *at = (place){field, at->member + field->offset, field->is_array, false};
            return true;
        }
    }
    return false;
}

static bool step_into_list(repl__span step, place *at)
{
    repl__run list = repl__run_load(at->member);
    int64_t index;
    if (!repl__parse_i64(step, &index) || index < 0 || (uint64_t)index > list.count)
        return false;
    at->is_list = false;
    at->appends = (uint64_t)index == list.count;
    if (!at->appends)
        at->member = (uint8_t *)list.items + (size_t)index * repl__field_item_bytes(at->field);
    return true;
}

/* Follows *rest from a place, and stops early where an item would have to be appended. */
static bool follow(const repl_meta_record *record, const char **rest, place *at)
{
    while (**rest && !at->appends) {
        repl__span step = {*rest, strcspn(*rest, ".")};
        if (!(at->is_list ? step_into_list(step, at) : step_into_struct(record, step, at)))
            return false;
        *rest += step.length + (step.data[step.length] == '.');
    }
    return true;
}

static int fail_no_field(const repl_meta_record *record, const char *path, repl_error *err)
{
    return repl__fail(err, REPL_ENOTFOUND, "this %s record of version %d has no \"%s\"",
                      repl__meta_schema_of(record->kind)->name, record->version, path);
}

/* Descriptions do not tell the two 16-bit types apart, and ports are the only unsigned ones. */
static bool is_unsigned(const repl__field *field)
{
    return strcmp(field->name, "port") == 0;
}

static int64_t load_number(const place *at)
{
    const void *member = at->member;
    switch (at->field->kind) {
    case REPL__FIELD_BOOL:
        return *(const bool *)member;
    case REPL__FIELD_I8:
        return *(const int8_t *)member;
    case REPL__FIELD_I16:
        return is_unsigned(at->field) ? *(const uint16_t *)member : *(const int16_t *)member;
    case REPL__FIELD_I32:
        return *(const int32_t *)member;
    default:
        return *(const int64_t *)member;
    }
}

static uint32_t value_kind(const place *at)
{
    if (at->is_list)
        return REPL_META_VALUE_LIST;
    switch (at->field ? at->field->kind : REPL__FIELD_STRUCT) {
    case REPL__FIELD_BOOL:
        return REPL_META_VALUE_BOOL;
    case REPL__FIELD_F64:
        return REPL_META_VALUE_REAL;
    case REPL__FIELD_UUID:
        return REPL_META_VALUE_UUID;
    case REPL__FIELD_STRING:
        return REPL_META_VALUE_TEXT;
    case REPL__FIELD_BYTES:
        return REPL_META_VALUE_BYTES;
    case REPL__FIELD_STRUCT:
        return REPL_META_VALUE_STRUCT;
    default:
        return REPL_META_VALUE_NUMBER;
    }
}

static bool may_be_null(const place *at)
{
    return at->field->nullable && at->is_list == at->field->is_array;
}

static void describe(const repl_meta_record *record, const place *at, repl_meta_value *value)
{
    value->kind = value_kind(at);
    value->name = at->field ? at->field->name : repl__meta_schema_of(record->kind)->name;
    if (!at->field || value->kind == REPL_META_VALUE_STRUCT) {
        const repl__layout *layout = layout_at(record, at);
        for (size_t i = 0; i < layout->field_count; i++)
            value->length += layout->fields[i].since <= record->version;
    } else if (value->kind == REPL_META_VALUE_BOOL || value->kind == REPL_META_VALUE_NUMBER) {
        value->number = load_number(at);
    } else if (value->kind == REPL_META_VALUE_REAL) {
        memcpy(&value->real, at->member, sizeof value->real);
    } else if (value->kind == REPL_META_VALUE_UUID) {
        value->data = at->member;
        value->length = sizeof(repl_uuid);
    } else {
        repl__run run = repl__run_load(at->member);
        value->length = run.count;
        if (!run.items && may_be_null(at))
            value->kind = REPL_META_VALUE_NULL;
        else if (!at->is_list)
            value->data = run.items ? run.items : "";
    }
}

int repl_meta_record_get(const repl_meta_record *record, const char *path, repl_meta_value *value,
                         repl_error *err)
{
    place at = {.member = record->body};
    const char *rest = path;
    if (!follow(record, &rest, &at) || at.appends)
        return fail_no_field(record, path, err);
    repl_meta_value found = {.size = sizeof found};
    describe(record, &at, &found);
    return repl__struct_out(value, &found, sizeof found, err);
}

/* Zeroed, and followed by a NUL. */
static void *block_new(owned_record *owned, size_t count, size_t item_bytes)
{
    if (count > REPL__ARENA_LIMIT_BYTES / item_bytes)
        return NULL;
    block *fresh = repl__calloc(&owned->mem, 1, sizeof *fresh + count * item_bytes + 1);
    if (!fresh)
        return NULL;
    fresh->next = owned->blocks;
    owned->blocks = fresh;
    return fresh->content;
}

static void replace_run(owned_record *owned, void *member, repl__run run)
{
    const void *old_items = repl__run_load(member).items;
    repl__run_store(member, run);
    for (block **link = &owned->blocks; *link; link = &(*link)->next) {
        block *candidate = *link;
        if (candidate->content == old_items) {
            *link = candidate->next;
            repl__free(&owned->mem, candidate);
            return;
        }
    }
}

/* No item of a list has a default other than zero. */
static int resize_list(owned_record *owned, const place *at, size_t count, repl_error *err)
{
    size_t item_bytes = repl__field_item_bytes(at->field);
    repl__run old = repl__run_load(at->member);
    repl__run resized = {block_new(owned, count, item_bytes), count};
    if (!resized.items)
        return repl__fail_memory(err);
    if (old.count)
        memcpy(resized.items, old.items, REPL__MIN(old.count, count) * item_bytes);
    replace_run(owned, at->member, resized);
    return 0;
}

static int store_number(const place *at, int64_t number, repl_error *err)
{
    int64_t most = INT64_MAX >> (64 - 8 * repl__field_item_bytes(at->field));
    int64_t least = -most - 1;
    if (at->field->kind == REPL__FIELD_BOOL || is_unsigned(at->field)) {
        most = is_unsigned(at->field) ? UINT16_MAX : 1;
        least = 0;
    }
    if (number < least || number > most)
        return repl__fail(err, REPL_EINVAL, "%lld is outside %lld to %lld", (long long)number,
                          (long long)least, (long long)most);
    void *member = at->member;
    if (at->field->kind == REPL__FIELD_I64)
        *(int64_t *)member = number;
    else if (at->field->kind == REPL__FIELD_I32)
        *(int32_t *)member = (int32_t)number;
    else if (at->field->kind == REPL__FIELD_I16)
        *(uint16_t *)member = (uint16_t)number;
    else
        *at->member = (uint8_t)number;
    return 0;
}

static int store_null(owned_record *owned, const place *at, repl_error *err)
{
    if (!may_be_null(at))
        return repl__fail(err, REPL_EINVAL, "it cannot be null");
    replace_run(owned, at->member, (repl__run){0});
    return 0;
}

static int store_bytes(owned_record *owned, const place *at, const repl_meta_value *value,
                       repl_error *err)
{
    if (!value->data)
        return store_null(owned, at, err);
    if (at->field->kind == REPL__FIELD_UUID) {
        if (value->length != sizeof(repl_uuid))
            return repl__fail(err, REPL_EINVAL, "an id has 16 bytes");
        memmove(at->member, value->data, sizeof(repl_uuid));
        return 0;
    }
    if (at->field->kind == REPL__FIELD_STRING && value->length > MOST_TEXT_BYTES)
        return repl__fail(err, REPL_ELIMIT, "a text has at most %d bytes", MOST_TEXT_BYTES);
    repl__run copy = {block_new(owned, (size_t)value->length, 1), (size_t)value->length};
    if (!copy.items)
        return repl__fail_memory(err);
    memcpy(copy.items, value->data, copy.count);
    replace_run(owned, at->member, copy);
    return 0;
}

static int store_value(owned_record *owned, const place *at, const repl_meta_value *value,
                       repl_error *err)
{
    uint32_t kind = value_kind(at);
    if (kind == REPL_META_VALUE_BOOL)
        kind = REPL_META_VALUE_NUMBER;
    if (kind == REPL_META_VALUE_TEXT || kind == REPL_META_VALUE_UUID)
        kind = REPL_META_VALUE_BYTES;
    if (kind != value->kind || !at->field)
        return repl__fail(err, REPL_EINVAL, "it holds another kind of value");
    switch (kind) {
    case REPL_META_VALUE_NUMBER:
        return store_number(at, value->number, err);
    case REPL_META_VALUE_REAL:
        memcpy(at->member, &value->real, sizeof value->real);
        return 0;
    case REPL_META_VALUE_BYTES:
        return store_bytes(owned, at, value, err);
    default:
        return value->number < 0 ? store_null(owned, at, err)
                                 : resize_list(owned, at, (size_t)value->number, err);
    }
}

static int set_from(owned_record *owned, place at, const char *rest, const repl_meta_value *value,
                    repl_error *err)
{
    if (!follow(&owned->record, &rest, &at))
        return repl__fail(err, REPL_ENOTFOUND, "there is no such field or position");
    if (!at.appends)
        return store_value(owned, &at, value, err);
    /* The list takes the new item only once that has been set. */
    size_t item_bytes = repl__field_item_bytes(at.field);
    repl__run old = repl__run_load(at.member);
    repl__run longer = {block_new(owned, old.count + 1, item_bytes), old.count + 1};
    if (!longer.items)
        return repl__fail_memory(err);
    if (old.count)
        memcpy(longer.items, old.items, old.count * item_bytes);
    place item = {.field = at.field, .member = (uint8_t *)longer.items + old.count * item_bytes};
    int rc = set_from(owned, item, rest, value, err);
    if (!rc)
        replace_run(owned, at.member, longer);
    return rc;
}

static int set(repl_meta_record *record, const char *path, repl_meta_value value, repl_error *err)
{
    int rc = set_from((owned_record *)record, (place){.member = record->body}, path, &value, err);
    if (rc)
        repl__error_prefix(err, "cannot set \"%s\" of a %s record of version %d", path,
                           repl__meta_schema_of(record->kind)->name, record->version);
    return rc;
}

int repl_meta_record_set_number(repl_meta_record *record, const char *path, int64_t number,
                                repl_error *err)
{
    repl_meta_value value = {.kind = REPL_META_VALUE_NUMBER, .number = number};
    return set(record, path, value, err);
}

int repl_meta_record_set_real(repl_meta_record *record, const char *path, double real,
                              repl_error *err)
{
    return set(record, path, (repl_meta_value){.kind = REPL_META_VALUE_REAL, .real = real}, err);
}

int repl_meta_record_set_bytes(repl_meta_record *record, const char *path, const void *data,
                               size_t length, repl_error *err)
{
    repl_meta_value value = {.kind = REPL_META_VALUE_BYTES, .data = data, .length = length};
    return set(record, path, value, err);
}

int repl_meta_record_set_count(repl_meta_record *record, const char *path, int32_t count,
                               repl_error *err)
{
    return set(record, path, (repl_meta_value){.kind = REPL_META_VALUE_LIST, .number = count}, err);
}
