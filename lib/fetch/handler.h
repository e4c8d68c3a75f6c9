/* The session handler for callers that have a repl__client, which does the framing. */
#ifndef REPL_FETCH_HANDLER_H
#define REPL_FETCH_HANDLER_H

#include <librepl/fetch_handler.h>

#include "protocol/fetch.h"

/* From a call's write function: appends the request's body. The round's correlation_id and
 * client_id are not used. */
int repl__fetch_handler_write(repl_fetch_handler *handler, const repl_fetch_handler_round *round,
                              repl_output *output, repl_error *err);
/* From its done function; on a failed call use repl_fetch_handler_abandon instead. The response is
 * borrowed, not copied, so take the results before returning. */
int repl__fetch_handler_accept(repl_fetch_handler *handler, const repl__fetch_response *response,
                               repl_error *err);
/* From Fetch version 18, requests then name the last watermark seen, which asks the server to end
 * its wait when it has a higher one (KIP-1166). */
void repl__fetch_handler_await_commits(repl_fetch_handler *handler);
/* How many partitions are wanted. */
size_t repl__fetch_handler_count(const repl_fetch_handler *handler);

#endif
