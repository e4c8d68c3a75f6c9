#include "tier/transfer.h"

#include "base/pacing.h"

/* A request is given one more second for each of these. */
#define SLOWEST_BYTES_PER_SECOND 131072

/* It lives while its call holds it, and while any of its requests is with the host. */
struct repl__transfer {
    repl__scheduler *scheduler;
    repl__link link;
    repl__verb verb;
    repl__lane lane;
    char *key, *start_after, *page;
    uint64_t position, length;
    uint32_t flags;
    bool exact;
    repl__buffer body;
    repl__file *file;
    repl__fd fd;

    size_t holders;
    uint32_t attempts;
    repl__timer backoff;
    repl_tier_request *request;
    repl__task *waiter;

    bool done;
    repl_error error;
    repl__buffer data;
    char *next_page;
};

static const char *const verb_names[] = {"put", "get", "list", "delete"};
static const repl__setting_id lane_limits[] = {REPL__REMOTE_COPIERS, REPL__REMOTE_READERS,
                                               REPL__REMOTE_LISTERS, REPL__REMOTE_LISTERS};

static const repl_allocator *memory_of(const repl__scheduler *scheduler)
{
    return &scheduler->engine->env.mem;
}

static void let_go(repl__transfer *transfer)
{
    if (--transfer->holders)
        return;
    const repl_allocator *mem = memory_of(transfer->scheduler);
    if (transfer->file)
        repl__file_return(transfer->file);
    repl__buffer_release(&transfer->body);
    repl__buffer_release(&transfer->data);
    repl__free(mem, transfer->key);
    repl__free(mem, transfer->start_after);
    repl__free(mem, transfer->page);
    repl__free(mem, transfer->next_page);
    repl__free(mem, transfer);
}

static void enqueue(repl__transfer *transfer)
{
    repl__scheduler *scheduler = transfer->scheduler;
    repl__list_append(&scheduler->lanes[transfer->lane].queue, &transfer->link);
    repl__task_post(scheduler->engine, &scheduler->dispatch);
}

static void backoff_over(repl__timer *timer)
{
    enqueue(REPL__OWNER(timer, repl__transfer, backoff));
}

static void conclude(repl__transfer *transfer, int code, const char *cause)
{
    if (code)
        repl__error_set(&transfer->error, code, "cannot %s \"%s\" in the tier: %s",
                        verb_names[transfer->verb], transfer->key, cause);
    transfer->done = true;
    repl__task_post(transfer->scheduler->engine, transfer->waiter);
}

static void retry_or_fail(repl__transfer *transfer, int code, const char *cause)
{
    repl_engine *engine = transfer->scheduler->engine;
    if (transfer->attempts >= repl__setting(engine, REPL__TIER_ATTEMPTS)) {
        conclude(transfer, code, cause);
        return;
    }
    repl__timer_start(engine, &transfer->backoff,
                      repl__backoff_ms(engine, transfer->attempts - 1,
                                       repl__setting(engine, REPL__REMOTE_BACKOFF_MS),
                                       repl__setting(engine, REPL__REMOTE_BACKOFF_MAX_MS)));
}

static void give_up_on(repl_tier_request *request)
{
    repl__scheduler *scheduler = request->scheduler;
    repl__lane lane = request->transfer->lane;
    request->transfer->request = NULL;
    request->overdue = true;
    scheduler->lanes[lane].live--;
    scheduler->lanes[lane].overdue++;
    repl__timer_stop(scheduler->engine, &request->deadline);
    repl__task_post(scheduler->engine, &scheduler->dispatch);
    if (scheduler->hooks.cancel && !request->completed) {
        repl__callback_begin(scheduler->engine);
        scheduler->hooks.cancel(scheduler->hooks.user, request);
        repl__callback_end(scheduler->engine);
    }
}

static void deadline_passed(repl__timer *timer)
{
    repl_tier_request *request = REPL__OWNER(timer, repl_tier_request, deadline);
    give_up_on(request);
    retry_or_fail(request->transfer, REPL_ETIMEDOUT, "the store did not answer in time");
}

static void take_success(repl__transfer *transfer, repl_tier_request *request)
{
    if (request->out_of_memory) {
        conclude(transfer, REPL_ENOMEM, "out of memory");
        return;
    }
    if (transfer->verb == REPL__VERB_GET) {
        if (request->received_bytes > transfer->length ||
            (transfer->exact && request->received_bytes < transfer->length)) {
            /* The built-in store, which has no deadlines, has no network to blame either. */
            (transfer->scheduler->has_deadlines ? retry_or_fail : conclude)(
                transfer, REPL_ECORRUPT, "the download has the wrong length");
            return;
        }
        request->data.length = (size_t)request->received_bytes;
    }
    transfer->data = request->data;
    transfer->next_page = request->next_page;
    request->data = repl__buffer_on(request->data.mem);
    request->next_page = NULL;
    conclude(transfer, 0, "");
}

/* A result that makes no sense for the verb is a failure: a list that was "not found" says
 * nothing about what the bucket holds. */
static void take_result(repl__transfer *transfer, repl_tier_request *request)
{
    int32_t result = request->result;
    const char *cause = request->cause.message;
    if (result == REPL_TIER_OK ||
        (result == REPL_TIER_NOT_FOUND && transfer->verb == REPL__VERB_REMOVE))
        take_success(transfer, request);
    else if (result == REPL_TIER_NOT_FOUND && transfer->verb == REPL__VERB_GET)
        conclude(transfer, REPL_ENOTFOUND, "there is no such object");
    else if (result == REPL_TIER_EXISTS && transfer->flags & REPL_TIER_PUT_IF_ABSENT)
        conclude(transfer, REPL_EEXIST, "it exists already");
    else if (result == REPL_TIER_THROTTLED || result == REPL_TIER_RETRY)
        retry_or_fail(transfer, REPL_ETIMEDOUT, *cause ? cause : "the store is not available");
    else
        conclude(transfer, REPL_EIO, *cause ? cause : "the store refused");
}

static void finish_request(repl__task *task)
{
    repl_tier_request *request = REPL__OWNER(task, repl_tier_request, finish);
    repl__scheduler *scheduler = request->scheduler;
    repl__transfer *transfer = request->transfer;
    if (request->overdue) {
        scheduler->lanes[transfer->lane].overdue--;
    } else {
        scheduler->lanes[transfer->lane].live--;
        transfer->request = NULL;
        take_result(transfer, request);
    }
    repl__buffer_release(&request->data);
    repl__free(memory_of(scheduler), request->next_page);
    repl__free(memory_of(scheduler), request);
    let_go(transfer);
    repl__task_post(scheduler->engine, &scheduler->dispatch);
    if (scheduler->on_drained && repl__scheduler_drained(scheduler))
        repl__task_post(scheduler->engine, scheduler->on_drained);
}

static void call_hook(const repl_tier_hooks *hooks, const repl__transfer *transfer,
                      repl_tier_request *request)
{
    switch (transfer->verb) {
    case REPL__VERB_PUT:
        hooks->put_object(hooks->user, request, transfer->key, transfer->length, transfer->flags);
        break;
    case REPL__VERB_GET:
        hooks->get_object(hooks->user, request, transfer->key, transfer->position,
                          request->data.data, (size_t)transfer->length);
        break;
    case REPL__VERB_LIST:
        hooks->list_objects(hooks->user, request, transfer->key, transfer->start_after,
                            transfer->page);
        break;
    case REPL__VERB_REMOVE:
        hooks->remove_object(hooks->user, request, transfer->key);
        break;
    }
}

static void send_request(repl__transfer *transfer)
{
    repl__scheduler *scheduler = transfer->scheduler;
    repl_engine *engine = scheduler->engine;
    const repl_allocator *mem = memory_of(scheduler);
    if (scheduler->stopped) {
        conclude(transfer, REPL_ECANCELED, "the tier is closed");
        return;
    }
    repl__buffer data = repl__buffer_on(mem);
    if (transfer->verb == REPL__VERB_GET) {
        data.capacity = (size_t)transfer->length;
        data.data = repl__alloc(mem, data.capacity);
    }
    repl_tier_request *request = repl__alloc(mem, sizeof *request);
    if (!request || (transfer->verb == REPL__VERB_GET && !data.data)) {
        repl__free(mem, request);
        repl__buffer_release(&data);
        conclude(transfer, REPL_ENOMEM, "out of memory");
        return;
    }
    *request = (repl_tier_request){.scheduler = scheduler,
                                   .transfer = transfer,
                                   .data = data,
                                   .cause = REPL__ERROR_INIT,
                                   .finish = {.run = finish_request},
                                   .deadline = {.fire = deadline_passed}};
    transfer->request = request;
    transfer->holders++;
    transfer->attempts++;
    scheduler->lanes[transfer->lane].live++;
    if (scheduler->has_deadlines)
        repl__timer_start(engine, &request->deadline,
                          repl__setting(engine, REPL__TIER_TIMEOUT_MS) +
                              (int64_t)(transfer->length / SLOWEST_BYTES_PER_SECOND) * 1000);
    repl__callback_begin(engine);
    call_hook(&scheduler->hooks, transfer, request);
    repl__callback_end(engine);
}

/* Overdue requests still hold memory, so a host that never completes them stops the lane. */
static bool lane_has_room(const repl__scheduler *scheduler, repl__lane lane)
{
    size_t limit = (size_t)repl__setting(scheduler->engine, lane_limits[lane]);
    size_t live = scheduler->lanes[lane].live;
    return live < limit && live + scheduler->lanes[lane].overdue < 2 * limit;
}

static void dispatch(repl__task *task)
{
    repl__scheduler *scheduler = REPL__OWNER(task, repl__scheduler, dispatch);
    for (repl__lane lane = 0; lane < REPL__LANE_COUNT; lane++) {
        repl__link *queue = &scheduler->lanes[lane].queue;
        while (!repl__list_empty(queue) && lane_has_room(scheduler, lane))
            send_request(REPL__OWNER(repl__list_pop(queue), repl__transfer, link));
    }
}

void repl__scheduler_init(repl__scheduler *scheduler, repl_engine *engine,
                          const repl_tier_hooks *hooks, bool has_deadlines)
{
    *scheduler = (repl__scheduler){.engine = engine,
                                   .hooks = *hooks,
                                   .has_deadlines = has_deadlines,
                                   .dispatch = {.run = dispatch}};
    for (repl__lane lane = 0; lane < REPL__LANE_COUNT; lane++)
        repl__list_init(&scheduler->lanes[lane].queue);
}

bool repl__scheduler_drained(const repl__scheduler *scheduler)
{
    for (repl__lane lane = 0; lane < REPL__LANE_COUNT; lane++)
        if (scheduler->lanes[lane].live || scheduler->lanes[lane].overdue)
            return false;
    return true;
}

void repl__scheduler_release(repl__scheduler *scheduler)
{
    repl__task_cancel(&scheduler->dispatch);
}

void repl__call_reset(repl__tier_call *call)
{
    repl__transfer *transfer = call->transfer;
    if (!transfer)
        return;
    call->transfer = NULL;
    repl__unlink(&transfer->link);
    repl__timer_stop(call->scheduler->engine, &transfer->backoff);
    if (transfer->request)
        give_up_on(transfer->request);
    let_go(transfer);
}

/* The transfer is sent by a later task, so the caller may still fill it in. */
static int start(repl__tier_call *call, repl__verb verb, const char *key, repl_error *err)
{
    const repl_allocator *mem = memory_of(call->scheduler);
    repl__transfer *transfer = repl__alloc(mem, sizeof *transfer);
    char *own_key = repl__strdup(mem, key);
    if (!transfer || !own_key) {
        repl__free(mem, transfer);
        repl__free(mem, own_key);
        return repl__fail_memory(err);
    }
    *transfer = (repl__transfer){.scheduler = call->scheduler,
                                 .verb = verb,
                                 .lane = call->lane,
                                 .key = own_key,
                                 .body = repl__buffer_on(mem),
                                 .data = repl__buffer_on(mem),
                                 .holders = 1,
                                 .backoff = {.fire = backoff_over},
                                 .waiter = call->waiter,
                                 .error = REPL__ERROR_INIT};
    call->transfer = transfer;
    enqueue(transfer);
    return 0;
}

static int collect(repl__tier_call *call, repl__buffer *content, repl_error *err)
{
    repl__transfer *transfer = call->transfer;
    if (!transfer->done)
        return REPL_EAGAIN;
    int rc = transfer->error.code ? repl__error_copy(err, &transfer->error) : 0;
    if (!rc && content) {
        repl__buffer_release(content);
        *content = transfer->data;
        transfer->data = repl__buffer_on(content->mem);
    }
    repl__call_reset(call);
    return rc;
}

int repl__call_put(repl__tier_call *call, const char *key, repl__buffer *body, uint32_t flags,
                   repl_error *err)
{
    if (repl__call_busy(call))
        return collect(call, NULL, err);
    int rc = body->failed ? repl__fail_memory(err) : start(call, REPL__VERB_PUT, key, err);
    if (rc) {
        repl__buffer_release(body);
        return rc;
    }
    call->transfer->body = *body;
    call->transfer->length = body->length;
    if (call->scheduler->hooks.flags & REPL_TIER_HOOKS_IF_ABSENT)
        call->transfer->flags = flags;
    *body = repl__buffer_on(body->mem);
    return REPL_EAGAIN;
}

int repl__call_put_file(repl__tier_call *call, const char *key, repl__file *file, uint64_t length,
                        repl_error *err)
{
    if (repl__call_busy(call))
        return collect(call, NULL, err);
    int rc = repl__file_lend(file, err);
    if (rc)
        return rc;
    rc = start(call, REPL__VERB_PUT, key, err);
    if (rc) {
        repl__file_return(file);
        return rc;
    }
    call->transfer->file = file;
    call->transfer->fd = file->fd;
    call->transfer->fd.path = call->transfer->key;
    call->transfer->length = length;
    return REPL_EAGAIN;
}

static int start_get(repl__tier_call *call, const char *key, uint64_t position, size_t length,
                     bool exact, repl_error *err)
{
    int rc = start(call, REPL__VERB_GET, key, err);
    if (rc)
        return rc;
    call->transfer->position = position;
    call->transfer->length = length;
    call->transfer->exact = exact;
    return REPL_EAGAIN;
}

int repl__call_get(repl__tier_call *call, const char *key, uint64_t position, size_t length,
                   repl__buffer *content, repl_error *err)
{
    if (repl__call_busy(call))
        return collect(call, content, err);
    if (length)
        return start_get(call, key, position, length, true, err);
    repl__buffer_clear(content);
    return 0;
}

int repl__call_get_some(repl__tier_call *call, const char *key, uint64_t position,
                        size_t most_bytes, repl__buffer *content, repl_error *err)
{
    if (repl__call_busy(call))
        return collect(call, content, err);
    return start_get(call, key, position, most_bytes, false, err);
}

int repl__call_remove(repl__tier_call *call, const char *key, repl_error *err)
{
    if (repl__call_busy(call))
        return collect(call, NULL, err);
    int rc = start(call, REPL__VERB_REMOVE, key, err);
    return rc ? rc : REPL_EAGAIN;
}

static int start_list(repl__tier_call *call, const char *prefix, const char *start_after,
                      const char *page, repl_error *err)
{
    const repl_allocator *mem = memory_of(call->scheduler);
    int rc = start(call, REPL__VERB_LIST, prefix, err);
    if (rc)
        return rc;
    call->transfer->start_after = repl__strdup(mem, start_after);
    call->transfer->page = repl__strdup(mem, page);
    if (call->transfer->start_after && call->transfer->page)
        return REPL_EAGAIN;
    repl__call_reset(call);
    return repl__fail_memory(err);
}

static int visit_page(const repl__transfer *transfer, repl__key_fn visit, void *context,
                      repl_error *err)
{
    size_t prefix_length = strlen(transfer->key);
    int rc = 0;
    for (size_t at = 0; !rc && at < transfer->data.length;) {
        const uint8_t *entry = transfer->data.data + at;
        const char *key = (const char *)entry + 8;
        if (strncmp(key, transfer->key, prefix_length) == 0)
            rc = visit(context, key, (uint64_t)repl__load_i64(entry), err);
        at += 8 + strlen(key) + 1;
    }
    return rc;
}

int repl__call_list(repl__tier_call *call, const char *prefix, const char *start_after,
                    repl__key_fn visit, void *context, repl_error *err)
{
    repl__transfer *page = call->transfer;
    if (!page)
        return start_list(call, prefix, start_after, "", err);
    if (!page->done || page->error.code)
        return collect(call, NULL, err);
    call->transfer = NULL;
    int rc = visit_page(page, visit, context, err);
    if (!rc && page->next_page && strcmp(page->next_page, page->page) == 0)
        rc = repl__fail(err, REPL_EPROTOCOL,
                        "cannot list \"%s\" in the tier: the store sends one page for ever",
                        page->key);
    if (!rc && page->next_page)
        rc = start_list(call, page->key, page->start_after, page->next_page, err);
    let_go(page);
    return rc == REPL_EEND ? 0 : rc;
}

void repl__waits_answer(repl_engine *engine, repl__link *waits)
{
    for (repl__link *link; (link = repl__list_pop(waits));) {
        repl__wait *wait = REPL__OWNER(link, repl__wait, link);
        wait->answered = true;
        repl__task_post(engine, wait->waiter);
    }
}

int repl_tier_request_read(repl_tier_request *request, uint64_t position, void *data, size_t length,
                           repl_error *err)
{
    const repl__transfer *transfer = request->transfer;
    if (transfer->verb != REPL__VERB_PUT || position > transfer->length ||
        length > transfer->length - position)
        return repl__fail(err, REPL_EINVAL, "the range is not within the object of a put");
    if (transfer->file)
        return repl__fd_read(&transfer->fd, position, data, length, err);
    if (length)
        memcpy(data, transfer->body.data + position, length);
    return 0;
}

int repl_tier_request_add_key(repl_tier_request *request, const char *key, uint64_t length_bytes,
                              repl_error *err)
{
    if (request->transfer->verb != REPL__VERB_LIST || !key)
        return repl__fail(err, REPL_EINVAL, "only a list takes keys, and a key is not NULL");
    repl__put_i64(&request->data, (int64_t)length_bytes);
    repl__put(&request->data, key, strlen(key) + 1);
    request->out_of_memory |= request->data.failed;
    return request->data.failed ? repl__fail_memory(err) : 0;
}

int repl_tier_request_set_page(repl_tier_request *request, const char *page, repl_error *err)
{
    if (request->transfer->verb != REPL__VERB_LIST || !page)
        return repl__fail(err, REPL_EINVAL, "only a list takes a page, and a page is not NULL");
    const repl_allocator *mem = memory_of(request->scheduler);
    repl__free(mem, request->next_page);
    request->next_page = repl__strdup(mem, page);
    request->out_of_memory |= !request->next_page;
    return request->next_page ? 0 : repl__fail_memory(err);
}

void repl_tier_request_complete(repl_tier_request *request, int32_t result, uint64_t received_bytes,
                                const char *cause)
{
    repl_engine *engine = request->scheduler->engine;
    repl__enter_from_callback(engine);
    request->completed = true;
    request->result = result;
    request->received_bytes = received_bytes;
    if (cause)
        repl__error_set(&request->cause, REPL_EIO, "%s", cause);
    repl__timer_stop(engine, &request->deadline);
    repl__task_post(engine, &request->finish);
    repl__leave(engine, 0);
}
