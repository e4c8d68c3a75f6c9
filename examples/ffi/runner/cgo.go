// Package runner has Go compile the C files here. See examples/ffi/go/README.md.
package runner

// #cgo CFLAGS: -std=c11 -D_FILE_OFFSET_BITS=64 -I../../../include -D_GNU_SOURCE
import "C"
import _ "librepl"
