#include "store/node_file.h"

#include "log/sealed_file.h"

/* A leader of release 1.0 took epochs that leave its id when divided by this. */
#define OLD_EPOCH_STRIDE 4096

int32_t repl__node_file_old_leader(const repl__node_file *node_file)
{
    bool is_old = node_file->kind == REPL__NODE_FILE_STANDALONE && !node_file->stage;
    return is_old ? node_file->leader_epoch % OLD_EPOCH_STRIDE : -1;
}

bool repl__node_file_follows(const repl__node_file *node_file, int32_t node_id)
{
    int32_t old_leader = repl__node_file_old_leader(node_file);
    return node_file->stage == REPL__STAGE_FOLLOWING ||
           (old_leader >= 0 && node_id >= 0 && old_leader != node_id);
}

bool repl__node_file_equal(const repl__node_file *a, const repl__node_file *b)
{
    return a->kind == b->kind && a->stage == b->stage && a->leader_epoch == b->leader_epoch &&
           a->flags == b->flags && a->kafka_offset == b->kafka_offset && a->mark == b->mark &&
           a->previous_mark == b->previous_mark &&
           !strcmp(a->source_cluster_id, b->source_cluster_id);
}

static int parse(repl__cursor in, const char *dir, repl__node_file *node_file, repl_error *err)
{
    int kind = repl__take_i16(&in);
    node_file->leader_epoch = repl__take_i32(&in);
    size_t id_length = (uint16_t)repl__take_i16(&in);
    const uint8_t *id = repl__take(&in, id_length);
    int stage = REPL__STAGE_NONE;
    /* Release 1.0 wrote no more. */
    if (repl__cursor_left(&in)) {
        node_file->flags = (uint8_t)repl__take_i8(&in);
        stage = (uint8_t)repl__take_i8(&in);
        node_file->kafka_offset = repl__take_i64(&in);
    }
    if (stage == REPL__STAGE_IN_CLUSTER) {
        node_file->mark = repl__take_i64(&in);
        node_file->previous_mark = repl__take_i64(&in);
    }
    if (in.failed || stage > REPL__STAGE_IN_CLUSTER || kind <= REPL__NODE_FILE_NONE ||
        kind > REPL__NODE_FILE_CLUSTER || id_length >= sizeof node_file->source_cluster_id)
        return repl__fail_at(err, REPL_ECORRUPT, dir, -1, -1, REPL__NODE_FILE " is malformed");
    node_file->kind = (repl__node_file_kind)kind;
    node_file->stage = (repl__node_stage)stage;
    memcpy(node_file->source_cluster_id, id, id_length);
    return 0;
}

int repl__node_file_read(const repl__env *env, const char *dir, repl__node_file *node_file,
                         repl_error *err)
{
    *node_file = (repl__node_file){.kind = REPL__NODE_FILE_NONE};
    repl__buffer content = repl__buffer_on(&env->mem);
    repl__cursor body;
    int rc = repl__dir_read_sealed(&(repl__dir){env, dir}, REPL__NODE_FILE, &content, &body, err);
    if (!rc)
        rc = parse(body, dir, node_file, err);
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* A follower must record that it follows before its leader's retention can make room. The file is
 * far shorter than a sector, so it is still written whole or not at all, unless it has to grow. */
static bool write_in_place(const repl__env *env, const char *path, const repl__buffer *content)
{
    repl__fd fd = {0};
    uint64_t length = 0;
    bool is_written = !repl__fd_open(&fd, env, path, REPL_OPEN_WRITE, NULL) &&
                      !repl__fd_length(&fd, &length, NULL) && length == content->length &&
                      !repl__fd_write(&fd, 0, content->data, content->length, NULL) &&
                      !repl__fd_sync(&fd, NULL);
    repl__fd_close(&fd);
    return is_written;
}

int repl__node_file_write(const repl__env *env, const char *dir, const repl__node_file *node_file,
                          repl_error *err)
{
    size_t id_length = strlen(node_file->source_cluster_id);
    repl__buffer content = repl__buffer_on(&env->mem);
    repl__seal_begin(&content);
    repl__put_i16(&content, (int16_t)node_file->kind);
    repl__put_i32(&content, node_file->leader_epoch);
    repl__put_i16(&content, (int16_t)id_length);
    repl__put(&content, node_file->source_cluster_id, id_length);
    repl__put(&content, &node_file->flags, 1);
    repl__put_i8(&content, (int8_t)node_file->stage);
    repl__put_i64(&content, node_file->kafka_offset);
    if (node_file->stage == REPL__STAGE_IN_CLUSTER) {
        repl__put_i64(&content, node_file->mark);
        repl__put_i64(&content, node_file->previous_mark);
    }
    repl__seal_end(&content);
    char path[REPL__PATH_BYTES];
    int rc = content.failed ? repl__fail_memory(err) : repl__path(path, dir, err, REPL__NODE_FILE);
    if (!rc)
        rc = repl__fs_replace_file(env, path, content.data, content.length, err);
    if (rc == REPL_ENOSPC && write_in_place(env, path, &content))
        rc = repl__fs_sync_dir(env, dir, err);
    repl__buffer_release(&content);
    return rc;
}
