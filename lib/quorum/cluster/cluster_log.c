/* The node's copy of the log holds only committed records. The observer has it while a controller
 * answers; otherwise the reader fills it from the store, or the writer as the node commits. */
#include "quorum/cluster/cluster_log.h"

#include "log/log.h"
#include "meta/image.h"
#include "quorum/cluster/cleaner.h"
#include "quorum/cluster/reader.h"
#include "quorum/cluster/writer.h"
#include "quorum/election.h"
#include "quorum/log_service.h"
#include "record/batch.h"

/* A snapshot is due after this many entries, or more if it is large, or once they hold
 * metadata.log.max.record.bytes.between.snapshots. */
#define LEAST_ENTRIES 256
#define SNAPSHOT_BYTES_PER_ENTRY 16384
#define SLOWEST_BYTES_PER_MS 128
#define MOST_DOUBLINGS 3
#define MOST_STALLS 6
#define COMPLAINT_INTERVAL_MS 30000

typedef enum role {
    ROLE_LOADING,
    ROLE_SEEKING,
    ROLE_FOLLOWING,
    ROLE_FOUNDING, /* It uploads the copy, as the snapshot that the store begins with. */
    ROLE_WRITING   /* It leads once its first entry has committed. */
} role;

typedef struct cluster_log {
    repl__led_log base;
    repl_engine *engine;
    repl__cluster_log_options options;
    repl__arena copies; /* Of the options' text. */
    role role;
    repl__metadata_log *copy;
    repl_observer *observer;
    repl__log_service service;
    repl__cluster_reader reader;
    repl__cluster_writer writer;
    repl__cluster_cleaner cleaner;
    repl__buffer unwritten;
    repl_meta_image *replay_base; /* What the first read was replayed onto, until it is taken. */
    int64_t prior_end, opened_ms;
    int64_t read_ms;  /* When the latest read began; -1 between reads. */
    int64_t quiet_ms; /* Since when the store is known to have had no new entry; -1 if it is not. */
    int64_t quiet_offset;
    int64_t complained_ms;
    unsigned doublings; /* Of its patience: one for each time in a row that it was deposed. */
    unsigned stalls;    /* Reads in a row that were given up. Each doubles the time for a step. */
    bool has_read, is_read;
    repl__task work, observer_changed, copy_closed;
    repl__task *closed;
    repl__timer pause, deadline, stall;
    bool closing;
} cluster_log;

static int64_t setting(const cluster_log *self, repl__setting_id id)
{
    return repl__node_setting(self->engine, self->options.settings, id);
}

static int64_t poll_interval_ms(const cluster_log *self)
{
    return REPL__PATIENCE_BEATS * setting(self, REPL__HEARTBEAT_INTERVAL_MS);
}

static void announce(cluster_log *self)
{
    repl__log_service_wake(&self->service);
    if (self->base.changed)
        repl__task_post(self->engine, self->base.changed);
}

/* Others are sent where this node last heard that the controller is. */
static void point_at(cluster_log *self, repl__leader_and_epoch leader, const repl__address *address)
{
    self->service.leader = leader;
    self->service.leader_address = address ? *address : (repl__address){0};
    self->base.epoch = leader.epoch;
    announce(self);
}

static void seek(cluster_log *self)
{
    self->role = ROLE_SEEKING;
    self->read_ms = self->quiet_ms = -1;
    self->is_read = false;
    repl__timer_stop(self->engine, &self->pause);
    repl__task_post(self->engine, &self->work);
}

static void stop_writing(cluster_log *self)
{
    self->base.leads = false;
    self->service.log = NULL;
    repl__buffer_release(&self->unwritten);
    repl__cluster_writer_reset(&self->writer);
    repl__cluster_cleaner_reset(&self->cleaner);
    repl__timer_stop(self->engine, &self->deadline);
    repl__timer_stop(self->engine, &self->stall);
    repl__observer_direct(self->observer, (repl__leader_and_epoch){-1, 0}, NULL);
    point_at(self, (repl__leader_and_epoch){-1, self->base.epoch}, NULL);
}

static void fail(cluster_log *self, const repl_error *cause)
{
    repl__error_copy(&self->base.fault, cause);
    repl__observer_lend(self->observer, NULL);
    stop_writing(self);
}

/* If only this node has lost the store, the others know who has become the controller. Without
 * that it would go on naming old leaders to clients. */
static void ask_peers(cluster_log *self)
{
    const repl_meta_image *image = repl_meta_loader_image(self->base.loader);
    repl_meta_broker peer = {.size = sizeof peer};
    for (size_t i = 0; !repl_meta_image_broker_at(image, i, &peer); i++) {
        const char *host = NULL;
        int32_t port = 0;
        repl__address address;
        if (peer.id != self->options.node.node_id &&
            !repl_meta_image_endpoint(image, peer.id, self->options.peer_listener, &host, &port) &&
            repl__address_set(&address, repl__span_of(host), port))
            repl__observer_suggest(self->observer, peer.id, &address,
                                   self->copy->ops->last_epoch(self->copy));
    }
}

/* Brokers go on as they are while the store is down. A node that is starting gives up. */
static int wait_out(cluster_log *self, int rc, repl_error *err)
{
    int64_t now_ms = repl__now_ms(self->engine);
    bool may_pass = rc == REPL_ETIMEDOUT &&
                    now_ms - self->opened_ms < setting(self, REPL__REGISTRATION_TIMEOUT_MS);
    repl_error own = REPL__ERROR_INIT;
    int own_rc = self->copy->ops->prepare(self->copy, &own);
    if ((!self->has_read && !may_pass) || (own_rc && own_rc != REPL_EAGAIN))
        return rc;
    if (!self->complained_ms || now_ms - self->complained_ms >= COMPLAINT_INTERVAL_MS) {
        self->complained_ms = now_ms;
        repl__say(self->engine, rc == REPL_ETIMEDOUT ? REPL_LEVEL_WARNING : REPL_LEVEL_ERROR,
                  "this node cannot be the controller: %s", err->message);
    }
    if (self->has_read && !own_rc && rc != REPL_ECORRUPT)
        ask_peers(self);
    seek(self);
    repl__timer_start(self->engine, &self->pause, poll_interval_ms(self));
    return REPL_EAGAIN;
}

/* 0 when the loader has all of the copy. A long replay gives the host turns in between. */
static int deliver(cluster_log *self, repl_error *err)
{
    int rc = self->copy->ops->deliver(self->copy, self->copy->end_offset, err);
    if (rc)
        return rc == REPL_EEND ? 0 : rc;
    (self->engine->host_jobs ? repl__task_yield : repl__task_post)(self->engine, &self->work);
    return REPL_EAGAIN;
}

static int publish(cluster_log *self, repl_error *err)
{
    int rc = repl_meta_loader_set_watermark(self->base.loader, self->copy->end_offset, err);
    return rc ? rc : deliver(self, err);
}

static repl__entry_author own_author(const cluster_log *self)
{
    const repl__voter_options *node = &self->options.node;
    return (repl__entry_author){node->node_id, node->directory_id, node->address};
}

static bool wrote_last(const cluster_log *self)
{
    const repl__entry_author *last = &self->reader.tip.author;
    return repl__uuid_equal(&last->directory_id, &self->options.node.directory_id) &&
           repl__address_equal(&last->address, &self->options.node.address);
}

static bool is_unfenced(const repl_meta_image *image, int32_t id)
{
    repl_meta_broker broker = {.size = sizeof broker};
    return !repl_meta_image_broker(image, id, &broker) && !broker.fenced;
}

/* The controller writes no entries for a node that it does not know of, so their absence would
 * prove nothing. */
static bool is_stranger(const repl_meta_image *image, int32_t id)
{
    repl_meta_broker broker = {.size = sizeof broker};
    if (!repl_meta_image_broker(image, id, &broker))
        return false;
    for (size_t i = 0; !repl_meta_image_broker_at(image, i, &broker); i++)
        if (!broker.fenced)
            return true;
    return false;
}

/* How long the store must have been quiet before this node tries to take over; -1 for never. */
static int64_t patience_ms(const cluster_log *self)
{
    const repl_meta_image *image = repl_meta_loader_image(self->base.loader);
    int32_t id = self->options.node.node_id;
    if (!image->state.entries.metadata_version && self->options.has_history &&
        !self->options.is_founder)
        return -1;
    if (self->reader.tip.offset < 0 || wrote_last(self))
        return 0;
    if (is_stranger(image, id))
        return -1;
    /* A controller whose own broker is fenced has stopped in order, or has never got going. */
    bool is_urgent = is_unfenced(image, id) || !is_unfenced(image, self->reader.tip.author.node_id);
    int64_t beat_ms = is_urgent ? setting(self, REPL__HEARTBEAT_INTERVAL_MS)
                                : setting(self, REPL__BROKER_SESSION_TIMEOUT_MS) / 2;
    return REPL__PATIENCE_BEATS * beat_ms << self->doublings;
}

static int claim(cluster_log *self, repl_error *err)
{
    int64_t epoch = REPL__MAX((int64_t)self->copy->ops->last_epoch(self->copy) + 1,
                              repl__clock_epoch(self->engine));
    if (epoch > INT32_MAX)
        return repl__fail(err, REPL_ELIMIT, "the cluster has used up its epochs");
    repl__election election = {self->copy->end_offset, (int32_t)epoch, 0};
    self->role = ROLE_WRITING;
    repl__observer_direct(self->observer, (repl__leader_and_epoch){-1, 0}, NULL);
    return repl__write_leader_change(self->engine, self->options.node.node_id, &election,
                                     &self->unwritten, err);
}

static int begin_founding(cluster_log *self, repl_error *err)
{
    if (repl__loader_provenance(self->base.loader).offset + 1 != self->copy->end_offset)
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "%s ends inside a transaction: start the node once without a cluster",
                          self->options.node.folder);
    if (repl__cluster_is_cleaning(&self->cleaner))
        return REPL_EAGAIN;
    self->role = ROLE_FOUNDING;
    return repl__cluster_clean_begin(&self->cleaner, repl_meta_loader_image(self->base.loader),
                                     err);
}

static int found(cluster_log *self, repl_error *err)
{
    int rc = repl__cluster_clean(&self->cleaner, err);
    if (rc)
        return rc == REPL_EAGAIN ? rc : wait_out(self, rc, err);
    seek(self);
    return REPL_EAGAIN;
}

static void note_tip(cluster_log *self)
{
    const repl__cluster_tip *tip = &self->reader.tip;
    if (!self->has_read)
        announce(self);
    self->has_read = true;
    self->complained_ms = 0;
    if (self->quiet_ms >= 0 && tip->offset == self->quiet_offset)
        return;
    self->quiet_ms = repl__now_ms(self->engine);
    self->quiet_offset = tip->offset;
    if (tip->offset < 0 || wrote_last(self))
        return;
    repl__leader_and_epoch leader = {tip->author.node_id, tip->epoch};
    repl__observer_direct(self->observer, leader, &tip->author.address);
    point_at(self, leader, &tip->author.address);
}

static int weigh_takeover(cluster_log *self, repl_error *err)
{
    const repl__cluster_reader *reader = &self->reader;
    if (reader->tip.offset < 0 && reader->floor.end_offset < self->copy->end_offset)
        return begin_founding(self, err);
    note_tip(self);
    int64_t now_ms = repl__now_ms(self->engine);
    int64_t wanted_ms = patience_ms(self);
    if (!wanted_ms || (wanted_ms > 0 && self->read_ms - self->quiet_ms >= wanted_ms))
        return claim(self, err);
    int64_t pause_ms = poll_interval_ms(self);
    if (wanted_ms > 0)
        pause_ms = REPL__MIN(pause_ms, REPL__MAX(self->quiet_ms + wanted_ms - now_ms, 0));
    self->read_ms = -1;
    self->is_read = false;
    repl__timer_start(self->engine, &self->pause, pause_ms);
    return REPL_EAGAIN;
}

static void follow(cluster_log *self)
{
    const repl_observer_state *state = &self->observer->state;
    self->role = ROLE_FOLLOWING;
    self->doublings = 0;
    repl__timer_stop(self->engine, &self->pause);
    repl__timer_stop(self->engine, &self->stall);
    repl__cluster_reader_reset(&self->reader);
    repl__observer_lend(self->observer, self->copy);
    point_at(self, (repl__leader_and_epoch){state->leader_id, state->leader_epoch},
             repl__observer_leader(self->observer));
}

/* One request that hangs would hold up a takeover for as long as the tier waits for a segment. */
static int read_store(cluster_log *self, repl_error *err)
{
    uint64_t step_count = self->reader.step_count;
    int rc = repl__cluster_read(&self->reader, self->copy, err);
    if (rc != REPL_EAGAIN) {
        self->stalls = 0;
        repl__timer_stop(self->engine, &self->stall);
    } else if (!self->stall.armed || self->reader.step_count != step_count) {
        repl__timer_start(self->engine, &self->stall,
                          setting(self, REPL__BROKER_SESSION_TIMEOUT_MS) << self->stalls);
    }
    return rc;
}

static void on_stall(repl__timer *timer)
{
    cluster_log *self = REPL__OWNER(timer, cluster_log, stall);
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_ETIMEDOUT, "the store did not answer in time");
    self->stalls += self->stalls < MOST_STALLS;
    repl__cluster_reader_reset(&self->reader);
    if (wait_out(self, cause.code, &cause) != REPL_EAGAIN)
        fail(self, &cause);
}

static int look_for_controller(cluster_log *self, repl_error *err)
{
    if (repl__observer_leader(self->observer)) {
        follow(self);
        return REPL_EAGAIN;
    }
    if (self->pause.armed)
        return REPL_EAGAIN;
    if (self->read_ms < 0)
        self->read_ms = repl__now_ms(self->engine);
    int rc = self->is_read ? 0 : read_store(self, err);
    if (rc)
        return rc == REPL_EAGAIN ? rc : wait_out(self, rc, err);
    if (!self->has_read && !self->replay_base)
        self->replay_base = repl_meta_image_retain(repl_meta_loader_image(self->base.loader));
    self->is_read = true;
    rc = publish(self, err);
    return rc ? rc : weigh_takeover(self, err);
}

/* A controller that cannot write must make way, since another node may be able to. */
static int step_down(cluster_log *self, int rc, repl_error *err)
{
    bool has_led = self->base.leads;
    stop_writing(self);
    if (rc != REPL_EEXIST)
        return wait_out(self, rc, err);
    if (has_led)
        repl__say(self->engine, REPL_LEVEL_INFO, "this node is no longer the controller: %s",
                  err->message);
    self->doublings += has_led && self->doublings < MOST_DOUBLINGS;
    seek(self);
    return REPL_EAGAIN;
}

static int begin_entry(cluster_log *self, repl_error *err)
{
    repl__buffer *unwritten = &self->unwritten;
    size_t length = repl__batch_size(unwritten->data);
    while (length < unwritten->length &&
           length + repl__batch_size(unwritten->data + length) <= REPL__ENTRY_BATCH_BYTES)
        length += repl__batch_size(unwritten->data + length);
    repl__entry_author author = own_author(self);
    int rc = repl__cluster_write_begin(&self->writer, self->options.node.cluster_id, &author,
                                       (repl__bytes){unwritten->data, length},
                                       self->reader.tip.offset, err);
    repl__buffer_drop(unwritten, length);
    if (!unwritten->length)
        repl__buffer_release(unwritten);
    repl__timer_start(self->engine, &self->deadline,
                      setting(self, REPL__BROKER_SESSION_TIMEOUT_MS) +
                          (int64_t)length / SLOWEST_BYTES_PER_MS);
    return rc;
}

/* Called as an entry commits, so that the snapshot ends where that begins. */
static void clean_if_due(cluster_log *self)
{
    repl__cluster_cleaner *cleaner = &self->cleaner;
    uint64_t due = REPL__MAX(LEAST_ENTRIES, cleaner->snapshot_bytes / SNAPSHOT_BYTES_PER_ENTRY);
    repl__cluster_reader *reader = &self->reader;
    reader->entry_bytes += self->writer.object.length;
    bool is_due = ++reader->entry_count >= due ||
                  reader->entry_bytes >= (uint64_t)setting(self, REPL__SNAPSHOT_BYTES);
    if (is_due && !repl__cluster_is_cleaning(cleaner) &&
        repl__loader_provenance(self->base.loader).offset + 1 == self->copy->end_offset &&
        !repl__cluster_clean_begin(cleaner, repl_meta_loader_image(self->base.loader), NULL))
        reader->entry_count = reader->entry_bytes = 0;
}

static int take_office(cluster_log *self, int32_t epoch, repl_error *err)
{
    const repl__voter_options *node = &self->options.node;
    self->base.leads = true;
    self->base.end_offset = self->copy->end_offset;
    self->reader.accepts_bare_store = false;
    self->service.log = repl__metadata_log_files(self->copy);
    self->service.generator = repl__metadata_log_generator(self->copy);
    point_at(self, (repl__leader_and_epoch){node->node_id, epoch}, &node->address);
    repl__observer_direct_locally(self->observer, self->service.leader, self->options.controller);
    repl__say(self->engine, REPL_LEVEL_INFO, "this node is the controller, in epoch %d", epoch);
    return repl_meta_loader_set_leader(self->base.loader, node->node_id, epoch, err);
}

static int apply_entry(cluster_log *self, repl_error *err)
{
    const repl__cluster_entry *entry = &self->writer.entry;
    int64_t offset = repl__batch_base_offset(entry->batches.data);
    if (self->reader.tip.offset != offset) {
        repl__timer_stop(self->engine, &self->deadline);
        clean_if_due(self);
        self->reader.tip =
            (repl__cluster_tip){offset, entry->end_offset, entry->epoch, entry->author};
    }
    int rc = 0;
    if (self->copy->end_offset < entry->end_offset)
        rc = self->copy->ops->append(self->copy, entry->batches, err);
    if (rc || (rc = publish(self, err)))
        return rc;
    self->base.committed_offset = entry->end_offset;
    announce(self);
    rc = self->base.leads ? 0 : take_office(self, entry->epoch, err);
    repl__cluster_writer_reset(&self->writer);
    return rc;
}

static int write_entries(cluster_log *self, repl_error *err)
{
    int rc = repl__cluster_clean(&self->cleaner, err);
    if (rc && rc != REPL_EAGAIN)
        repl__say(self->engine, REPL_LEVEL_WARNING, "old metadata stays in the store: %s",
                  err->message);
    if (!repl__cluster_is_writing(&self->writer)) {
        if (!self->unwritten.length)
            return REPL_EAGAIN;
        if ((rc = begin_entry(self, err)))
            return step_down(self, rc, err);
    }
    rc = repl__cluster_write(&self->writer, err);
    if (rc)
        return rc == REPL_EAGAIN ? rc : step_down(self, rc, err);
    return apply_entry(self, err);
}

static int load(cluster_log *self, repl_error *err)
{
    int rc = deliver(self, err);
    if (rc)
        return rc;
    self->prior_end = self->copy->end_offset;
    seek(self);
    return 0;
}

static int keep_following(cluster_log *self, repl_error *err)
{
    (void)err;
    if (repl__observer_leader(self->observer)) {
        repl__task_post(self->engine, &self->observer->work); /* The copy may have woken us. */
        return REPL_EAGAIN;
    }
    repl__observer_lend(self->observer, NULL);
    seek(self);
    return 0;
}

static int advance(cluster_log *self, repl_error *err)
{
    static int (*const steps[])(cluster_log *,
                                repl_error *) = {[ROLE_LOADING] = load,
                                                 [ROLE_SEEKING] = look_for_controller,
                                                 [ROLE_FOLLOWING] = keep_following,
                                                 [ROLE_FOUNDING] = found,
                                                 [ROLE_WRITING] = write_entries};
    if (self->observer->stopped)
        return repl_observer_status(self->observer, NULL, err);
    int rc;
    while (!(rc = self->copy->ops->prepare(self->copy, err)) &&
           !(rc = steps[self->role](self, err)))
        continue;
    return rc;
}

static void free_if_done(cluster_log *self)
{
    if (self->copy || self->cleaner.has_job)
        return;
    if (self->closed)
        repl__task_post(self->engine, self->closed);
    repl__log_service_release(&self->service);
    repl__arena_release(&self->copies);
    repl__free(&self->engine->env.mem, self);
}

static void work(repl__task *task)
{
    cluster_log *self = REPL__OWNER(task, cluster_log, work);
    if (self->closing) {
        free_if_done(self);
        return;
    }
    repl_error error = REPL__ERROR_INIT;
    if (!self->base.fault.code && advance(self, &error) != REPL_EAGAIN)
        fail(self, &error);
}

static void on_observer_changed(repl__task *task)
{
    cluster_log *self = REPL__OWNER(task, cluster_log, observer_changed);
    announce(self);
    repl__task_post(self->engine, &self->work);
}

static void on_pause_over(repl__timer *timer)
{
    cluster_log *self = REPL__OWNER(timer, cluster_log, pause);
    repl__task_post(self->engine, &self->work);
}

static void on_deadline(repl__timer *timer)
{
    repl_error cause = REPL__ERROR_INIT;
    repl__error_set(&cause, REPL_ETIMEDOUT, "the store did not take an entry in time");
    cluster_log *self = REPL__OWNER(timer, cluster_log, deadline);
    if (step_down(self, cause.code, &cause) != REPL_EAGAIN)
        fail(self, &cause);
}

static int append(repl__led_log *base, repl__bytes batches, repl_error *err)
{
    cluster_log *self = REPL__OWNER(base, cluster_log, base);
    int rc = repl__led_log_queue(base, &self->unwritten, batches, err);
    repl__task_post(self->engine, &self->work);
    return rc;
}

static void on_copy_closed(repl__task *task)
{
    cluster_log *self = REPL__OWNER(task, cluster_log, copy_closed);
    self->copy = NULL;
    repl__task_post(self->engine, &self->work);
}

static void close_log(repl__led_log *base, repl__task *closed)
{
    cluster_log *self = REPL__OWNER(base, cluster_log, base);
    base->changed = NULL;
    if (self->observer) {
        repl__observer_lend(self->observer, NULL);
        stop_writing(self);
        repl__observer_close(self->observer, NULL);
    }
    self->closing = true;
    self->closed = closed;
    repl_meta_image_release(self->replay_base);
    self->replay_base = NULL;
    repl__cluster_reader_reset(&self->reader);
    repl__timer_stop(self->engine, &self->pause);
    repl__task_cancel(&self->observer_changed);
    if (self->copy)
        self->copy->ops->close(self->copy, &self->copy_closed);
    repl__task_post(self->engine, &self->work);
}

static int open_parts(cluster_log *self, repl_error *err)
{
    const repl__cluster_log_options *options = &self->options;
    const repl__voter_options *node = &options->node;
    repl__log_service_init(&self->service, self->engine, node);
    self->service.may_be_overtaken = true;
    repl__cluster_reader_init(&self->reader, options->store, node->cluster_id, &self->work);
    repl__cluster_writer_init(&self->writer, options->store, &self->work);
    repl__cluster_cleaner_init(&self->cleaner, options->store, &self->work);
    self->reader.accepts_bare_store = options->is_founder;
    if (self->copies.failed || !(self->copy = repl__metadata_log_on_disk(
                                     self->engine, self->base.loader, node->folder, &self->work)))
        return repl__fail_memory(err);
    return repl__observer_new_directed(self->engine, self->base.loader, node,
                                       &self->observer_changed, &self->observer, err);
}

int repl__cluster_log_open(repl_engine *engine, repl_meta_loader *loader,
                           const repl__cluster_log_options *options, repl__led_log **out,
                           repl_error *err)
{
    static const repl__led_log_ops ops = {append, close_log};
    const repl_allocator *mem = &engine->env.mem;
    *out = NULL;
    cluster_log *self = repl__calloc(mem, 1, sizeof *self);
    if (!self)
        return repl__fail_memory(err);
    self->base = (repl__led_log){
        .ops = &ops, .loader = loader, .service = &self->service, .fault = REPL__ERROR_INIT};
    self->engine = engine;
    self->options = *options;
    self->copies = repl__arena_on(mem);
    repl__voter_options_keep(&self->options.node, &self->copies);
    self->unwritten = repl__buffer_on(mem);
    self->opened_ms = repl__now_ms(engine);
    self->work.run = work;
    self->observer_changed.run = on_observer_changed;
    self->copy_closed.run = on_copy_closed;
    self->pause.fire = on_pause_over;
    self->deadline.fire = on_deadline;
    self->stall.fire = on_stall;
    int rc = open_parts(self, err);
    if (rc) {
        close_log(&self->base, NULL);
        return rc;
    }
    repl__task_post(engine, &self->work);
    *out = &self->base;
    return 0;
}

repl_observer *repl__cluster_log_observer(const repl__led_log *log)
{
    return REPL__OWNER(log, cluster_log, base)->observer;
}

int64_t repl__cluster_log_prior_end(const repl__led_log *log)
{
    const cluster_log *self = REPL__OWNER(log, cluster_log, base);
    return self->has_read ? self->prior_end : -1;
}

repl_meta_image *repl__cluster_log_take_replay_base(repl__led_log *log)
{
    cluster_log *self = REPL__OWNER(log, cluster_log, base);
    repl_meta_image *image = self->replay_base;
    const repl_log *files = repl__metadata_log_files(self->copy);
    self->replay_base = NULL;
    if (image && files && repl__log_offsets_of(files)->start <= image->provenance.offset + 1)
        return image;
    repl_meta_image_release(image);
    return NULL;
}

void repl__cluster_log_sync(repl__led_log *log)
{
    repl_log *files = repl__metadata_log_files(REPL__OWNER(log, cluster_log, base)->copy);
    /* A failure takes the copy offline, which its next use reports. */
    if (files)
        (void)repl_log_sync(files, NULL);
}
