.PHONY: bench
bench: all $(BENCHES)
	@for program in $(BENCHES); do $$program || exit; done
