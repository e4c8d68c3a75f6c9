/* Fills a partition's catalog from listings. A failed listing may add to it, and never takes
 * anything away; until one has succeeded, the catalog is not loaded, which is not to say empty. */
#include <inttypes.h>

#include "tier/state.h"

#define DESCRIBERS 8

enum {
    FIND_LAYOUT,
    LIST_KEYS,
    DESCRIBE,
    FIND_LINEAGE
};

typedef struct repl__lister {
    repl_tier_log *remote;
    repl__listing_kind kind;
    repl__link waits;
    int step;
    repl__wait access_wait;
    repl__tier_call call;
    repl__hold hold;
    char start_after[REPL__KEY_BYTES];
    char last_commit[REPL__KEY_BYTES];
    repl__remote_segment **undescribed;
    size_t undescribed_count, undescribed_capacity;
    repl__describer describers[DESCRIBERS];
} lister;

static void keep_error(const repl_tier_log *remote, repl_error **kept, const repl_error *error)
{
    const repl_allocator *mem = repl__tier_memory(remote->tier);
    repl__free(mem, *kept);
    *kept = error ? repl__alloc(mem, sizeof *error) : NULL;
    if (*kept)
        **kept = *error;
}

static int note_commit(lister *list, repl__remote_segment *segment, const char *key,
                       uint64_t length, repl_error *err)
{
    const repl__facts *facts = &segment->facts;
    if (strcmp(key, list->last_commit) > 0)
        memcpy(list->last_commit, key, strlen(key) + 1);
    segment->aborted = length == 0;
    segment->finished = length > 0;
    segment->description_bytes = (uint32_t)REPL__MIN(length, UINT32_MAX);
    if (segment->has_epochs || facts->first_epoch != facts->last_epoch)
        return 0;
    if (repl__epochs_assign(&segment->epochs, list->remote->catalog.mem, facts->first_epoch,
                            facts->start))
        return repl__fail_memory(err);
    segment->has_epochs = true;
    return 0;
}

static int note_marker(void *context, const char *key, uint64_t length, repl_error *err)
{
    lister *list = context;
    repl__catalog *catalog = &list->remote->catalog;
    repl__facts facts;
    repl__object object = repl__marker_key_parse(key, &facts);
    if (object == REPL__OBJECT_NONE)
        return 0;
    char expected[REPL__KEY_BYTES];
    repl__object_key(expected, &list->remote->place, &facts, object);
    if (strcmp(key, expected) != 0)
        return 0;
    if (object == REPL__OBJECT_FLOOR)
        return repl__catalog_add_floor(catalog, &facts, err);
    repl__remote_segment *segment = repl__catalog_enter(catalog, &facts);
    if (!segment)
        return repl__fail_memory(err);
    segment->seen[object] = catalog->generation;
    return object == REPL__OBJECT_COMMIT ? note_commit(list, segment, key, length, err) : 0;
}

static int note_kafka_object(void *context, const char *key, uint64_t length, repl_error *err)
{
    repl_tier_log *remote = ((lister *)context)->remote;
    repl__facts facts;
    repl__object object = repl__data_key_parse(key, &facts);
    if (object == REPL__OBJECT_NONE || length > INT32_MAX)
        return 0;
    facts.end = facts.start;
    repl__remote_segment *segment = repl__catalog_enter(&remote->catalog, &facts);
    if (!segment)
        return repl__fail_memory(err);
    segment->seen[object] = remote->catalog.generation;
    if (object == REPL__OBJECT_MANIFEST)
        segment->description_bytes = (uint32_t)length;
    if (remote->place.layout != REPL_TIER_LAYOUT_LOCAL)
        return 0;
    if (object < REPL__TIER_INDEX_KINDS)
        segment->parts[object].length = (uint32_t)length;
    else if (object == REPL__OBJECT_LOG)
        segment->facts.length_bytes = (uint32_t)length;
    return 0;
}

/* Kafka's plugins mark no upload as finished, but each writes one object last. */
static bool is_finished(const repl__remote_segment *segment, uint32_t layout)
{
    const uint64_t *seen = segment->seen;
    if (layout == REPL_TIER_LAYOUT_LIBREPL)
        return seen[REPL__OBJECT_COMMIT] && !segment->aborted;
    if (layout == REPL_TIER_LAYOUT_AIVEN)
        return seen[REPL__OBJECT_LOG] && seen[REPL__OBJECT_INDEXES] && seen[REPL__OBJECT_MANIFEST];
    return seen[REPL__OBJECT_LOG] && seen[REPL_TIER_INDEX_OFFSETS] && seen[REPL_TIER_INDEX_TIMES] &&
           seen[REPL_TIER_INDEX_EPOCHS] && segment->parts[REPL_TIER_INDEX_PRODUCERS].length &&
           seen[REPL_TIER_INDEX_PRODUCERS];
}

static int find_layout(lister *list, repl_error *err)
{
    repl_tier_log *remote = list->remote;
    uint32_t old_layout = remote->place.layout;
    if (remote->log)
        remote->place.name.topic_id = *repl__log_topic_id(remote->log);
    int rc = repl__access_read(remote->tier, &list->access_wait, &remote->place, err);
    /* Another owner's segments may have this log's ids and epochs, and other records. */
    if (!rc && remote->has_log)
        rc = repl__access_check_owner(remote->tier, err);
    if (rc)
        return rc;
    if (!remote->loaded || !remote->last_commit || remote->place.layout != old_layout ||
        remote->place.layout != REPL_TIER_LAYOUT_LIBREPL)
        list->kind = REPL__LIST_ALL;
    if (list->kind == REPL__LIST_ALL)
        remote->catalog.generation++;
    else
        memcpy(list->start_after, remote->last_commit, strlen(remote->last_commit) + 1);
    memcpy(list->last_commit, list->start_after, sizeof list->last_commit);
    return 0;
}

static int list_keys(lister *list, repl_error *err)
{
    repl_tier_log *remote = list->remote;
    repl__catalog *catalog = &remote->catalog;
    bool is_own = remote->place.layout == REPL_TIER_LAYOUT_LIBREPL;
    char prefix[REPL__KEY_BYTES];
    (is_own ? repl__catalog_prefix : repl__data_prefix)(prefix, &remote->place);
    int rc = repl__call_list(&list->call, prefix, list->start_after,
                             is_own ? note_marker : note_kafka_object, list, err);
    if (rc)
        return rc;
    if (list->kind == REPL__LIST_ALL)
        repl__catalog_prune(catalog);
    repl__catalog_changed(catalog);
    keep_error(remote, &remote->damage, NULL);
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *segment = catalog->segments[i];
        segment->finished = is_finished(segment, remote->place.layout);
        if (!segment->finished || segment->has_epochs || repl__segment_expired(catalog, segment))
            continue;
        if (repl__grow(catalog->mem, &list->undescribed, &list->undescribed_capacity,
                       list->undescribed_count + 1, sizeof(repl__remote_segment *)))
            return repl__fail_memory(err);
        list->undescribed[list->undescribed_count] = NULL;
        repl__segment_hold(catalog->mem, &list->undescribed[list->undescribed_count++], segment);
    }
    return 0;
}

/* One bad description costs its own segment, and shows as damage or as a hole. */
static int run_describer(lister *list, repl__describer *describer, repl_error *err)
{
    repl_tier_log *remote = list->remote;
    while (describer->segment || list->undescribed_count) {
        if (!describer->segment) {
            describer->segment = list->undescribed[--list->undescribed_count];
            describer->step = 0;
        }
        int rc = repl__describe(remote, describer, err);
        if (rc == REPL_ECORRUPT) {
            keep_error(remote, &remote->damage, err);
            if (!remote->damage)
                return repl__fail_memory(err);
        } else if (rc && rc != REPL_ENOTFOUND) {
            return rc;
        }
        repl__segment_hold(remote->catalog.mem, &describer->segment, NULL);
        repl__catalog_changed(&remote->catalog);
    }
    return 0;
}

static int describe_all(lister *list, repl_error *err)
{
    int result = 0;
    for (size_t i = 0; i < DESCRIBERS; i++) {
        int rc = run_describer(list, &list->describers[i], err);
        if (rc && rc != REPL_EAGAIN)
            return rc;
        if (rc)
            result = rc;
    }
    return result;
}

static repl__remote_segment *newest_segment(const repl__catalog *catalog)
{
    repl__remote_segment *newest = NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        repl__remote_segment *segment = catalog->segments[i];
        const repl__facts *facts = &segment->facts;
        if (repl__segment_readable(catalog, segment) &&
            (!newest || facts->last_epoch > newest->facts.last_epoch ||
             (facts->last_epoch == newest->facts.last_epoch && facts->end > newest->facts.end)))
            newest = segment;
    }
    return newest;
}

/* The commits tell the same as a damaged index would have. */
static int trace_lineage(repl_tier_log *remote, const repl__remote_segment *newest, repl_error *err)
{
    const repl__catalog *catalog = &remote->catalog;
    int64_t start = newest->facts.start;
    keep_error(remote, &remote->damage, err);
    remote->own_end = newest->facts.end;
    repl__catalog_changed(&remote->catalog);
    if (!remote->damage || repl__epochs_copy(&remote->own_epochs, catalog->mem, &newest->epochs) ||
        repl__catalog_trace_back(catalog, &remote->own_epochs, &start, 0, remote->own_end)) {
        remote->loaded = false;
        return repl__fail_memory(err);
    }
    remote->damage->code = REPL_ECORRUPT;
    return 0;
}

/* With no log to judge by, the history that won is that of the newest epoch. */
static int find_lineage(lister *list, repl_error *err)
{
    repl_tier_log *remote = list->remote;
    if (remote->has_log)
        return 0;
    repl__remote_segment *newest = newest_segment(&remote->catalog);
    repl__cursor text = repl__cursor_over(NULL, 0);
    int rc = newest ? repl__segment_index(remote, newest, REPL_TIER_INDEX_EPOCHS,
                                          REPL__LANE_CATALOG, &list->hold, &text, err)
                    : 0;
    if (rc == REPL_ECORRUPT || rc == REPL_ENOTFOUND)
        return trace_lineage(remote, newest, err);
    if (rc)
        return rc;
    remote->own_end = newest ? newest->facts.end : 0;
    repl__catalog_changed(&remote->catalog);
    rc = repl__epochs_parse(&remote->own_epochs, remote->catalog.mem,
                            (repl__span){(const char *)text.at, repl__cursor_left(&text)}, err);
    if (rc) {
        remote->loaded = false;
        repl__hold_forget(&list->hold);
        repl__error_prefix(err, "the epochs of the newest segment in the tier");
    }
    return rc;
}

static int run_steps(lister *list, repl_error *err)
{
    static int (*const steps[])(lister *, repl_error *) = {[FIND_LAYOUT] = find_layout,
                                                           [LIST_KEYS] = list_keys,
                                                           [DESCRIBE] = describe_all,
                                                           [FIND_LINEAGE] = find_lineage};
    for (; list->step < (int)REPL__COUNT(steps); list->step++) {
        int rc = steps[list->step](list, err);
        if (rc)
            return rc;
    }
    repl_tier_log *remote = list->remote;
    repl__free(remote->catalog.mem, remote->last_commit);
    remote->last_commit =
        *list->last_commit ? repl__strdup(remote->catalog.mem, list->last_commit) : NULL;
    remote->loaded = true;
    if (list->kind == REPL__LIST_ALL)
        remote->listed_ms = repl__now_ms(remote->engine);
    return 0;
}

static lister *new_lister(repl_tier_log *remote)
{
    lister *list = repl__calloc(remote->catalog.mem, 1, sizeof *list);
    if (!list)
        return NULL;
    repl__task *task = &remote->listing_task;
    list->remote = remote;
    list->kind = remote->next_listing;
    list->access_wait.waiter = task;
    list->call = repl__call_on(&remote->tier->scheduler, REPL__LANE_CATALOG, task);
    list->hold = repl__hold_on(&remote->tier->cache, task);
    for (size_t i = 0; i < DESCRIBERS; i++)
        list->describers[i] =
            (repl__describer){.call = list->call, .content = repl__buffer_on(remote->catalog.mem)};
    repl__list_init(&list->waits);
    while (!repl__list_empty(&remote->listing_waits))
        repl__list_append(&list->waits, repl__list_pop(&remote->listing_waits));
    return list;
}

static void end_lister(repl_tier_log *remote)
{
    lister *list = remote->lister;
    const repl_allocator *mem = remote->catalog.mem;
    if (!list)
        return;
    remote->lister = NULL;
    repl__waits_answer(remote->engine, &list->waits);
    repl__wait_cancel(&list->access_wait);
    repl__call_reset(&list->call);
    repl__hold_release(&list->hold);
    for (size_t i = 0; i < DESCRIBERS; i++) {
        repl__call_reset(&list->describers[i].call);
        repl__buffer_release(&list->describers[i].content);
        repl__segment_hold(mem, &list->describers[i].segment, NULL);
    }
    for (size_t i = 0; i < list->undescribed_count; i++)
        repl__segment_hold(mem, &list->undescribed[i], NULL);
    repl__free(mem, list->undescribed);
    repl__free(mem, list);
}

static void run_listing(repl__task *task)
{
    repl_tier_log *remote = REPL__OWNER(task, repl_tier_log, listing_task);
    if (!remote->lister) {
        if (repl__list_empty(&remote->listing_waits))
            return;
        remote->lister = new_lister(remote);
        remote->next_listing = REPL__LIST_NOTHING;
    }
    repl_error error = REPL__ERROR_INIT;
    int rc = remote->lister ? run_steps(remote->lister, &error) : repl__fail_memory(&error);
    if (rc == REPL_EAGAIN)
        return;
    remote->listing_code = rc;
    keep_error(remote, &remote->listing_error, rc ? &error : NULL);
    if (!remote->lister)
        repl__waits_answer(remote->engine, &remote->listing_waits);
    end_lister(remote);
    repl__task_post(remote->engine, task);
}

void repl__listing_init(repl_tier_log *remote)
{
    remote->catalog = repl__catalog_on(repl__tier_memory(remote->tier), remote->engine->hash_seed);
    remote->listing_task.run = run_listing;
    repl__list_init(&remote->listing_waits);
}

void repl__listing_stop(repl_tier_log *remote)
{
    end_lister(remote);
    repl__waits_answer(remote->engine, &remote->listing_waits);
    repl__task_cancel(&remote->listing_task);
    remote->listing_code = REPL_ECANCELED;
    keep_error(remote, &remote->listing_error, NULL);
    keep_error(remote, &remote->damage, NULL);
    repl__free(remote->catalog.mem, remote->last_commit);
    remote->last_commit = NULL;
    remote->loaded = false;
    repl__epochs_release(&remote->own_epochs, remote->catalog.mem);
    repl__catalog_release(&remote->catalog);
}

int repl__list(repl_tier_log *remote, repl__listing_kind kind, repl__wait *wait, repl_error *err)
{
    if (repl__wait_take(wait)) {
        int code = remote->listing_code;
        if (remote->listing_error)
            return repl__error_copy(err, remote->listing_error);
        return code ? repl__fail(err, code, "cannot list the tier: %s", repl_strerror(code)) : 0;
    }
    if (!repl__linked(&wait->link)) {
        repl__list_append(&remote->listing_waits, &wait->link);
        remote->next_listing = REPL__MAX(remote->next_listing, kind);
        repl__task_post(remote->engine, &remote->listing_task);
    }
    return REPL_EAGAIN;
}

/* With no log, the start is that of the newest leader's floor, so that a lost first segment shows
 * as a hole. With no floor nothing was ever given up; but Kafka's buckets have none, so there it is
 * that of the first segment. */
static int64_t own_start(const repl_tier_log *remote)
{
    const repl__catalog *catalog = &remote->catalog;
    const repl__facts *newest = repl__newest_floor(catalog);
    if (newest)
        return newest->start;
    if (remote->place.layout == REPL_TIER_LAYOUT_LIBREPL)
        return 0;
    int64_t start = remote->own_end;
    for (size_t i = 0; i < catalog->count; i++)
        if (repl__segment_readable(catalog, catalog->segments[i]))
            start = REPL__MIN(start, catalog->segments[i]->facts.start);
    return start;
}

repl__lineage repl__lineage_of(const repl_tier_log *remote)
{
    if (remote->log) {
        const repl__log_offsets *offsets = repl__log_offsets_of(remote->log);
        return (repl__lineage){repl__log_epochs(remote->log), offsets->start, offsets->local_start,
                               offsets->end};
    }
    int64_t start = own_start(remote);
    int64_t end = REPL__MAX(start, remote->own_end);
    return (repl__lineage){&remote->own_epochs, start, end, end};
}

int repl__route(repl_tier_log *remote, repl_error *err)
{
    if (remote->catalog.routed)
        return 0;
    repl__lineage lineage = repl__lineage_of(remote);
    return repl__catalog_route(&remote->catalog, &lineage, err);
}

int repl__tier_load(repl_tier_log *remote, repl__wait *wait, repl_error *err)
{
    if (remote->has_log && !remote->log)
        return repl__fail(err, REPL_EMISUSE, "the log that was attached to the tier is closed");
    if (remote->has_log && !remote->log_loaded) {
        int state = repl_log_status(remote->log, err);
        if (state)
            return state;
    }
    int rc = remote->loaded ? 0 : repl__list(remote, REPL__LIST_ALL, wait, err);
    if (rc)
        return rc;
    repl__wait_cancel(wait);
    return repl__route(remote, err);
}

int64_t repl__tier_end(const repl_tier_log *remote)
{
    return remote->log ? remote->catalog.covered : repl__lineage_of(remote).end;
}

int repl__fail_hole(const repl_tier_log *remote, int64_t offset, repl_error *err)
{
    char prefix[REPL__KEY_BYTES];
    repl__data_prefix(prefix, &remote->place);
    const repl__stretch *next = repl__route_from(&remote->catalog, offset);
    int64_t end = repl__lineage_of(remote).local_start;
    if (next && (next->start < end || end <= offset))
        end = next->start;
    return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset,
                         "the tier lacks offsets %" PRId64 " to %" PRId64 " under \"%s\"%s%s",
                         offset, end - 1, prefix,
                         remote->damage ? ": " : "; is it the right bucket and prefix?",
                         remote->damage ? remote->damage->message : "");
}
