#include "meta/batches.h"

#define PIECE_BYTES ((size_t)256 << 10)

int repl__meta_batch_check(const uint8_t *data, size_t length, size_t *size, repl_error *err)
{
    repl__batch_state state = repl__batch_check(data, length, size);
    int64_t offset = length < sizeof offset ? -1 : repl__batch_base_offset(data);
    if (state != REPL__BATCH_GOOD)
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset, "%s",
                             repl__batch_state_text(state));
    if (!repl__batch_is_v2(data))
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset,
                             "a batch of magic %d cannot hold metadata", repl__batch_magic(data));
    if (repl__batch_count(data) - 1 != repl__batch_last_delta(data))
        return repl__fail_at(err, REPL_ECORRUPT, NULL, -1, offset,
                             "the batch's %d records do not match its offsets",
                             repl__batch_count(data));
    return 0;
}

void repl__meta_decoder_init(repl__meta_decoder *decoder, const repl_allocator *mem)
{
    decoder->codecs = repl__codecs_on(mem);
    decoder->codecs.most_bytes = REPL__META_BATCH_MOST_BYTES;
    decoder->arena = repl__arena_on(mem);
    decoder->record.body = &decoder->body;
}

void repl__meta_decoder_release(repl__meta_decoder *decoder)
{
    repl__codecs_release(&decoder->codecs);
    repl__arena_release(&decoder->arena);
}

int repl__meta_decoder_take(repl__meta_decoder *decoder, const repl__record *record,
                            repl_error *err)
{
    if (record->key)
        return repl__fail(err, REPL_ECORRUPT, "a metadata record cannot have a key");
    repl__arena_reset(&decoder->arena);
    return repl__meta_decode(record->value, record->value_length, &decoder->arena, &decoder->record,
                             err);
}

int repl__batch_file_open(repl__batch_file *file, const repl__env *env, const char *path,
                          repl_error *err)
{
    size_t path_bytes = strlen(path) + 1;
    if (path_bytes > sizeof file->path)
        return repl__fail(err, REPL_ELIMIT, "the path is too long");
    memcpy(file->path, path, path_bytes);
    file->position = 0;
    file->piece = repl__buffer_on(&env->mem);
    int rc = repl__fd_open(&file->fd, env, file->path, 0, err);
    if (!rc && (rc = repl__fd_length(&file->fd, &file->length, err)))
        repl__fd_close(&file->fd);
    return rc;
}

void repl__batch_file_close(repl__batch_file *file)
{
    if (file->fd.env)
        repl__buffer_release(&file->piece);
    repl__fd_close(&file->fd);
}

/* Lengthens the piece to `wanted` bytes, or to the end of the file, which may have moved. */
static int fill(repl__batch_file *file, size_t wanted, repl_error *err)
{
    repl__buffer *piece = &file->piece;
    size_t missing = (size_t)REPL__MIN(wanted, file->length - file->position) - piece->length;
    if (!missing)
        return 0;
    if (!repl__buffer_reserve(piece, missing))
        return repl__fail_memory(err);
    size_t done = 0;
    int rc = repl__fd_read_some(&file->fd, file->position + piece->length,
                                piece->data + piece->length, missing, &done, err);
    piece->length += done;
    if (done < missing)
        file->length = file->position + piece->length;
    return rc;
}

int repl__batch_file_next(repl__batch_file *file, repl_error *err)
{
    repl__buffer *piece = &file->piece;
    file->position += piece->length;
    repl__buffer_clear(piece);
    int rc = fill(file, PIECE_BYTES, err);
    for (size_t at = 0; !rc && at < piece->length;) {
        size_t size;
        repl__batch_state state = repl__batch_frame(piece->data + at, piece->length - at, &size);
        bool can_grow = file->position + piece->length < file->length;
        if (state == REPL__BATCH_GOOD)
            at += size;
        else if (state != REPL__BATCH_PARTIAL || !can_grow)
            break;
        else if (size > REPL__META_BATCH_MOST_BYTES)
            rc = repl__fail_at(err, REPL_ELIMIT, file->path, (int64_t)(file->position + at),
                               repl__batch_base_offset(piece->data + at),
                               "the batch claims %zu bytes", size);
        else
            rc = fill(file, at + size, err);
    }
    return rc || piece->length ? rc : REPL_EEND;
}
