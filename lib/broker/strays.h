/* A log is deleted only when a change of the metadata says so. One that the first image does not
 * account for is a stray: it is set aside, since nothing says that anyone wanted it gone. */
#ifndef REPL_BROKER_STRAYS_H
#define REPL_BROKER_STRAYS_H

#include "broker/broker.h"

/* Also one of two copies of a partition. It fails if nothing says which of them is the replica. */
int repl__broker_set_strays_aside(const repl__broker *broker, repl_error *err);
/* Whether it has a log that the image does not give it. */
bool repl__broker_has_strays(const repl__broker *broker, const repl_meta_image *image);
/* Deletes the logs that `before` gives to the broker and its first image does not. Call it before
 * that is applied, and only if replayed records lead from the one to the other. */
int repl__broker_delete_taken(const repl__broker *broker, const repl_meta_image *before,
                              const repl_meta_image *image, repl_error *err);

#endif
