# The unit tests with other compilers, word sizes and C libraries. The cross builds leave out zstd
# and snappy, so they also cover a build without the optional codecs.

PORTS := clang i386 musl aarch64
.PHONY: ports $(PORTS:%=port-%)
ports: $(PORTS:%=port-%)

PORT_CFLAGS ?= -O2
PORT_MAKE = $(MAKE) --no-print-directory check-unit BUILD=build/$@ CFLAGS='$(PORT_CFLAGS)' WERROR=1
sysroot = $(CACHE)/sysroot-$(1)
cross = STATIC=1 PKG_CONFIG=false CPPFLAGS='-isystem $(call sysroot,$(1))/include' \
	LDFLAGS=-L$(call sysroot,$(1))/lib CHECK_LIBS='$(2) -lcheck -lsubunit -lm'

$(call sysroot,%)/ready:
	test/ports/sysroot $* $(@D)

port-clang:
	+$(PORT_MAKE) CC=clang

port-i386: $(call sysroot,i386)/ready
	+$(PORT_MAKE) CC=i686-linux-gnu-gcc $(call cross,i386) \
		RUN=$(if $(filter x86_64,$(shell uname -m)),,qemu-i386)

# With a process for each test, qemu would translate the same code again for each.
port-aarch64: $(call sysroot,arm64)/ready
	+$(PORT_MAKE) CC=aarch64-linux-gnu-gcc $(call cross,arm64) RUN='env CK_FORK=no qemu-aarch64'

port-musl: NATIVE = $(shell dpkg --print-architecture)
port-musl:
	+@$(MAKE) --no-print-directory $(call sysroot,$(NATIVE))/ready
	+$(PORT_MAKE) CC=musl-gcc $(call cross,$(NATIVE),test/ports/glibc_symbols.c)
