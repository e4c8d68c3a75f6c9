/* repld's command line and configuration file. Every flag is shorthand for a setting, but for
 * --take-over, which a file cannot ask for. */
#ifndef REPLD_CONFIG_H
#define REPLD_CONFIG_H

#include <librepl/node.h>

#include "address.h"

typedef struct topic_choice {
    char *name;
    int32_t partitions;
} topic_choice;

typedef struct listener_choice {
    endpoint listen, advertised;
    bool has_listen, has_advertised;
} listener_choice;

/* Zeroed is empty. Text is never NULL once it has been read. */
typedef struct config {
    char *dir;
    char *source;
    char *tier_url;
    char *cluster_id;
    uint32_t mode; /* REPL_NODE_* */
    bool take_over;
    bool is_controller;
    listener_choice broker, controller;
    endpoint metrics;
    bool has_metrics;
    address_set peers;
    topic_choice *topics;
    size_t topic_count;
    size_t io_threads;
    size_t connections_per_address;
} config;

/* Applies the settings to the engine and reads repld's own. The result is FLAGS_GO_ON, or an exit
 * status after help or an error has been printed. */
int config_read(config *settings, repl_engine *engine, int argc, char **argv);
void config_release(config *settings);

#endif
