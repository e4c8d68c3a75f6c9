# make sim runs SEEDS seeds; SEED=N replays one, and TRACE=1 tells what happens in it.
# TOPOLOGY=NAME gives every seed that one.

SEEDS ?= $(if $(SEED),1,270)

.PHONY: sim
sim: $(BUILD)/sim
	@SEED=$(SEED) SEEDS=$(SEEDS) TRACE=$(TRACE) TOPOLOGY=$(TOPOLOGY) $<

$(BUILD)/sim: EXTRA_LIBS = $(CHECK_LIBS)
$(BUILD)/sim: $(call objects_of,$(wildcard test/sim/*.c)) $(TEST_ARCHIVES)
	$(link)

# Shows that the simulator's checks can fail.
.PHONY: sim-bugs
sim-bugs:
	WERROR= python3 test/sim/plant.py $(TOPOLOGY)
