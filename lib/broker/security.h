/* A broker's part in security: it checks the settings, and owns its server's repl__security. */
#ifndef REPL_BROKER_SECURITY_H
#define REPL_BROKER_SECURITY_H

#include "broker/broker.h"

/* Refuses settings that ask for more than would be enforced. */
int repl__broker_security_open(repl__broker *broker, repl_error *err);
/* Fails if the image has ACLs that nothing would enforce. */
int repl__broker_check_acls(repl__broker *broker, const repl_meta_image *image, repl_error *err);
/* Call it before the broker applies that image. */
int repl__broker_security_apply(repl__broker *broker, const repl_meta_image *image,
                                repl_error *err);
/* It may be repeated. */
void repl__broker_security_close(repl__broker *broker);

#endif
