/* BrokerHeartbeat, which takes a broker from fenced to active, and through a controlled shutdown.
 */
#include "controller/balance.h"
#include "controller/directories.h"
#include "controller/partition_change.h"
#include "protocol/registration.h"

static void unfence(repl__decision *decision, repl__broker_session *session)
{
    repl__join_partitions(decision, session->broker_id);
    repl__change_registration(
        decision, (repl__broker_change_record){.broker_id = session->broker_id, .fenced = -1});
    repl__elect_where_leaderless(decision);
    session->is_fenced = false;
}

/* Returns whether the broker may stop. Each heartbeat looks at the partitions again, since the
 * controller that began the shutdown may not have written all of it. */
static bool shut_down(repl__decision *decision, repl__broker_session *session)
{
    int64_t first_offset = decision->next_offset;
    if (!session->is_stopping && !repl__leads_any(decision, session->broker_id))
        return true;
    if (!session->is_stopping)
        repl__change_registration(decision, (repl__broker_change_record){
                                                .broker_id = session->broker_id,
                                                .in_controlled_shutdown = 1,
                                            });
    session->is_stopping = true;
    repl__leave_partitions(decision, session->broker_id, REPL__LEAVES_ISR);
    if (decision->next_offset == first_offset)
        return repl__sessions_have_seen(decision->decider, session->shutdown_offset);
    session->shutdown_offset = decision->next_offset - 1;
    return false;
}

static int heartbeat(repl__decision *decision, const void *body, void *reply)
{
    const repl__heartbeat_request *request = body;
    repl__heartbeat_response *response = reply;
    int rc = repl__check_broker_epoch(decision, request->broker_id, request->broker_epoch);
    if (rc ||
        (rc = repl__report_directories(decision, request->broker_id, request->offline_directories,
                                       request->cordoned_directories)))
        return rc;
    repl__broker_session *session = &decision->session;
    *session = *repl__session_find(decision->decider, request->broker_id);
    decision->changes_session = true;
    session->state = REPL__SESSION_HEARD;
    session->contact_ms = decision->now_ms;
    session->reported_offset = request->metadata_offset;
    response->is_caught_up = request->metadata_offset >= session->registration_offset;

    bool wants_to_stop = request->want_shut_down || session->is_stopping;
    if (session->is_fenced) {
        response->should_shut_down = wants_to_stop;
        if (!wants_to_stop && !request->want_fence && response->is_caught_up)
            unfence(decision, session);
    } else if (request->want_fence && !session->is_stopping) {
        response->should_shut_down = wants_to_stop;
        repl__fence(decision, session->broker_id);
        session->is_fenced = true;
    } else if (wants_to_stop && shut_down(decision, session)) {
        response->should_shut_down = true;
        repl__fence(decision, session->broker_id);
        session->is_fenced = true;
    }
    /* Its successor need not wait for a session that has ended in order. */
    if (response->should_shut_down)
        session->state = REPL__SESSION_NONE;
    response->is_fenced = session->is_fenced;
    if (decision->decider->policy.fails_over && !decision->rc &&
        repl__is_cordoned(repl__registration_of(decision, request->broker_id)) &&
        repl__empty_broker(decision, request->broker_id) && response->should_shut_down)
        repl__unregister(decision, request->broker_id);
    return 0;
}

const repl__operation repl__heartbeat_operation = {
    .api = &repl__heartbeat_api, .cluster_access = REPL__ACL_CLUSTER_ACTION, .decide = heartbeat};

static int fence_lagging(repl__decision *decision, const void *request, void *reply)
{
    (void)reply;
    const repl__decider *decider = decision->decider;
    int64_t last_offset = *(const int64_t *)request - 1;
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *session = &decider->sessions[i];
        if (session->is_fenced || session->reported_offset >= last_offset ||
            repl__is_own_broker(decider, session->broker_id))
            continue;
        repl__fence(decision, session->broker_id);
        decision->session = *session;
        decision->session.registration_offset = last_offset;
        decision->session.is_fenced = decision->changes_session = true;
        break;
    }
    return 0;
}

const repl__operation repl__fence_lagging_operation = {.decide = fence_lagging};
