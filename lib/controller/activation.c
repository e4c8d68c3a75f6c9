/* The first operation of an epoch: it fills an empty log, and starts the sessions and timers. */
#include "controller/configs.h"
#include "controller/partition_change.h"
#include "meta/batches.h"
#include "quorum/broker_lifecycle.h"

#define LEVEL_TRANSACTIONS 13

static void write_newest_features(repl__decision *decision)
{
    const repl__decider_policy *policy = &decision->decider->policy;
    for (size_t i = 0; i < REPL__FEATURE_COUNT; i++) {
        repl__feature_record record = {repl__span_of(repl__broker_features[i].name),
                                       repl__broker_features[i].max_level};
        /* A lone leader needs no ELR, whose cluster-wide min.insync.replicas would hide any that
         * the node is later started with. It serves no share or streams groups. */
        bool is_needless =
            (policy->leads_alone || policy->fails_over) &&
            ((policy->leads_alone && repl__span_is(record.name, REPL__ELR_FEATURE)) ||
             repl__span_is(record.name, "share.version") ||
             repl__span_is(record.name, "streams.version"));
        if (!is_needless && !repl__span_is(record.name, REPL__KRAFT_VERSION))
            repl__emit(decision, REPL_META_FEATURE_LEVEL, 0, &record);
    }
}

static int copy_batch(repl__decision *decision, repl__meta_decoder *decoder, const uint8_t *batch,
                      repl_error *err)
{
    repl__walk walk;
    repl__record record;
    int rc = repl__walk_start(&walk, &decoder->codecs, batch, err);
    while (!rc && !(rc = repl__walk_next(&walk, &record, err)) &&
           !(rc = repl__meta_decoder_take(decoder, &record, err)))
        repl__emit(decision, decoder->record.kind, decoder->record.version, &decoder->body);
    return rc == REPL_EEND ? 0 : rc;
}

/* The snapshot writer knows the order and the versions in which an image is written. */
static int write_image(repl__decision *decision, const repl_meta_image *image)
{
    repl_engine *engine = decision->decider->engine;
    repl_error *err = &decision->refusal;
    repl__meta_decoder decoder;
    repl__meta_decoder_init(&decoder, &engine->env.mem);
    repl_meta_writer *writer;
    const uint8_t *batch;
    size_t length = 0;
    int rc = repl_meta_writer_new(engine, image, NULL, &writer, err);
    while (!rc && !decision->rc && !(rc = repl_meta_writer_next(writer, &batch, &length, err)))
        if (!repl__batch_is_control(batch))
            rc = copy_batch(decision, &decoder, batch, err);
    repl_meta_writer_free(writer);
    repl__meta_decoder_release(&decoder);
    return rc == REPL_EEND ? 0 : rc;
}

static int bootstrap(repl__decision *decision, const repl__activation *request)
{
    const repl_meta_image *image = request->bootstrap;
    bool has_transactions = !image || image->state.entries.metadata_version >= LEVEL_TRANSACTIONS;
    repl__marker_record marker = {.name = repl__span_of("Bootstrap records")};
    int32_t first_count = decision->batch.count;
    int64_t first_offset = decision->next_offset;
    if (has_transactions)
        repl__emit(decision, REPL_META_BEGIN_TRANSACTION, 0, &marker);
    int rc = image ? write_image(decision, image) : 0;
    if (!image)
        write_newest_features(decision);
    if (rc || decision->rc)
        return rc;
    if (repl__has_elr(decision))
        repl__prepare_for_elr(decision);
    if (request->import && (rc = repl__import_operation.decide(decision, request->import, NULL)))
        return rc;
    if (has_transactions)
        repl__emit(decision, REPL_META_END_TRANSACTION, 0, &marker);
    else if (decision->batch.count - first_count != decision->next_offset - first_offset)
        return repl__refuse(decision, KAFKA_POLICY_VIOLATION,
                            "below metadata.version %d, the bootstrap records must fit one batch",
                            LEVEL_TRANSACTIONS);
    return 0;
}

/* An unfenced broker gets a whole session to find the new controller in. No record says at which
 * offset a broker registered or began to stop, so the end of the log stands in for both. */
static int start_sessions(repl__decision *decision)
{
    repl__decider *decider = decision->decider;
    const repl__broker_record *broker;
    /* There, a controller is replaced only after a silence, which may be its broker's too. */
    int64_t spent_ms = decider->policy.fails_over
                           ? repl__decider_setting(decider, REPL__BROKER_SESSION_TIMEOUT_MS) / 2
                           : 0;
    for (size_t i = 0; (broker = repl__registration_at(decision, i)); i++) {
        repl__broker_session session = {.broker_id = broker->broker_id,
                                        .broker_epoch = broker->broker_epoch,
                                        .state = broker->fenced ? REPL__SESSION_NONE
                                                                : REPL__SESSION_PRESUMED,
                                        .contact_ms = decision->now_ms - spent_ms,
                                        .is_fenced = broker->fenced,
                                        .is_stopping = broker->in_controlled_shutdown,
                                        .reported_offset = -1,
                                        .registration_offset = decision->next_offset - 1,
                                        .shutdown_offset = decision->next_offset - 1};
        if (repl__sessions_reserve(decider, 1))
            return repl__fail_memory(&decision->refusal);
        repl__sessions_put(decider, &session);
    }
    return 0;
}

/* The leader that a promotion replaces has been stopped. Followers stay in the ISRs for now: until
 * they find this run they allow their own promotion, so nothing may commit without them. */
static void fence_former_leaders(repl__decision *decision)
{
    const repl__broker_record *broker;
    for (size_t i = 0; !decision->rc && (broker = repl__registration_at(decision, i)); i++)
        if (!broker->fenced && broker->broker_id != decision->decider->node_id &&
            repl__leads_any(decision, broker->broker_id))
            repl__fence(decision, broker->broker_id);
}

/* A log that began as a standalone node's has none. Without them, the last member of an ISR would
 * be elected whatever it had lost. */
static int enable_elr(repl__decision *decision)
{
    if (repl__decision_level(decision) < REPL__LEVEL_ELR)
        return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION,
                            "a cluster needs metadata.version %d", REPL__LEVEL_ELR);
    repl__prepare_for_elr(decision);
    repl__emit(decision, REPL_META_FEATURE_LEVEL, 0,
               &(repl__feature_record){repl__span_of(REPL__ELR_FEATURE), 1});
    return 0;
}

static struct repl__election_round first_round(const repl__decision *decision, repl__setting_id id,
                                               int64_t unit_ms)
{
    int64_t interval_ms = unit_ms * repl__decider_setting(decision->decider, id);
    return (struct repl__election_round){.due_ms = decision->now_ms +
                                                   REPL__MIN(interval_ms, INT64_MAX / 2)};
}

static int activate(repl__decision *decision, const void *body, void *reply)
{
    (void)reply;
    const repl__activation *request = body;
    repl__decider *decider = decision->decider;
    repl__decider_deactivate(decider);
    if (request->is_in_transaction)
        repl__emit(decision, REPL_META_ABORT_TRANSACTION, 0,
                   &(repl__marker_record){.reason = repl__span_of("Controller failover")});
    int rc = repl__decision_level(decision) ? 0 : bootstrap(decision, request);
    if (rc || decision->rc)
        return rc;
    if (decider->policy.fails_over && !repl__has_elr(decision) && (rc = enable_elr(decision)))
        return rc;
    /* The last controller may have unfenced a broker and written only some of its elections. */
    if (decider->policy.leads_alone)
        fence_former_leaders(decision);
    else
        repl__elect_where_leaderless(decision);
    decider->preferred_round = first_round(decision, REPL__LEADER_IMBALANCE_CHECK_SECONDS, 1000);
    decider->unclean_round = first_round(decision, REPL__UNCLEAN_ELECTION_INTERVAL_MS, 1);
    decider->allowed_unclean_election = false;
    decider->followers_due_ms = INT64_MAX;
    decider->is_active = true;
    return start_sessions(decision);
}

const repl__operation repl__activate_operation = {.decide = activate};

static int write_no_op(repl__decision *decision, const void *request, void *reply)
{
    (void)request;
    (void)reply;
    repl__emit(decision, REPL_META_NO_OP, 0, &(repl__marker_record){0});
    return 0;
}

const repl__operation repl__no_op_operation = {.decide = write_no_op};
