PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
OLDEST := .venv-oldest
# A process for each core, with one BLAS thread each. A file's tests share their fixtures.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --dist loadfile --no-loadscope-reorder
# Python compiles a module when it is first imported, and the tests' many processes reuse that.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-oldest lint docs guides check-package check-wheels bench

demo: $(VENV)/.package
	$(BIN)/mahavec demo

# Tests from every layer that need no network, no image sets and few of the kernels.
QUICK := tests/io tests/datasets tests/heads tests/runtime/test_runtime.py tests/features/test_lazy.py \
	tests/embedding/test_image_encoder.py tests/embedding/test_own_steps.py \
	tests/evaluation/test_splits.py tests/evaluation/test_statistics.py \
	tests/cli/test_flags.py tests/test_structure.py

quick: $(VENV)/.tools
	HF_HUB_OFFLINE=1 MAHAVEC_DATA=nowhere CI= $(PYTEST) --quiet -rfE $(QUICK)

test: $(VENV)/.tools
	$(PYTEST)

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

docs: $(VENV)/.tools
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

guides: $(VENV)/.tools
	$(BIN)/python -m docs.refresh

check-package: $(VENV)/.tools
	$(BIN)/python .ci/check_package.py

check-wheels: $(VENV)/.tools
	$(BIN)/python .ci/check_wheels.py

bench: $(VENV)/.tools
	status=0; for name in speed whole_job commands load; do \
	$(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# ONNX Runtime's own library, against which a test compiles the manual's C++ program.
build/onnxruntime:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge 'onnxruntime-cpp=1.24.*=*cpu'

$(VENV)/pyvenv.cfg:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.package: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.tools: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.package
