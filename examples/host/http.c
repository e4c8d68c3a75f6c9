#include "http.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void drop(http_client *client)
{
    if (!client->server)
        return;
    repl__poller_remove(client->server->door.loop->poller, &client->watch);
    close(client->watch.fd);
    free(client->response);
    *client = (http_client){0};
}

static const char *status_for(const char *request)
{
    if (strncmp(request, "GET ", 4) != 0)
        return "405 Method Not Allowed";
    const char *path = request + 4;
    size_t length = strcspn(path, " ?\r\n");
    bool is_page =
        (length == 1 || length == strlen("/metrics")) && !strncmp(path, "/metrics", length);
    return is_page ? "200 OK" : "404 Not Found";
}

static bool write_response(http_client *client)
{
    FILE *out = open_memstream(&client->response, &client->response_length);
    if (!out)
        return false;
    const char *status = status_for(client->request);
    (void)fprintf(out,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Connection: close\r\n\r\n",
                  status);
    if (status[0] == '2')
        client->server->print_page(client->server->context, out);
    bool is_whole = !ferror(out);
    return fclose(out) == 0 && is_whole;
}

/* Both return whether the client is still to be served. */

static bool read_request(http_client *client)
{
    size_t room = sizeof client->request - 1 - client->request_length;
    ssize_t length = recv(client->watch.fd, client->request + client->request_length, room, 0);
    if (length <= 0)
        return length < 0 && errno == EAGAIN;
    client->request_length += (size_t)length;
    if (!strstr(client->request, "\r\n\r\n") && !strstr(client->request, "\n\n"))
        return true;
    return write_response(client) &&
           repl__poller_set(client->server->door.loop->poller, &client->watch, WATCH_OUT) == 0;
}

static bool send_response(http_client *client)
{
    ssize_t length = send(client->watch.fd, client->response + client->sent_length,
                          client->response_length - client->sent_length, MSG_NOSIGNAL);
    if (length < 0)
        return errno == EAGAIN;
    client->sent_length += (size_t)length;
    return client->sent_length < client->response_length;
}

static void on_ready(repl__watch *watch, uint32_t events)
{
    (void)events;
    http_client *client = watch->context;
    if (!(client->response ? send_response(client) : read_request(client)))
        drop(client);
}

/* With every slot taken a newcomer displaces an earlier client, so none can hold the port. */
static void on_accepted(void *context, int fd, const repl__remote_address *from)
{
    (void)from;
    repl__http_server *server = context;
    for (size_t tried = 0; tried < HTTP_CLIENTS && server->clients[server->next_slot].server;
         tried++)
        server->next_slot = (server->next_slot + 1) % HTTP_CLIENTS;
    http_client *client = &server->clients[server->next_slot];
    server->next_slot = (server->next_slot + 1) % HTTP_CLIENTS;
    drop(client);
    client->server = server;
    client->watch = (repl__watch){.fd = fd, .ready = on_ready, .context = client};
    if (repl__poller_set(server->door.loop->poller, &client->watch, WATCH_IN))
        drop(client);
}

int repl__http_start(repl__http_server *server, repl_error *err)
{
    return repl__acceptor_start(&server->door, on_accepted, server, err);
}

void repl__http_close(repl__http_server *server)
{
    for (size_t i = 0; i < HTTP_CLIENTS; i++)
        drop(&server->clients[i]);
    repl__acceptor_close(&server->door);
}
