/* AlterUserScramCredentials. Its reply has one result for each user. */
#include "controller/decision.h"
#include "controller/security.h"
#include "net/sasl/scram.h"
#include "protocol/scram_credentials.h"

#define MOST_ITERATIONS 16384

static size_t count_of(const repl__alter_credentials_request *request)
{
    return request->deletions.count + request->upsertions.count;
}

/* Deletions come first. */
static repl__item_key user_at(const void *body, size_t index)
{
    const repl__alter_credentials_request *request = body;
    size_t deletions = request->deletions.count;
    return (repl__item_key){.name = index < deletions
                                        ? request->deletions.items[index].name
                                        : request->upsertions.items[index - deletions].name};
}

static int check_user(repl__decision *decision, repl__span name, int8_t mechanism)
{
    if (repl__decision_level(decision) < REPL__LEVEL_SCRAM)
        return repl__refuse(decision, KAFKA_UNSUPPORTED_VERSION,
                            "SCRAM needs metadata.version 3.5-IV2");
    if (!name.length)
        return repl__refuse(decision, KAFKA_UNACCEPTABLE_CREDENTIAL, "the user's name is empty");
    if (mechanism != REPL_HASH_SHA256 && mechanism != REPL_HASH_SHA512)
        return repl__refuse(decision, KAFKA_UNSUPPORTED_SASL_MECHANISM,
                            "SCRAM mechanism %d is unknown", mechanism);
    return 0;
}

static int delete_credential(repl__decision *decision, const repl__credential_deletion *asked)
{
    repl__scram_record record = {.name = asked->name, .mechanism = asked->mechanism};
    int rc = check_user(decision, asked->name, asked->mechanism);
    if (rc)
        return rc;
    if (!repl__entries_find(&decision->state.entries, REPL__CREDENTIALS, &record))
        return repl__refuse(decision, KAFKA_RESOURCE_NOT_FOUND, "the user has no such credential");
    repl__emit(decision, REPL_META_REMOVE_USER_SCRAM_CREDENTIAL, 0, &record);
    return 0;
}

static int put_credential(repl__decision *decision, const repl__credential_upsertion *asked)
{
    repl_engine *engine = decision->decider->engine;
    int rc = check_user(decision, asked->name, asked->mechanism);
    if (rc)
        return rc;
    if (asked->iterations < REPL__SCRAM_LEAST_ITERATIONS || asked->iterations > MOST_ITERATIONS)
        return repl__refuse(decision, KAFKA_UNACCEPTABLE_CREDENTIAL,
                            "the iterations must be from %d to %d", REPL__SCRAM_LEAST_ITERATIONS,
                            MOST_ITERATIONS);
    if (!asked->salt.length || !asked->salted_password.length)
        return repl__refuse(decision, KAFKA_UNACCEPTABLE_CREDENTIAL,
                            "the salt or the salted password is empty");
    repl__scram_keys keys;
    repl_error cause = REPL__ERROR_INIT;
    if (repl__scram_derive(engine, (uint32_t)asked->mechanism, asked->salted_password, &keys,
                           &cause))
        return repl__refuse(decision, KAFKA_UNSUPPORTED_SASL_MECHANISM, "%s", cause.message);
    repl__emit(decision, REPL_META_USER_SCRAM_CREDENTIAL, 0,
               &(repl__scram_record){.name = asked->name,
                                     .mechanism = asked->mechanism,
                                     .iterations = asked->iterations,
                                     .salt = asked->salt,
                                     .stored_key = {keys.stored, keys.length},
                                     .server_key = {keys.server, keys.length}});
    return 0;
}

static int compare_users(const void *a, const void *b)
{
    return repl__span_order(((const repl__altered_user *)a)->name,
                            ((const repl__altered_user *)b)->name);
}

static void list_each_once(repl__alter_credentials_response *response)
{
    repl__altered_user *users = response->users.items;
    size_t count = 0;
    repl__sort(users, response->users.count, sizeof *users, compare_users);
    for (size_t i = 0; i < response->users.count; i++)
        if (!count || compare_users(&users[count - 1], &users[i]))
            users[count++] = users[i];
    response->users.count = count;
}

static int alter_credentials(repl__decision *decision, const void *body, void *reply)
{
    const repl__alter_credentials_request *request = body;
    repl__alter_credentials_response *response = reply;
    size_t count = count_of(request);
    size_t deletions = request->deletions.count;
    int rc = repl__check_item_count(decision, count, "credentials");
    const bool *repeats = rc ? NULL : repl__find_repeats(decision, request, count, user_at);
    if (!repeats || !REPL__REPLY_ALLOC(decision, response->users, count))
        return rc;
    for (size_t i = 0; !decision->rc && i < count; i++) {
        repl__altered_user *result = &response->users.items[i];
        result->name = user_at(request, i).name;
        if (repeats[i])
            rc = repl__refuse(decision, KAFKA_DUPLICATE_RESOURCE,
                              "the request names the user twice");
        else if (i < deletions)
            rc = delete_credential(decision, &request->deletions.items[i]);
        else
            rc = put_credential(decision, &request->upsertions.items[i - deletions]);
        repl__decision_answer(decision, rc, &result->error, &result->message);
    }
    list_each_once(response);
    return 0;
}

static void refuse_users(const void *request, void *reply, repl__arena *arena, int16_t code,
                         repl__span message)
{
    repl__alter_credentials_response *response = reply;
    (void)REPL__ARRAY_ALLOC(arena, response->users, count_of(request));
    for (size_t i = 0; i < response->users.count; i++)
        response->users.items[i] = (repl__altered_user){user_at(request, i).name, code,
                                                        repl__message_for_item(message, i)};
    list_each_once(response);
}

const repl__operation repl__alter_credentials_operation = {.api = &repl__alter_credentials_api,
                                                           .cluster_access = REPL__ACL_ALTER,
                                                           .is_atomic = true,
                                                           .decide = alter_credentials,
                                                           .refuse_items = refuse_users};
