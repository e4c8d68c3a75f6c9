# What the Python and Rust packages ask for when they build the library.

FFI_OBJECTS := $(call objects_of,$(wildcard examples/ffi/runner/*.c)) $(HOST_OBJECTS) $(LIB_OBJECTS)

$(BUILD)/obj/examples/ffi/%.o: SOURCE_FLAGS = $(EXAMPLE_FLAGS) -fPIC -fvisibility=hidden

$(BUILD)/librepl-ffi.so: $(FFI_OBJECTS)
	$(call say,LD) $(LINK) -shared -Wl,-Bsymbolic -o $@ $^ $(LIB_LIBS) $(HOST_LIBS)

$(BUILD)/librepl-ffi.a: $(FFI_OBJECTS)
	$(archive)

# The linker flags that the archive needs.
$(BUILD)/librepl-ffi.libs: $(BUILD)/flags
	@echo '$(LIB_LIBS) $(HOST_LIBS)' >$@
