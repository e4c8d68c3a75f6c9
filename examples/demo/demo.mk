# make demo [DATA=DIR]: run a cluster of three, kill the leader, and let it recover.

.PHONY: demo
ifeq ($(RDKAFKA_PACKAGE),)
demo:
	@echo "The demo's clients need librdkafka: run make deps demo" >&2; exit 1
else
demo: $(BUILD)/demo $(BUILD)/repld
	@work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && trap 'exit 1' INT TERM && \
		$(BUILD)/demo $(BUILD)/repld "$$work" $(if $(filter command,$(origin DATA)),"$$DATA")

examples: $(BUILD)/demo
endif

$(BUILD)/demo: EXTRA_LIBS = $(call libs_of,rdkafka)
$(BUILD)/demo: $(call objects_of,$(wildcard examples/demo/*.c)) $(PROGRAM_ARCHIVES)
	$(link)
