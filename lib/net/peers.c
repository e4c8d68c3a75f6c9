#include "net/peers.h"

typedef struct repl__peer_client {
    int32_t node_id;
    repl__client *client;
} peer_client;

static int find_client(repl__peers *self, int32_t node_id, const repl__address *address,
                       repl__client **out, repl_error *err)
{
    for (size_t i = 0; i < self->count; i++) {
        if (self->clients[i].node_id == node_id) {
            *out = self->clients[i].client;
            repl__client_move(*out, address);
            return 0;
        }
    }
    if (repl__grow(&self->engine->env.mem, &self->clients, &self->capacity, self->count + 1,
                   sizeof *self->clients))
        return repl__fail_memory(err);
    int rc = repl__client_new(self->engine, address, out, err);
    if (rc)
        return rc;
    repl__client_set_role(*out, REPL__DIAL_AS_PEER);
    if (node_id == self->local_id)
        repl__client_deliver_locally(*out, self->local_server);
    self->clients[self->count++] = (peer_client){node_id, *out};
    return 0;
}

int repl__peers_send(repl__peers *self, int32_t node_id, repl__call *call, repl_error *err)
{
    static const repl__address here = {.host = "this node"}; /* Only messages use it. */
    const repl__address *address = node_id == self->local_id ? &here : self->locate(self, node_id);
    if (!address)
        return repl__fail(err, REPL_ENOTFOUND, "node %d has no known address", node_id);
    repl__client *client = NULL;
    int rc = find_client(self, node_id, address, &client, err);
    if (!rc)
        repl__client_submit(client, call);
    return rc;
}

void repl__peers_close(repl__peers *self)
{
    while (self->count)
        repl__client_free(self->clients[--self->count].client);
    repl__free(&self->engine->env.mem, self->clients);
    self->clients = NULL;
    self->capacity = 0;
}
