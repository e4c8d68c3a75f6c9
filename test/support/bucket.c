#include "support/bucket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/random.h"
#include "support/test.h"

static void remove_at(bucket *store, size_t index)
{
    free(store->objects[index].data);
    store->count--;
    memmove(store->objects + index, store->objects + index + 1,
            (store->count - index) * sizeof *store->objects);
}

void bucket_clear(bucket *store)
{
    bucket_remove(store, "");
    free(store->objects);
    *store = (bucket){0};
}

static bucket_object *object_named(const bucket *store, const char *key)
{
    for (size_t i = 0; i < store->count; i++)
        if (strcmp(store->objects[i].key, key) == 0)
            return &store->objects[i];
    return NULL;
}

void bucket_put(bucket *store, const char *key, const void *data, size_t length)
{
    bucket_object object = {.data = malloc(length + 1), .length = length};
    snprintf(object.key, sizeof object.key, "%s", key);
    memcpy(object.data, data, length);
    object.data[length] = '\0';
    bucket_object *old = object_named(store, object.key);
    if (old)
        remove_at(store, (size_t)(old - store->objects));
    bucket_object *objects = realloc(store->objects, (store->count + 1) * sizeof object);
    if (!objects)
        abort();
    store->objects = objects;
    size_t at = store->count++;
    for (; at > 0 && strcmp(objects[at - 1].key, object.key) > 0; at--)
        objects[at] = objects[at - 1];
    objects[at] = object;
}

size_t bucket_count(const bucket *store, const char *part)
{
    size_t count = 0;
    for (size_t i = 0; i < store->count; i++)
        count += strstr(store->objects[i].key, part) != NULL;
    return count;
}

bucket_object *bucket_find(const bucket *store, const char *part)
{
    for (size_t i = 0; i < store->count; i++)
        if (strstr(store->objects[i].key, part))
            return &store->objects[i];
    ck_abort_msg("no key contains %s", part);
    abort();
}

void bucket_remove(bucket *store, const char *part)
{
    for (size_t i = store->count; i-- > 0;)
        if (strstr(store->objects[i].key, part))
            remove_at(store, i);
}

static int32_t do_put(const client *user, const client_request *call)
{
    const bucket_object *old = object_named(user->store, call->key);
    if (old && call->flags & REPL_TIER_PUT_IF_ABSENT)
        return REPL_TIER_EXISTS;
    uint8_t *data = malloc((size_t)call->length + 1);
    int rc = repl_tier_request_read(call->request, 0, data, (size_t)call->length, NULL);
    if (!rc && old && (old->length != call->length || memcmp(old->data, data, old->length) != 0))
        ck_abort_msg("%s was overwritten with other bytes", call->key);
    if (!rc)
        bucket_put(user->store, call->key, data, (size_t)call->length);
    free(data);
    return rc ? REPL_TIER_FATAL : REPL_TIER_OK;
}

/* Each page is in reverse order, on which the library must not depend. */
static void do_list(const client *user, const client_request *call)
{
    const bucket *store = user->store;
    const char *after = *call->page ? call->page : call->start_after;
    size_t first = 0;
    while (first < store->count && (strcmp(store->objects[first].key, after) <= 0 ||
                                    strcmp(store->objects[first].key, call->key) < 0))
        first++;
    size_t end = first;
    while (end < store->count &&
           strstr(store->objects[end].key, call->key) == store->objects[end].key)
        end++;
    if (end - first > user->page_keys) {
        end = first + user->page_keys;
        repl_tier_request_set_page(call->request, store->objects[end - 1].key, NULL);
    }
    while (end-- > first)
        repl_tier_request_add_key(call->request, store->objects[end].key,
                                  store->objects[end].length, NULL);
}

static int32_t carry_out(const client *user, const client_request *call, size_t *received)
{
    const bucket_object *object = object_named(user->store, call->key);
    if (call->verb == PUTS)
        return do_put(user, call);
    if (call->verb == LISTS) {
        do_list(user, call);
        return REPL_TIER_OK;
    }
    if (!object)
        return REPL_TIER_NOT_FOUND;
    if (call->verb == REMOVES) {
        remove_at(user->store, (size_t)(object - user->store->objects));
    } else if (call->position < object->length) {
        uint64_t left = object->length - call->position;
        *received = (size_t)(left < call->length ? left : call->length);
        memcpy(call->data, object->data + call->position, *received);
    }
    return REPL_TIER_OK;
}

static void answer(const client *user, const client_request *call, fault kind)
{
    static const int32_t refusals[] = {[FAULT_THROTTLE] = REPL_TIER_THROTTLED,
                                       [FAULT_LOST_REQUEST] = REPL_TIER_RETRY,
                                       [FAULT_FATAL] = REPL_TIER_FATAL,
                                       [FAULT_NOT_FOUND] = REPL_TIER_NOT_FOUND};
    size_t received = 0;
    int32_t result = refusals[kind] ? refusals[kind] : carry_out(user, call, &received);
    if (kind == FAULT_LOST_REPLY)
        result = REPL_TIER_RETRY;
    if (kind == FAULT_SHORT)
        received /= 2;
    if (kind == FAULT_GARBLE && received)
        call->data[received - 1] ^= 1;
    repl_tier_request_complete(call->request, result, received, kind ? "injected fault" : NULL);
}

static fault choose_fault(client *user, const client_request *call)
{
    if (user->rule.verbs & call->verb && strstr(call->key, user->rule.key_part) &&
        ++user->matched >= user->rule.first && user->matched - user->rule.first < user->rule.count)
        return user->rule.kind;
    if (random_below(&user->random_state, 100) >= user->fault_percent)
        return FAULT_NONE;
    static const fault passing[] = {FAULT_THROTTLE, FAULT_LOST_REQUEST, FAULT_LOST_REPLY,
                                    FAULT_HOLD};
    return passing[random_below(&user->random_state, sizeof passing / sizeof *passing)];
}

static void submit(client *user, client_request call)
{
    user->dead |= user->dies_with_disk && memfs_count(user->machine)->faults > 0;
    if (user->dead)
        return;
    user->requests++;
    user->writes += (call.verb & (PUTS | REMOVES)) != 0;
    fault kind = choose_fault(user, &call);
    size_t received = 0;
    if (kind == FAULT_CRASH_AFTER)
        carry_out(user, &call, &received);
    if (kind >= FAULT_CRASH) {
        user->dead = true;
        memfs_stop_at(user->machine, 1);
    } else if (kind == FAULT_HOLD) {
        ck_assert_uint_lt(user->held_count, CLIENT_MOST_HELD);
        user->held[user->held_count++] = call;
    } else {
        answer(user, &call, kind);
    }
}

size_t client_release(client *user)
{
    size_t count = user->held_count;
    for (size_t i = 0; i < count; i++) {
        client_request call = user->held[0];
        memmove(user->held, user->held + 1, --user->held_count * sizeof call);
        answer(user, &call, FAULT_NONE);
    }
    return count;
}

void client_fail(client *user, unsigned verbs, const char *key_part, fault kind, size_t count)
{
    user->matched = 0;
    user->rule.verbs = verbs;
    user->rule.key_part = key_part;
    user->rule.kind = kind;
    user->rule.first = 1;
    user->rule.count = count;
}

void client_mend(client *user)
{
    client_fail(user, 0, "", FAULT_NONE, 0);
    user->fault_percent = 0;
}

static void put_object(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags)
{
    submit(user, (client_request){request, PUTS, key, .flags = flags, .length = length});
}

static void get_object(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length)
{
    submit(user, (client_request){request, GETS, key, .position = position, .length = length,
                                  .data = data});
}

static void list_objects(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page)
{
    submit(user,
           (client_request){request, LISTS, prefix, .start_after = start_after, .page = page});
}

static void remove_object(void *user, repl_tier_request *request, const char *key)
{
    submit(user, (client_request){request, REMOVES, .key = key});
}

static void cancel(void *user, repl_tier_request *request)
{
    (void)request;
    ((client *)user)->cancels++;
}

repl_tier_hooks client_hooks(client *user)
{
    return (repl_tier_hooks){sizeof(repl_tier_hooks),
                             REPL_TIER_HOOKS_IF_ABSENT,
                             user,
                             put_object,
                             get_object,
                             list_objects,
                             remove_object,
                             cancel};
}
