/* Changing the settings of topics, brokers, groups and client metrics. */
#ifndef REPL_CONTROLLER_CONFIGS_H
#define REPL_CONTROLLER_CONFIGS_H

#include "controller/decision.h"

/* Checks and writes one value, or with null its removal. */
int repl__set_config(repl__decision *decision, const repl__config_record *config);
/* By its own setting. What a node does by default is the node's concern. */
bool repl__topic_is_tiered(const repl__decision *decision, repl__span topic);
/* Whether a topic's settings, as they are in the working state, make sense together. */
int repl__check_topic_configs(repl__decision *decision, repl__span topic, bool was_tiered);
/* Eligibility rests on every broker having the controller's min.insync.replicas. So this gives the
 * cluster a default, if it has none, and removes the values of single brokers. */
void repl__prepare_for_elr(repl__decision *decision);
/* Empties the lists, except those that a partition with an empty ISR depends on. */
void repl__drop_elr(repl__decision *decision);

#endif
