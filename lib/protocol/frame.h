/* Requests and responses: their headers, and the length that goes before them. */
#ifndef REPL_PROTOCOL_FRAME_H
#define REPL_PROTOCOL_FRAME_H

#include "protocol/codec.h"

#define REPL__FRAME_PREFIX_BYTES 4
#define REPL__NEVER_FLEXIBLE INT16_MAX

typedef struct repl__api {
    const char *name;
    int16_t key;
    int16_t min_version, max_version;
    int16_t flexible_since;
    const repl__layout *request, *response;
} repl__api;

typedef struct repl__request_header {
    int16_t key;
    int16_t version;
    int32_t correlation_id;
    repl__span client_id;
} repl__request_header;

static inline repl__format repl__api_format(const repl__api *api, int16_t version)
{
    return (repl__format){version, version >= api->flexible_since};
}

/* REPL_EREJECTED: "API was answered with ERROR_NAME". */
int repl__refusal(const repl__api *api, int kafka_code, repl_error *err);

/* Reading. The cursor starts after the length, and is what a connection delivers. */

/* Stops before the header's tags, whose presence depends on the API. */
int repl__request_header_read(repl__cursor *in, repl__request_header *header, repl_error *err);
/* The rest. REPL_EUNSUPPORTED for a version outside the API's range. Like Kafka, it ignores bytes
 * after the body. */
int repl__request_read(const repl__api *api, int16_t version, repl__cursor *in, repl__arena *arena,
                       void *request, repl_error *err);
/* REPL_EPROTOCOL if it answers another request. */
int repl__response_read(const repl__api *api, int16_t version, int32_t correlation_id,
                        repl__cursor *in, repl__arena *arena, void *response, repl_error *err);
/* For a frame that a host passed whole: checks its length and puts the cursor after that. */
int repl__frame_open(const void *frame, size_t length, repl__cursor *in, repl_error *err);

/* Writing whole frames. Nothing is added on failure. */

int repl__request_write(const repl__api *api, const repl__request_header *header,
                        const void *request, repl_output *out, repl_error *err);
int repl__response_write(const repl__api *api, int16_t version, int32_t correlation_id,
                         const void *response, repl_output *out, repl_error *err);

/* Or in parts: begin, append the body, end. */

repl__output_mark repl__request_begin(const repl__api *api, const repl__request_header *header,
                                      repl_output *out);
repl__output_mark repl__response_begin(const repl__api *api, int16_t version,
                                       int32_t correlation_id, repl_output *out);
/* body_rc is the result of writing the body. On any failure the frame is taken back. */
int repl__frame_end(repl_output *out, repl__output_mark start, int body_rc, repl_error *err);

#endif
