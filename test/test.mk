# Unit tests (Check), the tests that drive programs (pytest), and benchmarks.

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/librepl
VENV := $(CACHE)/venv
SUPPORT_ARCHIVE := $(BUILD)/obj/support.a
TEST_ARCHIVES := $(SUPPORT_ARCHIVE) $(PROGRAM_ARCHIVES)
CHECK_LIBS ?= $(or $(call libs_of,check),-lcheck)
AREAS := $(notdir $(wildcard test/unit/*))
UNIT_PROGRAMS := $(AREAS:%=$(BUILD)/unit/%)
TOOLS := $(patsubst %.c,$(BUILD)/tools/%,$(notdir $(wildcard test/system/*.c test/interop/*.c)))
BENCHES := $(patsubst test/bench/bench_%.c,$(BUILD)/bench/%,$(wildcard test/bench/bench_*.c))
PYTEST_ENV = REPL_BUILD=$(abspath $(BUILD)) REPL_CACHE=$(CACHE) REPL_CORPUS=$(abspath $(CORPUS)) \
	FULL=$(FULL) PYTHONDONTWRITEBYTECODE=1
# Debian installs pytest for its own interpreter, which need not be first on the PATH.
PYTHON ?= $(firstword $(foreach p,python3 /usr/bin/python3,\
	$(shell $(p) -c 'import pytest' 2>/dev/null && echo $(p))) python3)

.PHONY: check check-unit check-system corpus interop pytest tools venv

check: check-unit check-system
check-unit: $(AREAS:%=check-%)
# With the manual, so that the makes that CI then runs side by side do not both write it.
tools: $(TOOLS) manual

# RUN names an emulator for programs built for another machine.
check-%: $(BUILD)/unit/% FORCE
	@$(RUN) $<

# Each file has a pytest of its own, so that with -j one test's waits are another's time.
check-system: $(addprefix system/,$(notdir $(wildcard test/system/test_*.py)))
system/%: all examples tools
	@$(PYTEST_ENV) $(PYTHON) -m pytest test/$@

corpus: all examples tools $(VENV)/ready
	@test -n "$(CORPUS)" || { echo "name the directory of Kafka's files: CORPUS=DIR" >&2; exit 2; }
	$(PYTEST_ENV) $(VENV)/bin/python -m pytest test/corpus

interop: $(addprefix interop/,$(notdir $(wildcard test/interop/test_*.py)))
interop/%: all examples tools $(VENV)/ready
	@$(PYTEST_ENV) $(VENV)/bin/python -m pytest test/$@

# Runs chosen tests against what is already built: make pytest T='test/interop -k mirror'
pytest: $(VENV)/ready
	$(PYTEST_ENV) $(VENV)/bin/python -m pytest $(T)

venv: $(VENV)/ready
$(VENV)/ready: FORCE
	@cmp -s test/requirements.txt $@ || { python3 -m venv $(VENV) && \
		$(VENV)/bin/pip install -q -r test/requirements.txt && cp test/requirements.txt $@; }

$(SUPPORT_ARCHIVE): $(call objects_of,$(wildcard test/support/*.c))
	$(archive)

# Optimizing the tests themselves would take longer than running them.
$(BUILD)/obj/test/unit/%.o: LAST_FLAGS = -O0

$(foreach area,$(AREAS),\
	$(eval $(BUILD)/unit/$(area): $(call objects_of,$(wildcard test/unit/$(area)/*.c))))
$(UNIT_PROGRAMS) $(TOOLS): EXTRA_LIBS = $(CHECK_LIBS)
$(UNIT_PROGRAMS): $(TEST_ARCHIVES)
	$(link)

$(BUILD)/tools/%: $(BUILD)/obj/test/system/%.o $(TEST_ARCHIVES)
	$(link)
$(BUILD)/tools/%: $(BUILD)/obj/test/interop/%.o $(TEST_ARCHIVES)
	$(link)

$(BUILD)/bench/%: EXTRA_LIBS = $(CHECK_LIBS) -lm
$(BUILD)/bench/crc: EXTRA_LIBS = -lisal -lm
$(BUILD)/bench/%: $(BUILD)/obj/test/bench/bench_%.o $(BUILD)/obj/test/bench/bench.o $(TEST_ARCHIVES)
	$(link)

# The line coverage of lib/ from the tests that need no Java.
.PHONY: coverage
coverage:
	find build/coverage -name '*.gcda' -delete 2>/dev/null || true
	$(MAKE) COVERAGE=1 check sim SEEDS=50
	python3 test/lint/coverage.py build/coverage 90
