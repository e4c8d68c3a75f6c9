#include "broker/api/request_op.h"

#include "broker/api/handlers.h"

#define LEAST_SYNC_WAIT_MS 5000

typedef struct request_state {
    repl__op_queue queue;
    bool waits_for_followers;
} request_state;

static void on_done(repl__partition_op *op)
{
    repl__request_op *self = op->user;
    self->report(self->answer, &op->result);
    repl__wait_end(&self->wait);
}

/* An operation that must be tried again still reads its input, so the request keeps its frame. */
static void wait_for(repl__partition_op *op)
{
    repl__request_op *self = op->user;
    repl__wait_begin(self->request, &self->wait, op->result.again);
}

static void on_cancel(repl__request_wait *wait)
{
    repl__request_op *self = REPL__OWNER(wait, repl__request_op, wait);
    repl__partition_op_cancel(self->op);
    self->report(self->answer, &self->op->result);
}

static repl__op_queue *queue_of(repl__request *request)
{
    if (!request->state) {
        request->state = repl__arena_alloc(&request->arena, 1, sizeof(request_state));
        if (request->state)
            repl__op_queue_init(request->state, repl__broker_of(request)->engine);
    }
    return request->state;
}

void repl__request_allow_for_sync(repl__request *request, const repl__partition *partition,
                                  int32_t given_timeout_ms)
{
    if (given_timeout_ms >= LEAST_SYNC_WAIT_MS || !queue_of(request))
        return;
    request_state *state = request->state;
    repl__replica_state replica = {.isr_count = partition->assignment.isr_count};
    if (partition->replica)
        repl__replica_state_of(partition->replica, &replica);
    state->waits_for_followers |= replica.isr_count > 1;
    request->timeout_ms = state->waits_for_followers ? given_timeout_ms : LEAST_SYNC_WAIT_MS;
}

void *repl__request_op_new(repl__request *request, size_t op_bytes, const void *asked, void *answer,
                           void (*report)(void *answer, const repl__replica_op *result))
{
    repl__request_op *self = repl__arena_alloc(&request->arena, 1, sizeof *self);
    repl__partition_op *op = repl__arena_alloc(&request->arena, 1, op_bytes);
    if (!self || !op || !(op->queue = queue_of(request)))
        return NULL;
    *self = (repl__request_op){request, asked, answer, report, op, {.cancel = on_cancel}};
    op->done = on_done;
    op->applied = wait_for;
    op->user = self;
    return op;
}

void repl__request_op_await(repl__partition_op *op, bool is_complete)
{
    if (is_complete)
        on_done(op);
    else
        wait_for(op);
}

int repl__request_op_run(repl__request *request, const repl__partition_op_kind *kind,
                         const repl__partition *partition, const void *asked, void *answer,
                         void (*report)(void *answer, const repl__replica_op *result),
                         repl_error *err)
{
    repl__partition_op *op = repl__request_op_new(request, sizeof *op, asked, answer, report);
    if (!op)
        return repl__request_too_large(request, err);
    repl__request_op_await(op, repl__partition_op_start(op, kind, partition));
    return 0;
}
