/* The broker under a controller that no other node shares in: a standalone leader's or a mirror's.
 * A start goes: repl.node, meta.properties, the metadata log, an import of what the directory
 * holds, registration, and the topics that the host has added meanwhile. */
#ifndef REPL_NODE_LONE_H
#define REPL_NODE_LONE_H

#include "node/member.h"

/* Put it first in the mode's state. */
typedef struct repl__lone {
    repl__member member;
    void (*imported)(repl__mode *base); /* The imports have been applied. May be NULL. */
    /* Private. */
    repl__node_file node_file;  /* As it should be. */
    repl_meta_image *inherited; /* From the leader that it followed, or NULL. */
    repl_meta_image *kafkas;    /* From the cluster that it takes over, or NULL. */
    repl__link imports;
    repl__creatable_config retention;
    repl__import defaults;
    bool is_foreign; /* librepl had not formatted the directory. */
    bool has_joined, is_active;
} repl__lone;

/* The flags of repl.node that say where the node keeps a metadata log of its own. It blocks. */
uint8_t repl__own_log_flags(const repl_node *node, const char *dir, const repl_identity *identity);
int repl__own_log_folder(char *path, const char *dir, uint8_t flags, repl_error *err);

/* For a mode's create. */
void repl__lone_init(repl__lone *self, repl__node_file_kind kind, const char *dir,
                     const repl_identity *identity);
/* For repl__mode_ops. */
int repl__lone_start(repl__mode *base, repl_error *err);
int repl__lone_node_file_saved(repl__mode *base, repl_error *err);
void repl__lone_release(repl__mode *base);

/* Has the controller create what is missing of the topic. id may be NULL. */
int repl__lone_add_topic(repl__lone *self, repl__span name, const repl_uuid *id, int32_t partitions,
                         repl_error *err);
/* The same, in place of a topic with that name and another id. */
int repl__lone_replace_topic(repl__lone *self, repl__span name, const repl_uuid *id,
                             int32_t partitions, repl_error *err);
static inline bool repl__lone_is_importing(const repl__lone *self)
{
    return !repl__list_empty(&self->imports);
}
/* Starts writing it to repl.node, unless that has it already or is being written. */
int repl__lone_set_source_cluster(repl__lone *self, repl__span cluster_id, repl_error *err);

#endif
