#include "broker/strays.h"

#include "broker/log_dirs.h"
#include "log/log.h"

/* A folder that is gone has none either. */
static bool has_lost_topic_id(repl_log *log)
{
    return repl__uuid_is_zero(repl__log_topic_id(log)) &&
           repl_log_status(log, NULL) == REPL_ECORRUPT;
}

/* Whether the image gives the log to this broker, and if so in which directory. */
static bool is_assigned(const repl__broker *broker, const repl_meta_image *image,
                        const repl_store_partition *stored, repl_uuid *recorded)
{
    repl_meta_topic topic = {.size = sizeof topic};
    /* A damaged log that has lost its topic id must not make way for an empty one. */
    int rc = has_lost_topic_id(stored->log)
                 ? repl_meta_image_topic(image, stored->topic, &topic)
                 : repl_meta_image_topic_by_id(image, &stored->topic_id, &topic);
    return !rc && !strcmp(topic.name, stored->topic) &&
           !repl_meta_image_directory(image, &topic.id, stored->partition, broker->id, recorded);
}

/* Kafka leaves two copies if it dies as it ends a move between directories, and has told the
 * controller of the new one by then. A folder that was moved by hand leaves its checkpoints. */
static int judge_copy(const repl__log_dir *dir, const repl_store_partition *stored,
                      const repl__log_dir **better, repl_error *err)
{
    const repl__broker *broker = dir->broker;
    repl_uuid recorded = {{0}};
    (void)is_assigned(broker, broker->image, stored, &recorded);
    const repl__log_dir *named = repl__log_dir_with_id(broker, &recorded);
    bool is_whole = !has_lost_topic_id(stored->log);
    for (size_t i = 0; i < broker->dir_count && !*better; i++) {
        const repl__log_dir *other = &broker->dirs[i];
        repl_log *copy = NULL;
        if (other == dir || !other->store ||
            repl_store_get(other->store, stored->topic, stored->partition, &copy, NULL) ||
            (is_whole && has_lost_topic_id(copy)))
            continue;
        if (!is_whole || other == named)
            *better = other;
        else if (dir != named)
            return repl__fail(err, REPL_EEXIST,
                              "%s-%d is in both %s and %s, and the controller knows of neither "
                              "copy; move one of them away",
                              stored->topic, stored->partition, dir->path, other->path);
    }
    return 0;
}

static const char *why_unassigned(const repl_meta_image *image, const repl_store_partition *stored)
{
    repl_meta_topic topic = {.size = sizeof topic};
    if (repl_meta_image_topic(image, stored->topic, &topic))
        return "is of a topic that the cluster does not have";
    if (has_lost_topic_id(stored->log) || repl__uuid_equal(&topic.id, &stored->topic_id))
        return "is not assigned to this broker";
    return repl__uuid_is_zero(&stored->topic_id)
               ? "has no topic id"
               : "has another topic id than the cluster's topic of that name";
}

static int judge(const repl__log_dir *dir, const repl_store_partition *stored, bool is_second_pass,
                 bool *is_stray, repl_error *err)
{
    const repl_meta_image *image = dir->broker->image;
    const repl__log_dir *better = NULL;
    repl_uuid recorded;
    int rc = is_second_pass ? judge_copy(dir, stored, &better, err) : 0;
    *is_stray =
        is_second_pass ? better != NULL : !is_assigned(dir->broker, image, stored, &recorded);
    if (better)
        repl__say(dir->broker->engine, REPL_LEVEL_WARNING,
                  "%s-%d is served from %s; what %s has of it is kept as a stray", stored->topic,
                  stored->partition, better->path, dir->path);
    else if (*is_stray)
        repl__say(dir->broker->engine, REPL_LEVEL_WARNING,
                  "%s-%d %s; its directory is kept as a stray", stored->topic, stored->partition,
                  why_unassigned(image, stored));
    return rc;
}

static int sweep(const repl__log_dir *dir, bool is_second_pass, repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    int rc = 0;
    for (size_t i = 0; !rc && !repl_store_partition_at(dir->store, i, &stored, NULL);) {
        bool is_stray = false;
        rc = judge(dir, &stored, is_second_pass, &is_stray, err);
        if (is_stray)
            rc = repl__log_dir_remove(dir, stored.topic, stored.partition, REPL_REMOVE_KEEP_FILES,
                                      err);
        else
            i++;
    }
    return rc;
}

int repl__broker_set_strays_aside(const repl__broker *broker, repl_error *err)
{
    int rc = 0;
    for (int pass = 0; pass < (broker->dir_count > 1 ? 2 : 1); pass++)
        for (size_t i = 0; !rc && i < broker->dir_count; i++)
            rc = broker->dirs[i].store ? sweep(&broker->dirs[i], pass, err) : 0;
    return rc;
}

bool repl__broker_has_strays(const repl__broker *broker, const repl_meta_image *image)
{
    repl_store_partition stored = {.size = sizeof stored};
    repl_uuid recorded;
    for (size_t i = 0; !repl__log_dirs_partition_at(broker, i, &stored, NULL); i++)
        if (!is_assigned(broker, image, &stored, &recorded))
            return true;
    return false;
}

static int delete_taken(const repl__log_dir *dir, const repl_meta_image *before,
                        const repl_meta_image *image, repl_error *err)
{
    repl_store_partition stored = {.size = sizeof stored};
    repl_uuid recorded;
    int rc = 0;
    for (size_t i = 0; !rc && !repl_store_partition_at(dir->store, i, &stored, NULL);) {
        /* A name is enough to keep a log, but only an id says which topic a decision was about. */
        if (!repl__uuid_is_zero(&stored.topic_id) &&
            is_assigned(dir->broker, before, &stored, &recorded) &&
            !is_assigned(dir->broker, image, &stored, &recorded))
            rc = repl__log_dir_remove(dir, stored.topic, stored.partition, 0, err);
        else
            i++;
    }
    return rc;
}

int repl__broker_delete_taken(const repl__broker *broker, const repl_meta_image *before,
                              const repl_meta_image *image, repl_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < broker->dir_count; i++)
        rc = broker->dirs[i].store ? delete_taken(&broker->dirs[i], before, image, err) : 0;
    return rc;
}
