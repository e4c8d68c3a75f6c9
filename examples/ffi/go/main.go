// Recovers a data directory with a progress callback, and lists its partitions.
package main

/*
#cgo pkg-config: librepl
#include <librepl/repl.h>
#include <stdlib.h>

extern int onProgress(void *user, repl_store *store, repl_progress *progress);
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime/cgo"
	"unsafe"
)

func check(call func(*C.repl_error) C.int) error {
	err := C.repl_error{size: C.sizeof_repl_error}
	if call(&err) != 0 {
		return errors.New(C.GoString(&err.message[0]))
	}
	return nil
}

//export onProgress
func onProgress(user unsafe.Pointer, _ *C.repl_store, progress *C.repl_progress) C.int {
	(*cgo.Handle)(user).Value().(func(uint64))(uint64(progress.bytes_done))
	return 0
}

func list(store *C.repl_store) error {
	entry := C.repl_store_partition{size: C.sizeof_repl_store_partition}
	for i := C.size_t(0); C.repl_store_partition_at(store, i, &entry, nil) == 0; i++ {
		info := C.repl_log_info{size: C.sizeof_repl_log_info}
		if err := check(func(e *C.repl_error) C.int { return C.repl_log_describe(entry.log, &info, e) }); err != nil {
			return err
		}
		fmt.Printf("%s-%d ends at %d\n", C.GoString(entry.topic), entry.partition, info.end_offset)
	}
	return nil
}

func recoverDirectory(dir string, report func(uint64)) error {
	var engine *C.repl_engine
	if err := check(func(e *C.repl_error) C.int { return C.repl_engine_new(nil, &engine, e) }); err != nil {
		return err
	}
	defer C.repl_engine_free(engine)
	path := C.CString(dir)
	defer C.free(unsafe.Pointer(path))

	// C may not keep a Go pointer, so the callback finds its function through a handle in C memory.
	user := (*cgo.Handle)(C.malloc(C.sizeof_uintptr_t))
	defer C.free(unsafe.Pointer(user))
	*user = cgo.NewHandle(report)
	defer user.Delete()
	options := C.repl_store_options{
		size:     C.sizeof_repl_store_options,
		progress: C.repl_progress_fn(C.onProgress),
		user:     unsafe.Pointer(user),
	}

	var store *C.repl_store
	if err := check(func(e *C.repl_error) C.int { return C.repl_store_open(engine, path, &options, &store, e) }); err != nil {
		return err
	}
	listed := list(store)
	if err := check(func(e *C.repl_error) C.int { return C.repl_store_close(store, e) }); err != nil {
		return err
	}
	return listed
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "name a data directory")
		os.Exit(2)
	}
	var bytesDone uint64
	if err := recoverDirectory(os.Args[1], func(done uint64) { bytesDone = done }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("recovered", bytesDone, "bytes")
}
