#include "node/broker.h"

const repl__handler *const repl__broker_handlers[] = {
    &repl__describe_cluster_handler,
    NULL,
};
