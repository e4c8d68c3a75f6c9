#include "tier/cluster_notes.h"

#include "log/sealed_file.h"

#define FORMAT ((repl__format){.version = 0, .flexible = true})
#define ARENA_BYTES ((size_t)1 << 30)

static const repl__field config_fields[] = {
    REPL__FIELD(repl__noted_config, name, 0),
    REPL__FIELD(repl__noted_config, value, 0),
};
static const repl__layout config_layout = REPL__LAYOUT(repl__noted_config, config_fields);

static const repl__field topic_fields[] = {
    REPL__FIELD(repl__noted_topic, name, 0),
    REPL__FIELD(repl__noted_topic, id, 0),
    REPL__FIELD(repl__noted_topic, source_id, 0),
    REPL__FIELD(repl__noted_topic, partition_count, 0),
    REPL__FIELD(repl__noted_topic, leader_epoch, 0),
    REPL__FIELD(repl__noted_topic, first_seen_ms, 0),
    REPL__FIELD(repl__noted_topic, is_gone, 0),
    REPL__FIELD(repl__noted_topic, is_unreadable, 0),
    REPL__FIELD(repl__noted_topic, has_configs, 0),
    REPL__STRUCTS(repl__noted_topic, configs, &config_layout, 0),
};
static const repl__layout topic_layout = REPL__LAYOUT(repl__noted_topic, topic_fields);

static const repl__field acl_fields[] = {
    REPL__FIELD(repl__acl_binding, resource_type, 0),
    REPL__FIELD(repl__acl_binding, resource_name, 0),
    REPL__FIELD(repl__acl_binding, pattern_type, 0),
    REPL__FIELD(repl__acl_binding, principal, 0),
    REPL__FIELD(repl__acl_binding, host, 0),
    REPL__FIELD(repl__acl_binding, operation, 0),
    REPL__FIELD(repl__acl_binding, permission, 0),
};
static const repl__layout acl_layout = REPL__LAYOUT(repl__acl_binding, acl_fields);

static const repl__field cluster_fields[] = {
    REPL__FIELD(repl__cluster_note, cluster_id, 0),
    REPL__STRUCTS(repl__cluster_note, topics, &topic_layout, 0),
    REPL__FIELD(repl__cluster_note, has_acls, 0),
    REPL__STRUCTS(repl__cluster_note, acls, &acl_layout, 0),
};
static const repl__layout cluster_layout = REPL__LAYOUT(repl__cluster_note, cluster_fields);

static const repl__field offset_fields[] = {
    REPL__FIELD(repl__noted_offset, group, 0),
    REPL__FIELD(repl__noted_offset, topic_id, 0),
    REPL__FIELD(repl__noted_offset, partition, 0),
    REPL__FIELD(repl__noted_offset, offset, 0),
    REPL__FIELD(repl__noted_offset, metadata, 0),
    REPL__FIELD(repl__noted_offset, missing_since_ms, 0, REPL__TAG(0)),
};
static const repl__layout offset_layout = REPL__LAYOUT(repl__noted_offset, offset_fields);

static const repl__field offsets_fields[] = {
    REPL__STRUCTS(repl__offsets_note, offsets, &offset_layout, 0),
};
static const repl__layout offsets_layout = REPL__LAYOUT(repl__offsets_note, offsets_fields);

static const repl__field entry_fields[] = {
    REPL__FIELD(repl__ledger_entry, topic_id, 0),
    REPL__FIELD(repl__ledger_entry, partition, 0),
    REPL__FIELD(repl__ledger_entry, start, 0),
    REPL__FIELD(repl__ledger_entry, end, 0),
};
static const repl__layout entry_layout = REPL__LAYOUT(repl__ledger_entry, entry_fields);

static const repl__field ledger_fields[] = {
    REPL__FIELD(repl__ledger, cluster_ms, 0),
    REPL__FIELD(repl__ledger, offsets_ms, 0),
    REPL__STRUCTS(repl__ledger, entries, &entry_layout, 0),
};
static const repl__layout ledger_layout = REPL__LAYOUT(repl__ledger, ledger_fields);

static int encode(const repl__layout *layout, const void *note, repl__buffer *content,
                  repl_error *err)
{
    repl__seal_begin(content);
    int rc =
        content->failed ? repl__fail_memory(err) : repl__encode(layout, FORMAT, note, content, err);
    repl__seal_end(content);
    return rc;
}

static int decode(const repl__layout *layout, const repl__buffer *content, repl__arena *arena,
                  void *note, repl_error *err)
{
    memset(note, 0, layout->struct_bytes);
    repl__cursor in;
    if (!content->length)
        return 0;
    if (!repl__unseal(content->data, content->length, &in))
        return repl__fail(err, REPL_ECORRUPT,
                          "the description of the cluster has a wrong version or CRC");
    int rc = repl__decode(layout, FORMAT, &in, arena, note, err);
    if (rc == REPL_EPROTOCOL)
        return repl__fail(err, REPL_ECORRUPT, "the description of the cluster is malformed");
    return rc;
}

int repl__cluster_note_encode(const repl__cluster_note *note, repl__buffer *content,
                              repl_error *err)
{
    return encode(&cluster_layout, note, content, err);
}

int repl__offsets_note_encode(const repl__offsets_note *note, repl__buffer *content,
                              repl_error *err)
{
    return encode(&offsets_layout, note, content, err);
}

/* A topic's name becomes that of a directory. */
int repl__cluster_note_decode(const repl__buffer *content, repl__arena *arena,
                              repl__cluster_note *note, repl_error *err)
{
    int rc = decode(&cluster_layout, content, arena, note, err);
    for (size_t i = 0; !rc && i < note->topics.count; i++) {
        const repl__noted_topic *topic = &note->topics.items[i];
        if (!repl__topic_name_valid(topic->name) || repl__uuid_is_zero(&topic->id) ||
            topic->partition_count < 0 || topic->partition_count > 1 << 20 ||
            (i && repl__noted_topic_order(topic - 1, topic) >= 0))
            rc = repl__fail(err, REPL_ECORRUPT,
                            "the description of the cluster has a topic that cannot be");
    }
    return rc;
}

int repl__offsets_note_decode(const repl__buffer *content, repl__arena *arena,
                              repl__offsets_note *note, repl_error *err)
{
    return decode(&offsets_layout, content, arena, note, err);
}

int repl__ledger_encode(const repl__ledger *ledger, repl__buffer *content, repl_error *err)
{
    return encode(&ledger_layout, ledger, content, err);
}

int repl__ledger_decode(const repl__buffer *content, repl__arena *arena, repl__ledger *ledger,
                        repl_error *err)
{
    int rc = decode(&ledger_layout, content, arena, ledger, err);
    for (size_t i = 0; !rc && i < ledger->entries.count; i++) {
        const repl__ledger_entry *entry = &ledger->entries.items[i];
        if (entry->start < 0 || entry->end < entry->start)
            rc = repl__fail(err, REPL_ECORRUPT, "the tier's ledger has offsets that cannot be");
    }
    return rc;
}

repl__arena repl__notes_arena(const repl_allocator *mem)
{
    repl__arena arena = repl__arena_on(mem);
    arena.limit_bytes = ARENA_BYTES;
    return arena;
}

repl__noted_topic *repl__noted_topic_find(const repl__cluster_note *note, const repl_uuid *id)
{
    const repl__noted_topic key = {.id = *id};
    return repl__search(&key, note->topics.items, note->topics.count, sizeof key,
                        repl__noted_topic_order);
}

int repl__ledger_entry_order(const void *a, const void *b)
{
    const repl__ledger_entry *x = a;
    const repl__ledger_entry *y = b;
    int order = memcmp(x->topic_id.bytes, y->topic_id.bytes, sizeof(repl_uuid));
    return order ? order : (x->partition > y->partition) - (x->partition < y->partition);
}

int repl__noted_topic_order(const void *a, const void *b)
{
    return memcmp(((const repl__noted_topic *)a)->id.bytes,
                  ((const repl__noted_topic *)b)->id.bytes, sizeof(repl_uuid));
}

int repl__noted_offset_order(const void *a, const void *b)
{
    const repl__noted_offset *x = a;
    const repl__noted_offset *y = b;
    int order = repl__span_compare(x->group, y->group);
    if (order || (order = memcmp(x->topic_id.bytes, y->topic_id.bytes, sizeof(repl_uuid))))
        return order;
    return (x->partition > y->partition) - (x->partition < y->partition);
}

int repl__noted_config_order(const void *a, const void *b)
{
    return repl__span_compare(((const repl__noted_config *)a)->name,
                              ((const repl__noted_config *)b)->name);
}

int repl__noted_acl_order(const void *a, const void *b)
{
    const repl__acl_binding *x = a;
    const repl__acl_binding *y = b;
    const int orders[] = {x->resource_type - y->resource_type,
                          repl__span_compare(x->resource_name, y->resource_name),
                          x->pattern_type - y->pattern_type,
                          repl__span_compare(x->principal, y->principal),
                          repl__span_compare(x->host, y->host),
                          x->operation - y->operation,
                          x->permission - y->permission};
    size_t i = 0;
    while (i + 1 < REPL__COUNT(orders) && !orders[i])
        i++;
    return orders[i];
}

int repl__restored_note_read(const repl__env *env, const char *dir, repl__arena *arena,
                             repl__cluster_note *note, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl_file_info info = {.size = sizeof info};
    *note = (repl__cluster_note){0};
    int rc = repl__path(path, dir, err, REPL__RESTORING_FILE);
    if (!rc && !(rc = repl__fs_stat(env, path, &info, err)))
        return repl__fail(err, REPL_EEXIST,
                          "a restore has not finished: run it again, or to use what there is, "
                          "remove %s",
                          path);
    if (rc != REPL_ENOTFOUND || (rc = repl__path(path, dir, err, REPL__RESTORED_FILE)))
        return rc;
    repl__buffer content = repl__buffer_on(&env->mem);
    rc = repl__fs_read_file(env, path, ARENA_BYTES, &content, err);
    uint8_t *kept = rc ? NULL : repl__arena_alloc(arena, content.length, 1);
    if (kept && content.length)
        memcpy(kept, content.data, content.length);
    if (!rc)
        rc = kept ? repl__cluster_note_decode(
                        &(repl__buffer){.data = kept, .length = content.length}, arena, note, err)
                  : repl__fail_memory(err);
    if (rc == REPL_ECORRUPT)
        repl__error_prefix(err, "%s", path);
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}
