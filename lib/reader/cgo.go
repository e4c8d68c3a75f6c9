// Package reader has Go compile the C files here. See examples/ffi/go/README.md.
package reader

// #cgo CFLAGS: -std=c11 -D_FILE_OFFSET_BITS=64 -I../../include -I..
import "C"
import _ "librepl"
