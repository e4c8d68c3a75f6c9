/* AlterReplicaLogDirs. It chooses the directory of a replica that is yet to come, as Kafka's
 * reassignment tool asks. A log that exists is not moved. */
#include "broker/api/handlers.h"
#include "broker/log_dirs.h"
#include "protocol/log_dirs.h"

static int16_t find_dir(const repl__broker *broker, repl__span path, repl__log_dir **dir)
{
    for (size_t i = 0; i < broker->dir_count; i++) {
        *dir = &broker->dirs[i];
        if (!repl__span_is(path, (*dir)->path))
            continue;
        if (!repl__log_dir_is_online(*dir))
            return KAFKA_KAFKA_STORAGE_ERROR;
        return repl__log_dir_is_cordoned(*dir) ? KAFKA_INVALID_REPLICA_ASSIGNMENT : KAFKA_NONE;
    }
    return REPL__LOG_DIR_NOT_FOUND;
}

static int16_t place(repl__partition *partition, repl__log_dir *dir)
{
    if (partition && !partition->log)
        partition->dir = dir;
    if (!partition || !partition->log)
        return KAFKA_REPLICA_NOT_AVAILABLE;
    if (partition->dir == dir)
        return KAFKA_NONE;
    /* The answer has no room for a reason. */
    repl__say(dir->broker->engine, REPL_LEVEL_WARNING,
              "%s-%d is not moved to %s while the broker runs: stop it and move the folder",
              partition->topic->name, partition->index, dir->path);
    return KAFKA_INVALID_REPLICA_ASSIGNMENT;
}

static bool answer_topic(repl__request *request, repl__log_dir *dir,
                         const repl__log_dirs_topic *asked, int16_t refusal)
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
        if (!refusal)
            answer->error = place(repl__partition_of(topic, answer->index), dir);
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
        repl__log_dir *own = NULL;
        int16_t refusal = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        if (is_allowed)
            refusal = find_dir(repl__broker_of(request), dir->path, &own);
        for (size_t j = 0; fits && j < dir->topics.count; j++)
            fits = answer_topic(request, own, &dir->topics.items[j], refusal);
    }
    return fits ? 0 : repl__request_too_large(request, err);
}

const repl__handler repl__alter_log_dirs_handler = {
    .api = &repl__alter_log_dirs_api,
    .start = serve_alter,
};
