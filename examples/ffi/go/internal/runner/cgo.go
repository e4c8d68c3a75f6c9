// Package runner has Go compile examples/ffi/runner, whose sources are linked from here.
package runner

// #cgo CFLAGS: -std=c11 -D_FILE_OFFSET_BITS=64 -D_GNU_SOURCE -I../../../../../include
import "C"
