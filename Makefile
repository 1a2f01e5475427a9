PYTHON ?= python3
# An optional command to run Ray under, such as a network sandbox. Set-up runs outside it.
WRAPPER ?=
BIN := .venv/bin

PYTEST = $(WRAPPER) $(BIN)/pytest --numprocesses 2 --dist loadfile
OLDEST_RAY := 2.55.0

.PHONY: demo test test-oldest-ray gpu-check check lint setup

demo: setup
	$(WRAPPER) $(BIN)/depthscene demo

test: setup
	$(PYTEST) $(TESTS)

test-oldest-ray: .venv/ray-$(OLDEST_RAY)
	PYTHONPATH=$(CURDIR)/$< $(PYTEST) -m ray $(TESTS)

# NYUV2 is that data set's manifest. Without it, the short form runs, which needs no GPU.
gpu-check: setup
	$(WRAPPER) $(BIN)/python -m benchmarks gpu_check $(or $(NYUV2),--short) $(OPTIONS)

check: lint
	$(PYTEST) -m 'not ray and not real_data and not onnx' $(TESTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed

# Ray 2.55's Serve fails on protobuf 7.
.venv/ray-%: .venv/installed
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@ ray==$* 'protobuf<7'
	touch $@

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
