// Package library has Go compile librepl and librepl-host, whose sources are linked from here.
package library

// #cgo CFLAGS: -std=c11 -D_FILE_OFFSET_BITS=64 -D_GNU_SOURCE= -DREPL_HAVE_SNAPPY -DREPL_HAVE_ZSTD
// #cgo CFLAGS: -I../../../../../include -I../../../../../lib -I../../../../host
// #cgo pkg-config: zlib liblz4 snappy libzstd
import "C"
