PYTHON ?= python3
# An optional command to run Ray under, such as a network sandbox. Set-up runs outside it.
WRAPPER ?=
BIN := .venv/bin

.PHONY: demo test lint setup

demo: setup
	$(WRAPPER) $(BIN)/depthscene demo

test: setup
	$(WRAPPER) $(BIN)/pytest $(TESTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
