#include "transfers.h"

#include <stdlib.h>

#include "../dynamic.h"

#define CURL_PLACE(name) {"curl_" #name, offsetof(libcurl, name)},

static const repl__call_place places[] = {LIBCURL_CALLS(CURL_PLACE){NULL, 0}};

static void drive(repl__transfers *self, curl_socket_t fd, int ready)
{
    int left = 0;
    self->curl.multi_socket_action(self->multi, fd, ready, &left);
    for (CURLMsg *message; (message = self->curl.multi_info_read(self->multi, &left));) {
        char *call = NULL;
        if (message->msg == CURLMSG_DONE &&
            self->curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call) == CURLE_OK)
            self->done(call, message->data.result);
    }
}

static void on_socket(repl__watch *watch, uint32_t events)
{
    drive(watch->context, watch->fd,
          (events & (WATCH_IN | WATCH_BROKEN) ? CURL_CSELECT_IN : 0) |
              (events & WATCH_OUT ? CURL_CSELECT_OUT : 0));
}

static void on_timer(repl__alarm *alarm)
{
    drive(alarm->context, CURL_SOCKET_TIMEOUT, 0);
}

/* If a socket cannot be watched its request stands still, and the library's deadline ends it. */
static int watch_socket(CURL *easy, curl_socket_t fd, int wanted, void *user, void *socket_user)
{
    (void)easy;
    repl__transfers *self = user;
    repl__watch *watch = socket_user;
    if (wanted == CURL_POLL_REMOVE) {
        if (watch)
            repl__poller_remove(self->loop->poller, watch);
        free(watch);
        return 0;
    }
    if (!watch) {
        watch = malloc(sizeof *watch);
        if (!watch || self->curl.multi_assign(self->multi, fd, watch) != CURLM_OK) {
            free(watch);
            return 0;
        }
        *watch = (repl__watch){.fd = fd, .ready = on_socket, .context = self};
    }
    (void)repl__poller_set(self->loop->poller, watch,
                           (wanted & CURL_POLL_IN ? WATCH_IN : 0) |
                               (wanted & CURL_POLL_OUT ? WATCH_OUT : 0));
    return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *user)
{
    (void)multi;
    repl__transfers *self = user;
    /* An alarm counts whole milliseconds, and libcurl does nothing if it is called early. */
    if (timeout_ms >= 0)
        repl__alarm_start(self->loop, &self->timer, timeout_ms ? timeout_ms + 1 : 0);
    else
        repl__alarm_stop(self->loop, &self->timer);
    return 0;
}

static bool start_polling(repl__transfers *self)
{
    self->timer = (repl__alarm){.fire = on_timer, .context = self};
    self->multi = self->curl.multi_init();
    return self->multi &&
           self->curl.multi_setopt(self->multi, CURLMOPT_SOCKETFUNCTION, watch_socket) ==
               CURLM_OK &&
           self->curl.multi_setopt(self->multi, CURLMOPT_SOCKETDATA, self) == CURLM_OK &&
           self->curl.multi_setopt(self->multi, CURLMOPT_TIMERFUNCTION, set_timer) == CURLM_OK &&
           self->curl.multi_setopt(self->multi, CURLMOPT_TIMERDATA, self) == CURLM_OK &&
           self->curl.multi_setopt(self->multi, CURLMOPT_MAXCONNECTS, 32L) == CURLM_OK;
}

int repl__transfers_open(repl__transfers *self, repl__loop *loop, const char *purpose,
                         void (*done)(void *call, CURLcode outcome), repl_error *err)
{
    int rc = repl__dynamic_load(purpose, "libcurl.so.4", places, &self->curl, err);
    /* Debian's other flavor. */
    if (rc && repl__dynamic_load(purpose, "libcurl-gnutls.so.4", places, &self->curl, NULL))
        return rc;
    if (self->curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) {
        self->loop = loop;
        self->done = done;
    }
    return self->loop && start_polling(self) ? 0
                                             : host_fail(err, REPL_ENOMEM, "cannot start libcurl");
}

CURL *repl__transfer_new(const repl__transfers *self, void *call, char *cause)
{
    CURL *easy = self->curl.easy_init();
    if (!easy)
        return NULL;
    bool failed = false;
    failed |= self->curl.easy_setopt(easy, CURLOPT_PRIVATE, call) != CURLE_OK;
    failed |= self->curl.easy_setopt(easy, CURLOPT_ERRORBUFFER, cause) != CURLE_OK;
    failed |= self->curl.easy_setopt(easy, CURLOPT_PROXY, "") !=
              CURLE_OK; /* Overrides http_proxy and the like. */
    failed |= self->curl.easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L) != CURLE_OK;
    failed |= self->curl.easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L) != CURLE_OK;
    failed |= self->curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) != CURLE_OK;
    failed |= self->curl.easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L) != CURLE_OK;
    failed |=
        self->curl.easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) != CURLE_OK;
    if (failed)
        self->curl.easy_cleanup(easy);
    return failed ? NULL : easy;
}

void repl__transfers_close(repl__transfers *self)
{
    if (!self->loop)
        return;
    self->curl.multi_cleanup(self->multi);
    self->curl.global_cleanup();
    repl__alarm_stop(self->loop, &self->timer);
}
