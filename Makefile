PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/ready
# An environment of another Python cannot be upgraded in place.
REPLACE = $(shell [ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || echo --clear)
SCRIPT_TESTS := tests/examples tests/sweeps/test_paper.py tests/sweeps/cli/test_browser.py
PARALLEL := --numprocesses 2 --dist loadfile
NODE := $(CURDIR)/build/node

.PHONY: sweep paper install lint test test-scripts test-faults test-install
.PHONY: node test-cluster soak benchmark benchmark-analysis factored-table

sweep: $(READY)
	$(BIN)/python sweeps/alpha_beta.py $(ARGS)

paper: $(READY)
	$(BIN)/python sweeps/paper.py $(ARGS)

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(REPLACE) .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m benchmarks.check_imports

test: lint
	$(BIN)/pytest $(PARALLEL) $(addprefix --ignore ,tests/faults tests/cluster $(SCRIPT_TESTS))

test-scripts: $(READY)
	$(BIN)/pytest $(PARALLEL) $(SCRIPT_TESTS)

test-faults: $(READY)
	$(BIN)/pytest tests/faults tests/cluster

# Sets up a node as `ray up` would, because the test hosts have no network. The test needs root.
node: $(READY)
	mkdir -p $(NODE)/.latentsweep
	cp cluster/*.* pyproject.toml constraints.txt $(NODE)/.latentsweep
	PATH=$(CURDIR)/$(BIN):$$PATH HOME=$(NODE) bash $(NODE)/.latentsweep/node.sh setup

test-cluster: node
	$(BIN)/pytest -m hosts tests/cluster

soak: $(READY)
	.ci/isolated $(BIN)/python -m benchmarks.soak

# Downloads packages into new environments, so it cannot run without a network.
test-install: $(READY)
	$(BIN)/pytest -m install

# Rewrites the benchmark tables in docs/results/, in about four hours. ARGS may name benchmarks.
benchmark: $(READY)
	.ci/isolated $(BIN)/python -m benchmarks $(ARGS)

benchmark-analysis: $(READY)
	$(BIN)/python -m benchmarks.calibration

# Resumes from its cached runs, and starts no new training after four hours.
factored-table: $(READY)
	$(BIN)/python -m benchmarks.factored_table $(ARGS)
