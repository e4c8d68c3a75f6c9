/* Prints what the ordered reader returns, in the format of java/ReadPartitions.java.
 *
 *     read_partitions SERVERS read_committed|read_uncommitted[,reset] TOPIC:PARTITION:FROM:TO...
 *
 * Each range is read in turn, until the position reaches TO; a TO of -1 is the partition's end. */
#include <inttypes.h>
#include <librepl/host.h>
#include <librepl/reader.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static repl_error error = {.size = sizeof error};

static void check(int rc)
{
    if (!rc)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void print_hex(const uint8_t *data, size_t length)
{
    fputs(data ? " x" : " null", stdout);
    for (size_t i = 0; data && i < length; i++)
        printf("%02x", data[i]);
}

static void print_record(const repl_record *record)
{
    printf("%" PRId64 " %" PRId64, record->offset, record->timestamp);
    print_hex(record->key, record->key_length);
    print_hex(record->value, record->value_length);
    for (size_t i = 0; i < record->header_count; i++) {
        print_hex(record->headers[i].key, record->headers[i].key_length);
        print_hex(record->headers[i].value, record->headers[i].value_length);
    }
    putchar('\n');
}

static int64_t next_number(char **rest)
{
    const char *word = strsep(rest, ":");
    return word ? strtoll(word, NULL, 10) : -1;
}

static void read_range(repl_host *host, repl_reader *reader, char *range)
{
    printf("range %s\n", range);
    const char *topic = strsep(&range, ":");
    int32_t partition = (int32_t)next_number(&range);
    check(repl_reader_assign(reader, topic, partition, next_number(&range), &error));
    int64_t last = next_number(&range);
    repl_reader_partition state = {.size = sizeof state};
    for (;;) {
        repl_record record = {.size = sizeof record};
        int rc = repl_reader_next(reader, &record, NULL, &error);
        if (rc != REPL_EAGAIN) {
            check(rc);
            print_record(&record);
            continue;
        }
        (void)repl_reader_status(reader, topic, partition, &state, NULL);
        int64_t end = last >= 0 ? last : state.end_offset;
        if (end >= 0 && state.position >= end)
            break;
        fflush(stdout);
        check(repl_host_turn(host, -1, &error));
    }
    printf("position %" PRId64 "\n", state.position);
    check(repl_reader_unassign(reader, topic, partition, &error));
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    repl_host *host = NULL;
    repl_reader *reader = NULL;
    check(repl_host_new(NULL, &host, &error));
    repl_engine *engine = repl_host_engine(host);
    /* Small enough that the server cuts batches short. */
    check(repl_engine_set(engine, "max.partition.fetch.bytes", "3000", &error));
    check(repl_engine_set(engine, "fetch.max.wait.ms", "5", &error));
    check(repl_engine_set(engine, "retry.backoff.ms", "5", &error));
    check(repl_engine_set(engine, "reconnect.backoff.max.ms", "100", &error));
    uint32_t flags = (strstr(argv[2], "read_committed") ? REPL_READER_COMMITTED : 0) |
                     (strstr(argv[2], ",reset") ? REPL_READER_RESET_EARLIEST : 0);
    check(repl_reader_open(engine, argv[1], flags, &reader, &error));
    for (int i = 3; i < argc; i++)
        read_range(host, reader, argv[i]);
    check(repl_reader_close(reader, &error));
    check(repl_host_close(host, &error));
    return 0;
}
