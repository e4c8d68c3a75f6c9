/* Finding a position with ListOffsets, and checking it against a new leader with
 * OffsetForLeaderEpoch. */
#include "reader/state.h"

#define CONSUMER_ID (-1)
/* The first versions that tell a consumer's isolation, and a consumer from a replica. */
#define ISOLATION_SINCE 2
#define CONSUMER_EPOCHS_SINCE 3

typedef repl__read_partition part;

void repl__reader_look_up(part *partition)
{
    repl__read_server *server = partition->server;
    bool resets = partition->phase == REPL__READ_RESETTING;
    repl__offset_lookup *lookup = resets ? &server->reset : &server->validation;
    repl__offset_question *question = &partition->question;
    question->topic = partition->topic;
    question->index = partition->index;
    question->leader_epoch = partition->leader_epoch;
    question->query = resets ? partition->position : partition->position_epoch;
    repl__offset_lookup_ask(lookup, question);
    repl__offset_lookup_send(lookup, server->client);
}

static repl__offset_question *find_question(void *owner, repl__span topic, int32_t index)
{
    part *partition = repl__reader_find(owner, topic, index);
    return partition ? &partition->question : NULL;
}

static void start_fetching(part *partition)
{
    partition->phase = REPL__READ_FETCHING;
    partition->trouble.code = 0;
    repl__reader_restart(partition);
    repl__reader_notify(partition->reader);
}

static void ask_again_later(part *partition, const repl_error *cause)
{
    repl__error_copy(&partition->trouble, cause);
    repl__metadata_client_refresh(partition->reader->metadata_client);
    repl__reader_retry_later(partition);
}

static void take_position(repl__offset_question *question, const repl__offset_answer *told)
{
    part *partition = REPL__OWNER(question, part, question);
    if (told->failure) {
        ask_again_later(partition, told->failure);
    } else if (told->kafka_code) {
        repl__reader_refused(partition, told->kafka_code, &repl__list_offsets_api);
    } else if (told->offset < 0) {
        repl_error cause = REPL__ERROR_INIT;
        repl__error_set(&cause, REPL_EPROTOCOL, "ListOffsets gave no offset");
        ask_again_later(partition, &cause);
    } else {
        partition->position = told->offset;
        partition->position_epoch = told->leader_epoch;
        start_fetching(partition);
    }
}

static void check_position(part *partition, const repl__offset_answer *told)
{
    repl_reader *reader = partition->reader;
    if (told->offset < 0 || told->leader_epoch < 0) {
        repl__error_set_at(&partition->trouble, REPL_ERANGE, NULL, -1, partition->position,
                           "the new leader knows nothing of epoch %d", partition->position_epoch);
        repl__reader_reset_or_fail(partition);
        return;
    }
    if (told->offset < partition->position) {
        repl__error_set_at(&partition->trouble, REPL_ERANGE, NULL, -1, told->offset,
                           "the log was truncated here, below the position %lld",
                           (long long)partition->position);
        if (!(reader->flags & (REPL_READER_RESET_EARLIEST | REPL_READER_RESET_LATEST))) {
            repl__reader_fail(partition);
            return;
        }
        repl__say(reader->engine, REPL_LEVEL_WARNING, "%s-%d: %s", partition->topic,
                  partition->index, partition->trouble.message);
        partition->position = told->offset;
        partition->position_epoch = told->leader_epoch;
    }
    start_fetching(partition);
}

static void take_validation(repl__offset_question *question, const repl__offset_answer *told)
{
    part *partition = REPL__OWNER(question, part, question);
    if (told->failure && told->failure->code == REPL_EUNSUPPORTED)
        start_fetching(partition);
    else if (told->failure)
        ask_again_later(partition, told->failure);
    else if (told->kafka_code)
        repl__reader_refused(partition, told->kafka_code, &repl__epoch_end_api);
    else
        check_position(partition, told);
}

void repl__reader_init_lookups(repl__read_server *server)
{
    repl_reader *reader = server->reader;
    bool committed = reader->flags & REPL_READER_COMMITTED;
    server->reset = server->validation = (repl__offset_lookup){.engine = reader->engine,
                                                               .owner = reader,
                                                               .find = find_question,
                                                               .replica_id = CONSUMER_ID,
                                                               .read_committed = committed};
    server->reset.answered = take_position;
    server->validation.answered = take_validation;
    repl__offset_lookup_init(&server->reset, &repl__list_offsets_api,
                             committed ? ISOLATION_SINCE : 0);
    repl__offset_lookup_init(&server->validation, &repl__epoch_end_api, CONSUMER_EPOCHS_SINCE);
}
