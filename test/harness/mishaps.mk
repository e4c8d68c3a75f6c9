# make mishaps runs SEEDS seeds, from FIRST on; SEED=N replays one, and tells what happens in it.

.PHONY: mishaps
mishaps: all
	cd test && $(PYTEST_ENV) $(PYTHON) -m harness.mishaps --seeds $(SEEDS) --first $(or $(FIRST),0) \
		$(if $(SEED),--seed $(SEED))
