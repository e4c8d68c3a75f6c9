/* librepl: Apache Kafka's storage and replication engine. See librepl(7). */
#ifndef LIBREPL_REPL_H
#define LIBREPL_REPL_H

#include <librepl/admin.h>
#include <librepl/conn.h>
#include <librepl/dump.h>
#include <librepl/env.h>
#include <librepl/fetch.h>
#include <librepl/fetch_handler.h>
#include <librepl/log.h>
#include <librepl/log_reader.h>
#include <librepl/meta.h>
#include <librepl/node.h>
#include <librepl/node_commit.h>
#include <librepl/quorum.h>
#include <librepl/reader.h>
#include <librepl/record.h>
#include <librepl/restore.h>
#include <librepl/store.h>
#include <librepl/tier.h>
#include <librepl/verify.h>

#endif
