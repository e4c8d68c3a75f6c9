#include "store/node_file.h"

#include "log/sealed_file.h"

static int parse(repl__cursor in, const char *dir, repl__node_file *node_file, repl_error *err)
{
    int kind = repl__take_i16(&in);
    node_file->leader_epoch = repl__take_i32(&in);
    size_t id_length = (uint16_t)repl__take_i16(&in);
    const uint8_t *id = repl__take(&in, id_length);
    if (in.failed || kind <= REPL__NODE_FILE_NONE || kind > REPL__NODE_FILE_CLUSTER ||
        id_length >= sizeof node_file->source_cluster_id)
        return repl__fail_at(err, REPL_ECORRUPT, dir, -1, -1, REPL__NODE_FILE " is malformed");
    node_file->kind = (repl__node_file_kind)kind;
    /* Release 1.0 wrote no flags. */
    node_file->flags = repl__cursor_left(&in) ? *in.at : 0;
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

/* A leader must record its epoch before its retention can make room. The file is far shorter than a
 * sector, so it is still written whole or not at all. */
static bool write_in_place(const repl__env *env, const char *path, const repl__buffer *content)
{
    repl__fd fd = {0};
    uint64_t length = 0;
    bool is_written = !repl__fd_open(&fd, env, path, REPL_OPEN_WRITE, NULL) &&
                      !repl__fd_length(&fd, &length, NULL) && length <= content->length &&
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
