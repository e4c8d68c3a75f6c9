/* Settings as administrators see them: each value with its type and where it comes from, and which
 * of a broker's settings may change while it runs. All of it reads the broker's image. */
#ifndef REPL_BROKER_CONFIGS_H
#define REPL_BROKER_CONFIGS_H

#include "broker/broker.h"
#include "controller/config_defs.h"
#include "meta/image.h"
#include "protocol/alter_configs.h"

typedef struct repl__described_config {
    const char *name;
    int type; /* A repl__config_type, or 0 if it is not known. */
    bool is_read_only;
    bool is_sensitive; /* Its values are then null. */
    repl__config_chain chain;
} repl__described_config;

/* What it is given lasts until it returns. A result other than 0 ends the walk and is its result.
 */
typedef int (*repl__config_visitor)(void *user, const repl__described_config *config);

/* Visits every setting of a resource. REPL_EREJECTED if this broker cannot describe that one. */
int repl__broker_describe_configs(const repl__broker *broker, int kind, repl__span name,
                                  repl__config_visitor visit, void *user, repl_error *err);
/* Rejects a change to a broker's settings that is not legal, or that would have no effect.
 * Kafka's code for all of that is INVALID_REQUEST. */
int repl__broker_check_alteration(const repl__broker *broker,
                                  const repl__alterable_resource *resource, repl_error *err);

#endif
