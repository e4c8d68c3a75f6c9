#include "protocol/frame.h"

#include "base/kafka_errors.h"
#include "protocol/api_versions.h"

/* A client reads this response before it knows the server's versions, so its header never grew. */
static bool response_header_has_tags(const repl__api *api, int16_t version)
{
    return version >= api->flexible_since && api != &repl__api_versions_api;
}

int repl__refusal(const repl__api *api, int kafka_code, repl_error *err)
{
    return repl__reject(err, kafka_code, "%s was answered with %s (%d)", api->name,
                        repl__kafka_error_name(kafka_code), kafka_code);
}

/* No header has a tag that means anything yet. A fault is left in the cursor. */
static void skip_tags(repl__cursor *in)
{
    static const repl__layout no_fields = {0};
    char nothing = 0;
    (void)repl__decode(&no_fields, (repl__format){0, true}, in, NULL, &nothing, NULL);
}

int repl__request_header_read(repl__cursor *in, repl__request_header *header, repl_error *err)
{
    header->key = repl__take_i16(in);
    header->version = repl__take_i16(in);
    header->correlation_id = repl__take_i32(in);
    int16_t length = repl__take_i16(in);
    header->client_id = (repl__span){0};
    if (length >= 0)
        header->client_id =
            (repl__span){(const char *)repl__take(in, (size_t)length), (size_t)length};
    return in->failed ? repl__fail(err, REPL_EPROTOCOL, "the request header is cut short") : 0;
}

int repl__request_read(const repl__api *api, int16_t version, repl__cursor *in, repl__arena *arena,
                       void *request, repl_error *err)
{
    if (version < api->min_version || version > api->max_version)
        return repl__fail(err, REPL_EUNSUPPORTED, "%s version %d is outside %d to %d", api->name,
                          version, api->min_version, api->max_version);
    repl__format format = repl__api_format(api, version);
    if (format.flexible)
        skip_tags(in);
    int rc = repl__decode(api->request, format, in, arena, request, err);
    if (rc)
        repl__error_prefix(err, "%s request, version %d", api->name, version);
    return rc;
}

int repl__response_read(const repl__api *api, int16_t version, int32_t correlation_id,
                        repl__cursor *in, repl__arena *arena, void *response, repl_error *err)
{
    int32_t answered = repl__take_i32(in);
    if (response_header_has_tags(api, version))
        skip_tags(in);
    int rc = 0;
    if (in->failed)
        rc = repl__fail(err, REPL_EPROTOCOL, "the header is cut short");
    else if (answered != correlation_id)
        rc = repl__fail(err, REPL_EPROTOCOL, "it answers request %d, not %d", answered,
                        correlation_id);
    else
        rc = repl__decode(api->response, repl__api_format(api, version), in, arena, response, err);
    if (rc)
        repl__error_prefix(err, "%s response, version %d", api->name, version);
    return rc;
}

int repl__frame_open(const void *frame, size_t length, repl__cursor *in, repl_error *err)
{
    *in = repl__cursor_over(frame, length);
    int32_t announced = repl__take_i32(in);
    if (in->failed)
        return repl__fail(err, REPL_EPROTOCOL, "the frame is cut short: it has no length");
    if (announced < 0 || (size_t)announced != repl__cursor_left(in))
        return repl__fail(err, REPL_EPROTOCOL, "the frame announces %d bytes but has %zu",
                          announced, repl__cursor_left(in));
    return 0;
}

repl__output_mark repl__request_begin(const repl__api *api, const repl__request_header *header,
                                      repl_output *out)
{
    repl__output_mark start = repl__output_mark_end(out);
    size_t id_length = REPL__MIN(header->client_id.length, INT16_MAX);
    repl__put_i32(&out->bytes, 0);
    repl__put_i16(&out->bytes, api->key);
    repl__put_i16(&out->bytes, header->version);
    repl__put_i32(&out->bytes, header->correlation_id);
    repl__put_i16(&out->bytes, (int16_t)(header->client_id.data ? (int)id_length : -1));
    if (header->client_id.data)
        repl__put(&out->bytes, header->client_id.data, id_length);
    if (header->version >= api->flexible_since)
        repl__put_uvarint(&out->bytes, 0);
    return start;
}

repl__output_mark repl__response_begin(const repl__api *api, int16_t version,
                                       int32_t correlation_id, repl_output *out)
{
    repl__output_mark start = repl__output_mark_end(out);
    repl__put_i32(&out->bytes, 0);
    repl__put_i32(&out->bytes, correlation_id);
    if (response_header_has_tags(api, version))
        repl__put_uvarint(&out->bytes, 0);
    return start;
}

int repl__frame_end(repl_output *out, repl__output_mark start, int body_rc, repl_error *err)
{
    uint64_t length = repl_output_pending(out) - start.pending - REPL__FRAME_PREFIX_BYTES;
    int rc = body_rc;
    if (!rc && out->bytes.failed)
        rc = repl__fail_memory(err);
    if (!rc && length > INT32_MAX)
        rc = repl__fail(err, REPL_ELIMIT, "a frame cannot hold %llu bytes",
                        (unsigned long long)length);
    if (rc)
        repl__output_rollback(out, start);
    else
        repl__store_i32(out->bytes.data + start.length, (int32_t)length);
    return rc;
}

int repl__request_write(const repl__api *api, const repl__request_header *header,
                        const void *request, repl_output *out, repl_error *err)
{
    repl__output_mark start = repl__request_begin(api, header, out);
    repl__format format = repl__api_format(api, header->version);
    int rc = repl__encode_output(api->request, format, request, out, err);
    return repl__frame_end(out, start, rc, err);
}

int repl__response_write(const repl__api *api, int16_t version, int32_t correlation_id,
                         const void *response, repl_output *out, repl_error *err)
{
    repl__output_mark start = repl__response_begin(api, version, correlation_id, out);
    int rc = repl__encode_output(api->response, repl__api_format(api, version), response, out, err);
    return repl__frame_end(out, start, rc, err);
}
