/* Settings that one listener has for itself: listener.name.LISTENER.[MECHANISM.]SETTING. Those of
 * TLS and SASL can be given so. */
#ifndef REPL_BASE_LISTENER_SETTINGS_H
#define REPL_BASE_LISTENER_SETTINGS_H

#include "base/engine.h"

/* Whether the name has that form. The setting in it need not exist. */
bool repl__is_listener_setting(const char *name);
/* Whether the name is about TLS, SASL or ACLs, so that it must never be ignored. */
bool repl__is_security_setting(const char *name);
/* Whether its value must never be shown. */
bool repl__setting_is_secret(repl__setting_id id);

/* As repl__settings_set. */
int repl__listener_settings_set(repl__settings *settings, const repl_allocator *mem,
                                const char *name, const char *value, repl_error *err);
/* The value under just that name, or NULL. */
const char *repl__listener_settings_find(const repl__settings *settings, const char *name);

/* The value for the listener and mechanism (may be NULL), else for the listener, else the plain
 * one. Case does not matter in either name. It is valid until a setting changes. */
const char *repl__listener_setting(const repl_engine *engine, const char *listener,
                                   const char *mechanism, repl__setting_id id); /* TEXT */
int64_t repl__listener_number(const repl_engine *engine, const char *listener,
                              const char *mechanism, repl__setting_id id);

#endif
