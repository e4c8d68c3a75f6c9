/* Keeps the controller's record of where each replica lies true. A controller elects only a replica
 * whose recorded directory is online, so this is also how a broker gives up a partition that has
 * gone offline, and takes it back. A standalone node has no one to hand it to, and reports nothing.
 */
#ifndef REPL_BROKER_DIR_REPORTS_H
#define REPL_BROKER_DIR_REPORTS_H

#include "broker/broker.h"

/* Call it when the partition has settled, or its log has gone offline. */
void repl__partition_report_directory(repl__partition *partition);
/* Call it with each image. It reports what had to wait for a registration or a metadata.version. */
void repl__broker_report_directories(repl__broker *broker);
/* Whether the image has that broker's replica in a directory that is offline. */
bool repl__partition_is_lost_on(const repl__partition *partition, int32_t id);

#endif
