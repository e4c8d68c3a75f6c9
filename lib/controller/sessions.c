#include "controller/sessions.h"

#include "controller/decision.h"
#include "quorum/cluster/cluster_log.h"

repl__broker_session *repl__session_find(const repl__decider *decider, int32_t broker_id)
{
    for (size_t i = 0; i < decider->session_count; i++)
        if (decider->sessions[i].broker_id == broker_id)
            return &decider->sessions[i];
    return NULL;
}

int repl__sessions_reserve(repl__decider *decider, size_t extra)
{
    return repl__grow(&decider->engine->env.mem, (void *)&decider->sessions,
                      &decider->session_capacity, decider->session_count + extra,
                      sizeof *decider->sessions);
}

void repl__sessions_put(repl__decider *decider, const repl__broker_session *session)
{
    repl__broker_session *slot = repl__session_find(decider, session->broker_id);
    if (!slot)
        slot = &decider->sessions[decider->session_count++];
    *slot = *session;
    if (session->state == REPL__SESSION_UNREGISTERED)
        *slot = decider->sessions[--decider->session_count];
}

void repl__decider_deactivate(repl__decider *decider)
{
    repl__free(&decider->engine->env.mem, decider->sessions);
    decider->sessions = NULL;
    decider->session_count = decider->session_capacity = 0;
    decider->is_active = false;
}

void repl__decider_note_contact(repl__decider *decider, int32_t broker_id, int64_t broker_epoch)
{
    repl__broker_session *session = repl__session_find(decider, broker_id);
    if (session && session->broker_epoch == broker_epoch) {
        session->state = REPL__SESSION_HEARD;
        session->contact_ms = repl__now_ms(decider->engine);
        session->is_probed = false;
    }
}

bool repl__is_own_broker(const repl__decider *decider, int32_t broker_id)
{
    return decider->policy.has_own_broker && broker_id == decider->node_id;
}

/* It followed the last run of a standalone leader, and has not found this one. */
static bool is_awaited(const repl__decider *decider, const repl__broker_session *session)
{
    return session->state == REPL__SESSION_PRESUMED && decider->policy.leads_alone &&
           !repl__is_own_broker(decider, session->broker_id);
}

/* A follower may pause after dialing each node in vain, and gets one pause more to register. */
void repl__decider_note_serving(repl__decider *decider)
{
    int64_t wait_ms = (int64_t)(decider->session_count + 1) *
                      repl__decider_setting(decider, REPL__RECONNECT_BACKOFF_MAX_MS);
    decider->followers_due_ms =
        REPL__MIN(decider->followers_due_ms, repl__now_ms(decider->engine) + wait_ms);
}

int64_t repl__session_lapse_ms(const repl__decider *decider, const repl__broker_session *session)
{
    if (session->state == REPL__SESSION_HEARD && repl__is_own_broker(decider, session->broker_id))
        return INT64_MAX;
    if (is_awaited(decider, session))
        return decider->followers_due_ms;
    return session->contact_ms + repl__decider_setting(decider, REPL__BROKER_SESSION_TIMEOUT_MS);
}

int64_t repl__session_quiet_ms(const repl__decider *decider, const repl__broker_session *session)
{
    return session->contact_ms +
           REPL__QUIET_BEATS * repl__decider_setting(decider, REPL__HEARTBEAT_INTERVAL_MS);
}

bool repl__session_is_live(const repl__decider *decider, const repl__broker_session *session,
                           int64_t now_ms)
{
    if (repl__is_own_broker(decider, session->broker_id))
        return session->state == REPL__SESSION_HEARD;
    return session->state != REPL__SESSION_NONE && !is_awaited(decider, session) &&
           now_ms < repl__session_lapse_ms(decider, session);
}

const repl__broker_session *repl__session_next_to_lapse(const repl__decider *decider,
                                                        int64_t *lapse_ms)
{
    const repl__broker_session *first = NULL;
    *lapse_ms = INT64_MAX;
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *session = &decider->sessions[i];
        if (!session->is_fenced && repl__session_lapse_ms(decider, session) < *lapse_ms) {
            first = session;
            *lapse_ms = repl__session_lapse_ms(decider, session);
        }
    }
    return first;
}

/* Under fails_over it waits a little for the fate of others that have gone silent. Brokers that die
 * together are then fenced together, and any one of them can lead when it returns. */
int64_t repl__sessions_fencing_ms(const repl__decider *decider)
{
    int64_t first_ms = INT64_MAX;
    if (!repl__session_next_to_lapse(decider, &first_ms) || !decider->policy.fails_over)
        return first_ms;
    int64_t soon_ms =
        repl__now_ms(decider->engine) + repl__decider_setting(decider, REPL__HEARTBEAT_INTERVAL_MS);
    int64_t due_ms = first_ms;
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *session = &decider->sessions[i];
        int64_t lapse_ms = repl__session_lapse_ms(decider, session);
        if (!session->is_fenced && lapse_ms != INT64_MAX &&
            repl__session_quiet_ms(decider, session) <= soon_ms)
            due_ms = REPL__MAX(due_ms, lapse_ms);
    }
    return REPL__MIN(due_ms,
                     first_ms + repl__decider_setting(decider, REPL__BROKER_SESSION_TIMEOUT_MS));
}

bool repl__sessions_have_seen(const repl__decider *decider, int64_t offset)
{
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *session = &decider->sessions[i];
        if (!session->is_fenced && !session->is_stopping && session->reported_offset < offset)
            return false;
    }
    return true;
}
