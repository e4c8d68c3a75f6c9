/* AssignReplicasToDirs: tells the controller which directory holds each replica. */
#include "quorum/broker_lifecycle_state.h"

#include "protocol/assign_directories.h"

/* Each may become two records, and a controller writes at most 10,000 for a request. */
#define MOST_PER_REQUEST 2250
#define REFUSED_RETRY_MS 1000

typedef struct housed {
    repl_uuid directory, topic_id;
    int32_t index;
} housed;

static int compare_housed(const void *left, const void *right)
{
    return memcmp(left, right, offsetof(housed, index));
}

/* Moves those that still have something to say to the list of sent ones. */
static size_t take_waiting(repl__broker_lifecycle *lifecycle, housed *replicas, size_t most)
{
    size_t count = 0;
    for (repl__link *link; count < most && (link = repl__list_pop(&lifecycle->dirs_waiting));) {
        repl__dir_assignment *assignment = REPL__OWNER(link, repl__dir_assignment, link);
        housed *replica = &replicas[count];
        if (!assignment->describe(assignment, &replica->directory))
            continue;
        replica->topic_id = assignment->topic_id;
        replica->index = assignment->index;
        repl__list_append(&lifecycle->dirs_sent, link);
        count++;
    }
    repl__sort(replicas, count, sizeof *replicas, compare_housed);
    return count;
}

static void check_ready(repl__broker_lifecycle *lifecycle)
{
    if (lifecycle->is_ready_but_for_dirs && repl__list_empty(&lifecycle->dirs_waiting) &&
        repl__list_empty(&lifecycle->dirs_sent))
        repl__lifecycle_set_ready(lifecycle);
}

void repl__lifecycle_set_ready_after_dirs(repl__broker_lifecycle *lifecycle)
{
    lifecycle->is_ready_but_for_dirs = true;
    check_ready(lifecycle);
}

static int write_assignments(repl__call *call, repl_output *out, repl_error *err)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, dirs_call.base);
    repl__arena *arena = repl__call_arena(call);
    size_t most = 0;
    REPL__LIST_EACH (link, &lifecycle->dirs_waiting)
        if (++most == MOST_PER_REQUEST)
            break;
    housed *replicas = repl__arena_alloc(arena, most, sizeof *replicas);
    repl__housing_directory *dirs = repl__arena_alloc(arena, most, sizeof *dirs);
    repl__housed_topic *topics = repl__arena_alloc(arena, most, sizeof *topics);
    repl__housed_partition *partitions = repl__arena_alloc(arena, most, sizeof *partitions);
    if (arena->failed)
        return repl__fail_memory(err);
    size_t count = take_waiting(lifecycle, replicas, most);
    size_t dir_count = 0;
    size_t topic_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!i || !repl__uuid_equal(&replicas[i].directory, &replicas[i - 1].directory))
            dirs[dir_count++] =
                (repl__housing_directory){replicas[i].directory, {topics + topic_count, 0}};
        if (!i || compare_housed(&replicas[i], &replicas[i - 1])) {
            topics[topic_count++] = (repl__housed_topic){replicas[i].topic_id, {partitions + i, 0}};
            dirs[dir_count - 1].topics.count++;
        }
        partitions[i].index = replicas[i].index;
        topics[topic_count - 1].partitions.count++;
    }
    repl__assign_directories_request request = {
        lifecycle->registration.broker_id, lifecycle->broker_epoch, {dirs, dir_count}};
    check_ready(lifecycle);
    return count ? repl__call_encode(call, &request, out, err) : REPL_EEND;
}

static void send_waiting(repl__broker_lifecycle *lifecycle)
{
    if (!repl__list_empty(&lifecycle->dirs_waiting) && !lifecycle->dirs_retry.armed)
        repl__channel_send(&lifecycle->updates, &lifecycle->dirs_call);
}

static void retry_due(repl__timer *timer)
{
    send_waiting(REPL__OWNER(timer, repl__broker_lifecycle, dirs_retry));
}

/* A single partition is refused only if it is gone or has moved, which the image will tell. */
static void assignments_answered(repl__call *call, const void *body, const repl_error *failure)
{
    repl__broker_lifecycle *lifecycle = REPL__OWNER(call, repl__broker_lifecycle, dirs_call.base);
    const repl__assign_directories_response *response = body;
    int16_t error = (int16_t)(response ? response->error : 0);
    for (repl__link *link; (link = repl__list_pop(&lifecycle->dirs_sent));)
        if (!response || error)
            repl__list_append(&lifecycle->dirs_waiting, link);
    if (repl__channel_retried(&lifecycle->updates, &lifecycle->dirs_call, failure, error))
        return;
    if (error && error != lifecycle->dirs_refusal) {
        repl_error refusal = REPL__ERROR_INIT;
        (void)repl__refusal(call->api, error, &refusal);
        repl__say(lifecycle->engine, REPL_LEVEL_WARNING, "%s", refusal.message);
    }
    lifecycle->dirs_refusal = error;
    if (error)
        repl__timer_start(lifecycle->engine, &lifecycle->dirs_retry, REFUSED_RETRY_MS);
    check_ready(lifecycle);
    send_waiting(lifecycle);
}

void repl__controller_assign_directory(repl__broker_lifecycle *lifecycle,
                                       repl__dir_assignment *assignment)
{
    repl__list_append(&lifecycle->dirs_waiting, &assignment->link);
    send_waiting(lifecycle);
}

void repl__dir_assignment_cancel(repl__dir_assignment *assignment)
{
    repl__unlink(&assignment->link);
}

void repl__lifecycle_init_assignments(repl__broker_lifecycle *lifecycle)
{
    repl__list_init(&lifecycle->dirs_waiting);
    repl__list_init(&lifecycle->dirs_sent);
    lifecycle->dirs_retry.fire = retry_due;
    lifecycle->dirs_call.base = (repl__call){.api = &repl__assign_directories_api,
                                             .write = write_assignments,
                                             .done = assignments_answered};
}

void repl__lifecycle_cancel_assignments(repl__broker_lifecycle *lifecycle)
{
    while (repl__list_pop(&lifecycle->dirs_waiting) || repl__list_pop(&lifecycle->dirs_sent))
        continue;
    repl__timer_stop(lifecycle->engine, &lifecycle->dirs_retry);
}
