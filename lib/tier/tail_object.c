#include "tier/tail_object.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/crc.h"
#include "log/sealed_file.h"

#define FORMAT_VERSION 1
#define INDEX_MOST_BYTES (256 << 20)
#define ENTRY_LEAST_BYTES 74
/* Longer pieces are not joined, so that a reader needs little memory for one. */
#define PIECE_BYTES (4U << 20)

static const repl_allocator *memory_of(const repl__tail_set *set)
{
    return &set->engine->env.mem;
}

void repl__tail_set_init(repl__tail_set *set, repl__scheduler *scheduler, repl__task *waiter)
{
    *set = (repl__tail_set){.engine = scheduler->engine,
                            .damage = REPL__ERROR_INIT,
                            .lister = repl__call_on(scheduler, REPL__LANE_CATALOG, waiter)};
    for (size_t i = 0; i < REPL__TAIL_LOADERS; i++)
        set->loaders[i].call = set->lister;
}

void repl__tail_set_stop_loading(repl__tail_set *set)
{
    repl__call_reset(&set->lister);
    for (size_t i = 0; i < REPL__TAIL_LOADERS; i++) {
        repl__call_reset(&set->loaders[i].call);
        set->loaders[i].tail = NULL;
    }
    set->has_listed = set->must_list_again = false;
    set->next_to_load = 0;
}

void repl__tail_set_release(repl__tail_set *set)
{
    repl__tail_set_stop_loading(set);
    while (set->count)
        repl__tail_free(set, set->tails[set->count - 1]);
    REPL__TABLE_EACH (node, &set->series) {
        repl__table_remove(&set->series, node);
        repl__free(memory_of(set), REPL__OWNER(node, repl__tail_series, node));
    }
    repl__table_release(&set->series, memory_of(set));
    repl__free(memory_of(set), set->tails);
    set->tails = NULL;
    set->capacity = 0;
}

static uint64_t hash_series(const repl__tail_set *set, repl__piece_kind kind,
                            const repl_tier_partition *name)
{
    uint64_t hash = repl__hash_number(set->engine->hash_seed, kind);
    if (!name)
        return hash;
    hash = repl__hash_bytes(hash, name->topic_id.bytes, sizeof name->topic_id.bytes);
    return repl__hash_number(hash, (uint32_t)name->partition);
}

repl__tail_series *repl__series_find(const repl__tail_set *set, repl__piece_kind kind,
                                     const repl_tier_partition *name)
{
    repl__table_node *node = repl__table_find(&set->series, hash_series(set, kind, name));
    for (; node; node = repl__table_find_next(node)) {
        repl__tail_series *series = REPL__OWNER(node, repl__tail_series, node);
        if (series->kind == kind && (!name || !repl__partition_order(&series->name, name)))
            return series;
    }
    return NULL;
}

repl__tail_series *repl__series_enter(repl__tail_set *set, repl__piece_kind kind,
                                      const repl_tier_partition *name)
{
    repl__tail_series *series = repl__series_find(set, kind, name);
    if (series)
        return series;
    series = repl__calloc(memory_of(set), 1, sizeof *series);
    if (!series || repl__table_insert(&set->series, memory_of(set), &series->node,
                                      hash_series(set, kind, name))) {
        repl__free(memory_of(set), series);
        return NULL;
    }
    series->kind = kind;
    if (name)
        series->name = *name;
    repl__list_init(&series->pieces);
    return series;
}

/* Where that key is, or would go. */
static size_t place_of(const repl__tail_set *set, const char *key)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(set->tails[middle]->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int repl__tail_set_reserve(repl__tail_set *set, repl_error *err)
{
    /* An upload and a merge may both be under way. */
    if (repl__grow(memory_of(set), &set->tails, &set->capacity, set->count + 2,
                   sizeof(repl__tail *)))
        return repl__fail_memory(err);
    return 0;
}

static void link_pieces(repl__tail *tail)
{
    for (size_t i = 0; i < tail->count; i++)
        repl__list_append(&tail->pieces[i].series->pieces, &tail->pieces[i].link);
}

static void unlink_pieces(repl__tail *tail)
{
    for (size_t i = 0; i < tail->count; i++)
        repl__unlink(&tail->pieces[i].link);
}

void repl__tail_set_add(repl__tail_set *set, repl__tail *tail)
{
    size_t at = place_of(set, tail->key);
    memmove(set->tails + at + 1, set->tails + at, (set->count++ - at) * sizeof(repl__tail *));
    set->tails[at] = tail;
    link_pieces(tail);
}

void repl__tail_free(repl__tail_set *set, repl__tail *tail)
{
    if (!tail)
        return;
    size_t at = place_of(set, tail->key);
    if (at < set->count && set->tails[at] == tail)
        memmove(set->tails + at, set->tails + at + 1, (--set->count - at) * sizeof(repl__tail *));
    unlink_pieces(tail);
    repl__free(memory_of(set), tail->pieces);
    repl__free(memory_of(set), tail);
}

void repl__tail_give_up(repl__tail_set *set, repl__tail *tail)
{
    unlink_pieces(tail);
    repl__free(memory_of(set), tail->pieces);
    tail->pieces = NULL;
    tail->count = tail->capacity = 0;
    tail->is_needless = true;
}

void repl__tail_condemn(repl__tail_set *set, repl__tail *tail, const repl_error *cause)
{
    unlink_pieces(tail);
    tail->is_damaged = true;
    if (!set->damage.code)
        repl__error_copy(&set->damage, cause);
    repl__say(set->engine, REPL_LEVEL_WARNING, "%s", cause->message);
}

void repl__tail_prefix(char *prefix, int32_t node_id)
{
    (void)snprintf(prefix, REPL__TAIL_KEY_BYTES, REPL__TAIL_PREFIX "%" PRId32 "/", node_id);
}

/* TIME-INDEXBYTES-ID */
static bool parse_key(const char *key, int64_t *index_bytes)
{
    const char *name = repl__path_name(key);
    int64_t time_ms = 0;
    repl_uuid id;
    return strlen(key) < REPL__TAIL_KEY_BYTES && strlen(name) == 32 + REPL_UUID_TEXT_SIZE - 1 &&
           name[20] == '-' && name[31] == '-' &&
           repl__parse_i64((repl__span){name, 20}, &time_ms) &&
           repl__parse_i64((repl__span){name + 21, 10}, index_bytes) && *index_bytes > 0 &&
           *index_bytes <= INDEX_MOST_BYTES && repl__uuid_from_span(repl__span_of(name + 32), &id);
}

static int note_key(void *context, const char *key, uint64_t length, repl_error *err)
{
    repl__tail_set *set = context;
    int64_t index_bytes = 0;
    if (!parse_key(key, &index_bytes))
        return 0;
    size_t at = place_of(set, key);
    if (at < set->count && !strcmp(set->tails[at]->key, key)) {
        if (set->tails[at]->length == length) {
            set->tails[at]->is_listed = true;
            return 0;
        }
        repl__tail_free(set, set->tails[at]);
    }
    int rc = repl__tail_set_reserve(set, err);
    repl__tail *tail = rc ? NULL : repl__calloc(memory_of(set), 1, sizeof *tail);
    if (!tail)
        return repl__fail_memory(err);
    memcpy(tail->key, key, strlen(key) + 1);
    tail->length = length;
    tail->index_bytes = (uint32_t)index_bytes;
    tail->is_listed = true;
    repl__tail_set_add(set, tail);
    return 0;
}

static void put_entry(repl__buffer *out, const repl__tail_piece *piece)
{
    const repl_tier_partition *name = &piece->series->name;
    size_t topic_bytes = strlen(name->topic);
    repl__put_i8(out, (int8_t)piece->series->kind);
    repl__put(out, &(uint8_t){(uint8_t)topic_bytes}, 1);
    repl__put(out, name->topic, topic_bytes);
    repl__put(out, name->topic_id.bytes, sizeof name->topic_id.bytes);
    repl__put_i32(out, name->partition);
    repl__put_i32(out, piece->epoch);
    repl__put_i64(out, piece->start);
    repl__put_i64(out, piece->end);
    repl__put_i64(out, piece->log_start);
    repl__put_i64(out, piece->floor);
    repl__put_i64(out, piece->time_ms);
    repl__put_i32(out, (int32_t)piece->length);
    repl__put_i32(out, (int32_t)piece->crc);
}

/* Fails the cursor at an entry that cannot be. */
static int take_entry(repl__tail_set *set, repl__cursor *in, repl__tail_piece *piece)
{
    repl_tier_partition name = {.size = sizeof name};
    uint8_t kind = (uint8_t)repl__take_i8(in);
    size_t topic_bytes = (uint8_t)repl__take_i8(in);
    const uint8_t *topic = repl__take(in, topic_bytes);
    const uint8_t *id = repl__take(in, sizeof name.topic_id.bytes);
    name.partition = repl__take_i32(in);
    piece->epoch = repl__take_i32(in);
    piece->start = repl__take_i64(in);
    piece->end = repl__take_i64(in);
    piece->log_start = repl__take_i64(in);
    piece->floor = repl__take_i64(in);
    piece->time_ms = repl__take_i64(in);
    piece->length = (uint32_t)repl__take_i32(in);
    piece->crc = (uint32_t)repl__take_i32(in);
    if (in->failed)
        return 0;
    memcpy(name.topic, topic, topic_bytes);
    memcpy(name.topic_id.bytes, id, sizeof name.topic_id.bytes);
    bool is_note = kind != REPL__PIECE_BATCHES;
    if (kind >= REPL__PIECE_KINDS || piece->floor < 0 || piece->log_start < 0 || piece->start < 0 ||
        piece->time_ms < 0 || !piece->length ||
        (!is_note && (piece->end <= piece->start || repl__partition_check(&name, NULL)))) {
        repl__cursor_fail(in);
        return 0;
    }
    piece->series = repl__series_enter(set, kind, is_note ? NULL : &name);
    return piece->series ? 0 : REPL_ENOMEM;
}

static int parse_index(repl__tail_set *set, repl__tail *tail, const repl__buffer *index,
                       repl_error *err)
{
    repl__cursor in;
    if (!repl__unseal(index->data, index->length, &in))
        return repl__fail_at(err, REPL_ECORRUPT, tail->key, -1, -1, "its index is damaged");
    if (repl__take_i16(&in) != FORMAT_VERSION)
        return repl__fail_at(err, REPL_EUNSUPPORTED, tail->key, -1, -1,
                             "its format is newer than this library");
    size_t count = (uint32_t)repl__take_i32(&in);
    if (count > repl__cursor_left(&in) / ENTRY_LEAST_BYTES)
        return repl__fail_at(err, REPL_ECORRUPT, tail->key, -1, -1, "its index is cut short");
    repl__free(memory_of(set), tail->pieces);
    if (!(tail->pieces = repl__calloc(memory_of(set), count, sizeof *tail->pieces)))
        return repl__fail_memory(err);
    uint64_t position = 0;
    for (size_t i = 0; i < count && !in.failed; i++) {
        tail->pieces[i] = (repl__tail_piece){.tail = tail, .position = (uint32_t)position};
        if (take_entry(set, &in, &tail->pieces[i]))
            return repl__fail_memory(err);
        position += tail->pieces[i].length;
    }
    if (in.failed || position > UINT32_MAX || position + tail->index_bytes != tail->length)
        return repl__fail_at(err, REPL_ECORRUPT, tail->key, -1, -1, "its index does not fit it");
    tail->count = count;
    link_pieces(tail);
    return 0;
}

static int load_index(repl__tail_set *set, struct repl__tail_loader *loader, repl_error *err)
{
    repl__tail *tail = loader->tail;
    repl__buffer index = repl__buffer_on(memory_of(set));
    repl_error cause = REPL__ERROR_INIT;
    int rc = tail->length < tail->index_bytes
                 ? 0
                 : repl__call_get(&loader->call, tail->key, tail->length - tail->index_bytes,
                                  tail->index_bytes, &index, &cause);
    if (!rc)
        rc = parse_index(set, tail, &index, &cause);
    repl__buffer_release(&index);
    /* Its writer has merged it into an object that the listing may lack. */
    set->must_list_again |= rc == REPL_ENOTFOUND;
    if (rc == REPL_ECORRUPT)
        repl__tail_condemn(set, tail, &cause);
    else if (rc && rc != REPL_ENOTFOUND)
        return rc == REPL_EAGAIN ? rc : repl__error_copy(err, &cause);
    tail->is_loaded = true;
    loader->tail = NULL;
    return 0;
}

static int run_loader(repl__tail_set *set, struct repl__tail_loader *loader, repl_error *err)
{
    int rc = 0;
    while (!rc && (loader->tail || set->next_to_load < set->count)) {
        repl__tail *tail = loader->tail ? loader->tail : set->tails[set->next_to_load++];
        if (tail->is_loaded)
            continue;
        loader->tail = tail;
        rc = load_index(set, loader, err);
    }
    return rc;
}

static int list_tails(repl__tail_set *set, const char *prefix, repl_error *err)
{
    for (size_t i = 0; !repl__call_busy(&set->lister) && i < set->count; i++)
        set->tails[i]->is_listed = false;
    int rc = repl__call_list(&set->lister, prefix, "", note_key, set, err);
    for (size_t i = set->count; !rc && i-- > 0;)
        if (!set->tails[i]->is_listed)
            repl__tail_free(set, set->tails[i]);
    set->has_listed = !rc;
    return rc;
}

int repl__tail_set_load(repl__tail_set *set, const char *prefix, repl_error *err)
{
    for (;;) {
        int result = set->has_listed ? 0 : list_tails(set, prefix, err);
        for (size_t i = 0; set->has_listed && i < REPL__TAIL_LOADERS; i++) {
            int rc = run_loader(set, &set->loaders[i], err);
            result = rc ? rc : result;
            if (rc && rc != REPL_EAGAIN)
                break;
        }
        if (result == REPL_EAGAIN)
            return result;
        bool lists_again = !result && set->must_list_again;
        repl__tail_set_stop_loading(set);
        if (!lists_again)
            return result;
    }
}

int repl__piece_list_add(repl__piece_list *list, const repl_allocator *mem, repl__tail_piece *piece,
                         repl_error *err)
{
    if (repl__grow(mem, &list->items, &list->capacity, list->count + 1, sizeof(repl__tail_piece *)))
        return repl__fail_memory(err);
    list->items[list->count++] = piece;
    return 0;
}

static int compare_pieces(const void *first, const void *second)
{
    const repl__tail_piece *a = *(repl__tail_piece *const *)first;
    const repl__tail_piece *b = *(repl__tail_piece *const *)second;
    int order = repl__order(a->series->kind, b->series->kind);
    if (!order && a->series != b->series)
        order = repl__partition_order(&a->series->name, &b->series->name);
    if (order || (order = repl__order(a->start, b->start)) || (order = repl__order(b->end, a->end)))
        return order;
    return repl__order(a->time_ms, b->time_ms);
}

void repl__piece_list_sort(repl__piece_list *list)
{
    repl__sort((void *)list->items, list->count, sizeof(repl__tail_piece *), compare_pieces);
}

void repl__piece_list_release(repl__piece_list *list, const repl_allocator *mem)
{
    repl__free(mem, (void *)list->items);
    *list = (repl__piece_list){0};
}

int repl__series_pieces(const repl__tail_set *set, const repl__tail_series *series,
                        repl__piece_list *list, repl_error *err)
{
    list->count = 0;
    if (!series)
        return 0;
    REPL__LIST_EACH (link, &series->pieces)
        if (repl__piece_list_add(list, memory_of(set), REPL__OWNER(link, repl__tail_piece, link),
                                 err))
            return REPL_ENOMEM;
    repl__piece_list_sort(list);
    return 0;
}

repl__tail_piece *repl__latest_note(const repl__tail_set *set, repl__piece_kind kind,
                                    int64_t until_ms)
{
    const repl__tail_series *series = repl__series_find(set, kind, NULL);
    repl__tail_piece *latest = NULL;
    if (!series)
        return NULL;
    REPL__LIST_EACH (link, &series->pieces) {
        repl__tail_piece *piece = REPL__OWNER(link, repl__tail_piece, link);
        if (piece->time_ms <= until_ms && (!latest || piece->time_ms > latest->time_ms))
            latest = piece;
    }
    return latest;
}

int repl__piece_check(const repl__tail_piece *piece, const uint8_t *data, size_t length,
                      repl_error *err)
{
    if (length >= piece->length && repl__crc32c(0, data, piece->length) == piece->crc)
        return 0;
    return repl__fail_at(err, REPL_ECORRUPT, piece->tail->key, piece->position, -1,
                         "the CRC of a piece does not match");
}

int repl__piece_get(repl__tier_call *call, const repl__tail_piece *piece, repl__buffer *content,
                    repl_error *err)
{
    int rc = repl__call_get(call, piece->tail->key, piece->position, piece->length, content, err);
    return rc ? rc : repl__piece_check(piece, content->data, content->length, err);
}

static bool continues(const repl__tail_piece *last, const repl__tail_piece *next, size_t length)
{
    return last->series == next->series && last->series->kind == REPL__PIECE_BATCHES &&
           last->epoch == next->epoch && last->end == next->start &&
           last->length + length <= PIECE_BYTES;
}

int repl__draft_add(repl__tail_draft *draft, const repl__tail_piece *like, const uint8_t *data,
                    size_t length, repl_error *err)
{
    const repl_allocator *mem = draft->body.mem;
    if (!draft->tail && !(draft->tail = repl__calloc(mem, 1, sizeof *draft->tail)))
        return repl__fail_memory(err);
    repl__tail *tail = draft->tail;
    if (repl__grow(mem, &tail->pieces, &tail->capacity, tail->count + 1, sizeof *tail->pieces) ||
        !repl__buffer_reserve(&draft->body, length))
        return repl__fail_memory(err);
    if (!tail->count || !continues(&tail->pieces[tail->count - 1], like, length))
        tail->pieces[tail->count++] = (repl__tail_piece){.series = like->series,
                                                         .tail = tail,
                                                         .start = like->start,
                                                         .time_ms = like->time_ms,
                                                         .position = (uint32_t)draft->body.length,
                                                         .epoch = like->epoch};
    repl__tail_piece *piece = &tail->pieces[tail->count - 1];
    piece->end = like->end;
    piece->log_start = like->log_start;
    piece->floor = like->floor;
    piece->time_ms = REPL__MAX(piece->time_ms, like->time_ms);
    piece->length += (uint32_t)length;
    piece->crc = repl__crc32c(piece->crc, data, length);
    repl__put(&draft->body, data, length);
    return 0;
}

int repl__draft_finish(repl__tail_draft *draft, repl_engine *engine, int32_t node_id,
                       repl_error *err)
{
    repl__tail *tail = draft->tail;
    repl__buffer index = repl__buffer_on(draft->body.mem);
    repl__seal_begin(&index);
    repl__put_i16(&index, FORMAT_VERSION);
    repl__put_i32(&index, (int32_t)tail->count);
    for (size_t i = 0; i < tail->count; i++)
        put_entry(&index, &tail->pieces[i]);
    repl__seal_end(&index);
    repl__put(&draft->body, index.data, index.length);
    bool failed = index.failed || draft->body.failed;
    tail->index_bytes = (uint32_t)index.length;
    repl__buffer_release(&index);
    if (failed)
        return repl__fail_memory(err);
    tail->length = draft->body.length;
    tail->is_loaded = true;
    repl_uuid id;
    char id_text[REPL_UUID_TEXT_SIZE];
    repl__random_uuid(engine, &id);
    repl_uuid_format(&id, id_text);
    repl__tail_prefix(tail->key, node_id);
    size_t used = strlen(tail->key);
    (void)snprintf(tail->key + used, sizeof tail->key - used, "%020" PRId64 "-%010" PRIu32 "-%s",
                   REPL__MAX(repl__wall_ms(engine), 0), tail->index_bytes, id_text);
    return 0;
}

void repl__draft_release(repl__tail_draft *draft)
{
    if (draft->tail)
        repl__free(draft->body.mem, draft->tail->pieces);
    repl__free(draft->body.mem, draft->tail);
    draft->tail = NULL;
    repl__buffer_release(&draft->body);
}
