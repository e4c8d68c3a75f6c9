#include "broker/broker_addresses.h"

#include <librepl/meta_image.h>

#define MOST_ADDRESSES_PER_NAME 16
/* A name may get its new address only after its broker has registered, so a stranger makes the
 * node look again, at most this often. */
#define LOOKUP_EVERY_MS 5000

typedef struct known_address {
    repl__ip ip;
    bool is_own;
} known_address;

typedef struct repl__name_lookup {
    repl_job job;
    repl_engine *engine;
    repl__broker_addresses *owner; /* NULL once it has gone. */
    repl_env host;
    repl__buffer names, found;
} name_lookup;

static int run_lookup(repl_job *job)
{
    name_lookup *self = REPL__OWNER(job, name_lookup, job);
    for (size_t at = 0; at < self->names.length;) {
        bool is_own = self->names.data[at++];
        const char *name = (const char *)self->names.data + at;
        uint8_t addresses[MOST_ADDRESSES_PER_NAME][16];
        size_t count =
            self->host.look_up(self->host.user, name, addresses[0], MOST_ADDRESSES_PER_NAME);
        for (size_t i = 0; i < REPL__MIN(count, MOST_ADDRESSES_PER_NAME); i++) {
            known_address known = {repl__ip_from_bytes(addresses[i], sizeof addresses[i]), is_own};
            repl__put(&self->found, &known, sizeof known);
        }
        at += strlen(name) + 1;
    }
    return 0;
}

static void look_up_names(repl__broker_addresses *self);

static void finish_lookup(repl_job *job, int code)
{
    name_lookup *self = REPL__OWNER(job, name_lookup, job);
    repl__broker_addresses *owner = self->owner;
    if (owner && !code && !self->found.failed) {
        repl__buffer before = owner->found;
        owner->found = self->found;
        self->found = before;
    }
    repl__buffer_release(&self->names);
    repl__buffer_release(&self->found);
    repl__free(&self->engine->env.mem, self);
    if (!owner)
        return;
    owner->lookup = NULL;
    owner->next_lookup_ms = repl__now_ms(owner->security->engine) + LOOKUP_EVERY_MS;
    if (owner->are_names_new)
        look_up_names(owner);
}

/* If memory runs out, the next stranger makes it try again. */
static void look_up_names(repl__broker_addresses *self)
{
    repl_engine *engine = self->security->engine;
    const repl_allocator *mem = &engine->env.mem;
    if (self->lookup)
        return;
    self->are_names_new = false;
    if (!self->names.length || !engine->host.look_up) {
        repl__buffer_clear(&self->found);
        return;
    }
    name_lookup *lookup = self->lookup = repl__alloc(mem, sizeof *lookup);
    if (!lookup)
        return;
    *lookup = (name_lookup){.engine = engine,
                            .owner = self,
                            .host = engine->host,
                            .names = repl__buffer_on(mem),
                            .found = repl__buffer_on(mem)};
    repl__put(&lookup->names, self->names.data, self->names.length);
    lookup->found.failed = lookup->names.failed;
    repl__job_submit(engine, &lookup->job, run_lookup, finish_lookup);
}

static bool lists(const repl__buffer *addresses, const repl__ip *address, bool or_own)
{
    const known_address *known = (const known_address *)addresses->data;
    for (size_t i = 0; i < addresses->length / sizeof *known; i++)
        if ((or_own || !known[i].is_own) && !memcmp(&known[i].ip, address, sizeof *address))
            return true;
    return false;
}

static bool is_broker(repl__broker_finder *finder, const repl__ip *address, bool or_here)
{
    repl__broker_addresses *self = REPL__OWNER(finder, repl__broker_addresses, finder);
    if ((or_here && repl__ip_is_loopback(address)) || lists(&self->given, address, or_here) ||
        lists(&self->found, address, or_here))
        return true;
    if (repl__now_ms(self->security->engine) >= self->next_lookup_ms)
        look_up_names(self);
    return false;
}

void repl__broker_addresses_init(repl__broker_addresses *self, repl__security *security)
{
    repl__buffer empty = repl__buffer_on(&security->engine->env.mem);
    *self = (repl__broker_addresses){.finder = {is_broker},
                                     .security = security,
                                     .given = empty,
                                     .found = empty,
                                     .names = empty};
    security->brokers = &self->finder;
}

int repl__broker_addresses_update(repl__broker_addresses *self, const repl_meta_image *image,
                                  int32_t own_id, const char *listener, repl_error *err)
{
    const repl_meta_image *before = self->security->image;
    if (before && before->state.entries.sections[REPL__BROKERS].root ==
                      image->state.entries.sections[REPL__BROKERS].root)
        return 0;
    repl__buffer_clear(&self->given);
    repl__buffer_clear(&self->names);
    bool is_controller =
        strstr(repl__setting_text(self->security->engine, REPL__PROCESS_ROLES), "controller");
    repl_meta_broker other = {.size = sizeof other};
    for (size_t i = 0; !repl_meta_image_broker_at(image, i, &other); i++) {
        const char *host = NULL;
        int32_t port = 0;
        bool is_own = other.id == own_id;
        if ((is_own && !is_controller) ||
            repl_meta_image_endpoint(image, other.id, listener, &host, &port))
            continue;
        known_address known = {repl__ip_parse(repl__span_of(host)), is_own};
        if (known.ip.length) {
            repl__put(&self->given, &known, sizeof known);
        } else {
            repl__put_i8(&self->names, (int8_t)is_own);
            repl__put(&self->names, host, strlen(host) + 1);
        }
    }
    if (self->given.failed || self->names.failed)
        return repl__fail_memory(err);
    self->are_names_new = true;
    look_up_names(self);
    return 0;
}

void repl__broker_addresses_release(repl__broker_addresses *self)
{
    if (!self->security)
        return;
    name_lookup *lookup = self->lookup;
    if (lookup) {
        lookup->owner = NULL;
        if (repl__job_withdraw(self->security->engine, &lookup->job))
            finish_lookup(&lookup->job, REPL_ECANCELED);
    }
    repl__buffer_release(&self->given);
    repl__buffer_release(&self->found);
    repl__buffer_release(&self->names);
    self->security->brokers = NULL;
    *self = (repl__broker_addresses){0};
}
