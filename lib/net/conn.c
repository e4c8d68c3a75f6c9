/* Input lands in a small buffer inside the connection. A larger frame moves it to the heap, in
 * steps that follow the bytes that really arrive, so an announced length costs nothing. When the
 * pool is spent, one connection at a time may overdraw it and the others wait; small requests
 * never do. */
#include "net/conn.h"

#include "protocol/frame.h"

#define SMALL_INPUT_BYTES 4096
#define INPUT_GROWTH 16
/* With this much unread, a peer gets no further responses. */
#define OUTPUT_BACKLOG_BYTES (1 << 20)
/* An unused large buffer is freed after this long. */
#define TRIM_MS 5000
/* How long a peer may leave output unread while the pool is over its budget. */
#define STALL_UNDER_PRESSURE_MS 1000
/* What a request and its reply count towards a turn, beside what its handler counts. */
#define FRAME_WORK 8
#define FRAME_BYTES_PER_WORK 1024

struct repl_conn {
    repl_engine *engine;
    repl__conn_pool *pool;         /* NULL if dialed, or closing. */
    const repl__conn_hooks *hooks; /* NULL once the owner's share has ended. */
    void *owner, *user;
    repl__address peer;
    uint32_t protocol;
    repl__setting_id frame_limit;
    int64_t most_frame_bytes; /* 0 for that setting's plain value. */
    char listener[REPL__LISTENER_NAME_BYTES];
    repl_output output;
    uint8_t *input;
    size_t input_start, input_end, input_capacity;
    size_t counted_output_bytes; /* Its part of pool->output_bytes. */
    uint64_t counted_pending;
    int64_t active_ms, input_ms, output_ms, large_frame_ms; /* Times of the last of each. */
    int64_t received_ms; /* When bytes last came. Unlike input_ms, no resume moves it. */
    int64_t awaited_ms;  /* If is_awaited: since when others have waited for its overdraft. */
    repl__link starved, sending;
    repl__task work;
    repl__task next_turn; /* While it is linked, frames wait for other connections. */
    repl__timer watchdog;
    repl__event connect, writable, readable, close;
    repl__task *driver; /* Posted in place of events; or NULL. */
    bool connecting, paused, host_waits, is_awaited, closing;
    repl_error cause;
    uint8_t small_input[SMALL_INPUT_BYTES];
};

static size_t budget_bytes(const repl_conn *conn)
{
    uint64_t bytes = (uint64_t)repl__setting(conn->engine, REPL__CONNECTIONS_MAX_BUFFER_BYTES);
    return (size_t)REPL__MIN(bytes, SIZE_MAX / 2);
}

static size_t heap_input_bytes(const repl_conn *conn)
{
    return conn->input == conn->small_input ? 0 : conn->input_capacity;
}

static void return_input_budget(repl_conn *conn)
{
    repl__conn_pool *pool = conn->pool;
    if (!pool || !heap_input_bytes(conn))
        return;
    pool->input_bytes -= heap_input_bytes(conn);
    if (pool->overdrawn == conn)
        pool->overdrawn = NULL;
    conn->is_awaited = false;
    for (repl__link *link; (link = repl__list_pop(&pool->starved));) {
        repl_conn *waiting = REPL__OWNER(link, repl_conn, starved);
        waiting->input_ms = repl__now_ms(conn->engine);
        repl__task_post(conn->engine, &waiting->work);
    }
}

static void shrink_input(repl_conn *conn)
{
    return_input_budget(conn);
    if (heap_input_bytes(conn))
        repl__free(&conn->engine->env.mem, conn->input);
    conn->input = conn->small_input;
    conn->input_capacity = sizeof conn->small_input;
    conn->input_start = conn->input_end = 0;
}

static void leave_pool(repl_conn *conn)
{
    repl__unlink(&conn->starved);
    repl__unlink(&conn->sending);
    return_input_budget(conn);
    if (conn->pool) {
        conn->pool->output_bytes -= conn->counted_output_bytes;
        conn->pool->count--;
    }
    conn->pool = NULL;
}

static void destroy(repl_conn *conn)
{
    leave_pool(conn);
    shrink_input(conn);
    repl__task_cancel(&conn->work);
    repl__task_cancel(&conn->next_turn);
    repl__timer_stop(conn->engine, &conn->watchdog);
    repl__event_cancel(&conn->connect);
    repl__event_cancel(&conn->writable);
    repl__event_cancel(&conn->readable);
    repl__event_cancel(&conn->close);
    repl__output_release(&conn->output);
    repl__handle_free(conn->engine, conn);
}

static void tell_host(repl_conn *conn, repl__event *event, uint32_t kind)
{
    if (conn->driver)
        repl__task_post(conn->engine, conn->driver);
    else
        repl__event_raise(conn->engine, event, kind, conn);
}

/* conn->cause says why. The owner hears of it from the task. */
static void start_closing(repl_conn *conn)
{
    conn->closing = true;
    leave_pool(conn);
    repl__timer_stop(conn->engine, &conn->watchdog);
    repl__event_cancel(&conn->readable);
    tell_host(conn, &conn->close, REPL_EVENT_CONN_CLOSE);
    repl__task_post(conn->engine, &conn->work);
}

static void tell_owner_closed(repl_conn *conn)
{
    const repl__conn_hooks *hooks = conn->hooks;
    conn->hooks = NULL;
    if (hooks)
        hooks->closed(conn->owner, &conn->cause);
}

void repl__conn_close(repl_conn *conn, const char *reason)
{
    conn->hooks = NULL;
    if (repl__linked(&conn->connect.link)) {
        destroy(conn); /* The host never heard of it. */
    } else if (!conn->closing) {
        if (reason)
            repl__error_set(&conn->cause, REPL_ECANCELED, "%s", reason);
        start_closing(conn);
    }
}

static bool is_backlogged(const repl_conn *conn)
{
    uint64_t pending = repl_output_pending(&conn->output);
    return conn->pool && pending &&
           (pending >= OUTPUT_BACKLOG_BYTES || conn->pool->output_bytes > budget_bytes(conn));
}

static bool takes_input(const repl_conn *conn)
{
    return !conn->closing && !conn->paused && !repl__linked(&conn->starved) &&
           !repl__linked(&conn->next_turn.link) && !is_backlogged(conn);
}

static int64_t traffic_deadline_ms(const repl_conn *conn, const char **fault)
{
    int64_t stall_ms = repl__setting(conn->engine, REPL__CONNECTIONS_MAX_STALL_MS);
    int64_t idle_ms = repl__setting(conn->engine, REPL__CONNECTIONS_MAX_IDLE_MS);
    if (repl_output_pending(&conn->output)) {
        *fault = "the peer does not read its responses (repl.connections.max.stall.ms)";
        return conn->output_ms + stall_ms;
    }
    if (takes_input(conn) && conn->input_start < conn->input_end) {
        *fault = "the peer stopped partway through a request (repl.connections.max.stall.ms)";
        return conn->input_ms + stall_ms;
    }
    /* Also while it is paused: a host that does not read cannot see that the peer has left. */
    *fault = "the connection was idle (connections.max.idle.ms)";
    return idle_ms < 0 || idle_ms > INT64_MAX / 2 ? INT64_MAX : conn->active_ms + idle_ms;
}

/* When to close the connection if the peer does nothing more, with the reason in *fault. While it
 * overdraws the pool and others wait for that memory, traffic does not extend its time. */
static int64_t peer_deadline_ms(const repl_conn *conn, const char **fault)
{
    int64_t due_ms = traffic_deadline_ms(conn, fault);
    if (!conn->is_awaited || repl__list_empty(&conn->pool->starved))
        return due_ms;
    int64_t turn_ms =
        conn->awaited_ms + repl__setting(conn->engine, REPL__CONNECTIONS_MAX_STALL_MS);
    if (turn_ms < due_ms)
        *fault = "its request held memory that others waited for (repl.connections.max.stall.ms)";
    return REPL__MIN(turn_ms, due_ms);
}

static int64_t input_trim_ms(const repl_conn *conn)
{
    return heap_input_bytes(conn) && !conn->input_end ? conn->large_frame_ms + TRIM_MS : INT64_MAX;
}

static int64_t output_trim_ms(const repl_conn *conn)
{
    bool spare = conn->output.bytes.capacity > SMALL_INPUT_BYTES && !conn->output.bytes.length &&
                 !repl_output_pending(&conn->output);
    return spare ? conn->active_ms + TRIM_MS : INT64_MAX;
}

/* The timer is only ever moved closer, so traffic does not touch it; it looks again on firing. */
static void watch(repl_conn *conn)
{
    if (!conn->pool)
        return;
    const char *fault = NULL;
    int64_t due_ms = peer_deadline_ms(conn, &fault);
    due_ms = REPL__MIN(due_ms, REPL__MIN(input_trim_ms(conn), output_trim_ms(conn)));
    if (due_ms != INT64_MAX && (!conn->watchdog.armed || due_ms < conn->watchdog.due_ms))
        repl__timer_start(conn->engine, &conn->watchdog,
                          REPL__MAX(due_ms - repl__now_ms(conn->engine), 0));
}

static void count_output(repl_conn *conn)
{
    repl__conn_pool *pool = conn->pool;
    if (!pool)
        return;
    uint64_t pending = repl_output_pending(&conn->output);
    bool moved = pending < conn->counted_pending;
    if (moved)
        pool->sent_bytes += conn->counted_pending - pending;
    if (moved || (pending && !conn->counted_pending)) {
        conn->active_ms = conn->output_ms = conn->input_ms = repl__now_ms(conn->engine);
        repl__list_append(&pool->sending, &conn->sending);
    }
    conn->counted_pending = pending;
    if (!pending) {
        repl__unlink(&conn->sending);
        if (pool->output_bytes > budget_bytes(conn))
            repl__buffer_release(&conn->output.bytes);
    }
    pool->output_bytes += conn->output.bytes.capacity - conn->counted_output_bytes;
    conn->counted_output_bytes = conn->output.bytes.capacity;
}

static void watchdog_fired(repl__timer *timer)
{
    repl_conn *conn = REPL__OWNER(timer, repl_conn, watchdog);
    int64_t now_ms = repl__now_ms(conn->engine);
    const char *fault = NULL;
    if (peer_deadline_ms(conn, &fault) <= now_ms) {
        repl__error_set(&conn->cause, REPL_ETIMEDOUT, "%s", fault);
        start_closing(conn);
        return;
    }
    if (input_trim_ms(conn) <= now_ms)
        shrink_input(conn);
    if (output_trim_ms(conn) <= now_ms) {
        repl__buffer_release(&conn->output.bytes);
        count_output(conn);
    }
    watch(conn);
}

/* Over the budget, peers that have stopped reading go. At twice the budget the slowest do too. */
static void shed_slow_readers(repl_conn *writer)
{
    repl__conn_pool *pool = writer->pool;
    size_t budget = budget_bytes(writer);
    REPL__LIST_EACH (link, &pool->sending) {
        repl_conn *conn = REPL__OWNER(link, repl_conn, sending);
        if (pool->output_bytes <= budget)
            return;
        bool stalled = repl__now_ms(conn->engine) - conn->output_ms >= STALL_UNDER_PRESSURE_MS;
        if (!stalled && pool->output_bytes <= 2 * budget)
            return;
        if (conn == writer || conn->counted_output_bytes <= SMALL_INPUT_BYTES)
            continue;
        repl__error_set(&conn->cause, REPL_ELIMIT,
                        "unread responses passed repl.connections.max.buffer.bytes");
        start_closing(conn);
    }
}

void repl__conn_flush(repl_conn *conn)
{
    if (conn->closing || !repl_output_pending(&conn->output))
        return;
    tell_host(conn, &conn->writable, REPL_EVENT_CONN_WRITABLE);
    if (!conn->pool)
        return;
    count_output(conn);
    shed_slow_readers(conn);
    watch(conn);
}

/* The size of the first frame with its length, or 0 if that is not known yet or is refused. */
static size_t first_frame_bytes(repl_conn *conn)
{
    if (conn->input_end - conn->input_start < REPL__FRAME_PREFIX_BYTES)
        return 0;
    const uint8_t *start = conn->input + conn->input_start;
    int32_t length = repl__load_i32(start);
    repl__setting_id limit = conn->frame_limit;
    int64_t most_bytes =
        conn->most_frame_bytes ? conn->most_frame_bytes : repl__setting(conn->engine, limit);
    if (length >= 0 && length <= most_bytes)
        return (size_t)length + REPL__FRAME_PREFIX_BYTES;
    bool is_tls = (start[0] == 0x15 || start[0] == 0x16) && start[1] == 3;
    repl__error_set(&conn->cause, REPL_ELIMIT, "a frame of %d bytes is outside %s (%lld)%s", length,
                    repl__setting_row_of(limit)->name, (long long)most_bytes,
                    is_tls ? ": the peer seems to speak TLS" : "");
    start_closing(conn);
    return 0;
}

/* Without host jobs a call returns with its work done, which includes what a node asks itself. */
static bool takes_turns(const repl_conn *conn)
{
    return conn->pool && (!conn->driver || conn->engine->host_jobs);
}

static void deliver_frames(repl_conn *conn)
{
    while (takes_input(conn)) {
        size_t bytes = first_frame_bytes(conn);
        if (!bytes || bytes > conn->input_end - conn->input_start)
            return;
        if (takes_turns(conn) && repl__turn_is_spent(conn->engine)) {
            repl__task_yield(conn->engine, &conn->next_turn);
            return;
        }
        if (bytes > SMALL_INPUT_BYTES)
            conn->large_frame_ms = conn->active_ms;
        repl_error error;
        error.size = sizeof error;
        error.message[0] = '\0';
        uint8_t *frame = conn->input + conn->input_start + REPL__FRAME_PREFIX_BYTES;
        int rc = conn->hooks->frame(conn->owner, frame, bytes - REPL__FRAME_PREFIX_BYTES, &error);
        if (rc == REPL_EAGAIN) {
            conn->paused = true;
        } else if (!rc) {
            conn->input_start += bytes;
            repl__turn_spend(conn->engine, FRAME_WORK + bytes / FRAME_BYTES_PER_WORK);
        } else if (!conn->closing) {
            repl__error_set(&conn->cause, rc, "%s",
                            error.message[0] ? error.message : repl_strerror(rc));
            start_closing(conn);
        }
    }
}

static void pump(repl_conn *conn)
{
    count_output(conn);
    deliver_frames(conn);
    if (conn->closing)
        return;
    if (conn->input_start == conn->input_end) {
        conn->input_start = conn->input_end = 0;
        if (conn->pool &&
            (conn->pool->overdrawn == conn || !repl__list_empty(&conn->pool->starved)))
            shrink_input(conn);
    }
    if (conn->host_waits && takes_input(conn)) {
        conn->host_waits = false;
        tell_host(conn, &conn->readable, REPL_EVENT_CONN_READABLE);
    }
    watch(conn);
}

static void work(repl__task *task)
{
    repl_conn *conn = REPL__OWNER(task, repl_conn, work);
    if (conn->closing)
        tell_owner_closed(conn);
    else
        pump(conn);
}

static void take_next_turn(repl__task *task)
{
    repl_conn *conn = REPL__OWNER(task, repl_conn, next_turn);
    conn->input_ms = repl__now_ms(conn->engine);
    work(&conn->work);
}

void repl__conn_resume(repl_conn *conn)
{
    if (!conn->paused)
        return;
    conn->paused = false;
    conn->active_ms = conn->input_ms = repl__now_ms(conn->engine);
    repl__task_post(conn->engine, &conn->work);
}

int64_t repl__conn_silence_ms(const repl_conn *conn)
{
    return repl__now_ms(conn->engine) - conn->received_ms;
}

void repl__conn_set_driver(repl_conn *conn, repl__task *driver)
{
    repl__event_cancel(&conn->connect);
    conn->driver = driver;
}

bool repl__conn_is_closing(const repl_conn *conn)
{
    return conn->closing;
}

static void starve(repl_conn *conn)
{
    repl_conn *holder = conn->pool->overdrawn;
    repl__list_append(&conn->pool->starved, &conn->starved);
    if (!holder->is_awaited)
        holder->awaited_ms = repl__now_ms(conn->engine);
    holder->is_awaited = true;
    watch(holder);
}

static void grow_input(repl_conn *conn, size_t frame_bytes)
{
    repl__conn_pool *pool = conn->pool;
    size_t held = heap_input_bytes(conn);
    size_t capacity = conn->input_capacity > frame_bytes / INPUT_GROWTH
                          ? frame_bytes
                          : conn->input_capacity * INPUT_GROWTH;
    bool overdraws = pool && pool->input_bytes - held + capacity > budget_bytes(conn);
    if (overdraws && pool->overdrawn && pool->overdrawn != conn) {
        starve(conn);
        return;
    }
    uint8_t *input = repl__realloc(&conn->engine->env.mem, held ? conn->input : NULL, capacity);
    if (!input) {
        repl__error_set(&conn->cause, REPL_ENOMEM, "out of memory for a frame of %zu bytes",
                        frame_bytes);
        start_closing(conn);
        return;
    }
    if (!held)
        memcpy(input, conn->small_input, conn->input_end);
    conn->input = input;
    conn->input_capacity = capacity;
    if (pool) {
        pool->input_bytes += capacity - held;
        if (overdraws)
            pool->overdrawn = conn;
    }
}

/* Returns how many bytes fit at input_end; 0 if the host has to wait. */
static size_t make_room(repl_conn *conn)
{
    size_t frame_bytes = takes_input(conn) ? first_frame_bytes(conn) : 0;
    size_t needed = REPL__MAX(frame_bytes, REPL__FRAME_PREFIX_BYTES);
    if (takes_input(conn) && conn->input_start &&
        needed > conn->input_capacity - conn->input_start) {
        conn->input_end -= conn->input_start;
        memmove(conn->input, conn->input + conn->input_start, conn->input_end);
        conn->input_start = 0;
    }
    if (conn->input_end == conn->input_capacity && frame_bytes > conn->input_capacity)
        grow_input(conn, frame_bytes);
    size_t room = takes_input(conn) ? conn->input_capacity - conn->input_end : 0;
    conn->host_waits |= !room;
    return room;
}

static void take_in(repl_conn *conn, size_t length)
{
    repl__conn_pool *pool = conn->pool;
    conn->input_end += length;
    conn->received_ms = repl__now_ms(conn->engine);
    if (pool) {
        pool->received_bytes += length;
        conn->active_ms = conn->input_ms = conn->received_ms;
    }
    pump(conn);
}

static int enter(repl_conn *conn, repl_error *err)
{
    if (!conn)
        return repl__fail(err, REPL_EINVAL, "the connection is NULL");
    return repl__enter(conn->engine, err);
}

static int enter_to_receive(repl_conn *conn, repl_error *err)
{
    if (conn && conn->connecting)
        return repl__fail(err, REPL_EMISUSE, "input came before repl_conn_connected");
    return enter(conn, err);
}

static int no_room(repl_error *err)
{
    return repl__fail(err, REPL_EAGAIN, "the connection takes no input now");
}

int repl_conn_receive(repl_conn *conn, const void *data, size_t length, size_t *taken,
                      repl_error *err)
{
    if (!taken || (!data && length))
        return repl__fail(err, REPL_EINVAL, "data or taken is NULL");
    *taken = 0;
    int rc = enter_to_receive(conn, err);
    if (rc)
        return rc;
    for (size_t room; *taken < length && (room = make_room(conn));) {
        size_t part = REPL__MIN(room, length - *taken);
        memcpy(conn->input + conn->input_end, (const uint8_t *)data + *taken, part);
        *taken += part;
        take_in(conn, part);
    }
    return repl__leave(conn->engine, *taken < length ? no_room(err) : 0);
}

int repl_conn_receive_buffer(repl_conn *conn, uint8_t **data, size_t *capacity, repl_error *err)
{
    if (!data || !capacity)
        return repl__fail(err, REPL_EINVAL, "data or capacity is NULL");
    *data = NULL;
    *capacity = 0;
    int rc = enter_to_receive(conn, err);
    if (rc)
        return rc;
    *capacity = make_room(conn);
    if (*capacity)
        *data = conn->input + conn->input_end;
    return repl__leave(conn->engine, *capacity ? 0 : no_room(err));
}

int repl_conn_received(repl_conn *conn, size_t length, repl_error *err)
{
    int rc = enter_to_receive(conn, err);
    if (rc)
        return rc;
    if (length > conn->input_capacity - conn->input_end)
        rc = repl__fail(err, REPL_EINVAL, "%zu bytes are more than the room that was lent", length);
    else if (length)
        take_in(conn, length);
    return repl__leave(conn->engine, rc);
}

int repl_conn_connected(repl_conn *conn, repl_error *err)
{
    int rc = enter(conn, err);
    if (rc)
        return rc;
    if (!conn->connecting)
        rc = repl__fail(err, REPL_EMISUSE, "the connection is connected already");
    conn->connecting = false;
    if (!rc && !conn->closing)
        conn->hooks->connected(conn->owner);
    return repl__leave(conn->engine, rc);
}

int repl_conn_lost(repl_conn *conn, const char *reason, repl_error *err)
{
    int rc = enter(conn, err);
    if (rc)
        return rc;
    repl_engine *engine = conn->engine;
    if (!conn->closing) {
        const char *usual = conn->connecting ? "cannot connect" : "the connection was closed";
        repl__error_set(&conn->cause, REPL_EIO, "%s", reason ? reason : usual);
        start_closing(conn);
    }
    tell_owner_closed(conn);
    destroy(conn);
    return repl__leave(engine, 0);
}

static repl_conn *create(repl_engine *engine, const repl__address *peer,
                         const repl__conn_hooks *hooks, void *owner)
{
    repl_conn *conn = repl__handle_new(engine, sizeof *conn);
    if (!conn)
        return NULL;
    conn->engine = engine;
    conn->hooks = hooks;
    conn->owner = owner;
    if (peer)
        conn->peer = *peer;
    conn->input = conn->small_input;
    conn->input_capacity = sizeof conn->small_input;
    conn->work.run = work;
    conn->next_turn.run = take_next_turn;
    conn->watchdog.fire = watchdog_fired;
    conn->cause.size = sizeof conn->cause;
    repl__output_init(&conn->output, engine);
    return conn;
}

void repl__conn_pool_init(repl__conn_pool *pool)
{
    *pool = (repl__conn_pool){0};
    repl__list_init(&pool->starved);
    repl__list_init(&pool->sending);
}

int repl__conn_accept(repl_engine *engine, repl__conn_pool *pool, const repl__address *peer,
                      const repl__conn_hooks *hooks, void *owner, repl_conn **out, repl_error *err)
{
    *out = NULL;
    if (!pool->is_unlimited && (int64_t)pool->count >= repl__setting(engine, REPL__MAX_CONNECTIONS))
        return repl__fail(err, REPL_ELIMIT, "max.connections (%zu) is reached", pool->count);
    repl_conn *conn = create(engine, peer, hooks, owner);
    if (!conn)
        return repl__fail_memory(err);
    conn->pool = pool;
    conn->frame_limit = REPL__REQUEST_MAX_BYTES;
    conn->active_ms = repl__now_ms(engine);
    conn->output.on_advance = &conn->work;
    pool->count++;
    watch(conn);
    *out = conn;
    return 0;
}

int repl__conn_dial(repl_engine *engine, const repl__address *peer, const repl__conn_hooks *hooks,
                    void *owner, repl_conn **out, repl_error *err)
{
    repl_conn *conn = create(engine, peer, hooks, owner);
    *out = conn;
    if (!conn)
        return repl__fail_memory(err);
    conn->connecting = true;
    conn->received_ms = repl__now_ms(engine);
    conn->frame_limit = REPL__RESPONSE_MAX_BYTES;
    repl__event_raise(engine, &conn->connect, REPL_EVENT_CONN_CONNECT, conn);
    return 0;
}

void repl__conn_set_listener(repl_conn *conn, const char *listener, uint32_t protocol)
{
    memcpy(conn->listener, listener, strlen(listener) + 1);
    conn->protocol = protocol;
}

void repl__conn_limit_frames(repl_conn *conn, repl__setting_id setting, int64_t most_bytes)
{
    conn->frame_limit = setting;
    conn->most_frame_bytes = most_bytes;
}

uint32_t repl_conn_protocol(const repl_conn *conn)
{
    return conn ? conn->protocol : REPL_PROTOCOL_PLAINTEXT;
}

const char *repl_conn_listener(const repl_conn *conn)
{
    return conn ? conn->listener : "";
}

void repl_conn_set_user(repl_conn *conn, void *user)
{
    if (conn)
        conn->user = user;
}

void *repl_conn_user(const repl_conn *conn)
{
    return conn ? conn->user : NULL;
}

const char *repl_conn_host(const repl_conn *conn)
{
    return conn ? conn->peer.host : "";
}

int32_t repl_conn_port(const repl_conn *conn)
{
    return conn ? conn->peer.port : 0;
}

const char *repl_conn_close_reason(const repl_conn *conn)
{
    return conn ? conn->cause.message : "";
}

repl_output *repl_conn_output(repl_conn *conn)
{
    return conn ? &conn->output : NULL;
}
