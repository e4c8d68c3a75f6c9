/* What the settings say about a node: its directory, mode, source and topics. */
#ifndef HOST_NODE_SETTINGS_H
#define HOST_NODE_SETTINGS_H

#include "support.h"

typedef struct repl__topic_choice {
    char *name;
    int32_t partitions;
} repl__topic_choice;

/* Zeroed is empty. Text is never NULL once it has been read. */
typedef struct repl__node_choices {
    char *dir, *source, *tier_url, *cluster_url, *cluster_id;
    const char **more_dirs; /* NULL, or a list that ends so. Its text is in the block of dir. */
    uint32_t mode;          /* REPL_NODE_* */
    bool is_controller;
    repl__topic_choice *topics;
    size_t topic_count;
} repl__node_choices;

/* dir may be NULL. Release the result after a failure too. */
int repl__node_choices_read(repl__node_choices *result, repl_engine *engine, const char *dir,
                            const repl_node_options *given, repl_error *err);
void repl__node_choices_release(repl__node_choices *choices);

#endif
