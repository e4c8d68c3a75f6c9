#include "controller/sessions.h"

#include "controller/decision.h"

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
    }
}

bool repl__is_own_broker(const repl__decider *decider, int32_t broker_id)
{
    return decider->policy.has_own_broker && broker_id == decider->node_id;
}

static int64_t lapse_ms_of(const repl__decider *decider, const repl__broker_session *session)
{
    return session->contact_ms + repl__decider_setting(decider, REPL__BROKER_SESSION_TIMEOUT_MS);
}

bool repl__session_is_live(const repl__decider *decider, const repl__broker_session *session,
                           int64_t now_ms)
{
    if (repl__is_own_broker(decider, session->broker_id))
        return session->state == REPL__SESSION_HEARD;
    return session->state != REPL__SESSION_NONE && now_ms < lapse_ms_of(decider, session);
}

const repl__broker_session *repl__session_next_to_lapse(const repl__decider *decider,
                                                        int64_t *lapse_ms)
{
    const repl__broker_session *first = NULL;
    for (size_t i = 0; i < decider->session_count; i++) {
        const repl__broker_session *session = &decider->sessions[i];
        bool never_lapses = session->state == REPL__SESSION_HEARD &&
                            repl__is_own_broker(decider, session->broker_id);
        if (!session->is_fenced && !never_lapses &&
            (!first || session->contact_ms < first->contact_ms))
            first = session;
    }
    *lapse_ms = first ? lapse_ms_of(decider, first) : INT64_MAX;
    return first;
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
