package librepl

/*
#include "runner.h"
#include <stdlib.h>

extern int libreplOnProgress(void *user, repl_store *store, repl_progress *progress);
*/
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"time"
	"unsafe"
)

// Progress is how far a recovery has come. The totals are 0 until they are known.
type Progress struct {
	LogsRemaining     uint64
	SegmentsRemaining uint64
	BytesDone         uint64
	BytesTotal        uint64
	Remaining         time.Duration // An estimate; negative if there is none.
}

// StoreOptions may be left at their zero values.
type StoreOptions struct {
	Settings Settings
	Create   bool           // Make the directory if it is missing.
	Progress func(Progress) // Runs inside OpenStore.
}

// Partition names one of a store's logs.
type Partition struct {
	Topic string
	Index int32
}

// Store is a data directory, as a Kafka broker keeps it.
type Store struct {
	engine *engine
	store  *C.repl_store
}

type observer struct {
	ctx      context.Context
	report   func(Progress)
	panicked any
}

// A panic must not unwind through C, so it cancels the recovery and is raised again afterwards.
//
//export libreplOnProgress
func libreplOnProgress(user unsafe.Pointer, _ *C.repl_store, native *C.repl_progress) (cancel C.int) {
	self := (*cgo.Handle)(user).Value().(*observer)
	defer func() {
		if cause := recover(); cause != nil {
			self.panicked = cause
		}
		if self.panicked != nil || self.ctx.Err() != nil {
			cancel = 1
		}
	}()
	if self.report != nil {
		self.report(Progress{
			LogsRemaining:     uint64(native.logs_remaining),
			SegmentsRemaining: uint64(native.segments_remaining),
			BytesDone:         uint64(native.bytes_done),
			BytesTotal:        uint64(native.bytes_total),
			Remaining:         time.Duration(native.remaining_ms) * time.Millisecond,
		})
	}
	return 0
}

// OpenStore locks and recovers a directory. The context cancels the recovery.
func OpenStore(ctx context.Context, path string, options StoreOptions) (*Store, error) {
	engine, err := newEngine(C.REPL_RUNNER_FILES, options.Settings)
	if err != nil {
		return nil, err
	}
	// C may not keep a Go pointer, so the callback finds its observer through a handle in C memory.
	watcher := &observer{ctx: ctx, report: options.Progress}
	user := (*cgo.Handle)(C.malloc(C.sizeof_uintptr_t))
	defer C.free(unsafe.Pointer(user))
	*user = cgo.NewHandle(watcher)
	defer user.Delete()
	native := C.repl_store_options{
		size:     C.sizeof_repl_store_options,
		progress: C.repl_progress_fn(C.libreplOnProgress),
		user:     unsafe.Pointer(user),
	}
	if options.Create {
		native.flags = C.REPL_STORE_CREATE
	}

	var store *C.repl_store
	err = engine.callWith(path, func(path *C.char, e *C.repl_error) C.int {
		return C.repl_store_open(engine.native(), path, &native, &store, e)
	})
	engine.release = func(e *C.repl_error) C.int { return C.repl_store_close(store, e) }
	if watcher.panicked != nil {
		_ = engine.close()
		panic(watcher.panicked)
	}
	if err != nil {
		return nil, engine.fail(errors.Join(err, ctx.Err()))
	}
	return &Store{engine, store}, nil
}

// Close closes its logs, marks the directory as shut down in order, and unlocks it.
func (s *Store) Close() error { return s.engine.close() }

// Partitions returns them in order of topic and index.
func (s *Store) Partitions() (all []Partition, err error) {
	err = s.engine.call(func(e *C.repl_error) C.int {
		entry := C.repl_store_partition{size: C.sizeof_repl_store_partition}
		for {
			if code := C.repl_store_partition_at(s.store, C.size_t(len(all)), &entry, e); code != 0 {
				return code
			}
			all = append(all, Partition{C.GoString(entry.topic), int32(entry.partition)})
		}
	})
	if errors.Is(err, errEnd) {
		return all, nil
	}
	return nil, err
}

// Log returns the partition's log, which lasts as long as the store and the partition.
func (s *Store) Log(topic string, partition int32) (*Log, error) {
	find := func() (*C.repl_log, error) {
		var log *C.repl_log
		err := withText(topic, func(topic *C.char) error {
			return check(func(e *C.repl_error) C.int {
				return C.repl_store_get(s.store, topic, C.int32_t(partition), &log, e)
			})
		})
		return log, err
	}
	log := &Log{engine: s.engine, find: find, isLent: true}
	if err := log.call(func(*C.repl_log, *C.repl_error) C.int { return 0 }); err != nil {
		return nil, err
	}
	return log, nil
}

// Add returns the partition's log, which is made if there is none.
func (s *Store) Add(topic string, partition int32) (*Log, error) {
	err := s.engine.callWith(topic, func(topic *C.char, e *C.repl_error) C.int {
		var log *C.repl_log
		return C.repl_store_add(s.store, topic, C.int32_t(partition), nil, &log, e)
	})
	if err != nil {
		return nil, err
	}
	return s.Log(topic, partition)
}

// Remove deletes the partition and its files.
func (s *Store) Remove(topic string, partition int32) error {
	return s.engine.callWith(topic, func(topic *C.char, e *C.repl_error) C.int {
		return C.repl_store_remove(s.store, topic, C.int32_t(partition), 0, e)
	})
}
