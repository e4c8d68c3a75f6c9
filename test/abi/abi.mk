# What each release has promised, in a directory of its own under test/abi/releases.

.PHONY: abi abi-renew

abi: all manual
	$(PYTEST_ENV) $(PYTHON) -m pytest test/abi

# Records the version in env.h. Never run it for a version that has been released.
abi-renew: all manual $(BUILD)/tools/meta_driver
	$(PYTEST_ENV) PYTHONPATH=test $(PYTHON) -m abi.renew $(basename $(VERSION))
