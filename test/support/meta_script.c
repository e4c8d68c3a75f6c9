#include "support/meta_script.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "meta/schema.h"
#include "record/build.h"
#include "support/random.h"
#include "support/test.h"

const char script_everything[] =
    "FEATURE_LEVEL name=metadata.version feature_level=33;"
    "FEATURE_LEVEL name=eligible.leader.replicas.version feature_level=1;"
    "REGISTER_BROKER broker_id=1 broker_epoch=10 incarnation_id=#90 fenced=0 rack=east"
    "  is_migrating_zk_broker=1 log_dirs=[#51,#52] cordoned_log_dirs=[]"
    "  end_points.0.name=PLAINTEXT end_points.0.host=one end_points.0.port=49092"
    "  end_points.1.name=SSL end_points.1.host=one end_points.1.port=9093"
    "  end_points.1.security_protocol=1 features.0.name=metadata.version"
    "  features.0.min_supported_version=7 features.0.max_supported_version=33;"
    "REGISTER_BROKER broker_id=2 broker_epoch=20 rack=null in_controlled_shutdown=1;"
    "REGISTER_CONTROLLER controller_id=9 incarnation_id=#91 end_points.0.name=CONTROLLER"
    "  end_points.0.host=nine end_points.0.port=9094;"
    "TOPIC name=orders topic_id=#1;"
    "PARTITION topic_id=#1 partition_id=0 replicas=[1,2] isr=[1] leader=1 leader_epoch=3"
    "  partition_epoch=5 directories=[#51,#53] eligible_leader_replicas=[2];"
    "PARTITION topic_id=#1 partition_id=1 replicas=[2,1,3] isr=[2] leader=2 leader_epoch=0"
    "  partition_epoch=0 adding_replicas=[3] removing_replicas=[1] leader_recovery_state=1;"
    "CONFIG resource_type=2 resource_name=orders name=retention.ms value='1000;"
    "CONFIG resource_type=4 resource_name=' name=min.insync.replicas value='2;"
    "CLIENT_QUOTA entity.0.entity_type=user entity.0.entity_name=ann"
    "  entity.1.entity_type=client-id entity.1.entity_name=null key=producer_byte_rate value=1.5;"
    "PRODUCER_IDS broker_id=1 broker_epoch=10 next_producer_id=2000;"
    "ACCESS_CONTROL_ENTRY id=#70 resource_type=2 resource_name=orders pattern_type=3"
    "  principal=User:ann host=* operation=3 permission_type=3;"
    "USER_SCRAM_CREDENTIAL name=ann mechanism=1 salt=s stored_key=k server_key=v iterations=4096;"
    "DELEGATION_TOKEN token_id=t1 owner=User:ann requester=User:bob renewers=[User:bob]"
    "  issue_timestamp=1 max_timestamp=3 expiration_timestamp=2";

repl_uuid script_id(uint64_t number)
{
    repl_uuid id = {{0}};
    uint64_t state = number;
    if (number) {
        repl__store_i64(id.bytes, (int64_t)random_next(&state));
        repl__store_i64(id.bytes + 8, (int64_t)random_next(&state));
    }
    return id;
}

static int set_value(repl_meta_record *record, const char *path, char *value)
{
    char *end;
    if (*value == '[') {
        int rc = repl_meta_record_set_count(record, path, 0, ERR);
        char *item = strtok_r(value, "[,]", &end);
        for (int i = 0; !rc && item; i++, item = strtok_r(NULL, "[,]", &end)) {
            char item_path[128];
            snprintf(item_path, sizeof item_path, "%s.%d", path, i);
            rc = set_value(record, item_path, item);
        }
        return rc;
    }
    if (*value == '#') {
        repl_uuid id = script_id(strtoull(value + 1, NULL, 10));
        return repl_meta_record_set_bytes(record, path, &id, sizeof id, ERR);
    }
    if (strcmp(value, "null") == 0)
        return repl_meta_record_set_count(record, path, -1, NULL) &&
               repl_meta_record_set_bytes(record, path, NULL, 0, ERR);
    int64_t number = strtoll(value, &end, 10);
    if (!*end)
        return repl_meta_record_set_number(record, path, number, ERR);
    double real = strtod(value, &end);
    if (!*end)
        return repl_meta_record_set_real(record, path, real, ERR);
    value += *value == '\'';
    return repl_meta_record_set_bytes(record, path, value, strlen(value), ERR);
}

static int32_t kind_named(const char *name)
{
    int32_t kind = 0;
    while (repl__meta_schema_check(kind, 0, NULL) ||
           strcmp(repl__meta_schema_of(kind)->name, name) != 0)
        if (++kind > REPL_META_UNREGISTER_CONTROLLER)
            ck_abort_msg("no kind of record is named %s", name);
    return kind;
}

repl_meta_record *script_record(repl_engine *engine, const char *text)
{
    char *copy = strndup(text, strcspn(text, ";|"));
    char *rest;
    char *name = strtok_r(copy, " ", &rest);
    char *version_text = strchr(name, '@');
    if (version_text)
        *version_text++ = '\0';
    int32_t kind = kind_named(name);
    int32_t version = version_text ? (int32_t)strtol(version_text, NULL, 10)
                                   : repl__meta_schema_of(kind)->highest_version;
    repl_meta_record *record;
    OK(repl_meta_record_new(engine, kind, version, &record, ERR));
    for (char *path; (path = strtok_r(NULL, " ", &rest));) {
        char *value = path + strcspn(path, "=");
        *value++ = '\0';
        if (set_value(record, path, value))
            ck_abort_msg("%s", test_error.message);
    }
    free(copy);
    return record;
}

static const char *after_record(const char *script)
{
    script += strcspn(script, ";|");
    return script + (*script != '\0');
}

int script_replay(repl_engine *engine, repl_meta_delta *delta, const char *script, repl_error *err)
{
    int rc = 0;
    for (; !rc && *script; script = after_record(script)) {
        repl_meta_record *record = script_record(engine, script);
        rc = repl_meta_delta_replay(delta, record, err);
        repl_meta_record_free(record);
    }
    return rc;
}

repl_meta_image *script_image(repl_engine *engine, const repl_meta_image *base, const char *script)
{
    repl_meta_image *image;
    repl_meta_delta *delta;
    repl_meta_provenance provenance = {.size = sizeof provenance};
    OK(repl_meta_image_new(engine, &image, ERR));
    OK(repl_meta_image_provenance(base ? base : image, &provenance));
    OK(repl_meta_delta_new(base ? base : image, 0, &delta, ERR));
    repl_meta_image_release(image);
    OK(script_replay(engine, delta, script, ERR));
    provenance.offset++;
    provenance.epoch = 1;
    provenance.batch_aligned = 1;
    OK(repl_meta_delta_apply(delta, &provenance, &image, ERR));
    repl_meta_delta_free(delta);
    return image;
}

void script_batches(repl_engine *engine, script_log *log, const char *script, repl__buffer *out)
{
    while (*script) {
        repl__build build = repl__build_on(out);
        build.base_offset = log->next_offset;
        build.leader_epoch = log->epoch;
        const char *batch_end = script + strcspn(script, "|");
        for (; script < batch_end; script = after_record(script), log->next_offset++) {
            repl_meta_record *record = script_record(engine, script);
            const uint8_t *value;
            size_t length;
            OK(repl_meta_record_encode(record, &value, &length, ERR));
            repl__build_add(&build, 1000 * build.base_offset, NULL, 0, value, length);
            repl_meta_record_free(record);
        }
        OK(repl__build_finish(&build, NULL, ERR));
    }
}
