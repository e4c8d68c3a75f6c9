// Package librepl has Kafka logs and a broker for tests, in process.
//
// Goroutines may share every type. Each log, store or broker has a native thread that does
// retention, compaction and timed syncs. Close syncs and releases it, and so does the garbage
// collector, some time after the last reference has gone.
package librepl

/*
#cgo CFLAGS: -I${SRCDIR}/../../../include -I${SRCDIR}/../runner
#include "runner.h"
#include <stdlib.h>
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	_ "librepl/internal/runner"
)

// Settings are names and values from librepl.conf(5).
type Settings map[string]string

// engine is the lock around every call on a handle, and the owner of the first handle.
type engine struct {
	// A goroutine that waits here, and not for the runner's lock, holds no thread.
	mutex    sync.Mutex
	runner   *C.repl_runner
	isClosed bool
	// Closes the log or store. It must not refer to the engine, whose finalizer would never run.
	release func(*C.repl_error) C.int
	// Runs after the stop.
	cleanUp func() error
}

func newEngine(kind C.uint32_t, settings Settings) (*engine, error) {
	var runner *C.repl_runner
	if err := check(func(e *C.repl_error) C.int { return C.repl_runner_new(kind, &runner, e) }); err != nil {
		return nil, err
	}
	self := &engine{runner: runner}
	runtime.SetFinalizer(self, func(self *engine) {
		go func() {
			_ = self.close()
			C.repl_runner_free(self.runner)
		}()
	})
	for name, value := range settings {
		err := withText(value, func(value *C.char) error {
			return self.callWith(name, func(name *C.char, e *C.repl_error) C.int {
				return C.repl_engine_set(self.native(), name, value, e)
			})
		})
		if err != nil {
			return nil, self.fail(err)
		}
	}
	return self, nil
}

func (g *engine) native() *C.repl_engine { return C.repl_runner_engine(g.runner) }

// locked does the work while no one else uses the engine, even if that is closed.
func (g *engine) locked(work func() error) error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	// The runner's lock belongs to a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.repl_runner_enter(g.runner)
	defer C.repl_runner_leave(g.runner)
	return work()
}

func (g *engine) run(work func() error) error {
	return g.locked(func() error {
		if g.isClosed {
			return ErrClosed
		}
		return work()
	})
}

func (g *engine) call(call func(*C.repl_error) C.int) error {
	return g.run(func() error { return check(call) })
}

func (g *engine) callWith(text string, call func(*C.char, *C.repl_error) C.int) error {
	return withText(text, func(text *C.char) error {
		return g.call(func(e *C.repl_error) C.int { return call(text, e) })
	})
}

// repeat tries again after each piece of news, while the attempt gives the error that it is told.
func (g *engine) repeat(ctx context.Context, while error, attempt func() error) error {
	// Neither a context nor the writer of a read-only log makes news.
	const longestWaitMs = 20
	defer runtime.KeepAlive(g)
	for {
		news := C.repl_runner_news(g.runner)
		err := attempt()
		if !errors.Is(err, while) {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %v", ctx.Err(), err)
		}
		C.repl_runner_wait(g.runner, news, longestWaitMs)
	}
}

func (g *engine) close() error {
	defer runtime.KeepAlive(g)
	var cleanUp func() error
	released := g.locked(func() error {
		release := g.release
		cleanUp, g.cleanUp, g.release, g.isClosed = g.cleanUp, nil, nil, true
		if release == nil {
			return nil
		}
		return check(release)
	})
	stopped := check(func(e *C.repl_error) C.int { return C.repl_runner_stop(g.runner, e) })
	if cleanUp != nil {
		stopped = errors.Join(stopped, cleanUp())
	}
	return errors.Join(released, stopped)
}

// fail ends an open that went wrong.
func (g *engine) fail(err error) error {
	_ = g.close()
	return err
}

func withText(text string, use func(*C.char) error) error {
	if strings.ContainsRune(text, 0) {
		return invalid("%q has a null character", text)
	}
	native := C.CString(text)
	defer C.free(unsafe.Pointer(native))
	return use(native)
}
