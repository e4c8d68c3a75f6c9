/* A broker that takes its roles and settings from the cluster's metadata. */
#ifndef REPL_BROKER_IMAGE_H
#define REPL_BROKER_IMAGE_H

#include "broker/broker.h"

/* Brings the metadata cache, the replicas and their settings from the delta's base to the image,
 * which it retains. After a failure roles may be stale, so the broker must be closed. */
int repl__broker_apply_image(repl__broker *broker, const repl_meta_image *image,
                             const repl_meta_delta *delta, repl_error *err);

/* The rest is in settings.c, and reads the image in force. */

/* Whether the cluster's metadata.version is one of Kafka 3. */
bool repl__broker_is_among_kafka_3(const repl__broker *broker);
/* What a topic's logs are given over the engine's settings. Release them even after a failure. */
int repl__broker_topic_settings(const repl__broker *broker, const char *topic,
                                repl__overrides *settings, repl_error *err);
/* Gives the partition's log its topic's settings. */
int repl__partition_configure(repl__partition *partition, repl_error *err);
/* Whether a setting that is the broker's, and no default for topics, follows the image. */
bool repl__broker_setting_is_dynamic(repl__setting_id id);
/* Puts those in force. */
void repl__broker_apply_dynamic(repl__broker *broker);
/* Whether the topic's setting of this name, a list of throttled replicas, holds this broker's. */
bool repl__partition_is_throttled(const repl__partition *partition, const char *list_name);

#endif
