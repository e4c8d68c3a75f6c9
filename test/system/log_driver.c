/* Drives a lone log for the system tests, through the public API alone.
 *
 *     log_driver hold DIR
 *         opens it for writing, says so, and waits to be killed
 *     log_driver churn DIR STEPS delete|compact
 *         appends, truncates, and deletes or compacts; each value is the record's offset
 *     log_driver follow DIR STEPS delete|compact
 *         reads beside that writer until its last record, and checks all that it is given
 *     log_driver read|offsets DIR ISOLATION
 *         prints the offset of each record, and for read its value
 */
#include <inttypes.h>
#include <librepl/repl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define VALUE_BYTES 100

static repl_error err;

static void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "log_driver: %s\n", err.message);
        exit(1);
    }
}

static repl_log_info describe(const repl_log *log)
{
    repl_log_info info = {.size = sizeof info};
    check(repl_log_describe(log, &info, &err));
    return info;
}

/* The length varies, so that a position from before a truncation is no batch after it. */
static void append(repl_log *log, long step, uint8_t key)
{
    char value[VALUE_BYTES] = {0};
    snprintf(value, sizeof value, "%" PRId64, describe(log).end_offset);
    const repl_record record = {.size = sizeof record,
                                .key = &key,
                                .key_length = 1,
                                .value = (const uint8_t *)value,
                                .value_length = (size_t)(VALUE_BYTES - step % 7)};
    check(repl_log_append_record(log, &record, NULL, &err));
}

static void churn(repl_log *log, long steps, const char *policy)
{
    check(repl_log_set(log, "segment.bytes", "4000", &err));
    check(repl_log_set(log, "cleanup.policy", policy, &err));
    check(repl_log_set(log, "retention.bytes", "40000", &err));
    for (long step = 1; step <= steps; step++) {
        append(log, step, (uint8_t)(1 + step % 50));
        if (step % 97 == 0)
            check(repl_log_truncate(log, describe(log).end_offset - step % 30, &err));
        if (step % 150 == 0)
            check(repl_log_maintain(log, &err));
    }
    append(log, 0, 0);
}

static void follow(repl_log *log, const char *policy)
{
    repl_record record = {.size = sizeof record};
    int64_t offset = 0;
    puts("following");
    fflush(stdout);
    for (uint8_t key = 1; key;) {
        int64_t wanted = offset;
        int rc = repl_log_read_record(log, &offset, REPL_READ_APPENDED, &record, &err);
        if (rc == REPL_EEND) {
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
            continue;
        }
        if (rc == REPL_ERANGE) {
            offset = describe(log).start_offset;
            continue;
        }
        check(rc);
        if (strtoll((const char *)record.value, NULL, 10) != record.offset ||
            (strcmp(policy, "delete") == 0 ? record.offset != wanted : record.offset < wanted)) {
            printf("at %" PRId64 " came %" PRId64 "\n", wanted, record.offset);
            exit(1);
        }
        key = record.key[0];
    }
    printf("ended at %" PRId64 "\n", offset);
}

static void print_all(repl_log *log, uint32_t isolation, int with_values)
{
    repl_record record = {.size = sizeof record};
    int64_t offset = describe(log).local_start_offset;
    for (int rc;
         (rc = repl_log_read_record(log, &offset, isolation, &record, &err)) != REPL_EEND;) {
        check(rc);
        printf("%" PRId64 " %.*s\n", record.offset, with_values ? (int)record.value_length : 0,
               record.value ? (const char *)record.value : "");
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    int writes = strcmp(argv[1], "hold") == 0 || strcmp(argv[1], "churn") == 0;
    repl_engine *engine;
    repl_log *log;
    check(repl_engine_new(NULL, &engine, &err));
    check(writes ? repl_log_open(engine, argv[2], REPL_LOG_CREATE, &log, &err)
                 : repl_log_open_read_only(engine, argv[2], &log, &err));
    if (argc == 3) {
        puts("holding");
        fflush(stdout);
        pause();
    } else if (argc == 4) {
        print_all(log, (uint32_t)strtol(argv[3], NULL, 10), strcmp(argv[1], "read") == 0);
    } else if (writes) {
        churn(log, strtol(argv[3], NULL, 10), argv[4]);
        printf("ended at %" PRId64 "\n", describe(log).end_offset);
    } else {
        follow(log, argv[4]);
    }
    check(repl_log_close(log, &err));
    repl_engine_free(engine);
    return 0;
}
