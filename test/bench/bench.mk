# PARTS='append recovery' measures only those. bench-report also rewrites the table and the chart.
.PHONY: bench bench-report
bench bench-report: $(BUILD)/repld $(BUILD)/replctl $(BENCHES) $(BUILD)/bench/traffic $(BUILD)/bench/hang.so
	@cd test && $(PYTEST_ENV) $(PYTHON) -m bench.run $(if $(filter bench-report,$@),--report) $(PARTS)

$(BUILD)/bench/append $(BUILD)/bench/recovery: $(call objects_of,test/bench/batches.c)
$(BUILD)/bench/read: EXTRA_LIBS = -lsqlite3 -lm
$(BUILD)/bench/traffic: $(call objects_of,test/bench/traffic.c test/bench/bench.c)
	$(link)
$(BUILD)/bench/hang.so: test/bench/hang.c
	@mkdir -p $(@D)
	$(call say,CC) $(CC) $(TEST_FLAGS) -shared -fPIC -o $@ $<

# The wheel compiles the library again, so it is built only for the part that measures it.
bench bench-report: $(if $(filter python,$(or $(PARTS),python)),$(BUILD)/bench/venv/ready)
$(BUILD)/bench/venv/ready: $(BUILD)/librepl-ffi.so $(wildcard examples/ffi/python/librepl/*.py) \
		| $(VENV)/ready
	$(call install_python,$(@D),CC='$(CC)' CFLAGS='$(CFLAGS)')
	@touch $@
