PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := .venv-oldest

.PHONY: demo test test-oldest lint check-package check-wheels bench

demo: $(VENV)/.package
	$(BIN)/mahavec demo

test: $(VENV)/.tools
	$(BIN)/python -m pytest

# The tests, with the oldest version that pyproject.toml allows of each library that it names.
# Their own dependencies are the newest, which warn of what such old versions use.
test-oldest: $(VENV)/.tools
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	grep -oE '"[a-z0-9-]+>=[0-9.]+"' pyproject.toml | sed 's/"//g; s/>=/==/' > $(OLDEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST) --constraints $(OLDEST)/pins.txt --editable '.[dev]'
	$(OLDEST)/bin/python -m pytest -W ignore::DeprecationWarning

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-package: $(VENV)/.tools
	$(BIN)/python .ci/check_package.py

check-wheels: $(VENV)/.tools
	$(BIN)/python .ci/check_wheels.py

bench: $(VENV)/.tools
	status=0; for name in speed whole_job; do $(BIN)/python -m benchmarks.$$name || status=1; done; \
	exit $$status

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.package
