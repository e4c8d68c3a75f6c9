/* Finds out who wrote the prefix, and claims it before the first write.
 *
 * librepl's data keys look like Aiven's, and its owner is recorded before any of them is written.
 * So the data is looked at first and librepl's own keys second: no race makes it look foreign.
 *
 * An empty prefix is claimed only on first use. Once it has had an owner, an empty one is a disk
 * that is not mounted or the wrong bucket, and what is copied there would be lost.
 *
 * A mirror that starts takes the prefix over from an earlier mirror of the same cluster. One that
 * has owned it and lost it does not take it back, so two cannot fight over it. */
#include <stdio.h>

#include "log/checkpoint.h"
#include "tier/state.h"

#define OWNER_MOST_BYTES 1024
#define LAYOUT_LINE "version: 1"
#define OWNER_LABEL "owner: "
#define SOURCE_LABEL "source: "

enum {
    FIND_DATA,
    FIND_OWN_KEYS,
    READ_OWNER,
    FIND_REMAINS,
    WRITE_OWNER,
    CONFIRM_OWNER
};

int repl__owner_check(const char *owner, repl_error *err)
{
    size_t length = strlen(owner);
    bool plain = length > 0 && length < REPL__OWNER_BYTES;
    for (size_t i = 0; plain && i < length; i++)
        plain = owner[i] > ' ' && owner[i] <= '~';
    if (plain)
        return 0;
    return repl__fail(err, REPL_EINVAL, "a tier's owner is 1 to %d visible ASCII characters",
                      REPL__OWNER_BYTES - 1);
}

static bool is_foreign(const repl__access *access)
{
    return access->settled && access->found.layout != REPL_TIER_LAYOUT_LIBREPL;
}

bool repl__access_is_claimed(const repl_tier *tier)
{
    return *tier->owner && strcmp(tier->owner, tier->access.recorded_owner) == 0;
}

static bool may_succeed(const repl_tier *tier)
{
    return *tier->source && !tier->access.has_owned &&
           strcmp(tier->source, tier->access.recorded_source) == 0;
}

/* Release 1.0 recorded no source. */
static bool lacks_source(const repl_tier *tier)
{
    return repl__access_is_claimed(tier) && *tier->source && !*tier->access.recorded_source &&
           !tier->access.has_rewritten;
}

static bool may_never_write(const repl_tier *tier)
{
    return tier->flags & REPL_TIER_READ_ONLY || repl__setting(tier->engine, REPL__TIER_READ_ONLY);
}

bool repl__access_read_only(const repl_tier *tier)
{
    return may_never_write(tier) || is_foreign(&tier->access);
}

bool repl__access_was_used(const repl_tier *tier)
{
    REPL__LIST_EACH (link, &tier->logs) {
        const repl_log *log = REPL__OWNER(link, repl_tier_log, link)->log;
        if (log && (repl__log_tier_marks(log)->tier_seen ||
                    repl__log_offsets_of(log)->start < repl__log_offsets_of(log)->local_start))
            return true;
    }
    return tier->access.owner_seen;
}

static int note_data_key(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)length, (void)err;
    repl__place place;
    if (!repl__key_place(key, &place))
        return 0;
    ((repl__access *)context)->found = place;
    return REPL_EEND;
}

static int note_own_key(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)key, (void)length, (void)err;
    ((repl__access *)context)->found.layout = REPL_TIER_LAYOUT_LIBREPL;
    return REPL_EEND;
}

static int note_remains(void *context, const char *key, uint64_t length, repl_error *err)
{
    (void)key, (void)length, (void)err;
    ((repl__access *)context)->has_remains = true;
    return REPL_EEND;
}

static bool take_field(repl__span *text, const char *label, char *value)
{
    repl__span line = {0};
    size_t label_length = strlen(label);
    if (!repl__next_line(text, &line) || line.length <= label_length ||
        line.length - label_length >= REPL__OWNER_BYTES ||
        memcmp(line.data, label, label_length) != 0)
        return false;
    memcpy(value, line.data + label_length, line.length - label_length);
    value[line.length - label_length] = '\0';
    return true;
}

static int parse_owner(repl__span text, repl__access *access, repl_error *err)
{
    repl__span version = {0};
    if (repl__next_line(&text, &version) && version.length > 9 &&
        memcmp(version.data, LAYOUT_LINE, 9) == 0 && !repl__span_is(version, LAYOUT_LINE))
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "\"" REPL__OWNER_KEY "\" in the tier names a layout that is newer than "
                          "this library");
    if (!repl__span_is(version, LAYOUT_LINE) ||
        !take_field(&text, OWNER_LABEL, access->recorded_owner))
        return repl__fail(err, REPL_ECORRUPT, "\"" REPL__OWNER_KEY "\" in the tier is damaged");
    if (!take_field(&text, SOURCE_LABEL, access->recorded_source))
        access->recorded_source[0] = '\0';
    return 0;
}

static int read_owner(repl_tier *tier, repl_error *err)
{
    repl__access *access = &tier->access;
    repl__buffer text = repl__buffer_on(repl__tier_memory(tier));
    int rc = repl__call_get_some(&access->call, REPL__OWNER_KEY, 0, OWNER_MOST_BYTES, &text, err);
    if (rc == REPL_ENOTFOUND && access->step == READ_OWNER) {
        access->recorded_owner[0] = access->recorded_source[0] = '\0';
        return 0;
    }
    if (!rc)
        rc = parse_owner(repl__text_of(&text), access, err);
    if (!rc) {
        access->found.layout = REPL_TIER_LAYOUT_LIBREPL;
        access->owner_seen = tier->directory.in_use = true;
        access->has_owned |= repl__access_is_claimed(tier);
    }
    repl__buffer_release(&text);
    return rc;
}

static int write_owner(repl_tier *tier, repl_error *err)
{
    repl__access *access = &tier->access;
    repl__buffer text = repl__buffer_on(repl__tier_memory(tier));
    if (!repl__call_busy(&access->call)) {
        repl__put_format(&text, LAYOUT_LINE "\n" OWNER_LABEL "%s\n", tier->owner);
        if (*tier->source)
            repl__put_format(&text, SOURCE_LABEL "%s\n", tier->source);
        if (*access->recorded_owner && !repl__access_is_claimed(tier))
            repl__say(tier->engine, REPL_LEVEL_WARNING,
                      "taking the tier over from %s, an earlier mirror of the same cluster",
                      access->recorded_owner);
    }
    int rc = repl__call_put(&access->call, REPL__OWNER_KEY, &text,
                            *access->recorded_owner ? 0 : REPL_TIER_PUT_IF_ABSENT, err);
    if (rc == REPL_EAGAIN)
        return rc;
    /* A store that never overwrites an object is still this owner's. */
    access->has_rewritten |= (!rc || rc == REPL_EIO) && repl__access_is_claimed(tier);
    return rc == REPL_EEXIST || repl__access_is_claimed(tier) ? 0 : rc;
}

/* A prefix that is being handed over has lost its owner, and nothing else. */
static int find_remains(repl_tier *tier, repl_error *err)
{
    repl__access *access = &tier->access;
    if (!repl__call_busy(&access->call)) {
        access->settled = access->found.layout != 0;
        if (!access->wants_claim || is_foreign(access))
            return REPL_EEND;
        if (*access->recorded_owner)
            return may_succeed(tier) || lacks_source(tier) ? 0 : REPL_EEND;
        if (!repl__access_was_used(tier))
            return 0;
        access->has_remains = false;
    }
    int rc = repl__call_list(&access->call, REPL__OWN_PREFIX, "", note_remains, access, err);
    if (rc || access->has_remains)
        return rc;
    return repl__fail(
        err, REPL_ECORRUPT,
        "the tier is empty, but was in use before: is it mounted, and is it the right "
        "bucket and prefix? To begin anew there, create an object \"" REPL__OWN_PREFIX "new\"");
}

/* REPL_EEND when there is no more to do. */
static int take_step(repl_tier *tier, repl_error *err)
{
    repl__access *access = &tier->access;
    switch (access->step) {
    case FIND_DATA:
        return access->settled ? 0
                               : repl__call_list(&access->call, "", "", note_data_key, access, err);
    case FIND_OWN_KEYS:
        if (access->settled || !access->found.layout)
            return 0;
        return repl__call_list(&access->call, REPL__OWN_PREFIX, "", note_own_key, access, err);
    case READ_OWNER:
        return read_owner(tier, err);
    case FIND_REMAINS:
        return find_remains(tier, err);
    case WRITE_OWNER:
        return write_owner(tier, err);
    case CONFIRM_OWNER:
        return read_owner(tier, err);
    default:
        /* If the store has kept the old owner, trying again would not help. */
        access->settled = access->has_owned = true;
        return REPL_EEND;
    }
}

static void look(repl__task *task)
{
    repl_tier *tier = REPL__OWNER(task, repl_tier, access.task);
    repl__access *access = &tier->access;
    repl_error error = REPL__ERROR_INIT;
    int rc;
    while (!(rc = take_step(tier, &error)))
        access->step++;
    if (rc == REPL_EAGAIN)
        return;
    access->error = rc == REPL_EEND ? REPL__ERROR_INIT : error;
    if (!access->settled)
        access->found.layout = 0;
    access->step = FIND_DATA;
    access->wants_claim = false;
    repl__waits_answer(tier->engine, &access->waits);
}

static int wait_for_look(repl_tier *tier, repl__wait *wait)
{
    repl__list_append(&tier->access.waits, &wait->link);
    if (!repl__call_busy(&tier->access.call))
        repl__task_post(tier->engine, &tier->access.task);
    return REPL_EAGAIN;
}

int repl__access_check_owner(const repl_tier *tier, repl_error *err)
{
    const char *recorded = tier->access.recorded_owner;
    if (!*recorded || !*tier->owner || repl__access_is_claimed(tier) || may_never_write(tier) ||
        may_succeed(tier))
        return 0;
    return repl__fail(err, REPL_ELOCKED,
                      "the tier belongs to %s, not to %s: use another prefix, or once that owner "
                      "is gone for good, delete its object \"" REPL__OWNER_KEY "\"",
                      recorded, tier->owner);
}

int repl__access_read(repl_tier *tier, repl__wait *wait, repl__place *place, repl_error *err)
{
    repl__access *access = &tier->access;
    bool answered = repl__wait_take(wait);
    /* A refusal is not final, since the owner's record may be removed. */
    if (!answered && (!access->settled || repl__access_check_owner(tier, NULL)))
        return wait_for_look(tier, wait);
    repl__wait_cancel(wait);
    if (!access->settled && access->error.code)
        return repl__error_copy(err, &access->error);
    place->layout = access->settled ? access->found.layout : REPL_TIER_LAYOUT_LIBREPL;
    place->nested = access->found.nested;
    return 0;
}

int repl__access_write(repl_tier *tier, repl__wait *wait, repl_error *err)
{
    repl__access *access = &tier->access;
    bool answered = repl__wait_take(wait);
    if (repl__access_read_only(tier))
        return repl__fail(err, REPL_EUNSUPPORTED, "the tier is read only%s",
                          is_foreign(access) ? ", because Kafka wrote it" : "");
    if (!*tier->owner)
        return repl__fail(err, REPL_EMISUSE, "the tier was opened with no owner");
    if (answered && access->error.code)
        return repl__error_copy(err, &access->error);
    if (answered && *access->recorded_owner && !may_succeed(tier))
        return repl__access_check_owner(tier, err);
    access->wants_claim = true;
    return wait_for_look(tier, wait);
}

int repl__access_delete(repl_tier *tier, repl__wait *wait, repl_error *err)
{
    if (!tier->access.settled && !repl__access_was_used(tier)) {
        repl__place place;
        int rc = repl__access_read(tier, wait, &place, err);
        if (rc || !tier->access.settled)
            return rc ? rc : REPL_EEND;
    }
    /* A handle with no owner of its own may purge whatever prefix it is given. */
    if (!*tier->owner && !repl__access_read_only(tier))
        return 0;
    return repl__access_write(tier, wait, err);
}

void repl__access_init(repl_tier *tier)
{
    repl__access *access = &tier->access;
    access->task.run = look;
    access->call = repl__call_on(&tier->scheduler, REPL__LANE_CATALOG, &access->task);
    access->error = REPL__ERROR_INIT;
    repl__list_init(&access->waits);
}

void repl__access_release(repl_tier *tier)
{
    repl__call_reset(&tier->access.call);
    repl__task_cancel(&tier->access.task);
}
