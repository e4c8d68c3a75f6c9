#include "controller/server/state.h"

#include "controller/sessions.h"
#include "net/client.h"

typedef struct probe {
    repl__link link;
    repl__controller_server *server;
    repl__client *client;
    repl__call call;
    int32_t broker_id;
    int64_t broker_epoch;
} probe;

static void end_probe(probe *self)
{
    repl__unlink(&self->link);
    repl__client_free(self->client);
    repl__free(&self->server->engine->env.mem, self);
}

/* A broker that has answered the client's first request is alive, so there is nothing to ask. */
static int withdraw(repl__call *call, repl_output *out, repl_error *err)
{
    (void)call, (void)out, (void)err;
    return REPL_EEND;
}

static void on_failure(repl__call *call, const void *response, const repl_error *failure)
{
    (void)response;
    probe *self = REPL__OWNER(call, probe, call);
    repl__controller_server *server = self->server;
    const repl__decider *decider = &server->options.decider;
    repl__broker_session *session = repl__session_find(decider, self->broker_id);
    if (failure->code != REPL_ETIMEDOUT && failure->code != REPL_ENOMEM && session &&
        session->is_probed && session->broker_epoch == self->broker_epoch) {
        session->contact_ms =
            REPL__MIN(session->contact_ms, repl__now_ms(server->engine) -
                                               repl__node_setting(server->engine, decider->settings,
                                                                  REPL__BROKER_SESSION_TIMEOUT_MS));
        repl__task_post(server->engine, &server->work);
    }
    end_probe(self);
}

/* One that cannot be made only leaves the session to lapse. */
static void start_probe(repl__controller_server *server, const repl__broker_session *session)
{
    const char *host;
    int32_t port;
    repl__address address;
    if (repl_meta_image_endpoint(server->tip.image, session->broker_id,
                                 server->options.broker_listener, &host, &port) ||
        !repl__address_set(&address, repl__span_of(host), port))
        return;
    probe *self = repl__alloc(&server->engine->env.mem, sizeof *self);
    if (!self)
        return;
    *self = (probe){.server = server,
                    .call = {.api = &repl__api_versions_api, .write = withdraw, .done = on_failure},
                    .broker_id = session->broker_id,
                    .broker_epoch = session->broker_epoch};
    repl__list_append(&server->probes, &self->link);
    if (repl__client_new(server->engine, &address, &self->client, NULL)) {
        end_probe(self);
        return;
    }
    repl__client_set_role(self->client, REPL__DIAL_AS_PEER);
    repl__client_submit(self->client, &self->call);
}

int64_t repl__probes_review(repl__controller_server *server)
{
    const repl__decider *decider = &server->options.decider;
    REPL__LIST_EACH (link, &server->probes) {
        probe *self = REPL__OWNER(link, probe, link);
        if (!repl__call_pending(&self->call))
            end_probe(self);
    }
    int64_t next_ms = INT64_MAX;
    for (size_t i = 0; decider->policy.fails_over && i < decider->session_count; i++) {
        repl__broker_session *session = &decider->sessions[i];
        if (session->is_fenced || session->is_probed ||
            repl__is_own_broker(decider, session->broker_id))
            continue;
        int64_t due_ms = repl__session_quiet_ms(decider, session);
        session->is_probed = due_ms <= repl__now_ms(server->engine);
        if (session->is_probed)
            start_probe(server, session);
        else
            next_ms = REPL__MIN(next_ms, due_ms);
    }
    return next_ms;
}

void repl__probes_end(repl__controller_server *server)
{
    REPL__LIST_EACH (link, &server->probes)
        end_probe(REPL__OWNER(link, probe, link));
}
