/* Finding the leader and keeping one request in flight to it. Publishers may close the observer
 * from inside a call to the loader, so it is freed from its task, and checks after each such call.
 */
#include "quorum/observer.h"

#include "meta/snapshot_files.h"
#include "quorum/cluster/store_watch.h"

#define FIRST_WARNING_MS 3000
#define WARNING_INTERVAL_MS 30000
#define MOST_CONTROLLERS 64

void repl__observer_announce(repl_observer *observer)
{
    if (observer->changed)
        repl__task_post(observer->engine, observer->changed);
    else
        repl__event_raise(observer->engine, &observer->event, REPL_EVENT_OBSERVER_CHANGED,
                          observer);
}

static void halt(repl_observer *observer)
{
    observer->stopped = true;
    observer->answering = false;
    repl__call_cancel(&observer->fetch);
    repl__call_cancel(&observer->fetch_snapshot);
    repl__timer_stop(observer->engine, &observer->delay);
}

void repl__observer_stop(repl_observer *observer, const repl_error *cause)
{
    if (observer->stopped)
        return;
    halt(observer);
    repl__error_copy(&observer->trouble, cause);
    repl__observer_announce(observer);
}

static void back_off(repl_observer *observer, const repl_error *cause)
{
    repl_engine *engine = observer->engine;
    repl__error_copy(&observer->trouble, cause);
    int64_t now_ms = repl__now_ms(engine);
    if (!observer->retry.failures) {
        observer->next_warning_ms = now_ms + FIRST_WARNING_MS;
    } else if (now_ms >= observer->next_warning_ms) {
        observer->next_warning_ms = now_ms + WARNING_INTERVAL_MS;
        repl__say(engine, REPL_LEVEL_WARNING, "cannot follow the controller quorum: %s",
                  cause->message);
    }
    repl__retry_later(engine, &observer->retry, REPL__RETRY_QUORUM, observer->controller_count,
                      &observer->delay);
}

void repl__observer_local_result(repl_observer *observer, int rc, const repl_error *cause)
{
    if (observer->stopped || rc == REPL_EAGAIN)
        return;
    if (!rc)
        repl__task_post(observer->engine, &observer->work);
    else if (rc == REPL_ENOMEM)
        back_off(observer, cause);
    else
        repl__observer_stop(observer, cause);
}

static repl__controller *add_controller(repl_observer *observer)
{
    if (observer->controller_count == MOST_CONTROLLERS ||
        repl__grow(&observer->engine->env.mem, &observer->controllers,
                   &observer->controller_capacity, observer->controller_count + 1,
                   sizeof *observer->controllers))
        return NULL;
    return &observer->controllers[observer->controller_count++];
}

/* Remembers where a controller is, or with no address recalls that. */
static const repl__address *locate(repl_observer *observer, int32_t id,
                                   const repl__address *address)
{
    for (size_t i = 0; i < observer->controller_count; i++) {
        repl__controller *known = &observer->controllers[i];
        if (address ? repl__address_equal(address, &known->address) : known->id == id) {
            known->id = id;
            return &known->address;
        }
    }
    repl__controller *added = address ? add_controller(observer) : NULL;
    if (added)
        *added = (repl__controller){id, *address};
    return address;
}

static void lose_leader(repl_observer *observer)
{
    if (observer->answering)
        repl__observer_announce(observer);
    observer->answering = false;
    repl__observer_end_download(observer);
}

void repl__observer_redirect(repl_observer *observer, repl__leader_and_epoch leader,
                             const repl__address *address, const repl_error *cause)
{
    /* A cluster's nodes say where their controller is. One that was taken over leads a log of its
     * own, with the same cluster id and perhaps on the same port, but gives no address. */
    if (observer->is_directed && !address)
        leader = (repl__leader_and_epoch){-1, -1};
    bool is_news = leader.epoch > observer->state.leader_epoch;
    /* The first answer only tells it the epoch. */
    if (observer->is_once && (observer->answering || !is_news)) {
        repl__observer_stop(observer, cause);
        return;
    }
    lose_leader(observer);
    const repl__address *next = NULL;
    if (leader.epoch >= observer->state.leader_epoch) {
        observer->state.leader_epoch = leader.epoch;
        if (is_news || leader.id >= 0)
            observer->state.leader_id = leader.id;
        if (leader.id >= 0)
            next = locate(observer, leader.id, address);
    }
    if (!next || (!is_news && repl__address_equal(next, repl__client_address(observer->client)))) {
        observer->turn = (observer->turn + 1) % observer->controller_count;
        next = &observer->controllers[observer->turn].address;
    }
    repl__client_move(observer->client, next);
    back_off(observer, cause);
}

void repl__observer_confirm(repl_observer *observer, repl__leader_and_epoch leader)
{
    if (leader.id >= 0)
        observer->state.leader_id = leader.id;
    if (!observer->answering)
        repl__observer_announce(observer);
    observer->answering = true;
}

void repl__observer_doubt(repl_observer *observer)
{
    if (observer->metadata_log || observer->stopped || observer->is_resting)
        return; /* Its own fetches will tell. */
    lose_leader(observer);
    repl__task_post(observer->engine, &observer->work);
}

const repl__address *repl__observer_leader(const repl_observer *observer)
{
    static const repl__address here = {.host = "this node's controller"};
    if (observer->local_leader)
        return &here;
    return observer->answering ? repl__client_address(observer->client) : NULL;
}

/* The watermark goes first, so that the loader knows whether what follows brings it up to date. */
static int inform_loader(repl_observer *observer, repl_error *err)
{
    const repl_observer_state *state = &observer->state;
    int rc = 0;
    if (state->high_watermark > observer->told_watermark) {
        rc = repl_meta_loader_set_watermark(observer->loader, state->high_watermark, err);
        if (rc || observer->closed)
            return rc;
        observer->told_watermark = state->high_watermark;
    }
    if (state->leader_id != observer->told_leader_id ||
        state->leader_epoch != observer->told_epoch) {
        observer->told_leader_id = state->leader_id;
        observer->told_epoch = state->leader_epoch;
        rc = repl_meta_loader_set_leader(observer->loader, state->leader_id, state->leader_epoch,
                                         err);
    }
    return rc;
}

/* REPL_EEND when the loader has all that is committed; 0 if there is more for a later step. */
static int feed_loader(repl_observer *observer, repl_error *err)
{
    repl__metadata_log *metadata_log = observer->metadata_log;
    int rc = metadata_log->ops->prepare(metadata_log, err);
    if (rc || observer->closed)
        return rc;
    observer->state.end_offset = metadata_log->end_offset;
    rc = inform_loader(observer, err);
    if (rc || observer->closed)
        return rc;
    return metadata_log->ops->deliver(metadata_log, observer->committed_offset, err);
}

static void destroy(repl_observer *observer)
{
    const repl_allocator *mem = &observer->engine->env.mem;
    repl__observer_end_download(observer);
    repl__store_watch_free(observer);
    repl__client_free(observer->client);
    repl__free(mem, observer->controllers);
    repl__free(mem, observer->cluster_id);
    repl__handle_free(observer->engine, observer);
}

static void work(repl__task *task)
{
    repl_observer *observer = REPL__OWNER(task, repl_observer, work);
    if (observer->closed) {
        destroy(observer);
        return;
    }
    if (observer->store_watch) {
        repl__store_watch_work(observer);
        return;
    }
    if (observer->stopped || observer->is_resting || observer->delay.armed ||
        repl__call_pending(&observer->fetch) || repl__call_pending(&observer->fetch_snapshot) ||
        (!observer->metadata_log && observer->answering))
        return;
    repl_error error = REPL__ERROR_INIT;
    int rc = observer->metadata_log ? feed_loader(observer, &error) : REPL_EEND;
    if (observer->stopped)
        return;
    if (rc == REPL_EEND)
        repl__client_submit(observer->client, observer->download.reader ? &observer->fetch_snapshot
                                                                        : &observer->fetch);
    else if (rc)
        repl__observer_local_result(observer, rc, &error);
    else
        repl__timer_start(observer->engine, &observer->delay, 0); /* Gives the host a turn. */
}

static void delay_ended(repl__timer *timer)
{
    repl_observer *observer = REPL__OWNER(timer, repl_observer, delay);
    repl__task_post(observer->engine, &observer->work);
}

static int parse_controller(repl__span text, repl__controller *controller, repl_error *err)
{
    const char *at = memchr(text.data, '@', text.length);
    int64_t id = -1;
    if (at) {
        size_t length = (size_t)(at - text.data);
        if (!repl__parse_i64((repl__span){text.data, length}, &id) || id < 0 || id > INT32_MAX)
            return repl__fail(err, REPL_EINVAL, "\"%.*s\" is not ID@HOST:PORT", (int)text.length,
                              text.data);
        text = (repl__span){at + 1, text.length - length - 1};
    }
    controller->id = (int32_t)id;
    return repl__address_parse(text, &controller->address, err);
}

static int parse_controllers(repl_observer *observer, const char *text, repl_error *err)
{
    repl__span item;
    for (repl__span rest = repl__span_of(text ? text : ""); repl__next_item(&rest, &item);) {
        if (!item.length)
            continue;
        if (observer->controller_count == MOST_CONTROLLERS)
            return repl__fail(err, REPL_ELIMIT, "more than %d controllers", MOST_CONTROLLERS);
        repl__controller *controller = add_controller(observer);
        int rc = controller ? parse_controller(item, controller, err) : repl__fail_memory(err);
        if (rc)
            return rc;
    }
    return observer->controller_count ? 0 : repl__fail(err, REPL_EINVAL, "no controller was named");
}

static repl_observer *allocate(repl_engine *engine, repl_meta_loader *loader,
                               const char *cluster_id, repl__task *changed)
{
    repl_observer *observer = repl__handle_new(engine, sizeof *observer);
    if (!observer)
        return NULL;
    *observer = (repl_observer){
        .engine = engine,
        .loader = loader,
        .replica_id = -1,
        .state = {.size = sizeof observer->state, .leader_id = -1, .high_watermark = -1},
        .told_watermark = -1,
        .told_leader_id = -1,
        .trouble = {.size = sizeof observer->trouble},
        .work = {.run = work},
        .delay = {.fire = delay_ended},
        .changed = changed};
    repl__error_set(&observer->trouble, REPL_EAGAIN, "no controller has answered yet");
    repl__observer_init_calls(observer);
    if (!cluster_id || (observer->cluster_id = repl__strdup(&engine->env.mem, cluster_id)))
        return observer;
    destroy(observer);
    return NULL;
}

/* rc is the outcome of listing its controllers. */
static int begin(repl_observer *observer, int rc, repl_observer **out, repl_error *err)
{
    if (rc || (rc = repl__client_new(observer->engine, &observer->controllers[0].address,
                                     &observer->client, err))) {
        destroy(observer);
        return rc;
    }
    repl__task_post(observer->engine, &observer->work);
    *out = observer;
    return 0;
}

int repl__observer_new(repl_engine *engine, repl_meta_loader *loader, const char *controllers,
                       const char *cluster_id, repl__task *changed, repl_observer **out,
                       repl_error *err)
{
    repl_observer *observer = allocate(engine, loader, cluster_id, changed);
    return observer ? begin(observer, parse_controllers(observer, controllers, err), out, err)
                    : repl__fail_memory(err);
}

int repl__observer_new_directed(repl_engine *engine, repl_meta_loader *loader,
                                const repl__voter_options *node, repl__task *changed,
                                repl_observer **out, repl_error *err)
{
    repl_observer *observer = allocate(engine, loader, node->cluster_id, changed);
    if (!observer)
        return repl__fail_memory(err);
    observer->is_directed = observer->is_resting = true;
    observer->replica_id = node->node_id;
    observer->directory_id = node->directory_id;
    repl__controller *first = add_controller(observer);
    if (first)
        *first = (repl__controller){-1, node->address};
    int rc = begin(observer, first ? 0 : repl__fail_memory(err), out, err);
    if (!rc)
        repl__client_set_role(observer->client, REPL__DIAL_AS_PEER);
    return rc;
}

void repl__observer_lend(repl_observer *observer, repl__metadata_log *copy)
{
    if (observer->metadata_log == copy)
        return;
    repl__call_cancel(&observer->fetch);
    repl__call_cancel(&observer->fetch_snapshot);
    repl__observer_end_download(observer);
    observer->metadata_log = copy;
    repl__task_post(observer->engine, &observer->work);
}

void repl__observer_direct(repl_observer *observer, repl__leader_and_epoch leader,
                           const repl__address *address)
{
    bool is_same = address && !observer->is_resting &&
                   leader.epoch == observer->state.leader_epoch &&
                   repl__address_equal(address, repl__client_address(observer->client));
    if (is_same)
        return;
    repl__call_cancel(&observer->fetch);
    repl__timer_stop(observer->engine, &observer->delay);
    observer->retry = (repl__retry){0};
    observer->answering = false;
    observer->local_leader = NULL;
    observer->is_resting = !address;
    observer->state.leader_id = leader.id;
    observer->state.leader_epoch = leader.epoch;
    if (!address)
        return;
    observer->controllers[0] = (repl__controller){leader.id, *address};
    observer->controller_count = 1;
    observer->turn = 0;
    repl__client_move(observer->client, address);
    repl__task_post(observer->engine, &observer->work);
}

void repl__observer_suggest(repl_observer *observer, int32_t id, const repl__address *address,
                            int32_t epoch)
{
    if (observer->is_resting)
        repl__observer_direct(observer, (repl__leader_and_epoch){-1, epoch}, address);
    (void)locate(observer, id, address);
}

void repl__observer_direct_locally(repl_observer *observer, repl__leader_and_epoch leader,
                                   repl__local_server *controller)
{
    repl__observer_direct(observer, leader, NULL);
    observer->local_leader = controller;
}

static int follow(repl_observer *observer, repl__metadata_log *metadata_log, repl_error *err)
{
    if (!metadata_log)
        return repl__fail_memory(err);
    repl__call_cancel(&observer->fetch);
    observer->metadata_log = metadata_log;
    repl__task_post(observer->engine, &observer->work);
    return 0;
}

int repl__observer_follow_on_disk(repl_observer *observer, const char *data_directory,
                                  int32_t node_id, const repl_uuid *directory_id, repl_error *err)
{
    char folder[REPL__PATH_BYTES];
    int rc = repl__path(folder, data_directory, err, REPL__METADATA_DIRECTORY);
    if (!rc)
        rc = follow(
            observer,
            repl__metadata_log_on_disk(observer->engine, observer->loader, folder, &observer->work),
            err);
    if (!rc) {
        observer->replica_id = node_id;
        observer->directory_id = *directory_id;
    }
    return rc;
}

int repl__observer_follow_once(repl_observer *observer, int32_t node_id,
                               const repl_meta_image *landmark, repl_error *err)
{
    /* As patient as a heartbeat, since a failure costs the session. */
    int64_t patience_ms = repl__setting(observer->engine, REPL__BROKER_SESSION_TIMEOUT_MS) / 2;
    observer->fetch.timeout_ms = REPL__MAX(observer->fetch.timeout_ms, patience_ms);
    observer->is_once = true;
    observer->replica_id = node_id;
    observer->landmark = (repl_meta_provenance){.size = sizeof observer->landmark, .offset = -1};
    if (landmark)
        (void)repl_meta_image_provenance(landmark, &observer->landmark);
    return follow(observer, repl__metadata_log_in_memory(observer->engine, observer->loader), err);
}

void repl__observer_close(repl_observer *observer, repl__task *closed)
{
    halt(observer);
    observer->closed = true;
    repl__event_cancel(&observer->event);
    repl__task_post(observer->engine, &observer->work);
    if (observer->metadata_log)
        observer->metadata_log->ops->close(observer->metadata_log, closed);
    else if (closed)
        repl__task_post(observer->engine, closed);
}

static int open_observer(repl_engine *engine, repl_meta_loader *loader,
                         const repl_observer_options *given, repl_observer **out, repl_error *err)
{
    repl_observer_options options;
    int rc = repl__struct_in(&options, sizeof options, given,
                             offsetof(repl_observer_options, cluster), "the options", err);
    if (rc)
        return rc;
    if (!loader || options.flags)
        return repl__fail(err, REPL_EINVAL, "the loader is NULL, or a flag is unknown");
    if (repl__loader_next_offset(loader) > 0)
        return repl__fail(err, REPL_EMISUSE, "the loader has been fed before");
    if (options.cluster && options.controllers)
        return repl__fail(err, REPL_EINVAL, "an observer follows controllers or a store, not both");
    repl_observer *observer = NULL;
    if (!options.cluster)
        rc = repl__observer_new(engine, loader, options.controllers, options.cluster_id, NULL,
                                &observer, err);
    else if (!(observer = allocate(engine, loader, options.cluster_id, NULL)))
        rc = repl__fail_memory(err);
    if (rc)
        return rc;
    rc = follow(observer, repl__metadata_log_in_memory(engine, loader), err);
    if (!rc && options.cluster)
        rc = repl__store_watch_begin(observer, options.cluster, err);
    if (rc)
        repl__observer_close(observer, NULL);
    else
        *out = observer;
    return rc;
}

int repl_observer_open(repl_engine *engine, repl_meta_loader *loader,
                       const repl_observer_options *options, repl_observer **out, repl_error *err)
{
    if (!out)
        return repl__fail(err, REPL_EINVAL, "out is NULL");
    *out = NULL;
    int rc = repl__enter(engine, err);
    return rc ? rc : repl__leave(engine, open_observer(engine, loader, options, out, err));
}

int repl_observer_close(repl_observer *observer, repl_error *err)
{
    if (!observer)
        return 0;
    repl_engine *engine = observer->engine;
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__observer_close(observer, NULL);
    return repl__leave(engine, 0);
}

int repl_observer_status(const repl_observer *observer, repl_observer_state *state, repl_error *err)
{
    if (!observer)
        return repl__fail(err, REPL_EINVAL, "the observer is NULL");
    int rc = state ? repl__struct_out(state, &observer->state, sizeof observer->state, err) : 0;
    if (rc || observer->answering)
        return rc;
    if (observer->stopped)
        return repl__error_copy(err, &observer->trouble);
    return repl__fail(err, REPL_EAGAIN, "%s", observer->trouble.message);
}
