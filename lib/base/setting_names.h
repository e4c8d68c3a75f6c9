/* Finds the security setting that a line of a file was meant to give, where the line does not give
 * it: its name is mistyped, or has run into other text. Here listeners and repl.peers count as
 * security settings too. The names returned are the table's, so a message may show them. */
#ifndef REPL_BASE_SETTING_NAMES_H
#define REPL_BASE_SETTING_NAMES_H

#include "base/text.h"

/* Whether an unknown name is about security, whatever its case, punctuation and slips of the
 * finger. Sets *meant to the setting that it is close to, or NULL. Another component's setting,
 * such as zookeeper.ssl.protocol, is not about security. */
bool repl__resembles_security_setting(const char *name, const char **meant);

/* The setting that is assigned somewhere within the value of `key`, or NULL. Within a security
 * setting's value any setting counts, and elsewhere only security settings do. */
const char *repl__setting_in_value(const char *key, const char *value);
/* The security setting that is assigned in a comment straight after a letter or digit, or NULL.
 * One that was commented out on purpose has a #, a blank or a prefix before it. */
const char *repl__setting_joined_to_comment(repl__span comment);

/* Whether an unknown name may be, or end in, a password or a line of a key: that is what a line
 * gives that lacks its = or follows a missing backslash. */
bool repl__name_may_hold_secret(const char *name, const char *value);

#endif
