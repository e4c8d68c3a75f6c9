package librepl

// #include "runner.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// ErrUndecided means that an append may be committed, now or later.
var ErrUndecided = errors.New("librepl: the outcome is unknown")

// Broker is a Kafka broker on threads of its own, by default on a free port of 127.0.0.1.
//
// Its settings are those of repld. "repl.topics" lists topics to create, as NAME:PARTITIONS.
// Keep it reachable while it should serve, as a deferred Close does.
type Broker struct {
	engine  *engine
	address string
}

// StartBroker starts an empty one for a test, whose data is never synced, and goes at the close.
func StartBroker(settings Settings) (*Broker, error) {
	path, err := os.MkdirTemp("", "librepl-")
	if err != nil {
		return nil, err
	}
	broker, err := openBroker(context.Background(), C.REPL_RUNNER_SCRATCH, path, settings)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	broker.engine.cleanUp = func() error { return os.RemoveAll(path) }
	return broker, nil
}

// OpenBroker recovers or creates a data directory, and returns once it is served. The context
// limits only that wait. With one that cannot end, a wait for a controller ends after 30 seconds.
func OpenBroker(ctx context.Context, path string, settings Settings) (*Broker, error) {
	return openBroker(ctx, C.REPL_RUNNER_SERVER, path, settings)
}

func openBroker(ctx context.Context, kind C.uint32_t, path string, settings Settings) (*Broker, error) {
	engine, err := newEngine(kind, settings)
	if err != nil {
		return nil, err
	}
	host := C.repl_runner_host(engine.runner)
	// The wait for a tier is in C, where only a stop ends it.
	stopped := make(chan struct{})
	callOff := context.AfterFunc(ctx, func() {
		C.repl_host_stop(host)
		close(stopped)
	})
	err = engine.callWith(path, func(path *C.char, e *C.repl_error) C.int {
		return C.repl_runner_open_node(engine.runner, path, 0, e)
	})
	if !callOff() {
		<-stopped
		err = errors.Join(ctx.Err(), err)
	}
	if err != nil {
		return nil, engine.fail(err)
	}
	patienceMs := C.int64_t(-1)
	if ctx.Done() == nil {
		patienceMs = C.int64_t(patience.Milliseconds())
	}
	err = engine.repeat(ctx, errAgain, func() error {
		return engine.call(func(e *C.repl_error) C.int {
			return C.repl_runner_node_status(engine.runner, patienceMs, e)
		})
	})
	if err != nil {
		return nil, errors.Join(engine.close(), err)
	}
	return &Broker{engine, C.GoString(C.repl_host_address(host, nil))}, nil
}

// Address is HOST:PORT, for a client's list of seed brokers.
func (b *Broker) Address() string { return b.address }

// Close stops it in order, and returns the fault that stopped it, if any.
func (b *Broker) Close() error { return b.engine.close() }

func (b *Broker) node() *C.repl_node { return C.repl_host_node(C.repl_runner_host(b.engine.runner)) }

// Append returns the first record's offset once all are committed, as for a producer with
// acks=all. After an error other than ErrUndecided, none is committed.
func (b *Broker) Append(ctx context.Context, topic string, partition int32, records ...Record) (int64, error) {
	if len(records) == 0 {
		return -1, invalid("there is no record to append")
	}
	if err := ctx.Err(); err != nil {
		return -1, err
	}
	var commit *C.repl_commit
	err := withRecords(records, func(native []C.repl_record) error {
		return b.engine.repeat(ctx, errAgain, func() error {
			return b.engine.callWith(topic, func(topic *C.char, e *C.repl_error) C.int {
				count := C.size_t(len(native))
				return C.repl_node_append(b.node(), topic, C.int32_t(partition), &native[0], count, nil, &commit, e)
			})
		})
	})
	if err != nil {
		return -1, err
	}
	defer b.engine.locked(func() error {
		C.repl_commit_free(commit)
		return nil
	})
	info := C.repl_append_info{size: C.sizeof_repl_append_info, first_offset: -1}
	err = b.engine.repeat(ctx, errAgain, func() error {
		return b.engine.call(func(e *C.repl_error) C.int { return C.repl_commit_status(commit, &info, e) })
	})
	if err != nil && !errors.Is(err, ErrRejected) {
		err = fmt.Errorf("%w: %w", ErrUndecided, err)
	}
	return int64(info.first_offset), err
}

// Reader returns a reader of a partition's committed records, at an offset, Earliest or Latest.
func (b *Broker) Reader(ctx context.Context, topic string, partition int32, offset int64) (*Reader, error) {
	return newReader(ctx, b.engine, func(out **C.repl_log_reader) error {
		return b.engine.callWith(topic, func(topic *C.char, e *C.repl_error) C.int {
			return C.repl_node_open_reader(b.node(), topic, C.int32_t(partition), C.int64_t(offset), out, e)
		})
	})
}
