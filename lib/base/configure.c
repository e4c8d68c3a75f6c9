/* The engine's settings, from calls. */
#include "base/engine.h"
#include "base/listener_settings.h"

const char *repl__setting_text(const repl_engine *engine, repl__setting_id id)
{
    return repl__settings_text(&engine->settings, id);
}

int repl_engine_set(repl_engine *engine, const char *name, const char *value, repl_error *err)
{
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    rc = repl__is_listener_setting(name)
             ? repl__listener_settings_set(&engine->settings, &engine->env.mem, name, value, err)
             : repl__settings_set(&engine->settings, &engine->env.mem, name, value, err);
    engine->settings_version += !rc;
    return repl__leave(engine, rc);
}

int repl_engine_get(const repl_engine *engine, const char *name, char *value, size_t capacity,
                    repl_error *err)
{
    if (!engine)
        return repl__fail(err, REPL_EINVAL, "the engine is NULL");
    if (!repl__is_listener_setting(name))
        return repl__settings_format(&engine->settings, NULL, name, value, capacity, err);
    const char *text = repl__listener_settings_find(&engine->settings, name);
    if (!text)
        return repl__fail(err, REPL_ENOTFOUND, "%.200s is not set", name);
    size_t bytes = strlen(text) + 1;
    if (!value || bytes > capacity)
        return repl__fail(err, REPL_ELIMIT, "the value of %s needs %zu bytes", name, bytes);
    memcpy(value, text, bytes);
    return 0;
}
