/* A node that is broker and controller, with id 1. */
#ifndef TEST_UNIT_NODE_COMBINED_H
#define TEST_UNIT_NODE_COMBINED_H

#include "protocol/registration.h"
#include "rig.h"

#define FOLDER DIR "/__cluster_metadata-0"
#define SNAPSHOT_BYTES "metadata.log.max.record.bytes.between.snapshots"
#define NO_ANSWER (-2)

/* Returns the fault that kept it from running. It forms a dynamic quorum unless the test has set
 * controller.quorum.voters. */
int combined_start(site *s);
uint32_t combined_state(const site *s);
/* A peer on the controller's listener. */
guest *combined_peer(site *s);

/* These give the wire error, or NO_ANSWER. setting may be NULL. */
int combined_create(guest *g, const char *topic, const char *setting, const char *value);
int combined_created(guest *g);
int combined_delete(guest *g, const char *topic);
/* It borrows from the guest. */
repl__quorum_response_partition combined_quorum(guest *g);

#endif
