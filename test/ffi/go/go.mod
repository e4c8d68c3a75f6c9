// A user's project. The test copies it out of the checkout, and points it back at the module.
// Its franz-go is that of test/interop/franz, so that Go compiles it once.
module user

go 1.26.0

require (
	github.com/twmb/franz-go v1.22.5
	librepl v1.1.0
)

require (
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/pierrec/lz4/v4 v4.1.34 // indirect
	github.com/twmb/franz-go/pkg/kmsg v1.15.3 // indirect
)

replace librepl => "../../../examples/ffi/go"
