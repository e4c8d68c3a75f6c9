# make fuzz [FUZZ_SECONDS=n] [FUZZ_TARGETS='batches text'] runs each libFuzzer target for that long.
# What it learns stays in build/fuzz/corpus. To replay a finding: build/fuzz/bin/TARGET FILE

FUZZ_SECONDS ?= 5
FUZZ_CC ?= clang
FUZZ_TARGETS ?= $(patsubst test/fuzz/fuzz_%.c,%,$(wildcard test/fuzz/fuzz_*.c))
FUZZ_FLAGS := -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_FLAGS += -DREPL_CHECK_INVARIANTS

FUZZ_MAKE = $(MAKE) --no-print-directory BUILD=build/fuzz CC=$(FUZZ_CC) \
	VARIANT_FLAGS='$(FUZZ_FLAGS)'

.PHONY: fuzz fuzzers

fuzzers:
	@for api in $$(sed -n 's/^extern const repl__api \(.*\);/\1/p' lib/protocol/*.h); do \
		grep -qw $$api test/fuzz/samples.c || { echo "samples.c lacks $$api"; exit 1; }; done
	+@$(FUZZ_MAKE) $(FUZZ_TARGETS:%=build/fuzz/bin/%)

fuzz: fuzzers
	+@$(FUZZ_MAKE) $(FUZZ_TARGETS:%=run-fuzzer-%)

$(BUILD)/bin/host: $(HOST_OBJECTS)
$(BUILD)/bin/etcd: $(call objects_of,$(addprefix examples/host/,etcd/etcd.c etcd/gateway.c \
	curl/libcrypto.c address.c support.c))
$(BUILD)/bin/%: EXTRA_LIBS = -fsanitize=fuzzer $(CHECK_LIBS)
$(BUILD)/bin/%: $(BUILD)/obj/test/fuzz/fuzz_%.o $(BUILD)/obj/test/fuzz/harness.o \
		$(BUILD)/obj/test/fuzz/samples.o $(SUPPORT_ARCHIVE) $(BUILD)/librepl.a
	$(link)

run-fuzzer-%: $(BUILD)/bin/% FORCE
	@mkdir -p $(BUILD)/corpus/$*
	@FUZZ_WRITE_SEEDS=$(BUILD)/corpus/$* $<
	@$< $(BUILD)/corpus/$* -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=20 \
		-malloc_limit_mb=256 -artifact_prefix=$(BUILD)/$*- 2>$(BUILD)/$*.log || \
		{ tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(grep -a DONE $(BUILD)/$*.log)"
