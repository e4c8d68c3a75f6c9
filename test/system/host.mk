# librepl-host as another build tool makes it on a system other than Linux: on poll, and with no
# TLS or S3.

POLL_OBJECTS := $(patsubst examples/host/%.c,$(BUILD)/obj/poll/%.o,$(wildcard examples/host/*.c))
tools: $(BUILD)/tools/host_driver_on_poll

$(BUILD)/obj/poll/%.o: SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Iinclude \
	-DREPL_HOST_POLL
$(BUILD)/obj/poll/%.o: examples/host/%.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call say,CC) $(COMPILE) -c -o $@ $<

$(BUILD)/tools/host_driver_on_poll: $(BUILD)/obj/test/system/host_driver.o $(POLL_OBJECTS) \
		$(BUILD)/librepl.a
	$(link)
