# Each target sets up its environment first, if it must.
# Without make, run `python tasks.py train`, `test` or `gpu-check`.
PYTHON ?= python3
CONFIG ?= configs/fashion_cnn.yaml
NETCLI_VENV ?= .venv
export NETCLI_VENV
TASKS := $(PYTHON) tasks.py
BIN := $(NETCLI_VENV)/bin

unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test test-all lint packaging bench gpu-check docs clean

train:
	@$(TASKS) train $(CONFIG)

test:
	@$(TASKS) test

test-all:
	@$(TASKS) test -m ""

lint:
	@$(TASKS) install dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy tasks.py
	$(BIN)/lint-imports

packaging:
	@$(TASKS) install
	.ci/packaging $(BIN)/python

bench:
	@$(TASKS) install peers
	$(BIN)/python -m benchmarks yardsticks
	$(BIN)/python -m benchmarks large general --only steps
	$(BIN)/python -m benchmarks.pretrained generate

gpu-check:
	@$(TASKS) gpu-check

docs:
	@$(TASKS) install
	$(BIN)/python -m netcli.cli.pages docs
	$(BIN)/python -m netcli.api.stub > netcli/ops/__init__.pyi

clean:
	rm -rf .venv .venv-* .pytest_cache .mypy_cache .ruff_cache .import_linter_cache .hypothesis
