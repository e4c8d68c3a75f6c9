# PARTS='append recovery' measures only those. bench-report also rewrites the table and the chart.
.PHONY: bench bench-report
bench bench-report: $(BUILD)/repld $(BUILD)/replctl $(BENCHES) $(BUILD)/bench/traffic
	@cd test && $(PYTEST_ENV) $(PYTHON) -m bench.run $(if $(filter bench-report,$@),--report) $(PARTS)

$(BUILD)/bench/append $(BUILD)/bench/recovery: $(call objects_of,test/bench/batches.c)
$(BUILD)/bench/traffic: $(call objects_of,test/bench/traffic.c test/bench/bench.c)
	$(link)
