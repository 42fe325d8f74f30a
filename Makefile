PYTHON ?= python3
# The release that CI tests, where it exists. An environment that already has torch keeps its own.
TORCH ?= torch==2.13.0; python_version < '3.15'
BIN = .venv/bin

.PHONY: demo test lint faults install

demo: .venv/.installed
	$(BIN)/omop-gram demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadgroup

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
	$(BIN)/python -c "import torch" 2>/dev/null || $(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
