/* The object store that the nodes share. Requests take time, fail, and sometimes take effect after
 * their sender was told nothing, or has died. */
#include <stdlib.h>
#include <string.h>

#include "sim/sim.h"

#define MOST_DELAY_MS 40
#define MOST_LATE_MS 2000
#define PAGE_KEYS 7

typedef enum operation {
    PUT,
    GET,
    LIST,
    REMOVE
} operation;

typedef struct object {
    struct object *next;
    char *key;
    uint8_t *bytes;
    size_t length;
} object;

typedef struct request {
    struct request *next;
    operation operation;
    node *sender;
    repl_tier_request *handle; /* NULL once the sender no longer waits. */
    object *carried;           /* The key, and a put's bytes. */
    const char *after;
    void *data;
    uint64_t position;
    size_t length;
    bool if_absent;
    bool is_unsent; /* Its node made it after dying inside a file call. */
    int64_t due_ms;
} request;

typedef struct bucket {
    object *objects; /* In order of key. */
    request *requests;
} bucket;

static void free_object(object *o)
{
    if (o) {
        free(o->key);
        free(o->bytes);
    }
    free(o);
}

bucket *bucket_new(void)
{
    return calloc(1, sizeof(bucket));
}

void bucket_free(bucket *b)
{
    for (object *next = NULL; b->objects; b->objects = next) {
        next = b->objects->next;
        free_object(b->objects);
    }
    for (request *next = NULL; b->requests; b->requests = next) {
        next = b->requests->next;
        free_object(b->requests->carried);
        free(b->requests);
    }
    free(b);
}

static request *enqueue(node *n, repl_tier_request *handle, operation op, const char *key)
{
    request *r = calloc(1, sizeof *r);
    *r = (request){n->sim->bucket->requests, op, n, handle, calloc(1, sizeof(object))};
    r->carried->key = strdup(key);
    r->is_unsent = node_disk_has_stopped(n);
    r->due_ms = n->sim->now_ms + (int64_t)sim_random(n->sim, MOST_DELAY_MS);
    n->sim->bucket->requests = r;
    return r;
}

static void put_object(void *user, repl_tier_request *handle, const char *key, uint64_t length,
                       uint32_t flags)
{
    uint8_t *bytes = malloc((size_t)length + 1);
    if (repl_tier_request_read(handle, 0, bytes, (size_t)length, NULL)) {
        free(bytes);
        repl_tier_request_complete(handle, REPL_TIER_RETRY, 0, "the upload was cut short");
        return;
    }
    request *r = enqueue(user, handle, PUT, key);
    r->carried->bytes = bytes;
    r->carried->length = (size_t)length;
    r->if_absent = flags & REPL_TIER_PUT_IF_ABSENT;
}

static void get_object(void *user, repl_tier_request *handle, const char *key, uint64_t position,
                       void *data, size_t length)
{
    request *r = enqueue(user, handle, GET, key);
    r->position = position;
    r->data = data;
    r->length = length;
}

static void list_objects(void *user, repl_tier_request *handle, const char *prefix,
                         const char *start_after, const char *page)
{
    enqueue(user, handle, LIST, prefix)->after = page[0] ? page : start_after;
}

static void remove_object(void *user, repl_tier_request *handle, const char *key)
{
    enqueue(user, handle, REMOVE, key);
}

repl_tier_hooks bucket_hooks(node *n)
{
    return (repl_tier_hooks){.size = sizeof(repl_tier_hooks),
                             .flags = n->sim->has_if_absent ? REPL_TIER_HOOKS_IF_ABSENT : 0,
                             .user = n,
                             .put_object = put_object,
                             .get_object = get_object,
                             .list_objects = list_objects,
                             .remove_object = remove_object};
}

void bucket_abandon(node *n)
{
    for (request *r = n->sim->bucket->requests; r; r = r->next)
        if (r->sender == n)
            r->handle = NULL;
}

static void list(const object *first, const request *r)
{
    const char *prefix = r->carried->key;
    int count = 0;
    for (const object *o = first; o && strncmp(o->key, prefix, strlen(prefix)) == 0; o = o->next) {
        if (r->after && strcmp(o->key, r->after) <= 0)
            continue;
        OK(repl_tier_request_add_key(r->handle, o->key, o->length, ERR));
        if (++count == PAGE_KEYS) {
            OK(repl_tier_request_set_page(r->handle, o->key, ERR));
            return;
        }
    }
}

static int32_t perform(sim *s, request *r, size_t *received)
{
    object **slot = &s->bucket->objects;
    while (*slot && strcmp((*slot)->key, r->carried->key) < 0)
        slot = &(*slot)->next;
    object *found = *slot && strcmp((*slot)->key, r->carried->key) == 0 ? *slot : NULL;
    if (r->operation == LIST && r->handle)
        list(*slot, r);
    if (r->operation == GET && !found)
        return REPL_TIER_NOT_FOUND;
    if (r->operation == GET && r->handle && r->position < found->length) {
        size_t left = found->length - (size_t)r->position;
        *received = left < r->length ? left : r->length;
        memcpy(r->data, found->bytes + r->position, *received);
    }
    if (r->operation == PUT && found && r->if_absent)
        return REPL_TIER_EXISTS;
    if ((r->operation == PUT || r->operation == REMOVE) && found) {
        *slot = found->next;
        free_object(found);
    }
    if (r->operation == PUT) {
        metadata_history_put(s, r->carried->key, r->carried->bytes, r->carried->length);
        r->carried->next = *slot;
        *slot = r->carried;
        r->carried = NULL;
    }
    return REPL_TIER_OK;
}

/* Returns whether the request is over. */
static bool answer(sim *s, request *r)
{
    repl_tier_request *handle = r->handle;
    if (r->is_unsent && !handle)
        return true;
    bool is_down = s->now_ms < r->sender->storeless_until_ms;
    if (handle && !s->calm && (is_down || sim_one_in(s, 15))) {
        bool lands = r->operation == PUT && sim_one_in(s, is_down ? 8 : 2);
        sim_count(lands ? PATH_LATE_PUT : PATH_STORE_FAULT);
        r->handle = NULL;
        r->due_ms =
            s->now_ms + (int64_t)sim_random(s, sim_one_in(s, 2) ? MOST_LATE_MS : MOST_DELAY_MS);
        repl_tier_request_complete(
            handle, lands || sim_one_in(s, 2) ? REPL_TIER_RETRY : REPL_TIER_THROTTLED, 0,
            "a fault");
        return !lands;
    }
    size_t received = 0;
    int32_t result = perform(s, r, &received);
    if (handle)
        repl_tier_request_complete(handle, result, received, NULL);
    return true;
}

/* A node that is down has closed its tier, and only waits for the answers. */
static bool is_due(const sim *s, const request *r)
{
    if (r->handle && r->sender->state == NODE_DOWN)
        return true;
    return r->due_ms <= s->now_ms && !(r->handle && (r->is_unsent || r->sender->w->paused));
}

void bucket_step(sim *s)
{
    /* An answer may add requests at the front, so each search starts over. */
    for (request **slot = &s->bucket->requests; *slot;) {
        request *r = *slot;
        if (!is_due(s, r)) {
            slot = &r->next;
            continue;
        }
        *slot = r->next;
        if (answer(s, r)) {
            free_object(r->carried);
            free(r);
        } else {
            r->next = s->bucket->requests;
            s->bucket->requests = r;
        }
        slot = &s->bucket->requests;
    }
}
