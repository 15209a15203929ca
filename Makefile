# Every target first sets up .venv, so a checkout needs only Python 3.11 or later and make.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PIP := $(BIN)/python -m pip install --quiet
TOO_OLD := Berth needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12

.PHONY: test chaos soak test-node generate demo bench lint setup install-check

test: setup
	$(BIN)/pytest --numprocesses 2 $(ARGS)

# The image and the chart on a real kubelet. It needs root.
test-node: setup
	sh tests/node/run.sh $(ARGS)

# Faults against a real control plane, audited. docs/fault-tests.md says what these two show.
chaos: setup
	$(BIN)/python -m tests.chaos.harness $(ARGS)

soak: setup
	$(BIN)/python -m tests.chaos.soak memory
	$(BIN)/python -m tests.chaos.soak flood

# The CRDs, parts of the chart, and docs/reference.
generate: setup
	$(BIN)/python -m tools.generate

demo: setup
	$(BIN)/berth sandbox --nodes 0 --scheduler -- sh examples/demo.sh

# Berth beside kube-scheduler. It wants a quiet machine; ARGS=--help lists the options.
bench: setup
	$(BIN)/python -m benchmarks.side_by_side $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs a built wheel and a git URL outside the checkout, and runs the sandbox from each.
install-check: setup
	sh tests/sandbox/install-check.sh

setup: $(INSTALLED)

# A working .venv is only brought up to the pins: programs may be running from it.
$(INSTALLED): pyproject.toml constraints.txt
	@if $(BIN)/berth --version >/dev/null 2>&1; then \
		$(PIP) --requirement constraints.txt; \
	else \
		$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("$(TOO_OLD)")' && \
		echo "Setting up .venv" && \
		$(PYTHON) -m venv .venv && \
		$(PIP) --constraint constraints.txt --editable '.[dev]'; \
	fi
	@touch $@
