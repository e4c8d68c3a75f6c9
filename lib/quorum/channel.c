#include "quorum/channel.h"

#include "base/kafka_errors.h"

void repl__channel_update(repl__channel *channel)
{
    const repl__address *leader = channel->observer ? repl__observer_leader(channel->observer)
                                                    : repl__client_address(channel->client);
    if (!leader)
        return;
    /* A new controller is not to blame for the last one's failures. */
    if (!repl__address_equal(leader, repl__client_address(channel->client))) {
        channel->retry = (repl__retry){0};
        repl__timer_stop(channel->engine, &channel->backoff);
    }
    repl__client_move(channel->client, leader);
    if (channel->observer)
        repl__client_deliver_locally(channel->client, channel->observer->local_leader);
    for (repl__link *link; !channel->backoff.armed && (link = repl__list_pop(&channel->waiting));)
        repl__client_submit(channel->client, &REPL__OWNER(link, repl__channel_call, link)->base);
}

static void backoff_ended(repl__timer *timer)
{
    repl__channel_update(REPL__OWNER(timer, repl__channel, backoff));
}

static int open_channel(repl__channel *channel, repl_engine *engine, const repl__address *server,
                        repl_error *err)
{
    *channel = (repl__channel){.engine = engine, .backoff = {.fire = backoff_ended}};
    repl__list_init(&channel->waiting);
    return repl__client_new(engine, server, &channel->client, err);
}

int repl__channel_open(repl__channel *channel, repl_observer *observer, repl_error *err)
{
    int rc = open_channel(channel, observer->engine, repl__client_address(observer->client), err);
    channel->observer = observer;
    if (!rc)
        repl__client_set_role(channel->client, repl__client_role(observer->client));
    return rc;
}

int repl__channel_open_local(repl__channel *channel, repl_engine *engine,
                             repl__local_server *controller, repl_error *err)
{
    int rc = open_channel(channel, engine, &(repl__address){.host = "this node's controller"}, err);
    if (!rc)
        repl__client_deliver_locally(channel->client, controller);
    return rc;
}

void repl__channel_close(repl__channel *channel)
{
    if (!channel->client)
        return;
    while (repl__list_pop(&channel->waiting))
        continue;
    repl__timer_stop(channel->engine, &channel->backoff);
    repl__client_free(channel->client);
    channel->client = NULL;
}

void repl__channel_send(repl__channel *channel, repl__channel_call *request)
{
    if (!channel->client || repl__channel_call_pending(request))
        return;
    repl__list_append(&channel->waiting, &request->link);
    repl__channel_update(channel);
}

bool repl__channel_retried(repl__channel *channel, repl__channel_call *request,
                           const repl_error *failure, int kafka_code)
{
    if (!failure && kafka_code != KAFKA_NOT_CONTROLLER) {
        channel->retry = (repl__retry){0};
        return false;
    }
    if (channel->observer)
        repl__observer_doubt(channel->observer);
    repl__retry_later(channel->engine, &channel->retry, REPL__RETRY_REQUEST, 1, &channel->backoff);
    repl__channel_send(channel, request);
    return true;
}

void repl__channel_call_cancel(repl__channel_call *request)
{
    repl__unlink(&request->link);
    repl__call_cancel(&request->base);
}
