/* A log is deleted only when a change of the metadata says so. One that the first image does not
 * account for is a stray: it is set aside, since nothing says that anyone wanted it gone. */
#ifndef REPL_BROKER_STRAYS_H
#define REPL_BROKER_STRAYS_H

#include "broker/broker.h"

/* Also one of two copies of a partition. It fails if nothing says which of them is the replica. */
int repl__broker_set_strays_aside(const repl__broker *broker, repl_error *err);

#endif
