/* DescribeLogDirs: the size of each log in each of the broker's directories, and of their volumes.
 */
#include "base/posix.h"
#include "broker/api/handlers.h"
#include "broker/log_dirs.h"
#include "protocol/log_dirs.h"

static bool has_log(const repl__log_dir *own, const repl__partition *partition)
{
    return partition && partition->log && partition->dir == own;
}

/* indexes is NULL for every partition. A topic with no log here is left out. */
static bool describe_logs(repl__arena *arena, const repl__log_dir *own, const repl__topic *topic,
                          const repl__i32_array *indexes, repl__described_dir *dir)
{
    repl__described_logs logs = {.name = repl__span_of(topic->name)};
    size_t count = indexes ? indexes->count : topic->partition_count;
    if (!REPL__ARRAY_ALLOC(arena, logs.partitions, count))
        return false;
    logs.partitions.count = 0;
    for (size_t i = 0; i < count; i++) {
        const repl__partition *partition =
            repl__partition_of(topic, indexes ? indexes->items[i] : (int32_t)i);
        repl_log_info info = {.size = sizeof info};
        if (has_log(own, partition) && !repl_log_describe(partition->log, &info, NULL))
            logs.partitions.items[logs.partitions.count++] = (repl__described_log){
                .index = partition->index, .length_bytes = (int64_t)info.length_bytes};
    }
    if (logs.partitions.count)
        dir->topics.items[dir->topics.count++] = logs;
    return true;
}

static bool describe_dir(repl__request *request, const repl__log_dir *own, repl__described_dir *dir)
{
    const repl__broker *broker = repl__broker_of(request);
    const repl__describe_log_dirs_request *asked = request->body;
    *dir = (repl__described_dir){
        .path = repl__span_of(own->path), .total_bytes = -1, .usable_bytes = -1};
    if (!repl__log_dir_is_online(own)) {
        dir->error = KAFKA_KAFKA_STORAGE_ERROR;
        return true;
    }
    dir->is_cordoned = repl__log_dir_is_cordoned(own);
    if (repl__posix_paths(&broker->engine->env.fs))
        repl__posix_volume(own->path, &dir->total_bytes, &dir->usable_bytes);
    size_t most_topics =
        asked->topics.items ? asked->topics.count : broker->metadata_cache.by_name.count;
    bool fits = REPL__ARRAY_ALLOC(&request->arena, dir->topics, most_topics);
    dir->topics.count = 0;
    if (!asked->topics.items) {
        REPL__LIST_EACH (link, &broker->metadata_cache.topics)
            fits = fits && describe_logs(&request->arena, own, REPL__OWNER(link, repl__topic, link),
                                         NULL, dir);
        return fits;
    }
    for (size_t i = 0; fits && i < asked->topics.count; i++) {
        const repl__log_dirs_topic *named = &asked->topics.items[i];
        const repl__topic *topic = repl__topic_named(broker, named->name);
        fits = !topic || describe_logs(&request->arena, own, topic, &named->partitions, dir);
    }
    return fits;
}

static int serve_describe(repl__request *request, repl_error *err)
{
    repl__describe_log_dirs_response *reply = request->reply;
    if (!repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE)) {
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        return 0;
    }
    const repl__broker *broker = repl__broker_of(request);
    bool fits = REPL__ARRAY_ALLOC(&request->arena, reply->dirs, broker->dir_count);
    for (size_t i = 0; fits && i < broker->dir_count; i++)
        fits = describe_dir(request, &broker->dirs[i], &reply->dirs.items[i]);
    return fits ? 0 : repl__request_too_large(request, err);
}

const repl__handler repl__describe_log_dirs_handler = {
    .api = &repl__describe_log_dirs_api,
    .start = serve_describe,
};
