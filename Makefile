# Each target sets up .venv first, if it must.
PYTHON ?= python3
CONFIG ?= configs/fashion_cnn.yaml
BIN := .venv/bin

# Modules are compiled as they are first imported, once for the hundreds of processes in the tests.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test test-all lint packaging bench docs clean

train: .venv/installed
	$(BIN)/netcli train $(CONFIG)

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -q

test-all: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -q -m ""

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

packaging: | $(BIN)/python
	.ci/packaging $(BIN)/python

bench: .venv/installed-peers
	$(BIN)/python -m benchmarks yardsticks
	$(BIN)/python -m benchmarks general --only steps

docs: .venv/installed
	$(BIN)/python -m netcli.cli.pages docs
	$(BIN)/python -m netcli.api.stub > netcli/ops/__init__.pyi

clean:
	rm -rf .venv .pytest_cache .mypy_cache .ruff_cache .import_linter_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@ .venv/installed
