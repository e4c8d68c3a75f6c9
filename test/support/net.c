/* It behaves as a careful host does: it writes only after WRITABLE, and after REPL_EAGAIN it feeds
 * nothing until READABLE, so that a missing event shows as a hang. */
#include "support/net.h"

#include <stdlib.h>

#include "base/engine.h"
#include "support/random.h"
#include "support/test.h"

#define MOST_WORLDS 16
#define MOST_LISTENERS 32
#define TRANSIT_BYTES 65536
#define MOST_STEPS_AT_ONE_TIME 10000000

typedef struct member {
    world *w;
    bool held;
} member;

typedef struct end {
    member *home;
    repl_conn *conn; /* NULL once lost. */
    bool writable, blocked;
    size_t start, length; /* Of the bytes that it has sent and the other has not taken. */
    uint8_t *transit;
} end;

typedef struct net_pipe {
    struct net_pipe *next;
    bool dialing;
    end ends[2];    /* The dialer is first. */
    uint8_t room[]; /* For both ends' transit. Zeroing it would slow every refused dial. */
} net_pipe;

typedef struct listener {
    member *home;
    int32_t port;
    net_accept_fn accept;
    void *context;
} listener;

struct net {
    member members[MOST_WORLDS];
    listener listeners[MOST_LISTENERS];
    size_t member_count, listener_count, piece_bytes;
    net_pipe *pipes;
    net_event_fn handle;
    net_gate_fn gate;
    void *context, *gate_context;
    uint64_t random_state, bytes_moved;
};

net *net_new(uint64_t seed)
{
    net *n = calloc(1, sizeof *n);
    ck_assert_ptr_nonnull(n);
    n->random_state = seed;
    return n;
}

static member *member_of(net *n, world *w)
{
    for (size_t i = 0; i < n->member_count; i++)
        if (n->members[i].w == w)
            return &n->members[i];
    ck_assert_uint_lt(n->member_count, MOST_WORLDS);
    n->members[n->member_count].w = w;
    return &n->members[n->member_count++];
}

void net_join(net *n, world *w)
{
    member_of(n, w);
}

void net_on_event(net *n, net_event_fn handle, void *context)
{
    n->handle = handle;
    n->context = context;
}

static listener *listener_at(net *n, int32_t port)
{
    for (size_t i = 0; i < n->listener_count; i++)
        if (n->listeners[i].port == port)
            return &n->listeners[i];
    return NULL;
}

void net_listen(net *n, world *w, int32_t port, net_accept_fn accept, void *context)
{
    listener *slot = listener_at(n, port);
    if (!slot) {
        ck_assert_uint_lt(n->listener_count, MOST_LISTENERS);
        slot = &n->listeners[n->listener_count++];
    }
    *slot = (listener){member_of(n, w), port, accept, context};
}

void net_set_piece_bytes(net *n, size_t most_bytes)
{
    n->piece_bytes = most_bytes;
}

void net_hold(net *n, world *w, bool held)
{
    member_of(n, w)->held = held;
}

void net_set_gate(net *n, net_gate_fn gate, void *context)
{
    n->gate = gate;
    n->gate_context = context;
}

static bool is_open(net *n, const member *from, const member *to)
{
    return !n->gate || n->gate(n->gate_context, from->w, to->w);
}

static void lose(end *side, const char *reason)
{
    repl_conn *conn = side->conn;
    side->conn = NULL;
    if (conn)
        OK(repl_conn_lost(conn, reason, ERR));
}

void net_cut(net *n, world *w)
{
    member *home = member_of(n, w);
    for (net_pipe *p = n->pipes; p; p = p->next) {
        if (p->ends[0].home == home || p->ends[1].home == home) {
            lose(&p->ends[0], "the net was cut");
            lose(&p->ends[1], "the net was cut");
        }
    }
}

void net_abandon(net *n, world *w)
{
    member *home = member_of(n, w);
    for (size_t i = 0; i < n->listener_count; i++)
        if (n->listeners[i].home == home)
            n->listeners[i].accept = NULL;
    for (net_pipe *p = n->pipes; p; p = p->next)
        for (int i = 0; i < 2; i++)
            if (p->ends[i].home == home)
                p->ends[i].conn = NULL;
    net_cut(n, w);
}

static end *end_of(net *n, const repl_conn *conn)
{
    for (net_pipe *p = n->pipes; p; p = p->next)
        for (int i = 0; i < 2; i++)
            if (p->ends[i].conn == conn)
                return &p->ends[i];
    return NULL;
}

static void add_pipe(net *n, member *home, repl_conn *conn)
{
    net_pipe **last = &n->pipes;
    while (*last)
        last = &(*last)->next;
    net_pipe *p = *last = malloc(sizeof *p + (size_t)2 * TRANSIT_BYTES);
    if (!p)
        abort();
    p->next = NULL;
    p->dialing = true;
    p->ends[0] = (end){.home = home, .conn = conn, .transit = p->room};
    p->ends[1] = (end){.transit = p->room + TRANSIT_BYTES};
}

static bool take_events(net *n, member *home)
{
    bool any = false;
    repl_event event = {.size = sizeof event};
    for (; !repl_engine_next_event(home->w->engine, &event); any = true) {
        end *side = event.subject ? end_of(n, event.subject) : NULL;
        if (event.kind == REPL_EVENT_CONN_CONNECT)
            add_pipe(n, home, event.subject);
        else if (side && event.kind == REPL_EVENT_CONN_WRITABLE)
            side->writable = true;
        else if (side && event.kind == REPL_EVENT_CONN_READABLE)
            side->blocked = false;
        else if (side && event.kind == REPL_EVENT_CONN_CLOSE)
            lose(side, NULL);
        else if (n->handle)
            n->handle(n->context, home->w, &event);
    }
    return any;
}

static bool finish_dial(net *n, net_pipe *p)
{
    listener *target = listener_at(n, repl_conn_port(p->ends[0].conn));
    if (p->ends[0].home->held ||
        (target && (target->home->held || !is_open(n, p->ends[0].home, target->home))))
        return false;
    p->dialing = false;
    if (!target || !target->accept || target->accept(target->context, &p->ends[1].conn)) {
        lose(&p->ends[0], "connection refused");
        return true;
    }
    p->ends[1].home = target->home;
    OK(repl_conn_connected(p->ends[0].conn, ERR));
    return true;
}

static bool move_bytes(net *n, end *from, end *to)
{
    bool has_news = from->length || from->writable || !from->conn;
    if (!to->conn || !has_news || !is_open(n, from->home, to->home))
        return false;
    if (!from->length && !from->conn) {
        lose(to, NULL);
        return true;
    }
    if (!from->length && from->writable) {
        size_t most =
            n->piece_bytes ? 1 + random_below(&n->random_state, n->piece_bytes) : SIZE_MAX;
        repl_output *output = repl_conn_output(from->conn);
        from->start = 0;
        if (repl_output_copy(output, from->transit, most < TRANSIT_BYTES ? most : TRANSIT_BYTES,
                             &from->length, NULL)) {
            lose(from, "a file range could not be read");
            return true;
        }
        from->writable = repl_output_pending(output) > 0;
    }
    if (!from->length || to->blocked)
        return false;
    size_t taken = 0;
    int rc = repl_conn_receive(to->conn, from->transit + from->start, from->length, &taken, ERR);
    to->blocked = rc == REPL_EAGAIN;
    if (rc && !to->blocked)
        OK(rc);
    from->start += taken;
    from->length -= taken;
    n->bytes_moved += taken;
    return true;
}

static bool step_pipe(net *n, net_pipe *p)
{
    if (p->dialing)
        return finish_dial(n, p);
    if (p->ends[0].home->held || p->ends[1].home->held)
        return false;
    bool forward = move_bytes(n, &p->ends[0], &p->ends[1]);
    return move_bytes(n, &p->ends[1], &p->ends[0]) || forward;
}

/* As a tick would, but it leaves the timers to net_advance. */
static bool resume_yielded(const world *w)
{
    repl_engine *engine = w->engine;
    if (w->paused || repl__list_empty(&engine->yielded))
        return false;
    OK(repl__enter(engine, ERR));
    repl__tasks_resume(engine);
    repl__leave(engine, 0);
    return true;
}

bool net_step(net *n)
{
    bool any = false;
    for (size_t i = 0; i < n->member_count; i++) {
        any |= world_run_jobs(n->members[i].w) > 0;
        any |= resume_yielded(n->members[i].w);
        any |= take_events(n, &n->members[i]);
    }
    for (net_pipe **at = &n->pipes; *at;) {
        net_pipe *p = *at;
        if (p->ends[0].conn || p->ends[1].conn) {
            any |= step_pipe(n, p);
            at = &p->next;
        } else {
            *at = p->next;
            free(p);
        }
    }
    return any;
}

void net_run(net *n)
{
    for (int steps = 0; net_step(n); steps++)
        if (steps == MOST_STEPS_AT_ONE_TIME)
            ck_abort_msg("the net never comes to rest");
}

void net_advance(net *n, int64_t ms)
{
    for (int ticks = 0;; ticks++) {
        net_run(n);
        int64_t step_ms = ms;
        bool due = false;
        for (size_t i = 0; i < n->member_count; i++) {
            int64_t timeout_ms = repl_engine_timeout_ms(n->members[i].w->engine);
            if (timeout_ms >= 0 && timeout_ms <= step_ms) {
                step_ms = timeout_ms;
                due = true;
            }
        }
        for (size_t i = 0; i < n->member_count; i++) {
            n->members[i].w->now_ms += step_ms;
            n->members[i].w->wall_ms += step_ms;
        }
        ms -= step_ms;
        if (!due)
            return;
        if (step_ms)
            ticks = 0;
        if (ticks == MOST_STEPS_AT_ONE_TIME / 100)
            ck_abort_msg("the engines never sleep");
        for (size_t i = 0; i < n->member_count; i++)
            OK(repl_engine_tick(n->members[i].w->engine, ERR));
    }
}

size_t net_open_pipes(const net *n)
{
    size_t count = 0;
    for (const net_pipe *p = n->pipes; p; p = p->next)
        count += p->ends[0].conn && p->ends[1].conn;
    return count;
}

uint64_t net_bytes_moved(const net *n)
{
    return n->bytes_moved;
}

void net_free(net *n)
{
    while (n->pipes) {
        net_pipe *p = n->pipes;
        lose(&p->ends[0], NULL);
        lose(&p->ends[1], NULL);
        n->pipes = p->next;
        free(p);
    }
    free(n);
}
