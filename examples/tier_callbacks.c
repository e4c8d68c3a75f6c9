/* Tiers a log into an object store of the host's own, here a table in memory, and reads back
 * records that are no longer on the disk.
 *
 *     tier_callbacks NEW-DIRECTORY
 */
#include <inttypes.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RECORDS 1000

typedef struct object {
    struct object *next;
    char *key;
    size_t length;
    unsigned char bytes[];
} object;

static repl_error error = {.size = sizeof error};

static void check(int rc)
{
    if (rc) {
        fprintf(stderr, "tier_callbacks: %s\n", error.message);
        exit(1);
    }
}

static object **find(object **link, const char *key)
{
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    return link;
}

static void unlink_object(object **link)
{
    object *gone = *link;
    *link = gone->next;
    free(gone->key);
    free(gone);
}

/* These hooks complete each request at once. A real store would complete it later. */
static void put_object(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags)
{
    object **link = find(user, key);
    if (*link) { /* The library never puts other bytes under a key that it has used. */
        int32_t result = flags & REPL_TIER_PUT_IF_ABSENT ? REPL_TIER_EXISTS : REPL_TIER_OK;
        repl_tier_request_complete(request, result, 0, NULL);
        return;
    }
    object *item = malloc(sizeof *item + length);
    char *own_key = strdup(key);
    if (!item || !own_key || repl_tier_request_read(request, 0, item->bytes, length, NULL)) {
        free(item);
        free(own_key);
        repl_tier_request_complete(request, REPL_TIER_FATAL, 0, "cannot hold the object");
        return;
    }
    item->next = NULL;
    item->key = own_key;
    item->length = length;
    *link = item;
    repl_tier_request_complete(request, REPL_TIER_OK, 0, NULL);
}

static void get_object(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length)
{
    const object *item = *find(user, key);
    size_t copied = item && position < item->length ? item->length - position : 0;
    if (copied > length)
        copied = length;
    if (copied)
        memcpy(data, item->bytes + position, copied);
    repl_tier_request_complete(request, item ? REPL_TIER_OK : REPL_TIER_NOT_FOUND, copied, NULL);
}

static void list_objects(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page)
{
    (void)page; /* One page holds everything. */
    for (const object *item = *(object **)user; item; item = item->next)
        if (strncmp(item->key, prefix, strlen(prefix)) == 0 && strcmp(item->key, start_after) > 0)
            repl_tier_request_add_key(request, item->key, item->length, NULL);
    repl_tier_request_complete(request, REPL_TIER_OK, 0, NULL);
}

static void remove_object(void *user, repl_tier_request *request, const char *key)
{
    object **link = find(user, key);
    if (*link)
        unlink_object(link);
    repl_tier_request_complete(request, REPL_TIER_OK, 0, NULL);
}

static void append_records(repl_log *log)
{
    for (int i = 0; i < RECORDS; i++) {
        char text[32];
        repl_record record = {.size = sizeof record, .value = (const uint8_t *)text};
        record.value_length = (size_t)snprintf(text, sizeof text, "reading %d", i);
        check(repl_log_append_record(log, &record, NULL, &error));
    }
}

static void print_first_record(repl_engine *engine, repl_tier_log *remote)
{
    const uint8_t *batches = NULL;
    size_t length = 0;
    int64_t offset = 0;
    repl_records *records = NULL;
    repl_record record = {.size = sizeof record};
    check(repl_tier_log_read(remote, &offset, 0, 4096, &batches, &length, &error));
    check(repl_records_new(engine, 0, &records, &error));
    check(repl_records_load(records, batches, length, 0, &error));
    check(repl_records_next(records, &record, &error));
    printf("offset 0, from the tier: %.*s\n", (int)record.value_length, record.value);
    repl_records_free(records);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: tier_callbacks NEW-DIRECTORY\n", stderr);
        return 2;
    }
    object *objects = NULL;
    repl_tier_hooks hooks = {.size = sizeof hooks,
                             .flags = REPL_TIER_HOOKS_IF_ABSENT,
                             .user = &objects,
                             .put_object = put_object,
                             .get_object = get_object,
                             .list_objects = list_objects,
                             .remove_object = remove_object};
    repl_tier_options options = {.size = sizeof options, .hooks = &hooks, .owner = "example"};
    repl_engine *engine = NULL;
    repl_log *log = NULL;
    repl_tier *tier = NULL;
    repl_tier_log *remote = NULL;
    check(repl_engine_new(NULL, &engine, &error));
    check(repl_engine_set(engine, "segment.bytes", "8192", &error));
    check(repl_engine_set(engine, "local.retention.bytes", "8192", &error));
    check(repl_log_open(engine, argv[1], REPL_LOG_CREATE, &log, &error));
    check(repl_tier_open(engine, &options, &tier, &error));
    check(repl_tier_log_attach(tier, log, &remote, &error));

    append_records(log);
    check(repl_tier_log_maintain(remote, &error));
    repl_log_info info = {.size = sizeof info};
    check(repl_log_describe(log, &info, &error));
    printf("the log has offsets %" PRId64 " to %" PRId64 "; the disk has them from %" PRId64 "\n",
           info.start_offset, info.end_offset - 1, info.local_start_offset);
    print_first_record(engine, remote);

    repl_tier_log_close(remote);
    repl_tier_close(tier);
    check(repl_log_close(log, &error));
    repl_engine_free(engine);
    while (objects)
        unlink_object(&objects);
    return 0;
}
