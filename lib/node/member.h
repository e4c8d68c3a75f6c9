/* The broker under a controller, which every mode but the hosted one is. It registers, applies each
 * image that its loader publishes, and asks to be unfenced. The modes differ in what feeds the
 * loader. Until an image has given a log its topic's settings, nothing in it expires. */
#ifndef REPL_NODE_MEMBER_H
#define REPL_NODE_MEMBER_H

#include "node/node.h"

typedef struct repl__member repl__member;

/* All but state_changed may be NULL. A failure stops the node. */
typedef struct repl__member_hooks {
    int (*check_image)(repl__member *self, const repl_meta_image *image, repl_error *err);
    int (*image_applied)(repl__member *self, repl_error *err);
    /* The state of its lifecycle has changed. */
    int (*state_changed)(repl__member *self, repl__broker_state state, repl_error *err);
    /* The log of the node's own controller has changed. */
    int (*log_changed)(repl__member *self, repl_error *err);
    /* May change what the broker is about to register with. */
    void (*registering)(repl__member *self, repl__lifecycle_options *options);
} repl__member_hooks;

/* Put it first in the mode's state. */
struct repl__member {
    repl__mode base;
    const repl__member_hooks *hooks;
    repl_meta_loader *loader;
    bool has_publisher;
    bool keeps_copy; /* The lifecycle has a copy of the metadata log on disk. */
};

/* For a mode's create. */
void repl__member_init(repl__member *self, const repl__member_hooks *hooks);
/* flags are the loader's. */
int repl__member_new_loader(repl__member *self, uint32_t flags, repl_error *err);
/* Has the broker apply the loader's images from now on. Registration does so too. */
int repl__member_apply_images(repl__member *self, repl_error *err);
/* With the node's own controller if it has one, else with the one that the observer follows, or for
 * NULL with those that the settings name. */
int repl__member_register(repl__member *self, repl_observer *observer, repl_error *err);
/* Stops the node if that state is the end of the broker's life. */
int repl__member_halt_at_end(repl__member *self, repl__broker_state state, repl_error *err);
/* For repl__own_controller_options.changed. */
void repl__member_controller_changed(void *owner);
/* Closes the lifecycle, the node's own controller and the loader. It fits a mode's release. */
void repl__member_leave(repl__mode *base);

bool repl__node_has_partitions(const repl_node *node);

#endif
