/* The engine's settings, from calls and from properties files. */
#include "base/engine.h"
#include "base/text.h"

#define PROPERTIES_MOST_BYTES (16 << 20)

typedef struct properties_file {
    repl_engine *engine;
    const char *path;
} properties_file;

const char *repl__setting_text(const repl_engine *engine, repl__setting_id id)
{
    return repl__settings_text(&engine->settings, id);
}

int repl_engine_set(repl_engine *engine, const char *name, const char *value, repl_error *err)
{
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    rc = repl__settings_set(&engine->settings, &engine->env.mem, name, value, err);
    engine->settings_version += !rc;
    return repl__leave(engine, rc);
}

int repl_engine_get(const repl_engine *engine, const char *name, char *value, size_t capacity,
                    repl_error *err)
{
    if (!engine)
        return repl__fail(err, REPL_EINVAL, "the engine is NULL");
    return repl__settings_format(&engine->settings, NULL, name, value, capacity, err);
}

static int apply_property(void *context, const char *key, const char *value, int line,
                          repl_error *err)
{
    const properties_file *file = context;
    repl_error cause = REPL__ERROR_INIT;
    int rc = repl_engine_set(file->engine, key, value, &cause);
    if (rc == REPL_ENOTFOUND) {
        repl__say(file->engine, REPL_LEVEL_WARNING, "%s: line %d is ignored: %s", file->path, line,
                  cause.message);
        return 0;
    }
    if (!rc)
        return 0;
    repl__error_prefix(&cause, "line %d", line);
    return repl__error_copy(err, &cause);
}

int repl_engine_load_properties(repl_engine *engine, const char *path, repl_error *err)
{
    if (!path)
        return repl__fail(err, REPL_EINVAL, "the path is NULL");
    int rc = repl__enter(engine, err);
    if (rc)
        return rc;
    repl__buffer text = repl__buffer_on(&engine->env.mem);
    rc = repl__fs_read_text(&engine->env, path, PROPERTIES_MOST_BYTES, &text, err);
    if (!rc) {
        properties_file file = {engine, path};
        rc = repl__properties_parse(text.mem, (repl__span){(const char *)text.data, text.length},
                                    apply_property, &file, err);
        if (rc)
            repl__error_locate(err, path, -1, -1);
    }
    repl__buffer_release(&text);
    return repl__leave(engine, rc);
}
