/* Reading 100-byte records, one to a batch, beside SQLite in WAL mode. */
#include <librepl/repl.h>
#include <sqlite3.h>
#include <string.h>

#include "bench.h"
#include "support/random.h"

#define ERR (&bench_error)
#define VALUE_BYTES 100
#define RECORDS_PER_SEEK 10

typedef struct subject {
    int64_t count;
    repl_log *log;
    sqlite3 *db;
} subject;

/* Each value starts with its offset, which is also its row id. */
static void check_value(const void *value, size_t length, int64_t offset)
{
    BENCH_CHECK(length == VALUE_BYTES && !memcmp(value, &offset, sizeof offset));
}

static sqlite3_stmt *prepare(const subject *s, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    BENCH_CHECK(!sqlite3_prepare_v2(s->db, sql, -1, &statement, NULL));
    return statement;
}

static void fill(subject *s, repl_engine *engine)
{
    BENCH_CHECK(!repl_log_open(engine, bench_path_of("t-0").text, REPL_LOG_CREATE, &s->log, ERR));
    BENCH_CHECK(!sqlite3_open(bench_path_of("db").text, &s->db));
    BENCH_CHECK(!sqlite3_exec(s->db,
                              "PRAGMA journal_mode=WAL;"
                              "CREATE TABLE t(id INTEGER PRIMARY KEY, value BLOB); BEGIN",
                              NULL, NULL, NULL));
    sqlite3_stmt *insert = prepare(s, "INSERT INTO t VALUES(?, ?)");
    uint8_t value[VALUE_BYTES] = {0};
    const repl_record record = {
        .size = sizeof record, .value = value, .value_length = sizeof value};
    for (int64_t offset = 0; offset < s->count; offset++) {
        memcpy(value, &offset, sizeof offset);
        BENCH_CHECK(!repl_log_append_record(s->log, &record, NULL, ERR));
        BENCH_CHECK(!sqlite3_bind_int64(insert, 1, offset) &&
                    !sqlite3_bind_blob(insert, 2, value, sizeof value, SQLITE_STATIC) &&
                    sqlite3_step(insert) == SQLITE_DONE && !sqlite3_reset(insert));
    }
    sqlite3_finalize(insert);
    BENCH_CHECK(!sqlite3_exec(s->db, "COMMIT; PRAGMA wal_checkpoint(TRUNCATE)", NULL, NULL, NULL));
    BENCH_CHECK(!repl_log_sync(s->log, ERR));
}

static repl_log_reader *reader_at(const subject *s, int64_t offset)
{
    repl_log_reader *reader = NULL;
    BENCH_CHECK(!repl_log_reader_new(s->log, offset, REPL_READ_COMMITTED, &reader, ERR));
    return reader;
}

static void read_one(repl_log_reader *reader, int64_t offset)
{
    repl_record record;
    record.size = sizeof record;
    BENCH_CHECK(!repl_log_reader_next(reader, &record, ERR));
    check_value(record.value, record.value_length, offset);
}

static void step_one(sqlite3_stmt *query, int64_t offset)
{
    BENCH_CHECK(sqlite3_step(query) == SQLITE_ROW);
    const void *value = sqlite3_column_blob(query, 0);
    check_value(value, (size_t)sqlite3_column_bytes(query, 0), offset);
}

static double read_in_order(void *context)
{
    const subject *s = context;
    double start = bench_seconds();
    repl_log_reader *reader = reader_at(s, 0);
    for (int64_t offset = 0; offset < s->count; offset++)
        read_one(reader, offset);
    repl_log_reader_free(reader);
    return (double)s->count / (bench_seconds() - start);
}

static double select_in_order(void *context)
{
    const subject *s = context;
    double start = bench_seconds();
    sqlite3_stmt *query = prepare(s, "SELECT value FROM t ORDER BY id");
    for (int64_t offset = 0; offset < s->count; offset++)
        step_one(query, offset);
    sqlite3_finalize(query);
    return (double)s->count / (bench_seconds() - start);
}

static double read_halves_in_turn(void *context)
{
    const subject *s = context;
    int64_t half = s->count / 2;
    double start = bench_seconds();
    repl_log_reader *readers[] = {reader_at(s, 0), reader_at(s, half)};
    for (int64_t offset = 0; offset < half; offset++) {
        read_one(readers[0], offset);
        read_one(readers[1], half + offset);
    }
    repl_log_reader_free(readers[0]);
    repl_log_reader_free(readers[1]);
    return (double)(2 * half) / (bench_seconds() - start);
}

static double read_records_from(const subject *s, int64_t positions)
{
    int64_t share = s->count / positions;
    repl_record record = {.size = sizeof record};
    double start = bench_seconds();
    for (int64_t i = 0; i < share; i++) {
        for (int64_t first = 0; first < positions * share; first += share) {
            int64_t offset = first + i;
            BENCH_CHECK(!repl_log_read_record(s->log, &offset, REPL_READ_COMMITTED, &record, ERR));
            check_value(record.value, record.value_length, first + i);
        }
    }
    return (double)(positions * share) / (bench_seconds() - start);
}

static double read_records_from_one(void *context)
{
    return read_records_from(context, 1);
}

static double read_records_from_two(void *context)
{
    return read_records_from(context, 2);
}

static double read_at_random(void *context)
{
    const subject *s = context;
    int64_t seeks = s->count / RECORDS_PER_SEEK;
    uint64_t state = 1;
    double start = bench_seconds();
    repl_log_reader *reader = reader_at(s, 0);
    for (int64_t i = 0; i < seeks; i++) {
        int64_t offset = (int64_t)(random_next(&state) % (uint64_t)s->count);
        BENCH_CHECK(!repl_log_reader_seek(reader, offset, ERR));
        read_one(reader, offset);
    }
    repl_log_reader_free(reader);
    return (double)seeks / (bench_seconds() - start);
}

/* In one transaction, which spares SQLite the locks that each query would take. */
static double select_at_random(void *context)
{
    const subject *s = context;
    int64_t seeks = s->count / RECORDS_PER_SEEK;
    uint64_t state = 1;
    double start = bench_seconds();
    BENCH_CHECK(!sqlite3_exec(s->db, "BEGIN", NULL, NULL, NULL));
    sqlite3_stmt *query = prepare(s, "SELECT value FROM t WHERE id = ?");
    for (int64_t i = 0; i < seeks; i++) {
        int64_t offset = (int64_t)(random_next(&state) % (uint64_t)s->count);
        BENCH_CHECK(!sqlite3_bind_int64(query, 1, offset));
        step_one(query, offset);
        BENCH_CHECK(!sqlite3_reset(query));
    }
    sqlite3_finalize(query);
    BENCH_CHECK(!sqlite3_exec(s->db, "COMMIT", NULL, NULL, NULL));
    return (double)seeks / (bench_seconds() - start);
}

static void compare(subject *s, const char *work, double (*ours)(void *), const char *other,
                    double (*theirs)(void *))
{
    const bench_side sides[] = {{"librepl", ours, s}, {other, theirs, s}};
    bench_compare(work, "records/s", sides, 2);
}

int main(void)
{
    repl_engine *engine = NULL;
    subject s = {.count = (int64_t)bench_scaled(1000000)};
    BENCH_CHECK(!repl_engine_new(NULL, &engine, ERR));
    fill(&s, engine);
    compare(&s, "read in order", read_in_order, "SQLite", select_in_order);
    compare(&s, "read at random", read_at_random, "SQLite", select_at_random);
    compare(&s, "read, two readers", read_halves_in_turn, "one position", read_in_order);
    compare(&s, "read, two offsets", read_records_from_two, "one position", read_records_from_one);
    BENCH_CHECK(!sqlite3_close(s.db) && !repl_log_close(s.log, ERR));
    repl_engine_free(engine);
    return 0;
}
