#include "node/leader_image.h"

#include "log/sealed_file.h"

static int parse(repl_engine *engine, repl__cursor in, repl__leader_image *out, repl_error *err)
{
    out->leader_id = repl__take_i32(&in);
    int64_t end_offset = repl__take_i64(&in);
    int32_t epoch = repl__take_i32(&in);
    repl_meta_reader *reader = NULL;
    int rc = in.failed ? repl__fail(err, REPL_ECORRUPT, "it is cut short")
                       : repl_meta_reader_new(engine, end_offset, epoch, &reader, err);
    if (!rc)
        rc = repl_meta_reader_feed(reader, in.at, repl__cursor_left(&in), err);
    if (!rc)
        rc = repl_meta_reader_finish(reader, &out->image, err);
    repl_meta_reader_free(reader);
    if (rc)
        repl__error_prefix(err, REPL__LEADER_IMAGE_FILE);
    return rc;
}

int repl__leader_image_read(repl_engine *engine, const char *dir, repl__leader_image *out,
                            repl_error *err)
{
    *out = (repl__leader_image){.leader_id = -1};
    repl__buffer content = repl__buffer_on(&engine->env.mem);
    repl__cursor body;
    int rc = repl__dir_read_sealed(&(repl__dir){&engine->env, dir}, REPL__LEADER_IMAGE_FILE,
                                   &content, &body, err);
    if (!rc)
        rc = parse(engine, body, out, err);
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

int repl__leader_image_remove(const repl__env *env, const char *dir, repl_error *err)
{
    return repl__dir_remove(&(repl__dir){env, dir}, REPL__LEADER_IMAGE_FILE, err);
}

int repl__leader_image_write(const repl__env *env, const char *dir, const repl__leader_image *saved,
                             repl_meta_writer *writer, repl_error *err)
{
    repl_meta_provenance last = {.size = sizeof last};
    (void)repl_meta_image_provenance(saved->image, &last);
    repl__buffer content = repl__buffer_on(&env->mem);
    repl__seal_begin(&content);
    repl__put_i32(&content, saved->leader_id);
    repl__put_i64(&content, last.offset + 1);
    repl__put_i32(&content, last.epoch);
    const uint8_t *bytes = NULL;
    size_t length = 0;
    int rc;
    while (!(rc = repl_meta_writer_next(writer, &bytes, &length, err)))
        repl__put(&content, bytes, length);
    repl__seal_end(&content);
    char path[REPL__PATH_BYTES];
    if (rc == REPL_EEND)
        rc = content.failed ? repl__fail_memory(err)
                            : repl__path(path, dir, err, REPL__LEADER_IMAGE_FILE);
    if (!rc)
        rc = repl__fs_replace_file(env, path, content.data, content.length, err);
    repl__buffer_release(&content);
    return rc;
}

typedef struct isr_walk {
    int32_t node_id;
    const char *topic;
    repl__lagging lagging;
} isr_walk;

static int check_isr(void *user, const repl_meta_partition *state)
{
    isr_walk *walk = user;
    for (uint32_t i = 0; i < state->isr_count; i++)
        if (state->isr[i] == walk->node_id)
            return 0;
    if (!walk->lagging.count++) {
        walk->lagging.topic = walk->topic;
        walk->lagging.partition = state->partition;
    }
    return 0;
}

repl__lagging repl__image_lagging(const repl_meta_image *image, int32_t node_id)
{
    isr_walk walk = {.node_id = node_id};
    repl_meta_topic topic = {.size = sizeof topic};
    for (size_t i = 0; !repl_meta_image_topic_at(image, i, &topic); i++) {
        walk.topic = topic.name;
        (void)repl_meta_image_partitions(image, &topic.id, check_isr, &walk);
    }
    return walk.lagging;
}
