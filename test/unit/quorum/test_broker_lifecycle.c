#include "unit/quorum/stage.h"

#include "protocol/controller.h"

static void start(void)
{
    stage_start(0);
    stage_register();
}

/* Runs the tasks that a call into the lifecycle posted, and the net. */
static void settle(void)
{
    net_advance(the.n, 0);
    OK(repl_engine_tick(the.near->engine, ERR));
    net_run(the.n);
}

/* Keeps controller 1 the leader while time passes. */
static puppet_request *await(const repl__api *api)
{
    settle();
    for (int step = 0; step < 100 && !puppet_waiting(the.controllers[1], api); step++) {
        puppet_request *fetch = puppet_waiting(the.controllers[1], &repl__fetch_api);
        if (fetch)
            stage_records(fetch, "", -1);
        net_advance(the.n, 50);
    }
    return puppet_expect(the.controllers[1], api);
}

static repl__heartbeat_request heartbeat(repl__heartbeat_response response)
{
    puppet_request *request = await(&repl__heartbeat_api);
    repl__heartbeat_request asked = *(const repl__heartbeat_request *)request->body;
    puppet_answer(request, &response);
    net_run(the.n);
    return asked;
}

#define IS(state) ck_assert_int_eq(repl__lifecycle_state(the.lifecycle), REPL__BROKER_##state)

static const repl__principal anonymous = {.kind = {"User", 4}, .name = {"ANONYMOUS", 9}};

TEST(it_stays_fenced_until_ready_and_stops_when_the_controller_agrees)
{
    stage_start(0);
    puppet_request *request = stage_join();
    const repl__registration_request *asked = request->body;
    ck_assert(asked->broker_id == 7 && asked->previous_broker_epoch == 33);
    ck_assert(asked->features.count == 7 && asked->listeners.items->port == 40000);
    ck_assert(!memfs_exists(the.near->disk, "/data"));
    puppet_answer(request, &(repl__registration_response){.broker_epoch = 40});
    repl__heartbeat_request beat = heartbeat((repl__heartbeat_response){.is_fenced = true});
    ck_assert(beat.broker_epoch == 40 && beat.want_fence && beat.metadata_offset == -1);
    IS(FENCED);
    while (the.published < 0)
        stage_records(stage_fetch(1, 0, 0), "00", 2);
    repl__lifecycle_set_ready(the.lifecycle);
    beat = heartbeat((repl__heartbeat_response){0});
    ck_assert(!beat.want_fence && beat.metadata_offset == 1);
    IS(ACTIVE);
    heartbeat((repl__heartbeat_response){.is_fenced = true});
    IS(FENCED);
    repl__lifecycle_shut_down(the.lifecycle);
    ck_assert(heartbeat((repl__heartbeat_response){0}).want_shut_down);
    IS(STOPPING);
    heartbeat((repl__heartbeat_response){.should_shut_down = true});
    IS(STOPPED);
    stage_finish();
}

TEST(a_shutdown_ends_even_if_no_controller_answers)
{
    start();
    repl__lifecycle_shut_down(the.lifecycle);
    settle();
    net_advance(the.n, 29999);
    IS(STOPPING);
    net_advance(the.n, 1);
    IS(STOPPED);
    stage_finish();
}

TEST(it_waits_for_the_session_of_its_last_run_to_lapse)
{
    stage_start(0);
    puppet_request *request = stage_join();
    repl_uuid incarnation = ((const repl__registration_request *)request->body)->incarnation;
    puppet_answer(request,
                  &(repl__registration_response){.error = KAFKA_DUPLICATE_BROKER_REGISTRATION});
    request = puppet_expect(the.controllers[1], &repl__registration_api);
    ck_assert_mem_eq(&((const repl__registration_request *)request->body)->incarnation,
                     &incarnation, sizeof incarnation);
    ck_assert_ptr_nonnull(strstr(the.near->messages, "node.id 7 is in use"));
    puppet_answer(request, &(repl__registration_response){.broker_epoch = 41});
    net_run(the.n);
    ck_assert_int_eq(repl__lifecycle_broker_epoch(the.lifecycle), 41);
    stage_finish();
}

TEST(an_old_controller_is_offered_no_range_from_zero)
{
    stage_start(0);
    the.controllers[1]->capped_api = &repl__registration_api;
    the.controllers[1]->capped_version = 3;
    ck_assert_uint_eq(((const repl__registration_request *)stage_join()->body)->features.count, 1);
    stage_finish();
}

TEST(losing_its_id_to_another_broker_is_fatal)
{
    start();
    heartbeat((repl__heartbeat_response){.error = KAFKA_STALE_BROKER_EPOCH});
    FAILS(repl__lifecycle_fault(the.lifecycle, ERR), REPL_EREJECTED, "another broker has taken it");
    stage_finish();
}

typedef struct proposer {
    repl__isr_change change;
    int verdicts, kafka_code;
    bool withdrawn;
} proposer;

static bool describe(repl__isr_change *change, repl__isr_proposal *proposal)
{
    static const repl__isr_member members[] = {{7, 40}, {8, 12}};
    *proposal = (repl__isr_proposal){2, 5, members, 2};
    return !REPL__OWNER(change, proposer, change)->withdrawn;
}

static void judged(repl__isr_change *change, int32_t epoch, const repl__isr_verdict *verdict)
{
    proposer *self = REPL__OWNER(change, proposer, change);
    ck_assert_int_eq(epoch, 5);
    self->verdicts++;
    self->kafka_code = verdict->kafka_code;
}

TEST(isr_changes_travel_together_and_follow_the_controller)
{
    start();
    proposer all[5] = {[3] = {.withdrawn = true}};
    for (int32_t i = 0; i < 5; i++) {
        all[i].change = (repl__isr_change){.index = i, .describe = describe, .done = judged};
        repl__controller_change_isr(the.lifecycle, &all[i].change);
    }
    puppet_answer(await(&repl__alter_partition_api),
                  &(repl__alter_response){.error = KAFKA_NOT_CONTROLLER});
    stage_refuse(stage_fetch(1, 0, 0), KAFKA_NOT_LEADER_OR_FOLLOWER, 2, 1);
    stage_records(stage_fetch(2, 0, 0), "", -1);
    puppet_request *request = puppet_expect(the.controllers[2], &repl__alter_partition_api);
    const repl__alter_request *asked = request->body;
    ck_assert(asked->broker_epoch == 40 && asked->topics.count == 4);
    ck_assert_int_eq(asked->topics.items->partitions.items->isr_with_epochs.items[1].epoch, 12);
    repl__isr_change_cancel(&all[4].change);
    repl__alter_response_partition answers[] = {
        {.index = 1, .error = KAFKA_INELIGIBLE_REPLICA}, {.index = 0}, {.index = 4}};
    repl__alter_response_topic topic = {.partitions = {answers, 3}};
    puppet_answer(request, &(repl__alter_response){.topics = {&topic, 1}});
    net_run(the.n);
    static const int codes[] = {0, KAFKA_INELIGIBLE_REPLICA, KAFKA_UNKNOWN_SERVER_ERROR, 0, 0};
    for (int i = 0; i < 5; i++)
        ck_assert(all[i].verdicts == (i < 3) && all[i].kafka_code == codes[i]);
    stage_finish();
}

static void keep_code(void *context, int16_t kafka_code, repl__bytes response)
{
    (void)response;
    *(int *)context = kafka_code;
}

TEST(a_forwarded_request_times_out_without_holding_up_heartbeats)
{
    start();
    int code = 0;
    repl__forward *forward = NULL;
    OK(repl__controller_forward(the.lifecycle, (repl__bytes){(const uint8_t *)"ask", 3}, &anonymous,
                                "127.0.0.9", keep_code, &code, &forward, ERR));
    const repl__envelope_request *asked = await(&repl__envelope_api)->body;
    ck_assert_mem_eq(asked->principal.data, "\0\0\5User\12ANONYMOUS\0\0", 19);
    ck_assert(asked->client_address.length == 4 && asked->client_address.data[3] == 9);
    int beats = 0;
    for (; !code && beats < 100; beats++)
        heartbeat((repl__heartbeat_response){0});
    ck_assert(code == KAFKA_REQUEST_TIMED_OUT && beats >= 15);
    OK(repl__controller_forward(the.lifecycle, (repl__bytes){(const uint8_t *)"ask", 3}, &anonymous,
                                "", keep_code, &code, &forward, ERR));
    stage_finish();
}
