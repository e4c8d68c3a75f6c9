/* Which parts of a cluster's metadata replctl hides. */
#ifndef EXAMPLES_REPLCTL_SECRETS_H
#define EXAMPLES_REPLCTL_SECRETS_H

#include <librepl/meta.h>
#include <librepl/record.h>
#include <stdbool.h>

#define HIDDEN_TEXT "[hidden]"

/* True unless the setting is one of Kafka's own that holds no secret. */
bool is_secret_setting(int32_t resource_type, const char *name);
bool is_secret_field(const repl_meta_record *record, const repl_meta_value *field);
/* For a record of any log, since a copy of a metadata log can have any name. With in_metadata_log,
 * one that cannot be decoded counts as secret. */
bool is_secret_record(repl_engine *engine, const repl_record *stored, bool in_metadata_log);

#endif
