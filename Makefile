PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint check-package bench clean

demo: $(VENV)/.package
	$(BIN)/mahavec demo

test: $(VENV)/.tools
	$(BIN)/python -m pytest

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-package: $(VENV)/.tools
	$(BIN)/python .ci/check_package.py

bench: $(VENV)/.tools
	status=0; for name in speed whole_job; do $(BIN)/python -m benchmarks.$$name || status=1; done; \
	exit $$status

# Numba's cache misses edits to a helper in another file than the kernel's.
clean:
	find src -name __pycache__ -prune -exec rm -r {} +

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.package
