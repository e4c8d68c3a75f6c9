/* DescribeUserScramCredentials: which users have which mechanisms. It shows no salt and no key. */
#include "broker/api/handlers.h"
#include "protocol/scram_credentials.h"
#include "server/security.h"

#define MECHANISM_COUNT 2

static int compare_users(const void *a, const void *b)
{
    return repl__span_order(((const repl__described_user *)a)->name,
                            ((const repl__described_user *)b)->name);
}

static bool describe_user(repl__arena *arena, const repl__entries *entries,
                          repl__described_user *user)
{
    if (!REPL__ARRAY_ALLOC(arena, user->credentials, MECHANISM_COUNT))
        return false;
    user->credentials.count = 0;
    for (int8_t mechanism = REPL_HASH_SHA256; mechanism <= REPL_HASH_SHA512; mechanism++) {
        const repl_meta_record *entry =
            repl__entries_find(entries, REPL__CREDENTIALS,
                               &(repl__scram_record){.name = user->name, .mechanism = mechanism});
        if (entry)
            user->credentials.items[user->credentials.count++] = (repl__credential_info){
                mechanism, ((const repl__scram_record *)entry->body)->iterations};
    }
    if (!user->credentials.count) {
        user->error = KAFKA_RESOURCE_NOT_FOUND;
        user->message = repl__span_of("the user has no credential");
    }
    return true;
}

/* The reply points into the image: it is written before anything can change that. */
static int serve_describe_credentials(repl__request *request, repl_error *err)
{
    const repl__describe_credentials_request *asked = request->body;
    repl__describe_credentials_response *reply = request->reply;
    const repl_meta_image *image = request->server->security->image;
    if (!repl__authorize_cluster(request->context, REPL__ACL_DESCRIBE)) {
        reply->error = KAFKA_CLUSTER_AUTHORIZATION_FAILED;
        if (REPL__ANSWERS_ALLOC(request, reply->users, asked->users.count))
            for (size_t i = 0; i < asked->users.count; i++)
                reply->users.items[i] = (repl__described_user){.error = reply->error};
        return 0;
    }
    if (!image)
        return 0;
    const repl__map *all = &image->state.entries.sections[REPL__CREDENTIALS];
    size_t count = asked->users.count ? asked->users.count : repl__map_count(all);
    if (!REPL__ANSWERS_ALLOC(request, reply->users, count))
        return repl__request_too_large(request, err);
    repl__described_user *users = reply->users.items;
    for (size_t i = 0; i < count; i++) {
        const repl_meta_record *entry = asked->users.count ? NULL : repl__map_at(all, i);
        users[i].name =
            entry ? ((const repl__scram_record *)entry->body)->name : asked->users.items[i].name;
    }
    repl__sort(users, count, sizeof *users, compare_users);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!kept || compare_users(&users[kept - 1], &users[i])) {
            users[kept] = users[i];
            if (!describe_user(&request->arena, &image->state.entries, &users[kept++]))
                return repl__request_too_large(request, err);
        } else if (asked->users.count) {
            users[kept - 1] = (repl__described_user){
                .name = users[i].name,
                .error = KAFKA_DUPLICATE_RESOURCE,
                .message = repl__span_of("the request names the user twice")};
        }
    }
    reply->users.count = kept;
    return 0;
}

const repl__handler repl__describe_credentials_handler = {
    .api = &repl__describe_credentials_api,
    .start = serve_describe_credentials,
};
