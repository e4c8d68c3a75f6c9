# make sim runs SEEDS seeds, from FIRST on; SEED=N replays one, and TRACE=1 tells what happens.
# TOPOLOGY=NAME gives every seed that one.

SEEDS ?= $(if $(SEED),1,270)

.PHONY: sim
sim: $(BUILD)/sim
	@SEED=$(or $(SEED),$(FIRST)) SEEDS=$(SEEDS) TRACE=$(TRACE) TOPOLOGY=$(TOPOLOGY) $<

$(BUILD)/sim $(BUILD)/sim-planted: EXTRA_LIBS = $(CHECK_LIBS)
$(BUILD)/sim $(BUILD)/sim-planted: $(call objects_of,$(wildcard test/sim/*.c)) $(TEST_ARCHIVES)
	$(link)

# Shows that the simulator's checks can fail. BUG=TEXT plants only those with that in their name.
.PHONY: sim-bugs
sim-bugs: $(BUILD)/sim
	+@python3 test/sim/plant.py $(BUILD) $(or $(BUG),$(TOPOLOGY))

# The planted file defines all that its sound twin does, so that one stays in the archive.
$(BUILD)/planted.o: SOURCE_FLAGS = $(LIB_FLAGS)
$(BUILD)/planted.o: $(BUILD)/planted.c
	@$(COMPILE) -w -c -o $@ $<
$(BUILD)/sim-planted: $(BUILD)/planted.o
