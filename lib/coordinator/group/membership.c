/* SyncGroup, Heartbeat and LeaveGroup. */
#include "coordinator/group/classic.h"
#include "coordinator/group/consumer.h"
#include "coordinator/group/mixed.h"
#include "coordinator/group/requests.h"

#define LEAVE_LIST_VERSION 3

static int16_t find_group(const repl__request *request, repl__span id, repl__group **group)
{
    repl__groups *groups = NULL;
    int16_t code = repl__groups_for_named(request, REPL__ACL_READ, id, &groups);
    if (code)
        return code;
    *group = repl__group_find(groups, id);
    return *group ? 0 : KAFKA_UNKNOWN_MEMBER_ID;
}

static int16_t find_member(const repl__request *request, const repl__group_heartbeat_request *named,
                           repl__group_member **member)
{
    repl__group *group = NULL;
    int16_t code = find_group(request, named->group_id, &group);
    if (!code)
        code = repl__member_check(group, named->member_id, named->instance_id, member);
    if (code)
        return code;
    if (!repl__member_classic(*member))
        return KAFKA_UNKNOWN_MEMBER_ID;
    int32_t generation =
        group->type == REPL__GROUP_CLASSIC ? group->classic.generation : (*member)->epoch;
    return named->generation == generation ? 0 : KAFKA_ILLEGAL_GENERATION;
}

static int16_t sync_member(repl__request *request, repl__group_member *member)
{
    const repl__sync_group_request *body = request->body;
    const repl__classic_part *classic = &member->group->classic;
    if (member->group->type == REPL__GROUP_CONSUMER)
        return repl__mixed_sync(request, member);
    if ((body->protocol_type.data &&
         !repl__span_equal(body->protocol_type, classic->protocol_type)) ||
        (body->protocol_name.data && !repl__span_equal(body->protocol_name, classic->protocol)))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (classic->state == REPL__CLASSIC_PREPARING)
        return KAFKA_REBALANCE_IN_PROGRESS;
    repl__classic_sync(member, request);
    return 0;
}

static int start_sync(repl__request *request, repl_error *err)
{
    (void)err;
    const repl__sync_group_request *body = request->body;
    repl__group_heartbeat_request named = {body->group_id, body->generation, body->member_id,
                                           body->instance_id};
    repl__group_member *member = NULL;
    bool lacks_protocol =
        request->version >= 5 && (!body->protocol_type.data || !body->protocol_name.data);
    int16_t code =
        lacks_protocol ? KAFKA_INCONSISTENT_GROUP_PROTOCOL : find_member(request, &named, &member);
    if (!code)
        code = sync_member(request, member);
    if (code)
        repl__sync_refuse(request, NULL,
                          code == KAFKA_COORDINATOR_LOAD_IN_PROGRESS ? KAFKA_REBALANCE_IN_PROGRESS
                                                                     : code);
    return 0;
}

static int start_heartbeat(repl__request *request, repl_error *err)
{
    (void)err;
    repl__group_heartbeat_response *reply = request->reply;
    repl__group_member *member = NULL;
    int16_t code = find_member(request, request->body, &member);
    if (code) {
        /* Every session begins anew after the load, so the member need not worry. */
        reply->error = code == KAFKA_COORDINATOR_LOAD_IN_PROGRESS ? 0 : code;
    } else if (member->group->type == REPL__GROUP_CONSUMER) {
        reply->error = repl__mixed_heartbeat(member);
    } else {
        repl__classic_renew_session(member);
        if (member->group->classic.state == REPL__CLASSIC_PREPARING)
            reply->error = KAFKA_REBALANCE_IN_PROGRESS;
    }
    return 0;
}

static int16_t find_leaver(const repl__group *group, const repl__left_member *named,
                           repl__group_member **member)
{
    /* An operator removes a static member by its instance id alone. */
    if (!named->member_id.length) {
        *member = repl__member_with_instance(group, named->instance_id);
        return *member ? 0 : KAFKA_UNKNOWN_MEMBER_ID;
    }
    *member = repl__member_find(group, named->member_id);
    if (*member && repl__member_is_pending(*member))
        return 0;
    return repl__member_check(group, named->member_id, named->instance_id, member);
}

static void refuse_leave(repl__request *request, void *part, int16_t kafka_code)
{
    (void)part;
    *(repl__leave_group_response *)request->reply =
        (repl__leave_group_response){.error = kafka_code};
}

static int16_t leave(repl__request *request, repl__group *group)
{
    repl__leave_group_response *reply = request->reply;
    bool has_left = false;
    bool only_pending = true;
    for (size_t i = 0; i < reply->members.count; i++) {
        repl__left_member *named = &reply->members.items[i];
        repl__group_member *member = NULL;
        named->error = group ? find_leaver(group, named, &member) : KAFKA_UNKNOWN_MEMBER_ID;
        if (request->version < LEAVE_LIST_VERSION)
            reply->error = named->error;
        if (!group || named->error)
            continue;
        has_left = member->is_leaving = true;
        only_pending = only_pending && repl__member_is_pending(member);
        if (group->type == REPL__GROUP_CLASSIC)
            repl__member_free(member, KAFKA_UNKNOWN_MEMBER_ID);
    }
    if (!has_left)
        return 0;
    int16_t code = 0;
    if (group->type == REPL__GROUP_CLASSIC)
        repl__classic_members_left(group, only_pending);
    else
        code = repl__write_refusal(group->home, repl__consumer_remove_leavers(group));
    if (!code)
        repl__reply_hold(request, group->home, refuse_leave, NULL);
    return code;
}

static int start_leave(repl__request *request, repl_error *err)
{
    repl__leave_group_request *body = request->body;
    repl__leave_group_response *reply = request->reply;
    bool has_list = request->version >= LEAVE_LIST_VERSION;
    if (!REPL__ANSWERS_ALLOC(request, reply->members, has_list ? body->members.count : 1))
        return repl__request_too_large(request, err);
    if (!has_list)
        reply->members.items->member_id = body->member_id;
    for (size_t i = 0; i < body->members.count; i++)
        reply->members.items[i] = (repl__left_member){body->members.items[i].member_id,
                                                      body->members.items[i].instance_id, 0};
    repl__group *group = NULL;
    int16_t code = find_group(request, body->group_id, &group);
    if (!code || code == KAFKA_UNKNOWN_MEMBER_ID)
        code = leave(request, group);
    if (code)
        refuse_leave(request, NULL, code);
    return 0;
}

const repl__handler repl__sync_group_handler = {
    .api = &repl__sync_group_api,
    .start = start_sync,
    .finish = repl__group_request_finish,
    .drops_frame = true,
};

const repl__handler repl__group_heartbeat_handler = {
    .api = &repl__group_heartbeat_api,
    .start = start_heartbeat,
    .pipelined = true,
    .drops_frame = true,
};

const repl__handler repl__leave_group_handler = {
    .api = &repl__leave_group_api,
    .start = start_leave,
    .finish = repl__group_request_finish,
};
