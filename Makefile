PYTHON ?= $(shell command -v python3.15 || echo python3)
# For torch's CPU build, which saves 5 GB: make demo TORCH_INDEX=https://download.pytorch.org/whl/cpu
TORCH_INDEX ?=
BIN = .venv/bin

.PHONY: demo test test-slow lint faults install

demo: .venv/.installed
	$(BIN)/omop-gram demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadgroup -m "not slow"

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadgroup -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: install
	KILLS=50 $(BIN)/pytest tests/schedule/test_faults.py

install: .venv/.installed-dev

.venv/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/pip install --quiet --index-url "$(TORCH_INDEX)" torch)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[spark]" --group dev
	$(BIN)/pip install --quiet --no-deps --group dialects
	touch $@
