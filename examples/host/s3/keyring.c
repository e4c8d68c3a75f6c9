#include "keyring.h"

#include <stdlib.h>
#include <time.h>

/* Keys that name no expiry are sought again this often, since their file may have been rewritten.
 */
#define LOOK_AGAIN_MS 300000
#define MARGIN_MS 300000
#define LEAST_PAUSE_MS 1000
#define MOST_PAUSE_AFTER_FAILURE_MS 30000

/* It outlives its ring if that is closed while a worker is still at it. */
typedef struct renewal {
    repl__pool_item item;
    s3_keyring *ring;
    atomic_bool gives_up;
    libcurl curl;
    s3_credentials found;
    int rc;
    repl_error error;
} renewal;

/* Five minutes early, or after half of a shorter life, so that a failure leaves time to try again.
 */
static void plan_renewal(s3_keyring *ring)
{
    int64_t delay_ms = LOOK_AGAIN_MS;
    if (ring->current.expires_seconds) {
        int64_t left_ms = (ring->current.expires_seconds - time(NULL)) * 1000;
        delay_ms = left_ms / 2 > MARGIN_MS ? left_ms - MARGIN_MS : left_ms / 2;
    }
    if (ring->is_failing && delay_ms > MOST_PAUSE_AFTER_FAILURE_MS)
        delay_ms = MOST_PAUSE_AFTER_FAILURE_MS;
    if (ring->current.can_change)
        repl__alarm_start(ring->loop, &ring->due,
                          delay_ms > LEAST_PAUSE_MS ? delay_ms : LEAST_PAUSE_MS);
}

static void run_renewal(repl__pool_item *item)
{
    renewal *self = (renewal *)item;
    self->rc = repl__s3_credentials_find(&self->found, &self->curl, &self->gives_up, &self->error);
}

static void finish_renewal(repl__pool_item *item)
{
    renewal *self = (renewal *)item;
    s3_keyring *ring = self->ring;
    if (ring) {
        if (self->rc && !ring->is_failing)
            repl__report(&ring->loop->out, REPL_LEVEL_WARNING,
                         "cannot renew the S3 credentials: %s", self->error.message);
        if (!self->rc) {
            ring->previous = ring->current;
            ring->current = self->found;
        }
        ring->is_failing = self->rc != 0;
        ring->renewal = NULL;
        plan_renewal(ring);
    }
    self->curl.global_cleanup();
    free(self);
}

static void renew(repl__alarm *alarm)
{
    s3_keyring *ring = alarm->context;
    renewal *self = calloc(1, sizeof *self);
    /* libcurl counts these calls, and so stays ready for a renewal that outlives the store. */
    if (!self || ring->curl->global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(self);
        repl__alarm_start(ring->loop, alarm, LEAST_PAUSE_MS);
        return;
    }
    self->item = (repl__pool_item){.run = run_renewal, .finish = finish_renewal};
    self->ring = ring;
    self->curl = *ring->curl;
    ring->renewal = self;
    ring->asked_ms = repl__host_now_ms();
    repl__pool_submit(ring->loop->errands, &self->item);
}

int repl__s3_keyring_open(s3_keyring *ring, repl__loop *loop, const libcurl *curl, repl_error *err)
{
    atomic_bool gives_up = false;
    ring->loop = loop;
    ring->curl = curl;
    ring->due = (repl__alarm){.fire = renew, .context = ring};
    ring->asked_ms = repl__host_now_ms();
    int rc = repl__s3_credentials_find(&ring->current, curl, &gives_up, err);
    if (!rc)
        plan_renewal(ring);
    return rc;
}

bool repl__s3_keyring_doubt(s3_keyring *ring)
{
    int64_t wait_ms = ring->asked_ms + LEAST_PAUSE_MS - repl__host_now_ms();
    if (ring->current.can_change && !ring->renewal)
        repl__alarm_start(ring->loop, &ring->due, wait_ms > 0 ? wait_ms : 0);
    return ring->current.can_change;
}

void repl__s3_keyring_redact(const s3_keyring *ring, char *text)
{
    repl__s3_credentials_redact(&ring->current, text);
    repl__s3_credentials_redact(&ring->previous, text);
}

void repl__s3_keyring_close(s3_keyring *ring)
{
    if (ring->loop)
        repl__alarm_stop(ring->loop, &ring->due);
    if (ring->renewal) {
        ring->renewal->ring = NULL;
        atomic_store(&ring->renewal->gives_up, true);
    }
}
