#include "meta/publishers.h"

#include "meta/image.h"

typedef struct publisher {
    repl__link link;
    repl_meta_publisher table;
    bool is_host, started, removed;
    char name[];
} publisher;

void repl__publishers_init(repl__publishers *all, repl_engine *engine)
{
    *all = (repl__publishers){.engine = engine, .leader_id = -1, .leader_epoch = -1};
    repl__list_init(&all->list);
}

static publisher *find(const repl__publishers *all, const char *name)
{
    REPL__LIST_EACH (link, &all->list) {
        publisher *each = REPL__OWNER(link, publisher, link);
        if (!each->removed && strcmp(each->name, name) == 0)
            return each;
    }
    return NULL;
}

int repl__publishers_add(repl__publishers *all, const repl_meta_publisher *table, bool is_host,
                         repl_error *err)
{
    repl_meta_publisher given;
    int rc = repl__struct_in(&given, sizeof given, table, sizeof given, "publisher", err);
    if (rc)
        return rc;
    if (!given.name || !given.publish || given.flags || given.reserved)
        return repl__fail(err, REPL_EINVAL,
                          "a publisher needs a name and a publish function, and takes no flags");
    if (find(all, given.name))
        return repl__fail(err, REPL_EEXIST, "there is a publisher named %s already", given.name);
    size_t name_bytes = strlen(given.name) + 1;
    publisher *fresh = repl__calloc(&all->engine->env.mem, 1, sizeof *fresh + name_bytes);
    if (!fresh)
        return repl__fail_memory(err);
    fresh->table = given;
    fresh->is_host = is_host;
    memcpy(fresh->name, given.name, name_bytes);
    repl__list_append(&all->list, &fresh->link);
    return 0;
}

int repl__publishers_remove(repl__publishers *all, const char *name, repl_error *err)
{
    publisher *found = find(all, name);
    if (!found)
        return repl__fail(err, REPL_ENOTFOUND, "there is no publisher named %s", name);
    found->removed = true;
    return 0;
}

void repl__publishers_remove_all(repl__publishers *all)
{
    REPL__LIST_EACH (link, &all->list)
        REPL__OWNER(link, publisher, link)->removed = true;
}

static void call_begin(repl__publishers *all, const publisher *callee)
{
    all->in_round = true;
    if (callee->is_host)
        repl__callback_begin(all->engine);
}

static void call_end(repl__publishers *all, const publisher *callee)
{
    if (callee->is_host)
        repl__callback_end(all->engine);
    all->in_round = false;
}

static int publish_to(repl__publishers *all, const publisher *callee, const repl_meta_delta *delta,
                      const repl_meta_image *image, repl_meta_manifest *manifest)
{
    manifest->size = sizeof *manifest;
    manifest->leader_id = all->leader_id;
    manifest->leader_epoch = all->leader_epoch;
    call_begin(all, callee);
    int result = callee->table.publish(callee->table.user, delta, image, manifest);
    call_end(all, callee);
    if (result)
        repl__say(all->engine, REPL_LEVEL_ERROR, "publisher %s failed at offset %lld with %d%s",
                  callee->name, (long long)image->provenance.offset, result,
                  callee->started ? "" : ", and is removed");
    return result;
}

static void tell_leader(repl__publishers *all, const publisher *callee)
{
    if (callee->removed || !callee->table.leader_changed || all->leader_epoch < 0)
        return;
    call_begin(all, callee);
    callee->table.leader_changed(callee->table.user, all->leader_id, all->leader_epoch);
    call_end(all, callee);
}

void repl__publishers_publish(repl__publishers *all, const repl_meta_delta *delta,
                              const repl_meta_image *image, repl_meta_manifest *manifest)
{
    REPL__LIST_EACH (link, &all->list) {
        const publisher *each = REPL__OWNER(link, publisher, link);
        if (each->started && !each->removed)
            publish_to(all, each, delta, image, manifest);
    }
}

void repl__publishers_set_leader(repl__publishers *all, int32_t leader_id, int32_t epoch)
{
    if (all->leader_id == leader_id && all->leader_epoch == epoch)
        return;
    all->leader_id = leader_id;
    all->leader_epoch = epoch;
    REPL__LIST_EACH (link, &all->list) {
        const publisher *each = REPL__OWNER(link, publisher, link);
        if (each->started)
            tell_leader(all, each);
    }
}

/* The delta only borrows from the two images, so a first call cannot run out of memory. */
static void start(repl__publishers *all, publisher *callee, const repl_meta_image *empty,
                  const repl_meta_image *image)
{
    repl_meta_delta everything = {.base = (repl_meta_image *)empty, .state = image->state};
    repl_meta_manifest manifest = {.source = REPL_META_FROM_SNAPSHOT};
    if (publish_to(all, callee, &everything, image, &manifest))
        callee->removed = true;
    callee->started = true;
    tell_leader(all, callee);
}

static void close_publisher(repl__publishers *all, publisher *callee)
{
    repl__unlink(&callee->link);
    if (callee->table.closed) {
        call_begin(all, callee);
        callee->table.closed(callee->table.user);
        call_end(all, callee);
    }
    repl__free(&all->engine->env.mem, callee);
}

void repl__publishers_settle(repl__publishers *all, const repl_meta_image *empty,
                             const repl_meta_image *image)
{
    /* Each call may add or remove any publisher, so the search starts over after it. */
    for (repl__link *link = all->list.next; !all->in_round && link != &all->list;) {
        publisher *each = REPL__OWNER(link, publisher, link);
        if (!each->removed && (each->started || !image)) {
            link = link->next;
            continue;
        }
        if (each->removed)
            close_publisher(all, each);
        else
            start(all, each, empty, image);
        link = all->list.next;
    }
}
