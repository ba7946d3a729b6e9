PYTHON ?= python3
VENV ?= .venv
RUNS ?= 20
VERSIONS ?= 1.30 1.32
TESTS ?= tests/e2e tests/deploy/test_release.py
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
READY := $(VENV)/.ready
COMPILED := $(VENV)/.compiled
OLDEST := $(VENV)/oldest

# Without bytecode, each of the hundreds of processes that the tests start would compile Berth.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint format parity faults versions oldest upgrade bench tenants deploy lock clean

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: $(INSTALLED)  ## Schedule a small workload on a real local control plane
	$(BIN)/berth demo $(ARGS)

# Tests that ARGS names by their path start sooner in one process. ARGS="-n auto ..." spreads them.
# With no id for the run, the fault tests keep one seed. `make faults` draws a new one each time.
test: $(READY)  ## Run every check and every test
	@$(MAKE) --no-print-directory --jobs 2 lint $(COMPILED)
	$(BIN)/pytest $(if $(filter tests%,$(ARGS)),,-n auto) --testrunuid= $(ARGS)

lint: $(READY)  ## Check style, types and import contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)  ## Apply ruff's fixes and formatting
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

parity: $(READY)  ## Compare thousands of random decisions with the real kube-scheduler's
	BERTH_PARITY_SCALE=10 $(BIN)/pytest tests/parity -n auto --timeout 0 $(ARGS)

faults: $(READY)  ## Break the control plane and Berth in every way we know, RUNS times in a row
	for run in $$(seq $(RUNS)); do \
		$(BIN)/pytest -q tests/faults -n auto --dist worksteal $(ARGS) || exit 1; \
	done

versions: $(READY)  ## Run the end-to-end TESTS against older VERSIONS of Kubernetes
	for version in $(VERSIONS); do \
		BERTH_SANDBOX_KUBERNETES=$$version $(BIN)/pytest $(TESTS) -n auto $(ARGS) || exit 1; \
	done

oldest: $(INSTALLED)  ## Run those TESTS with the oldest packages that pyproject.toml allows
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct \
		--only-binary :all: --editable .
	$(BIN)/uv pip install --quiet --python $(OLDEST) --group dev
	$(OLDEST)/bin/pytest $(TESTS) $(ARGS)

upgrade: $(READY)  ## Upgrade from the first release under load, and run its examples; needs the git history
	$(BIN)/pytest tests/upgrade $(ARGS)

bench: $(READY)  ## Measure Berth beside kube-scheduler
	$(BIN)/python -m benchmarks $(ARGS)

tenants: $(READY)  ## Check that ten times a tenant's input costs at most twelve times as much
	$(BIN)/python -m benchmarks.tenants $(ARGS)

deploy: $(READY)  ## Generate deploy/berth.yaml and examples/role.yaml from the chart
	$(BIN)/python deploy/render.py .

lock: $(READY)  ## Pin what pyproject.toml asks for; ARGS=--upgrade moves the pins
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal \
		--python-version 3.11 --no-header --no-annotate --quiet -o requirements.lock $(ARGS)

clean:  ## Remove the virtual environment and the caches
	rm -rf $(VENV) dist test-logs .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

# Berth alone, so that the demo does not wait for the tools of the tests.
$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Berth needs Python 3.11 or later. Name one: make PYTHON=python3.13" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable .
	touch $@

$(READY): $(INSTALLED)
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock
	touch $@

# Once, or all workers would compile every test at the same time. pytest then reports any error.
$(COMPILED): $(READY)
	@$(BIN)/python -m compileall -qq scheduler; $(BIN)/pytest --collect-only >/dev/null 2>&1; touch $@
