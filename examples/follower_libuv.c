/* An in-sync replica of a repld, in a libuv loop, with librepl's jobs on libuv's thread pool. It
 * runs until SIGTERM.
 *
 *     follower_libuv DIR NODE_ID IPV4:PORT
 */
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#define CHUNK_BYTES 65536

typedef struct peer {
    uv_tcp_t tcp; /* First, so that libuv's handle is the peer. */
    uv_connect_t dial;
    repl_conn *conn;
} peer;

typedef struct chunk {
    uv_write_t request;
    char bytes[CHUNK_BYTES];
} chunk;

static repl_engine *engine;
static repl_node *node;
static uv_timer_t timer;
static uv_prepare_t before_sleep;
static uv_signal_t term;

static void *must(void *block)
{
    if (!block)
        abort();
    return block;
}

static void free_peer(uv_handle_t *handle)
{
    free(handle);
}

static void lose(peer *p, int status)
{
    if (uv_is_closing((uv_handle_t *)p))
        return;
    repl_conn_lost(p->conn, status ? uv_strerror(status) : NULL, NULL);
    uv_close((uv_handle_t *)p, free_peer);
}

/* libuv reads straight into the library's buffer. No room shows up as UV_ENOBUFS below. */
static void lend_room(uv_handle_t *handle, size_t suggested, uv_buf_t *room)
{
    (void)suggested;
    uint8_t *data = NULL;
    size_t capacity = 0;
    int rc = repl_conn_receive_buffer(((peer *)handle)->conn, &data, &capacity, NULL);
    *room = uv_buf_init((char *)data, rc ? 0 : (unsigned)capacity);
}

static void on_read(uv_stream_t *stream, ssize_t length, const uv_buf_t *room)
{
    (void)room;
    if (length == UV_ENOBUFS)
        uv_read_stop(stream);
    else if (length < 0)
        lose((peer *)stream, (int)length);
    else if (length > 0)
        repl_conn_received(((peer *)stream)->conn, (size_t)length, NULL);
}

static void on_written(uv_write_t *request, int status)
{
    if (status)
        lose((peer *)request->handle, status);
    free(request);
}

/* A follower sends only small requests, so copying them costs nothing. */
static void flush(peer *p)
{
    for (repl_output *output = repl_conn_output(p->conn); repl_output_pending(output);) {
        chunk *c = must(malloc(sizeof *c));
        size_t length = 0;
        repl_output_copy(output, c->bytes, sizeof c->bytes, &length, NULL);
        uv_buf_t bytes = uv_buf_init(c->bytes, (unsigned)length);
        if (uv_write(&c->request, (uv_stream_t *)p, &bytes, 1, on_written))
            free(c);
    }
}

static void on_connected(uv_connect_t *dial, int status)
{
    peer *p = (peer *)dial->handle;
    if (status || (status = uv_read_start(dial->handle, lend_room, on_read)))
        lose(p, status);
    else
        repl_conn_connected(p->conn, NULL);
}

static void dial(repl_conn *conn)
{
    peer *p = must(calloc(1, sizeof *p));
    struct sockaddr_in address;
    p->conn = conn;
    repl_conn_set_user(conn, p);
    uv_tcp_init(uv_default_loop(), &p->tcp);
    int status = uv_ip4_addr(repl_conn_host(conn), repl_conn_port(conn), &address);
    if (!status)
        status = uv_tcp_connect(&p->dial, &p->tcp, (struct sockaddr *)&address, on_connected);
    if (status)
        lose(p, status);
}

static void run_job(uv_work_t *work)
{
    repl_job_run(work->data);
}

static void finish_job(uv_work_t *work, int status)
{
    (void)status;
    repl_engine_finish_job(engine, work->data, NULL);
    free(work);
}

static void on_node_state(void)
{
    uint32_t state = 0;
    repl_node_status(node, &state, NULL);
    if (state != REPL_NODE_STOPPED)
        return;
    /* The loop ends once the last connection and job are done. */
    uv_unref((uv_handle_t *)&before_sleep);
    uv_unref((uv_handle_t *)&timer);
    uv_unref((uv_handle_t *)&term);
}

static void on_event(const repl_event *event)
{
    if (event->kind == REPL_EVENT_CONN_CONNECT)
        dial(event->subject);
    else if (event->kind == REPL_EVENT_CONN_WRITABLE)
        flush(repl_conn_user(event->subject));
    else if (event->kind == REPL_EVENT_CONN_READABLE)
        uv_read_start(repl_conn_user(event->subject), lend_room, on_read);
    else if (event->kind == REPL_EVENT_CONN_CLOSE)
        lose(repl_conn_user(event->subject), 0);
    else if (event->kind == REPL_EVENT_NODE_STATE)
        on_node_state();
}

static void on_timer(uv_timer_t *handle)
{
    (void)handle;
    repl_engine_tick(engine, NULL);
}

/* Any call may have made events, jobs or a nearer deadline, so all three are taken here. */
static void on_before_sleep(uv_prepare_t *handle)
{
    repl_event event = {.size = sizeof event};
    while (repl_engine_next_event(engine, &event) == 0)
        on_event(&event);
    for (repl_job *job; (job = repl_engine_take_job(engine));) {
        uv_work_t *work = must(malloc(sizeof *work));
        work->data = job;
        uv_queue_work(handle->loop, work, run_job, finish_job);
    }
    int64_t timeout_ms = repl_engine_timeout_ms(engine);
    if (timeout_ms >= 0)
        uv_timer_start(&timer, on_timer, (uint64_t)timeout_ms, 0);
}

static void on_term(uv_signal_t *handle, int number)
{
    (void)handle;
    (void)number;
    repl_node_stop(node, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: follower_libuv DIR NODE_ID IPV4:PORT\n", stderr);
        return 2;
    }
    repl_env env = {.size = sizeof env, .flags = REPL_ENV_HOST_JOBS};
    repl_node_options options = {.size = sizeof options, .mode = REPL_NODE_FOLLOW};
    repl_store_options store = {.size = sizeof store, .flags = REPL_STORE_CREATE};
    options.source = argv[3];
    options.store = &store;
    repl_error err = {.size = sizeof err};
    int failed = repl_engine_new(&env, &engine, &err) ||
                 repl_engine_set(engine, "node.id", argv[2], &err) ||
                 repl_node_open(engine, argv[1], &options, &node, &err);
    if (!failed) {
        uv_loop_t *loop = uv_default_loop();
        signal(SIGPIPE, SIG_IGN);
        uv_timer_init(loop, &timer);
        uv_prepare_init(loop, &before_sleep);
        uv_prepare_start(&before_sleep, on_before_sleep);
        uv_signal_init(loop, &term);
        uv_signal_start(&term, on_term, SIGTERM);
        uv_run(loop, UV_RUN_DEFAULT);
        uint32_t state;
        failed = repl_node_status(node, &state, &err) != 0;
    }
    repl_node_close(node, NULL);
    repl_engine_free(engine);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    return failed;
}
