package librepl

// #include "runner.h"
import "C"

import (
	"context"
	"unsafe"
)

// Compression is one of Kafka's codecs.
type Compression int32

// The codecs.
const (
	Uncompressed Compression = C.REPL_CODEC_NONE
	Gzip         Compression = C.REPL_CODEC_GZIP
	Snappy       Compression = C.REPL_CODEC_SNAPPY
	LZ4          Compression = C.REPL_CODEC_LZ4
	Zstd         Compression = C.REPL_CODEC_ZSTD
)

// Log is one partition on disk, in Kafka's own files. Each call returns when its work is done.
type Log struct {
	engine *engine
	// A store's log is looked up for each call, since it may have been removed.
	find   func() (*C.repl_log, error)
	isLent bool
}

// OpenLog opens the directory as its one writer, and creates or recovers it if need be.
func OpenLog(path string, settings Settings) (*Log, error) {
	return openLog(path, settings, false)
}

// OpenLogReadOnly locks and changes nothing, and follows whoever is writing.
func OpenLogReadOnly(path string) (*Log, error) {
	return openLog(path, nil, true)
}

func openLog(path string, settings Settings, isReadOnly bool) (*Log, error) {
	engine, err := newEngine(C.REPL_RUNNER_FILES, settings)
	if err != nil {
		return nil, err
	}
	var log *C.repl_log
	err = engine.callWith(path, func(path *C.char, e *C.repl_error) C.int {
		if isReadOnly {
			return C.repl_log_open_read_only(engine.native(), path, &log, e)
		}
		return C.repl_log_open(engine.native(), path, C.REPL_LOG_CREATE, &log, e)
	})
	if err != nil {
		return nil, engine.fail(err)
	}
	engine.release = func(e *C.repl_error) C.int { return C.repl_log_close(log, e) }
	return &Log{engine: engine, find: func() (*C.repl_log, error) { return log, nil }}, nil
}

// Close syncs and unlocks the log. It does nothing to one that a store lends.
func (l *Log) Close() error {
	if l.isLent {
		return nil
	}
	return l.engine.close()
}

func (l *Log) call(call func(*C.repl_log, *C.repl_error) C.int) error {
	return l.engine.run(func() error {
		log, err := l.find()
		if err != nil {
			return err
		}
		return check(func(e *C.repl_error) C.int { return call(log, e) })
	})
}

// Append stores all of the records or none, as one batch, and returns the first one's offset.
// They survive a power cut after the next Sync.
func (l *Log) Append(records ...Record) (int64, error) {
	return l.AppendCompressed(Uncompressed, records...)
}

// AppendCompressed is Append with a codec.
func (l *Log) AppendCompressed(codec Compression, records ...Record) (int64, error) {
	if len(records) == 0 {
		_, end, err := l.Offsets()
		return end, err
	}
	info := C.repl_append_info{size: C.sizeof_repl_append_info, first_offset: -1}
	err := withRecords(records, func(native []C.repl_record) error {
		return l.call(func(log *C.repl_log, e *C.repl_error) C.int {
			var builder *C.repl_builder
			var data *C.uint8_t
			var length C.size_t
			code := C.repl_builder_new(l.engine.native(), C.int32_t(codec), &builder, e)
			defer C.repl_builder_free(builder)
			for i := 0; code == 0 && i < len(native); i++ {
				record := native[i] // Or else cgo would check the whole slice each time.
				code = C.repl_builder_add(builder, &record, e)
			}
			if code == 0 {
				code = C.repl_builder_finish(builder, &data, &length, e)
			}
			if code == 0 {
				code = C.repl_log_append(log, unsafe.Pointer(data), length, &info, e)
			}
			return code
		})
	})
	return int64(info.first_offset), err
}

// Sync makes all that was appended survive a power cut.
func (l *Log) Sync() error {
	return l.call(func(log *C.repl_log, e *C.repl_error) C.int { return C.repl_log_sync(log, e) })
}

// Offsets returns the first offset on disk, and the one that the next record gets.
func (l *Log) Offsets() (start, end int64, err error) {
	info := C.repl_log_info{size: C.sizeof_repl_log_info}
	err = l.call(func(log *C.repl_log, e *C.repl_error) C.int {
		return C.repl_log_describe(log, &info, e)
	})
	return int64(info.local_start_offset), int64(info.end_offset), err
}

// Reader returns a reader at an offset, Earliest or Latest.
func (l *Log) Reader(offset int64, isolation Isolation) (*Reader, error) {
	return newReader(context.Background(), l.engine, func(out **C.repl_log_reader) error {
		return l.call(func(log *C.repl_log, e *C.repl_error) C.int {
			return C.repl_log_reader_new(log, C.int64_t(offset), C.uint32_t(isolation), out, e)
		})
	})
}

// Cursor returns an offset that is kept with the log. An unknown one stands at the start.
func (l *Log) Cursor(name string) (int64, error) {
	var offset C.int64_t
	err := withText(name, func(name *C.char) error {
		return l.call(func(log *C.repl_log, e *C.repl_error) C.int {
			return C.repl_log_get_cursor(log, name, &offset, e)
		})
	})
	return int64(offset), err
}

// SetCursor sets a cursor, and syncs the log.
func (l *Log) SetCursor(name string, offset int64) error {
	return withText(name, func(name *C.char) error {
		return l.call(func(log *C.repl_log, e *C.repl_error) C.int {
			return C.repl_log_set_cursor(log, name, C.int64_t(offset), e)
		})
	})
}

// DeleteBefore deletes the records below the offset.
func (l *Log) DeleteBefore(offset int64) error {
	return l.call(func(log *C.repl_log, e *C.repl_error) C.int {
		return C.repl_log_delete_before(log, C.int64_t(offset), e)
	})
}
