# Formatters and linters. A file is tidied again only when it has changed.

C_FILES := $(shell find include lib examples man test -type f -name '*.[ch]' -not -path '*/target/*')
tidy_stamps = $(patsubst %.c,build/tidy/%.ok,$(filter %.c,$(1)))
CHANGED_C_FILES = $(filter $(C_FILES),$(shell git diff --name-only HEAD; \
	git ls-files --others --exclude-standard; git diff --name-only $(SINCE) HEAD))
SINCE ?= HEAD

SHELL_FILES = $(shell grep -rlE '^\#!(/usr)?/bin/(env )?(ba)?sh' .ci examples test)
JAVA_FILES = $(shell find test -name '*.java')
GO_MODULES = examples/ffi/go $(dir $(shell find test -name go.mod))

.PHONY: lint lint-c lint-layers lint-headers lint-python lint-shell lint-java lint-go lint-rust
.PHONY: lint-changed format format-changed go-links

lint: lint-c lint-layers lint-headers lint-python lint-shell lint-java lint-go lint-rust

lint-layers:
	python3 test/lint/layers.py
	python3 test/lint/layout.py

go-links:
	python3 test/lint/layout.py --link

# Two layers that define the same name only clash when a third comes to need both.
lint-headers:
	find lib -name '*.h' | sort | sed 's|^lib/\(.*\)|#include "\1"|' | \
		$(CC) $(LIB_FLAGS) $(WARNINGS) -Werror -fsyntax-only -xc -

lint-python: $(VENV)/ready
	cd test && $(VENV)/bin/ruff format --check . && $(VENV)/bin/ruff check . && \
		$(VENV)/bin/mypy --cache-dir=../build/mypy . ../examples/ffi/python/librepl
	cd examples/ffi/python && $(VENV)/bin/ruff format --no-cache --check . && \
		$(VENV)/bin/ruff check --no-cache .

lint-shell:
	shellcheck $(SHELL_FILES)

lint-java:
	checkstyle -c test/lint/checkstyle.xml $(JAVA_FILES)

# With the tag, Go takes the library that is already built.
lint-go: staged
	test -z "$$(gofmt -l examples test 2>&1)"
	@set -e; for module in $(GO_MODULES); do (set -x; cd $$module; \
		$(STAGED_ENV) go vet -tags librepl_installed .); done

lint-c: $(call tidy_stamps,$(C_FILES))
	clang-format --dry-run --Werror $(C_FILES)

# With DOCS_RS the crate compiles no C.
lint-rust:
	cd test/ffi/rust && cargo fmt --check
	cd examples/ffi/rust && cargo fmt --check && DOCS_RS=1 CARGO_TARGET_DIR=$(CACHE)/clippy \
		cargo clippy -q --locked --all-targets -- -D warnings

format:
	clang-format -i $(C_FILES)

format-changed:
	$(if $(CHANGED_C_FILES),clang-format -i $(CHANGED_C_FILES))

lint-changed:
	$(if $(CHANGED_C_FILES),clang-format --dry-run --Werror $(CHANGED_C_FILES))
	@$(MAKE) -k --no-print-directory FORCE $(call tidy_stamps,$(CHANGED_C_FILES))

build/tidy/lib/%.ok build/tidy/man/%.ok: TIDY_FLAGS = $(LIB_FLAGS)
build/tidy/examples/%.ok: TIDY_FLAGS = $(EXAMPLE_FLAGS)
build/tidy/test/%.ok: TIDY_FLAGS = $(TEST_FLAGS)
build/tidy/%.ok: %.c .clang-tidy
	@mkdir -p $(@D)
	$(call say,TIDY) clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics \
		$(filter-out -Wno-format-truncation,$(WARNINGS))
	@touch $@
