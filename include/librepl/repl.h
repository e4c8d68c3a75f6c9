/* librepl: Apache Kafka's storage and replication engine. See librepl(7). */
#ifndef LIBREPL_REPL_H
#define LIBREPL_REPL_H

#include <librepl/env.h>
#include <librepl/store.h>

#endif
