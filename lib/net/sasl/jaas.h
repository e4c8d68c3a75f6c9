/* The value of sasl.jaas.config: a login module, a flag, options, and a semicolon.
 *
 *     org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="b";
 *
 * It holds passwords, so errors give a position and never quote it. */
#ifndef REPL_NET_SASL_JAAS_H
#define REPL_NET_SASL_JAAS_H

#include "base/text.h"

/* REPL_EINVAL for bad syntax, and for a module or an option that librepl could not honor. */
int repl__jaas_check(const repl_allocator *mem, repl__span text, repl_error *err);
/* Replaces value with that of the last option whose name is the prefix and then `name`. It fails
 * like the check, or with REPL_ENOTFOUND and no message. */
int repl__jaas_find(repl__span text, const char *prefix, repl__span name, repl__buffer *value,
                    repl_error *err);
/* Whether a text that passes the check has a user_NAME option. */
bool repl__jaas_has_users(const repl_allocator *mem, repl__span text);

#endif
