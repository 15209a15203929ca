# Every target first sets up .venv, so a checkout needs only Python 3.11 or later and make.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: test demo lint setup install-check

test: setup
	$(BIN)/pytest --numprocesses 2 $(ARGS)

demo: setup
	$(BIN)/berth sandbox --nodes 0 -- sh examples/demo.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs a built wheel and a git URL outside the checkout, and runs the sandbox from each.
install-check: setup
	sh tests/sandbox/install-check.sh

setup: $(INSTALLED)

# An existing .venv is brought up to the pins in place, never made afresh.
$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Berth needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	@$(BIN)/python -c 'import pip' 2>/dev/null || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
