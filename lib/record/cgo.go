// Package record has Go compile the C files here. See examples/ffi/go/README.md.
package record

// #cgo CFLAGS: -std=c11 -D_FILE_OFFSET_BITS=64 -I../../include -I..
// #cgo CFLAGS: -DREPL_HAVE_SNAPPY -DREPL_HAVE_ZSTD
// #cgo pkg-config: zlib liblz4 snappy libzstd
import "C"
import _ "librepl"
