/* The engine's life, and its plain services: clocks, random numbers and messages. */
#include "base/engine.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/posix.h"
#include "base/table.h"

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)
#define MESSAGE_BYTES 1024

const char *repl_version(void)
{
    return VERSION_TEXT(REPL_VERSION_MAJOR, REPL_VERSION_MINOR, REPL_VERSION_PATCH);
}

static bool is_complete(const repl_fs *fs)
{
    return fs->open_file && fs->close_file && fs->read_at && fs->write_at && fs->file_length &&
           fs->truncate_file && fs->sync_file && fs->lock_file && fs->stat_path &&
           fs->set_modified && fs->rename_path && fs->remove_path && fs->make_dir && fs->list_dir &&
           fs->sync_dir;
}

static int take_services(const repl_env *given, repl_env *host, repl__env *env, repl_error *err)
{
    int rc =
        repl__struct_in(host, sizeof *host, given, offsetof(repl_env, crypto), "repl_env", err);
    if (!rc)
        rc = repl__struct_in(&env->mem, sizeof env->mem,
                             host->allocator ? host->allocator : repl__posix_allocator(),
                             sizeof env->mem, "repl_allocator", err);
    if (!rc)
        rc = repl__struct_in(&env->fs, sizeof env->fs, host->fs ? host->fs : repl_fs_posix(),
                             sizeof env->fs, "repl_fs", err);
    if (rc)
        return rc;
    if ((host->flags & ~(uint32_t)REPL_ENV_HOST_JOBS) || env->mem.flags || env->fs.flags)
        return repl__fail(err, REPL_EINVAL, "repl_env or one of its tables has an unknown flag");
    if (!env->mem.resize || !env->mem.release)
        return repl__fail(err, REPL_EINVAL, "repl_allocator needs both resize and release");
    if (!is_complete(&env->fs))
        return repl__fail(err, REPL_EINVAL, "repl_fs lacks a required hook");
    if (!host->monotonic_ms)
        host->monotonic_ms = repl__posix_monotonic_ms;
    if (!host->wall_ms)
        host->wall_ms = repl__posix_wall_ms;
    return 0;
}

static int take_sasl_hooks(const repl_env *host, repl_crypto *crypto, repl_oauth *oauth,
                           repl_error *err)
{
    int rc =
        repl__struct_in(crypto, sizeof *crypto, host->crypto, sizeof *crypto, "repl_crypto", err);
    if (rc ||
        (rc = repl__struct_in(oauth, sizeof *oauth, host->oauth, sizeof *oauth, "repl_oauth", err)))
        return rc;
    if (crypto->flags || oauth->flags)
        return repl__fail(err, REPL_EINVAL, "repl_env or one of its tables has an unknown flag");
    if (host->crypto && !(crypto->random_bytes && crypto->hash && crypto->hmac && crypto->pbkdf2))
        return repl__fail(err, REPL_EINVAL, "repl_crypto lacks a required hook");
    return 0;
}

int repl_engine_new(const repl_env *env, repl_engine **out, repl_error *err)
{
    if (!out)
        return repl__fail(err, REPL_EINVAL, "out is NULL");
    *out = NULL;
    repl_env host;
    repl__env services;
    repl_crypto crypto;
    repl_oauth oauth;
    int rc = take_services(env, &host, &services, err);
    if (rc || (rc = take_sasl_hooks(&host, &crypto, &oauth, err)))
        return rc;
    repl_engine *engine = repl__calloc(&services.mem, 1, sizeof *engine);
    if (!engine)
        return repl__fail_memory(err);

    engine->env = services;
    engine->host = host;
    engine->crypto = crypto;
    engine->oauth = oauth;
    engine->host_jobs = host.flags & REPL_ENV_HOST_JOBS;
    engine->random_key = host.random_seed ? host.random_seed : repl__posix_seed();
    engine->hash_seed = repl__random(engine);
    engine->scratch = repl__buffer_on(&engine->env.mem);
    repl__settings_init(&engine->settings);
    repl__list_init(&engine->compactions);
    repl__list_init(&engine->claims);
    repl__list_init(&engine->farewells);
    repl__jobs_init(engine);
    repl__list_init(&engine->yielded);
    repl__list_init(&engine->tasks);
    repl__list_init(&engine->events);
    repl__file_cache_init(engine);
    *out = engine;
    return 0;
}

void repl_engine_free(repl_engine *engine)
{
    if (!engine || repl__enter(engine, NULL))
        return;
    /* Handles that are closing still have jobs to run, and no host is left to take them. */
    engine->host_jobs = false;
    engine->freed = true;
    REPL__LIST_EACH (link, &engine->farewells)
        repl__task_post(engine, REPL__OWNER(link, repl__task, link));
    repl__leave(engine, 0);
}

void *repl__handle_new(repl_engine *engine, size_t bytes)
{
    void *handle = repl__calloc(&engine->env.mem, 1, bytes);
    engine->handle_count += handle != NULL;
    return handle;
}

void repl__handle_free(repl_engine *engine, void *handle)
{
    if (!handle)
        return;
    repl__free(&engine->env.mem, handle);
    engine->handle_count--;
    repl__engine_end_if_unused(engine);
}

void repl__engine_end_if_unused(repl_engine *engine)
{
    if (!engine->freed || engine->depth || engine->handle_count || engine->jobs_out)
        return;
    repl_allocator mem = engine->env.mem;
    if (engine->release_codecs)
        engine->release_codecs(engine);
    repl__buffer_release(&engine->scratch);
    repl__settings_release(&engine->settings, &mem);
    repl__free(&mem, engine);
}

int64_t repl__now_ms(const repl_engine *engine)
{
    return engine->host.monotonic_ms(engine->host.user);
}

int64_t repl__wall_ms(const repl_engine *engine)
{
    return engine->host.wall_ms(engine->host.user);
}

uint64_t repl__random(repl_engine *engine)
{
    return repl__hash_number(engine->random_key, ++engine->random_count);
}

void repl__random_uuid(repl_engine *engine, repl_uuid *id)
{
    char text[REPL_UUID_TEXT_SIZE];
    do {
        repl__store_i64(id->bytes, (int64_t)repl__random(engine));
        repl__store_i64(id->bytes + 8, (int64_t)repl__random(engine));
        id->bytes[6] = (uint8_t)(0x40 | (id->bytes[6] & 0x0f)); /* Version 4: never reserved. */
        id->bytes[8] = (uint8_t)(0x80 | (id->bytes[8] & 0x3f));
        repl_uuid_format(id, text);
    } while (text[0] == '-');
}

static bool is_control(const unsigned char *text)
{
    return text[0] < 0x20 || text[0] == 0x7f || (text[0] == 0xc2 && (text[1] & 0xe0) == 0x80);
}

void repl__say(repl_engine *engine, int level, const char *format, ...)
{
    if (!engine->host.message)
        return;
    char raw[MESSAGE_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(raw, sizeof raw, format, args);
    va_end(args);

    char text[4 * MESSAGE_BYTES];
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)raw; *at; at++) {
        if (!is_control(at)) {
            text[length++] = (char)*at;
            continue;
        }
        at += *at == 0xc2;
        length += (size_t)snprintf(text + length, sizeof text - length, "\\x%02x", *at);
    }
    text[length] = '\0';
    repl__callback_begin(engine);
    engine->host.message(engine->host.user, level, text);
    repl__callback_end(engine);
}
