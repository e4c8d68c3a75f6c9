/* What the active controller knows of each registered broker beyond the records. */
#ifndef REPL_CONTROLLER_SESSIONS_H
#define REPL_CONTROLLER_SESSIONS_H

#include "controller/decider.h"

typedef enum repl__session_state {
    REPL__SESSION_NONE,
    REPL__SESSION_PRESUMED, /* The broker was unfenced at activation, and has not been heard from.
                             */
    REPL__SESSION_HEARD,
    REPL__SESSION_UNREGISTERED /* Putting it removes the session. */
} repl__session_state;

typedef struct repl__broker_session {
    int32_t broker_id;
    int64_t broker_epoch;
    repl__session_state state;
    int64_t contact_ms;
    bool is_fenced, is_stopping; /* As the records say. */
    bool is_probed;              /* Since the last contact. */
    int64_t reported_offset;
    int64_t registration_offset; /* It is caught up once it reports this. */
    int64_t shutdown_offset;     /* It may stop once every active broker reports this. */
} repl__broker_session;

repl__broker_session *repl__session_find(const repl__decider *decider, int32_t broker_id);
/* Makes room for that many more, so that a put cannot fail. */
int repl__sessions_reserve(repl__decider *decider, size_t extra);
void repl__sessions_put(repl__decider *decider, const repl__broker_session *session);

bool repl__is_own_broker(const repl__decider *decider, int32_t broker_id);
/* Whether the incarnation that holds the session may still be running. */
bool repl__session_is_live(const repl__decider *decider, const repl__broker_session *session,
                           int64_t now_ms);
/* The unfenced broker whose session lapses first, or NULL. */
const repl__broker_session *repl__session_next_to_lapse(const repl__decider *decider,
                                                        int64_t *lapse_ms);
/* When the next broker is to be fenced, or INT64_MAX. */
int64_t repl__sessions_fencing_ms(const repl__decider *decider);
/* Monotonic times: when the session lapses, and when its broker has missed a few heartbeats. */
int64_t repl__session_lapse_ms(const repl__decider *decider, const repl__broker_session *session);
int64_t repl__session_quiet_ms(const repl__decider *decider, const repl__broker_session *session);
/* Whether every active broker has reported the offset. */
bool repl__sessions_have_seen(const repl__decider *decider, int64_t offset);

#endif
