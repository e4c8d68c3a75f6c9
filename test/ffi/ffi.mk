# The Python, Rust and Go packages, as their users get them. Each compiles the whole library.

FFI_CFLAGS ?= -O0
FFI_VENV := $(abspath $(BUILD))/ffi-venv
FFI_ENV := CC='$(CC)' CFLAGS='$(FFI_CFLAGS)' CGO_CFLAGS='$(FFI_CFLAGS)' \
	CARGO_TARGET_DIR=$(CACHE)/cargo

STAGED := $(abspath $(BUILD))/prefix
STAGED_ENV := PKG_CONFIG_PATH=$(STAGED)/lib/pkgconfig LD_LIBRARY_PATH=$(STAGED)/lib

.PHONY: ffi ffi-python ffi-packages staged
staged: all manual
	@$(MAKE) -s install PREFIX=$(STAGED) DESTDIR=

# Its arguments are a new environment, and the variables to compile with. Unlike -c,
# PIP_CONSTRAINT also pins what pip builds the package with.
install_python = rm -rf $(1) examples/ffi/python/build && python3 -m venv --without-pip $(1) && \
	$(2) PIP_CONSTRAINT=test/requirements.txt $(VENV)/bin/pip --python $(1)/bin/python install \
	-q --no-compile ./examples/ffi/python

ffi: ffi-python ffi-packages

ffi-python: $(VENV)/ready $(BUILD)/replctl
	$(call install_python,$(FFI_VENV),$(FFI_ENV)) pytest confluent-kafka kafka-python
	$(PYTEST_ENV) $(FFI_VENV)/bin/python -m pytest test/ffi/test_python*.py

ffi-packages: $(VENV)/ready $(if $(FULL),staged)
	$(STAGED_ENV) $(FFI_ENV) $(PYTEST_ENV) $(VENV)/bin/python -m pytest test/ffi/test_packages.py
