#include "node/claim.h"

#include "base/crc.h"

#define FILE_NAME "repl.node"
#define VERSION 1
#define CRC_BYTES 4
#define MOST_FILE_BYTES 1024

static int parse(const repl__buffer *content, const char *path, repl__claim *claim, repl_error *err)
{
    repl__cursor in = repl__cursor_over(content->data, content->length);
    uint32_t crc = (uint32_t)repl__take_i32(&in);
    if (in.failed || crc != repl__crc32c(0, content->data + CRC_BYTES, repl__cursor_left(&in)))
        return repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "wrong checksum");
    int version = repl__take_i16(&in);
    if (version != VERSION)
        return repl__fail_at(err, REPL_EUNSUPPORTED, path, -1, -1, "unknown version %d", version);
    int kind = repl__take_i16(&in);
    claim->leader_epoch = repl__take_i32(&in);
    size_t id_length = (uint16_t)repl__take_i16(&in);
    const uint8_t *id = repl__take(&in, id_length);
    if (in.failed || kind <= REPL__CLAIM_NONE || kind > REPL__CLAIM_CLUSTER ||
        id_length >= sizeof claim->source_cluster_id)
        return repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "malformed content");
    claim->kind = (repl__claim_kind)kind;
    memcpy(claim->source_cluster_id, id, id_length);
    return 0;
}

int repl__claim_read(const repl__env *env, const char *dir, repl__claim *claim, repl_error *err)
{
    *claim = (repl__claim){.kind = REPL__CLAIM_NONE};
    char path[REPL__PATH_BYTES];
    repl__buffer content = repl__buffer_on(&env->mem);
    int rc = repl__path(path, dir, err, FILE_NAME);
    if (!rc)
        rc = repl__fs_read_file(env, path, MOST_FILE_BYTES, &content, err);
    if (!rc)
        rc = parse(&content, path, claim, err);
    repl__buffer_release(&content);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

int repl__claim_write(const repl__env *env, const char *dir, const repl__claim *claim,
                      repl_error *err)
{
    size_t id_length = strlen(claim->source_cluster_id);
    repl__buffer content = repl__buffer_on(&env->mem);
    repl__put_i32(&content, 0);
    repl__put_i16(&content, VERSION);
    repl__put_i16(&content, (int16_t)claim->kind);
    repl__put_i32(&content, claim->leader_epoch);
    repl__put_i16(&content, (int16_t)id_length);
    repl__put(&content, claim->source_cluster_id, id_length);
    char path[REPL__PATH_BYTES];
    int rc = content.failed ? repl__fail_memory(err) : repl__path(path, dir, err, FILE_NAME);
    if (!rc) {
        uint32_t crc = repl__crc32c(0, content.data + CRC_BYTES, content.length - CRC_BYTES);
        repl__store_u32(content.data, crc);
        rc = repl__fs_replace_file(env, path, content.data, content.length, err);
    }
    repl__buffer_release(&content);
    return rc;
}
