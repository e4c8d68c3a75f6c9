/* ApiVersions: what the listener serves, and the cluster's feature levels. */
#include "quorum/api_versions.h"
#include "broker/api/handlers.h"

static int serve_api_versions(repl__request *request, repl_error *err)
{
    const repl__broker *broker = repl__broker_of(request);
    return repl__api_versions_answer(request, broker->id, broker->cluster_id, broker->image, err);
}

const repl__handler repl__api_versions_handler = {
    .api = &repl__api_versions_api,
    .start = serve_api_versions,
};
