/* CreateTopics and CreatePartitions, and the steps that an import shares with them. */
#ifndef REPL_CONTROLLER_CREATE_TOPICS_H
#define REPL_CONTROLLER_CREATE_TOPICS_H

#include "controller/decision.h"

/* Whether any topic could have the name. */
int repl__check_creatable_name(repl__decision *decision, repl__span name);
/* Writes a topic with no partitions, and checks and writes each of its settings. */
int repl__write_topic(repl__decision *decision, repl__span name, const repl_uuid *id,
                      const repl__creatable_config *configs, size_t config_count);

#endif
