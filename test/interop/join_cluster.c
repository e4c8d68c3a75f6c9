/* A broker that has only its membership, and prints what happens to that.
 *
 *     join_cluster DIRECTORY CLUSTER_ID DIRECTORY_ID [SETTING=VALUE | forward:HEX]...
 *
 * Once unfenced it asks for producer ids and forwards the request, if it has one. As the leader of
 * partition 0 of "members" it takes the others out of the ISR, then repeats that stale proposal.
 * SIGTERM starts a controlled shutdown. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/signals.h"
#include "meta/internal.h"
#include "quorum/broker_lifecycle.h"

typedef struct broker {
    repl_engine *engine;
    repl__broker_lifecycle *lifecycle;
    repl__buffer request;
    repl__isr_member self;
    repl__isr_proposal proposal;
    repl__isr_change change;
} broker;

static repl_error error = {.size = sizeof error};

static void check(int rc)
{
    if (!rc)
        return;
    printf("failed: %s\n", error.message);
    exit(1);
}

static void print_message(void *user, int32_t level, const char *text)
{
    (void)user;
    printf("message %d: %s\n", level, text);
}

static void print_ids(void *owner, int16_t kafka_code, int64_t first_id, int32_t count)
{
    (void)owner;
    printf("producer ids: error %d, %d from %" PRId64 "\n", kafka_code, count, first_id);
}

static void print_response(void *context, int16_t kafka_code, repl__bytes response)
{
    (void)context;
    printf("forwarded: error %d, response ", kafka_code);
    for (size_t i = 0; i < response.length; i++)
        printf("%02x", response.data[i]);
    putchar('\n');
}

static void changed(void *owner)
{
    static const char *const names[] = {"registering", "fenced",  "active",
                                        "stopping",    "stopped", "failed"};
    broker *self = owner;
    repl__broker_state state = repl__lifecycle_state(self->lifecycle);
    self->self.broker_epoch = repl__lifecycle_broker_epoch(self->lifecycle);
    printf("state %s, epoch %" PRId64 "\n", names[state], self->self.broker_epoch);
    if (state != REPL__BROKER_ACTIVE)
        return;
    repl__controller_allocate_producer_ids(self->lifecycle, print_ids);
    repl__principal anonymous = {.kind = repl__span_of("User"), .name = repl__span_of("ANONYMOUS")};
    repl__forward *forward = NULL;
    if (self->request.length)
        check(repl__controller_forward(self->lifecycle,
                                       (repl__bytes){self->request.data, self->request.length},
                                       &anonymous, "::1", print_response, NULL, &forward, &error));
    self->request.length = 0;
}

static bool describe(repl__isr_change *change, repl__isr_proposal *proposal)
{
    *proposal = REPL__OWNER(change, broker, change)->proposal;
    return true;
}

static void print_verdict(repl__isr_change *change, int32_t epoch, const repl__isr_verdict *verdict)
{
    printf("verdict on epoch %d: error %d, %zu in sync\n", epoch, verdict->kafka_code,
           verdict->isr_count);
    if (!verdict->kafka_code)
        repl__controller_change_isr(REPL__OWNER(change, broker, change)->lifecycle, change);
}

static int publish(void *user, const repl_meta_delta *delta, const repl_meta_image *image,
                   const repl_meta_manifest *manifest)
{
    (void)delta;
    broker *self = user;
    repl_meta_topic topic = {.size = sizeof topic};
    repl_meta_partition partition = {.size = sizeof partition};
    if (manifest->source == REPL_META_FROM_SNAPSHOT) {
        repl_observer_state state = {.size = sizeof state};
        (void)repl_observer_status(repl__lifecycle_observer(self->lifecycle), &state, NULL);
        printf("image with %zu topics, after %u downloads\n",
               repl_meta_image_count(image, REPL_META_TOPIC), state.snapshots_downloaded);
    }
    repl__lifecycle_set_ready(self->lifecycle);
    if (self->proposal.count || repl_meta_image_topic(image, "members", &topic) ||
        repl_meta_image_partition(image, &topic.id, 0, &partition) ||
        partition.leader != self->self.id || partition.isr_count < 2)
        return 0;
    self->proposal =
        (repl__isr_proposal){partition.leader_epoch, partition.partition_epoch, &self->self, 1};
    self->change =
        (repl__isr_change){.topic_id = topic.id, .describe = describe, .done = print_verdict};
    repl__controller_change_isr(self->lifecycle, &self->change);
    return 0;
}

static void take_argument(broker *self, char *word)
{
    const char *name = strsep(&word, ":=");
    if (strcmp(name, "forward") != 0) {
        check(repl_engine_set(self->engine, name, word, &error));
        return;
    }
    for (; word && word[0] && word[1]; word += 2)
        repl__put_i8(&self->request, (int8_t)strtol((char[]){word[0], word[1], 0}, NULL, 16));
}

static void run(broker *self, repl_host *host)
{
    while (repl__lifecycle_state(self->lifecycle) < REPL__BROKER_STOPPED) {
        int rc = repl_host_turn(host, -1, &error);
        check(rc == REPL_EEND ? 0 : rc);
        check(repl__enter(self->engine, &error));
        if (signals_count())
            repl__lifecycle_shut_down(self->lifecycle);
        repl__leave(self->engine, 0);
    }
    check(repl__lifecycle_fault(self->lifecycle, &error));
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    broker self = {0};
    repl_env env = {.size = sizeof env, .message = print_message};
    repl_host *host = NULL;
    check(repl_host_new(&(repl_host_options){.size = sizeof(repl_host_options), .env = &env}, &host,
                        &error));
    self.engine = repl_host_engine(host);
    self.request = repl__buffer_on(&self.engine->env.mem);
    for (int i = 4; i < argc; i++)
        take_argument(&self, argv[i]);
    self.self.id = (int32_t)repl__setting(self.engine, REPL__NODE_ID);
    signals_stop_host(host);
    repl__lifecycle_options options = {.node_id = self.self.id,
                                       .cluster_id = argv[2],
                                       .data_directory = argv[1],
                                       .previous_broker_epoch = -1,
                                       .changed = changed,
                                       .owner = &self};
    repl_meta_publisher publisher = {
        .size = sizeof publisher, .name = "broker", .user = &self, .publish = publish};
    repl_meta_loader *loader = NULL;
    check(repl_uuid_parse(argv[3], &options.directory_id, &error));
    check(repl_meta_loader_new(self.engine, NULL, &loader, &error));
    check(repl__meta_loader_add(loader, &publisher, &error));
    check(repl__enter(self.engine, &error));
    check(repl__leave(
        self.engine, repl__lifecycle_open(self.engine, loader, &options, &self.lifecycle, &error)));
    run(&self, host);
    check(repl__enter(self.engine, &error));
    repl__lifecycle_close(self.lifecycle, NULL);
    repl__leave(self.engine, 0);
    repl_meta_loader_free(loader);
    repl__buffer_release(&self.request);
    signals_stop_host(NULL);
    check(repl_host_close(host, &error));
    return 0;
}
