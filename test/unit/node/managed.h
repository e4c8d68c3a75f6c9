/* For tests of admin requests: a lone node with a controller, and short ways to ask it. */
#ifndef TEST_UNIT_NODE_MANAGED_H
#define TEST_UNIT_NODE_MANAGED_H

#include <librepl/admin.h>

#include "combined.h"
#include "protocol/alter_configs.h"
#include "protocol/describe_configs.h"

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Runs a request in process to its end, and gives its status. Name the fields after the action. */
#define MANAGE(s, ...)                                                                             \
    manage(s, &(repl_admin_request){.size = sizeof(repl_admin_request), .action = __VA_ARGS__})

/* A running node with one partition of topic "t". */
site *managed_site(rig *r);
int manage(site *s, const repl_admin_request *request);
/* The value in force. It lasts until the next call. topic may be NULL. */
const char *managed_setting(const site *s, const char *topic, const char *name);
/* Grows with each record in the metadata log. */
int64_t managed_offset(const site *s);

/* Sets one setting, or with a NULL value removes it, and gives the wire error. */
int guest_alter(guest *g, int kind, const char *resource, const char *name, const char *value);
/* With synonyms. name may be NULL for all. */
repl__describe_configs_result guest_describe(guest *g, int kind, const char *resource,
                                             const char *name);
/* Metadata for one topic, which may be created. */
repl__metadata_topic guest_use(guest *g, const char *topic);

#endif
