/* Folders that a standalone node must not adopt, though its metadata lacks their topic. They are
 * set aside and not deleted, since someone may have put them back on purpose. */
#ifndef REPL_NODE_REMNANTS_H
#define REPL_NODE_REMNANTS_H

#include "broker/broker.h"

/* Those whose deletion is in the metadata log, which a crash can leave. image is what the log
 * holds. It reads the log, within the call, only if some folder is unknown. */
int repl__set_deleted_aside(const repl__broker *broker, const repl_meta_image *image,
                            repl_log *metadata_log, repl_error *err);
/* All that the image lacks. */
int repl__set_unknown_aside(const repl__broker *broker, const repl_meta_image *image,
                            repl_error *err);

#endif
