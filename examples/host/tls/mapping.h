/* ssl.principal.mapping.rules: DEFAULT, or RULE:PATTERN/REPLACEMENT/[LU], with commas between. */
#ifndef HOST_TLS_MAPPING_H
#define HOST_TLS_MAPPING_H

#include "../support.h"

typedef struct repl__mapping repl__mapping;

int repl__mapping_new(const char *rules, repl__mapping **out, repl_error *err);
void repl__mapping_free(repl__mapping *self); /* Accepts NULL. */
/* The user's name by the first rule that matches the subject. The caller frees it. */
int repl__mapping_apply(const repl__mapping *self, const char *subject, char **name,
                        repl_error *err);

#endif
