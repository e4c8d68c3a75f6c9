/* JoinGroup. */
#include <stdio.h>

#include "coordinator/group/classic.h"
#include "coordinator/group/mixed.h"
#include "coordinator/group/requests.h"
#include "protocol/copy.h"

#define MOST_PROTOCOLS 100
#define MOST_ID_PREFIX_BYTES 255
#define MEMBER_ID_REQUIRED_VERSION 4
#define SKIP_ASSIGNMENT_VERSION 9

/* The instance id or else the client id, and a UUID as Java prints one. */
static repl__span new_member_id(repl__request *request, const repl__member_value *info)
{
    repl__span prefix = info->instance_id.data ? info->instance_id : info->client_id;
    size_t length = REPL__MIN(prefix.length, MOST_ID_PREFIX_BYTES);
    while (length && length < prefix.length && (prefix.data[length] & 0xc0) == 0x80)
        length--;
    char text[MOST_ID_PREFIX_BYTES + 40];
    if (length)
        memcpy(text, prefix.data, length);
    repl_uuid id;
    repl__random_uuid(repl__request_broker(request)->engine, &id);
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        bool begins_part = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        length += (size_t)snprintf(text + length, 4, "%s%02x", begins_part ? "-" : "", id.bytes[i]);
    }
    return repl__request_keep(request, (repl__span){text, length});
}

static void drop_repeats(repl__group_protocol_array *protocols)
{
    size_t kept = 0;
    for (size_t i = 0; i < protocols->count; i++) {
        size_t first = 0;
        while (first < kept &&
               !repl__span_equal(protocols->items[first].name, protocols->items[i].name))
            first++;
        if (first == kept)
            protocols->items[kept++] = protocols->items[i];
    }
    protocols->count = kept;
}

static bool is_full(const repl__group *group, const repl__group_member *member)
{
    size_t most = (size_t)repl__setting(group->home->engine, REPL__GROUP_MAX_SIZE);
    if (group->classic.state == REPL__CLASSIC_PREPARING)
        return !(member && member->has_joined) && group->classic.joined_count >= most;
    return (!member || repl__member_is_pending(member)) && group->member_count >= most;
}

static int16_t join_rebalance(repl__request *request, repl__group_member *member,
                              const repl__member_value *info)
{
    const repl__join_group_request *body = request->body;
    repl__group *group = member->group;
    if ((!group->member_count &&
         !repl__group_own(group, &group->classic.protocol_type, body->protocol_type)) ||
        !repl__member_set_info(member, info))
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    repl__classic_park_join(member, request);
    repl__classic_rebalance(group);
    return 0;
}

/* Whether the group would choose its present protocol again, with the old member's vote left out.
 */
static bool keeps_protocol(repl__group_member *old, const repl__member_value *info, bool *keeps)
{
    repl__group *group = old->group;
    if (!repl__member_set_info(old, info))
        return false;
    *keeps = repl__span_equal(repl__classic_choose_protocol(group), group->classic.protocol);
    return true;
}

/* A static member has restarted. It gets a new id, so that its old self is fenced. */
static int16_t replace(repl__request *request, repl__group_member *old, repl__span id,
                       const repl__member_value *info)
{
    repl__group *group = old->group;
    repl__classic_part *classic = &group->classic;
    repl__span old_leader =
        repl__request_keep(request, classic->leader ? classic->leader->id.name : (repl__span){0});
    repl__member_value old_info = *old->info;
    bool is_quiet = false;
    if (!repl__codec_keep(&request->arena, repl__group_schema(REPL__GROUP_RECORD_MEMBER)->value,
                          &old_info) ||
        !keeps_protocol(old, info, &is_quiet))
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    is_quiet = is_quiet && classic->state == REPL__CLASSIC_STABLE;
    bool leads = classic->leader == old;
    repl__group_member *member = repl__member_add(group, id);
    int16_t code = KAFKA_COORDINATOR_NOT_AVAILABLE;
    if (member && repl__group_own(group, &member->assignment, old->assignment) &&
        repl__member_set_info(member, info)) {
        repl__member_admit(member);
        classic->leader = leads ? member : classic->leader;
        code = is_quiet ? repl__classic_write(group, old) : 0;
    }
    if (code) {
        /* This also gives the instance id back to the old member. */
        (void)repl__member_set_info(old, &old_info);
        if (member)
            repl__member_free(member, code);
        classic->leader = leads ? old : classic->leader;
        return code;
    }
    member->must_sync = old->must_sync;
    old->must_sync = false;
    repl__member_free(old, KAFKA_FENCED_INSTANCE_ID);
    repl__classic_renew_session(member);
    if (!is_quiet) {
        repl__classic_park_join(member, request);
        repl__classic_rebalance(group);
        return 0;
    }
    /* A leader must not assign again. One too old to be told so is not told that it leads. */
    repl__join_group_response *reply = request->reply;
    bool skips = leads && request->version >= SKIP_ASSIGNMENT_VERSION;
    repl__classic_answer_join(member, request, skips);
    reply->skip_assignment = skips;
    if (!skips)
        reply->leader = old_leader;
    repl__reply_hold(request, group->home, repl__join_refuse, NULL);
    return 0;
}

static int16_t join_new(repl__request *request, repl__group *group, const repl__member_value *info)
{
    repl__span id = new_member_id(request, info);
    repl__group_member *member = repl__member_with_instance(group, info->instance_id);
    if (member)
        return replace(request, member, id, info);
    member = id.data ? repl__member_add(group, id) : NULL;
    if (!member)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    repl__classic_await_join(member, info->classic.items->session_timeout_ms);
    if (info->instance_id.data || request->version < MEMBER_ID_REQUIRED_VERSION)
        return join_rebalance(request, member, info);
    ((repl__join_group_response *)request->reply)->member_id = id;
    return KAFKA_MEMBER_ID_REQUIRED;
}

static bool offers_same(const repl__group_member *member, repl__group_protocol_array offered)
{
    repl__group_protocol_array known = repl__member_classic(member)->protocols;
    bool same = known.count == offered.count;
    for (size_t i = 0; same && i < known.count; i++) {
        repl__bytes a = known.items[i].metadata;
        repl__bytes b = offered.items[i].metadata;
        same = repl__span_equal(known.items[i].name, offered.items[i].name) &&
               a.length == b.length && !memcmp(a.data, b.data, a.length);
    }
    return same;
}

static int16_t join_again(repl__request *request, repl__group *group,
                          const repl__member_value *asked)
{
    const repl__join_group_request *body = request->body;
    repl__group_member *member = repl__member_find(group, body->member_id);
    if (member && repl__member_is_pending(member) && !body->instance_id.data)
        return join_rebalance(request, member, asked);
    int16_t code = repl__member_check(group, body->member_id, body->instance_id, &member);
    if (code)
        return code;
    repl__classic_state state = group->classic.state;
    bool leads = member == group->classic.leader;
    /* A leader joins again when it sees that the assignment should change. */
    if (state == REPL__CLASSIC_PREPARING || (state == REPL__CLASSIC_STABLE && leads) ||
        !offers_same(member, body->protocols)) {
        repl__member_value info = *asked;
        info.instance_id = member->info->instance_id;
        return join_rebalance(request, member, &info);
    }
    repl__classic_answer_join(member, request, leads);
    return 0;
}

static size_t protocol_bytes(repl__group_protocol_array protocols)
{
    size_t bytes = 0;
    for (size_t i = 0; i < protocols.count; i++)
        bytes += protocols.items[i].name.length + protocols.items[i].metadata.length;
    return bytes;
}

static bool passes_limit(const repl__groups *groups, const repl__group *group,
                         const repl__join_group_request *body)
{
    const repl__group_member *member = NULL;
    if (group && !(member = repl__member_find(group, body->member_id)))
        member = repl__member_with_instance(group, body->instance_id);
    const repl__classic_support_value *known = member ? repl__member_classic(member) : NULL;
    if (known && protocol_bytes(body->protocols) <= protocol_bytes(known->protocols))
        return false;
    return repl__groups_limit(groups, (repl__group_growth){.groups = !group, .members = !member}) !=
           NULL;
}

static int16_t join(repl__request *request, repl__groups *groups, const repl__member_value *info)
{
    const repl__join_group_request *body = request->body;
    repl__join_group_response *reply = request->reply;
    repl__group *group = repl__group_find(groups, body->group_id);
    bool is_mixed = group && group->type == REPL__GROUP_CONSUMER && group->member_count;
    if (group && group->type > REPL__GROUP_CONSUMER)
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (body->member_id.length && !is_mixed && (!group || group->type != REPL__GROUP_CLASSIC))
        return KAFKA_UNKNOWN_MEMBER_ID;
    if (passes_limit(groups, group, body))
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    if (is_mixed)
        return repl__mixed_join(request, group, info,
                                request->version >= MEMBER_ID_REQUIRED_VERSION);
    if (group && group->type == REPL__GROUP_CONSUMER) {
        repl__group_put_tombstones(group);
        int16_t code = repl__group_write_new_type(group, &request->arena);
        if (code)
            return code;
    }
    group = repl__group_enter(groups, body->group_id);
    if (!group)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    repl__group_member *member = repl__member_find(group, body->member_id);
    if (is_full(group, member ? member : repl__member_with_instance(group, body->instance_id))) {
        reply->member_id = (repl__span){0};
        if (member) {
            repl__member_free(member, KAFKA_GROUP_MAX_SIZE_REACHED);
            repl__classic_members_left(group, true);
        }
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    }
    bool type_fits = group->member_count
                         ? repl__span_equal(body->protocol_type, group->classic.protocol_type)
                         : body->protocol_type.length > 0;
    if (!type_fits || !repl__classic_supports(group, body->protocols))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    return body->member_id.length ? join_again(request, group, info)
                                  : join_new(request, group, info);
}

static int start_join(repl__request *request, repl_error *err)
{
    (void)err;
    repl__join_group_request *body = request->body;
    const repl_engine *engine = repl__request_broker(request)->engine;
    ((repl__join_group_response *)request->reply)->member_id =
        repl__request_keep(request, body->member_id);
    repl__groups *groups = NULL;
    int16_t code = repl__groups_for_named(request, REPL__ACL_READ, body->group_id, &groups);
    if (!code && (body->session_timeout_ms < repl__setting(engine, REPL__GROUP_MIN_SESSION_MS) ||
                  body->session_timeout_ms > repl__setting(engine, REPL__GROUP_MAX_SESSION_MS)))
        code = KAFKA_INVALID_SESSION_TIMEOUT;
    if (!code && body->protocols.count > MOST_PROTOCOLS)
        code = KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (!code) {
        drop_repeats(&body->protocols);
        repl__classic_support_value support = {body->session_timeout_ms, body->protocols};
        repl__member_value info = {.instance_id = body->instance_id,
                                   .client_id = repl__request_client_id(request),
                                   .client_host = repl__request_client_host(request),
                                   .rebalance_timeout_ms = body->rebalance_timeout_ms == -1
                                                               ? body->session_timeout_ms
                                                               : body->rebalance_timeout_ms,
                                   .classic = {&support, 1}};
        code = join(request, groups, &info);
    }
    if (code)
        repl__join_refuse(request, NULL, code);
    return 0;
}

const repl__handler repl__join_group_handler = {
    .api = &repl__join_group_api,
    .start = start_join,
    .finish = repl__group_request_finish,
    .drops_frame = true,
};
