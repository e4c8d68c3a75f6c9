/* AlterReplicaLogDirs, without which Kafka's reassignment tool gives up. There is one directory, so
 * no log ever moves. */
#include "broker/api/handlers.h"
#include "protocol/log_dirs.h"
#include "store/store.h"

static bool has_log(const repl__partition *partition)
{
    return partition && partition->log;
}

static bool answer_topic(repl__request *request, const repl__log_dirs_topic *asked, int16_t refusal)
{
    repl__alter_log_dirs_response *reply = request->reply;
    repl__altered_logs *answers = &reply->topics.items[reply->topics.count++];
    answers->name = asked->name;
    if (!REPL__ARRAY_ALLOC(&request->arena, answers->partitions, asked->partitions.count))
        return false;
    const repl__topic *topic = repl__topic_named(repl__broker_of(request), asked->name);
    for (size_t i = 0; i < asked->partitions.count; i++) {
        repl__altered_log *answer = &answers->partitions.items[i];
        *answer = (repl__altered_log){asked->partitions.items[i], refusal};
        if (!refusal && !has_log(repl__partition_of(topic, answer->index)))
            answer->error = KAFKA_REPLICA_NOT_AVAILABLE;
    }
    return true;
}

static int serve_alter(repl__request *request, repl_error *err)
{
    const repl__alter_log_dirs_request *asked = request->body;
    repl__alter_log_dirs_response *reply = request->reply;
    size_t topic_count = 0;
    for (size_t i = 0; i < asked->dirs.count; i++)
        topic_count += asked->dirs.items[i].topics.count;
    bool fits = REPL__ARRAY_ALLOC(&request->arena, reply->topics, topic_count);
    reply->topics.count = 0;
    bool is_allowed = repl__authorize_cluster(request->context, REPL__ACL_ALTER);
    for (size_t i = 0; i < asked->dirs.count; i++) {
        const repl__wanted_dir *dir = &asked->dirs.items[i];
        int16_t refusal = KAFKA_NONE;
        if (!is_allowed)
            refusal = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        else if (!repl__span_is(dir->path, repl__store_path(repl__broker_of(request)->store)))
            refusal = REPL__LOG_DIR_NOT_FOUND;
        for (size_t j = 0; fits && j < dir->topics.count; j++)
            fits = answer_topic(request, &dir->topics.items[j], refusal);
    }
    return fits ? 0 : repl__request_too_large(request, err);
}

const repl__handler repl__alter_log_dirs_handler = {
    .api = &repl__alter_log_dirs_api,
    .start = serve_alter,
};
