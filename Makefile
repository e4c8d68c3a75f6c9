# Targets: all, deps, demo, install, uninstall, dist, clean, and the tests in test/README.md.
# POLL=1 builds librepl-host on poll alone, as on a system other than Linux.
# SAN=1, TSAN=1 and COVERAGE=1 select builds with directories of their own.

version_part = $(shell sed -n 's/^.define REPL_VERSION_$(1) //p' include/librepl/env.h)
MAJOR := $(call version_part,MAJOR)
VERSION := $(MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules

OTHER_GOALS := $(filter-out deps,$(MAKECMDGOALS))
ifeq ($(filter deps,$(MAKECMDGOALS)),deps)
# What is installed decides how to build, so the other goals get a make of their own afterwards.
.PHONY: deps after-deps $(OTHER_GOALS)
deps:
	@sh .ci/deps $(or $(OTHER_GOALS),all)
after-deps: deps
	@$(MAKE) --no-print-directory $(OTHER_GOALS)
$(OTHER_GOALS): after-deps
	@:
else

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
BUILD ?= build$(if $(SAN),/san)$(if $(TSAN),/tsan)$(if $(COVERAGE),/coverage)

ifdef SAN
VARIANT_FLAGS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
VARIANT_FLAGS += -DREPL_CHECK_INVARIANTS
else ifdef TSAN
VARIANT_FLAGS := -O1 -fsanitize=thread
else ifdef COVERAGE
VARIANT_FLAGS := -O0 --coverage -fprofile-update=atomic -DREPL_CHECK_INVARIANTS
endif

found = $(shell $(PKG_CONFIG) --exists $(1) 2>/dev/null && echo $(1))
package_flags = $(if $(strip $(2)),$(shell $(PKG_CONFIG) $(1) $(2) 2>/dev/null))
cflags_of = $(patsubst -I%,-isystem %,$(call package_flags,--cflags,$(1)))
libs_of = $(call package_flags,--libs $(if $(STATIC),--static),$(1))

CODECS ?= $(call found,libzstd) $(call found,snappy)
OPENSSL_3 := $(shell $(PKG_CONFIG) --atleast-version=3 libssl 2>/dev/null && echo yes)
TLS_PACKAGES ?= $(if $(STATIC),,$(if $(OPENSSL_3),libssl))
S3_PACKAGES ?= $(if $(STATIC),,$(if $(OPENSSL_3),$(call found,libcurl expat libcrypto)))
ETCD_PACKAGES ?= $(if $(S3_PACKAGES),$(call found,jansson))
UV_PACKAGE := $(call found,libuv)
RDKAFKA_PACKAGE := $(call found,rdkafka)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
	-Wno-format-truncation -Wno-missing-field-initializers -Wundef -Wpointer-arith $(if $(WERROR),-Werror)
ifneq ($(findstring clang,$(shell $(CC) --version 2>/dev/null)),)
WARNINGS := $(filter-out -Wno-format-truncation,$(WARNINGS))
endif
COMMON_FLAGS := -std=c11 -D_FILE_OFFSET_BITS=64 -Iinclude \
	$(if $(filter libzstd,$(CODECS)),-DREPL_HAVE_ZSTD) \
	$(if $(filter snappy,$(CODECS)),-DREPL_HAVE_SNAPPY)
LIB_FLAGS := $(COMMON_FLAGS) -Ilib $(call cflags_of,zlib liblz4 $(CODECS))
EXAMPLE_FLAGS := $(COMMON_FLAGS) -D_GNU_SOURCE -Iexamples $(if $(S3_PACKAGES),-DREPL_HOST_S3) \
	$(if $(ETCD_PACKAGES),-DREPL_HOST_ETCD) \
	$(if $(TLS_PACKAGES),-DREPL_HOST_TLS) $(if $(POLL),-DREPL_HOST_POLL) \
	$(call cflags_of,$(S3_PACKAGES) $(ETCD_PACKAGES) $(TLS_PACKAGES))
TEST_FLAGS := $(EXAMPLE_FLAGS) -Ilib -Itest
LIB_LIBS := $(or $(call libs_of,zlib liblz4 $(CODECS)),-lz -llz4) \
	$(if $(and $(STATIC),$(filter snappy,$(CODECS))),-lstdc++ -lm)
# libcurl, OpenSSL and Jansson are loaded when they are first needed.
HOST_LIBS := $(strip $(if $(S3_PACKAGES),$(call libs_of,expat)) \
	$(if $(S3_PACKAGES)$(TLS_PACKAGES),-ldl) -pthread)
PROGRAM_LIBS := $(LIB_LIBS) $(call libs_of,$(S3_PACKAGES)) $(HOST_LIBS)

objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(VARIANT_FLAGS) $(LAST_FLAGS) \
	-MMD -MP
LINK = $(CC) $(CFLAGS) $(VARIANT_FLAGS) $(LDFLAGS) -Wl,--as-needed
say = $(if $(V),,@echo "  $(1) $@";)

LIB_SOURCES := $(sort $(wildcard lib/*/*.c lib/*/*/*.c))
LIB_OBJECTS := $(call objects_of,$(LIB_SOURCES))
HOST_SOURCES := $(sort $(wildcard examples/host/*.c \
	$(if $(S3_PACKAGES),examples/host/curl/*.c examples/host/s3/*.c) \
	$(if $(ETCD_PACKAGES),examples/host/etcd/*.c) \
	$(if $(TLS_PACKAGES),examples/host/tls/*.c)))
HOST_OBJECTS := $(call objects_of,$(HOST_SOURCES))
# What a program links: examples/common, which has flags and printing, and both libraries.
PROGRAM_ARCHIVES := $(BUILD)/obj/common.a $(BUILD)/librepl-host.a $(BUILD)/librepl.a
LIBRARIES := librepl librepl-host
PROGRAMS := $(BUILD)/replctl $(BUILD)/repld
EXAMPLES := $(patsubst examples/%.c,$(BUILD)/examples/%,$(filter-out \
	$(if $(UV_PACKAGE),,%_libuv.c) $(if $(RDKAFKA_PACKAGE),,%_rdkafka.c),$(wildcard examples/*.c)))

.PHONY: all examples clean FORCE
all: $(LIBRARIES:%=$(BUILD)/%.a) $(LIBRARIES:%=$(BUILD)/%.so) $(PROGRAMS)
examples: $(EXAMPLES)

clean:
	rm -rf build

# Rewritten only when its text changes, so that new flags or libraries rebuild everything.
FLAGS_TEXT := $(CC) $(LIB_FLAGS) $(EXAMPLE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(VARIANT_FLAGS) $(WARNINGS)
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(FLAGS_TEXT)' | cmp -s - $@ || echo '$(FLAGS_TEXT)' >$@

$(BUILD)/obj/lib/%.o: SOURCE_FLAGS = $(LIB_FLAGS) -fPIC -fvisibility=hidden \
	-fno-semantic-interposition
$(BUILD)/obj/examples/%.o: SOURCE_FLAGS = $(EXAMPLE_FLAGS)
$(BUILD)/obj/examples/host/%.o: SOURCE_FLAGS = $(EXAMPLE_FLAGS) -fPIC -fvisibility=hidden
$(BUILD)/obj/test/%.o: SOURCE_FLAGS = $(TEST_FLAGS)
$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call say,CC) $(COMPILE) -c -o $@ $<

define archive
	@mkdir -p $(@D) && rm -f $@
	$(call say,AR) $(AR) rcs $@ $^
endef

define link
	@mkdir -p $(@D)
	$(call say,LD) $(LINK) $(if $(STATIC),-static) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(EXTRA_LIBS) $(PROGRAM_LIBS)
endef

$(BUILD)/librepl.a: $(LIB_OBJECTS)
	$(archive)

$(BUILD)/librepl-host.a: $(HOST_OBJECTS)
	$(archive)

$(BUILD)/obj/common.a: $(call objects_of,$(wildcard examples/common/*.c))
	$(archive)

# Its argument is the libraries to link with.
define link_shared
	$(call say,LD) $(LINK) -shared -Wl,-soname,$(@F).$(MAJOR) \
		-Wl,--version-script=$(filter %.map,$^) $(if $(VARIANT_FLAGS),,-Wl,-z,defs) \
		-o $@ $(filter-out %.map,$^) $(1)
	@ln -sf $(@F) $@.$(MAJOR)
endef

$(BUILD)/librepl.so: $(LIB_OBJECTS) lib/librepl.map
	$(call link_shared,$(LIB_LIBS))

$(BUILD)/librepl-host.so: $(HOST_OBJECTS) $(BUILD)/librepl.so examples/host/librepl-host.map
	$(call link_shared,$(HOST_LIBS))

$(BUILD)/replctl: $(call objects_of,$(wildcard examples/replctl/*.c))
$(BUILD)/repld: $(call objects_of,$(wildcard examples/repld/*.c))
$(PROGRAMS): $(PROGRAM_ARCHIVES)
	$(link)

$(BUILD)/examples/%_libuv: EXTRA_LIBS = $(call libs_of,libuv)
$(BUILD)/examples/%_rdkafka: EXTRA_LIBS = $(call libs_of,rdkafka)
$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(BUILD)/librepl-host.a $(BUILD)/librepl.a
	$(link)

include test/test.mk $(wildcard lib/*.mk examples/*/*.mk test/*/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
endif
