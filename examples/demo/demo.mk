# make demo [DATA=DIR]: replicate a log, kill the follower, recover it, and compare the two.

.PHONY: demo
demo: $(BUILD)/demo $(BUILD)/repld
	@work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && trap 'exit 1' INT TERM && \
		$(BUILD)/demo $(BUILD)/repld "$$work" $(if $(filter command,$(origin DATA)),"$$DATA")

examples: $(BUILD)/demo

$(BUILD)/demo: $(call objects_of,$(wildcard examples/demo/*.c)) $(PROGRAM_ARCHIVES)
	$(link)
