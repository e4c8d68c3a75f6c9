package librepl

// #include "runner.h"
import "C"

import (
	"context"
	"errors"
	"io"
	"runtime"
	"time"
)

// In place of an offset.
const (
	Earliest int64 = C.REPL_OFFSET_EARLIEST // The first record.
	Latest   int64 = C.REPL_OFFSET_LATEST   // After the records that can be read now.
)

// Isolation is how far a reader may go.
type Isolation uint32

// The isolation levels.
const (
	Uncommitted Isolation = C.REPL_READ_UNCOMMITTED // To the high watermark.
	Committed   Isolation = C.REPL_READ_COMMITTED   // To an open transaction, and no aborted one.
	Appended    Isolation = C.REPL_READ_APPENDED    // To the end.
	Durable     Isolation = C.REPL_READ_DURABLE     // To the end of what survives a power cut.
)

// How long a call with no context waits for a busy log or a tier.
const patience = 30 * time.Second

// Reader is a position in a log. An error loses no record, and ErrOutOfRange repeats until the next
// SeekTo.
type Reader struct {
	engine *engine
	reader *C.repl_log_reader
}

func newReader(ctx context.Context, engine *engine, open func(**C.repl_log_reader) error) (*Reader, error) {
	var reader *C.repl_log_reader
	if err := engine.repeat(ctx, errAgain, func() error { return open(&reader) }); err != nil {
		return nil, err
	}
	self := &Reader{engine, reader}
	runtime.SetFinalizer(self, func(self *Reader) { go self.Close() })
	return self, nil
}

// Close frees the reader's buffer. It may come before or after the log's.
func (r *Reader) Close() error {
	return r.engine.locked(func() error {
		C.repl_log_reader_free(r.reader)
		r.reader = nil
		return nil
	})
}

func (r *Reader) call(call func(*C.repl_error) C.int) error {
	defer runtime.KeepAlive(r)
	return r.engine.run(func() error {
		if r.reader == nil {
			return ErrClosed
		}
		return check(call)
	})
}

func (r *Reader) read() (record Record, err error) {
	err = r.call(func(e *C.repl_error) C.int {
		native := C.repl_record{size: C.sizeof_repl_record}
		code := C.repl_log_reader_next(r.reader, &native, e)
		if code == 0 {
			record = copyRecord(&native)
		}
		return code
	})
	return record, err
}

// Next returns the next record, or io.EOF at the end of the log. A later call goes on from there.
func (r *Reader) Next() (Record, error) {
	record, err := r.read()
	if errors.Is(err, errAgain) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		record, err = r.readWhenReady(ctx)
	}
	if errors.Is(err, errEnd) {
		err = io.EOF
	}
	return record, err
}

func (r *Reader) readWhenReady(ctx context.Context) (record Record, err error) {
	err = r.engine.repeat(ctx, errAgain, func() (err error) {
		record, err = r.read()
		return err
	})
	return record, err
}

// Wait returns the next record once there is one, or an error that wraps the context's.
func (r *Reader) Wait(ctx context.Context) (record Record, err error) {
	err = r.engine.repeat(ctx, errEnd, func() (err error) {
		record, err = r.readWhenReady(ctx)
		return err
	})
	return record, err
}

// SeekTo moves to an offset, Earliest or Latest.
func (r *Reader) SeekTo(offset int64) error {
	return r.call(func(e *C.repl_error) C.int {
		return C.repl_log_reader_seek(r.reader, C.int64_t(offset), e)
	})
}

// Position returns where the next read starts, and so the value to keep in a cursor.
func (r *Reader) Position() (position int64, err error) {
	err = r.call(func(*C.repl_error) C.int {
		position = int64(C.repl_log_reader_position(r.reader))
		return 0
	})
	return position, err
}
