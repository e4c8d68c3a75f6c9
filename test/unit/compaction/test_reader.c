/* A log reader while its segments are compacted. */
#include "fixture.h"

static int64_t next_offset(repl_log_reader *reader)
{
    repl_record record = {.size = sizeof record};
    OK(repl_log_reader_next(reader, &record, ERR));
    return record.offset;
}

/* The second time it reads the directory as another process would, and so empties its buffer. */
TEST_LOOP(a_reader_goes_on_with_the_records_that_are_left, 2)
{
    fixture *f = fixture_new(0, 0);
    write_steps(f, "a=1 b=1 c=1 | a=2 d=1 b=2 | c=2 a=3 | e=1");
    repl_log *view = NULL;
    if (_i)
        OK(repl_log_open_read_only(f->world->engine, LOG_DIR, &view, ERR));
    repl_log_reader *reader = NULL;
    OK(repl_log_reader_new(_i ? view : f->log, 0, REPL_READ_COMMITTED, &reader, ERR));
    for (int64_t offset = 0; offset <= (_i ? 2 : 0); offset++)
        ck_assert_int_eq(next_offset(reader), offset);
    compact(f);
    for (int64_t offset = 4; offset <= 8; offset++)
        ck_assert_int_eq(next_offset(reader), offset);
    OK(repl_log_reader_seek(reader, 1, ERR));
    ck_assert_int_eq(next_offset(reader), 4);
    repl_log_reader_free(reader);
    OK(repl_log_close(view, ERR));
    fixture_free(f);
}
