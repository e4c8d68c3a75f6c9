/* A replicated key-value service. Each UDP datagram is "put KEY VALUE" or "get KEY".
 *
 *     for n in 1 2 3; do kv 700$n log.dirs=data$n node.id=$n repl.cluster.url=file:store & done
 *     echo put color red | nc -u -w1 127.0.0.1 7001
 *     echo get color | nc -u -w1 127.0.0.1 7003
 *
 * A put gets "ok" once it is committed, "failed" if it never will be, or "unknown". Only the leader
 * takes one, and another node leads when that is lost, so after "failed" try the next node. Any
 * replica answers a get from the committed records that it has, which may lag the leader's.
 * With no store, give the others repl.follow, and promote one as librepl-node(7) says. */
#include <arpa/inet.h>
#include <librepl/host.h>
#include <librepl/repl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static repl_host *host;
static repl_log_reader *reader;
static repl_error err = {.size = sizeof err};
static void *table; /* A tree of "KEY\0VALUE". */
static int door;

static void check(int is_fine, const char *cause)
{
    if (!is_fine) {
        (void)fprintf(stderr, "kv: %s\n", cause);
        exit(1);
    }
}

static void say(void *user, int32_t level, const char *text)
{
    (void)user;
    (void)fprintf(stderr, "kv: %s%s\n", level < REPL_LEVEL_INFO ? "warning: " : "", text);
}

static int by_key(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Only the log changes the table, on every replica alike. False while the log is busy or absent. */
static int catch_up(void)
{
    if (!reader &&
        repl_node_open_reader(repl_host_node(host), "kv", 0, REPL_OFFSET_EARLIEST, &reader, NULL))
        return 0;
    repl_record record = {.size = sizeof record};
    int rc;
    while (!(rc = repl_log_reader_next(reader, &record, &err))) {
        char *pair = calloc(1, record.key_length + record.value_length + 2);
        check(pair && record.key && record.value, "no memory, or a record that is no put");
        memcpy(pair, record.key, record.key_length);
        memcpy(pair + strlen(pair) + 1, record.value, record.value_length);
        char **slot = tsearch(pair, &table, by_key);
        check(slot != NULL, "no memory");
        if (*slot != pair)
            free(*slot);
        *slot = pair;
    }
    check(rc == REPL_EEND || rc == REPL_EAGAIN || rc == REPL_EMISUSE, err.message);
    if (rc == REPL_EMISUSE) { /* The replica has left this node, and may come back. */
        repl_log_reader_free(reader);
        reader = NULL;
    }
    return rc == REPL_EEND;
}

static void reply(struct sockaddr_in *client, const char *word, const char *detail)
{
    char text[2048];
    (void)snprintf(text, sizeof text, "%s%s\n", word, detail);
    (void)sendto(door, text, strlen(text), 0, (struct sockaddr *)client, sizeof *client);
    free(client);
}

static void on_request(void *user)
{
    char text[1024] = "";
    struct sockaddr_in *client = calloc(1, sizeof *client);
    check(client != NULL, "no memory");
    ssize_t length = recvfrom(door, text, sizeof text - 1, MSG_DONTWAIT, (struct sockaddr *)client,
                              &(socklen_t){sizeof *client});
    char *verb = length == (ssize_t)strlen(text) && length < 1000 ? strtok(text, " ") : NULL;
    char *key = verb ? strtok(NULL, " \r\n") : NULL;
    char *value = key ? strtok(NULL, "\r\n") : NULL;
    if (key && !strcmp(verb, "get")) {
        int is_ready = catch_up();
        char **pair = is_ready ? tfind(key, &table, by_key) : NULL;
        const char *miss = is_ready ? "none" : "busy";
        reply(client, pair ? "value " : miss, pair ? *pair + strlen(key) + 1 : "");
    } else if (value && !strcmp(verb, "put")) {
        repl_record record = {sizeof record, .key = (uint8_t *)key, strlen(key), (uint8_t *)value,
                              strlen(value)};
        repl_commit *commit;
        if (repl_node_append(repl_host_node(host), "kv", 0, &record, 1, client, &commit, &err))
            reply(client, "failed: ", err.message);
    } else {
        reply(client, "failed: ", "send put KEY VALUE or get KEY, in under 1000 bytes of text");
    }
    (void)user;
}

static void on_event(void *user, const repl_event *event)
{
    if (event->kind == REPL_EVENT_COMMIT_DONE) {
        int rc = repl_commit_status(event->subject, NULL, &err);
        const char *word = !rc ? "ok" : rc == REPL_EREJECTED ? "failed: " : "unknown: ";
        reply(repl_commit_user(event->subject), word, rc ? err.message : "");
        repl_commit_free(event->subject);
    } else if (event->kind == REPL_EVENT_LOG_READABLE || !reader) {
        catch_up();
    }
    (void)user;
}

int main(int argc, char **argv)
{
    /* Two of three must hold a write, so it outlives any one disk, and a leader that was replaced
     * by hand cannot commit one alone. */
    char settings[4096] = "repl.topics=kv\nlog.cleanup.policy=compact\nmin.insync.replicas=2\n";
    long port = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    check(port > 0 && port < 65536, "usage: kv UDP_PORT [--take-over] SETTING=VALUE...");
    int takes_over = !strcmp(argv[2], "--take-over");
    repl_node_options node = {sizeof node, .flags = takes_over ? REPL_NODE_TAKE_OVER : 0};
    for (size_t i = takes_over ? 3 : 2, at = strlen(settings); argv[i]; i++) {
        at += (size_t)snprintf(settings + at, sizeof settings - at, "%s\n", argv[i]);
        check(at < sizeof settings, "the settings are too long");
    }
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    door = socket(AF_INET, SOCK_DGRAM, 0);
    check(door >= 0 && !bind(door, (struct sockaddr *)&address, sizeof address),
          "cannot bind the port");
    repl_env env = {sizeof env, .message = say};
    repl_host_options options = {sizeof options, .settings = settings, .env = &env,
                                 .event = on_event};
    check(!repl_host_new(&options, &host, &err) && !repl_host_open_node(host, NULL, &node, &err) &&
              !repl_host_watch(host, door, REPL_HOST_READABLE, on_request, NULL, &err) &&
              !repl_host_run(host, &err),
          err.message);
    repl_log_reader_free(reader);
    return repl_host_close(host, NULL) != 0;
}
