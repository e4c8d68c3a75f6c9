#include "net/loopback.h"

/* It plays the host for both ends, and frees itself when either closes. */
typedef struct loopback {
    repl_engine *engine;
    repl__task work;
    repl_conn *dialed, *accepted;
    bool is_connected;
} loopback;

/* An end that takes no input now posts the task when it does again. */
static int move_bytes(repl_conn *from, repl_conn *to, repl_error *err)
{
    repl_output *output = repl_conn_output(from);
    int rc = 0;
    while (!rc && repl_output_pending(output)) {
        uint8_t *room = NULL;
        size_t capacity = 0;
        size_t length = 0;
        rc = repl_conn_receive_buffer(to, &room, &capacity, err);
        if (!rc)
            rc = repl_output_copy(output, room, capacity, &length, err);
        if (!rc)
            rc = repl_conn_received(to, length, err);
    }
    return rc == REPL_EAGAIN ? 0 : rc;
}

static void work(repl__task *task)
{
    loopback *self = REPL__OWNER(task, loopback, work);
    repl_error err = REPL__ERROR_INIT;
    int rc = self->is_connected ? 0 : repl_conn_connected(self->dialed, &err);
    self->is_connected = true;
    if (!rc)
        rc = move_bytes(self->dialed, self->accepted, &err);
    if (!rc)
        rc = move_bytes(self->accepted, self->dialed, &err);
    if (!rc && !repl__conn_is_closing(self->dialed) && !repl__conn_is_closing(self->accepted))
        return;
    const char *reason = rc ? err.message : repl_conn_close_reason(self->accepted);
    repl_conn_lost(self->dialed, reason[0] ? reason : NULL, NULL);
    repl_conn_lost(self->accepted, NULL, NULL);
    repl__task_cancel(&self->work);
    repl__free(&self->engine->env.mem, self);
}

int repl__loopback_dial(repl_engine *engine, repl__local_server *server,
                        const repl__conn_hooks *hooks, void *owner, repl_conn **out,
                        repl_error *err)
{
    *out = NULL;
    loopback *self = repl__alloc(&engine->env.mem, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    *self = (loopback){.engine = engine, .work.run = work};
    int rc = repl__conn_dial(engine, NULL, hooks, owner, &self->dialed, err);
    if (!rc)
        rc = server->accept(server, &self->accepted, err);
    if (rc) {
        if (self->dialed)
            repl__conn_close(self->dialed, NULL);
        repl__free(&engine->env.mem, self);
        return rc;
    }
    repl__conn_set_driver(self->dialed, &self->work);
    repl__conn_set_driver(self->accepted, &self->work);
    repl__task_post(engine, &self->work);
    *out = self->dialed;
    return 0;
}
