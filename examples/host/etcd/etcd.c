/* etcd takes small values, and lists sizes only with them. So an object is a head, NAME/heads/KEY,
 * which holds its length and a token, and chunks, NAME/chunks/KEY#TOKEN#INDEX. A put writes the
 * chunks last to first, and the first in one transaction with the head. */
#include "etcd.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "../curl/libcrypto.h"
#include "gateway.h"

#define CHUNK_BYTES ((uint64_t)256 << 10)
#define PAGE_KEYS 1000
#define KEY_BYTES 1536
#define HEAD_BYTES 48
#define MOST_NAME_BYTES 255

typedef struct store {
    etcd_gateway gateway;
    libcrypto evp;
    char name[MOST_NAME_BYTES + 1];
    struct exchange *exchanges;
} store;

typedef struct exchange {
    etcd_call call; /* First, so that its callbacks can cast it. */
    struct exchange *next;
    store *owner;
    repl_tier_request *request;
    const char *key;
    bool if_absent;
    uint64_t token, object_length, chunk;
    uint64_t position, length, done_bytes; /* Of a get. */
    uint8_t *data;
    /* The request that is being written. */
    FILE *out;
    char *body;
    size_t body_length;
    bool is_broken;
} exchange;

static void complete(exchange *self, int32_t result, const char *cause)
{
    exchange **link = &self->owner->exchanges;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    repl_tier_request_complete(self->request, result, self->done_bytes, cause);
    free(self);
}

static void complete_malformed(exchange *self)
{
    complete(self, REPL_TIER_FATAL, "etcd holds a value there that librepl did not write");
}

static void begin_body(exchange *self)
{
    self->body = NULL;
    self->out = open_memstream(&self->body, &self->body_length);
    self->is_broken = !self->out;
}

static void write_text(exchange *self, const char *text)
{
    self->is_broken = self->is_broken || fputs(text, self->out) < 0;
}

/* As a JSON string in base64, which is how the gateway takes all bytes. */
static void write_bytes(exchange *self, const void *bytes, size_t length)
{
    unsigned char *text = malloc(length / 3 * 4 + 5);
    if (text)
        self->owner->evp.EncodeBlock(text, bytes, (int)length);
    self->is_broken = self->is_broken || !text || fprintf(self->out, "\"%s\"", text) < 0;
    free(text);
}

/* Writes `before`, and a key below the store's name. With is_end, the least that is above all keys
 * that start so. */
HOST_PRINTF(4, 5)
static void write_key(exchange *self, const char *before, bool is_end, const char *format, ...)
{
    char key[KEY_BYTES];
    int length = snprintf(key, sizeof key, "%s/", self->owner->name);
    va_list arguments;
    va_start(arguments, format);
    length += vsnprintf(key + length, sizeof key - (size_t)length, format, arguments);
    va_end(arguments);
    self->is_broken |= length >= KEY_BYTES;
    if (self->is_broken)
        return;
    key[length - 1] = (char)(key[length - 1] + is_end);
    write_text(self, before);
    write_bytes(self, key, (size_t)length);
}

static void write_head_key(exchange *self, const char *before)
{
    write_key(self, before, false, "heads/%s", self->key);
}

static void write_chunk_key(exchange *self, const char *before)
{
    write_key(self, before, false, "chunks/%s#%016" PRIx64 "#%" PRIu64, self->key, self->token,
              self->chunk);
}

static void send_body(exchange *self, const char *ending, const char *method,
                      void (*done)(etcd_call *, int32_t, const json_t *, const char *))
{
    write_text(self, ending);
    if ((self->out && fclose(self->out)) || self->is_broken) {
        free(self->body);
        complete(self, REPL_TIER_FATAL, "the request to etcd cannot be written");
        return;
    }
    self->call.done = done;
    repl__etcd_call_start(&self->owner->gateway, &self->call, method, self->body);
}

/* Decodes a field of a key and its value, with a NUL after it. The caller frees it. */
static char *take_bytes(const store *owner, const json_t *pair, const char *field, size_t *length)
{
    const jansson *json = &owner->gateway.json;
    const char *text = json->string_value(json->object_get(pair, field));
    size_t text_length = text ? strlen(text) : 0;
    char *bytes = text_length >= 4 ? malloc(text_length) : NULL;
    int count =
        bytes ? owner->evp.DecodeBlock((uint8_t *)bytes, (const uint8_t *)text, (int)text_length)
              : -1;
    if (count < 3) {
        free(bytes);
        return NULL;
    }
    *length = (size_t)count - (text[text_length - 1] == '=') - (text[text_length - 2] == '=');
    bytes[*length] = '\0';
    return bytes;
}

static bool take_head(const store *owner, const json_t *pair, uint64_t *length, uint64_t *token)
{
    size_t head_length = 0;
    char *head = take_bytes(owner, pair, "value", &head_length);
    char *end = head;
    if (head) {
        *length = strtoull(head, &end, 10);
        *token = strtoull(end, &end, 16);
    }
    bool is_whole = head && end == head + head_length && *token;
    free(head);
    return is_whole;
}

static const json_t *pair_at(const store *owner, const json_t *range, size_t index)
{
    const jansson *json = &owner->gateway.json;
    return json->array_get(json->object_get(range, "kvs"), index);
}

/* NULL if the request had to be completed already. */
static exchange *begin(store *owner, repl_tier_request *request, const char *key)
{
    exchange *self = calloc(1, sizeof *self);
    if (!self) {
        repl_tier_request_complete(request, REPL_TIER_RETRY, 0, "out of memory");
        return NULL;
    }
    *self = (exchange){.next = owner->exchanges, .owner = owner, .request = request, .key = key};
    owner->exchanges = self;
    return self;
}

static void put_chunk(exchange *self);

static void on_chunk_put(etcd_call *call, int32_t result, const json_t *reply, const char *cause)
{
    exchange *self = (exchange *)call;
    const jansson *json = &self->owner->gateway.json;
    if (result == REPL_TIER_OK && self->chunk) {
        self->chunk--;
        put_chunk(self);
        return;
    }
    if (result == REPL_TIER_OK && !json_is_true(json->object_get(reply, "succeeded"))) {
        /* The head in the way is this put's own if another endpoint took it before. */
        const json_t *range = json->object_get(
            json->array_get(json->object_get(reply, "responses"), 0), "response_range");
        uint64_t length = 0;
        uint64_t token = 0;
        bool is_own = take_head(self->owner, pair_at(self->owner, range, 0), &length, &token) &&
                      token == self->token;
        result = is_own ? REPL_TIER_OK : REPL_TIER_EXISTS;
    }
    complete(self, result, cause);
}

static void put_chunk(exchange *self)
{
    uint64_t position = self->chunk * CHUNK_BYTES;
    size_t length =
        (size_t)(self->object_length - position < CHUNK_BYTES ? self->object_length - position
                                                              : CHUNK_BYTES);
    uint8_t *bytes = malloc(length + 1);
    begin_body(self);
    self->is_broken |=
        !bytes || repl_tier_request_read(self->request, position, bytes, length, NULL);
    write_chunk_key(self, "{\"success\":[{\"request_put\":{\"key\":");
    write_text(self, ",\"value\":");
    if (!self->is_broken)
        write_bytes(self, bytes, length);
    free(bytes);
    if (!self->chunk) {
        char head[HEAD_BYTES];
        int head_length = snprintf(head, sizeof head, "%" PRIu64 " %016" PRIx64,
                                   self->object_length, self->token);
        write_head_key(self, "}},{\"request_put\":{\"key\":");
        write_text(self, ",\"value\":");
        write_bytes(self, head, (size_t)head_length);
    }
    if (!self->chunk && self->if_absent) {
        write_head_key(self,
                       "}}],\"compare\":[{\"target\":\"CREATE\",\"create_revision\":0,\"key\":");
        write_head_key(self, "}],\"failure\":[{\"request_range\":{\"key\":");
    }
    send_body(self, "}}]}", "kv/txn", on_chunk_put);
}

static void put_object(void *user, repl_tier_request *request, const char *key, uint64_t length,
                       uint32_t flags)
{
    exchange *self = begin(user, request, key);
    if (!self)
        return;
    self->if_absent = flags & REPL_TIER_PUT_IF_ABSENT;
    self->object_length = length;
    self->chunk = length ? (length - 1) / CHUNK_BYTES : 0;
    if (getentropy(&self->token, sizeof self->token)) {
        complete(self, REPL_TIER_RETRY, "the system has no random bytes");
        return;
    }
    self->token |= 1;
    put_chunk(self);
}

static void get_chunk(exchange *self);

/* A chunk is missing only if the object has been removed since its head was read. */
static void on_got(etcd_call *call, int32_t result, const json_t *reply, const char *cause)
{
    exchange *self = (exchange *)call;
    const json_t *pair = result == REPL_TIER_OK ? pair_at(self->owner, reply, 0) : NULL;
    if (!pair) {
        complete(self, result == REPL_TIER_OK ? REPL_TIER_NOT_FOUND : result, cause);
        return;
    }
    bool is_sound = false;
    if (self->token) {
        size_t length = 0;
        char *bytes = take_bytes(self->owner, pair, "value", &length);
        size_t skipped = (size_t)((self->position + self->done_bytes) % CHUNK_BYTES);
        is_sound = bytes && length > skipped;
        if (is_sound) {
            uint64_t wanted = self->length - self->done_bytes;
            size_t taken = length - skipped < wanted ? length - skipped : (size_t)wanted;
            memcpy(self->data + self->done_bytes, bytes + skipped, taken);
            self->done_bytes += taken;
        }
        free(bytes);
    } else {
        is_sound = take_head(self->owner, pair, &self->object_length, &self->token);
    }
    (is_sound ? get_chunk : complete_malformed)(self);
}

static void get_chunk(exchange *self)
{
    uint64_t position = self->position + self->done_bytes;
    if (self->done_bytes == self->length || position >= self->object_length) {
        complete(self, REPL_TIER_OK, NULL);
        return;
    }
    self->chunk = position / CHUNK_BYTES;
    begin_body(self);
    write_chunk_key(self, "{\"key\":");
    send_body(self, "}", "kv/range", on_got);
}

static void get_object(void *user, repl_tier_request *request, const char *key, uint64_t position,
                       void *data, size_t length)
{
    exchange *self = begin(user, request, key);
    if (!self)
        return;
    self->position = position;
    self->data = data;
    self->length = length;
    begin_body(self);
    write_head_key(self, "{\"key\":");
    send_body(self, "}", "kv/range", on_got);
}

static void on_listed(etcd_call *call, int32_t result, const json_t *reply, const char *cause)
{
    exchange *self = (exchange *)call;
    const store *owner = self->owner;
    size_t skipped = strlen(owner->name) + strlen("/heads/");
    bool has_more =
        result == REPL_TIER_OK && json_is_true(owner->gateway.json.object_get(reply, "more"));
    const json_t *pair;
    for (size_t i = 0; result == REPL_TIER_OK && (pair = pair_at(owner, reply, i)); i++) {
        size_t key_length = 0;
        char *key = take_bytes(owner, pair, "key", &key_length);
        bool is_sound = key && key_length > skipped &&
                        take_head(owner, pair, &self->object_length, &self->token);
        if (is_sound)
            (void)repl_tier_request_add_key(self->request, key + skipped, self->object_length,
                                            NULL);
        if (is_sound && has_more && !pair_at(owner, reply, i + 1))
            (void)repl_tier_request_set_page(self->request, key + skipped, NULL);
        free(key);
        if (!is_sound) {
            complete_malformed(self);
            return;
        }
    }
    complete(self, result, cause);
}

static void list_objects(void *user, repl_tier_request *request, const char *prefix,
                         const char *start_after, const char *page)
{
    exchange *self = begin(user, request, prefix);
    if (!self)
        return;
    const char *after = page[0] ? page : start_after;
    char limit[32];
    (void)snprintf(limit, sizeof limit, ",\"limit\":%d}", PAGE_KEYS);
    begin_body(self);
    if (strcmp(after, prefix) >= 0 && after[0])
        write_key(self, "{\"key\":", false, "heads/%s%c", after, '\0');
    else
        write_head_key(self, "{\"key\":");
    write_key(self, ",\"range_end\":", true, "heads/%s", prefix);
    send_body(self, limit, "kv/range", on_listed);
}

static void on_removed(etcd_call *call, int32_t result, const json_t *reply, const char *cause)
{
    (void)reply;
    complete((exchange *)call, result, cause);
}

/* This takes the chunks of puts that lost, or were cut short, too. */
static void remove_object(void *user, repl_tier_request *request, const char *key)
{
    exchange *self = begin(user, request, key);
    if (!self)
        return;
    begin_body(self);
    write_head_key(self, "{\"success\":[{\"request_delete_range\":{\"key\":");
    write_key(self, "}},{\"request_delete_range\":{\"key\":", false, "chunks/%s#", key);
    write_key(self, ",\"range_end\":", true, "chunks/%s#", key);
    send_body(self, "}}]}", "kv/txn", on_removed);
}

static void abandon(exchange *self, const char *cause)
{
    repl__etcd_call_cancel(&self->call);
    complete(self, REPL_TIER_RETRY, cause);
}

static void cancel(void *user, repl_tier_request *request)
{
    exchange *self = ((store *)user)->exchanges;
    while (self && self->request != request)
        self = self->next;
    if (self)
        abandon(self, "the request was canceled");
}

static int open_store(store *self, repl__loop *loop, const char *url, repl_error *err)
{
    const char *endpoints = strstr(url, "://") + 3;
    size_t endpoints_length = strcspn(endpoints, "/");
    const char *name = endpoints + endpoints_length + (endpoints[endpoints_length] != '\0');
    size_t name_length = strlen(name);
    while (name_length && name[name_length - 1] == '/')
        name_length--;
    if (strchr(endpoints, '@'))
        return host_fail(err, REPL_EINVAL, "etcd's user goes in ETCDCTL_USER, not in the URL");
    if (!name_length || name_length > MOST_NAME_BYTES)
        return host_fail(
            err, REPL_EINVAL,
            "an etcd URL is etcd://HOST:PORT[,...]/NAME, with a name of at most %d bytes",
            MOST_NAME_BYTES);
    memcpy(self->name, name, name_length);
    char *list = strndup(endpoints, endpoints_length);
    int rc =
        list ? repl__etcd_gateway_open(&self->gateway, loop, list, !strncmp(url, "etcds:", 6), err)
             : host_fail_memory(err);
    free(list);
    return rc ? rc : repl__libcrypto_load(&self->evp, err);
}

int repl__etcd_open(repl__loop *loop, const char *url, repl_tier_hooks *hooks, repl_error *err)
{
    store *self = calloc(1, sizeof *self);
    if (!self)
        return host_fail_memory(err);
    int rc = open_store(self, loop, url, err);
    if (rc) {
        repl__etcd_close(self);
        return rc;
    }
    *hooks = (repl_tier_hooks){.size = sizeof *hooks,
                               .flags = REPL_TIER_HOOKS_IF_ABSENT,
                               .user = self,
                               .put_object = put_object,
                               .get_object = get_object,
                               .list_objects = list_objects,
                               .remove_object = remove_object,
                               .cancel = cancel};
    return 0;
}

void repl__etcd_close(void *store_handle)
{
    store *self = store_handle;
    for (exchange *open = self->exchanges, *next; open; open = next) {
        next = open->next;
        abandon(open, "the store is closed");
    }
    repl__etcd_gateway_close(&self->gateway);
    free(self);
}
