#include "quorum/election.h"

#include <stdio.h>

#include "meta/reader.h"
#include "record/control.h"

#define QUORUM_STATE_FILE "quorum-state"
#define QUORUM_STATE_MOST_BYTES 65536
#define OLD_BOOTSTRAP_FILE "bootstrap.checkpoint"
#define MOST_ENDPOINTS 16
#define CLOCK_START_MS INT64_C(1767225600000)
#define CLOCK_MOST_SECONDS 1892160000

int32_t repl__clock_epoch(const repl_engine *engine)
{
    int64_t seconds = (repl__wall_ms(engine) - CLOCK_START_MS) / 1000;
    return seconds > 0 && seconds <= CLOCK_MOST_SECONDS ? (int32_t)seconds : 0;
}

/* Finds the next "key": NUMBER. The file is one flat line of Kafka's, with no other strings than
 * ids in it, so this needs no JSON parser. */
static bool next_number(const char **text, const char *quoted_key, int32_t *number)
{
    const char *at = strstr(*text, quoted_key);
    if (!at)
        return false;
    at += strlen(quoted_key);
    at += strspn(at, ": \t\r\n");
    *text = at + strspn(at, "-0123456789");
    int64_t value = 0;
    if (!repl__parse_i64((repl__span){at, (size_t)(*text - at)}, &value) || !**text ||
        value < INT32_MIN || value > INT32_MAX)
        return false;
    *number = (int32_t)value;
    return true;
}

static int parse_quorum_state(repl__election_files *files, const char *text, int32_t node_id,
                              const char *path, repl_error *err)
{
    int32_t version = -1;
    if (!next_number(&(const char *){text}, "\"data_version\"", &version) ||
        !next_number(&(const char *){text}, "\"leaderEpoch\"", &files->stored_epoch))
        return repl__fail_at(err, REPL_ECORRUPT, path, -1, -1, "this is not a quorum's state");
    if (version != 0 && version != 1)
        return repl__fail_at(err, REPL_EUNSUPPORTED, path, -1, -1, "unknown data_version %d",
                             version);
    while (!files->has_other_voter && next_number(&text, "\"voterId\"", &files->other_voter))
        files->has_other_voter = files->other_voter != node_id;
    return 0;
}

static int read_quorum_state(repl__election_files *files, const repl__env *env,
                             const repl__voter_options *voter, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    repl__buffer text = repl__buffer_on(&env->mem);
    int rc = repl__path(path, voter->folder, err, QUORUM_STATE_FILE);
    if (!rc)
        rc = repl__fs_read_text(env, path, QUORUM_STATE_MOST_BYTES, &text, err);
    repl__put_i8(&text, 0);
    if (!rc)
        rc = text.failed || !text.data
                 ? repl__fail_memory(err)
                 : parse_quorum_state(files, (const char *)text.data, voter->node_id, path, err);
    repl__buffer_release(&text);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* A missing file leaves no image. */
static int read_snapshot(const repl__env *env, const char *path, repl_meta_image **image,
                         repl_error *err)
{
    repl__scanner file = {0};
    repl_meta_reader *reader = NULL;
    int rc = repl__scanner_open(&file, env, path, REPL__META_READ_BYTES, err);
    if (!rc)
        rc = repl__meta_reader_new(&env->mem, (repl__snapshot_id){0}, &reader, err);
    while (!rc && !*image)
        rc = repl__meta_reader_step(reader, &file, image, err);
    repl_meta_reader_free(reader);
    repl__scanner_close(&file);
    return rc == REPL_ENOTFOUND ? 0 : rc;
}

/* Kafka before 4.4 keeps the first records one level up, and only the voters in the folder. */
int repl__election_files_read(repl__election_files *files, const repl__env *env,
                              const repl__voter_options *voter, repl_error *err)
{
    char path[REPL__PATH_BYTES];
    int rc = read_quorum_state(files, env, voter, err);
    if (rc || (rc = repl__snapshot_path(path, voter->folder, (repl__snapshot_id){0}, err)) ||
        (rc = read_snapshot(env, path, &files->initial_voters, err)))
        return rc;
    if (files->initial_voters && files->initial_voters->state.entries.metadata_version) {
        files->bootstrap = repl_meta_image_retain(files->initial_voters);
        return 0;
    }
    char parent[REPL__PATH_BYTES];
    repl__path_parent(parent, voter->folder);
    rc = repl__path(path, parent, err, OLD_BOOTSTRAP_FILE);
    return rc ? rc : read_snapshot(env, path, &files->bootstrap, err);
}

void repl__election_files_release(repl__election_files *files)
{
    repl_meta_image_release(files->bootstrap);
    repl_meta_image_release(files->initial_voters);
    files->bootstrap = files->initial_voters = NULL;
}

int repl__quorum_state_write(const repl__env *env, const repl__voter_options *voter, int32_t epoch,
                             int16_t kraft_version, repl_error *err)
{
    char text[256];
    int length = kraft_version
                     ? snprintf(text, sizeof text,
                                "{\"leaderId\":%d,\"leaderEpoch\":%d,\"votedId\":-1,"
                                "\"votedDirectoryId\":\"AAAAAAAAAAAAAAAAAAAAAA\","
                                "\"data_version\":1}",
                                voter->node_id, epoch)
                     : snprintf(text, sizeof text,
                                "{\"clusterId\":\"\",\"leaderId\":%d,\"leaderEpoch\":%d,"
                                "\"votedId\":-1,\"appliedOffset\":0,"
                                "\"currentVoters\":[{\"voterId\":%d}],\"data_version\":0}",
                                voter->node_id, epoch, voter->node_id);
    char path[REPL__PATH_BYTES];
    int rc = repl__path(path, voter->folder, err, QUORUM_STATE_FILE);
    return rc ? rc : repl__fs_replace_file(env, path, text, (size_t)length, err);
}

static int refuse_voter(const repl__voter_options *voter, const char *source, int64_t other_id,
                        repl_error *err)
{
    return repl__fail(err, REPL_EUNSUPPORTED,
                      "%s has node %lld as a voter, and librepl can be a controller only as the "
                      "one voter of its quorum; this is node %d",
                      source, (long long)other_id, voter->node_id);
}

static int check_static_voters(const repl__voter_options *voter, const repl__election_files *files,
                               repl_error *err)
{
    repl__span item;
    for (repl__span rest = repl__span_of(voter->static_voters); repl__next_item(&rest, &item);) {
        const char *at = item.length ? memchr(item.data, '@', item.length) : NULL;
        int64_t id = voter->node_id;
        if (item.length &&
            (!at || !repl__parse_i64((repl__span){item.data, (size_t)(at - item.data)}, &id)))
            return repl__fail(err, REPL_EINVAL,
                              "controller.quorum.voters: \"%.*s\" is not ID@HOST:PORT",
                              (int)item.length, item.data);
        if (id != voter->node_id)
            return refuse_voter(voter, "controller.quorum.voters", id, err);
    }
    return files->has_other_voter ? refuse_voter(voter, QUORUM_STATE_FILE, files->other_voter, err)
                                  : 0;
}

/* Gives this node's entry, which borrows from the facts and the arena. */
static int find_own_entry(const repl__voter_options *voter, const repl__voters *voters,
                          repl__arena *arena, repl__meta_voter *own, repl_error *err)
{
    repl__meta_body body;
    repl_meta_record record = {.body = &body};
    int rc = repl__meta_decode_control(REPL_META_VOTERS, voters->bytes, voters->length, arena,
                                       &record, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < body.control.voters.count; i++)
        if (body.control.voters.items[i].voter_id != voter->node_id)
            return refuse_voter(voter, "the metadata log", body.control.voters.items[i].voter_id,
                                err);
    if (body.control.voters.count != 1 ||
        !repl__uuid_equal(&body.control.voters.items->voter_directory_id, &voter->directory_id))
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "the quorum's voter does not have the directory.id of meta.properties, "
                          "so this is a copy of its log, and may be behind");
    *own = body.control.voters.items[0];
    return 0;
}

/* Whether that changed the entry. Endpoints of other listeners stay. */
static bool update_endpoint(const repl__voter_options *voter, repl__meta_voter *own,
                            repl__meta_endpoint endpoints[MOST_ENDPOINTS])
{
    if (!voter->listener_name[0])
        return false;
    endpoints[0] = (repl__meta_endpoint){.name = repl__span_of(voter->listener_name),
                                         .host = repl__span_of(voter->address.host),
                                         .port = (uint16_t)voter->address.port};
    size_t count = 1;
    for (size_t i = 0; i < own->endpoints.count && count < MOST_ENDPOINTS; i++) {
        const repl__meta_endpoint *old = &own->endpoints.items[i];
        if (!repl__span_is(old->name, voter->listener_name))
            endpoints[count++] = *old;
        else if (repl__span_is(old->host, voter->address.host) && old->port == endpoints[0].port)
            return false;
    }
    own->endpoints.items = endpoints;
    own->endpoints.count = count;
    return true;
}

static int add_control(repl_engine *engine, repl__build *build, int kind, repl__control_record body,
                       repl_error *err)
{
    repl_meta_record record = {.kind = (int16_t)kind, .body = &body};
    repl__buffer_clear(&engine->scratch);
    int rc = repl__meta_encode(&record, &engine->scratch, err);
    if (!rc)
        repl__build_add_control(build, kind - REPL_META_CONTROL, repl__wall_ms(engine),
                                engine->scratch.data, engine->scratch.length);
    return rc;
}

static int write_first_batch(repl_engine *engine, repl__meta_voter *own, bool with_voters,
                             repl__election *election, repl__buffer *out, repl_error *err)
{
    repl__build build = repl__build_on(out);
    build.base_offset = election->end_offset;
    build.leader_epoch = election->epoch;
    repl__control_record body = {.leader_id = own->voter_id,
                                 .kraft_version = election->kraft_version,
                                 .voters = {own, 1},
                                 .granting_voters = {own, 1}};
    int rc = add_control(engine, &build, REPL_META_LEADER_CHANGE, body, err);
    if (!rc && with_voters &&
        !(rc = add_control(engine, &build, REPL_META_KRAFT_VERSION, body, err)))
        rc = add_control(engine, &build, REPL_META_VOTERS, body, err);
    election->end_offset += build.count;
    return rc ? rc : repl__build_finish(&build, NULL, err);
}

int repl__write_leader_change(repl_engine *engine, int32_t node_id, repl__election *election,
                              repl__buffer *out, repl_error *err)
{
    return write_first_batch(engine, &(repl__meta_voter){.voter_id = node_id}, false, election, out,
                             err);
}

/* For a log and a bootstrap snapshot that name no voters. */
static int choose_quorum(const repl__voter_options *voter, const repl__election_files *files,
                         repl__election *election, repl_error *err)
{
    bool is_new = !election->end_offset && voter->starts_dynamic;
    if (is_new && files->bootstrap)
        return repl__fail(err, REPL_EUNSUPPORTED,
                          "it was formatted with no voters, to join the quorum of others; format "
                          "it with --standalone, or name this node in controller.quorum.voters");
    election->kraft_version = is_new;
    return check_static_voters(voter, files, err);
}

int repl__elect_self(repl_engine *engine, const repl__voter_options *voter,
                     const repl__election_files *files, const repl__quorum_facts *logged,
                     repl__election *election, repl__buffer *out, repl_error *err)
{
    election->epoch = REPL__MAX(election->epoch, files->stored_epoch);
    if (election->epoch == INT32_MAX)
        return repl__fail(err, REPL_ELIMIT, "the quorum has used up its epochs");
    election->epoch++;
    const repl__quorum_facts *facts =
        logged->voters || !files->initial_voters ? logged : &files->initial_voters->state.quorum;
    repl__arena arena = repl__arena_on(&engine->env.mem);
    repl__meta_endpoint endpoints[MOST_ENDPOINTS];
    repl__meta_voter own = {voter->node_id, voter->directory_id, {0}, {0, 1}};
    election->kraft_version = facts->kraft_version;
    int rc = facts->voters ? find_own_entry(voter, facts->voters, &arena, &own, err)
                           : choose_quorum(voter, files, election, err);
    if (!rc) {
        bool is_news = update_endpoint(voter, &own, endpoints) || !logged->voters;
        rc =
            write_first_batch(engine, &own, election->kraft_version && is_news, election, out, err);
    }
    repl__arena_release(&arena);
    return rc;
}
