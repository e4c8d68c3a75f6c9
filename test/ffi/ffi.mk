# The Python, Rust and Go examples, against a real install under the build directory.

STAGED := $(abspath $(BUILD))/prefix
STAGED_ENV := PKG_CONFIG_PATH=$(STAGED)/lib/pkgconfig LD_LIBRARY_PATH=$(STAGED)/lib \
	CARGO_TARGET_DIR=$(CACHE)/cargo

.PHONY: ffi staged
staged: all manual
	@$(MAKE) -s install PREFIX=$(STAGED) DESTDIR=

ffi: staged $(VENV)/ready
	$(STAGED_ENV) $(PYTEST_ENV) $(VENV)/bin/python -m pytest test/ffi
