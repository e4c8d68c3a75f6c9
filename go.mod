// The Go package is examples/ffi/go. Its module starts here so that it has the C sources.
module librepl

go 1.21
