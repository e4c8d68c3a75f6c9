// Package headers tells Go of the C headers that one directory includes from another. Go rebuilds
// and vendors only the files that it knows. The package to use is librepl/examples/ffi/go.
package headers

import "embed"

// Files is never read, so the linker drops it.
//
//go:embed include/librepl/*.h lib/*/*.h lib/*/*/*.h lib/base/settings/*.def
//go:embed examples/host/*.h examples/host/*/*.h examples/ffi/runner/*.h
var Files embed.FS
