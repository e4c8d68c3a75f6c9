/* The answers of etcd's gateway. This file stands in for libcurl, so no socket is opened.
 * Input: a byte that picks the request and whether there is a user, then the answers, a line each:
 * three digits of HTTP status and the body. */
#include <stdarg.h>
#include <stdlib.h>

#include "fuzz/harness.h"
#include "host/etcd/etcd.h"
#include "host/etcd/gateway.h"
#include "tier/transfer.h"

#define VERB_COUNT (REPL__VERB_REMOVE + 1)
#define STATUS_DIGITS 3

/* One request is out at a time. */
static struct {
    void (*done)(void *call, CURLcode outcome);
    void *call;
    curl_write_callback write;
    long status;
    bool is_out;
} wire;

static CURLcode set_option(CURL *easy, CURLoption option, ...)
{
    va_list values;
    va_start(values, option);
    if (option == CURLOPT_WRITEFUNCTION)
        wire.write = va_arg(values, curl_write_callback);
    va_end(values);
    return easy ? CURLE_OK : CURLE_FAILED_INIT;
}

static CURLcode get_status(CURL *easy, CURLINFO info, ...)
{
    va_list values;
    va_start(values, info);
    *va_arg(values, long *) = wire.status;
    va_end(values);
    return easy ? CURLE_OK : CURLE_FAILED_INIT;
}

static CURLMcode add_transfer(CURLM *multi, CURL *easy)
{
    (void)multi, (void)easy;
    REQUIRE(!wire.is_out);
    wire.is_out = true;
    return CURLM_OK;
}

static CURLMcode remove_transfer(CURLM *multi, CURL *easy)
{
    (void)multi, (void)easy;
    wire.is_out = false;
    return CURLM_OK;
}

static void end_transfer(CURL *easy)
{
    (void)easy;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *line)
{
    REQUIRE(!strpbrk(line, "\r\n"));
    return headers ? headers : calloc(1, sizeof *headers);
}

static void free_headers(struct curl_slist *headers)
{
    free(headers);
}

int repl__transfers_open(repl__transfers *self, repl__loop *loop, const char *purpose,
                         void (*done)(void *call, CURLcode outcome), repl_error *err)
{
    (void)loop, (void)purpose, (void)err;
    self->curl = (libcurl){.easy_cleanup = end_transfer,
                           .easy_setopt = set_option,
                           .easy_getinfo = get_status,
                           .multi_add_handle = add_transfer,
                           .multi_remove_handle = remove_transfer,
                           .slist_append = add_header,
                           .slist_free_all = free_headers};
    wire.done = done;
    return 0;
}

CURL *repl__transfer_new(const repl__transfers *self, void *call, char *cause)
{
    (void)self;
    cause[0] = '\0';
    return wire.call = call;
}

void repl__transfers_close(repl__transfers *self)
{
    (void)self;
}

static void answer(char *line)
{
    size_t length = strlen(line);
    size_t digits = REPL__MIN(length, STATUS_DIGITS);
    char status[STATUS_DIGITS + 1] = "";
    memcpy(status, line, digits);
    wire.status = strtol(status, NULL, 10);
    REQUIRE(wire.write(line + digits, 1, length - digits, wire.call) == length - digits);
    wire.done(wire.call, CURLE_OK);
}

static int visit(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)context, (void)length, (void)err;
    REQUIRE(!strncmp(key, "a/", 2));
    return 0;
}

static int step(repl__tier_call *call, int verb, repl__buffer *content)
{
    if (verb == REPL__VERB_PUT)
        return repl__call_put(call, "a/b", content, REPL_TIER_PUT_IF_ABSENT, ERR);
    if (verb == REPL__VERB_GET)
        return repl__call_get_some(call, "a/b", 1, 8, content, ERR);
    if (verb == REPL__VERB_LIST)
        return repl__call_list(call, "a/", "", visit, NULL, ERR);
    return repl__call_remove(call, "a/b", ERR);
}

static void ignore(repl__task *task)
{
    (void)task;
}

static int ask(world *w, unsigned choice, char *answers)
{
    repl_tier_hooks hooks;
    repl_tier *tier = NULL;
    REQUIRE(!setenv("ETCDCTL_USER", choice / VERB_COUNT % 2 ? "user:password" : "", 1));
    REQUIRE(!repl__etcd_open(NULL, "etcd://127.0.0.1:1,127.0.0.1:2/n", &hooks, ERR));
    REQUIRE(!repl_tier_open(
        w->engine, &(repl_tier_options){sizeof(repl_tier_options), .hooks = &hooks}, &tier, ERR));
    repl__task waiter = {.run = ignore};
    repl__tier_call call = repl__call_on(repl__tier_scheduler(tier), REPL__LANE_WRITE, &waiter);
    repl__buffer content = fuzz_buffer(w);
    int rc;
    while ((rc = step(&call, (int)(choice % VERB_COUNT), &content)) == REPL_EAGAIN && answers) {
        world_advance(w, 1);
        if (wire.is_out)
            answer(strsep(&answers, "\n"));
        world_advance(w, wire.is_out ? 1 : 1000);
    }
    repl__call_reset(&call);
    repl__task_cancel(&waiter);
    repl__buffer_release(&content);
    repl_tier_close(tier);
    repl__etcd_close(hooks.user);
    world_advance(w, 1);
    return rc;
}

void fuzz_input(world *w, repl__cursor in)
{
    unsigned choice = (uint8_t)repl__take_i8(&in);
    if (!repl__cursor_left(&in))
        return;
    char *text = repl__strndup(&w->engine->env.mem, (const char *)in.at, repl__cursor_left(&in));
    (void)ask(w, choice, text);
    fuzz_free(w, text);
}

#define GOOD "200{\"header\":{},"
/* n/heads/a/b is "5 01". */
#define HEAD "\"kvs\":[{\"key\":\"bi9oZWFkcy9hL2I=\",\"value\":\"NSAwMQ==\"}]"
#define LOGIN GOOD "\"token\":\"t\"}\n"

void fuzz_make_seeds(world *w)
{
    static const struct {
        unsigned choice;
        int result;
        const char *answers;
    } seeds[] = {
        {REPL__VERB_PUT, 0, "502 Bad Gateway\n" GOOD "\"succeeded\":true}"},
        {REPL__VERB_PUT, REPL_EEXIST, GOOD "\"responses\":[{\"response_range\":{" HEAD "}}]}"},
        {REPL__VERB_GET, 0, GOOD HEAD "}\n" GOOD "\"kvs\":[{\"value\":\"aGVsbG8=\"}]}"},
        {REPL__VERB_LIST, 0, GOOD HEAD ",\"more\":true}\n" GOOD "\"count\":\"0\"}"},
        {REPL__VERB_REMOVE + VERB_COUNT, 0,
         LOGIN "401{\"code\":16,\"message\":\"invalid auth token\"}\n" LOGIN LOGIN LOGIN},
    };
    repl__buffer seed = fuzz_buffer(w);
    for (size_t i = 0; i < REPL__COUNT(seeds); i++) {
        char *text = repl__strndup(&w->engine->env.mem, seeds[i].answers, strlen(seeds[i].answers));
        REQUIRE(ask(w, seeds[i].choice, text) == seeds[i].result);
        fuzz_free(w, text);
        repl__put_format(&seed, "%c%s", (int)seeds[i].choice, seeds[i].answers);
        fuzz_seed(&seed);
    }
}
