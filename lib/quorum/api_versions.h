/* ApiVersions, as brokers and controllers both answer it. */
#ifndef REPL_QUORUM_API_VERSIONS_H
#define REPL_QUORUM_API_VERSIONS_H

#include <librepl/meta_image.h>

#include "server/request.h"

/* Lists what the request's listener serves, and the image's feature levels if it is not NULL. */
int repl__api_versions_answer(repl__request *request, int32_t node_id, const char *cluster_id,
                              const repl_meta_image *image, repl_error *err);

#endif
