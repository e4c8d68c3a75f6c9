//go:build !librepl_installed

package librepl

// Every directory of C files.
import (
	_ "librepl/examples/ffi/runner"
	_ "librepl/examples/host"
	_ "librepl/lib/base"
	_ "librepl/lib/broker"
	_ "librepl/lib/broker/api"
	_ "librepl/lib/controller"
	_ "librepl/lib/controller/server"
	_ "librepl/lib/coordinator"
	_ "librepl/lib/coordinator/group"
	_ "librepl/lib/coordinator/txn"
	_ "librepl/lib/fetch"
	_ "librepl/lib/inspect"
	_ "librepl/lib/inspect/restore"
	_ "librepl/lib/log"
	_ "librepl/lib/log/cleaner"
	_ "librepl/lib/log/journal"
	_ "librepl/lib/log/read_only"
	_ "librepl/lib/log/recovery"
	_ "librepl/lib/meta"
	_ "librepl/lib/net"
	_ "librepl/lib/net/sasl"
	_ "librepl/lib/node"
	_ "librepl/lib/node/mirror"
	_ "librepl/lib/protocol"
	_ "librepl/lib/quorum"
	_ "librepl/lib/quorum/cluster"
	_ "librepl/lib/reader"
	_ "librepl/lib/record"
	_ "librepl/lib/replica"
	_ "librepl/lib/server"
	_ "librepl/lib/store"
	_ "librepl/lib/tier"
)
