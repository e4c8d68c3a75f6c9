/* A state's life, and deltas. */
#include "meta/image.h"
#include "record/control.h"

void repl__state_init(repl__meta_state *state)
{
    repl__entries_init(&state->entries);
    repl__topics_init(&state->topics);
    state->quorum = (repl__quorum_facts){0};
}

void repl__state_copy(repl__meta_state *copy, const repl__meta_state *state)
{
    *copy = *state;
    repl__entries_share(&copy->entries);
    repl__topics_share(&copy->topics);
    repl__share(copy->quorum.voters);
}

void repl__state_release(repl__meta_state *state, const repl_allocator *mem)
{
    repl__entries_release(&state->entries, mem);
    repl__topics_release(&state->topics, mem);
    repl__quorum_assign(&state->quorum, mem, &(repl__quorum_facts){0});
}

static int replay(repl__meta_state *state, const repl_allocator *mem,
                  const repl_meta_record *record, repl_error *err)
{
    switch (record->kind) {
    case REPL_META_REMOVE_TOPIC: {
        const repl_uuid *id = &((const repl__topic_record *)record->body)->topic_id;
        const repl__meta_topic *topic = repl__topics_by_id(&state->topics, id);
        if (topic &&
            repl__entries_drop_topic_configs(&state->entries, mem, repl__topic_name_of(topic)))
            return repl__fail_memory(err);
        return repl__topics_replay(&state->topics, mem, record, err);
    }
    case REPL_META_TOPIC:
    case REPL_META_PARTITION:
    case REPL_META_PARTITION_CHANGE:
    case REPL_META_CLEAR_ELR:
        return repl__topics_replay(&state->topics, mem, record, err);
    case REPL_META_BEGIN_TRANSACTION:
    case REPL_META_END_TRANSACTION:
    case REPL_META_ABORT_TRANSACTION:
        return repl__fail(err, REPL_ECORRUPT, "only a log can hold it");
    default:
        if (record->kind >= REPL_META_CONTROL)
            return repl__fail(err, REPL_EINVAL, "only a log or snapshot can hold it");
        return repl__entries_replay(&state->entries, mem, record, err);
    }
}

int repl__state_replay(repl__meta_state *state, const repl_allocator *mem,
                       const repl_meta_record *record, repl_error *err)
{
    int rc = replay(state, mem, record, err);
    if (rc)
        repl__error_prefix(err, "%s record", repl__meta_schema_of(record->kind)->name);
    return rc;
}

void repl__quorum_assign(repl__quorum_facts *facts, const repl_allocator *mem,
                         const repl__quorum_facts *source)
{
    if (facts->voters != source->voters) {
        repl__release_flat(mem, facts->voters);
        repl__share(source->voters);
    }
    *facts = *source;
}

int repl__quorum_replay(repl__quorum_facts *facts, const repl_allocator *mem, int type,
                        const repl__record *record, repl_error *err)
{
    if (type != REPL__CONTROL_KRAFT_VERSION && type != REPL__CONTROL_VOTERS)
        return 0;
    /* Both start with a version; then comes the level, or at least two counts. */
    if (record->value_length < 4)
        return repl__fail(err, REPL_ECORRUPT, "the control record of type %d is cut short", type);
    if (type == REPL__CONTROL_KRAFT_VERSION) {
        facts->kraft_version = repl__load_i16(record->value + 2);
        return 0;
    }
    repl__voters *voters = repl__alloc(mem, sizeof *voters + record->value_length);
    if (!voters)
        return repl__fail_memory(err);
    repl__shared_init(&voters->shared);
    voters->length = record->value_length;
    memcpy(voters->bytes, record->value, voters->length);
    repl__release_flat(mem, facts->voters);
    facts->voters = voters;
    return 0;
}

int repl_meta_delta_between(const repl_meta_image *base, const repl_meta_image *target,
                            repl_meta_delta **out, repl_error *err)
{
    *out = NULL;
    /* Whichever holder goes last frees the pieces that they share. */
    if (base->mem.release != target->mem.release || base->mem.user != target->mem.user)
        return repl__fail(err, REPL_EINVAL, "the two images have different allocators");
    repl_meta_delta *delta = repl__alloc(&base->mem, sizeof *delta);
    if (!delta)
        return repl__fail_memory(err);
    delta->base = repl_meta_image_retain(base);
    delta->out_of_memory = false;
    repl__state_copy(&delta->state, &target->state);
    *out = delta;
    return 0;
}

/* A snapshot need not repeat the metadata version or the next producer id. */
static int start_snapshot(repl_meta_delta *delta, repl_error *err)
{
    const repl_meta_image *base = delta->base;
    const repl_meta_record *kept[] = {
        repl__entries_feature(&base->state.entries, REPL__METADATA_VERSION),
        repl_meta_image_entry_at(base, REPL_META_PRODUCER_IDS, 0)};
    repl__entries_release(&delta->state.entries, &base->mem);
    repl__topics_release(&delta->state.topics, &base->mem);
    int rc = 0;
    for (size_t i = 0; !rc && i < REPL__COUNT(kept); i++)
        rc = kept[i] ? repl_meta_delta_replay(delta, kept[i], err) : 0;
    return rc;
}

int repl_meta_delta_new(const repl_meta_image *base, uint32_t flags, repl_meta_delta **out,
                        repl_error *err)
{
    *out = NULL;
    if (flags & ~(uint32_t)REPL_META_DELTA_SNAPSHOT)
        return repl__fail(err, REPL_EINVAL, "unknown delta flags %#x", flags);
    int rc = repl_meta_delta_between(base, base, out, err);
    if (!rc && flags && (rc = start_snapshot(*out, err))) {
        repl_meta_delta_free(*out);
        *out = NULL;
    }
    return rc;
}

void repl_meta_delta_free(repl_meta_delta *delta)
{
    if (!delta)
        return;
    repl_meta_image *base = delta->base;
    repl__state_release(&delta->state, &base->mem);
    repl__free(&base->mem, delta);
    repl_meta_image_release(base);
}

static int check_usable(const repl_meta_delta *delta, repl_error *err)
{
    if (delta->out_of_memory)
        return repl__fail(err, REPL_EMISUSE, "the delta ran out of memory, and can only be freed");
    return 0;
}

int repl_meta_delta_replay(repl_meta_delta *delta, const repl_meta_record *record, repl_error *err)
{
    int rc = check_usable(delta, err);
    if (rc)
        return rc;
    rc = repl__state_replay(&delta->state, &delta->base->mem, record, err);
    delta->out_of_memory = rc == REPL_ENOMEM;
    return rc;
}

int repl_meta_delta_apply(const repl_meta_delta *delta, const repl_meta_provenance *provenance,
                          repl_meta_image **out, repl_error *err)
{
    *out = NULL;
    repl_meta_provenance given = REPL__NO_PROVENANCE;
    int rc = check_usable(delta, err);
    if (!rc && provenance)
        rc = repl__struct_in(&given, sizeof given, provenance, sizeof given, "provenance", err);
    if (rc)
        return rc;
    if (given.offset < -1 || given.offset == INT64_MAX || given.reserved)
        return repl__fail(err, REPL_EINVAL, "the provenance has a bad offset or reserved field");
    given.size = sizeof given;
    return repl__image_new(&delta->base->mem, &delta->state, &given, out, err);
}

const repl_meta_image *repl_meta_delta_base(const repl_meta_delta *delta)
{
    return delta->base;
}

int32_t repl_meta_delta_version_change(const repl_meta_delta *delta)
{
    int32_t level = delta->state.entries.metadata_version;
    return level == delta->base->state.entries.metadata_version ? 0 : level;
}
