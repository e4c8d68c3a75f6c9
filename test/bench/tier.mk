.PHONY: bench-s3
bench: bench-s3
bench-s3: $(BUILD)/bench/tier
	@cd test && $(PYTEST_ENV) $(PYTHON) -m bench.tier_s3
