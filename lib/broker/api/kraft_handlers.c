#include "broker/api/handlers.h"
#include "broker/kraft.h"

const repl__handler *const repl__broker_handlers[] = {
    &repl__describe_cluster_handler,  &repl__describe_configs_handler,
    &repl__write_markers_handler,     &repl__describe_log_dirs_handler,
    &repl__alter_log_dirs_handler,    &repl__list_groups_handler,
    &repl__list_transactions_handler, NULL,
};
