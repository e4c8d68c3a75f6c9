#include "server/acls.h"

#define EVERYONE "User:*"
#define WILDCARD "*"

static const repl__acl_record *acl_of(const void *entry)
{
    return entry ? ((const repl_meta_record *)entry)->body : NULL;
}

static uint64_t rank_of(const repl__acl_record *acl)
{
    return (uint64_t)(uint8_t)acl->resource_type << 8 | (uint8_t)acl->pattern_type;
}

static uint64_t entry_rank(const void *entry)
{
    return rank_of(acl_of(entry));
}

static int entry_compare(const void *a, const void *b)
{
    const repl__acl_record *left = acl_of(a);
    const repl__acl_record *right = acl_of(b);
    int order = repl__span_order(left->resource_name, right->resource_name);
    if (!order)
        order = repl__span_order(left->principal, right->principal);
    return order ? order : memcmp(&left->id, &right->id, sizeof left->id);
}

repl__map repl__acl_index_new(void)
{
    static const repl__map_type type = {entry_rank, entry_compare, repl__release_flat, 0};
    return (repl__map){.type = &type};
}

typedef struct update {
    repl__map *index;
    const repl_allocator *mem;
} update;

static int replace_entry(void *context, const void *before, const void *after)
{
    const update *self = context;
    int rc = before ? repl__map_remove(self->index, self->mem, before) : 0;
    return rc || !after ? rc : repl__map_put(self->index, self->mem, repl__share(after));
}

int repl__acl_index_update(repl__map *index, const repl_allocator *mem,
                           const repl_meta_image *before, const repl_meta_image *after)
{
    const repl__map *now = &after->state.entries.sections[REPL__ACLS];
    repl__map none = {.type = now->type};
    return repl__map_diff(before ? &before->state.entries.sections[REPL__ACLS] : &none, now,
                          replace_entry, &(update){index, mem});
}

static size_t position_of(const repl__map *index, const repl__acl_record *key)
{
    return repl__map_position(index, &(repl_meta_record){.body = (void *)key});
}

static bool has_pattern(const repl__acl_record *acl, const repl__acl_record *key)
{
    return acl && rank_of(acl) == rank_of(key) &&
           !repl__span_order(acl->resource_name, key->resource_name);
}

/* Kafka compares an address as text, so "::1" names no client there, and must not here. An older
 * Kafka stores a grant to a network too, and lets nobody in by it. */
static bool names_host(const repl__acl_record *acl, const repl__acl_subject *subject)
{
    repl__span host = acl->host;
    const repl__ip *address = &subject->address;
    if (repl__span_is(host, WILDCARD))
        return true;
    repl__network network;
    if (repl__network_parse(host, &network))
        return repl__network_has(&network, address) &&
               !(subject->predates_networks && acl->permission_type == REPL__ACL_ALLOW);
    char text[REPL__IP_TEXT_BYTES];
    repl__ip_format(address, text);
    return address->length && repl__span_is(host, text);
}

/* Whoever may use or change something may also describe it. A denial implies nothing. */
static bool covers(const repl__acl_record *acl, repl__acl_operation wanted)
{
    int8_t given = acl->operation;
    if (given == REPL__ACL_ALL || given == (int8_t)wanted)
        return true;
    if (acl->permission_type != REPL__ACL_ALLOW)
        return false;
    if (wanted == REPL__ACL_DESCRIBE)
        return given == REPL__ACL_READ || given == REPL__ACL_WRITE || given == REPL__ACL_DELETE ||
               given == REPL__ACL_ALTER;
    return wanted == REPL__ACL_DESCRIBE_CONFIGS && given == REPL__ACL_ALTER_CONFIGS;
}

typedef struct trial {
    const repl__map *index;
    const repl__acl_subject *subject;
    const repl__action *action;
    repl__acl_verdict verdict;
} trial;

static void weigh_principal(trial *self, repl__acl_record key, repl__span principal)
{
    key.principal = principal;
    for (size_t at = position_of(self->index, &key);; at++) {
        const repl__acl_record *acl = acl_of(repl__map_at(self->index, at));
        if (!has_pattern(acl, &key) || repl__span_order(acl->principal, principal))
            return;
        if (covers(acl, self->action->operation) && names_host(acl, self->subject))
            self->verdict = REPL__MAX(self->verdict, acl->permission_type == REPL__ACL_ALLOW
                                                         ? REPL__ACL_ALLOWED
                                                         : REPL__ACL_DENIED);
    }
}

/* Returns the ACL that comes before those of the pattern, or NULL. */
static const repl__acl_record *weigh_pattern(trial *self, repl__pattern_type type, repl__span name)
{
    repl__acl_record key = {.resource_type = (int8_t)self->action->resource_type,
                            .pattern_type = (int8_t)type,
                            .resource_name = name.data ? name : repl__span_of("")};
    size_t at = position_of(self->index, &key);
    if (has_pattern(acl_of(repl__map_at(self->index, at)), &key)) {
        self->verdict = REPL__MAX(self->verdict, REPL__ACL_NONE_APPLIES);
        weigh_principal(self, key, self->subject->principal);
        weigh_principal(self, key, repl__span_of(EVERYONE));
    }
    const repl__acl_record *before = at ? acl_of(repl__map_at(self->index, at - 1)) : NULL;
    return before && rank_of(before) == rank_of(&key) ? before : NULL;
}

/* A shorter prefix sorts earlier, and can be no longer than what the name has in common with the
 * pattern just before it. So only a few of the name's prefixes are looked up. */
static void weigh_prefixes(trial *self, repl__span name)
{
    for (const repl__acl_record *before;
         (before = weigh_pattern(self, REPL__PATTERN_PREFIXED, name));) {
        size_t most = REPL__MIN(name.length, before->resource_name.length);
        name.length = 0;
        while (name.length < most &&
               name.data[name.length] == before->resource_name.data[name.length])
            name.length++;
    }
}

repl__acl_verdict repl__acl_judge(const repl__map *index, const repl__acl_subject *subject,
                                  const repl__action *action)
{
    trial self = {index, subject, action, REPL__ACL_NONE_FOUND};
    weigh_pattern(&self, REPL__PATTERN_LITERAL, action->resource_name);
    weigh_pattern(&self, REPL__PATTERN_LITERAL, repl__span_of(WILDCARD));
    weigh_prefixes(&self, action->resource_name);
    return self.verdict;
}

bool repl__acl_allows_any(const repl__map *index, const repl__acl_subject *subject,
                          repl__acl_operation operation, repl__resource_type resource_type)
{
    repl__acl_record first = {.resource_type = (int8_t)resource_type};
    for (size_t at = position_of(index, &first);; at++) {
        const repl__acl_record *acl = acl_of(repl__map_at(index, at));
        if (!acl || acl->resource_type != first.resource_type)
            return false;
        if (acl->permission_type != REPL__ACL_ALLOW || !covers(acl, operation) ||
            (repl__span_order(acl->principal, subject->principal) &&
             !repl__span_is(acl->principal, EVERYONE)) ||
            !names_host(acl, subject))
            continue;
        repl__action action = {operation, resource_type, acl->resource_name};
        trial self = {index, subject, &action, REPL__ACL_ALLOWED};
        /* The denial of one name leaves the rest of a prefix. */
        if (acl->pattern_type == REPL__PATTERN_LITERAL)
            weigh_pattern(&self, REPL__PATTERN_LITERAL, acl->resource_name);
        weigh_pattern(&self, REPL__PATTERN_LITERAL, repl__span_of(WILDCARD));
        weigh_prefixes(&self, acl->resource_name);
        if (self.verdict == REPL__ACL_ALLOWED)
            return true;
    }
}

static bool is_within(int8_t value, int last)
{
    return value >= REPL__ACL_ANY && value <= last;
}

bool repl__acl_filter_is_valid(const repl__acl_filter *filter)
{
    return is_within(filter->resource_type, REPL__RESOURCE_USER) &&
           is_within(filter->pattern_type, REPL__PATTERN_PREFIXED) &&
           is_within(filter->operation, REPL__ACL_TWO_PHASE_COMMIT) &&
           is_within(filter->permission, REPL__ACL_ALLOW);
}

static bool number_matches(int8_t wanted, int8_t value)
{
    return wanted == REPL__ACL_ANY || wanted == value;
}

static bool text_matches(repl__span wanted, repl__span value)
{
    return !wanted.data || !repl__span_order(wanted, value);
}

static bool pattern_matches(const repl__acl_filter *filter, const repl__acl_record *acl)
{
    repl__span name = filter->resource_name;
    if (filter->pattern_type != REPL__PATTERN_MATCH)
        return number_matches(filter->pattern_type, acl->pattern_type) &&
               text_matches(name, acl->resource_name);
    if (acl->pattern_type == REPL__PATTERN_PREFIXED)
        name.length = REPL__MIN(name.length, acl->resource_name.length);
    else if (repl__span_is(acl->resource_name, WILDCARD))
        return true;
    return text_matches(name, acl->resource_name);
}

bool repl__acl_filter_matches(const repl__acl_filter *filter, const repl__acl_record *acl)
{
    return number_matches(filter->resource_type, acl->resource_type) &&
           number_matches(filter->operation, acl->operation) &&
           number_matches(filter->permission, acl->permission_type) &&
           text_matches(filter->principal, acl->principal) &&
           text_matches(filter->host, acl->host) && pattern_matches(filter, acl);
}
